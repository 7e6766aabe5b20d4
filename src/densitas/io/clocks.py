"""Durations and times of day as people write them: 09:30, 9:30 PM, 1:02:03, 1:23.45 and 2 days, 01:00:00."""

import polars as pl

_CLOCK = (
    r"(?i)^(?P<minus>-)?(?:(?P<days>[0-9]{1,6}) days?,? \+?)?"
    r"(?P<first>[0-9]{1,7}):(?P<second>[0-5][0-9])(?::(?P<third>[0-5][0-9]))?(?:[.,](?P<fraction>[0-9]{1,9}))?"
    r" ?(?P<half>[ap]m)?$"
)
_SECOND = 1_000_000  # microseconds
_MINUTE, _HOUR, _DAY = 60 * _SECOND, 3600 * _SECOND, 86_400 * _SECOND
TIME_PATTERNS = tuple(
    f"{hour}:%M{seconds}{half}"
    for hour, half in (("%H", ""), ("%-H", ""), ("%I", " %p"), ("%-I", " %p"), ("%-I", " %P"), ("%-I", "%P"))
    for seconds in ("", ":%S", ":%S%.3f", ":%S%.6f")
)
# {h} and {m} are the whole hours or minutes, however many; the others are padded, and within the next larger unit.
DURATION_PATTERNS = (
    *(f"{hours}:{{M}}{rest}" for hours in ("{h}", "{hh}") for rest in ("", ":{S}", ":{S}.{f3}", ":{S}.{f6}")),
    *(f"{minutes}:{{S}}.{{f{digits}}}" for minutes in ("{m}", "{mm}") for digits in (1, 2, 3)),
    "{d} days {H}:{M}:{S}",
)


def look_like_clocks(cells: pl.Series) -> pl.Series:
    return cells.str.contains(_CLOCK)


def are_durations(cells: pl.Series) -> bool:
    """Whether the cells show that they are no times of day. Whoever writes 0:45:12 has used a stopwatch."""
    return bool(
        cells.str.contains(r"(?i)^-|day|^[0-9]+:[0-9]+[.,]|^0:[0-9]+:").any()
        or (cells.str.extract(r"^([0-9]{1,7}):").cast(pl.Int64) > 23).any()
    )


def parse_durations(cells: pl.Series) -> pl.Series:
    """Null where a cell is none. Two parts are hours and minutes, unless a fraction shows that they end in seconds."""
    first, second, third, days = (pl.col(part).cast(pl.Int64) for part in ("first", "second", "third", "days"))
    half = pl.col("half").str.to_lowercase()
    hours = pl.when(half.is_null()).then(first).when(first <= 12).then(first % 12 + 12 * (half == "pm").cast(pl.Int64))
    clock = (
        pl.when(third.is_null() & pl.col("fraction").is_not_null())
        .then(first * _MINUTE + second * _SECOND)
        .otherwise(hours * _HOUR + second * _MINUTE + third.fill_null(0) * _SECOND)
    ) + pl.col("fraction").str.pad_end(6, "0").str.head(6).cast(pl.Int64).fill_null(0)
    sign = 1 - 2 * pl.col("minus").is_not_null().cast(pl.Int64)
    # Python and pandas write minus an hour as "-1 day, 23:00:00".
    total = pl.when(days.is_null()).then(sign * clock).otherwise(sign * days * _DAY + clock)
    return cells.str.extract_groups(_CLOCK).struct.unnest().select(total.cast(pl.Duration("us")))[:, 0]


def parse_times(cells: pl.Series) -> pl.Series:
    """Null where a cell is no time of day."""
    ticks = parse_durations(cells).cast(pl.Int64)
    return (ticks.set(~ticks.is_between(0, _DAY - 1).fill_null(False), None) * 1000).cast(pl.Time)


def written_durations(values: pl.Series, pattern: str | None = None) -> pl.Series:
    """As text in one of `DURATION_PATTERNS`, or by default as H:MM:SS with any fraction."""

    def written(ticks: int | None) -> str | None:
        if ticks is None:
            return None
        by_days = pattern is not None and "{d}" in pattern
        size = ticks if by_days else abs(ticks)
        fraction = f"{size % _SECOND:06}"
        parts = {"d": size // _DAY, "h": size // _HOUR, "m": size // _MINUTE}
        padded = {
            "hh": parts["h"],
            "mm": parts["m"],
            "H": parts["h"] % 24,
            "M": parts["m"] % 60,
            "S": size // _SECOND % 60,
        }
        fields = parts | {key: f"{value:02}" for key, value in padded.items()}
        form = pattern if pattern in DURATION_PATTERNS else "{h}:{M}:{S}" + f".{fraction}".rstrip("0").rstrip(".")
        return "-" * (size != ticks) + str(form).format(**fields, **{f"f{k}": fraction[:k] for k in (1, 2, 3, 6)})

    return pl.Series(values.name, map(written, values.cast(pl.Duration("us")).cast(pl.Int64)), pl.String)
