"""Monotone maps of single numbers, under which a law on the whole real line respects bounds and follows skew."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from densitas.core.mapped import Mapped
from densitas.core.validation import (
    check_rising,
    require,
)
from densitas.numerics.arrays import Bools, Floats
from densitas.numerics.jit import jit
from densitas.numerics.scalar import fast_log
from densitas.numerics.search import search
from densitas.table.evidence import Evidence


@dataclass(frozen=True, eq=False)
class Warp:
    """A piecewise linear map from `knots` to `heights`, continued smoothly past its ends.

    Past an end, a distance t becomes `reach * log(1 + t / reach)` times the end's slope. So an infinite reach
    is a straight line, a positive one gives a heavy tail, and a negative one is a bound at that distance.
    """

    knots: Floats
    heights: Floats
    reaches: tuple[float, float]

    def forward(self, x: Floats) -> Floats:
        return _heights(np.ascontiguousarray(x), self.knots, self.heights, self._slopes, *self.reaches, False)[0]

    def inverse(self, y: Floats) -> Floats:
        x = _heights(np.ascontiguousarray(y), self.heights, self.knots, 1 / self._slopes, math.inf, math.inf, False)[0]
        for end, side, _, reach in self.ends:
            if math.isfinite(reach) and len(outside := np.flatnonzero(side * y > side * self.heights[end])):
                past = side * (x[outside] - self.knots[end])
                # The floor keeps a draw off the bound itself, where a continuous column has no mass.
                x[outside] = self.knots[end] + side * reach * np.expm1(np.minimum(np.maximum(past / reach, -30), 300))
        return x

    def exact(self, x: Floats) -> tuple[Floats, Floats]:
        """The heights of exact values, and the log-Jacobian there. Missing values stay so, and add nothing."""
        return _heights(np.ascontiguousarray(x), self.knots, self.heights, self._slopes, *self.reaches, True)

    def limits(self, lower: Floats, upper: Floats) -> tuple[Floats, Floats, Floats]:
        """The warped limits, and the log-Jacobian of those that are exact values: -inf where nothing is left."""
        exact = lower == upper
        if not (lower < upper).any():
            heights, log_jacobian = self.exact(lower)
            return heights, heights, log_jacobian
        low, high = self.forward(lower), self.forward(upper)
        impossible = ~exact & (low >= high)
        low[impossible] = high[impossible] = np.nan
        log_jacobian = np.where(impossible, -np.inf, 0.0)
        if exact.any():
            low[exact], log_jacobian[exact] = self.exact(lower[exact])
            high[exact] = low[exact]
        return low, high, log_jacobian

    @property
    def domain(self) -> tuple[float, float]:
        """Its bounds, where it has any."""
        below, above = (-reach if reach < 0 else math.inf for reach in self.reaches)
        return self.knots[0] - below, self.knots[-1] + above

    def validate(self) -> None:
        check_rising(self.knots)
        check_rising(self.heights)
        require(len(self.knots) == len(self.heights), "a warp")

    @cached_property
    def _slopes(self) -> Floats:
        return np.diff(self.heights) / np.diff(self.knots)

    @cached_property
    def ends(self) -> list[tuple[int, int, float, float]]:
        """For each end: its index, its direction, its slope and its reach."""
        slopes = self._slopes
        return [(0, -1, slopes[0], self.reaches[0]), (-1, 1, slopes[-1], self.reaches[1])]


@jit
def _heights(
    x: Floats, knots: Floats, heights: Floats, slopes: Floats, below: float, above: float, are_exact: bool
) -> tuple[Floats, Floats]:
    y, log_slopes, pieces = np.empty(len(x)), np.zeros(len(x)), search(knots[1:-1], x)
    for i in range(len(x)):
        piece = pieces[i]
        inside = min(max(x[i], knots[0]), knots[-1])
        past, stretch = x[i] - inside, 1.0
        reach = below if past < 0 else above
        if past != 0 and math.isfinite(reach):
            stretch = max(1 + abs(past) / reach, 0.0)
            # A bound has no image, so an exact value on it scores as the nearest knot does.
            stretch = 1.0 if are_exact and stretch == 0 else stretch
            past = math.copysign(1.0, past) * reach * math.log(stretch)
        y[i] = math.nan if math.isnan(x[i]) else heights[piece] + slopes[piece] * (inside - knots[piece] + past)
        if are_exact and not math.isnan(x[i]):
            log_slopes[i] = fast_log(slopes[piece] / stretch)
    return y, log_slopes


@dataclass(frozen=True, eq=False)
class Warped(Mapped):
    """`inner` models the table with each of the columns at `places` passed through its warp."""

    warps: tuple[Warp, ...]

    @property
    def _maps(self) -> tuple[Warp, ...]:
        return self.warps

    def _spans(self, evidence: Evidence, lower: Floats, upper: Floats) -> Bools | None:
        return None if evidence.spans is None else evidence.spans & (lower < upper)
