"""Unweighted draws from a layered law."""

from dataclasses import replace

import numpy as np

from densitas.core.law import is_rough
from densitas.models.explained.factor import Completions
from densitas.models.explained.rules import ByRule
from densitas.models.layered.draws import CHUNK_DRAWS, Draws, Effort, enough_draws
from densitas.models.layered.focus import Proposal
from densitas.models.layered.layers import Known, Layers, is_given
from densitas.models.layered.throwing import Thrower
from densitas.numerics.arrays import Bools, Floats, Ints, log_sum
from densitas.numerics.search import pick_by_row
from densitas.table.rules.kinds import Formula, Order

_FOR_A_ROW = Effort(32, 2048, 0.15)  # one draw is picked among these, which errs by about the square of that
_FIRST_DRAWS, _PILOT_DRAWS = 2048, 2**16
_RARE = 0.03  # the share of draws that rejection would keep
_IMPOSSIBLE = -1e6
_LEAST_BUDGET, _BUDGET_EACH = 2**17, 64  # proposals, past which a heavy draw is used more than once
_MOST_ATTEMPTS = 8


def draws_for_one(layers: Layers, known: Known, count: int, rng: np.random.Generator) -> Floats:
    """Many draws given the same evidence, by rejection."""
    proposal, budget = (
        Proposal(layers, known, np.ones(len(layers.schema), bool)),
        max(_LEAST_BUDGET, _BUDGET_EACH * count),
    )
    matrix, logs = proposal.draws(_FIRST_DRAWS, rng)
    if (log_weights := logs.sum(0)).max() > log_sum(log_weights) - np.log(_FIRST_DRAWS * _RARE) or Draws(
        np.zeros(1, int), matrix, logs
    ).have_missed[0]:
        matrix, logs = proposal.draws(_PILOT_DRAWS, rng)
        proposal = proposal.focused(matrix, logs.sum(0))
        matrix, logs = proposal.draws(CHUNK_DRAWS, rng)
    kept, accepted, proposed, log_ceiling = list[Floats](), 0, 0, -np.inf
    while True:
        log_weights, size = np.maximum(logs.sum(0), _IMPOSSIBLE), len(matrix)
        proposed += size
        if proposed < 2 * budget:  # past that, no draw can keep every formula
            log_weights[mend(layers, known, matrix, np.zeros(size, int))] = -np.inf
        needed = min(log_weights.max(), log_sum(log_weights) + np.log(budget / size / count))
        if needed > log_ceiling + np.log(2):  # earlier draws had missed the heaviest
            kept, accepted, log_ceiling = [], 0, needed
        copies = (np.exp(log_weights - max(log_ceiling, _IMPOSSIBLE)) + rng.random(size)).astype(int)
        kept.append(matrix[np.arange(size).repeat(copies)])
        if (accepted := accepted + len(kept[-1])) >= count:
            return np.concatenate(kept)[rng.permutation(accepted)[:count]]
        size = int(np.clip(1.05 * (count - accepted) * size / max(len(kept[-1]), 1), _FIRST_DRAWS, CHUNK_DRAWS))
        matrix, logs = proposal.draws(size, rng, CHUNK_DRAWS)


def draws_for_each(layers: Layers, known: Known, owners: Ints, rng: np.random.Generator) -> Floats:
    """One draw for each of the ascending rows `owners`. Those of a row are picked among the same proposals."""
    found, waiting = np.empty((len(owners), len(layers.schema)), order="F"), np.arange(len(owners))
    each = int(np.bincount(owners).max(initial=1))
    effort = replace(_FOR_A_ROW, least=max(_FOR_A_ROW.least, 2 * each), most=max(_FOR_A_ROW.most, 2 * each))
    for _ in range((1 if is_rough() else _MOST_ATTEMPTS) * bool(len(owners))):
        rows, places = np.unique(owners[waiting], return_inverse=True)
        part, drawn = known.take(rows), np.empty((len(waiting), len(layers.schema)), order="F")
        # A row's picks fall in different strata of its proposals' weight, so that few are the same.
        counts, order = np.bincount(places), np.lexsort((rng.random(len(places)), places))
        shares = (np.argsort(order) - np.searchsorted(places, places) + rng.random(len(places))) / counts[places]
        for draws in enough_draws(Thrower(layers, part, np.ones(len(layers.schema), bool)), effort, rng=rng):
            log_weights = np.nan_to_num(draws.log_weights, neginf=_IMPOSSIBLE)
            own = np.flatnonzero(np.isin(places, draws.rows))
            among = np.searchsorted(draws.rows, places[own])
            drawn[own] = draws.matrix[among * log_weights.shape[1] + pick_by_row(log_weights.T, among, shares[own])]
        is_broken = mend(layers, part, drawn, places)
        found[waiting] = drawn
        if not len(waiting := waiting[is_broken]):
            break
    return found


def mend(layers: Layers, known: Known, matrix: Floats, owners: np.ndarray) -> Bools:
    """Draws only come near a formula whose result was given, so solve it for one of its free terms, in place.

    Returns the draws that still break one.
    """
    schema, evidence = layers.schema, known.evidence
    laws = [
        law
        for law in layers.explained
        if isinstance(law, ByRule) and isinstance(law.rule, Formula) and law.column in schema.numbers
    ]
    is_free = np.isnan(known.values)
    is_loose = {law: is_free[:, law.inputs(schema)].any(1) for law in laws}
    is_fixed = {
        law.column: (is_given(evidence, law.column) & ~is_free[:, law.column] & is_loose[law])[owners] for law in laws
    }
    if not any(flags.any() for flags in is_fixed.values()):
        return np.zeros(len(matrix), bool)
    is_free, before = is_free[owners], matrix.copy("F")
    for law in reversed(laws):
        waiting = is_fixed[law.column] & law.rule.breaks(schema, matrix)
        for j in (j for j in law.inputs(schema) if j in schema.numbers):
            own, column = np.flatnonzero(waiting & is_free[:, j]), schema.numbers[j]
            rows = Completions.of(schema, matrix[own])
            values = column.settle(law.solved(rows, j, rows.matrix[:, law.column]))
            is_out = (values < evidence.lower[owners[own], j]) | (values > evidence.upper[owners[own], j])
            is_out |= np.isnan(values) | column.is_point_mass(matrix[own, j])
            works = ~is_out & ~law.rule.breaks(schema, rows.with_column(j, values).matrix)
            own = own[works]
            matrix[own, j], waiting[own], is_free[own, j] = values[works], False, False
            if j in is_fixed:
                is_fixed[j][own] = True
    has_moved, is_broken = (matrix != before).any(1), np.zeros(len(matrix), bool)
    for law in (law for law in layers.explained if isinstance(law, ByRule)):
        breaks = law.rule.breaks(schema, matrix)
        own = np.flatnonzero(has_moved & breaks & is_free[:, law.column] & ~is_given(evidence, law.column)[owners])
        values = law.implied(Completions.of(schema, matrix[own]))
        matrix[own, law.column], breaks[own] = (
            np.where(np.isnan(values), matrix[own, law.column], values),
            np.isnan(values),
        )
        is_broken |= (
            breaks & ~law.rule.breaks(schema, known.values)[owners] & (has_moved | is_fixed.get(law.column, False))
        )
    for rule in (rule for rule in schema.rules if isinstance(rule, Order)):
        is_broken |= rule.breaks(schema, matrix) & ~rule.breaks(schema, before)
    return is_broken
