"""What a column's numbers reveal: the grid they were rounded to, and point masses."""

import math

import numpy as np

from densitas.numerics.arrays import Floats, Ints
from densitas.table.columns import PRECISION

_MOST_POINT_MASSES = 5
_RECURRING = 5


def centre_and_spread(distinct: Floats) -> tuple[float, float]:
    """The median and the quartile-based sd of the sorted distinct values, which ties and outliers do not move."""
    low, centre, high = (distinct[math.floor(share * (len(distinct) - 1) + 0.5)] for share in (0.25, 0.5, 0.75))
    return float(centre), float((high - low) / 1.349 or distinct[-1] - distinct[0] or abs(centre) or 1.0)


def find_grid(distinct: Floats, counts: Ints) -> tuple[float, float]:
    """The resolution and origin of the column's grid; (0, 0) if it is unrounded."""
    centre, spread = centre_and_spread(distinct)
    reach = spread / PRECISION  # a fill value such as 1e37 would swamp every decimal
    near = slice(np.searchsorted(distinct, centre - reach), np.searchsorted(distinct, centre + reach, "right"))
    distinct, counts = distinct[near], counts[near]
    found = _coarsest_grid(distinct, bool(counts.max() > 1))
    if found[0] or counts.max() < _RECURRING or not _mostly_recur(counts):
        return found
    # Values that recur on no common grid (mixed rounding, logs of counts) get the finest cells that we trust.
    return 10.0 ** math.floor(math.log10(PRECISION * spread)), 0.0


def _mostly_recur(counts: Ints) -> bool:
    """Whether most rows hold a frequent value, leaving aside the few that point masses could take."""
    rest = np.sort(counts)[:-_MOST_POINT_MASSES]
    return bool(rest[rest >= _RECURRING].sum() > rest.sum() / 2)


def _coarsest_grid(distinct: Floats, has_ties: bool) -> tuple[float, float]:
    """The resolution and origin of the coarsest grid that holds the sorted distinct values; (0, 0) if none does."""
    finest, largest = PRECISION * centre_and_spread(distinct)[1], max(-distinct[0], distinct[-1])
    probe = distinct[:: 1 + len(distinct) // 64]  # which settles most questions without a pass over all
    if all(_are_whole(values, 0.0) for values in (probe, distinct)) and largest < 2**53:
        return _common_step(distinct, 0, has_ties)
    with np.errstate(over="ignore"):
        is_single = all((values.astype(np.float32) == values).all() for values in (probe, distinct))
    error = largest * (2.0**-23 if is_single else 2.0**-50)
    first = -math.floor(math.log10(np.diff(probe).min()))
    for decimals in range(first, min(first + 16, 300)):
        if 10.0**-decimals < max(finest, 20 * error):
            break
        if all(_are_whole(values * 10.0**decimals, error * 10.0**decimals) for values in (probe, distinct)):
            return _common_step(np.rint(distinct * 10.0**decimals), decimals, has_ties)
    return _converted_grid(distinct, max(finest, 20 * error), error) if has_ties else (0.0, 0.0)


def _are_whole(values: Floats, error: float) -> bool:
    return bool(np.abs(values - np.rint(values)).max() <= error)


def _common_step(units: Floats, decimals: int, has_ties: bool) -> tuple[float, float]:
    whole = units.astype(np.int64)
    # A few values share a divisor by chance.
    step = int(np.gcd.reduce(np.diff(whole))) if len(whole) >= 8 or (has_ties and len(whole) > 2) else 1
    return float(f"{step}e{-decimals}"), float(f"{int(whole[0]) % step}e{-decimals}")


def _converted_grid(distinct: Floats, finest: float, error: float) -> tuple[float, float]:
    """A grid with no short decimal step, as left by a change of units."""
    spacings = np.diff(distinct)
    if len(distinct) < 3 or not (spacings > finest).any():
        return 0.0, 0.0
    step = (distinct[-1] - distinct[0]) / np.rint(spacings / spacings[spacings > finest].min()).sum()
    on_grid = _are_whole((distinct - distinct[0]) / step, max(4 * error / step, 1e-6))
    origin = 0.0 if _are_whole(distinct[:1] / step, 1e-6) else distinct[0]
    return (float(step), float(origin)) if on_grid else (0.0, 0.0)


def find_point_masses(distinct: Floats, counts: Ints, resolution: float) -> tuple[float, ...]:
    """The values that recur far more often than their neighbours can explain."""
    rows, found = counts.sum(), []
    frequent = np.flatnonzero(counts >= max(5, 0.02 * rows))
    for index in frequent[np.argsort(-counts[frequent], kind="stable")]:
        value, count = distinct[index], counts[index]
        # Zero, a floor and a cap are natural places for one; elsewhere it takes more to tell it from heaping.
        natural = value == 0 or index in (0, len(distinct) - 1)
        around = counts[max(index - 2, 0) : index + 3], distinct[max(index - 2, 0) : index + 3]
        beside = (around[1] != value) & (np.abs(around[1] - value) <= (2.5 * resolution or np.inf))
        rival = around[0][beside].max(initial=0)
        if (natural or not resolution or count >= 0.2 * rows) and count >= 3 * rival + 3 * math.sqrt(count):
            found.append(float(value))
    return tuple(sorted(found[: max(0, min(_MOST_POINT_MASSES, len(distinct) - 2))]))
