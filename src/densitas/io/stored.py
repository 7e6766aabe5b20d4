"""Workbooks and JSON, which store numbers as numbers, and may mix them with text in one column."""

import json
import re
import zipfile
from collections.abc import Iterator
from io import BytesIO
from typing import Any

import polars as pl
lazy import fastexcel

from densitas.errors import DensitasError, listing, unknown
from densitas.io.cells import Spelling
from densitas.io.layout import HEAD_ROWS, check_width, find_layout
from densitas.io.native import columns_of_records
from densitas.io.options import Origin
from densitas.io.rows import table_rows
from densitas.io.source import SAVE_AS, RawFile
from densitas.io.text import Interpreter, spellings_shown

_DAY_ZERO = "1899-12-31"  # the date that a time of day, or a duration under a day, is given
_DAYS_TO_DAY_ZERO = -25_568  # from 1970
_FALSE_LEAP_DAY = 60  # a workbook counts 29 February 1900, which there was not
_PERCENT_FORMATS = ("9", "10")  # built into every workbook
_LARGEST_STYLES = 1 << 24


def _with_stored_numbers(cells: pl.Series, is_number: pl.Series, origin: Origin) -> pl.Series:
    """Spell a column's stored numbers with the decimal mark of its text, so that no locale reads them afresh."""
    if not is_number.any():
        return cells
    reader = Interpreter(origin.spelling(cells.name))
    reader.respelt_numbers(cells.filter(~is_number))
    mark = reader.found.decimal or "."
    origin.stored[cells.name] = Spelling(mark, origin.spelling(cells.name).date_order, dots_group=mark == ",")
    return cells.str.replace(".", mark, literal=True).zip_with(is_number, cells)


def json_table(text: str, origin: Origin) -> pl.DataFrame:
    columns = columns_of_records(_records(text, origin.name))
    check_width(len(columns))
    frame, numbers = {}, {}
    for name, cells in columns.items():
        values = [None if cell != cell else cell for cell in cells]  # Python writes NaN, though JSON has no such value
        kinds = set(map(type, values)) - {type(None)}
        if len(kinds) > 1 and kinds != {int, float}:
            numbers[name] = pl.Series([type(value) in (int, float) for value in values])
            values = [value if value is None or isinstance(value, str) else json.dumps(value) for value in values]
        try:
            frame[name] = pl.Series(name, values, strict=False)
        except (TypeError, OverflowError, UnicodeError) as error:
            raise DensitasError(f"Column {name!r} of {origin.name} holds values that no table can. Drop it.") from error
    texts = [cells.set(numbers[name], None) if name in numbers else cells for name, cells in frame.items()]
    origin.shown = spellings_shown(pl.DataFrame([x.head(HEAD_ROWS) for x in texts if x.dtype == pl.String]))
    return pl.DataFrame(frame | {name: _with_stored_numbers(frame[name], numbers[name], origin) for name in numbers})


def _records(text: str, name: str) -> list[Any]:
    is_array, records = text.lstrip().startswith("["), list[Any]()
    for number, part in enumerate([text] if is_array else re.split(r"\r\n?|\n", text), 1):
        try:
            records += json.loads(part) if is_array else [json.loads(part)] if part.strip() else []
        except (ValueError, RecursionError) as error:
            line = getattr(error, "lineno", 1) if is_array else number
            shown = repr(part[:60]) if not is_array else getattr(error, "msg", "too deeply nested")
            raise DensitasError(
                f"Line {line:,} of {name} is no whole JSON object: {shown}. Correct or remove it."
            ) from None
    return records


def workbook_rows(source: RawFile, origin: Origin) -> Iterator[pl.DataFrame]:
    content, skip = source.read(), origin.options.skip_rows
    try:
        book = fastexcel.read_excel(content)
        sheet = _chosen_sheet(book, origin)
        # Only a cell that is stored as a number, or as a truth value, converts to a truth value.
        texts, numbers, truths = (
            book.load_sheet(sheet, header_row=None, skip_rows=skip, dtypes=dtype).to_polars()
            for dtype in ("string", "float", "boolean")
        )
    except (fastexcel.FastExcelError, IndexError) as error:
        if skip and isinstance(error, fastexcel.InvalidParametersError):
            raise DensitasError(f"--skip-rows {skip} is past the end of the sheet in {source.name}.") from error
        raise DensitasError(f"{source.name} is no Excel workbook, or it is damaged or locked. {SAVE_AS}") from error
    are_numbers = [
        truth.is_not_null() & ~text.is_in(["true", "false"]) for text, truth in zip(texts, truths, strict=True)
    ]
    cells = [_in_full(*column) for column in zip(texts, numbers, are_numbers, strict=True)]
    layout = find_layout(pl.DataFrame(cells).head(HEAD_ROWS).fill_null("").rows(), origin)
    names = [name or field for name, field in zip(layout.names, layout.fields, strict=True)]
    body = [
        (column.slice(layout.start).alias(name), is_number.slice(layout.start).fill_null(False))
        for name, column, is_number in zip(names, cells, are_numbers, strict=True)
    ]
    origin.shown = spellings_shown(pl.DataFrame([column.set(mask, None).head(HEAD_ROWS) for column, mask in body]))
    origin.has_percentages = _has_percentages(content)
    yield from table_rows([pl.DataFrame([_with_stored_numbers(*pair, origin) for pair in body])], layout, origin)


def _chosen_sheet(book: Any, origin: Origin) -> str:
    names, wanted = book.sheet_names, origin.options.sheet
    if wanted is not None:
        if str(wanted) in names:
            return str(wanted)
        if str(wanted).isdecimal() and 1 <= int(wanted) <= len(names):
            return names[int(wanted) - 1]
        raise unknown("sheet", wanted, names)
    if len(names) <= 1:
        return names[0]
    sheets = [book.load_sheet(name, header_row=None, dtypes="string") for name in names]
    visible = [sheet for sheet in sheets if sheet.visible == "visible"] or sheets
    sizes = {sheet.name: sheet.width * sheet.height for sheet in visible}
    name = next(name for name, size in sizes.items() if 10 * size >= max(sizes.values()))  # more than a cover
    origin.notes.append(f"Read the sheet {name!r}, of {listing(names)}. For another, pass --sheet.")
    return name


def _in_full(texts: pl.Series, numbers: pl.Series, is_number: pl.Series) -> pl.Series:
    """Cells as text. The library rounds numbers that it spells, gives every date a time, and every time a date."""
    is_rounded = (is_number & (texts.cast(pl.Float64, strict=False) != numbers)).fill_null(False)
    cells = numbers.cast(pl.String).zip_with(is_rounded, texts).alias(texts.name)
    is_date = cells.str.contains(r"^\d{4}-\d\d-\d\d \d\d:").fill_null(False)
    if _are_durations(cells.filter(is_date)):
        days = cells.str.head(10).str.to_date("%Y-%m-%d", strict=False).cast(pl.Int64) - _DAYS_TO_DAY_ZERO
        days += (days >= _FALSE_LEAP_DAY).cast(pl.Int64)
        hours = (24 * days + cells.str.slice(11, 2).cast(pl.Int64, strict=False)).cast(pl.String).str.zfill(2)
        cells = (hours + cells.str.slice(13)).zip_with(is_date, cells).alias(texts.name)
    return cells.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "${1}")


def _are_durations(dates: pl.Series) -> bool:
    """Whether cells that the library took for dates are times of day or durations, which count from day zero."""
    if dates.is_empty() or not dates.str.contains("^(?:1899|190)").all():
        return False
    is_brief = dates.str.starts_with("1900").all() and not dates.str.ends_with("00:00:00").all()
    return bool(is_brief or dates.str.starts_with(_DAY_ZERO).any())


def _has_percentages(content: bytes) -> bool:
    """Whether some cell is shown as a percentage, which the library does not tell. An older format may have one."""
    try:
        with zipfile.ZipFile(BytesIO(content)) as archive, archive.open("xl/styles.xml") as member:
            styles = member.read(_LARGEST_STYLES).decode(errors="replace")
    except zipfile.BadZipFile, KeyError:
        return True
    own = [re.search(r'numFmtId="(\d+)"', tag) for tag in re.findall(r"<(?:\w+:)?numFmt [^>]*%[^>]*>", styles)]
    used = re.findall(r'numFmtId="(\d+)"', "".join(re.findall(r"(?s)cellXfs.*cellXfs", styles)))
    return not {*_PERCENT_FORMATS, *(found[1] for found in own if found)}.isdisjoint(used)
