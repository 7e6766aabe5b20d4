"""Looking up values in a rising table, without the branches that random values would mispredict."""

import math

import numpy as np

from densitas.numerics.arrays import Floats, Ints
from densitas.numerics.jit import inline, jit
from densitas.numerics.scalar import fast_exp, largest


def counts_at_most(rising: Floats, values: Floats) -> Ints:
    """NumPy's `searchsorted` from the right, but a missing value gives 0."""
    return search(np.array(rising), np.require(values, float, ["C", "W"]))


@jit
def search(rising: Floats, values: Floats) -> Ints:
    """All searches of a block go down together, so that no load waits for the one before it."""
    counts = np.zeros(len(values), np.int64)
    for start in range(0, len(values), 256):
        own, wanted, left = counts[start : start + 256], values[start : start + 256], len(rising) + 1
        while left > 1:
            half = left >> 1
            for i in range(len(own)):
                own[i] += half * (rising[np.uint64(own[i] + half - 1)] <= wanted[i])
            left -= half
    return counts


def draw_indices(weights: Floats, count: int, rng: np.random.Generator) -> Ints:
    cumulative = weights.cumsum()
    return counts_at_most(cumulative[:-1], rng.random(count) * cumulative[-1])


def draw_by_log_weight(log_weights: Floats, count: int, rng: np.random.Generator) -> Ints:
    return draw_indices(np.exp(log_weights - log_weights.max()), count, rng)


@inline
def index_of_share(running: Floats, row: int, share: float) -> int:
    """The entry in which `share` of the total falls, in one row of running sums."""
    left = running.shape[1]
    wanted, found = share * running[row, left - 1], 0
    while left > 1:
        half = left >> 1
        found += half * (running[row, np.uint64(found + half - 1)] <= wanted)
        left -= half
    return found


@inline
def bin_of(edges: Floats, value: float) -> int:
    """Bins include their upper edge. A value past the outer edges gets the nearest bin."""
    found, left = 0, len(edges) - 1
    while left > 1:
        half = left >> 1
        found += half * (edges[np.uint64(found + half)] < value)
        left -= half
    return found


def pick_by_row(log_weights: Floats, rows: Ints, uniforms: Floats) -> Ints:
    """For each of `rows`, a choice in proportion to that row's (choice, row) weights."""
    return pick_from(running_weights(log_weights), rows, uniforms)


def running_weights(log_weights: Floats) -> Floats:
    """The (row, choice) running sums that `pick_from` takes."""
    return _running(relative_weights(np.require(log_weights.T, float, ["C", "W"]))[0])


@jit
def relative_weights(logs: Floats) -> tuple[Floats, Floats]:
    """The (row, choice) weights over each row's largest, and the log of that."""
    weights, tops = np.empty(logs.shape), np.empty(len(logs))
    for i in range(len(logs)):
        top = largest(logs[i])
        for k in range(logs.shape[1]):
            weights[i, k] = fast_exp(max(logs[i, k] - top, -800.0))
        tops[i] = top if top > -1e300 else -math.inf
    return weights, tops


@jit
def _running(weights: Floats) -> Floats:
    """In place. A row without any weight gets its first choice."""
    for i in range(len(weights)):
        total = 0.0
        for k in range(weights.shape[1]):
            total += weights[i, k]
            weights[i, k] = total
        for k in range(0 if total > 0 else weights.shape[1]):
            weights[i, k] = 1.0
    return weights


@jit
def pick_from(running: Floats, rows: Ints, uniforms: Floats) -> Ints:
    chosen = np.empty(len(rows), np.int64)
    for i in range(len(rows)):
        chosen[i] = index_of_share(running, rows[i], uniforms[i])
    return chosen


@jit
def counts_below(rising: Floats, rows: Ints, values: Floats) -> Ints:
    """For each value, how many entries in its own row of `rising` are less."""
    counts = np.zeros(len(rows), np.int64)
    for i in range(len(rows)):
        left = rising.shape[1] + 1
        while left > 1:
            half = left >> 1
            counts[i] += half * (rising[rows[i], counts[i] + half - 1] < values[i])
            left -= half
    return counts


@jit
def row_sums(table: Floats, picks: Ints, start: Floats) -> Floats:
    """For each row of `picks`, `start` plus the rows of `table` that it names."""
    sums = np.empty((len(picks), len(start)))
    for i in range(len(picks)):
        for k in range(len(start)):
            sums[i, k] = start[k]
        for pick in picks[i]:
            for k in range(len(start)):
                sums[i, k] += table[pick, k]
    return sums
