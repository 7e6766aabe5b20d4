"""The mean and standard deviation of one number in each of some rows, from the probabilities of intervals alone."""

import numpy as np

from densitas.core.conditionals import Given, LabelGiven, NumberGiven
from densitas.errors import DensitasError
from densitas.numerics.arrays import Floats, Ints

_TAILS = np.array([1e-15, 1e-9, 1e-4, 0.02, 0.25, 0.5])
_MANY_STEPS = 8  # of a rounded number; a narrower panel is counted value by value
_FINE, _COARSE = 1e-5, 3e-3  # a panel is split while its probability times its width exceeds this share of the scale
_FAR_FINENESS = 0.003  # or, out in a heavy tail, while its width exceeds this share of its distance
_FROM_THE_FAR_TAIL = 0.3  # of a moment that has no finite value


def means_and_sds(given: Given, query: str, mean_only: bool = False) -> tuple[Floats, Floats]:
    """`query` names what the user asked for. With `mean_only`, far fewer panels do, and the sd is rough."""
    if not isinstance(given, LabelGiven):
        return _of_number(given, mean_only)
    if not given.column.is_numeric:
        raise DensitasError(f"Column {given.column.name!r} holds labels, which have no {query}. Ask for probabilities.")
    values, probabilities = np.array(given.column.labels, float), np.exp(given.log_probs)
    means = probabilities @ values
    return means, np.sqrt((probabilities * (values - means[:, None]) ** 2).sum(1))


def _of_number(given: NumberGiven, mean_only: bool) -> tuple[Floats, Floats]:
    """Split the axis into panels until each is narrow or light, and take the density in each as linear."""
    column, step, count = given.column, given.column.resolution, len(given.rows)
    levels = np.r_[_TAILS, 1 - _TAILS[-2::-1]]
    quantiles = given.quantile(given.rows.repeat(len(levels)), np.tile(levels, count)).reshape(count, -1)
    centres = quantiles[:, len(_TAILS) - 1]
    marks = np.column_stack([quantiles, np.tile(column.point_masses, (count, 1))])
    marks = np.sort(np.where(np.isfinite(marks), marks, centres[:, None]), axis=1)
    # Single values: every rounded mark, or else the point masses. Panels lie strictly between them.
    is_single = (np.diff(marks, axis=1, prepend=-np.inf) > 0) & (column.is_point_mass(marks) | bool(step))
    owners, points = [np.nonzero(is_single)[0]], [marks[is_single]]
    masses, variances = [np.exp(given.log_at(owners[0], points[0])) if len(points[0]) else points[0]], [0 * points[0]]
    rows, starts, ends = given.rows.repeat(marks.shape[1] - 1), marks[:, :-1].ravel(), marks[:, 1:].ravel()
    lower, upper = (
        (starts + step / 2, ends - step / 2) if step else (np.nextafter(starts, ends), np.nextafter(ends, starts))
    )
    # The mean distance from the centre is at least this, even where nearly all values are one and the same.
    scales = (np.abs(quantiles - centres[:, None]) * np.minimum(levels, 1 - levels)).max(
        1, where=np.isfinite(quantiles), initial=0
    )
    scales = np.maximum(np.maximum(scales, (quantiles[:, -4] - quantiles[:, 3]) / 2), 1e-300)
    while (present := upper - lower > step / 2).any():
        rows, lower, upper = rows[present], lower[present], upper[present]
        width, scale = upper - lower, scales[rows]
        middle = column.floor((lower + upper) / 2) + step / 2
        left, right = _mass(given, rows, lower, middle), _mass(given, rows, middle, upper)
        mass, far = left + right, np.maximum(1, np.abs(middle - centres[rows]) / scale)
        is_one_value = width < 1.5 * step
        is_fine = mass * width < (_COARSE if mean_only else _FINE / far) * scale
        is_fine |= width < _FAR_FINENESS * (far - 1) * scale
        done = is_one_value | (middle <= lower) | (middle >= upper) | (mass < 1e-18)
        done |= is_fine & (width > _MANY_STEPS * step * (not mean_only))
        lean = np.where(is_one_value, 0, 2 / 3 * ((middle - lower) / width - left / np.maximum(mass, 1e-300)))
        owners.append(rows[done])
        points.append((lower + width * (0.5 + lean))[done])
        masses.append(mass[done])
        variances.append(((width**2 - step**2) / 12 - (width * lean) ** 2)[done])
        rows, lower, upper = (
            np.tile(rows[~done], 2),
            np.r_[lower[~done], middle[~done]],
            np.r_[middle[~done], upper[~done]],
        )
    rows, values, weights = map(np.concatenate, (owners, points, masses))

    def average(terms: Floats) -> Floats:
        return np.bincount(rows, weights * terms, count) / np.maximum(np.bincount(rows, weights, count), 1e-300)

    shifts = average(values - centres[rows])
    distances = np.abs(values - centres[rows] - shifts[rows])
    is_outermost = (values < quantiles[rows, 1]) | (values > quantiles[rows, -2])
    has_mean, has_sd = (
        average(distances**power * is_outermost) <= _FROM_THE_FAR_TAIL * average(distances**power) for power in (1, 2)
    )
    sds = np.sqrt(np.maximum(average(distances**2 + np.concatenate(variances)), 0))
    return np.where(has_mean, centres + shifts, np.copysign(np.inf, shifts)), np.where(has_sd, sds, np.inf)


def _mass(given: NumberGiven, rows: Ints, lower: Floats, upper: Floats) -> Floats:
    present = upper - lower > given.column.resolution / 2
    mass = np.zeros(len(lower))
    mass[present] = np.exp(given.log_between(rows[present], lower[present], upper[present]))
    return mass
