"""An estimator that takes each row as less than one independent observation."""

from typing import Self

import numpy as np

from densitas.core.estimator import DensityEstimator
from densitas.core.refining import Composite, only
from densitas.numerics.arrays import Seed
from densitas.table.training import Sample


class Discounted(DensityEstimator):
    """Fits `estimator` with every weight divided by `factor`.

    Estimators size themselves as if each unit of weight were a new observation. Rows that come in groups, or that
    carry survey weights, say less than that, and would be overfitted.
    """

    def __init__(self, estimator: DensityEstimator, factor: float, *, random_state: Seed = None) -> None:
        self.estimator = estimator
        self.factor = factor
        self.random_state = random_state

    def fit_sample(self, sample: Sample) -> Self:
        sample = sample.narrowed()
        lighter = sample.once(
            ("discounted", self.factor), lambda: Sample(sample.schema, sample.matrix, sample.weights / self.factor)
        )
        earlier = self._earlier.estimator_ if self._earlier else None
        self.estimator_: DensityEstimator = self.estimator.fresh(self.random_state, earlier).fit_sample(lighter)
        self._adopt(Composite((self.estimator_.refiner,), (np.asarray,), only, self.factor), sample.schema)
        return self

    def describe(self) -> str:
        return self.estimator_.describe()
