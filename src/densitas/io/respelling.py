"""New values for a column of text, written as its other cells are."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import polars as pl

from densitas.errors import DensitasError
from densitas.io.cells import without_gaps
from densitas.numerics.arrays import Floats

_EXAMPLES = 2000
_DATE_EXAMPLES = 100
_MOST_LAYOUTS = 2000
_NUMBER = re.compile(r"([^\d.,]*)([\d.,](?:[\d.,' \u00a0\u202f\u2019]*\d)?)(\D*|\D*[^\deE+-][23])")
_SIGNS = re.compile(r"[-+()−]")
_TIME = re.compile(r"(\d{1,2}):\d\d(:\d\d)?(\.\d+)?( ?[APap][Mm])?(.*)")
_DAY_PIECES = re.compile(r"\d+|[^\W\d]{3,}|.")
_KINDS = {"d": "day", "m": "month", "b": "month", "B": "month", "y": "year", "Y": "year"}


def spelt_like(cells: pl.Series, values: pl.Series, encode: Callable[[pl.Series], Floats], decimal: str) -> pl.Series:
    """`values` as text in the manner of `cells`. `encode` reads the column, and must read them back unchanged.

    Failing that they are written plainly, with the `decimal` mark.
    """
    plain = values.cast(pl.String)
    plain = plain.str.replace(".", decimal, literal=True) if values.dtype.is_float() else plain
    cells = cells.drop_nulls()
    cells = cells.gather_every(1 + len(cells) // _EXAMPLES).str.strip_chars().alias(values.name)
    cells = cells.filter(without_gaps(cells, []).is_not_null())
    if cells.is_empty():
        return plain
    wanted = encode(values)
    for spelt in _spellings(cells, values, encode, decimal):
        with suppress(DensitasError):
            if np.array_equal(encode(pl.concat([cells, spelt]))[len(cells) :], wanted):
                return spelt
    return plain


def _spellings(
    cells: pl.Series, values: pl.Series, encode: Callable[[pl.Series], Floats], decimal: str
) -> Iterator[pl.Series]:
    if values.dtype.is_numeric() and (style := _NumberStyle.of(cells, decimal)) and values.is_finite().all():
        yield pl.Series(values.name, [style.spell(value) for value in values], pl.String)
    elif values.dtype in (pl.Date, pl.Datetime):
        yield from _dates(cells, values)
    elif values.dtype in (pl.Boolean, pl.String):
        with suppress(DensitasError):
            usual = {
                code: cell
                for (code, cell), _ in reversed(Counter(zip(encode(cells), cells, strict=True)).most_common())
            }
            pairs = zip(encode(values), values.cast(pl.String), strict=True)
            yield pl.Series(values.name, [usual.get(code, cell) for code, cell in pairs])


@dataclass(frozen=True)
class _NumberStyle:
    """What stands around a number, its marks, the fewest decimals that it shows, and how it shows a minus."""

    before: str
    after: str
    decimal: str
    grouping: str
    decimals: int
    negative: tuple[str, str]

    @classmethod
    def of(cls, cells: pl.Series, decimal: str) -> "_NumberStyle | None":
        parts = [found.groups() for cell in cells if (found := _NUMBER.fullmatch(cell))]
        if 2 * len(parts) <= len(cells):
            return None
        around = Counter((_SIGNS.sub("", before), _SIGNS.sub("", after)) for before, _, after in parts)
        before, after = around.most_common(1)[0][0]
        negatives = Counter((a, b) for a, _, b in parts if re.search("[-(−]", a + b))
        wholes, _, fractions = zip(*(digits.partition(decimal) for _, digits, _ in parts), strict=True)
        grouping = next((mark for whole in wholes for mark in whole if not mark.isdigit()), "")
        negative = negatives.most_common(1)[0][0] if negatives else ("-" + before, after)
        return cls(before, after, decimal, grouping, min(map(len, fractions)), negative)

    def spell(self, value: float) -> str:
        whole, _, fraction = f"{abs(Decimal(repr(value))):,f}".partition(".")
        fraction = fraction.rstrip("0").ljust(self.decimals, "0")
        before, after = self.negative if value < 0 else (self.before, self.after)
        return before + whole.replace(",", self.grouping) + self.decimal * bool(fraction) + fraction + after


def _dates(cells: pl.Series, values: pl.Series) -> Iterator[pl.Series]:
    """The values in each layout that would write the cells as they are. Reading back tells day from month."""
    examples = cells.gather_every(1 + len(cells) // _DATE_EXAMPLES)
    fitting = {}
    for layout in itertools.islice(_layouts(max(examples, key=len)), _MOST_LAYOUTS):
        with suppress(pl.exceptions.PolarsError):
            reading = layout.replace("%-", "%").replace("%:z", "%#z")
            parsed = (
                examples.str.to_datetime(reading, strict=False)
                if "%M" in layout
                else examples.str.to_date(reading, strict=False)
            )
            fitting[layout] = (parsed.dt.to_string(layout) == examples).sum()
    for layout in sorted(fitting, key=lambda layout: -fitting[layout]):
        if 2 * fitting[layout] > len(examples):
            with suppress(pl.exceptions.PolarsError):
                yield values.dt.to_string(layout)


def _layouts(cell: str) -> Iterator[str]:
    """The formats that might have written a date."""
    times = [""]
    if time := _TIME.search(cell):
        _, second, fraction, half, zone = time.groups("")
        rest = (
            ":%M"
            + ":%S" * bool(second)
            + (f"%.{len(fraction) - 1}f" if len(fraction) in (4, 7, 10) else "%.f" * bool(fraction))
        )
        rest += half[:-2] + ("%p" if half.isupper() else "%P") * bool(half) + re.sub(r"[-+]\d\d:\d\d", "%:z", zone)
        times = [hour + rest for hour in (("%I", "%-I") if half else ("%H", "%-H"))]
    day = cell[: time.start()] if time else cell
    if re.fullmatch(r"\d{8}", day):
        yield "%Y%m%d"
    for pieces in itertools.product(*map(_fields, _DAY_PIECES.findall(day))):
        kinds = [_KINDS[piece[-1]] for piece in pieces if piece[0] == "%" and piece[-1] in _KINDS]
        if sorted(kinds) == ["day", "month", "year"]:
            yield from ("".join(pieces) + time for time in times)


def _fields(piece: str) -> tuple[str, ...]:
    if piece.isdecimal():
        return ("%Y",) if len(piece) == 4 else ("%d", "%m", "%y", "%-d", "%-m")
    return ("%b", "%B", "%a", "%A") if len(piece) > 1 else (piece.replace("%", "%%"),)
