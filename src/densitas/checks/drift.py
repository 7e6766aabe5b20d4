"""Whether a batch differs from the training rows, in which columns or pairs, and how."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from densitas.checks.baseline import LEVELS, Baseline, Counts, with_spans
from densitas.checks.two_sample import chi_square_test, score_test, share_test
from densitas.numerics.arrays import Floats
from densitas.table.columns import Column, Labels, Number
from densitas.table.progression import following, latest_values
from densitas.table.schema import Schema
from densitas.text_table import percent, short_number

LEVEL = 0.04  # the chance of any false alarm in a batch
_OF_PAIRS = 0.3  # their part of that chance
_MOST_PAIRS_LISTED = 20
_CENTRING_SWEEPS = 10
_UNIQUE = 3  # rows, that one value of a timestamp may have held if it is to be called stuck


class Drift(NamedTuple):
    """`size` is a share of the rows, and `p_value` allows for all of the tests of its batch."""

    column: str
    size: float
    p_value: float
    drifted: bool
    what_changed: str


class _Test(NamedTuple):
    """`weight` is its part of its column's chance of a false alarm. A `plain` change explains the others away."""

    p_value: float
    weight: float
    size: float
    words: str
    is_plain: bool = False


def drifts(schema: Schema, baseline: Baseline, batch: Counts) -> list[Drift]:
    """One for each column, and for each pair that has drifted although its columns have not; the clearest first."""
    columns, moving = with_spans(schema), following(schema, {*latest_values(schema)})
    found = []
    for j, column in enumerate(columns if batch.rows else ()):
        tests = list(_Comparison(column, j, baseline, batch).tests(moves_on=j in moving))
        part = (1 - _OF_PAIRS * bool(len(baseline.pairs))) / len(columns) / max(sum(test.weight for test in tests), 1)
        tests = [test._replace(p_value=min(1.0, test.p_value / (test.weight * part))) for test in tests]
        clear = sorted((test for test in tests if test.p_value < LEVEL), key=lambda x: (not x.is_plain, x.p_value))
        size, p_value = (
            max((test.size for test in clear or tests), default=0.0),
            min([1.0, *(x.p_value for x in tests)]),
        )
        told = [test for test in clear if test.is_plain] or clear[:1]
        found.append(Drift(column.name, size, p_value, bool(clear), "; ".join(test.words for test in told)))
    if batch.rows:
        found += _of_pairs(schema, baseline, batch, moving | {j for j, own in enumerate(found) if own.drifted})
    return sorted(found, key=lambda own: (not own.drifted, -own.size if own.drifted else own.p_value))


class _Comparison:
    """One column on both sides, each scaled to the rows that it is worth."""

    def __init__(self, column: Column, j: int, baseline: Baseline, batch: Counts) -> None:
        self._column, self._j, self._baseline, self._batch = column, j, baseline, batch
        self._scales = [side.effective / side.bins[j].sum() for side in (baseline.counts, batch)]
        self._whole = baseline.counts.bins[j] * self._scales[0], batch.bins[j] * self._scales[1]
        self._old, self._new = (side[:-1] for side in self._whole)

    def tests(self, moves_on: bool) -> Iterator[_Test]:
        if self._baseline.knows_missing:
            old, new = self._whole
            yield _share(old[-1], old.sum(), new[-1], new.sum(), "missing in")._replace(is_plain=True)
        if not (self._old.any() and self._new.any()):
            return
        if isinstance(self._column, Number) and not (moves_on and self._baseline.peaks[self._j].max() > _UNIQUE):
            yield from self._stuck(self._column)
        if not moves_on:
            yield from (
                self._of_labels(self._column) if isinstance(self._column, Labels) else self._of_bins(self._column)
            )
            yield from self._of_order() if self._column.kind != "categorical" else ()

    def _stuck(self, column: Number) -> Iterator[_Test]:
        value, weight = max(self._batch.repeats[self._j].items(), key=lambda item: item[1])
        peak = self._baseline.peaks[self._j][self._baseline.binnings[self._j](np.array([value]))[0]]
        old, new = max(peak * self._scales[0], 1.0), weight * self._scales[1]
        if new / self._new.sum() > old / self._old.sum():
            test = _share(old, self._old.sum(), new, self._new.sum(), f"stuck at {column.spell(value)} in", "at most ")
            # It is the commonest of about as many values as would make up the batch.
            is_most = test.size > self._distance / 2
            yield test._replace(p_value=test.p_value * self._old.sum() / old, is_plain=bool(is_most))

    def _of_bins(self, column: Number) -> Iterator[_Test]:
        edges = [column.spell(float(f"{x:.12g}")) for x in self._baseline.binnings[self._j].edges]
        names = [f"{edges[0]} or less", *(f"over {a}, up to {b}" for a, b in pairwise(edges))]
        old = self._old.copy()
        old[[0, -1]] += self._new[[0, -1]] > 0  # one row in as many as there were falls past each end
        yield self._odd_bin(old, [*names, f"over {edges[-1]}"], is_open=False)

    def _of_labels(self, column: Labels) -> Iterator[_Test]:
        old, new, is_rare = self._old.copy(), self._new.copy(), self._baseline.counts.bins[self._j][:-1] <= 2
        is_rare[-1] = True
        is_rare[-2] |= bool(column.pooled)
        for side in (old, new):  # which labels are new, and which only rare, hangs on the luck of the training rows
            side[-1], side[:-1] = side[is_rare].sum(), side[:-1] * ~is_rare[:-1]
        old[-1] += 3 * self._scales[0] * np.count_nonzero(self._baseline.counts.bins[self._j][:-1] == 3) + (new[-1] > 0)
        names = [*(repr(column.spell(code)) for code in range(len(column.labels))), "new or rare labels"]
        yield (test := self._odd_bin(old, names, is_open=True))
        yield _Test(chi_square_test(self._old, self._new), 2, self._distance, test.words)

    def _odd_bin(self, old: Floats, names: list[str], is_open: bool) -> _Test:
        totals = self._old.sum(), self._new.sum()
        new = self._new if not is_open else np.append(self._new[:-1] * (old[:-1] > 0), 0.0)
        new[-1] += (totals[1] - new.sum()) * is_open
        old = np.minimum(old, totals[0])
        p_values = share_test(old, totals[0], new, totals[1])
        p_values[-1] = 1.0 if is_open and new[-1] / totals[1] < old[-1] / totals[0] else p_values[-1]
        odd = int(np.lexsort((-new / totals[1], p_values.round(12)))[0])
        test = _share(old[odd], totals[0], new[odd], totals[1], f"{names[odd]} in")
        return test._replace(p_value=float(p_values[odd]) * np.count_nonzero(old + new), weight=1 + is_open)

    def _of_order(self) -> Iterator[_Test]:
        old, new = (side[: -1 if isinstance(self._column, Labels) else None] for side in (self._old, self._new))
        if not new.any():
            return
        pooled = (old + new) / (old + new).sum()
        scores = ndtri(np.clip(pooled.cumsum() - pooled / 2, 1e-4, 1 - 1e-4))
        of_level, of_spread = score_test(np.array([old, old]), np.array([new, new]), np.array([scores, scores**2]))
        rise, widening = ((new / new.sum() - old / old.sum()) @ scores**power for power in (1, 2))
        words = "higher" if rise > 0 else "lower"
        if isinstance(self._column, Number):
            sides = self._batch, self._baseline.counts
            now, was = (side.sums[self._j] / side.bins[self._j][:-1].sum() for side in sides)
            spell = self._column.spell if self._column.is_temporal else short_number
            words += f": the mean is {spell(now)}, and was {spell(was)}"
        yield _Test(float(of_level), 3, self._distance, words)
        yield _Test(float(of_spread), 1, self._distance, "more spread out" if widening > 0 else "less spread out")

    @property
    def _distance(self) -> float:
        """The largest difference in the share below any value, or in the share of any set of labels."""
        differences = self._new / self._new.sum() - self._old / self._old.sum()
        is_ordered = self._column.kind != "categorical"
        return float(np.abs(differences.cumsum()).max() if is_ordered else np.abs(differences).sum() / 2)


def _share(old: float, old_total: float, new: float, new_total: float, what: str, hedge: str = "") -> _Test:
    was, now = old / old_total, new / new_total
    words = f"{what} {percent(now)} of rows, and was in {hedge}{percent(was)}"
    return _Test(float(share_test(old, old_total, new, new_total)), 1, abs(now - was), words)


def _of_pairs(schema: Schema, baseline: Baseline, batch: Counts, skipped: set[int]) -> list[Drift]:
    """Two tests of each: along its own pattern of dependence, and of the correlation of its ranks."""
    kept = np.flatnonzero(~np.isin(baseline.pairs, list(skipped)).any(1))
    old, new = (side.pairs[kept] * side.effective / side.bins[0].sum() for side in (baseline.counts, batch))
    if not baseline.knows_missing:
        new[:, -1], new[:, :, -1] = 0, 0
    pooled = old + new
    lifts = np.log((pooled + 2) / (_independent(pooled) + 2))
    ranks = [_normal_scores(pooled.sum(axis)) for axis in (2, 1)]
    products = ranks[0][:, :, None] * ranks[1][:, None, :]
    flat = [side.reshape(len(kept), LEVELS**2) for side in (old, new)]
    scores = [_interaction(own, pooled).reshape(len(kept), LEVELS**2) for own in (lifts, products)]
    p_values = np.array([score_test(flat[0], flat[1], own) for own in scores]) * 2 * len(baseline.pairs) / _OF_PAIRS
    found = []
    for k in np.flatnonzero(p_values.min(0, initial=1) < LEVEL):
        a, b = (schema.columns[j] for j in baseline.pairs[kept[k]])
        was, now = (side[k] / side[k].sum() for side in (old, new))
        excess = [side - _independent(side[None])[0] for side in (was, now)]
        pull = [float((own * lifts[k]).sum()) for own in excess]
        words = "more weakly related" if 0 <= pull[1] < pull[0] else "related in another way"
        words = "hardly related any more" if abs(pull[1]) < 0.25 * pull[0] else words
        words = "more strongly related" if pull[1] > pull[0] else words
        if "categorical" not in (a.kind, b.kind):
            before, after = (_correlation(side, ranks[0][k], ranks[1][k]) for side in (was, now))
            words += f": the correlation is {after:.2f}, and was {before:.2f}"
        size = float(np.abs(excess[1] - excess[0]).sum() / 2)
        found.append(Drift(f"{a.name} & {b.name}", size, float(p_values[:, k].min()), True, words))
    return sorted(found, key=lambda own: -own.size)[:_MOST_PAIRS_LISTED]


def _independent(tables: Floats) -> Floats:
    totals = np.maximum(tables.sum((1, 2), keepdims=True), 1e-300)
    return tables.sum(2, keepdims=True) * tables.sum(1, keepdims=True) / totals


def _normal_scores(counts: Floats) -> Floats:
    """Of each pair's levels. A missing value scores 0."""
    shares = counts[:, :-1] / np.maximum(counts[:, :-1].sum(1, keepdims=True), 1e-300)
    return np.pad(ndtri(np.clip(shares.cumsum(1) - shares / 2, 1e-4, 1 - 1e-4)), ((0, 0), (0, 1)))


def _interaction(scores: Floats, weights: Floats) -> Floats:
    """Without what either column gives alone, so that a change in its margin does not count."""
    for axis in (1, 2) * _CENTRING_SWEEPS:
        totals = np.maximum(weights.sum(axis, keepdims=True), 1e-300)
        scores = scores - (scores * weights).sum(axis, keepdims=True) / totals
    return scores


def _correlation(shares: Floats, first: Floats, second: Floats) -> float:
    first, second = first - shares.sum(1) @ first, second - shares.sum(0) @ second
    return float(first @ shares @ second / np.sqrt((shares.sum(1) @ first**2) * (shares.sum(0) @ second**2) + 1e-300))
