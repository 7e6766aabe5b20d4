"""The mixture estimator."""

import math
import warnings
from typing import Literal

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from densitas.distributions.law import Law
from densitas.errors import DensitasError, check_choice, check_count, is_number
from densitas.estimators.base import LawEstimator
from densitas.learning.mixture import Settings, fit_mixture
from densitas.learning.mixture_data import MixtureData
from densitas.learning.mixture_problem import Covariance
from densitas.numerics.arrays import Seed
from densitas.table.inference import SchemaLike
from densitas.table.training import Sample


class Mixture(LawEstimator):
    """A mixture of Gaussians over the numbers, each with its own label probabilities, fitted by EM.

    Parameters
    ----------
    n_components
        A number, or "auto" to choose it by `criterion`.
    covariance
        "full", "tied" (one full matrix for all), "factor" (a few factors plus noise), "diagonal", or
        "spherical" (one variance, in the data's units).
    method
        "map" for weak priors that follow the data's scale, or "ml" for maximum likelihood.
    warp
        Whether to map each number to normal scores first, which suits skewed columns.
    shrinkage
        How many times stronger than the default the prior pulls covariances towards a diagonal.
    n_init
        The number of starts. "auto" takes more on small tables, where they are cheap.
    max_iter, tol
        EM stops when less than `tol` nats a row are left to gain. `tol=0` runs exactly `max_iter` plain steps.
    criterion
        "bic" finds the number of clusters. "aic" takes more components, which usually predicts better.
    schema
        A `Schema`, a dict of overrides, or "continuous" to take every number as exact and unbounded.

    Attributes
    ----------
    distribution_
        The fitted `Distribution`.
    n_components_, weights_
        The number of components, and their weights.
    means_, covariances_
        Shapes (components, numbers) and (components, numbers, numbers); of the normal scores if `warp` is set.
    n_iter_, converged_, objectives_
        The steps that the chosen start took, whether they sufficed, and the objective as it rose.
    """

    def __init__(
        self,
        n_components: int | Literal["auto"] = "auto",
        *,
        covariance: Covariance | Literal["diag"] = "full",
        method: Literal["map", "ml"] = "map",
        warp: bool = False,
        shrinkage: float = 1.0,
        n_init: int | Literal["auto"] = "auto",
        max_iter: int = 2000,
        tol: float = 1e-6,
        criterion: Literal["bic", "aic"] = "bic",
        schema: SchemaLike = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.n_components = n_components
        self.covariance = covariance
        self.method = method
        self.warp = warp
        self.shrinkage = shrinkage
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.criterion = criterion
        self.schema = schema
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _learn(self, sample: Sample, rng: np.random.Generator) -> Law:
        settings = self._settings()
        data = MixtureData(sample, self.covariance, self.warp, self.shrinkage, has_prior=self.method == "map")
        fit = fit_mixture(data, settings, rng)
        if not math.isfinite(fit.run.objective):
            raise DensitasError("EM broke down: a component's covariance became singular. Use method='map'.")
        if not fit.is_sound and self.tol:
            message = (
                "From every start, maximum likelihood put a spike on a few rows. Use method='map' or fewer components."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        mixture = data.mixture(fit.parameters)
        self.n_components_, self.weights_ = len(mixture.weights), mixture.weights
        self.means_, self.covariances_ = mixture.dense_moments()
        self.n_iter_, self.converged_, self.objectives_ = fit.run.steps, fit.run.converged, np.array(fit.run.objectives)
        return data.law(mixture)

    def describe(self) -> str:
        components = f"{self.n_components_} component{'s' * (self.n_components_ > 1)}"
        return f"{components}, {self.covariance} covariance" + ", warped numbers" * bool(self.warp)

    def _settings(self) -> Settings:
        check_count("n_components", self.n_components, otherwise="auto")
        check_count("n_init", self.n_init, otherwise="auto")
        check_count("max_iter", self.max_iter)
        check_choice("method", self.method, ("map", "ml"))
        check_choice("criterion", self.criterion, ("bic", "aic"))
        if not (is_number(self.tol) and 0 <= self.tol < math.inf):
            raise DensitasError(f"tol must be a number of at least 0, not {self.tol!r}.")
        components, restarts = (None if given == "auto" else int(given) for given in (self.n_components, self.n_init))
        return Settings(components, self.criterion, restarts, int(self.max_iter), float(self.tol))
