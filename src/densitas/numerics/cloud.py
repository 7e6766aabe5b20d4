"""The nearest of a few thousand points, by a matrix product and a search that skips most of its result."""

import math

import numpy as np

from densitas.numerics.arrays import AnyFloats, Bools, Ints
from densitas.numerics.jit import summing_jit

_LANES = 128  # more than any count of neighbours. Point p lies in lane p modulo this


class Cloud:
    """Points to measure from, along whichever axes a row is known. Rows are 0 where they are not."""

    def __init__(self, points: AnyFloats) -> None:
        self._points = np.ascontiguousarray(points)
        self._across, self._squares = np.ascontiguousarray(-2 * points.T), np.ascontiguousarray(points.T**2)
        self._norms = self._squares.sum(0)

    def mean_distance(self, rows: AnyFloats, is_known: Bools, count: int) -> AnyFloats:
        """To the `count` nearest points."""
        return _mean_distances(self._partial_squares(rows, is_known), (rows**2).sum(1), count)

    def offsets(self, rows: AnyFloats, is_known: Bools, count: int) -> tuple[AnyFloats, AnyFloats]:
        """From the middle of the nearest points, whose weights fade so that a tie changes nothing; and their reach."""
        middles, reach = _middles(self._partial_squares(rows, is_known), (rows**2).sum(1), count, self._points)
        return (rows - middles) * is_known, reach

    def _partial_squares(self, rows: AnyFloats, is_known: Bools) -> AnyFloats:
        """The (row, point) squared distances, less each row's own squared length."""
        found = rows @ self._across  # one product for both terms would round by a row's place, and so break ties
        found += self._norms if is_known.all() else is_known.astype(np.float32) @ self._squares
        return found


@summing_jit
def _smallest(values: AnyFloats, rank: int) -> float:
    """The value at that rank, from 0. In a random order, few values need their own rank counted."""
    low, high = -np.inf, np.inf
    for value in values:
        if low < value < high:
            at_most = np.int32(0)
            for place in range(len(values)):
                at_most = np.int32(at_most + (values[place] <= value))
            low, high = (low, value) if at_most > rank else (value, high)
    return high


@summing_jit
def _below(squares: AnyFloats, minima: AnyFloats, limit: float, points: Ints, found: AnyFloats) -> int:
    """List the points below `limit`, and their squares. Returns how many there are."""
    size = 0
    for lane in range(_LANES):
        if minima[lane] < limit:
            for point in range(lane, len(squares), _LANES):
                points[size], found[size] = point, squares[np.uint32(point)]
                size += found[size] < limit
    return size


@summing_jit
def _nearest(squares: AnyFloats, rank: int, minima: AnyFloats, points: Ints, found: AnyFloats) -> tuple[float, int]:
    """The square at that rank, and the length of a list that holds all smaller ones. Fills in the lanes' `minima`."""
    for lane in range(_LANES):
        minima[lane] = np.inf
    for start in range(0, len(squares), _LANES):
        part = squares[start : start + _LANES]
        for lane in range(len(part)):
            minima[lane] = part[lane] if part[lane] < minima[lane] else minima[lane]
    bound = _smallest(minima, rank)
    size = _below(squares, minima, bound, points, found)
    return min(_smallest(found[:size], rank), bound), size


@summing_jit
def _mean_distances(squares: AnyFloats, lengths: AnyFloats, count: int) -> AnyFloats:
    means, minima = np.empty(len(squares), np.float32), np.empty(_LANES, np.float32)
    points, found = np.empty(squares.shape[1] + 1, np.int64), np.empty(squares.shape[1] + 1, np.float32)
    for i in range(len(squares)):
        last, size = _nearest(squares[i], count - 1, minima, points, found)
        farthest, saved = math.sqrt(max(last + lengths[i], 0.0)), 0.0
        for place in range(size):
            saved += max(farthest - math.sqrt(max(found[place] + lengths[i], 0.0)), 0.0)
        means[i] = farthest - saved / count
    return means


@summing_jit
def _middles(squares: AnyFloats, lengths: AnyFloats, count: int, cloud: AnyFloats) -> tuple[AnyFloats, AnyFloats]:
    middles, reach = np.zeros((len(squares), cloud.shape[1]), np.float32), np.empty(len(squares), np.float32)
    points, found = np.empty(len(cloud) + 1, np.int64), np.empty(len(cloud) + 1, np.float32)
    minima = np.empty(_LANES, np.float32)
    for i in range(len(squares)):
        square = max(_nearest(squares[i], count, minima, points, found)[0] + lengths[i], 0.0) * 1.001 + 1e-4
        limit, total, reach[i] = square - lengths[i], 1e-30, square
        size = _below(squares[i], minima, limit, points, found)
        for place in range(size):
            total += limit - found[place]
        for place in range(size):
            share, point = np.float32((limit - found[place]) / total), points[place]
            for axis in range(cloud.shape[1]):
                middles[i, axis] += share * cloud[point, axis]
    return middles, reach
