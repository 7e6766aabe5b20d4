"""Every number of a row given all of its others, from one pass over each component's precision matrix.

Narrow cells count as points. The sweep operator (Goodnight, 1979) integrates out the rest, and wide cells then come
back one at a time, as in `gaussian.absorb`. Components lie along the last axis, so every loop over them vectorises.
"""

import math
from typing import NamedTuple

import numpy as np

from densitas.models.mixture.condensing import FEW, condense
from densitas.numerics.arrays import Floats, Ints, aligned
from densitas.numerics.gaussian import observe
from densitas.numerics.jit import jit
from densitas.numerics.scalar import LOG_2PI, fast_log

_NARROW = 1.5  # sds of the tightest components, within which a cell adds a fifth to their variance


class Precisions(NamedTuple):
    """The (number, component) `means`, and the `matrices` likewise. A cell up to `widest` counts as a point."""

    means: Floats
    matrices: Floats
    log_constants: Floats
    widest: Floats

    @classmethod
    def of(cls, weights: Floats, means: Floats, covariances: Floats) -> "Precisions":
        matrices = np.linalg.inv(covariances)
        log_constants = -0.5 * (np.linalg.slogdet(covariances)[1] + means.shape[1] * LOG_2PI)
        widest = _NARROW * np.einsum("k,kii->i", weights, matrices) ** -0.5
        return cls(means.T.copy(), aligned(matrices.transpose(1, 2, 0)), log_constants, widest)


@jit
def sweep(
    lower: Floats,
    upper: Floats,
    places: Ints,
    joint: Floats,
    means: Floats,
    matrices: Floats,
    log_constants: Floats,
    widest: Floats,
) -> tuple[Floats, Floats]:
    """Add the log-probability of the (row, number) limits to the (row, component) `joint`.

    Each value whose entry of `places` is not -1 gets that place in the results: its law given the rest of its row, as
    `condense` gives it, and the log of what scales its weights.
    """
    size, count = means.shape
    laws, log_scales = np.empty((places.max() + 1, 3, FEW)), np.empty(places.max() + 1)
    # The swept numbers come first in `order`. `strip` has their rows of the matrix, and last the score.
    order, strip, spare = (
        np.zeros(size + 3, np.int64),
        np.empty((size + 1, size, count)),
        np.empty((size + 1, size, count)),
    )
    offsets, diagonal, work = np.zeros((size + 3, count)), np.empty((size, count)), np.empty((6, count))
    total, centres, variances = np.empty(count), np.empty(count), np.empty(count)
    for i in range(len(lower)):
        swept, last, log_widths, own = 0, size, 0.0, joint[i]
        for j in range(size):
            width = upper[i, j] - lower[i, j]
            if width <= widest[j]:
                last -= 1
                order[last], log_widths = j, log_widths + (math.log(width) if width > 0 else 0.0)
                for k in range(count):
                    offsets[last, k] = lower[i, j] + width / 2 - means[j, k]
            else:
                order[swept], swept = j, swept + 1
        for k in range(count):
            own[k] += log_constants[k] + log_widths
        if not swept and places[i].max() < 0:
            _subtract_distances(matrices, order, offsets, own, work[0])
            continue
        _integrate_out(matrices, order, swept, offsets, strip, diagonal, own, work)
        for skipped in range(swept + 1):  # each wide cell that is wanted is left out once, and last none is
            is_last = skipped == swept
            if not is_last and (places[i, order[skipped]] < 0 or math.isnan(lower[i, order[skipped]])):
                continue
            state, width, logs = (strip, size, own) if is_last else (spare, swept, total)
            if not is_last:
                for k in range(count):
                    total[k] = own[k]
                for a in range(swept + 1):
                    for b in range(swept):
                        for k in range(count):
                            spare[a, b, k] = strip[a, b, k]
            for a in range(swept):
                j = order[a]
                if a != skipped and not math.isnan(lower[i, j]):
                    _absorb(lower[i, j], upper[i, j], means[j], a, swept, width, state, diagonal, logs, work)
            for a in range(0 if is_last else skipped, swept if is_last else skipped + 1):
                j = order[a]
                if places[i, j] >= 0 and is_last == math.isnan(lower[i, j]):
                    for k in range(count):
                        centres[k], variances[k] = means[j, k] - state[swept, a, k], -state[a, a, k]
                    log_scales[places[i, j]] = condense(logs, centres, variances, False, laws[places[i, j]], work)
        for a in range(swept, size):
            j, place = order[a], places[i, order[a]]
            if place >= 0:
                cell = upper[i, j] - lower[i, j]
                for k in range(count):
                    variances[k] = 1 / diagonal[a, k]
                    centres[k] = lower[i, j] + cell / 2 - strip[swept, a, k] * variances[k]
                    total[k] = own[k] + 0.5 * strip[swept, a, k] ** 2 * variances[k]
                log_scales[place] = condense(total, centres, variances, True, laws[place], work) + 0.5 * LOG_2PI
                log_scales[place] -= math.log(cell) if cell > 0 else 0.0
    return laws, log_scales


@jit
def _add_products(matrices: Floats, j: int, order: Ints, first: int, offsets: Floats, sums: Floats) -> None:
    """Of row j of the matrices and the `offsets` from `first` on. Four at a time spare loads and stores."""
    for b in range(first, len(matrices), 4):  # past the end, offsets are 0
        one, two, three, four = order[b], order[b + 1], order[b + 2], order[b + 3]
        for k in range(len(sums)):
            near = matrices[j, one, k] * offsets[b, k] + matrices[j, two, k] * offsets[b + 1, k]
            sums[k] += near + (matrices[j, three, k] * offsets[b + 2, k] + matrices[j, four, k] * offsets[b + 3, k])


@jit
def _subtract_distances(matrices: Floats, order: Ints, offsets: Floats, total: Floats, sums: Floats) -> None:
    """Half the squared Mahalanobis distance, which takes only half of each matrix."""
    for a in range(len(matrices)):
        j = order[a]
        for k in range(len(sums)):
            sums[k] = 0.5 * matrices[j, j, k] * offsets[a, k]
        _add_products(matrices, j, order, a + 1, offsets, sums)
        for k in range(len(sums)):
            total[k] -= sums[k] * offsets[a, k]


@jit
def _integrate_out(
    matrices: Floats,
    order: Ints,
    swept: int,
    offsets: Floats,
    strip: Floats,
    diagonal: Floats,
    total: Floats,
    work: Floats,
) -> None:
    """Sweep the first numbers of `order`, given the others' `offsets` from their means.

    Among the swept, `strip` is left with minus their covariance, and in its row `swept` minus the shift of their means.
    The others get minus the slope of their log-density there, and their precision in `diagonal`.
    """
    size, count = diagonal.shape
    for a in range(size):
        j = order[a]
        for k in range(count):
            strip[swept, a, k], diagonal[a, k] = 0.0, matrices[j, j, k]
        _add_products(matrices, j, order, swept, offsets, strip[swept, a])
        for k in range(count if a >= swept else 0):
            total[k] -= 0.5 * strip[swept, a, k] * offsets[a, k]
        for b in range(size if a < swept else 0):
            other = order[b]
            for k in range(count):
                strip[a, b, k] = matrices[j, other, k]
    inverse, gain = work[0], work[1]
    for s in range(swept):
        for k in range(count):
            inverse[k] = 1 / strip[s, s, k]
            total[k] += 0.5 * (strip[swept, s, k] ** 2 * inverse[k] + LOG_2PI + fast_log(inverse[k]))
        for a in range(swept + 1):
            if a != s:
                for k in range(count):
                    gain[k] = strip[a, s, k] * inverse[k]
                for b in range(size):
                    for k in range(count):
                        strip[a, b, k] -= gain[k] * strip[s, b, k]
                for k in range(count):
                    strip[a, s, k] = gain[k]
        for b in range(size):
            for k in range(count):
                diagonal[b, k] -= strip[s, b, k] ** 2 * inverse[k]
                strip[s, b, k] *= inverse[k]
        for k in range(count):
            strip[s, s, k] = -inverse[k]


@jit
def _absorb(
    low: float,
    high: float,
    means: Floats,
    s: int,
    swept: int,
    width: int,
    strip: Floats,
    diagonal: Floats,
    total: Floats,
    work: Floats,
) -> None:
    """Take in the cell of the swept number `s`, in the first `width` columns of `strip`."""
    lower, upper, centres, variances, pull, shrink = work[0], work[1], work[2], work[3], work[4], work[5]
    for k in range(len(means)):
        lower[k], upper[k], centres[k], variances[k] = low, high, means[k] - strip[swept, s, k], -strip[s, s, k]
    observe(lower, upper, centres, variances, total, pull, shrink)
    for a in range(swept + 1):
        if a != s:
            for k in range(len(means)):
                centres[k] = pull[k] if a == swept else strip[s, a, k] * shrink[k]
            for b in range(width):
                for k in range(len(means)):
                    strip[a, b, k] += centres[k] * strip[s, b, k]
    for b in range(swept, width):
        for k in range(len(means)):
            diagonal[b, k] += strip[s, b, k] ** 2 * shrink[k]
