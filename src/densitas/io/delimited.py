"""CSV and its kin. The head is studied row by row, and the body is split in blocks.

Polars pads short rows and stumbles on stray quotes, so a block that it cannot vouch for goes to Python's `csv`,
which can also say what line is at fault.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice
from typing import IO, Any

import polars as pl

from densitas.errors import DensitasError
from densitas.io import numerals
from densitas.io.cells import MISSING_WORDS
from densitas.io.layout import HEAD_ROWS, check_width, find_layout, is_blank, usual_width
from densitas.io.limits import LONGEST_LINE
from densitas.io.options import Origin
from densitas.io.rows import FAULT, REMARK, is_remark
from densitas.io.source import RawFile
from densitas.io.text import spellings_shown

_SEPARATORS = "\t;|,"  # on a tie the comma loses, since cells often hold one
_NO_SEPARATOR = "\x1f"
_HEAD_SIZE = 1 << 20
_BLOCK_SIZE = 1 << 23
_PROSE = r"[^\W\d].*[ :]"


class Delimited:
    """A text file whose head has been read."""

    def __init__(self, source: RawFile, encoding: str, origin: Origin) -> None:
        self.source, self.encoding, self.origin = source, encoding, origin
        csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
        self.skipped = origin.options.skip_rows or 0
        with source.text(encoding) as file:
            lines = self._head(islice(self._lines(file), self.skipped, None))
        declared = re.fullmatch(r'"?sep=([ -~\t])"?\s*', lines[0]) if lines else None
        if declared or (lines and re.fullmatch(r"```\w*\s*", lines[0])):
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
        self.blank_lines = self.short_lines = self.first_short_line = 0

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

    def _by_polars(self, text: str) -> pl.DataFrame | None:
        """The block, provided that Polars padded no row and took no quote for what it is not."""
        if not self._is_regular(text):
            return None
        try:
            # Polars would unpack bytes that start as a compressed file does, such as "x^".
            frame = pl.read_csv(
                b"\n" + text.encode(),
                has_header=False,
                separator=self.separator,
                skip_lines=1,
                schema=dict.fromkeys(self.layout.fields, pl.String),
            )
        except pl.exceptions.PolarsError:
            return None
        if frame.width == 1 or not frame[:, -1].has_nulls():
            return frame
        in_cells = sum(series.str.count_matches(self.separator, literal=True).sum() for series in frame if '"' in text)
        return frame if text.count(self.separator) - in_cells == (frame.width - 1) * frame.height else None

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
                frame = self._by_polars(text)
                yield self._by_line(text, line) if frame is None else frame
                line += text.count("\n") or text.count("\r")
        if self.blank_lines:
            self.origin.notes.append(f"Skipped {self.blank_lines:,} blank line(s).")
        if self.short_lines:
            self.origin.notes.append(
                f"{self.short_lines:,} line(s), from line {self.first_short_line:,}, leave off their last cells. "
                "Those are missing values."
            )

    def _by_line(self, text: str, line: int) -> pl.DataFrame:
        reader, width = self._reader(io.StringIO(text, newline=""), strict=True), len(self.layout.names)
        rows: list[list[str | None]] = []
        start = line + 1
        unended = 0 if text.endswith(("\n", "\r")) else line + len(io.StringIO(text, newline="").readlines())
        try:
            for row in reader:
                if width > 1 and len(row) <= 1 and is_blank(row):
                    self.blank_lines += 1
                else:
                    fault = None if len(row) == width else self._fault(row, start, start == unended)
                    rows.append([*(cell or None for cell in row[:width]), *[None] * (width - len(row)), fault])
                start = line + reader.line_num + 1
        except csv.Error as error:
            raise DensitasError(
                f"Line {start:,} of {self.source.name} has a quote that is not closed at the end of its cell. "
                'Close it, and write a quote inside a quoted cell as "".'
            ) from error
        return pl.DataFrame(rows, dict.fromkeys([*self.layout.fields, FAULT], pl.String), orient="row")

    def _fault(self, row: list[str], line: int, is_unended: bool) -> str | None:
        """What keeps a line with too few or too many cells from being a row, if anything does."""
        names = self.layout.names
        if is_blank(row) or (len(row) >= self._named_fields and is_blank(row[len(names) :])):
            return None
        if len(row) == 1 and self._is_remark(row[0].strip()):
            return REMARK
        found = f"Line {line:,} of {self.source.name} has {len(row)} cell(s), but the table has {len(names)} columns."
        if len(row) > len(names):
            return f"{found} Correct the line, with quotes around any cell that holds the separator."
        # Were an earlier cell left out instead, a last column of text would move under another heading, and show.
        lacks_text = len(row) == self._named_fields - 1 and names[len(row)] not in self.layout.typed and not is_unended
        if self.origin.options.fill or lacks_text or self.layout.is_ragged:
            self.short_lines, self.first_short_line = self.short_lines + 1, self.first_short_line or line
            return None
        return (
            f"{found} Correct the line or, if only its last cells are left off, pass --fill "
            "(Python: densitas.read(path, fill=True))."
        )

    def _is_remark(self, cell: str) -> bool:
        """Whether the one cell of a line cannot be the start of a row."""
        return is_remark(cell) or any(re.match(form, cell) for form in self._remark_forms)

    @cached_property
    def _remark_forms(self) -> list[str]:
        if (name := self.layout.names[0]) is None:
            return ["```", "#", _PROSE]
        head = self.layout.head
        firsts = head.filter(head[:, -1] != "")[name] if (head[:, -1] != "").any() else head[name]
        takes_words = name not in self.layout.typed or 2 * firsts.str.contains(r"^\p{L}").sum() > len(firsts)
        return ["```", *["#"] * (not firsts.str.starts_with("#").any()), *[_PROSE] * (not takes_words)]

    @cached_property
    def _named_fields(self) -> int:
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
        if all(re.match(pattern, line) or line in MISSING_WORDS for line in filled[1:]):
            return _NO_SEPARATOR  # one name above numbers with commas
    if agreeing:
        return max(agreeing, key=agreeing.__getitem__)
    if len({len(line.split()) for line in filled}) == 1 and re.fullmatch(r"([-+.\deE]+ +)+[-+.\deE]+", filled[-1]):
        return " "
    # A header with a separator above rows without one is a broken table, unless it reads as "Weight, kg".
    return next((mark for mark in _SEPARATORS if filled and re.search(rf"\w[{mark}]\w", filled[0])), _NO_SEPARATOR)
