"""Where the table starts among a file's rows: below its titles, header and units.

A row is skipped only if it cannot be data. Where it might be, the error names the options that settle it.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count

import numpy as np
import polars as pl

from densitas.errors import DensitasError
from densitas.io.cells import missing_as_null
from densitas.io.dates import look_like_dates
from densitas.io.formulas import restored_name
from densitas.io.limits import MOST_COLUMNS
from densitas.io.options import Origin
from densitas.io.text import are_numbers
from densitas.numerics.arrays import Bools

HEAD_ROWS = 200
_MOST_TITLES = 50
_ENOUGH_ROWS = 20  # to call a label new, or a number out of range
_LONGEST_CHANCE_RUN = 4  # of numbers that count up along a row
_HABIT = 3  # short lines, which show that the file's writer leaves empty cells off
_UNIT = (
    r"[(\[].*[)\]]|[%°µ$€£].{0,3}|\w{1,5}/\w{1,5}|[kmcdnuµ]?(?:[gmsl]|pa|hz|w|wh|v|j|mol|cal|bar)[23²³]?"
    r"|mmhg|years?|yrs?|months?|weeks?|days?|hours?|hrs?|h|min|sec|usd|eur|gbp|chf|lbs?|oz|ft|in|bpm|rpm|pp[mb]|db|psi"
    r"|mph|deg ?[cf]?|count|percent"
)
_NO_UNIT = r"n/.|d/k|[(\[](?:missing|unknown|none|empty|not .*|no .*|refused|redacted|withheld|[a-z])[)\]]"
_SURVEY_HEADINGS = ("Response", "Open-Ended Response")  # which SurveyMonkey writes under each question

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
    typed
        The columns that hold mostly numbers or dates.
    is_ragged
        Whether lines leave off their empty last cells.
    """

    start: int
    names: list[str | None]
    head: pl.DataFrame
    typed: frozenset[str]
    is_ragged: bool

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


def values_and_words(cells: np.ndarray, missing: Sequence[str]) -> tuple[Bools, Bools]:
    """Which cells are numbers or dates, and which are other text. A missing value is neither."""
    flat = pl.Series(cells.ravel().tolist(), dtype=pl.String)
    flat = missing_as_null(flat, [])
    values = (are_numbers(flat) | look_like_dates(flat)).fill_null(False).to_numpy()
    words = (~flat.is_in(list(missing))).fill_null(False).to_numpy() & ~values
    return values.reshape(cells.shape), words.reshape(cells.shape)


def padded(rows: Sequence[Row], width: int) -> np.ndarray:
    cells = [[cell.strip() for cell in row[:width]] + [""] * (width - len(row)) for row in rows]
    return np.array(cells, object).reshape(len(rows), width)


def find_layout(rows: Sequence[Row], origin: Origin) -> Layout:
    """From the first rows of a file, less those that the user said to skip. Notes quote no cell: models keep them."""
    width, options = usual_width(rows)[0], origin.options
    if not width:
        raise DensitasError(f"{origin.name} is empty. It needs a header and some rows.")
    check_width(width)
    grid = _Grid(rows, width, origin)
    top = grid.first_row() if options.skip_rows is None else grid.next_filled(0)
    origin.has_header = bool(options.header_rows) or (grid.is_header(top) if options.header is None else options.header)
    if origin.has_header:
        start = grid.below_header(top)
    else:
        start = top = grid.first_of_data(top)
        origin.notes.append("Found no header, so the columns are x0, x1 and so on. If there is one, pass --header.")
    if titles := int((~grid.is_blank[:top]).sum()):
        origin.notes.append(f"Skipped {titles} row(s) above the table.")
    given = [restored_name(cell.strip()) for cell in rows[top]] if origin.has_header else []
    if given and len(given) == width - 1 and grid.filled[start:, -1].any():
        if len(set(grid.cells[start:, 0])) < len(rows) - start - grid.is_blank[start:].sum():
            raise DensitasError(f"The header of {origin.name} has {width - 1} names for {width} columns. Add one.")
        given.insert(0, "")
        origin.notes.append("The header is one name short, so the first column was taken as row names, as R writes.")
    width = max(width, len(given) - next((j for j, name in enumerate(reversed(given)) if name), len(given)))
    given = [*given, *[""] * width][:width]
    if start > top + 1 and options.header_rows != 1 and grid.is_survey(start - 1):
        given = [name or part for name, part in zip(given, padded([rows[start - 1]], width)[0], strict=True)]
    cells = padded(rows[start:], width)
    names = _names(given, (cells != "").any(0), origin)
    values, words = values_and_words(cells, options.missing)
    head = pl.DataFrame([pl.Series(name, cells[:, j].tolist(), pl.String) for j, name in enumerate(names) if name])
    typed = frozenset(name for j, name in enumerate(names) if name and values[:, j].sum() > words[:, j].sum())
    # A line of one word is more often a remark than a row.
    short = sum(len(row) < width and (len(row) > 1 or values[i, 0]) for i, row in enumerate(rows[start:]))
    return Layout(start, names, head, typed, bool(short >= _HABIT or 2 * short > len(cells)))


def _names(given: list[str], used: Bools, origin: Origin) -> list[str | None]:
    names: list[str | None] = []
    seen, taken = set[str](), set(given)
    for j, name in enumerate(given):
        name = name or ("" if not used[j] else f"column {j + 1}" if origin.has_header else f"x{j}")
        if name and name in seen:
            free = next(f"{name}.{i}" for i in count(1) if f"{name}.{i}" not in taken)  # as pandas names it
            origin.notes.append(f"Column {j + 1} repeats the name {name!r}, and is called {free!r}.")
            name = free
        seen.add(name)
        taken.add(name)
        names.append(name or None)
    if None in names:
        origin.notes.append(f"Dropped {names.count(None)} column(s) with no name and no values.")
    return names


def quoted(row: Iterable[object]) -> str:
    return repr(", ".join(str(cell).strip() for cell in row if cell)[:60])


def _is_unit(cell: str) -> bool:
    return bool(re.fullmatch(_UNIT, cell, re.IGNORECASE)) and not re.fullmatch(_NO_UNIT, cell)


class _Grid:
    """The first rows, with each cell known as a value (a number or a date), a word or a missing value."""

    def __init__(self, rows: Sequence[Row], width: int, origin: Origin) -> None:
        self.cells, self.origin = padded(rows, width), origin
        values, self.is_word = values_and_words(self.cells, origin.options.missing)
        self.filled = self.cells != ""
        self.is_blank = np.array([is_blank(row) for row in rows])
        self.is_whole = np.array([len(row) >= width for row in rows])
        fits = np.array([len(row) >= width - (width > 2) for row in rows]) & ~self.is_blank
        lower = np.flatnonzero(fits)[fits.sum() // 2 :]
        self.typed = values[lower].sum(0) > self.is_word[lower].sum(0)
        self.values, self.words = values[:, self.typed].sum(1), self.is_word[:, self.typed].sum(1)
        used = self.filled[lower].any(0).sum()
        self.distinct = np.array([len(set(row) - {""}) for row in self.cells])
        # A title fills its first cell, whereas a header may leave just that one empty.
        self.is_full = fits & (2 * (self.filled.sum(1) + ~self.filled[:, 0]) > used)
        if width == 2 and len(rows) > 1 and len(rows[0]) == 1 and self.cells[1, 0] == "1":
            self.is_full[0] = not self.is_blank[0]  # R's one name above row numbers and a column

    def next_filled(self, row: int) -> int:
        return next((i for i in range(row, len(self.cells)) if not self.is_blank[i]), len(self.cells))

    def _unsure(self, row: int, doubt: str) -> DensitasError:
        return DensitasError(f"{self.origin.name} has the row {quoted(self.cells[row])} near its top, {doubt}.")

    def first_row(self) -> int:
        """The header, or the first full row of data if there is none."""
        if survey := next((i for i in range(1, min(len(self.cells), _MOST_TITLES)) if self.is_survey(i)), 0):
            return survey - 1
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
        heads = [i for i in heads if i == heads[0] or not (self._spells_units(i) or self._has_known_words(i))]
        return max(heads, key=self._header_rank, default=full[0])

    def _header_rank(self, row: int) -> tuple[int, ...]:
        is_comment = bool(re.match("#+ ", self.cells[row, 0]))
        return self.words[row], self.distinct[row], not is_comment, row and self.is_blank[row - 1]

    def first_of_data(self, row: int) -> int:
        """Without a header, the sparse rows above the first full one are data too, unless they are titles."""
        if self.cells.shape[1] == 1:
            return row
        is_title = ~self.is_blank & (~self.is_whole | (self.words > 0))
        titles = np.flatnonzero(is_title[:row])
        first = self.next_filled(int(titles[-1]) + 1) if len(titles) else int(self.is_whole.argmax())
        for i in range(first, row):
            if self.is_word[i].any() and not self.values[i] and not self._has_known_words(i):
                raise self._unsure(
                    i,
                    f"which may be a title or data. Skip it with --skip-rows {row} (Python: densitas.read(path, "
                    f"skip_rows={row})), or keep it with --skip-rows {first} --no-header",
                )
        return min(first, row)

    def is_header(self, row: int) -> bool:
        if not (self.is_word[row].any() or self.values[row]):
            return False  # nothing but marks for missing values
        if not self.typed.any():
            return not self._recurs(row)
        if self.words[row] and not self.values[row]:
            return True
        below = self.cells[row + 1 :][~self.is_blank[row + 1 :]]
        fit, stray = self._fitting_numbers(row, below)
        counts_up = self._counts_up(row, below)
        if not self.values[row]:  # where numbers belong, it has blanks, as above an index, or marks such as NA
            marks = self.filled[row] & ~self.is_word[row]
            is_header = marks.sum() < 2 and not self._has_known_words(row)
            is_doubtful = is_header and marks[self.typed].any()
        elif self.words[row]:
            is_header, is_doubtful = True, fit > self.words[row] and not stray and not counts_up
        elif counts_up:
            is_header, is_doubtful = True, not stray and len(below) >= _ENOUGH_ROWS
        else:
            is_header, is_doubtful = False, not fit and self._has_new_label(row, below)
        if is_doubtful:
            raise self._unsure(
                row,
                "which may name the columns or be data. Say which with --header or --no-header "
                "(Python: densitas.read(path, header=True))",
            )
        return bool(is_header)

    def _fitting_numbers(self, row: int, below: np.ndarray) -> tuple[int, int]:
        """How many of a row's numbers are like those below them, and how many are not."""
        fit = stray = 0
        for j in np.flatnonzero(self.typed & self.filled[row] & ~self.is_word[row]):
            cells = pl.Series([self.cells[row, j], *below[:, j]], dtype=pl.String).str.replace(",", ".", literal=True)
            numbers = cells.cast(pl.Float64, strict=False).to_numpy()
            own, others = numbers[0], numbers[1:][np.isfinite(numbers[1:])]
            is_like = True
            if np.isfinite(own) and len(others):
                room = np.ptp(others) / 2
                is_bare = "." not in cells[0] and (others % 1 > 0).mean() > 0.5 and cells[1:].str.contains(r"\.").all()
                is_like = others.min() - room <= own <= others.max() + room and not is_bare
            fit, stray = fit + bool(is_like), stray + (not is_like)
        return fit, stray

    def _has_new_label(self, row: int, below: np.ndarray) -> bool:
        """Whether a word stands above labels that all recur, with none like it."""
        columns = ((j, Counter(below[:, j])) for j in np.flatnonzero(~self.typed & self.is_word[row]))
        return len(below) >= _ENOUGH_ROWS and any(
            self.cells[row, j] not in counts and min(counts.values()) > 2 for j, counts in columns
        )

    def _has_known_words(self, row: int) -> bool:
        """Whether some word of a row turns up again among values below it, as a label or a mark does."""
        data = self.cells[row + 1 :][self.values[row + 1 :] > 0]
        return bool(((data == self.cells[row]) & self.is_word[row]).any())

    def _recurs(self, row: int) -> bool:
        """Whether a row's cells turn up again below, other than in a second copy of the header."""
        same = (self.cells[row + 1 :] == self.cells[row]) & self.filled[row]
        same = same[~same.all(1)] if same.shape[1] > 2 else same
        return bool(3 * same.any(0).sum() > 2 * self.filled[row].sum())

    def _counts_up(self, row: int, below: np.ndarray) -> bool:
        """Whether numbers are positions, years or wavelengths, and so a header after all."""
        places = np.flatnonzero(self.typed & self.filled[row] & ~self.is_word[row])
        if not (len(below) and len(places)) or not all(
            re.fullmatch("[0-9]{1,9}", cell) for cell in self.cells[row, places]
        ):
            return False
        numbers = self.cells[row, places].astype(int)
        steps = set(np.diff(numbers))
        if len(steps) > 1 or min(steps, default=1) < 1:
            return False
        is_series = steps <= {1} and (numbers[0] == 0 or (len(numbers) > 1 and 1900 <= numbers[0] <= 2100))
        lengths = {len(cell) if cell.isdigit() else 0 for cell in below[:, places].ravel() if cell}
        is_long = len(numbers) > _LONGEST_CHANCE_RUN or (len(numbers) > 1 and self._has_new_label(row, below))
        return is_long or (is_series and len(str(numbers[0])) not in lengths)

    def below_header(self, top: int) -> int:
        """The first row of data, below a row of units or a survey's second row of headings."""
        if (asked := self.origin.options.header_rows) is not None:
            return top + asked
        row = self.next_filled(top + 1)
        if row == len(self.cells) or self.values[row] or self._has_known_words(row):
            return top + 1
        is_rule = all(re.fullmatch("-{4,}|={3,}", cell) for cell in self.cells[row])
        labels = self.cells[row, ~self.typed & self.is_word[row]]
        if is_rule or self.is_survey(row) or (self._spells_units(row) and all(map(_is_unit, labels))):
            self.origin.notes.append(
                "Skipped the row below the header, which holds units or more headings. "
                "To keep it, pass --header-rows 1."
            )
            return row + 1
        if len(set(self.cells[row, self.typed & self.is_word[row]])) > 1 or self._spells_units(row):
            raise self._unsure(
                row,
                f"with words above numbers. If it belongs to the header, pass --header-rows {row + 1 - top} (Python: "
                f"densitas.read(path, header_rows={row + 1 - top})). If the words are missing values, name them with "
                "--missing",
            )
        return top + 1

    def is_survey(self, row: int) -> bool:
        is_heading = np.isin(self.cells[row], _SURVEY_HEADINGS)
        if self.values[row] or not is_heading.any() or self.is_blank[row - 1] or self.values[:row].any():
            return False
        is_set_off = not self.filled[row, 0] or is_heading.sum() > 1
        return bool(is_set_off and not np.isin(self.cells[row + 1 :], _SURVEY_HEADINGS).any())

    def _spells_units(self, row: int) -> bool:
        return bool(self.words[row]) and all(map(_is_unit, self.cells[row, self.typed & self.is_word[row]]))
