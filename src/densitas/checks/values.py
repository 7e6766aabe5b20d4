"""Values that are wrong on their own: codes, wild numbers and labels that do not belong."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import polars as pl

from densitas.checks import findings
from densitas.checks.baseline import Baseline
from densitas.checks.findings import CERTAIN, Findings
from densitas.checks.spelling import Vocabulary
from densitas.io.text import are_numbers
from densitas.numerics.arrays import Bools, Floats
from densitas.table.columns import Labels, Number, as_text
from densitas.table.progression import following, has_moved_on, latest_values
from densitas.table.schema import Schema
from densitas.table.suspects import is_spelt_as_code

_OPEN_FROM = 3  # labels that one row holds, from which new ones are to be expected
_CLOSED_LABELS, _WELL_HELD, _LONE = 12, 30, 2  # in a column of few labels that many rows hold, one of few is a stray


class ValueChecks:
    """Of rows that are new to `baseline`, or else that it was made from. `least_surprise` is that of a wild value."""

    def __init__(self, schema: Schema, baseline: Baseline, are_new: bool) -> None:
        self._schema, self._baseline, self._are_new = schema, baseline, are_new

    def __call__(self, frame: pl.DataFrame, matrix: Floats, least_surprise: float) -> Iterator[Findings]:
        schema, moved = self._schema, has_moved_on(self._schema, matrix)
        moving = following(schema, latest := {*latest_values(schema)})
        for j, column in enumerate(schema):
            if isinstance(column, Number):
                is_later = moved[:, j] if j in latest else moved.any(1) & (j in moving)
                values = np.where(is_later, np.nan, matrix[:, j])
                found = self._of_number(j, column, values, least_surprise) if j in self._baseline.tails else iter(())
            elif j in moving:
                continue
            else:
                found = self._of_labels(j, column, frame[column.name], matrix[:, j])
            yield from (own for own in found if len(own.rows))

    def _of_number(self, j: int, column: Number, values: Floats, least_surprise: float) -> Iterator[Findings]:
        (low, high), known = self._baseline.tails[j], self._baseline.codes[j]
        outside = np.unique(values[(values < low.last) | (values > high.last)])
        gaps = np.maximum(low.last - outside, outside - high.last)
        is_apart = (gaps > max(2 * column.spread, (high.last - low.last) / 2)) | ((outside < 0) & (low.last >= 0))
        is_apart &= (np.abs(outside) > 9) | (outside < 0) & (column.resolution >= 1 or low.last > 1)
        left = values.copy()
        for code in sorted({*known, *(x for x in outside[is_apart].tolist() if is_spelt_as_code(column, x))}):
            rows, usual = np.flatnonzero(values == code), known.get(code, 0.0) * self._are_new
            reason = "a code for a missing value, rather than a measurement"
            yield Findings(column.name, rows, findings.CODE, reason, usual=usual, cause=f"{column.name} {code}")
            left[rows] = np.nan
        is_declared = np.where(left < column.lower, *column.declared) & column.is_surprise(left)
        yield Findings(column.name, np.flatnonzero(is_declared), findings.WILD, "outside its declared bounds")
        surprises = np.where(is_declared, 0, low.surprise(left) + high.surprise(left))
        for side, word in ((left < low.last, "below"), (left > high.last, "above")):
            rows = np.flatnonzero(side & (surprises > least_surprise))
            yield Findings(column.name, rows, findings.WILD, f"a wild value, far {word} all others", surprises[rows])
        rows = np.flatnonzero(column.is_surprise(left) & ~is_declared & (surprises <= least_surprise))
        usual, reason = 1 / (self._baseline.counts.effective + 1), "a wild value, past a bound that all others keep"
        yield Findings(column.name, rows, findings.WILD, reason, -math.log(usual), usual=usual)

    def _of_labels(self, j: int, column: Labels, cells: pl.Series, codes: Floats) -> Iterator[Findings]:
        counts, total = self._baseline.counts.bins[j][:-1], self._baseline.counts.bins[j].sum()
        if not self._are_new:
            yield self._strays(column, counts[:-1], codes)
            return
        rows, singles = np.flatnonzero(codes == column.unknown), np.count_nonzero(counts[:-1] == 1) + counts[-1]
        labels = as_text(cells.gather(rows))
        is_open = bool(column.pooled) or singles >= _OPEN_FROM
        if column.is_numeric:
            is_left: Bools = are_numbers(labels).to_numpy() | isinstance(column.labels[0], bool)
            yield Findings(column.name, rows[~is_left], findings.TEXT, "text among numbers")
        else:
            meant = {label: self._vocabularies[j].meant(label) for label in labels.unique()}
            expected, usual = [meant[label] for label in labels], is_open * (singles + column.pooled) / total
            is_left = np.array([own is None for own in expected], bool)
            told = [own for own in expected if own is not None]
            yield Findings(column.name, rows[~is_left], findings.MISSPELT, "a misspelt label", CERTAIN, told, usual)
        if not is_open:
            reason, surprise = "a new label, which no training row holds", math.log(total + 1)
            yield Findings(column.name, rows[is_left], findings.NEW_LABEL, reason, surprise, usual=singles / total)

    def _strays(self, column: Labels, counts: Floats, codes: Floats) -> Findings:
        is_stray = (counts <= _LONE) & (_WELL_HELD * counts <= counts[counts > _LONE].min(initial=np.inf))
        is_closed = len(counts) <= _CLOSED_LABELS and (is_stray | (counts >= _WELL_HELD)).all() and not is_stray.all()
        is_closed &= column.kind == "categorical" and not column.declared and (~is_stray).sum() > 1
        rows = np.flatnonzero(np.isin(codes, np.flatnonzero(is_stray & is_closed)))
        reason = "a label that hardly any other row holds, among a few common ones"
        return Findings(column.name, rows, findings.RARE_LABEL, reason, math.log(counts.sum() + 1))

    @cached_property
    def _vocabularies(self) -> dict[int, Vocabulary]:
        return {
            j: Vocabulary(dict(zip(map(str, column.labels), self._baseline.counts.bins[j].tolist(), strict=False)))
            for j, column in self._schema.labels.items()
            if not column.is_numeric
        }
