"""Values that are probably no measurements: codes for a missing value, such as -999, and wild ones."""

import re

import numpy as np

from densitas.numerics.arrays import Bools, Floats, Ints
from densitas.table.columns import Number
from densitas.table.grid import centre_and_spread

_CODE = re.compile(r"-[1789]|-?(?:9+[789]|8{2,}|7{2,}|6{3,})(?:\.9+)?|9")
_DATE_CODES = ("0001-01-01", "1753-01-01", "1800-01-01", "1899-12-30", "1900-01-01", "1970-01-01", "9999-12-31")
_MOST_NAMED = 3  # values at each end
_WILD = 10  # spreads from the centre
_LIGHT_TAIL = 5  # spreads, within which a light tail ends
_LEAP, _LEAP_IN_A_HEAVY_TAIL = 3, 15  # times as far out as any other value
_ENOUGH_ROWS = 20


def likely_codes(column: Number, distinct: Floats, counts: Ints) -> Bools:
    """Which of the sorted distinct values look like codes for a missing value."""
    is_code = np.zeros(len(distinct), bool)
    for side in (slice(None), slice(None, None, -1)) if counts.sum() >= _ENOUGH_ROWS else ():
        is_code[side][: _codes_at_start(column, distinct[side], counts[side])] = True
    return is_code


def between_codes(is_code: Bools) -> slice:
    """The other values, as a view that spares a long column a copy."""
    first = int(is_code[: _MOST_NAMED + 1].argmin())
    return slice(first, len(is_code) - int(is_code[::-1][: _MOST_NAMED + 1].argmin()))


def suspect_notes(column: Number, distinct: Floats, counts: Ints) -> list[str]:
    """A note on each sort, which names the values and the option that takes them as missing."""
    if counts.sum() < _ENOUGH_ROWS:
        return []
    is_code, is_wild = likely_codes(column, distinct, counts), np.zeros(len(distinct), bool)
    rest = between_codes(is_code)
    is_wild[rest][_wild(distinct[rest], counts[rest])] = True
    notes = []
    for found, what in ((is_code, "may be a code for a missing value"), (is_wild, "lies far from all other values")):
        if found.any():
            spelt, rows = [column.spell(x) for x in distinct[found]], counts[found].sum()
            flags = " ".join(f"--missing {x!r}" if " " in x else f"--missing {x}" for x in spelt)
            notes.append(
                f"Column {column.name!r}: {' or '.join(spelt)}, in {rows:,} row{'s' * int(rows > 1)}, {what}. To take "
                f"it as missing, pass {flags} (Python: schema={ {column.name: {'missing': spelt}} })."
            )
    return notes


def has_wild_values(values: Floats) -> bool:
    return bool(len(_wild(*np.unique(values[~np.isnan(values)], return_counts=True))))


def is_spelt_as_code(column: Number, value: float) -> bool:
    if column.kind == "date":
        return -719_162 <= value < 2_932_897 and column.spell(value)[:10] in _DATE_CODES
    return not column.is_temporal and bool(_CODE.fullmatch(f"{value:.10g}"))


def _codes_at_start(column: Number, values: Floats, counts: Ints) -> int:
    """How many of the first values are spelt as codes are, and stand apart from the others."""
    found = 0
    for taken in range(1, min(_MOST_NAMED, len(values) - 2) + 1):
        last, rest = values[taken - 1], values[taken:][:: 1 if values[0] < values[-1] else -1]
        if not is_spelt_as_code(column, last):
            break
        gap, spread, rows = abs(last - values[taken]), centre_and_spread(rest)[1], counts[:taken].sum()
        # In a long tail, the last value often stands apart. It is seldom held by more rows than the one before.
        is_apart = gap > max(spread, 1.5 * column.resolution) and rows >= max(3, 2 * counts[taken] * (gap < 2 * spread))
        is_far = gap > max(rest[-1] - rest[0], 3 * spread) and abs(last) > 9
        is_lone_negative = last < 0 <= rest[0] and rows >= 3 and (last < -1 or rows > 3 * counts[taken] or rest[0] > 1)
        if is_apart or is_far or (is_lone_negative and column.kind != "date"):
            found = taken
    return found


def _wild(distinct: Floats, counts: Ints) -> Ints:
    if len(distinct) < 2 * _MOST_NAMED + 2:
        return np.empty(0, int)
    centre, spread = centre_and_spread(distinct)
    ends = np.r_[: _MOST_NAMED + 1, len(distinct) - _MOST_NAMED - 1 : len(distinct)]
    distances = np.abs(distinct[ends] - centre) / spread
    order = np.argsort(-distances)
    for taken in range(_MOST_NAMED, 0, -1):
        far, near = distances[order[taken - 1]], distances[order[taken]]
        is_rare = counts[ends[order[:taken]]].sum() <= max(1, 0.02 * counts.sum())
        if is_rare and far > max(_WILD, near * (_LEAP if near < _LIGHT_TAIL else _LEAP_IN_A_HEAVY_TAIL)):
            return ends[order[:taken]]
    return np.empty(0, int)
