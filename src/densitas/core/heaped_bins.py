"""Level sets of a table whose bins hide heaps, as round amounts do.

A model takes a column's heaps from its margin. So in any row, the column's probability is about that of the margin
times a smooth ratio, which the bins can give.
"""

import math
from dataclasses import dataclass

import numpy as np

from densitas.core.conditionals import NumberGiven
from densitas.core.tables import Grid
from densitas.numerics.arrays import Floats, Ints
from densitas.numerics.jit import inline, summing_jit
from densitas.numerics.scalar import fast_log

_EVEN_POINTS = 8  # in each bin, beside the draws
_TIE = 1e-3  # nats, within which probabilities are equal
_JUMP = 2.5  # nats by which a value's ratio may lie below the next bin's, before it is in doubt


@dataclass(frozen=True, eq=False)
class HeapedBins:
    """Weighted points that stand for the `margin` within each bin. Those of bin g begin at `starts[g]`.

    Attributes
    ----------
    log_masses
        The margin's in each bin.
    log_probs
        The margin's at each point.
    places
        The share of its bin's mass that lies below each point, less one half.
    """

    margin: NumberGiven
    grid: Grid
    log_masses: Floats
    starts: Ints
    points: Floats
    log_probs: Floats
    weights: Floats
    places: Floats

    @classmethod
    def of(cls, margin: NumberGiven, grid: Grid, draws: Floats) -> HeapedBins:
        """Draws find the heaps, and evenly spread points find the rare values between them."""
        column, size, widths = margin.column, len(grid.nodes), np.diff(grid.edges)
        is_wide = np.isfinite(widths) & ~grid.is_single
        # An irrational stride keeps the even points from falling on round values alone.
        shares = np.modf(math.sqrt(2) * np.arange(1, _EVEN_POINTS * is_wide.sum() + 1))[0].reshape(-1, _EVEN_POINTS)
        even = column.settle((grid.edges[:-1][is_wide, None] + widths[is_wide, None] * shares).ravel())
        draws = draws[np.isfinite(draws)]
        points, counts = np.unique(np.r_[draws, even, grid.nodes[~is_wide]], return_counts=True)
        bins, log_probs = grid.index(points), margin.log_at(np.zeros(len(points), int), points)
        chances = np.where(is_wide, _EVEN_POINTS * column.resolution / widths, 1.0)[bins]
        weights = counts / (len(draws) + chances * np.exp(-np.maximum(log_probs, -300)))
        weights /= np.bincount(bins, weights, size)[bins]
        starts = np.searchsorted(bins, np.arange(size + 1))
        places = weights.cumsum() - weights / 2 - np.r_[0, weights.cumsum()][starts[bins]] - 0.5
        log_masses = margin.log_between(np.zeros(size, int), grid.edges[:-1], grid.edges[1:])
        return cls(margin, grid, log_masses, starts, points, log_probs, weights, places)

    def level_masses(self, masses: Floats, rows: Ints, values: Floats) -> Floats:
        """Of the `rows` of a table, the mass in cells no likelier than each one's value. NaN where that is in doubt."""
        bins = self.grid.index(values)
        nearest = np.clip(np.searchsorted(self.points, values), self.starts[bins], self.starts[bins + 1] - 1)
        log_probs = self.margin.log_at(np.zeros(len(values), int), values)
        points = self.log_masses, self.starts, self.log_probs, self.weights, self.places
        return _level_masses(masses, rows, bins, log_probs, self.places[nearest], *points)


@inline
def _slope(log_ratios: Floats, g: int) -> float:
    """Across a bin. At a bend, the gentler of those to its neighbours overshoots nothing."""
    if g == 0 or g == len(log_ratios) - 1:
        return 0.0
    before, after = log_ratios[g] - log_ratios[g - 1], log_ratios[g + 1] - log_ratios[g]
    return min(before, after, 2.0) if before > 0 and after > 0 else min(max(before, after, -2.0), 0.0)


@summing_jit
def _level_masses(
    masses: Floats,
    rows: Ints,
    own_bins: Ints,
    own_log_probs: Floats,
    own_places: Floats,
    log_masses: Floats,
    starts: Ints,
    log_probs: Floats,
    weights: Floats,
    places: Floats,
) -> Floats:
    size = masses.shape[1]
    found, log_ratios = np.empty(len(rows)), np.empty(size)
    for i in range(len(rows)):
        row, own, total = masses[rows[i]], own_bins[i], 0.0
        for g in range(size):
            log_ratios[g] = fast_log(row[g] + 1e-300) - log_masses[g]
        level = log_ratios[own] + own_log_probs[i] + _slope(log_ratios, own) * own_places[i] + _TIE
        for g in range(size):
            slope, limit, share = _slope(log_ratios, g), level - log_ratios[g], 0.0
            for point in range(np.uint64(starts[g]), np.uint64(starts[g + 1])):
                tilt = slope * places[point]
                share += weights[point] * (1 + tilt) if log_probs[point] + tilt <= limit else 0.0
            total += row[g] * share
        is_sure = max(log_ratios[max(own - 1, 0)], log_ratios[min(own + 1, size - 1)]) < log_ratios[own] + _JUMP
        found[i] = total if is_sure else math.nan
    return found
