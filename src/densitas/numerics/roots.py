"""Many roots at once. SciPy's elementwise solver needs a bracket first, and takes a fifth of a second to import."""

from collections.abc import Callable

import numpy as np

from densitas.numerics.arrays import Bools, Floats, Ints

_FARTHEST = 1e300
_TRUSTED_STEPS = 12  # after these, every other step halves the floats that are left, which ends within 64 more


def halfway(low: Floats, high: Floats) -> Floats:
    """The float with as many others on each side, so that bisection takes 64 steps at any scale."""
    first, last = (np.abs(x).view(np.int64) * np.where(x < 0, -1, 1) for x in (low, high))
    middle = (first >> 1) + (last >> 1) + (first & last & 1)
    return np.copysign(np.abs(middle).view(np.float64), middle)


def first_past(is_past: Callable[[Floats], Bools], shape: tuple[int, ...]) -> Floats:
    """The least floats at which a monotone test holds."""
    low, high = np.full(shape, -_FARTHEST), np.full(shape, _FARTHEST)
    for _ in range(64):
        past = is_past(middle := halfway(low, high))
        low, high = np.where(past, low, middle), np.where(past, middle, high)
    return high


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def rising_roots(
    excess: Callable[[Ints, Floats], Floats], starts: Floats, scale: float, near: float, small: float = 1e-11
) -> Floats:
    """Where `excess(which, x)` crosses 0, to within `near`, or `small` of the excess. It rises by about 1 in `scale`.

    These are secant steps, kept within a bracket.
    """
    roots, which = np.empty(len(starts)), np.arange(len(starts))
    low, high = np.full(len(starts), -_FARTHEST), np.full(len(starts), _FARTHEST)
    x, value = starts, excess(which, starts)
    step, count = -value * scale, 0
    while True:
        low, high = np.where(value < 0, x, low), np.where(value < 0, high, x)
        least = np.maximum(near, 4e-16 * np.abs(x))
        if not (is_open := (np.abs(value) > small) & (high - low > least)).all():
            roots[which] = x
            which, x, value, step, low, high, least = (a[is_open] for a in (which, x, value, step, low, high, least))
        if not len(which):
            return roots
        ahead = x + np.copysign(np.maximum(np.abs(step), 0.9 * least), step)  # a shorter step closes no bracket
        if (count := count + 1) > _TRUSTED_STEPS and count % 2:
            ahead = halfway(low, high)
        elif (astray := ~((low < ahead) & (ahead < high))).any():
            outward = np.clip(x - 4 * np.sign(value) * np.maximum(np.abs(x - starts[which]), scale), low, high)
            ahead = np.where(astray, np.where(high - low < _FARTHEST / 2, low / 2 + high / 2, outward), ahead)
        following = excess(which, ahead)
        x, value, step = ahead, following, following * (ahead - x) / (value - following)
