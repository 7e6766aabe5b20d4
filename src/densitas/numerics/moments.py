"""Weighted, centred statistics that merge exactly."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from densitas.numerics.arrays import Floats
from densitas.numerics.threads import chunks, parallel_map, serial_blas

_CHUNK_CELLS = 65_536  # keeps the temporary arrays in the cache


class Moments(NamedTuple):
    """The weight, mean and scatter (the weighted sum of centred outer products) of some rows.

    Leading axes, if any, stack several summaries: shapes are (...), (..., d) and (..., d, d). There is no
    subtraction, because taking a part away cancels badly when that part held an outlier: merge the rest instead.
    """

    weight: Floats
    mean: Floats
    scatter: Floats

    @classmethod
    def of(cls, rows: Floats, weights: Floats | None = None) -> Moments:
        weights = np.ones(len(rows)) if weights is None else weights
        if len(rows) > (size := max(_CHUNK_CELLS // max(rows.shape[1], 1), 8 * rows.shape[1])):
            with serial_blas:
                parts = parallel_map(lambda part: cls.of(rows[part], weights[part]), chunks(len(rows), size))
            return reduce(cls.merge, parts)
        total = np.asarray(weights.sum())
        shares = weights / (total or 1.0)
        mean = shares @ rows
        mean = mean + shares @ (rows - mean)  # a second pass recovers the digits that a large offset took
        centred = rows - mean
        return cls(total, mean, (centred.T * weights) @ centred)

    def merge(self, other: Moments) -> Moments:
        """The summary of both sets of rows (Chan, Golub and LeVeque's update)."""
        weight = self.weight + other.weight
        share = other.weight / np.where(weight > 0, weight, 1.0)
        step = other.mean - self.mean
        between = (self.weight * share)[..., None, None] * step[..., :, None] * step[..., None, :]
        return Moments(weight, self.mean + share[..., None] * step, self.scatter + other.scatter + between)

    @property
    def covariance(self) -> Floats:
        """The maximum-likelihood covariance."""
        return self.scatter / self.weight[..., None, None]
