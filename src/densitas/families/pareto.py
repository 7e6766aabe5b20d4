"""The power-law families: Pareto's own, Lomax's, and the generalised one."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import special

from densitas.families.base import POSITIVE, TAIL_SHAPE
from densitas.families.univariate import Univariate, weighted_quantiles
from densitas.numerics.arrays import Floats
from densitas.numerics.special import Real, Tails, both_tails, log1p_over, log_share


@dataclass(frozen=True, eq=False, repr=False)
class Pareto(Univariate):
    """A number of at least `scale` that exceeds x with probability (x / scale)^-shape: Pareto's type I."""

    shape: float
    scale: float

    name = "pareto"
    suits = "above a threshold"
    domains = {"shape": POSITIVE, "scale": POSITIVE}
    values = (0.0, math.inf)
    edges = {"scale": -1}
    is_solved = True

    @property
    def support(self) -> tuple[Real, Real]:
        return self.scale, math.inf

    def _log_pdf(self, x: Floats) -> Floats:
        return np.log(self.shape / self.scale) - (self.shape + 1) * np.log(x / self.scale)

    def _log_tails(self, x: Floats) -> Tails:
        return both_tails(-self.shape * np.log(x / self.scale), is_lower=False)

    def _quantile(self, below: Floats, above: Floats) -> Floats:
        return self.scale * np.exp(-log_share(above, below) / self.shape)

    @classmethod
    def guess(cls, x: Floats, shares: Floats) -> Self:
        return cls.stacked(shape=1 / (shares @ np.log(x / x.min())), scale=x.min())

    def _in_scipy(self, stats: Any) -> Any:
        return stats.pareto(self.shape, scale=self.scale)


@dataclass(frozen=True, eq=False, repr=False)
class Lomax(Univariate):
    """A number from 0 up that exceeds x with probability (1 + x / scale)^-shape: Pareto's type II."""

    shape: float
    scale: float

    name = "lomax"
    domains = {"shape": POSITIVE, "scale": POSITIVE}
    values = (0.0, math.inf)
    takes_ends = True
    limit_advice = "The tail is no heavier than an exponential's. Fit 'exponential' or 'generalized_pareto'."

    def _log_pdf(self, x: Floats) -> Floats:
        return np.log(self.shape / self.scale) - (self.shape + 1) * np.log1p(x / self.scale)

    def _log_tails(self, x: Floats) -> Tails:
        return both_tails(-self.shape * np.log1p(x / self.scale), is_lower=False)

    def _quantile(self, below: Floats, above: Floats) -> Floats:
        return self.scale * np.expm1(-log_share(above, below) / self.shape)

    @classmethod
    def guess(cls, x: Floats, shares: Floats) -> Self:
        return cls.stacked(shape=2.0, scale=weighted_quantiles(x, shares, 0.75)[0])

    def _in_scipy(self, stats: Any) -> Any:
        return stats.lomax(self.shape, scale=self.scale)


@dataclass(frozen=True, eq=False, repr=False)
class GeneralizedPareto(Univariate):
    """The excess over a high threshold. A `shape` above 0 is a heavy tail, and below 0 there is a ceiling."""

    shape: float
    scale: float

    name = "generalized_pareto"
    suits = "positive"
    domains = {"shape": TAIL_SHAPE, "scale": POSITIVE}
    values = (0.0, math.inf)
    takes_ends = True
    limit_advice = "The values do not thin out towards the largest. Fix shape, or choose another family."

    @property
    def support(self) -> tuple[Real, Real]:
        return 0.0, np.where(self.shape < 0, -self.scale / np.where(self.shape < 0, self.shape, 1), np.inf)

    def _log_pdf(self, x: Floats) -> Floats:
        return -(1 + self.shape) * log1p_over(self.shape, x / self.scale) - np.log(self.scale)

    def _log_tails(self, x: Floats) -> Tails:
        return both_tails(-log1p_over(self.shape, x / self.scale), is_lower=False)

    def _quantile(self, below: Floats, above: Floats) -> Floats:
        return self.scale * special.boxcox(np.exp(-log_share(above, below)), self.shape)

    @classmethod
    def guess(cls, x: Floats, shares: Floats) -> Self:
        return cls.stacked(shape=0.1, scale=weighted_quantiles(x, shares, 0.63)[0])

    def _in_scipy(self, stats: Any) -> Any:
        return stats.genpareto(self.shape, scale=self.scale)
