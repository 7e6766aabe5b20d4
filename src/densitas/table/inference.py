"""Working out a table's schema: each column's kind, and which columns to set aside."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal, TypeAlias

import numpy as np
import polars as pl

from densitas.errors import DensitasError, listing, unknown
from densitas.io.cells import AmbiguityError, Spelling
from densitas.io.forks import require_polars_threads
from densitas.io.frames import Table
from densitas.io.layout import check_width
from densitas.io.limits import MOST_LABELS
from densitas.io.text import Interpreter, interpret
from densitas.numerics.arrays import Floats, Ints
from densitas.table.columns import Column, Labels, as_floats, is_moderate
from densitas.table.measuring import number_column
from densitas.table.overrides import Override
from densitas.table.redundancy import with_redundancy
from densitas.table.schema import Schema

SchemaLike: TypeAlias = Schema | Mapping[str, Any] | Literal["continuous"] | None

_ENOUGH_ROWS = 20  # with fewer, being unique says little
_EXACT = Override("continuous", bounds=(None, None), point_masses=[])
_MOST_CODES = 12
_FEWEST_ADDED = 5
_ENOUGH_FOR_A_SPREAD = 20_000
_IDENTIFIER_NAME = re.compile(r"(?i:^|[\W_])(?i:id|key|uuid|index|rownames?|unnamed)([\W_]|$)|[a-z](Id|ID)$")
_DATE_NAME = re.compile(r"(?i)date|datum|day|time|when|birth|visit")
_SERIAL_DAYS = (10_000, 60_000)  # 1927 to 2064
_UNNAMED = ("column 1", "Unnamed: 0", "#", "rownames")
_SCALES = (
    ("none", "minimal", "slight", "mild", "moderate", "strong", "severe", "very severe", "extreme"),
    ("none", "very low", "low", "medium", "moderate", "high", "very high"),
    ("never", "rarely", "sometimes", "often", "usually", "always"),
    ("very poor", "poor", "fair", "good", "very good", "excellent"),
    ("strongly disagree", "disagree", "neutral", "agree", "strongly agree"),
    ("small", "medium", "large"),
)


def infer_schema(data: Any, schema: SchemaLike = None) -> Schema:
    """The schema that `fit` would use for `data`.

    Parameters
    ----------
    data
        A path, an array or a data frame.
    schema
        A dict of overrides by column name, or "continuous" to take every number as exact and unbounded.
    """
    table = Table.of(data, verbatim=False)
    found, matrix = schema_and_matrix(table, schema, len(table))
    return found.narrowed(matrix, np.ones(len(matrix)))


def schema_and_matrix(table: Table, given: SchemaLike, rows: int) -> tuple[Schema, Floats]:
    """The schema of a training table of which `rows` count, and the table coded under it."""
    if not table.frame.width:
        raise DensitasError(
            f"The table has 0 feature(s) (shape=({rows}, 0)) while a minimum of 1 is required. Add a column."
        )
    if rows < 2:
        found = "no rows" if not rows else "only 1 row (1 sample)"
        raise DensitasError(f"The table has {found}, and a model needs at least 2. Add more rows.")
    check_width(table.frame.width)
    schema, typed = (
        (replace(given, library=table.library), table) if isinstance(given, Schema) else _infer(table, given)
    )
    matrix = schema.encode(typed)
    if table.untyped and table.origin.options.skip_footer is None:
        _check_no_totals(schema, matrix)
    for j, column in schema.measured.items():
        _check_admitted(column, matrix[:, j], table)
    if not isinstance(given, Schema):
        schema = with_redundancy(schema, matrix)
    return schema, matrix


def _check_no_totals(schema: Schema, matrix: Floats) -> None:
    """Refuse a last row that has no label to give it away, but adds up the others."""
    places = [j for j, column in schema.numbers.items() if column.kind != "date" and abs(matrix[-1, j]) > 0]
    sums = [
        schema.names[j]
        for j in places
        if abs(matrix[-1, j] - schema.numbers[j].centre) > 2 * schema.numbers[j].spread
        and np.count_nonzero(above := np.nan_to_num(matrix[:-1, j])) >= _FEWEST_ADDED
        and np.isclose(above.sum(), matrix[-1, j], rtol=1e-6, atol=0)
        and abs(matrix[-1, j]) > 2 * np.abs(above).max()
    ]
    if 2 * len(sums) > len(places):
        raise DensitasError(
            f"Row {len(matrix):,} holds the totals of {listing(sums)}. Leave it out with --skip-footer 1, or keep it "
            "with --skip-footer 0 (Python: densitas.read(path, skip_footer=1))."
        )


def _check_admitted(column: Column, codes: Floats, table: Table) -> None:
    outside = column.is_surprise(codes)
    if outside.any() and np.isneginf(column.log_surprise(codes[outside])).any():
        row = int(np.flatnonzero(outside)[column.log_surprise(codes[outside]).argmin()])
        value = table.frame[column.name][row] if column.name in table.frame else codes[row]
        raise DensitasError(
            f"Column {column.name!r}, row {table.first_row + row + 1}: {value!r} is outside what was declared "
            f"({column.describe()}). Correct the cell or the schema."
        )


def _infer(table: Table, given: SchemaLike) -> tuple[Schema, Table]:
    """The schema, and the table with its text already read."""
    overrides = _overrides(table.frame.columns, given)
    if not all(dtype.is_numeric() for dtype in table.frame.dtypes):
        require_polars_threads("fit text or dates")
    columns, set_aside, read = [], {}, []
    missing, notes = tuple(table.origin.options.missing), list(table.origin.notes)
    notes += [f"Read {listing(missing)} as missing, on request."] if missing else []
    for series in table.frame:
        override = overrides.get(series.name, Override())
        if override.kind == "ignore":
            set_aside[series.name] = "ignored on request"
            continue
        was_text = series.dtype == pl.String or (table.untyped and override.kind == "date")
        reader = table.interpreter(series.name) if was_text else Interpreter()
        series = _typed(table.cells(series), override, table.untyped, reader)
        if given == "continuous" and series.dtype.is_numeric():
            override = _EXACT
        if override == Override() and (reason := _reason_to_set_aside(series, table)):
            set_aside[series.name] = reason
        else:
            column = _column(series, override)
            if was_text and (reader.found != Spelling() or (series.dtype.is_temporal() and override.wants_labels)):
                column = replace(column, spelling=reader.found)
            columns.append(column)
            notes += reader.notes + (_serial_dates_note(series) if table.untyped else [])
            read += [series] if was_text and override.labels is None else []
    if not columns:
        reasons = "; ".join(f"{name!r}: {why}" for name, why in set_aside.items())
        raise DensitasError(f"No column is left to model ({reasons}). Declare the kind of one to keep it.")
    typed = {series.name: series for series in read}
    table = replace(table, frame=pl.DataFrame([typed.get(x.name, x) for x in table.frame])) if typed else table
    return Schema(tuple(columns), set_aside, tuple(notes), table.library, missing), table


def _serial_dates_note(series: pl.Series) -> list[str]:
    if not (_DATE_NAME.search(series.name) and series.dtype.is_numeric() and series.is_between(*_SERIAL_DAYS).all()):
        return []
    return [
        f"Column {series.name!r} may hold a spreadsheet's serial dates. If so, format them as dates and save again."
    ]


def _overrides(names: list[str], given: SchemaLike) -> dict[str, Override]:
    if given is None or (isinstance(given, str) and given == "continuous"):
        return {}
    if not isinstance(given, Mapping):
        raise DensitasError(f"schema must be a Schema, a dict of overrides by column, or 'continuous', not {given!r}.")
    overrides = {}
    for key, declared in given.items():
        name = names[key] if isinstance(key, int) and str(key) not in names and key < len(names) else str(key)
        if name not in names:
            raise unknown("column in the schema:", key, names)
        overrides[name] = Override.of(name, declared)
    return overrides


def _typed(series: pl.Series, override: Override, untyped: bool, reader: Interpreter) -> pl.Series:
    """The column with text turned into what it spells, and every gap a null."""
    if series.dtype.is_nested() or series.dtype in (pl.Object, pl.Binary):
        raise DensitasError(
            f"Column {series.name!r} holds {series.dtype}, which is no number, label or date. Convert it or drop it."
        )
    if override.wants_number and series.dtype in (pl.Categorical, pl.Enum):
        series = series.cast(pl.String)
    if series.dtype == pl.String:
        series = _typed_text(series, override, untyped, reader)
    elif untyped and override.kind == "date" and series.dtype.is_integer():
        series = reader.dates(series.cast(pl.String))
    if series.dtype.is_float() and (untyped or not is_moderate(series.head(1).to_numpy())):  # else one value is known
        series = pl.Series(series.name, series.to_numpy(), nan_to_null=True)
        if untyped and _are_whole(series.head(100)) and _are_whole(series):  # 12.0 is how pandas writes 12 beside a gap
            series = series.cast(pl.Int64)
    if series.null_count() == len(series):
        raise DensitasError(f"Column {series.name!r} has no values: all are missing. Drop it, or declare it 'ignore'.")
    return series


def _are_whole(series: pl.Series) -> bool:
    return bool(((series == series.round()) & (series.abs() < 2**53)).all())


def _typed_text(series: pl.Series, override: Override, untyped: bool, reader: Interpreter) -> pl.Series:
    if override.kind == "date":
        return reader.dates(series)
    # A frame's few distinct strings are labels, whatever they spell.
    if not untyped and not override.wants_number and (override.wants_labels or series.n_unique() <= _MOST_CODES):
        return _as_given(series)
    try:
        typed = reader.interpret(series)
    except DensitasError as error:
        if not override.wants_labels or (isinstance(error, AmbiguityError) and override.kind == "ordinal"):
            raise
        reader.notes.clear()
        reader.found = Spelling()
        typed = reader.labels(series)
    if typed.dtype != pl.String:
        return typed
    if untyped and not override.wants_number:
        return typed
    reader.notes.clear()
    return reader.numbers(series) if override.wants_number else _as_given(series)


def _as_given(series: pl.Series) -> pl.Series:
    return series.set(series.str.strip_chars().eq_missing(""), None)


def _reason_to_set_aside(series: pl.Series, table: Table) -> str | None:
    may_number_rows = series.dtype.is_integer() and table.library != "numpy" and table.frame.width > 1
    if not (may_number_rows or series.dtype in (pl.String, pl.Categorical)):
        return None
    present = series.drop_nulls()
    is_unnamed = table.untyped and series.name in _UNNAMED and series.name == table.frame.columns[0]
    if is_unnamed and table.frame.width > 1 and present.n_unique() == len(series):
        return "an identifier: it has no name, and its values do not repeat"
    if len(present) < _ENOUGH_ROWS:
        return None
    if series.dtype.is_integer():
        return _reason_of_integers(series.name, present.to_numpy())
    if present.is_unique().sum() < 0.45 * len(present):
        return None
    is_prose = present.cast(pl.String).str.contains(r"\S\s+\S+\s+\S").sum() > len(present) / 2
    what = "free text" if is_prose else "an identifier"
    return f"{what}: {present.n_unique():,} different values in {len(present):,} rows"


def _reason_of_integers(name: str, values: Ints) -> str | None:
    ordered = np.sort(values)
    repeats = np.count_nonzero(ordered[1:] == ordered[:-1])
    if not repeats and ordered[0] in (0, 1) and ordered[-1] - ordered[0] == len(ordered) - 1:
        return "an identifier: it numbers the rows"
    if repeats <= 0.05 * len(ordered) and _IDENTIFIER_NAME.search(name):
        return "an identifier: named as one, and its values do not repeat"
    return None


def _column(series: pl.Series, override: Override) -> Column:
    is_quantity = series.dtype.is_numeric() or series.dtype.is_temporal()
    if override.wants_labels or not (is_quantity or override.wants_number):
        return _labels(series, override)
    values: Floats = np.empty(0)
    if series.dtype == pl.Float64 and override == _EXACT:  # only the centre and spread are left to learn
        values = series.to_numpy()[:: 1 + len(series) // _ENOUGH_FOR_A_SPREAD]
    if not (len(values) and is_moderate(values) and np.ptp(values)):
        values = as_floats(series)
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    is_date = series.dtype in (pl.Date, pl.Datetime)
    if override.kind == "date" and not is_date:
        raise DensitasError(f"Column {series.name!r} is declared a date but holds numbers. Write dates as 2024-01-31.")
    if len(distinct) == 1 and series.dtype.is_numeric():
        return _labels(series, Override())
    number = number_column(series, distinct, counts, override)
    if series.dtype.is_numeric() and not override.wants_number and _are_codes(distinct, counts, number.resolution):
        return _labels(series, Override("ordinal" if len(distinct) > 2 else "categorical"))
    return number


def _are_codes(distinct: Floats, counts: Ints, resolution: float) -> bool:
    """Whether a few recurring numbers are a closed set, rather than a count whose tail is yet to be seen."""
    if len(distinct) > _MOST_CODES or counts.sum() < 4 * len(distinct) or (counts == 1).sum() > 1:
        return False
    scattered = not resolution or (distinct[-1] - distinct[0]) / resolution >= 2 * len(distinct)
    has_no_tail = min(counts[0], counts[-1]) >= max(5, 0.25 * counts.mean())
    return len(distinct) <= 3 or scattered or bool(has_no_tail)


def _labels(series: pl.Series, override: Override) -> Labels:
    kind: Any = override.kind or "categorical"
    if override.labels is not None:
        labels = pl.Series([x.item() if isinstance(x, np.generic) else x for x in override.labels], strict=False)
        if series.dtype.is_numeric() and not labels.cast(pl.Float64, strict=False).has_nulls():
            labels = interpret(labels)
        return Labels(series.name, kind, tuple(labels.cast(pl.String) if labels.dtype.is_temporal() else labels), True)
    if isinstance(series.dtype, pl.Enum):
        return Labels(series.name, kind if override.kind else "ordinal", tuple(series.dtype.categories), True)
    if series.dtype.is_float() or series.dtype.is_integer():
        present = pl.Series(
            [x for x in np.unique(series.drop_nulls().to_numpy()) if x == x]
        )  # safe in a forked process
    else:
        present = series.drop_nulls().unique()
    if len(present) > MOST_LABELS:
        raise DensitasError(
            f"Column {series.name!r} has {len(present):,} labels, and the limit is {MOST_LABELS:,}. "
            "Group the rare ones, or declare it 'ignore'."
        )
    if present.dtype == pl.Float32 or present.dtype.is_decimal():
        present = present.cast(pl.String).cast(pl.Float64)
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
