"""Working out a table's schema: each column's kind, and which columns to set aside."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal, TypeAlias

import numpy as np
import polars as pl

from densitas.errors import DensitasError, listing, unknown
from densitas.numerics.arrays import Floats, Ints
from densitas.table import grid, text
from densitas.table.columns import MICROSECONDS_A_DAY, ON_GRID, Column, Labels, Number, as_floats
from densitas.table.frames import Table
from densitas.table.overrides import Override
from densitas.table.redundancy import with_redundancy
from densitas.table.schema import Schema

SchemaLike: TypeAlias = Schema | Mapping[str, Any] | Literal["continuous"] | None

_ENOUGH_ROWS = 20  # with fewer, being unique says little
_MOST_CODES = 12
_ENOUGH_FOR_A_SPREAD = 20_000
_IDENTIFIER_NAME = re.compile(r"(?i:^|[\W_])(?i:id|key|uuid|index|rownames?|unnamed)([\W_]|$)|[a-z](Id|ID)$")
_SCALES = (
    ("none", "minimal", "slight", "mild", "moderate", "strong", "severe", "very severe", "extreme"),
    ("none", "very low", "low", "medium", "moderate", "high", "very high"),
    ("never", "rarely", "sometimes", "often", "usually", "always"),
    ("very poor", "poor", "fair", "good", "very good", "excellent"),
    ("strongly disagree", "disagree", "neutral", "agree", "strongly agree"),
    ("small", "medium", "large"),
)


def infer_schema(data: Any, schema: SchemaLike = None) -> Schema:
    """The schema that `fit` would use for `data`.

    Parameters
    ----------
    data
        A path, an array or a data frame.
    schema
        A dict of overrides by column name, or "continuous" to take every number as exact and unbounded.
    """
    table = Table.of(data)
    found, matrix = schema_and_matrix(table, schema, len(table))
    return found.narrowed(matrix, np.ones(len(matrix)))


def schema_and_matrix(table: Table, given: SchemaLike, rows: int) -> tuple[Schema, Floats]:
    """The schema of a training table of which `rows` count, and the table coded under it."""
    if not table.frame.width:
        raise DensitasError("The table has no columns. Give it at least one.")
    if rows < 2:
        found = "no rows" if not rows else "only 1 row (1 sample)"
        raise DensitasError(f"The table has {found}, and a model needs at least 2. Add more rows.")
    schema = replace(given, library=table.library) if isinstance(given, Schema) else _infer(table, given)
    matrix = schema.encode(table)
    for j, column in enumerate(schema):
        _check_admitted(column, matrix[:, j], table)
    if not isinstance(given, Schema):
        schema = with_redundancy(schema, matrix)
    return schema, matrix


def _check_admitted(column: Column, codes: Floats, table: Table) -> None:
    outside = column.is_surprise(codes)
    if outside.any() and np.isneginf(column.log_surprise(codes[outside])).any():
        row = int(np.flatnonzero(outside)[column.log_surprise(codes[outside]).argmin()])
        value = table.frame[column.name][row] if column.name in table.frame else codes[row]
        raise DensitasError(
            f"Column {column.name!r}, row {row + 1}: {value!r} is outside what was declared ({column.describe()}). "
            "Correct the cell or the schema."
        )


def _infer(table: Table, given: SchemaLike) -> Schema:
    overrides = _overrides(table.frame.columns, given)
    columns, set_aside = [], {}
    for series in table.frame:
        override = overrides.get(series.name, Override())
        if override.kind == "ignore":
            set_aside[series.name] = "ignored on request"
            continue
        series = _typed(series, override, table.untyped)
        if given == "continuous" and series.dtype.is_numeric():
            override = Override("continuous", bounds=(None, None), point_masses=[])
        if override == Override() and (reason := _reason_to_set_aside(series, table)):
            set_aside[series.name] = reason
        else:
            columns.append(_column(series, override))
    if not columns:
        reasons = "; ".join(f"{name!r}: {why}" for name, why in set_aside.items())
        raise DensitasError(f"No column is left to model ({reasons}). Declare the kind of one to keep it.")
    return Schema(tuple(columns), set_aside, library=table.library)


def _overrides(names: list[str], given: SchemaLike) -> dict[str, Override]:
    if given is None or (isinstance(given, str) and given == "continuous"):
        return {}
    if not isinstance(given, Mapping):
        raise DensitasError(f"schema must be a Schema, a dict of overrides by column, or 'continuous', not {given!r}.")
    overrides = {}
    for key, declared in given.items():
        name = names[key] if isinstance(key, int) and str(key) not in names and key < len(names) else str(key)
        if name not in names:
            raise unknown("column in the schema:", key, names)
        overrides[name] = Override.of(name, declared)
    return overrides


def _typed(series: pl.Series, override: Override, untyped: bool) -> pl.Series:
    """The column with text turned into what it spells, and every gap a null."""
    if series.dtype.is_nested() or series.dtype in (pl.Object, pl.Binary):
        raise DensitasError(
            f"Column {series.name!r} holds {series.dtype}, which is no number, label or date. Convert it or drop it."
        )
    if override.wants_number and series.dtype in (pl.Categorical, pl.Enum):
        series = series.cast(pl.String)
    if series.dtype == pl.String:
        series = _typed_text(series, override, untyped)
    if series.dtype.is_float():
        series = pl.Series(series.name, series.to_numpy(), nan_to_null=True)
    if series.null_count() == len(series):
        raise DensitasError(f"Column {series.name!r} has no values: all are missing. Drop it, or declare it 'ignore'.")
    return series


def _typed_text(series: pl.Series, override: Override, untyped: bool) -> pl.Series:
    if override.kind == "date":
        return text.as_dates(series)
    # A frame's few distinct strings are labels, whatever they spell.
    as_given = series.set(series.str.strip_chars().eq_missing(""), None)
    if not untyped and not override.wants_number and (override.wants_labels or series.n_unique() <= _MOST_CODES):
        return as_given
    try:
        typed = text.interpret(series)
    except DensitasError:
        if not override.wants_labels:
            raise
        typed = text.as_labels(series)
    if typed.dtype != pl.String:
        return typed
    return text.as_numbers(series) if override.wants_number else typed if untyped else as_given


def _reason_to_set_aside(series: pl.Series, table: Table) -> str | None:
    may_number_rows = series.dtype.is_integer() and table.library != "numpy" and table.frame.width > 1
    if not (may_number_rows or series.dtype in (pl.String, pl.Categorical)):
        return None
    present = series.drop_nulls()
    if len(present) < _ENOUGH_ROWS:
        return None
    distinct = present.n_unique()
    if series.dtype.is_integer():
        if distinct < 0.95 * len(present):
            return None
        least, most = present.sort()[[0, -1]]
        if least in (0, 1) and most - least + 1 == distinct == len(present):
            return "an identifier: it numbers the rows"
        return (
            "an identifier: named as one, and its values do not repeat"
            if _IDENTIFIER_NAME.search(series.name)
            else None
        )
    if present.is_unique().sum() < 0.45 * len(present):
        return None
    is_prose = present.cast(pl.String).str.contains(r"\S\s+\S+\s+\S").sum() > len(present) / 2
    return f"{'free text' if is_prose else 'an identifier'}: {distinct:,} different values in {len(present):,} rows"


def _column(series: pl.Series, override: Override) -> Column:
    is_quantity = series.dtype.is_numeric() or series.dtype.is_temporal()
    if override.wants_labels or not (is_quantity or override.wants_number):
        return _labels(series, override)
    values = as_floats(series)
    if override.kind == "continuous" and override.bounds is not None and override.point_masses is not None:
        probes = values[:: 1 + len(values) // _ENOUGH_FOR_A_SPREAD]  # only the centre and spread are left to learn
        values = probes if np.fmin.reduce(probes) < np.fmax.reduce(probes) else values
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    is_date = series.dtype in (pl.Date, pl.Datetime)
    if override.kind == "date" and not is_date:
        raise DensitasError(f"Column {series.name!r} is declared a date but holds numbers. Write dates as 2024-01-31.")
    if len(distinct) == 1 and series.dtype.is_numeric():
        return _labels(series, Override())
    number = _number(series, distinct, counts, override)
    if series.dtype.is_numeric() and not override.wants_number and _are_codes(distinct, counts, number.resolution):
        return _labels(series, Override("ordinal" if len(distinct) > 2 else "categorical"))
    return number


def _are_codes(distinct: Floats, counts: Ints, resolution: float) -> bool:
    """Whether a few recurring numbers are a closed set, rather than a count whose tail is yet to be seen."""
    if len(distinct) > _MOST_CODES or counts.sum() < 4 * len(distinct) or (counts == 1).sum() > 1:
        return False
    scattered = not resolution or (distinct[-1] - distinct[0]) / resolution >= 2 * len(distinct)
    has_no_tail = min(counts[0], counts[-1]) >= max(5, 0.25 * counts.mean())
    return len(distinct) <= 3 or scattered or bool(has_no_tail)


def _labels(series: pl.Series, override: Override) -> Labels:
    kind: Any = override.kind or "categorical"
    if override.labels is not None:
        labels = pl.Series([x.item() if isinstance(x, np.generic) else x for x in override.labels], strict=False)
        if series.dtype.is_numeric() and not labels.cast(pl.Float64, strict=False).has_nulls():
            labels = text.interpret(labels) if labels.dtype == pl.String else labels
        return Labels(series.name, kind, tuple(labels.cast(pl.String) if labels.dtype.is_temporal() else labels), True)
    if isinstance(series.dtype, pl.Enum):
        return Labels(series.name, kind if override.kind else "ordinal", tuple(series.dtype.categories), True)
    if series.dtype.is_float() or (series.dtype.is_integer() and not series.has_nulls()):
        present = pl.Series([x for x in np.unique(series.to_numpy()) if x == x])  # safe in a forked process
    else:
        present = series.drop_nulls().unique()
    if present.dtype == pl.Float32 or present.dtype.is_decimal():
        present = present.cast(pl.String).cast(pl.Float64)
    if not present.dtype.is_numeric() and present.dtype != pl.Boolean:
        present = present.cast(pl.String)
        for scale in _SCALES:
            if override.kind != "categorical" and len(present) > 2 and present.str.to_lowercase().is_in(scale).all():
                return Labels(series.name, "ordinal", tuple(sorted(present, key=lambda x: (scale.index(x.lower()), x))))
        if kind == "ordinal":
            raise DensitasError(
                f"Column {series.name!r} is declared ordinal, but the order of {listing(present.sort())} is unknown. "
                "Declare it as the list of its labels, lowest first."
            )
    return Labels(series.name, kind, tuple(sorted(present)))


def _number(series: pl.Series, distinct: Floats, counts: Ints, override: Override) -> Number:
    centre, spread = grid.centre_and_spread(distinct)
    column = _on_grid(series, distinct, counts, override)
    column = replace(column, centre=centre, spread=spread)
    distinct = column.tidy(distinct)
    if override.point_masses is None:
        point_masses = grid.find_point_masses(distinct, counts, column.resolution)
    else:
        point_masses = tuple(sorted({column.code_of(value) for value in override.point_masses}))
    if override.bounds is None:
        lower, upper = (-math.inf, math.inf) if column.kind == "date" else grid.find_bounds(distinct, counts, spread)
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
    kind = "count" if is_count and not column.origin else column.kind
    return replace(column, kind=kind, lower=lower, upper=upper, declared=declared, point_masses=point_masses)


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
    if is_date:
        storage: Any = "date" if series.dtype == pl.Date else "datetime"
        return Number(
            name, "date", resolution, origin, storage=storage, time_zone=getattr(series.dtype, "time_zone", None)
        )
    kind: Any = "count" if override.kind == "count" else "rounded" if resolution else "continuous"
    return Number(
        name, kind, resolution, origin, storage="integer" if series.dtype.is_integer() and resolution else "float"
    )


def _date_grid(series: pl.Series) -> tuple[float, float]:
    instants = series.drop_nulls().dt.epoch("us").unique().sort().to_numpy()
    step = int(np.gcd.reduce(np.diff(instants), initial=0 if len(instants) >= 8 else int(MICROSECONDS_A_DAY)))
    # Below a second, a float count of days cannot tell a cell's edges apart well enough.
    return (step / MICROSECONDS_A_DAY, int(instants[0]) % step / MICROSECONDS_A_DAY) if step >= 1e6 else (0.0, 0.0)
