"""Families as distributions, against SciPy, mpmath and brute force."""

import itertools
import pickle

import mpmath as mp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from parametric.members import CONTINUOUS, COUNTS, MODIFIED
from scipy import integrate, stats

import densitas as d
from densitas.core import storage
from densitas.families.catalogue import parse_member

SHARES = np.array([1e-6, 0.013, 0.31, 0.52, 0.87, 0.9991])
SPREAD = [[2.0, 0.9], [0.9, 1.0]]
SEVERAL = [
    d.Categorical([0.2, 0.8], ("a", "b")),
    d.Dirichlet([1, 2, 3]),
    d.Multinomial([0.2, 0.3, 0.5], 6),
    d.DirichletMultinomial([1, 2, 3], 6),
    d.MultivariateNormal([1, 2], SPREAD),
    d.MultivariateT(4, [1, 2], SPREAD),
    d.NormalInverseGamma(1, 2, 3, 4),
    d.NormalInverseWishart([1, 2], 2, 6, SPREAD),
]


@pytest.mark.parametrize("member", CONTINUOUS + COUNTS, ids=repr)
def test_it_agrees_with_scipy(member):
    peer = member.to_scipy()
    x = np.r_[peer.ppf(SHARES), -7, 0.5, 20]
    assert_allclose(member.logpdf(x), (peer.logpmf if member.counts else peer.logpdf)(x), rtol=1e-9, atol=1e-12)
    assert_allclose(member.cdf(x), peer.cdf(x), rtol=1e-8, atol=1e-15)
    assert_allclose(member.sf(x), peer.sf(x), rtol=1e-8, atol=1e-15)
    assert_allclose(member.quantile(SHARES), peer.ppf(SHARES), rtol=1e-7)
    assert_allclose([member.mean(), member.std()], [peer.mean(), peer.std()])
    assert isinstance(member.cdf(1), float)


@pytest.mark.parametrize("member", CONTINUOUS + COUNTS + MODIFIED, ids=repr)
def test_samples_follow_the_cdf_and_the_moments(member):
    x = member.sample(20_000, random_state=0).to_numpy()[:, 0]
    marks = member.quantile(SHARES)
    assert_allclose((x[:, None] <= marks).mean(0), member.cdf(marks), atol=0.015)
    assert abs(x.mean() - member.mean()) < 0.04 * member.std()
    low, high = member.quantile([0.6, 0.99])
    inside = member.given({"x0": (low, high)}).sample(200, random_state=0)["x0"]
    assert inside.is_between(low, high).all()


@pytest.mark.parametrize("member", CONTINUOUS, ids=repr)
def test_a_narrow_interval_is_its_density_times_its_width(member):
    x = member.quantile(SHARES[1:])
    upper = x + np.abs(x) * 1e-12
    assert_allclose(member.log_between(x, upper), member.logpdf(x) + np.log(upper - x), atol=1e-8)


@pytest.mark.parametrize(
    ("member", "lower", "upper", "exact"),
    [
        (d.Normal(0, 1), 50, 51, lambda: mp.ncdf(-50) - mp.ncdf(-51)),
        (d.Gamma(2.5, 1), 2000, 2001, lambda: mp.gammainc(2.5, 2000, 2001, regularized=True)),
        (d.Gamma(300, 1), 1, 2, lambda: mp.gammainc(300, 1, 2, regularized=True)),
        (d.Beta(900, 40), 0, 0.2, lambda: mp.betainc(900, 40, 0, 0.2, regularized=True)),
        (d.Beta(40, 900), 0.8, 1, lambda: mp.betainc(900, 40, 0, 0.2, regularized=True)),
        (d.Poisson(2), 400, np.inf, lambda: mp.gammainc(401, 0, 2, regularized=True)),
        (d.StudentT(500), 300, np.inf, lambda: mp.betainc(250, 0.5, 0, mp.mpf(500) / 90_500, regularized=True) / 2),
        (d.Gumbel(0, 1), 900, np.inf, lambda: -mp.expm1(-mp.exp(-900))),
        (
            d.InverseGaussian(1, 1),
            3000,
            np.inf,
            lambda: mp.ncdf(-2999 / mp.sqrt(3000)) - mp.e**2 * mp.ncdf(-3001 / mp.sqrt(3000)),
        ),
    ],
)
def test_far_tails_keep_their_digits(member, lower, upper, exact):
    with mp.workdps(50):
        assert_allclose(
            member.log_between(np.array([lower * 1.0]), np.array([upper * 1.0])), float(mp.log(exact())), rtol=1e-10
        )


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.sampled_from(CONTINUOUS + COUNTS + MODIFIED), st.lists(st.floats(-50, 300), min_size=2, max_size=2))
def test_the_pieces_of_the_line_sum_to_one(member, cuts):
    edges = np.array([-np.inf, *sorted(cuts), np.inf])
    assert_allclose(np.exp(member.log_between(edges[:-1], edges[1:])).sum(), 1, atol=1e-10)


@pytest.mark.parametrize("member", CONTINUOUS + COUNTS + MODIFIED + SEVERAL, ids=repr)
def test_a_member_is_a_storable_value(member, tmp_path):
    storage.write(member, tmp_path / "member")
    for copy in (storage.read(tmp_path / "member"), pickle.loads(pickle.dumps(member))):
        assert copy == member != d.Normal(9, 9)
        assert hash(copy) == hash(member)
    with pytest.raises(AttributeError):
        member.space = None


def test_mean_is_a_parameter_and_a_method():
    normal = d.Normal(mean=1, sd=2)
    assert normal.params == {"mean": 1, "sd": 2}
    assert normal.mean() == normal.mean == 1
    assert d.NegativeBinomial(size=2, mean=3).mean() == 3
    assert_allclose(SEVERAL[4].mean(), [1, 2])


def test_a_bare_member_takes_any_column_name():
    assert_allclose(d.Normal().logpdf(pd.Series([0.0], name="height")), stats.norm.logpdf(0))


def test_truncated_moments_match_scipy():
    member, peer = d.Truncated(d.Normal(0, 1), -0.5, 2), stats.truncnorm(-0.5, 2)
    assert_allclose([member.mean(), member.std(), member.quantile(0.3)], [peer.mean(), peer.std(), peer.ppf(0.3)])


@pytest.mark.parametrize("member", SEVERAL[1:6], ids=repr)
def test_several_columns_agree_with_scipy(member):
    rows, peer = member.sample(20, random_state=0).to_numpy(), member.to_scipy()
    expected = [(getattr(peer, "logpdf", None) or peer.logpmf)(row) for row in rows]
    assert_allclose(member.logpdf(rows), expected)


@pytest.mark.parametrize("member", SEVERAL[2:4], ids=repr)
def test_events_on_counts_match_enumeration(member):
    rows = np.array([row for row in itertools.product(range(7), repeat=3) if sum(row) == 6], float)
    chances, event = np.exp(member.logpdf(rows)), {"x0": (1, 3), "x2": (2, None)}
    met = (rows[:, 0] >= 1) & (rows[:, 0] <= 3) & (rows[:, 2] >= 2)
    assert_allclose(member.probability(event), chances[met].sum())
    assert_allclose(member.probability({"x1": 2}), chances[rows[:, 1] == 2].sum())
    draws = member.given(event).sample(5000, random_state=0).to_numpy()
    assert_allclose(draws.mean(0), np.average(rows[met], 0, chances[met]), atol=0.05)


@pytest.mark.parametrize(
    ("member", "event"),
    [
        (SEVERAL[1], {"x1": (0.2, 0.5)}),
        (SEVERAL[5], {"x0": (0, 2), "x1": (2.5, None)}),
        (SEVERAL[6], {"mean": (0, 1.5), "variance": (1, 3)}),
    ],
)
def test_ranges_match_the_share_among_samples(member, event):
    rows = member.sample(40_000, random_state=0)
    met = np.all([rows[name].is_between(low, high or np.inf) for name, (low, high) in event.items()], 0)
    assert abs(member.probability(event) - met.mean()) < 0.01


def test_the_normal_priors_agree_with_each_other():
    rows = SEVERAL[6].sample(10, random_state=0).to_numpy()
    assert_allclose(SEVERAL[6].logpdf(rows), d.NormalInverseWishart([1], 2, 6, [[8]]).logpdf(rows))
    assert_allclose(SEVERAL[6].marginal("mean").cdf(2), stats.t.cdf(2, 6, 1, np.sqrt(4 / 6)))


@pytest.mark.parametrize(("a", "b"), [((3, 9), (2, 4)), ((0.5, 0.5), (40, 2)), ((9, 0.5), (30, 0.5))])
def test_prob_greater_matches_integration(a, b):
    exact = integrate.quad(lambda u: stats.beta.sf(stats.beta.ppf(u, *b), *a), 0, 1, epsabs=1e-10)[0]
    assert_allclose(d.Beta(*a).prob_greater(d.Beta(*b)), exact, atol=1e-7)


def test_members_are_read_from_text():
    assert parse_member("beta(5,5)") == d.Beta(5, 5)
    assert parse_member("Gamma(rate=1, shape=2)") == d.Gamma(2, 1)
    assert parse_member("dirichlet(1, 2)") == parse_member("dirichlet([1, 2])") == d.Dirichlet([1, 2])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: d.Beta(0, 1), "a must be above 0"),
        (lambda: d.Categorical([0.5, 0.6]), "sum to 1.1"),
        (lambda: d.MultivariateNormal([0, 0], [[1, 2], [2, 1]]), "positive definite"),
        (lambda: d.Truncated(d.Gamma(1, 1), -3, -1), "no probability"),
        (lambda: d.Normal().quantile(95), "from 0 to 1"),
        (lambda: parse_member("beta(5"), r"beta\(a, b\)"),
        (lambda: parse_member("betta(5, 5)"), "Did you mean 'beta'"),
    ],
)
def test_mistakes_are_named(build, message):
    with pytest.raises(d.DensitasError, match=message):
        build()
