"""The families of maxima: Gumbel's, and the generalised extreme value family around it."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import special

from densitas.families.base import LOCATION, POSITIVE, TAIL_SHAPE
from densitas.families.univariate import Univariate, mean_and_sd, weighted_quantiles
from densitas.numerics.arrays import Floats
from densitas.numerics.special import Real, Tails, log1p_over, log_complement, log_share


@dataclass(frozen=True, eq=False, repr=False)
class Gumbel(Univariate):
    """The largest of many values whose tail falls exponentially."""

    location: float
    scale: float

    name = "gumbel"
    suits = "any sign"
    is_candidate = True
    domains = {"location": LOCATION, "scale": POSITIVE}

    def _log_pdf(self, x: Floats) -> Floats:
        fall = (self.location - x) / self.scale
        return fall - np.exp(fall) - np.log(self.scale)

    def _log_tails(self, x: Floats) -> Tails:
        return _tails_of_maximum((x - self.location) / self.scale)

    def _quantile(self, below: Floats, above: Floats) -> Floats:
        return self.location - self.scale * np.log(-log_share(below, above))

    @classmethod
    def guess(cls, x: Floats, shares: Floats) -> Self:
        scale = 0.78 * mean_and_sd(x, shares)[1]
        return cls.stacked(location=x[0] - scale * np.log(shares @ np.exp((x[0] - x) / scale)), scale=scale)

    def _in_scipy(self, stats: Any) -> Any:
        return stats.gumbel_r(self.location, self.scale)


@dataclass(frozen=True, eq=False, repr=False)
class GEV(Univariate):
    """The largest of many values. A `shape` above 0 is a heavy tail, 0 is Gumbel's, and below 0 there is a ceiling."""

    shape: float
    location: float
    scale: float

    name = "gev"
    suits = "any sign"
    domains = {"shape": TAIL_SHAPE, "location": LOCATION, "scale": POSITIVE}
    limit_advice = "The values pile up at one end. Fix shape, or choose another family."

    @property
    def support(self) -> tuple[Real, Real]:
        end = self.location - self.scale / np.where(self.shape == 0, 1, self.shape)
        return np.where(self.shape > 0, end, -np.inf), np.where(self.shape < 0, end, np.inf)

    def _as_gumbel(self, x: Floats) -> Floats:
        return log1p_over(self.shape, (x - self.location) * (1 / self.scale))

    def _log_pdf(self, x: Floats) -> Floats:
        fall = -self._as_gumbel(x)
        return (1 + self.shape) * fall - np.exp(fall) - np.log(self.scale)

    def _log_tails(self, x: Floats) -> Tails:
        return _tails_of_maximum(self._as_gumbel(x))

    def _quantile(self, below: Floats, above: Floats) -> Floats:
        return self.location - self.scale * special.boxcox(-log_share(below, above), -self.shape)

    @classmethod
    def guess(cls, x: Floats, shares: Floats) -> Self:
        # Three quantiles that are evenly spaced on Gumbel's scale give all three parameters.
        low, location, high = weighted_quantiles(x, shares, *np.exp(-np.exp([1.0, 0.0, -1.0])))
        shape = np.clip(np.log((high - location) / (location - low)), -0.7, 3)
        scale = (high - location) / special.exprel(shape)
        reach = shape * (location - (x[0] if shape > 0 else x[-1]))  # the scale at which a value falls off the end
        return cls.stacked(shape=shape, location=location, scale=max(scale, 1.05 * reach, (location - x[0]) / 8))

    def _in_scipy(self, stats: Any) -> Any:
        return stats.genextreme(-self.shape, self.location, self.scale)


def _tails_of_maximum(z: Floats) -> Tails:
    below = -np.exp(-z)
    return below, np.where(z > 40, -z, log_complement(below))
