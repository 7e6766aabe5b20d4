"""The Poisson family."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from densitas.families.base import NON_NEGATIVE
from densitas.families.univariate import Counting
from densitas.numerics.arrays import Floats
from densitas.numerics.special import Tails, gamma_tails, log_gamma_kernel


@dataclass(frozen=True, eq=False, repr=False)
class Poisson(Counting):
    """The number of events that come independently, `rate` of them on average."""

    rate: float

    name = "poisson"
    suits = "counts"
    is_candidate = True
    conjugacies = {(): "Events"}  # a gamma on the rate
    domains = {"rate": NON_NEGATIVE}
    is_solved = True

    def _log_pdf(self, x: Floats) -> Floats:
        return np.where(x == 0, -self.rate, log_gamma_kernel(x, self.rate) - np.log(x))

    def _log_tails(self, x: Floats) -> Tails:
        return gamma_tails(x + 1, self.rate)[::-1]

    def random(self, n: int, rng: np.random.Generator) -> Floats:
        return rng.poisson(self.rate, n).astype(float)

    @classmethod
    def guess(cls, x: Floats, shares: Floats) -> Self:
        return cls.stacked(rate=shares @ x)

    def _in_scipy(self, stats: Any) -> Any:
        return stats.poisson(self.rate)
