"""What a number can stand for: itself, a date, a duration or a time of day.

Each kind is one class, which says how it is read from text, coded as floats, decoded and written. Laws see only the
floats. Coding typed columns uses no Polars expression, since those hang in a process that was forked.
"""

import datetime as dt
import math
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from densitas.io import clocks, dates
from densitas.io.cells import CellError
from densitas.io.forks import require_polars_threads
from densitas.io.text import Interpreter
from densitas.io.zones import SECONDS_A_DAY
from densitas.numerics.arrays import Floats
from densitas.numerics.threads import parallel_map

if TYPE_CHECKING:
    from densitas.table.columns import Number

MICROSECONDS_A_DAY = 86_400e6
_WORTH_THREADS = 1_000_000
_LARGEST = 1e150  # beyond it, squares overflow
_PROBES = 60  # cells that a pattern must write as they were written


class Kind:
    """Plain numbers, and the defaults of the other kinds.

    Attributes
    ----------
    name, plural, example
        What it is called when declared or printed, and in messages.
    limits
        What no value of the kind can pass.
    patterns
        The ways in which it can be written as text.
    """

    name, plural, example = "number", "numbers", "a number"
    limits = (-math.inf, math.inf)
    patterns: tuple[str, ...] = ()

    def read(self, reader: Interpreter, text: pl.Series) -> pl.Series:
        return reader.numbers(text)

    def converted(self, series: pl.Series, column: Number) -> pl.Series | None:
        """A typed column in a type that `as_floats` codes as this column is coded. None if it is of another kind."""
        return None if series.dtype in (pl.Date, pl.Datetime) else series

    def decode(self, values: Floats, column: Number) -> pl.Series:
        series = pl.Series(column.name, values, nan_to_null=True)
        whole = column.storage == "integer" and not (np.abs(values) > 2**62).any() and not (values % 1 > 0).any()
        return series.cast(pl.Int64) if whole else series

    def written(self, values: pl.Series, column: Number, pattern: str | None) -> pl.Series:
        """Decoded values as text."""
        return values.cast(pl.String)

    def spell(self, value: float, column: Number) -> str:
        return f"{value:.10g}"

    def spell_step(self, resolution: float) -> str:
        return f"{resolution:.10g}"

    def pattern_of(self, text: pl.Series, values: pl.Series, column: Number) -> str | None:
        """The first pattern that writes `values` as `text` has them."""
        known = values.is_not_null().arg_true()
        rows = known.gather_every(1 + len(known) // _PROBES)
        cells, values = text.gather(rows).cast(pl.String).str.strip_chars(), values.gather(rows)
        patterns = self._patterns_for(cells, values, column) if len(rows) else ()
        return next((x for x in patterns if (self.written(values, column, x) == cells).all()), None)

    def _patterns_for(self, cells: pl.Series, values: pl.Series, column: Number) -> tuple[str, ...]:
        return self.patterns


class Dates(Kind):
    """Dates, with or without times, coded as days since 1970 in UTC."""

    name, plural, example = "date", "dates", "a date such as 2024-01-31"
    patterns = dates.PATTERNS

    def read(self, reader: Interpreter, text: pl.Series) -> pl.Series:
        return reader.dates(text)

    def converted(self, series: pl.Series, column: Number) -> pl.Series | None:
        if series.dtype.is_numeric():
            is_empty = series.dtype.is_float() and np.isnan(series.to_numpy()).all()  # as pandas types an empty column
            series = dates.from_digits(series) if is_empty or dates.are_digits(series) else series
        if series.dtype not in (pl.Date, pl.Datetime):
            return None
        if not column.time_zone or getattr(series.dtype, "time_zone", None):
            return series
        require_polars_threads("place times in a zone")
        # What names no zone is as the column's own clock shows it. A time that the clocks skip is an hour later.
        clock = series.cast(pl.Datetime("us")) - dt.timedelta(seconds=column.utc_offset)
        local, later = (
            times.dt.replace_time_zone(column.time_zone, ambiguous="earliest", non_existent="null")
            for times in (clock, clock + dt.timedelta(hours=1))
        )
        return local.fill_null(later)

    def decode(self, values: Floats, column: Number) -> pl.Series:
        tick = 1000 if column.resolution * MICROSECONDS_A_DAY >= 1000 else 1  # a float day blurs microseconds
        is_day = column.storage == "date"
        units = np.rint(values) if is_day else np.rint(values * (MICROSECONDS_A_DAY / tick)) * tick
        return _whole(column, units).cast(pl.Date() if is_day else pl.Datetime("us", column.time_zone))

    def written(self, values: pl.Series, column: Number, pattern: str | None) -> pl.Series:
        if pattern is None:
            zone = column.zone.suffix if column.utc_offset else "%:z" * bool(column.time_zone)
            pattern = "%Y-%m-%d" if values.dtype == pl.Date else f"%Y-%m-%d %H:%M:%S%.f{zone}"
        clock = values + dt.timedelta(seconds=column.utc_offset) if column.utc_offset else values
        return clock.cast(pl.Datetime("us") if clock.dtype == pl.Date else clock.dtype).dt.to_string(pattern)

    def spell(self, value: float, column: Number) -> str:
        moment = self.decode(np.array([value]), column)[0]
        return str(moment.astimezone(column.zone.tzinfo) if column.utc_offset else moment)

    def spell_step(self, resolution: float) -> str:
        return str(dt.timedelta(resolution)).removesuffix(", 0:00:00")

    def _patterns_for(self, cells: pl.Series, values: pl.Series, column: Number) -> tuple[str, ...]:
        """The day's part is settled first, so that few are tried with each way to write the time."""
        days = [
            x for x in self.patterns if all(map(str.startswith, cells, self.written(values, column, x), strict=True))
        ]
        zone = dates.zone_suffix(cells[0])
        times = [gap + time + zone for gap in ("T", " ", ", ") for time in clocks.TIME_PATTERNS]
        return (*days, *(day + time for day in days for time in times))


class Durations(Kind):
    """Lengths of time, coded as seconds."""

    name, plural, example = "duration", "durations", "a duration such as 1:30:00"
    patterns = clocks.DURATION_PATTERNS

    def read(self, reader: Interpreter, text: pl.Series) -> pl.Series:
        is_clock = clocks.look_like_clocks(text.str.strip_chars()).any()
        return reader.durations(text) if is_clock else reader.numbers(text)

    def decode(self, values: Floats, column: Number) -> pl.Series:
        return _whole(column, np.rint(values * 1e6)).cast(pl.Duration("us"))

    def written(self, values: pl.Series, column: Number, pattern: str | None) -> pl.Series:
        return clocks.written_durations(values, pattern)

    def spell(self, value: float, column: Number) -> str:
        return self.written(self.decode(np.array([value]), column), column, None)[0]

    def spell_step(self, resolution: float) -> str:
        return str(dt.timedelta(seconds=resolution)).removesuffix(", 0:00:00")


class Times(Durations):
    """Times of day, coded as seconds since midnight."""

    name, plural, example = "time", "times of day", "a time such as 09:30"
    limits = (0.0, SECONDS_A_DAY - 1e-6)
    patterns = clocks.TIME_PATTERNS

    def read(self, reader: Interpreter, text: pl.Series) -> pl.Series:
        is_clock = clocks.look_like_clocks(text.str.strip_chars()).any()
        return reader.times(text) if is_clock else reader.numbers(text)

    def decode(self, values: Floats, column: Number) -> pl.Series:
        return _whole(column, np.rint(np.clip(values, *self.limits) * 1e6) * 1000).cast(pl.Time)

    def written(self, values: pl.Series, column: Number, pattern: str | None) -> pl.Series:
        return values.dt.to_string(pattern or "%H:%M:%S%.f")


NUMBERS, DATES, DURATIONS, TIMES = Kind(), Dates(), Durations(), Times()
BY_STORAGE = {
    "float": NUMBERS,
    "integer": NUMBERS,
    "date": DATES,
    "datetime": DATES,
    "duration": DURATIONS,
    "time": TIMES,
}
BY_NAME = {kind.name: kind for kind in (DATES, DURATIONS, TIMES)}


def storage_of(dtype: pl.DataType) -> Any:
    """The key in `BY_STORAGE` of a typed column."""
    return str(dtype.base_type()).lower() if dtype.is_temporal() else "integer" if dtype.is_integer() else "float"


def _whole(column: Number, units: Floats) -> pl.Series:
    return pl.Series(column.name, np.clip(units, -(2.0**62), 2.0**62), nan_to_null=True).cast(pl.Int64)


def as_floats(series: pl.Series) -> Floats:
    """Numbers as they are, dates as days since 1970, durations and times as seconds; NaN for missing values."""
    if series.dtype in (pl.Date, pl.Datetime):
        instants = series.cast(pl.Datetime("us", getattr(series.dtype, "time_zone", None)))
        return instants.cast(pl.Int64).cast(pl.Float64).to_numpy() / MICROSECONDS_A_DAY
    if series.dtype in (pl.Duration, pl.Time):
        return series.cast(pl.Duration("us")).cast(pl.Int64).cast(pl.Float64).to_numpy() / 1e6
    values = series.cast(pl.Float64).to_numpy()
    check_finite(values, series.name)
    return values


def is_moderate(values: Floats) -> bool:
    """Whether no value is huge or missing, in one pass that copies nothing."""
    parts = np.array_split(values, 2) if len(values) > _WORTH_THREADS else [values]
    return sum(parallel_map(lambda part: float(np.einsum("i,i", part, part)), parts)) < _LARGEST**2


def check_finite(values: Floats, name: str) -> None:
    if not is_moderate(values) and (huge := np.abs(values) > _LARGEST).any():
        row = int(huge.argmax())
        raise CellError(
            name, [row], f" holds {values[row]}, which no model can take. Correct the cell, or leave it empty."
        )
