"""Fitting one column's law given its parents."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from densitas.core.law import Law
from densitas.core.shapes import shapes_of, smooth_warp
from densitas.core.warp import Warp
from densitas.models.explained.boosting import Schedule
from densitas.models.explained.design import Design, Scale
from densitas.models.explained.ensembles import Bags, Ensemble, fit_location, fit_log_spread, fit_logits, stacked
from densitas.models.explained.factor import RowLaws
from densitas.models.explained.links import Link, linear_merit, links_of
from densitas.models.explained.predictor import Predictor
from densitas.models.explained.regression import LabelLaws, LabelRegression, NumberLaws, NumberRegression, Regression
from densitas.models.mixture.independent import Independent
from densitas.numerics.arrays import Floats, Ints, some_rows
from densitas.numerics.search import log_totals
from densitas.numerics.threads import parallel_map
from densitas.table.columns import PRECISION, Number
from densitas.table.schema import Schema
from densitas.table.training import Sample

QUICK = Schedule(0.33, 45, 3, 2e-4)
USUAL = Schedule(0.16, 250, 9, 1e-3)
CAREFUL = Schedule(0.05, 1000, 30, 1e-5, is_careful=True)
_SPREAD = Schedule(0.33, 30, 3, 5e-4)
_FEWEST_ROWS = 12
_PERMUTED_ROWS = 1500
_MANY_TREES = 12
_WORST_SCORE = -30
_MOST_RESIDUALS, _FEWEST_FOR_HEAPS = 4000, 300
_OVERFITTED = 1.25  # times the training rows' residuals, which held-out rows show


@dataclass(frozen=True)
class Recipe:
    """How to explain a column. `scales` are those to choose among, and `offset` is a column to subtract, or -1."""

    column: int
    parents: tuple[int, ...]
    indicators: tuple[int, ...] = ()
    scales: tuple[Scale, ...] = ("scores", "log", "plain")
    offset: int = -1

    def design(self, sample: Sample) -> Design:
        return Design(sample, self.parents, self.indicators or (-1,) * len(self.parents))

    def keeping(self, places: Ints) -> Recipe:
        parents, indicators = (
            tuple(np.array(x, int)[places].tolist()) if x else () for x in (self.parents, self.indicators)
        )
        return replace(self, parents=parents, indicators=indicators)


@dataclass(frozen=True, eq=False)
class RegressionFit:
    """A regression, with the log-probability `scores` of its held-out `rows`. Its law is built only if asked for."""

    recipe: Recipe
    sample: Sample
    folds: Bags
    rows: Ints
    scores: Floats
    ensembles: list[Ensemble]
    losses: list[Callable[[Floats, Ints], Floats] | None]
    build: Callable[[Law, Predictor, float], Regression]

    @cached_property
    def margin_scores(self) -> Floats:
        return _margin_scores(self.sample, self.recipe.column, self.rows, self.folds)

    @cached_property
    def law(self) -> Regression:
        margin, gains = margin_of(self.sample, self.recipe.column), self.scores - self.margin_scores
        predictor = stacked([ensemble.predictor() for ensemble in self.ensembles])
        return self.build(margin, predictor, float(np.clip(gains, -10, 20).mean()) if len(gains) else 0.0)

    @cached_property
    def importance(self) -> tuple[Floats, Floats]:
        """For each parent, about how many nats a held-out row loses if it is shuffled, and the standard error."""
        mean, variance = np.zeros((2, len(self.recipe.parents)))
        for ensemble, loss in zip(self.ensembles, self.losses, strict=True):
            if loss:
                rises = np.hstack([self._rises(ensemble, index, loss) for index in range(self.folds.bags)])
                mean, variance = mean + rises.mean(1), variance + rises.var(1) / rises.shape[1]
        return mean, np.sqrt(variance)

    def _rises(self, ensemble: Ensemble, index: int, loss: Callable[[Floats, Ints], Floats]) -> Floats:
        rows = self.folds.splits[index][1]
        rows = rows[some_rows(len(rows), _PERMUTED_ROWS // self.folds.bags)]
        predictor, values = (
            ensemble.predictor(ensemble.bags[index :: self.folds.bags]),
            ensemble.design.values[:, rows].copy(),
        )
        before, copies = loss(predictor.at(values, np.arange(len(rows))), rows), max(1, 300 // max(len(rows), 1))

        def rise(place: int) -> Floats:
            shuffled = values.repeat(copies, axis=1)
            shuffled[place] = np.random.default_rng(place).choice(ensemble.design.values[place], shuffled.shape[1])
            after = loss(predictor.at(shuffled, np.arange(len(rows)).repeat(copies)), rows.repeat(copies))
            return after.reshape(-1, copies).mean(1) - before

        return np.array(parallel_map(rise, range(len(values)))) if values.size else np.zeros((len(values), 1))


def margin_of(sample: Sample, j: int) -> Law:
    alone = sample.select((j,))
    return alone.once("margin", lambda: Independent().fit_sample(alone).distribution_.unbound)


def _margin_scores(sample: Sample, j: int, rows: Ints, folds: Bags | None = None) -> Floats:
    """Of a column on its own, as fitted to all rows, or without the first of `folds`."""
    alone = sample.select((j,))
    if folds is None:
        margin = margin_of(sample, j)
    elif folds.training:
        margin = margin_of(folds.training, j)
    else:
        held = folds.splits[0][1]
        others = np.setdiff1d(np.arange(len(sample)), held, assume_unique=True)
        labels = tuple(replace(column, declared=True) for column in alone.schema.labels.values())
        own = Sample(Schema(labels), alone.matrix, alone.weights) if labels else alone
        margin = alone.once(("margin", held.tobytes()), lambda: margin_of(own.take(others), 0))
    return margin.log_prob(alone.schema.evidence(alone.matrix[rows]))


def _flattery_of_heaps(sample: Sample, j: int, folds: Bags) -> Floats:
    """What held-out rows gain because a column's normal scores have learned their very values."""
    rows, first = folds.held_out, folds.splits[0][1]
    gains = _margin_scores(sample, j, first) - _margin_scores(sample, j, first, folds)
    found = np.full(len(rows), gains.mean() if len(gains) else 0.0)
    found[np.searchsorted(rows, first)] = gains
    return found


def fit_regression(sample: Sample, recipe: Recipe, folds: Bags, schedule: Schedule) -> RegressionFit | None:
    """On the rows that hold the column and its parents. None if they are too few."""
    design = recipe.design(sample)
    is_known = ~np.isnan(sample.matrix[:, [recipe.column, *[recipe.offset] * (recipe.offset >= 0)]]).any(1)
    folds = folds.among(is_known & design.is_complete)
    if min(len(train) for train, _ in folds.splits) < _FEWEST_ROWS or not len(folds.held_out):
        return None
    if recipe.column in sample.schema.numbers:
        return _fit_number(design, recipe, folds, schedule)
    labels, count = (
        np.nan_to_num(sample.matrix[:, recipe.column]).astype(int),
        len(sample.schema.labels[recipe.column].labels),
    )
    if count < 2:
        return None
    logits, rows = fit_logits(design, labels, count, folds, schedule), folds.held_out
    scores = _scores(
        LabelLaws(logits.values[:, rows] - log_totals(logits.values[:, rows])), sample, recipe.column, rows
    )
    return RegressionFit(
        recipe,
        sample,
        folds,
        rows,
        scores,
        [logits],
        [_log_loss(labels)],
        lambda *parts: LabelRegression(recipe.column, *parts),
    )


def _log_loss(labels: Ints) -> Callable[[Floats, Ints], Floats]:
    return lambda logits, rows: log_totals(logits) - logits[labels[rows], np.arange(len(rows))]


def _scores(laws: RowLaws, sample: Sample, j: int, rows: Ints) -> Floats:
    alone = sample.select((j,))
    return laws.log_prob(alone.schema.evidence(alone.matrix[rows]), np.arange(len(rows)))


def _fit_number(design: Design, recipe: Recipe, folds: Bags, schedule: Schedule) -> RegressionFit | None:
    sample, column = design.sample, design.sample.schema.numbers[recipe.column]
    values, masses = sample.matrix[:, recipe.column], np.array(column.point_masses)
    spread_folds = folds.among(~column.is_point_mass(values))
    if min(len(train) for train, _ in spread_folds.splits) < _FEWEST_ROWS or len(spread_folds.held_out) < 3:
        return None
    offsets, is_span = _offsets(sample, recipe), recipe.offset >= 0
    alone = _without_masses(sample, recipe)
    shaping = _without_masses(folds.training, recipe) if folds.training else alone
    links = links_of(alone, shaping, recipe.scales, is_span)
    if len(links) > 1:
        merits = np.array([linear_merit(link, design, spread_folds.splits[0][0]) for link in links])
        links = [links[index] for index in np.argsort(-merits.round(6), kind="stable")]
    of_masses: list[Ensemble] = []
    which = np.where(column.is_point_mass(values), np.searchsorted(masses, values), len(masses))

    def fit(link: Link, folds: Bags, schedule: Schedule) -> RegressionFit:
        own, rows, middles = folds.among(which == len(masses)), folds.held_out, link.middles
        location = fit_location(design, link.scale, middles, own, schedule)
        residuals = np.nan_to_num(link.spread_out() - location.values[0])
        finest = PRECISION * float(np.nanstd(middles))
        if not column.resolution:  # such a value is known no better than this, so no spike may be narrower
            residuals += finest * np.random.default_rng(0).uniform(-0.5, 0.5, len(residuals))
        floor = max(0.02 * np.abs(residuals[own.of_row >= 0]).mean(), finest, 1e-12)
        distances = np.clip(
            np.abs(residuals), floor, max(np.quantile(np.abs(residuals[own.of_row >= 0]), 0.995), floor)
        )
        spread = fit_log_spread(design, distances, own, _SPREAD)
        scales = np.exp(spread.values[0])
        residual = _residual_warp(residuals / scales, sample.weights, own)
        outputs = np.vstack([ensemble.values for ensemble in (location, spread, *of_masses)])
        laws = NumberLaws.of(column, link.warp, residual, outputs[:, rows], offsets[rows])

        def loss(locations: Floats, rows: Ints) -> Floats:
            return np.log1p(np.abs(np.nan_to_num(middles[rows] - locations[0])) / scales[rows]) * 2

        def build(margin: Law, predictor: Predictor, sharpness: float) -> Regression:
            return NumberRegression(recipe.column, margin, predictor, sharpness, link.warp, residual, recipe.offset)

        scores, losses = _scores(laws, sample, recipe.column, rows), [loss, None, *[_log_loss(which)] * len(of_masses)]
        if link.scale == "scores" and not (is_span or folds.training):
            scores -= _flattery_of_heaps(sample, recipe.column, folds)
        chosen = replace(recipe, scales=(link.scale,))
        return RegressionFit(chosen, sample, folds, rows, scores, [location, spread, *of_masses], losses, build)

    if len(masses):
        of_masses.append(fit_logits(design, which, len(masses) + 1, folds, schedule))
    if len(links) == 1:
        return fit(links[0], folds, schedule)
    # The scale on which a straight line does best is no guide where trees do most of the work.
    trials = [fit(links[0], folds, QUICK)]
    if schedule.is_careful or trials[0].ensembles[0].bags[0].trees.rounds >= _MANY_TREES:
        trials += [fit(link, folds, QUICK) for link in links[1 : None if schedule.is_careful else 2]]
    best = int(np.argmax([round(np.maximum(trial.scores, _WORST_SCORE).mean(), 6) for trial in trials]))
    return trials[best] if schedule is QUICK else fit(links[best], folds, schedule)


def _residual_warp(residuals: Floats, weights: Floats, folds: Bags) -> Warp:
    """Held-out rows give the size of residuals. Training rows help with their shape, unless they were overfitted."""
    held, train = folds.held_out, np.flatnonzero(folds.of_row >= folds.bags)
    values, rows = residuals[held], held
    if len(train) and (ratio := np.abs(values).mean() / np.abs(residuals[train]).mean()) < _OVERFITTED:
        train = train[some_rows(len(train), _MOST_RESIDUALS)]
        values, rows = np.r_[values, max(ratio, 1) * residuals[train]], np.r_[held, train]
    alone = Sample(Schema((Number("residual"),)), values[:, None], weights[rows] / weights[rows].mean())
    is_flattered = folds.training and len(rows) < _FEWEST_FOR_HEAPS  # by a histogram of the few rows that judge it
    if is_flattered or (folds.groups is not None and not _heaps_recur(alone, folds.groups[rows])):
        return smooth_warp(alone)
    return shapes_of(alone)[0].warp


def _heaps_recur(residuals: Sample, groups: Ints) -> bool:
    """Whether the heaps of half of the groups help with the others. Like rows in one group make heaps that do not."""
    is_odd = np.unique(groups, return_inverse=True)[1] % 2 == 1
    if not is_odd.any():
        return False
    half, values = residuals.take(~is_odd), residuals.matrix[is_odd, 0]

    def log_likelihood(warp: Warp) -> float:
        scores, log_slopes = warp.exact(values)
        return float(residuals.weights[is_odd] @ (log_slopes - scores**2 / 2))

    return log_likelihood(shapes_of(half)[0].warp) > log_likelihood(smooth_warp(half))


def _offsets(sample: Sample, recipe: Recipe) -> Floats:
    return sample.matrix[:, recipe.offset] if recipe.offset >= 0 else np.zeros(len(sample))


def _without_masses(sample: Sample, recipe: Recipe) -> Sample:
    """What the link maps: the column less its offset, and without its point masses."""
    column, values = sample.schema.numbers[recipe.column], sample.matrix[:, recipe.column]
    if not column.point_masses and recipe.offset < 0:
        return sample.select((recipe.column,))
    values = np.where(column.is_point_mass(values), np.nan, values) - _offsets(sample, recipe)
    plain = replace(column, point_masses=())
    if recipe.offset >= 0:
        origin = column.origin - sample.schema.numbers[recipe.offset].origin
        least, most = np.nanmin(values), np.nanmax(values)
        spread = max(float(np.nanstd(values)), column.resolution, PRECISION * column.spread)
        lower, upper = 0.0 if least >= 0 else -np.inf, 0.0 if most <= 0 < -least else np.inf
        plain = Number(
            "span",
            "rounded",
            column.resolution,
            origin,
            lower,
            upper,
            centre=float(np.nanmedian(values)),
            spread=spread,
        )
    found = Sample(Schema((plain,)), values[:, None], sample.weights)
    return sample.once(("linked", recipe.column, recipe.offset), lambda: found)  # so that its shape is found once
