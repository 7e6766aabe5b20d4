"""The pairwise moments of features, over the rows in which both are known. Those of batches add up."""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from densitas.models.calibration.law import Features
from densitas.models.explained.factor import Completions
from densitas.numerics.arrays import Bools, Floats, Ints
from densitas.numerics.jit import jit
from densitas.numerics.threads import chunks, parallel_map

_CHUNK_ROWS = 8192


@dataclass(frozen=True, eq=False)
class PairMoments:
    """Weighted sums: of each product of two features, of its square, of the rows that hold both, and in each bin.

    `weight` and `squared_weight` are over all rows.
    """

    products: Floats
    squares: Floats
    pair_weights: Floats
    bin_weights: Floats
    weight: float
    squared_weight: float

    @classmethod
    def of(cls, features: Features, bins: Ints, weights: Floats, with_squares: bool = True) -> PairMoments:
        """A bin of -1 is a missing value."""
        owners = np.repeat(np.arange(len(features.starts)), np.diff(features.starts, prepend=0))
        scale = weights.mean() or 1.0

        def of_part(rows: slice) -> PairMoments:
            own, shares = np.ascontiguousarray(bins[:, rows]), weights[rows]
            roots = np.sqrt(shares / scale).astype(np.float32)[:, None]
            values = features.values(own, np.float32)
            weighted = values * roots
            pair_weights = np.full((len(own) + 1,) * 2, shares.sum())
            if own.min() < 0:
                is_known = np.vstack([np.ones(own.shape[1]), own >= 0])
                pair_weights = is_known * shares @ is_known.T
            counts = bin_weights(own, np.array(shares), features.bin_starts[-1])
            products = scale * (weighted.T @ weighted).astype(float)
            squares = (
                scale * (np.multiply(values, weighted, out=values).T @ values).astype(float)
                if with_squares
                else products
            )
            totals = float(shares.sum()), float(shares @ shares)
            return cls(products, squares, pair_weights[np.ix_(owners, owners)], counts, *totals)

        return reduce(cls.merge, parallel_map(of_part, chunks(len(weights), _CHUNK_ROWS)))

    def merge(self, other: PairMoments) -> PairMoments:
        return PairMoments(
            *(ours + theirs for ours, theirs in zip(vars(self).values(), vars(other).values(), strict=True))
        )

    @property
    def means(self) -> Floats:
        return self.products / np.maximum(self.pair_weights, 1e-300)

    @property
    def variances(self) -> Floats:
        """Of each product, in one row."""
        return np.maximum(self.squares / np.maximum(self.pair_weights, 1e-300) - self.means**2, 0)

    @property
    def known_shares(self) -> Floats:
        return self.pair_weights / self.weight

    def bin_shares(self, features: Features) -> Floats:
        totals = np.add.reduceat(self.bin_weights, features.bin_starts[:-1])
        return self.bin_weights / np.repeat(np.maximum(totals, 1e-300), np.diff(features.bin_starts))

    def subset(self, features: Features, is_kept: Bools) -> PairMoments:
        has_any = np.add.reduceat(is_kept, features.starts[:-1]) > 0
        kept = np.ix_(is_kept, is_kept)
        bins = self.bin_weights[np.repeat(has_any, np.diff(features.bin_starts))]
        return replace(
            self,
            products=self.products[kept],
            squares=self.squares[kept],
            pair_weights=self.pair_weights[kept],
            bin_weights=bins,
        )


@jit
def bin_weights(bins: Ints, weights: Floats, size: int) -> Floats:
    """The weight in each bin, from the (column, row) `bins`, of which -1 is none."""
    sums = np.zeros(size + 1)
    for i in range(len(weights)):
        for column in range(len(bins)):
            sums[np.uint32(bins[column, i] + 1)] += weights[i]
    return sums[1:]


def recorded_bins(features: Features, rows: Completions, indicators: dict[int, int]) -> Ints:
    """The bins, with -1 for a value that applies but is missing: as NaN, or by its column in `indicators`."""
    bins = features.bins(rows)
    for own, j in zip(bins, features.columns, strict=True):
        is_missing = rows.matrix[:, indicators[j]] == 1 if j in indicators else np.isnan(rows.matrix[:, j])
        if is_missing.any():
            own[is_missing & ~rows.schema.is_inapplicable(j, rows.matrix)] = -1
    return bins
