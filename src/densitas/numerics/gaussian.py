"""Kernels for correlated Gaussians of which each coordinate is known exactly, within limits, or not at all.

Limits come as `lower` and `upper`, one row per coordinate: equal for an exact value, NaN for a missing value.
"""

import math

import numpy as np

from densitas.numerics.arrays import Floats, Ints
from densitas.numerics.jit import jit
from densitas.numerics.scalar import (
    LOG_2PI,
    SQRT_2PI,
    fast_exp,
    fast_log,
    is_narrow,
    narrow_interval,
    normal_interval,
    normal_interval_quantile,
    rough_exp,
    rough_mills_ratio,
    wide_interval,
)
from densitas.numerics.search import bin_of

_TILE = 128
_REACH = 12.0  # sds, past which a component adds nothing to a table


@jit
def absorb(
    lower: Floats, upper: Floats, means: Floats, covariances: Floats, log_probs: Floats, rest: Floats, spread: Floats
) -> None:
    """Take the leading coordinates one at a time, each given those before it, under every component.

    Adds their log-probability to `log_probs` (component, row), and writes the mean and covariance of the
    remaining coordinates to `rest` (component, row, i) and `spread` (component, row, i, j).

    Values and missing values are exact. After a cell, the rest is taken as Gaussian with its exact first two moments
    (Mendell and Elston, 1974), so the probabilities of a grid of cells sum to one by construction.
    """
    known, rows = lower.shape
    size = means.shape[1]
    mean, covariance = np.empty((size, _TILE)), np.empty((size * size, _TILE))
    work, shared = np.empty((3, _TILE)), np.empty((size, size))
    pull = work[0]
    for start in range(0, rows, _TILE):
        stop = min(start + _TILE, rows)
        count = stop - start
        exact = 0  # while every row holds an exact value, all rows share one covariance
        while exact < known and _all_equal(lower[exact, start:stop], upper[exact, start:stop]):
            exact += 1
        for k in range(len(means)):
            total = log_probs[k, start:stop]
            for a in range(size):
                for i in range(count):
                    mean[a, i] = means[k, a]
                for b in range(a + 1):
                    shared[a, b] = covariances[k, a, b]
            for j in range(exact):
                precision, value = 1 / shared[j, j], lower[j, start:stop]
                constant = 0.5 * (math.log(precision) - LOG_2PI)
                for i in range(count):
                    pull[i] = (value[i] - mean[j, i]) * precision
                    total[i] += constant - 0.5 * pull[i] * (value[i] - mean[j, i])
                for a in range(j + 1, size):
                    link = shared[a, j]
                    for i in range(count):
                        mean[a, i] += link * pull[i]
                    for b in range(j + 1, a + 1):
                        shared[a, b] -= link * precision * shared[b, j]
            for a in range(exact, size):
                for b in range(exact, a + 1):
                    for i in range(count):
                        covariance[a * size + b, i] = shared[a, b]
            for j in range(exact, known):
                take_in(j, lower[j, start:stop], upper[j, start:stop], mean, covariance, total, work)
            for a in range(size - known):
                for i in range(count):
                    rest[k, start + i, a] = mean[known + a, i]
                    for b in range(a + 1):
                        entry = covariance[(known + a) * size + known + b, i]
                        spread[k, start + i, a, b] = spread[k, start + i, b, a] = entry


@jit
def take_in(
    j: int, lower: Floats, upper: Floats, mean: Floats, covariance: Floats, total: Floats, work: Floats
) -> None:
    """Score coordinate j of some Gaussians, which lie along the last axis, and condition the later ones on it."""
    size, count, pull, shrink, gain = len(mean), len(lower), work[0], work[1], work[2]
    observe(lower, upper, mean[j], covariance[j * size + j], total, pull, shrink)
    for a in range(j + 1, size):
        for i in range(count):
            mean[a, i] += covariance[a * size + j, i] * pull[i]
            gain[i] = covariance[a * size + j, i] * shrink[i]
        for b in range(j + 1, a + 1):
            for i in range(count):
                covariance[a * size + b, i] -= gain[i] * covariance[b * size + j, i]


@jit
def _all_equal(lower: Floats, upper: Floats) -> bool:
    unequal = 0
    for i in range(len(lower)):
        unequal += lower[i] != upper[i]
    return unequal == 0


@jit
def observe(
    lower: Floats, upper: Floats, mean: Floats, variance: Floats, total: Floats, pull: Floats, shrink: Floats
) -> None:
    """Score one coordinate of each row, and say how far that moves the others' means and shrinks their covariance."""
    wide = 0
    for i in range(len(lower)):
        scale = 1 / math.sqrt(variance[i])
        middle = (0.5 * (lower[i] + upper[i]) - mean[i]) * scale
        width = (upper[i] - lower[i]) * scale
        mass, shift, left = narrow_interval(middle, width)
        log_prob = fast_log(mass * (width if width > 0 else scale)) - 0.5 * (middle * middle + LOG_2PI)
        narrow = is_narrow(middle, width)
        to_do = (lower[i] < upper[i]) & (not narrow)
        total[i] += log_prob if narrow else 0.0
        pull[i] = shift * scale if narrow else 0.0
        shrink[i] = (1 - left) * scale * scale if narrow else -scale if to_do else 0.0
        wide += to_do
    for i in range(len(lower) if wide else 0):
        scale = -shrink[i]
        log_prob, shift, left = wide_interval((lower[i] - mean[i]) * scale, (upper[i] - mean[i]) * scale)
        total[i] += log_prob if scale > 0 else 0.0
        pull[i] = shift * scale if scale > 0 else pull[i]
        shrink[i] = (1 - left) * scale * scale if scale > 0 else -scale


@jit
def colour(noise: Floats, means: Floats, roots: Floats, components: Ints) -> None:
    """Turn each row of standard normal `noise` into a draw from its component, whose Cholesky factor is in `roots`."""
    for i in range(len(noise)):
        k = components[i]
        for a in range(noise.shape[1] - 1, -1, -1):
            value = means[k, a]
            for b in range(a + 1):
                value += roots[k, a, b] * noise[i, b]
            noise[i, a] = value


@jit
def interval_moments(lower: Floats, upper: Floats) -> Floats:
    """`normal_interval` of each pair of limits, as three rows."""
    result = np.empty((3, len(lower)))
    for i in range(len(lower)):
        result[0, i], result[1, i], result[2, i] = normal_interval(lower[i], upper[i])
    return result


@jit
def mixture_log_probs(
    log_weights: Floats, means: Floats, variances: Floats, rows: Ints, lower: Floats, upper: Floats
) -> Floats:
    """The log-probability of each pair of limits under a one-dimensional mixture: the parameters' column `rows`."""
    result = np.empty(len(rows))
    terms, work = np.empty((len(means), _TILE)), np.empty((4, _TILE))
    mean, variance, top, total = work[0], work[1], work[2], work[3]
    for start in range(0, len(rows), _TILE):
        stop = min(start + _TILE, len(rows))
        for k in range(len(means)):
            for i, row in enumerate(rows[start:stop]):
                terms[k, i], mean[i], variance[i] = log_weights[k, row], means[k, row], variances[k, row]
            observe(lower[start:stop], upper[start:stop], mean, variance, terms[k], top, total)
        for i in range(_TILE):
            top[i], total[i] = -1e308, 0.0
        for k in range(len(means)):
            for i in range(stop - start):
                top[i] = terms[k, i] if terms[k, i] > top[i] else top[i]
        for k in range(len(means)):
            for i in range(stop - start):
                total[i] += fast_exp(terms[k, i] - top[i])
        for i in range(stop - start):
            result[start + i] = top[i] + math.log(total[i])
    return result


@jit
def mixture_masses(laws: Floats, edges: Floats) -> Floats:
    """The (row, bin) probabilities under each row's mixture: the (row, 3, component) weights, means and variances."""
    masses, tails = np.zeros((len(laws), len(edges) - 1)), np.empty(len(edges))
    for i in range(len(laws)):
        for k in range(laws.shape[2]):
            weight, mean, sd = laws[i, 0, k], laws[i, 1, k], math.sqrt(laws[i, 2, k])
            if weight == 0:
                continue
            first = bin_of(edges, mean - _REACH * sd)
            near, own = edges[first : bin_of(edges, mean + _REACH * sd) + 2], masses[i, first:]
            scale = 1 / sd
            for g in range(len(near)):  # the CDF, less one above the mean, so that both tails keep their digits
                z = abs(near[g] - mean) * scale
                z = z if z < 40.0 else 40.0
                tail = weight / SQRT_2PI * rough_exp(-0.5 * z * z) * rough_mills_ratio(z)
                tails[g] = tail if near[g] < mean else -tail
            for g in range(len(near) - 1):
                own[g] += tails[g + 1] - tails[g] + (weight if (near[g] < mean) & (near[g + 1] >= mean) else 0.0)
    return masses


@jit
def interval_quantiles(lower: Floats, upper: Floats, shares: Floats) -> Floats:
    """`normal_interval_quantile` of each pair of limits."""
    result = lower.copy()
    for i in range(len(lower)):
        if lower[i] < upper[i]:
            result[i] = normal_interval_quantile(lower[i], upper[i], max(shares[i], 1e-16))
    return result
