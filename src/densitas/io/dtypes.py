"""A column's type in the user's own library, as plain values that a model file can hold, and the way back to it."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any

import numpy as np
import polars as pl
lazy import pandas as pd
lazy import pyarrow as pa
lazy from pyarrow.parquet import ParquetFile

from densitas.io.zones import Zone

_WHOLE = (pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.Int128, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64)
_PLAIN = {
    str(x): x() for x in (*_WHOLE, pl.Float32, pl.Float64, pl.Boolean, pl.String, pl.Categorical, pl.Date, pl.Time)
}
NULLABLE = {name: dtype for name, dtype in _PLAIN.items() if dtype.is_numeric()}  # pandas has the same names
_TICKS_A_SECOND = {"ms": 1e3, "us": 1e6, "ns": 1e9}


@dataclass(frozen=True)
class ColumnType:
    """
    Attributes
    ----------
    base, unit, digits
        The name of its Polars type; the unit of its times; the precision and scale of its decimals.
    zone, offset
        As in `Zone`.
    levels, ordered
        The categories that it declares, if any.
    pandas, pandas_levels, number
        The name of its pandas dtype and that of its categories; its own name, if that is a number.
    arrow
        Its Arrow type: a name, and for a timestamp or a dictionary two more.
    parts
        Its name at each level, if pandas' columns are a MultiIndex.
    """

    base: str = "Null"
    unit: str = "us"
    digits: tuple[int, ...] = ()
    zone: str | None = None
    offset: int = 0
    levels: tuple[str | int | float | bool, ...] | None = None
    ordered: bool = False
    pandas: str = ""
    pandas_levels: str = ""
    number: int | None = None
    arrow: tuple[str, ...] = ()
    parts: tuple[str | int, ...] = ()

    @classmethod
    def of(cls, dtype: pl.DataType) -> ColumnType:
        found = cls(str(dtype.base_type()), getattr(dtype, "time_unit", "us"), zone=getattr(dtype, "time_zone", None))
        if isinstance(dtype, pl.Enum):
            return replace(found, levels=tuple(dtype.categories), ordered=True)
        return replace(found, digits=(dtype.precision or 38, dtype.scale)) if isinstance(dtype, pl.Decimal) else found

    def with_pandas(self, name: Any, cells: Any) -> ColumnType:
        dtype, number = cells.dtype, int(name) if isinstance(name, int | np.integer) else None
        given = name if isinstance(name, tuple) else ()
        parts = tuple(int(part) if isinstance(part, int | np.integer) else str(part) for part in given)
        found = replace(self, pandas=str(dtype), number=number, parts=parts)
        if hasattr(dtype, "pyarrow_dtype"):
            return found.with_arrow(cells.array.__arrow_array__())
        if dtype == "category":
            levels = _plain_levels(dtype.categories.tolist())
            return replace(found, levels=levels, ordered=bool(dtype.ordered), pandas_levels=str(dtype.categories.dtype))
        if getattr(dtype, "tz", None):
            return replace(found, pandas=f"datetime64[{dtype.unit}, UTC]", offset=Zone.of(dtype.tz).offset)
        return replace(found, pandas=f"Sparse[{dtype.subtype}]") if found.pandas.startswith("Sparse") else found

    def with_arrow(self, cells: Any) -> ColumnType:
        own = cells.type
        if pa.types.is_dictionary(own):
            arrow = "dictionary", str(own.index_type), str(own.value_type)
            return replace(self, levels=_plain_levels(_dictionary(cells)), ordered=own.ordered, arrow=arrow)
        if pa.types.is_timestamp(own):
            return replace(self, offset=Zone.of(own.tz).offset, arrow=("timestamp", own.unit, own.tz or ""))
        return replace(self, arrow=(str(own),))

    @property
    def polars(self) -> pl.DataType:
        unit: Any = self.unit
        if self.base == "Datetime":
            return pl.Datetime(unit, self.zone)
        if self.base == "Duration":
            return pl.Duration(unit)
        if self.base == "Decimal":
            return pl.Decimal(*self.digits)
        return pl.Enum(list(map(str, self.levels or ()))) if self.base == "Enum" else _PLAIN.get(self.base, pl.Null())

    def as_arrow(self, series: pl.Series) -> Any:
        wanted = None
        with suppress(ValueError):  # a type with no short name, such as a decimal, is as Polars gives it
            match self.arrow:
                case ("timestamp", unit, zone):
                    wanted = pa.timestamp(unit, zone or None)
                case ("dictionary", index, value):
                    wanted = pa.dictionary(pa.type_for_alias(index), pa.type_for_alias(value), self.ordered)
                case (name,):
                    wanted = pa.type_for_alias(name)
        return to_arrow(series, wanted)

    def as_pandas(self, series: pl.Series) -> Any:
        if self.pandas == "category":
            dtype = pd.CategoricalDtype(_pandas_levels(self.levels or (), self.pandas_levels), self.ordered)
            return to_pandas(series, dtype)
        if self.pandas and self.arrow:
            return pd.Series(pd.arrays.ArrowExtensionArray(self.as_arrow(series)))
        cells = to_pandas(series, pd.api.types.pandas_dtype(self.pandas) if self.pandas else None)
        if self.zone and getattr(cells.dtype, "tz", None):
            return cells.dt.tz_convert(Zone(self.zone, self.offset).tzinfo)
        return cells


def _plain_levels(levels: list[Any]) -> tuple[Any, ...]:
    are_numbers = all(isinstance(level, int | float) for level in levels)
    return tuple(levels if are_numbers else map(str, levels))


def _pandas_levels(levels: tuple[Any, ...], dtype: str) -> Any:
    with suppress(ValueError, TypeError):  # unless a pooled label has joined them
        if not (found := re.fullmatch(r"interval\[(\w+), (\w+)\]", dtype)):
            return pd.Index(levels).astype(dtype)
        ends = np.array([level[1:-1].split(", ") for level in levels], float).astype(found[1])  # as pd.cut makes
        return pd.IntervalIndex.from_arrays(*ends.T, closed=found[2])
    return pd.Index(levels)


def _dictionary(cells: Any) -> list[Any]:
    return cells.unify_dictionaries().chunk(0).dictionary.drop_null().to_pylist() if cells.num_chunks else []


def from_arrow(name: str, cells: Any) -> pl.Series:
    """An Arrow column. Polars alone would drop a dictionary's order, and refuse a zone such as +05:30."""
    if pa.types.is_timestamp(cells.type) and cells.type.tz:
        cells = cells.cast(pa.timestamp(cells.type.unit, Zone.of(cells.type.tz).name))
    series = pl.Series(name, cells)
    is_ordered = series.dtype == pl.Categorical and cells.type.ordered
    return series.cast(pl.String).cast(pl.Enum(_dictionary(cells))) if is_ordered else series


def ordered_in_parquet(file: Any, types: Mapping[str, pl.DataType]) -> dict[str, pl.Enum]:
    """The columns of a Parquet file whose labels have an order. Polars does not read that, so it takes PyArrow."""
    if pl.Categorical not in types.values() or not find_spec("pyarrow"):
        return {}
    with ParquetFile(pa.BufferReader(file) if isinstance(file, bytes) else file) as parquet:
        fields = [own for own in parquet.schema_arrow if types.get(own.name) == pl.Categorical]
        names = [own.name for own in fields if getattr(own.type, "ordered", False)]
        return {name: pl.Enum(_dictionary(parquet.read([name])[name])) for name in names}


def cast_like(values: pl.Series, dtype: pl.DataType) -> pl.Series:
    """`values` in the given type, unless that would lose something. A plain number of time is seconds."""
    if dtype in (pl.String, pl.Categorical):
        return values.cast(pl.String).cast(dtype)
    if values.null_count() == len(values) and dtype != pl.Null:
        return pl.Series(values.name, [None] * len(values), dtype)
    is_text = values.dtype == pl.String and dtype != pl.Int128  # whose labels are kept as text
    if dtype == pl.Null or (dtype.is_numeric() and (is_text or values.dtype.is_temporal())):
        return values
    source = values
    if values.dtype.is_numeric() and dtype in (pl.Duration, pl.Time):
        ticks = values.cast(pl.Float64).to_numpy() * _TICKS_A_SECOND[getattr(dtype, "time_unit", "ns")]
        source = pl.Series(values.name, np.rint(ticks), nan_to_null=True).cast(pl.Int64)
    elif dtype == pl.Enum:
        source = values.cast(pl.String)
    elif values.dtype == pl.String and dtype.is_temporal():  # dates that were declared to be labels
        return _parsed_as(values, dtype)
    elif isinstance(dtype, pl.Datetime) and isinstance(values.dtype, pl.Datetime) and values.dtype.time_zone:
        source = values if dtype.time_zone else values.dt.replace_time_zone(None)  # as its clock shows it
    elif dtype == pl.Date and isinstance(values.dtype, pl.Datetime):
        source = values.dt.date()
    cast = source.cast(dtype, strict=False)
    is_exact = not dtype.is_integer() or (cast.cast(values.dtype) == values).all()
    return cast if is_exact and cast.null_count() == values.null_count() else values


def _parsed_as(text: pl.Series, dtype: pl.DataType) -> pl.Series:
    if dtype == pl.Duration:
        return text
    kind: Any = dtype
    parsed = text.str.strptime(kind, strict=False)
    return parsed if parsed.null_count() == text.null_count() else text


def to_arrow(series: pl.Series, wanted: Any = None) -> Any:
    """As an Arrow array of the wanted type, unless that would lose something."""
    cells = series.to_arrow()
    if wanted is None:
        return cells
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        is_plain = pa.types.is_dictionary(wanted) and not pa.types.is_dictionary(cells.type)
        return (cells.dictionary_encode() if is_plain else cells).cast(wanted)
    return cells


def to_pandas(series: pl.Series, dtype: Any = None) -> Any:
    """As a pandas series of the given dtype, or of the nearest that holds the values. It needs no PyArrow."""
    if dtype is None or (dtype.kind in "fiub" and series.dtype.is_temporal()):  # an empty column is typed as numbers
        return _plain_pandas(series)
    if isinstance(dtype, pd.CategoricalDtype):
        return _categorical(series, dtype)
    if isinstance(dtype, pd.ArrowDtype):
        return pd.Series(pd.arrays.ArrowExtensionArray(to_arrow(series, dtype.pyarrow_dtype)))
    if isinstance(dtype, pd.SparseDtype):
        return to_pandas(series, dtype.subtype).astype(dtype)
    if isinstance(dtype, pd.PeriodDtype):
        return _plain_pandas(series.cast(pl.Datetime)).dt.to_period(dtype.freq)
    if dtype == object or (series.dtype == pl.String and dtype.kind in "fiubmM"):  # noqa: E721
        return pd.Series(series.to_list(), dtype=object)
    if dtype.kind in "iu" and series.dtype.is_float():
        return _plain_pandas(series).astype("Float64")
    if dtype.kind in "iu" and series.dtype.is_integer():  # in the series' own width, which holds every value
        dtype = series.clear().to_numpy().dtype if isinstance(dtype, np.dtype) else str(series.dtype)
    if series.has_nulls() and (series.dtype.is_integer() or series.dtype == pl.Boolean) and dtype != np.float64:
        return pd.Series(series.to_list(), dtype="boolean" if series.dtype == pl.Boolean else str(series.dtype))
    return _plain_pandas(series).astype(dtype)


def _categorical(series: pl.Series, dtype: Any) -> Any:
    cells = _plain_pandas(series.cast(pl.String) if series.dtype in (pl.Categorical, pl.Enum) else series)
    if series.dtype in (pl.String, pl.Categorical, pl.Enum) and dtype.categories.inferred_type != "string":
        meant = {str(level): level for level in dtype.categories}
        cells = pd.Series([meant.get(cell, cell) for cell in series.to_list()], dtype=object)
    new = cells[cells.notna() & ~cells.isin(dtype.categories)].unique()
    levels = dtype.categories.append(pd.Index(new)) if len(new) else dtype.categories
    return pd.Series(pd.Categorical(cells, levels, dtype.ordered))


def _plain_pandas(series: pl.Series) -> Any:
    if series.dtype == pl.String and find_spec("pyarrow") and not series.has_nulls():
        return pd.Series(series.to_arrow().to_pandas())  # without a Python object for each cell, where pandas allows
    cells = pd.Series(series.to_numpy(writable=True))
    zone = series.dtype.time_zone if isinstance(series.dtype, pl.Datetime) else None
    return cells.dt.tz_localize("UTC").dt.tz_convert(zone) if zone else cells
