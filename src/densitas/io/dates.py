"""Dates and times as people write them."""

import re

import numpy as np
import polars as pl

from densitas.io.cells import Spelling, ambiguous
from densitas.io.zones import Zone
from densitas.numerics.arrays import Bools, Floats

_MONTHS = ("january february march april may june july august september october november december").split()  # noqa: SIM905
_MONTH_NUMBERS = {name[:size]: str(i + 1) for i, name in enumerate(_MONTHS) for size in (3, 4, 9)}
_MONTH = "|".join(sorted(_MONTH_NUMBERS, key=len, reverse=True))
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_YEAR = r"[0-9]{4}|[0-9]{2}"
_TIME = (
    r"(?:(?:t|,? +)(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})(?::(?P<second>[0-9]{2}(?:[.,][0-9]+)?))?"
    r" ?(?P<half>[ap]m)? ?(?P<zone>z|utc|gmt|[-+][0-9]{2}(?::?[0-9]{2})?)?)?"
)
_FORMS = {
    "year first": r"(?P<y>[0-9]{4})[-/.](?P<m>[0-9]{1,2})[-/.](?P<d>[0-9]{1,2})",
    "day and name": rf"(?P<d>[0-9]{{1,2}})(?:st|nd|rd|th|\.)?[-/ ]?(?P<m>{_MONTH})[.,]?[-/ ]?(?P<y>{_YEAR})",
    "name and day": rf"(?P<m>{_MONTH})\.?[-/ ](?P<d>[0-9]{{1,2}})(?:st|nd|rd|th)?,?[-/ ](?P<y>{_YEAR})",
    # Taken as day first until the order is settled. The version number 1.2.10 is no date.
    "digits": rf"(?P<d>[0-9]{{1,2}})[-/.](?P<m>[0-9]{{1,2}})[-/.](?P<y>{_YEAR})",
}
_PATTERNS = {form: f"(?i)^{_WEEKDAY}{pattern}{_TIME}$" for form, pattern in _FORMS.items()}
_VERSION = r"^(?:[0-9]\.[0-9]+|[0-9]+\.[0-9])\.[0-9]{2}$"
_ORDER_NAMES = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_LAST_SHORT_YEAR = 68  # as in POSIX: 68 is 2068, and 69 is 1969
SHOWS_ORDER = {
    "dmy": r"^(?:1[3-9]|2[0-9]|3[01])[-/.](?:0?[1-9]|1[0-2])[-/.][0-9]{4}\b",
    "mdy": r"^(?:0?[1-9]|1[0-2])[-/.](?:1[3-9]|2[0-9]|3[01])[-/.](?:[0-9]{4}|[0-9]{2})\b",
}
DIGITS = "%Y%m%d"
_PLAUSIBLE_DIGITS = (1800_01_01, 2200_12_31)
_ZONE_SUFFIX = re.compile(r"(?i):[0-9.,]+( ?(?:z|utc|gmt|[-+][0-9]{2}(?::?[0-9]{2})?))$")
# The ways in which a day is written back.
PATTERNS = (
    DIGITS,
    *(f"%Y{mark}{month}{mark}{day}" for mark in "-/." for month, day in (("%m", "%d"), ("%-m", "%-d"))),
    *(
        f"{first}{mark}{second}{mark}{year}"
        for year in ("%Y", "%y")
        for mark in "/.-"
        for first, second in (("%d", "%m"), ("%m", "%d"), ("%-d", "%-m"), ("%-m", "%-d"))
    ),
    *(
        form.format(day=day, month=month)
        for form in ("{day} {month} %Y", "{day}-{month}-%Y", "{day}-{month}-%y", "{month} {day}, %Y")
        for day in ("%d", "%-d")
        for month in ("%b", "%B")
    ),
)


def are_digits(series: pl.Series) -> bool:
    """Whether every number is a plausible day written as YYYYMMDD."""
    numbers = series.cast(pl.Float64).to_numpy()
    known = numbers[~np.isnan(numbers)]
    is_plausible = len(known) and _PLAUSIBLE_DIGITS[0] <= known.min() and known.max() <= _PLAUSIBLE_DIGITS[1]
    return bool(is_plausible and _days_of_digits(known)[1].all())


def from_digits(series: pl.Series) -> pl.Series:
    """The days of a column that `are_digits`."""
    numbers = series.cast(pl.Float64).to_numpy()
    days = np.where(np.isnan(numbers), np.nan, _days_of_digits(np.nan_to_num(numbers))[0])
    return pl.Series(series.name, days, nan_to_null=True).cast(pl.Int64).cast(pl.Date)


def to_digits(series: pl.Series) -> pl.Series:
    days = series.cast(pl.Date).to_numpy()
    months = days.astype("datetime64[M]")
    years, month = np.divmod(months.astype(np.int64), 12)
    digits = (years + 1970.0) * 10_000 + (month + 1) * 100 + (days - months).astype(np.int64) + 1
    return pl.Series(series.name, np.where(np.isnat(days), np.nan, digits), nan_to_null=True).cast(pl.Int64)


def _days_of_digits(numbers: Floats) -> tuple[Floats, Bools]:
    whole = numbers.astype(np.int64)
    year, month, day = whole // 10_000, whole // 100 % 100, whole % 100
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1)
    is_valid = (whole == numbers) & (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months)
    return days.astype(float), is_valid


def zone_suffix(cell: str) -> str:
    """What follows the time in a cell, such as "Z" or "+05:30"."""
    return found[1] if (found := _ZONE_SUFFIX.search(cell.strip())) else ""


def fixed_offset(cells: pl.Series) -> int:
    """The seconds ahead of UTC, if all cells name the same."""
    suffix = zone_suffix(next(iter(cells.drop_nulls()), ""))
    is_shared = suffix and (cells.str.strip_chars().str.ends_with(suffix) | ~cells.str.contains(":")).all()
    return Zone.of(suffix.strip()).offset if is_shared else 0


def look_like_dates(cells: pl.Series) -> pl.Series:
    anonymous = "|".join(_FORMS.values()).replace("?P<y>", "?:").replace("?P<m>", "?:").replace("?P<d>", "?:")
    return cells.str.contains(f"(?i)^{_WEEKDAY}(?:{anonymous}){_TIME}$") & ~cells.str.contains(_VERSION)


def parse_iso(text: pl.Series) -> pl.Series | None:
    """The column, if every cell is a date, or a time without a zone, written in the one standard way."""
    first = next(iter(text.head(100).drop_nulls()), "")
    if len(first) < 10 or not first[:4].isdigit() or (text.str.len_bytes() < 10).any():
        return None
    if len(first) == 10:
        parsed = text.str.to_date("%Y-%m-%d", strict=False)
    else:
        parsed = text.str.to_datetime(
            f"%Y-%m-%d{'T' if 'T' in first else ' '}%H:%M:%S%.f", time_unit="us", strict=False
        )
    return parsed if parsed.null_count() == text.null_count() else None


def parse(cells: pl.Series, known: Spelling, notes: list[str]) -> tuple[pl.Series, Spelling]:
    """The cells as dates or times, null where they are none, and the order of day and month if that mattered."""
    distinct = cells.drop_nulls().unique(maintain_order=True)
    spelt = distinct.str.replace(r"^([0-9]{4})([0-9]{2})([0-9]{2})$", "${1}-${2}-${3}")
    pieces, order = [], None
    for form, pattern in _PATTERNS.items():
        parts = spelt.str.extract_groups(pattern).struct.unnest().with_columns(cell=distinct).drop_nulls("y")
        if form == "digits" and parts.height:
            order = _order(parts, known, cells.name)
            parts = _in_order(parts, order)
            notes.append(f"Column {cells.name!r}: read dates {_ORDER_NAMES[order]}.")
        elif form != "year first" and parts.height:
            notes.append(f"Column {cells.name!r}: read values with the name of a month as dates.")
        pieces.append(parts.select(sorted(parts.columns)))
    parts = pl.concat(pieces)
    if (parts["y"].str.len_bytes() == 2).any():
        notes.append(f"Column {cells.name!r}: read two-digit years as 1969 to 2068.")
    values = _times(parts) if parts["hour"].is_not_null().any() else _days(parts)
    parsed = cells.replace_strict(parts["cell"], values, default=None, return_dtype=values.dtype)
    return parsed, Spelling(date_order=order)


def _in_order(parts: pl.DataFrame, order: str) -> pl.DataFrame:
    return parts.rename(dict(zip("dmy", order, strict=True)))


def _order(parts: pl.DataFrame, known: Spelling, name: str) -> str:
    days = {order: _days(_in_order(parts, order)) for order in _ORDER_NAMES}
    fewest = min(found.null_count() for found in days.values())
    orders = [order for order, found in days.items() if found.null_count() == fewest]
    if known.date_order in orders:
        return known.date_order
    # Nearly every 31/01/24 can be read year first, so that counts only if the first number varies least.
    if len(orders) > 1 and "ymd" in orders and parts["d"].n_unique() >= parts["y"].n_unique():
        orders.remove("ymd")
    if orders == ["dmy", "mdy"] and parts["cell"].str.contains(r"^\d+\.").all():
        return "dmy"  # no country puts the month first with dots
    if len(orders) == 1 or not (doubtful := days[orders[0]].ne_missing(days[orders[1]])).any():
        return orders[0]
    readings = f"may be {_ORDER_NAMES[orders[0]]} or {_ORDER_NAMES[orders[1]]}"
    raise ambiguous(parts["cell"].alias(name), doubtful, readings, "date_order", (orders[0], orders[1]))


def _days(parts: pl.DataFrame) -> pl.Series:
    year = pl.col("y").cast(pl.Int32)
    century = pl.when(pl.col("y").str.len_bytes() > 2).then(0).when(year > _LAST_SHORT_YEAR).then(1900).otherwise(2000)
    month = pl.col("m").str.to_lowercase().replace(_MONTH_NUMBERS)
    return parts.select(pl.format("{}-{}-{}", year + century, month, "d").str.to_date("%Y-%m-%d", strict=False))[:, 0]


def _times(parts: pl.DataFrame) -> pl.Series:
    hour, half = pl.col("hour").fill_null("0").cast(pl.Int32), pl.col("half").str.to_lowercase()
    hour = pl.when(half.is_null()).then(hour).when(hour <= 12).then(hour % 12 + 12 * (half == "pm").cast(pl.Int32))
    second = pl.col("second").fill_null("00").str.replace(",", ".", literal=True)
    spelt = pl.format("{} {}:{}:{}", "day", hour, pl.col("minute").fill_null("00"), second)
    layout = "%Y-%m-%d %H:%M:%S%.f"
    if parts["zone"].is_not_null().any():  # then a time without one is refused
        spelt, layout = spelt + pl.col("zone").str.replace("(?i)z|utc|gmt", "+00:00"), layout + "%#z"
    return parts.with_columns(day=_days(parts)).select(spelt.str.to_datetime(layout, time_unit="us", strict=False))[
        :, 0
    ]
