"""The mean and standard deviation of one number, from the probabilities of intervals alone."""

import numpy as np

from densitas.distributions.conditionals import NumberGiven
from densitas.numerics.arrays import Floats

_TAILS = np.array([1e-15, 1e-9, 1e-4, 0.02, 0.25, 0.5])
_FINENESS = 2e-6  # a panel is split while its probability times its width exceeds this share of the scale


def mean_and_sd(given: NumberGiven) -> tuple[float, float]:
    """Split the axis into panels until each is narrow or light, and take the density in each as linear."""
    column, step = given.column, given.column.resolution
    shares = np.r_[_TAILS, 1 - _TAILS]
    marks = np.unique(np.r_[given.quantile(np.zeros(len(shares), int), shares), column.point_masses])
    if len(marks) == 1:
        return float(marks[0]), 0.0
    centre, scale = np.median(marks), np.ptp(marks[len(marks) // 3 : len(marks) - len(marks) // 3]) or np.ptp(marks)
    # Single values: every mark's cell, or else the point masses. Panels lie strictly between them.
    singles = marks if step else np.array(column.point_masses)
    points, masses = [singles], [np.exp(given.log_at(np.zeros(len(singles), int), singles))]
    variances = [np.zeros(len(singles))]
    lower, upper = (
        (marks[:-1] + step / 2, marks[1:] - step / 2)
        if step
        else (np.nextafter(marks[:-1], np.inf), np.nextafter(marks[1:], -np.inf))
    )
    while (present := upper - lower > step / 2).any():
        lower, upper = lower[present], upper[present]
        width = upper - lower
        middle = column.floor((lower + upper) / 2) + step / 2
        left, right = _mass(given, lower, middle), _mass(given, middle, upper)
        mass, far = left + right, np.maximum(1, np.abs(middle - centre) / scale)
        is_cell = width < 1.5 * step
        done = (
            is_cell
            | (middle <= lower)
            | (middle >= upper)
            | ((mass * width * far < _FINENESS * scale) & (width > 64 * step))
        )
        done |= mass < 1e-18
        lean = np.where(is_cell, 0, 2 / 3 * ((middle - lower) / width - left / np.maximum(mass, 1e-300)))
        points.append((lower + width * (0.5 + lean))[done])
        masses.append(mass[done])
        variances.append(((width**2 - step**2) / 12 - (width * lean) ** 2)[done])
        lower, upper = np.r_[lower[~done], middle[~done]], np.r_[middle[~done], upper[~done]]
    offsets, weights = np.concatenate(points) - centre, np.concatenate(masses)
    mean = np.average(offsets, weights=weights)
    variance = np.average((offsets - mean) ** 2 + np.concatenate(variances), weights=weights)
    return float(centre + mean), float(np.sqrt(max(variance, 0.0)))


def _mass(given: NumberGiven, lower: Floats, upper: Floats) -> Floats:
    present = upper - lower > given.column.resolution / 2
    mass = np.zeros(len(lower))
    mass[present] = np.exp(given.log_between(np.zeros(present.sum(), int), lower[present], upper[present]))
    return mass
