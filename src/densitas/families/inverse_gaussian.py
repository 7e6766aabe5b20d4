"""The inverse Gaussian family."""

import math
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from scipy import special

from densitas.families.base import POSITIVE
from densitas.families.univariate import Univariate
from densitas.numerics.arrays import Bools, Floats
from densitas.numerics.roots import first_past
from densitas.numerics.special import LOG_ROOT_2PI, Real, Tails, both_tails


@dataclass(frozen=True, eq=False, repr=False)
class InverseGaussian(Univariate):
    """The time that a drifting random walk takes to reach a level. Its variance is mean³ / shape."""

    mean: Real = field()
    shape: float = field()

    name = "inverse_gaussian"
    suits = "positive"
    domains = {"mean": POSITIVE, "shape": POSITIVE}
    values = (0.0, math.inf)
    is_solved = True

    def _log_pdf(self, x: Floats) -> Floats:
        return (
            0.5 * np.log(self.shape) - LOG_ROOT_2PI - 1.5 * np.log(x) - self.shape / (2 * x) * (x / self.mean - 1) ** 2
        )

    def _log_tails(self, x: Floats) -> Tails:
        root = np.sqrt(self.shape / (2 * x))
        near, far = root * (x / self.mean - 1), root * (x / self.mean + 1)
        # Both terms of the usual formula share the factor exp(-near²), which may underflow.
        terms = special.erfcx(np.abs(near)) + np.where(near < 0, 1, -1) * special.erfcx(far)
        return both_tails(np.log(terms / 2) - near**2, near < 0)

    def _quantile(self, below: Floats, above: Floats) -> Floats:
        is_low, under, over = below < above, np.log(below), np.log(above)

        def is_past(x: Floats) -> Bools:
            tails = self.log_tails(x)
            return np.where(is_low, tails[0] >= under, ~(tails[1] > over))

        return first_past(is_past, np.broadcast(below, self.mean, self.shape).shape)

    def random(self, n: int, rng: np.random.Generator) -> Floats:
        return rng.wald(self.mean, self.shape, n)

    @classmethod
    def guess(cls, x: Floats, shares: Floats) -> Self:
        mean = shares @ x
        return cls.stacked(mean=mean, shape=1 / (shares @ ((x / mean - 1) ** 2 / x)))

    def _in_scipy(self, stats: Any) -> Any:
        return stats.invgauss(self.mean / self.shape, scale=self.shape)
