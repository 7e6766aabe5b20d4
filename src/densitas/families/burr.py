"""The Burr (type XII) family."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from densitas.families.base import POSITIVE
from densitas.families.logistic import LogLogistic
from densitas.families.univariate import Univariate
from densitas.numerics.arrays import Floats
from densitas.numerics.special import Tails, both_tails, log_complement, log_share, softplus


@dataclass(frozen=True, eq=False, repr=False)
class Burr(Univariate):
    """A positive number that exceeds x with probability (1 + (x / scale)^c)^-k."""

    c: float
    k: float
    scale: float

    name = "burr"
    suits = "positive"
    domains = {"c": POSITIVE, "k": POSITIVE, "scale": POSITIVE}
    values = (0.0, math.inf)
    limit_advice = "Fit one of its limits: 'weibull' as k grows, 'pareto' as c does."

    def _log_pdf(self, x: Floats) -> Floats:
        logs = np.log(x)
        power = self.c * (logs - np.log(self.scale))
        rounding = np.log1p(np.exp(-np.abs(power)))
        return np.minimum(power, -self.k * power) - (self.k + 1) * rounding - logs + np.log(self.c * self.k)

    def _log_tails(self, x: Floats) -> Tails:
        return both_tails(-self.k * softplus(self.c * np.log(x / self.scale)), is_lower=False)

    def _quantile(self, below: Floats, above: Floats) -> Floats:
        growth = -log_share(above, below) / self.k
        return self.scale * np.exp((growth + log_complement(-growth)) / self.c)

    @classmethod
    def guess(cls, x: Floats, shares: Floats) -> Self:
        simpler = LogLogistic.guess(x, shares)
        return cls.stacked(c=simpler.shape, k=1.0, scale=simpler.scale)

    def _in_scipy(self, stats: Any) -> Any:
        return stats.burr12(self.c, self.k, scale=self.scale)
