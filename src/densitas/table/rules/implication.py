"""Dropping the orders that other rules imply."""

from collections.abc import Sequence

from densitas.table.columns import Number
from densitas.table.rules.graph import Derivations
from densitas.table.rules.kinds import Linear, Order
from densitas.table.schema import Schema


def independent_orders(
    schema: Schema, found: Sequence[Order], declared: Sequence[Order], derived: Derivations
) -> list[Order]:
    """Those of `found` that neither the derived columns nor a chain of other orders imply."""
    stated = {frozenset(rule.names) for rule in declared}
    fresh = [rule for rule in found if frozenset(rule.names) not in stated]
    kept = [rule for rule in fresh if _root(rule.low, derived) != _root(rule.high, derived)]
    above: dict[str, dict[str, Order]] = {}
    for rule in (*kept, *declared, *(sums := _orders_of_sums(schema, derived))):
        above.setdefault(rule.low, {})[rule.high] = rule
    given = {rule.names: rule.strict for rule in sums}
    independent = []
    for rule in kept:
        if rule.names in given and given[rule.names] >= rule.strict:
            continue
        del above[rule.low][rule.high]
        if not _is_chained(rule, above):
            above[rule.low][rule.high] = rule
            independent.append(rule)
    return independent


def _root(name: str, derived: Derivations) -> str:
    """The farthest column that fixes this one alone. Two with the same root are paired as in the table."""
    while (rule := derived.rules.get(name)) and len(rule.sources) == 1 and not rule.broken:
        name = rule.sources[0]
    return name


def _orders_of_sums(schema: Schema, derived: Derivations) -> list[Order]:
    """A total is at least each part, where the other parts cannot be negative. Likewise for a remainder."""

    def least(name: str) -> float:
        column = schema[name]
        return column.lower if isinstance(column, Number) else min(map(float, column.labels))

    orders = []
    for rule in derived.rules.values():
        if not isinstance(rule, Linear) or rule.broken or rule.tolerance:
            continue
        terms = {rule.column: -1.0} | dict(zip(rule.sources, rule.slopes, strict=True))
        for sign in (1, -1):
            totals = [name for name, slope in terms.items() if sign * slope < 0]
            if len(totals) > 1 or sign * rule.constant < 0:
                continue
            for total in totals:
                doubtful = {name for name in terms if name != total and least(name) < 0}
                positive = {name for name in terms if name != total and least(name) > 0}
                parts = [name for name, slope in terms.items() if slope == -terms[total] and doubtful <= {name}]
                orders += [Order(part, total, bool(positive - {part})) for part in parts]
    return orders


def _is_chained(rule: Order, above: dict[str, dict[str, Order]]) -> bool:
    """A chain stands in for a rule only if none of its links is broken more often."""
    seen, waiting = {(rule.low, False)}, [(rule.low, False)]
    while waiting:
        name, is_strict = waiting.pop()
        for link in above.get(name, {}).values():
            reached = link.high, is_strict or link.strict
            if link.broken <= rule.broken and reached not in seen:
                if link.high == rule.high and reached[1] >= rule.strict:
                    return True
                seen.add(reached)
                waiting.append(reached)
    return False
