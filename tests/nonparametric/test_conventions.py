"""scikit-learn's conventions, odd tables, and the queries built on these laws."""

import numpy as np
import pytest
from contract.subject import table
from numpy.testing import assert_allclose
from sklearn.utils.estimator_checks import parametrize_with_checks

from densitas import Histogram, KernelDensity, NeighborDensity

DIFFERENCES = {
    "check_fit1d": "a 1-D input is one column",
    "check_estimators_empty_data_messages": "the error has its own wording",
    "check_n_features_in_after_fitting": "the error has its own wording",
    "check_estimator_sparse_array": "the error has its own wording",
    "check_estimator_sparse_matrix": "the error has its own wording",
}
NORMALISED = [KernelDensity(), KernelDensity("adaptive", repeats=True), KernelDensity("sheather_jones"), Histogram()]
NOISE = np.random.default_rng(0).normal(size=60)
ODD_TABLES = {
    "two rows": np.array([1.5, 2.7183]),
    "constant": np.full(60, 0.1),
    "constant beside noise": np.column_stack([np.full(60, 0.1), NOISE]),
    "derived": np.column_stack([NOISE, NOISE[::-1], NOISE + NOISE[::-1]]),
    "wide": NOISE.reshape(5, 12),
    "huge offset": 1e9 + 1e-3 * NOISE,
    "mostly zeros": np.where(NOISE > 1.3, NOISE, 0),
    "one known value": np.column_stack([NOISE, np.r_[1.5, np.full(59, np.nan)]]),
    "labels only": {"a": NOISE > 0, "b": np.where(NOISE > 1, "x", "y")},
    "dates": {"day": np.datetime64("2024-01-01") + (30 * NOISE).astype(int)},
}


@parametrize_with_checks(
    [KernelDensity(), Histogram(), NeighborDensity()], expected_failed_checks=lambda _: DIFFERENCES
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", ODD_TABLES)
@pytest.mark.parametrize("estimator", [*NORMALISED, NeighborDensity()], ids=repr)
def test_odd_tables_get_finite_scores(estimator, name):
    assert np.isfinite(estimator.fit(ODD_TABLES[name]).score_samples(ODD_TABLES[name])).all()
    assert estimator.describe()
    if not isinstance(estimator, NeighborDensity):
        assert np.isfinite(estimator.score_samples(estimator.sample(50, random_state=0))).all()


def test_quantiles_are_the_kernels_not_the_samples():
    model = KernelDensity(1).fit(np.random.default_rng(0).normal(size=20)).distribution_
    assert_allclose(model.quantile([0.01, 0.99]), [-3.374705, 2.766685], atol=1e-6)


@pytest.mark.parametrize("estimator", [*NORMALISED, KernelDensity(1.0, kernel="epanechnikov")], ids=repr)
def test_queries_use_the_rest_of_the_row(estimator):
    model, rows = estimator.fit(table(400, 0)).distribution_, table(60, 1).drop_nulls()
    assert np.corrcoef(model.predict(rows, "size"), rows["size"])[0, 1] > 0.7
    assert not np.isnan(model.explain(rows).to_numpy()).any()
    size, levels = model.marginal("size"), [1e-4, 0.3, 0.999]
    assert_allclose(size.cdf(size.quantile(levels)), levels, rtol=1e-4)
