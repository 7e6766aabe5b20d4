"""The bounds of a column of numbers: those that its values show, and those that its name and values agree on.

Queries take what lies past a bound as impossible, so a bound needs more evidence than that no row has passed it yet.
"""

import math
from typing import NamedTuple

import numpy as np

from densitas.io.names import has_word, words
from densitas.numerics.arrays import Floats, Ints

_IN_REACH = 20  # spreads; a bound farther away than this restricts nothing
_ENOUGH_ROWS = 100  # after which the chance of a first negative value is under 1%
_IMPLAUSIBLE = 8  # sds
_SKEW_EVIDENCE = 2.0  # nats by which a gamma law must beat a normal one
_MISSED_ROWS = 5  # that a normal law would have put below 0
_NEIGHBOURS = 10  # distinct values that a heap must stand above
_EDGE_ROWS, _EDGE_CELL_ROWS = 30, 4  # in the strip along an edge, and in each of its cells
_ROWS_PAST_AN_EDGE = 12  # that an open tail would have held
_OLDEST = 122  # years
_YEARS = (1800, 2200)

_SIGNED = words(
    "temp temps temperature temperatures tmin tmax tavg celsius fahrenheit dewpoint change diff difference delta "
    "growth profit margin balance net return returns delay offset residual anomaly elevation altitude log "
    "latitude lat longitude lon lng"
)
_AMOUNTS = words(
    "age price cost fee fare amount spend salary wage income revenue sales loss losses claim claims weight mass "
    "height length width depth size area volume distance duration count quantity dose concentration speed "
    "rainfall wind "
    "rain precip precipitation"
)
_GOING_ON = ("year", "time", "timestamp", "step", "period", "index", "epoch")  # later rows will pass the greatest
_AGE_UNITS = ("hours", "days", "weeks", "months", "day", "week", "month", "mo", "wk")
_PEOPLE = words("age patient customer client user respondent driver mother father child person employee")


class _Scale(NamedTuple):
    """Values of a column with one of `names` are on this scale if all lie on it, and some are past `reached`."""

    names: tuple[str, ...]
    least: float
    most: float
    reached: float


_SCALES = (
    _Scale(("day", "dayofmonth", "dom", "mday"), 1, 31, 27),
    _Scale(("dayofyear", "doy", "yday"), 1, 366, 0),
    _Scale(("weekday", "dayofweek", "dow", "wday"), 1, 7, 6),
    _Scale(("weekday", "dayofweek", "dow", "wday"), 0, 6, 0),
    _Scale(("week", "weekofyear"), 1, 53, 47),
    _Scale(("month", "mnth", "monthofyear"), 1, 12, 0),
    _Scale(("quarter",), 1, 4, 0),
    _Scale(("hour", "hr", "hourofday"), 0, 23, 12),
    _Scale(("minute", "second"), 0, 59, 49),
    *(_Scale(("rating", "stars"), least, most, most - 1) for most in (5, 10) for least in (1, 0)),
    _Scale(("latitude", "lat"), -90, 90, -math.inf),
    _Scale(("longitude", "lon", "lng"), -180, 180, -math.inf),
    _Scale(("direction", "bearing", "azimuth", "heading"), 0, 360, 270),
    _Scale(("percentile", "humidity"), 0, 100, 1),
)


def find_bounds(name: str, distinct: Floats, counts: Ints, resolution: float, spread: float) -> tuple[float, float]:
    """The tightest bounds that there is evidence for. A grid may still move them inward."""
    if counts.min() > 1:  # repeating every row shows nothing new
        counts = counts // np.gcd.reduce(counts)
    least, most = float(distinct[0]), float(distinct[-1])
    reach = _IN_REACH * max(spread, (most - least) / 4)
    lower, upper = _named_bounds(name, least, most, resolution)
    lower, upper = (lower if least - lower <= reach else -math.inf), (upper if upper - most <= reach else math.inf)
    if 0 <= least <= reach and _is_never_negative(name, distinct, counts, resolution):
        lower = max(lower, 0.0)
        if 0.95 <= most <= 1 and counts.sum() >= 50:  # a share
            upper = 1.0
        elif most == 100 and counts[-1] >= 3:
            upper = 100.0
    if _is_edge(distinct, counts, resolution) and not _goes_on(name, least, most):
        lower = least
    if _is_edge(distinct[::-1], counts[::-1], resolution) and not _goes_on(name, least, most):
        upper = most
        if least == resolution == 1 and most <= 10 and counts[0] > 1:  # a scale of a few points, on which 0 is rare
            lower = least
    return lower, upper


def _goes_on(name: str, least: float, most: float) -> bool:
    return has_word(name, _GOING_ON) or _YEARS[0] <= least <= most <= _YEARS[1]


def _named_bounds(name: str, least: float, most: float, resolution: float) -> tuple[float, float]:
    parts = words(name)
    endings = {"".join(parts[-size:]) for size in (1, 2, 3)} if "per" not in parts else set()
    for scale in _SCALES:
        if endings & {*scale.names} and scale.least <= least and scale.reached < most <= scale.most:
            if resolution == 1 or scale.most >= 90:
                return scale.least, scale.most
            if "rating" in scale.names:  # a mean of ratings has the same ends
                return 0.0 if least < 1.5 else scale.least, scale.most
    is_age = "age" in parts and parts[0] in _PEOPLE and not has_word(name, _AGE_UNITS)
    return (0.0, _OLDEST) if is_age and least >= 0 and most <= _OLDEST else (-math.inf, math.inf)


def _is_never_negative(name: str, distinct: Floats, counts: Ints, resolution: float) -> bool:
    rows, mean = counts.sum(), np.average(distinct, weights=counts)
    scaled = distinct / (mean or 1.0)
    variation = math.sqrt(np.average((scaled - 1) ** 2, weights=counts))
    if has_word(name, _SIGNED):
        return bool(variation and rows * math.erfc(1 / variation / math.sqrt(2)) / 2 >= _MISSED_ROWS)
    if distinct[0] == 0 or rows >= _ENOUGH_ROWS or has_word(name, _AMOUNTS):
        return True
    if rows < 8:
        return False
    if resolution == 1 or variation * _IMPLAUSIBLE < 1:  # whole numbers are mostly counts
        return True
    # The likeliest gamma law, by Minka's approximation to its shape, against the likeliest normal one.
    excess = -float(np.average(np.log(scaled), weights=counts))
    shape = (3 - excess + math.sqrt((excess - 3) ** 2 + 24 * excess)) / (12 * excess)
    of_gamma = shape * math.log(shape) - math.lgamma(shape) - (shape - 1) * excess - shape
    return bool(rows * (of_gamma + math.log(variation) + math.log(2 * math.pi * math.e) / 2) >= _SKEW_EVIDENCE)


def _is_edge(values: Floats, counts: Ints, resolution: float) -> bool:
    """Whether values heap on the outermost, or fill the cells right up to it. `values` run inward from it."""
    if len(values) < 3:
        return False
    if counts[0] >= 2 * counts[1 : 1 + _NEIGHBOURS].max() + 2 * math.sqrt(counts[0]):
        return True
    if not resolution or counts.sum() < 4 * _EDGE_ROWS or counts[0] < _EDGE_CELL_ROWS - 1:
        return False
    below, cells = counts.cumsum(), np.rint(np.abs(values - values[0]) / resolution)
    width = cells[np.searchsorted(below, _EDGE_ROWS)] + 1
    outer, both = below[np.searchsorted(cells, [width, 2 * width]) - 1]
    if outer < _EDGE_CELL_ROWS * width or (width > 1 and 6 * outer > below[-1]) or 2 * (both - outer) < width:
        return False
    # What the next strip would hold if the fall went on, and steepened as a bell's does.
    return bool(outer * min(1.0, outer / (both - outer)) ** 2 >= _ROWS_PAST_AN_EDGE)
