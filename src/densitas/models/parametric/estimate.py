"""A fitted family with its uncertainty: what maximum likelihood and the conjugate methods both hand back."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.stats import qmc

from densitas.errors import DensitasError, check_level
from densitas.families.base import Family, spell
from densitas.families.univariate import Univariate
from densitas.numerics.arrays import Floats
from densitas.numerics.roots import first_past
from densitas.text_table import text_table


class NoEstimate(DensitasError):
    """The data are valid, but too few or of the wrong shape for the estimate to exist."""


class Intervals(dict[str, tuple[Any, Any]]):
    """(low, high) for each parameter. `kind` is "confidence" or "credible"."""

    def __init__(self, limits: Mapping[str, tuple[Any, Any]], kind: str, level: float) -> None:
        super().__init__(limits)
        self.kind, self.level = kind, level

    def __repr__(self) -> str:
        rows = [{"parameter": name, "low": spell(low), "high": spell(high)} for name, (low, high) in self.items()]
        return f"{100 * self.level:g}% {self.kind} intervals\n{text_table(rows)}"


@dataclass(frozen=True, repr=False)
class Quantile:
    """An estimated quantile, with its standard error and a confidence or credible interval, as `kind` says.

    `beyond_data` is set if it lies past every observation, or if less than one is expected past it.
    """

    share: float
    value: float
    se: float
    low: float
    high: float
    kind: str
    level: float
    beyond_data: bool

    def __repr__(self) -> str:
        return (
            f"{100 * self.share:g}% quantile: {spell(self.value)} "
            f"({100 * self.level:g}% {self.kind} interval {spell(self.low)} to {spell(self.high)})"
            + "; it lies beyond the data, and rests on the family's tail"
            * self.beyond_data
        )


class Survival(NamedTuple):
    """P(X > x), with the ends of its interval."""

    value: Any
    low: Any
    high: Any


class Estimate(ABC):
    """`point` is the estimated member, and `law` what it predicts: the same, except under full Bayes."""

    point: Family
    law: Family
    log_likelihood: float
    size: int  # the number of estimated parameters
    rows: float
    prior: Family | None = None
    posterior: Family | None = None
    log_evidence: float | None = None

    @abstractmethod
    def standard_errors(self) -> dict[str, Any]: ...

    @abstractmethod
    def limits(self, tail: float) -> dict[str, tuple[Any, Any]]:
        """For each estimated parameter, the interval that leaves out `tail` on each side."""

    @abstractmethod
    def plausible(self) -> Univariate:
        """A column of stacked members, spread evenly over the uncertainty in the parameters."""

    @property
    def kind(self) -> str:
        return "confidence" if self.posterior is None else "credible"

    @property
    def aic(self) -> float:
        return 2 * self.size - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        return self.size * math.log(self.rows or 1) - 2 * self.log_likelihood

    def intervals(self, level: float) -> Intervals:
        return Intervals(self.limits(tail_of(level)), self.kind, level)

    def quantile(self, share: float, level: float, span: tuple[float, float]) -> Quantile:
        if not isinstance(share, int | float | np.number) or not 0 < share < 1:
            raise DensitasError(f"A quantile's share must lie between 0 and 1, not {share!r}. Write 99% as 0.99.")
        value, tail = self._of_one_number().quantile(share), tail_of(level)
        points = self.plausible().point_at(share, 1 - share)
        low, high, under, over = np.quantile(points, [tail, 1 - tail, 0.158655, 0.841345], method="hazen").tolist()
        low, high = min(low, value), max(high, value)
        beyond = not span[0] <= value <= span[1] or self.rows * min(share, 1 - share) < 1 - 1e-9
        return Quantile(float(share), value, (over - under) / 2, low, high, self.kind, level, beyond)

    def survival(self, x: Any, level: float) -> Survival:
        value, tail = self._of_one_number().sf(x), tail_of(level)
        members = self.plausible()
        draws = [np.exp(members.log_tails(np.array([at]))[1]) for at in np.ravel(x).astype(float)]
        low, high = np.reshape([np.nanquantile(own, [tail, 1 - tail]) for own in draws], (-1, 2)).T
        low, high = np.minimum(low.reshape(np.shape(x)), value), np.maximum(high.reshape(np.shape(x)), value)
        return Survival(value, low, high) if np.ndim(x) else Survival(value, float(low), float(high))

    def predictive_interval(self, level: float) -> tuple[float, float]:
        """The range of one new value, with the uncertainty in the parameters averaged in."""
        counts, wanted = self._of_one_number().counts, np.array([tail_of(level), 1 - tail_of(level)])
        members = self.plausible()
        ends = first_past(lambda x: np.exp(members.log_tails(x)[0]).mean(0) >= wanted, (2,))
        low, high = (np.rint(ends) if counts else ends).tolist()
        return low + 0.0, high

    def _of_one_number(self) -> Univariate:
        if not isinstance(self.point, Univariate):
            raise DensitasError(f"{self.point.name} is not a family of one number, so it has no quantiles.")
        return self.point


def tail_of(level: float) -> float:
    check_level(level)
    return (1 - level) / 2


@cache
def even_shares(dimensions: int) -> Floats:
    """Fixed points that fill the unit cube evenly, so that what is averaged over them is the same at every call."""
    return qmc.Sobol(max(dimensions, 1), scramble=False).random_base2(13) + 2.0**-14
