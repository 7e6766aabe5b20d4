"""How surprising a cell is: minus the log of the probability of a value at least as unlikely.

For a number that is the mass where the density is no higher than at the value. The axis is cut into panels
whose masses are exact, and a panel is split until it is clearly above that level, clearly below it, too
light to matter, or well described by a parabola in the log-density.
"""

import math
from typing import NamedTuple

import numpy as np

from densitas.core.conditionals import Given, LabelGiven, NumberGiven
from densitas.core.gridded import GridGiven
from densitas.numerics.arrays import Bools, Floats, Ints, log_sum
from densitas.numerics.jit import jit
from densitas.numerics.scalar import fast_exp

_PROBES = (-1e6, -3.5, -1.0, 0.0, 1.0, 3.5, 1e6)  # in spreads from the centre
_NEGLIGIBLE = 0.05
_SMOOTH = 0.2  # a Gaussian's log-density bulges this much over a panel of 1.5 sds
_FAR_ABOVE = 10.0  # nats; a valley is unlikely to hide between two ends this high
_FEWEST_CELLS = 12  # shorter runs of cells are counted one by one
_SLICES = 16
_MOST_ROUNDS = 60
_TIE = 1e-9


class _Panels(NamedTuple):
    """Open intervals between probes, with the log-density at each end."""

    row: Ints
    low: Floats
    high: Floats
    at_low: Floats
    at_high: Floats

    def take(self, which: Bools | np.bool_) -> _Panels:
        return _Panels(self.row[which], self.low[which], self.high[which], self.at_low[which], self.at_high[which])


def surprise(given: Given, values: Floats) -> Floats:
    column, unknown = given.column, given.column.is_surprise(values)
    if isinstance(given, LabelGiven):
        own = given.log_probs[given.rows, values.astype(int), None]
        log_shares = given.log_share(given.log_probs <= own + _TIE)
    else:
        log_shares = _log_share_below(given, np.clip(values, *given.column.bounds))
    if unknown.any():
        # What the schema reserves for surprises, but never less surprising than the nearest known value.
        log_reserved = column.log_surprise(values[unknown]) + (
            0 if isinstance(given, LabelGiven) else np.log(given.column.spread)
        )
        nearest = given.log_probs.min(1) if isinstance(given, LabelGiven) else log_shares
        log_shares[unknown] = np.minimum(log_reserved, nearest[unknown])
    return -np.minimum(log_shares, 0.0) + 0.0


def _log_share_below(given: NumberGiven, values: Floats) -> Floats:
    column, rows = given.column, given.rows
    masses = np.array(column.point_masses)
    if column.resolution or not len(masses):
        return _log_level_mass(given, rows, values)
    # A point mass has no density to compare, so it is weighed against the whole of the rest, or of the tails.
    log_masses = given.log_at(rows.repeat(len(masses)), np.tile(masses, len(rows))).reshape(len(rows), -1)
    held = column.is_point_mass(values)
    log_rest = np.log(np.maximum(-np.expm1(log_sum(log_masses, axis=1)), 1e-300))
    level = log_masses[rows, np.minimum(np.searchsorted(masses, values), len(masses) - 1)]
    if not held.all():
        level[~held] = log_rest[~held] = _log_level_mass(given, rows[~held], values[~held])
    parts = np.column_stack([log_masses, log_rest])
    return log_sum(np.where(parts > level[:, None] + _TIE, -np.inf, parts), axis=1)


def _log_level_mass(given: NumberGiven, rows: Ints, values: Floats) -> Floats:
    if isinstance(given, GridGiven):
        return given.log_level_mass(rows, values)
    column, step = given.column, given.column.resolution
    log_step = math.log(step) if step else 0.0
    places = np.arange(len(rows))

    def log_density(places: Ints, at: Floats) -> Floats:
        return np.maximum(given.log_at(rows[places], at) - log_step, -1e300)

    def count_cells(places: Ints, densities: Floats) -> None:
        if step:
            below = densities <= level[places] + _TIE
            found[:] += np.bincount(places[below], np.exp(densities[below] - level[places[below]]) * step, len(rows))

    level = log_density(places, values)
    found = np.zeros(len(rows))  # in units of the value's own density, so that far tails do not underflow
    probes = np.sort(np.column_stack([np.tile(_probes(given), (len(rows), 1)), values]), axis=1)
    densities = log_density(places.repeat(probes.shape[1]), probes.ravel()).reshape(probes.shape)
    is_new = np.diff(probes, axis=1, prepend=-np.inf) > 0
    count_cells(np.nonzero(is_new)[0], densities[is_new])
    ends = probes[:, :-1], probes[:, 1:], densities[:, :-1], densities[:, 1:]
    panels = _Panels(places.repeat(probes.shape[1] - 1), *(end.ravel() for end in ends))
    if not step:
        panels = panels.take(
            ~((panels.low[:, None] < column.point_masses) & (panels.high[:, None] > column.point_masses)).any(1)
        )
    for rounds_left in reversed(range(_MOST_ROUNDS)):
        panels = panels.take(panels.high - panels.low > 1.5 * step)
        if not len(panels.row):
            break
        lower, upper = panels.low + step / 2, panels.high - step / 2
        log_mass = given.log_between(rows[panels.row], lower, upper)
        at_low, at_high, log_mass = (x - level[panels.row] for x in (panels.at_low, panels.at_high, log_mass))
        below, doubt = _judge(at_low, at_high, log_mass, upper - lower, step)
        known = found + np.bincount(panels.row, np.where(doubt == 0, below, 0), len(rows))
        done = (doubt <= _NEGLIGIBLE * known[panels.row]) | (rounds_left == 0)
        found += np.bincount(panels.row[done], below[done], len(rows))
        panels = panels.take(~done)
        middle = _middle(given, panels)
        at_middle = log_density(panels.row, middle)
        count_cells(panels.row, at_middle)
        halves = panels._replace(high=middle, at_high=at_middle), panels._replace(low=middle, at_low=at_middle)
        panels = _Panels._make(map(np.concatenate, zip(*halves, strict=True)))
    return np.where(level > -1e300, np.log(np.maximum(found, 1e-12 * column.spread)) + level, -np.inf)


def _probes(given: NumberGiven) -> Floats:
    column = given.column
    inset = column.resolution or 1e-9 * column.spread
    around = np.add.outer(column.point_masses, (-inset, 0, inset) if column.resolution else (-inset, inset)).ravel()
    probes = column.nearest(np.r_[column.centre + column.spread * np.array(_PROBES), around])
    margin = 0 if column.resolution else inset
    return np.unique(np.clip(probes, column.lower + margin, column.upper - margin))


def _middle(given: NumberGiven, panels: _Panels) -> Floats:
    """Halfway on a scale that is linear near the centre and logarithmic far from it."""
    column = given.column
    low, high = (np.arcsinh((end - column.centre) / column.spread) for end in (panels.low, panels.high))
    near = np.abs(high - low) < 0.5
    middle = np.where(near, (panels.low + panels.high) / 2, column.centre + column.spread * np.sinh((low + high) / 2))
    return column.nearest(np.clip(middle, panels.low + column.resolution, panels.high - column.resolution))


@jit
def _judge(at_low: Floats, at_high: Floats, log_mass: Floats, width: Floats, step: float) -> tuple[Floats, Floats]:
    """For each panel, the mass where the log-density is below 0, and how much that may be off."""
    below, doubt, weights = np.zeros(len(width)), np.zeros(len(width)), np.empty(_SLICES)
    for i in range(len(width)):
        top, fall = max(at_low[i], at_high[i]), abs(at_high[i] - at_low[i]) + 1e-12
        mean_density = log_mass[i] - math.log(width[i])
        # How far the mean density lies above that of a straight line between the ends' logs.
        bulge = mean_density - top - math.log(-math.expm1(-fall) / fall)
        most = math.exp(min(mean_density, 0.0)) * width[i]
        if top - fall > _FAR_ABOVE or (top - fall > _TIE and -_SMOOTH / 4 < bulge < 2 * _SMOOTH):
            continue
        if top < -_TIE and (abs(bulge) < _SMOOTH / 4 or (abs(bulge) < 2 * _SMOOTH and fall > 8 * bulge)):
            below[i] = most
        elif abs(bulge) < _SMOOTH and fall < 6 and width[i] >= _FEWEST_CELLS * step:
            for part in range(_SLICES):
                t = (part + 0.5) / _SLICES
                height = top - fall * t + 6 * bulge * t * (1 - t)
                slope = abs(6 * bulge * (1 - 2 * t) - fall) / _SLICES + 1e-7
                weights[part] = fast_exp(height - top)
                below[i] += weights[part] * min(max(0.5 - (height - 1e-7) / slope, 0.0), 1.0)
            below[i] = min(below[i] / weights.sum() * math.exp(min(log_mass[i], 700.0)), width[i])
        else:
            below[i], doubt[i] = most if top <= _TIE else most / 2, most
    return below, doubt
