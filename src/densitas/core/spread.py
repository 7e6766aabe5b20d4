"""The mean and standard deviation of one number, from the probabilities of intervals alone."""

import numpy as np

from densitas.core.conditionals import NumberGiven
from densitas.numerics.arrays import Floats

_TAILS = np.array([1e-15, 1e-9, 1e-4, 0.02, 0.25, 0.5])
_FAR_FINENESS = 0.003  # or, out in a heavy tail, while its width exceeds this share of its distance
_MANY_CELLS = 8
_FINENESS = 1e-5  # a panel is split while its probability times its width exceeds this share of the scale


def mean_and_sd(given: NumberGiven) -> tuple[float, float]:
    """Split the axis into panels until each is narrow or light, and take the density in each as linear."""
    column, step = given.column, given.column.resolution
    shares = np.r_[_TAILS, 1 - _TAILS]
    quantiles = given.quantile(np.zeros(len(shares), int), shares)
    marks = np.unique(np.r_[quantiles[np.isfinite(quantiles)], column.point_masses])
    if len(marks) == 1:
        return float(marks[0]), 0.0
    centre, (low, high) = quantiles[len(_TAILS) - 1], quantiles[[3, len(_TAILS) + 3]]
    scale = (high - low) / 2 or np.ptp(marks)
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
        is_fine = (mass * width * far < _FINENESS * scale) | (width < _FAR_FINENESS * (far - 1) * scale)
        done = (
            is_cell | (middle <= lower) | (middle >= upper) | (is_fine & (width > _MANY_CELLS * step)) | (mass < 1e-18)
        )
        lean = np.where(is_cell, 0, 2 / 3 * ((middle - lower) / width - left / np.maximum(mass, 1e-300)))
        points.append((lower + width * (0.5 + lean))[done])
        masses.append(mass[done])
        variances.append(((width**2 - step**2) / 12 - (width * lean) ** 2)[done])
        lower, upper = np.r_[lower[~done], middle[~done]], np.r_[middle[~done], upper[~done]]
    offsets, weights = np.concatenate(points) - centre, np.concatenate(masses)
    mean = np.average(offsets, weights=weights)
    variance = np.average((offsets - mean) ** 2 + np.concatenate(variances), weights=weights)
    # A moment that comes largely from the outermost billionth has no finite value.
    outermost = (offsets < quantiles[1] - centre) | (offsets > quantiles[len(_TAILS) + 1] - centre)
    has_mean, has_sd = (
        (weights * np.abs(offsets - mean) ** power)[outermost].sum() <= 0.3 * weights @ np.abs(offsets - mean) ** power
        for power in (1, 2)
    )
    return float(centre + mean if has_mean else np.sign(mean) * np.inf), float(np.sqrt(variance) if has_sd else np.inf)


def _mass(given: NumberGiven, lower: Floats, upper: Floats) -> Floats:
    present = upper - lower > given.column.resolution / 2
    mass = np.zeros(len(lower))
    mass[present] = np.exp(given.log_between(np.zeros(present.sum(), int), lower[present], upper[present]))
    return mass
