"""Many components' log-densities at points with gaps.

They are linear in a row's values and in the products of those, so rows with the same gaps take one matrix product.
"""

from dataclasses import dataclass, field

import numpy as np

from densitas.models.mixture.condensing import FEW
from densitas.models.mixture.sweeping import Precisions, sweep
from densitas.numerics.arrays import Bools, Floats, Ints
from densitas.numerics.distinct import row_groups
from densitas.numerics.jit import jit
from densitas.numerics.scalar import LOG_2PI
from densitas.numerics.threads import chunks

_MANY_ROWS = 100  # with the same gaps, which repay the inverses of their margins
_MOST_KEPT, _MOST_KEPT_VALUES = 32, 2**21  # patterns of gaps, and their coefficients
_CACHED_VALUES = 2**16


@dataclass(frozen=True, eq=False)
class PointScorer:
    """Of components with the (component, number) `means`. A cell up to `widest` is a point; a wider one is missing."""

    centre: Floats
    means: Floats
    covariances: Floats
    widest: Floats
    precisions: Precisions
    _kept: dict[bytes, Floats] = field(default_factory=dict)

    @np.errstate(all="ignore")  # a wild value may overflow
    def add(self, rows: Ints, lower: Floats, upper: Floats, joint: Floats) -> None:
        """In some `rows`, add the log-probability of the (row, number) limits to the (row, component) `joint`."""
        widths = upper - lower
        is_point = widths <= self.widest
        points = np.where(is_point, (lower + upper) / 2, np.nan)
        log_cells = np.log(np.where(is_point & (widths > 0), widths, 1.0)).sum(1)
        is_left = np.ones(len(rows), bool)
        for group in (group for group in row_groups(is_point[rows]) if len(group) >= _MANY_ROWS):
            own, is_known, is_left[group] = rows[group], is_point[rows[group[0]]], False
            values, coefficients = np.ones((len(own), is_known.sum() + 1)), self._linear(is_known)
            values[:, :-1] = (points[own] - self.centre)[:, is_known]
            for part in chunks(len(own), max(_CACHED_VALUES // max(coefficients.shape), _MANY_ROWS)):
                _add_rows(own[part], _products(values[part]) @ coefficients, log_cells, joint)
        if len(rest := rows[is_left]):
            joint[rest] += log_cells[rest, None]
            nowhere = np.full(points.shape, -1)
            sweep(rest, points, points, nowhere, joint, np.empty((0, 3, FEW)), np.empty(0), *self.precisions)

    def _linear(self, is_known: Bools) -> Floats:
        if (coefficients := self._kept.get(is_known.tobytes())) is None:
            parts = chunks(len(self.means), _CACHED_VALUES // self.covariances[0].size + 1)
            coefficients = np.hstack([self._coefficients(is_known, part) for part in parts])
            if len(self._kept) < min(_MOST_KEPT, _MOST_KEPT_VALUES / coefficients.size):
                self._kept[is_known.tobytes()] = coefficients
        return coefficients

    def _coefficients(self, is_known: Bools, components: slice) -> Floats:
        """Of the `_products` of the known values and a 1, in some components."""
        means = (self.means[components] - self.centre)[:, is_known]
        covariances, size = self.covariances[components][:, is_known][:, :, is_known], means.shape[1]
        offsets = np.concatenate([np.broadcast_to(np.eye(size), covariances.shape), -means[:, :, None]], axis=2)
        forms = offsets.swapaxes(1, 2) @ np.linalg.solve(covariances, offsets)
        forms[:, -1, -1] += np.linalg.slogdet(covariances)[1] + size * LOG_2PI
        first, second = np.tril_indices(size + 1)
        return (forms[:, first, second] * np.where(first == second, -0.5, -1.0)).T


@jit
def _products(values: Floats) -> Floats:
    """Each row's products of two of its values: the lower triangle, row by row."""
    size = values.shape[1]
    products = np.empty((len(values), size * (size + 1) // 2))
    for i in range(len(values)):
        for a in range(size):
            for b in range(a + 1):
                products[i, np.uint32(a * (a + 1) // 2 + b)] = values[i, a] * values[i, b]
    return products


@jit
def _add_rows(rows: Ints, terms: Floats, constants: Floats, joint: Floats) -> None:
    for place, i in enumerate(rows):
        for k in range(joint.shape[1]):
            joint[i, k] += terms[place, k] + constants[i]
