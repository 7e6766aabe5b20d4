"""Typical values for what is missing, which together keep the table's rules."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from densitas.core.applicability import blanked, implied_limits, with_limits
from densitas.core.asking import Asker
from densitas.core.conditionals import Given
from densitas.core.dice import Dice
from densitas.core.law import roughly
from densitas.numerics.arrays import Bools, Floats
from densitas.table.rules.kinds import Derived, Formula, Linear, OnlyIf, Rule
from densitas.table.rules.values import quantities
from densitas.table.schema import Schema

_DRAWS = 16
_HAIR = 1e-3  # of a spread, within which unrounded values count as one
_CLOSE = 0.02  # of a spread, within which a formula's own solution is as good as the median


def typical_values(asker: Asker, matrix: Floats, columns: list[int]) -> Floats:
    """The median or mode of each missing value of at least `columns`, except that together they keep the rules."""
    schema = asker.schema
    tied = {schema.index(name) for rule in schema.rules for name in rule.names}
    columns = sorted({*columns, *tied}) if tied.intersection(columns) else columns
    matrix = with_solutions(schema, matrix)
    filled = _with_typical(asker, matrix, columns)
    if len(rows := np.flatnonzero(_breaks_anew(schema, matrix, filled))):
        filled[rows] = _mended(asker, matrix[rows], filled[rows])
    return blanked(schema, filled)


def predictions(asker: Asker, matrix: Floats, j: int) -> Floats:
    """The median or mode of a column that is missing throughout, given only what each row holds."""
    matrix[:, j] = with_solutions(asker.schema, matrix)[:, j]
    return _with_typical(asker, matrix, [j])[:, j]


def _with_typical(asker: Asker, matrix: Floats, columns: list[int]) -> Floats:
    found = np.full(matrix.shape, np.nan, order="F")
    found[:, columns] = asker.missing(matrix, columns, _typical)[..., 0]
    return _worked_out(asker.schema, matrix, np.where(np.isnan(matrix), found, matrix))


def with_solutions(schema: Schema, matrix: Floats, near_too: bool = False) -> Floats:
    """With each missing number filled in, for which a formula that no training row broke leaves just one value.

    `near_too` admits formulas with exceptions, and several values that are close.
    """
    formulas = [rule for rule in schema.rules if isinstance(rule, Formula) and (near_too or not rule.broken)]
    found, is_changed = matrix.copy("F") if formulas else matrix, True
    while is_changed:
        is_changed = False
        for rule in formulas:
            is_alone = np.isnan(found[:, list(map(schema.index, rule.names))]).sum(1) == 1
            names = rule.names if isinstance(rule, Linear) else [rule.column]  # a power may have two roots
            for j in map(schema.index, names):
                if j in schema.numbers and len(rows := np.flatnonzero(is_alone & np.isnan(found[:, j]))):
                    found[rows, j] = _only_solution(schema, rule, found[rows], j, near_too)
                    is_changed |= not np.isnan(found[rows, j]).all()
    return found


def _solution(schema: Schema, rule: Formula, matrix: Floats, j: int) -> Floats:
    """The valid value of column j that comes nearest to keeping a formula exactly."""
    column, own = schema.numbers[j], schema.index(rule.column)
    targets = quantities(schema.columns[own], matrix[:, own])
    exact = rule.value(schema, matrix) if j == own else rule.solved(schema, matrix, column, targets)
    return column.settle(np.where(np.isfinite(exact), exact, np.nan))


def _only_solution(schema: Schema, rule: Formula, matrix: Floats, j: int, near_too: bool) -> Floats:
    """NaN where there is none, or the rule's slack leaves several."""
    column, values, placed = schema.numbers[j], _solution(schema, rule, matrix, j), partial(_placed, matrix, j)
    step = max(column.resolution or _HAIR * column.spread, near_too * _CLOSE * column.spread)
    for mass in column.point_masses:
        values[~rule.breaks(schema, placed(mass)) & ~np.isnan(values)] = mass
    is_only = rule.breaks(schema, placed(values - step)) & rule.breaks(schema, placed(values + step))
    is_sound = ~_breaks_anew(schema, matrix, placed(values)) & ~schema.is_inapplicable(j, matrix)
    return np.where(is_only & is_sound, values, np.nan)


def _placed(matrix: Floats, j: int, values: Floats | float) -> Floats:
    tried = matrix.copy("F")
    tried[:, j] = values
    return tried


def _mended(asker: Asker, matrix: Floats, filled: Floats) -> Floats:
    for rules in _linked(_binding(asker.schema)):
        if len(rows := np.flatnonzero(_breaks_anew(asker.schema, matrix, filled, rules=rules))):
            filled[rows] = _in_turn(asker, rules, matrix[rows], filled[rows])
    for is_hasty in (True, False):
        if len(rows := np.flatnonzero(_breaks_anew(asker.schema, matrix, filled, near_too=False))):
            with roughly(is_hasty):
                filled[rows] = _nearest_draws(asker, matrix[rows], filled[rows])
    return filled


def _typical(given: Given, _: Floats) -> Floats:
    return given.typical()


def _binding(schema: Schema) -> list[Rule]:
    return [rule for rule in schema.rules if not isinstance(rule, OnlyIf)]


def _breaks_anew(
    schema: Schema, matrix: Floats, filled: Floats, near_too: bool = True, rules: Sequence[Rule] = ()
) -> Bools:
    """The rows that break a rule, or one of `rules`, which their own values did not."""
    is_broken, shown = np.zeros(len(matrix), bool), blanked(schema, filled.copy()) if schema.applicability else filled
    for rule in (rule for rule in rules or _binding(schema) if near_too or not rule.broken):
        is_broken |= rule.breaks(schema, shown) & ~rule.breaks(schema, matrix)
    return is_broken


def _worked_out(schema: Schema, matrix: Floats, filled: Floats) -> Floats:
    """In place, let one filled number keep each formula exactly, since medians are only within its slack, or close."""
    for rule in (rule for rule in schema.rules if isinstance(rule, Formula)):
        is_open, is_broken = rule.verdicts(schema, filled)
        if (own := schema.index(rule.column)) in schema.numbers:
            rows = np.flatnonzero(np.isnan(matrix[:, own]) & is_open & ~is_broken)
            filled[rows, own], is_open[rows] = _solution(schema, rule, filled[rows], own), False
        terms = [j for j in map(schema.index, rule.names) if j in schema.numbers and isinstance(rule, Linear)]
        for j in sorted(terms, key=lambda j: -schema.numbers[j].spread):
            column = schema.numbers[j]
            if len(rows := np.flatnonzero(np.isnan(matrix[:, j]) & is_open & ~column.is_point_mass(filled[:, j]))):
                tried = _placed(some := filled[rows], j, _solution(schema, rule, some, j))
                is_better = np.abs(tried[:, j] - some[:, j]) <= _CLOSE * column.spread
                is_better &= ~rule.breaks(schema, tried) & ~_breaks_anew(schema, some, tried)
                filled[rows[is_better], j], is_open[rows[is_better]] = tried[is_better, j], False
    return filled


def _linked(rules: Sequence[Rule]) -> list[list[Rule]]:
    """In groups that share no column."""
    groups: list[list[Rule]] = []
    for rule in rules:
        joined = [group for group in groups if any({*rule.names} & {*other.names} for other in group)]
        groups = [*(group for group in groups if group not in joined), [*(x for group in joined for x in group), rule]]
    return [sorted(group, key=rules.index) for group in groups]


def _in_turn(asker: Asker, rules: Sequence[Rule], matrix: Floats, filled: Floats) -> Floats:
    """Fill the columns of some rules again, each given the ones before it, and derived ones last."""
    schema, rows = asker.schema, matrix.copy()
    for j, column in schema.numbers.items():  # a point mass is likely to be just right, where a median is only near
        rows[:, j] = np.where(column.is_point_mass(filled[:, j]), filled[:, j], rows[:, j])
    rows = pinned = np.where(_breaks_anew(schema, matrix, rows)[:, None], matrix, rows)
    derived = [schema.index(rule.column) for rule in rules if isinstance(rule, Derived)]
    tied = [*sorted({schema.index(name) for rule in rules for name in rule.names} - {*derived}), *derived]
    for j in tied:
        rows = with_solutions(schema, rows.copy(), near_too=True)
        is_stale = (np.isnan(rows[:, tied]) != np.isnan(pinned[:, tied])).any(1)  # a row's first needs no second look
        found = filled[:, j].copy()
        found[is_stale] = asker.missing(rows[is_stale], [j], _typical)[:, 0, 0]
        rows[:, j] = np.where(np.isnan(rows[:, j]), found, rows[:, j])
    filled[:, tied] = np.where(np.isnan(rows[:, tied]), filled[:, tied], rows[:, tied])
    return _worked_out(schema, matrix, filled)


def _nearest_draws(asker: Asker, matrix: Floats, filled: Floats) -> Floats:
    """A median may fall where no solution lies, as between two roots. Then take the most central of some draws."""
    schema = asker.schema
    evidence = with_limits(schema.conditions(matrix), implied_limits(schema, matrix))
    given = matrix.repeat(_DRAWS, axis=0)
    draws = np.where(
        np.isnan(given),
        asker.law.draw_many(evidence, Dice.random(len(matrix), _DRAWS, np.random.default_rng(0))),
        given,
    )
    is_sound = ~_breaks_anew(schema, given, draws, near_too=False).reshape(len(matrix), _DRAWS)
    bound = sorted({schema.index(name) for rule in schema.rules for name in rule.names})
    draws = draws[:, bound].reshape(len(matrix), _DRAWS, -1)
    distances = np.abs(draws - np.median(draws, axis=1)[:, None]) / np.maximum(draws.std(1), 1e-300)[:, None]
    nearest = np.where(is_sound, np.nansum(distances, axis=2), np.inf).argmin(1)
    filled[:, bound] = np.where(
        is_sound.any(1, keepdims=True), draws[np.arange(len(matrix)), nearest], filled[:, bound]
    )
    return filled
