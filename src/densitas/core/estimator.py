"""What every density estimator shares: fitting, scoring and sampling around one method that learns a law."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, DensityMixin, clone
from sklearn.exceptions import NotFittedError

from densitas.core.distribution import Bound, Distribution
from densitas.core.law import Law
from densitas.core.refining import Composite, Fixed, Refiner
from densitas.core.simplification import Simplification
from densitas.core.streaming import refine
from densitas.errors import DensitasError
from densitas.io.frames import Table, as_array
from densitas.io.sources import Source, source_of
from densitas.numerics.arrays import Floats, Seed, generator
from densitas.numerics.threads import serial_blas, thread_limit
from densitas.table.inference import SchemaLike
from densitas.table.schema import Schema
from densitas.table.survey import survey
from densitas.table.training import Sample, checked_weights


class DensityEstimator(DensityMixin, BaseEstimator, ABC):  # type: ignore[misc]
    """Subclasses implement `fit_sample`, which is also how cross-validation fits them under one shared schema."""

    schema: SchemaLike = None
    random_state: Seed = None
    n_jobs: int | None = None
    distribution_: Distribution
    _earlier: Self | None = None

    @abstractmethod
    def fit_sample(self, sample: Sample) -> Self:
        """Set `distribution_`, and the other fitted attributes, from rows that are already coded."""

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to `X`: a path, an array or a data frame. A 1-D input is one column, and `y` is ignored.

        A folder, a large file or a Dask frame is fitted on a uniform sample, and then refined on every row.
        """
        if (source := source_of(X)) is None:
            table = Table.of(X)
            self.fit_sample(Sample.of(table, self.schema, sample_weight))
        elif sample_weight is not None:
            raise DensitasError("These data are read in batches. To weight them, give densitas.fit a column's name.")
        else:
            found = survey(source, self.schema, (), int(generator(self.random_state).integers(2**31)), lambda: None)
            self.fit_sample(Sample.of(table := found.table, found.schema))
            if found.rows > len(table):
                with thread_limit(self.n_jobs):
                    self._refine(source)
        self._remember_input(table)
        return self

    @property
    def refiner(self) -> Refiner:
        """The fit, in the form that can go on to more rows."""
        return getattr(self, "_refiner", None) or Fixed(self.distribution_.unbound)

    def _adopt(self, refiner: Refiner, schema: Schema | None = None) -> None:
        self._refiner, self.distribution_ = refiner, Bound(schema or self.distribution_.schema, refiner.law)

    def _refine(self, source: Source) -> None:
        if self.refiner.can_learn:
            self._adopt(refine(self.refiner, source, self.distribution_.schema, most_passes=2).refiner)

    def fresh(self, seed: Seed, earlier: Self | None = None) -> Self:
        """A copy to fit, which takes `seed` unless it has one of its own.

        It may start from an `earlier` copy's fit, to most of the same rows and at least the same columns.
        """
        copy: Self = clone(self)
        copy._earlier = earlier
        copy.random_state = seed if copy.random_state is None else copy.random_state
        return copy

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "distribution_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def describe(self) -> str:
        """What the fit came to, in a few words."""
        return type(self).__name__

    def _remember_input(self, table: Table) -> None:
        self.n_features_in_ = table.frame.width
        if table.library != "numpy":
            self.feature_names_in_ = np.array(table.frame.columns, object)
        elif hasattr(self, "feature_names_in_"):  # from an earlier fit
            del self.feature_names_in_

    def score_samples(self, X: Any) -> Floats:
        """The log-density of each row."""
        with thread_limit(self.n_jobs):
            return self._fitted_distribution.logpdf(X)

    @property
    def _fitted_distribution(self) -> Distribution:
        self._require_fit()
        return self.distribution_

    def _require_fit(self) -> None:
        if not hasattr(self, "distribution_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log-density per row."""
        scores = np.asarray(self.score_samples(X))  # a Dask frame's are lazy
        weights = checked_weights(sample_weight, len(scores))
        return float(np.average(scores[weights > 0], weights=weights[weights > 0]))

    def sample(self, n: int = 1, random_state: Seed = None) -> Any:
        """`n` random rows, as an array if the estimator was fitted to one, and otherwise as a frame."""
        schema = self._fitted_distribution.schema
        random_state = self.random_state if random_state is None else random_state
        are_floats = not schema.labels and all(column.storage == "float" for column in schema.numbers.values())
        if schema.library == "numpy" and are_floats and not schema.set_aside:
            return self.distribution_.sample_coded(n, random_state)
        rows = self.distribution_.sample(n, random_state)
        return as_array(rows) if schema.library == "numpy" else rows

    def plot(self, columns: Any = None, *, data: Any = None, ax: Any = None) -> Any:
        """Draw one column, or two against each other, beside `data` if given. Returns the Matplotlib axes."""
        return self._fitted_distribution.plot(columns, data=data, ax=ax)


class LawEstimator(DensityEstimator):
    """An estimator of a law of numbers and labels. Point masses, calendars and surprises are handled for it."""

    @abstractmethod
    def _learn(self, sample: Sample, rng: np.random.Generator) -> Law | Refiner:
        """A law of rows whose schema has no point masses, with all of its mass within the columns' supports."""

    def fit_sample(self, sample: Sample) -> Self:
        sample = sample.narrowed()
        simpler = self._simpler = Simplification(sample)
        plain = sample.recoded(simpler.schema, simpler.matrix(sample.matrix))
        with thread_limit(self.n_jobs), serial_blas:
            learned = self._learn(plain, generator(self.random_state))
            inner = learned if isinstance(learned, Refiner) else Fixed(learned)
            self._adopt(Composite((inner,), (simpler.matrix,), simpler.law), sample.schema)
        return self
