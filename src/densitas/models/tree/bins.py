"""A table as labels alone: each number becomes a bin of about equal mass that splits no heap."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from densitas.core.law import Law
from densitas.core.shapes import MarginalShape, shapes_of
from densitas.core.warp import Warp, Warped
from densitas.models.tree.binned import Binned
from densitas.numerics.arrays import Floats, Ints
from densitas.numerics.distinct import first_occurrences
from densitas.table.columns import Number
from densitas.table.training import Sample, label_shares


@dataclass(frozen=True, eq=False)
class Binning:
    """`cuts` are in the data's units, and `edges` are the same under `warps`, with the two infinities."""

    cuts: dict[int, Floats]
    warps: dict[int, Warp]
    edges: dict[int, Floats]

    def codes(self, matrix: Floats) -> Ints:
        """Each cell's label or bin, and -1 for a missing value."""
        codes = np.nan_to_num(matrix, nan=-1).clip(-1, 2**30).astype(np.int32)
        for j, cuts in self.cuts.items():
            codes[:, j] = np.where(np.isnan(matrix[:, j]), -1, np.searchsorted(cuts, matrix[:, j]))
        return codes

    def law(self, of_codes: Law) -> Law:
        """The law of the table, given that of its codes."""
        if not self.warps:
            return of_codes
        places = tuple(self.warps)
        return Warped(Binned(of_codes, places, tuple(self.edges.values())), places, tuple(self.warps.values()))


@dataclass(frozen=True, eq=False)
class BinnedRows:
    """Distinct rows of codes.

    Attributes
    ----------
    shares
        For each column, the smoothed share of each code.
    ordered
        For each column, whether neighbouring codes are alike.
    """

    binning: Binning
    codes: Ints
    weights: Floats
    shares: Sequence[Floats]
    ordered: Sequence[bool]

    @classmethod
    def of(cls, sample: Sample, bins: int) -> BinnedRows:
        shapes, cuts, edges = shapes_of(sample), {}, {}
        for j, column in sample.schema.numbers.items():
            known = ~np.isnan(sample.matrix[:, j])
            cuts[j] = _cuts(column, shapes[j], sample.matrix[known, j], sample.weights[known], bins)
            edges[j] = np.concatenate([[-np.inf], shapes[j].warp.forward(cuts[j]), [np.inf]])
        binning = Binning(cuts, {j: shape.warp for j, shape in shapes.items()}, edges)
        codes = binning.codes(sample.matrix)
        shares = {j: np.maximum(np.diff(ndtr(own)), 1e-12) for j, own in edges.items()}
        for j, labels in sample.schema.labels.items():
            shares[j] = label_shares(labels, sample.matrix[:, j], sample.weights)
        first, weights = first_occurrences(codes, sample.weights)
        ordered = [column.kind != "categorical" for column in sample.schema]
        return cls(binning, codes[first], weights, [shares[j] for j in range(len(ordered))], ordered)


def _cuts(column: Number, shape: MarginalShape, values: Floats, weights: Floats, bins: int) -> Floats:
    distinct, codes = np.unique(values, return_inverse=True)
    if len(distinct) < 2:
        return np.empty(0)
    below = np.bincount(codes, weights).cumsum()[:-1] / weights.sum()
    marks = np.arange(1, bins) / bins + 1e-9
    breaks = np.unique(np.clip(np.searchsorted(distinct, shape.breaks) - 1, 0, len(below) - 1))
    after = np.arange(len(below)) if len(distinct) <= bins else _nearest(below, marks)
    if len(breaks) and len(distinct) > bins:
        nearest = breaks[_nearest(below[breaks], marks)]
        after = np.where(np.abs(below[nearest] - marks) < 0.6 / bins, nearest, after)
        after = np.concatenate([after, breaks]) if len(breaks) <= bins else after
    after = np.unique(after)
    return column.floor((distinct[after] + distinct[after + 1]) / 2) + column.resolution / 2


def _nearest(ascending: Floats, marks: Floats) -> Ints:
    return np.searchsorted((ascending[:-1] + ascending[1:]) / 2, marks)
