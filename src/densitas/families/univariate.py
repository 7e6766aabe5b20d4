"""Families of one number. From a density, its tails and its quantiles come intervals, draws and every query."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, Literal, Self

import numpy as np

from densitas.errors import DensitasError
from densitas.families.base import LOCATION, Domain, Family
from densitas.numerics.arrays import Bools, Floats
from densitas.numerics.roots import first_past
from densitas.numerics.special import Real, Tails, log_complement
from densitas.numerics.threads import parallel_map
from densitas.table.columns import Column, Number
from densitas.table.evidence import Evidence
lazy from densitas.families.modified import Truncated

type Suits = Literal["counts", "positive", "proportions", "any sign", "above a threshold"]

_GAUSS_RULE = tuple(zip(0.5 + np.sqrt(0.15) * np.array([-1, 0, 1]), np.array([5, 8, 5]) / 18, strict=True))
_CHUNK = 32_768  # keeps the temporary arrays in the cache
_NARROW = 1e-3  # an interval with less than this share of its tail would lose digits as a difference


class Univariate(Family):
    """A continuous family. Its formulas broadcast over the parameters, and may ignore what lies outside `support`."""

    values: ClassVar[tuple[float, float]] = (-math.inf, math.inf)  # what some member can take
    takes_ends: ClassVar[bool] = False  # whether the density is finite and positive at the ends of `values`
    is_discrete: ClassVar[bool] = False
    is_solved: ClassVar[bool] = False  # whether `guess` is the maximum-likelihood estimate itself
    edges: ClassVar[dict[str, int]] = {}  # parameters that end the support, and the side on which each does
    kinks: ClassVar[tuple[str, ...]] = ()  # parameters in which the likelihood has a corner at every value
    suits: ClassVar[Suits | None] = None  # the data on which "auto" ranks it
    is_candidate: ClassVar[bool] = False  # whether `fit` tries it there too; its support must then be fixed
    limit_advice: ClassVar[str] = "Fix a parameter, or choose another family."

    @abstractmethod
    def _log_pdf(self, x: Floats) -> Floats: ...

    @abstractmethod
    def _log_tails(self, x: Floats) -> Tails: ...

    @abstractmethod
    def _quantile(self, below: Floats, above: Floats) -> Floats:
        """The point with these two shares on its sides. Both are given, so that either tail keeps its digits."""

    @classmethod
    def guess(cls, x: Floats, shares: Floats) -> Self:
        """A stacked member close to the best for values whose `shares` sum to one. Sorted, unless `is_solved`."""
        raise NotImplementedError

    @property
    def support(self) -> tuple[Real, Real]:
        return self.values

    @property
    def parameter_domains(self) -> dict[str, Domain]:
        return self.domains

    @property
    def counts(self) -> bool:
        """Whether this member's values are whole numbers."""
        return self.is_discrete

    def moved(self, by: float) -> Self:
        """The member for data with `by` added, in a family that has a location."""
        return self.varied(**{k: v + by for k, v in self.params.items() if self.parameter_domains[k] is LOCATION})

    @np.errstate(all="ignore")
    def log_density(self, x: Floats) -> Floats:
        """The log-density at exact points; for counts, the log-probability."""
        (low, high), logs = self.support, self._log_pdf(x)
        if x.size and np.all(x.min() > low) and np.all(x.max() < high):
            return logs
        return np.where((x < low) | (x > high) | np.isinf(x) | (np.isnan(logs) & ~np.isnan(x)), -np.inf, logs)

    @np.errstate(all="ignore")
    def log_tails(self, x: Floats) -> Tails:
        low, high = self.support
        before, after = (x < low) | (x == -np.inf), x >= high
        below, above = self._log_tails(np.minimum(np.maximum(x, low), high))
        return np.where(before, -np.inf, np.where(after, 0, below)), np.where(
            before, 0, np.where(after, -np.inf, above)
        )

    @np.errstate(all="ignore")
    def log_between(self, lower: Floats, upper: Floats) -> Floats:
        """log P(lower < X <= upper), from whichever tail is the smaller."""
        (below_lower, above_lower), (below_upper, above_upper) = self.log_tails(lower), self.log_tails(upper)
        is_high = below_lower > above_upper
        whole = np.where(is_high, above_lower, below_upper)
        cut = np.minimum(np.where(is_high, above_upper, below_lower) - whole, 0)
        logs = np.where(whole > -np.inf, whole + log_complement(cut), -np.inf)
        return self._refined(logs, cut > -_NARROW, lower, upper) if (cut > -_NARROW).any() else logs

    def _refined(self, logs: Floats, narrow: Bools, lower: Floats, upper: Floats) -> Floats:
        """Narrow intervals by quadrature, where the density is nearly flat across them."""
        lower, upper = np.maximum(lower, self.support[0]), np.minimum(upper, self.support[1])
        nodes = [self._log_pdf(lower + place * (upper - lower)) for place, _ in _GAUSS_RULE]
        ratio = sum(weight * np.exp(node - nodes[1]) for node, (_, weight) in zip(nodes, _GAUSS_RULE, strict=True))
        flat = np.abs(nodes[0] - nodes[1]) + np.abs(nodes[2] - nodes[1]) < 0.02
        return np.where(narrow & flat & (lower < upper), nodes[1] + np.log(ratio * (upper - lower)), logs)

    @np.errstate(all="ignore")
    def point_at(self, below: Real, above: Real) -> Floats:
        """The quantile with the share `below` at or under it, and `above` over it."""
        low, high = self.support
        points = np.clip(self._quantile(np.asarray(below), np.asarray(above)), low, high)
        return np.where(below == 0, low, np.where(above == 0, high, points))

    def log_prob(self, evidence: Evidence) -> Floats:
        lower, upper = evidence.lower[:, 0], evidence.upper[:, 0]
        exact, spread = lower == upper, lower < upper
        if exact.all():
            return self.log_density(lower)
        logs = np.zeros(len(lower))
        logs[exact], logs[spread] = self.log_density(lower[exact]), self.log_between(lower[spread], upper[spread])
        return logs

    def draw(self, evidence: Evidence, rng: np.random.Generator) -> Floats:
        if evidence.is_blank:
            return self.random(len(evidence), rng)[:, None]
        lower, upper = evidence.lower[:, 0], evidence.upper[:, 0]
        limits = np.where(np.isnan(lower), -np.inf, lower), np.where(np.isnan(upper), np.inf, upper)
        shares = _open_uniform(len(lower), rng)
        return np.where(lower == upper, lower, self.point_within(*limits, shares, 1 - shares))[:, None]

    def random(self, n: int, rng: np.random.Generator) -> Floats:
        shares = _open_uniform(n, rng)
        return self.point_at(shares, 1 - shares)

    @np.errstate(all="ignore")
    def point_within(self, lower: Floats, upper: Floats, below: Floats, above: Floats) -> Floats:
        """`point_at`, given that lower < X <= upper."""
        mass = self.log_between(lower, upper)
        under = np.logaddexp(self.log_tails(lower)[0], mass + np.log(below))
        over = np.logaddexp(self.log_tails(upper)[1], mass + np.log(above))
        points = self.point_at(np.exp(under), np.exp(over))
        if (lost := (np.minimum(under, over) < -650) & (below > 0) & (above > 0)).any():

            def is_past(x: Floats) -> Bools:
                tails = self.log_tails(x)
                return np.where(under < over, tails[0] >= under, tails[1] <= over)

            points = np.where(lost, first_past(is_past, lost.shape), points)
        return np.clip(points, np.floor(lower) + 1, np.floor(upper)) if self.counts else np.clip(points, lower, upper)

    def default_columns(self) -> tuple[Column, ...]:
        low, centre, high = self.point_at(np.array([0.25, 0.5, 0.75]), np.array([0.75, 0.5, 0.25])).tolist()
        lower, upper = map(float, self.support)
        spread, declared = (high - low) / 1.349 or 1.0, (math.isfinite(lower), math.isfinite(upper))
        column = Number("x0", lower=lower, upper=upper, declared=declared, centre=centre, spread=spread)
        return (replace(column, kind="count", resolution=1.0, storage="integer") if self.counts else column,)

    def score_coded(self, matrix: Floats) -> Floats:
        scores = super().score_coded(matrix)
        return np.where(matrix[:, 0] % 1 > 0, -np.inf, scores) if self.counts else scores

    @property
    def _is_recoded(self) -> bool:
        """Whether its column holds labels or rounded values, which the general queries answer for."""
        column = self.space.columns[0] if self.space else None
        return column is not None and not (isinstance(column, Number) and (self.counts or not column.resolution))

    def pdf(self, x: Any) -> Any:
        """The density at `x`; for counts, the probability."""
        return super().pdf(x) if self._is_recoded else _elementwise(lambda at: np.exp(self.log_density(at)), x)

    def cdf(self, x: Any) -> Any:
        """P(X <= x)."""
        return super().cdf(x) if self._is_recoded else _elementwise(lambda at: np.exp(self.log_tails(at)[0]), x)

    def sf(self, x: Any) -> Any:
        """P(X > x)."""
        return super().sf(x) if self._is_recoded else _elementwise(lambda at: np.exp(self.log_tails(at)[1]), x)

    def quantile(self, q: Any) -> Any:
        """The least value at which `cdf` reaches `q`."""
        if self._is_recoded or not ((_numbers(q) >= 0) & (_numbers(q) <= 1)).all():
            return super().quantile(q)
        return _elementwise(lambda shares: self.point_at(shares, 1 - shares), q)

    @np.errstate(invalid="ignore")
    def hazard(self, x: Any) -> Any:
        if self._is_recoded:
            return super().hazard(x)
        return _elementwise(lambda at: np.exp(self.log_density(at) - self.log_tails(at - self.counts)[1]), x)

    def _mean_up_to(self, limit: float) -> float:
        return Truncated(self, upper=limit).mean() if limit > self.support[0] else limit

    def mean(self) -> float:
        return self._mean_and_sd()[0]

    def std(self) -> float:
        return self._mean_and_sd()[1]

    @np.errstate(all="ignore")
    def _mean_and_sd(self) -> tuple[float, float]:
        """The mean and sd. One that diverges is infinite, though SciPy says NaN for some."""
        mean, variance = (math.inf if math.isnan(x) else float(x) for x in self.to_scipy().stats("mv"))
        return mean, math.sqrt(variance) if variance >= 0 else math.inf


class LogScaled(Univariate):
    """A family of positive numbers whose logarithms follow another."""

    values = (0.0, math.inf)

    @property
    @abstractmethod
    def _of_log(self) -> Univariate: ...

    def _log_pdf(self, x: Floats) -> Floats:
        logs = np.log(x)
        return self._of_log._log_pdf(logs) - logs

    def _log_tails(self, x: Floats) -> Tails:
        return self._of_log._log_tails(np.log(x))

    def _quantile(self, below: Floats, above: Floats) -> Floats:
        return np.exp(self._of_log._quantile(below, above))


class Counting(Univariate):
    """A family of whole numbers from 0 up. Its formulas see whole numbers only, and it needs no quantile function."""

    values = (0.0, math.inf)
    takes_ends = is_discrete = True

    def log_density(self, x: Floats) -> Floats:
        return np.where(x > np.floor(x), -np.inf, super().log_density(x))

    def log_tails(self, x: Floats) -> Tails:
        return super().log_tails(np.floor(x))

    @np.errstate(invalid="ignore")
    def log_between(self, lower: Floats, upper: Floats) -> Floats:
        single = np.floor(upper) - np.floor(lower) == 1
        points = self.log_density(np.floor(upper))
        return points if single.all() else np.where(single, points, super().log_between(lower, upper))

    def _refined(self, logs: Floats, narrow: Bools, lower: Floats, upper: Floats) -> Floats:
        return logs

    def _quantile(self, below: Floats, above: Floats) -> Floats:
        is_low, under, over = below < above, np.log(below) - 1e-12, np.log(above) + 1e-12

        def is_past(k: Floats) -> Bools:
            tails = self.log_tails(k)
            return np.where(is_low, tails[0] >= under, tails[1] <= over) | (above == 0)

        low, high = np.array(-1.0), np.array(0.0)
        while not (past := is_past(high) | (high > 2.0**60)).all():
            low, high = np.where(past, low, high), np.where(past, high, 4 * high + 3)
        for _ in range(math.ceil(math.log2(np.max(high - low, initial=1)))):
            middle = np.ceil((low + high) / 2)
            past = is_past(middle)
            low, high = np.where(past, low, middle), np.where(past, middle, high)
        return np.broadcast_to(high, past.shape)


def weighted_quantiles(x: Floats, shares: Floats, *wanted: float) -> Floats:
    """Rough quantiles of sorted values, for a guess. They differ even where most values are tied."""
    return np.interp(wanted, shares.cumsum() - shares / 2, x)


def mean_and_sd(x: Floats, shares: Floats) -> tuple[Real, Real]:
    mean = shares @ x
    mean += shares @ (x - mean)
    return mean, np.sqrt(shares @ (x - mean) ** 2)


def _numbers(given: Any) -> Floats:
    try:
        return np.asarray(given, float)
    except (TypeError, ValueError) as error:
        raise DensitasError(f"Expected a number or an array of numbers, not {given!r}.") from error


def _elementwise(function: Callable[[Floats], Floats], given: Any) -> Any:
    points = _numbers(given)
    parts = np.array_split(points.ravel(), 1 + points.size // _CHUNK) if points.size > _CHUNK else None
    results = np.concatenate(parallel_map(function, parts)) if parts else function(points.ravel())
    results = results.reshape(points.shape)
    return results if points.ndim else float(results)


def _open_uniform(n: int, rng: np.random.Generator) -> Floats:
    return np.maximum(rng.random(n), 2.0**-54)
