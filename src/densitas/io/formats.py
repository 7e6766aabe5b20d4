"""Each format as a stream of frames."""

import codecs
import csv
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from typing import Any

import polars as pl

from densitas.errors import DensitasError, listing, unknown
from densitas.io.delimited import Delimited
from densitas.io.dtypes import ordered_in_parquet
from densitas.io.forks import require_polars_threads
from densitas.io.layout import HEAD_ROWS, check_width, find_layout, table_rows
from densitas.io.options import Origin
from densitas.io.source import Source
from densitas.io.text import spellings_shown

_SAVE_AS = "Save the table as CSV, Excel, Parquet or JSON Lines."


def frames(source: Source, origin: Origin, verbatim: bool, batch: int | None) -> Iterator[pl.DataFrame]:
    """The table in one or more pieces. With `batch`, CSV and Parquet files are never held whole."""
    require_polars_threads("read a file")
    if source.kind == "foreign":
        raise DensitasError(f"{source.name} is in a format that densitas does not read. {_SAVE_AS}")
    if source.kind == "parquet":
        yield from _parquet(source, batch)
    elif source.kind == "excel":
        yield from _excel(source, origin)
    else:
        yield from _text(source, origin, verbatim, batch)


@contextmanager
def plain_errors(name: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise DensitasError(
            f"{name} is not text, or not in the encoding that it starts in. Save it as UTF-8 CSV, or name "
            "its encoding, as in --encoding cp1252 (Python: densitas.read(path, encoding='cp1252'))."
        ) from error
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise DensitasError(f"Cannot read {name}: {error.strerror}. Check the path.") from error
    except (OSError, EOFError, zlib.error, csv.Error, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0][:200].rstrip(".")
        raise DensitasError(
            f"Cannot read {name}, which may be damaged or cut short: {cause}. Save it again."
        ) from error


def _parquet(source: Source, batch: int | None) -> Iterator[pl.DataFrame]:
    scan = pl.scan_parquet(source.whole(), glob=False)
    check_width(len(scan.collect_schema()))
    for name, labels in ordered_in_parquet(source.whole(), scan.collect_schema()).items():
        scan = scan.with_columns(pl.nth(scan.collect_schema().names().index(name)).cast(pl.String).cast(labels))
    if batch is None:
        yield scan.collect()
        return
    step = max(batch, 1 << 16)  # each slice decodes its row groups afresh
    for start in range(0, max(1, scan.select(pl.len()).collect().item()), step):
        yield scan.slice(start, step).collect()


def _text(source: Source, origin: Origin, verbatim: bool, batch: int | None) -> Iterator[pl.DataFrame]:
    encoding = origin.options.encoding or source.encoding()
    try:
        name = codecs.lookup(encoding).name
        "".encode(encoding)  # refuses a codec that is not for text
    except LookupError:
        raise DensitasError(f"Unknown encoding {encoding!r}. Name one such as utf-8, utf-16 or cp1252.") from None
    if not name.startswith("utf-8"):
        origin.notes.append(f"Read the text as {encoding}. If letters look wrong, pass --encoding.")
    with source.text(encoding) as file:
        start = file.read(200).lstrip("\ufeff \t\r\n")
        if re.match(r'(?:(?:#|//).*\s+)*(\[\s*)?\{\s*"', start):
            file.seek(0)
            yield _json(file.read().lstrip("\ufeff \t\r\n"), origin)
            return
    if re.match(r"(?i)<(!doctype|html|\?xml|table)", start):
        raise DensitasError(f"{source.name} is a web page or XML, not a table. {_SAVE_AS}")
    text = Delimited(source, encoding, origin)
    whole = None if batch else text.at_once(verbatim)
    yield from table_rows(text.blocks() if whole is None else [whole], text.layout, origin)


def _json(text: str, origin: Origin) -> pl.DataFrame:
    parse = pl.read_json if text.startswith("[") else pl.read_ndjson
    if "NaN" in text:  # Python writes it, though JSON has no such value
        text = re.sub(r'("(?:[^"\\]|\\.)*+")|NaN', lambda found: found[1] or "null", text)
    try:
        frame = parse(BytesIO(text.replace("\r", "\n").encode()), infer_schema_length=None)
    except pl.exceptions.PolarsError:
        for number, line in enumerate([] if text.startswith("[") else text.splitlines(), 1):
            if not re.fullmatch(r"\s*(\{.*\}\s*)?", line):
                raise DensitasError(
                    f"Line {number:,} of {origin.name} is no whole JSON object: {line[:60]!r}. Correct or remove it."
                ) from None
        raise
    check_width(frame.width)
    origin.shown = spellings_shown(frame.head(HEAD_ROWS).select(pl.col(pl.String)))
    return frame


def _excel(source: Source, origin: Origin) -> Iterator[pl.DataFrame]:
    import fastexcel

    try:
        book = fastexcel.read_excel(source.read())
        sheets, wanted = book.sheet_names, origin.options.sheet
        if wanted is None:
            sheet = _main_sheet(book) if len(sheets) > 1 else sheets[0]
            if len(sheets) > 1:
                origin.notes.append(f"Read the sheet {sheet!r}, of {listing(sheets)}. For another, pass --sheet.")
        elif str(wanted) in sheets:
            sheet = str(wanted)
        elif str(wanted).isdecimal() and 1 <= int(wanted) <= len(sheets):
            sheet = sheets[int(wanted) - 1]
        else:
            raise unknown("sheet", wanted, sheets)
        skip = origin.options.skip_rows
        texts = book.load_sheet(sheet, header_row=None, skip_rows=skip, dtypes="string").to_polars()
        numbers = book.load_sheet(sheet, header_row=None, skip_rows=skip, dtypes="float").to_polars()
    except (fastexcel.FastExcelError, IndexError) as error:
        raise DensitasError(f"{source.name} is no Excel workbook, or it is damaged or locked. {_SAVE_AS}") from error
    cells = pl.DataFrame([_in_full(*pair) for pair in zip(texts, numbers, strict=True)])
    layout = find_layout(cells.head(HEAD_ROWS).fill_null("").rows(), origin)
    origin.shown = spellings_shown(layout.head)
    yield from table_rows([cells.slice(layout.start)], layout, origin)


def _main_sheet(book: Any) -> str:
    """The first sheet that is more than a cover or a few notes."""
    sheets = (book.load_sheet(name, header_row=None, dtypes="string") for name in book.sheet_names)
    sizes = {sheet.name: sheet.width * sheet.height for sheet in sheets}
    return next(name for name, size in sizes.items() if 10 * size >= max(sizes.values()))


def _in_full(texts: pl.Series, numbers: pl.Series) -> pl.Series:
    """Cells as text. The library rounds numbers that it spells, and gives every date a time."""
    is_rounded = (texts.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    cells = numbers.cast(pl.String).zip_with(is_rounded, texts).alias(texts.name)
    return cells.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "${1}")
