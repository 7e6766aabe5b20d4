"""A table of text with its numbers as numbers, for a format that keeps types."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

import polars as pl

from densitas.errors import DensitasError
from densitas.io.cells import Spelling
from densitas.io.frames import Table
from densitas.io.limited import has_limits

_CODE = r"^\s*(?:\+[0-9 ]+|-?[0-9]{16,})\s*$"  # a telephone number, or more digits than a float holds


def typed_frame(
    table: Table, fitted: Mapping[str, Spelling | None], labels: Collection[str], missing: Mapping[str, Sequence[str]]
) -> pl.DataFrame:
    """`fitted` has the spelling of each modelled column. `labels`, and any column that leaves doubt, stay text."""

    def typed(text: pl.Series) -> pl.Series:
        if text.dtype != pl.String or text.name in labels or has_limits(text):
            return text
        with suppress(DensitasError):
            reader = table.interpreter(text.name, fitted or None, fitted.get(text.name))
            values = reader.interpret(table.cells(text, missing.get(text.name, ())))
            is_code = text.name not in fitted and values.dtype.is_numeric() and text.str.contains(_CODE).any()
            if values.dtype != pl.String and not is_code:
                return values
        return text

    return pl.DataFrame({text.name: typed(text) for text in table.frame})
