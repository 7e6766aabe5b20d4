"""Finding columns that are bands of a number or a date."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from densitas.numerics.arrays import Bools, Floats, Ints
from densitas.table.rules.chance import MOST_BROKEN, needed, shortfall, variety
from densitas.table.rules.kinds import Bands
from densitas.table.rules.lookups import followers
from densitas.table.rules.rows import RuleRows
from densitas.table.rules.values import values_of

_SCREENED_ROWS = 512
_RESCREENED_ROWS = 4096
_MOST_BANDS = 64
_VALUES_A_BAND = 1.5  # with fewer, it is a lookup
_BLUR = 0.15  # the share of differing pairs that a close relation, short of a rule, would put in the wrong band
_MOST_UNEXPLAINED = 0.06  # of the rows outside the commonest band
_CROWDED = 0.06  # of a band's rows, in the tenth of its range next to a cut


def band_candidates(rows: RuleRows) -> Iterator[tuple[int, int]]:
    """Pairs of a column and its source."""
    is_coarse = (rows.sizes > 1) & (rows.sizes <= _MOST_BANDS)
    for source in rows.schema.numbers:
        places = rows.sampled[source].places
        columns: Ints = np.flatnonzero(is_coarse & (_VALUES_A_BAND * rows.sizes <= rows.sizes[source]))
        for size in rows.screen_size(_SCREENED_ROWS), _RESCREENED_ROWS:
            if len(columns):
                some = np.flatnonzero(places >= 0)[:size]
                some = some[np.argsort(places[some], kind="stable")]
                cuts = np.minimum(rows.sizes[columns] - 1, len(some) // 3)
                columns = followers(rows, columns, some[1:], some[:-1], cuts)
        yield from ((j, source) for j in columns.tolist())


def bands(rows: RuleRows, j: int, source: int) -> Bands | None:
    """One band for each value, with the cuts that the fewest rows cross. None if no two values share rows with it."""
    column, levels, numbers = rows.schema.columns[j], rows.levels(j), rows.numbers(source)
    both = (levels.places >= 0) & ~np.isnan(numbers)
    order = np.argsort(levels.places[both], kind="stable")
    seen, starts = np.unique(levels.places[both][order], return_index=True)
    if len(seen) < 2:
        return None
    groups = [np.sort(group) for group in np.split(numbers[both][order], starts[1:])]
    rising = np.argsort([group[len(group) // 2] for group in groups], kind="stable")
    cuts = np.array([_cut(groups[a], groups[b]) for a, b in pairwise(rising)])
    kept = np.append(cuts > np.maximum.accumulate(np.append(-np.inf, cuts[:-1])), True)  # an overrun band goes
    values = values_of(column, levels.values[seen[rising[kept]]])
    return Bands(column.name, (rows.schema.names[source],), tuple(cuts[kept[:-1]].tolist()), values)


def _cut(below: Floats, above: Floats) -> float:
    points = np.union1d(below, above)
    if len(points) == 1:
        return float(points[0])
    crossing = np.searchsorted(above, points[:-1], "right") - np.searchsorted(below, points[:-1], "right")
    best = int(crossing.argmin())
    return float((points[best] + points[best + 1]) / 2)


def found_bands(rows: RuleRows, j: int, source: int, is_lookup: bool) -> Bands | None:
    """If the source's recurring values are known to fix the column, only its steps are in question."""
    if len(rows.levels(j).values) > _MOST_BANDS or (rule := bands(rows, j, source)) is None:
        return None
    checked, is_broken = rule.verdicts(rows.schema, rows.matrix)
    counts, broken = np.bincount(rows.levels(j).places[checked]), int(is_broken.sum())
    total = int(counts.sum())
    if broken > min(MOST_BROKEN * total, _MOST_UNEXPLAINED * (total - counts.max())):
        return None
    expected = _BLUR * (total - 2 * len(rule.cuts)) * variety(counts)
    if shortfall(broken, expected) < needed(len(rows.schema) ** 2, broken):
        return None
    numbers, cuts = rows.numbers(source)[checked], np.array(rule.cuts)
    if is_lookup:
        return rule
    is_cut = _is_crowded(np.sort(numbers[~is_broken[checked]]), cuts)
    return rule if is_cut and not _is_blurred(numbers, is_broken[checked], cuts) else None


def _is_crowded(ordered: Floats, cuts: Floats) -> bool:
    """Whether rows come right up to most cuts. Clusters that merely lie apart thin out towards each other."""
    crowded = 0
    for below, above in pairwise(np.split(ordered, np.searchsorted(ordered, cuts))):
        if len(below) and len(above) and above[0] - below[-1] <= max(np.ptp(below), np.ptp(above)) / 2:
            shares = np.mean(below >= below[-1] - np.ptp(below) / 10), np.mean(above <= above[0] + np.ptp(above) / 10)
            crowded += bool(max(shares) >= _CROWDED)
    return 2 * crowded >= len(cuts)


def _is_blurred(numbers: Floats, is_broken: Bools, cuts: Floats) -> bool:
    """Whether the rows that break it lie at the cuts, as under a steep but smooth relation. Slips fall anywhere."""
    ordered, odd = np.sort(numbers), numbers[is_broken, None]
    at = np.searchsorted(ordered, cuts)
    between = np.where(odd < cuts, at - np.searchsorted(ordered, odd, "right"), np.searchsorted(ordered, odd) - at)
    return 2 * int((between.min(1) <= 3 + 4 * len(odd) / len(cuts)).sum()) > len(odd)
