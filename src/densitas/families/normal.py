"""The normal family."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import special

from densitas.families.base import LOCATION, POSITIVE
from densitas.families.univariate import Univariate, mean_and_sd
from densitas.numerics.arrays import Floats
from densitas.numerics.special import LOG_ROOT_2PI, Real, Tails, both_tails, normal_quantile


@dataclass(frozen=True, eq=False, repr=False)
class Normal(Univariate):
    """The bell curve with a given mean and standard deviation."""

    mean: Real = 0.0
    sd: float = 1.0

    name = "normal"
    suits = "any sign"
    is_candidate = True
    conjugacies = {(): "MeanAndVariance", ("sd",): "MeanOnly", ("mean",): "VarianceOnly"}
    domains = {"mean": LOCATION, "sd": POSITIVE}
    is_solved = True

    def _log_pdf(self, x: Floats) -> Floats:
        return -0.5 * ((x - self.mean) / self.sd) ** 2 - (np.log(self.sd) + LOG_ROOT_2PI)

    def _log_tails(self, x: Floats) -> Tails:
        return both_tails(special.log_ndtr(-np.abs(x - self.mean) / self.sd), x < self.mean)

    def _quantile(self, below: Floats, above: Floats) -> Floats:
        return self.mean + self.sd * normal_quantile(below, above)

    def random(self, n: int, rng: np.random.Generator) -> Floats:
        return rng.normal(self.mean, self.sd, n)

    @classmethod
    def guess(cls, x: Floats, shares: Floats) -> Self:
        mean, sd = mean_and_sd(x, shares)
        return cls.stacked(mean=mean, sd=sd)

    def _mean_and_sd(self) -> tuple[float, float]:
        return float(self.mean), self.sd

    def _in_scipy(self, stats: Any) -> Any:
        return stats.norm(float(self.mean), self.sd)
