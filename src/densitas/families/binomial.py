"""The families of successes in a fixed number of trials."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import special

from densitas.families.base import POSITIVE, SHARE, WHOLE
from densitas.families.univariate import Counting
from densitas.numerics.arrays import Floats
from densitas.numerics.special import Real, Tails, beta_tails, log_choose, log_rising
from densitas.table.evidence import Evidence


@dataclass(frozen=True, eq=False, repr=False)
class Binomial(Counting):
    """The number of successes in `trials` independent tries, each with probability `p`."""

    p: float
    trials: int

    name = "binomial"
    conjugacies = {(): "Successes"}  # a beta on p
    domains = {"p": SHARE, "trials": WHOLE}

    @property
    def support(self) -> tuple[Real, Real]:
        return 0.0, self.trials

    def _log_pdf(self, x: Floats) -> Floats:
        return log_choose(self.trials, x) + special.xlogy(x, self.p) + special.xlog1py(self.trials - x, -self.p)

    def _log_tails(self, x: Floats) -> Tails:
        return beta_tails(x + 1, self.trials - x, self.p, 1 - self.p)[::-1]

    def random(self, n: int, rng: np.random.Generator) -> Floats:
        return rng.binomial(self.trials, self.p, n).astype(float)

    @classmethod
    def guess(cls, x: Floats, shares: Floats) -> Self:
        return cls.stacked(p=0.5, trials=x.max())

    def _in_scipy(self, stats: Any) -> Any:
        return stats.binom(self.trials, self.p)


@dataclass(frozen=True, eq=False, repr=False)
class Bernoulli(Counting):
    """One try that succeeds (1) with probability `p`, and otherwise fails (0)."""

    p: float

    name = "bernoulli"
    conjugacies = {(): "Successes"}  # a beta on p
    domains = {"p": SHARE}
    values = (0.0, 1.0)
    is_solved = True

    def _log_pdf(self, x: Floats) -> Floats:
        return special.xlogy(x, self.p) + special.xlog1py(1 - x, -self.p)

    def _log_tails(self, x: Floats) -> Tails:
        return np.log1p(-self.p) + 0 * x, np.log(self.p) + 0 * x

    def log_prob(self, evidence: Evidence) -> Floats:
        return super().log_prob(_as_limits(evidence))

    def draw(self, evidence: Evidence, rng: np.random.Generator) -> Floats:
        return super().draw(_as_limits(evidence), rng)

    @classmethod
    def guess(cls, x: Floats, shares: Floats) -> Self:
        return cls.stacked(p=shares @ x)

    def _in_scipy(self, stats: Any) -> Any:
        return stats.bernoulli(self.p)


@dataclass(frozen=True, eq=False, repr=False)
class BetaBinomial(Counting):
    """The number of successes in `trials` tries that share a probability drawn from Beta(a, b)."""

    a: float
    b: float
    trials: int

    name = "beta_binomial"
    domains = {"a": POSITIVE, "b": POSITIVE, "trials": WHOLE}
    limit_advice = "The counts vary no more than a binomial's. Fit 'binomial'."

    @property
    def support(self) -> tuple[Real, Real]:
        return 0.0, self.trials

    def _log_pdf(self, x: Floats) -> Floats:
        ways = log_choose(self.trials, x) - log_rising(self.a + self.b, self.trials)
        return ways + log_rising(self.a, x) + log_rising(self.b, self.trials - x)

    def _log_tails(self, x: Floats) -> Tails:
        terms = self.varied(a=np.expand_dims(self.a, -1), b=np.expand_dims(self.b, -1))._log_pdf(
            np.arange(self.trials + 1.0)
        )
        below = np.logaddexp.accumulate(terms, -1)
        above = np.roll(np.logaddexp.accumulate(terms[..., ::-1], -1)[..., ::-1], -1, -1)
        members = np.arange(terms[..., 0].size).reshape(terms.shape[:-1])
        index = members * (self.trials + 1) + np.nan_to_num(x).astype(int)
        return np.minimum(below.flat[index], 0) + 0 * x, np.minimum(above.flat[index], 0) + 0 * x

    def random(self, n: int, rng: np.random.Generator) -> Floats:
        return rng.binomial(self.trials, rng.beta(self.a, self.b, n)).astype(float)

    @classmethod
    def guess(cls, x: Floats, shares: Floats) -> Self:
        return cls.stacked(a=1.0, b=1.0, trials=x.max())

    def _in_scipy(self, stats: Any) -> Any:
        return stats.betabinom(self.trials, self.a, self.b)


def _as_limits(evidence: Evidence) -> Evidence:
    """A set of the two labels, as the interval that holds their codes."""
    if not evidence.masks:
        return evidence
    mask = evidence.masks[0]
    return Evidence(np.where(mask[:, :1], -0.5, 0.5), np.where(mask[:, 1:], 1.5, 0.5))
