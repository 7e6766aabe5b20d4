"""The conjugate priors of a normal whose mean and spread are both unknown."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
lazy from scipy.stats import invwishart, multivariate_normal

from densitas.errors import DensitasError
from densitas.families.base import LOCATION, POSITIVE, REAL, Family
from densitas.families.gamma import InverseGamma
from densitas.families.normal import Normal
from densitas.families.student_t import StudentT
from densitas.families.univariate import Univariate
from densitas.numerics.arrays import Bools, Floats, log_sum
from densitas.numerics.special import NODE_WEIGHTS, NODES_ABOVE, NODES_BELOW, Real
from densitas.table.columns import Column, Number
from densitas.table.evidence import Evidence


@dataclass(frozen=True, eq=False, repr=False)
class NormalInverseGamma(Family):
    """A law of (mean, variance): the variance is InverseGamma(shape, scale), and the mean is normal around `mean`.

    The mean's variance is the variance over `strength`, which is the number of rows that the prior mean is worth.
    """

    mean: Real = field()
    strength: float = field()
    shape: float = field()
    scale: float = field()

    name = "normal_inverse_gamma"
    domains = {"mean": LOCATION, "strength": POSITIVE, "shape": POSITIVE, "scale": POSITIVE}

    @property
    def of_mean(self) -> StudentT:
        return StudentT.stacked(
            df=2 * self.shape, location=self.mean, scale=np.sqrt(self.scale / self.shape / self.strength)
        )

    @property
    def of_variance(self) -> InverseGamma:
        return InverseGamma.stacked(shape=self.shape, scale=self.scale)

    def default_columns(self) -> tuple[Column, ...]:
        return replace(self.of_mean.default_columns()[0], name="mean"), replace(
            self.of_variance.default_columns()[0], name="variance"
        )

    @np.errstate(all="ignore")
    def log_prob(self, evidence: Evidence) -> Floats:
        logs = np.empty(len(evidence))
        for rows, first, law, given in self._orders(evidence):
            part = evidence.take(rows)
            lower, upper = _limits(part, 1 - first)
            # An exact value is one node; a range of the variance is averaged over its quantiles.
            nodes = law.point_within(*_limits(part, first), NODES_BELOW, NODES_ABOVE)
            other = given(np.where(part.lower[:, [first]] == part.upper[:, [first]], part.lower[:, [first]], nodes))
            terms = np.where(lower == upper, other.log_density(lower), other.log_between(lower, upper))
            logs[rows] = law.log_prob(part.select([first])) + log_sum(terms + np.log(NODE_WEIGHTS), 1)
        return np.where(np.isnan(logs), -np.inf, logs)

    def draw(self, evidence: Evidence, rng: np.random.Generator) -> Floats:
        draws = np.empty((len(evidence), 2))
        for rows, first, law, given in self._orders(evidence):
            part = evidence.take(rows)
            if (part.lower < part.upper).all(1).any():
                raise DensitasError("Draws can be limited to a range of the mean or of the variance, but not of both.")
            draws[rows, first] = law.draw(part.select([first]), rng)[:, 0]
            (lower, upper), below = _limits(part, 1 - first), rng.uniform(1e-16, 1, (len(part), 1))
            points = given(draws[rows, first, None]).point_within(lower, upper, below, 1 - below)
            draws[rows, 1 - first] = np.where(lower == upper, lower, points)[:, 0]
        return draws

    def _orders(self, evidence: Evidence) -> list[tuple[Bools, int, Univariate, Any]]:
        """Rows, the column to take first in them, its law, and the other's law given it. Known values go first."""
        exact = evidence.lower == evidence.upper
        mean_first = np.isnan(evidence.lower[:, 1]) | (exact[:, 0] & ~exact[:, 1])

        def variance_given(mean: Floats) -> Univariate:
            return InverseGamma.stacked(
                shape=self.shape + 0.5, scale=self.scale + self.strength * (mean - self.mean) ** 2 / 2
            )

        def mean_given(variance: Floats) -> Univariate:
            return Normal.stacked(mean=self.mean, sd=np.sqrt(variance / self.strength))

        orders: list[tuple[Bools, int, Univariate, Any]] = [
            (mean_first, 0, self.of_mean, variance_given),
            (~mean_first, 1, self.of_variance, mean_given),
        ]
        return [order for order in orders if order[0].any()]

    def _in_scipy(self, stats: Any) -> Any:
        return stats.normal_inverse_gamma(float(self.mean), self.strength, self.shape, self.scale)


@dataclass(frozen=True, eq=False, repr=False)
class NormalInverseWishart(Family):
    """A law of (mean, covariance): the covariance is inverse Wishart(df, scale), and the mean is normal around `mean`.

    The mean's covariance is the covariance over `strength`. The columns are the mean's entries, and then the
    covariance's lower triangle by rows. It scores whole rows and draws them, and answers no query about a part.
    """

    mean: Any = field()
    strength: float = field()
    df: float = field()
    scale: Floats = field()

    name = "normal_inverse_wishart"
    domains = {"mean": REAL, "strength": POSITIVE, "df": POSITIVE, "scale": REAL}
    axes = {"mean": 1, "scale": 2}

    def __post_init__(self) -> None:
        super().__post_init__()
        check_matrix("NormalInverseWishart's scale", self.scale, len(self.mean))
        if self.df <= len(self.mean) - 1:
            raise DensitasError(f"NormalInverseWishart's df must be above {len(self.mean) - 1}, not {self.df}.")

    def default_columns(self) -> tuple[Column, ...]:
        entries = [f"covariance_{i}_{j}" for i, j in zip(*np.tril_indices(len(self.mean)), strict=True)]
        return tuple(map(Number, [*(f"mean_{j}" for j in range(len(self.mean))), *entries]))

    def log_prob(self, evidence: Evidence) -> Floats:
        if not (evidence.lower == evidence.upper).all():
            raise DensitasError("A NormalInverseWishart scores whole rows only. For anything else, use its samples.")
        size, logs = len(self.mean), np.full(len(evidence), -np.inf)
        below = np.tril_indices(size)
        for i, row in enumerate(evidence.lower):
            covariance = np.empty((size, size))
            covariance[below] = covariance.T[below] = row[size:]
            if is_definite(covariance):
                logs[i] = invwishart.logpdf(covariance, self.df, self.scale)
                logs[i] += multivariate_normal.logpdf(row[:size], self.mean, covariance / self.strength)
        return logs

    def draw(self, evidence: Evidence, rng: np.random.Generator) -> Floats:
        if not evidence.is_blank:
            raise DensitasError("A NormalInverseWishart draws without conditions only. Filter its samples instead.")
        n, size = len(evidence), len(self.mean)
        covariances = invwishart.rvs(self.df, self.scale, n, rng).reshape(n, size, size)
        noise = np.linalg.cholesky(covariances / self.strength) @ rng.standard_normal((n, size, 1))
        return np.hstack([self.mean + noise[..., 0], covariances[:, *np.tril_indices(size)]])


def is_definite(matrix: Floats, least: float = 0.0) -> bool:
    """Whether each column keeps more than the share `least` of its variance, given those before it."""
    try:
        return bool((np.linalg.cholesky(matrix).diagonal() ** 2 > least * matrix.diagonal()).all())
    except np.linalg.LinAlgError:
        return False


def check_matrix(what: str, matrix: Floats, size: int) -> None:
    if (
        matrix.shape != (size, size)
        or not is_definite(matrix)
        or (np.abs(matrix - matrix.T) > 1e-8 * np.sqrt(np.outer(*[matrix.diagonal()] * 2))).any()
    ):
        raise DensitasError(f"{what} must be a symmetric, positive definite {size} x {size} matrix.")


def _limits(evidence: Evidence, column: int) -> tuple[Floats, Floats]:
    lower, upper = evidence.lower[:, [column]], evidence.upper[:, [column]]
    return np.where(np.isnan(lower), -np.inf, lower), np.where(np.isnan(upper), np.inf, upper)
