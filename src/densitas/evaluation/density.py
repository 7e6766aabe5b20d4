"""Density estimators as learners, all scored under one schema."""

from collections.abc import Callable

import numpy as np

from densitas.distributions.base import Distribution
from densitas.errors import DensitasError
from densitas.evaluation.folds import Learner, Scorer
from densitas.numerics.arrays import Floats, Ints
from densitas.table.training import Sample


def density_learner(fit: Callable[[Sample], Distribution], sample: Sample, target: int | None = None) -> Learner:
    """Scores are each row's log-density, or that of its `target` column given the rest."""

    def learn(train: Ints) -> Scorer:
        distribution = fit(sample.take(train))
        return lambda test: held_out_scores(distribution, sample.take(test), target)

    return learn


def held_out_scores(distribution: Distribution, rows: Sample, target: int | None = None) -> Floats:
    matrix = distribution.schema.recode(rows.matrix, rows.schema)
    scores = distribution.score_coded(matrix)
    if not np.isfinite(scores).all():
        raise DensitasError(f"It gives {np.sum(~np.isfinite(scores))} held-out row(s) no probability.")
    if target is None:
        return scores
    rest = matrix.copy("F")
    rest[:, target] = np.nan
    return scores - distribution.score_coded(rest)
