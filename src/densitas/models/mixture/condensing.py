"""A mixture of many normals in one dimension, merged into a few that have the same mean and variance."""

import math

import numpy as np

from densitas.numerics.arrays import Floats
from densitas.numerics.jit import summing_jit
from densitas.numerics.scalar import largest, rough_exp

_PLACES = 6  # bands of the mean, each 0.8 of the whole mixture's sd wide
_NARROW, _WIDE = 0.2, 1.0  # shares of the whole mixture's variance, which cut each band in three
FEW = 3 * _PLACES
_FAINT = 1e-12


@summing_jit
def condense(logs: Floats, means: Floats, variances: Floats, by_sd: np.bool_, merged: Floats, work: Floats) -> float:
    """Fill `merged` with the weights, means and variances of `FEW` that each join components alike in place and width.

    The weights are exp(`logs`), times the sds if `by_sd`. Returns the log of what scales the merged ones.
    """
    count, weights, slots = len(logs), work[0], work[1]
    top, total, centre, spread = largest(logs), 1e-300, 0.0, 0.0
    for k in range(count):
        weights[k] = rough_exp(logs[k] - top) * (math.sqrt(variances[k]) if by_sd else 1.0)
        total += weights[k]
        centre += weights[k] * means[k]
    centre /= total
    for k in range(count):
        spread += weights[k] * (variances[k] + (means[k] - centre) ** 2)
    spread = spread / total + 1e-300
    bands = 1 / (0.8 * math.sqrt(spread))
    for k in range(count):
        band = (means[k] - centre) * bands + _PLACES / 2
        band = np.floor(band if band < _PLACES - 1.0 else _PLACES - 1.0) if band > 0 else 0.0
        own = 3 * band + (variances[k] > _NARROW * spread) + (variances[k] > _WIDE * spread)
        slots[k] = own if count > FEW else k
    for slot in range(FEW):
        merged[0, slot] = merged[1, slot] = merged[2, slot] = 0.0
    for k in range(count):
        if not weights[k] <= _FAINT * total:
            home, offset = np.uint32(slots[k]), means[k] - centre
            merged[0, home] += weights[k]
            merged[1, home] += weights[k] * offset
            merged[2, home] += weights[k] * (variances[k] + offset * offset)
    for slot in range(FEW):
        weight = merged[0, slot]
        offset = merged[1, slot] / weight if weight else 0.0
        variance = merged[2, slot] / weight - offset * offset if weight else spread
        merged[0, slot], merged[1, slot], merged[2, slot] = (
            weight / total,
            centre + offset,
            max(variance, 1e-14 * spread),
        )
    return top + math.log(total)
