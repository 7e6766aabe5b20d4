"""A table as labels alone: each number becomes a bin of about equal mass that splits no heap."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from densitas.distributions.binned import Binned
from densitas.distributions.law import Law
from densitas.distributions.warp import Warp, Warped
from densitas.learning.warps import Shape, shapes_of
from densitas.numerics.arrays import Floats, Ints, distinct_rows
from densitas.table.columns import Number
from densitas.table.training import Sample


@dataclass(frozen=True, eq=False)
class BinnedRows:
    """Distinct rows of codes, with -1 for a gap.

    Attributes
    ----------
    shares
        For each column, the smoothed share of each code.
    ordered
        For each column, whether neighbouring codes are alike.
    """

    codes: Ints
    weights: Floats
    shares: Sequence[Floats]
    ordered: Sequence[bool]
    warps: dict[int, Warp]
    edges: dict[int, Floats]

    @classmethod
    def of(cls, sample: Sample, bins: int) -> "BinnedRows":
        return sample.once(("bins", bins), lambda: _binned(sample, bins))

    def law(self, of_codes: Law) -> Law:
        """The law of the table, given that of its codes."""
        if not self.warps:
            return of_codes
        places = tuple(self.warps)
        return Warped(Binned(of_codes, places, tuple(self.edges.values())), places, tuple(self.warps.values()))


def _binned(sample: Sample, bins: int) -> BinnedRows:
    codes, edges, shares = np.nan_to_num(sample.matrix, nan=-1).clip(-1, 2**30).astype(np.int32), {}, []
    shapes = shapes_of(sample)
    for j, column in enumerate(sample.schema):
        known = ~np.isnan(sample.matrix[:, j])
        if isinstance(column, Number):
            cuts = _cuts(column, shapes[j], sample.matrix[known, j], sample.weights[known], bins)
            codes[:, j] = np.where(known, np.searchsorted(cuts, sample.matrix[:, j]), -1)
            edges[j] = np.concatenate([[-np.inf], shapes[j].warp.forward(cuts), [np.inf]])
            shares.append(np.diff(ndtr(edges[j])))
        else:
            counts = 0.5 + np.bincount(codes[known, j], sample.weights[known], len(column.labels))
            shares.append(counts / counts.sum())
    first, weights = distinct_rows(codes, sample.weights)
    ordered = [column.kind != "categorical" for column in sample.schema]
    warps = {j: shape.warp for j, shape in shapes.items()}
    return BinnedRows(codes[first], weights, shares, ordered, warps, edges)


def _cuts(column: Number, shape: Shape, values: Floats, weights: Floats, bins: int) -> Floats:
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
