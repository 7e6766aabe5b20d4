"""The laws of a number and of a label whose parameters a `Predictor` gives."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import ndtri

from densitas.core.dice import Dice
from densitas.core.law import is_rough
from densitas.core.tables import Grid
from densitas.core.validation import Sizes, require
from densitas.core.warp import Warp
from densitas.errors import listing
from densitas.models.explained.factor import Completions, Explained, RowLaws, Weigher, spread_within
from densitas.models.explained.predictor import Predictor
from densitas.models.explained.scanning import Outcomes, Scan, residual_masses, tabulated_tails, weigh_by_regression
from densitas.numerics.arrays import Bools, Floats, Ints, quiet_log
from densitas.numerics.gaussian import interval_moments, interval_quantiles
from densitas.numerics.scalar import LOG_2PI
from densitas.numerics.search import log_totals, pick_by_row
from densitas.table.columns import PRECISION, Number
from densitas.table.evidence import Evidence
from densitas.table.schema import Schema

_LEVELS = np.array([-4.5, -3.5, -2.7, -2, -1.4, -0.9, -0.4, 0, 0.4, 0.9, 1.4, 2, 2.7, 3.5, 4.5])  # normal scores
_ROUGH_LEVELS = np.array([-4, -2.5, -1.5, -0.7, 0, 0.7, 1.5, 2.5, 4])
_ROUGH_CUTS = 12
MOST_SPAN_CELLS = 200
_PAST_A_BOUND = 1e-4
_TREE_STEPS = 3  # in solving for a parent, since the trees' part changes with it


@dataclass(frozen=True, eq=False)
class Regression(Explained):
    """`predictor` lists its parents from the most important. `sharpness` is the gain over `margin`, in nats a row."""

    predictor: Predictor
    sharpness: float

    def inputs(self, schema: Schema) -> tuple[int, ...]:
        return self.predictor.inputs(schema)

    def unknown_inputs(self, rows: Completions) -> Bools:
        return self.predictor.unknown_inputs(rows)

    def cuts(self, schema: Schema, column: int) -> Floats:
        knots = self.predictor.cuts(column)
        return knots[:: 1 + len(knots) // _ROUGH_CUTS] if is_rough() else knots

    def weigher(self, rows: Completions, known: Evidence) -> Weigher:
        values, outcomes = self.predictor.values(rows), self._outcomes(rows, known)

        def weigh(column: int, which: Ints, grid: Grid, masses: Floats, places: Ints) -> None:
            scan = Scan.of(self.predictor, self.predictor.parents.index(column), grid.nodes)
            weigh_by_regression(self.predictor.lookups, scan, outcomes, values, which, masses, places)

        return weigh

    @abstractmethod
    def _outcomes(self, rows: Completions, known: Evidence) -> Outcomes: ...

    def describe(self, schema: Schema, parents: Sequence[int] | None = None) -> str:
        """`parents` are those to name, if not all."""
        names = [schema.names[j] for j in (self.predictor.parents if parents is None else parents)]
        method = "boosted trees" if len(self.predictor.forest.leaves) else "a linear model"
        return f"{schema.names[self.column]} from {listing(names, str) or 'no other column'}, by {method}"


@dataclass(frozen=True, eq=False)
class LabelRegression(Regression):
    """The outputs are the labels' logits."""

    @property
    def is_tight(self) -> bool:
        return self.sharpness > 1

    def given(self, rows: Completions) -> RowLaws:
        logits = self.predictor(rows)
        return LabelLaws(logits - log_totals(logits))

    def _outcomes(self, rows: Completions, known: Evidence) -> Outcomes:
        nothing = np.full(len(rows), np.nan)
        return Outcomes(0, np.fmax(known.lower[:, self.column], -1).astype(np.int64), nothing, nothing, np.empty(0))

    def validate(self, sizes: Sizes) -> None:
        super().validate(sizes)
        require(sizes[self.column], "a label's place")
        self.predictor.validate(sizes, sizes[self.column])


@dataclass(frozen=True, eq=False)
class LabelLaws(RowLaws):
    log_probs: Floats  # (label, row)

    def take(self, rows: Ints) -> Self:
        return replace(self, log_probs=self.log_probs[:, rows])

    def log_prob(self, known: Evidence, owners: Ints) -> Floats:
        if known.masks:
            return log_totals(self._allowed(known, owners))
        codes = known.lower[owners, 0]
        return np.where(np.isnan(codes), 0.0, self.log_probs[np.fmax(codes, 0).astype(int), np.arange(len(owners))])

    def masses(self, grid: Grid) -> Floats:
        return np.exp(self.log_probs).T.copy()

    def draw(self, known: Evidence, dice: Dice) -> Floats:
        log_probs = self.log_probs if known.take(dice.rows).is_blank else self._allowed(known, dice.rows)
        return pick_by_row(log_probs, np.arange(len(dice)), dice.uniform()).astype(float)

    def _allowed(self, known: Evidence, owners: Ints) -> Floats:
        return np.where(known.allowed(0, len(self.log_probs))[owners].T, self.log_probs, -np.inf)


@dataclass(frozen=True, eq=False)
class NumberRegression(Regression):
    """link(value - offset) = location + scale * residual, where `residual` maps the last to a standard normal.

    The outputs are the location, the log of the scale and, if the column has point masses, the logit of each and of
    the rest. `offset` is another column, or -1 for none.
    """

    link: Warp
    residual: Warp
    offset: int = -1

    @property
    def is_tight(self) -> bool:
        return self.sharpness > 1.2 or self.offset >= 0

    @property
    def can_fail(self) -> bool:
        return self.offset >= 0

    def inputs(self, schema: Schema) -> tuple[int, ...]:
        return tuple({*self.predictor.inputs(schema), self.offset} - {-1})

    def unknown_inputs(self, rows: Completions) -> Bools:
        unknown = self.predictor.unknown_inputs(rows)
        if self.offset >= 0:
            unknown[:, self.offset] = np.isnan(rows.matrix[:, self.offset])
        return unknown

    def given(self, rows: Completions) -> NumberLaws:
        offsets = rows.matrix[:, self.offset].copy() if self.offset >= 0 else np.zeros(len(rows))
        return NumberLaws.of(rows.schema.numbers[self.column], self.link, self.residual, self.predictor(rows), offsets)

    def shows_on_nodes(self, column: int) -> bool:
        return column != self.offset

    def _outcomes(self, rows: Completions, known: Evidence) -> Outcomes:
        column, offsets = rows.schema.numbers[self.column], rows.matrix[:, self.offset] if self.offset >= 0 else 0.0
        lower, upper = known.lower[:, self.column], known.upper[:, self.column]
        half = (lower == upper) * PRECISION * column.spread  # an exact value counts as a very narrow cell
        limits = np.fmax(lower - half, column.support[0]), np.fmin(upper + half, column.support[1])
        low, high = (self.link.forward(end - offsets) for end in limits)
        classes = np.full(len(rows), 2 + len(column.point_masses) if column.point_masses else -1)
        for output, mass in enumerate(column.point_masses, 2):
            is_held = (lower <= mass) & (mass <= upper)
            classes[is_held], low[is_held] = output, np.nan
        return Outcomes(2, classes, low, high, tabulated_tails(self.residual))

    def own_cuts(self, rows: Completions) -> Floats:
        laws = self.given(rows)
        return laws.offsets[:, None] + self._unlinked(laws.locations, laws.scales)

    def row_cuts(self, rows: Completions, column: int, known: Evidence) -> Floats | None:
        if not self.is_tight or column not in (self.offset, *self.predictor.parents):
            return None
        ends = [known.lower[:, self.column], known.upper[:, self.column]]
        if is_rough() and column != self.offset and not known.span_flags[:, self.column].any():
            return self._parent_at_levels(rows, column, rows.matrix[:, self.column])
        return np.hstack([self._parent_at_levels(rows, column, end) for end in ends[: 1 + (not known.is_exact)]])

    def _parent_at_levels(self, rows: Completions, column: int, values: Floats) -> Floats:
        """The parent's values at which this column's `values` would have each of some normal scores."""
        values = np.where(np.isfinite(values), values, rows.schema.numbers[self.column].centre)
        if column == self.offset:
            laws, step = self.given(rows.with_column(column, values)), rows.schema.numbers[column].resolution
            low, high = self.link.inverse(_LEVELS[[0, -1]])
            each = np.arange(low, high, step) if high - low < 2 * MOST_SPAN_CELLS * step else np.empty(0)
            spans = np.hstack([self._unlinked(laws.locations, laws.scales), np.tile(np.r_[0.0, each], (len(rows), 1))])
            return values[:, None] - spans
        place = self.predictor.parents.index(column)
        knots, effects = self.predictor.knots[place], self.predictor.effects[place][:-1, 0]
        sign = 1.0 if effects[-1] >= effects[0] else -1.0
        parent = np.full(len(rows), knots[len(knots) // 2])
        for _ in range(_TREE_STEPS):
            laws = self.given(rows.with_column(column, parent))
            wanted = self.link.forward(values - laws.offsets) - laws.locations + np.interp(parent, knots, effects)
            parent = np.interp(sign * np.nan_to_num(wanted), sign * effects, knots)
        wanted = np.nan_to_num(wanted)[:, None] - laws.scales[:, None] * self._residual_levels
        return np.interp(sign * wanted, sign * effects, knots)

    @property
    def _residual_levels(self) -> Floats:
        return self.residual.inverse(_ROUGH_LEVELS if is_rough() else _LEVELS)

    def _unlinked(self, locations: Floats, scales: Floats) -> Floats:
        linked = locations[:, None] + scales[:, None] * self._residual_levels
        return self.link.inverse(linked.ravel()).reshape(linked.shape)

    def describe(self, schema: Schema, parents: Sequence[int] | None = None) -> str:
        text, name = super().describe(schema, parents), schema.names[self.column]
        return text if self.offset < 0 else f"{name} - {schema.names[self.offset]}{text.removeprefix(name)}"

    def validate(self, sizes: Sizes) -> None:
        super().validate(sizes)
        require(not sizes[self.column] and (self.offset == -1 or not sizes[self.offset]), "a number's place")
        require(self.offset >= -1 and len(self.predictor.intercepts) >= 2, "a regression")
        self.predictor.validate(sizes, len(self.predictor.intercepts))
        self.link.validate()
        self.residual.validate()

    def validate_under(self, schema: Schema) -> None:
        masses = len(schema.numbers[self.column].point_masses)
        require(len(self.predictor.intercepts) == 2 + masses + bool(masses), "a regression's outputs")


@dataclass(frozen=True, eq=False)
class NumberLaws(RowLaws):
    column: Number
    link: Warp
    residual: Warp
    locations: Floats
    scales: Floats
    offsets: Floats
    log_masses: Floats  # (each point mass and then the rest, row)

    @classmethod
    def of(cls, column: Number, link: Warp, residual: Warp, outputs: Floats, offsets: Floats) -> NumberLaws:
        logits = outputs[2:] if len(outputs) > 2 else np.zeros((1, len(offsets)))
        log_masses = logits - log_totals(logits) if len(logits) > 1 else logits
        return cls(column, link, residual, outputs[0], np.exp(outputs[1]), offsets, log_masses)

    def take(self, rows: Ints) -> Self:
        parts = {name: getattr(self, name)[..., rows] for name in ("locations", "scales", "offsets", "log_masses")}
        return replace(self, **parts)

    def widened(self, owners: Ints, is_wanted: Bools, share: float) -> Self:
        least = share * spread_within(self.locations, owners) * is_wanted
        return replace(self, scales=np.maximum(self.scales, least))

    def log_prob(self, known: Evidence, owners: Ints) -> Floats:
        parts = self._parts(*self._limits(known, owners))[0]
        return parts[0] if len(parts) == 1 else log_totals(parts)

    def masses(self, grid: Grid) -> Floats:
        spans = grid.edges - (self.offsets[:, None] if self.offsets.any() else np.zeros((1, 1)))
        edges, shares = self.link.forward(spans.ravel()).reshape(spans.shape), np.exp(self.log_masses)
        masses = residual_masses(
            tabulated_tails(self.residual), edges, np.array(self.locations), self.scales, shares[-1].copy()
        )
        masses[:, grid.index(np.array(self.column.point_masses))] += shares[:-1].T
        return masses

    def draw(self, known: Evidence, dice: Dice) -> Floats:
        if np.isnan(lower := known.lower[dice.rows, 0]).all() and not self.offsets.any():
            parts, scores = self.log_masses, ndtri(np.maximum(dice.uniform(), 1e-16))
        else:
            parts, low, high = self._parts(*self._limits(known, dice.rows))
            scores = interval_quantiles(np.nan_to_num(low, neginf=-np.inf), high, dice.uniform())
        drawn = self.link.inverse(self.locations + self.scales * self.residual.inverse(scores)) + self.offsets
        values = self.column.settle(np.fmin(np.fmax(drawn, lower), known.upper[dice.rows, 0]))
        if len(parts) == 1:
            return values
        which = pick_by_row(parts, np.arange(len(dice)), dice.uniform(1))
        return np.where(which < len(parts) - 1, np.array([*self.column.point_masses, 0.0])[which], values)

    def _limits(self, known: Evidence, owners: Ints) -> tuple[Floats, Floats]:
        low, high = self.column.support
        return np.fmax(known.lower[owners, 0], low), np.fmin(known.upper[owners, 0], high)

    def _parts(self, lower: Floats, upper: Floats) -> tuple[Floats, Floats, Floats]:
        """The log-probability of the limits through each point mass and the rest, and their normal scores."""
        low, high, log_slopes = self.link.limits(lower - self.offsets, upper - self.offsets)
        low, high, inner_slopes = self.residual.limits(*((end - self.locations) / self.scales for end in (low, high)))
        is_exact = lower == upper
        rest = -0.5 * (low**2 + LOG_2PI) - np.log(self.scales) if is_exact.any() else 0.0
        if not is_exact.all():
            rest = np.where(is_exact, rest, interval_moments(low, high)[0])
        slack = PRECISION**2 * self.column.spread
        is_out = (upper - self.offsets < self.link.domain[0] - slack) | (
            lower - self.offsets > self.link.domain[1] + slack
        )
        rest = np.where(np.isnan(low) | (lower > upper), -np.inf, rest + log_slopes + inner_slopes)
        if (
            self.offsets.any()
        ):  # a span past its bound breaks an order, which that rule scores low, and not as impossible
            widths = np.minimum(np.where(is_exact, 1.0, upper - lower) / self.column.spread, 1.0)
            rest = np.where(is_out & (lower <= upper), quiet_log(np.maximum(_PAST_A_BOUND * widths, 0)), rest)
        if len(self.log_masses) == 1:
            return rest[None], low, high
        masses = np.array(self.column.point_masses)[:, None]
        within = (lower <= masses) & (masses <= upper)
        rest[is_exact & within.any(0)] = -np.inf
        return np.vstack([np.where(within, 0.0, -np.inf), rest]) + self.log_masses, low, high


@dataclass(frozen=True, eq=False)
class Missingness(LabelRegression):
    """Whether a table lacks the value of the column `of`. It does for certain where that does not apply."""

    of: int

    @property
    def is_tight(self) -> bool:
        return False

    def inputs(self, schema: Schema) -> tuple[int, ...]:
        return tuple({*self.predictor.inputs(schema), *schema.deciding(self.of)})

    def unknown_inputs(self, rows: Completions) -> Bools:
        unknown = self.predictor.unknown_inputs(rows)
        for j in rows.schema.deciding(self.of):
            unknown[:, j] = np.isnan(rows.matrix[:, j])
        return unknown

    def given(self, rows: Completions) -> RowLaws:
        logits = self.predictor(rows)
        if (is_hidden := rows.is_hidden(self.of)) is not None:
            logits[0, is_hidden] = -np.inf
        return LabelLaws(logits - log_totals(logits))

    def validate(self, sizes: Sizes) -> None:
        super().validate(sizes)
        require(0 <= self.of < len(sizes) and sizes[self.column] == 2, "an indicator")
