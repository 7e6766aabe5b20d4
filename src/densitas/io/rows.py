"""The rows below a file's header, down to its footer.

Every row that could be data is kept, even one with no values, so that results line up with the file.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property

import numpy as np
import polars as pl

from densitas.errors import DensitasError
from densitas.io.formulas import restored
from densitas.io.layout import Layout, padded, quoted, values_and_words
from densitas.io.options import Origin
from densitas.io.text import Interpreter
from densitas.numerics.arrays import Bools, Floats

FAULT = "\0fault"
"""A field that a block may add: why a line is no row. It is raised only if the line is not in the footer."""
REMARK = "remark"
"""The fault of a line that is simply skipped."""

_LONGEST_FOOTER = 50
_FEWEST_ADDED = 2
_ROUNDING = 2e-3  # the share by which a sum of rounded values may miss its total
_SUM = r"(?:grand |sub-?)?(?:totals?|totale|sum|summe|gesamt)"
_MEAN = r"(?:average|mean)"
_REMARK = (
    r"(?i)(?:(?:data )?sources?|quelle|(?:foot)?notes?|exported|generated|downloaded|(?:last )?updated)\s*:"
    r"|(?:exported|generated|downloaded) (?:on|by|from|at) |©|copyright\W+(?:c\W+)?\d{4}"
)


def is_remark(cell: str) -> bool:
    return bool(re.match(_REMARK, cell))


def table_rows(blocks: Iterable[pl.DataFrame], layout: Layout, origin: Origin) -> Iterator[pl.DataFrame]:
    """Blocks of fields as blocks of the table: named, and without margins, remarks or a footer."""
    room = (origin.options.skip_footer or 0) + _LONGEST_FOOTER
    held, is_whole = layout.head.clear().with_columns(pl.Series(FAULT, [], pl.String)), True
    remarks = empties = 0

    def checked(frame: pl.DataFrame, below: int | None) -> pl.DataFrame:
        nonlocal remarks, empties
        faults = frame[FAULT]
        if faults.null_count() < len(faults):
            if len(bad := (faults != REMARK).fill_null(False).arg_true()):
                left = len(faults) - bad[0] + (below or 0)
                is_low = below is not None and left <= _LONGEST_FOOTER
                raise DensitasError(faults[bad[0]] + f" If the table ends above it, {_skipping(left)}." * is_low)
            remarks += faults.count()
            frame = frame.filter(faults.is_null())
        empties += int(are_empty(frame := frame.drop(FAULT)).sum())
        return frame

    for block in blocks:
        frame = _named(block, layout, origin)
        if held.height and frame.height > room and not are_empty(frame.drop(FAULT).head(frame.height - room)).all():
            yield checked(held, None)
            held, is_whole = frame, False
        else:
            held = pl.concat([held, frame])
    end = _Tail(held, layout, origin, is_whole).end()
    last = checked(held.head(end), held.height - end)
    if remarks:
        origin.notes.append(f"Skipped {remarks:,} line(s) of remarks.")
    if empties:
        origin.notes.append(f"Kept {empties:,} empty row(s), in which every value is missing.")
    yield last


def _skipping(rows: int) -> str:
    return f"pass --skip-footer {rows} (Python: densitas.read(path, skip_footer={rows}))"


def _named(block: pl.DataFrame, layout: Layout, origin: Origin) -> pl.DataFrame:
    faults = block[FAULT] if FAULT in block.columns else pl.Series(FAULT, [], pl.String).clear(block.height)
    columns = []
    for j, (name, series) in enumerate(zip(layout.names, block, strict=False)):
        if name is not None:
            columns.append(restored(series).alias(name))
        elif (series.str.contains(r"\S") & faults.is_null()).any():
            raise DensitasError(f"Column {j + 1} of {origin.name} has values far down, but no name. Give it one.")
    return pl.DataFrame([*columns, faults])


def are_empty(frame: pl.DataFrame) -> Bools:
    empty = np.ones(frame.height, bool)
    for series in sorted(frame, key=lambda series: series.null_count()):
        filled = series.str.contains(r"\S").fill_null(False) if series.dtype == pl.String else series.is_not_null()
        empty &= ~filled.to_numpy()
        if not empty.any():
            break
    return empty


def without_padding(frame: pl.DataFrame) -> pl.DataFrame:
    """Without the empty rows that a spreadsheet leaves at the end, for work that gives no result by row."""
    filled = np.flatnonzero(~are_empty(frame))
    return frame.head(int(filled[-1]) + 1) if len(filled) else frame


class _Tail:
    """The last rows of a table, which are all of them if `is_whole`."""

    def __init__(self, frame: pl.DataFrame, layout: Layout, origin: Origin, is_whole: bool) -> None:
        self.frame, self.faults = frame.drop(FAULT), frame[FAULT]
        self.layout, self.origin, self.is_whole = layout, origin, is_whole
        self.asked = origin.options.skip_footer
        self.height = max(0, frame.height - (self.asked or 0))

    @cached_property
    def _filled(self) -> list[int]:
        """The last rows that are not empty, from the bottom up."""
        return np.flatnonzero(~are_empty(self.frame.head(self.height)))[::-1][:_LONGEST_FOOTER].tolist()

    def _cells(self, row: int) -> list[str]:
        return [(cell or "").strip() for cell in self.frame.row(row)]

    def end(self) -> int:
        """The number of rows above the footer."""
        if self.asked == 0 or not self.frame.width:
            return self.height
        suspects = []
        for row in self._filled:
            if not (self._is_remark(row) or self._total_label(row)):
                break
            suspects.append(row)
        end = self.height
        for row in suspects:
            if self.faults[row] == REMARK:
                end = row
            elif self._is_remark(row) or self._is_total(row, self.frame.head(suspects[-1])):
                end = self._above_spacers(row)
            else:
                break
        if self.asked is None:
            self._check_no_remarks([row for row in self._filled if row < end])
        if end < self.frame.height:
            why = "on request" if end == self.height else "as totals or remarks. To keep them, pass --skip-footer 0"
            self.origin.notes.append(f"Skipped the last {self.frame.height - end:,} row(s), {why}.")
        return end

    def _above_spacers(self, row: int) -> int:
        return next((above + 1 for above in self._filled if above < row), row)

    def _is_remark(self, row: int) -> bool:
        filled = [cell for cell in self._cells(row) if cell]
        if self.faults[row] == REMARK or len(filled) > 1 or not is_remark(filled[0]):
            return bool(self.faults[row] == REMARK)
        column = self.layout.head[:, self._cells(row).index(filled[0])]
        return 2 * sum(map(is_remark, column)) <= len(column)  # or such text is what the column holds

    def _total_label(self, row: int) -> str | None:
        cells = [cell for cell in self._cells(row) if cell]
        is_headed = len(cells) > 1 and re.fullmatch(rf"(?i)(?:{_SUM}|{_MEAN})\b.{{0,20}}", cells[0])
        return cells[0] if is_headed else None

    def _is_total(self, row: int, above: pl.DataFrame) -> bool:
        """Whether a row that is headed by a word such as Total sums up the others. "Total Recall" does not."""
        cells, label = self._cells(row), self._total_label(row) or ""
        name = self.frame.columns[cells.index(label)]
        if (above[name] == label).any() or (not self.is_whole and label in self.layout.head[name]):
            return False
        if name in self.layout.typed:
            return True
        pairs = [pair for other in sorted(self.layout.typed) if (pair := self._numbers(other, row, above.height))]
        is_bare = bool(re.fullmatch(rf"(?i)(?:{_SUM}|{_MEAN}):?", label))
        if re.match(f"(?i){_MEAN}", label):
            is_sure = is_bare and self.is_whole and bool(pairs) and all(_is_mean(*pair) for pair in pairs)
            is_odd = "" in cells or not self.is_whole
        else:
            is_sure = any(self._is_sum(*pair) for pair in pairs) and (is_bare or above.height > _FEWEST_ADDED)
            is_odd = "" in cells or any(abs(value) > np.abs(others).max() for value, others in pairs)
        if is_bare and is_odd and not is_sure and self.asked is None:
            raise self._unsure(row, "may hold totals, though they do not match the rows above")
        return is_sure

    def _numbers(self, name: str, row: int, height: int) -> tuple[float, Floats] | None:
        """A row's number in a column, and the numbers above the footer."""
        cells = pl.concat([self.frame[name].head(height), self.frame[name].slice(row, 1)])
        cells = cells.set(cells.is_in(list(self.origin.options.missing)).fill_null(False), None)
        with suppress(DensitasError):
            numbers = Interpreter(self.origin.spelling(name)).numbers(cells).cast(pl.Float64).to_numpy()
            others = numbers[:-1][np.isfinite(numbers[:-1])]
            if np.isfinite(numbers[-1]) and np.count_nonzero(others) >= _FEWEST_ADDED:
                return float(numbers[-1]), others
        return None

    def _is_sum(self, value: float, others: Floats) -> bool:
        if self.is_whole:
            return bool(np.isclose(value, others.sum(), rtol=_ROUNDING, atol=0))
        return bool(value > np.abs(others).sum())  # the rows at hand are only the last of many

    def _check_no_remarks(self, rows: list[int]) -> None:
        """Refuse sparse last rows with words in place of numbers, or with a sentence set off by an empty row."""
        if self.frame.width == 1 or not self.layout.typed:
            return
        cells = padded([self._cells(row) for row in rows], self.frame.width)
        values, words = values_and_words(cells, self.origin.options.missing)
        typed = np.array([name in self.layout.typed for name in self.frame.columns])
        is_sparse = ~values[:, typed].any(1) & (2 * (cells != "").sum(1) <= self.frame.width) & words.any(1)
        count = int(is_sparse.argmin())  # 0 too if no row is like data
        if not count or self.faults.gather(rows[:count]).count():
            return
        top = rows[count - 1]
        lengths = np.array([[len(cell.split()) for cell in row] for row in cells])
        is_set_off = rows[count] < top - 1 and (lengths[count - 1] > np.maximum(lengths[count:].max(0), 2)).any()
        if is_set_off or (words[:count].any(0) & typed & ~words[count:].any(0)).any():
            raise self._unsure(top, "may start some remarks")

    def _unsure(self, row: int, doubt: str) -> DensitasError:
        return DensitasError(
            f"Near the end of {self.origin.name}, the row {quoted(self._cells(row))} {doubt}. If the table ends above "
            f"it, {_skipping(self.frame.height - self._above_spacers(row))}. If it is data, pass --skip-footer 0."
        )


def _is_mean(value: float, others: Floats) -> bool:
    decimals = len(f"{value:.10f}".rstrip("0").partition(".")[2])
    return bool(abs(value - others.mean()) <= 0.5 * 10.0**-decimals + 1e-9 * abs(value))
