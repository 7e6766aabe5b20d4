"""Independent groups of columns."""

from dataclasses import dataclass

import numpy as np

from densitas.core.dice import Dice
from densitas.core.law import Law, ManyDraws, Profile
from densitas.core.validation import (
    Sizes,
    check_cover,
)
from densitas.numerics.arrays import Floats
from densitas.table.evidence import Evidence


@dataclass(frozen=True, eq=False)
class Product(ManyDraws):
    """Each of `factors` models its own tuple of `columns`, and together they cover every column once."""

    factors: tuple[Law, ...]
    columns: tuple[tuple[int, ...], ...]

    def log_prob(self, evidence: Evidence) -> Floats:
        return np.sum([law.log_prob(evidence.select(own)) for law, own in self._parts], axis=0)

    def draw_many(self, evidence: Evidence, dice: Dice) -> Floats:
        draws = np.empty((len(dice), evidence.lower.shape[1]), order="F")
        for index, (law, own) in enumerate(self._parts):
            draws[:, own] = law.draw_many(evidence.select(own), dice.part(index))
        return draws

    def profile(self, evidence: Evidence, column: int) -> Profile:
        others = np.zeros(len(evidence))
        for law, own in self._parts:
            if column in own:
                varying = law.profile(evidence.select(own), own.index(column))
            else:
                others += law.log_prob(evidence.select(own))
        return lambda rows, lower, upper: others[rows] + varying(rows, lower, upper)

    @property
    def _parts(self) -> list[tuple[Law, tuple[int, ...]]]:
        return list(zip(self.factors, self.columns, strict=True))

    def validate(self, sizes: Sizes) -> None:
        check_cover([j for columns in self.columns for j in columns], sizes)
        for factor, columns in zip(self.factors, self.columns, strict=True):
            factor.validate(tuple(sizes[j] for j in columns))
