"""Special functions in log space, where SciPy's own would underflow or cancel. All of them broadcast."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from densitas.numerics.arrays import Floats

type Real = Any
"""A number, or an array of them."""
type Tails = tuple[Floats, Floats]
"""log P(X <= x) and log P(X > x)."""

LOG_ROOT_2PI = 0.5 * math.log(2 * math.pi)
_UNDERFLOW = 1e-280
_FRACTION_DEPTH = 60

# The tanh-sinh rule on (0, 1), which integrates functions with singular ends. Each node comes with its complement.
_STEPS = np.arange(-60, 61) / 15
NODES_BELOW, NODES_ABOVE = special.expit(np.pi * np.sinh(_STEPS)), special.expit(-np.pi * np.sinh(_STEPS))
NODE_WEIGHTS = np.pi / 15 * np.cosh(_STEPS) * NODES_BELOW * NODES_ABOVE


def log_complement(log_p: Real) -> Floats:
    """log(1 - p), accurate for p near 0 and near 1."""
    return np.where(log_p > -math.log(2), np.log(-np.expm1(log_p)), np.log1p(-np.exp(log_p)))


def softplus(x: Real) -> Floats:
    """log(1 + exp(x)), from the functions that NumPy vectorises."""
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def log1p_over(shape: Real, z: Real) -> Floats:
    """log(1 + shape z) / shape, which is z at a shape of 0."""
    shape = np.where(shape == 0, 1e-100, shape)
    return np.log1p(np.maximum(shape * z, -1)) * (1 / shape)


def stirling_error(a: Real) -> Floats:
    """What Stirling's formula leaves out of log Γ(a)."""
    inverse = 1 / np.maximum(a, 15)
    square = inverse * inverse
    series = inverse * (1 / 12 - square * (1 / 360 - square * (1 / 1260 - square * (1 / 1680 - square / 1188))))
    errors, is_small = np.asarray(series), np.less(a, 15)
    small = np.asarray(a)[is_small]
    errors[is_small] = special.gammaln(small) - (small - 0.5) * np.log(small) + small - LOG_ROOT_2PI
    return errors


def log_rising(a: Real, n: Real) -> Floats:
    """log Γ(a + n) - log Γ(a), which keeps its digits however large a is."""
    return (a - 0.5) * np.log1p(n / a) + n * (np.log(a + n) - 1) + stirling_error(a + n) - stirling_error(a)


def log_choose(n: Real, k: Real) -> Floats:
    return -np.log1p(n) - special.betaln(n - k + 1, k + 1)


def log_gamma_kernel(a: Real, x: Real) -> Floats:
    """log(x^a exp(-x) / Γ(a)), taken about its peak so that a large a does not cancel."""
    ratio = x / a
    return a * (np.log(ratio) - (ratio - 1)) + (0.5 * np.log(a) - LOG_ROOT_2PI - stirling_error(a))


def log_beta_kernel(a: Real, b: Real, x: Real, rest: Real) -> Floats:
    """log(x^a rest^b / B(a, b)), where rest = 1 - x."""
    total = a + b
    return log_gamma_kernel(a, total * x) + log_gamma_kernel(b, total * rest) - log_gamma_kernel(total, total)


def gamma_tails(a: Real, x: Real) -> Tails:
    """The tails of a gamma law of rate 1."""
    a, x = np.broadcast_arrays(a, x)
    is_low, small = x < np.maximum(a - 1 / 3, 0.5 ** (1 / a)), np.empty(x.shape)  # about the median
    small[is_low] = _log_of(special.gammainc, _far_lower_gamma, a[is_low], x[is_low])
    small[~is_low] = _log_of(special.gammaincc, _far_upper_gamma, a[~is_low], x[~is_low])
    return both_tails(small, is_low)


def beta_tails(a: Real, b: Real, x: Real, rest: Real) -> Tails:
    """The tails of a beta law. `rest` is 1 - x, which callers know to more digits than a subtraction gives."""
    is_low = x * (b + 1) < rest * (a + 1)
    arguments = (np.where(is_low, *pair) for pair in ((a, b), (b, a), (x, rest)))
    return both_tails(_log_of(special.betainc, _far_lower_beta, *np.broadcast_arrays(*arguments)), is_low)


def both_tails(log_tail: Floats, is_lower: Any) -> Tails:
    other = log_complement(log_tail)
    return np.where(is_lower, log_tail, other), np.where(is_lower, other, log_tail)


def _log_of(tail: Callable[..., Floats], far: Callable[..., Floats], *arguments: Floats) -> Floats:
    values = tail(*arguments)
    logs = np.array(np.log(values))
    if (lost := (values < _UNDERFLOW) & (arguments[-1] > 0) & (arguments[-1] < np.inf)).any():
        logs[lost] = far(*(argument[lost] for argument in arguments))
    return logs


def _far_lower_gamma(a: Floats, x: Floats) -> Floats:
    return log_gamma_kernel(a, x) + np.log(special.hyp1f1(1, a + 1, x) / a)


def _far_upper_gamma(a: Floats, x: Floats) -> Floats:
    fraction = x
    for k in range(_FRACTION_DEPTH, 0, -1):
        fraction = x + 2 * k - 1 - a - k * (k - a) / fraction
    return log_gamma_kernel(a, x) - np.log(fraction)


def _far_lower_beta(a: Floats, b: Floats, x: Floats) -> Floats:
    fraction = np.ones(len(x))
    for k in range(_FRACTION_DEPTH, -1, -1):
        fraction = 1 - (a + k) * (a + b + k) * x / ((a + 2 * k) * (a + 2 * k + 1) * fraction)
        if k:
            fraction = 1 + k * (b - k) * x / ((a + 2 * k - 1) * (a + 2 * k) * fraction)
    return log_beta_kernel(a, b, x, 1 - x) - np.log(a * fraction)


def gamma_quantile(a: Real, below: Real, above: Real) -> Floats:
    a, below, above = np.broadcast_arrays(a, below, above)
    is_low, points = below < above, np.empty(a.shape)
    points[is_low] = special.gammaincinv(a[is_low], below[is_low])
    points[~is_low] = special.gammainccinv(a[~is_low], above[~is_low])
    return points


def normal_quantile(below: Real, above: Real) -> Floats:
    return np.copysign(special.ndtri(np.minimum(below, above)), below - above)


def log_share(share: Real, rest: Real) -> Floats:
    """log(share), from whichever of it and its complement has more digits."""
    return np.where(share < rest, np.log(share), np.log1p(-rest))


def quantile_moments(quantile: Callable[[Floats, Floats], Floats], dimensions: int = 0) -> tuple[Real, Real]:
    """The mean and sd of a continuous law from its quantile function, whose parameters have `dimensions` axes."""
    shape = (-1,) + (1,) * dimensions
    points = quantile(NODES_BELOW.reshape(shape), NODES_ABOVE.reshape(shape))
    middle = points[len(points) // 2]
    mean = middle + np.tensordot(NODE_WEIGHTS, points - middle, 1)
    return mean, np.sqrt(np.tensordot(NODE_WEIGHTS, (points - mean) ** 2, 1))


def wilson(share: Real, pull: Real) -> tuple[Real, Real]:
    """Wilson's interval, which stays in [0, 1] and keeps a width when every row is right. `pull` is z² / trials."""
    centre, reach = share + pull / 2, np.sqrt(np.maximum(pull * share * (1 - share), 0) + pull**2 / 4)
    return np.clip((centre - reach) / (1 + pull), 0, share), np.clip((centre + reach) / (1 + pull), share, 1)
