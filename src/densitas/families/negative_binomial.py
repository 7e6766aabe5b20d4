"""The negative binomial family."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from densitas.families.base import POSITIVE
from densitas.families.univariate import Counting, mean_and_sd
from densitas.numerics.arrays import Floats
from densitas.numerics.special import Real, Tails, beta_tails, log_beta_kernel


@dataclass(frozen=True, eq=False, repr=False)
class NegativeBinomial(Counting):
    """A Poisson count whose rate is itself gamma. Its variance is mean + mean² / size."""

    size: float
    mean: Real = field()

    name = "negative_binomial"
    suits = "counts"
    is_candidate = True
    domains = {"size": POSITIVE, "mean": POSITIVE}
    limit_advice = "If size grows, the counts vary no more than a Poisson's: fit 'poisson'. Or fix size."

    def _log_pdf(self, x: Floats) -> Floats:
        total = self.size + self.mean
        positive = log_beta_kernel(self.size, x, self.size / total, self.mean / total) - np.log(x)
        return np.where(x == 0, -self.size * np.log1p(self.mean / self.size), positive)

    def _log_tails(self, x: Floats) -> Tails:
        total = self.size + self.mean
        return beta_tails(self.size, x + 1, self.size / total, self.mean / total)

    def random(self, n: int, rng: np.random.Generator) -> Floats:
        return rng.poisson(rng.gamma(self.size, self.mean / self.size, n)).astype(float)

    @classmethod
    def guess(cls, x: Floats, shares: Floats) -> Self:
        mean, sd = mean_and_sd(x, shares)
        return cls.stacked(size=mean**2 / max(sd**2 - mean, 0.01 * mean), mean=mean)

    def _in_scipy(self, stats: Any) -> Any:
        return stats.nbinom(self.size, self.size / (self.size + self.mean))
