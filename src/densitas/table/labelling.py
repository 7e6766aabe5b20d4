"""A column as `Labels`: which numbers are labels, in what order labels come, and which are too rare to keep."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from densitas.errors import DensitasError, listing
from densitas.io.dtypes import ColumnType
from densitas.io.labels import MANY_LABELS, folded
from densitas.io.limits import MOST_LABELS
from densitas.io.names import names_a_date, words
from densitas.io.text import interpret
from densitas.numerics.arrays import Floats, Ints
from densitas.table.columns import Label, Labels, as_text
from densitas.table.identifiers import ENOUGH_ROWS, names_a_code
from densitas.table.overrides import Override
from densitas.table.schema import Schema

MOST_CODES = 12
POOL = "(other)"
_LONG = 10**6  # a number of seven digits
_SECONDS_SINCE_1970 = (9e8, 2e9)  # 1998 to 2033
_FEWEST_UNTICKED = 0.1  # of the rows; fewer are missing values in a constant column, unless the text is a tick
_WORTH_A_POOL = 0.03  # of the rows; fewer count as new labels, which samples leave out
_TICKS = ("x", "y", "yes", "true", "on", "checked", "selected", "✓", "✔")
_AMOUNTS = ("population", "pop", "price", "amount", "total", "revenue", "salary", "income", "value", "area", "size")
_SCALES = (
    ("none", "minimal", "slight", "mild", "moderate", "strong", "severe", "very severe", "extreme"),
    ("none", "very low", "low", "medium", "moderate", "high", "very high"),
    ("never", "rarely", "sometimes", "often", "usually", "always"),
    ("very poor", "poor", "fair", "good", "very good", "excellent"),
    ("strongly disagree", "disagree", "neutral", "agree", "strongly agree"),
    ("small", "medium", "large"),
)


def are_codes(distinct: Floats, counts: Ints, resolution: float) -> bool:
    """Whether a few recurring numbers are a closed set, rather than a count whose tail is yet to be seen."""
    if len(distinct) > MOST_CODES or counts.sum() < 4 * len(distinct) or (counts == 1).sum() > 1:
        return False
    scattered = not resolution or (distinct[-1] - distinct[0]) / resolution >= 2 * len(distinct)
    has_no_tail = min(counts[0], counts[-1]) >= max(5, 0.25 * counts.mean())
    return len(distinct) <= 3 or scattered or bool(has_no_tail)


def are_long_codes(name: str, distinct: Floats, counts: Ints, resolution: float) -> bool:
    """Whether recurring whole numbers stand for things, as account codes do, so that none lies between two others."""
    is_whole = resolution >= 1 and distinct[0] % 1 == 0 and resolution % 1 == 0
    if not (is_whole and counts.sum() >= max(ENOUGH_ROWS, 1.5 * len(distinct)) and len(distinct) <= MOST_LABELS):
        return False
    if names_a_code(name, distinct[:1].astype(np.int64)):
        return len(distinct) > MOST_CODES or distinct[0] >= 1000  # a few small codes may well have an order
    is_long = distinct[0] >= _LONG and len(f"{distinct[0]:.0f}") == len(f"{distinct[-1]:.0f}")
    is_time = names_a_date(name) or _SECONDS_SINCE_1970[0] < distinct[0] < distinct[-1] < _SECONDS_SINCE_1970[1]
    is_round = np.mean(distinct % 10 == 0) > 0.5
    is_amount = any(word in _AMOUNTS for word in words(name))
    return bool(is_long and counts.sum() >= 3 * len(distinct) and not (is_time or is_round or is_amount))


def tick_box(series: pl.Series, rows: int) -> Labels | None:
    """A column that holds one text, or 1, or true, where a box was ticked, and nothing in the other `rows`."""
    if rows < ENOUGH_ROWS or not (series.has_nulls() or series.dtype.is_float()) or series.dtype.is_temporal():
        return None
    if series.dtype.is_numeric() or series.dtype == pl.Boolean:
        if not (np.nan_to_num(series.head(100).cast(pl.Float64).to_numpy(), nan=1) == 1).all():
            return None
        values = series.cast(pl.Float64).to_numpy()
        ticked = int(np.count_nonzero(values == 1))
        labels: tuple[Label, ...] = (True, False) if series.dtype == pl.Boolean else (1, 0)
        is_box = ticked == np.count_nonzero(~np.isnan(values)) and rows - ticked >= _FEWEST_UNTICKED * rows
    else:
        text = series.drop_nulls().cast(pl.String)
        labels = text[0], "no" if folded(text[0]) != "no" else "not ticked"
        is_tick = folded(text[0]) in (*_TICKS, folded(series.name))
        is_box = (text == text[0]).all() and rows - len(text) >= (1 if is_tick else _FEWEST_UNTICKED * rows)
    return Labels(series.name, "categorical", labels, declared=True, is_tick_box=True) if is_box else None


def declared_by_type(series: pl.Series, own: ColumnType) -> Override:
    """What a frame's categories of numbers say. Those of text come through as Polars' own types."""
    if own.levels is None or not series.dtype.is_numeric():
        return Override()
    return Override("ordinal", list(own.levels)) if own.ordered else Override("categorical")


def label_column(series: pl.Series, override: Override) -> Labels:
    kind: Any = override.kind or "categorical"
    if override.labels is not None:
        labels = pl.Series([x.item() if isinstance(x, np.generic) else x for x in override.labels], strict=False)
        if series.dtype.is_numeric() and not labels.cast(pl.Float64, strict=False).has_nulls():
            labels = interpret(labels)
        return Labels(series.name, kind, tuple(as_text(labels) if labels.dtype.is_temporal() else labels), True)
    if isinstance(series.dtype, pl.Enum):
        return Labels(series.name, kind if override.kind else "ordinal", tuple(series.dtype.categories), True)
    if series.dtype == pl.Int128:
        narrow = series.cast(pl.Int64, strict=False)
        if narrow.null_count() > series.null_count():  # NumPy has no such integers, so they are kept as text
            return Labels(series.name, kind, tuple(series.drop_nulls().unique().sort().cast(pl.String)))
        series = narrow
    if series.dtype.is_float() or series.dtype.is_integer():  # NumPy, unlike Polars, is safe in a forked process
        present = pl.Series([x for x in np.unique(series.drop_nulls().to_numpy()) if x == x])
    else:
        present = series.drop_nulls().unique()
    if len(present) > MOST_LABELS:
        raise DensitasError(
            f"Column {series.name!r} has {len(present):,} labels, and the limit is {MOST_LABELS:,}. "
            "Group the rare ones, or declare it 'ignore'."
        )
    if present.dtype == pl.Float32 or present.dtype.is_decimal():
        present = present.cast(pl.String).cast(pl.Float64)
    if present.dtype.is_temporal():
        return Labels(series.name, kind, tuple(as_text(present.sort())))
    if not present.dtype.is_numeric() and present.dtype != pl.Boolean:
        present = present.cast(pl.String)
        for scale in _SCALES:
            if override.kind != "categorical" and len(present) > 2 and present.str.to_lowercase().is_in(scale).all():
                return Labels(series.name, "ordinal", tuple(sorted(present, key=lambda x: (scale.index(x.lower()), x))))
        if kind == "ordinal":
            raise DensitasError(
                f"Column {series.name!r} is declared ordinal, but the order of {listing(present.sort())} is unknown. "
                "Declare it as the list of its labels, lowest first."
            )
    return Labels(series.name, kind, tuple(sorted(present)))


def pooled(schema: Schema, matrix: Floats, kept: Collection[str], units: Ints | None = None) -> tuple[Schema, Floats]:
    """In each column of many labels, those that one row holds become one, or are forgotten.

    Such a label can point to a person. Columns in `kept` stay as they are.
    Rows with the same number in `units` count as one.
    """
    narrower = schema
    for j, column in schema.labels.items():
        if column.declared or column.name in kept or len(column.labels) + column.pooled < MANY_LABELS:
            continue
        known, size = matrix[:, j] >= 0, len(column.labels)
        codes = matrix[known, j].astype(np.int64)
        codes = codes if units is None else np.unique(units[known] * size + codes) % size
        own = column.labels[: size - bool(column.pooled)]
        common = tuple(x for x, rows in zip(own, np.bincount(codes, minlength=size), strict=False) if rows > 1)
        if 0 < len(own) - len(common) < _WORTH_A_POOL * known.sum() and common and not column.pooled:
            narrower = narrower.with_column(j, replace(column, labels=common))
        elif rare := len(own) - len(common):
            labels = *(x for x in common if x != POOL), column.labels[-1] if column.pooled else _pool(own)
            narrower = narrower.with_column(j, replace(column, labels=labels, pooled=column.pooled + rare))
    return narrower.without_lost_levels(schema), narrower.recode(matrix, schema)


def _pool(labels: tuple[Any, ...]) -> Label:
    """A label that is none of these, but of their type."""
    return POOL if isinstance(labels[0], str) else min(type(labels[0])(0), min(labels) - 1)
