"""Learning a date column's calendar: on which weekdays, days of the month, months and times of day its rows fall.

Each is a classical seasonal factor: the rows in each class, against those that the moving average over a whole period
would put there. A factor is kept only where the rows show it beyond chance.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from densitas.core.calendar import CYCLE, DAYS_OF_A_MONTH, Calendar, parts_of_days
from densitas.io.zones import SECONDS_A_DAY, clock_changes
from densitas.numerics.arrays import Floats, Ints
from densitas.table.columns import ON_GRID, Number

_FACTORS = ((7, 7), (DAYS_OF_A_MONTH, 31), (12, 365))  # classes, and days in a period
_FEWEST_PERIODS = 2.5
_SLOTS = (24, 48, 96, 288)
_KINDS_OF_DAY = ((0,) * 7, (0, 0, 0, 0, 0, 1, 2))  # all alike, or Saturday and Sunday on their own
_EVIDENCE = 4.0  # nats, which chance gives less than once in a hundred columns
_LEAST_GAIN = 0.005  # nats a row
_STRENGTHS = 2.0 ** np.arange(-1, 16)  # of the prior that there is no effect, in rows
_CLOSED_ROWS = 0.05  # what all classes that never hold a row get together
_FAR = 40  # spreads from the centre, past which a date says nothing of the calendar
_MARGIN = 30 * 365  # days on each side of the data, for which clock changes are kept
_ZONED_DAYS = (-25_567, 84_006)  # 1900 to 2200


class _Factor(NamedTuple):
    evidence: float
    paces: Floats


def calendar_of(column: Number, values: Floats, weights: Floats) -> Calendar | None:
    """The calendar of the axis from which the column's point masses are cut out. None if the rows show none."""
    known = (np.abs(values - column.centre) <= min(_FAR * max(column.spread, 1), CYCLE)) & ~column.is_point_mass(values)
    if column.resolution > 1 + ON_GRID or known.sum() < 2:
        return None
    values, weights = values[known], weights[known]
    breaks, shifts = _clock(column, values)
    # A value stands for the cell that starts at it, and is placed in the middle of that.
    clock = values + shifts[np.searchsorted(breaks, values, "right")] + 1e-9
    days = np.floor(clock).astype(int)
    by_day, by_time = _factors_of_days(days, weights), _slots(column, clock, weights)
    if by_time is None and not by_day:
        return None
    for mass in np.array(column.point_masses) - column.resolution * (np.arange(len(column.point_masses)) + 0.5):
        place = np.searchsorted(breaks, mass, "right")
        breaks = np.r_[breaks[:place], mass, np.maximum(breaks[place:] - column.resolution, mass)]
        shifts = np.r_[shifts[: place + 1], shifts[place:] + column.resolution]
    weekdays, of_month, months = (by_day.get(k, np.ones(classes)) for k, (classes, _) in enumerate(_FACTORS))
    slots = np.ones((7, 1)) if by_time is None else by_time
    return Calendar(weekdays, of_month, months, slots, breaks, shifts, float(np.median(values)))


def _clock(column: Number, values: Floats) -> tuple[Floats, Floats]:
    """A calendar's breaks and shifts, with which each cell starts where a part of the day does."""
    breaks: Floats = np.empty(0)
    offsets: Floats = np.array([column.utc_offset / SECONDS_A_DAY])
    if column.time_zone not in (None, "UTC"):
        first, last = np.clip([values.min() - _MARGIN, values.max() + _MARGIN], *_ZONED_DAYS) // 365 * 365
        breaks, offsets = clock_changes(column.zone, int(first), int(last))
    if not (step := column.resolution):
        return breaks, offsets
    phases = (column.origin + offsets + ON_GRID * step) % step - ON_GRID * step
    return breaks - step / 2, offsets - phases + step / 2


def _factors_of_days(days: Ints, weights: Floats) -> dict[int, Floats]:
    """The paces of each factor that is kept. The clearest goes first, since it may explain the others."""
    counts = np.bincount(days - days.min(), weights).astype(float)
    classes = [part[np.arange(days.min(), days.max() + 1) % CYCLE] for part in parts_of_days()]
    found: dict[int, Floats] = {}
    paces: Floats = np.ones(len(counts))
    while True:
        options = {
            k: _factor_of_days(counts, paces, classes[k], size, period)
            for k, (size, period) in enumerate(_FACTORS)
            if k not in found and len(counts) >= _FEWEST_PERIODS * period
        }
        best = max(options, key=lambda k: options[k].evidence, default=None)
        if best is None or options[best].evidence < _EVIDENCE:
            return found
        found[best] = options[best].paces
        paces = paces * found[best][classes[best]]


def _factor_of_days(counts: Floats, paces: Floats, classes: Ints, size: int, period: int) -> _Factor:
    def expected(paces: Floats) -> Floats:
        return paces * _moving_sum(counts, period) / _moving_sum(paces, period)

    held, exposure = np.bincount(classes, counts, size), np.bincount(classes, expected(paces), size)
    fitted = expected(paces * (np.maximum(held, 1e-6) / np.maximum(exposure, 1e-6))[classes])
    # Rows come in clumps, and a clump is one piece of evidence about its day.
    dispersion = max(1.0, ((counts - fitted) ** 2).sum() / fitted.sum())
    evidence, found = _factor(held / dispersion, exposure.astype(float), _CLOSED_ROWS / dispersion)
    return _Factor(evidence if held @ np.log(found) >= _LEAST_GAIN * held.sum() else 0.0, found)


def _moving_sum(values: Floats, period: int) -> Floats:
    """Over a whole period around each day, or the nearest one that the data cover."""
    running = np.r_[0.0, values.cumsum()]
    starts = np.clip(np.arange(len(values)) - period // 2, 0, len(values) - period)
    return np.maximum(running[starts + period] - running[starts], 0) + 1e-12


def _slots(column: Number, clock: Floats, weights: Floats) -> Floats | None:
    """The pace in each part of each weekday, at the fineness with the most evidence."""
    if np.ptp(clock) < _FEWEST_PERIODS:
        return None
    dispersion = _dispersion_of_hours(clock, weights)
    weights, closed_rows = weights / dispersion, _CLOSED_ROWS / dispersion
    cells = 1 / column.resolution if column.resolution else math.inf
    sizes = [size for size in _SLOTS if cells > 10 * _SLOTS[-1] or abs(cells / size - round(cells / size) or 0) < 1e-6]
    sizes += [round(cells)] if 1 < cells < _SLOTS[-1] and abs(cells - round(cells)) < 1e-6 else []
    weekday, best, found = (np.floor(clock).astype(int) + 3) % 7, _EVIDENCE, None
    for size in sorted(set(sizes)):
        table = np.bincount(weekday * size + (clock % 1 * size).astype(int), weights, 7 * size).reshape(7, size)
        for kinds in map(np.array, _KINDS_OF_DAY):
            held = [table[kinds == kind].sum(0) for kind in range(kinds.max() + 1)]
            factors = [_factor(own if own.any() else table.sum(0), np.ones(size), closed_rows) for own in held]
            evidence = sum(factor.evidence for factor, own in zip(factors, held, strict=True) if own.any())
            if evidence > best + 1e-6 and evidence >= _LEAST_GAIN * weights.sum():
                best, found = evidence, np.array([factor.paces / factor.paces.mean() for factor in factors])[kinds]
    return found


def _dispersion_of_hours(clock: Floats, weights: Floats) -> float:
    """How much more the rows of each hour of each day vary than independent ones would."""
    hours, places = np.unique(np.floor(clock * 24).astype(int), return_inverse=True)
    counts, days = np.bincount(places, weights), np.unique(hours // 24, return_inverse=True)[1]
    of_day, shares = np.bincount(days, counts), np.bincount(hours % 24, counts) / counts.sum()
    squares = counts @ (counts - 2 * of_day[days] * shares[hours % 24]) + (of_day @ of_day) * (shares @ shares)
    return max(1.0, float(squares / counts.sum()))


def _factor(held: Floats, exposure: Floats, closed_rows: float) -> _Factor:
    """Paces with a mean of 1, and the log of the odds that the rows give them against equal ones.

    Either every class has a pace of its own, or those that hold no row are closed and the others have.
    """
    exposed = exposure > 1e-6 * exposure.sum()
    shares, is_open, rows = exposure / exposure[exposed].sum(), exposed & (held > 0), held.sum()
    evidence, own = _shrunken(held[exposed], shares[exposed])
    paces = np.ones(len(held))
    paces[exposed] = own
    size, closed = int(exposed.sum()), int(exposed.sum() - is_open.sum())
    if closed:
        open_share = shares[is_open].sum()
        among_open, own = _shrunken(held[is_open], shares[is_open] / open_share)
        # Closed classes mostly lie together, as a night's hours do, so what must be named is where each run ends.
        ends = np.count_nonzero(is_open[exposed] != np.roll(is_open[exposed], 1))
        naming = math.log(size * math.comb(size, int(ends)))
        of_closing = -rows * math.log(open_share) - naming
        evidence = max(evidence, among_open + of_closing)
        if of_closing > _EVIDENCE:
            # Classes that one row holds tell how many rows the empty ones may yet get (Good and Turing).
            unseen = max(closed_rows, float(held[is_open & (held <= 1)].sum()))
            paces[exposed] = unseen / (rows + unseen) / (1 - open_share)
            paces[is_open] = own / open_share * rows / (rows + unseen)
    paces[~exposed] = np.median(paces[exposed])
    return _Factor(evidence, paces)


def _shrunken(held: Floats, shares: Floats) -> _Factor:
    """Under Dirichlet priors around `shares`, averaged over their strength."""
    rows, priors = held.sum(), _STRENGTHS[:, None] * shares
    logs = gammaln(_STRENGTHS) - gammaln(_STRENGTHS + rows) + (gammaln(priors + held) - gammaln(priors)).sum(1)
    logs -= held @ np.log(shares)
    odds = np.exp(logs - logs.max())
    paces = odds / odds.sum() @ ((priors + held) / (_STRENGTHS + rows)[:, None]) / shares
    return _Factor(float(logs.max() + np.log(odds.mean())), paces)
