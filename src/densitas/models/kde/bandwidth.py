"""Bandwidths of one column by rule. Each is the sd of the kernel, and a weight counts as that many rows."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import HermiteE
lazy from scipy.fft import irfft, next_fast_len, rfft
lazy from scipy.optimize import brentq

from densitas.numerics.arrays import Floats, sums_by
from densitas.numerics.jit import summing_jit

_MOST_SORTED = 200_000
_MOST_BINS = 2**21


class Spread(NamedTuple):
    """The total weight of a column's known values, and their sd."""

    weight: float
    sd: float

    @classmethod
    def of(cls, values: Floats, weights: Floats) -> Spread:
        probes = values[:: 1 + len(values) // 64]
        probes = np.sort(probes[~np.isnan(probes)])
        shift = probes[len(probes) // 2] if len(probes) else np.nanmin(values)
        count, first, second = _power_sums(np.ascontiguousarray(values), weights, float(shift))
        return cls(count, math.sqrt(max(second - first * (first / count), 0) / (count - 1)) if count > 1 else 0.0)


@summing_jit
def _power_sums(values: Floats, weights: Floats, shift: float) -> tuple[float, float, float]:
    count = first = second = 0.0
    for i in range(len(values)):
        offset, weight = values[i] - shift, weights[i]
        offset, weight = (0.0, 0.0) if math.isnan(offset) else (offset, weight)
        count += weight
        first += weight * offset
        second += weight * offset * offset
    return count, first, second


def tally(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The distinct known values, rising, and the weight of each."""
    known = ~np.isnan(values)
    if (weights == weights[0]).all():
        distinct, counts = np.unique(values[known], return_counts=True)
        return distinct, counts * weights[0]
    distinct, kinds = np.unique(values[known], return_inverse=True)
    return distinct, sums_by(kinds, weights[known])


def quartiles(values: Floats, weights: Floats) -> Floats:
    """The lower and upper quartile, as NumPy gives them for the rows written out. Of a sample, for very many rows."""
    if len(values) > _MOST_SORTED:
        some = np.random.default_rng(0).integers(len(values), size=_MOST_SORTED)
        values, weights = (values, weights) if np.isnan(values[some]).all() else (values[some], weights[some])
    distinct, counts = tally(values, weights)
    ends = np.cumsum(counts)
    ranks = np.column_stack([ends - counts, np.maximum(ends - 1, ends - counts)])
    return np.interp(np.array([0.25, 0.75]) * (ends[-1] - 1), ranks.ravel(), distinct.repeat(2))


def _robust_sd(values: Floats, weights: Floats, sd: float, divisor: float) -> float:
    return min(sd, float(np.ptp(quartiles(values, weights))) / divisor or sd)


def scott(values: Floats, weights: Floats, dimensions: int) -> float:
    count, sd = Spread.of(values, weights)
    return sd * count ** (-1 / (dimensions + 4))


def silverman(values: Floats, weights: Floats, dimensions: int) -> float:
    """Silverman's rule of thumb, which is R's bw.nrd0, carried to more columns as the normal reference is."""
    count, sd = Spread.of(values, weights)
    factor = 0.9 / (4 / 3) ** 0.2 * (4 / (dimensions + 2) / count) ** (1 / (dimensions + 4))
    return factor * _robust_sd(values, weights, sd, 1.34)


def sheather_jones(values: Floats, weights: Floats, dimensions: int) -> float:
    """Sheather and Jones's solve-the-equation plug-in, as in R's bw.SJ, widened at the usual rate for more columns."""
    count, sd = Spread.of(values, weights)
    if not sd:
        return 0.0
    scale = _robust_sd(values, weights, sd, 1.349)
    distinct, counts = tally(values, weights)
    spacings, reference = np.diff(distinct) / scale, count**-0.2
    # No pilot kernel reaches across a long gap, so closing it up changes nothing, and keeps the bins narrow.
    roughness = _roughness(np.append(0, np.cumsum(np.minimum(spacings, 16))), counts, reference / 200)
    ratio = roughness(4, 1.24 * count ** (-1 / 7)) / -roughness(6, 1.23 * count ** (-1 / 9))

    def excess(h: float) -> float:
        pilot = 1.357 * ratio ** (1 / 7) * h ** (5 / 7)
        return (2 * math.sqrt(math.pi) * count * roughness(4, pilot)) ** -0.2 - h

    # The largest root is wanted: heavy ties add one near 0. If they leave no other, fall back on the rule of thumb.
    trials = 4 * reference * 0.7 ** np.arange(16)
    low = next((h for h in trials if excess(h) > 0), None)
    root = 0.9 * reference if low is None else low if low == trials[0] else brentq(excess, low, low / 0.7)
    if len(distinct) < count:
        root = max(root, min(float(np.median(spacings)) / 2, reference))
    return scale * root * count ** (0.2 - 1 / (dimensions + 4))


def _roughness(places: Floats, counts: Floats, step: float) -> Callable[[int, float], float]:
    """The mean over pairs of a derivative of a Gaussian kernel, as a function of its order and the kernel's sd."""
    step = max(step, places[-1] / _MOST_BINS)
    whole, part = np.divmod(places / step, 1)
    size = int(whole[-1]) + 2
    bins = np.bincount(whole.astype(int), counts * (1 - part), size) + np.bincount(whole.astype(int) + 1, counts * part)
    length = next_fast_len(2 * size, real=True)
    pairs = irfft(np.abs(rfft(bins, length)) ** 2, length)[:size] / (counts.sum() * (counts.sum() - 1))
    pairs[1:] *= 2

    def roughness(order: int, sd: float) -> float:
        z = np.arange(min(size, int(10 * sd / step) + 1)) * (step / sd)
        total = pairs[: len(z)] @ (HermiteE.basis(order)(z) * np.exp(-0.5 * z * z))
        return float(total / (math.sqrt(2 * math.pi) * sd ** (order + 1)))

    return roughness


RULES = {"scott": scott, "silverman": silverman, "sheather_jones": sheather_jones}
