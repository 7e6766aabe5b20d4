import numpy as np
import pytest
from contract.subject import table
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from densitas import DensitasError, Histogram


@pytest.mark.parametrize("bins", [1, 7, "auto", "fd", "scott", "sturges", "rice", "sqrt", [-9, -1, 0, 0.5, 9]])
def test_it_matches_numpy(bins):
    values = np.random.default_rng(0).normal(size=500)
    heights, edges = np.histogram(values, bins, density=True)
    model = Histogram(bins).fit(values)
    assert_allclose(model.edges_, edges)
    assert_allclose(np.exp(model.score_samples((edges[1:] + edges[:-1]) / 2)), heights, atol=1e-8)
    assert_allclose(np.exp(model.score_samples([values.min(), values.max()])), heights[[0, -1]], atol=1e-8)


def test_several_columns_match_numpy():
    rng = np.random.default_rng(0)
    data, weights = rng.normal(size=(800, 2)), 1 + rng.random(800)
    heights, edges = np.histogramdd(data, (4, 6), weights=weights, density=True)
    middles = np.stack(np.meshgrid(*((e[1:] + e[:-1]) / 2 for e in edges), indexing="ij"), axis=-1).reshape(-1, 2)
    for bins in ([4, 6], {"x1": 6, "x0": 4}, edges):
        model = Histogram(bins).fit(data, sample_weight=weights)
        assert_allclose(np.exp(model.score_samples(middles)), heights.ravel(), atol=1e-8)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    st.sampled_from(["cv", "fd", "sqrt", 7, 500]), st.sampled_from([0.1, 1, 5]), st.floats(2, 40), st.integers(0, 99)
)
def test_edges_part_rounding_cells_and_all_mass_is_kept(bins, step, spread, seed):
    values = (np.random.default_rng(seed).normal(0, spread, 200).round() * step).round(1)
    model = Histogram(bins, schema={"x0": {"resolution": step}}).fit(values)
    assert_allclose(model.edges_ / step % 1, 0.5, atol=1e-6)
    assert_allclose(model.distribution_.probability({"x0": (None, None)}), 1)
    cells = np.arange(-3000, 3001) * step
    assert 0.999 < np.exp(model.score_samples(cells)).sum() * step < 1 + 1e-9


def test_given_edges_count_rounded_values_as_numpy_does():
    values, edges = np.random.default_rng(0).integers(-20, 21, 500), [-20, -5, 0, 7.5, 20]
    model = Histogram(edges).fit(values).distribution_
    found = [model.probability({"x0": ends}) for ends in [(-20, -6), (-5, -1), (0, 7), (8, 20)]]
    assert_allclose(found, np.histogram(values, edges)[0] / 500, atol=1e-8)


def test_cv_finds_few_bins_for_a_flat_law_and_many_for_a_comb():
    rng = np.random.default_rng(0)
    assert Histogram().fit(rng.uniform(-1, 1, 2000)).n_bins_ <= 3
    assert Histogram().fit(rng.normal(rng.integers(-4, 5, 2000), 0.1)).n_bins_ > 50


def test_cv_survives_duplicates_and_an_outlier():
    train, test = np.random.default_rng(0).normal(size=(2, 500))
    for spoilt in (train.repeat(3), np.append(train, 1e9)):
        assert Histogram().fit(spoilt).score(test) > stats.norm.logpdf(test).mean() - 0.08


@pytest.mark.parametrize("decimals", [0, 15])
def test_a_value_past_the_edges_scores_low_but_finite(decimals):
    model = Histogram().fit(np.random.default_rng(0).normal(0, 10, 300).round(decimals))
    scores = model.score_samples([0.0, 100.0, 1e4, 1e12])
    assert np.isfinite(scores).all() and (np.diff(scores) < 0).all()
    draws = model.distribution_.given({"x0": (100, None)}).sample(4000, random_state=0)["x0"]
    share = model.distribution_.given({"x0": (100, None)}).probability({"x0": (300, None)})
    assert abs((draws >= 300).mean() - share) < 0.03


def test_profiles_equal_scoring_afresh():
    rng, frame = np.random.default_rng(0), table(400, 0).drop("claim")
    model = Histogram(4).fit(frame).distribution_
    evidence, rows = model.schema.evidence(model.schema.encode(frame[:30])), rng.integers(30, size=100)
    for column in range(4):
        at = rng.integers(3, size=100) * 1.0 if column == 3 else rng.normal(0, 6, 100)
        for lower, upper in [(at, at), (at, at + 1), (at - np.inf, at), (at, at + np.inf)][: 1 if column == 3 else 4]:
            afresh = model.log_prob(evidence.take(rows).with_column(column, lower, upper, span=True))
            assert_allclose(model.profile(evidence, column)(rows, lower, upper), afresh, atol=1e-7)


def test_a_count_has_no_more_bins_than_values():
    assert_array_equal(Histogram(50).fit(np.arange(10)).edges_, np.arange(11) - 0.5)


@pytest.mark.parametrize("bins", [0, -3, 2.5, True, None, "sturgis", [3, 1, 2], [0, np.inf], {"y": 3}, 10**9, [-2, -1]])
def test_bad_bins_get_a_clear_error(bins):
    with pytest.raises(DensitasError, match=r"bins|column"):
        Histogram(bins).fit(np.random.default_rng(0).exponential(size=50))
