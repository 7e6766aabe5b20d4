"""A regression along a grid of one parent. From one node to the next, only the trees that split there change."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from densitas.core.warp import Warp
from densitas.models.explained.predictor import Lookups, Predictor, leaf_of, locate
from densitas.numerics.arrays import Floats, Ints
from densitas.numerics.jit import inline, jit
from densitas.numerics.scalar import rough_exp

_STEPS = 1024  # of a residual's CDF, on each side of 0
_HALFWAY = 3.0  # the residual that takes half of those


@lru_cache(64)
def tabulated_tails(residual: Warp) -> Floats:
    """The probability below each of many residuals, and then above minus each, so that both tails keep their digits."""
    places = np.arange(-_STEPS, _STEPS + 1) / _STEPS
    values = _HALFWAY * places / np.maximum(1 - np.abs(places), 1e-9)
    return np.r_[ndtr(residual.forward(values)), ndtr(-residual.forward(-values))]


@inline
def _place(z: float) -> float:
    """Of a residual among the steps of its CDF."""
    z = (z if z < 1e9 else 1e9) if z > -1e9 else -1e9
    return _STEPS + _STEPS * z / (_HALFWAY + abs(z))


@inline
def _tail(tails: Floats, place: float) -> float:
    step = np.uint32(place)
    return tails[step] + (place - step) * (tails[step + np.uint32(1)] - tails[step])


@jit
def _multiply_between(tails: Floats, lower: Floats, upper: Floats, masses: Floats) -> None:
    """By the probability of a residual between each pair of limits, which are spent."""
    for g in range(len(masses)):  # apart from the lookups, this vectorises
        low, high, is_upper = _place(lower[g]), _place(upper[g]), lower[g] + upper[g] > 0
        lower[g], upper[g] = (4 * _STEPS + 1 - high if is_upper else low), (4 * _STEPS + 1 - low if is_upper else high)
    for g in range(len(masses)):
        masses[g] *= _tail(tails, upper[g]) - _tail(tails, lower[g])


@jit
def residual_masses(tails: Floats, edges: Floats, locations: Floats, scales: Floats, shares: Floats) -> Floats:
    """The (row, bin) probabilities, times `shares`. The linked `edges` are each row's own, or one row for all."""
    size = edges.shape[1] - 1
    masses, lower, upper = np.empty((len(scales), size)), np.empty(size), np.empty(size)
    for i in range(len(scales)):
        ends, location, inverse, share = edges[i % len(edges)], locations[i], 1 / scales[i], shares[i]
        for g in range(size):
            lower[g], upper[g], masses[i, g] = (ends[g] - location) * inverse, (ends[g + 1] - location) * inverse, share
        _multiply_between(tails, lower, upper, masses[i])
    return masses


class Scan(NamedTuple):
    """What the parent at `place` adds to each (output, node), and each change in a tree's mask on the way.

    `slots` are the changes' places in a flat (output, node) matrix.
    """

    place: int
    effects: Floats
    trees: Ints
    masks: Ints
    slots: Ints

    @classmethod
    def of(cls, predictor: Predictor, place: int, nodes: Floats) -> Scan:
        lookups = predictor.lookups
        start, end = lookups.starts[place : place + 2]
        entries, pasts = _located(nodes, start, end, lookups.is_number[place], lookups.knots)
        effects = lookups.levels[entries] + lookups.slopes[entries] * pasts[:, None] + predictor.intercepts
        masks = lookups.masks[lookups.mask_rows[entries]]
        at, trees = np.nonzero(np.vstack([np.ones(masks.shape[1], bool), masks[1:] != masks[:-1]]))
        slots = predictor.forest.outputs[trees] * len(nodes) + at
        return cls(place, effects.T.copy(), trees.astype(np.uint32), masks[at, trees], slots.astype(np.uint32))


@jit
def _located(values: Floats, start: int, end: int, is_number: bool, knots: Floats) -> tuple[Ints, Floats]:
    entries, pasts = np.empty(len(values), np.int64), np.empty(len(values))
    for i in range(len(values)):
        entries[i], pasts[i] = locate(values[i], start, end, is_number, knots)
    return entries, pasts


class Outcomes(NamedTuple):
    """What is known of the explained column in each row.

    `classes` is the output whose logit it took, among those from `first_logit` on; or -1 if there are none. `lower`
    and `upper` are a number's linked limits, or NaN.
    """

    first_logit: int
    classes: Ints
    lower: Floats
    upper: Floats
    tails: Floats


@jit
def weigh_by_regression(
    lookups: Lookups, scan: Scan, outcomes: Outcomes, values: Floats, which: Ints, masses: Floats, places: Ints
) -> None:
    """A `Weigher`, from the parents' (parent, row) `values`."""
    starts, knots, is_number, levels, slopes, mask_rows, masks, leaves, _ = lookups
    place, effects, changed, new_masks, slots = scan
    first_logit, classes, lower, upper, tails = outcomes
    (count, size), trees = effects.shape, masks.shape[1]
    possible, current = np.empty(trees, np.uint32), np.empty(trees)
    outputs, weights, lows, highs = np.empty((count, size)), np.empty(size), np.empty(size), np.empty(size)
    steps = outputs.ravel()
    for index, i in enumerate(which):
        for slot in range(len(steps)):
            steps[slot] = 0.0
        for t in range(trees):
            possible[t], current[t] = masks[0, t], 0.0
        for j in range(len(values)):
            if j != place:
                entry, past = locate(values[j, i], starts[j], starts[j + 1], is_number[j], knots)
                for output in range(count):
                    outputs[output, 0] += levels[entry, output] + slopes[entry, output] * past
                row = mask_rows[entry]
                for t in range(trees if row else 0):
                    possible[t] &= masks[row, t]
        for change in range(len(changed)):
            t = changed[change]
            leaf = leaves[leaf_of(t, possible[t] & new_masks[change])]
            steps[slots[change]] += leaf - current[t]
            current[t] = leaf
        for one in range(0, count, 2):  # two running sums at a time, since each step waits for the one before it
            other, total, other_total = min(one + 1, count - 1), 0.0, 0.0
            for g in range(size):
                total, other_total = total + outputs[one, g], other_total + outputs[other, g]
                outputs[one, g], outputs[other, g] = total + effects[one, g], other_total + effects[other, g]
        row_masses, taken, low, high = masses[places[index]], classes[i], lower[i], upper[i]
        if taken >= 0:
            for g in range(size):
                weights[g] = 0.0
            for output in range(first_logit, count):
                for g in range(size):
                    weights[g] += rough_exp(min(outputs[output, g] - outputs[taken, g], 600.0))
            for g in range(size):
                row_masses[g] /= weights[g]
        if low == low:
            for g in range(size):
                inverse = rough_exp(-outputs[1, g])
                lows[g], highs[g] = (low - outputs[0, g]) * inverse, (high - outputs[0, g]) * inverse
            _multiply_between(tails, lows, highs, row_masses)
