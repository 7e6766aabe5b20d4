"""Every column of the training table, modelled or not, so that a sample can stand in for it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import polars as pl
lazy import pandas as pd
lazy import pyarrow as pa

from densitas.io.dates import DIGITS, to_digits
from densitas.io.dtypes import ColumnType, cast_like
from densitas.io.forks import require_polars_threads
from densitas.io.frames import to_library
from densitas.numerics.arrays import Floats
from densitas.table.columns import Column, Labels, Number
from densitas.table.identifiers import Key

if TYPE_CHECKING:
    from densitas.table.schema import Schema


@dataclass(frozen=True)
class Original:
    """One column as the table had it.

    Attributes
    ----------
    key, constant
        What fills it if it is not modelled: fresh unique values, or one value. Otherwise it is left empty.
    blank
        What a tick box holds when it is not ticked.
    """

    name: str
    type: ColumnType = field(default_factory=ColumnType)
    key: Key | None = None
    constant: int | None = None
    blank: str | None = None


def as_table(schema: Schema, matrix: Floats) -> Any:
    """Coded rows in the training table's library, with its columns, order and types."""
    frame = as_frame(schema, matrix)
    if not schema.layout or schema.library not in ("pandas", "pyarrow") or not find_spec(schema.library):
        return to_library(frame, schema.library)
    pairs = zip(schema.layout, frame, strict=True)
    if schema.library == "pyarrow":
        return pa.table({own.name: own.type.as_arrow(series) for own, series in pairs})
    columns = {
        own.type.parts or (own.name if own.type.number is None else own.type.number): own.type.as_pandas(series)
        for own, series in pairs
    }
    return pd.DataFrame(columns, copy=False)


def as_frame(schema: Schema, matrix: Floats, first_row: int = 0, as_text: bool = False) -> pl.DataFrame:
    """The same as a Polars frame. Keys go on from `first_row`; `as_text` writes dates and times as the table did."""
    places, columns = {name: j for j, name in enumerate(schema.names)}, {}
    for own in schema.layout or map(Original, schema.names):
        if own.name in places:
            series = _modelled(schema.columns[places[own.name]], matrix[:, places[own.name]], own, as_text)
        elif own.key:
            series = cast_like(own.key.values(first_row, len(matrix)), own.type.polars)
        else:
            series = cast_like(pl.Series([own.constant] * len(matrix), dtype=pl.Int64), own.type.polars)
        columns[own.name] = series
    return pl.DataFrame(columns)


def _modelled(column: Column, codes: Floats, own: Original, as_text: bool) -> pl.Series:
    values, dtype = column.decode(codes), own.type.polars
    if isinstance(column, Labels) and column.is_tick_box:
        values = values.scatter((codes == 1).nonzero()[0], own.blank)
    elif isinstance(column, Number) and column.is_temporal:
        if as_text and (column.pattern or column.utc_offset or column.kind != "date"):
            return column.codec.written(values, column, column.pattern)
        values = in_style(column, values, dtype, column.pattern)
    return cast_like(values, dtype)


def in_style(column: Number, values: pl.Series, dtype: pl.DataType, pattern: str | None) -> pl.Series:
    """Decoded dates or times for a column of text or of numbers. Others need no more than a cast."""
    if dtype in (pl.String, pl.Categorical, pl.Enum):
        require_polars_threads("write dates or times as text")
        return column.codec.written(values, column, pattern)
    if not dtype.is_numeric():
        return values
    if column.kind == "date":
        return to_digits(values) if pattern == DIGITS else values
    return pl.Series(values.name, column.encode(values), nan_to_null=True)


def in_order(layout: Sequence[Original], names: Sequence[str]) -> tuple[Original, ...]:
    wanted = set(names)
    by_name = {own.name: own for own in layout if own.name in wanted}
    return tuple(by_name.get(name) or Original(name) for name in names) if layout else ()
