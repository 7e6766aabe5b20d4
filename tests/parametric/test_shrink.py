"""Empirical Bayes rates, against a dense grid over the prior and against their own coverage."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import densitas as d


def simulated(groups, rng, a=4, b=16, most=20):
    rates, trials = rng.beta(a, b, groups), rng.integers(3, most, groups)
    return rates, rng.binomial(trials, rates), trials


@pytest.mark.parametrize(("groups", "most"), [(6, 20), (30, 20), (12, 5000), (220, 12)])
def test_it_matches_a_dense_grid(groups, most):
    _, won, tried = simulated(groups, np.random.default_rng(0), most=most)
    mean, share = (x.ravel() for x in np.meshgrid(*[(np.arange(160) + 0.5) / 160] * 2))  # the hyperprior is flat here
    a, b = np.array([mean, 1 - mean]) * (share**-2 - 1)
    weights = special.softmax(stats.betabinom.logpmf(won[:, None], tried[:, None], a, b).sum(0))
    result = d.shrink(won, tried)
    assert_allclose(result.mean, (a + won[:, None]) / (a + b + tried[:, None]) @ weights, atol=1e-3)
    ends = [end[0] for end in result.interval(0.9)]
    assert_allclose(
        [stats.beta.cdf(x, a + won[0], b + tried[0] - won[0]) @ weights for x in ends], [0.05, 0.95], atol=3e-3
    )
    rng = np.random.default_rng(0)
    k = rng.choice(len(a), 50_000, p=weights)
    first, second = (rng.beta(a[k] + won[i], b[k] + tried[i] - won[i]) for i in (0, 1))
    assert abs(result.prob_greater(0, 1) - (first > second).mean()) < 0.01


def test_many_groups_give_the_maximum_likelihood_prior():
    rates, won, tried = simulated(10_000, np.random.default_rng(0))
    peer = optimize.minimize(lambda p: -stats.betabinom.logpmf(won, tried, *np.exp(p)).mean(), [1, 3], tol=1e-7)
    result = d.shrink(won, tried)
    low, high = result.interval()
    assert_allclose(list(result.prior.params.values()), np.exp(peer.x), rtol=0.01)
    assert abs(((low < rates) & (rates < high)).mean() - 0.95) < 0.01


def test_intervals_cover_with_few_small_groups():
    rng, hits = np.random.default_rng(0), []
    for _ in range(40):
        rates, won, tried = simulated(30, rng, 10, 40)
        low, high = d.shrink(won, tried).interval(0.95)
        hits.append((low < rates) & (rates < high))
    assert 0.91 < np.mean(hits) < 0.985


@pytest.mark.parametrize("strength", [50, 5e6])
def test_huge_trials_recover_the_prior(strength):
    rng = np.random.default_rng(0)
    result = d.shrink(rng.binomial(10**9, rng.beta(0.3 * strength, 0.7 * strength, 1000)), 10**9)
    assert_allclose([result.prior.a, result.prior.b], [0.3 * strength, 0.7 * strength], rtol=0.15)


def test_two_large_groups():
    result = d.shrink([2050, 2000], 1_000_000)
    assert_allclose([result.prob_greater(0, 1), result.prob_greater(1, 0)], [0.784, 0.216], atol=1e-3)


def test_a_given_prior_is_used_as_it_is():
    result = d.shrink([3, 0, 9], [10, 0, 9], prior=d.Beta(2, 5))
    assert_allclose(result.interval(), stats.beta([5, 2, 11], [12, 5, 5]).interval(0.95))
    assert "3 groups" in repr(result)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.lists(st.tuples(*[st.sampled_from([0, 0, 1, 2, 7, 1000, 10**7])] * 2), min_size=1, max_size=8))
def test_any_counts_give_ordered_answers_that_mirror(pairs):
    won, lost = np.array(pairs).T
    result, mirrored = d.shrink(won, won + lost), d.shrink(lost, won + lost)
    (low, high), (inner_low, inner_high) = result.interval(0.95), result.interval(0.5)
    assert (np.diff([0 * low, low, inner_low, inner_high, high, 1 + 0 * low], axis=0) >= -1e-12).all()
    assert_allclose(result.mean, 1 - mirrored.mean, atol=2e-3)
    assert_allclose(result.prob_greater(0, -1) + result.prob_greater(-1, 0), 1, atol=0.01)


@pytest.mark.parametrize(
    ("won", "tried", "message"),
    [
        ([1, 12], [5, 10], "Row 2 has 12 successes in 10 trials"),
        ([1, -1], [5, 5], "'successes', row 2 is -1"),
        ([1, 2], [5, None], "'trials', row 2 is empty"),
        ([1, 2], [5], "2 counts of successes but 1"),
        ([], [], "a count for each group"),
    ],
)
def test_mistakes_are_named(won, tried, message):
    with pytest.raises(d.DensitasError, match=message):
        d.shrink(won, tried)
