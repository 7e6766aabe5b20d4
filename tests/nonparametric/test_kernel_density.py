import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from nonparametric.oracles import COMPACT
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats
from scipy.special import logsumexp
from sklearn.base import clone
from support import r_table

from densitas import DensitasError, KernelDensity
from densitas.core import storage


@pytest.fixture
def rng():
    return np.random.default_rng(0)


# R 4.2.2: bw.nrd0(x) and bw.SJ(x, nb=100000)
R_BANDWIDTHS = {
    "acidity": {"silverman": 0.341958, "sheather_jones": 0.17783},
    "galaxies": {"silverman": 1001.84, "sheather_jones": 638.26},
    "precip": {"silverman": 3.84789, "sheather_jones": 3.942},
    "rivers": {"silverman": 92.3625, "sheather_jones": 53.633},
    "sp500": {"silverman": 0.131589, "sheather_jones": 0.13162},
    "geyser": {"silverman": 3.9978, "sheather_jones": 2.5687},
}


@pytest.mark.parametrize("name", R_BANDWIDTHS)
@pytest.mark.parametrize("rule", ["silverman", "sheather_jones"])
def test_rules_match_r(name, rule):
    expected, values = R_BANDWIDTHS[name][rule], r_table(name).to_series().to_numpy()
    assert_allclose(KernelDensity(rule, schema="continuous").fit(values).bandwidth_, expected, rtol=0.01)


def test_scotts_rule_matches_scipy(rng):
    data = rng.normal(size=(400, 3)) * [1e-6, 1, 8000]
    expected = np.sqrt(np.diag(stats.gaussian_kde(data.T).covariance))
    assert_allclose(KernelDensity("scott").fit(data).bandwidth_, expected)


@pytest.mark.parametrize("rule", ["scott", "silverman", "sheather_jones", "cv", "adaptive"])
def test_bandwidths_follow_the_scale(rule, rng):
    values = rng.normal(50000, 8000, 400)
    bandwidth = KernelDensity(rule).fit(values).bandwidth_
    assert 1200 < bandwidth < 4800
    assert_allclose(KernelDensity(rule).fit(values * 1e-9).bandwidth_, bandwidth * 1e-9, rtol=1e-4)


@pytest.mark.parametrize("rule", ["scott", "silverman", "sheather_jones", "cv"])
def test_a_weight_counts_as_rows(rule, rng):
    values, counts = rng.gamma(3, size=200), rng.integers(1, 4, 200)
    weighted = KernelDensity(rule).fit(values, sample_weight=counts)
    assert_allclose(weighted.bandwidth_, KernelDensity(rule).fit(values.repeat(counts)).bandwidth_, rtol=1e-6)


@pytest.mark.parametrize("columns", [1, 3])
def test_cv_maximises_the_leave_one_out_likelihood(columns, rng):
    data = (rng.normal(size=(300, columns)) + 4 * rng.integers(2, size=(300, 1))) * 10.0 ** np.arange(columns)

    def cost(logs):
        terms = -0.5 * (((data[:, None] - data) / np.exp(logs)) ** 2).sum(2) - logs.sum()
        np.fill_diagonal(terms, -np.inf)
        return -logsumexp(terms, axis=1).mean()

    best = optimize.minimize(cost, np.log(0.3 * data.std(0)))
    assert_allclose(KernelDensity(schema="continuous").fit(data).bandwidth_, np.exp(best.x), rtol=0.02)


@pytest.mark.parametrize("decimals", [15, 3, 2])
@pytest.mark.parametrize("copies", [2, 10])
def test_cv_survives_duplicates(decimals, copies, rng):
    assert 1 < KernelDensity().fit(rng.normal(0, 5, 40).round(decimals).repeat(copies)).bandwidth_ < 4


@pytest.mark.parametrize("rule", ["cv", "silverman", "sheather_jones"])
@pytest.mark.parametrize("outlier", [15, 1e3, 1e12])
def test_an_outlier_barely_moves_the_bandwidth(rule, outlier, rng):
    values = rng.normal(size=300)
    clean, spoilt = (KernelDensity(rule).fit(x).bandwidth_ for x in (values, np.append(values, outlier)))
    assert_allclose(spoilt, clean, rtol=0.05)


def test_cv_survives_ties_in_a_column_declared_continuous(rng):
    data = rng.normal(size=(400, 2)) * 3
    data[:, 0] = data[:, 0].round()
    assert (KernelDensity(schema="continuous").fit(data).bandwidth_ > 0.4).all()


def test_rounding_earns_no_spikes(rng):
    train, test = rng.normal(5, 1.2, (2, 400)).round()
    truth = np.log(stats.norm(5, 1.2).cdf(test + 0.5) - stats.norm(5, 1.2).cdf(test - 0.5)).mean()
    assert abs(KernelDensity(schema={"x0": "rounded"}).fit(train).score(test) - truth) < 0.03


def test_cv_on_many_rows_is_near_the_best_for_a_normal(rng):
    assert 0.6 < KernelDensity().fit(rng.normal(size=60_000)).bandwidth_ / (1.06 * 60_000**-0.2) < 1.5


def test_a_far_tail_is_exact(rng):
    assert_allclose(KernelDensity(0.3).fit(rng.normal(size=100)).score_samples([60.0]), -18691.67, atol=0.005)


def test_tail_probabilities_are_the_kernels_not_the_samples(rng):
    model = KernelDensity(1).fit(rng.normal(size=20)).distribution_
    found = [model.probability({"x0": (None, x)}) for x in (-3.374705, 2.766685)]
    assert_allclose(found, [0.01, 0.99], atol=1e-7)


@pytest.mark.parametrize("kernel", ["gaussian", *COMPACT])
def test_every_kernel_integrates_to_one_in_one_to_six_dimensions(kernel):
    axis = np.linspace(-7, 7, 28_001)
    for columns in range(1, 7):
        data = np.zeros((2, columns)) + np.array([[0], [100]])
        model = KernelDensity(1.0, kernel=kernel, schema="continuous").fit(data)
        line = np.exp(model.score_samples(np.column_stack([axis, np.zeros((len(axis), columns - 1))]))) * 2
        peak, mass = line[len(axis) // 2], np.trapezoid(line, axis)
        # A product kernel's integral follows from one line through its peak.
        assert_allclose(peak * (mass / peak) ** columns, 1, atol=2e-3)
        assert_allclose(np.trapezoid(line * axis**2, axis) / mass, 1, atol=2e-3)


@pytest.mark.parametrize("kernel", ["gaussian", *COMPACT])
@pytest.mark.parametrize("interval", [(None, None), (0.05, 0.6)])
def test_samples_and_probabilities_follow_the_density_between_bounds(kernel, interval, rng):
    estimator = KernelDensity(0.4, kernel=kernel, schema={"x0": {"bounds": (0, 1)}}).fit(rng.beta(1, 6, 30))
    model, edges = estimator.distribution_.given({"x0": interval}), np.linspace(0, 1, 4001)
    cdf = np.append(0, np.cumsum(np.exp(model.logpdf((edges[1:] + edges[:-1]) / 2)) / 4000))
    assert_allclose([model.probability({"x0": (None, x)}) for x in (0.3, 1)], cdf[[1200, 4000]], atol=3e-4)
    draws = model.sample(20_000, random_state=0).to_numpy()[:, 0]
    assert stats.kstest(draws, lambda x: np.interp(x, edges, cdf)).pvalue > 1e-3


@pytest.mark.parametrize("bandwidth", ["cv", "adaptive", "silverman"])
def test_a_bound_has_no_leak_and_no_dip(bandwidth, rng):
    estimator = KernelDensity(bandwidth).fit(rng.exponential(size=2000))
    assert estimator.distribution_.probability({"x0": (None, 0)}) == 0
    assert estimator.sample(20_000, random_state=0).min() >= 0
    edge, inside = np.exp(estimator.score_samples([0.0, 0.3]))
    assert inside < edge and 0.8 < edge < 1.2


def test_the_coding_of_labels_changes_nothing(rng):
    codes = rng.choice(3, 300, p=[0.6, 0.3, 0.1])
    size = rng.normal(codes)
    frames = [pl.DataFrame({"kind": np.array(names)[codes], "size": size}) for names in ([100, 250, 900], list("cab"))]
    scores = [KernelDensity(schema={"kind": "categorical"}).fit(frame).score_samples(frame) for frame in frames]
    assert_allclose(*scores, atol=1e-6)
    model = KernelDensity().fit(frames[0]).distribution_
    assert_allclose([model.probability({"kind": x}) for x in (100, 250, 900)], np.bincount(codes) / 300, atol=0.01)


def test_a_new_label_scores_below_every_seen_one(rng):
    model = KernelDensity().fit({"kind": rng.choice(list("abc"), 200, p=[0.9, 0.09, 0.01])})
    *seen, new = model.score_samples({"kind": list("abcz")})
    assert -np.inf < new < min(seen)


def test_cv_smooths_away_a_label_that_says_nothing(rng):
    group = rng.integers(2, size=600)
    frame = pl.DataFrame({"group": group, "noise": rng.choice(list("abcdef"), 600), "size": rng.normal(8 * group)})
    smoothing = KernelDensity().fit(frame).smoothing_
    assert smoothing["group"] < 0.05 and smoothing["noise"] > 0.7


def test_an_ordinal_kernel_favours_the_next_level(rng):
    size, levels = rng.normal(size=300), list("abcdefg")
    level = np.array(levels)[np.clip(np.rint(3 + 2 * size + rng.normal(0, 0.7, 300)), 0, 6).astype(int)]
    law = KernelDensity(schema={"level": levels}).fit({"level": level, "size": size}).distribution_.law
    moves = law.label_kernels(0, np.eye(7, dtype=bool))
    assert_allclose(moves.sum(0), 1)
    assert_allclose(moves[:, :-1] @ law.shares[0], law.shares[0])
    assert (np.diff(moves[:, 0] / law.shares[0]) < 0).all()


def test_adaptive_bandwidths_follow_heavy_tails(rng):
    train, test = rng.standard_t(2, (2, 2000, 2))
    adaptive = KernelDensity("adaptive").fit(train)
    assert adaptive.score(test) > KernelDensity().fit(train).score(test) + 0.1
    assert adaptive.score(test) > stats.t(2).logpdf(test).sum(1).mean() - 0.12
    assert adaptive.score_samples([[1e4, 0.0]])[0] > -60


def test_repeats_are_learned_only_where_rows_recur(rng):
    pool = rng.normal(size=(20_000, 3)).round(2)
    popular = np.where(rng.random(2000) < 0.4, rng.integers(60, size=2000), rng.permutation(20_000)[:2000])
    train, test = pool[popular[:1000]], pool[popular[1000:]]
    model = KernelDensity("adaptive", repeats=True).fit(train)
    assert 0.3 < model.repeat_share_ < 0.5
    assert model.score(test) > KernelDensity("adaptive").fit(train).score(test) + 2
    copied = np.mean([(row == train).all(1).any() for row in model.sample(1000, random_state=0)])
    assert abs(copied - model.repeat_share_) < 0.06
    assert KernelDensity(repeats=True).fit(pool[:1000]).repeat_share_ < 0.02


def test_a_bandwidth_matrix_takes_bounds_cells_and_labels(rng, tmp_path):
    wait = rng.exponential(size=60)
    frame = pl.DataFrame({"wait": wait, "load": (2 * wait + rng.normal(size=60)).round(1), "slow": wait > 1})
    model = KernelDensity([[0.2, 0.2], [0.2, 0.5]]).fit(frame).distribution_
    assert model.probability({"wait": (None, 0)}) == 0
    assert_allclose(model.probability({"wait": (0, None)}), 1)
    event = {"wait": (None, 0.5), "load": (0.5, None)}
    for law in (model, model.given({"slow": False, "wait": (0, 0.8)})):
        rows = law.sample(20_000, random_state=0)
        assert rows["wait"].min() >= 0
        assert abs(((rows["wait"] <= 0.5) & (rows["load"] >= 0.5)).mean() - law.probability(event)) < 0.015
    storage.write(model, tmp_path / "model")
    assert_array_equal(storage.read(tmp_path / "model").logpdf(frame), model.logpdf(frame))


def test_bandwidths_can_be_given_by_name(rng):
    frame = pd.DataFrame({"a": rng.normal(size=50), "kind": rng.choice(["x", "y"], 50), "b": rng.normal(size=50)})
    for given in ({"b": 2, "a": 1}, pd.Series({"b": 2, "a": 1}), [1, 2], np.diag([1, 4])):
        assert_array_equal(KernelDensity(given).fit(frame).bandwidth_, [1, 2])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bandwidth": 0}, "must be positive"),
        ({"bandwidth": -1.0}, "must be positive"),
        ({"bandwidth": [1, np.nan]}, "must be positive"),
        ({"bandwidth": None}, "must be positive"),
        ({"bandwidth": [1, 2, 3]}, r"shape \(3,\).*2 column"),
        ({"bandwidth": np.eye(3)}, r"shape \(3, 3\)"),
        ({"bandwidth": [[1, 2], [2, 1]]}, "positive definite"),
        ({"bandwidth": [[1, 0.5], [0, 1]]}, "symmetric"),
        ({"bandwidth": {"x0": 1}}, "one for each number"),
        ({"bandwidth": "silvermann"}, "Did you mean 'silverman'"),
        ({"bandwidth": np.eye(2), "kernel": "cosine"}, "needs kernel='gaussian'"),
        ({"kernel": "gausian"}, "Did you mean 'gaussian'"),
        ({"bandwidth": "adaptive", "k": 31}, "only 30 rows"),
        ({"tol": -1}, "tol must be"),
    ],
)
def test_bad_options_get_a_clear_error(options, message, rng):
    with pytest.raises(DensitasError, match=message):
        KernelDensity(**options).fit(rng.normal(size=(30, 2)))


def test_a_pickle_holds_no_cache_and_a_clone_no_fit(rng):
    data = rng.normal(size=(2000, 2))
    model = KernelDensity("scott").fit(data)
    size = len(pickle.dumps(model))
    model.score_samples(data)
    assert len(pickle.dumps(model)) < 1.05 * size
    assert not hasattr(clone(model), "bandwidth_")


def test_gaps_do_not_hide_the_lone_values_of_a_heaped_column(rng):
    def rows(count):
        hours = np.where(rng.random(count) < 0.97, 100 * rng.integers(1, 40, count), rng.integers(100, 4000, count))
        return np.column_stack([np.where(rng.random(count) < 0.6, np.nan, hours), rng.normal(size=count)])

    assert KernelDensity().fit(rows(1000)).score_samples(rows(1000)).min() > -200
