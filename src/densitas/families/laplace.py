"""The Laplace family."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from densitas.families.base import LOCATION, POSITIVE
from densitas.families.univariate import Univariate
from densitas.numerics.arrays import Floats
from densitas.numerics.special import Tails, both_tails


@dataclass(frozen=True, eq=False, repr=False)
class Laplace(Univariate):
    """Two exponential tails, back to back."""

    location: float
    scale: float

    name = "laplace"
    suits = "any sign"
    is_candidate = True
    domains = {"location": LOCATION, "scale": POSITIVE}
    kinks = ("location",)
    is_solved = True

    def _log_pdf(self, x: Floats) -> Floats:
        return -np.abs(x - self.location) / self.scale - np.log(2 * self.scale)

    def _log_tails(self, x: Floats) -> Tails:
        return both_tails(-np.abs(x - self.location) / self.scale - math.log(2), x < self.location)

    def _quantile(self, below: Floats, above: Floats) -> Floats:
        return self.location + self.scale * np.copysign(np.log(2 * np.minimum(below, above)), below - above)

    @classmethod
    def guess(cls, x: Floats, shares: Floats) -> Self:
        order = np.argsort(x)
        median = x[order[np.searchsorted(shares[order].cumsum(), [0.5 - 1e-11, 0.5 + 1e-11])]].mean()
        return cls.stacked(location=median, scale=shares @ np.abs(x - median))

    def _in_scipy(self, stats: Any) -> Any:
        return stats.laplace(self.location, self.scale)
