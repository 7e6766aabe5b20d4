"""`densitas.fit` as a scikit-learn estimator."""

from collections.abc import Sequence
from typing import Any, Literal, Self

from densitas.core.estimator import DensityEstimator
from densitas.io.frames import Table
from densitas.io.sources import source_of
from densitas.numerics.arrays import Seed
from densitas.selection.fit import cycle
from densitas.selection.fit.candidates import Candidates
from densitas.table.inference import SchemaLike
from densitas.table.training import Sample


class AutoDensity(DensityEstimator):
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
