"""A number's law in each of some rows, read off a table. An answer that its bins cannot resolve is NaN."""

import math
from collections.abc import Callable

import numpy as np

from densitas.core.conditionals import NumberGiven
from densitas.core.heaped_bins import HeapedBins
from densitas.core.tables import Grid, Table
from densitas.numerics.arrays import Bools, Floats, Ints, quiet_log
from densitas.numerics.jit import inline, summing_jit
from densitas.numerics.search import bin_of
from densitas.table.columns import Number

_HEAVY = 0.25  # the most probability in a bin of several values
_JUMP = 2.5  # nats by which a value's bin may lie below its neighbour, before the value's own density is in doubt
_FAINTEST = 1e-7  # a smaller share hangs on tails that tables cut short
_SMOOTH = 0.3  # nats of bend over a bin
_TIE = 1e-3  # nats, within which densities are equal


class GridGiven(NumberGiven):
    """Within a bin of several values, the density is smooth. A date's is not, for it follows the calendar.

    Where the bins hide heaps, `heaps` gives their shape.
    """

    def __init__(self, table: Table, grid: Grid, column: Number, heaps: Callable[[], HeapedBins]) -> None:
        self._heaps = heaps
        self.column, self.rows, self._table, self._grid = column, np.arange(len(table.masses)), table, grid
        totals, heaviest = _totals(table.masses, grid.is_single)
        self.log_total = quiet_log(totals)
        self._is_resolved = heaviest < (1e-3 if column.kind == "date" else _HEAVY) * totals

    def log_between(self, rows: Ints, lower: Floats, upper: Floats) -> Floats:
        grid, asked = self._grid, (np.array(rows), np.array(lower), np.array(upper))
        return (
            quiet_log(_between(self._table.masses, grid.edges, grid.nodes, grid.is_single, *asked))
            - self.log_total[rows]
        )

    def quantile(self, rows: Ints, shares: Floats) -> Floats:
        grid, totals = self._grid, np.exp(self.log_total[rows])
        bins, parts = _bins_reaching(self._table.masses, np.array(rows), shares * totals)
        inside = self.column.settle(grid.edges[bins] + parts * np.diff(grid.edges)[bins])
        is_fine = self._table.masses[rows, bins] < np.minimum(shares, 1 - shares) * totals / 2
        is_fine &= np.isfinite(np.diff(grid.edges))[bins]
        found = np.where(grid.is_single[bins], grid.nodes[bins], np.where(is_fine, inside, np.nan))
        found[~self._is_resolved[rows]] = np.nan
        if self._table.quantiles and len(left := np.flatnonzero(np.isnan(found))):
            found[left] = self._table.quantiles(rows[left], shares[left])
        return found

    def log_level_mass(self, rows: Ints, values: Floats) -> Floats:
        """The log of the probability where the density is no higher than at `values`."""
        grid, asked = self._grid, (np.array(rows), np.array(values))
        if grid.hides_heaps:
            masses = self._heaps().level_masses(self._table.masses, *asked)
        else:
            masses = _level_masses(self._table.masses, grid.edges, grid.is_single, *asked)
        logs = quiet_log(masses) - self.log_total[rows]
        return np.where(self._is_resolved[rows] & (logs > math.log(_FAINTEST)), logs, np.nan)


@summing_jit
def _totals(masses: Floats, is_single: Bools) -> tuple[Floats, Floats]:
    """Each row's sum, and its largest mass in a bin of several values, as the root of a sum of fourth powers."""
    totals, heaviest = np.empty(len(masses)), np.empty(len(masses))
    for i in range(len(masses)):
        total, powers = 0.0, 0.0
        for g in range(masses.shape[1]):
            total += masses[i, g]
        scale = 1 / total
        for g in range(masses.shape[1]):
            powers += 0.0 if is_single[g] else (masses[i, g] * scale) ** 4
        totals[i], heaviest[i] = total, total * math.sqrt(math.sqrt(powers))
    return totals, heaviest


@summing_jit
def _between(
    masses: Floats, edges: Floats, nodes: Floats, is_single: Bools, rows: Ints, lower: Floats, upper: Floats
) -> Floats:
    found = np.empty(len(rows))
    for i in range(len(rows)):
        low, high, total = lower[i], upper[i], 0.0
        for g in range(bin_of(edges, low), bin_of(edges, high) + 1):
            if is_single[g] or not edges[g + 1] - edges[g] < math.inf:
                total += masses[rows[i], g] * (low <= nodes[g] <= high)
            else:
                total += masses[rows[i], g] * (min(high, edges[g + 1]) - max(low, edges[g])) / (edges[g + 1] - edges[g])
        found[i] = total if low == low and high == high else math.nan
    return found


@summing_jit
def _bins_reaching(masses: Floats, rows: Ints, wanted: Floats) -> tuple[Ints, Floats]:
    """The bin in which each row's running sum reaches what is `wanted`, and the share of that bin that it takes."""
    bins, parts = np.empty(len(rows), np.int64), np.empty(len(rows))
    for i in range(len(rows)):
        g, left = 0, wanted[i] * (1 - 1e-9)
        while g < masses.shape[1] - 1 and masses[rows[i], g] < left:
            left -= masses[rows[i], g]
            g += 1
        bins[i], parts[i] = g, left / masses[rows[i], g]
    return bins, parts


@inline
def _slope(densities: Floats, centres: Floats, is_single: Bools, g: int) -> float:
    """Of the log-density in a bin, from those to its two neighbours. At a bend the gentler one overshoots nothing."""
    if is_single[g] or g == 0 or g == len(densities) - 1:
        return 0.0
    before = math.log(densities[g] / densities[g - 1]) / (centres[g] - centres[g - 1])
    after = math.log(densities[g + 1] / densities[g]) / (centres[g + 1] - centres[g])
    if abs(after - before) * (centres[g + 1] - centres[g]) < _SMOOTH:
        return (before + after) / 2
    return min(before, after) if before > 0 and after > 0 else max(before, after) if before < 0 and after < 0 else 0.0


@summing_jit
def _level_masses(masses: Floats, edges: Floats, is_single: Bools, rows: Ints, values: Floats) -> Floats:
    size = masses.shape[1]
    found, densities, inverses, centres = np.empty(len(rows)), np.empty(size), np.empty(size), np.empty(size)
    for g in range(size):
        inverses[g], centres[g] = min(1 / (edges[g + 1] - edges[g]), 1e300), (edges[g] + edges[g + 1]) / 2
    for i in range(len(rows)):
        own, row = bin_of(edges, values[i]), rows[i]
        for g in range(size):
            densities[g] = masses[row, g] * inverses[g]
        level = densities[own] * math.exp(
            _slope(densities, centres, is_single, own) * (values[i] - centres[own]) + _TIE
        )
        total = 0.0
        for g in range(size):
            total += masses[row, g] if densities[g] <= level else 0.0
        for g in range(1, size - 1):  # where the level is crossed, only a part of the bin is below it
            is_below = densities[g] <= level
            if (is_below != (densities[g - 1] <= level)) | (is_below != (densities[g + 1] <= level)):
                rise = abs(_slope(densities, centres, is_single, g)) / inverses[g]
                if rise > _TIE:
                    part = min(max(0.5 + math.log(level / densities[g]) / rise, 0.0), 1.0)
                    total += masses[row, g] * (math.expm1(part * rise) / math.expm1(rise) - is_below)
        for other in (own - 1, own + 1):
            if not is_single[own] and 0 <= other < size and not is_single[other]:
                total = total if densities[other] < densities[own] * math.exp(_JUMP) else math.nan
        found[i] = total
    return found
