"""Gaussian sums in up to three dimensions, in time linear in the centres plus the queries.

A Gaussian is the convolution of two narrower ones, and the trapezoid rule gives that integral to a relative error
of 2 exp(-(pi / step)² / 2) at any distance. So each centre is spread onto a grid, and each query gathers from it.
Every term is positive, and the only other error is the mass beyond the windows, which has a known ceiling.
"""

import math

import numpy as np

from densitas.models.kde.borrowing import borrowing
from densitas.models.kde.shapes import narrow_gain
from densitas.numerics.arrays import Floats, Ints
from densitas.numerics.jit import inline, jit, summing_jit
from densitas.numerics.scalar import LOG_2PI, fast_exp
from densitas.numerics.threads import chunks, parallel_map

TOLERANCE = 1e-6  # the tightest that it can meet
WIDEST_CELL = 0.04
_STEP, _WINDOW = 0.52, 32
_RADIUS = _STEP * _WINDOW / 2
_LOST = 100 * math.exp(-((_RADIUS - _STEP) ** 2))  # the most that the windows miss, for each unit of weight
_TILE = {1: 2**20, 2: 1024, 3: 112}  # nodes along a side, which bounds the memory
_PAIRS_A_POINT = {1: 100, 2: 600, 3: 20_000}  # the pairs that a tree sums for the price of one window
_CHUNK = 16_384
_MOST_GRIDS = 4


def is_worthwhile(centres: int, queries: int, dimensions: int) -> bool:
    return dimensions in _TILE and centres * queries > _PAIRS_A_POINT[dimensions] * (centres + queries + 500)


def grid_sums(
    centres: Floats, weights: Floats, bounds: Floats, points: Floats, widths: Floats
) -> tuple[Floats, Floats]:
    """Weighted sums of standard normal densities, averaged over narrow cells, and the most that each falls short by.

    `centres`, the cells' middles `points` and their `widths` are (dimensions, count). Space is cut into tiles;
    one with too few queries to repay a grid is left out, and falls short by infinity.
    """
    dimensions = len(centres)
    centres, weights = _with_mirror_images(centres, weights, bounds)
    sums, shortfalls = np.zeros(points.shape[1]), np.full(points.shape[1], np.inf)
    for rows in _tiles(points, _TILE[dimensions] * _STEP):
        here = points.take(rows, axis=1)
        low, high = here.min(1) - 2 * _RADIUS, here.max(1) + 2 * _RADIUS
        near = np.flatnonzero(((centres >= low[:, None]) & (centres <= high[:, None])).all(0))
        if is_worthwhile(len(near), len(rows), dimensions):
            origin = (low - _RADIUS - _STEP)[:, None]
            sides = ((high - low) / _STEP).astype(int) + _WINDOW + 4
            grid = _spread_all(centres.take(near, axis=1) - origin, weights[near], sides)
            sums[rows] = _gather_all(grid, here - origin, widths.take(rows, axis=1))
            shortfalls[rows] = _LOST * weights.sum()
    return sums * (_STEP / math.pi) ** dimensions, shortfalls * math.exp(-0.5 * dimensions * LOG_2PI)


def _with_mirror_images(centres: Floats, weights: Floats, bounds: Floats) -> tuple[Floats, Floats]:
    for j, (low, high) in enumerate(bounds):
        parts = [(centres, weights)]
        for mirror, step in ((low, low - high), (high, high - low)):
            images, shares = centres, weights
            while math.isfinite(mirror) and len(shares):
                near = np.abs(2 * mirror - images[j] - np.clip(mirror, low, high)) < 2 * _RADIUS
                images, shares = images[:, near], shares[near]
                images[j] = 2 * mirror - images[j]
                parts.append((images, shares))
                mirror += step
        if len(parts) > 1:
            centres, weights = np.hstack([part[0] for part in parts]), np.hstack([part[1] for part in parts])
    return centres, weights


def _tiles(points: Floats, side: float) -> list[Ints]:
    """The rows in each tile that holds enough of them. The first tile is centred on the bulk."""
    middle = np.median(points[:, :: 1 + points.shape[1] // 256], axis=1, keepdims=True)
    is_central = (np.abs(points - middle) < side / 2).all(0)
    rest = np.flatnonzero(~is_central)
    places = np.rint((points[:, rest] - middle) / side)
    order = np.lexsort(places)
    starts = np.flatnonzero(np.r_[True, np.diff(places[:, order]).any(0), True])
    crowded = np.flatnonzero(np.diff(starts) > 10 * _PAIRS_A_POINT[len(points)])
    tiles = [np.flatnonzero(is_central), *(rest[order[starts[k] : starts[k + 1]]] for k in crowded)]
    return [rows for rows in tiles if len(rows)]


def _spread_all(centres: Floats, weights: Floats, sides: Ints) -> Floats:
    def spread(part: slice) -> Floats:
        grid = np.zeros((1,) * (3 - len(sides)) + tuple(sides))
        _spread(grid, grid.ravel(), np.ascontiguousarray(centres[:, part]), weights[part], *_scratch())
        return grid

    first, *others = parallel_map(spread, chunks(len(weights), max(_CHUNK, -(-len(weights) // _MOST_GRIDS))))
    return sum(others, first)


def _gather_all(grid: Floats, points: Floats, widths: Floats) -> Floats:
    def gather(part: slice) -> Floats:
        sums = np.empty(part.stop - part.start)
        _gather(sums, grid, grid.ravel(), points[:, part].copy(), widths[:, part].copy(), *_scratch())
        return sums

    return np.concatenate(parallel_map(gather, chunks(points.shape[1], _CHUNK)))


def _scratch() -> tuple[Floats, Ints]:
    return np.ones((3, _WINDOW)), np.zeros(3, np.int64)


@inline
def _window(windows: Floats, axis: int, position: float, width: float) -> int:
    """Fill in a Gaussian of variance 1/2 at the nodes around `position`, and return the first of them."""
    first = int(position * (1 / _STEP)) - _WINDOW // 2 + 1
    for i in range(_WINDOW):
        squared = 2 * ((first + i) * _STEP - position) ** 2
        windows[axis, i] = fast_exp(narrow_gain(squared, 2 * width * width) - 0.5 * squared)
    return first


@inline
def _line_start(grid: Floats, firsts: Ints, a: int, b: int) -> np.uint64:
    return np.uint64(((firsts[0] + a) * grid.shape[1] + firsts[1] + b) * grid.shape[2] + firsts[2])


# The caller allocates `windows`: were their length known, loops over them would be unrolled and not vectorised.
@borrowing
@jit
def _spread(grid: Floats, flat: Floats, centres: Floats, weights: Floats, windows: Floats, firsts: Ints) -> None:
    dimensions = len(centres)
    for row in range(len(weights)):
        for j in range(dimensions):
            firsts[3 - dimensions + j] = _window(windows, 3 - dimensions + j, centres[j, row], 0.0)
        for a in range(_WINDOW if dimensions > 2 else 1):
            for b in range(_WINDOW if dimensions > 1 else 1):
                start, share = _line_start(grid, firsts, a, b), weights[row] * windows[0, a] * windows[1, b]
                for i in range(windows.shape[1]):
                    flat[start + np.uint64(i)] += share * windows[2, i]


@borrowing
@summing_jit
def _gather(
    sums: Floats, grid: Floats, flat: Floats, points: Floats, widths: Floats, windows: Floats, firsts: Ints
) -> None:
    dimensions = len(points)
    for row in range(len(sums)):
        for j in range(dimensions):
            firsts[3 - dimensions + j] = _window(windows, 3 - dimensions + j, points[j, row], widths[j, row])
        total = 0.0
        for a in range(_WINDOW if dimensions > 2 else 1):
            for b in range(_WINDOW if dimensions > 1 else 1):
                start, along = _line_start(grid, firsts, a, b), 0.0
                for i in range(windows.shape[1]):
                    along += flat[start + np.uint64(i)] * windows[2, i]
                total += along * windows[0, a] * windows[1, b]
        sums[row] = total
