"""A weighted average of laws. It is a mixture, so its queries are as exact as its members'."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from densitas.core.dice import Dice
from densitas.core.law import Law, ManyDraws, Profile
from densitas.core.tables import Tables, Wanted, blended
from densitas.core.validation import (
    Sizes,
    check_probabilities,
)
from densitas.numerics.arrays import Floats, log_sum
from densitas.numerics.search import pick_by_row
from densitas.table.evidence import Evidence


@dataclass(frozen=True, eq=False)
class Stack(ManyDraws):
    members: tuple[Law, ...]
    weights: Floats

    @classmethod
    def of(cls, weights: Sequence[float], members: Sequence[Law]) -> Law:
        return members[0] if len(members) == 1 else cls(tuple(members), np.array(weights))

    @classmethod
    def average(cls, members: Sequence[Law]) -> Law:
        return cls.of([1 / len(members)] * len(members), members)

    @property
    def is_estimated(self) -> bool:
        return any(member.is_estimated for member in self.members)

    def log_prob(self, evidence: Evidence) -> Floats:
        return log_sum(self._joint(evidence))

    def draw_many(self, evidence: Evidence, dice: Dice) -> Floats:
        is_blank = evidence.is_blank
        joint = self._log_weights.repeat(len(evidence), axis=1) if is_blank else self._joint(evidence)
        chosen = pick_by_row(joint, dice.rows, dice.uniform())
        draws = np.empty((len(dice), evidence.lower.shape[1]), order="F")
        for index, member in enumerate(self.members):
            if len(own := np.flatnonzero(chosen == index)):
                rows, thrown = dice.part(index).take(own).compact()
                draws[own] = member.draw_many(evidence.take(rows), thrown)
        return draws

    def profile(self, evidence: Evidence, column: int) -> Profile:
        profiles = [member.profile(evidence, column) for member in self.members]
        return lambda *limits: log_sum(np.array([profile(*limits) for profile in profiles]) + self._log_weights)

    def tabulate(self, evidence: Evidence, wanted: Wanted) -> Tables | None:
        found = [own for member in self.members if (own := member.tabulate(evidence, wanted))]
        if len(found) < len(self.members):
            return None
        return lambda column, grid: blended([tables(column, grid) for tables in found], self.weights)

    def weighted_draws(self) -> tuple[Floats, Floats] | None:
        found = [own for member in self.members if (own := member.weighted_draws())]
        if len(found) < len(self.members):
            return None
        weights = [share * own for share, (_, own) in zip(self.weights, found, strict=True)]
        return np.concatenate([matrix for matrix, _ in found]), np.concatenate(weights)

    def _joint(self, evidence: Evidence) -> Floats:
        return np.array([member.log_prob(evidence) for member in self.members]) + self._log_weights

    @property
    def _log_weights(self) -> Floats:
        return np.log(self.weights)[:, None]

    def validate(self, sizes: Sizes) -> None:
        check_probabilities(self.weights, len(self.members))
        for member in self.members:
            member.validate(sizes)
