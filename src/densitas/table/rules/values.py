"""Between a column's codes and what rules speak of: labels by value, quantities, and the parts of a date."""

import datetime as dt
from collections.abc import Sequence
from typing import Literal, get_args
from zoneinfo import ZoneInfo

import numpy as np

from densitas.numerics.arrays import Floats, Ints
from densitas.table.columns import Column, Label, Labels, Number

type Part = Literal["year", "quarter", "month", "day", "weekday", "hour"]
PARTS: tuple[Part, ...] = get_args(Part.__value__)

_DAY = 86_400  # seconds
_CLOCK_CHANGE = 900  # clocks change on a quarter of an hour
_CALENDAR_DAYS = (-719_000, 2_932_000)  # the years 1 to 9999, which Python's dates cover


def is_quantity(column: Column) -> bool:
    """Whether arithmetic makes sense on it: numbers, dates, and labels that are numbers or truth values."""
    return isinstance(column, Number) or column.is_numeric


def by_code(table: Floats, codes: Floats) -> Floats:
    """Each code's entry in the table, and NaN for a missing value or a new label."""
    return np.append(table, np.nan)[np.fmax(codes, -1).astype(np.intp)]


def quantities(column: Column, coded: Floats) -> Floats:
    return by_code(np.array(column.labels, float), coded) if isinstance(column, Labels) else coded


def codes_of(column: Column, values: Sequence[Label]) -> Floats:
    """Infinite for a label that the column lacks, as a training fold's may."""
    if isinstance(column, Number):
        return np.array(values, float)
    codes = {label: code for code, label in enumerate(column.labels)}
    return np.array([codes.get(value, np.inf) for value in values], float)


def values_of(column: Column, coded: Floats) -> tuple[Label, ...]:
    if isinstance(column, Number):
        return tuple(coded.tolist())
    return tuple(column.labels[code] for code in coded.astype(int).tolist())


def nearest_label(column: Labels, numbers: Floats, within: Floats | float) -> Floats:
    """The code of the numeric label that each number stands for, or infinity."""
    labels = np.array(column.labels, float)
    order = np.argsort(labels)
    codes = order[np.searchsorted((labels[order[1:]] + labels[order[:-1]]) / 2, numbers)]
    return np.where(np.abs(labels[codes] - numbers) <= within, codes, np.where(np.isnan(numbers), np.nan, np.inf))


def looked_up(keys: Floats, values: Floats, wanted: Floats) -> Floats:
    """The value of each wanted key among sorted `keys`, or NaN."""
    places = np.searchsorted(keys[:-1], wanted)
    return np.where(keys[places] == wanted, values[places], np.nan)


def date_part(column: Number, days: Floats, part: Part) -> Floats:
    """As a clock in the column's time zone shows it. Weekdays run from 1, Monday, to 7."""
    known = (days > _CALENDAR_DAYS[0]) & (days < _CALENDAR_DAYS[1])
    # A float count of days can fall a microsecond short of midnight.
    seconds = np.floor(np.where(known, days, 0) * _DAY + 1e-4).astype(np.int64)
    if column.time_zone not in (None, "UTC"):
        seconds += _offsets(seconds, ZoneInfo(str(column.time_zone)))
    else:
        seconds += column.utc_offset
    whole = seconds // _DAY
    if part in ("hour", "weekday"):
        return np.where(known, seconds // 3600 % 24 if part == "hour" else (whole + 3) % 7 + 1, np.nan)
    starts = whole.astype("datetime64[D]").astype("datetime64[M]")
    if part == "day":
        return np.where(known, whole - starts.astype("datetime64[D]").astype(np.int64) + 1, np.nan)
    years, months = np.divmod(starts.astype(np.int64), 12)
    return np.where(known, years + 1970 if part == "year" else months // (3 if part == "quarter" else 1) + 1, np.nan)


def _offsets(seconds: Ints, zone: ZoneInfo) -> Ints:
    """Seconds ahead of UTC, asked of the zone once a day, and more often only on days when clocks change."""
    epoch = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)

    def at(instants: Ints) -> Ints:
        distinct, places = np.unique(instants, return_inverse=True)
        found = ((epoch + dt.timedelta(seconds=x)).astimezone(zone).utcoffset() for x in distinct.tolist())
        return np.array([offset.total_seconds() if offset else 0 for offset in found], np.int64)[places]

    days, places = np.unique(seconds // _DAY * _DAY, return_inverse=True)
    first = at(days)
    offsets, changing = first[places], (first != at(days + _DAY))[places]
    offsets[changing] = at(seconds[changing] // _CLOCK_CHANGE * _CLOCK_CHANGE)
    return offsets
