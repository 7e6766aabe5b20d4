"""The logistic family, and the one whose logarithm is logistic."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from densitas.families.base import LOCATION, POSITIVE
from densitas.families.univariate import LogScaled, Univariate, weighted_quantiles
from densitas.numerics.arrays import Floats
from densitas.numerics.special import Tails, softplus


@dataclass(frozen=True, eq=False, repr=False)
class Logistic(Univariate):
    """A bell whose tails fall exponentially, and whose CDF is the logistic curve."""

    location: float
    scale: float

    name = "logistic"
    suits = "any sign"
    domains = {"location": LOCATION, "scale": POSITIVE}

    def _log_pdf(self, x: Floats) -> Floats:
        fall = -np.abs(x - self.location) / self.scale
        return fall - 2 * np.log1p(np.exp(fall)) - np.log(self.scale)

    def _log_tails(self, x: Floats) -> Tails:
        z = (x - self.location) / self.scale
        return -softplus(-z), -softplus(z)

    def _quantile(self, below: Floats, above: Floats) -> Floats:
        return self.location + self.scale * np.log(below / above)

    @classmethod
    def guess(cls, x: Floats, shares: Floats) -> Self:
        low, middle, high = weighted_quantiles(x, shares, 0.25, 0.5, 0.75)
        return cls.stacked(location=middle, scale=max((high - low) / 2.2, shares @ np.abs(x - middle) / 2))

    def _in_scipy(self, stats: Any) -> Any:
        return stats.logistic(self.location, self.scale)


@dataclass(frozen=True, eq=False, repr=False)
class LogLogistic(LogScaled):
    """A positive number with median `scale`, whose odds of being below x are (x / scale)^shape."""

    shape: float
    scale: float

    name = "loglogistic"
    suits = "positive"
    is_candidate = True
    domains = {"shape": POSITIVE, "scale": POSITIVE}

    @property
    def _of_log(self) -> Logistic:
        return Logistic.stacked(location=np.log(self.scale), scale=1 / self.shape)

    @classmethod
    def guess(cls, x: Floats, shares: Floats) -> Self:
        of_log = Logistic.guess(np.log(x), shares)
        return cls.stacked(shape=1 / of_log.scale, scale=np.exp(of_log.location))

    def _in_scipy(self, stats: Any) -> Any:
        return stats.fisk(self.shape, scale=self.scale)
