"""One number's law in each row, as a base law times a weight that is constant within each of the row's own bins."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from densitas.core.law import Profile
from densitas.numerics.arrays import Floats, Ints, log_sum, quiet_log
from densitas.numerics.search import counts_below
from densitas.table.columns import ON_GRID, Number

_FAR = 1e300


def bin_edges(column: Number, cuts: Floats) -> Floats:
    """Each row's `cuts` in order, moved up to the end of a rounded value's cell, with a bin for each point mass."""
    masses = np.array(column.point_masses)
    cuts = np.hstack([cuts, np.broadcast_to(np.r_[column.before(masses), masses], (len(cuts), 2 * len(masses)))])
    cuts = np.clip(np.nan_to_num(cuts, nan=column.centre), max(column.lower, -_FAR), min(column.upper, _FAR))
    return np.sort(column.floor(cuts) + column.resolution / 2 if column.resolution else cuts, axis=1)


class RowBins:
    """Each row's bins, which include their upper `edges`, and their log-probabilities under `base`."""

    def __init__(self, column: Number, edges: Floats, base: Profile) -> None:
        self.column, self.edges, self.base = column, np.ascontiguousarray(edges), base
        ends = np.full((len(edges), 1), np.inf)
        self.lower = np.hstack([-ends, edges if column.resolution else np.nextafter(edges, np.inf)])
        self.upper = np.hstack([edges, ends])
        self.is_used = self._holds_any(self.lower, self.upper)

    @cached_property
    def log_masses(self) -> Floats:
        found = np.full(self.lower.shape, -np.inf)
        found[self.is_used] = self.base(np.nonzero(self.is_used)[0], self.lower[self.is_used], self.upper[self.is_used])
        return found

    @property
    def nodes(self) -> Floats:
        """A valid value in the middle of each bin, or just inside an open one."""
        step = max(self.column.resolution, 1e-3 * self.column.spread)
        lower = np.where(np.isinf(self.lower), self.upper - step, self.lower)
        return self.column.settle(lower + np.where(np.isinf(self.upper), step, self.upper - lower) / 2)

    def index(self, rows: Ints, values: Floats) -> Ints:
        return counts_below(self.edges, np.ascontiguousarray(rows), np.ascontiguousarray(values))

    def log_mass(self, rows: Ints, bins: Ints, lower: Floats, upper: Floats) -> Floats:
        """Of the part of each bin that is within the limits."""
        found, own = self.log_masses[rows, bins], (self.lower[rows, bins], self.upper[rows, bins])
        lower, upper = np.maximum(lower, own[0]), np.minimum(upper, own[1])
        is_part = (lower > own[0]) | (upper < own[1])
        found[is_part] = -np.inf
        if (is_part := is_part & self._holds_any(lower, upper)).any():
            found[is_part] = self.base(rows[is_part], lower[is_part], upper[is_part])
        return found

    def _holds_any(self, lower: Floats, upper: Floats) -> np.ndarray:
        low, high = np.maximum(lower, self.column.support[0]), np.minimum(upper, self.column.support[1])
        if self.column.resolution:
            return high - low > ON_GRID * self.column.resolution
        return (low < high) | ((low == high) & self.column.is_point_mass(low))


class Piecewise:
    """A profile. `at` gives the log-weight of single values, where it is not quite constant within a bin."""

    def __init__(self, bins: RowBins, log_weights: Floats, at: Callable[[Ints, Floats], Floats] | None = None) -> None:
        self.bins, self.log_weights, self._at = bins, log_weights, at
        self.log_masses = bins.log_masses + log_weights
        self._top = np.nan_to_num(self.log_masses.max(1), neginf=0.0)
        masses = np.exp(self.log_masses - self._top[:, None])
        self._before, self._after = masses.cumsum(1), masses[:, ::-1].cumsum(1)[:, ::-1]

    def __call__(self, rows: Ints, lower: Floats, upper: Floats) -> Floats:
        step = self.bins.column.resolution
        first, last = self.bins.index(rows, lower + ON_GRID * step), self.bins.index(rows, upper - ON_GRID * step)
        total = np.empty(len(rows))
        if (is_single := upper - lower <= (1 + ON_GRID) * step).any():
            own, low, high = rows[is_single], lower[is_single], upper[is_single]
            weights = self._at(own, (low + high) / 2) if self._at else self.log_weights[own, first[is_single]]
            total[is_single] = self.bins.base(own, low, high) + weights
        if not is_single.all():
            wide = ~is_single
            total[wide] = self._between(rows[wide], first[wide], last[wide], lower[wide], upper[wide])
        return total

    def _between(self, rows: Ints, first: Ints, last: Ints, lower: Floats, upper: Floats) -> Floats:
        total = self.bins.log_mass(rows, first, lower, upper) + self.log_weights[rows, first]
        if (several := last > first).any():
            rows, first, last = rows[several], first[several], last[several]
            end = self.bins.log_mass(rows, last, lower[several], upper[several]) + self.log_weights[rows, last]
            # Whole bins are summed from the nearer end, so that nothing cancels.
            from_below = self._before[rows, last - 1] - self._before[rows, first]
            from_above = self._after[rows, first + 1] - self._after[rows, last]
            whole = np.where(self._before[rows, first] < self._after[rows, last], from_below, from_above)
            total[several] = log_sum(np.array([total[several], end, quiet_log(np.maximum(whole, 0)) + self._top[rows]]))
        return total
