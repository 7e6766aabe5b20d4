"""Dates that keep their calendar, for any law of numbers.

Time is warped so that it runs fast where rows fall (working hours, firsts of months) and all but stands still where
they do not. In warped time the dates are smooth, and the inner law models those. The warp only rises, so an interval
stays an interval and every query stays exact.
"""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from densitas.core.mapped import Mapped
from densitas.core.validation import check_floats, require
from densitas.numerics.arrays import Floats, Ints

CYCLE = 146_097  # the days in 400 years, after which dates and weekdays repeat
DAYS_OF_A_MONTH = 33  # the 1st to the 30th, then the last of February, of 30 days and of 31
_NARROWEST = 1e-6  # days of warped time; rounding would swamp a narrower interval


@cache
def parts_of_days() -> tuple[Ints, Ints, Ints]:
    """For each day of the cycle that starts in 1970: its weekday from Monday, its day of the month, and its month."""
    days = np.arange(CYCLE + 1)
    months = days.astype("datetime64[D]").astype("datetime64[M]")
    of_month = (days - months.astype("datetime64[D]").astype(int))[:-1]
    of_month = np.where(months[1:] != months[:-1], np.maximum(of_month, 28) + 2, of_month)
    return (
        ((days[:-1] + 3) % 7).astype(np.int8),
        of_month.astype(np.int8),
        (months[:-1].astype(int) % 12).astype(np.int8),
    )


@dataclass(frozen=True, eq=False)
class Calendar:
    """The pace of warped time is the product of a weekday's, a day of the month's, a month's and a time of day's.

    Attributes
    ----------
    slots
        The pace in equal parts of each of the seven days, with a mean of 1 in each.
    breaks, shifts
        Adding `shifts[k]` to a position after k of the `breaks` gives the day and time on the column's clock.
    anchor
        A position that stays where it is.
    """

    weekdays: Floats
    days: Floats
    months: Floats
    slots: Floats
    breaks: Floats
    shifts: Floats
    anchor: float

    @cached_property
    def _paces(self) -> Floats:
        weekday, day, month = parts_of_days()
        paces = self.weekdays[weekday] * self.days[day] * self.months[month]
        return paces / paces.mean()

    @cached_property
    def _before_day(self) -> Floats:
        return np.r_[0.0, self._paces.cumsum()]

    @cached_property
    def _before_slot(self) -> Floats:
        """With each weekday's running shares raised by its number, one search serves them all."""
        return np.r_[0.0, (self.slots / self.slots.sum(1, keepdims=True)).cumsum()]

    @cached_property
    def _lifts(self) -> Floats:
        """What to add after each number of breaks, so that warped time has no jump where a clock has."""
        before, after = (self._elapsed(self.breaks + shifts)[0] for shifts in (self.shifts[:-1], self.shifts[1:]))
        lifts, piece = np.r_[0.0, (before - after).cumsum()], np.searchsorted(self.breaks, [self.anchor], "right")
        return lifts - lifts[piece] + self.anchor - self._elapsed(self.anchor + self.shifts[piece])[0]

    def _elapsed(self, clock: Floats) -> tuple[Floats, Floats]:
        """The warped time since 1970 of finite clock times, and its pace."""
        days, count = np.floor(clock), self.slots.shape[1]
        day, within = (days % CYCLE).astype(int), (clock - days) * count
        weekday, part = (day + 3) % 7, np.minimum(within.astype(int), count - 1)
        pace = self.slots[weekday, part]
        share = self._before_slot[weekday * count + part] - weekday + (within - part) * pace / count
        whole = (days - day) / CYCLE * self._before_day[-1] + self._before_day[day]
        return whole + self._paces[day] * share, self._paces[day] * pace

    def forward(self, x: Floats) -> Floats:
        return self._paced(x)[0]

    def _paced(self, x: Floats) -> tuple[Floats, Floats]:
        """Warped positions and the pace there. Missing and infinite ones stay as they are."""
        y, pace, finite = x.copy(), np.ones(len(x)), np.isfinite(x)
        piece = np.searchsorted(self.breaks, x[finite], "right")
        elapsed, pace[finite] = self._elapsed(x[finite] + self.shifts[piece])
        y[finite] = elapsed + self._lifts[piece]
        return y, pace

    def inverse(self, y: Floats) -> Floats:
        x, finite, count = y.copy(), np.isfinite(y), self.slots.shape[1]
        piece = np.searchsorted(self.forward(self.breaks), y[finite], "right")
        cycles, elapsed = np.divmod(y[finite] - self._lifts[piece], self._before_day[-1])
        day = np.searchsorted(self._before_day[1:-1], elapsed, "right")
        weekday = (day + 3) % 7
        raised = weekday + np.clip((elapsed - self._before_day[day]) / self._paces[day], 0, 1)
        part = np.clip(np.searchsorted(self._before_slot, raised, "right") - 1 - weekday * count, 0, count - 1)
        within = (raised - self._before_slot[weekday * count + part]) * count / self.slots[weekday, part]
        x[finite] = cycles * CYCLE + day + (part + np.clip(within, 0, 1)) / count - self.shifts[piece]
        return x

    def limits(self, lower: Floats, upper: Floats) -> tuple[Floats, Floats, Floats]:
        """The warped limits, and what to add to their log-probability."""
        (low, pace), high = self._paced(lower), self.forward(upper)
        added = np.where(lower == upper, np.log(pace), 0.0)
        # So narrow an interval has the density of a wider one around it.
        least = _NARROWEST * np.maximum(1, np.abs(low) / CYCLE)
        with np.errstate(invalid="ignore"):
            narrow = np.flatnonzero((lower < upper) & (high - low < least) & np.isfinite(low))
        if len(narrow):
            middle, pace = self._paced((lower[narrow] + upper[narrow]) / 2)
            low[narrow], high[narrow] = middle - least[narrow] / 2, middle + least[narrow] / 2
            added[narrow] = np.minimum(np.log(pace * (upper[narrow] - lower[narrow]) / least[narrow]), 0)
        return low, high, added

    def validate(self) -> None:
        paces = {7: self.weekdays, DAYS_OF_A_MONTH: self.days, 12: self.months}
        for size, own in paces.items():
            check_floats(own, [size], least=1e-100)
        check_floats(self.slots, [7, max(1, self.slots.shape[-1])], least=1e-100)
        check_floats(self.breaks, [len(self.breaks)])
        check_floats(self.shifts, [len(self.breaks) + 1])
        require(np.isfinite(self.anchor) and (np.diff(self.breaks) >= 0).all(), "a calendar")


@dataclass(frozen=True, eq=False)
class OnCalendar(Mapped):
    """`inner` models the table with each of the dates at `places` in its calendar's warped time."""

    calendars: tuple[Calendar, ...]

    @property
    def _maps(self) -> tuple[Calendar, ...]:
        return self.calendars
