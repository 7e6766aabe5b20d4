"""The exponential family of waiting times."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from densitas.families.base import POSITIVE
from densitas.families.univariate import Univariate
from densitas.numerics.arrays import Floats
from densitas.numerics.special import Tails, both_tails, log_share


@dataclass(frozen=True, eq=False, repr=False)
class Exponential(Univariate):
    """The wait for an event that comes at a constant `rate`."""

    rate: float

    name = "exponential"
    suits = "positive"
    is_candidate = True
    conjugacies = {(): "Waits"}  # a gamma on the rate
    domains = {"rate": POSITIVE}
    values = (0.0, math.inf)
    takes_ends = is_solved = True

    def _log_pdf(self, x: Floats) -> Floats:
        return np.log(self.rate) - self.rate * x

    def _log_tails(self, x: Floats) -> Tails:
        return both_tails(-self.rate * x, is_lower=False)

    def _quantile(self, below: Floats, above: Floats) -> Floats:
        return -log_share(above, below) / self.rate

    @classmethod
    def guess(cls, x: Floats, shares: Floats) -> Self:
        return cls.stacked(rate=1 / (shares @ x))

    def _in_scipy(self, stats: Any) -> Any:
        return stats.expon(scale=1 / self.rate)
