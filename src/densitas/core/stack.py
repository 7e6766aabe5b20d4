"""A weighted average of laws. It is a mixture, so its queries are as exact as its members'."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from densitas.core.checks import (
    Sizes,
    check_probabilities,
)
from densitas.core.law import Law, Profile
from densitas.numerics.arrays import Floats, log_sum, pick
from densitas.numerics.search import draw_by_log_weight
from densitas.table.evidence import Evidence


@dataclass(frozen=True, eq=False)
class Stack(Law):
    members: tuple[Law, ...]
    weights: Floats

    @classmethod
    def of(cls, weights: Sequence[float], members: Sequence[Law]) -> Law:
        return members[0] if len(members) == 1 else cls(tuple(members), np.array(weights))

    @classmethod
    def average(cls, members: Sequence[Law]) -> Law:
        return cls.of([1 / len(members)] * len(members), members)

    def log_prob(self, evidence: Evidence) -> Floats:
        return log_sum(self._joint(evidence))

    def draw(self, evidence: Evidence, rng: np.random.Generator) -> Floats:
        if evidence.is_repeated:
            joint = (self._log_weights if evidence.is_blank else self._joint(evidence.take(slice(1))))[:, 0]
            chosen = draw_by_log_weight(joint, len(evidence), rng)
        else:
            chosen = pick(self._joint(evidence), rng)
        draws = np.empty(evidence.lower.shape, order="F")
        for index, member in enumerate(self.members):
            if len(rows := np.flatnonzero(chosen == index)):
                draws[rows] = member.draw(evidence.take(rows), rng)
        return draws

    def profile(self, evidence: Evidence, column: int) -> Profile:
        profiles = [member.profile(evidence, column) for member in self.members]
        return lambda *limits: log_sum(np.array([profile(*limits) for profile in profiles]) + self._log_weights)

    def _joint(self, evidence: Evidence) -> Floats:
        return np.array([member.log_prob(evidence) for member in self.members]) + self._log_weights

    @property
    def _log_weights(self) -> Floats:
        return np.log(self.weights)[:, None]

    def validate(self, sizes: Sizes) -> None:
        check_probabilities(self.weights, len(self.members))
        for member in self.members:
            member.validate(sizes)
