"""Any family of one number with extra zeros, cut to a range, or moved along the axis."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from densitas.core.law import Law
from densitas.core.validation import (
    Sizes,
    require,
)
from densitas.errors import DensitasError
from densitas.families.base import LOCATION, SHARE, Domain
from densitas.families.univariate import Univariate, mean_and_sd
from densitas.numerics.arrays import Floats
from densitas.numerics.special import Real, Tails, quantile_moments
from densitas.table.columns import Column
from densitas.table.evidence import Evidence


@dataclass(frozen=True, eq=False, repr=False)
class Modified(Univariate):
    """A change to a `base` member. Its parameters are the base's, and then its own."""

    base: Univariate

    domains = {}

    def __post_init__(self) -> None:
        if not isinstance(self.base, Univariate):
            raise DensitasError(
                f"{type(self).__name__} takes a family of one number, such as Gamma(2, 1), not {self.base!r}."
            )
        super().__post_init__()

    @property
    def params(self) -> dict[str, Any]:
        return self.base.params | super().params

    @property
    def parameter_domains(self) -> dict[str, Domain]:
        return self.base.parameter_domains | self.domains

    @property
    def counts(self) -> bool:
        return self.base.counts

    def varied(self, **values: Any) -> Self:
        own = {name: values.pop(name) for name in list(values) if name in vars(self)}
        return super().varied(**{"base": self.base.varied(**values)} | own)

    def checked(self) -> Self:
        return replace(self, base=self.base.checked())


@dataclass(frozen=True, eq=False, repr=False)
class ZeroInflated(Modified):
    """0 with probability `zero_probability`, and otherwise a draw from `base`, which is never negative."""

    zero_probability: float

    domains = {"zero_probability": SHARE}

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.base.support[0] < 0:
            raise DensitasError(f"Only a family without negative values can be zero-inflated, not {self.base!r}.")

    @property
    def support(self) -> tuple[Real, Real]:
        return 0.0, self.base.support[1]

    def _mixed(self, logs: Floats, holds_zero: Any) -> Floats:
        rest = np.log1p(-self.zero_probability) + logs
        return np.where(holds_zero, np.logaddexp(np.log(self.zero_probability), rest), rest)

    def _log_pdf(self, x: Floats) -> Floats:
        logs = self.base.log_density(x)
        return self._mixed(logs if self.counts else np.where(x == 0, -np.inf, logs), x == 0)

    def _log_tails(self, x: Floats) -> Tails:
        below, above = self.base.log_tails(x)
        return self._mixed(below, True), self._mixed(above, False)

    @np.errstate(all="ignore")
    def log_between(self, lower: Floats, upper: Floats) -> Floats:
        return self._mixed(self.base.log_between(lower, upper), (lower < 0) & (upper >= 0))

    def log_prob(self, evidence: Evidence) -> Floats:
        return super().log_prob(_closed_at_zero(evidence))

    def draw(self, evidence: Evidence, rng: np.random.Generator) -> Floats:
        return super().draw(_closed_at_zero(evidence), rng)

    def _quantile(self, below: Floats, above: Floats) -> Floats:
        rest = 1 - self.zero_probability
        points = self.base.point_at(np.maximum(below - self.zero_probability, 0) / rest, np.minimum(above / rest, 1))
        return np.where(below <= self.zero_probability, 0, points)

    def default_columns(self) -> tuple[Column, ...]:
        column: Any = super().default_columns()[0]
        return (column if self.counts else replace(column, point_masses=(0.0,)),)

    def _mean_up_to(self, limit: float) -> float:
        return (1 - self.zero_probability) * self.base.cdf(limit) * self.base._mean_up_to(limit) / self.cdf(limit)

    def _mean_and_sd(self) -> tuple[float, float]:
        (mean, sd), rest = self.base._mean_and_sd(), 1 - self.zero_probability
        return rest * mean, math.sqrt(rest * (sd**2 + self.zero_probability * mean**2))


@dataclass(frozen=True, eq=False, repr=False)
class Shifted(Modified):
    """A draw from `base`, plus `location`."""

    location: float

    domains = {"location": LOCATION}

    @property
    def support(self) -> tuple[Real, Real]:
        return self.base.support[0] + self.location, self.base.support[1] + self.location

    def _log_pdf(self, x: Floats) -> Floats:
        return self.base.log_density(x - self.location)

    def _log_tails(self, x: Floats) -> Tails:
        return self.base.log_tails(x - self.location)

    def log_between(self, lower: Floats, upper: Floats) -> Floats:
        return self.base.log_between(lower - self.location, upper - self.location)

    def _quantile(self, below: Floats, above: Floats) -> Floats:
        return self.base.point_at(below, above) + self.location

    def _mean_and_sd(self) -> tuple[float, float]:
        mean, sd = self.base._mean_and_sd()
        return mean + self.location, sd

    def _in_scipy(self, stats: Any) -> Any:
        frozen = self.base.to_scipy()
        return frozen.dist(*frozen.args, **frozen.kwds | {"loc": frozen.kwds.get("loc", 0) + self.location})


@dataclass(frozen=True, eq=False, repr=False)
class Truncated(Modified):
    """A draw from `base`, given that it lies from `lower` to `upper`, both included."""

    lower: float = -math.inf
    upper: float = math.inf

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.lower < self.upper or not self._log_mass > -math.inf:
            raise DensitasError(f"{self.base!r} has no probability from {self.lower} to {self.upper}. Widen the range.")

    @property
    def _limits(self) -> tuple[Floats, Floats]:
        """The range as an interval that is open below, yet holds any mass at `lower`."""
        return np.array([np.nextafter(self.lower, -np.inf)]), np.array([float(self.upper)])

    @cached_property
    def _log_mass(self) -> Real:
        mass = self.base.log_between(*self._limits)
        return mass.item() if mass.size == 1 else mass

    @property
    def support(self) -> tuple[Real, Real]:
        low, high = np.maximum(self.base.support[0], self.lower), np.minimum(self.base.support[1], self.upper)
        return (np.ceil(low), np.floor(high)) if self.counts else (low, high)

    def moved(self, by: float) -> Self:
        return super().moved(by).varied(lower=self.lower + by, upper=self.upper + by)

    def _log_pdf(self, x: Floats) -> Floats:
        return self.base.log_density(x) - self._log_mass

    def _log_tails(self, x: Floats) -> Tails:
        return self.log_between(self._limits[0], x), self.log_between(x, self._limits[1])

    @np.errstate(invalid="ignore")
    def log_between(self, lower: Floats, upper: Floats) -> Floats:
        low, high = self._limits
        return np.minimum(
            self.base.log_between(np.clip(lower, low, high), np.clip(upper, low, high)) - self._log_mass, 0
        )

    def _quantile(self, below: Floats, above: Floats) -> Floats:
        return self.base.point_within(*self._limits, below, above)

    def _mean_and_sd(self) -> tuple[float, float]:
        if self.counts:
            first, last = self.point_at(np.array([1e-18, 1]), np.array([1, 1e-18]))
            x = np.arange(first, last + 1)
            mean, sd = mean_and_sd(x, np.exp(self.log_density(x)))
        else:
            mean, sd = quantile_moments(self.point_at)
        if np.isinf(self.support).any():  # a tail that is left may still make them diverge
            whole_mean, whole_sd = self.base._mean_and_sd()
            mean = mean if math.isfinite(whole_mean) else math.inf if self.upper == math.inf else -math.inf
            sd = sd if math.isfinite(whole_sd) else math.inf
        return float(mean), float(sd)


@dataclass(frozen=True, eq=False, repr=False)
class SoftEdges(Law):
    """`inner`, but a value within `width` of a bound scores the mean density there, which is never 0 or infinite."""

    inner: Univariate
    width: float

    def log_prob(self, evidence: Evidence) -> Floats:
        logs, (low, high) = self.inner.log_prob(evidence), self.inner.support
        exact = np.where(evidence.lower == evidence.upper, evidence.lower, np.nan)[:, 0]
        for start in (low, high - self.width):
            if (near := (exact >= start) & (exact <= start + self.width)).any():
                logs[near] = self.inner.log_between(np.array([start]), np.array([start + self.width])) - math.log(
                    self.width
                )
        return logs

    def draw(self, evidence: Evidence, rng: np.random.Generator) -> Floats:
        return self.inner.draw(evidence, rng)

    def validate(self, sizes: Sizes) -> None:
        require(0 <= self.width < math.inf, "a width")
        self.inner.validate(sizes)


def _closed_at_zero(evidence: Evidence) -> Evidence:
    """Evidence has closed limits, so an interval from 0 holds the zeros."""
    return replace(evidence, lower=np.where((evidence.lower == 0) & (evidence.upper > 0), -np.inf, evidence.lower))
