"""New numbers and labels for a column of text, written as its other cells are."""

import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import polars as pl

from densitas.errors import DensitasError
from densitas.io.cells import missing_as_null
from densitas.numerics.arrays import Floats

_EXAMPLES = 2000
_NUMBER = re.compile(r"([^\d.,]*)([\d.,](?:[\d.,' \u00a0\u202f\u2019]*\d)?)(\D*|\D*[^\deE+-][23])")
_SIGNS = re.compile(r"[-+()−]")


def spelt_like(cells: pl.Series, values: pl.Series, encode: Callable[[pl.Series], Floats], decimal: str) -> pl.Series:
    """`values` as text in the manner of `cells`. `encode` reads the column, and must read them back unchanged.

    Failing that they are written plainly, with the `decimal` mark.
    """
    plain = values.cast(pl.String)
    plain = plain.str.replace(".", decimal, literal=True) if values.dtype.is_float() else plain
    cells = cells.drop_nulls()
    cells = cells.gather_every(1 + len(cells) // _EXAMPLES).str.strip_chars().alias(values.name)
    cells = cells.filter(missing_as_null(cells, []).is_not_null())
    if cells.is_empty():
        return plain
    with suppress(DensitasError):
        spelt = _as_numbers(cells, values, decimal) if values.dtype.is_numeric() else _as_labels(cells, values, encode)
        if spelt is not None and np.array_equal(encode(pl.concat([cells, spelt]))[len(cells) :], encode(values)):
            return spelt
    return plain


def _as_numbers(cells: pl.Series, values: pl.Series, decimal: str) -> pl.Series | None:
    style = _NumberStyle.of(cells, decimal)
    return pl.Series(values.name, map(style.spell, values), pl.String) if style and values.is_finite().all() else None


def _as_labels(cells: pl.Series, values: pl.Series, encode: Callable[[pl.Series], Floats]) -> pl.Series:
    """Each label in the spelling that is commonest in this column, such as TRUE or 31/01/2024."""
    counts = Counter(zip(encode(cells), cells, strict=True))
    usual = {code: cell for (code, cell), _ in reversed(counts.most_common())}
    pairs = zip(encode(values), values.cast(pl.String), strict=True)
    return pl.Series(values.name, [usual.get(code, plain) for code, plain in pairs], pl.String)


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
    def of(cls, cells: pl.Series, decimal: str) -> _NumberStyle | None:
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
