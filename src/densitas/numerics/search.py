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
    return pick_from(running_weights(log_weights)[0], rows, uniforms)


def running_weights(log_weights: Floats) -> tuple[Floats, Floats]:
    """From (choice, row) log-weights, the (row, choice) running sums that `pick_from` takes, and each row's log-sum."""
    weights = np.array(log_weights.T, float, order="C")
    return weights, make_relative(weights) + _accumulate(weights)


@jit
def make_relative(logs: Floats) -> Floats:
    """In place, turn (row, choice) logs into weights over each row's largest, and return the log of that."""
    tops = np.empty(len(logs))
    for i in range(len(logs)):
        top = largest(logs[i])
        for k in range(logs.shape[1]):
            logs[i, k] = fast_exp(max(logs[i, k] - top, -800.0))
        tops[i] = top if top > -1e300 else -math.inf
    return tops


def log_totals(logs: Floats) -> Floats:
    """`log_sum` down a (choice, row) matrix, several times as fast for the many rows of a regression."""
    return _log_totals(np.require(logs, float, ["C", "W"]))


@jit
def _log_totals(logs: Floats) -> Floats:
    tops, totals = np.full(logs.shape[1], -1e300), np.zeros(logs.shape[1])
    for k in range(len(logs)):
        for i in range(len(tops)):
            tops[i] = logs[k, i] if logs[k, i] > tops[i] else tops[i]
    for k in range(len(logs)):
        for i in range(len(tops)):
            totals[i] += fast_exp(logs[k, i] - tops[i])
    for i in range(len(tops)):
        totals[i] = tops[i] + math.log(totals[i])
    return totals


@jit
def _accumulate(weights: Floats) -> Floats:
    """In place, and return the log of each row's sum. A row without any weight gets its first choice."""
    log_sums = np.empty(len(weights))
    for i in range(len(weights)):
        total = 0.0
        for k in range(weights.shape[1]):
            total += weights[i, k]
            weights[i, k] = total
        for k in range(0 if total > 0 else weights.shape[1]):
            weights[i, k] = 1.0
        log_sums[i] = math.log(total)
    return log_sums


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
