"""Many components' log-densities at points with gaps.

They are linear in a row's values and in the products of those, so rows with the same gaps take one matrix product.
"""

import numpy as np

from densitas.models.mixture.condensing import FEW
from densitas.models.mixture.sweeping import Precisions, sweep
from densitas.numerics.arrays import Bools, Floats, Ints
from densitas.numerics.distinct import row_groups
from densitas.numerics.jit import jit
from densitas.numerics.scalar import LOG_2PI
from densitas.numerics.threads import chunks

_MANY_ROWS = 100  # with the same gaps, which repay the inverses of their margins
_MOST_KEPT = 32  # patterns of gaps
_CACHED_VALUES = 2**16


class PointScorer:
    """Of components with the (component, number) `means`. A cell up to `widest` is a point; a wider one is missing."""

    def __init__(self, weights: Floats, means: Floats, covariances: Floats, widest: Floats) -> None:
        self._centre, self._widest = weights @ means, widest
        self._means, self._covariances = means - self._centre, covariances
        self._precisions = Precisions.of(weights, self._means, covariances)
        self._kept: dict[bytes, Floats] = {}

    @np.errstate(all="ignore")  # a wild value may overflow
    def add(self, rows: Ints, lower: Floats, upper: Floats, joint: Floats) -> None:
        """In some `rows`, add the log-probability of the (row, number) limits to the (row, component) `joint`."""
        widths = upper - lower
        is_point = widths <= self._widest
        points = np.where(is_point, (lower + upper) / 2 - self._centre, np.nan)
        log_cells = np.log(np.where(is_point & (widths > 0), widths, 1.0)).sum(1)
        is_left = np.ones(len(rows), bool)
        for group in (group for group in row_groups(is_point[rows]) if len(group) >= _MANY_ROWS):
            own, is_left[group] = rows[group], False
            values, coefficients = np.ones((is_point[own[0]].sum() + 1, len(own))), self._linear(is_point[own[0]])
            values[:-1] = points[own].T[is_point[own[0]]]
            terms = np.concatenate([*(values[a] * values[a:] for a in range(len(values))), log_cells[None, own]])
            for part in chunks(len(own), _CACHED_VALUES // joint.shape[1] + 1):
                _add_rows(own[part], terms[:, part].T @ coefficients, joint)
        if len(rest := rows[is_left]):
            joint[rest] += log_cells[rest, None]
            nowhere = np.full(points.shape, -1)
            sweep(rest, points, points, nowhere, joint, np.empty((0, 3, FEW)), np.empty(0), *self._precisions)

    def _linear(self, is_known: Bools) -> Floats:
        if (coefficients := self._kept.get(is_known.tobytes())) is None:
            coefficients = self._coefficients(is_known)
            if len(self._kept) < _MOST_KEPT:
                self._kept[is_known.tobytes()] = coefficients
        return coefficients

    def _coefficients(self, is_known: Bools) -> Floats:
        """Of the upper triangle of the products of the known values and a 1, and last of the cells' log-volume."""
        means, covariances = self._means[:, is_known], self._covariances[:, is_known][:, :, is_known]
        count, size = means.shape
        offsets = np.concatenate([np.broadcast_to(np.eye(size), covariances.shape), -means[:, :, None]], axis=2)
        forms = offsets.swapaxes(1, 2) @ np.linalg.solve(covariances, offsets)
        forms[:, -1, -1] += np.linalg.slogdet(covariances)[1] + size * LOG_2PI
        first, second = np.triu_indices(size + 1)
        return np.vstack([(forms[:, first, second] * np.where(first == second, -0.5, -1.0)).T, np.ones(count)])


@jit
def _add_rows(rows: Ints, terms: Floats, joint: Floats) -> None:
    for place, i in enumerate(rows):
        for k in range(joint.shape[1]):
            joint[i, k] += terms[place, k]
