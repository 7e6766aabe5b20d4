"""The normal's conjugate forms: an unknown mean, an unknown variance, or both."""

from typing import Any

import numpy as np

from densitas.families.gamma import Gamma, InverseGamma
from densitas.families.normal import Normal
from densitas.families.normal_priors import NormalInverseGamma
from densitas.families.student_t import StudentT
from densitas.families.univariate import Univariate
from densitas.models.parametric.conjugate import Conjugacy, QuantileFunction
from densitas.models.parametric.estimate import even_shares
from densitas.numerics.arrays import Floats, Ints
from densitas.numerics.moments import Moments
from densitas.numerics.special import LOG_ROOT_2PI, log_rising, normal_quantile
lazy from densitas.models.parametric.leave_out import other_moments

WEAK = 0.01  # the rows that a default prior's mean is worth


class Gaussian(Conjugacy):
    """A family whose statistics are the weight, the mean and the scatter."""

    def summarise(self, rows: Floats, weights: Floats) -> Moments:
        return Moments.of(rows, weights)

    def other_folds(self, rows: Floats, weights: Floats, folds: Ints) -> Moments:
        return other_moments(rows, weights, folds)


class OneNormal(Gaussian):
    def log_likelihood(self, member: Any, statistics: Moments) -> float:
        squares = _squares(statistics, member.mean)
        return -statistics.weight * (np.log(member.sd) + LOG_ROOT_2PI) - squares / member.sd / member.sd / 2

    def errors(self, member: Any, statistics: Moments) -> dict[str, Any]:
        errors = {"mean": member.sd / np.sqrt(statistics.weight), "sd": member.sd / np.sqrt(2 * statistics.weight)}
        return {name: error for name, error in errors.items() if name not in self.fixed}

    def _variance(self, statistics: Moments) -> Floats:
        """About the fixed mean, or else about the data's own."""
        rows, mean, _ = _unpacked(statistics)
        variance = _squares(statistics, self.fixed.get("mean", mean)) / rows
        reason = "Column {} is constant or has only 1 row (1 sample), so it shows no spread"
        self.require(variance > (2e-16 * mean) ** 2, reason, "Add other values, or give a prior")
        return variance


class MeanAndVariance(OneNormal):
    priors = (NormalInverseGamma,)
    example = "NormalInverseGamma(mean=0, strength=1, shape=2, scale=1), or fix sd for a Normal prior on the mean"

    def ml(self, statistics: Moments) -> Any:
        return self.member(mean=statistics.mean[..., 0], sd=np.sqrt(self._variance(statistics)))

    def default_prior(self, statistics: Moments) -> Any:
        """Centred on the data, with the mean variance that they show, and too heavy a tail to have a variance."""
        variance = self._variance(statistics)
        return NormalInverseGamma.stacked(mean=statistics.mean[..., 0], strength=WEAK, shape=1.5, scale=variance / 2)

    def update(self, prior: Any, statistics: Moments) -> Any:
        belief = Moments(np.array(prior.strength), np.expand_dims(prior.mean, -1), np.zeros((1, 1)))
        strength, mean, scatter = _unpacked(statistics.merge(belief))
        shape, scale = prior.shape + statistics.weight / 2, prior.scale + scatter / 2
        return NormalInverseGamma.stacked(mean=mean, strength=strength, shape=shape, scale=scale)

    def reference(self, statistics: Moments) -> Any:
        rows, mean, scatter = _unpacked(statistics)
        self.require(rows > 1, "The weights of column {} come to one row or less", "Scale them to count rows")
        return NormalInverseGamma.stacked(mean=mean, strength=rows, shape=(rows - 1) / 2, scale=scatter / 2)

    def log_evidence(self, prior: Any, posterior: Any, statistics: Moments) -> float:
        return _log_variance_evidence(prior, posterior, statistics) + 0.5 * np.log(prior.strength / posterior.strength)

    def mode(self, posterior: Any) -> Any:
        return self.member(mean=posterior.mean, sd=np.sqrt(posterior.scale / (posterior.shape + 1.5)))

    def mean(self, posterior: Any) -> Any:
        self.require(posterior.shape > 1, "The posterior variance has no mean", "Add rows, or use method='map'")
        return self.member(mean=posterior.mean, sd=np.sqrt(posterior.scale / (posterior.shape - 1)))

    def predictive(self, posterior: Any) -> Any:
        return posterior.of_mean.varied(scale=np.sqrt(posterior.scale / posterior.shape * (1 + 1 / posterior.strength)))

    def marginals(self, posterior: Any) -> dict[str, QuantileFunction]:
        return {"mean": posterior.of_mean.point_at, "sd": _root_of(posterior.of_variance)}

    def plausible(self, posterior: Any) -> Univariate:
        first, second = np.hsplit(even_shares(2), 2)
        sd = _root_of(posterior.of_variance)(first, 1 - first)
        return self.member(
            mean=posterior.mean + sd / np.sqrt(posterior.strength) * normal_quantile(second, 1 - second), sd=sd
        )


class MeanOnly(OneNormal):
    priors = (Normal,)
    example = "Normal(mean=0, sd=10), since sd is fixed"

    def ml(self, statistics: Moments) -> Any:
        return self.member(mean=statistics.mean[..., 0])

    def default_prior(self, statistics: Moments) -> Any:
        return Normal.stacked(mean=statistics.mean[..., 0], sd=self.fixed["sd"] / np.sqrt(WEAK))

    def update(self, prior: Any, statistics: Moments) -> Any:
        rows, mean, _ = _unpacked(statistics)
        worth = (self.fixed["sd"] / prior.sd) ** 2
        centre = mean + worth / (worth + rows) * (prior.mean - mean)
        return Normal.stacked(mean=centre, sd=self.fixed["sd"] / np.sqrt(worth + rows))

    def reference(self, statistics: Moments) -> Any:
        return Normal.stacked(mean=statistics.mean[0], sd=self.fixed["sd"] / np.sqrt(statistics.weight))

    def log_evidence(self, prior: Any, posterior: Any, statistics: Moments) -> float:
        at = np.array([posterior.mean])
        return (
            self.log_likelihood(self.mean(posterior), statistics)
            + (prior.log_density(at) - posterior.log_density(at))[0]
        )

    def mode(self, posterior: Any) -> Any:
        return self.mean(posterior)

    def mean(self, posterior: Any) -> Any:
        return self.member(mean=posterior.mean)

    def predictive(self, posterior: Any) -> Any:
        return Normal.stacked(mean=posterior.mean, sd=np.hypot(posterior.sd, self.fixed["sd"]))

    def marginals(self, posterior: Any) -> dict[str, QuantileFunction]:
        return {"mean": posterior.point_at}


class VarianceOnly(OneNormal):
    """An InverseGamma is a prior on the variance, and a Gamma one on the precision, with its own mode and mean."""

    priors = (InverseGamma, Gamma)
    example = "InverseGamma(shape=2, scale=1) on the variance, since mean is fixed"

    def ml(self, statistics: Moments) -> Any:
        return self.member(sd=np.sqrt(self._variance(statistics)))

    def default_prior(self, statistics: Moments) -> Any:
        return InverseGamma.stacked(shape=1.5, scale=self._variance(statistics) / 2)

    def update(self, prior: Any, statistics: Moments) -> Any:
        scale = _of_variance(prior).scale + _squares(statistics, self.fixed["mean"]) / 2
        return prior.varied(shape=prior.shape + statistics.weight / 2, **{list(prior.domains)[1]: scale})

    def reference(self, statistics: Moments) -> Any:
        return self.update(InverseGamma.stacked(shape=0.0, scale=0.0), statistics)

    def log_evidence(self, prior: Any, posterior: Any, statistics: Moments) -> float:
        return _log_variance_evidence(_of_variance(prior), _of_variance(posterior), statistics)

    def _with_divisor(self, posterior: Any, divisor: Floats) -> Any:
        self.require(divisor > 0, "The posterior leaves the variance infinite", "Add rows, or use method='bayes'")
        return self.member(sd=np.sqrt(_of_variance(posterior).scale / divisor))

    def mode(self, posterior: Any) -> Any:
        return self._with_divisor(posterior, posterior.shape + (-1 if isinstance(posterior, Gamma) else 1))

    def mean(self, posterior: Any) -> Any:
        return self._with_divisor(posterior, posterior.shape - (0 if isinstance(posterior, Gamma) else 1))

    def predictive(self, posterior: Any) -> Any:
        scale = np.sqrt(_of_variance(posterior).scale / posterior.shape)
        return StudentT.stacked(df=2 * posterior.shape, location=self.fixed["mean"], scale=scale)

    def marginals(self, posterior: Any) -> dict[str, QuantileFunction]:
        return {"sd": _root_of(_of_variance(posterior))}


def _unpacked(statistics: Moments) -> tuple[Floats, Floats, Floats]:
    return statistics.weight, statistics.mean[..., 0], statistics.scatter[..., 0, 0]


def _squares(statistics: Moments, about: Any) -> Floats:
    rows, mean, scatter = _unpacked(statistics)
    return scatter + rows * (mean - about) ** 2


def _of_variance(belief: Any) -> InverseGamma:
    return InverseGamma.stacked(shape=belief.shape, scale=belief.rate) if isinstance(belief, Gamma) else belief


def _root_of(variance: Univariate) -> QuantileFunction:
    return lambda below, above: np.sqrt(variance.point_at(below, above))


def _log_variance_evidence(prior: Any, posterior: Any, statistics: Moments) -> float:
    half = statistics.weight / 2
    scales = prior.shape * np.log(prior.scale / posterior.scale) - half * np.log(posterior.scale)
    return log_rising(prior.shape, half) + scales - statistics.weight * LOG_ROOT_2PI
