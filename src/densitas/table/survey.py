"""A uniform sample of a source, under a schema that covers all of its rows."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from densitas.io.frames import Table
from densitas.io.sources import Source
from densitas.io.stacking import stacked
from densitas.numerics.arrays import Floats, Ints
from densitas.table.columns import Labels, Number
from densitas.table.inference import SchemaLike, declared_kinds, schema_and_matrix
from densitas.table.labelling import pooled
from densitas.table.schema import Schema

SAMPLE_CELLS = 2_000_000
SAMPLE_ROWS = 20_000, 200_000  # the least and the most
_MOST_WITNESSES = 20_000  # of new labels in one column


@dataclass(frozen=True, eq=False)
class SampledTable:
    """`table` is the sample, in the source's order. If it is all of the `rows`, `schema` is as it was given."""

    table: Table
    schema: SchemaLike
    rows: int
    row_numbers: Ints


class _Drawn(NamedTuple):
    """The rows with the least random keys so far, and rows that show a value for every column that has one."""

    table: Table
    keys: Floats
    row_numbers: Ints
    rows: int
    extra_rows: pl.DataFrame


def survey(
    source: Source, given: SchemaLike, ignored: Collection[str], seed: int, on_step: Callable[[], None]
) -> SampledTable:
    """Two passes: one draws the sample, and one finds the rows that the sample's own schema would not admit."""
    drawn = source.reduce(partial(_draw, seed), _merge_draws, on_step)
    table = drawn.table
    if drawn.rows == len(table):
        return SampledTable(table, given, drawn.rows, drawn.row_numbers)

    def inferred(overrides: SchemaLike, *extra_rows: pl.DataFrame) -> Schema:
        frame = stacked(table.frame, *extra_rows).drop(ignored, strict=False)
        found = schema_and_matrix(replace(table, frame=frame), overrides, frame.height)
        return pooled(*found, declared_kinds(table.frame.columns, given))[0]

    # The extra rows hold values for columns that the sample lacks. One that is also in the sample would make an
    # identifier seem to repeat, so they are used only when a column is empty without them.
    shown = [drawn.extra_rows] * any(series.null_count() == len(series) for series in table.frame)
    schema = inferred(given, *shown)
    unadmitted = source.reduce(partial(_unadmitted, schema), partial(_merge_extra_rows, schema), on_step)
    if unadmitted.height and not isinstance(given, Schema):
        # Labels that were each seen once must not turn their column into an identifier.
        plain = [c for c in schema.labels.values() if not (c.is_numeric or c.pooled or c.is_tick_box)]
        kept = {c.name: "categorical" for c in plain if c.kind == "categorical"}
        overrides = given if isinstance(given, str) else {**kept, **(given if isinstance(given, Mapping) else {})}
        schema = inferred(overrides, *shown, unadmitted)
    columns = tuple(replace(c, declared=True) if isinstance(c, Labels) else c for c in schema)  # even if not sampled
    return SampledTable(table, replace(schema, columns=columns), drawn.rows, drawn.row_numbers)


def uniform_sample(source: Source, seed: int, on_step: Callable[[], None]) -> tuple[Table, int]:
    """Some rows in the source's order, and the number of all."""
    drawn = source.reduce(partial(_draw, seed), _merge_draws, on_step)
    return drawn.table, drawn.rows


def _capacity(columns: int) -> int:
    return int(np.clip(SAMPLE_CELLS // max(columns, 1), *SAMPLE_ROWS))


def _draw(seed: int, table: Table, identity: tuple[int, int]) -> _Drawn:
    keys = np.random.default_rng([seed, *identity]).random(len(table))
    firsts = [first for series in table.frame if (first := series.is_not_null().arg_max()) is not None]
    drawn = _Drawn(
        replace(table, native=table.native.iloc[:0].copy() if table.library == "pandas" else None),  # for its types
        keys,
        np.arange(len(table)),
        len(table),
        table.frame[np.unique(np.array(firsts, int))],
    )
    return _thinned(drawn)


def _merge_draws(first: _Drawn, second: _Drawn) -> _Drawn:
    full = len(first.keys) >= _capacity(first.table.frame.width)
    wanted = np.flatnonzero(second.keys < (first.keys.max() if full else 1))
    table = replace(first.table, frame=stacked(first.table.frame, second.table.frame[wanted]))
    unseen = any(series.null_count() == len(series) for series in first.extra_rows)
    return _thinned(
        _Drawn(
            replace(table, untyped=first.table.untyped or second.table.untyped),
            np.concatenate([first.keys, second.keys[wanted]]),
            np.concatenate([first.row_numbers, first.rows + second.row_numbers[wanted]]),
            first.rows + second.rows,
            stacked(first.extra_rows, second.extra_rows) if unseen else first.extra_rows,
        )
    )


def _thinned(drawn: _Drawn) -> _Drawn:
    capacity = _capacity(drawn.table.frame.width)
    if len(drawn.keys) <= capacity:
        return drawn
    kept = np.sort(np.argpartition(drawn.keys, capacity)[:capacity])
    table = replace(drawn.table, frame=drawn.table.frame[kept])
    return drawn._replace(table=table, keys=drawn.keys[kept], row_numbers=drawn.row_numbers[kept])


def _unadmitted(schema: Schema, table: Table, _: Any = None) -> pl.DataFrame:
    """A row for each new label, and for each number the rows farthest past its bounds and a few off its grid."""
    matrix, rows = schema.encode(table), [np.empty(0, int)]
    for j, column in enumerate(schema):
        values = matrix[:, j]
        odd = np.flatnonzero(column.is_surprise(values))
        if isinstance(column, Number):
            rows.append(odd[np.argsort(values[odd])[[0, -1]]] if len(odd) else odd)
            rows.append(np.flatnonzero(np.abs(column.nearest(values) - values) > 0)[:20])
        elif len(odd):
            rows.append(odd[table.frame[column.name].gather(odd).arg_unique().to_numpy()][:_MOST_WITNESSES])
    return table.frame[np.unique(np.concatenate(rows))]


def _merge_extra_rows(schema: Schema, first: pl.DataFrame, second: pl.DataFrame) -> pl.DataFrame:
    return _unadmitted(schema, Table(stacked(first, second))) if second.height else first
