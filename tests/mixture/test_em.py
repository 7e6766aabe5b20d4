"""The compiled EM against a textbook one."""

import numpy as np
import polars as pl
import pytest
from contract.subject import table
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import logsumexp

from densitas import Mixture
from densitas.models.mixture.patterns import Part, by_pattern
from densitas.models.mixture.problem import MixtureForm, MixtureProblem
from densitas.models.mixture.tiles import StandardRows, Tiles

COVARIANCES = ["full", "tied", "factor", "diagonal", "spherical"]


def textbook_step(values, labels, weights, shares, means, covariances, label_table):
    """Ghahramani and Jordan's EM step for a mixture with gaps, row by row."""
    count, size = means.shape
    logits, filled, extra = (
        np.empty((len(values), count)),
        np.empty((len(values), count, size)),
        np.zeros((len(values), count, size, size)),
    )
    for i, row in enumerate(values):
        seen = ~np.isnan(row)
        for k, (mean, covariance) in enumerate(zip(means, covariances, strict=True)):
            own, cross = covariance[np.ix_(seen, seen)], covariance[np.ix_(~seen, seen)]
            logits[i, k] = np.log(shares[k]) + (np.log(label_table[k, labels[i]]) if labels[i] < 3 else 0)
            logits[i, k] += stats.multivariate_normal(mean[seen], own).logpdf(row[seen]) if seen.any() else 0
            filled[i, k] = row
            filled[i, k, ~seen] = mean[~seen] + cross @ np.linalg.solve(own, row[seen] - mean[seen])
            extra[i, k][np.ix_(~seen, ~seen)] = covariance[np.ix_(~seen, ~seen)] - cross @ np.linalg.solve(own, cross.T)
    totals = logsumexp(logits, axis=1)
    share = np.exp(logits - totals[:, None]) * weights[:, None]
    new_means = np.einsum("ik,ikd->kd", share, filled) / share.sum(0)[:, None]
    centred = filled - new_means
    scatter = np.einsum("ik,ika,ikb->kab", share, centred, centred) + np.einsum("ik,ikab->kab", share, extra)
    counts = share.T @ (labels[:, None] == np.arange(3))
    return weights @ totals, share.sum(0), new_means, scatter, counts / counts.sum(1, keepdims=True)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    st.integers(0, 999),
    st.sampled_from([1, 2, 3, 5, 12]),
    st.sampled_from(["full", "tied", "diagonal", "spherical"]),
    st.sampled_from([0, 0.3]),
    st.sampled_from([0, 1e5]),
    st.booleans(),
)
def test_one_step_equals_the_textbook_step(seed, size, covariance, gap_share, distance, is_grouped):
    rng = np.random.default_rng(seed)
    means = rng.normal(size=(3, size)) + distance * np.arange(3)[:, None]
    values = means[np.arange(70) % 3] + rng.normal(size=(70, size))
    values[:, 1:][rng.random((70, size - 1)) < gap_share] = np.nan
    is_grouped &= covariance in ("full", "tied")
    labels, weights = np.arange(70) % 4, (rng.random(70) + 0.1) * (100 if is_grouped else 1)  # enough to form groups
    form = MixtureForm(covariance, 0, 0.0, np.ones(size), np.full(3, 1 / 3), np.array([3]))
    rows = StandardRows(values, np.zeros(values.shape), labels[:, None], weights)
    problem = MixtureProblem(by_pattern(rows) if is_grouped else [Part(Tiles.of(rows))], form, 3)
    factors = rng.normal(size=(3, size, size)) * (form.blocks[0] == 1)
    factors[1:] = factors[0] if covariance == "tied" and seed % 3 else factors[1:]  # a start need not be tied yet
    covariances, shares, label_table = (
        factors @ factors.swapaxes(1, 2) + np.eye(size),
        [0.2, 0.3, 0.5],
        rng.dirichlet([2] * 3, 3),
    )
    vector = np.zeros(problem.size)
    start = problem.unpack(vector)
    start.log_weights[:], start.means[:], start.log_labels[:, :3] = (
        np.log(shares),
        means.reshape(start.means.shape),
        np.log(label_table),
    )
    start.covariances[:] = covariances[:, None] if form.blocks[0] == 1 else 1.0

    objective, following = problem.step(vector)

    log_likelihood, weight, new_means, scatter, new_table = textbook_step(
        values, labels, weights, shares, means, covariances, label_table
    )
    expected = (
        np.tile(scatter.sum(0) / weight.sum(), (3, 1, 1)) if covariance == "tied" else scatter / weight[:, None, None]
    )
    expected = np.einsum("kii->ki", expected) if covariance in ("diagonal", "spherical") else expected
    expected = np.tile(expected.mean(1, keepdims=True), size) if covariance == "spherical" else expected
    found = problem.unpack(following)
    assert objective == pytest.approx(log_likelihood, abs=1e-7 * weights.mean() / 0.6)
    assert_allclose(np.exp(found.log_weights), weight / weight.sum(), atol=1e-10)
    assert_allclose(found.means.reshape(3, size), new_means, atol=1e-8)
    assert_allclose(found.covariances.reshape(expected.shape), expected, atol=1e-8)
    assert_allclose(np.exp(found.log_labels[:, :3]), new_table, atol=1e-10)


@pytest.mark.parametrize("covariance", COVARIANCES)
@pytest.mark.parametrize("method", ["map", "ml"])
@pytest.mark.parametrize("tol", [0, 1e-8])
def test_the_objective_never_falls(covariance, method, tol):
    model = Mixture(3, covariance=covariance, method=method, tol=tol, max_iter=60, n_init=1, random_state=0).fit(
        table(400, 0)
    )
    assert np.diff(model.objectives_[1:]).min() > -1e-7  # a factor model's start is not yet of its own form
    assert model.objectives_[-1] > model.objectives_[0]
    assert tol or (model.n_iter_, model.converged_) == (60, False)


def test_scores_with_gaps_are_exact():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(400, 4)) @ rng.normal(size=(4, 4)) + 4 * rng.integers(2, size=(400, 1))
    rows[:, 1:][rng.random((400, 3)) < 0.3] = np.nan
    model = Mixture(2, schema="continuous", random_state=0).fit(rows)

    def expected(row):
        seen = ~np.isnan(row)
        parts = zip(model.means_, model.covariances_, strict=True)
        logs = [stats.multivariate_normal(m[seen], c[np.ix_(seen, seen)]).logpdf(row[seen]) for m, c in parts]
        return logsumexp(logs, b=model.weights_)

    assert_allclose(model.score_samples(rows[:60]), [expected(row) for row in rows[:60]], atol=1e-10)


def test_a_large_fit_is_the_same_on_any_number_of_threads(threads_used):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(rng.normal(size=(40_000, 6)) + 3 * rng.integers(4, size=(40_000, 1)))
    one, every = (Mixture(8, max_iter=20, n_jobs=n_jobs, random_state=0).fit(frame) for n_jobs in (1, 3))
    assert threads_used
    assert_array_equal(one.covariances_, every.covariances_)
    assert_array_equal(one.score_samples(frame), every.score_samples(frame))
