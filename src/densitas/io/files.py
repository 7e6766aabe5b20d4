"""Tables from files."""

import os
from collections.abc import Iterator
from typing import Any

import polars as pl

from densitas.errors import check_count
from densitas.io.formats import frames, plain_errors
from densitas.io.frames import Table
from densitas.io.options import Options, Origin
from densitas.io.source import RawFile


def read(path: str | os.PathLike[str], *, verbatim: bool = False, **options: Any) -> Table:
    """Read a CSV, TSV, Excel, Parquet or JSON Lines file. Whatever takes a path also takes the result.

    Parameters
    ----------
    path
        The file, which may be gzipped, or "-" for standard input.
    verbatim
        Keep every cell of a CSV file as text. Otherwise columns of plain numbers become numbers.
    options
        Any of those below. Each is detected unless it is given.
    separator, encoding, header
        The character between cells, the text's encoding, and whether the first row names the columns.
    decimal, date_order
        "." or ",", and "dmy", "mdy" or "ymd": how to read cells such as 1,234 and 01/02/2024.
    missing
        More spellings of a missing value, such as ["-999", "refused"].
    skip_rows, header_rows, skip_footer
        The number of lines above the header, of rows in the header, and of rows to leave out at the end.
    fill
        Whether any line may leave off its last cells, which are then missing values.
    sheet
        A workbook's sheet, by name or by number from 1.

    Returns
    -------
    Table
        Its `frame` is a Polars frame.

    Examples
    --------
    >>> import densitas
    >>> densitas.example().write_csv("patients.csv", separator=";")
    >>> densitas.read("patients.csv", missing=["-999"]).frame.shape
    (400, 4)
    """
    return Table.from_file(path, Options.of(**options), verbatim)


def is_parquet(path: str | os.PathLike[str]) -> bool:
    with plain_errors(os.fspath(path)):
        return RawFile.of(path).kind == "parquet"


def parquet_rows(path: str | os.PathLike[str]) -> int:
    with plain_errors(os.fspath(path)):
        return int(pl.scan_parquet(RawFile.of(path).whole(), glob=False).select(pl.len()).collect().item())


def read_batches(path: str | os.PathLike[str], rows: int, **options: Any) -> Iterator[Table]:
    """The rows of `read(path, verbatim=True)`, `rows` at a time. A table without rows gives one empty batch."""
    check_count("The number of rows in a batch", rows)
    origin = Origin(os.fspath(path), Options.of(**options))
    with plain_errors(origin.name):
        source, first_row = RawFile.of(path), 0
        origin.name = source.name
        for frame in _regrouped(frames(source, origin, rows), rows):
            yield Table(frame, untyped=source.kind != "parquet", first_row=first_row, origin=origin)
            first_row += frame.height


def _regrouped(pieces: Iterator[pl.DataFrame], rows: int) -> Iterator[pl.DataFrame]:
    held = next(pieces)
    while True:
        while held.height > rows:
            yield held.head(rows)
            held = held.slice(rows)
        if (piece := next(pieces, None)) is None:
            yield held
            return
        held = pl.concat([held, piece])
