"""The kinds of rule. They name columns by name and labels by value, since a training fold has fewer labels."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from densitas.numerics.arrays import Bools, Floats
from densitas.table.columns import Column, Label, Labels, Number
from densitas.table.rules import printing
from densitas.table.rules.values import Part, by_code, codes_of, date_part, looked_up, nearest_label, quantities
lazy from densitas.table.events import Interval  # events need the schema, which holds rules

if TYPE_CHECKING:
    from densitas.table.schema import Schema

NEVER = 1e-9  # the chance of breaking a rule that no training row broke: a low score, and no sample in practice
FLOAT_ERROR = 1e-13  # of a value, after a few dozen operations
_GRID_ERROR = 1e-6  # of a cell or a spread: what may tip a value that lies midway between two grid points


def _read(schema: Schema, matrix: Floats, name: str) -> tuple[Column, Floats]:
    j = schema.index(name)
    return schema.columns[j], matrix[:, j]


def _is_known(column: Column, coded: Floats) -> Bools:
    return coded >= 0 if isinstance(column, Labels) else ~np.isnan(coded)


@dataclass(frozen=True, repr=False, kw_only=True)
class Rule:
    """Something that rows obey. It could be checked in `rows` training rows, of which `broken` break it."""

    rows: int = 0
    broken: int = 0
    declared: bool = False

    @property
    def names(self) -> tuple[str, ...]:
        raise NotImplementedError

    def breaks(self, schema: Schema, matrix: Floats) -> Bools:
        """A row with a missing value or a new label in a column that the rule needs breaks nothing."""
        return self.verdicts(schema, matrix)[1]

    def verdicts(self, schema: Schema, matrix: Floats) -> tuple[Bools, Bools]:
        """The rows in which it can be checked, and those that break it."""
        raise NotImplementedError

    def counted(self, schema: Schema, matrix: Floats) -> Self:
        checked, broken = self.verdicts(schema, matrix)
        return replace(self, rows=int(checked.sum()), broken=int(broken.sum()))

    @property
    def chance_of_breaking(self) -> float:
        return max(self.broken / max(self.rows, 1), NEVER)

    @property
    def record(self) -> str:
        kept = f"{self.rows - self.broken:,} of {self.rows:,}" if self.broken else f"all {self.rows:,}"
        if not self.rows:  # an older model file has no counts
            return "declared" if self.declared else "kept by all rows"
        return "declared; " * self.declared + f"kept by {kept} rows"

    def __str__(self) -> str:
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"{self} ({self.record})"


@dataclass(frozen=True, repr=False)
class Derived(Rule):
    """The `sources` give `column`, to within `tolerance`: 0 if the value, rounded to the column's grid, is exact."""

    column: str
    sources: tuple[str, ...]
    tolerance: float = field(default=0.0, kw_only=True)

    @property
    def names(self) -> tuple[str, ...]:
        return self.column, *self.sources

    def value(self, schema: Schema, matrix: Floats) -> Floats:
        """The column's coded value, unrounded. NaN where the rule says nothing, and +inf where no value would do."""
        raise NotImplementedError

    def slack(self, schema: Schema, matrix: Floats) -> Floats | float:
        """How far the actual value may lie from `value`. For a number it is at least half a cell."""
        column = schema[self.column]
        if isinstance(column, Labels):
            return 0.0
        error = _GRID_ERROR * (column.resolution or column.spread) + FLOAT_ERROR * abs(column.centre)
        return max(self.tolerance, column.resolution / 2) + error

    def verdicts(self, schema: Schema, matrix: Floats) -> tuple[Bools, Bools]:
        (column, actual), value = _read(schema, matrix, self.column), self.value(schema, matrix)
        checked = _is_known(column, actual) & ~np.isnan(value)
        return checked, checked & (np.isinf(value) | (np.abs(actual - value) > self.slack(schema, matrix)))


@dataclass(frozen=True, repr=False)
class Lookup(Derived):
    """Each of the source's `keys` goes with one of the column's `values`. Numbers and dates are held as coded."""

    keys: tuple[Label, ...]
    values: tuple[Label, ...]

    @cached_property
    def _tables(self) -> dict[Any, tuple[Floats, Floats]]:
        return {}

    def value(self, schema: Schema, matrix: Floats) -> Floats:
        (source, coded), column = _read(schema, matrix, self.sources[0]), schema[self.column]
        labels = getattr(source, "labels", None), getattr(column, "labels", None)
        if (table := self._tables.get(labels)) is None:
            keys = codes_of(source, self.keys)
            keys, values = np.sort(keys), codes_of(column, self.values)[np.argsort(keys)]
            if isinstance(source, Labels):
                values = looked_up(keys, values, np.arange(len(source.labels), dtype=float))
            table = self._tables[labels] = keys, values
        return by_code(table[1], coded) if isinstance(source, Labels) else looked_up(*table, coded)

    def __str__(self) -> str:
        return f"{printing.name(self.sources[0])} -> {printing.name(self.column)}"


@dataclass(frozen=True, repr=False)
class Bands(Derived):
    """A step function of a number or date: `values[i]` from `cuts[i - 1]` up to, but not at, `cuts[i]`."""

    cuts: tuple[float, ...]
    values: tuple[Label, ...]

    def value(self, schema: Schema, matrix: Floats) -> Floats:
        numbers = quantities(*_read(schema, matrix, self.sources[0]))
        values = codes_of(schema[self.column], self.values)[np.searchsorted(self.cuts, numbers, side="right")]
        return np.where(np.isnan(numbers), np.nan, values)

    def __str__(self) -> str:
        return f"{printing.name(self.column)} = bands({printing.name(self.sources[0])})"


@dataclass(frozen=True, repr=False)
class DatePart(Derived):
    """A part of a date, plus `offset`. Where it is spelt some other way, the rising `keys` go with `values`."""

    part: Part
    offset: float = 0.0
    keys: tuple[float, ...] = ()
    values: tuple[Label, ...] = ()

    def value(self, schema: Schema, matrix: Floats) -> Floats:
        j, column = schema.index(self.sources[0]), schema[self.column]
        parts = date_part(schema.numbers[j], matrix[:, j], self.part) + self.offset
        if self.keys:
            return looked_up(np.array(self.keys, float), codes_of(column, self.values), parts)
        return nearest_label(column, parts, 0.0) if isinstance(column, Labels) else parts

    def __str__(self) -> str:
        part, column = f"{self.part}({printing.name(self.sources[0])})", printing.name(self.column)
        return f"{part} -> {column}" if self.keys else f"{column} = {printing.linear([part], [1], self.offset)}"


@dataclass(frozen=True, repr=False)
class Formula(Derived):
    """Arithmetic on the sources. A column of numeric labels takes the nearest label, if it is within `reach`."""

    reach: float = field(default=0.0, kw_only=True)

    def result(self, terms: list[Floats]) -> Floats:
        raise NotImplementedError

    def solved(self, schema: Schema, matrix: Floats, source: Number, targets: Floats) -> Floats:
        """The values of one source at which it gives `targets`. NaN where there is none."""
        start, place = source.centre or source.spread, self.sources.index(source.name)
        terms = self.terms(schema, matrix)
        terms[place] = np.full(len(matrix), start)
        with np.errstate(all="ignore"):
            found = self._moved(place, start, self.result(terms), targets)
        return np.where(np.isfinite(found), found, np.nan)

    def _moved(self, place: int, start: float, results: Floats, targets: Floats) -> Floats:
        """Where one source must go from `start`, for the `results` to become `targets`."""
        raise NotImplementedError

    def terms(self, schema: Schema, matrix: Floats) -> list[Floats]:
        return [quantities(*_read(schema, matrix, name)) for name in self.sources]

    def value(self, schema: Schema, matrix: Floats) -> Floats:
        column, result = schema[self.column], self.result(self.terms(schema, matrix))
        if isinstance(column, Number):
            return result
        return nearest_label(column, result, self.reach + 1e4 * FLOAT_ERROR * max(abs(float(x)) for x in column.labels))


@dataclass(frozen=True, repr=False)
class Linear(Formula):
    """The sources times their `slopes`, plus `constant`. Dates count in days."""

    slopes: tuple[float, ...]
    constant: float = 0.0

    def result(self, terms: list[Floats]) -> Floats:
        total = np.zeros(len(terms[0]))
        for slope, term in zip(self.slopes, terms, strict=True):
            total += slope * term
        return total + self.constant

    def _moved(self, place: int, start: float, results: Floats, targets: Floats) -> Floats:
        return start + (targets - results) / self.slopes[place]

    def __str__(self) -> str:
        terms = list(map(printing.name, self.sources))
        return f"{printing.name(self.column)} = {printing.linear(terms, self.slopes, self.constant)}"


@dataclass(frozen=True, repr=False)
class Power(Formula):
    """`constant` times the sources raised to their `powers`.

    If it was worked out before the sources were rounded, `roundings` holds how far each may have moved, and the slack
    grows by what that does to the result in each row. It also grows by the share `relative` of the result.
    """

    powers: tuple[float, ...]
    constant: float = 1.0
    relative: float = 0.0
    roundings: tuple[float, ...] = ()

    def result(self, terms: list[Floats]) -> Floats:
        total, known = np.full(len(terms[0]), float(self.constant)), np.ones(len(terms[0]), bool)
        with np.errstate(all="ignore"):
            for power, term in zip(self.powers, terms, strict=True):
                total = total * term**power if power > 0 else total / term**-power
                known &= ~np.isnan(term)
        return np.where(known & ~np.isfinite(total), np.inf, total)

    def _moved(self, place: int, start: float, results: Floats, targets: Floats) -> Floats:
        return start * (targets / results) ** (1 / self.powers[place])

    def leeway(self, terms: list[Floats]) -> Floats:
        """What `relative` and `roundings` allow in each row."""
        size = largest = np.abs(self.result(terms))
        if self.roundings:
            moves = zip(terms, self.powers, self.roundings, strict=True)
            largest = np.abs(self.result([np.abs(term) + np.sign(power) * half for term, power, half in moves]))
        with np.errstate(invalid="ignore"):
            return np.nan_to_num(np.abs(largest - size) + (self.relative + FLOAT_ERROR) * size, posinf=0.0)

    def slack(self, schema: Schema, matrix: Floats) -> Floats | float:
        if isinstance(schema[self.column], Labels) or not (self.relative or self.roundings):
            return super().slack(schema, matrix)
        return super().slack(schema, matrix) + self.leeway(self.terms(schema, matrix))

    def __str__(self) -> str:
        terms = list(map(printing.name, self.sources))
        return f"{printing.name(self.column)} = {printing.product(terms, self.powers, self.constant)}"


@dataclass(frozen=True, repr=False)
class Order(Rule):
    """`low` is at most `high`, or below it if `strict`. Labels that are numbers compare by value, not by code."""

    low: str
    high: str
    strict: bool = False

    @property
    def names(self) -> tuple[str, ...]:
        return self.low, self.high

    def verdicts(self, schema: Schema, matrix: Floats) -> tuple[Bools, Bools]:
        low, high = (quantities(*_read(schema, matrix, name)) for name in self.names)
        return ~np.isnan(low + high), low >= high if self.strict else low > high

    def __str__(self) -> str:
        return f"{printing.name(self.low)} {'<' if self.strict else '<='} {printing.name(self.high)}"


@dataclass(frozen=True, repr=False)
class OnlyIf(Rule):
    """`column` does not apply, and is missing, unless `source` is one of `labels`, or else from `low` to `high`.

    The ends are as a user writes them, so dates are text. They are excluded if `strict`.
    """

    column: str
    source: str
    labels: tuple[Label, ...] = ()
    low: float | str | None = None
    high: float | str | None = None
    strict: bool = False

    @property
    def names(self) -> tuple[str, ...]:
        return self.column, self.source

    @property
    def condition(self) -> dict[str, Any]:
        """The event in which the column applies."""
        ends = Interval(self.low, self.high, False, False) if self.strict else (self.low, self.high)
        return {self.source: list(self.labels) or ends}

    def condition_in(self, schema: Schema) -> dict[str, Any]:
        """`condition` without the labels that this schema lacks, which an event may not name."""
        known = set(getattr(schema[self.source], "labels", ()))
        return {self.source: [label for label in self.labels if label in known]} if self.labels else self.condition

    def applies(self, schema: Schema, matrix: Floats) -> Bools:
        """True also where the source is missing or a new label."""
        source, coded = _read(schema, matrix, self.source)
        if isinstance(source, Labels):
            return (
                by_code(np.isin(np.arange(len(source.labels)), codes_of(source, self.labels)).astype(float), coded) != 0
            )
        low, high = (source.code_of(x) if isinstance(x, str) else x for x in (self.low, self.high))
        low, high = -np.inf if low is None else low, np.inf if high is None else high
        return ~((coded <= low) | (coded >= high) if self.strict else (coded < low) | (coded > high))

    def verdicts(self, schema: Schema, matrix: Floats) -> tuple[Bools, Bools]:
        has_value = _is_known(*_read(schema, matrix, self.column))
        return _is_known(*_read(schema, matrix, self.source)), has_value & ~self.applies(schema, matrix)

    def __str__(self) -> str:
        source, equal = printing.name(self.source), "" if self.strict else "="
        low, high = (None if end is None else printing.label(end) for end in (self.low, self.high))
        if self.labels:
            listed = ", ".join(map(printing.label, self.labels))
            condition = f"{source} {'=' if len(self.labels) == 1 else 'in'} {listed}"
        elif low and high:
            condition = f"{low} <{equal} {source} <{equal} {high}"
        else:
            condition = f"{source} >{equal} {low}" if low else f"{source} <{equal} {high}"
        return f"{printing.name(self.column)} only if {condition}"
