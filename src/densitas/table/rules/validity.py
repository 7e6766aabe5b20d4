"""Whether rules make sense under a schema, as those of a model file must."""

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

from densitas.table.columns import Column, Labels, Number
from densitas.table.rules.kinds import Bands, DatePart, Derived, Formula, Linear, Lookup, OnlyIf, Order, Power, Rule
from densitas.table.rules.values import is_quantity
from densitas.table.schema import Schema


def fault_of(schema: Schema, rules: Sequence[Rule]) -> str:
    """What is wrong with the rules, or the empty text."""
    used: set[str] = set()
    for rule in rules:
        if len(set(rule.names)) != len(rule.names) or len(rule.names) < 2 or not {*schema.names} >= {*rule.names}:
            return "a rule's columns"
        if not 0 <= rule.broken <= rule.rows or not _is_sound(rule, [schema[name] for name in rule.names]):
            return "a rule's values"
        if isinstance(rule, Derived):
            if rule.column in used or not _are_sizes([rule.tolerance]):
                return "the derived columns"
            used.update(rule.names)
    return ""


def _is_sound(rule: Rule, columns: list[Column]) -> bool:
    first, source = columns[:2]
    if isinstance(rule, Order):
        return all(map(is_quantity, columns))
    if isinstance(rule, OnlyIf):
        ends = [end for end in (rule.low, rule.high) if end is not None]
        if isinstance(source, Labels):
            return bool(rule.labels) and not ends
        coded = [source.code_of(end) if isinstance(end, str) else end for end in ends]
        return bool(ends) and not rule.labels and _are_finite(coded) and coded == sorted(coded)
    if isinstance(rule, Formula):
        return all(map(is_quantity, columns)) and _is_sound_formula(rule)
    if len(columns) != 2 or not isinstance(rule, Lookup | Bands | DatePart) or not _are_values(first, rule.values):
        return False
    if isinstance(rule, Lookup):
        return _are_values(source, rule.keys) and 0 < len(set(rule.keys)) == len(rule.keys) == len(rule.values)
    if isinstance(rule, Bands):
        return is_quantity(source) and _are_rising(rule.cuts) and len(rule.values) == len(rule.cuts) + 1
    is_spelt = _are_rising(rule.keys) and len(rule.keys) == len(rule.values) and math.isfinite(rule.offset)
    return source.kind == "date" and is_spelt and (bool(rule.keys) or is_quantity(first))


def _is_sound_formula(rule: Formula) -> bool:
    if isinstance(rule, Linear):
        factors, sizes = rule.slopes, [rule.reach]
    elif isinstance(rule, Power) and rule.constant and len(rule.roundings) in (0, len(rule.sources)):
        factors, sizes = rule.powers, [rule.reach, rule.relative, *rule.roundings]
    else:
        return False
    is_whole = len(factors) == len(rule.sources) and all(factors)
    return is_whole and _are_finite([*factors, rule.constant]) and _are_sizes(sizes)


def _are_values(column: Column, values: Iterable[Any]) -> bool:
    return not isinstance(column, Number) or _are_finite(values)


def _are_finite(values: Iterable[Any]) -> bool:
    return all(not isinstance(value, str) and math.isfinite(value) for value in values)


def _are_sizes(values: Iterable[float]) -> bool:
    return all(0 <= value < math.inf for value in values)


def _are_rising(values: Sequence[float]) -> bool:
    return _are_finite(values) and all(a < b for a, b in pairwise(values))
