"""Every check of a table, batch by batch."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from densitas.checks import findings
from densitas.checks.baseline import Baseline, Counts
from densitas.checks.combinations import broken_rules, unlikely_values
from densitas.checks.diagnosis import expectations
from densitas.checks.drift import drifts
from densitas.checks.findings import Findings
from densitas.checks.result import Check
from densitas.checks.text import Spellings, readable
from densitas.checks.two_sample import share_test
from densitas.checks.values import ValueChecks
from densitas.core.distribution import Distribution
from densitas.errors import DensitasError, is_number
from densitas.io.frames import Table
from densitas.io.sources import Source
from densitas.numerics.arrays import Floats, Ints
from densitas.progress import progress_bar
from densitas.table.progression import rewound
from densitas.table.schema import Schema

_EXPLAINED_VALUES = 60_000  # in a whole table, each given the rest of its row
_MOST_EXPECTED = 20_000  # values, for which the model is asked what it expected
_MOST_LISTED = 500_000
_CHANCE_OF_FAILING = 0.005  # for a batch whose faults come at the training rows' own rates


@dataclass(frozen=True, eq=False)
class _Tally:
    """`causes` counts the wrong values by their cause and its usual share."""

    cells: pl.DataFrame
    causes: Counter[tuple[str, str, float]]
    counts: Counts | None
    rows: int
    library: str
    notes: tuple[str, ...]

    def merge(self, other: _Tally) -> _Tally:
        cells = pl.concat([self.cells, other.cells.with_columns(pl.col("row") + self.rows)])
        cells = cells.top_k(_MOST_LISTED, by=["surprise", "row"]) if len(cells) > 2 * _MOST_LISTED else cells
        counts = self.counts and other.counts and self.counts.merge(other.counts)
        notes = tuple(dict.fromkeys(self.notes + other.notes))
        return _Tally(cells, self.causes + other.causes, counts, self.rows + other.rows, self.library, notes)


@dataclass(frozen=True, eq=False)
class Inspection:
    """Each row is judged by the one of `judges` that `fold_of` gives it, and under `schema`.

    With `spellings`, the rows are those that `baseline` was made from, and so cannot drift from it.
    """

    schema: Schema
    baseline: Baseline
    judges: Sequence[Distribution]
    rate: float
    spellings: Spellings | None = None

    def __post_init__(self) -> None:
        check_rate(self.rate)

    def run(self, source: Source, progress: bool) -> Check:
        with progress_bar("Checking", source.steps, progress) as tick:
            tally = source.reduce(_OfBatch(self, source.batch_count), _Tally.merge, tick)
        if not tally.rows:
            raise DensitasError("The table has no rows to check. Add some, or check the path and the options.")
        found, kinds = drifts(self.schema, self.baseline, tally.counts) if tally.counts else [], Counter[str]()
        for (kind, _, _), count in tally.causes.items():
            kinds[kind] += count
        failing = {kind for (kind, _, usual), count in tally.causes.items() if self._is_unusual(count, usual, tally)}
        cells = tally.cells.sort("surprise", "row", "column", descending=[True, False, False]).head(_MOST_LISTED)
        is_new = self.spellings is None
        return Check(
            cells, tuple(found), tally.rows, dict(kinds.most_common()), failing, is_new, tally.notes, tally.library
        )

    def _is_unusual(self, count: int, usual: float, tally: _Tally) -> bool:
        known = self.baseline.counts.effective
        scale = tally.counts.effective / tally.rows if tally.counts else 1.0
        p_value = share_test(usual * known, known, count * scale, tally.rows * scale) / 2
        return not usual or bool(count > usual * tally.rows and p_value < _CHANCE_OF_FAILING / len(tally.causes))

    @cached_property
    def _values(self) -> ValueChecks:
        return ValueChecks(self.schema, self.baseline, are_new=self.spellings is None)

    def of_batch(self, table: Table, batches: int) -> _Tally:
        schema, (read, found) = self.schema, self.spellings.cleaned(table) if self.spellings else (table, [])
        matrix, read, unread = readable(read, schema.encode)
        names = dict(zip(table.frame.columns, schema.align(table).columns, strict=True))
        found = [replace(own, column=names[own.column]) for own in (*found, *unread)]
        counts = None if self.spellings else self.baseline.count(schema, matrix)
        matrix, folds = np.array(matrix, order="F"), fold_of(matrix, len(self.judges))
        least = math.log(max(matrix.size, 1) * batches / self.rate)
        for own in list(self._values(schema.align(read), matrix, least)):
            matrix[own.rows, schema.index(own.column)] = np.nan
            found.append(own)
        frames, cells = [pl.DataFrame(schema=findings.SCHEMA)], schema.align(table)
        causes = Counter[tuple[str, str, float]]()
        for fold, judge in enumerate(self.judges):
            rows = np.flatnonzero(folds == fold)
            some = np.array(judge.schema.recode(matrix[rows], schema), order="F")
            parts = [_among(own, rows) for own in found] + self._beside_others(judge, some, batches)
            for own in (own for own in parts if len(own.rows)):
                expected = _expected(judge, some, own, _MOST_EXPECTED // batches // len(parts))
                frames.append(replace(own, rows=rows[own.rows]).frame(cells[own.column], expected))
                causes[own.kind, own.cause or own.column, own.usual] += len(own.rows)
        return _Tally(pl.concat(frames), causes, counts, len(table), table.library, tuple(table.origin.notes))

    def _beside_others(self, judge: Distribution, matrix: Floats, batches: int) -> list[Findings]:
        """In place, the values that are found become missing."""
        parts = batches * len(self.judges)
        found = list(broken_rules(judge, self.baseline, matrix, are_new=self.spellings is None))
        earlier = np.array(judge.schema.unsurprising(rewound(judge.schema, matrix)), order="F")
        for own in unlikely_values(judge, self.baseline, earlier, self.rate / parts, _EXPLAINED_VALUES / parts):
            matrix[own.rows, judge.schema.index(own.column)] = np.nan
            found.append(own)
        return found


@dataclass(frozen=True)
class _OfBatch:
    """What a worker is sent."""

    inspection: Inspection
    batches: int

    def __call__(self, table: Table, _: Any) -> _Tally:
        return self.inspection.of_batch(table, self.batches)


def check_rate(rate: object) -> None:
    if not (is_number(rate) and 0 < rate < 1):  # type: ignore[operator]
        raise DensitasError(f"The false discovery rate must be between 0 and 1, not {rate!r}. For 5%, write 0.05.")


def fold_of(matrix: Floats, folds: int) -> Ints:
    """From a hash of each coded row, so that its copies share its fold, in any batch."""
    hashes = np.zeros(len(matrix), np.uint64)
    for values in matrix.T if folds > 1 else ():
        hashes = (hashes ^ np.nan_to_num(values + 0.0, nan=0.5).view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(29)
    return ((hashes >> np.uint64(20)) % np.uint64(folds)).astype(int)


def _among(found: Findings, rows: Ints) -> Findings:
    """Those in some rows, which are then numbered from 0."""
    is_kept = np.isin(found.rows, rows)
    expected = found.expected and [own for own, keep in zip(found.expected, is_kept, strict=True) if keep]
    surprise = np.broadcast_to(found.surprise, len(is_kept))[is_kept]
    return replace(found, rows=np.searchsorted(rows, found.rows[is_kept]), surprise=surprise, expected=expected)


def _expected(judge: Distribution, matrix: Floats, found: Findings, most: int) -> Sequence[str | None]:
    if found.expected is not None or found.column not in judge.schema.names:
        return found.expected or ["a number"] * len(found.rows)
    told = expectations(judge, matrix, found.rows[: max(most, 20)], judge.schema.index(found.column))
    return [*told, *[None] * (len(found.rows) - len(told))]
