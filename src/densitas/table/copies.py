"""Rows that are copies, or near-copies, of one record, as against rows that coincide by chance.

The chance that two unrelated rows agree as closely as a given pair is the product, over the columns, of the share of
rows whose values lie between the pair's own. Dependence makes that product too small, but it does so for a row's other
neighbours too. So a copy shows as a leap: it is far closer than the steps between those neighbours can explain.
"""

from typing import NamedTuple

import numpy as np
lazy from scipy.sparse import coo_array
lazy from scipy.sparse.csgraph import connected_components

from densitas.numerics.arrays import AnyFloats, Bools, Floats, Ints
from densitas.numerics.distinct import distinct_rows
from densitas.numerics.jit import jit
from densitas.numerics.threads import chunks, parallel_map
from densitas.table.columns import PRECISION
from densitas.table.schema import Schema

_FEWEST_ROWS = 20  # distinct ones
_FEWEST_COLUMNS = 3  # with fewer, any row has very close neighbours
_MOST_COLUMNS = 40  # the most varied; the product of their shares cannot underflow
_ROWS_A_LABEL = 50
_NEARLY_CONSTANT = 0.7  # the chance that two rows agree
_PROBES = 120
_NEIGHBOURS, _MOST_COPIES = 32, 10  # a row that recurs more often is a common one, unless all recur as often
_LEAP = 3.0  # typical steps; chance exceeds it for about one row in twenty
_CLOSE = 0.05  # of the rows may lie between two values that are nearly the same
_NEAR_SHARE = 0.1  # of the rows must have a near-copy, or they are merely alike
_COMPARISONS = 100_000_000  # of pairs, after which a row meets only those that are near it in a column
_SORTED_BY = 2  # columns, since a near-copy may differ in any one
_MOST_PROBED = 50_000  # rows that a probe meets


class _Ranks(NamedTuple):
    """For each column and row, the shares of rows below its value and up to it. `places` are in the schema."""

    low: AnyFloats
    high: AnyFloats
    is_label: Bools
    places: Ints

    def take(self, rows: Ints) -> _Ranks:
        return self._replace(low=self.low.take(rows, 1), high=self.high.take(rows, 1))


def exact_copies(schema: Schema, matrix: Floats) -> Ints:
    """For each row, the first row that it is a copy of, or else itself."""
    rows = sources = np.arange(len(matrix))
    firsts, kinds, counts = _distinct(matrix)
    if not _FEWEST_ROWS <= len(firsts) < len(rows):
        return rows
    if (times := _times_repeated(schema, matrix, counts)) > 1:
        order = np.argsort(kinds, kind="stable")  # equal rows lie together, in runs whose lengths `times` divides
        place = rows - (counts.cumsum() - counts)[kinds[order]]
        sources = order[rows - place + place % (counts // times).astype(int)[kinds[order]]][np.argsort(order)]
    if len(schema) == 1 or times > 1:  # what is left of a repeated table is judged under a schema of its own
        return sources
    if _fills_its_space(matrix, counts):
        return rows
    ranks = _ranks(schema, matrix).take(firsts)
    step = _typical_step(_probed(ranks, _evenly(np.arange(len(firsts))))[0])
    is_copied = _beyond_chance(ranks, _log_ties(schema, matrix[firsts], ranks), counts, step)
    return np.where(is_copied[kinds], firsts[kinds], rows)


def near_copies(schema: Schema, matrix: Floats) -> Ints:
    """For each row, the first of the rows that are nearly the same as it, or else itself."""
    rows = np.arange(len(matrix))
    # Rows that share a customer or a postcode are close in that alone, and are no copies.
    most_labels = max(len(matrix) // _ROWS_A_LABEL, _FEWEST_ROWS)
    kept = [j for j in range(len(schema)) if j not in schema.labels or len(schema.labels[j].labels) <= most_labels]
    if len(kept) < _FEWEST_COLUMNS:
        return rows
    schema, matrix = schema.select(kept), matrix[:, kept]
    firsts, kinds, counts = _distinct(matrix)
    if len(firsts) < _FEWEST_ROWS or (2 * len(firsts) < len(rows) and _fills_its_space(matrix, counts)):
        return rows
    ranks, probes = _ranks(schema, matrix).take(firsts), _evenly(np.arange(len(firsts)))
    logs, nearest = _probed(ranks, probes)
    step = _typical_step(logs)
    if len(np.unique(_links(ranks, probes, logs, nearest, step)[0])) < _NEAR_SHARE * len(probes):
        return rows
    records = _near_records(ranks, step / 2)  # where near-copies are common, a smaller leap is likely one
    is_joined, earliest = np.bincount(records)[records] > 1, np.full(len(firsts), len(rows))
    np.minimum.at(earliest, records, firsts)
    is_common = is_joined.sum() >= _NEAR_SHARE * len(rows)
    return np.where(is_joined[kinds] & is_common, earliest[records[kinds]], rows)


def _distinct(matrix: Floats) -> tuple[Ints, Ints, Ints]:
    """The first row of each kind, each row's kind, and the rows of each kind."""
    firsts, kinds = distinct_rows(matrix)
    np.minimum.at(firsts, kinds, np.arange(len(matrix)))
    return firsts, kinds, np.bincount(kinds)


def _fills_its_space(matrix: Floats, counts: Ints) -> bool:
    """Whether rows that agree in all other columns agree in some one only about as often as any two rows do.

    Equal rows are then a matter of chance, however much the columns repeat each other. Copies agree in every one.
    """

    def pairs(counts: Ints) -> float:
        return float(counts @ (counts - 1.0))

    rng, codes = np.random.default_rng(0), [np.unique(values, return_inverse=True)[1] for values in matrix.T]
    hashes = [rng.integers(2**64, size=own.max() + 1, dtype=np.uint64)[own] for own in codes]
    whole = np.sum(hashes, axis=0)
    for own, part in zip(codes, hashes, strict=True):
        by_chance = pairs(np.bincount(own)) / len(own) ** 2
        agreement = pairs(counts) / pairs(np.unique(whole - part, return_counts=True)[1])
        if agreement < min(_LEAP * by_chance, (1 + by_chance) / 2) and by_chance < _NEARLY_CONSTANT:
            return True
    return False


def _times_repeated(schema: Schema, matrix: Floats, counts: Ints) -> int:
    """How often the whole table was repeated. Coarse columns alone may be a balanced design, so they give 1."""
    times = int(np.gcd.reduce(counts))
    if times == 1 or np.mean(counts == times) < 0.5:
        return 1
    return times if any(len(np.unique(matrix[:, j])) >= _FEWEST_ROWS for j in schema.numbers) else 1


def _log_ties(schema: Schema, distinct: Floats, ranks: _Ranks) -> Floats:
    """The log of each row's chance of an exact match. In a fine column, that is far less than one row's share."""
    shares = (ranks.high - ranks.low).astype(float)
    for own, j in zip(shares, ranks.places, strict=True):
        if column := schema.numbers.get(int(j)):
            _, codes, counts = np.unique(distinct[:, j], return_inverse=True, return_counts=True)
            tied = max(column.resolution / column.spread, PRECISION, float(counts @ (counts - 1)) / len(distinct) ** 2)
            np.minimum(own, np.where(counts[codes] == 1, tied, 1), out=own)
    return np.log(shares).sum(0)


def _beyond_chance(ranks: _Ranks, own: Floats, counts: Ints, step: float) -> Bools:
    """Which of the repeated rows are copies. They are judged together, and then those that are common are let go."""
    repeated = (counts > 1) & (counts <= _MOST_COPIES)
    if not repeated.any() or counts[repeated].sum() < counts[counts > _MOST_COPIES].sum():
        return np.zeros(len(counts), bool)
    probes = _evenly(np.flatnonzero(repeated))
    logs = _probed(ranks, probes)[0]
    leaps = logs[:, min(2, logs.shape[1] - 1)] - own[probes]  # past the nearest two, which may be near-copies
    # Some row leaps by chance, the more surely the more rows there are to each one that recurs.
    needed = step * (_LEAP + np.log(len(counts) / repeated.sum()) / 2)
    return repeated & (own + np.log(counts.sum()) < -_LEAP) & (np.median(leaps) > needed)


def _evenly(rows: Ints) -> Ints:
    return rows[np.unique(np.linspace(0, len(rows) - 1, _PROBES).astype(int))]


def _ranks(schema: Schema, matrix: Floats) -> _Ranks:
    low, high = np.empty((2, len(schema), len(matrix)), np.float32)
    for j in range(len(schema)):
        _, codes, counts = np.unique(matrix[:, j], return_inverse=True, return_counts=True)
        high[j] = counts.cumsum()[codes] / len(matrix)
        low[j] = (counts.cumsum() - counts)[codes] / len(matrix)
    high = np.maximum(high, np.nextafter(low, np.float32(2)))
    varied = np.argsort(np.log(high - low).mean(1), kind="stable")[:_MOST_COLUMNS]
    return _Ranks(
        low[varied], high[varied], np.array([schema.columns[j].kind == "categorical" for j in varied]), varied
    )


def _probed(ranks: _Ranks, probes: Ints) -> tuple[Floats, Ints]:
    return _neighbours(ranks, probes, 0, _MOST_PROBED // 2)


def _neighbours(ranks: _Ranks, rows: Ints, column: int, reach: int) -> tuple[Floats, Ints]:
    """The log-chances of each row's closest others, rising, and which they are, among those near it in one column."""
    order = np.argsort(ranks.low[column], kind="stable")
    ordered, places = ranks.take(order), np.argsort(order)[rows]
    count = min(_NEIGHBOURS, len(order) - 1)
    found = parallel_map(lambda part: _closest(*ordered[:3], places[part], reach, count), chunks(len(rows), 64))
    return np.log(np.concatenate([x[0] for x in found])), order[np.concatenate([x[1] for x in found])]


def _typical_step(logs: Floats) -> float:
    """Under chance, the step from the kth closest row to the next is about this over k. It is 1 for independence."""
    first = min(_MOST_COPIES, logs.shape[1] // 2)
    return max(1.0, float(np.median(logs[:, -1] - logs[:, first - 1])) / np.log(logs.shape[1] / first))


def _links(ranks: _Ranks, rows: Ints, logs: Floats, nearest: Ints, step: float) -> tuple[Ints, Ints]:
    """The pairs in which one row comes before the other's last leap, and is close to it in nearly every column."""
    leaps = np.diff(logs[:, : _MOST_COPIES + 1]) > _LEAP * step
    which, place = np.nonzero(leaps[:, ::-1].cumsum(1)[:, ::-1] > 0)
    one, other = rows[which], nearest[which, place]
    between = np.maximum(ranks.low[:, one], ranks.low[:, other]) - np.minimum(ranks.high[:, one], ranks.high[:, other])
    differs = np.where(ranks.is_label[:, None], ranks.low[:, one] != ranks.low[:, other], between > _CLOSE)
    is_close = differs.sum(0) <= (len(ranks.low) > 3) + len(ranks.low) // 20
    return one[is_close], other[is_close]


def _near_records(ranks: _Ranks, step: float) -> Ints:
    rows = np.arange(ranks.low.shape[1])
    reach = max(_COMPARISONS // (2 * len(rows)), 4 * _NEIGHBOURS)
    columns = range(1 if 2 * reach >= len(rows) else _SORTED_BY)
    one, other = np.hstack([_links(ranks, rows, *_neighbours(ranks, rows, j, reach), step) for j in columns])
    links = coo_array((np.ones(len(one)), (one, other)), (len(rows),) * 2).tocsr()
    return connected_components(links.multiply(links.T), directed=False)[1]  # each must choose the other


@jit
def _closest(
    low: AnyFloats, high: AnyFloats, is_label: Bools, rows: Ints, reach: int, count: int
) -> tuple[Floats, Ints]:
    width = min(2 * reach + 1, low.shape[1])
    best, nearest = np.full((len(rows), count), np.inf), np.zeros((len(rows), count), np.int64)
    chances = np.empty(width)
    for i, row in enumerate(rows):
        start = min(max(row - reach, 0), low.shape[1] - width)
        chances[:] = 1.0
        for j in range(len(low)):
            lows, highs, least, most = low[j, start:], high[j, start:], low[j, row], high[j, row]
            if is_label[j]:
                for k in range(width):
                    chances[k] *= most - least if lows[k] == least else 1.0
            else:
                for k in range(width):
                    chances[k] *= max(highs[k], most) - min(lows[k], least)
        chances[row - start] = np.inf
        for k in range(width):
            if chances[k] < best[i, count - 1]:
                place = count - 1
                while place and best[i, place - 1] > chances[k]:
                    best[i, place], nearest[i, place] = best[i, place - 1], nearest[i, place - 1]
                    place -= 1
                best[i, place], nearest[i, place] = chances[k], start + k
    return best, nearest
