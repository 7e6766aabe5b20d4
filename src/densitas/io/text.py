"""What a column of text means: gaps, numbers, dates, truth values or labels."""

from dataclasses import dataclass, field
from typing import Any

import polars as pl

from densitas.io import dates, labels, numerals
from densitas.io.cells import Spelling, complete, without_gaps

TRUTH = {"true": True, "false": False}
_MOSTLY = 0.9
_MANY_VALUES = 12
_PROBES = 1000
_CODE = r"^0[0-9]+$"


@dataclass
class Interpreter:
    """Reads one column.

    Attributes
    ----------
    known
        What settles cells that are ambiguous. Cells that are not speak for themselves.
    found, notes
        The spelling that the column turned out to have, and what was cleaned.
    """

    known: Spelling = field(default_factory=Spelling)
    found: Spelling = field(default_factory=Spelling)
    notes: list[str] = field(default_factory=list)

    def interpret(self, text: pl.Series) -> pl.Series:
        """The column as the type that its cells spell, or else as labels. A few strays are an error."""
        if text.dtype != pl.String:
            return text
        probes = without_gaps(text.gather_every(1 + len(text) // _PROBES), []).drop_nulls()
        probes = probes if len(probes) else without_gaps(text, []).drop_nulls()
        if not len(probes):
            return self.labels(text)
        if probes.str.to_lowercase().is_in(list(TRUTH)).all():
            return self._truths(text)
        if 2 * are_numbers(probes).sum() >= len(probes):
            return self._numbers_or_labels(text)
        # A few doses such as "5 mg" are labels, and 1001A is a code.
        word = numerals.unit_word(probes) if probes.n_unique() > _MANY_VALUES else None
        if word and (word[0] in " °" or probes.str.contains("[.,]").any()):
            return self.numbers(text)
        if _few(len(probes) - int(dates.look_like_dates(probes).sum()), probes):
            return self.dates(text)
        return self.labels(text)

    def labels(self, text: pl.Series) -> pl.Series:
        return labels.tidy(text, self.notes)

    def numbers(self, text: pl.Series) -> pl.Series:
        if (plain := self._plain(text)) is not None:
            return plain
        cells = without_gaps(text, self.notes)
        if (plain := self._plain(cells)) is not None:
            return plain
        parsed, self.found = numerals.parse(cells, self.known, self.notes)
        return complete(cells, parsed, "a number")

    def dates(self, text: pl.Series) -> pl.Series:
        if (plain := dates.parse_iso(text)) is not None:
            return plain
        cells = without_gaps(text, self.notes)
        parsed, self.found = dates.parse(cells, self.known, self.notes)
        return complete(cells, parsed, "a date such as 2024-01-31, or 2024-01-31 09:30")

    def respelt_numbers(self, text: pl.Series) -> pl.Series:
        """The text with its numbers written plainly, for matching with labels."""
        if self._plain(text) is not None:
            return text
        parsed, self.found = numerals.parse(without_gaps(text, []), self.known, [])
        return parsed.cast(pl.String).fill_null(text).alias(text.name)

    def respelt_dates(self, text: pl.Series) -> pl.Series:
        return dates.parse(without_gaps(text, []), self.known, [])[0].cast(pl.String).fill_null(text).alias(text.name)

    def _plain(self, text: pl.Series) -> pl.Series | None:
        parsed = numerals.cast(text)
        is_sure = self.known.dots_group is False or parsed.dtype.is_integer()
        return parsed if is_sure and parsed.null_count() == text.null_count() else None

    def _truths(self, text: pl.Series) -> pl.Series:
        notes: list[str] = []
        cells = without_gaps(text, notes).str.to_lowercase()
        if not cells.is_in(list(TRUTH)).all():
            return self.labels(text)
        self.notes += notes
        return cells.replace_strict(TRUTH, default=None, return_dtype=pl.Boolean)

    def _numbers_or_labels(self, text: pl.Series) -> pl.Series:
        plain = self._plain(text)
        cells = text if plain is not None else without_gaps(text, []).drop_nulls()
        if len(codes := cells.filter(cells.str.contains(_CODE))):
            self.notes.append(f"Column {text.name!r}: kept as labels, since {codes[0]!r} has a leading zero.")
            return self.labels(text)
        if plain is not None:
            return plain
        strays = cells.filter(~are_numbers(cells))
        if _few(len(strays), cells):
            return self.numbers(text)
        self.notes.append(f"Column {text.name!r}: kept as labels, since {len(strays):,} cells are like {strays[0]!r}.")
        return self.labels(text)


def interpret(text: pl.Series) -> pl.Series:
    """Text that comes from no file, so that nothing else can settle its spelling."""
    return Interpreter().interpret(text)


def are_numbers(cells: pl.Series) -> pl.Series:
    pattern = "|".join(numerals.PATTERNS.values())
    return cells.cast(pl.Float64, strict=False).is_not_null() | numerals.bare(cells).str.contains(pattern)


def _few(strays: int, cells: pl.Series) -> bool:
    """Whether so many words among values are slips, rather than labels such as "3+" beside 0, 1 and 2."""
    if strays <= min(max(3, 0.01 * len(cells)), 0.25 * len(cells)):
        return True
    return strays <= (1 - _MOSTLY) * len(cells) and cells.n_unique() > _MANY_VALUES + min(strays, 3)


def spellings_shown(head: pl.DataFrame) -> dict[str, Spelling]:
    """For each column of text whose cells leave no doubt, its decimal mark or its order of day and month."""
    if head.is_empty():
        return {}
    cells = pl.concat([series.alias("cell") for series in head]).str.strip_chars()
    digits = numerals.bare(cells)
    point, comma = (digits.str.contains(pattern) for pattern in numerals.PATTERNS.values())
    tests = {".": point & ~comma, ",": comma & ~point, "other": cells.str.contains("[0-9]") & ~point & ~comma}
    tests |= {order: cells.str.contains(pattern) for order, pattern in dates.SHOWS_ORDER.items()}
    seen: dict[str, Any] = {
        key: hits.fill_null(False).to_numpy().reshape(head.width, -1).any(1) for key, hits in tests.items()
    }
    shown = {}
    for j, name in enumerate(head.columns):
        marks = [mark for mark in ".," if seen[mark][j] and not seen["other"][j]]
        orders = [order for order in dates.SHOWS_ORDER if seen[order][j]]
        if len(marks) == 1 or len(orders) == 1:
            shown[name] = Spelling(marks[0]) if marks else Spelling(date_order=orders[0])
    return shown
