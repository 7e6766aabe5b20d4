"""Time zones: what Polars calls each, and when their clocks change."""

import datetime as dt
import re
from functools import cache
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from densitas.numerics.arrays import Floats

SECONDS_A_DAY = 86_400
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_OFFSET = re.compile(r"([-+])([0-9]{2}):?([0-9]{2})?$")
_STRIDE = 7 * SECONDS_A_DAY  # no clock changes twice in a week


class Zone(NamedTuple):
    """A named zone, or a fixed `offset` in seconds. Polars knows none such as +05:30, so that is named "UTC"."""

    name: str | None = None
    offset: int = 0

    @classmethod
    def of(cls, given: Any) -> Zone:
        """From any library's tzinfo, or from Arrow's text."""
        if given is None:
            return cls()
        if isinstance(given, str):
            if not (found := _OFFSET.match(given)):
                return cls(given)
            return cls("UTC", int(found[1] + "1") * (3600 * int(found[2]) + 60 * int(found[3] or 0)))
        if name := getattr(given, "key", None) or getattr(given, "zone", None):
            return cls(name)
        if (offset := given.utcoffset(None)) is not None:
            return cls("UTC", int(offset.total_seconds()))
        path = re.search(r"(?:zoneinfo/|')([A-Za-z][\w+-]*(?:/[\w+-]+)*)'\)$", repr(given))  # all that dateutil tells
        return cls(path[1] if path else "UTC")

    @property
    def suffix(self) -> str:
        """The fixed offset as it follows a time."""
        hours, minutes = divmod(abs(self.offset) // 60, 60)
        return f"{'-' if self.offset < 0 else '+'}{hours:02}:{minutes:02}"

    @property
    def tzinfo(self) -> dt.tzinfo:
        if self.name in (None, "UTC"):
            return dt.timezone(dt.timedelta(seconds=self.offset))
        return ZoneInfo(str(self.name))


@cache
def clock_changes(zone: Zone, first_day: int, last_day: int) -> tuple[Floats, Floats]:
    """The instants at which the clocks change, and the offset before, between and after them. All are in days."""
    tzinfo = zone.tzinfo

    def offset(second: int) -> float:
        return (
            (_EPOCH + dt.timedelta(seconds=second)).astimezone(tzinfo).utcoffset() or dt.timedelta()
        ).total_seconds()

    instants, offsets = [], [offset(first_day * SECONDS_A_DAY)]
    for after in range(first_day * SECONDS_A_DAY, last_day * SECONDS_A_DAY, _STRIDE):
        if offset(after) != offsets[-1]:
            low, high = after - _STRIDE, after
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (middle, high) if offset(middle) == offsets[-1] else (low, middle)
            instants.append(high)
            offsets.append(offset(high))
    return np.array(instants, float) / SECONDS_A_DAY, np.array(offsets) / SECONDS_A_DAY
