"""Typical values for what is missing, which together keep the table's rules."""

import numpy as np

from densitas.core.applicability import blanked
from densitas.core.conditionals import Question, ask, ask_where_missing
from densitas.core.law import Law, few_draws
from densitas.numerics.arrays import Floats
from densitas.table.columns import Number
from densitas.table.rules.kinds import Derived, OnlyIf
from densitas.table.schema import Schema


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


@few_draws()
def typical_values(law: Law, schema: Schema, matrix: Floats) -> Floats:
    """Each missing value's median or mode. Where those would break a rule, each is taken given the ones before it."""
    typical: Question = lambda given, _: given.typical()  # noqa: E731
    found = answers_where_missing(law, schema, matrix, typical, list(range(len(schema))), 1)[..., 0]
    filled, rules = np.where(np.isnan(matrix), found, matrix), [x for x in schema.rules if not isinstance(x, OnlyIf)]
    is_broken = np.zeros(len(matrix), bool)
    for rule in rules:
        is_broken |= rule.breaks(schema, filled) & (np.isnan(matrix[:, list(map(schema.index, rule.names))]).sum(1) > 1)
    if is_broken.any():
        derived = [schema.index(rule.column) for rule in rules if isinstance(rule, Derived)]
        others = sorted({schema.index(name) for rule in rules for name in rule.names} - {*derived})
        # A point mass is most likely just right, where a median is only near. So those stay, if they can.
        is_mass = np.column_stack(
            [
                c.is_point_mass(found[:, j]) if isinstance(c, Number) else np.zeros(len(found), bool)
                for j, c in enumerate(schema)
            ]
        )
        rows = np.where(is_mass, found, matrix)[is_broken]
        for rule in rules:
            rows = np.where(rule.breaks(schema, rows)[:, None], matrix[is_broken], rows)
        for j in [*others, *derived]:
            rows[:, j] = np.where(
                np.isnan(rows[:, j]), answers_where_missing(law, schema, rows, typical, [j], 1)[:, 0, 0], rows[:, j]
            )
        filled[is_broken] = np.where(np.isnan(rows), filled[is_broken], rows)
    return blanked(schema, filled)
