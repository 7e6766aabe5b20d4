"""Parts of one table, whose columns may differ in type, as one frame."""

from collections.abc import Sequence

import polars as pl

from densitas.errors import DensitasError


def stacked(*frames: pl.DataFrame) -> pl.DataFrame:
    """Polars' own common type would make numbers of dates, beside an empty column that pandas typed as floats."""
    if all(frame.schema == frames[0].schema for frame in frames):
        return pl.concat(frames, rechunk=True)
    return pl.DataFrame({name: _joined([frame[name] for frame in frames]) for name in frames[0].columns})


def _joined(parts: Sequence[pl.Series]) -> pl.Series:
    filled = [part for part in parts if not _is_empty(part)] or list(parts[:1])
    dtype = common_type(parts[0].name, [part.dtype for part in filled])
    return pl.concat(
        [pl.Series(part.name, [], dtype).clear(len(part)) if _is_empty(part) else _as(part, dtype) for part in parts],
        rechunk=True,
    )


def _is_empty(series: pl.Series) -> bool:
    return (series.fill_nan(None) if series.dtype.is_float() else series).null_count() == len(series)


def _as(series: pl.Series, dtype: pl.DataType) -> pl.Series:
    return (series.cast(pl.String) if series.dtype == pl.Enum else series).cast(dtype)


def common_type(name: str, dtypes: Sequence[pl.DataType]) -> pl.DataType:
    """The type that holds the values of them all with their meaning. Instants are shown in the first one's zone."""
    kinds = list(dict.fromkeys(dtypes))
    if len(kinds) == 1:
        return kinds[0]
    if all(isinstance(kind, pl.Enum) for kind in kinds):
        orders = [kind.categories.to_list() for kind in kinds if isinstance(kind, pl.Enum)]
        fullest = max(orders, key=len)
        if all([level for level in fullest if level in order] == order for order in orders):
            return pl.Enum(fullest)
    if any(kind in (pl.String, pl.Categorical, pl.Enum) for kind in kinds):
        return pl.String()
    zones = [getattr(kind, "time_zone", None) for kind in kinds]
    if all(zones):
        return pl.Datetime("us", zones[0])
    are_alike = (
        all(kind.is_numeric() or kind == pl.Boolean for kind in kinds)
        or (all(kind in (pl.Date, pl.Datetime) for kind in kinds) and not any(zones))
        or all(kind == pl.Duration for kind in kinds)
    )
    if not are_alike:
        raise DensitasError(
            f"Column {name!r} holds {kinds[0]} in one part of the data and {kinds[1]} in another. "
            "Give it one type in all of them."
        )
    return pl.concat([pl.DataFrame(schema={name: kind}) for kind in kinds], how="vertical_relaxed").schema[name]
