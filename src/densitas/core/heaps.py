"""Where a column departs from a smooth shape: heaps, bands, steps and second peaks.

The column's law is a mix of the smooth shape and of histograms that correct it, from coarse ones to one bar for
each recurring value. Cross-validation sets the mix, so that a smooth column stays smooth.
"""

from typing import NamedTuple

import numpy as np

from densitas.numerics.arrays import Bools, Floats
from densitas.numerics.jit import jit
from densitas.numerics.scalar import fast_log, largest
from densitas.numerics.stacking import mixing_weights

_PENALTIES = np.array([5.0, 2.5])  # nats that a bar must earn
_FOLDS = 3
_MOST_EDGES = 1000
_BARS_A_CUBE_ROOT = 1.2  # of the number of values, which is the rate at which a histogram's error falls fastest
_DISCOUNT = 0.7  # of a count, as in absolute discounting
_MARGIN = 0.7  # spacings, by which a band is taken to reach past its last value
_MOST_CELLS = 4000
_LEAST_GAIN = 2.0  # nats in all


class Bars(NamedTuple):
    """A histogram over the smooth shape's own CDF: the share of the mass below each of `edges`."""

    edges: Floats
    below: Floats


class Values(NamedTuple):
    """Sorted distinct values as positions in [0, 1] under the smooth CDF: their cells' two ends, and their counts."""

    lower: Floats
    upper: Floats
    counts: Floats


def corrections(values: Values) -> tuple[Bars, Floats] | None:
    """The best mix as one histogram, and the edges of the clearest structure. None if the smooth shape will do."""
    is_rounded = bool((values.upper > values.lower).any())
    # Dealing out the counts, not the rows, makes a weight of 2 the same as a repeated row.
    whole = np.maximum(np.rint(values.counts), 1).astype(np.int64)
    dealt = np.random.default_rng(0).multinomial(whole, [1 / _FOLDS] * _FOLDS).T * (values.counts / whole)
    ratios, weights = [], []
    for held in dealt:
        train = values.counts - held > 1e-9
        if train.sum() > 1 and held.any():
            part = Values(values.lower[train], values.upper[train], (values.counts - held)[train])
            lower, upper = values.lower[held > 0], values.upper[held > 0]
            of_bars = [_ratio(bars, lower, upper) for bars in _histograms(part, is_rounded)]
            ratios.append([np.ones(len(lower)), *of_bars])
            weights.append(held[held > 0])
    if not ratios:
        return None
    mix = _earned_mix(np.concatenate(ratios, axis=1), np.concatenate(weights))
    if not mix[1:].any():
        return None
    bars = _histograms(values, is_rounded)
    edges = np.unique(np.concatenate([bar.edges for bar, share in zip(bars, mix[1:], strict=True) if share]))
    below = mix[0] * edges + mix[1:] @ [np.interp(edges, *bar) for bar in bars]
    return Bars(edges, below), bars[1].edges


def _histograms(values: Values, is_rounded: bool) -> list[Bars]:
    """From the coarsest."""
    made = [_equal_bars(values), *_best_bars(values), *([_cell_bars(values)] if is_rounded else [])]
    return list(map(_with_tails, made))


def _earned_mix(ratios: Floats, weights: Floats) -> Floats:
    """Admit the histograms from the coarsest, each only if it raises the held-out likelihood beyond chance."""
    logs, kept = np.log(np.maximum(ratios, 1e-30)), [0]
    mix, best = np.eye(len(ratios))[0], 0.0
    for index in range(1, len(ratios)):
        shares = mixing_weights(logs[[*kept, index]], weights, prior=0.5)
        gain = float(weights @ np.log(shares @ ratios[[*kept, index]]))
        if gain > best + _LEAST_GAIN:
            kept, best = [*kept, index], gain
            mix[kept] = shares
    return mix


def _ratio(bars: Bars, lower: Floats, upper: Floats) -> Floats:
    """The histogram's density at each value, relative to the smooth shape's."""
    heights = np.diff(bars.below) / np.diff(bars.edges)
    return heights[np.searchsorted(bars.edges[1:-1], (lower + upper) / 2)]


def _bars(edges: Floats, values: Values, counts: Floats) -> Bars:
    """Bars between the least and the greatest value, in counts."""
    first, last = max(values.lower[0] - 1e-13, 0.0), min(values.upper[-1] + 1e-13, 1.0)
    edges = np.unique(np.concatenate([[first, last], np.clip(edges, first + 1e-13, last - 1e-13)]))
    edges = edges[np.concatenate([[True], (edges[1:-1] > first + 1e-12) & (edges[1:-1] < last - 1e-12), [True]])]
    below = np.concatenate([[0.0], counts.cumsum()])[np.searchsorted((values.lower + values.upper) / 2, edges)]
    below[[0, -1]] = 0, counts.sum()
    return Bars(edges, below)


def _with_tails(bars: Bars) -> Bars:
    """Shares of the whole axis. A new value falls past either end about once in as many rows as there are."""
    before, after = int(bars.edges[0] > 0), int(bars.edges[-1] < 1)
    below = np.concatenate([[0.0] * before, before + bars.below, [before + bars.below[-1] + 1] * after])
    return Bars(np.concatenate([[0.0] * before, bars.edges, [1.0] * after]), below / below[-1])


def _equal_bars(values: Values) -> Bars:
    cumulative = values.counts.cumsum()
    pieces = max(2, round(_BARS_A_CUBE_ROOT * cumulative[-1] ** (1 / 3)))
    after = np.searchsorted(cumulative, cumulative[-1] * (np.arange(1, pieces) / pieces - 1e-9))
    after = after[after < len(cumulative) - 1]
    return _bars((values.upper[after] + values.lower[after + 1]) / 2, values, values.counts)


def _cell_bars(values: Values) -> Bars:
    """A value seen once is weak evidence of a heap, so every count is discounted."""
    kept = np.sort(np.argsort(-values.counts, kind="stable")[:_MOST_CELLS])
    values = Values(values.lower[kept], values.upper[kept], values.counts[kept])
    return _bars(np.concatenate(values[:2]), values, values.counts - _DISCOUNT * np.minimum(values.counts, 1))


def _best_bars(values: Values) -> list[Bars]:
    """For each penalty, the histogram of highest penalised likelihood (Scargle's Bayesian blocks)."""
    lower, upper, counts = values
    is_rounded = (upper > lower).any()
    distances = np.diff(np.concatenate([[0.0], lower, [1.0]]))
    if not is_rounded:  # a value reaches as far as its nearer neighbour lies, but not past halfway to the other
        near = np.minimum(distances[:-1], distances[1:])
        lower, upper = lower - np.minimum(near, distances[:-1] / 2), upper + np.minimum(near, distances[1:] / 2)
    if 2 * len(counts) > _MOST_EDGES:
        lower, upper = _likely_edges(lower, upper, counts, distances[1:-1])
    grid = _bars(np.concatenate([lower, upper]), values, counts)
    found = [Bars(grid.edges[ends], grid.below[ends]) for ends in _partitions(grid.edges, grid.below, _PENALTIES)]
    return found if is_rounded else list(map(_widened, found))


def _widened(bars: Bars) -> Bars:
    """A band is wider than the values seen in it, by a spacing or so."""
    widths = np.diff(bars.edges)
    spacing = widths / np.maximum(np.diff(bars.below), 1e-9)
    reach = np.minimum(spacing[:-1], spacing[1:]) * _MARGIN
    shift = np.where(spacing[:-1] < spacing[1:], np.minimum(reach, widths[1:] / 3), -np.minimum(reach, widths[:-1] / 3))
    return Bars(bars.edges + np.concatenate([[0.0], shift, [0.0]]), bars.below)


def _likely_edges(lower: Floats, upper: Floats, counts: Floats, distances: Floats) -> tuple[Floats, Floats]:
    """Both sides of the distances that are widest for their neighbourhood, and of distances at evenly spaced ranks."""
    logs = np.log(np.maximum(distances, 1e-300))  # rounding can leave neighbours out of order
    around = np.convolve(logs, [1, 1, 1, 0, 1, 1, 1], "same") / 6
    standing = logs - around + np.log(np.maximum(counts[:-1], counts[1:]))
    widest = np.argsort(-standing.round(6), kind="stable")[: _MOST_EDGES // 3]
    cumulative = counts.cumsum()
    even = np.searchsorted(cumulative, cumulative[-1] * np.linspace(1e-9, 1 - 1e-9, _MOST_EDGES // 3))
    return np.concatenate([lower[:1], lower[widest + 1]]), upper[np.concatenate([widest, even])]


@jit
def _partitions(edges: Floats, below: Floats, penalties: Floats) -> Bools:
    """Marks the (penalty, edge) pairs that are kept."""
    shape = len(penalties), len(edges)
    best, previous, chosen = np.zeros(shape), np.zeros(shape, np.int64), np.zeros(shape, np.bool_)
    of_bar, scores = np.empty(len(edges)), np.empty(len(edges))
    for end in range(1, len(edges)):
        for start in range(end):
            held = below[end] - below[start] + 1e-30
            of_bar[start] = held * fast_log(held / (edges[end] - edges[start] + 1e-15))
        for p in range(len(penalties)):
            for start in range(end):
                scores[start] = best[p, start] + of_bar[start]
            top, first = largest(scores[:end]), 0
            while scores[first] < top - 1e-6:  # so that rounding breaks no tie
                first += 1
            best[p, end], previous[p, end] = scores[first] - penalties[p], first
    for p in range(len(penalties)):
        end = len(edges) - 1
        while end:
            chosen[p, end], end = True, previous[p, end]
        chosen[p, 0] = True
    return chosen
