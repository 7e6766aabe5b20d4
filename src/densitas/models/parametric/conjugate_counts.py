"""The conjugate families whose statistics are totals: outcomes under a Beta or Dirichlet, and rates under a Gamma."""

from abc import abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.special import gammaln, xlogy

from densitas.errors import DensitasError
from densitas.families.beta import Beta
from densitas.families.binomial import BetaBinomial
from densitas.families.categorical import Dirichlet
from densitas.families.gamma import Gamma
from densitas.families.multinomial import DirichletMultinomial
from densitas.families.negative_binomial import NegativeBinomial
from densitas.families.pareto import Lomax
from densitas.models.parametric.conjugate import Conjugacy, QuantileFunction
from densitas.numerics.arrays import Floats, Ints
from densitas.numerics.special import log_choose, log_rising

_JEFFREYS = 0.5


class Totals(NamedTuple):
    """Weighted sums along the last axis."""

    sums: Floats

    def merge(self, other: Totals) -> Totals:
        return Totals(self.sums + other.sums)


class Summed(Conjugacy):
    @abstractmethod
    def _terms(self, rows: Floats) -> list[Floats]:
        """What each row adds to each total."""

    def summarise(self, rows: Floats, weights: Floats) -> Totals:
        return Totals(np.array([weights @ term for term in self._terms(rows)]))

    def _by_fold(self, rows: Floats, weights: Floats, folds: Ints) -> Floats:
        return np.column_stack([np.bincount(folds, weights * term) for term in self._terms(rows)])

    def other_folds(self, rows: Floats, weights: Floats, folds: Ints) -> Totals:
        own = self._by_fold(rows, weights, folds)
        others = np.zeros(own.shape)
        others[1:] += own[:-1].cumsum(0)
        others[:-1] += own[:0:-1].cumsum(0)[::-1]
        return Totals(others)


class Outcomes(Summed):
    """Multinomial rows of counts. The default prior adds one to each count, so that its mode always exists."""

    priors: ClassVar[tuple[Any, ...]] = (Dirichlet,)
    example = "Dirichlet([1, 1, 1])"

    def _terms(self, rows: Floats) -> list[Floats]:
        return list(rows.T)

    def _counts(self, prior: Any) -> Floats:
        return prior.concentration

    def _belief(self, counts: Floats) -> Any:
        return Dirichlet.stacked(concentration=counts)

    def _with(self, shares: Floats) -> Any:
        return self.member(probabilities=shares)

    def _shares(self, member: Any) -> Floats:
        return member.probabilities

    def log_base(self, rows: Floats, weights: Floats) -> float:
        return float(weights @ (_log_factorial(rows.sum(1)) - _log_factorial(rows).sum(1)))

    def ml(self, statistics: Totals) -> Any:
        self.require(statistics.sums.any(-1), "Column {} counts no trials", "Add some, or give a prior")
        return self._with(_normalised(statistics.sums))

    def log_likelihood(self, member: Any, statistics: Totals) -> float:
        return xlogy(statistics.sums, self._shares(member)).sum()

    def errors(self, member: Any, statistics: Totals) -> dict[str, Any]:
        name, shares = next(iter(member.params.items()))
        return {name: np.sqrt(shares * (1 - shares) / statistics.sums.sum())}

    def default_prior(self, statistics: Totals) -> Any:
        return self._belief(np.ones(statistics.sums.shape[-1]))

    def update(self, prior: Any, statistics: Totals) -> Any:
        counts, outcomes = self._counts(prior), statistics.sums.shape[-1]
        if len(counts) not in (1, outcomes):
            raise DensitasError(
                f"The prior has {len(counts)} entries, but the data have {outcomes} outcomes. "
                "Give it one for each, or list every outcome in labels."
            )
        return self._belief(counts + statistics.sums)

    def reference(self, statistics: Totals) -> Any:
        return self._belief(statistics.sums + 1 / len(statistics.sums))

    def log_evidence(self, prior: Any, posterior: Any, statistics: Totals) -> float:
        counts = np.broadcast_to(self._counts(prior), statistics.sums.shape)
        return float(log_rising(counts, statistics.sums).sum() - log_rising(counts.sum(), statistics.sums.sum()))

    def mode(self, posterior: Any) -> Any:
        counts = self._counts(posterior)
        # A count below 1 makes the density infinite where its share is 0. That is one point only at a corner.
        unbounded = counts.min(-1, keepdims=True) < 1
        heights = np.where(unbounded, counts >= 1, counts - 1)
        is_single = np.where(unbounded[..., 0], heights.sum(-1) == 1, heights.any(-1))
        self.require(is_single, "The posterior has no single mode", "Use method='mean' or 'bayes', or a prior above 1")
        return self._with(_normalised(heights))

    def mean(self, posterior: Any) -> Any:
        return self._with(_normalised(self._counts(posterior)))

    def predictive(self, posterior: Any) -> Any:
        return DirichletMultinomial.stacked(concentration=posterior.concentration, **self.fixed)

    def marginals(self, posterior: Any) -> dict[str, QuantileFunction]:
        return {"probabilities": posterior.shares.point_at}

    def size(self, member: Any) -> int:
        return len(self._shares(member)) - 1

    def score(self, members: Any, rows: Floats, folds: Ints) -> Floats:
        masses = members.masses[folds]
        return members.log_weight(masses, rows).sum(1) - members.log_weight(masses.sum(1), rows.sum(1))


class Choices(Outcomes):
    """Categorical rows, each the code of one of the fixed `labels`."""

    def summarise(self, rows: Floats, weights: Floats) -> Totals:
        return Totals(np.bincount(rows[:, 0].astype(int), weights, len(self.fixed["labels"])).astype(float))

    def _by_fold(self, rows: Floats, weights: Floats, folds: Ints) -> Floats:
        size = len(self.fixed["labels"])
        cells = np.bincount(folds * size + rows[:, 0].astype(int), weights, (folds.max() + 1) * size)
        return cells.reshape(-1, size).astype(float)

    def log_base(self, rows: Floats, weights: Floats) -> float:
        return 0.0

    def predictive(self, posterior: Any) -> Any:
        return self.mean(posterior)

    def score(self, members: Any, rows: Floats, folds: Ints) -> Floats:
        return np.log(members.probabilities[folds, rows[:, 0].astype(int)])


class Successes(Outcomes):
    """Bernoulli or binomial rows."""

    priors = (Beta,)
    example = "Beta(1, 1)"

    def _terms(self, rows: Floats) -> list[Floats]:
        return [rows[:, 0], self.fixed.get("trials", 1) - rows[:, 0]]

    def _counts(self, prior: Any) -> Floats:
        return np.stack([prior.a, prior.b], -1)

    def _belief(self, counts: Floats) -> Any:
        return Beta.stacked(a=counts[..., 0], b=counts[..., 1])

    def _with(self, shares: Floats) -> Any:
        return self.member(p=shares[..., 0])

    def _shares(self, member: Any) -> Floats:
        return np.array([member.p, 1 - member.p])

    def log_base(self, rows: Floats, weights: Floats) -> float:
        return float(weights @ log_choose(self.fixed["trials"], rows[:, 0])) if self.fixed else 0.0

    def predictive(self, posterior: Any) -> Any:
        return BetaBinomial.stacked(a=posterior.a, b=posterior.b, **self.fixed) if self.fixed else self.mean(posterior)

    def marginals(self, posterior: Any) -> dict[str, QuantileFunction]:
        return {"p": posterior.point_at}

    def score(self, members: Any, rows: Floats, folds: Ints) -> Floats:
        return Conjugacy.score(self, members, rows, folds)


class Events(Summed):
    """Poisson rows, with their exposure in a second column unless it is 1. The totals are those two."""

    priors = (Gamma,)
    example = "Gamma(shape=2, rate=1)"

    def _terms(self, rows: Floats) -> list[Floats]:
        return [rows[:, 0], rows[:, 1] if rows.shape[1] > 1 else np.ones(len(rows))]

    def log_base(self, rows: Floats, weights: Floats) -> float:
        return float(weights @ (xlogy(*self._terms(rows)) - _log_factorial(rows[:, 0])))

    def ml(self, statistics: Totals) -> Any:
        return self.member(rate=statistics.sums[..., 0] / statistics.sums[..., 1])

    def log_likelihood(self, member: Any, statistics: Totals) -> float:
        return xlogy(statistics.sums[0], member.rate) - member.rate * statistics.sums[1]

    def errors(self, member: Any, statistics: Totals) -> dict[str, Any]:
        return {"rate": np.sqrt(statistics.sums[0]) / statistics.sums[1]}

    def default_prior(self, statistics: Totals) -> Any:
        """Half an event, at about the data's own rate."""
        events, exposure = statistics.sums.T
        self.require(exposure > 0, "Column {} is constant at 0, which gives a prior no scale", "Give a prior")
        return Gamma.stacked(shape=_JEFFREYS, rate=_JEFFREYS * exposure / (events + _JEFFREYS))

    def update(self, prior: Any, statistics: Totals) -> Any:
        return Gamma.stacked(shape=prior.shape + statistics.sums[..., 0], rate=prior.rate + statistics.sums[..., 1])

    def reference(self, statistics: Totals) -> Any:
        return Gamma.stacked(shape=statistics.sums[0] + _JEFFREYS, rate=statistics.sums[1])

    def log_evidence(self, prior: Any, posterior: Any, statistics: Totals) -> float:
        events, exposure = statistics.sums
        return (
            log_rising(prior.shape, events)
            - prior.shape * np.log1p(exposure / prior.rate)
            - events * np.log(posterior.rate)
        )

    def mode(self, posterior: Any) -> Any:
        return self.member(rate=np.maximum(posterior.shape - 1, 0) / posterior.rate)

    def mean(self, posterior: Any) -> Any:
        return self.member(rate=posterior.shape / posterior.rate)

    def predictive(self, posterior: Any) -> Any:
        return NegativeBinomial.stacked(size=posterior.shape, mean=posterior.shape / posterior.rate)

    def marginals(self, posterior: Any) -> dict[str, QuantileFunction]:
        return {"rate": posterior.point_at}


class Waits(Events):
    """Exponential rows. A second column, if there is one, is 0 where the wait was cut short."""

    def _terms(self, rows: Floats) -> list[Floats]:
        return [rows[:, 1] if rows.shape[1] > 1 else np.ones(len(rows)), rows[:, 0]]

    def log_base(self, rows: Floats, weights: Floats) -> float:
        return 0.0

    def ml(self, statistics: Totals) -> Any:
        reason = (
            "The likelihood of exponential has no maximum for column {}: every value is 0, or every one is censored"
        )
        self.require(statistics.sums > 0, reason, "Add other values, or give a prior")
        return super().ml(statistics)

    def reference(self, statistics: Totals) -> Any:
        return Gamma.stacked(shape=statistics.sums[0], rate=statistics.sums[1])

    def mode(self, posterior: Any) -> Any:
        self.require(posterior.shape > 1, "The posterior's mode is a rate of 0", "Use method='mean' or 'bayes'")
        return super().mode(posterior)

    def predictive(self, posterior: Any) -> Any:
        return Lomax.stacked(shape=posterior.shape, scale=posterior.rate)


def _normalised(counts: Floats) -> Floats:
    return counts / counts.sum(-1, keepdims=True)


def _log_factorial(counts: Floats) -> Floats:
    most = counts.max(initial=0)
    return gammaln(np.arange(1, most + 2))[counts.astype(int)] if most < counts.size else gammaln(counts + 1)
