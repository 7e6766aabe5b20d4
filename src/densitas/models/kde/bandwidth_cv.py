"""Bandwidths for all columns at once, by gradient steps on the leave-one-out likelihood.

Three things would wreck it, and each has a guard. Copies of a row are left out with it, unless rounding explains
them. A column's ties put a floor under its bandwidth. A value far from all others in its column is not scored.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import erf, erfc
lazy from scipy.optimize import minimize

from densitas.models.kde.bandwidth import tally
from densitas.models.kde.held_out import SQUARED, Pairs, leave_one_out
from densitas.models.kde.labels import inflow
from densitas.numerics.arrays import Bools, Floats, Ints, quiet_log
from densitas.numerics.distinct import merged
from densitas.numerics.scalar import LOG_2PI
from densitas.numerics.threads import chunks, parallel_map
from densitas.table.columns import PRECISION, Number
from densitas.table.grid import centre_and_spread
from densitas.table.schema import Schema

NARROWEST = 0.15  # of a rounding interval, which then keeps all but 0.001 of the kernel
_FEW_COLUMNS = 3
_BUDGET_OF_FEW, _BUDGET_OF_MANY = (4096, 7e7), (10_000, 4e6)  # rows, and kernel terms in one step of the search
_LEAST_HELD = 300
_SCALE_GROUPS = (0.3, 0.6, 0.85, 0.97)
_NUDGE = 1e-5
_STEPS = np.arange(1, 9)


class Bandwidths(NamedTuple):
    """Each column's bandwidth or smoothing, the power on the rows' radii, and the share of rows that are copies."""

    bandwidths: Floats
    sensitivity: float
    repeats: float


@dataclass(frozen=True, eq=False)
class _BandwidthAxis:
    """A column as the search sees it: in `unit`s, with the log of its bandwidth to lie within `limits`."""

    values: Floats
    unit: float
    start: float
    limits: tuple[float, float]
    is_scored: Bools
    missing_costs: Floats


def cross_validate(
    schema: Schema,
    matrix: Floats,
    weights: Floats,
    shares: tuple[Floats, ...],
    fixed: Floats,
    log_radii: Floats | None = None,
) -> Bandwidths:
    """Choose the bandwidths that are NaN in `fixed`. With `log_radii`, a row's are scaled by a power of its radius."""
    # With few columns the likelihood is so flat that every row must be held out in turn, so fewer rows take part.
    most_rows, most_work = _BUDGET_OF_FEW if len(schema) <= _FEW_COLUMNS else _BUDGET_OF_MANY
    rng, total = np.random.default_rng(0), weights.sum()
    some = rng.choice(len(weights), most_rows, replace=False) if len(weights) > most_rows else slice(None)
    radii = np.zeros(len(weights[some])) if log_radii is None else log_radii[some]
    table, weights = merged(np.column_stack([radii, matrix[some]]), weights[some])
    count = min(len(table), max(_LEAST_HELD, int(most_work / (len(table) * (len(schema) + 1)))))
    held = np.sort(rng.choice(len(table), count, replace=False))
    search = _BandwidthSearch(schema, table[:, 1:], weights, shares, fixed, table[:, 0], held)
    best = search.run()
    bandwidths = np.exp(best[:-1]) * [axis.unit for axis in search.axes]
    bandwidths[list(schema.numbers)] *= (weights.sum() / total) ** (1 / (len(schema.numbers) + 4))
    return Bandwidths(np.where(np.isnan(fixed), bandwidths, fixed), float(best[-1]), search.repeats())


class _BandwidthSearch:
    """The parameters are the logs of the columns' bandwidths, and last the power on the radii, which are sorted."""

    def __init__(
        self,
        schema: Schema,
        matrix: Floats,
        weights: Floats,
        shares: tuple[Floats, ...],
        fixed: Floats,
        log_radii: Floats,
        held: Ints,
    ) -> None:
        self.schema, self.shares, self.weights, self.held = schema, shares, weights, held
        self.axes = [
            _number_axis(column, matrix[:, j], weights, len(schema.numbers), fixed[j], bool(log_radii.any()))
            if isinstance(column, Number)
            else _label_axis(matrix[:, j], shares[j])
            for j, column in enumerate(schema)
        ]
        cuts = np.searchsorted(log_radii, log_radii[(len(log_radii) * np.array(_SCALE_GROUPS)).astype(int)])
        starts = np.unique([0, *cuts, len(log_radii)])
        self.levels = np.add.reduceat(log_radii, starts[:-1]) / np.diff(starts)
        self.numbers = np.array(list(schema.numbers), int)
        self.is_rounded = np.array([column.resolution > 0 for column in schema.numbers.values()], bool)
        sizes = [max(1, len(own)) for own in shares]
        self.first_slots, self.owners = np.cumsum([0, *sizes]), np.repeat(np.arange(len(sizes)), sizes)
        centres = np.array([axis.values for axis in self.axes])
        codes = np.nan_to_num(centres[:, held].T * [len(own) > 0 for own in shares]).astype(int)
        is_scored = np.column_stack([axis.is_scored[held] for axis in self.axes])
        caps = [SQUARED if isinstance(c, Number) else math.inf if c.kind == "ordinal" else 1.0 for c in schema]
        self.own = self._own_weights(centres)
        self.pairs = Pairs(
            centres,
            -np.log(weights),
            starts,
            np.array(caps),
            held,
            weights[held] / weights[held].sum(),
            -quiet_log(self.own),
            np.ascontiguousarray(np.where(is_scored, self.first_slots[:-1] + codes, -1)),
            np.ascontiguousarray(np.column_stack([axis.missing_costs[held] for axis in self.axes])),
        )
        self.log_sums = np.zeros(len(held))

    def _own_weights(self, centres: Floats) -> Floats:
        """The weight of a held row's copies that stays in: no more than the rows in the adjoining cells explain."""
        others, own = np.maximum(self.weights[self.held] - 1, 0), np.zeros(len(self.held))
        if not len(self.numbers):
            return others
        numbers = centres[self.numbers]
        # A row whose unrounded numbers are all missing values is as discrete as any.
        is_discrete = np.isnan(numbers[~self.is_rounded][:, self.held]).all(0)
        copied = np.flatnonzero((others > 0) & is_discrete)
        for part in chunks(len(copied), 256):
            rows = self.held[copied[part]]
            adjoins = np.ones((len(rows), len(self.weights)), bool)
            for line in numbers:
                adjoins &= (np.abs(line[rows, None] - line) < 1.5) | np.isnan(line[rows, None])
            own[copied[part]] = 2 * np.maximum(adjoins @ self.weights - self.weights[rows], 0)
        return np.minimum(others, own)

    def run(self) -> Floats:
        is_adaptive = len(self.levels) > 1
        start = np.array([*(axis.start for axis in self.axes), 0.5 * is_adaptive])
        if len(self.weights) < 2:
            return start
        limits = [*(axis.limits for axis in self.axes), (0.0, 1.5 * is_adaptive)]
        baseline: list[float] = []

        def objective(parameters: Floats) -> tuple[float, Floats]:
            cost, gradient = self._cost(parameters)
            baseline.append(cost)
            return cost - baseline[0], gradient

        nats = 0.002 if len(self.axes) <= _FEW_COLUMNS else 0.1  # a gain over all held rows that is not worth a step
        options = {"ftol": nats / len(self.held), "gtol": 1e-6, "maxfun": 40}
        return minimize(objective, start, jac=True, bounds=limits, method="L-BFGS-B", options=options).x

    def repeats(self) -> float:
        """The share of rows best explained as exact copies of others. Unrounded numbers have none."""
        copies = np.maximum(self.weights[self.held] - 1, 0)
        if not (self.is_rounded.all() and copies.any() and len(self.weights) > 1):
            return 0.0
        log_smooth = self.log_sums - np.log(self.weights.sum() - self.weights[self.held] + self.own)
        log_copied, trials = quiet_log(copies / (self.weights.sum() - 1)), np.linspace(0, 0.95, 96)[:, None]
        scores = np.logaddexp(np.log1p(-trials) + log_smooth, quiet_log(trials) + log_copied) @ self.pairs.weights
        return float(trials[scores.argmax(), 0])

    def _cost(self, parameters: Floats) -> tuple[float, Floats]:
        terms, nudged = self._terms(parameters[:-1] + np.array([[0], [_NUDGE]]), parameters[-1])
        size = max(32, 200_000 // len(self.weights))
        counts = parallel_map(
            lambda rows: leave_one_out(self.pairs, terms, rows, self.log_sums),
            chunks(len(self.held), size),
        )
        slopes = (np.sum(counts, axis=0) * (nudged - terms)).sum(2) / _NUDGE
        by_power = self.levels @ slopes[:, self.first_slots[self.numbers]].sum(1)
        return -float(self.log_sums @ self.pairs.weights), np.append(np.bincount(self.owners, slopes.sum(0)), by_power)

    def _terms(self, logs: Floats, power: float) -> Floats:
        """For each row of log-bandwidths: (match, miss, slope) by scale group and slot."""
        terms = np.empty((len(logs), len(self.levels), len(self.owners), 3))
        sds = np.exp(logs[:, None, self.numbers] + power * self.levels[:, None])
        slots = self.first_slots[self.numbers]
        terms[:, :, slots[~self.is_rounded]] = _exact_terms(sds[..., ~self.is_rounded])
        terms[:, :, slots[self.is_rounded]] = _rounded_terms(sds[..., self.is_rounded])
        for j, column in self.schema.labels.items():
            shares, is_ordinal = self.shares[j], column.kind == "ordinal"
            for own, log in zip(terms[:, :, self.first_slots[j] : self.first_slots[j + 1]], logs[:, j], strict=True):
                own[..., 0] = -np.log(1 - inflow(shares, math.exp(log), is_ordinal))
                own[..., 1], own[..., 2] = -np.log(shares), -log
        return terms


def _exact_terms(sds: Floats) -> Floats:
    constant = np.log(sds) + 0.5 * LOG_2PI
    return np.stack([constant, constant, 0.5 / sds**2], axis=-1)


def _rounded_terms(sds: Floats) -> Floats:
    """A row's own cell gets its true probability, and the other cells share the rest along a Gaussian curve."""
    sds = np.maximum(sds, NARROWEST / 2)
    slope, edge = 0.5 / (sds**2 + sds**2 / (12 * sds**2 + 1)), 0.5 / math.sqrt(2) / sds
    by_terms = 2 * np.exp(-slope[..., None] * _STEPS**2).sum(-1)
    others = np.where(slope > 0.4, by_terms, np.sqrt(np.pi / slope) - 1)
    return np.stack([-np.log(erf(edge)), np.log(others / erfc(edge)), slope], axis=-1)


def _label_axis(codes: Floats, shares: Floats) -> _BandwidthAxis:
    missing_costs = -np.log(shares[np.nan_to_num(codes).astype(int)])
    # However clean the column looks, the next row may be the first exception.
    limits = math.log(0.5 / (len(codes) + 1)), -2 * _NUDGE
    return _BandwidthAxis(codes, 1.0, math.log(0.3), limits, ~np.isnan(codes), missing_costs)


def _number_axis(
    column: Number, values: Floats, weights: Floats, dimensions: int, fixed: float, is_adaptive: bool
) -> _BandwidthAxis:
    distinct, counts = tally(values, weights)
    centre, spread = centre_and_spread(distinct) if len(distinct) > 1 else (column.centre, column.spread)
    unit = column.resolution or spread
    places, distinct, spread = (values - centre) / unit, (distinct - centre) / unit, spread / unit
    pilot, spacings = spread * len(values) ** (-1 / (dimensions + 4)), np.diff(distinct)
    room = np.minimum(np.append(np.inf, spacings), np.append(spacings, np.inf))[: len(distinct)]
    is_stray = (room > max(1.5 * spread, 2.5 * bool(column.resolution))) & (np.abs(distinct) > 3.5 * spread)
    if len(distinct) < 2:
        fixed = fixed if fixed > 0 else pilot * unit
    if fixed > 0:
        least = most = fixed / unit
    else:
        tied = 1 - len(distinct) / np.count_nonzero(~np.isnan(values))
        least = NARROWEST if column.resolution else max(tied * max(np.median(spacings) / 2, pilot / 4), PRECISION)
        # The best variance is a mean of squared distances to other rows, so no less than that to the nearest. Saying so
        # keeps lone values in sight when they are not among those held out, or when missing values stand in for them.
        alone = (counts <= 1) & ~is_stray & (not is_adaptive)
        least = max(least, math.sqrt(np.sum((room[alone] - 0.5 * bool(column.resolution)) ** 2) / counts.sum()))
        most = max(distinct[-1] - distinct[0], least)
    reach = math.floor(pilot / 2) + 0.5 if column.resolution else pilot
    below = np.append(0, np.cumsum(counts)) / (counts.sum() or 1)
    nearby = below[np.searchsorted(distinct, places + reach)] - below[np.searchsorted(distinct, places - reach)]
    limits = math.log(least), math.log(most)
    start = float(np.clip(math.log(pilot), *limits))
    is_scored = ~np.isnan(places) & ~np.isin(places, distinct[is_stray])
    return _BandwidthAxis(places, unit, start, limits, is_scored, -np.log(np.maximum(nearby, 1e-12) / (2 * reach)))
