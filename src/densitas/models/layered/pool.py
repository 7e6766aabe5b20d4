"""A fixed set of weighted draws from the whole model, which answers common events by counting."""

from dataclasses import dataclass

import numpy as np

from densitas.models.layered.draws import many_draws
from densitas.models.layered.focus import Proposal
from densitas.models.layered.layers import Known, Layers, is_given
from densitas.numerics.arrays import Floats, Ints
from densitas.table.evidence import Evidence
from densitas.table.schema import Schema

MOST_POOLED = 2**19
_USUAL_POOLED, _LEAST_POOLED = 2**18, 2**14
_MOST_VALUES = 12_000_000
_LEAST_EFFECTIVE = 10_000  # draws in an event, for a relative error of 0.01


def pool_size(schema: Schema, wanted: int = _USUAL_POOLED) -> int:
    """A wide table gets fewer draws, for the sake of memory."""
    return min(wanted, max(_MOST_VALUES // len(schema), _LEAST_POOLED))


@dataclass(frozen=True, eq=False)
class Pool:
    """The `weights` are the factors' product, before any normalising."""

    matrix: Floats
    weights: Floats

    @classmethod
    def of(cls, layers: Layers, count: int) -> Pool:
        width = len(layers.schema)
        known = Known.of(layers, Evidence.nothing(1, width))
        matrix, logs = many_draws(Proposal(layers, known, np.ones(width, bool)), count, 0)
        return cls(matrix, np.exp(logs.sum(0)))

    def within(self, event: Evidence) -> Ints | None:
        """The draws in which one row of evidence holds, or None if they are too few to count on."""
        rows = None
        for j in range(self.matrix.shape[1]):
            if is_given(event, j)[0]:
                values = self.matrix[:, j] if rows is None else self.matrix[:, j][rows]
                if j in event.masks:
                    holds = event.masks[j][0][values.astype(np.intp)]
                else:
                    holds = (values >= event.lower[0, j]) & (values <= event.upper[0, j])
                rows = np.flatnonzero(holds) if rows is None else rows[holds]
        rows = np.arange(len(self.weights)) if rows is None else rows
        weights = self.weights[rows]
        is_enough = len(rows) == len(self.weights) or weights.sum() ** 2 > _LEAST_EFFECTIVE * (weights @ weights)
        return rows if is_enough else None
