import math

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.spatial.distance import cdist

from densitas import DensitasError, NeighborDensity


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def classical(data, queries, k):
    columns, radii = data.shape[1], np.sort(cdist(queries, data), axis=1)[:, k - 1]
    return np.log(k / len(data) * math.gamma(columns / 2 + 1) / (math.sqrt(math.pi) * radii) ** columns)


@pytest.mark.parametrize("columns", [1, 2, 5, 20])
@pytest.mark.parametrize("k", [1, 7, 200])
def test_it_is_k_over_n_times_the_volume(columns, k, rng):
    data, queries = 1e6 + rng.normal(size=(2, 200, columns))
    assert_allclose(NeighborDensity(k).fit(data).score_samples(queries), classical(data, queries, k), atol=1e-7)


def test_weights_gaps_and_labels(rng):
    data, counts, queries = rng.normal(size=(100, 2)), rng.integers(1, 4, 100), rng.normal(size=(20, 2))
    model, repeated = NeighborDensity(9).fit(data, sample_weight=counts), data.repeat(counts, axis=0)
    assert_allclose(model.score_samples(queries), classical(repeated, queries, 9))
    alone = classical(repeated[:, :1], queries[:, :1], 9)
    assert_allclose(model.score_samples(queries * [1, np.nan]), alone)
    assert_allclose(model.distribution_.marginal("x0").logpdf(queries[:, 0]), alone)
    labelled = NeighborDensity(5).fit(pl.DataFrame({"size": data[:, 0], "kind": ["a"] * 30 + ["b"] * 70}))
    expected = classical(data[:30, :1], queries[:, :1], 5) + np.log(0.3)
    assert_allclose(labelled.score_samples({"size": queries[:, 0], "kind": ["a"] * 20}), expected)
    assert np.isfinite(labelled.score_samples({"size": [0.0], "kind": ["new"]})).all()


@pytest.mark.parametrize("k", [1, 3, "cv"])
def test_duplicates_stay_finite(k, rng):
    values = rng.normal(0, 3, 4000).round()
    model = NeighborDensity(k, schema="continuous").fit(values)
    assert np.isfinite(model.score_samples(values)).all()
    assert_allclose(np.exp(model.score_samples([0.0, 1e-9])), np.mean(values == 0), rtol=0.5)
    distinct = rng.normal(size=(50, 2))
    assert np.isfinite(NeighborDensity(k).fit(distinct).score_samples(distinct)).all()


@pytest.mark.parametrize("columns", [1, 2, 3])
def test_the_chosen_k_is_about_as_good_as_the_best(columns, rng):
    data, queries = rng.normal(size=(2, 1500, columns))
    truth = stats.norm.logpdf(queries).sum(1)
    errors = [np.abs(classical(data, queries, k) - truth).mean() for k in (4, 8, 16, 32, 64, 128, 256)]
    assert np.abs(NeighborDensity().fit(data).score_samples(queries) - truth).mean() < 1.5 * min(errors)


def test_units_do_not_matter_by_default(rng):
    data, units = rng.normal(size=(300, 2)), np.array([1e-9, 1e9])
    plain, scaled = (NeighborDensity().fit(x).score_samples(x) for x in (data, data * units))
    assert_allclose(scaled, plain, atol=1e-6)


def test_it_refuses_what_needs_a_normalised_density(rng):
    model = NeighborDensity(3).fit(rng.normal(size=20))
    for ask in (lambda: model.sample(1), lambda: model.distribution_.probability({"x0": (0, 1)})):
        with pytest.raises(DensitasError, match="bandwidth='adaptive'"):
            ask()


@pytest.mark.parametrize(("k", "message"), [(21, "only 20 rows"), (0, "at least 1"), (2.5, "whole"), ("auto", "'cv'")])
def test_a_bad_k_gets_a_clear_error(k, message, rng):
    with pytest.raises(DensitasError, match=message):
        NeighborDensity(k).fit(rng.normal(size=20))
