"""The mixture estimator."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, Self, cast

import numpy as np
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning

from densitas.core.estimator import LawEstimator
from densitas.core.refining import Composite, Gathered, Refiner
from densitas.core.streaming import refine
from densitas.errors import DensitasError, check_choice, check_count, is_number
from densitas.io.frames import Table
from densitas.io.sources import Source
from densitas.models.mixture.data import MixtureData
from densitas.models.mixture.problem import Covariance
from densitas.models.mixture.refiner import MixtureRefiner, running_average
from densitas.models.mixture.restarts import EMSettings, fit_mixture
from densitas.numerics.arrays import Floats, Ints, Seed, quiet_log
from densitas.numerics.threads import serial_blas, thread_limit
from densitas.table.inference import EMPTY, SchemaLike
from densitas.table.schema import Schema
from densitas.table.training import Sample, checked_weights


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

    def _learn(self, sample: Sample, rng: np.random.Generator) -> Refiner:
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
        self._running = fit.problem.statistics(fit.parameters)
        self._record(fit.refiner(data), fit.run.steps, fit.run.converged, fit.run.objectives)
        return self._mixtures

    def _record(self, mixtures: MixtureRefiner, steps: int, converged: bool, objectives: Sequence[float]) -> None:
        self._mixtures, mixture = mixtures, mixtures.mixture
        self.n_components_, self.weights_ = len(mixture.weights), mixture.weights
        self.means_, self.covariances_ = mixture.dense_moments()
        self.n_iter_, self.converged_, self.objectives_ = steps, converged, np.array(objectives)

    def _refine(self, source: Source) -> None:
        passes = refine(self.refiner, source, self.distribution_.schema, self.max_iter, self.tol)
        self._adopt(passes.refiner)
        mixtures = cast(MixtureRefiner, cast(Composite, passes.refiner).members[0])
        self._record(mixtures, len(passes.objectives), passes.converged, passes.objectives)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from one more batch, by online EM.

        The first batch is fitted in full, and settles the schema and the number of components. Bounds count only
        if they are declared, and a label that the first batch lacks must be declared too.
        """
        table = Table.of(X)
        if not hasattr(self, "distribution_"):
            sample = Sample.of(table, self.schema, sample_weight)
            if empty := [name for name, why in sample.schema.set_aside.items() if why == EMPTY]:
                raise DensitasError(f"Column {empty[0]!r} has no values in the first batch. Start with a larger one.")
            self.fit_sample(replace(sample, schema=_without_inferred_limits(sample.schema)))
            self._remember_input(table)
            return self
        schema, weights = self.distribution_.schema, checked_weights(sample_weight, len(table))
        matrix = schema.encode(table)
        for j, column in enumerate(schema):
            if (unknown := column.is_surprise(matrix[:, j]) & (weights > 0)).any():
                raise DensitasError(
                    f"Column {column.name!r}, row {unknown.argmax() + 1} is outside the schema that the first batch "
                    f"settled ({column.describe()}). Declare the column in full with schema=, and start again."
                )
        if not len(matrix):
            return self
        separation = self._simpler
        with thread_limit(self.n_jobs), serial_blas:
            (batch,) = self._mixtures.gather(separation.matrix(schema.unsurprising(matrix)), weights).parts
            self._running = running_average(self._running, batch)
            mixtures = self._mixtures.updated(Gathered(0.0, (self._running,)))
        self._adopt(Composite((mixtures,), (separation.matrix,), separation.law))
        self._record(mixtures, self.n_iter_ + 1, False, [])
        return self

    def predict_proba(self, X: Any) -> Floats:
        """The probability that each row belongs to each component. Missing values are integrated out.

        Parameters
        ----------
        X : path, array or frame

        Returns
        -------
        ndarray of shape (rows, components)
            In the order of `weights_` and `means_`.

        Examples
        --------
        >>> from densitas import Mixture
        >>> values = [0.11, 0.23, 0.34, 0.18, 9.15, 9.37, 9.26, 9.02]
        >>> Mixture(2, random_state=0).fit(values).predict_proba([0.2]).max().round(2).item()
        1.0
        """
        schema = self._fitted_distribution.schema
        evidence = schema.evidence(schema.unsurprising(schema.encode(X)))
        coding, mixture = self._mixtures.coding, self._mixtures.mixture
        laws = (self._simpler.law((coding.law(mixture.component(k)),)) for k in range(self.n_components_))
        with thread_limit(self.n_jobs):
            joint = (
                np.array([law.log_prob(evidence) for law in laws])
                if len(evidence)
                else np.empty((self.n_components_, 0))
            )
        joint = np.maximum(joint, -1e300) + quiet_log(self.weights_)[:, None]
        return softmax(joint.T, axis=1) if len(evidence) else joint.T

    def predict(self, X: Any) -> Ints:
        """The likeliest component of each row, from 0. See `predict_proba`."""
        return self.predict_proba(X).argmax(1)

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Ints:
        """`fit`, and then `predict`."""
        return self.fit(X, y, sample_weight).predict(X)

    def describe(self) -> str:
        components = f"{self.n_components_} component{'s' * (self.n_components_ > 1)}"
        return f"{components}, {self.covariance} covariance" + ", warped numbers" * bool(self.warp)

    def _settings(self) -> EMSettings:
        check_count("n_components", self.n_components, otherwise="auto")
        check_count("n_init", self.n_init, otherwise="auto")
        check_count("max_iter", self.max_iter)
        check_choice("method", self.method, ("map", "ml"))
        check_choice("criterion", self.criterion, ("bic", "aic"))
        if not (is_number(self.tol) and 0 <= self.tol < math.inf):
            raise DensitasError(f"tol must be a number of at least 0, not {self.tol!r}.")
        components, restarts = (None if given == "auto" else int(given) for given in (self.n_components, self.n_init))
        return EMSettings(components, self.criterion, restarts, int(self.max_iter), float(self.tol))


def _without_inferred_limits(schema: Schema) -> Schema:
    for j, column in schema.numbers.items():
        lower, upper = np.where(column.declared, column.bounds, (-np.inf, np.inf)).tolist()
        schema = schema.with_column(j, replace(column, lower=lower, upper=upper))
    return replace(schema, rules=())
