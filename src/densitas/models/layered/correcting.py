"""Weighted draws of some rows' missing values, which correct tables for the factors that those had to leave out."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from densitas.core.tables import Grid
from densitas.models.layered.draws import Draws
from densitas.models.layered.regrouping import PLAIN_LEVELS, PRIOR_DRAWS, ROW_SCORES
from densitas.numerics.arrays import Bools, Floats, Ints
from densitas.numerics.jit import jit
from densitas.numerics.scalar import rough_exp
from densitas.numerics.search import bin_of


@dataclass(frozen=True, eq=False)
class RowDraws:
    """The draws of row i run from `starts[i]` for `counts[i]`.

    Attributes
    ----------
    values, logs, weights
        The (column, draw) values, the (factor, draw) logs, and their product as shares within each row.
    log_totals
        Each row's log-probability.
    is_from_base
        Whether a row's draws follow its own evidence, and not a narrowed one.
    """

    starts: Ints
    counts: Ints
    values: Floats
    logs: Floats
    weights: Floats
    log_totals: Floats
    is_from_base: Bools

    @classmethod
    def of(cls, rows: int, parts: Iterable[tuple[Draws, Floats, Bools]]) -> "RowDraws":
        starts, counts, size = np.zeros(rows, np.int64), np.zeros(rows, np.int64), 0
        log_totals, is_from_base, values, logs, weights = np.full(rows, np.nan), np.zeros(rows, bool), [], [], []
        for draws, *of_rows in parts:
            log_totals[draws.rows], is_from_base[draws.rows] = of_rows
            each = counts[draws.rows] = len(draws.matrix) // len(draws.rows)
            starts[draws.rows], size = size + each * np.arange(len(draws.rows)), size + len(draws.matrix)
            values.append(draws.matrix.T)
            logs.append(draws.logs)
            weights.append(np.exp(draws.log_weights - draws.log_means[:, None]).ravel() / each)
        joined = (np.hstack(own) if own else np.empty((0, 0)) for own in (values, logs))
        return cls(starts, counts, *joined, np.concatenate([np.empty(0), *weights]), log_totals, is_from_base)

    def correct(
        self, column: int, rows: Ints, left_out: Bools, is_counted: Bools, grid: Grid, masses: Floats, places: Ints
    ) -> None:
        """As `Regrouping` does for a profile, for the `rows` whose masses are at `places`."""
        is_counted, values = (
            is_counted | ~self.is_from_base[rows],
            np.ascontiguousarray(self.values[column : column + 1]),
        )
        draws = self.starts[rows], self.counts[rows], values.ravel(), self.weights, np.ascontiguousarray(self.logs)
        bins = grid.edges, bool(grid.is_single.all())
        _correct(*draws, left_out.copy(), is_counted, *bins, ndtr(ROW_SCORES), PLAIN_LEVELS, masses, places)

    def quantiles(self, column: int, rows: Ints, shares: Floats) -> Floats:
        values = np.ascontiguousarray(self.values[column : column + 1]).ravel()
        return _quantiles(self.starts[rows], self.counts[rows], values, self.weights, shares)


@jit
def _quantiles(starts: Ints, counts: Ints, values: Floats, weights: Floats, shares: Floats) -> Floats:
    """By bisection on the draws' own values, which needs no sort."""
    found = np.full(len(starts), np.nan)
    for i in range(len(starts)):
        own, shares_of = values[starts[i] : starts[i] + counts[i]], weights[starts[i] : starts[i] + counts[i]]
        low, high = -math.inf, math.inf
        for pivot in own:
            if low < pivot < high:
                below = 0.0
                for d in range(len(own)):
                    below += shares_of[d] if own[d] <= pivot else 0.0
                low, high = (pivot, high) if below < shares[i] else (low, pivot) if below == below else (high, high)
        found[i] = high if high < math.inf else math.nan
    return found


@jit
def _correct(
    starts: Ints,
    counts: Ints,
    values: Floats,
    weights: Floats,
    logs: Floats,
    left_out: Bools,
    is_counted: Bools,
    edges: Floats,
    is_each_a_group: bool,
    levels: Floats,
    plain_levels: Floats,
    masses: Floats,
    places: Ints,
) -> None:
    size, most = masses.shape[1], 1
    for count in counts:
        most = max(most, count)
    of_table = np.empty(most)
    drawn, weighted, expected = np.empty(size + 1), np.empty(size), np.empty(size)
    for i in range(len(starts)):
        first, count, row = starts[i], counts[i], masses[places[i]]
        top, total, exact = -1e300, 0.0, 0.0
        for d in range(count):  # each draw's weight under the factors that the table holds
            of_table[d] = 0.0
        for k in range(len(logs)):
            for d in range(0 if left_out[k, i] or is_counted[i] else count):
                of_table[d] += logs[k, first + d]
        for d in range(count):
            top = max(top, of_table[d])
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
            is_end = is_each_a_group or g == size - 1 or (seen == 0 and drawn[g + 1] > 0)
            while level < len(levels) and running >= levels[level]:
                level, is_end = level + 1, True
            while plain_level < len(plain_levels) and seen >= plain_levels[plain_level] * count:
                plain_level, is_end = plain_level + 1, True
            if is_end:
                if is_counted[i]:
                    ratio = share / max(mass, 1e-300) + prior / exact
                else:
                    ratio = (share + prior) / (expected_share / total + prior)
                for other in range(start, g + 1):
                    row[other] *= ratio
                start, share, expected_share, mass = g + 1, 0.0, 0.0, 0.0
