"""Every number of a row given all of its others, from one pass over each component's precision matrix.

Narrow cells count as points. The sweep operator (Goodnight, 1979) integrates out the rest, and wide cells then come
back one at a time, as in `gaussian.absorb`. Components lie along the last axis, so every loop over them vectorises.
"""

import math
from typing import NamedTuple

import numpy as np

from densitas.models.mixture.condensing import condense
from densitas.numerics.arrays import Floats, Ints, aligned
from densitas.numerics.gaussian import observe
from densitas.numerics.jit import jit
from densitas.numerics.scalar import LOG_2PI, fast_log

_NARROW, _NEARLY_NARROW = 0.8, 1.5  # sds of the tightest components; such cells add 5% and 19% to their variance
_FEW_NUMBERS, _MANY_NUMBERS = 6, 12  # with many, the second will do, since each wide cell costs their square


class Precisions(NamedTuple):
    """The (number, component) `means`, and likewise the `covariances` and their inverse `matrices`.

    A cell up to `widest` counts as a point.
    """

    means: Floats
    covariances: Floats
    matrices: Floats
    log_constants: Floats
    widest: Floats

    @classmethod
    def of(cls, weights: Floats, means: Floats, covariances: Floats) -> Precisions:
        matrices = np.linalg.inv(covariances)
        log_constants = -0.5 * (np.linalg.slogdet(covariances)[1] + means.shape[1] * LOG_2PI)
        narrow = _NEARLY_NARROW if means.shape[1] > _MANY_NUMBERS else _NARROW
        widest = narrow * np.einsum("k,kii->i", weights, matrices) ** -0.5
        return cls(
            means.T.copy(),
            covariances.transpose(1, 2, 0).copy(),
            aligned(matrices.transpose(1, 2, 0)),
            log_constants,
            widest,
        )


@jit
def sweep(
    rows: Ints,
    lower: Floats,
    upper: Floats,
    places: Ints,
    joint: Floats,
    laws: Floats,
    log_scales: Floats,
    means: Floats,
    covariances: Floats,
    matrices: Floats,
    log_constants: Floats,
    widest: Floats,
) -> None:
    """In some `rows`, add the log-probability of the (row, number) limits to the (row, component) `joint`.

    Each value whose entry of `places` is not -1 gets that place in `laws`, for its law given the rest of its row as
    `condense` gives it, and in `log_scales`, for the log of what scales its weights.
    """
    size, count = means.shape
    order = np.empty(size, np.int64)
    strip, spare = np.empty((size + 1, size, count)), np.empty((size + 1, size, count))
    offsets, diagonal, work = np.empty((size, count)), np.empty((size, count)), np.empty((6, count))
    total, centres, variances = np.empty(count), np.empty(count), np.empty(count)
    no_points = np.full(size, -1.0)
    for i in rows:
        dropped, swept, width, log_widths = _arrange(lower[i], upper[i], places[i], widest, order)
        own = joint[i]
        # Doing without points is shorter where most numbers are swept. Among few, it is truer to a wide cell.
        is_few = size - dropped <= _FEW_NUMBERS
        if (2 * swept > size and (width == swept or is_few)) or (is_few and dropped < swept < width):
            dropped, swept, width, _ = _arrange(lower[i], upper[i], places[i], no_points, order)
            _start_swept(covariances, order, dropped, strip)
        else:
            for k in range(count):
                own[k] += log_constants[k] + log_widths
            for a in range(swept, size):
                j, middle = order[a], (lower[i, order[a]] + upper[i, order[a]]) / 2
                for k in range(count):
                    offsets[a, k] = middle - means[j, k]
            _start(matrices, order, swept, width, offsets, strip, diagonal, own)
            _integrate_out(dropped, swept, width, strip, diagonal, own, work)
        for s in range(dropped, swept):
            j, state, logs = order[s], strip, own
            is_missing = math.isnan(lower[i, j])
            if places[i, j] >= 0:
                if not is_missing:  # in a copy, the later cells come back without this one
                    state, logs = spare, total
                    _copy_from(s, swept, strip, spare, own, total)
                    for t in range(s + 1, swept):
                        cell = lower[i, order[t]], upper[i, order[t]]
                        _absorb(cell, means[order[t]], t, s, swept, swept, spare, diagonal, total, work)
                for k in range(count):
                    centres[k], variances[k] = means[j, k] - state[swept, s, k], -state[s, s, k]
                log_scales[places[i, j]] = condense(logs, centres, variances, np.False_, laws[places[i, j]], work)
            _absorb((lower[i, j], upper[i, j]), means[j], s, s, swept, width, strip, diagonal, own, work)
        for a in range(swept, width):
            j, place = order[a], places[i, order[a]]
            if place >= 0:
                step = upper[i, j] - lower[i, j]
                for k in range(count):
                    variances[k] = 1 / diagonal[a, k]
                    centres[k] = lower[i, j] + step / 2 - strip[swept, a, k] * variances[k]
                    total[k] = own[k] + 0.5 * strip[swept, a, k] ** 2 * variances[k]
                log_scales[place] = condense(total, centres, variances, np.True_, laws[place], work) + 0.5 * LOG_2PI
                log_scales[place] -= math.log(step) if step > 0 else 0.0


@jit
def _arrange(lower: Floats, upper: Floats, places: Ints, widest: Floats, order: Ints) -> tuple[int, int, int, float]:
    """Order a row's numbers: unwanted missing ones; wide cells; wanted missing ones; wanted points; other points.

    Returns where the first, third and fourth groups end, and the log of the product of the points' cells.
    """
    done, dropped, swept, width, log_widths = 0, 0, 0, 0, 0.0
    for group in range(5):
        for j in range(len(lower)):
            cell, is_wanted = upper[j] - lower[j], places[j] >= 0
            if group == (4 - is_wanted if cell <= widest[j] else 2 * is_wanted if math.isnan(lower[j]) else 1):
                order[done], done = j, done + 1
                log_widths += math.log(cell) if group > 2 and cell > 0 else 0.0
        dropped, swept, width = (
            (done if group == 0 else dropped),
            (done if group == 2 else swept),
            (done if group == 3 else width),
        )
    return dropped, swept, width, log_widths


@jit
def _add_products(matrices: Floats, j: int, order: Ints, first: int, end: int, offsets: Floats, sums: Floats) -> None:
    """Of row j of the matrices and the `offsets` from `first` to `end`. Four at a time spare loads and stores."""
    b = first
    while b + 4 <= end:
        one, two, three, four = order[b], order[b + 1], order[b + 2], order[b + 3]
        for k in range(len(sums)):
            near = matrices[j, one, k] * offsets[b, k] + matrices[j, two, k] * offsets[b + 1, k]
            sums[k] += near + (matrices[j, three, k] * offsets[b + 2, k] + matrices[j, four, k] * offsets[b + 3, k])
        b += 4
    for rest in range(b, end):
        other = order[rest]
        for k in range(len(sums)):
            sums[k] += matrices[j, other, k] * offsets[rest, k]


@jit
def _start(
    matrices: Floats,
    order: Ints,
    swept: int,
    width: int,
    offsets: Floats,
    strip: Floats,
    diagonal: Floats,
    total: Floats,
) -> None:
    """Score the points by their `offsets` from the means, with the swept numbers at theirs.

    `strip` gets the swept rows of the matrix, from the diagonal up to `width`, and in its row `swept` minus the slopes
    of the log-density.
    """
    size, count = diagonal.shape
    for a in range(size):
        j, slopes = order[a], strip[swept, a]
        for k in range(count):
            diagonal[a, k] = matrices[j, j, k]
            slopes[k] = 0.5 * diagonal[a, k] * offsets[a, k] if a >= swept else 0.0
        _add_products(matrices, j, order, max(a + 1, swept), size, offsets, slopes)
        for k in range(count if a >= swept else 0):  # half of the matrix will do for the distance
            total[k] -= slopes[k] * offsets[a, k]
        if swept <= a < width:
            for k in range(count):
                slopes[k] += 0.5 * diagonal[a, k] * offsets[a, k]
            _add_products(matrices, j, order, swept, a, offsets, slopes)
        for b in range(a, width if a < swept else 0):
            other = order[b]
            for k in range(count):
                strip[a, b, k] = matrices[j, other, k]


@jit
def _start_swept(covariances: Floats, order: Ints, dropped: int, strip: Floats) -> None:
    """The upper triangle that `_integrate_out` would leave if every number were swept."""
    size, count = covariances.shape[1:]
    for a in range(dropped, size):
        for k in range(count):
            strip[size, a, k] = 0.0
        for b in range(a, size):
            j, other = order[a], order[b]
            for k in range(count):
                strip[a, b, k] = -covariances[j, other, k]


@jit
def _integrate_out(
    dropped: int, swept: int, width: int, strip: Floats, diagonal: Floats, total: Floats, work: Floats
) -> None:
    """Sweep the first numbers. Of those that are `dropped`, nothing is kept up to date.

    Among the other swept ones, `strip` is left with minus their covariance, and in its last row minus the shift of
    their means. The points up to `width` keep their slopes there, and their precisions in `diagonal`.
    """
    count, inverse, gain = len(total), work[0], work[1]
    for s in range(swept):
        for a in range(dropped, swept if s == dropped else 0):  # from here on, both triangles are needed
            for b in range(dropped, a):
                for k in range(count):
                    strip[a, b, k] = strip[b, a, k]
        for k in range(count):
            inverse[k] = 1 / strip[s, s, k]
            total[k] += 0.5 * (strip[swept, s, k] ** 2 * inverse[k] + LOG_2PI + fast_log(inverse[k]))
        first = min(s + 1, dropped)
        for a in range(first, swept + 1):
            if a != s:
                link = strip[s, a] if a < swept and s < dropped else strip[a, s]
                for k in range(count):
                    gain[k] = link[k] * inverse[k]
                for b in range(a if s < dropped and a < swept else first, width):
                    for k in range(count):
                        strip[a, b, k] -= gain[k] * strip[s, b, k]
                for k in range(count):
                    strip[a, s, k] = gain[k]
        for b in range(first if s >= dropped else swept, width):
            for k in range(count):
                diagonal[b, k] -= strip[s, b, k] ** 2 * inverse[k]
                strip[s, b, k] *= inverse[k]
        for k in range(count):
            strip[s, s, k] = -inverse[k]


@jit
def _copy_from(first: int, swept: int, strip: Floats, spare: Floats, logs: Floats, spare_logs: Floats) -> None:
    for k in range(len(logs)):
        spare_logs[k] = logs[k]
    for a in range(first, swept + 1):
        for b in range(a if a < swept else first, swept):
            for k in range(len(logs)):
                spare[a, b, k] = strip[a, b, k]


@jit
def _absorb(
    cell: tuple[float, float],
    means: Floats,
    s: int,
    kept: int,
    swept: int,
    end: int,
    strip: Floats,
    diagonal: Floats,
    total: Floats,
    work: Floats,
) -> None:
    """Take in the cell of the swept number `s`, if it has one, in the upper triangle of `strip` up to column `end`.

    Only the numbers after it are kept up to date, and one before it if that is `kept`.
    """
    if math.isnan(cell[0]):
        return
    count, lower, upper, centres, variances, pull, shrink = (
        len(means),
        work[0],
        work[1],
        work[2],
        work[3],
        work[4],
        work[5],
    )
    for k in range(count):
        lower[k], upper[k], centres[k], variances[k] = cell[0], cell[1], means[k] - strip[swept, s, k], -strip[s, s, k]
    observe(lower, upper, centres, variances, total, pull, shrink)
    for k in range(count if kept < s else 0):
        strip[kept, kept, k] += strip[kept, s, k] ** 2 * shrink[k]
        strip[swept, kept, k] += strip[kept, s, k] * pull[k]
    for row in range(s + (kept == s), swept + 1):
        a, gain = kept if row == s else row, pull if row == swept else centres
        link = strip[kept, s] if row == s else strip[s, min(a, swept - 1)]
        for k in range(count if row < swept else 0):
            gain[k] = link[k] * shrink[k]
        for b in range(a if s < row < swept else s + 1, end):
            for k in range(count):
                strip[a, b, k] += gain[k] * strip[s, b, k]
    for b in range(swept, end):
        for k in range(count):
            diagonal[b, k] += strip[s, b, k] ** 2 * shrink[k]
