"""The axis on which some values are best seen: its range, its ticks and its bins."""

import datetime as dt
import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, date2num
from matplotlib.ticker import MaxNLocator

from densitas.numerics.arrays import Floats
from densitas.report.style import mark
from densitas.table.columns import Number

_HEAVY = 10.0  # the range over the interquartile range; a normal's is 4.6 and an exponential's 6.3
_LINEAR = 1.0  # interquartile ranges. An axis that bent inside the bulk would draw one peak as two
_OUTER = 0.001
_SPARE = 0.4  # how far past the bulk, as a share of its range, the axis goes for the sake of a stray value
_CLOCK_STEPS = (1, 5, 15, 60, 300, 900, 1800, 3600, 7200, 21_600, 43_200)  # seconds
_UNNAMED = Number("")
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_DAYS = (-719_000, 2_932_000)  # the years 1 to 9999


@dataclass(frozen=True)
class Scale:
    """A range that is linear, logarithmic, or linear within `width` of `centre` and logarithmic beyond ("asinh")."""

    low: float
    high: float
    kind: Literal["linear", "log", "asinh"] = "linear"
    centre: float = 0.0
    width: float = 1.0
    column: Number = _UNNAMED

    @classmethod
    def of(cls, values: Floats, column: Number, weights: Floats | None = None, whole: bool = False) -> Scale:
        """Heavy tails get a logarithmic axis. Unless the `whole` range is wanted, far strays are left off."""
        kept, half = np.isfinite(values), column.resolution / 2
        values, weights = (values[kept], weights if weights is None else weights[kept])
        if not len(values):
            values, weights = np.array([column.centre]), None
        outer = max(_OUTER, min(1.5 / len(values), 0.02))
        shares = [0, outer, 0.25, 0.5, 0.75, 1 - outer, 1]
        least, low, first, median, third, high, most = np.quantile(
            values, shares, weights=weights, method="inverted_cdf"
        ).tolist()
        if low == high:
            low, high = least, most
        if least == most:
            reach = 3 * half or abs(least) / 10 or 1.0
            return cls(least - reach, most + reach, column=column)
        scale, middle = cls(least, most, column=column), max(third - first, 2 * column.resolution)
        if column.kind != "date" and 0 < _HEAVY * middle < (most - least if whole else high - low):
            if least > half and median < 4 * middle and high - median > 3 * (median - low):
                scale = replace(scale, kind="log")
            else:
                unit = max(10.0 ** math.floor(math.log10(middle)), column.resolution)
                centre = 0.0 if abs(median) < 2 * middle else round(median / unit) * unit
                scale = replace(scale, kind="asinh", centre=centre, width=_LINEAR * middle + abs(median - centre))
        if not whole:
            start, end = scale.forward(np.array([low, high]))
            fences = scale.inverse(np.array([start - _SPARE * (end - start), end + _SPARE * (end - start)]))
            inside = values[(values >= fences[0]) & (values <= fences[1])]
            least, most = float(inside.min(initial=low)), float(inside.max(initial=high))
        return replace(scale, low=least - half, high=most + half)

    @property
    def remark(self) -> str:
        return {"linear": "", "log": "log scale", "asinh": "log tails"}[self.kind]

    @property
    def title(self) -> str:
        return f"{self.column.name} ({self.remark})" if self.remark else self.column.name

    def forward(self, x: Floats) -> Floats:
        if self.kind == "linear":
            return x
        return np.log(np.maximum(x, 1e-300)) if self.kind == "log" else np.arcsinh((x - self.centre) / self.width)

    def inverse(self, t: Floats) -> Floats:
        if self.kind == "linear":
            return t
        t = np.clip(t, -700, 700)
        return np.exp(t) if self.kind == "log" else self.centre + self.width * np.sinh(t)

    def grid(self, points: int) -> Floats:
        """Points that look evenly spaced, from one end to the other."""
        start, end = self.forward(np.array([self.low, self.high]))
        inner = self.inverse(np.linspace(start, end, points)[1:-1])
        return np.r_[self.low, inner, self.high]

    def edges(self, bins: int) -> Floats:
        """About that many bins of whole rounding intervals, since uneven counts of cells would draw a false comb."""
        step = self.column.resolution
        if not step:
            edges = self.grid(bins + 1)
            return np.unique(np.r_[np.nextafter(edges[0], -np.inf), edges[1:]])
        if self.kind != "linear":
            return np.unique(self.column.nearest(self.grid(bins + 1) - 0.499 * step) + step / 2)
        cells = max(1, round((self.high - self.low) / step))
        run = math.ceil(cells / bins)
        return self.low + step * np.r_[run * np.arange(max(1, round(cells / run))), cells]

    def middles(self, edges: Floats) -> Floats:
        places = self.forward(edges)
        return self.inverse((places[1:] + places[:-1]) / 2)

    def heights(self, shares: Floats, edges: Floats) -> Floats:
        """Densities along the axis as it is drawn, so that equal areas hold equal shares."""
        return shares / np.maximum(np.diff(self.forward(edges)), 1e-300)

    def apply(self, ax: Axes, side: Literal["x", "y"] = "x") -> None:
        if self.kind != "linear":
            set_scale = ax.set_xscale if side == "x" else ax.set_yscale
            set_scale("function", functions=(self.forward, self.inverse))
        start, end = self.forward(np.array([self.low, self.high]))
        low, high = self.inverse(np.array([start - 0.03 * (end - start), end + 0.03 * (end - start)])).tolist()
        mark(ax.xaxis if side == "x" else ax.yaxis, *self._ticks(low, high))
        (ax.set_xlim if side == "x" else ax.set_ylim)(low, high)

    def _ticks(self, low: float, high: float) -> tuple[list[float], list[str]]:
        if self.column.kind == "date":
            return _date_ticks(*np.clip([low, high], *_DAYS))
        if self.column.is_temporal and self.kind == "linear":
            step = next((x for x in _CLOCK_STEPS if high - low < 4 * x), 86_400 * math.ceil((high - low) / 345_600))
            ticks = np.arange(math.ceil(max(low, self.column.lower) / step) * step, min(high, self.column.upper), step)
            if len(ticks) > 1:
                return ticks.tolist(), list(map(self.column.spell, ticks))
        if self.kind == "linear":
            whole = self.column.resolution >= 1 and self.column.resolution % 1 == 0
            found = np.asarray(MaxNLocator(6, steps=[1, 2, 5, 10], integer=whole).tick_values(low, high))
            places = found[(found >= low) & (found <= high)]
        else:
            places = self._powers(low, high)
        labels = spell_ticks(places, exact=self.kind == "linear" or bool(self.centre))
        stride = 1 + len(labels) * (1 + max(map(len, labels), default=0)) // 38
        return places[::stride].tolist(), labels[::stride]

    def _powers(self, low: float, high: float) -> Floats:
        """Round numbers, taken roundest first while there is room between them."""
        nearest, farthest = low if self.kind == "log" else self.width / 2, max(high - self.centre, self.centre - low)
        powers = 10.0 ** np.arange(math.floor(math.log10(nearest)), math.log10(farthest) + 1)
        offsets = np.r_[0, np.outer([1, -1, 3, -3] if len(powers) > 3 else [1, -1, 5, -5, 2, -2], powers).ravel()]
        wanted = self.centre + offsets[(offsets >= low - self.centre) & (offsets <= high - self.centre)]
        room, places, kept = np.ptp(self.forward(np.array([low, high]))) / 6.5, self.forward(wanted), list[int]()
        for index, place in enumerate(places):
            if (np.abs(places[kept] - place) > room).all():
                kept.append(index)
        return np.sort(wanted[kept])


def spell_ticks(places: Floats, exact: bool = True) -> list[str]:
    """Short spellings. `exact` keeps as many digits as tell close neighbours apart."""
    top = np.abs(places).max(initial=0)
    gap = np.diff(places).min() if len(places) > 1 else top
    digits = min(15, 2 + int(math.log10(top / gap))) if exact and top and gap else 3

    def spelt(value: float) -> str:
        value = 0.0 if exact and abs(value) < 1e-9 * gap else float(f"{value:.{digits}g}")
        for size, letter in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
            if max(size, 1e4) <= (top if exact else abs(value)) < 1e12 and digits <= 3 and value:
                return f"{value / size:g}{letter}"
        return f"{value:,.15g}" if abs(value) < 1e12 else f"{value:.{digits}g}"

    return [spelt(place).replace("-", "−") for place in places.tolist()]


def _date_ticks(low: float, high: float) -> tuple[list[float], list[str]]:
    locator = AutoDateLocator(tz=dt.UTC, minticks=2, maxticks=7)  # type: ignore[no-untyped-call]
    found = locator.tick_values(_EPOCH + dt.timedelta(low), _EPOCH + dt.timedelta(high))  # type: ignore[no-untyped-call]
    days = [day for day in np.asarray(found) - date2num(_EPOCH) if low <= day <= high]  # type: ignore[no-untyped-call]
    step = np.diff(days).min() if len(days) > 1 else 1
    pattern = "%Y" if step > 360 else "%b %Y" if step > 27 else "%Y-%m-%d" if step > 0.99 else "%d %b %H:%M"
    pattern = "%H:%M:%S" if step < 1 / 1500 else pattern
    days = days[:: 1 + len(days) * len(_EPOCH.strftime(pattern)) // 38]
    return days, [(_EPOCH + dt.timedelta(seconds=round(day * 86_400))).strftime(pattern) for day in days]
