"""The sample space of a table, which fixes the measure that every model of it is scored under."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl

from densitas import display
from densitas.errors import DensitasError, listing, unknown
from densitas.io.cells import CellError
from densitas.io.dates import DIGITS, are_digits
from densitas.io.forks import require_polars_threads
from densitas.io.frames import Table
from densitas.io.labels import trimmed
from densitas.io.respelling import spelt_like
from densitas.numerics.arrays import Bools, Floats, column_major
from densitas.table.columns import PRECISION, Column, Labels, Number
from densitas.table.evidence import Evidence
from densitas.table.kinds import check_finite, is_moderate
from densitas.table.layout import Original, in_order, in_style
from densitas.table.rules.kinds import OnlyIf, Rule
from densitas.text_table import text_table

LONG = 1_000_000  # rows, past which a lone column is coded as a read-only view of the user's own
TOTAL_RESERVE = 1e-3
_NEAR_A_BOUND = 3  # spreads; a value farther out is taken for a mistake
_COMMON_NEW_LABELS = 3  # labels seen just once, from which their share is taken as the rate of new ones


@dataclass(frozen=True, repr=False)
class Schema:
    """The modelled columns, in order. It codes any table as one float matrix with NaN for missing values.

    Attributes
    ----------
    set_aside
        The columns that are not modelled, each with the reason.
    layout
        Every column of the training table, in its order and with its type. Samples have the same.
    notes
        What was cleaned in reading the data, and what else inference found, such as constant or derived columns.
    library
        The frame library that the data came in, and that samples go back to.
    missing
        The user's own spellings of a missing value.
    rules
        What the training rows obey. Derived columns come after their sources.
    """

    columns: tuple[Column, ...]
    set_aside: Mapping[str, str] = field(default_factory=dict)
    layout: tuple[Original, ...] = field(default=(), compare=False, kw_only=True)
    notes: tuple[str, ...] = ()
    library: str = "polars"
    missing: tuple[str, ...] = ()
    rules: tuple[Rule, ...] = ()

    @cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def numbers(self) -> dict[int, Number]:
        return {j: column for j, column in enumerate(self.columns) if isinstance(column, Number)}

    @cached_property
    def labels(self) -> dict[int, Labels]:
        return {j: column for j, column in enumerate(self.columns) if isinstance(column, Labels)}

    @cached_property
    def measured(self) -> dict[int, Column]:
        """The columns that are more than exact and unbounded numbers."""
        plain = {j for j, c in self.numbers.items() if not c.resolution and c.bounds == (-np.inf, np.inf)}
        return {j: column for j, column in enumerate(self.columns) if j not in plain}

    @cached_property
    def applicability(self) -> dict[int, tuple[OnlyIf, ...]]:
        """For each column that does not apply to all rows, the rules that say to which, with those of their sources."""
        rules = [rule for rule in self.rules if isinstance(rule, OnlyIf)]

        def of(name: str) -> tuple[OnlyIf, ...]:
            found, waiting = dict[OnlyIf, None](), [name]
            while waiting:
                column = waiting.pop()
                new = [rule for rule in rules if rule.column == column and rule not in found]
                found |= dict.fromkeys(new)
                waiting += [rule.source for rule in new]
            return tuple(rule for rule in found if rule.source != name)

        return {self.index(rule.column): of(rule.column) for rule in rules}

    def deciding(self, column: int) -> tuple[int, ...]:
        """The columns that decide whether this one applies."""
        return tuple(self.index(rule.source) for rule in self.applicability.get(column, ()))

    def is_inapplicable(self, column: int, matrix: Floats) -> Bools:
        """The rows to which a column is known not to apply."""
        is_out = np.zeros(len(matrix), bool)
        for rule in self.applicability.get(column, ()):
            is_out |= ~rule.applies(self, matrix)
        return is_out

    def __len__(self) -> int:
        return len(self.columns)

    def __iter__(self) -> Iterator[Column]:
        return iter(self.columns)

    def __getitem__(self, name: str | int) -> Column:
        return self.columns[self.index(name)]

    def index(self, name: str | int) -> int:
        """The position of a column, given its name or its position."""
        if str(name) in self.names:
            return self.names.index(str(name))
        if isinstance(name, int | np.integer) and 0 <= name < len(self):
            return int(name)
        if name in self.set_aside:
            raise DensitasError(
                f"Column {name!r} is not in the model ({self.set_aside[str(name)]}). To model it, declare its kind."
            )
        raise unknown("column", name, self.names)

    def select(self, columns: Sequence[int]) -> Schema:
        kept = {self.names[j] for j in columns}
        rules = tuple(rule for rule in self.rules if kept.issuperset(rule.names))
        chosen, layout = (
            tuple(self.columns[j] for j in columns),
            in_order(self.layout, [self.names[j] for j in columns]),
        )
        return replace(self, columns=chosen, set_aside={}, notes=(), layout=layout, rules=rules)

    def with_indicators(self, columns: Sequence[int]) -> Schema:
        """With more columns at the end, which say whether each of `columns` is missing."""
        more = (Labels(self.indicator_name(j), "categorical", (False, True), declared=True) for j in columns)
        return replace(self, columns=(*self.columns, *more))

    def indicator_name(self, column: int) -> str:
        name = f"{self.names[column]} is missing"
        while name in self.names:
            name += "?"
        return name

    def with_column(self, index: int, column: Column) -> Schema:
        return replace(self, columns=(*self.columns[:index], column, *self.columns[index + 1 :]))

    def without_lost_levels(self, before: Schema) -> Schema:
        """A frame's categories list every label, so those that were pooled must leave its type too."""
        pools = {c.name: c.labels for j, c in self.labels.items() if c.labels != before.labels[j].labels}
        layout = [
            replace(own, type=replace(own.type, levels=pools[own.name]))
            if own.name in pools and own.type.levels
            else own
            for own in self.layout
        ]
        return replace(self, layout=tuple(layout)) if pools else self

    def encode(self, data: Any, optional: Collection[str] = ()) -> Floats:
        """The rows as a matrix. Columns named in `optional` count as missing values, and need not be there."""
        if self._is_plain(data) and not optional:
            return self._encode_plain(data.reshape(len(data), len(self)))
        table = Table.of(data)
        frame = self.align(table, optional)
        own = dict(zip(frame.columns, table.frame.columns, strict=True))
        peers = {own[name] for name in self.names if name in own}

        def coded(column: Column) -> Floats:
            if column.name in optional:
                return np.full(frame.height, np.nan)
            series = table.cells(frame[column.name], (*self.missing, *column.missing))
            reader = table.interpreter(own[column.name], peers, column.spelling) if table.untyped else None
            try:
                return column.encode(series, reader)
            except CellError as error:
                raise error.shifted(table.first_row) from None

        if len(self) == 1 and frame.height > LONG:
            return coded(self.columns[0])[:, None]
        matrix = np.empty((frame.height, len(self)), order="F")
        for j, column in enumerate(self.columns):
            matrix[:, j] = coded(column)
        return matrix

    def as_written(self, table: Table, place: int, values: pl.Series) -> pl.Series:
        """Values for the missing cells of a table's column, spelt as its other cells are."""
        cells, column = table.frame[:, place], self[values.name]
        if isinstance(column, Number) and column.is_temporal:
            return in_style(column, values, cells.dtype, self._pattern_in(table, cells, column))
        if cells.dtype != pl.String or (values.dtype == pl.String and not table.untyped):
            return values
        require_polars_threads("fill in a column of text")
        names = zip(table.frame.columns, self.align(table).columns, strict=True)
        peers = {own for own, name in names if name in self.names}
        reader = partial(table.interpreter, cells.name, peers, column.spelling)
        cells, seen = table.cells(cells, (*self.missing, *column.missing)), reader()
        if values.dtype.is_numeric():
            seen.respelt_numbers(cells)
        decimal = seen.found.decimal or table.origin.spelling(cells.name, peers).decimal or "."
        return spelt_like(cells, values, lambda text: column.encode(text, reader() if table.untyped else None), decimal)

    def _pattern_in(self, table: Table, cells: pl.Series, column: Number) -> str | None:
        """How a column of text writes its dates or times, or else how the training table did."""
        if cells.dtype != pl.String:
            return DIGITS if cells.dtype.is_numeric() and are_digits(cells) else column.pattern
        text = table.cells(cells, (*self.missing, *column.missing))
        values = column.decode(column.encode(text, table.interpreter(cells.name, None, column.spelling)))
        return column.codec.pattern_of(text, values, column) or column.pattern

    def _is_plain(self, data: Any) -> bool:
        """Whether an array can skip the trip through a frame, which would dominate the time of a small query."""
        return (
            type(data) is np.ndarray
            and data.dtype == np.float64
            and data.shape[1:] in ((len(self),), () if len(self) == 1 else None)
            and data.ndim > 0
            and all(isinstance(column, Number) and column.kind != "date" and not column.missing for column in self)
        )

    def _encode_plain(self, data: Floats) -> Floats:
        """The user's own array where nothing in it must change. No query writes to a coded matrix."""
        matrix = data if data.flags.writeable and not self.measured else column_major(data)
        is_doubtful = not is_moderate(matrix.ravel("K"))
        for j, column in self.numbers.items():
            if is_doubtful:
                check_finite(matrix[:, j], column.name)
            if column.resolution:
                matrix[:, j] = column.tidy(matrix[:, j])
        return matrix

    def align(self, table: Table, optional: Collection[str] = ()) -> pl.DataFrame:
        """The table's frame with this schema's names. Only a table without names is matched by position."""
        frame, needed = table.frame, [name for name in self.names if name not in optional]
        if table.library == "numpy" and self.set_aside and {*frame.columns} == {*self.names, *self.set_aside}:
            return frame
        present = set(frame.columns)
        is_nameless = table.library == "numpy" or (frame.columns == ["x0"] and len(self) == 1)
        if is_nameless or not (table.origin.has_header or present.issuperset(needed)):
            for names in (self.names, needed):
                if frame.width == len(names):
                    return frame.rename(dict(zip(frame.columns, names, strict=True)))
        if is_nameless:
            raise DensitasError(
                f"X has {frame.width} features, but densitas is expecting {len(self)} features as input: "
                f"{listing(self.names)}. A 1-D input is one column. Reshape your data: a single row is [row]."
            )
        if not present.issuperset(self.names):
            frame = frame.rename(_respelt(present - {*self.names, *self.set_aside}, set(self.names) - present))
            present = set(frame.columns)
        if absent := [name for name in needed if name not in present]:
            raise DensitasError(
                f"The data lack the column {listing(absent)}; they have {listing(frame.columns)}. "
                "Add it, empty if its values are unknown."
            )
        return frame

    def decode(self, matrix: Floats) -> pl.DataFrame:
        return pl.DataFrame({column.name: column.decode(matrix[:, j]) for j, column in enumerate(self.columns)})

    def evidence(self, matrix: Floats) -> Evidence:
        """What coded rows say: a rounded value stands for its cell, and a surprise says nothing to the model."""
        known = self.unsurprising(matrix)
        half = np.array([column.resolution / 2 if isinstance(column, Number) else 0.0 for column in self.columns])
        lower, upper = (known - half, known + half) if half.any() else (known, known)
        return Evidence(lower, upper, absent=np.isnan(matrix))

    def conditions(self, matrix: Floats) -> Evidence:
        """`evidence` for a prediction, to which a number a little past an inferred bound is as good as the bound."""
        near = matrix
        for j, column in self.numbers.items():
            if column.can_surprise and (past := column.is_surprise(matrix[:, j])).any():
                inset = 0.0 if column.resolution else PRECISION * column.spread
                bound = np.clip(matrix[:, j], column.lower + inset, column.upper - inset)
                past &= np.abs(matrix[:, j] - bound) <= _NEAR_A_BOUND * column.spread
                past &= ~np.where(matrix[:, j] < column.lower, *column.declared)
                near = near.copy(order="F") if near is matrix else near
                near[past, j] = bound[past]
        return self.evidence(near)

    def unsurprising(self, matrix: Floats) -> Floats:
        """The matrix with missing values in place of new labels and of values past a bound."""
        known = matrix
        for j, column in self.measured.items():
            if (surprising := column.is_surprise(matrix[:, j])).any():
                known = known.copy(order="F") if known is matrix else known
                known[surprising, j] = np.nan
        return known

    def log_measure(self, matrix: Floats) -> Floats:
        """What turns the log-probability of `evidence(matrix)` into a score: cell widths and the reserved share."""
        total = np.zeros(len(matrix))
        for j, column in self.measured.items():
            width = column.resolution if isinstance(column, Number) else 0.0
            values = matrix[:, j]
            terms = np.where(np.isnan(values), 0.0, np.log1p(-column.reserve))
            if width and isinstance(column, Number):
                terms -= np.log(width) * ~(np.isnan(values) | column.is_point_mass(values))
            if isinstance(column, Labels) and column.pooled:
                terms += column.log_part * (values == column.unknown)
            if (surprising := column.is_surprise(values)).any():
                terms[surprising] = column.log_surprise(values[surprising])
            total += terms
        for rule in (rule for rule in self.rules if isinstance(rule, OnlyIf)):
            total += np.log(rule.chance_of_breaking) * rule.breaks(self, matrix)
        return total

    def narrowed(self, matrix: Floats, weights: Floats) -> Schema:
        """The schema as these training rows alone know it: their labels, and the share to reserve for others."""
        share = TOTAL_RESERVE / max(1, sum(column.can_surprise for column in self.columns))
        columns: list[Column] = []
        for j, column in enumerate(self.columns):
            if isinstance(column, Labels):
                columns.append(_narrowed_labels(column, matrix[:, j], weights, share))
            else:
                columns.append(replace(column, reserve=share * column.can_surprise))
        return replace(self, columns=tuple(columns))

    def recode(self, matrix: Floats, source: Schema) -> Floats:
        """A matrix coded under `source`, which differs from this schema only in its labels."""
        recoded = matrix
        for j, column in self.labels.items():
            if column.labels != source.labels[j].labels:
                codes = {label: code for code, label in enumerate(column.labels)}
                table = np.array(
                    [*(codes.get(label, column.unknown) for label in source.labels[j].labels), np.nan, column.unknown]
                )
                recoded = recoded.copy(order="F") if recoded is matrix else recoded
                recoded[:, j] = table[np.nan_to_num(matrix[:, j], nan=-2).astype(int)]
        return recoded

    def summary(self) -> list[dict[str, str]]:
        """One record for each column: its name, its kind and what else is known of it."""
        modelled = [{"column": c.name, "kind": _kind(c), "details": c.describe()} for c in self.columns]
        return modelled + [{"column": n, "kind": "set aside", "details": why} for n, why in self.set_aside.items()]

    def _repr_html_(self) -> str:
        return display.html(self.summary(), [{"rule": str(x), "rows": x.record} for x in self.rules], *self.notes)

    def __repr__(self) -> str:
        return "\n".join([text_table(self.summary()), *(f"Rule: {rule!r}" for rule in self.rules), *self.notes])


def _kind(column: Column) -> str:
    return column.codec.name if isinstance(column, Number) and column.is_temporal else column.kind


def _respelt(spare: set[str], wanted: set[str]) -> dict[str, str]:
    """The names that stand for wanted ones beyond doubt, as "Blood Pressure" does for "blood_pressure"."""
    keys = {name: re.sub(r"[\s_]", "", trimmed(name).casefold()) for name in spare | wanted}
    counts, meant = Counter(keys.values()), {keys[name]: name for name in wanted}
    return {name: meant[keys[name]] for name in spare if keys[name] in meant and counts[keys[name]] == 2}


def _narrowed_labels(column: Labels, codes: Floats, weights: Floats, share: float) -> Labels:
    known = codes >= 0
    counts = np.bincount(codes[known].astype(int), weights[known], len(column.labels))
    if not counts.any():
        return column if column.pooled else replace(column, reserve=share, new_label=share)
    kept = (counts > 0) | column.declared
    kept[-1] |= bool(column.pooled)
    labels = tuple(label for label, keep in zip(column.labels, kept, strict=True) if keep)
    if column.pooled:  # new labels fall in the pool, so nothing is reserved for them
        return replace(column, labels=labels)
    forgotten = weights[codes < 0]  # labels that were left out for being held by one row
    total, singles = counts.sum() + forgotten.sum(), np.r_[counts[counts <= 1], forgotten]
    common = not column.declared and np.count_nonzero(singles) >= _COMMON_NEW_LABELS
    reserve = max(share, singles.sum() / (total + 1)) if common else share  # Good and Turing's estimate
    # Any one new label stays well below the rarest label that was seen.
    new_label = min(reserve, 0.2 * (1 - reserve) * min(1.0, counts[counts > 0].min()) / (total + len(labels)))
    return replace(column, labels=labels, reserve=float(reserve), new_label=float(new_label))
