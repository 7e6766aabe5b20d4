"""One completion for each of some dice: from the core, and then through each explained column."""

import numpy as np

from densitas.core.dice import Dice
from densitas.models.explained.factor import Completions, Explained, Weight
from densitas.models.layered.layers import Known, Layers, is_given, needed, pending
from densitas.numerics.arrays import Bools, Floats, Ints
from densitas.table.evidence import Evidence


def throw(
    layers: Layers, known: Known, dice: Dice, wanted: Bools | None = None, each: int = 0
) -> tuple[Floats, Floats]:
    """A completion for each of `dice`, as far as the factors and the `wanted` columns need one, and its logs.

    `each` is how many draws a row gets in all, if not just these.
    """
    evidence, waiting = known.evidence, pending(layers, known.rows(layers), known.evidence)
    is_needed = needed(layers, known.rows(layers), waiting, wanted)
    rows = Completions(layers.schema, known.values.T.take(dice.rows, axis=1).T, dice.rows)
    if len(own := np.flatnonzero(np.take(is_needed[:, layers.core_columns].any(1), dice.rows))):
        _draw_core(layers, known.for_drawing, dice.part(0).take(own), rows.matrix, own)
    logs = np.zeros((len(waiting), len(dice)))
    # The usual rate for a kernel's width: the error that it adds stays below that of the draws themselves.
    widening = 0.5 * (each or len(dice) / len(known)) ** -0.3
    for k, factor in enumerate(layers.factors):
        is_drawn = is_needed[:, factor.column] if isinstance(factor, Explained) else False
        if not len(own := np.flatnonzero((waiting[k] | is_drawn)[dice.rows])):
            continue
        if isinstance(factor, Weight):
            logs[k, own] = factor.log_weight(rows.take(own))
        elif isinstance(factor, Explained):
            j, owners = factor.column, dice.rows[own]
            laws, limits = factor.given(rows.take(own)), evidence.select([j])
            if (is_point := waiting[k] & is_given(evidence, j) & ~np.isnan(known.values[:, j])).any():
                laws = laws.widened(owners, is_point[owners], widening)
            if len(part := np.flatnonzero(waiting[k, owners])):
                logs[k, own[part]] = (laws if len(part) == len(own) else laws.take(part)).log_prob(limits, owners[part])
            if len(part := np.flatnonzero(is_needed[owners, j])):
                thrown = dice.part(k + 1).take(own[part])
                rows.matrix[own[part], j] = (laws if len(part) == len(own) else laws.take(part)).draw(limits, thrown)
    return rows.matrix, logs


def _draw_core(layers: Layers, evidence: Evidence, dice: Dice, matrix: Floats, places: Ints) -> None:
    rows, dice = dice.compact()
    draws = layers.core.draw_many(evidence.take(rows).select(layers.core_columns), dice)
    for drawn, j in zip(draws.T, layers.core_columns, strict=True):
        if len(free := np.flatnonzero(np.isnan(matrix[:, j][places]))):
            column = layers.schema.numbers.get(j)
            matrix[:, j][places[free]] = column.settle(drawn[free]) if column else drawn[free]
