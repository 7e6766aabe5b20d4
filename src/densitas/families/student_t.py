"""Student's t family."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import special

from densitas.families.base import LOCATION, POSITIVE
from densitas.families.univariate import Univariate, weighted_quantiles
from densitas.numerics.arrays import Floats
from densitas.numerics.special import Tails, beta_tails, both_tails, log_rising


@dataclass(frozen=True, eq=False, repr=False)
class StudentT(Univariate):
    """A bell whose tails fall as a power, the more slowly the fewer its degrees of freedom `df`."""

    df: float
    location: float = 0.0
    scale: float = 1.0

    name = "student_t"
    suits = "any sign"
    is_candidate = True
    domains = {"df": POSITIVE, "location": LOCATION, "scale": POSITIVE}
    limit_advice = "If df grows, the tails are no heavier than a normal's: fit 'normal'. Or fix df."

    def _log_pdf(self, x: Floats) -> Floats:
        width = self.scale * np.sqrt(self.df)
        peak = log_rising(self.df / 2, 0.5) - np.log(width * math.sqrt(math.pi))
        return peak - (self.df + 1) / 2 * np.log1p(((x - self.location) * (1 / width)) ** 2)

    def _log_tails(self, x: Floats) -> Tails:
        square = ((x - self.location) / self.scale) ** 2 / self.df
        outside = beta_tails(self.df / 2, 0.5, 1 / (1 + square), 1 / (1 + 1 / square))[0]
        return both_tails(outside - math.log(2), x < self.location)

    def _quantile(self, below: Floats, above: Floats) -> Floats:
        return self.location + self.scale * np.copysign(
            special.stdtrit(self.df, np.minimum(below, above)), below - above
        )

    def random(self, n: int, rng: np.random.Generator) -> Floats:
        return self.location + self.scale * rng.standard_t(self.df, n)

    @classmethod
    def guess(cls, x: Floats, shares: Floats) -> Self:
        low, middle, high = weighted_quantiles(x, shares, 0.25, 0.5, 0.75)
        return cls.stacked(df=5.0, location=middle, scale=(high - low) / 1.45)

    def _mean_and_sd(self) -> tuple[float, float]:
        sd = self.scale * math.sqrt(self.df / (self.df - 2)) if self.df > 2 else math.inf
        return (self.location, sd) if self.df > 1 else (math.nan, math.nan)

    def _in_scipy(self, stats: Any) -> Any:
        return stats.t(self.df, self.location, self.scale)
