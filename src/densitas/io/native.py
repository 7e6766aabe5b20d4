"""What other libraries hand over: lazy frames, Arrow streams, records, and their marks for a missing value."""

import sys
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import polars as pl

from densitas.errors import DensitasError
from densitas.io.layout import check_distinct


def in_memory(data: Any) -> Any:
    """A lazy frame or an Arrow stream as a frame that keeps its column names. Anything else is left as it is."""
    if isinstance(data, np.ndarray | pl.DataFrame | pl.Series):
        return data
    if isinstance(data, pl.LazyFrame):
        return data.collect()
    if (dask := sys.modules.get("dask.dataframe")) and isinstance(data, dask.DataFrame | dask.Series):
        return data.compute()
    if arrow := sys.modules.get("pyarrow"):
        if isinstance(data, arrow.RecordBatch | arrow.RecordBatchReader) or nw.dependencies.is_duckdb_relation(data):
            data = arrow.table(data)
        elif isinstance(data, arrow.Array | arrow.ChunkedArray):
            data = arrow.table({"x0": data})
        if isinstance(data, arrow.Table):
            return _checked_arrow(data, arrow)
    frame = nw.from_native(data, allow_series=True, pass_through=True) if _is_foreign(data) else None
    if isinstance(frame, nw.LazyFrame):
        return frame.collect().to_native()
    return pl.DataFrame(data) if frame is data and hasattr(data, "__arrow_c_stream__") else data


def _is_foreign(data: Any) -> bool:
    is_pandas = nw.dependencies.is_pandas_dataframe(data) or nw.dependencies.is_pandas_series(data)
    return not (is_pandas or isinstance(data, Mapping | Sequence))


def _checked_arrow(table: Any, arrow: Any) -> Any:
    """Polars takes no calendar interval, which is how DuckDB hands over a duration."""
    check_distinct(table.column_names)
    for place, entry in enumerate(table.schema):
        if arrow.types.is_interval(entry.type):
            spans = table[place].to_pylist()
            if any(span and span.months for span in spans):
                raise DensitasError(f"Column {entry.name!r} counts months, whose length varies. Convert it to days.")
            ticks = [span and span.days * 86_400_000_000 + span.nanoseconds // 1000 for span in spans]
            table = table.set_column(place, entry.name, arrow.array(ticks, arrow.duration("us")))
    return table


def columns_of_records(records: Sequence[Any]) -> dict[Any, np.ndarray[Any, Any]]:
    """The values under each key, in order of appearance. A record that lacks a key has a missing value there."""
    for row, record in enumerate(records, 1):
        if not isinstance(record, Mapping):
            raise DensitasError(f"Row {row:,} is no record of names and values, as the first is. Correct or remove it.")
    names = dict.fromkeys(name for record in records for name in record)
    return {name: np.fromiter((record.get(name) for record in records), object, len(records)) for name in names}


def plain_values(cells: np.ndarray[Any, Any]) -> list[Any]:
    """An array of objects as Python's own values, with None for NaN, NaT and pandas' NA."""
    pandas = sys.modules.get("pandas")
    marks = (type(pandas.NA), type(pandas.NaT)) if pandas else ()

    def plain(cell: Any) -> Any:
        if isinstance(cell, np.datetime64 | np.timedelta64) and np.datetime_data(cell.dtype)[0] == "ns":
            cell = cell.astype(f"{cell.dtype.kind}8[us]")  # or it would become a bare count of nanoseconds
        cell = cell.item() if isinstance(cell, np.generic) else cell
        return None if isinstance(cell, marks) or (isinstance(cell, float | Decimal) and cell != cell) else cell

    return [plain(cell) for cell in cells]
