"""The lognormal family."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from densitas.families.base import POSITIVE, REAL
from densitas.families.normal import Normal
from densitas.families.univariate import Univariate, mean_and_sd
from densitas.numerics.arrays import Floats
from densitas.numerics.special import (
    Tails,
)


@dataclass(frozen=True, eq=False, repr=False)
class LogNormal(Univariate):
    """A number whose logarithm is normal, with mean `mu` and standard deviation `sigma`."""

    mu: float
    sigma: float

    name = "lognormal"
    domains = {"mu": REAL, "sigma": POSITIVE}
    values = (0.0, math.inf)
    is_solved = True

    @property
    def _of_log(self) -> Normal:
        return Normal.stacked(mean=self.mu, sd=self.sigma)

    def _log_pdf(self, x: Floats) -> Floats:
        logs = np.log(x)
        return self._of_log._log_pdf(logs) - logs

    def _log_tails(self, x: Floats) -> Tails:
        return self._of_log._log_tails(np.log(x))

    def _quantile(self, below: Floats, above: Floats) -> Floats:
        return np.exp(self._of_log._quantile(below, above))

    @classmethod
    def guess(cls, x: Floats, shares: Floats) -> Self:
        mu, sigma = mean_and_sd(np.log(x), shares)
        return cls.stacked(mu=mu, sigma=sigma)

    def _in_scipy(self, stats: Any) -> Any:
        return stats.lognorm(self.sigma, scale=math.exp(self.mu))
