"""A linear relation among a few columns, fitted despite slips, in the shortest numbers that the rows allow."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from densitas.numerics.arrays import Floats, Ints
from densitas.table.rules.supports import reweighted

_ROUNDS = 10
_SURE = 5.0  # standard errors, for a term to be kept
_PLAUSIBLE = 3.5  # standard errors, within which a shorter number may stand for an estimate
_NOISE = 1e-11  # of a column's spread: what float arithmetic leaves of an exact relation
_SPARE_ROWS = 8


class Relation(NamedTuple):
    """The first column is the `terms` times their `slopes`, plus a constant, in the `rows` that are no slips."""

    terms: list[int]
    slopes: Floats
    rows: Ints


def robust_relation(values: Floats, precision: Floats) -> Relation | None:
    """Of the first column on those others that matter. `precision` is each row's weight."""
    centred = values - np.median(values, axis=0)
    scale = np.abs(centred).mean(0)
    if not scale[0]:
        return None
    scores, terms = centred / np.where(scale > 0, scale, 1), np.flatnonzero(scale)[1:].tolist()
    trust = precision / precision.mean() / np.maximum((np.abs(scores).max(1) / 10) ** 2, 1)
    while terms and len(values) >= len(terms) + _SPARE_ROWS:
        design = np.column_stack([np.ones(len(values)), scores[:, terms]])
        errors = np.abs(reweighted(design, scores[:, 0], trust, _ROUNDS)[1]) * np.sqrt(precision / precision.mean())
        rows = np.flatnonzero(errors <= 3 * np.quantile(errors, 0.9) + 1e-6)
        slopes, standard = least_squares(design[rows], scores[rows, 0], precision[rows])
        sureness = (np.abs(slopes) / (standard + 10 * _NOISE))[1:]
        if sureness.min() >= _SURE:
            return Relation(terms, slopes[1:] * scale[0] / scale[terms], rows)
        # Of terms that stand in for each other none looks sure, so those go one at a time.
        idle = (sureness < _SURE) & (np.abs(slopes[1:]) < 1e-2)
        idle[sureness.argmin()] |= not idle.any()
        terms = [term for term, is_idle in zip(terms, idle, strict=True) if not is_idle]
    return None


def least_squares(design: Floats, y: Floats, precision: Floats) -> tuple[Floats, Floats]:
    """The slopes and their standard errors."""
    root = np.sqrt(precision)
    norms = np.maximum(np.linalg.norm(design * root[:, None], axis=0), 1e-300)
    left, singular, right = np.linalg.svd(design * root[:, None] / norms, full_matrices=False)
    inverse = right.T / np.maximum(singular, _NOISE)
    slopes = inverse @ (left.T @ (y * root) * (singular > _NOISE)) / norms
    variance = precision @ (y - design @ slopes) ** 2 / max(len(y) - len(slopes), 1)
    floor = _NOISE**2 * float(precision @ y**2) / len(y)
    return slopes, np.sqrt((variance + floor) * (inverse**2).sum(1)) / norms


def shortest(value: float, error: float) -> float:
    """The number with the fewest digits, or whose reciprocal has, that the estimate cannot be told from."""
    return next((x for x in _shorter(value) if abs(x - value) <= _PLAUSIBLE * error), value)


def _shorter(value: float) -> Iterator[float]:
    yield 0.0
    for digits in range(13):
        yield float(f"{value:.{digits}e}")
        if 0 < abs(value) < 1:
            yield 1 / float(f"{1 / value:.{digits}e}")


def short_slopes(design: Floats, y: Floats) -> list[float]:
    """Each is fixed in turn, and the rest fitted again. The last column is the constant's, tried as 0 first."""
    size, ones = design.shape[1], np.ones(len(y))
    slopes, errors = least_squares(design, y, ones)
    if not shortest(slopes[-1], errors[-1]):
        design = design[:, :-1]
        slopes, errors = least_squares(design, y, ones)
    fixed: list[float] = []
    while design.shape[1]:
        fixed.append(shortest(float(slopes[0]), float(errors[0])))
        y, design = y - fixed[-1] * design[:, 0], design[:, 1:]
        if design.shape[1]:
            refitted, narrower = least_squares(design, y, ones)
            # Subtracting the terms so far leaves their float error behind.
            slopes, errors = refitted, np.maximum(narrower, 1e-10 * np.abs(refitted))
    return fixed + [0.0] * (size - len(fixed))
