"""A weighted sum of kernel mixtures over the same columns."""

from dataclasses import dataclass

import numpy as np

from densitas.distributions.law import Law, Profile
from densitas.numerics.arrays import Floats, log_sum, pick
from densitas.table.evidence import Evidence


@dataclass(frozen=True, eq=False)
class KernelBlend(Law):
    """Each of `parts` has its own bandwidths and kernel, and `shares` sum to 1."""

    parts: tuple[Law, ...]
    shares: Floats

    def log_prob(self, evidence: Evidence) -> Floats:
        return log_sum(self._joint([part.log_prob(evidence) for part in self.parts]))

    def draw(self, evidence: Evidence, rng: np.random.Generator) -> Floats:
        telling = evidence.take(slice(1)) if evidence.is_repeated else evidence
        joint = self._joint([part.log_prob(telling) for part in self.parts])
        chosen = pick(np.broadcast_to(np.maximum(joint, -1e300), (len(joint), len(evidence))), rng)
        draws = np.empty(evidence.lower.shape, order="F")
        for index in np.unique(chosen):
            draws[chosen == index] = self.parts[index].draw(evidence.take(chosen == index), rng)
        return draws

    def profile(self, evidence: Evidence, column: int) -> Profile:
        profiles = [part.profile(evidence, column) for part in self.parts]
        return lambda rows, lower, upper: log_sum(self._joint([profile(rows, lower, upper) for profile in profiles]))

    def _joint(self, log_probs: list[Floats]) -> Floats:
        return np.array(log_probs) + np.log(self.shares)[:, None]
