"""An average of mixtures, which predicts better than any one of them."""

from typing import Literal

import numpy as np

from densitas.core.estimator import LawEstimator
from densitas.core.refining import Refiner
from densitas.errors import check_count
from densitas.models.mixture.data import MixtureData
from densitas.models.mixture.growth import grow_mixtures, resumed_mixtures
from densitas.models.mixture.problem import Covariance
from densitas.models.mixture.refiner import MixtureRefiner
from densitas.numerics.arrays import Seed
from densitas.table.inference import SchemaLike
from densitas.table.training import Sample


class MixtureAverage(LawEstimator):
    """Several mixtures of about the size that AIC favours, each grown by splitting components, and averaged.

    Use it for a density, and `Mixture` for clusters. `covariance`, `warp`, `shrinkage` and `schema` are as there.

    Parameters
    ----------
    n_chains
        How many times to grow a mixture from a new start. Each gives one or two members.

    Attributes
    ----------
    distribution_
        The fitted `Distribution`.
    sizes_
        The number of components in each member.
    """

    def __init__(
        self,
        *,
        covariance: Covariance | Literal["diag"] = "full",
        warp: bool = False,
        shrinkage: float = 1.0,
        n_chains: int = 2,
        schema: SchemaLike = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.covariance = covariance
        self.warp = warp
        self.shrinkage = shrinkage
        self.n_chains = n_chains
        self.schema = schema
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _learn(self, sample: Sample, rng: np.random.Generator) -> Refiner:
        check_count("n_chains", self.n_chains)
        data = MixtureData(sample, self.covariance, self.warp, self.shrinkage)
        self._mixtures: MixtureRefiner
        if self._earlier and not (data.form.factors or self._earlier._mixtures.coding.form.factors):
            self._mixtures = resumed_mixtures(data, self._earlier._mixtures, rng)
        else:
            self._mixtures = grow_mixtures(data, self.n_chains, rng)
        self.sizes_ = sorted(components for components, _ in self._mixtures.members)
        return self._mixtures

    def describe(self) -> str:
        return f"mixtures of {', '.join(map(str, self.sizes_))} components"
