"""Timestamps and counters, whose values in new rows are later than all that a model has seen."""

from dataclasses import replace

import numpy as np

from densitas.numerics.arrays import Bools, Floats, Ints
from densitas.table.columns import Number
from densitas.table.rules.kinds import Derived
from densitas.table.schema import Schema
from densitas.table.suspects import likely_codes

_FEWEST_COUNTED = 20  # different values
_STEADY = 0.98  # the share of a counter's steps that do not fall, and its correlation with the row's number
_DAYS_AHEAD = 5 * 365  # or, if that is further:
_SPREADS_AHEAD = {"date": 3, "counter": 300}
_UNIFORM_END = 1.35  # spreads from the centre


def with_latest(column: Number, values: Floats, distinct: Floats, counts: Ints) -> Number:
    """`values` are in the table's order."""
    if column.kind == "date":
        return replace(column, latest=float(distinct[~likely_codes(column, distinct, counts)][-1]))
    if len(distinct) < _FEWEST_COUNTED or np.mean(values[1:101] < values[:-1][:100]) > 2 * (1 - _STEADY):
        return column
    values = values[~np.isnan(values)]
    scaled = (values - distinct[0]) / (distinct[-1] - distinct[0])
    is_steady = min(np.mean(np.diff(values) >= 0), np.corrcoef(scaled, np.arange(len(values)))[0, 1]) >= _STEADY
    return replace(column, latest=float(distinct[-1])) if is_steady else column


def latest_values(schema: Schema) -> dict[int, float]:
    """By column, for those that move on. An older model file does not say, so its dates are taken as uniform."""
    return {
        j: column.centre + _UNIFORM_END * column.spread if column.latest is None else column.latest
        for j, column in schema.numbers.items()
        if column.latest is not None or column.kind == "date"
    }


def following(schema: Schema, columns: set[int]) -> set[int]:
    """Those columns, and all that rules derive from any of them."""
    for rule in schema.rules:
        if isinstance(rule, Derived) and columns.intersection(map(schema.index, rule.sources)):
            columns = columns | {schema.index(rule.column)}
    return columns


def date_spans(schema: Schema) -> list[tuple[int, int]]:
    """Pairs of dates, whose difference stays put as both move on."""
    dates = [j for j, column in schema.numbers.items() if column.kind == "date"]
    dates.sort(key=lambda j: schema.numbers[j].centre)
    return list(zip(dates[1:], dates, strict=False))


def has_moved_on(schema: Schema, matrix: Floats) -> Bools:
    """Marks the values that are later than the training rows', but not so much later that they must be wrong."""
    found = np.zeros(matrix.shape, bool)
    for j, latest in latest_values(schema).items():
        column = schema.numbers[j]
        reach = _SPREADS_AHEAD["date" if column.kind == "date" else "counter"] * column.spread
        reach = max(reach, _DAYS_AHEAD) if column.kind == "date" else reach
        found[:, j] = (matrix[:, j] > latest) & (matrix[:, j] <= latest + reach)
    return found


def rewound(schema: Schema, matrix: Floats) -> Floats:
    """The rows as if they had come in the last week of the training rows.

    All of a row's dates go back by the same whole weeks, which keeps weekdays, hours and spans. A counter that has
    moved on becomes missing, and so does a date that would then lie before the training rows.
    """
    if not (latest := latest_values(schema)) or not (moved := has_moved_on(schema, matrix)).any():
        return matrix
    dates = [j for j in latest if schema.numbers[j].kind == "date"]
    ahead = np.where(moved[:, dates], matrix[:, dates] - [latest[j] for j in dates], 0).max(1, initial=0)
    back, earlier = 7 * np.ceil(ahead / 7), np.where(moved, np.nan, matrix)
    for j in dates:
        column = schema.numbers[j]
        values = column.nearest(matrix[:, j] - back)
        is_too_early = moved[:, j] & (values < column.centre - (latest[j] - column.centre) - column.spread)
        earlier[:, j] = np.where(back > 0, np.where(is_too_early, np.nan, values), matrix[:, j])
    changing, has_moved = following(schema, {*latest}), moved.any(1)
    for rule in (rule for rule in schema.rules if isinstance(rule, Derived)):
        if (j := schema.index(rule.column)) in changing and j not in dates:
            earlier[has_moved & ~rule.breaks(schema, matrix), j] = np.nan
    return earlier
