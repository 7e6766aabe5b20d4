"""One completion for each of some dice: from the core, and then through each explained column."""

import numpy as np

from densitas.core.dice import Dice
from densitas.core.law import wanted_columns
from densitas.models.explained.factor import Completions, Explained
from densitas.models.layered.layers import Known, Layers, is_given, needed, pending
from densitas.numerics.arrays import Bools, Floats


class Thrower:
    """Completes what is `known` as far as the factors and the `wanted` values need."""

    def __init__(self, layers: Layers, known: Known, wanted: Bools | None = None) -> None:
        self.layers, self.known, self.wanted = layers, known, wanted
        self._waiting = pending(layers, known.rows(layers), known.evidence)
        self._is_needed = np.asfortranarray(needed(layers, known.rows(layers), self._waiting, wanted))
        of_core = known.for_drawing.select(layers.core_columns), self._is_needed[:, layers.core_columns]
        self.core = layers.core.sampler(*of_core)

    def __call__(self, dice: Dice, each: int) -> tuple[Floats, Floats]:
        """The completions, and the (factor, draw) logs of the pending factors. A row gets `each` draws in all."""
        layers, waiting = self.layers, self._waiting
        rows = Completions(layers.schema, self.known.values.T.take(dice.rows, axis=1).T, dice.rows)
        self._draw_core(dice.part(0), rows.matrix)
        logs = np.zeros((len(waiting), len(dice)))
        for k, factor in enumerate(layers.factors):
            is_used = waiting[k] | self._is_needed[:, factor.column] if isinstance(factor, Explained) else waiting[k]
            if len(own := np.flatnonzero(is_used.take(dice.rows))):
                if isinstance(factor, Explained):
                    self._explain(k, factor, rows, dice.part(k + 1).take(own), each, logs[k])
                else:
                    logs[k, own] = factor.log_value(rows.read_by(factor, own), self.known.evidence)
        return rows.matrix, logs

    def _draw_core(self, dice: Dice, matrix: Floats) -> None:
        layers = self.layers
        self.core.fill(dice, [matrix[:, j] for j in layers.core_columns])
        for j in wanted_columns(self._is_needed):
            if j in layers.schema.numbers and j not in layers.law_of:
                own = dice.among(self._is_needed[:, j])
                matrix[:, j][own] = layers.schema.numbers[j].settle(matrix[:, j][own])

    def _explain(self, k: int, law: Explained, rows: Completions, dice: Dice, each: int, logs: Floats) -> None:
        """In the draws of `dice`, score an explained column where it is pending, and draw it where it is needed."""
        j, waiting, evidence = law.column, self._waiting[k], self.known.evidence
        laws, limits = law.given(rows.read_by(law, dice.places)), evidence.select([j])
        if (is_point := waiting & is_given(evidence, j) & ~np.isnan(self.known.values[:, j])).any():
            # The usual rate for a kernel's width: the error that it adds stays below that of the draws themselves.
            laws = laws.widened(dice.rows, is_point[dice.rows], 0.5 * each**-0.3)
        if len(part := np.flatnonzero(waiting.take(dice.rows))):
            logs[dice.places[part]] = (laws if len(part) == len(dice) else laws.take(part)).log_prob(
                limits, dice.rows[part]
            )
        if len(part := np.flatnonzero(self._is_needed[:, j].take(dice.rows))):
            drawn = (laws if len(part) == len(dice) else laws.take(part)).draw(limits, dice.take(part))
            rows.matrix[:, j][dice.places[part]] = drawn
