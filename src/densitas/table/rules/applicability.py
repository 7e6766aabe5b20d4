"""Finding columns that do not apply, and so are missing, for some labels of another or beyond some value of it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from densitas.numerics.arrays import Bools, Ints
from densitas.table.columns import Labels, Number
from densitas.table.rules.chance import MOST_BROKEN, cliff, needed, shortfall
from densitas.table.rules.kinds import OnlyIf
from densitas.table.rules.rows import RuleRows
from densitas.table.rules.values import values_of

_SCREENED_ROWS = 256  # with a value, and as many without
_FEWEST = 8  # rows with a value, and rows without
_MOST_LABELS = 256
_BINS = 16
_MOST_SOURCES = 10  # verified for one column
_MOST_STRAYS = 0.05  # of the values that the rows outside would have had
_RARER = 0.15  # a group whose values are this much rarer than any other's is granted to chance
_LABEL_EVIDENCE = 3.0  # nats, beside the log of the number of labels, for one label to join those ruled out
_EDGE_VALUES = 12, 25, 50, 100  # how many values next to an edge show the rate there
_PLAIN = "continuous", "rounded", "count"
_BEND = 0.7
_NEAR_EVEN = 0.6  # of its fair share of those values, in the third of the window next to the edge


class _FoundRule(NamedTuple):
    rule: OnlyIf
    explained: int
    broken: int


def found_conditions(rows: RuleRows, declared: list[OnlyIf]) -> Iterator[OnlyIf]:
    """For each column the source that explains most missing values, then the best for what is left, and so on."""
    partial = [j for j in range(len(rows.schema)) if _FEWEST <= rows.known(j).sum() <= len(rows.matrix) - _FEWEST]
    if not partial:
        return
    screen = _Screen(rows)
    for j in partial:
        known, left = rows.known(j), np.ones(len(rows.matrix), bool)
        own = [rule for rule in declared if rule.column == rows.schema.names[j]]
        used = {j, *(rows.schema.index(rule.source) for rule in own)}
        for rule in own:
            left &= rule.applies(rows.schema, rows.matrix)
        while (left & ~known).sum() >= _FEWEST:
            sources = [k for k in screen.sources(known[rows.sample], left[rows.sample]) if k not in used]
            found = [x for k in sources[:_MOST_SOURCES] if (x := _judged(rows, j, k, known, left, len(partial)))]
            if not found:
                break
            best = max(found, key=lambda x: (x.explained - x.broken / _MOST_STRAYS / 2, bool(x.rule.labels)))
            used.add(source := rows.schema.index(best.rule.source))
            if best.broken and (exact := _exact_part(rows, source, best, known, left)):
                yield exact
            yield best.rule
            left &= best.rule.applies(rows.schema, rows.matrix)


def _exact_part(rows: RuleRows, k: int, near: _FoundRule, known: Bools, left: Bools) -> OnlyIf | None:
    """The rule that no row breaks, where a near-rule's strays keep clear of much that it rules out."""
    source, levels = rows.schema.columns[k], rows.levels(k)
    counts = np.bincount(levels.places[known & (levels.places >= 0)], minlength=len(levels.values))
    first, last = np.flatnonzero(counts)[[0, -1]].tolist()
    rule = OnlyIf(near.rule.column, source.name)
    if isinstance(source, Labels):
        rule = replace(
            rule, labels=tuple(dict.fromkeys(near.rule.labels + values_of(source, levels.values[counts > 0])))
        )
    else:
        start, stop = 0 if near.rule.low is None else first, len(counts) if near.rule.high is None else last + 1
        rule = _between(rule, source, levels.values.tolist(), start, stop)
    clear = (left & ~rule.applies(rows.schema, rows.matrix)).sum()
    return rule if near.broken * clear / (near.explained + near.broken) >= needed(1) else None


class _Screen:
    """Every column of the sample in a few bins, so that one count serves all sources."""

    def __init__(self, rows: RuleRows) -> None:
        self.rows = rows
        self.is_number = np.array([isinstance(column, Number) for column in rows.schema])
        bins, widths = [], []
        for levels, is_number in zip(rows.sampled, self.is_number, strict=True):
            before = np.cumsum(levels.counts) - levels.counts
            own = before * _BINS // max(levels.counts.sum(), 1) if is_number else np.arange(len(before))
            own = own * (is_number or len(own) <= _MOST_LABELS)
            bins.append(np.append(own + 1, 0)[levels.places])  # missing values have the first bin
            widths.append(own.max(initial=0) + 2)
        self.starts, self.total = np.cumsum(widths) - widths, int(sum(widths))
        self.bins = np.ascontiguousarray((np.array(bins).T + self.starts).astype(np.int32))

    def sources(self, known: Bools, left: Bools) -> list[int]:
        """The likely sources, best first."""
        size = self.rows.screen_size(_SCREENED_ROWS)
        filled, empty = np.flatnonzero(known & left), np.flatnonzero(~known & left)
        if not len(filled) or not len(empty):
            return []
        odds, filled, empty = len(filled) / len(empty), filled[:size], empty[:size]
        values, blanks = (np.bincount(self.bins[x].ravel(), minlength=self.total) for x in (filled, empty))
        is_bare = values / len(filled) <= 0.15 * blanks / len(empty) / max(odds, 1)
        is_bare[self.starts] = False
        scores = np.add.reduceat(blanks * (is_bare & (blanks >= 4)), self.starts)
        inside, others = self.rows.places[filled], self.rows.places[empty]
        least = inside.view(np.uint16).min(0)  # unsigned, a missing value is the greatest
        beyond = (others.view(np.uint16) < least).sum(0) + (others > inside.max(0)).sum(0)
        scores = np.maximum(scores, beyond * self.is_number)
        order = np.argsort(-scores, kind="stable")
        return order[scores[order] >= _FEWEST].tolist()


def _judged(rows: RuleRows, j: int, k: int, known: Bools, left: Bools, partial: int) -> _FoundRule | None:
    source, levels = rows.schema.columns[k], rows.levels(k)
    usable = left & (levels.places >= 0)
    totals, values = (np.bincount(levels.places[x], minlength=len(levels.values)) for x in (usable, usable & known))
    if values.sum() < _FEWEST:
        return None
    rule = OnlyIf(rows.schema.names[j], source.name)
    if isinstance(source, Labels):
        inside = _labels_inside(totals, values, partial)
        rule = replace(rule, labels=values_of(source, levels.values[inside]))
    else:
        start, stop = _edge(totals, values, partial), len(totals) - _edge(totals[::-1], values[::-1], partial)
        inside = (np.arange(len(totals)) >= start) & (np.arange(len(totals)) < stop)
        rule = _between(rule, source, levels.values.tolist(), start, stop) if inside.any() else rule
    outside, broken = int(totals[~inside].sum()), int(values[~inside].sum())
    if not outside or not inside.any() or broken > MOST_BROKEN * totals.sum():
        return None
    if shortfall(broken, outside * values.sum() / totals.sum()) < needed(partial * len(rows.schema), broken) / 2:
        return None
    return _FoundRule(rule, outside - broken, broken)


def _between(rule: OnlyIf, source: Number, seen: list[float], start: int, stop: int) -> OnlyIf:
    if start == 1 and stop == len(seen) and seen[0] in source.point_masses:  # any amount above none
        return replace(rule, low=written(source, seen[0]), strict=True)
    low = written(source, _roundest(source, seen[start], seen[start - 1])) if start else None
    high = written(source, _roundest(source, seen[stop - 1], seen[stop])) if stop < len(seen) else None
    return replace(rule, low=low, high=high)


def written(source: Number, value: float) -> float | str:
    """As a user writes it in an event."""
    return value if source.kind in _PLAIN else source.spell(value).removesuffix(" 00:00:00")


def _roundest(source: Number, inside: float, outside: float) -> float:
    """The shortest number from the last value inside up to the first outside."""
    for digits in range(12 if source.kind in _PLAIN else 0):
        short = float(f"{(inside + outside) / 2:.{digits}e}")
        if min(inside, outside) < short < max(inside, outside) and source.nearest(np.array(short)) == short:
            return short
    return inside


def _labels_inside(totals: Ints, values: Ints, partial: int) -> Bools:
    everything = np.ones(len(totals), bool)
    if len(totals) > _MOST_LABELS:
        return everything
    typical = float((values**2 / np.maximum(totals, 1)).sum() / values.sum())  # the rate where the values are
    for strays in (_MOST_STRAYS, 0.0):
        is_bare = values <= strays * typical * totals + (strays > 0) * np.sqrt(strays * typical * totals)
        silence = np.array([shortfall(x, n * typical) for x, n in zip(values.tolist(), totals.tolist(), strict=True)])
        outside = is_bare & (silence >= _LABEL_EVIDENCE + np.log(len(totals)))
        # Where the rate falls from label to label, the lowest may simply be lower still.
        rate = float(((values + 1) / (totals + 1))[~is_bare].min(initial=typical))
        expected, broken = rate * totals[outside].sum(), int(values[outside].sum())
        if broken <= _MOST_STRAYS * expected and shortfall(broken, _RARER * expected) >= needed(partial, broken):
            return ~outside
    return everything


def _edge(totals: Ints, values: Ints, partial: int) -> int:
    """How many of the lowest levels are ruled out. Values must stop abruptly there, not fade away."""
    rows, filled = np.append(0, np.cumsum(totals)), np.append(0, np.cumsum(values))
    first = int(np.flatnonzero(values)[0])
    typical = filled[-1] / (rows[-1] - rows[first])
    for start in dict.fromkeys([int((typical / 3 * rows - filled)[:-1].argmax()), first]):
        outside, broken = rows[start], int(filled[start])
        if not outside:
            continue
        for count in _EDGE_VALUES:
            span = float(np.interp(broken + count, filled[start:], rows[start:])) - outside
            width = min(max(span, totals[start]), (rows[-1] - outside) / 2)
            marks = np.interp(outside + width * np.array([-1, 0, 1 / 3, 1, 2]), rows, filled)
            before, close, near, far = marks[[1, 2, 3, 4]] - marks[[0, 1, 1, 3]]
            if close < _NEAR_EVEN * near / 3 - (count == _EDGE_VALUES[0]):
                break
            if broken > _MOST_STRAYS * outside * near / width:
                continue
            scale = min(outside / width, 1)  # there may be fewer rows outside than the window holds
            if cliff(before, near * scale, far * scale, _BEND) >= needed(partial, broken):
                return start
    return 0
