"""Every algorithm against brute force."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from nonparametric.oracles import COMPACT, brute_force, log_interval
from numpy.testing import assert_allclose
from scipy import stats

from densitas import KernelDensity
from densitas.models.kde import grid, walk
from densitas.models.kde.condense import condense
from densitas.models.kde.law import KernelMixture
from densitas.table.evidence import Evidence

KERNELS = ["gaussian", *COMPACT]


def assert_close(found, expected, tolerance=1e-6):
    assert_allclose(found, expected, atol=tolerance, rtol=1e-12)


def law_of(data, bandwidth, bounds=None, weights=None, **options):
    data = data.reshape(len(data), -1)
    width = data.shape[1]
    bounds = np.array(bounds or [(-np.inf, np.inf)] * width, float)
    weights = np.ones(len(data)) if weights is None else weights
    return KernelMixture(data, weights, np.full(width, bandwidth), bounds, (np.empty(0),) * width, **options)


@pytest.fixture
def on_tree(monkeypatch):
    """Collects the number of rows in each call to the tree."""
    counts, log_sums = [], walk.log_sums

    def counting(tree, queries, *rest):
        counts.append(len(queries.boxes))
        return log_sums(tree, queries, *rest)

    monkeypatch.setattr(walk, "log_sums", counting)
    return counts


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    rows=st.integers(2, 700),
    columns=st.integers(1, 9),
    kernel=st.sampled_from(["gaussian"] * 5 + KERNELS),
    bandwidth=st.floats(0.01, 5),
    tail=st.sampled_from([1, 3, 100]),
    offset=st.sampled_from([0, 1e9]),
)
def test_scores_match_brute_force(rows, columns, kernel, bandwidth, tail, offset):
    rng = np.random.default_rng(rows)
    data, weights = offset + rng.standard_t(tail, (rows, columns)), np.exp(rng.normal(0, 4, rows))
    queries = data[rng.integers(rows, size=30)] + rng.normal(size=(30, columns)) * np.geomspace(1e-3, 1e3, 30)[:, None]
    queries[rng.random(queries.shape) < 0.1 * (rows % 2)] = np.nan
    model = KernelDensity(bandwidth, kernel=kernel, schema="continuous").fit(data, sample_weight=weights)
    assert_allclose(model.score_samples(queries), brute_force(data, queries, bandwidth, kernel, weights), 1e-11, 1e-6)


@pytest.mark.parametrize("bounds", [(-np.inf, np.inf), (0, np.inf), (-np.inf, 1), (0, 1)])
@pytest.mark.parametrize("width", [0, 1e-7, 1e-3, 0.02, 0.25])
@pytest.mark.parametrize("bandwidth", [0.002, 0.05, 0.6])
def test_cells_and_reflections_match_brute_force(bounds, width, bandwidth):
    rng = np.random.default_rng(0)
    data, scales = rng.beta(0.6, 3, (400, 2)), rng.choice([1, 1.5, 3], 400)
    queries = width / 2 + (1 - width) * np.vstack([rng.random((15, 2)), [[0, 0], [1, 1]]])
    law = law_of(data, bandwidth, [bounds] * 2, scales=scales)
    found = law.log_prob(Evidence(queries - width / 2, queries + width / 2)) - 2 * np.log(width or 1)
    assert_close(found, brute_force(data, queries, bandwidth, bounds=[bounds] * 2, width=width, scales=scales))


def test_one_kernels_intervals_hold_in_far_tails():
    ends = np.r_[-np.inf, -np.geomspace(1e4, 1e-3, 40), np.geomspace(1e-3, 1e4, 40), np.inf]
    low, high = (ends[index][:, None] for index in np.triu_indices(len(ends), 1))
    found = law_of(np.zeros(1), 1.0).log_prob(Evidence.between(low, high))
    assert_close(found, log_interval(low, high)[:, 0], 1e-7)


@pytest.mark.parametrize(("columns", "rows", "bandwidth"), [(1, 3000, 0.02), (2, 6000, 0.1), (3, 45_000, 0.3)])
def test_grids_match_brute_force_and_take_most_rows(columns, rows, bandwidth, on_tree):
    rng = np.random.default_rng(0)
    data, queries = rng.standard_t(2, (2, rows, columns))
    found = KernelDensity(bandwidth, schema="continuous").fit(data).score_samples(queries)
    checked = np.r_[np.argsort(found)[: rows // 15 : rows // 1500], 0:40]
    assert_close(found[checked], brute_force(data, queries[checked], bandwidth))
    assert 0 < sum(on_tree) < 0.1 * rows


@pytest.mark.parametrize("bounds", [(0, np.inf), (0, 1)])
@pytest.mark.parametrize(("columns", "bandwidth"), [(1, 0.01), (1, 0.3), (2, 0.02)])
def test_grids_take_bounds_narrow_cells_and_scales(bounds, columns, bandwidth, on_tree):
    rng, width = np.random.default_rng(0), 0.99 * grid.WIDEST_CELL * bandwidth
    data, scales = rng.beta(1, 6, (12_000, columns)), rng.choice([1, 2, 4], 12_000, p=[0.6, 0.398, 0.002])
    queries = width + (1 - 2 * width) * rng.random((8000, columns)) ** 3
    law = law_of(data, bandwidth, [bounds] * columns, scales=scales)
    found = law.log_prob(Evidence(queries - width / 2, queries + width / 2)) - columns * np.log(width)
    checked = np.argsort(found)[np.r_[0:8000:1000, 20, 100, 400]]
    expected = brute_force(data, queries[checked], bandwidth, bounds=[bounds] * columns, width=width, scales=scales)
    assert_close(found[checked], expected)
    assert sum(on_tree) < 1.2 * len(queries)  # once for the rarest scale, and a few again


def test_each_distant_cluster_gets_a_grid(on_tree):
    rng = np.random.default_rng(0)
    data, queries = rng.normal(size=(2, 20_000, 2)) + 1e6 * rng.integers(2, size=(2, 20_000, 1))
    found = KernelDensity(0.2, schema="continuous").fit(data).score_samples(queries)
    assert_close(found[:30], brute_force(data, queries[:30], 0.2))
    assert sum(on_tree) < 100


@pytest.mark.parametrize("shape", ["normal", "islands", "cauchy", "bounded"])
def test_condensed_lines_match_brute_force_everywhere(shape):
    rng, rows, bounds = np.random.default_rng(0), 120_000, (0 if shape == "bounded" else -np.inf, np.inf)
    data = {
        "normal": rng.normal(size=rows),
        "islands": rng.random(rows) * 3 + 6 * rng.integers(2, size=rows),
        "cauchy": rng.standard_cauchy(rows),
        "bounded": rng.exponential(size=rows),
    }[shape]
    weights, queries = rng.exponential(size=rows), np.r_[np.linspace(max(bounds[0], -8), 14, 45), 300, 1e5]
    found = law_of(data, 0.08, [bounds], weights).log_prob(Evidence.exact(queries[:, None]))
    assert_close(found, brute_force(data, queries, 0.08, weights=weights, bounds=[bounds]))
    assert len(condense(data, weights, 0.08, bounds)[0]) < 0.55 * rows


@pytest.mark.parametrize("tol", [0, 1e-10, 1e-2])
def test_the_tolerance_is_met(tol):
    data, queries = np.random.default_rng(0).normal(size=(2, 5000, 2))
    found = KernelDensity(0.1, tol=tol, schema="continuous").fit(data).score_samples(queries)
    assert_close(found[:50], brute_force(data, queries[:50], 0.1), tol + 1e-12)


@pytest.mark.parametrize("columns", [2, 8])
def test_a_bandwidth_matrix_matches_scipy(columns):
    rng = np.random.default_rng(0)
    data, queries = rng.normal(size=(2, 500, columns)) @ rng.normal(size=(columns, columns))
    peer = stats.gaussian_kde(data.T)
    model = KernelDensity(peer.covariance, schema="continuous").fit(data)
    assert_close(model.score_samples(3 * queries), peer.logpdf(3 * queries.T))
    queries[:, 0] = np.nan
    rest = stats.gaussian_kde(data[:, 1:].T, bw_method=peer.factor)
    assert_close(model.score_samples(queries), rest.logpdf(queries[:, 1:].T))


def test_a_gap_in_training_stands_for_the_columns_own_density():
    data = np.random.default_rng(0).normal(size=(300, 2))
    data[:100, 1], queries = np.nan, 2 * np.random.default_rng(1).normal(size=(40, 2))
    apart = brute_force(data[:100, 0], queries[:, 0], 0.3) + brute_force(data[100:, 1], queries[:, 1], 0.3)
    expected = np.logaddexp(apart + np.log(1 / 3), brute_force(data[100:], queries, 0.3) + np.log(2 / 3))
    assert_close(KernelDensity(0.3, schema="continuous").fit(data).score_samples(queries), expected)


@pytest.mark.parametrize("options", [{}, {"bandwidth": "adaptive"}, {"bandwidth": 0.4, "kernel": "cosine"}])
def test_profiles_equal_scoring_afresh(options):
    rng = np.random.default_rng(0)
    size = rng.normal(size=1500)
    frame = pl.DataFrame(
        {
            "size": np.where(rng.random(1500) < 0.1, np.nan, size),
            "wait": rng.exponential(np.exp(size / 2)),
            "visits": rng.poisson(np.exp(1 + size / 3)),
            "side": np.where(size + rng.normal(size=1500) > 0, "left", "right"),
        }
    )
    model = KernelDensity(**options).fit(frame).distribution_
    evidence, rows = model.schema.evidence(model.schema.encode(frame[:40])), rng.integers(40, size=200)
    for rest in (evidence, Evidence.nothing(40, 4)):
        for column in range(4):
            at = rng.integers(2, size=200) * 1.0 if column == 3 else rng.standard_t(2, 200) * 2
            spans = [(at, at), (at, at + 0.5), (at, at + np.inf), (at - np.inf, at)]
            profile = model.profile(rest, column)
            for lower, upper in spans[: 1 if column == 3 else 4]:
                afresh = model.log_prob(rest.take(rows).with_column(column, lower, upper, span=True))
                assert_close(profile(rows, lower, upper), afresh, 2e-6)
