"""What a model keeps of its training rows, to compare a batch with: counts in bins, and in coarse pairs of bins."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np

from densitas.checks.tails import Tail
from densitas.core.dependence import dependence_of
from densitas.core.validation import check_floats, check_indices, require
from densitas.numerics.arrays import Floats, Ints, some_rows
from densitas.numerics.distinct import distinct_rows
from densitas.table.columns import Column, Labels, Number
from densitas.table.progression import date_spans
from densitas.table.schema import Schema
from densitas.table.suspects import likely_codes
from densitas.table.training import Sample

LEVELS = 8  # of a column in a pair, of which the last is for a missing value
_QUANTILES = np.r_[0.01, np.arange(1, 20) / 20, 0.99]
_MOST_PAIRS, _PARTNERS, _BEYOND_DOUBT = 1000, 3, 1e-12
_MOST_ROWS = 200_000
_REPEATED_VALUES = 3  # that are counted in each batch
_FEWEST_EFFECTIVE = 30  # rows, that any number of copies count for


@dataclass(frozen=True, eq=False)
class ColumnBins:
    """One column's bins: a number's, which include their upper `edges`, or its labels and a last for new ones.

    One more bin is for a missing value. `levels` has the coarse level of each.
    """

    edges: Floats
    levels: Ints

    @classmethod
    def of(cls, column: Column, values: Floats) -> ColumnBins:
        if isinstance(column, Labels):
            counts = np.bincount(values[values >= 0].astype(int), minlength=len(column.labels))
            ranks = np.argsort(np.argsort(-counts, kind="stable"))
            levels = _merged(counts) if column.kind == "ordinal" else ranks % (LEVELS - 1)
            return cls(np.empty(0), np.r_[levels, LEVELS - 1, LEVELS - 1])
        ordered = np.sort(values[~np.isnan(values)]) if not np.isnan(values).all() else np.array([column.centre])
        cuts, masses = ordered[(_QUANTILES * len(ordered)).astype(int)], np.array(column.point_masses)
        cuts = cuts if column.resolution else _rounded_up(cuts, ordered)
        edges = np.unique(np.r_[cuts, masses, column.before(np.r_[masses, ordered[0]]), ordered[-1]])
        counts = np.bincount(np.searchsorted(edges, ordered), minlength=len(edges) + 1)
        return cls(edges, np.append(_merged(counts), LEVELS - 1))

    def __call__(self, values: Floats) -> Ints:
        missing = len(self.levels) - 1
        if len(self.edges):
            return np.where(np.isnan(values), missing, np.searchsorted(self.edges, values))
        return np.where(np.isnan(values), missing, np.where(values < 0, missing - 1, np.nan_to_num(values))).astype(int)


def _rounded_up(cuts: Floats, ordered: Floats) -> Floats:
    """The roundest numbers before the next value, which read better and give no row's value away."""
    following = ordered[np.minimum(np.searchsorted(ordered, cuts, side="right"), len(ordered) - 1)]
    steps = 10.0 ** np.floor(np.log10(np.maximum((following - cuts) / 2, 1e-300)))
    with np.errstate(over="ignore"):
        rounded = np.ceil(cuts / steps) * steps
    return np.where((cuts <= rounded) & (rounded < following), rounded, cuts)


def _merged(counts: Ints) -> Ints:
    """Neighbouring bins in levels of about equal weight, unless they are few enough already."""
    if np.count_nonzero(counts) < LEVELS:
        return np.maximum((counts > 0).cumsum() - 1, 0)
    return np.minimum(((counts.cumsum() - counts / 2) / counts.sum() * (LEVELS - 1)).astype(int), LEVELS - 2)


@dataclass(frozen=True, eq=False)
class Counts:
    """The weight of some rows in each column's bins, and in the (pair, level, level) tables. Those of batches add up.

    Attributes
    ----------
    sums
        Of each number's known values.
    rows, counted, effective
        How many rows there are, how many of them were counted, and how many independent ones those are worth.
    repeats
        For each number, the weight of its few commonest values.
    """

    bins: tuple[Floats, ...]
    pairs: Floats
    sums: Floats
    rows: float
    counted: float
    effective: float
    repeats: tuple[dict[float, float], ...] = ()

    def merge(self, other: Counts) -> Counts:
        return Counts(
            tuple(map(np.add, self.bins, other.bins, strict=True)),
            self.pairs + other.pairs,
            self.sums + other.sums,
            self.rows + other.rows,
            self.counted + other.counted,
            self.effective + other.effective,
            tuple(dict(Counter(a) + Counter(b)) for a, b in zip(self.repeats, other.repeats, strict=True)),
        )


@dataclass(frozen=True, eq=False)
class Baseline:
    """Of the schema's columns, and then of the spans between its dates.

    Attributes
    ----------
    peaks
        For each number, the greatest weight of any one value in each bin.
    tails, codes
        For each number of the schema: its two tails, and the share of rows with each likely code for a missing value.
    has_distinct_rows
        Whether equal rows are so rare that they must be copies.
    knows_missing
        False if it comes from the draws of a model that does not know which values its table lacked.
    """

    binnings: tuple[ColumnBins, ...]
    pairs: Ints
    counts: Counts
    peaks: tuple[Floats, ...]
    tails: dict[int, tuple[Tail, Tail]]
    codes: dict[int, dict[float, float]]
    has_distinct_rows: bool
    knows_missing: bool = True

    @classmethod
    def of(cls, sample: Sample, groups: Ints | None = None, rows: float | None = None) -> Baseline:
        """`rows` is the size of the table, if the sample is only a part of it."""
        kept = some_rows(len(sample), _MOST_ROWS)
        schema, matrix, weights = sample.schema, sample.matrix[kept], sample.weights[kept]
        columns, values = with_spans(schema), values_with_spans(schema, matrix)
        binnings = tuple(map(ColumnBins.of, columns, values.T, strict=True))
        peaks, tails, codes = [np.empty(0)] * len(columns), {}, {}
        for j, column in enumerate(columns):
            if isinstance(column, Number):
                distinct, totals, counts = _by_value(values[:, j], weights)
                peaks[j] = np.zeros(len(binnings[j].levels))
                np.maximum.at(peaks[j], binnings[j](distinct), totals)
                if j < len(schema) and len(distinct):
                    is_code = likely_codes(column, distinct, counts)
                    codes[j] = dict(
                        zip(distinct[is_code].tolist(), (counts[is_code] / len(kept)).tolist(), strict=True)
                    )
                    ordered = distinct[~is_code].repeat(counts[~is_code])
                    tails[j] = Tail.of(column, ordered, -1), Tail.of(column, ordered, 1)
        copies = distinct_rows(matrix)[1]
        is_distinct = bool(2 * copies.max() > len(matrix))
        empty = Counts((), np.empty(0), np.empty(0), 0.0, 0.0, 0.0)
        found = cls(binnings, _pairs(sample), empty, tuple(peaks), tails, codes, is_distinct)
        counted = found.count(schema, matrix, weights, None if groups is None else groups[kept])
        return replace(found, counts=replace(counted, repeats=(), rows=float(rows or len(sample))))

    def count(
        self, schema: Schema, matrix: Floats, weights: Floats | None = None, groups: Ints | None = None
    ) -> Counts:
        values, weights = values_with_spans(schema, matrix), np.ones(len(matrix)) if weights is None else weights
        bins = [binning(own) for binning, own in zip(self.binnings, values.T, strict=True)]
        levels = [binning.levels[own] for binning, own in zip(self.binnings, bins, strict=True)]
        pairs = np.array(
            [np.bincount(levels[a] * LEVELS + levels[b], weights, LEVELS**2) for a, b in self.pairs], float
        )
        sums, repeats = np.zeros(len(bins)), [dict[float, float]() for _ in bins]
        for j in (j for j, binning in enumerate(self.binnings) if len(binning.edges)):
            distinct, totals, _ = _by_value(values[:, j], weights)
            commonest = np.argsort(-totals, kind="stable")[:_REPEATED_VALUES]
            sums[j], repeats[j] = distinct @ totals, dict(zip(distinct[commonest], totals[commonest], strict=True))
        if groups is None and self.has_distinct_rows and len(matrix):
            groups = distinct_rows(matrix)[1]
        in_bins = (np.bincount(own, weights, len(x.levels)) * 1.0 for x, own in zip(self.binnings, bins, strict=True))
        effective = _effective_rows(weights, groups)
        return Counts(
            tuple(in_bins), pairs.reshape(-1, LEVELS, LEVELS), sums, len(matrix), len(matrix), effective, tuple(repeats)
        )

    @cached_property
    def recorded_shares(self) -> Floats:
        """The share of the rows that hold each column."""
        return np.array([1 - counts[-1] / counts.sum() for counts in self.counts.bins])

    def validate(self, schema: Schema) -> None:
        columns, counts = with_spans(schema), self.counts
        for column, binning, bins, peaks in zip(columns, self.binnings, counts.bins, self.peaks, strict=True):
            size = len(column.labels) + 2 if isinstance(column, Labels) else len(binning.edges) + 2
            check_indices(binning.levels, [size], LEVELS)
            check_floats(bins, [size], least=0)
            check_floats(peaks, [0 if isinstance(column, Labels) else size])
        check_indices(self.pairs, [len(self.pairs), 2], len(schema))
        check_floats(counts.pairs, [len(self.pairs), LEVELS, LEVELS], least=0)
        check_floats(counts.sums, [len(columns)], finite=False)
        require({*self.tails} == {*self.codes} <= {*schema.numbers} and counts.effective > 0, "a baseline")
        for tail in (tail for both in self.tails.values() for tail in both):
            tail.validate()


def with_spans(schema: Schema) -> list[Column]:
    def span(later: Number, earlier: Number) -> Number:
        return Number(f"{later.name} - {earlier.name}", spread=later.spread)

    return [*schema.columns, *(span(schema.numbers[a], schema.numbers[b]) for a, b in date_spans(schema))]


def values_with_spans(schema: Schema, matrix: Floats) -> Floats:
    spans = [(matrix[:, a] - matrix[:, b]).round(6) for a, b in date_spans(schema)]
    return np.asfortranarray(np.column_stack([matrix, *spans]) if spans else matrix)


def _by_value(values: Floats, weights: Floats) -> tuple[Floats, Floats, Ints]:
    """The distinct values, with the weight and the number of the rows that hold each."""
    is_known = ~np.isnan(values)
    distinct, places, counts = np.unique(values[is_known], return_inverse=True, return_counts=True)
    return distinct, np.bincount(places, weights[is_known], len(distinct)) * 1.0, counts


def _effective_rows(weights: Floats, groups: Ints | None) -> float:
    """Kish's effective size. Whole weights count rows, unless the rows are also copies or come in groups."""
    if not len(weights):
        return 0.0
    are_counts = not (weights % 1).any()
    totals = weights if groups is None else np.bincount(groups, weights)
    if are_counts and np.count_nonzero(totals) == len(weights):
        return float(weights.sum())
    return float(np.maximum(totals.sum() ** 2 / (totals @ totals), min(len(weights), _FEWEST_EFFECTIVE)))


def _pairs(sample: Sample) -> Ints:
    """All pairs, or in a wide table each column with those that it most clearly depends on."""
    width = len(sample.schema)
    if width * (width - 1) <= 2 * _MOST_PAIRS:
        return np.array(list(combinations(range(width), 2)), int).reshape(-1, 2)
    information, p_values = dependence_of(sample)
    strengths = np.where(p_values < _BEYOND_DOUBT, information, 0)
    partners = np.argsort(-strengths, axis=1, kind="stable")[:, :_PARTNERS].tolist()
    found = {(min(a, b), max(a, b)) for a, own in enumerate(partners) for b in own if strengths[a, b] > 0}
    return np.array(sorted(found, key=lambda pair: (-strengths[pair], pair))[:_MOST_PAIRS], int).reshape(-1, 2)
