"""A table's rules. Like the rest of the schema, they are settled once, on all rows and before any split."""

from collections.abc import Sequence
from dataclasses import replace

from densitas.errors import DensitasError
from densitas.numerics.clock import time_allowed, time_left
from densitas.selection.fit.inputs import Inputs
from densitas.selection.fit.streamed import rule_counts
from densitas.table.rules.kinds import Linear
from densitas.table.rules.parsing import declared_rules
from densitas.table.rules.search import find_rules
from densitas.table.training import Sample

_SEARCH_TIME = 0.15  # of the time that is left


def with_rules(
    inputs: Inputs, given: bool | str | Sequence[str], target: int | None, weight_column: str | None
) -> Inputs:
    schema, matrix = inputs.sample.schema, inputs.sample.matrix
    texts = [] if isinstance(given, bool) or given is None else [given] if isinstance(given, str) else given
    if not isinstance(texts, Sequence) or not all(isinstance(text, str) for text in texts):
        raise DensitasError(f"rules must be True, False or a list of texts such as ['start <= end'], not {given!r}.")
    rules = declared_rules(texts, schema, matrix, inputs.row_numbers)
    if given is not False and len(schema) > 1:
        with time_allowed(_SEARCH_TIME * time_left()):
            rules = find_rules(schema, matrix, rules, [] if target is None else [schema.names[target]])
    if rules and inputs.source:
        counts = rule_counts(inputs.source, replace(schema, rules=rules), weight_column)
        rules = tuple(
            replace(rule, rows=int(rows), broken=int(broken))
            for rule, (rows, broken) in zip(rules, counts, strict=True)
        )
        for rule in (rule for rule in rules if rule.declared and rule.broken):
            raise DensitasError(f"{rule.broken:,} rows break the rule {str(rule)!r}. Correct them, or drop the rule.")
    for rule in (rule for rule in rules if isinstance(rule, Linear)):  # its terms may now be warped
        for j in (j for j in map(schema.index, rule.names) if j in schema.numbers):
            schema = schema.with_column(j, replace(schema.numbers[j], in_sum=False))
    return replace(inputs, sample=Sample(replace(schema, rules=rules), matrix, inputs.sample.weights))
