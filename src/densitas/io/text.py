"""What a column of text means: missing values, numbers, dates, durations, times, truth values or labels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from densitas.io import clocks, dates, labels, limited, numerals
from densitas.io.cells import Spelling, complete, missing_as_null
from densitas.io.forks import require_polars_threads
from densitas.io.names import names_a_duration

TRUTH = {"true": True, "false": False}
_MOSTLY = 0.9
_MANY_VALUES = 12
_PROBES = 1000
_RECURRING = 4  # rows for each value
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
        probes = missing_as_null(text.gather_every(1 + len(text) // _PROBES), []).drop_nulls()
        probes = probes if len(probes) else missing_as_null(text, []).drop_nulls()
        if not len(probes):
            return self.labels(text)
        if probes.str.to_lowercase().is_in(list(TRUTH)).all():
            return self._truths(text)
        if are_limited_numbers(probes):
            return self.numbers(text)
        if 2 * are_numbers(probes).sum() >= len(probes):
            return self._numbers_or_labels(text)
        # A few doses such as "5 mg" are labels, and 1001A is a code.
        word = numerals.unit_word(probes) if probes.n_unique() > _MANY_VALUES else None
        if word and (word[0] in " °" or probes.str.contains("[.,]").any()):
            return self.numbers(text)
        if _few(len(probes) - int(dates.look_like_dates(probes).sum()), probes):
            return self.dates(text)
        # A few recurring ones, such as the starts of shifts or the dilutions 1:10 and 1:20, are labels.
        is_varied = probes.n_unique() > min(_MANY_VALUES, len(probes) / _RECURRING)
        if is_varied and _few(len(probes) - int(clocks.look_like_clocks(probes).sum()), probes):
            is_length = names_a_duration(text.name) or clocks.are_durations(missing_as_null(text, []))
            return self.durations(text) if is_length else self.times(text)
        return self.labels(text)

    def labels(self, text: pl.Series) -> pl.Series:
        return labels.tidy(text, self.notes)

    def numbers(self, text: pl.Series) -> pl.Series:
        if (plain := self._plain(text)) is not None:
            return plain
        require_polars_threads("read numbers that are not plainly written")
        cells = missing_as_null(text, self.notes)
        if (plain := self._plain(cells)) is not None:
            return plain
        if limited.has_limits(cells):
            return self._with_limits(cells)
        parsed, self.found = numerals.parse(cells, self.known, self.notes)
        return complete(cells, parsed, "a number")

    def _with_limits(self, cells: pl.Series) -> pl.Series:
        """Half of a detection limit keeps the share below the limit right, and is the usual stand-in."""
        limits, sides = self.numbers(limited.without_signs(cells)).cast(pl.Float64), limited.sides(cells)
        self.notes.append(
            f"Column {cells.name!r}: {np.count_nonzero(sides):,} cells are limits. One below a positive limit is read "
            "as half of it, and any other as the limit. `estimate` and Parametric take them as censored."
        )
        return (limits * pl.Series(np.where((sides < 0) & (limits.to_numpy() > 0), 0.5, 1.0))).alias(cells.name)

    def dates(self, text: pl.Series) -> pl.Series:
        if (plain := dates.parse_iso(text)) is not None:
            return plain
        cells = missing_as_null(text, self.notes)
        parsed, self.found = dates.parse(cells, self.known, self.notes)
        return complete(cells, parsed, "a date such as 2024-01-31, or 2024-01-31 09:30")

    def durations(self, text: pl.Series) -> pl.Series:
        cells = missing_as_null(text, self.notes)
        if cells.str.contains("^[0-9]+:[0-9]+$").any():
            self.notes.append(f"Column {text.name!r}: read durations with one colon as hours and minutes.")
        return complete(cells, clocks.parse_durations(cells), "a duration such as 1:30:00")

    def times(self, text: pl.Series) -> pl.Series:
        cells = missing_as_null(text, self.notes)
        return complete(cells, clocks.parse_times(cells), "a time of day such as 09:30")

    def respelt_numbers(self, text: pl.Series) -> pl.Series:
        """The text with its numbers written plainly, for matching with labels."""
        if self._plain(text) is not None:
            return text
        parsed, self.found = numerals.parse(missing_as_null(text, []), self.known, [])
        return parsed.cast(pl.String).fill_null(text).alias(text.name)

    def respelt_dates(self, text: pl.Series) -> pl.Series:
        return (
            dates.parse(missing_as_null(text, []), self.known, [])[0].cast(pl.String).fill_null(text).alias(text.name)
        )

    def _plain(self, text: pl.Series) -> pl.Series | None:
        parsed = numerals.cast(text)
        is_sure = self.known.dots_group is False or parsed.dtype.is_integer()
        return parsed if is_sure and parsed.null_count() == text.null_count() else None

    def _truths(self, text: pl.Series) -> pl.Series:
        notes: list[str] = []
        cells = missing_as_null(text, notes).str.to_lowercase()
        if not cells.is_in(list(TRUTH)).all():
            return self.labels(text)
        self.notes += notes
        return cells.replace_strict(TRUTH, default=None, return_dtype=pl.Boolean)

    def _numbers_or_labels(self, text: pl.Series) -> pl.Series:
        plain = self._plain(text)
        cells = text if plain is not None else missing_as_null(text, []).drop_nulls()
        # Notes are saved with the model, so they point to a cell and do not quote it.
        if cells.str.contains(_CODE).any():
            self.notes.append(f"Column {text.name!r}: kept as labels, since some cells have a leading zero.")
            return self.labels(text)
        if plain is not None:
            return plain
        strays = cells.filter(~are_numbers(cells))
        if _few(len(strays), cells):
            return self.numbers(text)
        row = int((missing_as_null(text, []) == strays[0]).arg_max() or 0) + 1
        self.notes.append(
            f"Column {text.name!r}: kept as labels, since {len(strays):,} cells are no numbers, as in row {row:,}."
        )
        return self.labels(text)


def interpret(text: pl.Series) -> pl.Series:
    """Text that comes from no file, so that nothing else can settle its spelling."""
    return Interpreter().interpret(text)


def without_named(series: pl.Series, words: Sequence[str]) -> pl.Series:
    """A column of any type, with nulls for the values that the words spell."""
    spelt = pl.Series(words, dtype=pl.String)
    numbers = spelt.cast(pl.Float64, strict=False).drop_nulls()
    if series.dtype in (pl.String, pl.Categorical, pl.Enum):
        text = series.cast(pl.String).str.strip_chars()
        values = text.str.replace(r",(0\d?)$", ".${1}").cast(pl.Float64, strict=False)
        named = text.is_in(words) | values.is_in(numbers.to_list())
    elif series.dtype.is_numeric():
        meant = numbers.cast(pl.Float32) if series.dtype == pl.Float32 else numbers
        named = pl.Series(np.isin(series.cast(pl.Float64).to_numpy(), meant.cast(pl.Float64).to_numpy()))
    elif series.dtype == pl.Boolean:
        named = series.cast(pl.String).is_in([word.lower() for word in words])
    elif series.dtype in (pl.Duration, pl.Time):
        lengths = clocks.parse_durations(spelt).cast(pl.Int64).drop_nulls().to_list() + (numbers * 1e6).to_list()
        named = series.cast(pl.Duration("us")).cast(pl.Int64).is_in([round(x) for x in lengths if math.isfinite(x)])
    elif series.dtype.is_temporal():  # as the column's own clock shows it
        days = [dates.parse(pl.Series([word]), Spelling(date_order="dmy"), [])[0] for word in words]
        clock = [x.cast(pl.Datetime("us")).cast(pl.Int64) for x in (_naive(series), *map(_naive, days))]
        named = clock[0].is_in(pl.concat(clock[1:]).drop_nulls().to_list())
    else:
        return series
    return series.clone().scatter(np.flatnonzero(named.fill_null(False).to_numpy()), None)


def _naive(series: pl.Series) -> pl.Series:
    return series.dt.replace_time_zone(None) if series.dtype == pl.Datetime else series


def are_numbers(cells: pl.Series) -> pl.Series:
    pattern = "|".join(numerals.PATTERNS.values())
    return cells.cast(pl.Float64, strict=False).is_not_null() | numerals.bare(cells).str.contains(pattern)


def are_limited_numbers(cells: pl.Series) -> bool:
    """Whether they are many different numbers with some limits, and not bands such as "<18" and "18-25"."""
    if not limited.has_limits(cells):
        return False
    plain = cells.filter(pl.Series(limited.sides(cells) == 0))
    is_varied = plain.filter(are_numbers(plain)).n_unique() > _MANY_VALUES
    return is_varied and _few(int((~are_numbers(limited.without_signs(cells))).sum()), cells)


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
