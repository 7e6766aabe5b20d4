"""How strongly each pair of columns depends on each other."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, erfc, ndtri, xlogy

from densitas.numerics.arrays import Floats, Ints, some_rows
from densitas.numerics.distinct import first_occurrences
from densitas.numerics.threads import chunks
from densitas.table.training import Sample

_MOST_LEVELS, _FINE_LEVELS = 24, 64
_MOST_LEVELS_IN_ALL = 1500  # unless that leaves fewer than two for each column
_MOST_CROSSED = 3500  # levels
_CLEAR = 1e-3
_MOST_ROWS = 30_000


class Coarse(NamedTuple):
    """Some rows with each column cut into a few levels, numbered through all columns. Missing is `starts[-1]`."""

    levels: Ints
    starts: Ints
    weights: Floats
    scores: Floats  # each level's normal score; 0 for unordered labels


class Dependence(NamedTuple):
    """For each pair of columns: mutual information in nats, less what chance gives, and the p-value of independence."""

    information: Floats
    p_values: Floats


def dependence_of(sample: Sample) -> Dependence:
    return sample.once("dependence", lambda: pairwise(coarsened(sample)))


def shows_dependence(sample: Sample) -> bool:
    """Whether some pair of columns depends on each other beyond any doubt."""
    p_values = dependence_of(sample).p_values
    return bool(p_values.min() * p_values.size / 2 < _CLEAR)


def information_in(draws: Sample) -> Floats:
    """Each pair's mutual information, from so many draws that finer levels do. The diagonal is 0."""
    found = np.maximum(pairwise(coarsened(draws, _FINE_LEVELS, len(draws))).information, 0)
    return (found + found.T) / 2 * (1 - np.eye(len(found)))


def coarsened(sample: Sample, most_levels: int = _MOST_LEVELS, most_rows: int = _MOST_ROWS) -> Coarse:
    def coarsen() -> Coarse:
        rows = some_rows(len(sample), most_rows)
        matrix, weights = sample.matrix[rows], sample.weights[rows]
        most = max(3, min(round((weights.sum() / 10) ** 0.5), _MOST_LEVELS_IN_ALL // len(sample.schema), most_levels))
        columns = [_levels(matrix[:, j], weights, c.kind != "categorical", most) for j, c in enumerate(sample.schema)]
        starts = np.cumsum([0, *(len(scores) for _, scores in columns)])
        levels = np.column_stack([np.where(own < 0, starts[-1], own + starts[j]) for j, (own, _) in enumerate(columns)])
        return Coarse(levels, starts, weights, np.concatenate([scores for _, scores in columns]))

    return sample.once(("coarse", most_levels, most_rows), coarsen)


def _levels(values: Floats, weights: Floats, ordered: bool, most: int) -> tuple[Ints, Floats]:
    """Values merged into at most `most` levels: with their neighbours if they are ordered, and else the rarest."""
    known, levels = ~np.isnan(values), np.full(len(values), -1)
    if not known.any():
        return levels, np.zeros(1)
    _, first, codes = np.unique(values[known], return_index=True, return_inverse=True)
    shares = np.bincount(codes, weights[known]) / weights[known].sum()
    if len(shares) <= most:
        merged = np.arange(len(shares))
    elif ordered:
        merged = np.unique(((shares.cumsum() - shares / 2) * most + 1e-9).astype(int), return_inverse=True)[1]
    else:
        merged = np.minimum(np.argsort(np.lexsort((first, -shares))), most - 1)
    levels[known], shares = merged[codes], np.bincount(merged, shares)
    return levels, ndtri(shares.cumsum() - shares / 2) * ordered


def pairwise(rows: Coarse) -> Dependence:
    """From every pair's table of counts, which one product of indicator matrices gives."""
    levels, starts, weights, scores = rows
    if starts[-1] > _MOST_CROSSED:
        return _by_correlation(rows)
    counts = np.zeros((starts[-1], starts[-1]))
    for part in chunks(len(levels), 4096):
        indicators = np.zeros((len(weights[part]), starts[-1] + 1), np.float32)
        np.put_along_axis(indicators, levels[part], np.sqrt(weights[part, None]), axis=1)
        counts += (indicators.T @ indicators)[:-1, :-1]

    def by_column(matrix: Floats) -> Floats:
        return np.add.reduceat(matrix, starts[:-1], axis=1)

    def by_pair(matrix: Floats) -> Floats:
        return by_column(by_column(matrix).T)

    margins = by_column(counts)  # (level, other column): over the rows in which both are known
    totals = by_column(margins.T)
    own = by_column(xlogy(margins, margins).T)
    g_statistic = 2 * (by_pair(xlogy(counts, counts)) - own - own.T + xlogy(totals, totals))
    free = np.maximum(by_column((margins.T > 0).astype(float)) - 1, 0)
    freedom = np.maximum(free * free.T, 1)
    # A test on normal scores sees a weak monotone relation that the table's many degrees of freedom would hide.
    first, second = (by_column(margins.T * scores**power) / np.maximum(totals, 1e-300) for power in (1, 2))
    covariance = by_pair(counts * np.outer(scores, scores)) / np.maximum(totals, 1e-300) - first * first.T
    variance = second - first**2
    trend = totals * covariance**2 / np.maximum(variance * variance.T, 1e-12)
    p_values, pairs = np.ones(trend.shape), np.triu_indices(len(trend), 1)
    of_tables = chdtrc(freedom[pairs], np.maximum(g_statistic[pairs], 0))
    p_values[pairs] = p_values.T[pairs] = 2 * np.minimum(of_tables, erfc(np.sqrt(trend[pairs] / 2)))
    return Dependence((g_statistic - freedom) / (2 * weights.sum()), np.minimum(p_values, 1.0))


def _by_correlation(rows: Coarse) -> Dependence:
    """Where the tables of counts would not fit in memory. It sees only relations that are about monotone."""
    is_known, weights = rows.levels < rows.starts[-1], rows.weights[:, None]
    centred = (
        rows.levels - (rows.levels * is_known * weights).sum(0) / np.maximum((is_known * weights).sum(0), 1e-300)
    ) * is_known
    points = (centred * np.sqrt(weights) / np.maximum(np.sqrt(rows.weights @ centred**2), 1e-300)).astype(np.float32)
    squares, total = np.minimum((points.T @ points) ** 2, np.float32(0.999)), np.float32(rows.weights.sum())
    p_values = erfc(np.sqrt(total * squares / 2))
    np.fill_diagonal(p_values, 1.0)
    return Dependence(-(np.log1p(-squares) + 1 / total) / 2, p_values)


def bootstrapped(rows: Coarse, rng: np.random.Generator) -> Coarse:
    """A Bayesian bootstrap. Equal rows are merged first, so that a weight of 2 is the same as a repeated row."""
    first, weights = first_occurrences(rows.levels, rows.weights)
    return rows._replace(levels=rows.levels[first], weights=rng.gamma(weights))
