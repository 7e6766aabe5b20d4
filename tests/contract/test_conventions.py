"""scikit-learn's conventions, and odd tables, for every estimator."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import densitas
from densitas import AutoDensity, DensitasError, Histogram, KernelDensity, LatentTree, Mixture, NeighborDensity

NORMALISED = [
    densitas.Independent(),
    Mixture(random_state=0),
    densitas.MixtureAverage(warp=True, random_state=0),
    LatentTree(random_state=0),
    KernelDensity(),
    KernelDensity("adaptive", repeats=True),
    Histogram(),
]
NOISE = np.random.default_rng(0).normal(size=60)
ODD_TABLES = {
    "four rows": np.array([1.5, 2.7183, 3.1, 9]),
    "constant": np.full(60, 0.1),
    "constant beside noise": np.column_stack([np.full(60, 0.1), NOISE]),
    "derived": np.column_stack([NOISE, NOISE[::-1], NOISE + NOISE[::-1]]),
    "duplicated": np.column_stack([NOISE, NOISE]),
    "wide": NOISE.reshape(5, 12),
    "huge offset": 1e9 + 1e-3 * NOISE,
    "huge outlier": np.column_stack([np.r_[NOISE[1:], 1e15], NOISE**2]),
    "orders of magnitude": np.exp(15 * NOISE),
    "mostly zeros": np.where(NOISE > 1.3, NOISE, 0),
    "one known value": np.column_stack([NOISE, np.r_[1.5, np.full(59, np.nan)]]),
    "two known values": np.column_stack([NOISE, np.r_[1.5, 2.25, np.full(58, np.nan)]]),
    "shares": np.clip(NOISE / 3 + 0.5, 0, 1),
    "labels only": {"a": NOISE > 0, "b": np.where(NOISE > 1, "x", "y")},
    "dates": {"day": np.datetime64("2024-01-01") + (30 * NOISE).astype(int)},
}


def differences(estimator):
    reasons = {
        "check_fit1d": "a 1-D input is one column",
        "check_sample_weight_equivalence_on_sparse_data": "scikit-learn 1.6 runs it even where sparse input is refused",
    }
    if isinstance(estimator, AutoDensity):
        reasons["check_sample_weight_equivalence_on_dense_data"] = "copies of a row can fall in different folds"
    return reasons


@parametrize_with_checks(
    [
        *NORMALISED[:5],
        Histogram(),
        NeighborDensity(),
        densitas.Screened(Mixture(random_state=0)),
        AutoDensity(effort="quick", candidates="independent,mixture"),
    ],
    expected_failed_checks=differences,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_pipelines_and_grid_searches():
    rows = NOISE[:, None] / 10 + np.repeat([[0], [5]], 30, axis=0)
    pipeline = make_pipeline(StandardScaler(), Mixture(random_state=0))
    search = GridSearchCV(pipeline, {"mixture__n_components": [1, 2]}, cv=5).fit(rows)
    assert search.best_params_ == {"mixture__n_components": 2}


def check_is_usable(estimator, table):
    assert np.isfinite(estimator.score_samples(table)).all()
    assert np.isfinite(estimator.score_samples(estimator.sample(50, random_state=0))).all()
    assert np.isfinite(estimator.score_samples(estimator.distribution_.impute(table))).all()
    assert not (estimator.distribution_.explain(table).to_numpy() < 0).any()


@pytest.mark.parametrize("name", ODD_TABLES)
@pytest.mark.parametrize("estimator", [*NORMALISED, AutoDensity(effort="quick", random_state=0)], ids=repr)
def test_odd_tables(estimator, name):
    check_is_usable(clone(estimator).fit(ODD_TABLES[name]), ODD_TABLES[name])


@pytest.mark.parametrize("name", ODD_TABLES)
def test_odd_tables_have_neighbours(name):
    assert np.isfinite(NeighborDensity().fit(ODD_TABLES[name]).score_samples(ODD_TABLES[name])).all()


CELLS = st.sampled_from([0.0, 1.0, 2.0, 100.0, 0.5, -1.0, 1e-7, np.nan]) | st.floats(-1e6, 1e6, width=32)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.tuples(CELLS, CELLS), min_size=2, max_size=40), st.sampled_from(NORMALISED))
def test_any_small_table_gives_a_usable_model_or_our_error(rows, estimator):
    try:
        fitted = clone(estimator).fit(np.array(rows))
    except DensitasError as error:
        assert "no values" in str(error)
    else:
        check_is_usable(fitted, np.array(rows))
