"""The baseline that every other model must beat."""

import numpy as np

from densitas.core.estimator import LawEstimator
from densitas.core.refining import Refiner
from densitas.models.mixture.data import MixtureData
from densitas.models.mixture.restarts import EMSettings, MixtureFit, fit_mixture
from densitas.table.inference import SchemaLike
from densitas.table.training import Sample


class Independent(LawEstimator):
    """Each column on its own: label frequencies, and for a number one Gaussian under a learned warp.

    Parameters
    ----------
    schema
        A `Schema`, a dict of overrides, or "continuous" to take every number as exact and unbounded.
    """

    def __init__(self, *, schema: SchemaLike = None) -> None:
        self.schema = schema

    def describe(self) -> str:
        return "each column on its own" if len(self.distribution_.schema) > 1 else "a smooth shape, with any heaps"

    def _learn(self, sample: Sample, rng: np.random.Generator) -> Refiner:
        data, fit = margins_of(sample)
        return fit.refiner(data)


def margins_of(sample: Sample) -> tuple[MixtureData, MixtureFit]:
    data = MixtureData(sample, "diagonal", warp=True, shrinkage=1)
    return data, fit_mixture(data, EMSettings(1, "bic", 1, 200, 1e-6), np.random.default_rng(0))
