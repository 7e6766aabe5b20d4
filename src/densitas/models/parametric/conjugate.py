"""Conjugate families: data become statistics, and statistics become an estimate or a posterior.

Statistics and the members made from them may be stacked along a leading axis, one entry for each fold.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from densitas.errors import DensitasError
from densitas.families.base import Family
from densitas.families.univariate import Univariate
from densitas.models.parametric.estimate import Estimate, NoEstimate, even_shares, tail_of
from densitas.numerics.arrays import Floats, Ints
from densitas.numerics.special import Real, quantile_moments

METHODS = ("ml", "map", "mean", "bayes")
type Statistics = Any
"""Anything with `merge`."""
type QuantileFunction = Callable[[Real, Real], Floats]


class Conjugacy(ABC):
    """One family's statistics and its prior. Rows come as a matrix."""

    priors: ClassVar[tuple[type[Family], ...]]
    example: ClassVar[str]

    def __init__(self, family: Any, fixed: Mapping[str, Any], name: str = "x0") -> None:
        self.family, self.fixed, self.name = family, dict(fixed), name

    @abstractmethod
    def summarise(self, rows: Floats, weights: Floats) -> Statistics: ...

    @abstractmethod
    def other_folds(self, rows: Floats, weights: Floats, folds: Ints) -> Statistics:
        """For each fold, the statistics of the rows outside it."""

    def log_base(self, rows: Floats, weights: Floats) -> float:
        """The part of the log-likelihood that no parameter touches, and that the statistics leave out."""
        return 0.0

    @abstractmethod
    def ml(self, statistics: Statistics) -> Any: ...

    @abstractmethod
    def log_likelihood(self, member: Any, statistics: Statistics) -> float: ...

    @abstractmethod
    def errors(self, member: Any, statistics: Statistics) -> dict[str, Any]:
        """The standard errors of the maximum-likelihood estimate."""

    @abstractmethod
    def default_prior(self, statistics: Statistics) -> Any: ...

    @abstractmethod
    def update(self, prior: Any, statistics: Statistics) -> Any: ...

    @abstractmethod
    def reference(self, statistics: Statistics) -> Any:
        """The posterior, under a prior that says nothing, whose intervals are the classical confidence intervals."""

    @abstractmethod
    def log_evidence(self, prior: Any, posterior: Any, statistics: Statistics) -> float: ...

    @abstractmethod
    def mode(self, posterior: Any) -> Any: ...

    @abstractmethod
    def mean(self, posterior: Any) -> Any: ...

    @abstractmethod
    def predictive(self, posterior: Any) -> Any: ...

    @abstractmethod
    def marginals(self, posterior: Any) -> dict[str, QuantileFunction]:
        """Each estimated parameter's own posterior."""

    def size(self, member: Family) -> int:
        return len(member.params) - len(self.fixed)

    def plausible(self, posterior: Any) -> Univariate:
        shares = even_shares(1)
        return self.member(**{name: of(shares, 1 - shares) for name, of in self.marginals(posterior).items()})

    def member(self, **values: Any) -> Any:
        return self.family.stacked(**self.fixed | values)

    def score(self, members: Any, rows: Floats, folds: Ints) -> Floats:
        """Each row's log-density under its fold's member of a stack."""
        own = {name: value[folds] for name, value in members.params.items() if np.ndim(value)}
        return members.varied(**own).log_density(rows[:, 0])

    def checked_prior(self, prior: Family) -> Any:
        if not isinstance(prior, self.priors):
            raise DensitasError(
                f"{prior!r} is not a conjugate prior for {self.family.name}. Use one like {self.example}."
            )
        return prior

    @np.errstate(all="ignore")
    def held_out(self, rows: Floats, weights: Floats, folds: Ints, method: str, prior: Family | None) -> Floats:
        statistics = self.other_folds(rows, weights, folds)
        if method == "ml":
            return self.score(self.ml(statistics), rows, folds)
        posterior = self.update(
            self.default_prior(statistics) if prior is None else self.checked_prior(prior), statistics
        )
        return self.score(
            {"map": self.mode, "mean": self.mean, "bayes": self.predictive}[method](posterior), rows, folds
        )

    def require(self, holds: Any, reason: str, advice: str) -> None:
        if not np.all(holds):
            raise NoEstimate(f"{reason.replace('{}', repr(self.name))}. {advice}.")


@dataclass(frozen=True)
class Summary:
    """All that a conjugate family keeps of the rows that it has seen."""

    statistics: Statistics
    log_base: float
    rows: float

    def merge(self, other: Summary) -> Summary:
        return Summary(self.statistics.merge(other.statistics), self.log_base + other.log_base, self.rows + other.rows)


class ConjugateEstimate(Estimate):
    @np.errstate(all="ignore")
    def __init__(self, conjugacy: Conjugacy, summary: Summary, method: str, prior: Family | None) -> None:
        self.conjugacy, self.summary, self.rows = conjugacy, summary, summary.rows
        statistics = summary.statistics
        if method == "ml" or prior is None:
            conjugacy.require(
                self.rows > 0, "Column {} has no values (no rows, or all are missing)", "Add some, or give a prior"
            )
        if method == "ml":
            self.point = self.law = conjugacy.ml(statistics).checked()
        else:
            self.prior = (
                conjugacy.default_prior(statistics).checked() if prior is None else conjugacy.checked_prior(prior)
            )
            self.posterior = conjugacy.update(self.prior, statistics).checked()
            self.log_evidence = float(conjugacy.log_evidence(self.prior, self.posterior, statistics) + summary.log_base)
            self.point = self._point(method).checked()
            self.law = conjugacy.predictive(self.posterior).checked() if method == "bayes" else self.point
        self.log_likelihood = float(conjugacy.log_likelihood(self.point, statistics) + summary.log_base)
        self.size = conjugacy.size(self.point)

    def _point(self, method: str) -> Family:
        """Full Bayes reports the posterior mean, or the mode where a heavy tail leaves no mean."""
        try:
            return (self.conjugacy.mode if method == "map" else self.conjugacy.mean)(self.posterior)
        except NoEstimate:
            if method != "bayes":
                raise
            return self.conjugacy.mode(self.posterior)

    @property
    def _belief(self) -> Any:
        return self.posterior or self.conjugacy.reference(self.summary.statistics)

    @np.errstate(all="ignore")
    def standard_errors(self) -> dict[str, Any]:
        if self.posterior is None:
            errors = self.conjugacy.errors(self.point, self.summary.statistics)
        else:
            marginals, params = self.conjugacy.marginals(self.posterior), self.point.params
            errors = {name: quantile_moments(of, np.ndim(params[name]))[1] for name, of in marginals.items()}
        return {name: _plain(error) for name, error in errors.items()}

    @np.errstate(all="ignore")
    def limits(self, tail: float) -> dict[str, tuple[Any, Any]]:
        limits = {}
        for name, of in self.conjugacy.marginals(self._belief).items():
            low, high, value = of(tail, 1 - tail), of(1 - tail, tail), self.point.params[name]
            if self.posterior is None:  # with no successes, or no failures, the interval reaches the end
                low, high = (
                    np.where(value == 0, np.minimum(low, 0), low),
                    np.where(value == 1, np.maximum(high, 1), high),
                )
            limits[name] = _plain(low), _plain(high)
        return limits

    @np.errstate(all="ignore")
    def plausible(self) -> Univariate:
        return self.conjugacy.plausible(self._belief)

    def predictive_interval(self, level: float) -> tuple[float, float]:
        self._of_one_number()
        return self.conjugacy.predictive(self._belief).checked().interval(1 - 2 * tail_of(level))


def _plain(value: Any) -> Any:
    return value if np.ndim(value) else float(value)
