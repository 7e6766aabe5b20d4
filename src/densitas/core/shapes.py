"""Choosing a column's warp from its training values."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import ndtr, ndtri

from densitas.core.heaps import Values, corrections
from densitas.core.warp import Warp
from densitas.numerics.arrays import Floats, sums_by
from densitas.numerics.clock import out_of_time
from densitas.table.columns import ON_GRID, Number
from densitas.table.training import Sample

_HAIR = 1e-9  # the reach, in spreads, of a bound that the data touch
_POINTS = 256
_KNOTS = 12
_REACHES = np.array([0.02, 0.06, 0.15, 0.35, 0.8, 2.0, 5.0])
_WIDTHS = np.array([0.1, 0.3, 0.7, 1.5])
_LEVELS = np.linspace(-4, 4, 97)
_EASING = 2.0 ** np.arange(-2, 10)
_MANY_COLUMNS = 50  # of which the search for heaps would overrun a time limit
_BULK = 4.0  # sds


def fence(column: Number, values: Floats) -> Warp | None:
    """The identity over the data's range, bending beyond it so that no mass passes a bound. None without bounds."""
    low, high = _support(column)
    if math.isinf(low) and math.isinf(high):
        return None
    inside = values[(values > low) & (values < high)]
    if not len(inside):
        inside = np.array([_inner_point(column)])
    pad = column.resolution / 2 if column.resolution or np.ptp(inside) else min(inside[0] - low, high - inside[0]) / 2
    knots = np.clip([inside.min() - pad, inside.max() + pad], low, high)
    heights = knots.copy()
    # What a Gaussian leaks may lie a whole spread out, so a narrow strip before the bound must take it in steeply.
    for end, side, room in ((0, -1, knots[0] - low), (-1, 1, high - knots[-1])):
        if max(column.resolution / 2, 1e3 * _HAIR * column.spread) < room < column.spread / 2:
            place = len(knots) * (side > 0)
            knots = np.insert(knots, place, knots[end] + side * room / 100)
            heights = np.insert(heights, place, heights[end] + side * column.spread / 200)
    return _eased(column, Warp(knots, heights, _reaches(column, knots, (math.inf, math.inf))), 4 * column.spread)


@dataclass(frozen=True, eq=False)
class MarginalShape:
    """The warp that takes a column to a standard normal, and the values at which its density clearly jumps."""

    warp: Warp
    breaks: Floats


def shapes_of(sample: Sample) -> dict[int, MarginalShape]:
    """The shape of each number column, worked out once for all the models of a sample."""
    columns = {j: sample.select((j,)) for j in sample.schema.numbers}

    def shape(alone: Sample) -> MarginalShape:
        return _shape(alone, with_heaps=len(columns) <= _MANY_COLUMNS or not out_of_time())

    return {j: alone.once("shape", partial(shape, alone)) for j, alone in columns.items()}


def smooth_warp(alone: Sample) -> Warp:
    """The shape of one column without its heaps."""
    return _shape(alone, with_heaps=False).warp


def _shape(alone: Sample, with_heaps: bool = True) -> MarginalShape:
    column, values, weights = (
        alone.schema.numbers[0],
        alone.schema.numbers[0].nearest(alone.matrix[:, 0]),
        alone.weights,
    )
    low, high = _support(column)
    inside = (values > low) & (values < high)
    distinct, codes = np.unique(values[inside], return_inverse=True)
    if len(distinct) < 2:  # too little to learn from, so the schema's scale must do
        knots = np.clip(
            (distinct[0] if len(distinct) else _inner_point(column)) + column.spread * np.array([-1, 1]), low, high
        )
        return MarginalShape(with_tails(column, knots, np.array([-1.0, 1.0])), np.empty(0))
    counts, half = sums_by(codes, weights[inside]), column.resolution / 2
    smooth = _power_warp(column, distinct, counts)
    cells = Values(ndtr(smooth.forward(distinct - half)), ndtr(smooth.forward(distinct + half)), counts)
    if not with_heaps or (found := corrections(cells)) is None:
        return MarginalShape(smooth, np.empty(0))
    bars, breaks = found
    # The warp is linear between its knots, so it needs some inside wide bars too.
    ends = ndtr(smooth.forward(distinct[[0, -1]] + (-half, half)))
    inner = np.concatenate([bars.edges, ndtr(smooth.heights), np.interp(ndtr(_LEVELS), bars.below, bars.edges)])
    positions = np.unique(np.clip(np.clip(inner, *ends), 1e-12, 1 - 1e-12))
    heights, scores = ndtri(positions), ndtri(np.clip(np.interp(positions, *bars), 1e-15, 1 - 1e-15))
    # Two more lie past the data, so that the tails follow the smooth shape and not a heap at the edge.
    heights, scores = (np.concatenate([[x[0] - 0.3], x, [x[-1] + 0.3]]) for x in (heights, scores))
    knots = smooth.inverse(heights)
    apart = (np.diff(knots, prepend=-np.inf) > _HAIR * column.spread) & (np.diff(scores, prepend=-np.inf) > 1e-12)
    return MarginalShape(with_tails(column, knots[apart], scores[apart]), smooth.inverse(ndtri(breaks[1:-1])))


def _power_warp(column: Number, distinct: Floats, counts: Floats) -> Warp:
    """The likeliest of a straight line, logarithms from either side and inverse sinhs, standardised."""
    total, half = counts.sum(), column.resolution / 2
    shares = (counts.cumsum() - counts / 2) / total
    least, most = distinct[0] - half, distinct[-1] + half
    points, weights = distinct, counts / total
    if len(distinct) > _POINTS:
        points, weights = (
            np.interp((np.arange(_POINTS) + 0.5) / _POINTS, shares, distinct),
            np.full(_POINTS, 1 / _POINTS),
        )
    first, middle, third = np.interp([0.25, 0.5, 0.75], shares, distinct)
    # Each bend is an inverse sinh about a pivot, which far from the pivot is a logarithm.
    below, above = (middle - least) * _REACHES, (most - middle) * _REACHES
    pivots = np.concatenate([[middle], least - below, most + above, np.full(len(_WIDTHS), middle)])
    widths = np.concatenate([[1e4 * (most - least)], below / 10, above / 10, (third - first) * _WIDTHS])
    scaled = (points - pivots[:, None]) / widths[:, None]
    bent = np.arcsinh(scaled)
    means = bent @ weights
    log_slopes = -0.5 * np.log1p(scaled**2) - np.log(widths)[:, None]
    variances = ((bent - means[:, None]) ** 2 + (half * np.exp(log_slopes)) ** 2 / 3) @ weights
    merits = total * (log_slopes @ weights - 0.5 * np.log(variances))
    best = int((merits.round(6) - 1.5 * (np.arange(len(merits)) > 0)).argmax())  # a bend must earn its parameter

    ends = np.arcsinh((np.array([least, most]) - pivots[best]) / widths[best])
    levels = np.linspace(ends[0], ends[1], _KNOTS)
    sd = math.sqrt(variances[best] * (total + 1) / max(total - 3, 1))
    levels = np.unique(np.concatenate([ends, levels, np.clip(means[best] + sd * _LEVELS, *ends)]).round(14))
    knots = np.clip(pivots[best] + widths[best] * np.sinh(levels), *_support(column))
    knots[[0, -1]] = np.clip([least, most], *_support(column))
    heights = (levels - means[best]) / sd
    # Outliers are drawn in, so that they keep a place on the probability scale.
    excess = np.maximum(np.abs(heights) - _BULK, 0)
    heights -= np.sign(heights) * (excess - np.log1p(np.log1p(excess)))
    kept = np.diff(knots, prepend=-np.inf) > _HAIR * np.minimum(most - least, column.spread + np.abs(knots - middle))
    return with_tails(column, knots[kept], heights[kept])


def with_tails(column: Number, knots: Floats, heights: Floats) -> Warp:
    """Unbounded tails are heavy: they start to flatten a few sds past the last knot."""
    per_sd = np.diff(knots)[[0, -1]] / np.diff(heights)[[0, -1]]
    return _eased(column, Warp(knots, heights, _reaches(column, knots, (3 * per_sd[0], 3 * per_sd[1]))), 2.0)


def _eased(column: Number, warp: Warp, unit: float) -> Warp:
    """More knots on the way to each bound, so that a stray value beside it is not sent hundreds of sds away.

    A height past the end grows only as the logarithm of what it was, in the given `unit`.
    """
    knots, heights = [warp.knots], [warp.heights]
    for (end, side, _, reach), bound in zip(warp.ends, _support(column), strict=True):
        if reach < 0:
            extra = warp.inverse(warp.heights[end] + side * unit * _EASING)
            clear = np.abs(extra - bound) > max(column.resolution / 4, 1e-9 * -reach, 1e-12 * abs(bound))
            clear &= np.abs(extra - warp.knots[end]) > _HAIR * column.spread
            knots.append(extra[clear])
            heights.append(warp.heights[end] + side * unit * np.log1p(_EASING[clear]))
    ascending = np.sort(np.concatenate(knots))
    return Warp(ascending, np.sort(np.concatenate(heights)), _reaches(column, ascending, warp.reaches))


def _inner_point(column: Number) -> float:
    low, high = _support(column)
    return (
        (low + high) / 2
        if math.isfinite(low + high)
        else min(max(column.centre, low + column.spread), high - column.spread)
    )


def _support(column: Number) -> tuple[float, float]:
    """A hair inside the column's, so that the outermost cells reach past it whatever the rounding."""
    inset = ON_GRID**2 * column.resolution
    return column.support[0] + inset, column.support[1] - inset


def _reaches(column: Number, knots: Floats, unbounded: tuple[float, float]) -> tuple[float, float]:
    low, high = _support(column)
    below, above = (max(float(room), _HAIR * column.resolution, 1e-300) for room in (knots[0] - low, high - knots[-1]))
    return -below if math.isfinite(low) else float(unbounded[0]), -above if math.isfinite(high) else float(unbounded[1])
