"""The nearest-neighbour estimator."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NoReturn, Self

import numpy as np

from densitas.core.distribution import Distribution
from densitas.core.estimator import DensityEstimator
from densitas.errors import DensitasError, check_choice, check_count, listing
from densitas.models.neighbors.fitting import Balls
from densitas.numerics.arrays import Floats
from densitas.numerics.distinct import distinct_rows, row_groups
from densitas.numerics.threads import serial_blas, thread_limit
from densitas.table.evidence import Evidence
from densitas.table.inference import SchemaLike
from densitas.table.schema import Schema
from densitas.table.training import Sample

_MOST_KEPT = 32  # searches, each for another set of columns and labels


class NeighborDensity(DensityEstimator):
    """The classical k-nearest-neighbour estimate: k / (n x the volume of the ball that reaches the k-th neighbour).

    It does not integrate to one, so it has no samples or probabilities, and likelihood comparisons refuse it.
    `KernelDensity(bandwidth="adaptive")` is its normalised relative. Neighbours must share a row's labels.

    Parameters
    ----------
    k
        A number of rows, or "cv" to choose it by cross-validation.
    standardize
        Whether distances are taken in each column's own spread, so that units do not matter, rather than in
        the data's units, as in the textbook. "auto" does so unless `k` is given.
    schema
        A `Schema`, a dict of overrides, or "continuous" to take every number as exact and unbounded.

    Attributes
    ----------
    distribution_
        Answers `logpdf` and `marginal`.
    k_
        The k in use.
    """

    is_normalised = False

    def __init__(
        self,
        k: int | Literal["cv"] = "cv",
        *,
        standardize: bool | Literal["auto"] = "auto",
        schema: SchemaLike = None,
        n_jobs: int | None = None,
    ) -> None:
        self.k = k
        self.standardize = standardize
        self.schema = schema
        self.n_jobs = n_jobs

    def fit_sample(self, sample: Sample) -> Self:
        check_count("k", self.k, otherwise="cv")
        check_choice("standardize", self.standardize, ("auto", True, False))
        if self.k != "cv" and self.k > (rows := round(sample.weights.sum())):
            raise DensitasError(f"k is {self.k}, but there are only {rows} rows. Lower it, or leave it at 'cv'.")
        standardize = self.k == "cv" if self.standardize == "auto" else bool(self.standardize)
        with thread_limit(self.n_jobs), serial_blas:
            estimate = _NeighborEstimate(sample.narrowed(), None if self.k == "cv" else int(self.k), standardize)
        self.distribution_, self.k_ = estimate, estimate.k
        return self

    def describe(self) -> str:
        return f"{self.k_} nearest neighbour{'s' * (self.k_ > 1)}"


class _NeighborEstimate(Distribution):
    """A row with missing values is scored on the columns that it has, among the training rows that have those too."""

    def __init__(self, sample: Sample, k: int | None, standardize: bool) -> None:
        self._sample, self._balls = sample, dict[tuple[object, ...], Balls]()
        numbers = sample.schema.numbers
        self._units = np.ones(len(sample.schema))
        self._units[list(numbers)] = [column.spread if standardize else 1.0 for column in numbers.values()]
        self.k = k or self._best_k()

    @property
    def schema(self) -> Schema:
        return self._sample.schema

    def score_coded(self, matrix: Floats) -> Floats:
        """Numbers are points, whatever their rounding or bounds. A new label scores as the schema says."""
        matrix, scores = matrix.copy(), np.zeros(len(matrix))
        for j, column in self.schema.labels.items():
            is_new = column.is_surprise(matrix[:, j])
            scores[is_new] += column.log_surprise(matrix[is_new, j])
            matrix[is_new, j] = np.nan
        with serial_blas:
            for rows in row_groups(np.isnan(matrix)):
                scores[rows] += self._score_alike(matrix[rows])
        return scores

    def marginal(self, columns: str | int | Sequence[str | int]) -> Distribution:
        schema = super().marginal(columns).schema
        kept = [self.schema.index(name) for name in schema.names]
        sample = Sample(schema, self._sample.matrix[:, kept], self._sample.weights)
        return _NeighborEstimate(sample, self.k, standardize=bool((self._units != 1).any()))

    def log_prob(self, evidence: Evidence) -> NoReturn:
        raise DensitasError(
            "The k-nearest-neighbour estimate does not integrate to one, so it has no probabilities or samples. "
            "Use KernelDensity(bandwidth='adaptive')."
        )

    def draw(self, evidence: Evidence, rng: np.random.Generator) -> NoReturn:
        self.log_prob(evidence)

    def _best_k(self) -> int:
        matrix, weights = self._sample.matrix, self._sample.weights
        numbers = sorted(self.schema.numbers, key=lambda j: np.isnan(matrix[:, j]).sum())
        # Columns that are mostly missing values would leave too few complete rows to choose by.
        counts = np.logical_and.accumulate(~np.isnan(matrix[:, numbers]), axis=1).sum(0)
        numbers = sorted(j for j, count in zip(numbers, counts, strict=True) if count and 4 * count >= counts[0])
        return (
            self._balls_of(numbers, ~np.isnan(matrix[:, numbers]).any(1), ()).best_k()
            if numbers
            else min(2, len(weights))
        )

    def _score_alike(self, rows: Floats) -> Floats:
        """The scores of rows that have the same missing values."""
        matrix, weights, is_known = self._sample.matrix, self._sample.weights, ~np.isnan(rows[0])
        numbers, labels = ([j for j in sort if is_known[j]] for sort in (self.schema.numbers, self.schema.labels))
        is_complete = ~np.isnan(matrix[:, is_known]).any(1)
        if not is_complete.any():
            names = [name for name, known in zip(self.schema.names, is_known, strict=True) if known]
            raise DensitasError(f"No training row has all of {listing(names)}. Use KernelDensity instead.")
        firsts, kinds = distinct_rows(rows[:, labels])
        scores = np.empty(len(rows))
        for kind, codes in enumerate(rows[firsts][:, labels]):
            own, matches = kinds == kind, is_complete & (matrix[:, labels] == codes).all(1)
            # Labels that were never seen together count as half a row, spread as all rows are.
            peers, count = (matches, weights[matches].sum()) if matches.any() else (is_complete, 0.5)
            scores[own] = math.log(count / weights[is_complete].sum())
            if numbers:
                balls = self._balls_of(numbers, peers, tuple(zip(labels, codes, strict=True)))
                logs = balls.log_masses(rows[own][:, numbers] / self._units[numbers], np.array([self.k]))[0]
                scores[own] += logs - math.log(weights[peers].sum()) - np.log(self._units[numbers]).sum()
        return scores

    def _balls_of(self, numbers: list[int], peers: Any, labels: tuple[object, ...]) -> Balls:
        if (balls := self._balls.get(key := (*numbers, labels))) is None:
            if len(self._balls) >= _MOST_KEPT:
                self._balls.clear()
            points = (self._sample.matrix.T[numbers].compress(peers, axis=1) / self._units[numbers, None]).T
            spread = min(self.schema.numbers[j].spread / self._units[j] for j in numbers)
            balls = self._balls[key] = Balls(points, self._sample.weights[peers], spread / 2)
        return balls
