"""Training rows as the parents of a regression: bins for its trees, and terms for its linear start."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from scipy.special import ndtr, ndtri

from densitas.models.explained.factor import Completions
from densitas.numerics.arrays import Bools, Floats, Ints
from densitas.numerics.caching import cached_property
from densitas.table.columns import Labels
from densitas.table.training import Sample

Scale: TypeAlias = Literal["scores", "log", "plain"]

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


@dataclass(frozen=True, eq=False)
class Design:
    """The `parents` in all rows of `sample`. Each is hidden where its column of `indicators`, if not -1, is 1."""

    sample: Sample
    parents: tuple[int, ...]
    indicators: tuple[int, ...]

    @cached_property
    def values(self) -> Floats:
        """(parent, row)"""
        rows = Completions.of(self.sample.schema, self.sample.matrix)
        shown = [rows.shown(j, indicator) for j, indicator in zip(self.parents, self.indicators, strict=True)]
        return np.array(shown).reshape(len(self.parents), len(rows))

    @cached_property
    def lacks(self) -> Bools:
        """Marks the (parent, row) values that are unknown, as against hidden."""
        rows, found = Completions.of(self.sample.schema, self.sample.matrix), np.isnan(self.values)
        for own, j, indicator in zip(found, self.parents, self.indicators, strict=True):
            if (is_hidden := rows.is_hidden(j, indicator)) is not None:
                own &= ~is_hidden
        return found

    @cached_property
    def knots(self) -> tuple[Floats, ...]:
        return tuple(knots_of(self.sample, j) if j in self.sample.schema.numbers else np.empty(0) for j in self.parents)

    @cached_property
    def sizes(self) -> list[int]:
        """Each parent's number of labels, and 0 for a number."""
        columns = (self.sample.schema.columns[j] for j in self.parents)
        return [len(column.labels) if isinstance(column, Labels) else 0 for column in columns]

    @cached_property
    def wide(self) -> list[int]:
        return [place for place, size in enumerate(self.sizes) if size > _MOST_TERMS]

    def codes(self, place: int) -> Ints:
        """A missing label has the last code."""
        return np.fmin(self.values[place], self.sizes[place]).astype(np.intp)

    @cached_property
    def bins(self) -> Floats:
        """(row, parent), with NaN for a missing value. Labels too many to split on are left out as one."""
        bins = np.zeros(self.values.shape[::-1], np.float32)
        for place, (values, knots) in enumerate(zip(self.values, self.knots, strict=True)):
            if self.sizes[place] <= MOST_SPLIT_LABELS:
                bins[:, place] = (
                    np.where(np.isnan(values), np.nan, np.searchsorted(knots, values)) if len(knots) else values
                )
        return bins

    def terms(self, scale: Scale) -> tuple[list[Floats], Floats]:
        """For each parent, its terms at each knot or label and where it is missing; and the (row, term) matrix."""
        tables: list[Floats] = []
        blocks: list[Floats] = [np.empty((self.values.shape[1], 0))]
        for place, (values, knots, size) in enumerate(zip(self.values, self.knots, self.sizes, strict=True)):
            is_missing = np.isnan(values)
            if size > _MOST_TERMS:
                tables.append(np.empty((size + 1, 0)))
            elif size:
                tables.append(np.eye(size + 1)[:, int(size == 2) : size + is_missing.any()])
                blocks.append(tables[-1][self.codes(place)])
            else:
                heights = self._heights(place, scale)
                table = np.column_stack([np.append(heights, 0.0), np.arange(len(knots) + 1) == len(knots)])
                tables.append(table[:, : 1 + is_missing.any()])
                block = np.column_stack([np.where(is_missing, 0.0, np.interp(values, knots, heights)), is_missing])
                blocks.append(block[:, : 1 + is_missing.any()])
        return tables, np.hstack(blocks)

    def _heights(self, place: int, scale: Scale) -> Floats:
        """A rising function of a number, standardised, at its knots."""
        knots, column = self.knots[place], self.sample.schema.numbers[self.parents[place]]
        values = np.sort(self.values[place][~np.isnan(self.values[place])])
        if len(knots) < 2 or not len(values):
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
