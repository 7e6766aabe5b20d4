"""The calibration weight, and the features of a row that it is a function of."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from densitas.core.tables import Grid
from densitas.core.validation import Sizes, check_floats, require
from densitas.models.explained.factor import Completions, Weigher, Weight, unknown_if_shown
from densitas.numerics.arrays import Bools, Floats, Ints
from densitas.numerics.jit import jit
from densitas.numerics.scalar import rough_exp
from densitas.numerics.search import search
from densitas.table.evidence import Evidence
from densitas.table.schema import Schema

_TILE = 2048


@dataclass(frozen=True, eq=False)
class Features:
    """Functions of single columns, each constant within a bin. Feature 0 is the constant 1.

    Attributes
    ----------
    cuts
        For each of `columns` that is a number, the rising upper ends of its bins but the last.
    merged
        For each that holds labels, the bin of each label.
    tables
        For each, the (bin, feature) values. A last bin is for a value that does not apply.
    """

    columns: tuple[int, ...]
    cuts: tuple[Floats, ...]
    merged: tuple[Ints, ...]
    tables: tuple[Floats, ...]

    @cached_property
    def starts(self) -> Ints:
        """Where each column's features start, and last their number."""
        return np.cumsum([1, *(table.shape[1] for table in self.tables)])

    @cached_property
    def bin_starts(self) -> Ints:
        return np.cumsum([0, *map(len, self.tables)])

    def bins(self, rows: Completions) -> Ints:
        """The (column, row) bins, numbered through all columns."""
        bins = np.empty((len(self.columns), len(rows)), np.int32)
        for place, j in enumerate(self.columns):
            bins[place] = self.bins_of(place, np.ascontiguousarray(rows.shown(j))) + self.bin_starts[place]
        return bins

    def bins_of(self, place: int, values: Floats) -> Ints:
        """Of one column, numbered from 0."""
        merged, last = self.merged[place], len(self.tables[place]) - 1
        if len(merged):
            return np.append(merged, last)[np.fmin(values, len(merged)).astype(np.intp)]
        return np.where(np.isnan(values), last, search(np.nextafter(self.cuts[place], np.inf), values))

    def values(self, bins: Ints, dtype: type = np.float64) -> Floats:
        """The (row, feature) matrix. A bin of -1 gives zeros."""
        values: Floats = np.empty((bins.shape[1], self.starts[-1]), dtype)
        _gather(bins, self._padded, self.starts, values)
        return values

    @cached_property
    def _padded(self) -> Floats:
        width = np.diff(self.starts).max()
        return np.vstack([*(np.pad(t, ((0, 0), (0, width - t.shape[1]))) for t in self.tables), np.zeros((1, width))])

    def validate(self, sizes: Sizes) -> None:
        require(self.columns and all(0 <= j < len(sizes) for j in self.columns), "a calibrated column")
        for j, cuts, merged, table in zip(self.columns, self.cuts, self.merged, self.tables, strict=True):
            check_floats(cuts, [0 if sizes[j] else len(table) - 2])
            check_floats(table, [len(table), max(table.shape[1], 1)])
            require(merged.dtype.kind == "i" and merged.shape == (sizes[j],), "the bins of labels")
            require((np.diff(cuts) > 0).all() and ((merged >= 0) & (merged < len(table))).all(), "some bins")


@jit
def _gather(bins: Ints, table: Floats, starts: Ints, values: Floats) -> None:
    for i in range(bins.shape[1]):
        values[i, 0] = 1.0
        for place in range(len(bins)):
            own, first = bins[place, i], starts[place]
            for k in range(starts[place + 1] - first):
                values[i, np.uint64(first + k)] = table[own, k]


@jit
def _sum_over_pairs(bins: Ints, runs: Ints, table: Floats) -> Floats:
    """For each row, the sum of `table` over every pair of its (column, row) `bins`, and over each with itself.

    Within a run of rows, pairs of columns that do not vary are taken once.
    """
    totals, flat, size = np.zeros(bins.shape[1]), table.ravel(), np.uint32(len(table))
    varies = np.empty(len(bins), np.bool_)
    for run in range(len(runs) - 1):
        start, stop, constant = runs[run], runs[run + 1], 0.0
        own = totals[start:stop]
        for a in range(len(bins)):
            first, differences = bins[a, start:stop], 0
            for i in range(len(own)):
                differences += first[i] != first[0]
            varies[a] = differences > 0
            for b in range(a + 1):
                if varies[a] or varies[b]:
                    second = bins[b, start:stop]
                    for i in range(len(own)):
                        own[i] += flat[np.uint32(first[i]) * size + np.uint32(second[i])]
                else:
                    constant += table[first[0], bins[b, start]]
        for i in range(len(own)):
            own[i] += constant
    return totals


@jit
def _weigh(
    bins: Ints,
    logits: Floats,
    table: Floats,
    place: int,
    first: int,
    end: int,
    nodes: Ints,
    which: Ints,
    masses: Floats,
    places: Ints,
) -> None:
    """A `Weigher` for the column at `place`, whose bins run from `first` to `end`. `bins` are (row, column)."""
    weights = np.empty(end - first)
    for index, i in enumerate(which):
        for a in range(len(weights)):
            weights[a] = table[first + a, first + a]
        for other in range(bins.shape[1]):
            if other != place:
                own = table[bins[i, other], first:end]
                for a in range(len(weights)):
                    weights[a] += own[a]
        rest = logits[i] - weights[bins[i, place] - first]
        for a in range(len(weights)):
            weights[a] = 1 / (1 + rough_exp(min(-rest - weights[a], 600.0)))
        row = masses[places[index]]
        for g in range(len(nodes)):
            row[g] *= weights[np.uint64(nodes[g])]


@dataclass(frozen=True, eq=False)
class Calibration(Weight):
    """The weight ceiling / (1 + exp(-f)), with f = zᵀ `pairs` z + the sum of the bins' `levels`, for features z.

    Well below its ceiling it is the exponential weight of maximum entropy. The ceiling (Deville and Särndal, 1992)
    bounds the cost of sampling, the error of integrating, and what a row far from the data can gain.
    """

    features: Features
    pairs: Floats
    levels: Floats
    ceiling: float

    def inputs(self, schema: Schema) -> tuple[int, ...]:
        return tuple({source for j in self.features.columns for source in (j, *schema.deciding(j))})

    def unknown_inputs(self, rows: Completions) -> Bools:
        return unknown_if_shown(rows, self.features.columns)

    def cuts(self, schema: Schema, column: int) -> Floats:
        columns = self.features.columns
        return self.features.cuts[columns.index(column)] if column in columns else np.empty(0)

    def log_weight(self, rows: Completions) -> Floats:
        return self.log_weight_of(self.features.bins(rows), rows.owners)

    def weigher(self, rows: Completions, known: Evidence) -> Weigher:
        bins, columns = self.features.bins(rows), self.features.columns
        logits, by_row = self.logits(bins), bins.T.copy()

        def weigh(column: int, which: Ints, grid: Grid, masses: Floats, places: Ints) -> None:
            place = columns.index(column)
            first, end = self.features.bin_starts[place : place + 2]
            nodes = self.features.bins_of(place, grid.nodes)
            _weigh(by_row, logits, self._of_bins, place, first, end, nodes, which, masses, places)

        return weigh

    def log_weight_of(self, bins: Ints, owners: Ints | None = None) -> Floats:
        logits = self.logits(bins, owners)
        return math.log(self.ceiling) + np.minimum(logits, 0) - np.log1p(np.exp(-np.abs(logits)))

    def logits(self, bins: Ints, owners: Ints | None = None) -> Floats:
        """`owners` are as in `Completions`."""
        owners = np.arange(bins.shape[1]) // _TILE if owners is None else owners
        runs = np.flatnonzero(np.diff(owners, prepend=-1, append=-1))
        return _sum_over_pairs(np.ascontiguousarray(bins), runs, self._of_bins)

    @cached_property
    def _of_bins(self) -> Floats:
        """What each pair of bins adds to f, and on the diagonal what each adds alone."""
        values, pairs = block_diag(*self.features.tables), (self.pairs + self.pairs.T) / 2
        table = 2 * values @ pairs[1:, 1:] @ values.T
        alone = table.diagonal() / 2 + 2 * values @ pairs[0, 1:] + self.levels
        np.fill_diagonal(table, alone + pairs[0, 0] / len(self.features.columns))
        return np.asarray(table)

    def validate(self, sizes: Sizes) -> None:
        self.features.validate(sizes)
        check_floats(self.pairs, [self.features.starts[-1]] * 2)
        check_floats(self.levels, [self.features.bin_starts[-1]])
        require(1 <= self.ceiling < math.inf, "a ceiling")
