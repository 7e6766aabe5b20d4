"""The quick ways through a mixture's components, against its exact ones. All parameters are simulated."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp

from densitas.core.law import roughly
from densitas.core.tables import Grid
from densitas.models.mixture.inversion import inverses
from densitas.models.mixture.law import GaussianMixture
from densitas.numerics import gaussian
from densitas.table.evidence import Evidence

EDGES = np.r_[-np.inf, np.linspace(-9, 9, 30), np.inf]
BINS = Grid(EDGES, EDGES[1:], np.zeros(31, bool))


def mixture(count, size, rng):
    roots = rng.normal(size=(count, size, size)) / np.sqrt(size)
    covariances, means = roots @ roots.swapaxes(1, 2) + 0.2 * np.eye(size), rng.normal(size=(count, 1, size))
    return GaussianMixture(rng.dirichlet([3] * count), tuple(range(size)), means, covariances[:, None], (), ())


def log_prob_by_scipy(law, row):
    seen = ~np.isnan(row)
    parts = zip(law.means[:, 0, seen], law.covariances[:, 0][:, seen][:, :, seen], strict=True)
    return logsumexp(
        [stats.multivariate_normal(*part).logpdf(row[seen]) if seen.any() else 0 for part in parts], b=law.weights
    )


@pytest.mark.parametrize("has_a_cell", [False, True])
@pytest.mark.parametrize(
    ("size", "missing"), [(1, 0.3), (2, 0), (3, 0.7), (5, 0.3), (6, 0), (7, 0), (9, 0.3), (9, 0.7)]
)
def test_one_sweep_gives_each_column_given_the_others(size, missing, has_a_cell):
    """Without a wide cell, and with too few components to merge, nothing is approximate."""
    rng = np.random.default_rng(size)
    law, values = mixture(5, size, rng), rng.normal(size=(12, size))
    values[rng.random(values.shape) < missing] = np.nan
    half = 1.5 * (np.arange(size) == size - 1) * has_a_cell
    evidence = Evidence(values - half, values + half)
    wanted = {j: np.flatnonzero(rng.random(12) < 0.6) for j in range(size)}
    tables, errors, misses = law.tabulate(evidence, wanted), [], []
    for j, rows in wanted.items():
        table = tables(j, BINS)
        for place, row in enumerate(rows):
            rest = evidence.take([row]).with_column(j, np.nan, np.nan)
            errors.append(abs(table.log_scales()[place] - law.log_prob(rest)[0]))
            if not has_a_cell:
                assert_allclose(table.log_scales()[place], log_prob_by_scipy(law, rest.lower[0]), atol=1e-8)
            exact = np.exp(law.profile(rest, j)(np.zeros(31, int), EDGES[:-1], EDGES[1:]) - law.log_prob(rest))
            misses.append(np.abs(table.masses[place] - exact).max())
    if has_a_cell and size > 6:  # the cell is weighed once, at the row's own values, so single rows may be further off
        assert np.mean(errors) < 0.03
        assert np.mean(misses) < 0.01
    else:
        assert max(errors) < 1e-8
        assert max(misses) < (0.04 if has_a_cell else 1e-5)


def test_rough_scores_of_wide_and_narrow_cells_are_near_the_exact_ones():
    rng = np.random.default_rng(0)
    law, values = mixture(40, 8, rng), rng.normal(size=(300, 8))
    values[rng.random(values.shape) < 0.2] = np.nan
    half = rng.choice([0, 0.05, 0.8], size=values.shape)
    exact = law.log_prob(evidence := Evidence(values - half, values + half))
    with roughly():
        assert_allclose(law.log_prob(evidence), exact, atol=0.05)


def test_a_long_row_of_cells_scores_as_if_every_component_were_worked_out():
    rng = np.random.default_rng(1)
    law = mixture(30, 24, rng)
    values = law.draw(Evidence.nothing(200, 24), rng) + 3 * rng.normal(size=(200, 24)) * (np.arange(200) < 20)[:, None]
    lower, upper, joint = values.T - 0.1, values.T + 0.1, np.log(law.weights)[:, None].repeat(200, axis=1)
    parameters = law.means[:, 0].copy(), law.covariances[:, 0].copy()
    gaussian.absorb(lower.copy(), upper.copy(), *parameters, joint, np.empty((30, 200, 0)), np.empty((30, 200, 0, 0)))
    assert_allclose(law.log_prob(Evidence(lower.T, upper.T)), logsumexp(joint, axis=0), atol=1e-8)


@settings(derandomize=True, deadline=None, max_examples=10)
@given(st.integers(0, 999), st.integers(1, 25))
def test_inverses_of_any_size_and_with_repeats(seed, size):
    covariances = mixture(3, size, np.random.default_rng(seed)).covariances[[0, 0, 1, 2, 2]]
    found, log_dets = inverses(covariances, np.zeros(size))
    assert_allclose(found.transpose(2, 0, 1), np.linalg.inv(covariances[:, 0]), atol=1e-10)
    assert_allclose(log_dets, np.linalg.slogdet(covariances[:, 0])[1], atol=1e-10)


def test_rows_of_coarse_counts_lose_nothing_when_light_components_are_pruned():
    rng = np.random.default_rng(2)
    law = mixture(80, 9, rng)
    law = replace(law, means=2 * law.means)
    values, half = law.draw(Evidence.nothing(200, 9), rng), np.where(np.arange(200) % 4, 0.6, 0.0)[:, None]
    values[:, 0] = values[rng.random(values.shape) < 0.1] = np.nan
    evidence, rows = Evidence(values - half, values + half), np.arange(200)
    table, log_probs = law.tabulate(evidence, {0: rows})(0, BINS), law.log_prob(evidence)
    exact = law.profile(evidence, 0)(rows.repeat(31), np.tile(EDGES[:-1], 200), np.tile(EDGES[1:], 200))
    assert_allclose(table.log_scales(), log_probs, atol=0.05)
    assert_allclose(table.masses, np.exp(exact.reshape(200, 31) - log_probs[:, None]), atol=0.02)


def test_many_rows_with_the_same_gaps_score_as_scipy_and_as_each_alone():
    rng = np.random.default_rng(3)
    law, values = mixture(25, 6, rng), rng.normal(size=(330, 6))
    law, values = replace(law, means=law.means + 1e6), values + 1e6
    values[150:300, [1, 4]] = np.nan
    values[300:][rng.random((30, 6)) < 0.4] = np.nan
    values[7, 2], values[160, 0] = 1e6 + 3e4, 1e6 - 50
    some = [0, 7, 149, 150, 160, *range(299, 310)]
    with roughly():
        together = law.log_prob(Evidence(values, values))[some]
        alone = [law.log_prob(Evidence(values[[i]], values[[i]]))[0] for i in some]
    assert_allclose(together, [log_prob_by_scipy(law, values[i]) for i in some], rtol=1e-8, atol=1e-7)
    assert_allclose(together, alone, rtol=1e-8, atol=1e-7)


@pytest.mark.parametrize("half", [0.02, 0.5, 3.0])
def test_pruned_scores_of_usual_and_wild_cells_are_those_of_every_component(half):
    rng = np.random.default_rng(4)
    law = mixture(220, 4, rng)
    law = replace(law, covariances=law.covariances * rng.choice([0.003, 0.1, 1], (220, 1, 1, 1)))
    values = law.draw(Evidence.nothing(300, 4), rng)
    values[:40] += rng.normal(size=(40, 4)) * np.geomspace(1, 1e5, 40)[:, None]
    values[-60:][rng.random((60, 4)) < 0.3] = np.nan
    lower, upper, joint = values.T - half, values.T + half, np.log(law.weights)[:, None].repeat(300, axis=1)
    parameters = law.means[:, 0].copy(), law.covariances[:, 0].copy()
    gaussian.absorb(lower.copy(), upper.copy(), *parameters, joint, np.empty((220, 300, 0)), np.empty((220, 300, 0, 0)))
    assert_allclose(law.log_prob(Evidence(lower.T, upper.T)), logsumexp(joint, axis=0), rtol=1e-9, atol=1e-6)
