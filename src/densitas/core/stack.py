"""A weighted average of laws. It is a mixture, so its queries are as exact as its members'."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from densitas.core.dice import Dice
from densitas.core.law import Law, Profile, Sampled, Sampler
from densitas.core.tables import Tables, Wanted, blended
from densitas.core.validation import (
    Sizes,
    check_probabilities,
)
from densitas.numerics.arrays import Bools, Floats, log_sum
from densitas.numerics.search import pick_from, running_weights
from densitas.table.evidence import Evidence


@dataclass(frozen=True, eq=False)
class Stack(Sampled):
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
        return log_sum(np.array([member.log_prob(evidence) for member in self.members]) + self._log_weights)

    def sampler(self, evidence: Evidence, is_wanted: Bools) -> Sampler:
        members = [member.sampler(evidence, is_wanted) for member in self.members]
        of_rows = [np.zeros(len(evidence)) if evidence.is_blank else member.log_probs() for member in members]
        running, log_probs = running_weights(np.array(of_rows) + self._log_weights)

        def fill(dice: Dice, columns: Sequence[Floats]) -> None:
            chosen = pick_from(running, dice.rows, dice.uniform())
            for index, member in enumerate(members):
                if len(own := np.flatnonzero(chosen == index)):
                    member.fill(dice.part(index).take(own), columns)

        return Sampler(lambda: log_probs, fill)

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

    @property
    def _log_weights(self) -> Floats:
        return np.log(self.weights)[:, None]

    def validate(self, sizes: Sizes) -> None:
        check_probabilities(self.weights, len(self.members))
        for member in self.members:
            member.validate(sizes)
