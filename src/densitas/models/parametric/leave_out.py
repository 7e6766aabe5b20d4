"""The statistics of all folds but one, for every fold at once. They are merged, never subtracted."""

import math

import numpy as np

from densitas.numerics.arrays import Floats, Ints
from densitas.numerics.jit import inline, jit
from densitas.numerics.moments import Moments


def other_moments(rows: Floats, weights: Floats, folds: Ints) -> Moments:
    """For each fold, numbered from 0, the moments of the rows in the others."""
    order, size, count = np.argsort(folds, kind="stable"), rows.shape[1], int(folds.max()) + 1
    others = Moments(np.zeros(count), np.zeros((count, size)), np.zeros((count, size, size)))
    origin = np.median(rows[:: 1 + len(rows) // 32], axis=0)  # running means lose digits to a large offset
    for way in (order, order[::-1]):
        _merge_earlier(np.ascontiguousarray(rows[way] - origin), weights[way], folds[way].astype(np.int64), *others)
    return others._replace(mean=others.mean + origin)


@jit
def _merge_earlier(rows: Floats, weights: Floats, folds: Ints, weight: Floats, mean: Floats, scatter: Floats) -> None:
    """Merge into each fold's moments those of all the rows that come before it."""
    size = rows.shape[1]
    seen, centre, spread, step = 0.0, np.zeros(size), np.zeros((size, size)), np.empty(size)
    for i, k in enumerate(folds):
        if seen > 0 and k != folds[i - 1]:
            weight[k] = _merge(weight[k], mean[k], scatter[k], seen, centre, step)
            for a in range(size):
                for b in range(size):
                    scatter[k, a, b] += spread[a, b]
        if weights[i] > 0:
            seen = _merge(seen, centre, spread, weights[i], rows[i], step)


@inline
def _merge(weight: float, mean: Floats, scatter: Floats, added: float, at: Floats, step: Floats) -> float:
    share = added / (weight + added)
    for a in range(len(mean)):
        step[a] = at[a] - mean[a]
        mean[a] += share * step[a]
    for a in range(len(mean)):
        for b in range(len(mean)):
            scatter[a, b] += weight * share * step[a] * step[b]
    return weight + added


@jit
def fold_distances(rows: Floats, folds: Ints, means: Floats, matrices: Floats, least: float) -> tuple[Floats, Floats]:
    """Each row's squared Mahalanobis distance under its fold's matrix, and the log-determinant of that matrix.

    The matrices are overwritten by their Cholesky factors. A pivot below `least` of its diagonal gives NaN.
    """
    size = rows.shape[1]
    log_dets, distances, solved = np.zeros(len(means)), np.zeros(len(rows)), np.empty(size)
    for k in range(len(means)):
        for a in range(size):
            for b in range(a + 1):
                rest = matrices[k, a, b]
                for c in range(b):
                    rest -= matrices[k, a, c] * matrices[k, b, c]
                if b < a:
                    matrices[k, a, b] = rest / matrices[k, b, b]
                else:
                    matrices[k, a, a] = math.sqrt(rest) if rest > least * matrices[k, a, a] else math.nan
                    log_dets[k] += 2 * math.log(matrices[k, a, a])
    for i, k in enumerate(folds):
        for a in range(size):
            rest = rows[i, a] - means[k, a]
            for c in range(a):
                rest -= matrices[k, a, c] * solved[c]
            solved[a] = rest / matrices[k, a, a]
            distances[i] += solved[a] * solved[a]
    return distances, log_dets
