"""Kernels of one number: their density and interval probabilities, folded back at the bounds, and draws from them."""

import math
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Polynomial

from densitas.models.kde.borrowing import borrowing
from densitas.numerics.arrays import Floats
from densitas.numerics.jit import inline, jit
from densitas.numerics.scalar import LOG_2PI, SQRT_2PI, fast_exp, fast_log, mills_ratio, normal_interval_quantile

_TERMS = 15
_FLAT = 2.0  # folded between bounds, a Gaussian this many times wider than their distance is flat to 1e-8
_NEGLIGIBLE = 20.0  # nats below the kernel itself, from which a mirror image is left out


class Shape(NamedTuple):
    """A kernel of variance 1. A compact one is a polynomial in t = 1 - |z| / radius, which is precise at its edge."""

    radius: float
    density: tuple[float, ...]
    tail: tuple[float, ...]


def _descending(polynomial: Polynomial) -> tuple[float, ...]:
    return tuple(np.pad(polynomial.coef, (0, _TERMS - len(polynomial.coef)))[::-1].tolist())


def _compact(height: Polynomial) -> Shape:
    height = height / (2 * height.integ()(1))
    radius = float(2 * (height * _U**2).integ()(1)) ** -0.5
    return Shape(radius, _descending(height / radius), _descending(height.integ()))


_U = Polynomial([1, -1])
_SINE = Polynomial([(k % 2) * (-1) ** (k // 2) * (math.pi / 2) ** k / math.factorial(k) for k in range(_TERMS - 1)])
SHAPES = {
    "gaussian": Shape(math.inf, (0.0,) * _TERMS, (0.0,) * _TERMS),
    "epanechnikov": _compact(1 - _U**2),
    "uniform": _compact(_U**0),
    "triangular": _compact(1 - _U),
    "biweight": _compact((1 - _U**2) ** 2),
    "triweight": _compact((1 - _U**2) ** 3),
    "tricube": _compact((1 - _U**3) ** 3),
    "cosine": _compact(_SINE),
}


@inline
def _polynomial(coefficients: tuple[float, ...], x: float) -> float:
    total = 0.0
    for coefficient in coefficients:
        total = total * x + coefficient
    return total


@inline
def _cost_of(probability: float) -> float:
    return (0.0 if probability > 1e-300 else math.inf) - fast_log(max(probability, 1e-300))


@inline
def _normal_cost(low: float, high: float) -> float:
    """The cost of an interval under a standard normal. One too narrow to have any mass costs infinity."""
    near, far = max(max(low, -high), -40.0), min(max(high, -low), 1e150)
    at_near, at_far = mills_ratio(abs(near)), mills_ratio(far) * fast_exp(-0.5 * (far - near) * (far + near))
    mass = at_near - at_far if near > 0 else SQRT_2PI - fast_exp(-0.5 * near * near) * (at_near + at_far)
    return _cost_of(mass) + 0.5 * (max(near, 0.0) ** 2 + LOG_2PI)


@inline
def narrow_gain(squared: float, squared_width: float) -> float:
    """The log of a normal density's mean over a cell, less that at its middle z; to 3e-8 if width (|z| + 3) < 0.4."""
    return squared_width * ((squared - 1) * (1 / 24) - squared_width * (squared * (squared + 4) - 2) * (1 / 2880))


@inline
def _compact_density(shape: Shape, z: float) -> float:
    t = 1 - abs(z) * (1 / shape.radius)
    height = _polynomial(shape.density, t)
    return height if t >= 0 else 0.0


@inline
def _compact_tail(shape: Shape, z: float) -> float:
    beyond = _polynomial(shape.tail, max(1 - abs(z) * (1 / shape.radius), 0.0))
    return beyond if z > 0 else 1 - beyond


@inline
def _compact_cost(shape: Shape, low: float, high: float) -> float:
    return _cost_of(_compact_tail(shape, max(low, -high)) - _compact_tail(shape, max(high, -low)))


@borrowing
@jit
def _unfolded_costs(
    out: Floats, centres: Floats, scales: Floats, low: float, high: float, farthest: float, cap: float, shape: Shape
) -> None:
    """Costs of [low, high], or of the density if they are equal, under kernels whose scales are at most `cap`."""
    width, floor, log_cap = high - low, 1 / cap, math.log(cap)
    if shape.radius < math.inf and width == 0:
        for i in range(len(out)):
            inverse = max(scales[0, i], floor)
            out[i] = _cost_of(_compact_density(shape, (low - centres[i]) * inverse) * inverse)
    elif shape.radius < math.inf:
        for i in range(len(out)):
            inverse = max(scales[0, i], floor)
            out[i] = _compact_cost(shape, (low - centres[i]) * inverse, (high - centres[i]) * inverse)
    elif width == 0 or width * (farthest + 3) < 0.4:
        middle, constant = 0.5 * (low + high), 0.5 * LOG_2PI - (math.log(width) if width else 0.0)
        for i in range(len(out)):
            inverse = max(scales[0, i], floor)
            squared = ((middle - centres[i]) * inverse) ** 2
            gain = narrow_gain(min(squared, 1e100), (width * inverse) ** 2)
            out[i] = 0.5 * squared + constant + min(scales[1, i], log_cap) - gain
    else:
        for i in range(len(out)):
            inverse = max(scales[0, i], floor)
            out[i] = _normal_cost((low - centres[i]) * inverse, (high - centres[i]) * inverse)


@inline
def _is_negligible(beyond: float, within: float, scale: float, span: float, radius: float) -> bool:
    """Whether an image and all later ones add nothing, given how far it and the centres are from their mirror."""
    if radius < math.inf:
        return beyond + within > radius * scale
    return max(2 * beyond * within, 0.5 * (within * within - span * span)) > _NEGLIGIBLE * scale * scale


@borrowing
@jit
def folded_costs(
    out: Floats,
    spare: Floats,
    centres: Floats,
    scales: Floats,
    extent: tuple[float, float, float],
    limits: tuple[float, float],
    bounds: tuple[float, float],
    shape: Shape,
) -> None:
    """The cost of `limits` under the kernel at each centre, with the mass that passes `bounds` reflected back.

    `scales` holds the reciprocals and the logs of scales of at least 1. `extent` is the least and the greatest
    centre, and the greatest scale. Reflection leaves neither a leak nor a dip at a bound.
    """
    least, most, widest = extent
    span = bounds[1] - bounds[0]
    cap = max(_FLAT * span, 1.0)
    _unfolded_costs(out, centres, scales, limits[0], limits[1], max(limits[1] - least, most - limits[0]), cap, shape)
    for side in range(2):
        (low, high), mirror = limits, bounds[side]
        while math.isfinite(mirror):
            beyond, within = (mirror - high, mirror - most) if side else (low - mirror, least - mirror)
            if _is_negligible(beyond, within, min(widest, cap), span, shape.radius):
                break
            low, high = 2 * mirror - high, 2 * mirror - low
            _unfolded_costs(spare, centres, scales, low, high, max(high - least, most - low), cap, shape)
            for i in range(len(out)):
                lesser = min(out[i], spare[i])
                both = lesser - fast_log(1 + fast_exp(-abs(out[i] - spare[i])))
                out[i] = both if lesser < math.inf else lesser
            mirror += span if side else -span


@jit
def _quantile_within(shape: Shape, low: float, high: float, share: float) -> float:
    if shape.radius == math.inf:
        return normal_interval_quantile(max(low, -1e150), min(high, 1e150), share)
    low, high = max(low, -shape.radius), min(high, shape.radius)
    target = (1 - share) * _compact_tail(shape, low) + share * _compact_tail(shape, high)
    for _ in range(44):
        middle = 0.5 * (low + high)
        low, high = (middle, high) if _compact_tail(shape, middle) > target else (low, middle)
    return 0.5 * (low + high)


@jit
def draw_within(
    centres: Floats,
    scales: Floats,
    lower: Floats,
    upper: Floats,
    bounds: tuple[float, float],
    shape: Shape,
    uniforms: Floats,
) -> Floats:
    """A draw from each kernel within some mirror image of its limits, still to be folded. NaN limits allow all."""
    draws, span = np.empty(len(centres)), bounds[1] - bounds[0]
    for i in range(len(centres)):
        centre, scale = centres[i], min(scales[i], max(_FLAT * span, 1.0))
        first, last, total, luck = -math.inf, math.inf, math.inf, uniforms[0, i]
        for side in range(0 if math.isnan(lower[i]) else 2):
            low, high, mirror, is_new = lower[i], upper[i], bounds[side], side == 0
            while True:
                a, b = (low - centre) / scale, (high - centre) / scale
                cost = _normal_cost(a, b) if shape.radius == math.inf else _compact_cost(shape, a, b)
                if is_new and total == math.inf:
                    first, last, total = a, b, cost
                elif is_new:  # keep one image in proportion to its mass, reusing what is left of the random number
                    total = -np.logaddexp(-total, -cost)
                    share = math.exp(total - cost)
                    first, last, luck = (
                        (a, b, luck / share) if luck < share else (first, last, (luck - share) / (1 - share))
                    )
                beyond = mirror - high if side else low - mirror
                if math.isinf(mirror) or _is_negligible(beyond, abs(mirror - centre), scale, span, shape.radius):
                    break
                low, high, is_new = 2 * mirror - high, 2 * mirror - low, True
                mirror += span if side else -span
        draws[i] = centre + scale * _quantile_within(shape, first, last, uniforms[1, i])
    return draws


def fold(values: Floats, low: float, high: float) -> Floats:
    """Values reflected back and forth until they lie within the bounds."""
    if math.isinf(low) and math.isinf(high):
        return values
    if math.isfinite(high - low):
        around = high - np.abs((values - low) % (2 * (high - low)) - (high - low))
        return np.where((values < low) | (values > high), around, values)
    return np.where(values < low, 2 * low - values, np.where(values > high, 2 * high - values, values))
