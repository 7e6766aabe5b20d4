"""Rules as factors of a row's probability."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from densitas.core.dice import Dice
from densitas.core.law import Law
from densitas.core.tables import Grid
from densitas.core.validation import Sizes, require
from densitas.models.explained.factor import Completions, Explained, RowLaws, Weight, spread_within
from densitas.numerics.arrays import Bools, Floats, Ints, quiet_log
from densitas.numerics.gaussian import interval_moments, interval_quantiles
from densitas.numerics.scalar import LOG_2PI
from densitas.table.columns import PRECISION, Column, Labels, Number
from densitas.table.evidence import Evidence
from densitas.table.rules.kinds import Bands, DatePart, Derived, Formula, Order
from densitas.table.rules.values import quantities
from densitas.table.schema import Schema
from densitas.table.training import Sample

_MOST_VALUES, _MOST_CUTS = 20_000, 600  # of a source that are tried, and of the steps found among them
LEAST_ERROR = 0.3
_EXACT = 2 * PRECISION
_SLACKS = np.array([-1, -0.55, -0.2, 0.2, 0.55, 1])


def fitted_error(rule: Derived, sample: Sample) -> float:
    """The sd of a number's error in the training rows, beyond its own rounding, as a share of the rule's slack."""
    schema, column = sample.schema, sample.schema[rule.column]
    checked, broken = rule.verdicts(schema, sample.matrix)
    if isinstance(column, Labels) or not (kept := checked & ~broken).any():
        return LEAST_ERROR
    errors = sample.matrix[:, schema.index(rule.column)] - rule.value(schema, sample.matrix)
    slacks = np.broadcast_to(rule.slack(schema, sample.matrix) - column.resolution / 2, errors.shape)[kept]
    variance = np.mean((errors[kept] ** 2 - column.resolution**2 / 12) / slacks**2)
    return float(np.clip(math.sqrt(max(variance, 0)), LEAST_ERROR, 1))


@dataclass(frozen=True, eq=False)
class ByRule(Explained):
    """The value that `rule` gives, or else, as often as training rows broke it, one from `margin`.

    Where the rule has slack, a number's error is normal, cut off at the slack, with the share `error` of it as its sd.
    """

    rule: Derived
    error: float

    def inputs(self, schema: Schema) -> tuple[int, ...]:
        return tuple(map(schema.index, self.rule.sources))

    @property
    def is_tight(self) -> bool:
        return True

    def shows_on_nodes(self, column: int) -> bool:
        return False

    @property
    def can_fail(self) -> bool:
        return isinstance(self.rule, Formula | DatePart)

    @property
    def is_determined(self) -> bool:
        return True

    def given(self, rows: Completions) -> RuleLaws:
        column, values = rows.schema.columns[self.column], self.rule.value(rows.schema, rows.matrix)
        slack = self.rule.slack(rows.schema, rows.matrix) - getattr(column, "resolution", 0.0) / 2
        slacks = np.array(np.broadcast_to(slack, values.shape))
        for mass in getattr(column, "point_masses", ()):  # which float error may miss
            values = np.where(np.abs(values - mass) <= np.minimum(slacks, _EXACT * column.spread), mass, values)  # type: ignore[union-attr]
        return RuleLaws(column, self.margin, self.rule.chance_of_breaking, self.error, values, slacks)

    def implied(self, rows: Completions) -> Floats:
        """The rule's value in each row, or NaN if it has no valid one."""
        laws = self.given(rows)
        values = np.where(laws.is_valid, laws.values, np.nan)
        return laws.column.settle(values) if isinstance(laws.column, Number) else values

    def own_cuts(self, rows: Completions) -> Floats:
        laws = self.given(rows)
        return laws.values[:, None] + laws.slacks[:, None] * _SLACKS

    def cuts(self, schema: Schema, column: int) -> Floats | None:
        source = schema.numbers[column]
        if isinstance(self.rule, Formula) or source.name not in self.rule.sources:
            return np.empty(0)
        if isinstance(self.rule, Bands):
            return np.nextafter(self.rule.cuts, -np.inf) - source.resolution / 100
        # Steps of a lookup or of the calendar are found by trying every value that the source is likely to take.
        low, high = np.clip(source.centre + 5 * source.spread * np.array([-1, 1]), *source.bounds)
        if not high - low < _MOST_VALUES * source.resolution:
            return None
        tried = source.nearest(np.arange(low, high + source.resolution, source.resolution))
        matrix = np.broadcast_to(tried[:, None], (len(tried), len(schema)))
        steps = tried[:-1][np.diff(np.nan_to_num(self.rule.value(schema, matrix), nan=-1e300)) != 0]
        return steps if len(steps) <= _MOST_CUTS else None

    def row_cuts(self, rows: Completions, column: int, known: Evidence) -> Floats | None:
        if not isinstance(self.rule, Formula) or rows.schema.names[column] not in self.rule.sources:
            return None
        own = rows.schema.columns[self.column]
        if isinstance(own, Labels):
            values = np.sort(np.array(own.labels, float))
            targets = np.broadcast_to(
                np.add.outer(values, [-self.rule.reach, self.rule.reach]).ravel(), (1, 2 * len(values))
            )
            return np.column_stack([self.solved(rows, column, target) for target in targets.T])
        limits = (
            np.fmax(known.lower[:, self.column], own.support[0]),
            np.fmin(known.upper[:, self.column], own.support[1]),
        )
        cuts = []
        for limit in limits:
            slacks = self.given(rows.with_column(column, self.solved(rows, column, limit))).slacks
            cuts += [self.solved(rows, column, limit + share * slacks) for share in _SLACKS]
        return np.column_stack(cuts)

    def solved(self, rows: Completions, column: int, targets: Floats) -> Floats:
        assert isinstance(self.rule, Formula)
        return self.rule.solved(rows.schema, rows.matrix, rows.schema.numbers[column], targets)

    def describe(self, schema: Schema) -> str:
        return f"{self.rule.column} by the rule {self.rule}"

    def validate(self, sizes: Sizes) -> None:
        super().validate(sizes)
        require(0 < self.error < math.inf, "a rule's error")

    def validate_under(self, schema: Schema) -> None:
        require(self.rule in schema.rules and schema.index(self.rule.column) == self.column, "a rule")


@dataclass(frozen=True, eq=False)
class RuleLaws(RowLaws):
    """Where `values` is NaN the rule says nothing, and the margin holds."""

    column: Column
    margin: Law
    breaking: float
    error: float
    values: Floats
    slacks: Floats

    @property
    def is_valid(self) -> Bools:
        if isinstance(self.column, Labels):
            return np.isfinite(self.values)
        low, high = self.column.support
        return np.isfinite(self.values) & (self.values + self.slacks > low) & (self.values - self.slacks < high)

    def take(self, rows: Ints) -> Self:
        return replace(self, values=self.values[rows], slacks=self.slacks[rows])

    def widened(self, owners: Ints, is_wanted: Bools, share: float) -> Self:
        if isinstance(self.column, Labels):
            return self
        least = share * spread_within(self.values, owners) / min(self.error, 0.5) * is_wanted
        is_hit = least < 2 * self.column.resolution  # a cell this wide is hit often enough, and stays exact
        return replace(self, slacks=np.where(is_hit, self.slacks, np.maximum(self.slacks, least)))

    def masses(self, grid: Grid) -> Floats | None:
        if isinstance(self.column, Number):
            return None
        rows, codes = np.indices((len(self.values), len(grid.nodes))).reshape(2, -1)
        return np.exp(self.take(rows).log_prob(Evidence.exact(grid.nodes[:, None]), codes)).reshape(-1, len(grid.nodes))

    def log_prob(self, known: Evidence, owners: Ints) -> Floats:
        return np.logaddexp(*self._parts(known, owners))

    def draw(self, known: Evidence, dice: Dice) -> Floats:
        kept, broken = self._parts(known, dice.rows)
        values = self.values.copy()
        if isinstance(self.column, Number):
            low, high = self._scores(known, dice.rows)
            is_exact = self.slacks < _EXACT * self.column.spread  # such slack is only there to give a density
            errors = np.where(is_exact & (low <= 0) & (high >= 0), 0.0, interval_quantiles(low, high, dice.uniform()))
            values += self.error * self.slacks * errors
        with np.errstate(invalid="ignore"):
            breaks = np.flatnonzero(~(np.log1p(-dice.uniform(1)) <= kept - np.logaddexp(kept, broken)))
        if len(breaks):
            rows, thrown = dice.part(0).take(breaks).compact()
            values[breaks] = self.margin.draw_many(known.take(rows), thrown)[:, 0]
        return self.column.settle(values) if isinstance(self.column, Number) else values

    def _parts(self, known: Evidence, owners: Ints) -> tuple[Floats, Floats]:
        """The log-probability of what is known with the rule kept, and with it broken."""
        is_valid = self.is_valid
        if isinstance(self.column, Number):
            low, high = self._scores(known, owners)
            log_total = math.log(math.erf(1 / self.error / math.sqrt(2)))
            density = -0.5 * (low**2 + LOG_2PI) - quiet_log(self.error * self.slacks)
            is_exact = (known.lower == known.upper)[owners, 0] & (low == high)
            kept = np.where(is_exact, density, interval_moments(low, high)[0]) - log_total
            if self.column.point_masses and not self.column.resolution:  # these have a probability, and not a density
                kept[is_exact & self.column.is_point_mass(known.lower[owners, 0])] = 0.0
                is_atom = self.column.is_point_mass(self.values) & (self.slacks < _EXACT * self.column.spread)
                is_outside = (self.values < known.lower[owners, 0]) | (self.values > known.upper[owners, 0])
                kept[is_atom] = np.where(is_outside[is_atom], -np.inf, 0.0)
        else:
            codes = np.where(is_valid, self.values, 0).astype(int)
            given = known.lower[owners, 0]
            is_allowed = known.masks[0][owners, codes] if known.masks else np.isnan(given) | (given == codes)
            kept = np.where(is_allowed, 0.0, -np.inf)
        of_margin = np.zeros(len(known)) if known.is_blank else self.margin.log_prob(known)
        broken = of_margin[owners] + np.where(np.isnan(self.values), 0.0, math.log(self.breaking))
        return np.where(is_valid, kept + math.log1p(-self.breaking), -np.inf), broken

    @np.errstate(over="ignore")
    def _scores(self, known: Evidence, owners: Ints) -> tuple[Floats, Floats]:
        assert isinstance(self.column, Number)
        values, sd = np.where(self.is_valid, self.values, 0.0), self.error * self.slacks
        # An error that reaches past a bound lands on it.
        lower, upper, (least, most) = known.lower[:, 0], known.upper[:, 0], self.column.support
        lower, upper = (
            np.where((lower <= least) & (lower < upper), -np.inf, lower),
            np.where((upper >= most) & (lower < upper), np.inf, upper),
        )
        return np.fmax((lower[owners] - values) / sd, -1 / self.error), np.fmin(
            (upper[owners] - values) / sd, 1 / self.error
        )


@dataclass(frozen=True, eq=False)
class Ordered(Weight):
    """A row that breaks the order `rule` has the weight `breaking`."""

    rule: Order
    breaking: float

    def inputs(self, schema: Schema) -> tuple[int, ...]:
        return tuple({k for j in self._pair(schema) for k in (j, *schema.deciding(j))})

    def unknown_inputs(self, rows: Completions) -> Bools:
        is_hidden = np.any([rows.schema.is_inapplicable(j, rows.matrix) for j in self._pair(rows.schema)], axis=0)
        return super().unknown_inputs(rows) & ~is_hidden[:, None]

    def _pair(self, schema: Schema) -> tuple[int, ...]:
        return tuple(map(schema.index, self.rule.names))

    def breaks(self, rows: Completions) -> Bools:
        """A value that does not apply breaks nothing."""
        is_broken = self.rule.breaks(rows.schema, rows.matrix)
        for j in self._pair(rows.schema):
            is_broken &= ~rows.schema.is_inapplicable(j, rows.matrix)
        return is_broken

    @property
    def is_tight(self) -> bool:
        return True

    def log_weight(self, rows: Completions) -> Floats:
        return np.where(self.breaks(rows), math.log(self.breaking), 0.0)

    def row_cuts(self, rows: Completions, column: int, known: Evidence) -> Floats | None:
        if column not in (places := self._pair(rows.schema)):
            return None
        other = places[places[0] == column]
        return quantities(rows.schema.columns[other], rows.matrix[:, other])[:, None]

    def validate(self, sizes: Sizes) -> None:
        require(0 < self.breaking <= 1, "an order's weight")

    def validate_under(self, schema: Schema) -> None:
        require(self.rule in schema.rules, "a rule")
