"""A column of numbers or dates as a `Number`: its grid, bounds and point masses."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from densitas.errors import DensitasError
from densitas.numerics.arrays import Floats, Ints
from densitas.table import grid
from densitas.table.columns import ON_GRID, Number
from densitas.table.domains import find_bounds
from densitas.table.kinds import MICROSECONDS_A_DAY, as_floats, storage_of
from densitas.table.overrides import Override
from densitas.table.suspects import likely_codes

_NARROW_TYPES = ("int8", "uint8", "int16", "uint16")
_TYPE_IN_REACH = 5  # spreads past the last value


def number_column(series: pl.Series, distinct: Floats, counts: Ints, override: Override) -> Number:
    centre, spread = grid.centre_and_spread(distinct)
    column = _on_grid(series, distinct, counts, override)
    column = replace(column, centre=centre, spread=spread)
    distinct = column.tidy(distinct)
    if override.point_masses is None:
        # A code is a point mass however rare, or samples would fill the stretch between it and the real values.
        codes = distinct[likely_codes(column, distinct, counts)].tolist()
        point_masses = tuple(sorted({*grid.find_point_masses(distinct, counts, column.resolution), *codes}))
        point_masses = point_masses if len(point_masses) <= len(distinct) - 2 else tuple(codes[:1])
    else:
        point_masses = tuple(sorted({column.code_of(value) for value in override.point_masses}))
    if override.bounds is None:
        lower, upper = _inferred_bounds(column, series.dtype, distinct, counts)
        declared = (override.kind == "count", False)
        lower = 0.0 if override.kind == "count" else lower
    else:
        declared = (override.bounds[0] is not None, override.bounds[1] is not None)
        lower = column.code_of(override.bounds[0]) if declared[0] else -math.inf
        upper = column.code_of(override.bounds[1]) if declared[1] else math.inf
        if not lower < upper:
            raise DensitasError(f"The bounds of column {series.name!r} must be (lower, upper) with lower < upper.")
    lower, upper = _inward(column, lower, 1), _inward(column, upper, -1)
    is_count = override.kind is None and column.kind == "rounded" and column.resolution == 1 and distinct[0] >= 0
    kind = "count" if is_count and not column.origin and lower >= 0 and not column.is_temporal else column.kind
    return replace(column, kind=kind, lower=lower, upper=upper, declared=declared, point_masses=point_masses)


def _inferred_bounds(column: Number, dtype: pl.DataType, distinct: Floats, counts: Ints) -> tuple[float, float]:
    if column.kind == "date":  # later rows will be later
        return column.codec.limits
    name = column.codec.name if column.is_temporal else column.name
    lower, upper = find_bounds(name, distinct, counts, column.resolution, column.spread)
    least, most = column.codec.limits
    most = most - column.resolution / 100  # midnight starts the next day
    if (narrow := str(dtype).lower()) in _NARROW_TYPES:  # samples keep the type, so they must fit in it
        limits, reach = np.iinfo(narrow), _TYPE_IN_REACH * column.spread
        least = limits.min if distinct[0] - limits.min < reach else least
        most = limits.max if limits.max - distinct[-1] < reach else most
    return float(max(lower, least)), float(max(min(upper, most), distinct[-1]))


def _inward(column: Number, bound: float, direction: int) -> float:
    """The first grid point inside a bound."""
    if not column.resolution or math.isinf(bound):
        return bound
    return float(column.nearest(np.array(bound + direction * (0.5 - ON_GRID) * column.resolution)))


def _on_grid(series: pl.Series, distinct: Floats, counts: Ints, override: Override) -> Number:
    """The column with its kind, storage and grid."""
    name, is_date = series.name, series.dtype in (pl.Date, pl.Datetime)
    if override.resolution is not None:
        resolution, origin = float(override.resolution), 0.0
        if resolution and np.ptp((distinct - distinct[0] + resolution / 2) % resolution) < ON_GRID * resolution:
            origin = round(float(distinct[0] - resolution * np.rint(distinct[0] / resolution)), 12)
    elif override.kind == "continuous":
        resolution, origin = 0.0, 0.0
    elif override.kind == "count":
        resolution, origin = 1.0, 0.0
        if (fractional := as_floats(series) % 1 > 0).any():
            raise DensitasError(
                f"Column {name!r} is declared a count, but row {fractional.argmax() + 1} is not a whole number. "
                "Correct the cell, or declare the column rounded."
            )
    elif is_date:
        resolution, origin = _date_grid(series)
    else:
        resolution, origin = grid.find_grid(distinct, counts) if len(distinct) > 1 else (1.0, float(distinct[0]))
        if override.kind == "rounded" and not resolution:
            raise DensitasError(f"Column {name!r} is declared rounded, but lies on no grid. Declare its resolution.")
    storage: Any = override.kind if override.kind in ("duration", "time") else storage_of(series.dtype)
    if is_date:
        return Number(
            name, "date", resolution, origin, storage=storage, time_zone=getattr(series.dtype, "time_zone", None)
        )
    kind: Any = "count" if override.kind == "count" else "rounded" if resolution else "continuous"
    return Number(
        name, kind, resolution, origin, storage="float" if storage == "integer" and not resolution else storage
    )


def _date_grid(series: pl.Series) -> tuple[float, float]:
    instants = series.drop_nulls().dt.epoch("us").unique().sort().to_numpy()
    step = int(np.gcd.reduce(np.diff(instants), initial=0 if len(instants) >= 8 else int(MICROSECONDS_A_DAY)))
    # Below a second, a float count of days cannot tell a cell's edges apart well enough.
    return (step / MICROSECONDS_A_DAY, int(instants[0]) % step / MICROSECONDS_A_DAY) if step >= 1e6 else (0.0, 0.0)
