"""Working out a table's schema: each column's kind, and which columns to set aside."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl

from densitas.errors import DensitasError, listing, unknown
from densitas.io import dates
from densitas.io.cells import MISSING_MARKS, AmbiguityError, Spelling
from densitas.io.dtypes import ColumnType
from densitas.io.forks import require_polars_threads
from densitas.io.frames import Table
from densitas.io.labels import MANY_LABELS
from densitas.io.layout import check_width
from densitas.io.names import names_a_date
from densitas.io.text import Interpreter
from densitas.numerics.arrays import Floats
from densitas.table import identifiers, labelling
from densitas.table.columns import Column, Labels, Number
from densitas.table.extrapolation import with_familiar
from densitas.table.kinds import BY_NAME, as_floats, is_moderate
from densitas.table.layout import Original
from densitas.table.measuring import number_column
from densitas.table.overrides import Override
from densitas.table.progression import with_latest
from densitas.table.redundancy import with_redundancy
from densitas.table.schema import Schema
from densitas.table.suspects import suspect_notes
lazy from densitas.table.rules.search import find_rules  # a single estimator needs none

type SchemaLike = Schema | Mapping[str, Any] | Literal["continuous"] | None

EMPTY = "empty: it has no values"
_EXACT = Override("continuous", bounds=(None, None), point_masses=[])
_FEWEST_ADDED = 5
_ENOUGH_FOR_A_SPREAD = 20_000
_SERIAL_DAYS = (10_000, 60_000)  # 1927 to 2064


class _Found(NamedTuple):
    """What one column came to: a model's column or the reason for none, and its cells if they were read from text."""

    column: Column | str
    original: Original
    notes: list[str]
    cells: pl.Series | None = None


def infer_schema(data: Any, schema: SchemaLike = None) -> Schema:
    """The schema that `fit` would use for `data`.

    Parameters
    ----------
    data
        A path, an array or a data frame.
    schema
        A dict of overrides by column name, or "continuous" to take every number as exact and unbounded.

    Returns
    -------
    Schema
        Its columns are found by name.

    Examples
    --------
    >>> import densitas
    >>> densitas.infer_schema(densitas.example())["smoker"].labels
    ('no', 'yes')
    """
    table = Table.of(data, verbatim=False)
    found, matrix = schema_and_matrix(table, schema, len(table))
    return replace(found, rules=find_rules(found, matrix)).narrowed(matrix, np.ones(len(matrix)))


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
        (replace(given, library=table.library), table) if isinstance(given, Schema) else _infer(table, given, rows)
    )
    matrix = schema.encode(typed)
    if table.untyped and table.origin.options.skip_footer is None:
        _check_no_totals(schema, matrix)
    for j, column in schema.measured.items():
        _check_admitted(column, matrix[:, j], table)
    if not isinstance(given, Schema):
        schema, matrix = labelling.pooled(schema, matrix, declared_kinds(table.frame.columns, given))
        schema = with_redundancy(schema, matrix)
    return schema, matrix


def declared_kinds(names: list[str], given: SchemaLike) -> list[str]:
    """The columns whose kind the user has declared."""
    if isinstance(given, Schema):
        return given.names
    return [name for name, override in _overrides(names, given).items() if override.kind]


def _check_no_totals(schema: Schema, matrix: Floats) -> None:
    """Refuse a last row that has no label to give it away, but adds up the others."""
    height, matrix = len(matrix), matrix[: len(matrix) - int(np.isnan(matrix[::-1]).all(1).argmin())]  # less empty rows
    footer = height - len(matrix) + 1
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
            f"Row {len(matrix):,} holds the totals of {listing(sums)}. Leave it out with --skip-footer {footer}, or "
            f"keep it with --skip-footer 0 (Python: densitas.read(path, skip_footer={footer}))."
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


def _infer(table: Table, given: SchemaLike, rows: int) -> tuple[Schema, Table]:
    """The schema, and the table with its text already read."""
    overrides, types = _overrides(table.frame.columns, given), table.types()
    if not all(dtype.is_numeric() for dtype in table.frame.dtypes):
        require_polars_threads("fit text or dates")
    found = [
        _examined(table, x, overrides.get(x.name, Override()), types[x.name], given == "continuous", rows)
        for x in table.frame
    ]
    columns = tuple(one.column for one in found if not isinstance(one.column, str))
    set_aside = {one.original.name: one.column for one in found if isinstance(one.column, str)}
    if not columns:
        reasons = "; ".join(f"{name!r}: {why}" for name, why in set_aside.items())
        raise DensitasError(f"No column is left to model ({reasons}). Declare the kind of one to keep it.")
    missing, notes = tuple(table.origin.options.missing), list(table.origin.notes)
    notes += [f"Read {listing(missing)} as missing, on request."] if missing else []
    notes += [note for one in found for note in one.notes]
    if any(one.cells is not None for one in found):
        cells = {x.name: x if one.cells is None else one.cells for one, x in zip(found, table.frame, strict=True)}
        table = replace(table, frame=pl.DataFrame(cells))
    layout = tuple(one.original for one in found)
    return Schema(columns, set_aside, tuple(notes), table.library, missing, layout=layout), table


def _examined(table: Table, raw: pl.Series, override: Override, own: ColumnType, is_exact: bool, rows: int) -> _Found:
    if override.kind == "ignore":
        return _Found("ignored on request", left_out(raw, own), [])
    raw, missing = table.cells(raw, override.missing_words), override.missing_words
    override = replace(override, missing=None)
    is_free = override == Override() and not (is_exact and raw.dtype.is_numeric())
    # This comes before the text is read, which would take phone numbers for amounts, or stop at them.
    if is_free and (reason := identifiers.personal_reason(raw)):
        return _Found(reason, left_out(raw, own, identifiers.key_like(raw)), [])
    was_text = raw.dtype == pl.String or (table.untyped and override.kind == "date")
    reader = table.interpreter(raw.name) if was_text else Interpreter()
    series = _typed(raw, override, table.untyped, reader)
    if series.null_count() == len(series):
        if override != Override():
            raise DensitasError(f"Column {raw.name!r} has no values: all are missing. Drop it, or declare it 'ignore'.")
        return _Found(EMPTY, left_out(raw, own), [])
    if is_exact and series.dtype.is_numeric():
        override, is_free = _EXACT, False
    if is_free and names_a_date(raw.name) and series.dtype.is_numeric() and dates.are_digits(series):
        series = dates.from_digits(series)
        reader.notes.append(f"Column {raw.name!r}: read numbers as dates, written YYYYMMDD.")
    if is_free:
        has_names = table.library != "numpy"
        is_first = table.untyped and raw.name == table.frame.columns[0]
        if reason := identifiers.unique_reason(series, has_names and table.frame.width > 1, is_first):
            is_key = reason.startswith("an identifier") and 2 * series.count() > rows
            cells = series if table.untyped else raw
            return _Found(reason, left_out(cells, own, identifiers.key_like(cells) if is_key else None), [])
        if has_names and series.dtype != pl.Enum and (box := labelling.tick_box(series, rows)):
            original = Original(raw.name, ColumnType() if table.untyped else own, blank=_blank(raw, box, table))
            return _Found(replace(box, missing=missing), original, [], series if was_text else None)
        override = labelling.declared_by_type(series, own)
    column, notes = _column(series, override)
    if was_text and (reader.found != Spelling() or (series.dtype.is_temporal() and override.wants_labels)):
        column = replace(column, spelling=reader.found)
    if isinstance(column, Number) and column.is_temporal:
        column = _with_style(column, raw, series, own)
    notes = reader.notes + notes + (_serial_dates_note(series) if table.untyped else [])
    if own.levels and len(own.levels) >= MANY_LABELS and not own.ordered:  # it may list values of rows that are gone
        held = set(column.labels) if isinstance(column, Labels) else ()
        own = replace(own, levels=tuple(level for level in own.levels if level in held))
    original = Original(raw.name, ColumnType() if table.untyped or table.library == "numpy" else own)
    is_read = was_text and override.labels is None
    return _Found(replace(column, missing=missing) if missing else column, original, notes, series if is_read else None)


def left_out(cells: pl.Series, own: ColumnType, key: identifiers.Key | None = None) -> Original:
    """A column that is not modelled, without the categories that would give its values away."""
    if own.levels is not None:
        own = replace(own, levels=(), pandas_levels="")
    base = "Categorical" if cells.dtype == pl.Enum else str(cells.dtype.base_type())
    return Original(cells.name, replace(own, base=base), key)


def _blank(raw: pl.Series, box: Labels, table: Table) -> str | None:
    """What most unticked cells hold. In a file, an empty cell and a word such as NA are nothing at all."""
    if raw.dtype not in (pl.String, pl.Categorical) or box.is_numeric:
        return None
    text = raw.cast(pl.String)
    marks = text.filter(text.str.strip_chars().is_in([*MISSING_MARKS, *[""] * (not table.untyped)]))
    return marks[0] if len(marks) > text.null_count() else None


def _with_style(column: Number, raw: pl.Series, series: pl.Series, own: ColumnType) -> Number:
    """With how the table writes its dates or times."""
    if raw.dtype.is_temporal():
        return replace(column, utc_offset=own.offset)
    if raw.dtype.is_numeric():
        return replace(column, pattern=dates.DIGITS if column.kind == "date" else None)
    column = replace(column, utc_offset=dates.fixed_offset(raw.cast(pl.String)) if column.time_zone else 0)
    return replace(column, pattern=column.codec.pattern_of(raw, column.decode(as_floats(series)), column))


def _serial_dates_note(series: pl.Series) -> list[str]:
    if not (names_a_date(series.name) and series.dtype.is_numeric() and series.is_between(*_SERIAL_DAYS).all()):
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
    """The column with text turned into what it spells, and every missing value a null."""
    if series.dtype.is_nested() or series.dtype in (pl.Object, pl.Binary):
        raise DensitasError(
            f"Column {series.name!r} holds {series.dtype}, which is no number, label or date. Convert it or drop it."
        )
    if override.wants_number and series.dtype in (pl.Categorical, pl.Enum):
        series = series.cast(pl.String)
    if series.dtype == pl.String:
        series = _typed_text(series, override, untyped, reader)
    elif override.kind == "date" and series.dtype.is_numeric() and dates.are_digits(series):
        series = dates.from_digits(series)
    elif untyped and override.kind == "date" and series.dtype.is_integer():
        series = reader.dates(series.cast(pl.String))
    if series.dtype.is_float() and (untyped or not is_moderate(series.head(1).to_numpy())):  # else one value is known
        series = pl.Series(series.name, series.to_numpy(), nan_to_null=True)
        if untyped and _are_whole(series.head(100)) and _are_whole(series):  # pandas writes 12 as 12.0 beside NaN
            series = series.cast(pl.Int64)
    return series


def _are_whole(series: pl.Series) -> bool:
    return bool(((series == series.round()) & (series.abs() < 2**53)).all())


def _typed_text(series: pl.Series, override: Override, untyped: bool, reader: Interpreter) -> pl.Series:
    if override.kind in BY_NAME:
        return BY_NAME[override.kind].read(reader, series)
    # A frame's few distinct strings are labels, whatever they spell.
    if (
        not untyped
        and not override.wants_number
        and (override.wants_labels or series.n_unique() <= labelling.MOST_CODES)
    ):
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


def _column(series: pl.Series, override: Override) -> tuple[Column, list[str]]:
    """The column, and notes on its suspect values."""
    is_quantity = series.dtype.is_numeric() or series.dtype.is_temporal()
    if override.wants_labels or not (is_quantity or override.wants_number):
        return labelling.label_column(series, override), []
    values: Floats = np.empty(0)
    if series.dtype == pl.Float64 and override == _EXACT:  # only the centre and spread are left to learn
        values = series.to_numpy()[:: 1 + len(series) // _ENOUGH_FOR_A_SPREAD]
    if not (len(values) and is_moderate(values) and np.ptp(values)):
        values = as_floats(series)
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    is_date = series.dtype in (pl.Date, pl.Datetime)
    if override.kind in BY_NAME and (override.kind == "date") != is_date:
        raise DensitasError(
            f"Column {series.name!r} is declared a {override.kind} but holds {'dates' if is_date else 'numbers'}. "
            f"Write each value as {BY_NAME[override.kind].example}."
        )
    if len(distinct) == 1 and series.dtype.is_numeric():
        return labelling.label_column(series, Override()), []
    number = number_column(series, distinct, counts, override)
    notes = [] if override == _EXACT else suspect_notes(number, distinct, counts)
    if series.dtype.is_numeric() and not override.wants_number:
        if labelling.are_long_codes(series.name, distinct, counts, number.resolution):
            return labelling.label_column(series, Override("categorical")), []
        if labelling.are_codes(distinct, counts, number.resolution):
            return labelling.label_column(series, Override("ordinal" if len(distinct) > 2 else "categorical")), notes
    if override == _EXACT:
        return number, notes
    return with_latest(with_familiar(number, distinct, counts), values, distinct, counts), notes
