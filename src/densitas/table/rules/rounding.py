"""How closely a formula holds: exactly, or to within what the rounding of its columns can explain."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from densitas.numerics.arrays import Floats
from densitas.table.columns import Column, Number
from densitas.table.rules.kinds import Formula, Linear, Power
from densitas.table.rules.values import quantities
from densitas.table.schema import Schema

DIGITS = 5e-6  # of a value on no grid, which may have been written with six digits
_JUST_UNDER = 1 - 1e-4  # every rounding cannot be at its extreme at once
_MARGIN = 2.0  # times the largest error seen, where the errors come from digits and not from a grid
_MOST_DECIMALS = 6


def half_cell(column: Column) -> float:
    """How far rounding to a grid may have moved a value. Whole labels are taken as exact."""
    if isinstance(column, Number):
        return column.resolution / 2
    labels = np.array(column.labels, float)
    decimals = next((d for d in range(_MOST_DECIMALS) if (labels.round(d) == labels).all()), _MOST_DECIMALS)
    return 0.5 / 10**decimals if decimals else 0.0


def with_tolerance[F: Formula](rule: F, schema: Schema, matrix: Floats) -> F:
    """The rule, counted, and no looser than it has to be. Looseness must mend most of the rows that break it."""
    if not isinstance(column := schema[rule.column], Number):
        rule = replace(rule, reach=half_cell(column))
    best = rule.counted(schema, matrix)
    for looser in _loosened(rule, column, schema, matrix) if best.broken and isinstance(column, Number) else ():
        if 2 * (counted := looser.counted(schema, matrix)).broken < best.broken:
            best = counted
        if not best.broken:
            break
    return best


def _loosened[F: Formula](rule: F, column: Number, schema: Schema, matrix: Floats) -> Iterator[F]:
    terms, halves = rule.terms(schema, matrix), [half_cell(schema[name]) for name in rule.sources]
    actual, own = quantities(column, matrix[:, schema.index(rule.column)]), column.resolution / 2
    errors = np.abs(actual - rule.result(terms))
    unrounded = [not half and isinstance(schema[x], Number) for x, half in zip(rule.names, [own, *halves], strict=True)]
    if isinstance(rule, Linear):
        slopes = np.abs([1.0, *rule.slopes])
        sizes = np.array([_size(schema[name], x) for name, x in zip(rule.names, [actual, *terms], strict=True)])
        digits, cells = float(DIGITS * (slopes * sizes) @ unrounded), float(slopes @ [own, *halves])
        for bound in sorted({own + digits, cells * _JUST_UNDER + digits}):
            tolerance = min(bound, _MARGIN * float(errors[errors <= bound].max(initial=0)))
            if tolerance > own:
                yield replace(rule, tolerance=tolerance)
    elif isinstance(rule, Power):
        digits = float(DIGITS * np.abs([1.0, *rule.powers]) @ unrounded)
        tolerance = own or DIGITS * column.spread  # above 0, which would say that it is exact
        if digits:
            yield replace(rule, tolerance=tolerance, relative=digits)
        # Counts are seldom rounded values, so they are tried as exact first.
        measured = [half * (schema[x].kind != "count") for x, half in zip(rule.sources, halves, strict=True)]
        for roundings in dict.fromkeys(map(tuple, (measured, halves))):
            if any(roundings):
                yield replace(rule, tolerance=tolerance, relative=digits, roundings=roundings)


def _size(column: Column, values: Floats) -> float:
    """A large value, short of the slips. A date's digits do not depend on its distance from 1970."""
    known = np.abs(values[~np.isnan(values)])
    return 0.0 if not len(known) else 1.0 if column.kind == "date" else 3 * float(np.quantile(known, 0.97))
