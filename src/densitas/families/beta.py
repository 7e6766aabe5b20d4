"""The beta family."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import special

from densitas.families.base import POSITIVE
from densitas.families.univariate import Univariate, mean_and_sd
from densitas.numerics.arrays import Floats
from densitas.numerics.special import NODE_WEIGHTS, NODES_ABOVE, NODES_BELOW, Real, Tails, beta_tails, log_beta_kernel


@dataclass(frozen=True, eq=False, repr=False)
class Beta(Univariate):
    """A share with density in proportion to x^(a - 1) (1 - x)^(b - 1). The conjugate prior of a probability."""

    a: float
    b: float

    name = "beta"
    suits = "proportions"
    is_candidate = True
    domains = {"a": POSITIVE, "b": POSITIVE}
    values = (0.0, 1.0)

    def _log_pdf(self, x: Floats) -> Floats:
        logs = log_beta_kernel(self.a, self.b, x, 1 - x) - np.log(x * (1 - x))
        if (ends := (x == 0) | (x == 1)).any():
            plain = special.xlogy(self.a - 1, x) + special.xlog1py(self.b - 1, -x) - special.betaln(self.a, self.b)
            return np.where(ends, plain, logs)
        return logs

    def _log_tails(self, x: Floats) -> Tails:
        return beta_tails(self.a, self.b, x, 1 - x)

    def _quantile(self, below: Floats, above: Floats) -> Floats:
        a, b, below, above = np.broadcast_arrays(self.a, self.b, below, above)
        far, points = above < 1e-4, np.empty(a.shape)
        points[~far] = special.betaincinv(a[~far], b[~far], below[~far])
        points[far] = special.betainccinv(a[far], b[far], above[far])
        if np.isnan(points).any():  # SciPy gives up in the farthest tails, where the CDF is a power
            from_zero, from_one = np.exp(_log_near_zero(a, b, below)), -np.expm1(_log_near_zero(b, a, above))
            return np.where(np.isnan(points), np.where(far, from_one, from_zero), points)
        return points

    def random(self, n: int, rng: np.random.Generator) -> Floats:
        return rng.beta(self.a, self.b, n)

    @np.errstate(all="ignore")
    def prob_greater(self, other: Beta) -> Any:
        """The probability that a draw from this distribution exceeds one from `other`."""
        # Floats are dense near 0 and not near 1, so high rates are compared by their complements.
        high = self.a + other.a > self.b + other.b
        first = np.where(high, other.b, self.a), np.where(high, other.a, self.b)
        second = np.where(high, self.b, other.a), np.where(high, self.a, other.b)
        # Over the quantiles of the narrower one, the other's CDF is smooth.
        spreads = [a * b / (a + b) ** 2 / (a + b + 1) for a, b in (first, second)]
        swap = spreads[0] > spreads[1]
        narrow, wide = (
            Beta.stacked(a=np.where(swap, one[0], two[0])[..., None], b=np.where(swap, one[1], two[1])[..., None])
            for one, two in ((second, first), (first, second))
        )
        under, over = wide.log_tails(narrow.point_at(NODES_BELOW, NODES_ABOVE))
        under, over = np.exp(under), np.exp(over)
        for one, two, nodes, near, far in (
            ((narrow.a, narrow.b), (wide.a, wide.b), NODES_BELOW, under, over),
            ((narrow.b, narrow.a), (wide.b, wide.a), NODES_ABOVE, over, under),
        ):  # a quantile may lie nearer to an end than a float can, but there both CDFs are powers
            log_x = _log_near_zero(*one, nodes)
            lost = log_x + np.log1p(one[1] + two[1]) < -25
            near[lost] = np.exp((two[0] * log_x - np.log(two[0]) - special.betaln(*two))[lost])
            far[lost] = 1 - near[lost]
        chance = np.minimum(np.where(swap[..., None], over, under) @ NODE_WEIGHTS, 1)
        return chance if chance.ndim else float(chance)

    @classmethod
    def guess(cls, x: Floats, shares: Floats) -> Self:
        mean, sd = mean_and_sd(x, shares)
        total = max(mean * (1 - mean) / sd**2 - 1, 0.05)
        return cls.stacked(a=mean * total, b=(1 - mean) * total)

    def _mean_and_sd(self) -> tuple[float, float]:
        total = self.a + self.b
        return self.a / total, math.sqrt(self.a * self.b / (total + 1)) / total

    def _in_scipy(self, stats: Any) -> Any:
        return stats.beta(self.a, self.b)


def _log_near_zero(a: Real, b: Real, share: Floats) -> Floats:
    """The log of a quantile that is very near 0."""
    return (np.log(share * a) + special.betaln(a, b)) / a
