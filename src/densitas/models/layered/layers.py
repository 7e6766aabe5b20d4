"""The parts of a layered law, and what some evidence settles of them without any integration."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from densitas.core.law import Law
from densitas.core.views import Marginal
from densitas.models.explained.factor import Completions, Explained, Factor, Weight
from densitas.models.explained.regression import Missingness, Regression
from densitas.models.explained.rules import ByRule
from densitas.numerics.arrays import Bools, Floats, Ints
from densitas.table.evidence import Evidence
from densitas.table.schema import Schema


@dataclass(frozen=True, eq=False)
class Layers:
    """A row's probability is in proportion to that of the core, times each explained column's, times the weights.

    `joint` is a law of the columns `modelled`, of which the core is those that are not explained. An explained column
    comes after its parents.
    """

    schema: Schema
    joint: Law
    modelled: tuple[int, ...]
    explained: tuple[Explained, ...] = ()
    weights: tuple[Weight, ...] = ()

    @cached_property
    def core(self) -> Law:
        kept = tuple(map(self.modelled.index, self.core_columns))
        return (
            self.joint if kept == tuple(range(len(self.modelled))) else Marginal(self.joint, kept, len(self.modelled))
        )

    @cached_property
    def core_columns(self) -> list[int]:
        return [j for j in range(len(self.schema)) if j not in self.law_of]

    @cached_property
    def law_of(self) -> dict[int, Explained]:
        return {law.column: law for law in self.explained}

    @cached_property
    def factors(self) -> tuple[Factor, ...]:
        return *self.explained, *self.weights

    @cached_property
    def telling_indicators(self) -> dict[int, int]:
        """The columns whose being missing says something of another's value, each with its indicator column."""
        laws = [law for law in self.explained if isinstance(law, Regression) and not isinstance(law, Missingness)]
        pairs = (zip(law.predictor.parents, law.predictor.indicators, strict=True) for law in laws)
        return {j: indicator for own in pairs for j, indicator in own if indicator >= 0}

    @cached_property
    def readers(self) -> list[list[int]]:
        """For each column, the factors that have it as an input."""
        inputs = [{*factor.inputs(self.schema)} for factor in self.factors]
        return [[k for k, own in enumerate(inputs) if j in own] for j in range(len(self.schema))]

    def affected_by(self, column: int) -> list[int]:
        """The factors that change with a column, or with one that it fixes. Its own law is not among them."""
        changing = {column}
        for law in self.explained:
            if law.is_determined and changing.intersection(law.inputs(self.schema)):
                changing.add(law.column)
        return [k for k, factor in enumerate(self.factors) if changing.intersection(factor.inputs(self.schema))]

    def core_log_prob(self, evidence: Evidence) -> Floats:
        return self.core.log_prob(evidence.select(self.core_columns))


@dataclass(frozen=True, eq=False)
class Known:
    """Evidence, as far as it has been worked out.

    Attributes
    ----------
    values
        The value of each column that has just one, and else NaN. It may be there without evidence, if it follows.
    narrowed
        Marks the limits that were not given but found, as holding nearly all of a number's probability.
    log_offset
        What makes up for taking a very narrow range as one value.
    """

    evidence: Evidence
    values: Floats
    narrowed: Bools
    log_offset: Floats

    @classmethod
    def of(cls, layers: Layers, evidence: Evidence, asked: Bools | None = None) -> Known:
        """The (row, column) values that are `asked` for count as present in the table."""
        with np.errstate(invalid="ignore"):
            middles = evidence.lower + (evidence.upper - evidence.lower) / 2
        values = np.asfortranarray(np.where(evidence.span_flags, np.nan, middles))
        for j, column in layers.schema.numbers.items():
            values[:, j] = column.tidy(values[:, j])
        for j, mask in evidence.masks.items():
            values[:, j] = np.where(mask.sum(1) == 1, mask.argmax(1), np.nan)
        for j, indicator in layers.telling_indicators.items():
            # A table's own missing values are taken as they come, and are not scored.
            is_absent = np.zeros(len(values), bool) if evidence.absent is None else evidence.absent[:, j]
            is_present = is_given(evidence, j) if asked is None else is_given(evidence, j) | asked[:, j]
            state = np.where(is_present, 0.0, np.where(is_absent, 1.0, np.nan))
            values[:, indicator] = np.where(is_given(evidence, indicator), values[:, indicator], state)
        return cls(evidence, values, np.zeros(values.shape, bool), np.zeros(len(values)))

    def __len__(self) -> int:
        return len(self.values)

    @property
    def is_event(self) -> bool:
        return self.evidence.absent is None

    def take(self, rows: Ints) -> Known:
        if len(rows) == len(self):
            return self
        values = np.asfortranarray(self.values[rows])
        return Known(self.evidence.take(rows), values, self.narrowed[rows], self.log_offset[rows])

    def rows(self, layers: Layers) -> Completions:
        return Completions.of(layers.schema, self.values)

    def with_implied(self, layers: Layers) -> Known:
        """With the values that rules give."""
        rows = Completions.of(layers.schema, self.values.copy("F"))
        fill_implied(layers, rows, self.evidence)
        return replace(self, values=rows.matrix)

    @property
    def for_drawing(self) -> Evidence:
        """A narrowed range is scored as a cell is, which is quick, but a draw must take its place within it."""
        return replace(self.evidence, spans=self.evidence.span_flags | self.narrowed)


def is_given(evidence: Evidence, column: int) -> Bools:
    if column in evidence.masks:
        return np.asarray(~evidence.masks[column].all(1))
    return ~np.isnan(evidence.lower[:, column])


def fill_implied(layers: Layers, rows: Completions, evidence: Evidence) -> None:
    """In place, give each unknown column the value that its rule implies, if the owner's evidence allows it."""
    for law in layers.explained:
        j = law.column
        if isinstance(law, ByRule) and len(own := np.flatnonzero(np.isnan(rows.matrix[:, j]))):
            values, owners = law.implied(rows.take(own)), rows.owners[own]
            is_out = (values < evidence.lower[owners, j]) | (values > evidence.upper[owners, j])
            if j in evidence.masks:
                is_out = ~evidence.masks[j][owners, np.fmax(values, 0).astype(int)]
            rows.matrix[own, j] = np.where(is_out, np.nan, values)


def is_active(factor: Factor, evidence: Evidence) -> Bools:
    """Where a factor counts: an explained column of which nothing is known sums to one."""
    if isinstance(factor, Explained) and not factor.can_fail:
        return is_given(evidence, factor.column)
    return np.ones(len(evidence), bool)


def pending(layers: Layers, rows: Completions, evidence: Evidence, among: Collection[int] | None = None) -> Bools:
    """Marks the (factor, row) pairs that count, and that need some unknown value."""
    found = np.zeros((len(layers.factors), len(rows)), bool)
    for k in range(len(found)) if among is None else among:
        if (active := is_active(layers.factors[k], evidence)).any():
            found[k] = active[rows.owners] & layers.factors[k].unknown_inputs(rows).any(1)
    return found


def settled_logs(layers: Layers, rows: Completions, evidence: Evidence, among: Collection[int] | None = None) -> Floats:
    """For each row, the log of the product of the factors that need nothing unknown."""
    total, waiting = np.zeros(len(rows)), pending(layers, rows, evidence, among)
    for k in range(len(waiting)) if among is None else among:
        factor = layers.factors[k]
        if len(own := np.flatnonzero(is_active(factor, evidence)[rows.owners] & ~waiting[k])):
            total[own] += factor.log_value(rows.read_by(factor, own), evidence)
    return total


def needed(layers: Layers, rows: Completions, waiting: Bools, wanted: Bools | None = None) -> Bools:
    """Marks the unknown (row, column) values that the `waiting` factors, and the `wanted` values, depend on."""
    found = np.zeros(rows.matrix.shape, bool) if wanted is None else wanted & np.isnan(rows.matrix)
    for k, factor in reversed(list(enumerate(layers.factors))):
        own = waiting[k] | found[:, factor.column] if isinstance(factor, Explained) else waiting[k]
        if own.any():
            found |= factor.unknown_inputs(rows) & own[:, None]
    return found
