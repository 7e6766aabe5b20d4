"""Typical values for what is missing, which together keep the table's rules."""

import numpy as np

from densitas.core.applicability import blanked, implied_limits, with_limits
from densitas.core.conditionals import Given, Question, ask, ask_where_missing
from densitas.core.law import Law
from densitas.numerics.arrays import Bools, Floats
from densitas.table.rules.kinds import Derived, Formula, OnlyIf, Rule
from densitas.table.schema import Schema

_DRAWS = 64


def answers_where_missing(
    law: Law, schema: Schema, matrix: Floats, question: Question, columns: list[int], size: int
) -> Floats:
    """The (row, column, `size`) answers for each missing value of `columns` that may apply, and NaN elsewhere."""
    is_wanted = np.zeros(matrix.shape, bool)
    for j in columns:
        is_wanted[:, j] = np.isnan(matrix[:, j]) & ~schema.is_inapplicable(j, matrix)
    if len(columns) > 1:
        return ask_where_missing(law, schema, matrix, is_wanted, question, size)[:, columns]
    found = np.full((len(matrix), len(columns), size), np.nan)
    for j in columns:
        rows = np.flatnonzero(is_wanted[:, j])
        found[rows, 0] = ask(law, schema, matrix, rows, j, question).reshape(len(rows), size)
    return found


def typical_values(law: Law, schema: Schema, matrix: Floats, columns: list[int]) -> Floats:
    """The median or mode of each missing value of at least `columns`, except that together they keep the rules."""
    tied = {schema.index(name) for rule in schema.rules for name in rule.names}
    columns = sorted({*columns, *tied}) if tied.intersection(columns) else columns
    found = np.full(matrix.shape, np.nan)
    found[:, columns] = answers_where_missing(law, schema, matrix, _typical, columns, 1)[..., 0]
    filled = _worked_out(schema, matrix, np.where(np.isnan(matrix), found, matrix))
    if len(rows := np.flatnonzero(_breaks_anew(schema, matrix, filled))):
        filled[rows] = _in_turn(law, schema, matrix[rows], filled[rows])
    for row in np.flatnonzero(_breaks_anew(schema, matrix, filled, near_too=False)):
        filled[row] = _nearest_draw(law, schema, matrix[[row]], filled[[row]])
    return blanked(schema, filled)


def _typical(given: Given, _: Floats) -> Floats:
    return given.typical()


def _binding(schema: Schema) -> list[Rule]:
    return [rule for rule in schema.rules if not isinstance(rule, OnlyIf)]


def _breaks_anew(schema: Schema, matrix: Floats, filled: Floats, near_too: bool = True) -> Bools:
    """The rows that break a rule which their own values did not."""
    is_broken, shown = np.zeros(len(matrix), bool), blanked(schema, filled.copy()) if schema.applicability else filled
    for rule in (rule for rule in _binding(schema) if near_too or not rule.broken):
        is_broken |= rule.breaks(schema, shown) & ~rule.breaks(schema, matrix)
    return is_broken


def _worked_out(schema: Schema, matrix: Floats, filled: Floats) -> Floats:
    """In place, give a filled number the very value of its formula, which its median is only within the slack of."""
    for rule in (rule for rule in schema.rules if isinstance(rule, Formula)):
        if column := schema.numbers.get(j := schema.index(rule.column)):
            checked, broken = rule.verdicts(schema, filled)
            rows = np.flatnonzero(np.isnan(matrix[:, j]) & checked & ~broken)
            filled[rows, j] = column.settle(rule.value(schema, filled[rows]))
    return filled


def _in_turn(law: Law, schema: Schema, matrix: Floats, filled: Floats) -> Floats:
    """Fill the columns of rules again, each given the ones before it, and derived ones last."""
    rules, rows = _binding(schema), matrix.copy()
    for j, column in schema.numbers.items():  # a point mass is likely to be just right, where a median is only near
        rows[:, j] = np.where(column.is_point_mass(filled[:, j]), filled[:, j], rows[:, j])
    rows = np.where(_breaks_anew(schema, matrix, rows)[:, None], matrix, rows)
    derived = [schema.index(rule.column) for rule in rules if isinstance(rule, Derived)]
    for j in [*sorted({schema.index(name) for rule in rules for name in rule.names} - {*derived}), *derived]:
        found = answers_where_missing(law, schema, rows, _typical, [j], 1)[:, 0, 0]
        rows[:, j] = np.where(np.isnan(rows[:, j]), found, rows[:, j])
    return _worked_out(schema, matrix, np.where(np.isnan(rows), filled, rows))


def _nearest_draw(law: Law, schema: Schema, row: Floats, filled: Floats) -> Floats:
    """A median may fall where no solution lies, as between two roots. Then take the most central of some draws."""
    evidence = with_limits(schema.conditions(row), implied_limits(schema, row)).take(np.zeros(_DRAWS, int))
    draws = np.where(np.isnan(row), law.draw(evidence, np.random.default_rng(0)), row)
    draws = draws[~_breaks_anew(schema, np.broadcast_to(row, draws.shape), draws, near_too=False)]
    if not len(draws):
        return filled[0]
    bound = {schema.index(name) for rule in schema.rules for name in rule.names}
    distances = (np.abs(draws - np.median(draws, axis=0)) / np.maximum(draws.std(0), 1e-300))[:, sorted(bound)].sum(1)
    return np.where([j in bound for j in range(len(schema))], draws[distances.argmin()], filled[0])
