"""The Weibull family."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import special

from densitas.families.base import POSITIVE
from densitas.families.univariate import Univariate, mean_and_sd
from densitas.numerics.arrays import Floats
from densitas.numerics.special import Tails, both_tails, log_share


@dataclass(frozen=True, eq=False, repr=False)
class Weibull(Univariate):
    """A lifetime that outlasts x with probability exp(-(x / scale)^shape)."""

    shape: float
    scale: float

    name = "weibull"
    suits = "positive"
    is_candidate = True
    domains = {"shape": POSITIVE, "scale": POSITIVE}
    values = (0.0, math.inf)

    def _log_pdf(self, x: Floats) -> Floats:
        logs = np.log(x / self.scale)
        rise = (self.shape - 1) * logs if x.all() else special.xlogy(self.shape - 1, x / self.scale)
        return rise - np.exp(self.shape * logs) + np.log(self.shape / self.scale)

    def _log_tails(self, x: Floats) -> Tails:
        return both_tails(-((x / self.scale) ** self.shape), is_lower=False)

    def _quantile(self, below: Floats, above: Floats) -> Floats:
        return self.scale * (-log_share(above, below)) ** (1 / self.shape)

    @classmethod
    def guess(cls, x: Floats, shares: Floats) -> Self:
        shape = 1.28 / mean_and_sd(np.log(x), shares)[1]
        return cls.stacked(shape=shape, scale=x[-1] * (shares @ (x / x[-1]) ** shape) ** (1 / shape))

    def _in_scipy(self, stats: Any) -> Any:
        return stats.weibull_min(self.shape, scale=self.scale)
