"""Training rows as the parents of a regression: bins for its trees, and terms for its linear start."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.special import ndtr, ndtri

from densitas.models.explained.factor import Completions
from densitas.numerics.arrays import Bools, Floats, Ints
from densitas.table.columns import Labels
from densitas.table.training import Sample

type Scale = Literal["scores", "log", "plain"]

_ROWS_A_BIN, _FEWEST_BINS, _MOST_BINS = 8, 16, 160
_TAIL_SCORES = np.array([2.3, 2.6, 2.9, 3.2, 3.5])
_MOST_TERMS = 64  # a column with more labels gets random effects
MOST_SPLIT_LABELS = 250
_WILD = 30  # spreads from the centre, past which a value has no more effect


def knots_of(sample: Sample, j: int) -> Floats:
    """Values of a number that cut it into bins of about equal weight, with finer ones in the tails."""

    def find() -> Floats:
        bins = int(np.clip(len(sample) / _ROWS_A_BIN, _FEWEST_BINS, _MOST_BINS))
        return quantile_values(sample, j, bins, ends=True)

    return sample.select((j,)).once("knots", find)


def quantile_values(sample: Sample, j: int, bins: int, ends: bool = False) -> Floats:
    """Those of a column's values that end about `bins` bins, which leave each heap a bin to itself."""
    known = ~np.isnan(sample.matrix[:, j])
    distinct, codes = np.unique(sample.matrix[known, j], return_inverse=True)
    if len(distinct) <= bins:
        return distinct if len(distinct) else np.array([sample.schema.numbers[j].centre])
    shares = np.bincount(codes, sample.weights[known]) / sample.weights[known].sum()
    tails = ndtr(-_TAIL_SCORES)[ndtr(-_TAIL_SCORES) * known.sum() > 3]
    levels = np.r_[np.arange(1, bins) / bins, tails, 1 - tails] - 1e-9
    heaps = np.flatnonzero(shares > 1.5 / bins)
    places = np.r_[np.searchsorted(shares.cumsum(), levels), heaps, heaps - 1, [0, len(distinct) - 1] if ends else []]
    return distinct[np.unique(np.clip(places, 0, len(distinct) - 1).astype(int))]


class Parent:
    """Column j in all rows of a sample, hidden where its `indicator` column, if not -1, is 1.

    Attributes
    ----------
    size
        Its number of labels, and 0 for a number.
    lacks
        Marks the values that are unknown, as against hidden.
    """

    def __init__(self, sample: Sample, j: int, indicator: int) -> None:
        rows, self.column = Completions.of(sample.schema, sample.matrix), sample.schema.columns[j]
        self.values, is_hidden = rows.shown(j, indicator), rows.is_hidden(j, indicator)
        self.lacks = np.isnan(self.values) & (True if is_hidden is None else ~is_hidden)
        self.size = len(self.column.labels) if isinstance(self.column, Labels) else 0
        self.knots = np.empty(0) if self.size else knots_of(sample, j)
        self._of_scale: dict[Scale, tuple[Floats, Floats]] = {}

    @property
    def codes(self) -> Ints:
        """A missing label has the last code."""
        return np.fmin(self.values, self.size).astype(np.intp)

    @cached_property
    def bins(self) -> Floats:
        """With NaN for a missing value. Labels too many to split on are left out as one."""
        if self.size:
            return (self.values if self.size <= MOST_SPLIT_LABELS else np.zeros(len(self.values))).astype(np.float32)
        return np.where(np.isnan(self.values), np.nan, np.searchsorted(self.knots, self.values)).astype(np.float32)

    @cached_property
    def distinct_bins(self) -> Floats:
        return np.unique(self.bins)

    def terms(self, scale: Scale) -> tuple[Floats, Floats]:
        """Its terms at each knot or label and where it is missing; and the (row, term) matrix."""
        is_missing = np.isnan(self.values)
        if self.size > _MOST_TERMS:
            return np.empty((self.size + 1, 0)), np.empty((len(self.values), 0))
        if self.size:
            table = np.eye(self.size + 1)[:, int(self.size == 2) : self.size + is_missing.any()]
            return table, table[self.codes]
        if scale not in self._of_scale:
            heights, used = self._heights(scale), slice(1 + is_missing.any())
            table = np.column_stack([np.append(heights, 0.0), np.arange(len(heights) + 1) == len(heights)])
            block = np.column_stack(
                [np.where(is_missing, 0.0, np.interp(self.values, self.knots, heights)), is_missing]
            )
            self._of_scale[scale] = table[:, used], block[:, used].copy()
        return self._of_scale[scale]

    def _heights(self, scale: Scale) -> Floats:
        """A rising function of a number, standardised, at its knots."""
        knots, column, values = self.knots, self.column, np.sort(self.values[~np.isnan(self.values)])
        if len(knots) < 2 or not len(values) or isinstance(column, Labels):
            return np.zeros(len(knots))
        if scale == "plain":
            heights = np.clip((knots - column.centre) / column.spread, -_WILD, _WILD)
        elif scale == "log" and knots[0] >= 0 and column.kind != "date":
            heights = np.log(np.maximum(knots, knots[1] / 2 if knots[0] == 0 else 0))
        else:
            ranks = np.searchsorted(values, knots) + np.searchsorted(values, knots, side="right")
            heights = ndtri((ranks + 1) / (2 * len(values) + 2))
        at_values = np.interp(values, knots, heights)
        return (heights - at_values.mean()) / (at_values.std() or 1.0)


@dataclass(frozen=True, eq=False)
class Design:
    """The `parents` in all rows of `sample`, each with its one of `indicators`."""

    sample: Sample
    parents: tuple[int, ...]
    indicators: tuple[int, ...]

    @cached_property
    def each(self) -> list[Parent]:
        """Many regressions share a parent, and so the work on it."""
        known: dict[tuple[int, int], Parent] = self.sample.once("parents", dict)
        pairs = zip(self.parents, self.indicators, strict=True)
        return [known.get(pair) or known.setdefault(pair, Parent(self.sample, *pair)) for pair in pairs]

    @cached_property
    def values(self) -> Floats:
        """(parent, row)"""
        return np.array([parent.values for parent in self.each]).reshape(len(self.parents), len(self.sample))

    @cached_property
    def is_complete(self) -> Bools:
        """The rows that lack no parent."""
        return np.asarray(~np.any([np.zeros(len(self.sample), bool), *(parent.lacks for parent in self.each)], axis=0))

    @property
    def knots(self) -> tuple[Floats, ...]:
        return tuple(parent.knots for parent in self.each)

    @cached_property
    def sizes(self) -> list[int]:
        """Each parent's number of labels, and 0 for a number."""
        columns = (self.sample.schema.columns[j] for j in self.parents)
        return [len(column.labels) if isinstance(column, Labels) else 0 for column in columns]

    @cached_property
    def wide(self) -> list[int]:
        return [place for place, size in enumerate(self.sizes) if size > _MOST_TERMS]

    @cached_property
    def bins(self) -> Floats:
        """(row, parent)"""
        return np.column_stack([np.empty((len(self.sample), 0), np.float32), *(parent.bins for parent in self.each)])

    @cached_property
    def listed_bins(self) -> Floats:
        """A few rows in which every bin that occurs does so."""
        distinct = [parent.distinct_bins for parent in self.each]
        return np.column_stack([np.resize(own, max(map(len, distinct))) for own in distinct])

    def terms(self, scale: Scale, rows: Ints | slice = slice(None)) -> tuple[list[Floats], Floats]:
        """For each parent, its terms at each knot or label and where it is missing; and the (row, term) matrix."""
        parts = [parent.terms(scale) for parent in self.each]
        blocks = [np.empty((len(self.sample), 0)), *(block for _, block in parts)]
        return [table for table, _ in parts], np.hstack([block[rows] for block in blocks])
