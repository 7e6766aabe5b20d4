"""What all columns of text share: missing values, spellings that vary by country, and errors that name a cell."""

from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

from densitas.errors import DensitasError

MISSING_WORDS = (
    "",
    "NA",
    "N/A",
    "n/a",
    "N/a",
    "#N/A",
    "#NA",
    "NaN",
    "nan",
    "NAN",
    "NULL",
    "null",
    "Null",
    "<NA>",
    "?",
    "\\N",
)
MISSING_MARKS = ("-", "--", ".", "–", "—")
# In lower case. Among labels, most of these could be meant.
GAPS_AMONG_VALUES = frozenset(
    {word.lower() for word in (*MISSING_WORDS, *MISSING_MARKS)}
    | {"none", "nil", "nat", "-nan", "missing", "n.a.", "n.a", "(null)", "(blank)", "..", "---"}
    | {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
)
_ROWS_NAMED = 3


@dataclass(frozen=True)
class Spelling:
    """How numbers and dates are written, as far as is known.

    Attributes
    ----------
    decimal
        The decimal mark, "." or ",".
    date_order
        "dmy", "mdy" or "ymd".
    dots_group
        Whether 1.234 is a thousand and more. None if that is in doubt.
    unit
        The sign or word beside the numbers, such as % or kg.
    """

    decimal: str | None = None
    date_order: str | None = None
    dots_group: bool | None = False
    unit: str | None = None


class CellError(DensitasError):
    """A fault in some cells. Its arguments are the column, the rows from 0, and the rest of the message."""

    def __str__(self) -> str:
        name, rows, complaint = self.args
        others = ", ".join(str(row + 1) for row in rows[1:_ROWS_NAMED]) + ", ..." * (len(rows) > _ROWS_NAMED)
        return f"Column {name!r}, row {rows[0] + 1}{complaint}" + f" (Also in row {others}.)" * bool(others)

    def shifted(self, first_row: int) -> CellError:
        name, rows, complaint = self.args
        return CellError(name, [row + first_row for row in rows], complaint)


def missing_as_null(text: pl.Series, notes: list[str]) -> pl.Series:
    """Cells that should be numbers or dates: trimmed, in plain characters, and with nulls for missing values."""
    cells = text.str.strip_chars()
    if (cells.str.len_bytes() != cells.str.len_chars()).any():
        cells = cells.str.normalize("NFKC").str.replace_all("[\u200b\ufeff]", "").str.replace("−", "-", literal=True)
    is_missing = cells.str.to_lowercase().is_in(list(GAPS_AMONG_VALUES)).fill_null(False)
    notes += missing_note(text.name, cells.filter(is_missing).unique())
    return cells.set(is_missing, None)


def missing_note(name: str, words: Iterable[str]) -> list[str]:
    spelt = ", ".join(repr(word) for word in sorted(words) if word)
    return [f"Column {name!r}: read {spelt} as missing."] if spelt else []


def complete(cells: pl.Series, parsed: pl.Series, expected: str) -> pl.Series:
    """`parsed`, provided that it lost none of `cells`."""
    if parsed.null_count() > cells.null_count():
        rows = (parsed.is_null() & cells.is_not_null()).arg_true().to_list()
        raise CellError(
            cells.name,
            rows,
            f": {cells[rows[0]][:60]!r} is not {expected}. Correct the cell, name it as a missing value with --missing "
            "(Python: densitas.read(missing=...)), or declare the column categorical when fitting.",
        )
    return parsed.alias(cells.name)


class AmbiguityError(DensitasError):
    """Cells that can be read in two ways, with nothing to say which."""


def ambiguous(cells: pl.Series, doubtful: pl.Series, readings: str, option: str, choices: tuple[str, str]) -> Exception:
    flag, (one, other) = "--" + option.replace("_", "-"), choices
    return AmbiguityError(
        f"Column {cells.name!r} holds values such as {cells.filter(doubtful)[0]!r}, which {readings}. "
        f"Say which with {flag} {one} or {flag} {other} (Python: densitas.read(path, {option}={one!r}))."
    )
