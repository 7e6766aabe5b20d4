"""Weighted draws of some rows' missing values, which correct tables for the factors that those had to leave out."""

import math
from collections.abc import Iterable, Iterator

import numpy as np
from scipy.special import ndtr

from densitas.core.tables import Grid
from densitas.models.layered.draws import Draws
from densitas.models.layered.regrouping import PLAIN_LEVELS, PRIOR_DRAWS, ROW_SCORES
from densitas.numerics.arrays import Bools, Floats, Ints
from densitas.numerics.jit import jit
from densitas.numerics.scalar import largest, rough_exp
from densitas.numerics.search import bin_of


class RowDraws:
    """Each of `parts` has some rows' draws, their log-probabilities, and whether they follow the rows' own evidence."""

    def __init__(self, rows: int, parts: Iterable[tuple[Draws, Floats, Bools]]) -> None:
        self.log_totals, self.is_from_base = np.full(rows, np.nan), np.zeros(rows, bool)
        self._homes, self._firsts = np.full(rows, -1), np.zeros(rows, np.int64)
        self._parts: list[tuple[Draws, Floats]] = []
        for draws, *of_rows in parts:
            self.log_totals[draws.rows], self.is_from_base[draws.rows] = of_rows
            self._homes[draws.rows], self._firsts[draws.rows] = (
                len(self._parts),
                draws.each * np.arange(len(draws.rows)),
            )
            self._parts.append((draws, np.exp(draws.log_weights - draws.log_means[:, None]).ravel() / draws.each))

    def correct(
        self,
        column: int,
        rows: Ints,
        left_out: Bools,
        is_counted: Bools,
        are_labels: bool,
        grid: Grid,
        masses: Floats,
        places: Ints,
    ) -> None:
        """As `Regrouping` does for a profile, for the `rows` whose masses are at `places`."""
        is_counted, levels = is_counted | ~self.is_from_base[rows], (ndtr(ROW_SCORES), PLAIN_LEVELS)
        masses[places[self._homes[rows] < 0]] = np.nan
        for own, draws, logs in self._of(column, rows):
            is_held = np.ascontiguousarray(~left_out[:, own] & ~is_counted[own])
            _correct(*draws, logs, is_held, is_counted[own], grid.edges, are_labels, *levels, masses, places[own])

    def quantiles(self, column: int, rows: Ints, shares: Floats) -> Floats:
        found = np.full(len(rows), np.nan)
        for own, draws, _ in self._of(column, rows):
            found[own] = _quantiles(*draws, shares[own])
        return found

    def _of(self, column: int, rows: Ints) -> Iterator[tuple[Ints, tuple[Ints, int, Floats, Floats], Floats]]:
        """For each part: which of `rows` it has; their first draws, how many each has, the values and weights; logs."""
        homes = self._homes[rows]
        for home, (draws, weights) in enumerate(self._parts):
            if len(own := np.flatnonzero(homes == home)):
                values = np.ascontiguousarray(draws.matrix[:, column])
                yield own, (self._firsts[rows[own]], draws.each, values, weights), np.ascontiguousarray(draws.logs)


@jit
def _quantiles(starts: Ints, count: int, values: Floats, weights: Floats, shares: Floats) -> Floats:
    """By bisection on the draws' own values, which needs no sort."""
    found = np.full(len(starts), np.nan)
    for i in range(len(starts)):
        own, shares_of = values[starts[i] : starts[i] + count], weights[starts[i] : starts[i] + count]
        low, high = -math.inf, math.inf
        for pivot in own:
            if low < pivot < high:
                below = 0.0
                for d in range(len(own)):
                    below += shares_of[d] if own[d] <= pivot else 0.0
                low, high = (pivot, high) if below < shares[i] else (low, pivot) if below == below else (high, high)
        is_told = shares[i] == 0.5 or own.min() < own.max()  # a value that a rule gave says nothing of its spread
        found[i] = high if is_told and high < math.inf else math.nan
    return found


@jit
def _correct(
    starts: Ints,
    count: int,
    values: Floats,
    weights: Floats,
    logs: Floats,
    is_held: Bools,
    is_counted: Bools,
    edges: Floats,
    are_labels: bool,
    levels: Floats,
    plain_levels: Floats,
    masses: Floats,
    places: Ints,
) -> None:
    size, of_table = masses.shape[1], np.empty(count)
    drawn, weighted, expected = np.empty(size + 1), np.empty(size), np.empty(size)
    for i in range(len(starts)):
        first, row = starts[i], masses[places[i]]
        total, exact = 0.0, 0.0
        for d in range(count):  # each draw's weight under the factors that the table holds
            of_table[d] = 0.0
        for k in range(len(logs)):
            for d in range(count if is_held[k, i] else 0):
                of_table[d] += logs[k, first + d]
        top = largest(of_table)
        for d in range(count):
            of_table[d] = rough_exp(of_table[d] - top)
        for g in range(size):
            drawn[g] = weighted[g] = expected[g] = 0.0
            exact += row[g]
        for d in range(count):
            g = bin_of(edges, values[first + d])
            drawn[g] += 1
            weighted[g] += weights[first + d]
            expected[g] += of_table[d]
            total += of_table[d]
        prior, drawn[size], start, level, plain_level = PRIOR_DRAWS / count, 0.0, 0, 0, 1
        seen = running = share = expected_share = mass = 0.0
        for g in range(size):
            seen, running = seen + drawn[g], running + weighted[g]
            share, expected_share, mass = share + weighted[g], expected_share + expected[g], mass + row[g]
            is_end = are_labels or g == size - 1 or (seen == 0 and drawn[g + 1] > 0)
            while level < len(levels) and running >= levels[level]:
                level, is_end = level + 1, True
            while plain_level < len(plain_levels) and seen >= plain_levels[plain_level] * count:
                plain_level, is_end = plain_level + 1, True
            # A bin that passes two levels at once is a group of its own, or its weight would spread over a wide gap.
            if is_end or (level + 1 < len(levels) and running + weighted[g + 1] >= levels[level + 1]):
                if is_counted[i]:
                    ratio = share / max(mass, 1e-300) + prior / exact
                else:
                    ratio = (share + prior) / (expected_share / total + prior)
                for other in range(start, g + 1):
                    row[other] *= ratio
                start, share, expected_share, mass = g + 1, 0.0, 0.0, 0.0
