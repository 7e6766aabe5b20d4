"""Where the table is among a file's rows: below its titles, header and units, and above its totals."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from densitas.errors import DensitasError
from densitas.io.cells import without_gaps
from densitas.io.dates import look_like_dates
from densitas.io.formulas import restored, restored_name
from densitas.io.limits import MOST_COLUMNS
from densitas.io.options import Origin
from densitas.io.text import are_numbers

HEAD_ROWS = 200
_MOST_TITLES = 50
_UNIT = r"-|[(\[].*[)\]]|[%°µ$€£].{0,3}|\w{1,5}/\w{1,5}|[kmcnµ]?[gmsl]|mmhg|years?|yrs?|days?|hours?|min|usd|eur|lbs?"
_TOTAL = r"(?i)(grand |sub)?(totals?|totale|sum|summe|gesamt|average|mean)\b.{0,20}"

Row = Sequence[str]


@dataclass(frozen=True)
class Layout:
    """What a file's first rows show.

    Attributes
    ----------
    start
        The number of rows above the first row of data.
    names
        A name for each field of a row. None marks a margin: a field with no name and no values.
    head
        The first rows of data, as text.
    """

    start: int
    names: list[str | None]
    head: pl.DataFrame

    @cached_property
    def fields(self) -> list[str]:
        return [f"field {j}" for j in range(len(self.names))]


def check_distinct(names: Iterable[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise DensitasError(f"Two columns are named {repeated[0]!r}. Rename one of them.")


def check_width(width: int) -> None:
    if width > MOST_COLUMNS:
        raise DensitasError(f"The table has {width:,} columns, and the limit is {MOST_COLUMNS:,}. Keep fewer.")


def is_blank(row: Row) -> bool:
    return not any(cell.strip() for cell in row)


def usual_width(rows: Iterable[Row]) -> tuple[int, int]:
    """The commonest number of fields, and how many rows have it."""
    counts = Counter(len(row) for row in rows if not is_blank(row))
    return max(counts.items(), key=lambda item: item[::-1], default=(0, 0))


def find_layout(rows: Sequence[Row], origin: Origin) -> Layout:
    """From the first rows of a file, less those that the user said to skip."""
    width = usual_width(rows)[0]
    if not width:
        raise DensitasError(f"{origin.name} is empty. It needs a header and some rows.")
    check_width(width)
    grid = _Grid(rows, width)
    top = grid.first_row() if origin.options.skip_rows is None else grid.next_filled(0)
    origin.has_header = grid.is_header(top) if origin.options.header is None else origin.options.header
    if titles := [row for row in rows[:top] if not is_blank(row)]:
        origin.notes.append(f"Skipped {len(titles)} row(s) above the table, from {_quoted(titles[0])}.")
    start = top + origin.has_header
    if not origin.has_header:
        origin.notes.append("Found no header, so the columns are x0, x1 and so on. If there is one, pass --header.")
    elif grid.is_units(below := grid.next_filled(start)):
        origin.notes.append(f"Skipped row 1 below the header, which holds units: {_quoted(rows[below])}.")
        start = below + 1
    given = [restored_name(cell.strip()) for cell in rows[top]] if origin.has_header else []
    if given and len(given) == width - 1 and grid.filled[start:, -1].any():
        if len(set(grid.cells[start:, 0])) < len(rows) - start - grid.is_blank[start:].sum():
            raise DensitasError(f"The header of {origin.name} has {width - 1} names for {width} columns. Add one.")
        given.insert(0, "")
        origin.notes.append("The header is one name short, so the first column was taken as row names, as R writes.")
    width = max(width, len(given) - next((j for j, name in enumerate(reversed(given)) if name), len(given)))
    cells = _padded(rows[start:], width)
    used = (cells != "").any(0)
    names = [
        name or (None if not used[j] else f"column {j + 1}" if origin.has_header else f"x{j}")
        for j, name in enumerate([*given, *[""] * width][:width])
    ]
    check_distinct(filter(None, names))
    if None in names:
        origin.notes.append(f"Dropped {names.count(None)} column(s) with no name and no values.")
    head = pl.DataFrame([pl.Series(name, cells[:, j].tolist(), pl.String) for j, name in enumerate(names) if name])
    return Layout(start, names, head)


def _padded(rows: Sequence[Row], width: int) -> np.ndarray:
    cells = [[cell.strip() for cell in row[:width]] + [""] * (width - len(row)) for row in rows]
    return np.array(cells, object).reshape(len(rows), width)


def _quoted(row: Iterable[object]) -> str:
    return repr(", ".join(str(cell).strip() for cell in row if cell)[:60])


class _Grid:
    """The first rows, with each cell known as a value (a number or a date), a word or a gap."""

    def __init__(self, rows: Sequence[Row], width: int) -> None:
        self.cells = _padded(rows, width)
        flat = without_gaps(pl.Series(self.cells.ravel().tolist(), dtype=pl.String), [])
        values = (are_numbers(flat) | look_like_dates(flat)).fill_null(False).to_numpy().reshape(-1, width)
        words = flat.is_not_null().to_numpy().reshape(-1, width) & ~values
        self.filled = self.cells != ""
        self.is_blank = np.array([is_blank(row) for row in rows])
        fits = np.array([len(row) >= width - (width > 2) for row in rows]) & ~self.is_blank
        lower = np.flatnonzero(fits)[fits.sum() // 2 :]
        self.typed = values[lower].sum(0) > words[lower].sum(0)
        self.values, self.words = values[:, self.typed].sum(1), words[:, self.typed].sum(1)
        used = self.filled[lower].any(0).sum()
        self.distinct = np.array([len(set(row) - {""}) for row in self.cells])
        # A title fills its first cell, whereas a header may leave just that one empty.
        self.is_full = fits & (2 * (self.filled.sum(1) + ~self.filled[:, 0]) > used)
        if width == 2 and len(rows) > 1 and len(rows[0]) == 1 and self.cells[1, 0] == "1":
            self.is_full[0] = not self.is_blank[0]  # R's one name above row numbers and a column

    def next_filled(self, row: int) -> int:
        return next((i for i in range(row, len(self.cells)) if not self.is_blank[i]), len(self.cells))

    def first_row(self) -> int:
        """The header, or the first row of data if there is none."""
        full = [int(i) for i in np.flatnonzero(self.is_full[:_MOST_TITLES])]
        if not full:
            return self.next_filled(0)
        if not self.typed.any():
            after = self.next_filled(full[0] + 1)
            is_title = self.cells.shape[1] == 1 and full[0] + 1 < after < len(self.cells) and not self._recurs(after)
            return after if is_title and len(full) > 10 and not self.is_blank[after:-1].any() else full[0]
        data = next((i for i in full if not self.words[i] and self.values[i]), _MOST_TITLES)
        # Details such as "Rows, 40" look like data, but then a blank row sets the header off from them.
        heads = [i for i in full if self.words[i] and (i < data or (self.is_blank[i - 1] and not self.values[i]))]
        if heads and heads[0] < data:
            heads = [i for i in heads if i < data or self.words[i] > self.words[heads[0]]]
        heads = [i for i in heads if i == heads[0] or not self._spells_units(i)]
        return max(heads, key=self._header_rank, default=full[0])

    def _header_rank(self, row: int) -> tuple[int, ...]:
        is_comment = bool(re.match("#+ ", self.cells[row, 0]))
        return self.words[row], self.distinct[row], not is_comment, row and self.is_blank[row - 1]

    def is_header(self, row: int) -> bool:
        if not self.typed.any():
            return not self._recurs(row)
        if self.words[row] or not self.values[row]:
            return True
        below = self.cells[row + 1 :][~self.is_blank[row + 1 :]]
        for j in np.flatnonzero(~self.typed & self.filled[row]):
            counts = Counter(below[:, j])
            if len(below) >= 20 and self.cells[row, j] not in counts and min(counts.values()) > 2:
                return True  # a word above labels that all recur, and none like it
        return self._counts_up(row, below)

    def _recurs(self, row: int) -> bool:
        """Whether a row's cells turn up again below, other than in a second copy of the header."""
        same = (self.cells[row + 1 :] == self.cells[row]) & self.filled[row]
        same = same[~same.all(1)] if same.shape[1] > 2 else same
        return bool(3 * same.any(0).sum() > 2 * self.filled[row].sum())

    def _counts_up(self, row: int, below: np.ndarray) -> bool:
        """Whether numbers are positions, years or wavelengths, and so a header after all."""
        places = np.flatnonzero(self.typed & self.filled[row])
        if not len(below) or not all(re.fullmatch("[0-9]{1,9}", cell) for cell in self.cells[row, places]):
            return False
        numbers = self.cells[row, places].astype(int)
        steps = set(np.diff(numbers))
        if len(steps) > 1 or min(steps, default=1) < 1:
            return False
        is_series = steps <= {1} and (numbers[0] == 0 or (len(numbers) > 1 and 1900 <= numbers[0] <= 2100))
        lengths = {len(cell) if cell.isdigit() else 0 for cell in below[:, places].ravel() if cell}
        return len(numbers) > 4 or (is_series and len(str(numbers[0])) not in lengths)

    def is_units(self, row: int) -> bool:
        if row >= len(self.cells) or self.values[row]:
            return False
        is_dashes = self.typed.sum() > 1 and not "".join(self.cells[row]).strip("-")
        return bool(is_dashes or self.words[row] > 1 or self._spells_units(row))

    def _spells_units(self, row: int) -> bool:
        cells = [cell for cell in self.cells[row, self.typed] if cell]
        return bool(self.words[row]) and all(re.fullmatch(_UNIT, cell, re.IGNORECASE) for cell in cells)


def table_rows(blocks: Iterable[pl.DataFrame], layout: Layout, origin: Origin) -> Iterator[pl.DataFrame]:
    """Blocks of fields as blocks of the table: named, and without margins, blank rows or a footer."""
    footer = origin.options.skip_footer
    held, rows, blanks = None, 0, 0
    for block in blocks:
        frame = _without_blank_rows(_named(block, layout, origin))
        blanks += block.height - frame.height
        if held is not None and frame.height > (footer or 0):
            rows += held.height
            yield held
            held = None
        held = frame if held is None else pl.concat([held, frame])
    held = layout.head.clear() if held is None else held
    if blanks:
        origin.notes.append(f"Skipped {blanks:,} blank row(s).")
    if footer is None and held.height and rows + held.height > 2 and _is_total(held.row(-1), layout.head):
        origin.notes.append(
            f"Skipped row {rows + held.height:,}, which holds totals: {_quoted(held.row(-1))}. "
            "To keep it, pass --skip-footer 0."
        )
        footer = 1
    yield held.head(max(0, held.height - (footer or 0)))


def _named(block: pl.DataFrame, layout: Layout, origin: Origin) -> pl.DataFrame:
    columns = []
    for j, (name, series) in enumerate(zip(layout.names, block, strict=True)):
        if name is not None:
            columns.append(restored(series).alias(name))
        elif series.str.contains(r"\S").any():
            raise DensitasError(f"Column {j + 1} of {origin.name} has values far down, but no name. Give it one.")
    return pl.DataFrame(columns)


def _without_blank_rows(frame: pl.DataFrame) -> pl.DataFrame:
    if frame.width == 1:  # a quoted empty cell is how a lone column marks a gap
        cells = frame[:, 0]
        return (frame.filter(~cells.str.contains(r"^\s+$")) if cells.dtype == pl.String else frame).drop_nulls()
    blank = None
    for series in sorted(frame, key=lambda series: (series.dtype == pl.String, series.null_count())):
        empty = series.str.strip_chars().fill_null("") == "" if series.dtype == pl.String else series.is_null()
        blank = empty if blank is None else blank & empty
        if not blank.any():
            return frame
    return frame if blank is None else frame.filter(~blank)


def _is_total(row: Sequence[object], head: pl.DataFrame) -> bool:
    """Whether a last row is headed by a word such as Total that is no label, and looks like no other row."""
    cells = ["" if cell is None else str(cell).strip() for cell in row]
    first = next((j for j, cell in enumerate(cells) if cell), 0)
    if not re.fullmatch(_TOTAL, cells[first]) or len(cells) == 1:
        return False
    above = head.filter(head[:, first] != cells[first])
    if head.height - above.height > 1 or above[:, first].str.contains(f"^{_TOTAL}$").any():
        return False
    if re.fullmatch(r"(?i)(grand )?totals?:?", cells[first]) and "" in cells:
        return any(any(map(str.isdigit, cell)) for cell in cells)
    return 2 * are_numbers(above[:, first]).sum() > above.height or any(
        _exceeds(cell, series) for cell, series in zip(cells, above, strict=True)
    )


def _exceeds(cell: str, above: pl.Series) -> bool:
    """Whether a number is well above all others. Whole parts are enough, and need no decimal mark."""
    whole = pl.concat([above, pl.Series([cell])]).str.replace(r"[.,](\d\d?|\d{4,})$", "").str.replace_all("[., ]", "")
    sizes = whole.cast(pl.Float64, strict=False).abs().fill_null(0).to_numpy()
    return bool(sizes[-1] > 1.5 * sizes[:-1].max(initial=0) > 0)
