"""The gamma family, and its reciprocal."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import special

from densitas.families.base import POSITIVE
from densitas.families.univariate import Univariate
from densitas.numerics.arrays import Floats
from densitas.numerics.special import Tails, gamma_quantile, gamma_tails, log_gamma_kernel


@dataclass(frozen=True, eq=False, repr=False)
class Gamma(Univariate):
    """Density in proportion to x^(shape - 1) exp(-rate x). The conjugate prior of a Poisson or exponential rate."""

    shape: float
    rate: float

    name = "gamma"
    suits = "positive"
    is_candidate = True
    domains = {"shape": POSITIVE, "rate": POSITIVE}
    values = (0.0, math.inf)
    is_solved = True

    def _log_pdf(self, x: Floats) -> Floats:
        logs = log_gamma_kernel(self.shape, self.rate * x) - np.log(x)
        return logs if x.all() else np.where(x == 0, special.xlogy(self.shape - 1, 0) + np.log(self.rate), logs)

    def _log_tails(self, x: Floats) -> Tails:
        return gamma_tails(self.shape, self.rate * x)

    def _quantile(self, below: Floats, above: Floats) -> Floats:
        return gamma_quantile(self.shape, below, above) / self.rate

    def random(self, n: int, rng: np.random.Generator) -> Floats:
        return rng.gamma(self.shape, 1 / self.rate, n)

    @classmethod
    def guess(cls, x: Floats, shares: Floats) -> Self:
        mean = shares @ x
        ratio = x / mean
        gap = shares @ (ratio - 1 - np.log(ratio))  # log(mean) - mean(log), as a sum of terms that are all positive
        shape = (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)
        for _ in range(5 if shape < 1e4 else 0):  # Minka's Newton steps; beyond, the line above is exact to 1e-9
            excess = np.log(shape) - special.digamma(shape) - gap
            shape = 1 / (1 / shape + excess / (shape - shape**2 * special.zeta(2, shape)))
        return cls.stacked(shape=shape, rate=shape / mean)

    def _in_scipy(self, stats: Any) -> Any:
        return stats.gamma(self.shape, scale=1 / self.rate)


@dataclass(frozen=True, eq=False, repr=False)
class InverseGamma(Univariate):
    """The reciprocal of a gamma number whose rate is `scale`. The conjugate prior of a normal variance."""

    shape: float
    scale: float

    name = "inverse_gamma"
    domains = {"shape": POSITIVE, "scale": POSITIVE}
    values = (0.0, math.inf)
    is_solved = True

    def _log_pdf(self, x: Floats) -> Floats:
        return log_gamma_kernel(self.shape, self.scale / x) - np.log(x)

    def _log_tails(self, x: Floats) -> Tails:
        return gamma_tails(self.shape, self.scale / x)[::-1]

    def _quantile(self, below: Floats, above: Floats) -> Floats:
        return self.scale / gamma_quantile(self.shape, above, below)

    @classmethod
    def guess(cls, x: Floats, shares: Floats) -> Self:
        reciprocal = Gamma.guess(1 / x, shares)
        return cls.stacked(shape=reciprocal.shape, scale=reciprocal.rate)

    def _in_scipy(self, stats: Any) -> Any:
        return stats.invgamma(self.shape, scale=self.scale)
