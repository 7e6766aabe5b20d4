"""Leave-one-out likelihoods of product kernels, with the expected counts that give their gradient."""

import math
from typing import NamedTuple

import numpy as np

from densitas.models.kde.borrowing import borrowing
from densitas.numerics.arrays import Floats, Ints
from densitas.numerics.jit import inline, summing_jit
from densitas.numerics.scalar import rough_exp

SQUARED = 0.0


class Pairs(NamedTuple):
    """Every pair of a held row and a centre.

    In one column a pair costs `match` if its values are equal, and otherwise `miss + slope * distance`.

    Attributes
    ----------
    centres, costs, starts
        (columns, rows) values, minus their log-weights, and where each group of rows with one scale starts.
    caps
        By column: the most that the distance can be, or `SQUARED` for the square of the difference.
    held, weights, own_costs
        By held row: its place among the centres, its weight, and the cost of the weight it has as its own centre.
    slots, missing_costs
        By held row and column: which (match, miss, slope) applies, or -1 for none; and the cost under a missing value.
    """

    centres: Floats
    costs: Floats
    starts: Ints
    caps: Floats
    held: Ints
    weights: Floats
    own_costs: Floats
    slots: Ints
    missing_costs: Floats


@inline
def _distance(difference: float, cap: float) -> float:
    squared, capped = difference * difference, abs(difference) if abs(difference) < cap else cap
    return squared if cap == SQUARED else capped


@summing_jit
def _add_costs(costs: Floats, centres: Floats, value: float, cap: float, terms: Floats, of_missing: float) -> None:
    match, miss, slope = terms[0], terms[1], terms[2]
    for i in range(len(costs)):
        difference = centres[i] - value
        cost = match if difference == 0 else miss + slope * _distance(difference, cap)
        costs[i] += of_missing if math.isnan(difference) else cost


@summing_jit
def _add_counts(counts: Floats, odds: Floats, centres: Floats, value: float, cap: float, factor: float) -> None:
    matches = misses = distances = 0.0
    for i in range(len(odds)):
        difference, share = centres[i] - value, odds[i]
        apart = abs(difference) if abs(difference) > 0 else 0.0  # a missing value counts for nothing
        matches += share * (difference == 0)
        misses += share * (apart > 0)
        distances += share * _distance(apart, cap)
    counts[0] += factor * matches
    counts[1] += factor * misses
    counts[2] += factor * distances


@summing_jit
def _to_odds(odds: Floats, costs: Floats, reference: float) -> float:
    total = 0.0
    for i in range(len(costs)):
        share = rough_exp(min(reference - costs[i], 600.0))
        odds[i] = share if share > 1e-200 else 0.0  # products that underflow are slow
        total += odds[i]
    return total


def leave_one_out(pairs: Pairs, terms: Floats, rows: slice, log_sums: Floats) -> Floats:
    """The gradient of the weighted cost of some held rows in `terms`, which are (groups, slots, 3).

    `log_sums` receives each row's log-likelihood. On entry it is a guess, which saves a search for the largest term.
    """
    counts, (costs, odds) = np.zeros(terms.shape), np.empty((2, len(pairs.costs)))
    _leave_out(pairs, terms, rows.start, rows.stop, log_sums, counts, costs, odds)
    return counts


@borrowing
@summing_jit
def _leave_out(
    pairs: Pairs, terms: Floats, first: int, last: int, log_sums: Floats, counts: Floats, costs: Floats, odds: Floats
) -> None:
    centres, starts = pairs.centres, pairs.starts
    for row in range(first, last):
        own = pairs.held[row]
        for i in range(len(costs)):
            costs[i] = pairs.costs[i]
        costs[own] = pairs.own_costs[row]
        for group in range(len(starts) - 1):
            start, stop = starts[group], starts[group + 1]
            for j in range(len(centres)):
                slot = pairs.slots[row, j]
                if slot >= 0:
                    value, of_missing = centres[j, own], pairs.missing_costs[row, j]
                    _add_costs(
                        costs[start:stop], centres[j, start:stop], value, pairs.caps[j], terms[group, slot], of_missing
                    )
        reference = -log_sums[row]
        total = _to_odds(odds, costs, reference)
        if not 1e-100 < total < 1e100:
            reference = math.inf
            for cost in costs:
                reference = min(reference, cost)
            total = _to_odds(odds, costs, reference)
        log_sums[row], factor = math.log(total) - reference, pairs.weights[row] / total
        for group in range(len(starts) - 1):
            start, stop = starts[group], starts[group + 1]
            for j in range(len(centres)):
                slot = pairs.slots[row, j]
                if slot >= 0:
                    line = centres[j, start:stop]
                    _add_counts(counts[group, slot], odds[start:stop], line, centres[j, own], pairs.caps[j], factor)
