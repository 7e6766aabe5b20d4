"""The data's own distribution, with censored values given their due."""

from typing import NamedTuple

import numpy as np

from densitas.models.parametric.observations import Observations
from densitas.numerics.arrays import Floats

_MOST_STEPS = 2000
_SETTLED = 1e-8


class Empirical(NamedTuple):
    """Shares on ordered, disjoint places: a point, or the interval above `lower` up to `upper`, which may be open."""

    lower: Floats
    upper: Floats
    shares: Floats

    @classmethod
    def of(cls, data: Observations) -> Empirical:
        """The nonparametric maximum-likelihood estimate: Kaplan and Meier's if it applies, and else Turnbull's."""
        exact = data.lower == data.upper
        if (exact | np.isposinf(data.upper)).all():
            return kaplan_meier(data.lower, exact, data.weights)
        return _turnbull(data)

    @property
    def placed(self) -> Empirical:
        """Without the shares that censoring leaves somewhere in an open tail."""
        kept = np.isfinite(self.lower) & np.isfinite(self.upper)
        return Empirical(self.lower[kept], self.upper[kept], self.shares[kept])

    @property
    def middles(self) -> Floats:
        return (self.lower + self.upper) / 2

    def cdf(self, x: Floats) -> Floats:
        """The share at or below `x`. That of a closed interval is spread evenly over it."""
        passed = np.searchsorted(self.upper, x, side="right")
        lower, upper, share = (np.append(part, 0.0)[passed] for part in self)
        inside = (x > lower) & (x < upper) & np.isfinite(upper - lower)
        partial = np.divide(x - lower, upper - lower, out=np.zeros(len(x)), where=inside)
        return np.r_[0, self.shares.cumsum()][passed] + share * partial

    def quantile(self, shares: Floats) -> Floats:
        """NaN where censoring hides it."""
        through = self.shares.cumsum()
        at = np.minimum(np.searchsorted(through, shares), len(through) - 1)
        known = np.isfinite(self.upper[at] - self.lower[at])
        lower, upper = (np.where(known, end[at], np.nan) for end in (self.lower, self.upper))
        return upper - (upper - lower) * (through[at] - shares) / self.shares[at]


def kaplan_meier(times: Floats, ended: np.ndarray, weights: Floats) -> Empirical:
    times, places = np.unique(times, return_inverse=True)
    events, at_risk = np.bincount(places, weights * ended), np.bincount(places, weights)[::-1].cumsum()[::-1]
    hazards = np.divide(events, at_risk, out=np.zeros(len(times)), where=at_risk > 0)
    surviving = np.r_[1, np.cumprod(1 - hazards)]
    shares = np.r_[surviving[:-1] * hazards, surviving[-1]]
    kept = shares > 1e-15
    return Empirical(np.r_[times, times[-1]][kept], np.r_[times, np.inf][kept], shares[kept])


def _turnbull(data: Observations) -> Empirical:
    """EM over the innermost intervals, the only places where the estimate has any share."""
    lower, upper, weights = (np.concatenate(ends) for ends in zip(*(part[1:] for part in data.parts), strict=True))
    # At one place, an exact value opens first, then all that end there close, and then open intervals start.
    turn = np.r_[np.where(lower == upper, 0, 2), np.ones(len(upper), int)]
    ends = np.r_[lower, upper]
    order = np.lexsort((turn, ends))
    opens = turn[order] != 1
    innermost, position = np.flatnonzero(opens[:-1] & ~opens[1:]), np.argsort(order)
    first, last = np.searchsorted(innermost, position).reshape(2, -1)
    size = len(innermost)
    shares = np.full(size, 1 / size)
    for _ in range(_MOST_STEPS):
        through = np.r_[0, shares.cumsum()]
        pull = weights / data.total / np.maximum(through[last] - through[first], 1e-300)
        before = shares
        shares = shares * (np.bincount(first, pull, size + 1) - np.bincount(last, pull, size + 1)).cumsum()[:-1]
        if np.abs(shares - before).sum() < _SETTLED:
            break
    kept = shares > 1e-12
    return Empirical(ends[order][innermost][kept], ends[order][innermost + 1][kept], shares[kept])
