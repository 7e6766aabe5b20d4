"""A table as a law learns from it: point masses in columns of their own, and dates in warped time."""

import zlib
from dataclasses import replace
from functools import partial

import numpy as np

from densitas.core.calendar import Calendar, OnCalendar
from densitas.core.law import Law
from densitas.core.point_masses import Separation
from densitas.numerics.arrays import Floats
from densitas.table.columns import Number
from densitas.table.training import Sample
lazy from densitas.core.seasons import calendar_of  # it needs SciPy, which a table without dates may not

_FINER = 4  # cells of warped time to one of the column's, so that a narrow one is not lost


class Simplification:
    """`schema` and `matrix` give the simpler table, and `law` turns a law of that into one of the table itself."""

    def __init__(self, sample: Sample) -> None:
        self._separation = Separation(sample.schema)
        self.schema = self._separation.schema
        self._dates: dict[int, tuple[Number, Calendar]] = {}
        for j, column in sample.schema.numbers.items():
            if column.kind == "date":
                alone = sample.select((j,))
                if calendar := alone.once("calendar", partial(_learned, alone)):
                    self._dates[j] = self.schema.numbers[j], calendar
                    self.schema = self.schema.with_column(j, _warped(*self._dates[j]))

    def matrix(self, matrix: Floats) -> Floats:
        """Warped cells differ in width, so each date is put at a place in its own that is the same at every call."""
        inner = self._separation.matrix(matrix)
        inner = inner.copy("F") if self._dates and inner is matrix else inner
        for j, (column, calendar) in self._dates.items():
            low, high = (calendar.forward(inner[:, j] + side * column.resolution) for side in (-0.5, 0.5))
            rng = np.random.default_rng(zlib.crc32(np.r_[calendar.anchor, calendar.weekdays, column.spread].tobytes()))
            inner[:, j] = self.schema.numbers[j].settle(low + rng.random(len(inner)) * (high - low))
        return inner

    def law(self, inner: tuple[Law, ...]) -> Law:
        if self._dates:
            inner = (OnCalendar(inner[0], tuple(self._dates), tuple(own for _, own in self._dates.values())),)
        return self._separation.law(inner)


def _learned(alone: Sample) -> Calendar | None:
    return calendar_of(alone.schema.numbers[0], alone.matrix[:, 0], alone.weights)


def _warped(column: Number, calendar: Calendar) -> Number:
    """The column in warped time, on a grid whose outermost cells end at its bounds."""
    low, high = calendar.forward(np.array(column.support)).tolist()
    step = column.resolution / _FINER
    if step and np.isfinite(high - low):
        step = (high - low) / np.ceil((high - low) / step)
    lower, upper = low + step / 2, high - step / 2
    origin = next((float(end) for end in (lower, upper) if np.isfinite(end)), 0.0)
    warped = Number(column.name, "rounded" if step else "continuous", float(step), origin, float(lower), float(upper))
    return replace(warped, declared=column.declared, centre=calendar.anchor, spread=column.spread)
