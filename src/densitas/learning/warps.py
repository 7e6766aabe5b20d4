"""Choosing a column's warp from its training values."""

import math

import numpy as np
from scipy.special import ndtri

from densitas.distributions.warp import Warp
from densitas.numerics.arrays import Floats
from densitas.table.columns import ON_GRID, Number

_HAIR = 1e-9  # the reach, in spreads, of a bound that the data touch


def fence(column: Number, values: Floats) -> Warp | None:
    """The identity over the data's range, bending beyond it so that no mass passes a bound. None without bounds."""
    low, high = _support(column)
    if math.isinf(low) and math.isinf(high):
        return None
    inside = values[(values > low) & (values < high)]
    if not len(inside):
        inside = np.array(
            [(low + high) / 2 if math.isfinite(low + high) else np.clip(0, low + column.spread, high - column.spread)]
        )
    pad = column.resolution / 2 if column.resolution or np.ptp(inside) else min(inside[0] - low, high - inside[0]) / 2
    knots = np.clip([inside.min() - pad, inside.max() + pad], low, high)
    return Warp(knots, knots, _reaches(column, knots, (math.inf, math.inf)))


def normal_scores(column: Number, values: Floats, weights: Floats) -> Warp | None:
    """A map that makes the column about standard normal, through a few of its quantiles. None if it barely varies."""
    low, high = _support(column)
    inside = (values > low) & (values < high)
    distinct, codes = np.unique(values[inside], return_inverse=True)
    if len(distinct) < 3:
        return None
    counts = np.bincount(codes, weights[inside])
    total = counts.sum()
    # Knots lie between values, so that ties fall wholly on one side.
    edges = (distinct[:-1] + distinct[1:]) / 2
    if column.resolution:
        edges = column.nearest(edges - column.resolution / 4) + column.resolution / 2
    heights = ndtri(counts.cumsum()[:-1] / total)
    end = -float(ndtri(0.5 * min(1.0, counts[0], counts[-1]) / total))
    # Levels lie closer together in the middle, where there are rows enough to place them.
    pieces = max(2, round(1.2 * total ** (1 / 3)))
    levels = 1.3 * ndtri(np.arange(1, pieces) / pieces)
    nearest = np.searchsorted((heights[:-1] + heights[1:]) / 2, levels)
    chosen = np.unique(nearest)
    half = column.resolution / 2
    knots = np.clip(np.r_[distinct[0] - half, edges[chosen], distinct[-1] + half], low, high)
    heights = np.r_[-end, heights[chosen], end]
    # Tails are heavy: each stretches as far again as its last piece before it flattens.
    return Warp(knots, heights, _reaches(column, knots, (2 * (knots[1] - knots[0]), 2 * (knots[-1] - knots[-2]))))


def _support(column: Number) -> tuple[float, float]:
    """A hair inside the column's, so that the outermost cells reach past it whatever the rounding."""
    inset = ON_GRID**2 * column.resolution
    return column.support[0] + inset, column.support[1] - inset


def _reaches(column: Number, knots: Floats, unbounded: tuple[float, float]) -> tuple[float, float]:
    low, high = _support(column)
    below, above = (max(float(room), _HAIR * column.resolution, 1e-300) for room in (knots[0] - low, high - knots[-1]))
    return -below if math.isfinite(low) else float(unbounded[0]), -above if math.isfinite(high) else float(unbounded[1])
