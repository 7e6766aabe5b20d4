"""Finding columns that the recurring values of another fix, or a part of a date does."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from densitas.numerics.arrays import Ints
from densitas.table.columns import Labels
from densitas.table.rules.chance import MOST_BROKEN, expected_mismatches, needed, shortfall
from densitas.table.rules.kinds import DatePart, Lookup
from densitas.table.rules.rows import Levels, RuleRows
from densitas.table.rules.values import PARTS, Part, date_part, is_quantity, quantities, values_of

_SCREENED_PAIRS = 512
_RESCREENED_PAIRS = 4096
_FEWEST_PAIRS = 10
_MOST_UNEXPLAINED = 0.06  # of the rows that the commonest value alone would miss
_ROWS_A_NUMBER = 5  # a number is a key only if its values recur this often, or it would stand for individuals
_MOST_LONE_NUMBERS = 0.05  # of the rows


class Modes(NamedTuple):
    """For each key that was seen with a value: its commonest value, its rows, and those with another value."""

    keys: Ints
    values: Ints
    rows: Ints
    broken: Ints


def modes(key: Levels, column: Levels) -> Modes:
    both, size = (key.places >= 0) & (column.places >= 0), max(len(column.values), 1)
    pairs, counts = np.unique(key.places[both].astype(np.int64) * size + column.places[both], return_counts=True)
    keys, values = np.divmod(pairs, size)
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    best = np.lexsort((-counts, keys))[starts]
    rows = np.add.reduceat(counts, starts) if len(starts) else counts
    return Modes(keys[best], values[best], rows, rows - counts[best])


def _is_convincing(found: Modes, candidates: float) -> bool:
    """The first row of each key only says what its value is. The evidence is in the others."""
    repeats, broken = found.rows - 1, int(found.broken.sum())
    total, counts = int(repeats.sum()), np.bincount(found.values, repeats).astype(int)
    if not total or broken > min(MOST_BROKEN * found.rows.sum(), _MOST_UNEXPLAINED * (total - counts.max())):
        return False
    # Slips fall anywhere. Where they gather on some keys, those keys simply have several values.
    for k in np.flatnonzero(found.broken > 2).tolist():
        seen, expected = found.broken[k], broken * found.rows[k] / found.rows.sum()
        if seen > expected and seen * np.log(seen / expected) - seen + expected > needed(len(repeats)):
            return False
    return shortfall(broken, expected_mismatches(total, counts)) >= needed(candidates, broken)


def followers(rows: RuleRows, columns: Ints, first: Ints, second: Ints, allowed: Ints | int = 0) -> Ints:
    """Those of the columns that seldom differ between paired rows of the sample, beyond an `allowed` count."""
    if 4 * len(columns) > len(rows.schema):  # whole rows are quicker to fetch
        a, b = (rows.places[x][:, columns] for x in (first, second))
    else:
        a, b = (rows.places[np.ix_(x, columns)] for x in (first, second))
    known = (a >= 0) & (b >= 0)
    differ, pairs = ((a != b) & known).sum(0), known.sum(0)
    by_chance = pairs * rows.varieties[columns]
    slips = 2 * np.minimum(_MOST_UNEXPLAINED * by_chance, MOST_BROKEN * pairs)  # a slip is in two pairs
    return columns[(differ <= allowed + slips + 3 * np.sqrt(slips)) & (by_chance >= 2)]


def _fixed_by(rows: RuleRows, key: Ints) -> Ints:
    """The columns that a key, given for the sample's rows, may fix."""
    order = np.argsort(key, kind="stable")
    shared = np.flatnonzero((key[order[1:]] == key[order[:-1]]) & (key[order[1:]] >= 0))
    if len(shared) < _FEWEST_PAIRS:
        return shared[:0]
    shared = shared[np.argsort(order[shared])]  # the sample's order is random
    columns: Ints = np.arange(len(rows.schema))
    for size in rows.screen_size(_SCREENED_PAIRS), _RESCREENED_PAIRS:
        columns = followers(rows, columns, order[shared[:size]], order[shared[:size] + 1])
    return columns


def lookup_candidates(rows: RuleRows) -> Iterator[tuple[int, int]]:
    """Pairs of a column and its source."""
    for source, levels in enumerate(rows.sampled):
        if len(levels.values) > 1 and levels.counts.max() > 1:
            yield from ((j, source) for j in _fixed_by(rows, rows.places[:, source]).tolist() if j != source)


def found_lookup(rows: RuleRows, j: int, source: int) -> Lookup | None:
    found = modes(rows.levels(source), rows.levels(j))
    total, lone = found.rows.sum(), (found.rows == 1).sum()
    if source in rows.schema.numbers and (
        total < _ROWS_A_NUMBER * len(found.rows) or lone > _MOST_LONE_NUMBERS * total
    ):
        return None
    if 2 * lone > total or not _is_convincing(found, len(rows.schema) ** 2):
        return None
    return lookup(rows, j, source, found)


def lookup(rows: RuleRows, j: int, source: int, found: Modes) -> Lookup:
    """A label seen once is in the model anyway, and needs its value. A number seen once is one person's: it goes."""
    column, key = rows.schema.columns[j], rows.schema.columns[source]
    kept = (found.rows > 1) | isinstance(key, Labels)
    keys = values_of(key, rows.levels(source).values[found.keys[kept]])
    return Lookup(column.name, (key.name,), keys, values_of(column, rows.levels(j).values[found.values[kept]]))


def found_calendars(rows: RuleRows) -> Iterator[DatePart]:
    dates = [j for j, column in rows.schema.numbers.items() if column.kind == "date"]
    for source in dates:
        for part in PARTS:
            some = date_part(rows.schema.numbers[source], rows.matrix[rows.sample, source], part)
            if not np.fmin.reduce(some) < np.fmax.reduce(some):
                continue
            for j in _fixed_by(rows, np.nan_to_num(some, nan=-1).astype(np.int16)).tolist():
                if j not in dates:
                    rule, found = calendar(rows, j, source, part)
                    if _is_convincing(found, len(dates) * len(rows.schema)):
                        yield rule


def calendar(rows: RuleRows, j: int, source: int, part: Part) -> tuple[DatePart, Modes]:
    column, date = rows.schema.columns[j], rows.schema.numbers[source]
    parts = Levels.of(date_part(date, rows.matrix[:, source], part))
    found = modes(parts, rows.levels(j))
    keys, values = parts.values[found.keys], rows.levels(j).values[found.values]
    rule = DatePart(column.name, (date.name,), part)
    if is_quantity(column) and len(offsets := np.unique(quantities(column, values) - keys)) == 1:
        return replace(rule, offset=float(offsets[0])), found
    return replace(rule, keys=tuple(keys.tolist()), values=values_of(column, values)), found
