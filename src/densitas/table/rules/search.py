"""The search for the rules that a table keeps."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from densitas.numerics.arrays import Floats
from densitas.table.rules.applicability import found_conditions
from densitas.table.rules.bands import band_candidates, found_bands
from densitas.table.rules.formulas import add_formulas
from densitas.table.rules.graph import Derivations
from densitas.table.rules.implication import independent_orders
from densitas.table.rules.kinds import Derived, OnlyIf, Order, Rule
from densitas.table.rules.lookups import found_calendars, found_lookup, lookup_candidates
from densitas.table.rules.orders import found_orders
from densitas.table.rules.rows import RuleRows
from densitas.table.schema import Schema

_FEWEST_ROWS = 15  # with fewer, no rule has enough evidence
_OFTEN = 0.2  # of a column's values lacking their source, which is worth a finer source


def find_rules(
    schema: Schema, matrix: Floats, declared: Sequence[Rule] = (), spared: Collection[str] = ()
) -> tuple[Rule, ...]:
    """The `declared` rules and those found, the same at every call.

    Derived columns come first, each after its sources, then orders, then the columns that do not always apply.
    A column named in `spared` is derived only where no other column of its rule can be.
    """
    derived = Derivations()
    for rule in declared:
        if isinstance(rule, Derived):
            derived.add(rule)
    orders = [rule for rule in declared if isinstance(rule, Order)]
    conditions = [rule for rule in declared if isinstance(rule, OnlyIf)]
    if len(schema) > 1 and len(matrix) >= _FEWEST_ROWS:
        rows = RuleRows(schema, matrix)
        calendars = [rule.counted(schema, matrix) for rule in found_calendars(rows)]
        calendars.sort(key=lambda rule: (rule.broken / rule.rows, len(rule.keys)))
        _adopt(derived, (rule for rule in calendars if not rule.broken))
        add_formulas(rows, derived, spared)
        _add_fixed(rows, derived, spared, list(calendars))
        found = [rule.counted(schema, matrix) for rule in found_orders(rows)] if len(rows.quantities) > 1 else []
        orders += independent_orders(schema, found, orders, derived)
        conditions += [rule.counted(schema, matrix) for rule in found_conditions(rows, conditions)]
    return (*derived.in_order(), *orders, *conditions)


def _adopt(derived: Derivations, rules: Iterator[Derived]) -> None:
    for rule in rules:
        if derived.admits(rule.column, rule.sources):
            derived.add(rule)


def _add_fixed(rows: RuleRows, derived: Derivations, spared: Collection[str], near: list[Derived]) -> None:
    """Bands and lookups. Each column takes its coarsest source, so that a chain implies the lookups across it."""
    names = rows.schema.names
    banded = set(band_candidates(rows))
    keyed = set(lookup_candidates(rows))

    def preference(pair: tuple[int, int]) -> tuple[Any, ...]:
        j, source = pair
        lacking = ((rows.places[:, j] >= 0) & (rows.places[:, source] < 0)).sum() / rows.sampled[j].counts.sum()
        return names[j] in spared, lacking // _OFTEN, rows.sizes[source], source in rows.schema.numbers, source, j

    for j, source in sorted(banded | keyed, key=preference):
        if not derived.admits(names[j], [names[source]]):
            continue
        lookup = found_lookup(rows, j, source) if (j, source) in keyed else None
        bands = found_bands(rows, j, source, lookup is not None) if (j, source) in banded else None
        # Bands win a tie, since they also speak for values that were never seen.
        if found := [rule.counted(rows.schema, rows.matrix) for rule in (bands, lookup) if rule]:
            if (best := min(found, key=lambda rule: rule.broken)).broken:
                near.append(best)
            else:
                derived.add(best)
    _adopt(derived, iter(sorted(near, key=lambda rule: (rule.column in spared, rule.broken / rule.rows))))
