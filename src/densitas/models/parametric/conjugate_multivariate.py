"""The multivariate normal under a normal-inverse-Wishart prior."""

from functools import cache
from typing import Any

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from densitas.errors import DensitasError
from densitas.families.multivariate import MultivariateNormal, MultivariateT
from densitas.families.normal_priors import NormalInverseGamma, NormalInverseWishart, is_definite
from densitas.models.parametric.conjugate import QuantileFunction
from densitas.models.parametric.conjugate_normal import WEAK, Gaussian
from densitas.models.parametric.estimate import NoEstimate
from densitas.models.parametric.leave_out import fold_distances
from densitas.numerics.arrays import Floats, Ints
from densitas.numerics.distinct import row_groups
from densitas.numerics.moments import Moments
from densitas.numerics.special import LOG_ROOT_2PI, Real, log_rising

_DEPENDENT = 1e-12  # a column with less than this share of its variance to itself is a sum of others
_ROWS_A_COLUMN = 3  # with fewer, the default prior makes up the difference
_DRAWS = 4000
_MOST_EM_STEPS = 5000


class MeanAndCovariance(Gaussian):
    priors = (NormalInverseWishart,)
    example = "NormalInverseWishart(mean=[0, 0], strength=1, df=4, scale=[[1, 0], [0, 1]])"
    columns: tuple[str, ...] = ()

    def _variances(self, statistics: Moments) -> Floats:
        variances = np.diagonal(statistics.covariance, axis1=-2, axis2=-1)
        if (constant := ~(variances > (2e-16 * statistics.mean) ** 2)).any():
            name = self.columns[np.nonzero(constant)[-1][0]]
            raise NoEstimate(f"Column {name!r} is constant or has only 1 row (1 sample). Drop it, or give a prior.")
        return variances

    def ml(self, statistics: Moments) -> Any:
        self._variances(statistics)
        covariance = _symmetric(statistics.covariance) if statistics.scatter.ndim == 2 else statistics.covariance
        if covariance.ndim == 2 and not is_definite(covariance, _DEPENDENT):
            size = len(covariance)
            j = next(j for j in range(size) if not is_definite(covariance[: j + 1, : j + 1], _DEPENDENT))
            cause = f"column {self.columns[j]!r} is a linear function of those before it"
            if statistics.weight <= size:
                cause = f"{statistics.weight:g} rows are too few for {size} columns"
            raise NoEstimate(
                f"The covariance is singular, so the likelihood has no maximum: {cause}. Use method='bayes' or 'map'."
            )
        return self.member(mean=statistics.mean, covariance=covariance)

    def log_likelihood(self, member: Any, statistics: Moments) -> float:
        root, step = cho_factor(member.covariance), statistics.mean - member.mean
        squares = np.trace(cho_solve(root, statistics.scatter)) + statistics.weight * step @ cho_solve(root, step)
        return -statistics.weight * (np.log(root[0].diagonal()).sum() + len(step) * LOG_ROOT_2PI) - squares / 2

    def errors(self, member: Any, statistics: Moments) -> dict[str, Any]:
        variances = member.covariance.diagonal()
        spread = member.covariance**2 + np.outer(variances, variances)
        return {"mean": np.sqrt(variances / statistics.weight), "covariance": np.sqrt(spread / statistics.weight)}

    def default_prior(self, statistics: Moments) -> Any:
        """One row's worth of uncorrelated columns with the data's own variances, or more if the rows are few."""
        size = statistics.mean.shape[-1]
        worth = np.maximum(1, _ROWS_A_COLUMN * size - statistics.weight)
        caution = 1 + 3 / statistics.weight  # a variance from few rows is too small more often than not
        scale = ((worth * caution)[..., None] * self._variances(statistics))[..., None] * np.eye(size)
        return NormalInverseWishart.stacked(mean=statistics.mean, strength=WEAK, df=size + 1 + worth, scale=scale)

    def update(self, prior: Any, statistics: Moments) -> Any:
        if prior.scale.shape[-1] != statistics.mean.shape[-1]:
            raise DensitasError(
                f"The prior is for {len(prior.mean)} columns, but the data have {statistics.mean.shape[-1]}."
            )
        strength, mean, scale = statistics.merge(Moments(np.array(prior.strength), np.array(prior.mean), prior.scale))
        return NormalInverseWishart.stacked(
            mean=mean, strength=strength, df=prior.df + statistics.weight, scale=_symmetric(scale)
        )

    def reference(self, statistics: Moments) -> Any:
        rows, mean, scatter = statistics
        return NormalInverseWishart(mean, float(rows), float(rows) - 2 + len(mean), _symmetric(scatter))

    def log_evidence(self, prior: Any, posterior: Any, statistics: Moments) -> float:
        size, rows = len(prior.mean), statistics.weight
        scales = prior.df * np.linalg.slogdet(prior.scale)[1] - posterior.df * np.linalg.slogdet(posterior.scale)[1]
        means = size * (np.log(prior.strength / posterior.strength) - rows * np.log(np.pi))
        return log_rising((prior.df - np.arange(size)) / 2, rows / 2).sum() + (scales + means) / 2

    def mode(self, posterior: Any) -> Any:
        return self.member(mean=posterior.mean, covariance=_over(posterior.scale, posterior.df + _size(posterior) + 2))

    def mean(self, posterior: Any) -> Any:
        divisor = posterior.df - _size(posterior) - 1
        self.require(divisor > 0, "The posterior covariance has no mean", "Add rows, or use method='map'")
        return self.member(mean=posterior.mean, covariance=_over(posterior.scale, divisor))

    def predictive(self, posterior: Any) -> Any:
        df = posterior.df - _size(posterior) + 1
        scale = _over(posterior.scale, df * posterior.strength / (posterior.strength + 1))
        return MultivariateT.stacked(df=df, location=posterior.mean, scale=scale)

    def marginals(self, posterior: Any) -> dict[str, QuantileFunction]:
        size = _size(posterior)
        each = NormalInverseGamma.stacked(
            mean=np.array(posterior.mean),
            strength=posterior.strength,
            shape=(posterior.df - size + 1) / 2,
            scale=posterior.scale.diagonal() / 2,
        )

        @cache
        def draws() -> Floats:
            return posterior.sample_coded(_DRAWS, 0)[:, size:]

        def covariance(below: Real, above: Real) -> Floats:
            """Exact for the variances. The other entries have no closed form, and come from fixed draws."""
            points, (i, j), diagonal = np.empty((np.size(below), size, size)), np.tril_indices(size), np.arange(size)
            points[:, i, j] = points[:, j, i] = np.quantile(draws(), np.ravel(below), axis=0)
            points[:, diagonal, diagonal] = each.of_variance.point_at(
                np.reshape(below, (-1, 1)), np.reshape(above, (-1, 1))
            )
            return points if np.ndim(below) else points[0]

        return {"mean": each.of_mean.point_at, "covariance": covariance}

    def size(self, member: Any) -> int:
        return len(member.mean) * (len(member.mean) + 3) // 2

    def score(self, members: Any, rows: Floats, folds: Ints) -> Floats:
        is_normal = isinstance(members, MultivariateNormal)
        centres, matrices = (members.mean, members.covariance) if is_normal else (members.location, members.scale)
        distances, log_dets = fold_distances(
            np.array(rows, order="C"), folds.astype(np.int64), centres, matrices, _DEPENDENT
        )
        own = members if is_normal else members.varied(df=members.df[folds])
        return own.log_density_at(distances, log_dets[folds], rows.shape[1])

    def completed(self, rows: Floats, weights: Floats) -> tuple[Moments, float]:
        """The expected statistics of incomplete rows at the maximum of their likelihood, by EM, and that maximum."""
        absent = np.isnan(rows)
        if (empty := absent.all(0)).any():
            raise NoEstimate(f"Column {self.columns[empty.argmax()]!r} has no values: all are missing. Drop it.")
        groups, filled = row_groups(absent), np.where(absent, np.nanmean(rows, 0), rows)
        statistics = Moments.of(filled, weights)
        for _ in range(_MOST_EM_STEPS):
            member, unseen = self.ml(statistics), np.zeros(statistics.scatter.shape)
            mean, covariance = member.mean, member.covariance
            for group in (group for group in groups if absent[group[0]].any()):
                lost, seen = np.flatnonzero(absent[group[0]]), np.flatnonzero(~absent[group[0]])
                link = covariance[np.ix_(seen, lost)]
                slopes = cho_solve(cho_factor(covariance[np.ix_(seen, seen)]), link)
                filled[np.ix_(group, lost)] = mean[lost] + (rows[np.ix_(group, seen)] - mean[seen]) @ slopes
                unseen[np.ix_(lost, lost)] += weights[group].sum() * (covariance[np.ix_(lost, lost)] - link.T @ slopes)
            statistics = Moments.of(filled, weights)
            statistics = statistics._replace(scatter=statistics.scatter + unseen)
            sds = np.sqrt(covariance.diagonal())
            moves = (statistics.covariance - covariance) / np.outer(sds, sds), (statistics.mean - mean) / sds
            if max(np.abs(move).max() for move in moves) < 1e-9 + 1e-15 * np.abs(mean / sds).max():
                return statistics, float(weights @ self.ml(statistics).checked().logpdf(rows))
        raise NoEstimate("The missing values leave too little to settle the covariance. Drop the emptiest columns.")


def _size(belief: Any) -> int:
    return belief.scale.shape[-1]


def _over(matrices: Floats, divisors: Real) -> Floats:
    return matrices / np.asarray(divisors)[..., None, None]


def _symmetric(matrices: Floats) -> Floats:
    return (matrices + matrices.swapaxes(-1, -2)) / 2
