"""Finding columns of which one is never above the other."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.special import ndtr, ndtri

from densitas.numerics.arrays import Floats
from densitas.table.columns import Column, Number
from densitas.table.rules.chance import MOST_BROKEN, cliff, needed, shortfall
from densitas.table.rules.kinds import Order
from densitas.table.rules.rows import RuleRows

_SCREENED_ROWS = 384
_MOST_PARTNERS = 8  # judged for one column; those farther above it tend to follow through a chain
_JUDGED_ROWS = 20_000
_LEAST_CROSSING = 0.02  # of independent draws from the two margins; with fewer, the margins explain the order
_MOST_UNEXPLAINED = 0.2  # of those crossings
_WINDOWS = 1 / 64, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1  # in standard deviations of the difference
_FARTHEST_EDGE = 0.5  # likewise; an edge farther from zero is no sign of an order
_BEND = 0.5  # how much faster than a normal's a tail may steepen
_FEW_VALUES = 5
_STRONG = 0.93  # the correlation granted to chance where there are too few values to show a tail
_TIES_MISSED = 10  # rows one step apart, from which no tie at all means that none is allowed
_KNOTS = 33
_SMOOTH_ROWS = 2000
_TIGHTEST = 1 - 1e-9
_SMOOTH_SHARE = 0.5  # of the crossings under a smooth dependence, whose true form is unknown


def found_orders(rows: RuleRows) -> Iterator[Order]:
    places, sample = rows.quantities, rows.sampled_numbers
    is_date = np.array([rows.schema.columns[j].kind == "date" for j in places])
    for i, low in enumerate(places):
        some = sample[np.flatnonzero(~np.isnan(sample[:, i]))[: rows.screen_size(_SCREENED_ROWS)]]
        own = some[:, i, None]
        above = (own > some).sum(0)
        highs = np.flatnonzero((above <= 2 + 2 * MOST_BROKEN * len(some)) & (is_date == is_date[i]))
        below, crossing = (own < some[:, highs]).sum(0), (np.roll(own, 1) > some[:, highs]).sum(0)
        highs = highs[(3 * above[highs] <= crossing) & (crossing >= 3) & (below > above[highs])]
        if len(highs) > (most := rows.screen_size(_MOST_PARTNERS)):
            highs = highs[np.argsort(-_pressure(own, some[:, highs]), kind="stable")[:most]]
        for k in highs.tolist():
            if _is_promising(sample[:, i], sample[:, k], len(rows.matrix)) and (rule := _judged(rows, low, places[k])):
                yield rule


def _pressure(low: Floats, highs: Floats) -> Floats:
    """For each of `highs`, the rows just above `low` less a few times those below it: a rough rank of its promise."""
    differences = (highs - low)[low[:, 0] > low.min()]
    typical = np.nansum(np.abs(differences), 0) / np.maximum((~np.isnan(differences)).sum(0), 1)
    return (differences <= typical / 4).sum(0) - 5 * (differences < 0).sum(0)


def _is_promising(low: Floats, high: Floats, rows: int) -> bool:
    """A second screen, for long tables: whether a smooth dependence would cross more often than the sample does."""
    some = np.flatnonzero(~np.isnan(low + high))[:_SMOOTH_ROWS]
    if rows < 2 * _SMOOTH_ROWS or len(some) < _SMOOTH_ROWS or not (broken := (low[some] > high[some]).sum()):
        return True
    return bool(broken < 3 + 1.5 * _MOST_UNEXPLAINED * len(some) * _smooth_crossings(low[some], high[some]))


def _judged(rows: RuleRows, j: int, k: int) -> Order | None:
    columns, candidates = (rows.schema.columns[j], rows.schema.columns[k]), len(rows.quantities) ** 2
    low, high = rows.numbers(j), rows.numbers(k)
    both = ~np.isnan(low + high)
    low, high = low[both], high[both]
    broken = int((low > high).sum())
    if broken > MOST_BROKEN * len(low) or len(low) < 2:
        return None
    lows, highs = np.sort(low), np.sort(high)
    crossings = float(np.searchsorted(highs, lows).mean())
    enough = needed(candidates, broken)
    if crossings < max(_LEAST_CROSSING * len(low), broken / _MOST_UNEXPLAINED) or shortfall(broken, crossings) < enough:
        return None
    step = min(_step(columns[0], lows), _step(columns[1], highs))
    is_strict = step > 0 and not (low == high).any() and (np.abs(high - low - step) < step / 2).sum() >= _TIES_MISSED
    rule = Order(columns[0].name, columns[1].name, bool(is_strict))
    # Two dates of one row are not unrelated quantities: that one always comes first is evidence enough.
    if columns[0].kind == "date" and not broken:
        return rule if crossings / 2 >= enough else None
    if max(np.count_nonzero(np.diff(lows)), np.count_nonzero(np.diff(highs))) < _FEW_VALUES:
        return rule if shortfall(broken, len(low) * _crossing_share(lows, highs, _STRONG)) >= enough else None
    # Margins of different shapes can nearly touch, so that a smooth dependence has an edge of its own.
    some = np.random.default_rng(0).choice(len(low), min(len(low), _JUDGED_ROWS), replace=False)
    smooth = len(low) * _smooth_crossings(low[some], high[some])
    if broken > _MOST_UNEXPLAINED * smooth or shortfall(broken, _SMOOTH_SHARE * smooth) < enough / 2:
        return None
    free = np.flatnonzero((low > highs[0]) & (high < lows[-1]))  # in other rows the ranges leave no choice
    if len(free) > _JUDGED_ROWS:
        free = np.random.default_rng(0).choice(free, _JUDGED_ROWS, replace=False)
    return rule if len(free) > enough and _is_crowded(low[free], high[free], step, enough) else None


def _step(column: Column, ordered: Floats) -> float:
    if isinstance(column, Number):
        return column.resolution
    steps = np.diff(ordered)
    return float(steps[steps > 0].min()) if steps.any() else 0.0


def _crossing_share(lows: Floats, highs: Floats, correlation: float) -> float:
    """The share of rows that would cross if these sorted margins were joined as normal scores are."""
    shares = (np.arange(size := min(len(lows), _SMOOTH_ROWS)) + 0.5) / size
    limits = ndtri(np.searchsorted(highs, lows[(shares * len(lows)).astype(int)]) / len(highs))
    return float(ndtr((limits - correlation * ndtri(shares)) / math.sqrt(1 - correlation**2)).mean())


def _smooth_crossings(low: Floats, high: Floats) -> float:
    """`_crossing_share` at the columns' own correlation, corrected for what ties hide of it."""
    untied, scores = ndtri((np.arange(len(low)) + 0.5) / len(low)), []
    for values in (low, high):
        order = np.argsort(values)
        groups = np.append(0, np.cumsum(np.diff(values[order]) > 0))
        scores.append(np.empty(len(low)))
        scores[-1][order] = (np.bincount(groups, untied) / np.bincount(groups))[groups] / untied.std()
    correlation = np.mean(scores[0] * scores[1]) / max(scores[0].var() * scores[1].var(), 1e-9)
    return _crossing_share(np.sort(low), np.sort(high), float(np.clip(correlation, -_TIGHTEST, _TIGHTEST)))


def _is_crowded(low: Floats, high: Floats, step: float, enough: float) -> bool:
    """Whether rows press against the boundary, both as measured and in normal scores.

    Skewed columns have small differences wherever both are small, which normal scores undo.
    """
    spread = np.random.default_rng(0).random(len(low)) * step  # a tie fills the cell next to the boundary
    kept = low <= high
    if not kept.any() or _edge(high + spread - low, float((high - low)[kept].min()), step) < enough:
        return False
    shares = ndtr(np.linspace(-1, 1, _KNOTS) * ndtri(1 - 0.25 / len(low)))
    pooled = np.sort(np.concatenate([low + spread[::-1], high + spread]))
    knots, firsts = np.unique(pooled[(shares * len(pooled)).astype(int)], return_index=True)
    bottom, top, spread_top, next_top = (
        np.interp(x, knots, ndtri(shares[firsts])) for x in (low, high, high + spread, high + step)
    )
    return _edge(spread_top - bottom, float((top - bottom)[kept].min()), float(np.median(next_top - top))) >= enough


def _edge(differences: Floats, least: float, step: float) -> float:
    """The evidence that the differences stop short at `least`, rather than run out."""
    ordered = np.sort(differences) - least
    trim = int(MOST_BROKEN * len(ordered))
    deviation = float(ordered.clip(ordered[trim], ordered[-1 - trim]).std())
    if not deviation or least > _FARTHEST_EDGE * deviation + step:
        return 0.0
    best = 0.0
    for width in {math.ceil(w * deviation / step) * step if step else w * deviation for w in _WINDOWS}:
        outside, near, far = np.diff(np.searchsorted(ordered, width * np.arange(-1, 3))).tolist()
        # One row is at the edge because the edge was put there.
        best = max(best, cliff(outside, max(near - 1, 0), far, _BEND * math.exp(-min((width / deviation) ** 2, 50))))
    return best
