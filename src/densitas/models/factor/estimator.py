"""The estimator of common factors."""

import numpy as np
from sklearn.utils.extmath import randomized_svd

from densitas.core.estimator import LawEstimator
from densitas.core.law import Law
from densitas.core.product import Product
from densitas.models.factor.law import CommonFactors
from densitas.models.mixture.factors import factor_count
from densitas.models.mixture.independent import margins_of
from densitas.models.mixture.law import GaussianMixture
from densitas.models.mixture.seeding import resample
from densitas.numerics.arrays import Floats
from densitas.numerics.clock import out_of_time
from densitas.table.inference import SchemaLike
from densitas.table.training import Sample

_MOST_FACTORS, _MOST_COUNTED_ROWS = 40, 2000
_MOST_STEPS, _SETTLED = 50, 1e-3  # the mean change in the log of the noise
_PRIOR_ROWS = 2.0  # that show no dependence
_LEAST_NOISE = 1e-4  # of a column's variance


class Factors(LawEstimator):
    """Factor analysis of the numbers' normal scores, fitted by EM. Labels are taken on their own.

    The number of factors is that of the eigenvalues which stand above noise. Time and memory grow only linearly
    with the columns.
    """

    def __init__(self, *, schema: SchemaLike = None) -> None:
        self.schema = schema

    def describe(self) -> str:
        return f"{self.n_factors_} common factor{'s' * (self.n_factors_ != 1)}"

    def _learn(self, sample: Sample, rng: np.random.Generator) -> Law:
        data, fit = margins_of(sample)
        margins, rows, self.n_factors_ = data.coding.mixture(fit.parameters), data.rows, 0
        if len(margins.numbers) < 2:
            return data.coding.law(margins)
        counted = resample(rows, _MOST_COUNTED_ROWS) if len(rows.weights) > _MOST_COUNTED_ROWS else rows
        self.n_factors_ = min(factor_count(counted, evens_noise=True), _MOST_FACTORS)
        scores = (rows.values - fit.parameters.means.ravel()) / np.sqrt(fit.parameters.covariances.ravel())
        loadings, noise = _loadings_and_noise(scores, rows.weights, self.n_factors_)
        # Each column keeps the margin that it has on its own.
        scales = margins.covariances.ravel() / ((loadings**2).sum(1) + noise)
        law: Law = CommonFactors(margins.means.ravel(), loadings * np.sqrt(scales)[:, None], noise * scales)
        parts, columns = [law], [margins.numbers]
        if margins.labels:
            places, none = tuple(range(len(margins.labels))), slice(0)
            parts += [
                GaussianMixture(
                    np.ones(1), (), margins.means[:, none], margins.covariances[:, none], places, margins.tables
                )
            ]
            columns += [margins.labels]
        return data.coding.law(Product(tuple(parts), tuple(columns)))


def _loadings_and_noise(scores: Floats, weights: Floats, count: int) -> tuple[Floats, Floats]:
    """By EM from principal components (Rubin and Thayer, 1982), for standard scores with NaN where missing."""
    is_known, values = ~np.isnan(scores), np.nan_to_num(scores)
    known, rows, squares = is_known * weights[:, None], weights @ is_known, weights @ values**2
    _, sizes, axes = randomized_svd(values * np.sqrt(weights / weights.sum())[:, None], count, random_state=0)
    loadings, count = axes.T * sizes, len(sizes)
    noise = np.maximum(1 - (loadings**2).sum(1), 0.1)
    for _ in range(_MOST_STEPS):
        slopes = loadings / noise[:, None]
        products = (slopes[:, :, None] * loadings[:, None, :]).reshape(len(noise), -1)
        covariances = np.linalg.inv(np.eye(count) + (is_known @ products).reshape(-1, count, count))
        factors = np.einsum("ikl,il->ik", covariances, values @ slopes)
        seconds = (covariances + factors[:, :, None] * factors[:, None, :]).reshape(len(values), -1)
        crossed = values.T @ (weights[:, None] * factors)
        gram = (known.T @ seconds).reshape(-1, count, count) + _PRIOR_ROWS * noise[:, None, None] * np.eye(count)
        loadings = np.linalg.solve(gram, crossed[:, :, None])[:, :, 0]
        left = (np.maximum(squares - (loadings * crossed).sum(1), 0) + _PRIOR_ROWS * np.median(noise)) / (
            rows + _PRIOR_ROWS
        )
        before, noise = noise, np.maximum(left, _LEAST_NOISE)
        if np.abs(np.log(noise / before)).mean() < _SETTLED or out_of_time():
            break
    # A new row's residual is larger than a fitted one's, by about twice the factors for each row.
    return loadings, noise * (1 + 2 * count / (rows + _PRIOR_ROWS))
