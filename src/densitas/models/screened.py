"""Feature selection around any estimator."""

from functools import partial
from operator import itemgetter
from typing import Self

from densitas.core.estimator import DensityEstimator
from densitas.core.product import Product
from densitas.core.refining import Composite
from densitas.errors import listing
from densitas.models.features import dependent_columns, informative_columns
from densitas.models.mixture.independent import Independent
from densitas.numerics.arrays import Seed
from densitas.numerics.threads import serial_blas
from densitas.table.inference import SchemaLike
from densitas.table.training import Sample


class Screened(DensityEstimator):
    """Fits `estimator` to the columns that matter, and each of the others on its own.

    Parameters
    ----------
    target
        With a target, the columns that inform it matter. Without one, those that depend on any other do.

    Attributes
    ----------
    kept_
        The names of the columns that `estimator_` was fitted to.
    """

    def __init__(
        self,
        estimator: DensityEstimator,
        target: str | None = None,
        *,
        schema: SchemaLike = None,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.target = target
        self.schema = schema
        self.random_state = random_state

    def fit_sample(self, sample: Sample) -> Self:
        sample = sample.narrowed()
        with serial_blas:
            if self.target is None:
                kept = dependent_columns(sample) or tuple(range(len(sample.schema)))
            else:
                target = sample.schema.index(self.target)
                kept = tuple(sorted((target, *informative_columns(sample, target))))
        rest = tuple(j for j in range(len(sample.schema)) if j not in kept)
        self.kept_: list[str] = [sample.schema.names[j] for j in kept]
        earlier = self._earlier.estimator_ if self._earlier and {*self.kept_} <= {*self._earlier.kept_} else None
        self.estimator_: DensityEstimator = self.estimator.fresh(self.random_state, earlier)
        self.estimator_.fit_sample(sample.select(kept))
        refiner = self.estimator_.refiner
        if rest:
            members = refiner, Independent().fit_sample(sample.select(rest)).refiner
            views = itemgetter((slice(None), list(kept))), itemgetter((slice(None), list(rest)))
            refiner = Composite(members, views, partial(Product, columns=(kept, rest)))
        self._adopt(refiner, sample.schema)
        return self

    def describe(self) -> str:
        apart = [name for name in self.distribution_.columns if name not in self.kept_]
        if not apart:
            return self.estimator_.describe()
        if self.target is not None:
            return f"{self.estimator_.describe()}, with each column but the target and its features on its own"
        return f"{self.estimator_.describe()}, with {listing(apart)} independent of the rest"
