"""Scalar functions for kernels: exp and log that vectorise, and the standard normal's intervals."""

import math
from typing import Any

import numpy as np

from densitas.numerics.jit import inline, jit

LOG_2PI = math.log(2 * math.pi)
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
_SQRT_HALF = math.sqrt(0.5)
_SQRT_HALF_BITS = int(np.float64(_SQRT_HALF).view(np.int64))
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
_ROUGH_SERIES = tuple(
    np.polynomial.Chebyshev.interpolate(np.exp, 6, (-0.347, 0.347))
    .convert(kind=np.polynomial.Polynomial)
    .coef[::-1]
    .tolist()
)
_ATANH_SERIES = tuple(2 / power for power in range(19, 0, -2))
SQRT_2PI = math.sqrt(2 * math.pi)
_MILLS_SCALE = 5.0


def _mills_series(degree: int) -> tuple[float, ...]:
    """(z + c) times Mills' ratio is smooth in t = (z - c) / (z + c), so one polynomial covers every z >= 0."""

    def exact(t: float) -> float:
        z = fraction = _MILLS_SCALE * (1 + t) / (1 - t)
        for depth in range(200, 0, -1):
            fraction = z + depth / fraction
        ratio = 1 / fraction if z > 2 else math.erfc(z * _SQRT_HALF) * math.exp(z * z / 2) * SQRT_2PI / 2
        return (z + _MILLS_SCALE) * ratio

    chebyshev = np.polynomial.chebyshev
    return tuple(chebyshev.cheb2poly(chebyshev.chebinterpolate(np.vectorize(exact), degree))[::-1].tolist())


_MILLS_SERIES = np.array(_mills_series(21))  # a loop over so long a tuple is not unrolled, and stops vectorisation
_ROUGH_MILLS_SERIES = _mills_series(9)


@inline
def _bits_of(x: float) -> Any:
    return np.float64(x).view(np.int64)


@inline
def _float_of(bits: int) -> Any:
    return np.int64(bits).view(np.float64)


@inline
def _in_order(bits: int) -> Any:
    """Turns a float's bits into an integer with the same order, and back."""
    return bits ^ ((bits >> 63) & 0x7FFF_FFFF_FFFF_FFFF)


@jit
def largest(values: Any) -> float:
    """But at least -1e300. Integers are compared, since a search among floats does not vectorise."""
    top = _in_order(_bits_of(-1e300))
    for i in range(len(values)):
        top = max(top, _in_order(_bits_of(values[i])))
    return _float_of(_in_order(top))


@inline
def _exp(x: float, series: tuple[float, ...]) -> float:
    shifted = x * (1 / math.log(2)) + _ROUNDER
    power = shifted - _ROUNDER
    rest = x - power * _LN2_HIGH - power * _LN2_LOW
    total = series[0]
    for coefficient in series[1:]:
        total = total * rest + coefficient
    scaled = total * _float_of((_bits_of(shifted) + 1023) << 52)
    return 0.0 if x < -700.0 else scaled


@inline
def fast_exp(x: float) -> float:
    """exp(x) to 1e-15 for x below 709, and 0 below -700. Numba does not vectorise the library's exp."""
    return _exp(x, _EXP_SERIES)


@inline
def rough_exp(x: float) -> float:
    """`fast_exp` to 3e-9, for half the work."""
    return _exp(x, _ROUGH_SERIES)


@inline
def fast_log(x: float) -> float:
    """log(x) to 1e-15 for a positive, finite, normal x."""
    power = (_bits_of(x) - _SQRT_HALF_BITS) >> 52
    mantissa = _float_of(_bits_of(x) - (power << 52))
    ratio = (mantissa - 1) / (mantissa + 1)
    total = 0.0
    for coefficient in _ATANH_SERIES:
        total = total * (ratio * ratio) + coefficient
    return power * math.log(2) + total * ratio


@inline
def is_narrow(middle: float, width: float) -> bool:
    """Whether `narrow_interval` is good to 1e-10 for this interval."""
    return width * (abs(middle) + 2) <= 0.1


@inline
def narrow_interval(middle: float, width: float) -> tuple[float, float, float]:
    """A standard normal in a narrow interval: its mean density over that at the middle, its mean and variance.

    The series does not cancel as a difference of CDFs would, and takes an exact value as a width of 0.
    """
    square, tilt = width * width, (middle * width) ** 2
    mass = 1 + (tilt - square) * (1 / 24) + (tilt * tilt - 6 * tilt * square + 3 * square * square) * (1 / 1920)
    mean = middle * (1 - square * (1 / 12) * (1 - (tilt + 2 * square) * (1 / 60)))
    return mass, mean, square * (1 / 12) * (1 - (3 * tilt + 2 * square) * (1 / 60))


@inline
def mills_ratio(z: float) -> float:
    """P(Z > z) over the density at z, to 1e-14 for finite z >= 0."""
    inverse = 1 / (z + _MILLS_SCALE)
    total, t = 0.0, (z - _MILLS_SCALE) * inverse
    for power in range(len(_MILLS_SERIES)):
        total = total * t + _MILLS_SERIES[power]
    return total * inverse


@inline
def rough_mills_ratio(z: float) -> float:
    """`mills_ratio` to 1e-6, for half the work."""
    inverse, total = 1 / (z + _MILLS_SCALE), 0.0
    for coefficient in _ROUGH_MILLS_SERIES:
        total = total * ((z - _MILLS_SCALE) * inverse) + coefficient
    return total * inverse


@inline
def wide_interval(low: float, high: float) -> tuple[float, float, float]:
    """`normal_interval` of an interval that is not narrow. It has no branch, so that loops over it vectorise."""
    flip = low + high < 0
    near, far = (-high if flip else low), (-low if flip else high)
    near, far = (near if near > -1e150 else -1e150), (far if far < 1e150 else 1e150)
    # In a tail, work relative to the density at the near end, which may underflow.
    unit = near if near > 0 else 0.0
    at_near, at_far = fast_exp(-0.5 * (near - unit) * (near + unit)), fast_exp(-0.5 * (far - unit) * (far + unit))
    beyond_near = at_near * mills_ratio(abs(near))
    mass = (beyond_near if near > 0 else SQRT_2PI - beyond_near) - at_far * mills_ratio(far)
    inverse = 1 / mass
    mean = (at_near - at_far) * inverse
    variance = 1 + (near * at_near - far * at_far) * inverse - mean * mean
    variance = variance if variance > 0 and near < 1e3 else 0.0
    return fast_log(mass) - 0.5 * (unit * unit + LOG_2PI), -mean if flip else mean, variance


@jit
def normal_interval(low: float, high: float) -> tuple[float, float, float]:
    """A standard normal within [low, high]: the log-probability, the mean and the variance, far tails included."""
    if not low < high:
        return -math.inf, low if math.isfinite(low) else 0.0, 0.0
    middle, width = 0.5 * (low + high), high - low
    if not is_narrow(middle, width):
        return wide_interval(low, high)
    mass, mean, variance = narrow_interval(middle, width)
    return math.log(mass * width) - 0.5 * (middle * middle + LOG_2PI), mean, variance


@jit
def _log_tail(z: float) -> float:
    """log P(Z > z)."""
    if z < 25.0:
        return math.log(0.5 * math.erfc(z * _SQRT_HALF))
    return math.log(mills_ratio(min(z, 1e150))) - 0.5 * (z * z + LOG_2PI)


@jit
def normal_interval_quantile(low: float, high: float, share: float) -> float:
    """The point that has `share` of a standard normal's mass in [low, high] below it."""
    side, near, far = (-1.0, -high, -low) if low + high < 0 else (1.0, low, high)
    share = share if side > 0 else 1 - share
    log_near = _log_tail(near)
    target = log_near + math.log1p(share * math.expm1(_log_tail(far) - log_near))
    if target > -math.log(2):  # solve in whichever tail is the smaller
        side, near, far, target = -side, -far, -near, math.log(max(-math.expm1(target), 1e-300))
    root = math.sqrt(-2 * target)
    z = root - (2.30753 + 0.27061 * root) / (1 + root * (0.99229 + 0.04481 * root))  # Hastings: within 3e-3
    for _ in range(2):
        log_tail = _log_tail(z)
        z += (log_tail - target) * (math.exp(log_tail + 0.5 * (z * z + LOG_2PI)) if z < 25.0 else 1 / z)
    return side * min(max(z, near), far)
