"""The rows behind a model, and how uncertain they leave its answers."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from scipy.special import stdtrit

from densitas.numerics.arrays import Floats

_BORROWED_ROWS = 3.0  # what the other groups are worth to a small one
_UNSEEN_A_CONDITION = 0.025  # sds. Calibration covers pairs, so each further condition may hide an effect this large


@dataclass(frozen=True, eq=False)
class Basis:
    """There were `rows`, which are worth `effective` independent ones, and `conditions` narrow them.

    Attributes
    ----------
    recorded, label_shares
        By column, where known: the share of the rows that hold it, and of those the share with each label.
    """

    rows: float
    effective: float
    conditions: int = 0
    recorded: Mapping[str, float] = field(default_factory=dict)
    label_shares: Mapping[str, Floats] = field(default_factory=dict)

    def narrowed(self, probability: float, conditions: int) -> Basis:
        rows, effective = self.rows * probability, self.effective * probability
        return Basis(rows, effective, self.conditions + conditions, self.recorded)

    def reach(self, shares: Floats, conditions: int, draws: Floats | float, level: float) -> Floats:
        """Half of the interval of a mean, in sds, in groups that are these `shares` of the rows and so many `draws`."""
        rows = self.effective * shares + _BORROWED_ROWS
        unseen = _UNSEEN_A_CONDITION * min(self.conditions + conditions, 3)
        return np.asarray(stdtrit(rows + 10, (1 + level) / 2) * np.sqrt(1 / rows + 1 / draws + unseen**2))
