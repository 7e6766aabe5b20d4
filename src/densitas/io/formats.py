"""Each format as a stream of frames."""

import codecs
import csv
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl

from densitas.errors import DensitasError
from densitas.io import numerals
from densitas.io.delimited import Delimited
from densitas.io.dtypes import ordered_in_parquet
from densitas.io.forks import require_polars_threads
from densitas.io.layout import HEAD_ROWS, check_width
from densitas.io.options import Origin
from densitas.io.rows import table_rows
from densitas.io.source import SAVE_AS, RawFile
from densitas.io.stored import json_table, workbook_rows
from densitas.numerics.threads import parallel_map

_PANDAS_INDEX = r"__index_level_\d+__|__null_dask_index__"
_LARGEST_EXACT = 2**53


def frames(source: RawFile, origin: Origin, batch: int | None) -> Iterator[pl.DataFrame]:
    """The table in one or more pieces. With `batch`, CSV and Parquet files are never held whole."""
    require_polars_threads("read a file")
    if source.kind == "foreign":
        raise DensitasError(f"{source.name} is in a format that densitas does not read. {SAVE_AS}")
    if source.kind == "parquet":
        yield from _parquet(source, origin, batch)
    elif source.kind == "excel":
        yield from workbook_rows(source, origin)
    else:
        yield from _text(source, origin)


@contextmanager
def plain_errors(name: str) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise DensitasError(f"Cannot read {name}: {error.strerror}. Check the path.") from error
    except (OSError, EOFError, zlib.error, csv.Error, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0][:200].rstrip(".")
        raise DensitasError(
            f"Cannot read {name}, which may be damaged or cut short: {cause}. Save it again."
        ) from error


def with_plain_numbers(frame: pl.DataFrame, origin: Origin) -> pl.DataFrame:
    """The frame with numbers in each column of text that holds nothing else, and leaves no doubt of their meaning."""

    def converted(text: pl.Series) -> pl.Series:
        if text.dtype != pl.String or text.null_count() == len(text):
            return text
        for cells in (text.head(HEAD_ROWS), text):
            if (numbers := numerals.cast(cells)).null_count() > cells.null_count():
                return text
        is_sure = numbers.dtype.is_integer() or (
            origin.spelling(text.name).dots_group is False and (numbers.abs() < _LARGEST_EXACT).all()
        )
        doubtful = text.filter(text < "1")  # a comparison is far quicker than a pattern
        return numbers if is_sure and not doubtful.str.contains(r"^(?:0[0-9]|\+)").any() else text

    return (
        frame
        if origin.options.missing
        else pl.DataFrame(dict(zip(frame.columns, parallel_map(converted, frame.get_columns()), strict=True)))
    )


def _parquet(source: RawFile, origin: Origin, batch: int | None) -> Iterator[pl.DataFrame]:
    scan = pl.scan_parquet(source.whole(), glob=False)
    names = scan.collect_schema().names()
    check_width(len(names))
    if (index := [name for name in names if re.fullmatch(_PANDAS_INDEX, name)]) and len(index) < len(names):
        scan = scan.drop(index)
        origin.notes.append("Left out the unnamed index that pandas wrote. To keep an index, name it before saving.")
    for name, labels in ordered_in_parquet(source.whole(), scan.collect_schema()).items():
        scan = scan.with_columns(pl.nth(scan.collect_schema().names().index(name)).cast(pl.String).cast(labels))
    if batch is None:
        yield scan.collect()
        return
    step = max(batch, 1 << 16)  # each slice decodes its row groups afresh
    for start in range(0, max(1, scan.select(pl.len()).collect().item()), step):
        yield scan.slice(start, step).collect()


def _text(source: RawFile, origin: Origin) -> Iterator[pl.DataFrame]:
    encoding = origin.options.encoding or source.encoding()
    try:
        name = codecs.lookup(encoding).name
        "".encode(encoding)  # refuses a codec that is not for text
    except LookupError:
        raise DensitasError(f"Unknown encoding {encoding!r}. Name one such as utf-8, utf-16 or cp1252.") from None
    if not name.startswith("utf-8"):
        origin.notes.append(f"Read the text as {encoding}. If letters look wrong, pass --encoding.")
    try:
        yield from _decoded(source, encoding, origin)
    except UnicodeError as error:
        raise DensitasError(
            f"{_where_undecodable(source, encoding)} is not {encoding} text. Save the table as UTF-8 CSV, or name its "
            "encoding. For Western text, --encoding latin-1 takes any byte "
            "(Python: densitas.read(path, encoding='latin-1'))."
        ) from error


def _where_undecodable(source: RawFile, encoding: str) -> str:
    try:
        with source.text(encoding, errors="replace") as file:
            return next(f"Line {n:,} of {source.name}" for n, line in enumerate(file, 1) if "\ufffd" in line)
    except UnicodeError, StopIteration:
        return source.name


def _decoded(source: RawFile, encoding: str, origin: Origin) -> Iterator[pl.DataFrame]:
    with source.text(encoding) as file:
        start = file.read(200).lstrip("\ufeff \t\r\n")
        if re.match(r'(?:(?:#|//).*\s+)*(\[\s*)?(?:\{\s*\}[\s,]*)*\{\s*"', start):
            file.seek(0)
            yield json_table(file.read().removeprefix("\ufeff"), origin)
            return
    if re.match(r"(?i)<(!doctype|html|\?xml|table)", start):
        raise DensitasError(f"{source.name} is a web page or XML, not a table. {SAVE_AS}")
    text = Delimited(source, encoding, origin)
    yield from table_rows(text.blocks(), text.layout, origin)
