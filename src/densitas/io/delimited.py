"""CSV and its kin. The head is studied row by row, and Polars splits the body.

Polars pads short rows and stumbles on stray quotes, so text that it cannot vouch for goes to Python's `csv`,
which can also say what line is at fault.
"""

import codecs
import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import IO, Any, cast

import polars as pl

from densitas.errors import DensitasError
from densitas.io import numerals
from densitas.io.cells import GAP_WORDS, gaps_note
from densitas.io.census import Census
from densitas.io.layout import HEAD_ROWS, check_width, find_layout, is_blank, usual_width
from densitas.io.limits import LONGEST_LINE
from densitas.io.options import Origin
from densitas.io.source import Source
from densitas.io.text import spellings_shown

_SEPARATORS = "\t;|,"  # on a tie the comma loses, since cells often hold one
_NO_SEPARATOR = "\x1f"
_HEAD_SIZE = 1 << 20
_BLOCK_SIZE = 1 << 23
_REMARK = r"\s*(#|```|[^\W\d].*[ :])"


class Delimited:
    """A text file whose head has been read."""

    def __init__(self, source: Source, encoding: str, origin: Origin) -> None:
        self.source, self.encoding, self.origin = source, encoding, origin
        csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
        self.skipped = origin.options.skip_rows or 0
        with source.text(encoding) as file:
            lines = self._head(islice(self._lines(file), self.skipped, None))
        declared = re.fullmatch(r'"?sep=([ -~\t])"?\s*', lines[0]) if lines else None
        if declared or (lines and lines[0].startswith("```")):
            origin.notes.append(f"Skipped the first line, {lines[0].strip()[:60]!r}.")
            lines[0] = "\n"
        self.separator = origin.options.separator or (declared[1] if declared else _separator(lines))
        reader = self._reader(lines, strict=False)
        rows, ends = [], [0]
        for row in reader:
            rows.append(row)
            ends.append(reader.line_num)
        origin.separator = self.separator
        if self.separator not in (",", _NO_SEPARATOR):
            origin.notes.append(f"Split the columns at {self.separator!r}.")
        self.layout = find_layout(rows, origin)
        origin.shown = spellings_shown(self.layout.head)
        self.skipped += ends[self.layout.start]
        self.is_regular = self._is_regular("".join(lines)) and not origin.options.skip_rows

    def _lines(self, file: IO[str]) -> Iterator[str]:
        while line := file.readline(LONGEST_LINE + 1):
            if len(line) > LONGEST_LINE:
                raise self._too_long()
            yield line

    def _too_long(self) -> DensitasError:
        return DensitasError(
            f"{self.source.name} has a line longer than the limit of {LONGEST_LINE:,} characters. "
            "Check that it is a table, with a line for each row."
        )

    def _head(self, lines: Iterable[str]) -> list[str]:
        head: list[str] = []
        size = filled = 0
        for line in lines:
            head.append(line if head else line.removeprefix("\ufeff"))
            size, filled = size + len(line), filled + (not line.isspace())
            if filled == HEAD_ROWS or (size > _HEAD_SIZE and filled > 8):
                break
        return head

    def _reader(self, lines: Iterable[str], strict: bool) -> Any:
        if self.separator == " ":
            lines = (line.strip() + "\n" for line in lines)
        padded_quote = re.compile(rf'(?<=[^"]") +(?=[{re.escape(self.separator)}\r\n]|$)')
        lines = (padded_quote.sub("", line) if '" ' in line and self.separator != " " else line for line in lines)
        return csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=strict)

    def _is_regular(self, text: str) -> bool:
        """Whether lines end as Polars expects, and quotes open at the start of a cell."""
        if self.separator == " " or ("\r" in text and text.count("\r") != text.count("\r\n")):
            return False
        if '"' not in text:
            return True
        cell = f'(?:"(?:[^"]|"")*"|[^"\\n\\x{ord(self.separator):02x}]*)'
        return bool(pl.Series([text]).str.contains(f"^{cell}(?:(?:\\r?\\n|\\x{ord(self.separator):02x}){cell})*$")[0])

    def at_once(self, verbatim: bool) -> pl.DataFrame | None:
        """The body straight from a regular UTF-8 file, with clean columns as numbers. None if it needs care."""
        path = self.source.content
        is_utf8 = codecs.lookup(self.encoding).name.startswith("utf-8") and (self.skipped or self.encoding == "utf-8")
        if not (isinstance(path, Path) and is_utf8 and self.is_regular) or self.source.is_packed:
            return None
        clean = {} if verbatim or self.origin.options.missing else self._clean_columns()
        frame = self._by_polars(path, self.skipped, clean)
        if frame is None or not self._is_whole(frame, lambda: self._census):
            return None
        may_be_blank = any(gap for _, gap in clean.values()) and all(series.has_nulls() for series in frame)
        if may_be_blank and frame.select(pl.all_horizontal(pl.all().is_null()).any()).item():
            return None  # a row of NA is no blank row, but now looks like one
        if clean and self._census.has_padding:  # a column of numbers may turn out to hold codes such as 007
            scan = self._scan(path, self.skipped, {})
            padded = scan.select(pl.col(list(clean)).str.contains(r"^0\d+$").any()).collect(engine="streaming")
            codes = [name for name in clean if padded[name][0]]
            clean = {name: facts for name, facts in clean.items() if name not in codes}
            frame = frame.with_columns(scan.select(codes).collect()) if codes else frame
        for field, name in zip(self.layout.fields, self.layout.names, strict=True):
            self.origin.notes += gaps_note(str(name), [clean[field][1]]) if field in clean else []
        return frame

    def _clean_columns(self) -> dict[str, tuple[Any, str]]:
        """The fields whose head is plain numbers: their type, and their word for a gap."""
        clean: dict[str, tuple[Any, str]] = {}
        for field, name in zip(self.layout.fields, self.layout.names, strict=True):
            cells = set(self.layout.head[name]) if name else set()
            gaps = cells.intersection(GAP_WORDS) - {""}
            values = "\n".join(cells - gaps - {""})
            if len(gaps) > 1 or not re.fullmatch(
                r"(?:-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?(?:\n|$))+", values
            ):
                continue
            if not re.search("[.eE]", values):
                clean[field] = pl.Int64, "".join(gaps)
            elif self.origin.spelling(str(name)).dots_group is False:
                clean[field] = pl.Float64, "".join(gaps)
        return clean

    def _by_polars(self, data: Path | bytes, skip: int, clean: dict[str, tuple[Any, str]]) -> pl.DataFrame | None:
        with suppress(pl.exceptions.PolarsError):
            return self._scan(data, skip, clean).collect()
        return None

    def _scan(self, data: Path | bytes, skip: int, clean: dict[str, tuple[Any, str]]) -> pl.LazyFrame:
        return pl.scan_csv(
            data,
            has_header=False,
            separator=self.separator,
            skip_lines=skip,
            schema={field: clean[field][0] if field in clean else pl.String for field in self.layout.fields},
            null_values={field: gap for field, (_, gap) in clean.items() if gap} or None,
            glob=False,
        )

    @cached_property
    def _census(self) -> Census:
        return Census.of_file(cast(Path, self.source.content), self.skipped, self.separator)

    def _is_whole(self, frame: pl.DataFrame, take_census: Callable[[], Census]) -> bool:
        """Whether Polars padded no row, and took no quote or carriage return for what it is not."""
        texts, may_be_padded = [series for series in frame if series.dtype == pl.String], frame[:, -1].has_nulls()
        if not (texts or may_be_padded):
            return True
        census = take_census()
        may_be_long = texts if census.has_quotes or census.has_long_lines else []
        if any((series.str.len_bytes() > LONGEST_LINE).any() for series in may_be_long):
            raise self._too_long()
        quoted = texts if census.has_quotes else []
        if any(series.str.starts_with(' "').any() for series in quoted):
            return False
        if (
            texts
            and census.has_returns
            and texts[-(frame[:, -1].dtype == pl.String)].str.contains("\r", literal=True).any()
        ):
            return False
        if not may_be_padded:
            return True
        if frame.width == 1:  # Polars cannot tell a blank line from a gap
            return False
        surplus = census.separators - (frame.width - 1) * frame.height
        return surplus == sum(series.str.count_matches(self.separator, literal=True).sum() for series in quoted)

    def blocks(self) -> Iterator[pl.DataFrame]:
        """The body as text, in blocks of a few megabytes."""
        with self.source.text(self.encoding) as file:
            lines, line = self._lines(file), self.skipped
            for _ in islice(lines, self.skipped):
                pass
            while text := file.read(_BLOCK_SIZE):
                parts = [text if line else text.removeprefix("\ufeff"), next(lines, "")]
                quotes, extra = text.count('"') + parts[1].count('"'), 0
                while quotes % 2 and extra < LONGEST_LINE and (more := next(lines, "")):  # inside a quoted cell
                    parts.append(more)
                    quotes, extra = quotes + more.count('"'), extra + len(more)
                text = "".join(parts)
                yield self._block(text, line)
                line += text.count("\n") or text.count("\r")

    def _block(self, text: str, line: int) -> pl.DataFrame:
        frame = self._by_polars(text.encode(), 0, {}) if self._is_regular(text) else None
        if frame is not None and self._is_whole(frame, lambda: Census.of(text.encode(), self.separator)):
            return frame
        reader, width = self._reader(io.StringIO(text, newline=""), strict=True), len(self.layout.names)
        rows: list[list[str | None]] = []
        start = line + 1
        try:
            for row in reader:
                if len(row) == width or (is_blank(row[width:]) and len(row) >= self._fewest_fields):
                    rows.append(
                        [cell or ("" if width == 1 else None) for cell in row[:width]] + [None] * (width - len(row))
                    )
                elif is_blank(row):
                    rows.append([None] * width)
                elif len(row) == 1 and re.match(_REMARK, row[0]):
                    self.origin.notes.append(f"Skipped line {start:,}, which is a remark: {row[0][:60]!r}.")
                else:
                    raise DensitasError(
                        f"Line {start:,} of {self.source.name} has {len(row)} cell(s), but the table has {width} "
                        "columns. Correct the line, with quotes around any cell that holds the separator."
                    )
                start = line + reader.line_num + 1
        except csv.Error as error:
            raise DensitasError(
                f"Line {start:,} of {self.source.name} has a quote that is not closed at the end of its cell. "
                'Close it, and write a quote inside a quoted cell as "".'
            ) from error
        return pl.DataFrame(rows, dict.fromkeys(self.layout.fields, pl.String), orient="row")

    @property
    def _fewest_fields(self) -> int:
        return max((j + 1 for j, name in enumerate(self.layout.names) if name), default=0)


def _separator(lines: list[str]) -> str:
    """The mark that splits the most lines into equally many cells."""
    filled = [line.strip() for line in lines if not line.isspace()]
    agreeing = {}
    for mark in _SEPARATORS:
        width, count = usual_width(csv.reader(lines, delimiter=mark, skipinitialspace=True))
        if width > 1:
            check_width(width)
            agreeing[mark] = count
    if list(agreeing) == [","] and "," not in filled[0]:
        pattern = "|".join(numerals.PATTERNS.values())
        if all(re.match(pattern, line) or line in GAP_WORDS for line in filled[1:]):
            return _NO_SEPARATOR  # one name above numbers with commas
    if agreeing:
        return max(agreeing, key=agreeing.__getitem__)
    if len({len(line.split()) for line in filled}) == 1 and re.fullmatch(r"([-+.\deE]+ +)+[-+.\deE]+", filled[-1]):
        return " "
    # A header with a separator above rows without one is a broken table, unless it reads as "Weight, kg".
    return next((mark for mark in _SEPARATORS if filled and re.search(rf"\w[{mark}]\w", filled[0])), _NO_SEPARATOR)
