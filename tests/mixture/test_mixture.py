"""Published results, and inputs on which other tools go wrong."""

import itertools

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from support import r_table

import densitas
from densitas import DensitasError, Mixture


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "file, unit, components, covariance, published",
    [  # from the vignette "A quick tour of mclust"
        ("faithful", 1, 3, "tied", -1126.326),
        ("diabetes_mclust", 1, 3, "full", -2303.496),
        ("acidity", 1, 2, "tied", -185.9493),
        ("galaxies", 1000, 3, "full", -203.1792),
    ],
)
def test_mclust_log_likelihoods_are_reached(file, unit, components, covariance, published, seed):
    rows = r_table(file).select(pl.selectors.numeric()).to_numpy() / unit
    model = Mixture(components, covariance=covariance, method="ml", schema="continuous", random_state=seed).fit(rows)
    assert published - 1e-3 < model.score_samples(rows).sum() < published + 10  # and not by way of a spike


def test_units_do_not_matter(rng):
    rows = rng.normal(size=(300, 2)) * [1e-9, 1e9]
    assert Mixture(1).fit(rows).score(rows) == pytest.approx(-2.8273, abs=1e-4)


def test_a_large_offset_does_not_matter(rng):
    values = 1e9 + rng.normal(0, 1e-3, 300)
    model = Mixture(1).fit(values)
    assert model.covariances_.item() == pytest.approx(1.036e-6, rel=1e-3)
    assert model.score(values) == pytest.approx(5.4712, abs=1e-4)


def test_float32(rng):
    values = rng.normal(3000, 0.5, (400, 1)).astype(np.float32)
    assert Mixture(1, method="ml").fit(values).covariances_.item() == pytest.approx(0.24756, abs=1e-5)


def test_ties_get_no_spikes(rng):
    values = rng.normal(5, 1.2, 400).round()
    model = Mixture(random_state=0).fit(values)
    assert model.n_components_ == 1
    assert -1.66 < model.score(values) < -1.632
    assert densitas.fit(values, random_state=0).logpdf(values).mean() < -1.632


def test_rounding_does_not_widen_samples(rng):
    values = rng.normal(20, 0.8, 20_000).round()
    assert Mixture(1).fit(values).distribution_.std() == pytest.approx(values.std(), rel=0.005)


def test_zeros_are_a_point_mass(rng):
    model = Mixture(random_state=0).fit(np.r_[np.zeros(30), rng.gamma(3, 2, 170)]).distribution_
    assert model.probability({0: 0}) == pytest.approx(0.15, abs=0.005)
    assert np.exp(model.logpdf([0.0])) == pytest.approx(0.15, abs=0.005)


def test_a_constant_column_adds_next_to_nothing(rng):
    x = rng.normal(size=200)
    rows = np.c_[x, np.full(200, 0.1)]
    assert Mixture(1).fit(rows).score(rows) == pytest.approx(Mixture(1).fit(x).score(x), abs=0.002)


def test_a_derived_column_earns_what_precision_allows_whatever_the_regulariser(rng):
    a, b = rng.normal(size=(2, 500))
    rows = np.c_[a, b, a + b]
    scores = [Mixture(1, **options).fit(rows).score(rows) for options in ({}, {"method": "ml"}, {"shrinkage": 3})]
    assert np.ptp(scores) < 0.05
    assert 11 < scores[0] - Mixture(1).fit(rows[:, :2]).score(rows[:, :2]) < 15


def test_few_rows_are_shrunk_and_ml_refuses(rng):
    rows, fresh = rng.normal(size=(5, 12)), rng.normal(size=(2000, 12))
    assert -30 < Mixture(random_state=0).fit(rows).score(fresh) < -17
    assert -30 < densitas.fit(rows, random_state=0).logpdf(fresh).mean() < -17
    with pytest.raises(DensitasError, match="at least 13 rows"):
        Mixture(1, method="ml").fit(rows)


@pytest.mark.parametrize("method", ["ml", "map"])
def test_em_does_not_stop_early(rng, method):
    values = np.r_[rng.normal(0, 1, 4250), rng.normal(2.5, 1, 750)]
    model = Mixture(2, method=method, random_state=0).fit(values)
    assert model.converged_
    assert model.weights_.max() == pytest.approx(0.805, abs=0.003 if method == "ml" else 0.01)
    assert model.score_samples(values).sum() == pytest.approx(-8393.10, abs=0.02)


def test_the_first_samples_are_a_fair_sample(rng):
    model = Mixture(2, random_state=0).fit(np.r_[rng.normal(-9, 1, 300), rng.normal(9, 1, 300)])
    assert 35 < (model.sample(1000, random_state=0)[:100] > 0).sum() < 65


@pytest.mark.parametrize("method", ["ml", "map"])
def test_a_tight_cluster_far_from_the_centre(rng, method):
    rows = np.r_[rng.normal(size=(1500, 3)), 1e6 + 1e-3 * rng.normal(size=(400, 3))]
    model = Mixture(2, method=method, random_state=0).fit(rows)
    assert_allclose(model.covariances_[model.weights_.argmin()], np.cov(rows[1500:].T), atol=3e-8)


@pytest.mark.parametrize("clusters", [1, 2, 5, 7])
def test_the_number_of_clusters_is_found(rng, clusters):
    angles = 2 * np.pi * rng.integers(clusters, size=1200) / clusters
    rows = 10 * np.c_[np.cos(angles), np.sin(angles)] + rng.normal(size=(1200, 2))
    assert Mixture(random_state=0).fit(rows).n_components_ == clusters


def test_a_factor_covariance_beats_a_full_one_on_few_rows(rng):
    loadings = rng.normal(size=(2, 40))
    rows = rng.normal(size=(1060, 2)) @ loadings + rng.normal(size=(1060, 40)) * rng.uniform(0.3, 1, 40)
    factor, full = (Mixture(1, covariance=name).fit(rows[:60]).score(rows[60:]) for name in ("factor", "full"))
    assert factor > full + 2


@pytest.mark.parametrize("estimator", [Mixture(random_state=0), densitas.AutoDensity(random_state=0)], ids=repr)
def test_scores_sum_to_one_over_the_grid(rng, estimator):
    a = rng.gamma(2, 2, 600)
    model = estimator.fit(np.c_[a.round(), (2 * (a + rng.normal(size=600))).round() / 2])
    grid = np.array(list(itertools.product(np.arange(-20, 90), np.arange(-40, 90, 0.5))))
    assert 0.995 < np.exp(model.score_samples(grid)).sum() * 0.5 <= 1


@pytest.mark.parametrize(
    "options",
    [{"n_components": 0}, {"covariance": "ful"}, {"method": "em"}, {"tol": -1}, {"n_init": 1.5}, {"n_jobs": 0}],
    ids=str,
)
def test_bad_options_are_named(rng, options):
    with pytest.raises(DensitasError, match=next(iter(options))):
        Mixture(**options).fit(rng.normal(size=50))


def test_a_factor_model_leaves_each_column_some_noise_of_its_own(rng):
    rows = rng.normal(size=(200, 1)) * [1, 2, 3, 4] + 1e-5 * rng.normal(size=(200, 4))
    covariance = Mixture(1, covariance="factor", method="ml", schema="continuous").fit(rows).covariances_[0]
    sds = np.sqrt(covariance.diagonal())
    assert np.linalg.eigvalsh(covariance / np.outer(sds, sds))[0] == pytest.approx(1e-4, rel=0.01)
