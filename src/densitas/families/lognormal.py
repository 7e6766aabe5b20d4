"""The lognormal family."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from densitas.families.base import POSITIVE, REAL
from densitas.families.normal import Normal
from densitas.families.univariate import LogScaled, mean_and_sd
from densitas.numerics.arrays import Floats


@dataclass(frozen=True, eq=False, repr=False)
class LogNormal(LogScaled):
    """A number whose logarithm is normal, with mean `mu` and standard deviation `sigma`."""

    mu: float
    sigma: float

    name = "lognormal"
    suits = "positive"
    is_candidate = True
    domains = {"mu": REAL, "sigma": POSITIVE}
    is_solved = True

    @property
    def _of_log(self) -> Normal:
        return Normal.stacked(mean=self.mu, sd=self.sigma)

    @classmethod
    def guess(cls, x: Floats, shares: Floats) -> Self:
        mu, sigma = mean_and_sd(np.log(x), shares)
        return cls.stacked(mu=mu, sigma=sigma)

    def _in_scipy(self, stats: Any) -> Any:
        return stats.lognorm(self.sigma, scale=math.exp(self.mu))
