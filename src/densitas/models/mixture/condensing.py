"""A mixture of many normals in one dimension, merged into a few that have the same mean and variance."""

import math

import numpy as np

from densitas.numerics.arrays import Floats
from densitas.numerics.jit import summing_jit
from densitas.numerics.scalar import rough_exp

_PLACES = 6  # bands of the mean, each 0.8 of the whole mixture's sd wide
_NARROW, _WIDE = 0.2, 1.0  # shares of the whole mixture's variance, which cut each band in three
FEW = 3 * _PLACES


@summing_jit
def condensed(log_weights: Floats, means: Floats, variances: Floats) -> tuple[Floats, Floats, Floats]:
    """For each row's (component, row) parameters, `FEW` that each merge components alike in place and width."""
    count, rows = means.shape
    top, total, centre, spread = np.full(rows, -1e300), np.zeros(rows), np.zeros(rows), np.zeros(rows)
    weights, sums = np.empty((count, rows)), np.zeros((3, FEW, rows))
    for k in range(count):
        for i in range(rows):
            top[i] = log_weights[k, i] if log_weights[k, i] > top[i] else top[i]
    for k in range(count):
        for i in range(rows):
            weights[k, i] = rough_exp(log_weights[k, i] - top[i])
            total[i] += weights[k, i]
            centre[i] += weights[k, i] * means[k, i]
    centre /= total + 1e-300
    for k in range(count):
        for i in range(rows):
            spread[i] += weights[k, i] * (variances[k, i] + (means[k, i] - centre[i]) ** 2)
    spread = spread / (total + 1e-300) + 1e-300
    bands = 1 / (0.8 * np.sqrt(spread))
    for k in range(count):
        for i in range(rows):
            if weights[k, i] > 1e-12:
                offset, variance = means[k, i] - centre[i], variances[k, i]
                slot = 3 * int(min(max(offset * bands[i] + _PLACES / 2, 0.0), _PLACES - 1.0))
                slot += (variance > _NARROW * spread[i]) + (variance > _WIDE * spread[i])
                sums[0, slot, i] += weights[k, i]
                sums[1, slot, i] += weights[k, i] * offset
                sums[2, slot, i] += weights[k, i] * (variance + offset * offset)
    for slot in range(FEW):
        for i in range(rows):
            weight = sums[0, slot, i]
            offset = sums[1, slot, i] / weight if weight else 0.0
            variance = sums[2, slot, i] / weight - offset * offset if weight else spread[i]
            sums[0, slot, i] = top[i] + math.log(weight)
            sums[1, slot, i], sums[2, slot, i] = centre[i] + offset, max(variance, 1e-14 * spread[i])
    return sums[0], sums[1], sums[2]
