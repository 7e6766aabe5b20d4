"""Inverting a matrix for each component of a mixture."""

import math

import numpy as np

from densitas.numerics.arrays import Floats
from densitas.numerics.jit import jit
from densitas.numerics.scalar import fast_log

_SMALL = 10  # a larger matrix has rows that are worth a vector of their own


@jit
def invert(matrices: Floats, start: int, stop: int, log_dets: Floats) -> None:
    """Invert positive definite matrices in place, and add their log-determinants (NaN if not) to `log_dets`.

    Matrix k is `matrices[start:stop, : stop - start, k]`: components come last, so that the loops vectorise.
    """
    size, count = stop - start, matrices.shape[2]
    if size > _SMALL:
        _invert_in_turn(matrices, start, size, log_dets)
        return
    for p in range(size):
        for k in range(count):
            pivot = matrices[start + p, p, k]
            log_dets[k] += fast_log(pivot) if 1e-300 < pivot < 1e300 else math.nan
            matrices[start + p, p, k] = 1 / pivot
        for b in range(size):
            if b != p:
                for k in range(count):
                    matrices[start + p, b, k] *= matrices[start + p, p, k]
        for a in range(start, stop):
            if a != start + p:
                for b in range(size):
                    if b != p:
                        for k in range(count):
                            matrices[a, b, k] -= matrices[a, p, k] * matrices[start + p, b, k]
                for k in range(count):
                    matrices[a, p, k] *= -matrices[start + p, p, k]


@jit
def inverses(covariances: Floats, ridge: Floats) -> tuple[Floats, Floats]:
    """The inverses of `covariances` plus a diagonal, as (column, place in block, component), and the log-dets."""
    count, blocks, size, _ = covariances.shape
    result, log_dets = np.empty((blocks * size, size, count)), np.zeros(count)
    for block in range(blocks):
        for a in range(size):
            for b in range(size):
                for k in range(count):
                    result[block * size + a, b, k] = covariances[k, block, a, b] + (a == b) * ridge[block * size + a]
        invert(result, block * size, (block + 1) * size, log_dets)
    return result, log_dets


@jit
def _invert_in_turn(matrices: Floats, start: int, size: int, log_dets: Floats) -> None:
    """Along each matrix's rows. One that equals the one before it, as under a tied covariance, is not done again."""
    last, inverse, pivots, log_det = np.zeros((size, size)), np.empty((size, size)), np.empty(size), math.nan
    for k in range(matrices.shape[2]):
        changes = 0
        for a in range(size):
            for b in range(size):
                changes += last[a, b] != matrices[start + a, b, k]
                last[a, b] = matrices[start + a, b, k]
        if changes or not k:
            log_det = 0.0
            for a in range(size):
                for b in range(size):
                    inverse[a, b] = last[a, b]
            for p in range(size):
                pivot, inverse[p, p] = inverse[p, p], 1.0
                log_det += fast_log(pivot) if 1e-300 < pivot < 1e300 else math.nan
                for b in range(size):
                    pivots[b] = inverse[p, b] / pivot
                for a in range(size):
                    factor, inverse[a, p] = inverse[a, p], 0.0
                    for b in range(size):
                        inverse[a, b] -= factor * pivots[b]
                for b in range(size):
                    inverse[p, b] = pivots[b]
        log_dets[k] += log_det
        for a in range(size):
            for b in range(size):
                matrices[start + a, b, k] = inverse[a, b]
