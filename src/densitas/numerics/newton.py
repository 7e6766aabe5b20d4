"""Newton's method for a few parameters, from function values alone.

Differences are taken along axes that each step rescales to unit curvature. So neither the parameters' units nor
their correlation costs accuracy, and one call of the objective, on a stack of points, serves a whole step.
"""

from collections.abc import Callable
from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from densitas.numerics.arrays import Floats

type Objective = Callable[[Floats], Floats]
"""Maps (points, parameters) to a value for each point. It should be of order one: a mean, not a sum."""

_STEP = 1e-4
_LONGEST_AXIS, _LONGEST_MOVE, _FARTHEST = 100.0, 3.0, 200.0  # in the caller's units
_FLAT = 1e-6  # a curvature that rounding alone could give, as on a plateau
_MOST_STEPS = 150
_STRIDES = np.array([4, 2, 1, 0.5, 0.2]), 0.25 ** np.arange(2, 18)


class Optimum(NamedTuple):
    """Where the search ended. If `is_maximum`, `axes @ axes.T` is close to the inverse of the curvature there."""

    point: Floats
    axes: Floats
    is_maximum: bool


class _Shape(NamedTuple):
    """The objective near a point: its slopes and curvatures along principal axes."""

    value: float
    axes: Floats
    slopes: Floats
    curvatures: Floats


def maximise(
    objective: Objective, start: Floats, units: Floats, axes: Floats | None = None, step: float = _STEP
) -> Optimum:
    """Climb from `start`. `units` is a large move in each parameter, and `axes` may come from a similar problem.

    An objective with more than rounding noise in it needs a longer `step` for its differences.
    """
    point, axes, drifting = start, np.diag(units) if axes is None else axes, 0
    shape = _shape_at(objective, point, axes, step)
    for _ in range(_MOST_STEPS):
        if shape is None:
            break
        strides = shape.slopes / np.maximum(np.abs(shape.curvatures), 1e-7)
        move, gain = shape.axes @ strides, float(shape.slopes @ strides)
        length, axes = float(np.abs(move / units).max()), _rescaled(shape, units)
        is_concave = shape.curvatures[0] > _FLAT
        is_peak = is_concave and length < 0.02
        if is_peak and gain < 1e-8 and length < 1e-3 and _is_well_scaled(shape, axes):  # the error left is about `gain`
            return Optimum(point + move, axes, True)
        # On the way to a limit the gains vanish while the moves do not.
        drifting = drifting + 1 if gain < 1e-9 and not is_peak else 0
        if drifting == 3 or np.abs((point - start) / units).max() > _FARTHEST:
            break
        ahead = _shape_at(objective, point + move, axes, step) if is_concave and length < 0.3 else None
        if ahead and ahead.value > shape.value:
            point, shape = point + move, ahead
            continue
        better = _search(objective, point, move * min(1, _LONGEST_MOVE / (length or 1)), shape.value)
        if better is None and _is_well_scaled(shape, axes):
            return Optimum(point, axes, bool(is_peak and gain < 1e-6))
        point = point if better is None else better
        shape = _shape_at(objective, point, axes, step)
    return Optimum(point, axes, False)


def inverse_curvature_root(objective: Objective, point: Floats, units: Floats, axes: Floats | None = None) -> Floats:
    """A matrix R for which R Rᵀ is the inverse of minus the Hessian; NaN if `point` is no peak."""
    axes = np.diag(units) if axes is None else axes
    for _ in range(8):
        if (shape := _shape_at(objective, point, axes)) is None:
            break
        axes = _rescaled(shape, units)
        if shape.curvatures[0] > 0 and _is_well_scaled(shape, axes):
            return shape.axes / np.sqrt(shape.curvatures)
    return np.full(axes.shape, np.nan)


def _shape_at(objective: Objective, point: Floats, axes: Floats, step: float = _STEP) -> _Shape | None:
    size = len(point)
    offsets, to_hessian = _stencil(size, step)
    for _ in range(14):
        values = objective(point + offsets @ axes.T)
        if not np.isfinite(values[0]):
            return None
        if np.isfinite(values).all():
            hessian = to_hessian @ (values - values[0])
            if np.abs(hessian).max() < 1e5:
                curvatures, turn = np.linalg.eigh(-hessian)
                slopes = (values[1 : size + 1] - values[size + 1 : 2 * size + 1]) / (2 * step)
                return _Shape(values[0], axes @ turn, slopes @ turn, curvatures)
        axes = axes / 20
    return None


def _rescaled(shape: _Shape, units: Floats) -> Floats:
    lengths = np.abs(shape.axes / units[:, None]).max(0)
    return shape.axes * np.minimum(np.maximum(np.abs(shape.curvatures), 1e-6) ** -0.5, _LONGEST_AXIS / lengths)


def _is_well_scaled(shape: _Shape, rescaled: Floats) -> bool:
    growth = np.abs(rescaled).max(0) / np.abs(shape.axes).max(0)
    return bool(growth.min() > 0.1 and growth.max() < 10)


def _search(objective: Objective, point: Floats, move: Floats, value: float) -> Floats | None:
    for strides in _STRIDES:
        points = point + strides[:, None] * move
        values = objective(points)
        values = np.where(np.isfinite(values), values, -np.inf)
        if values.max() > value:
            return points[values.argmax()]
    return None


@cache
def _stencil(size: int, step: float) -> tuple[Floats, Floats]:
    """The offsets of central differences, and the weights that turn the values there into the Hessian."""
    unit, pairs = np.eye(size), list(combinations(range(size), 2))
    offsets = [np.zeros(size), *unit, *-unit, *(sign * (unit[i] + unit[j]) for i, j in pairs for sign in (1, -1))]
    weights = np.zeros((size, size, len(offsets)))
    for i in range(size):
        weights[i, i, [1 + i, 1 + size + i]] = 1
    for place, (i, j) in enumerate(pairs):
        weights[i, j, 1 + 2 * (size + place) : 3 + 2 * (size + place)] = 1
        weights[i, j] = weights[j, i] = (weights[i, j] - weights[i, i] - weights[j, j]) / 2
    return step * np.array(offsets), weights / step**2
