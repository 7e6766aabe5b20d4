"""The multivariate normal family, and the multivariate t that predicts from it."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from densitas.core.law import Profile
from densitas.families.base import POSITIVE, REAL, Family
from densitas.families.gamma import Gamma
from densitas.families.normal_priors import check_matrix
from densitas.models.mixture.law import GaussianMixture
from densitas.numerics.arrays import Floats
from densitas.numerics.distinct import row_groups
from densitas.numerics.special import LOG_ROOT_2PI, log_rising
from densitas.table.columns import Column, Number
from densitas.table.evidence import Evidence


@dataclass(frozen=True, eq=False, repr=False)
class MultivariateNormal(Family):
    """Correlated normal numbers."""

    mean: Any = field()
    covariance: Floats = field()

    name = "multivariate_normal"
    conjugacies = {(): "MeanAndCovariance"}  # a normal-inverse-Wishart
    domains = {"mean": REAL, "covariance": REAL}
    axes = {"mean": 1, "covariance": 2}

    def __post_init__(self) -> None:
        super().__post_init__()
        check_matrix("MultivariateNormal's covariance", self.covariance, len(self.mean))

    @cached_property
    def _law(self) -> GaussianMixture:
        return _scale_mixture(np.array(self.mean), self.covariance, np.ones(1), np.ones(1))

    def default_columns(self) -> tuple[Column, ...]:
        return _columns(np.array(self.mean), self.covariance)

    def log_prob(self, evidence: Evidence) -> Floats:
        return self._law.log_prob(evidence)

    def draw(self, evidence: Evidence, rng: np.random.Generator) -> Floats:
        return self._law.draw(evidence, rng)

    def profile(self, evidence: Evidence, column: int) -> Profile:
        return self._law.profile(evidence, column)

    def log_density_at(self, distance: Floats, log_det: Floats, size: int) -> Floats:
        """The log-density at a squared Mahalanobis distance."""
        return -0.5 * (distance + log_det) - size * LOG_ROOT_2PI

    def _in_scipy(self, stats: Any) -> Any:
        return stats.multivariate_normal(self.mean, self.covariance)


@dataclass(frozen=True, eq=False, repr=False)
class MultivariateT(Family):
    """Correlated numbers with heavy tails: a normal whose covariance is `scale` over a gamma number."""

    df: float
    location: Floats
    scale: Floats

    name = "multivariate_t"
    domains = {"df": POSITIVE, "location": REAL, "scale": REAL}
    axes = {"location": 1, "scale": 2}

    def __post_init__(self) -> None:
        super().__post_init__()
        check_matrix("MultivariateT's scale", self.scale, len(self.location))

    @cached_property
    def _law(self) -> GaussianMixture:
        """The gamma number on a grid, for ranges and conditional draws, which have no closed form."""
        divisor = Gamma(self.df / 2, self.df / 2)
        grid = np.geomspace(divisor.quantile(1e-14), divisor.quantile(1 - 1e-12), 96)
        weights = divisor.pdf(grid) * grid
        return _scale_mixture(self.location, self.scale, weights / weights.sum(), grid)

    def default_columns(self) -> tuple[Column, ...]:
        return _columns(self.location, self.scale)

    def log_prob(self, evidence: Evidence) -> Floats:
        logs, ranged = np.zeros(len(evidence)), np.flatnonzero((evidence.lower < evidence.upper).any(1))
        for rows in row_groups(np.isnan(evidence.lower)):
            if (known := ~np.isnan(evidence.lower[rows[0]])).any():
                root = np.linalg.cholesky(self.scale[np.ix_(known, known)])
                z = solve_triangular(
                    root, (evidence.lower[rows] - self.location)[:, known].T, lower=True, check_finite=False
                )
                logs[rows] = self.log_density_at((z * z).sum(0), 2 * np.log(root.diagonal()).sum(), len(root))
        if len(ranged):
            logs[ranged] = self._law.log_prob(evidence.take(ranged))
        return logs

    def draw(self, evidence: Evidence, rng: np.random.Generator) -> Floats:
        return self._law.draw(evidence, rng)

    def log_density_at(self, distance: Floats, log_det: Floats, size: int) -> Floats:
        """The log-density at a squared Mahalanobis distance."""
        peak = log_rising(self.df / 2, size / 2) - 0.5 * (size * np.log(np.pi * self.df) + log_det)
        return peak - (self.df + size) / 2 * np.log1p(distance / self.df)

    def _in_scipy(self, stats: Any) -> Any:
        return stats.multivariate_t(self.location, self.scale, self.df)


def _scale_mixture(centre: Floats, matrix: Floats, weights: Floats, divisors: Floats) -> GaussianMixture:
    means = np.tile(centre, (len(weights), 1, 1))
    return GaussianMixture(weights, tuple(range(len(centre))), means, matrix / divisors[:, None, None, None], (), ())


def _columns(centre: Floats, matrix: Floats) -> tuple[Column, ...]:
    return tuple(Number(f"x{j}", centre=float(x), spread=math.sqrt(matrix[j, j])) for j, x in enumerate(centre))
