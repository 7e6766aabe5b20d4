"""Columns that do not apply to every row. The law gives them a value everywhere, which is shown only where they do."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from densitas.core.law import Profile
from densitas.numerics.arrays import Floats, Ints
from densitas.table.events import Both, Event, boxes_of
from densitas.table.evidence import Evidence
from densitas.table.schema import Schema


def blanked(schema: Schema, matrix: Floats) -> Floats:
    """In place, NaN for every value that does not apply."""
    for j, is_out in {j: schema.is_inapplicable(j, matrix) for j in schema.applicability}.items():
        matrix[is_out, j] = np.nan
    return matrix


def where_applicable(schema: Schema, columns: Iterable[int], event: Event | None = None) -> Event:
    """The event that all of `columns` apply, and that `event` holds."""
    both = {schema.names[schema.index(name)]: wanted for name, wanted in (event or {}).items()}
    for rule in dict.fromkeys(rule for j in columns for rule in schema.applicability.get(j, ())):
        wanted = rule.condition_in(schema)[rule.source]
        both[rule.source] = Both(both[rule.source], wanted) if rule.source in both else wanted
    return both


def implied_limits(schema: Schema, matrix: Floats, asked: int = -1) -> Evidence:
    """What each row's values say of the missing columns that decide whether they apply. `asked` counts as a value."""
    limits = Evidence.nothing(*matrix.shape)
    for j in schema.applicability:
        has_value = ~np.isnan(matrix[:, j]) | (j == asked)
        for rule in schema.applicability[j]:
            is_unknown = np.isnan(schema.unsurprising(matrix)[:, schema.index(rule.source)])
            box = boxes_of(schema, rule.condition_in(schema), as_condition=True)
            if len(box) and (is_wanted := has_value & is_unknown).any():
                limits = _where(is_wanted, limits, box)
    return limits


def _where(is_wanted: np.ndarray, evidence: Evidence, box: Evidence) -> Evidence:
    """`evidence`, narrowed to one `box` in the wanted rows, unless that leaves nothing."""
    both, is_possible = evidence.intersect(box)
    is_changed = (is_wanted & is_possible)[:, None]
    masks = {j: np.where(is_changed, mask, evidence.allowed(j, mask.shape[1])) for j, mask in both.masks.items()}
    pairs = (both.lower, evidence.lower), (both.upper, evidence.upper), (both.span_flags, evidence.span_flags)
    lower, upper, spans = (np.where(is_changed, new, old) for new, old in pairs)
    lower[:, list(masks)] = upper[:, list(masks)] = np.nan
    return Evidence(lower, upper, spans, masks)


def with_limits(evidence: Evidence, limits: Evidence) -> Evidence:
    return evidence if limits.is_blank else replace(evidence.intersect(limits)[0], absent=evidence.absent)


def within(profile: Profile, limits: Evidence) -> Profile:
    """A profile that has no probability outside each row's `limits` on its column."""
    if limits.is_blank:
        return profile

    def log_prob(rows: Ints, lower: Floats, upper: Floats) -> Floats:
        if limits.masks:
            return np.where(limits.masks[0][rows, lower.astype(int)], profile(rows, lower, upper), -np.inf)
        met, is_possible = Evidence.between(lower[:, None], upper[:, None]).intersect(limits.take(rows))
        found = np.full(len(rows), -np.inf)
        found[is_possible] = profile(rows[is_possible], met.lower[is_possible, 0], met.upper[is_possible, 0])
        return found

    return log_prob
