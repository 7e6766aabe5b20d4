"""The public estimators: each of `densitas.models` under scikit-learn's conventions.

Importing scikit-learn takes longer than most fits, so `densitas.fit` and the commands use the plain classes.
"""

from collections.abc import Sequence
from typing import Any, Literal, Self

from sklearn.base import BaseEstimator, DensityMixin, clone

from densitas.core.estimator import DensityEstimator
from densitas.io.frames import Table
from densitas.io.sources import source_of
from densitas.models import screened
from densitas.models.histogram import estimator as histogram
from densitas.models.kde import estimator as kernel
from densitas.models.mixture import average as mixture_average
from densitas.models.mixture import estimator as mixture
from densitas.models.mixture import independent
from densitas.models.neighbors import estimator as neighbors
from densitas.models.parametric import estimator as parametric
from densitas.models.tree import estimator as latent_tree
from densitas.numerics.arrays import Seed
from densitas.selection.fit import cycle
from densitas.selection.fit.candidates import Candidates
from densitas.table.inference import SchemaLike
from densitas.table.training import Sample


class Conventions(DensityEstimator, DensityMixin, BaseEstimator):  # type: ignore[misc]
    """Parameters, cloning, tags and display."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.__doc__ = cls.__doc__ or cls.__bases__[-1].__doc__

    def _copy(self) -> Self:
        return clone(self)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "distribution_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags


class Histogram(Conventions, histogram.Histogram):
    pass


class Independent(Conventions, independent.Independent):
    pass


class KernelDensity(Conventions, kernel.KernelDensity):
    pass


class LatentTree(Conventions, latent_tree.LatentTree):
    pass


class Mixture(Conventions, mixture.Mixture):
    pass


class MixtureAverage(Conventions, mixture_average.MixtureAverage):
    pass


class NeighborDensity(Conventions, neighbors.NeighborDensity):
    pass


class Screened(Conventions, screened.Screened):
    pass


class Parametric(Conventions, parametric.Parametric):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = False  # several columns must all be numbers
        tags.input_tags.allow_nan = self.method in (None, "ml") and self.prior is None  # one column always takes gaps
        return tags


class AutoDensity(Conventions):
    """`densitas.fit` as an estimator, with the same options.

    Attributes
    ----------
    distribution_
        The `Model` that `densitas.fit` returns.
    leaderboard_, evaluation_
        That model's leaderboard and honest score.
    """

    def __init__(
        self,
        *,
        schema: SchemaLike = None,
        target: str | int | None = None,
        rules: bool | str | Sequence[str] = True,
        cv: Any = None,
        candidates: Candidates = None,
        effort: Literal["quick", "standard", "thorough"] = "standard",
        time_limit: float | None = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        progress: bool = False,
    ) -> None:
        self.schema = schema
        self.target = target
        self.rules = rules
        self.cv = cv
        self.candidates = candidates
        self.effort = effort
        self.time_limit = time_limit
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.progress = progress

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """Run the design cycle on `X`. Rows that share a value of `groups` stay in one fold; `y` is ignored."""
        if source_of(X) is None:
            self._remember_input(X := Table.of(X))
        return self._run(X, sample_weight=sample_weight, groups=groups)

    def fit_sample(self, sample: Sample) -> Self:
        return self._run(sample)

    def _run(self, data: Any, **options: Any) -> Self:
        self.distribution_ = model = cycle.fit(data, **self.get_params(deep=False), **options)
        self.leaderboard_, self.evaluation_ = model.leaderboard, model.evaluation
        return self
