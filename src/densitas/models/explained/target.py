"""The law of a target: boosted trees on every other column, to be blended with the joint model's own conditional."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from densitas.core.law import Law
from densitas.models.explained.choice import MOST_CLASSES, ancestors
from densitas.models.explained.ensembles import Bags
from densitas.models.explained.fitting import CAREFUL, QUICK, USUAL, Recipe, RegressionFit, fit_regression
from densitas.models.explained.missingness import Indicated
from densitas.numerics.arrays import Floats, Ints, some_rows
from densitas.numerics.stacking import mixing_weights
from densitas.numerics.threads import chunks, parallel_map
from densitas.table.training import Sample

_MOST_LABELS = 100
_MOST_FILLED = 20_000
_CAREFUL_ROWS = 20_000
_FALSE_FEATURES = 0.1  # useless columns that may be expected among the features
_PRIOR_ROWS = 2.0
_LEAST_SHARE = 0.05  # a lighter part is not worth its time in every query


@dataclass(frozen=True, eq=False)
class Rival:
    """The log-probability that the joint model gave the target of some `rows`, when it had not seen them."""

    rows: Ints
    scores: Floats


def fit_target(data: Indicated, target: int, joint: Law, folds: Bags) -> RegressionFit | None:
    """Where being missing says something of the target, the trees see that. Other missing values are drawn."""
    sample, schema, telling = data.sample, data.values.schema, data.telling(target)
    labels = len(schema.labels[target].labels) if target in schema.labels else 0
    if labels > _MOST_LABELS:
        return None
    parents = tuple(j for j in range(len(schema)) if target not in ancestors(schema, j))
    recipe = Recipe(target, parents, tuple(telling.get(j, -1) for j in parents))
    rows = np.flatnonzero(~recipe.design(sample).is_complete & ~np.isnan(sample.matrix[:, target]))
    if len(rows := rows[some_rows(len(rows), _MOST_FILLED)]):

        def drawn(part: slice) -> Floats:
            known = np.where(np.arange(len(sample.schema)) < len(schema), sample.matrix[rows[part]], np.nan)
            return joint.draw(sample.schema.evidence(known), np.random.default_rng(part.start))

        matrix = sample.matrix.copy("F")
        draws = np.concatenate(parallel_map(drawn, chunks(len(rows), 1024)))
        matrix[rows] = np.where(np.isnan(matrix[rows]), draws, matrix[rows])
        sample = Sample(sample.schema, matrix, sample.weights)
    schedule = (
        QUICK
        if labels > MOST_CLASSES
        else CAREFUL
        if len(sample) * max(labels / 2, 1) <= _CAREFUL_ROWS
        else replace(USUAL, least_gain=CAREFUL.least_gain)
    )
    return fit_regression(sample, recipe, folds, schedule)


def features_of(fit: RegressionFit) -> list[int]:
    """The parents that clearly matter, from the most important."""
    (rises, se), least = fit.importance, max(2, -ndtri(_FALSE_FEATURES / max(len(fit.recipe.parents), 1)))
    return [
        fit.recipe.parents[place]
        for place in np.argsort(-rises, kind="stable")
        if rises[place] > max(least * se[place], 1e-4)
    ]


def share_of_trees(fit: RegressionFit, rival: Rival) -> float:
    """The weight that the regression takes from the joint model's conditional."""
    rows, ours, theirs = np.intersect1d(fit.rows, rival.rows, return_indices=True)
    if not len(rows):
        return 1.0
    scores = np.nan_to_num(np.array([fit.scores[ours], rival.scores[theirs]]), nan=-1e6, neginf=-1e6)
    share = float(mixing_weights(scores, fit.sample.weights[rows] / fit.sample.weights.mean(), _PRIOR_ROWS)[0])
    return 1.0 if share > 1 - _LEAST_SHARE else max(share, _LEAST_SHARE)
