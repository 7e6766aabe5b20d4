"""Any table in (a path, an array, a frame of any library) as Polars columns, and results back out."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from itertools import chain, count
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import polars as pl
lazy import pandas as pd

from densitas.errors import DensitasError, unknown
from densitas.io.cells import Spelling
from densitas.io.dtypes import NULLABLE, ColumnType, cast_like, from_arrow, to_arrow, to_pandas
from densitas.io.forks import require_polars_threads
from densitas.io.formats import frames, plain_errors, with_plain_numbers
from densitas.io.layout import check_distinct
from densitas.io.native import columns_of_records, in_memory, plain_values
from densitas.io.options import Options, Origin
from densitas.io.source import RawFile
from densitas.io.text import Interpreter, without_named
from densitas.io.zones import Zone
from densitas.numerics.arrays import Bools, Ints, column_major


@dataclass(frozen=True, eq=False)
class Table:
    """A user's table.

    Attributes
    ----------
    library
        Where it came from: "polars", "pandas", "pyarrow", or "numpy" for anything without column names.
    untyped
        Whether it came from a text file, so that its types are still to be worked out.
    native
        The user's own frame, if there was one.
    first_row
        How many rows of its file come before it, if it is a batch.
    origin
        How its file was read.
    """

    frame: pl.DataFrame
    library: str = "polars"
    untyped: bool = False
    native: Any = None
    first_row: int = 0
    origin: Origin = field(default_factory=Origin)

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], options: Options, verbatim: bool) -> Table:
        with plain_errors(os.fspath(path)):
            source = RawFile.of(path)
            origin = Origin(source.name, options)
            frame = pl.concat(frames(source, origin, None), rechunk=False)
            frame = frame if verbatim or source.kind != "text" else with_plain_numbers(frame, origin)
            return cls(frame, untyped=source.kind != "parquet", origin=origin)

    @classmethod
    def of(cls, data: Any, verbatim: bool = True) -> Table:
        """`verbatim` keeps a file's cells as text, for a saved schema to read and for writing them back."""
        if isinstance(data, Table):
            return data
        if isinstance(data, str | os.PathLike):
            return cls.from_file(data, Options(), verbatim)
        data = in_memory(data)
        if isinstance(data, pl.DataFrame | pl.Series):
            return cls(pl.DataFrame(data))
        if isinstance(data, Mapping) and not hasattr(data, "toarray"):
            return cls(_frame([_column(str(name), cells) for name, cells in data.items()]))
        if isinstance(data, list) and data and isinstance(data[0], Mapping):
            return cls.of(columns_of_records(data))
        if nw.dependencies.is_pandas_series(data):
            data = data.to_frame("x0" if data.name is None else data.name)
        if nw.dependencies.is_pandas_dataframe(data):
            return cls(
                _frame([_pandas_series(str(name), cells) for name, cells in data.items()]), "pandas", native=data
            )
        if nw.dependencies.is_pyarrow_table(data):
            return cls(
                _frame(list(map(from_arrow, data.column_names, data.columns, strict=True))), "pyarrow", native=data
            )
        if hasattr(data, "__arrow_c_stream__") or nw.dependencies.is_into_dataframe(data):
            frame = nw.from_native(data, allow_series=True)
            frame = frame.to_frame() if isinstance(frame, nw.Series) else frame.lazy().collect()
            return cls(frame.to_polars(), "pyarrow" if frame.implementation.is_pyarrow() else "polars")
        matrix = as_matrix(data)
        columns = (matrix if matrix.flags.f_contiguous else column_major(matrix)).T
        return cls(_frame([_series(f"x{j}", cells) for j, cells in enumerate(columns)]), "numpy", native=data)

    def __len__(self) -> int:
        return self.frame.height

    def column(self, name: str, option: str = "") -> pl.Series:
        """The column that the user named, for the given option."""
        if name not in self.frame.columns:
            raise unknown(f"column for {option}:" if option else "column", name, self.frame.columns)
        return self.frame[name]

    def interpreter(
        self, name: str, peers: Collection[str] | None = None, fitted: Spelling | None = None
    ) -> Interpreter:
        return Interpreter(self.origin.spelling(name, peers, fitted))

    def cells(self, series: pl.Series, missing: Sequence[str] = ()) -> pl.Series:
        """One of its columns, with nulls for whatever the user named as a missing value."""
        words = [*self.origin.options.missing, *missing]
        if not words:
            return series
        require_polars_threads("match the spellings of missing values")
        return without_named(series, words)

    def types(self) -> dict[str, ColumnType]:
        """Each column's type, as the user's own library has it."""
        types = {series.name: ColumnType.of(series.dtype) for series in self.frame}
        if self.native is None or self.library == "numpy":
            return types
        if self.library == "pyarrow":
            return {name: own.with_arrow(self.native[name]) for name, own in types.items()}
        columns = {str(name): (name, cells) for name, cells in self.native.items()}
        return {name: own.with_pandas(*columns[name]) for name, own in types.items()}

    def typed(self, name: str, option: str = "") -> pl.Series:
        """A column as what it spells, for use without a schema."""
        series = self.cells(self.column(name, option))
        return self.interpreter(name).interpret(series) if self.untyped else series

    def cleaning(self) -> list[str]:
        """What `typed` cleans in each column."""
        readers = [self.interpreter(name) for name in self.frame.columns if self.untyped]
        for reader, series in zip(readers, self.frame, strict=False):
            reader.interpret(self.cells(series))
        return [message for reader in readers for message in reader.notes]

    def interpreted(self) -> Table:
        """The table with every column as what it spells."""
        if not self.untyped and not self.origin.options.missing:
            return self
        return replace(self, frame=_frame([self.typed(name) for name in self.frame.columns]), untyped=False)

    def blanked(self, rows: Bools) -> Table:
        """The table with some rows emptied. They keep their places, so that messages still name the right row."""
        source = pl.Series(np.where(rows, np.nan, np.arange(len(rows))), nan_to_null=True).cast(pl.UInt32)
        return replace(self, frame=pl.DataFrame({series.name: series.gather(source) for series in self.frame}))

    def with_results(self, results: Mapping[str, Any]) -> pl.DataFrame:
        """The frame with more columns. A name that is taken gets a number, so that nothing is overwritten."""
        frame = self.frame
        for name, values in results.items():
            free = next(x for x in chain([name], (f"{name}_{i}" for i in count(2))) if x not in frame.columns)
            frame = frame.with_columns(pl.Series(free, values))
        return frame

    def filled(self, fills: Mapping[int, tuple[Ints, pl.Series]]) -> Any:
        """A copy of the user's table in which, for each column's position, the given rows hold the given values."""
        if self.library == "pandas":
            result = self.native.copy()
            for place, (rows, values) in fills.items():
                values = cast_like(values, self.frame.dtypes[place])
                result.isetitem(place, _filled_pandas(result.iloc[:, place], rows, values))
            return result
        frame = _frame([_filled(own, *fills[j]) if j in fills else own for j, own in enumerate(self.frame)])
        if self.library == "pyarrow" and self.native is not None:
            return _filled_arrow(self.native, frame, fills)
        return (
            as_array(frame).reshape(np.shape(self.native))
            if self.library == "numpy"
            else to_library(frame, self.library)
        )

    def like(self, frame: pl.DataFrame) -> Any:
        """A result with one row for each of this table's, in its library and with its index."""
        result = to_library(frame, self.library)
        return result.set_axis(self.native.index) if self.library == "pandas" else result


def _filled(series: pl.Series, rows: Ints, values: pl.Series) -> pl.Series:
    values = cast_like(values, series.dtype)
    if len(rows) == len(series):  # an empty column may be of any type
        return values.alias(series.name)
    source = np.arange(len(series))
    source[rows] = len(series) + np.arange(len(rows))
    if values.dtype != series.dtype:
        return pl.concat([series.to_frame(), values.to_frame(series.name)], how="vertical_relaxed")[:, 0].gather(source)
    return pl.concat([series, values]).gather(source)


def _filled_pandas(cells: Any, rows: Ints, values: pl.Series) -> Any:
    new = to_pandas(values, cells.dtype)
    if len(rows) == len(cells):
        return new.set_axis(cells.index)
    if cells.dtype == "category":
        cells = cells.cat.set_categories(new.cat.categories)
    elif cells.dtype != new.dtype and cells.dtype.kind in "fiu":  # the values do not fit its type
        cells = cells.astype(new.dtype)
    source = np.arange(len(cells))
    source[rows] = len(cells) + np.arange(len(rows))
    return pd.concat([cells, new.astype(cells.dtype)]).take(source).set_axis(cells.index)  # a sparse one cannot be set


def _filled_arrow(table: Any, frame: pl.DataFrame, places: Collection[int]) -> Any:
    for place in places:
        cells = to_arrow(frame[:, place], table.field(place).type)
        table = table.set_column(place, table.field(place).with_type(cells.type), cells)
    return table


def to_library(frame: pl.DataFrame, library: str) -> Any:
    if library == "pandas" and find_spec("pandas"):
        # Polars' own conversion would need PyArrow.
        return pd.DataFrame({series.name: to_pandas(series) for series in frame}, copy=False)
    return frame.to_arrow() if library == "pyarrow" and find_spec("pyarrow") else frame


def as_array(frame: pl.DataFrame) -> np.ndarray[Any, Any]:
    columns = [series.to_numpy() for series in frame]
    return np.column_stack(
        columns if all(x.dtype.kind in "biuf" for x in columns) else [x.astype(object) for x in columns]
    )


def as_matrix(data: Any) -> np.ndarray[Any, Any]:
    """Rows without column names as a 2-D array. A 1-D input is one column."""
    if hasattr(data, "toarray"):
        raise DensitasError("Sparse input is not supported. Convert it with .toarray().")
    array = _array(data)
    if array.ndim > 2 or data is None or (array.ndim == 0 and array.dtype == object and not np.isscalar(data)):
        what = f"an array of shape {array.shape}" if array.ndim else type(data).__name__
        raise DensitasError(f"Expected a table (a path, a data frame, or an array of 1 or 2 dimensions), not {what}.")
    return array if array.ndim == 2 else array.reshape(-1, 1)


def _array(data: Any) -> np.ndarray[Any, Any]:
    if isinstance(data, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(data), np.array(None), data.data)
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise DensitasError("The rows differ in length. Give every row a cell for each column.") from error
    # NumPy turns numbers into text when a list mixes the two.
    return np.asarray(data, dtype=object) if array.dtype.kind == "U" else array


def _column(name: str, cells: Any) -> pl.Series:
    """One entry of a dict. A library's own column keeps its type, and with it its missing values."""
    if hasattr(cells, "__arrow_c_stream__") or hasattr(cells, "__arrow_c_array__"):
        return Table.of(cells).frame.to_series().alias(name)
    return _series(name, np.atleast_1d(_array(cells)))


def _frame(columns: Sequence[pl.Series]) -> pl.DataFrame:
    check_distinct([series.name for series in columns])
    if len({len(series) for series in columns}) > 1:
        raise DensitasError("The columns differ in length. Give every column a cell for each row.")
    return pl.DataFrame({series.name: series for series in columns})  # a list would rename a column named ""


def _series(name: str, cells: np.ndarray[Any, Any]) -> pl.Series:
    if cells.dtype.kind == "c":
        raise DensitasError(f"Complex data not supported: split column {name!r} into real and imaginary parts.")
    if cells.dtype.kind in "mM" and np.datetime_data(cells.dtype)[0] != "D":
        cells = cells.astype(f"{cells.dtype.kind}8[us]")
    if cells.dtype.kind != "O":
        return pl.Series(name, cells.astype(str) if cells.dtype.kind == "S" else cells)
    return pl.Series(name, plain_values(cells), strict=False)


def _pandas_series(name: str, cells: Any) -> pl.Series:
    if isinstance(cells.dtype, np.dtype) and cells.dtype.kind != "O":
        return _series(name, cells.to_numpy())
    if getattr(cells.dtype, "storage", None) == "pyarrow":
        return from_arrow(name, cells.array.__arrow_array__())
    if str(cells.dtype).startswith("period"):  # a period stands as its first instant
        return _series(name, cells.dt.start_time.to_numpy())
    if zone := getattr(cells.dtype, "tz", None):
        instants = _series(name, cells.dt.tz_convert(None).to_numpy()).cast(pl.Int64)
        return instants.cast(pl.Datetime("us", str(Zone.of(zone).name)))  # a cast works after a fork
    codes, distinct = cells.factorize()
    values = _series(name, np.append(np.asarray(distinct, dtype=object), np.array([None])))[codes]
    if cells.dtype == "category" and not values.dtype.is_numeric() and (cells.cat.ordered or values.dtype == pl.Object):
        levels = [str(level) for level in cells.dtype.categories]
        return pl.Series(name, [*levels, None], pl.Enum(levels)).gather(cells.cat.codes.to_numpy())
    if values.dtype.is_numeric() and str(cells.dtype) in NULLABLE:
        return values.cast(NULLABLE[str(cells.dtype)])
    return (
        values.cast(pl.String).cast(pl.Categorical)
        if cells.dtype == "category" and values.dtype == pl.String
        else values
    )
