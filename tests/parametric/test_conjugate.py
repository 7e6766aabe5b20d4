"""Conjugate families: the coin, every pair against numerical integration, streaming, and held-out scores."""

import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, stats
from sklearn.base import clone
from support import ROOT

import densitas as d
from densitas import Parametric

COIN = ROOT / "examples" / "coin.csv"
SPREAD = np.array([[2.0, 0.9], [0.9, 1.0]])


def test_the_coin():
    def fit(**options):
        return Parametric("bernoulli", **options).fit(COIN)

    assert fit().params_ == {"p": 0.6}
    assert fit(method="map", prior=d.Beta(5, 5)).params_ == {"p": 19 / 33}
    assert fit(method="map", prior=d.Beta(5, 20)).params_ == {"p": 19 / 48}
    assert fit(method="mean", prior=d.Beta(5, 5)).params_ == {"p": 20 / 35}
    assert fit(prior=d.Beta(5, 5)).posterior_ == d.Beta(20, 15)
    assert fit(success="T").params_ == {"p": 0.4}
    assert_allclose(fit().log_likelihood(COIN), 15 * np.log(0.6) + 10 * np.log(0.4))
    assert_allclose(fit(prior=d.Beta(5, 5)).log_likelihood(["H", "H"]), np.log(20 / 35 * 21 / 36))
    assert_allclose(fit(prior=d.Beta(5, 5)).credible_interval()["p"], stats.beta(20, 15).interval(0.95))
    assert_allclose(fit().distribution_.probability({"toss": ["H", "T"]}), 1)


def nodes(low, high, count=400):
    x, weights = np.polynomial.legendre.leggauss(count)
    return low + (x + 1) * (high - low) / 2, weights * (high - low) / 2


ONE_PARAMETER = [  # options, the prior, its grid, the data's law on that grid, data, and the reported parameter
    ({"family": "bernoulli"}, d.Beta(2, 9), (0, 1), lambda t: stats.bernoulli(t).logpmf, [1, 1, 0, 1], "p"),
    ({"family": "binomial", "trials": 7}, d.Beta(2, 9), (0, 1), lambda t: stats.binom(7, t).logpmf, [5, 2, 6], "p"),
    ({"family": "poisson"}, d.Gamma(3, 0.4), (0, 40), lambda t: stats.poisson(t).logpmf, [2, 0, 5], "rate"),
    ({"family": "exponential"}, d.Gamma(3, 0.4), (0, 30), lambda t: stats.expon(0, 1 / t).logpdf, [0.2, 1.4], "rate"),
    (
        {"family": "normal", "fixed": {"sd": 2}},
        d.Normal(-3, 0.7),
        (-9, 9),
        lambda t: stats.norm(t, 2).logpdf,
        [1, 4.5],
        "mean",
    ),
    (
        {"family": "normal", "fixed": {"mean": 1}},
        d.InverseGamma(7, 2),
        (0, 40),
        lambda t: stats.norm(1, t**0.5).logpdf,
        [1.5, -1, 2],
        "sd",
    ),
    (
        {"family": "normal", "fixed": {"mean": 1}},
        d.Gamma(7, 2),
        (0, 20),
        lambda t: stats.norm(1, t**-0.5).logpdf,
        [1.5, -1, 2],
        "sd",
    ),
]


@pytest.mark.parametrize(("options", "prior", "span", "law", "data", "name"), ONE_PARAMETER)
def test_one_parameter_against_integration(options, prior, span, law, data, name):
    def log_joint(t):
        return prior.to_scipy().logpdf(t) + sum(law(t)(x) for x in data)

    def reported(t):
        return t if name != "sd" else t ** (-0.5 if isinstance(prior, d.Gamma) else 0.5)

    grid, weights = nodes(*span)
    joint = np.exp(log_joint(grid)) * weights
    mode = optimize.minimize_scalar(lambda t: -log_joint(t), bounds=span, options={"xatol": 1e-10}).x
    fits = {method: Parametric(**options, method=method, prior=prior).fit(data) for method in ("map", "mean", "bayes")}
    assert_allclose(fits["bayes"].log_evidence_, np.log(joint.sum()), rtol=1e-7)
    assert_allclose(fits["bayes"].posterior_.logpdf(grid[5:]), log_joint(grid[5:]) - np.log(joint.sum()), atol=1e-6)
    assert_allclose(fits["map"].params_[name], reported(mode), rtol=1e-6)
    assert_allclose(fits["mean"].params_[name], reported(np.average(grid, weights=joint)), rtol=1e-6)
    assert_allclose(
        np.exp(fits["bayes"].score_samples([1.0])), np.average(np.exp(law(grid)(1)), weights=joint), rtol=1e-6
    )
    assert_allclose(
        fits["bayes"].standard_errors_[name] ** 2, np.cov(reported(grid), aweights=joint, ddof=0), rtol=1e-5
    )
    assert_allclose(fits["map"].log_likelihood_, sum(law(mode)(x) for x in data), rtol=1e-6)


@pytest.mark.parametrize("family", ["normal", "multivariate_normal"])
def test_mean_and_variance_against_integration(family):
    data, (means, by_mean), (logs, by_log) = np.array([1.0, 4.5, 2.2]), nodes(-25, 25), nodes(-3, 7, 150)
    mean, variance = means[:, None], np.exp(logs)
    density = stats.invgamma.pdf(variance, 4, scale=1.5) * stats.norm.pdf(mean, -2, np.sqrt(variance / 0.6))
    density = density * np.prod([stats.norm.pdf(x, mean, np.sqrt(variance)) for x in data], 0)
    joint = density * np.outer(by_mean, by_log * variance)
    prior = d.NormalInverseGamma(-2, 0.6, 4, 1.5) if family == "normal" else d.NormalInverseWishart([-2], 0.6, 8, [[3]])

    def estimates(method):
        centre, spread = Parametric(family, method, prior).fit(data).params_.values()
        return np.ravel(centre)[0], spread**2 if family == "normal" else spread[0, 0]

    fit, peak = Parametric(family, prior=prior).fit(data), np.unravel_index(density.argmax(), density.shape)
    assert_allclose(fit.log_evidence_, np.log(joint.sum()), rtol=1e-7)
    assert_allclose(estimates("mean"), [(joint * x).sum() / joint.sum() for x in (mean, variance)], rtol=1e-6)
    assert_allclose(estimates("map"), [means[peak[0]], variance[peak[1]]], rtol=0.06)
    predicted = (joint * stats.norm.pdf(0.3, mean, np.sqrt(variance))).sum() / joint.sum()
    assert_allclose(np.exp(fit.score_samples([0.3])), predicted, rtol=1e-6)


def test_two_correlated_columns_against_simulated_integration():
    data, rng, count = np.array([[1.0, 0.2], [2.0, 1.5], [-0.5, 0.4]]), np.random.default_rng(0), 200_000
    covariances = stats.invwishart.rvs(7, 3 * SPREAD, count, rng)
    means = [1, -0.3] + (np.linalg.cholesky(covariances / 2) @ rng.normal(size=(count, 2, 1)))[..., 0]
    precisions, sizes = np.linalg.inv(covariances), np.linalg.det(covariances)

    def density(x):
        return np.exp(-np.einsum("ni,nij,nj->n", x - means, precisions, x - means) / 2) / (2 * np.pi * np.sqrt(sizes))

    weights = np.prod([density(x) for x in data], 0)
    fit = Parametric("multivariate_normal", prior=d.NormalInverseWishart([1, -0.3], 2, 7, 3 * SPREAD)).fit(data)
    assert_allclose(fit.log_evidence_, np.log(weights.mean()), atol=0.02)
    assert_allclose(fit.params_["covariance"], np.average(covariances, 0, weights), rtol=0.02)
    assert_allclose(np.exp(fit.score_samples([[0.0, 1.0]])), np.average(density([0, 1]), weights=weights), rtol=0.02)


@pytest.mark.parametrize("family", ["categorical", "multinomial"])
def test_three_outcomes_against_integration(family):
    (u, by_u), prior = nodes(0, 1, 40), d.Dirichlet([2, 7, 3])
    first, second = np.repeat(u, 40), np.outer(1 - u, u).ravel()
    shares = np.column_stack([first, second, 1 - first - second])
    rows = np.eye(3)[[0, 0, 2, 1, 0]] if family == "categorical" else np.array([[2, 0, 1], [1, 1, 0]])
    likelihoods = [stats.multinomial.pmf(row, int(row.sum()), shares) for row in rows]
    joint = stats.dirichlet.pdf(shares.T, [2, 7, 3]) * np.prod(likelihoods, 0) * np.outer(by_u * (1 - u), by_u).ravel()
    data = rows.argmax(1) if family == "categorical" else rows
    fit = Parametric(family, prior=prior).fit(data)
    assert_allclose(fit.log_evidence_, np.log(joint.sum()))
    assert_allclose(fit.params_["probabilities"], np.average(shares, 0, joint))
    assert_allclose(np.exp(fit.score_samples(data)), np.average(likelihoods, 1, joint))
    assert_allclose(Parametric(family, "map", prior).fit(data).params_["probabilities"], np.array([4, 7, 3]) / 14)


def test_modes_on_the_boundary():
    assert Parametric("bernoulli", "map", d.Beta(0.5, 0.5)).fit([1] * 10).params_["p"] == 1
    assert_allclose(Parametric("bernoulli", prior=d.Beta(0.5, 0.5)).fit(["H"] * 10).params_["p"], 0.9545, atol=1e-4)
    for family, data, prior in (("multinomial", [[7, 3, 0]], 0.5), ("categorical", [0] * 7 + [1] * 3, [0.5] * 3)):
        with pytest.raises(d.DensitasError, match="no single mode"):
            Parametric(family, "map", d.Dirichlet(prior)).fit(data)
        predicted = Parametric(family, prior=d.Dirichlet(prior)).fit(data).params_["probabilities"]
        assert_allclose(predicted, [0.652, 0.304, 0.043], atol=1e-3)


def test_a_proper_prior_predicts_from_one_row_or_none():
    model = Parametric("normal", prior=d.NormalInverseGamma(1, 2, 3, 4))
    assert model.fit([]).distribution_ == d.StudentT(6, 1, np.sqrt(2))
    assert model.fit([5.0]).distribution_.df == 7
    assert Parametric("bernoulli", prior=d.Beta(1, 3)).fit([]).params_ == {"p": 0.25}


def test_a_new_label_scores_below_every_seen_one():
    scores = Parametric("categorical").fit(list("aaab")).score_samples(["a", "b", "z"])
    assert_allclose(np.exp(scores[:2]), [0.75, 0.25])
    assert -np.inf < scores[2] < scores[1]


def test_nist_means_and_deviations():
    for name, certified in json.loads((ROOT / "tests/parametric/nist/certified.json").read_text()).items():
        if isinstance(certified, dict) and "sd" in certified:
            params, n = Parametric("normal").fit(ROOT / f"tests/parametric/nist/{name}.csv").params_, certified["n"]
            assert_allclose(params["mean"], certified["mean"], rtol=1e-14)
            # A float holds the data to half of its last place, which no sum can win back.
            limit = max(1e-14 * certified["sd"], np.spacing(abs(certified["mean"])) / 2)
            assert abs(params["sd"] * np.sqrt(n / (n - 1)) - certified["sd"]) <= limit, name


def test_units_and_offsets_do_not_matter():
    def rng():
        return np.random.default_rng(0)

    wide, far = rng().normal(size=(300, 2)) * [1e-9, 1e9], 1e9 + rng().normal(0, 1e-3, 300)
    for method in ("ml", "bayes"):
        assert_allclose(
            Parametric("multivariate_normal", method).fit(wide).score(wide),
            -2.8273,
            atol=1e-4 if method == "ml" else 1e-2,
        )
        assert_allclose(Parametric("normal", method).fit(far).score(far), 5.4712, atol=1e-4 if method == "ml" else 1e-2)
    single = rng().normal(3000, 0.5, (400, 1)).astype(np.float32)
    assert_allclose(Parametric("normal").fit(single).params_["sd"] ** 2, 0.24756, atol=1e-5)


def test_few_rows_of_many_columns_need_a_prior():
    rows, fresh = np.split(np.random.default_rng(0).normal(size=(505, 12)), [5])
    with pytest.raises(d.DensitasError, match="5 rows are too few for 12 columns"):
        Parametric("multivariate_normal").fit(rows)
    for method in ("map", "mean", "bayes"):
        assert -32 < Parametric("multivariate_normal", method).fit(rows).score(fresh) < -17
    with pytest.raises(d.DensitasError, match="'x2' is a linear function"):
        Parametric("multivariate_normal").fit(np.c_[fresh[:, :2], fresh[:, :2].sum(1)])


def test_gaps_in_one_column_give_the_regression_estimate():
    x, y = np.random.default_rng(0).multivariate_normal([0, 3], SPREAD, 300).T
    seen = x < 0.5
    fit = Parametric("multivariate_normal").fit(np.c_[x, np.where(seen, y, np.nan)])
    assert_allclose(fit.params_["mean"], [x.mean(), np.polyval(np.polyfit(x[seen], y[seen], 1), x.mean())], atol=1e-6)


def test_classical_intervals_are_exact():
    x = np.random.default_rng(0).normal(size=9)
    fit = Parametric("normal").fit(x)
    assert fit.conf_int().kind == "confidence"
    assert_allclose(fit.conf_int()["mean"], stats.t.interval(0.95, 8, x.mean(), stats.sem(x)))
    assert_allclose(fit.conf_int(0.9)["sd"], np.sqrt(9 * x.var() / stats.chi2.isf([0.05, 0.95], 8)))
    assert_allclose(fit.predictive_interval(), stats.t.interval(0.95, 8, x.mean(), x.std(ddof=1) * np.sqrt(10 / 9)))
    exact = x.mean() + stats.sem(x) * stats.nct.ppf([0.025, 0.975], 8, 3 * stats.norm.ppf(0.9))
    assert_allclose([fit.quantile(0.9).low, fit.quantile(0.9).high], exact, atol=0.01)
    assert Parametric("bernoulli").fit([0] * 8).conf_int()["p"][0] == 0
    assert Parametric("normal", "bayes").fit(x).conf_int().kind == "credible"
    assert_allclose(Parametric("normal", "bayes").fit(x).confidence_interval()["mean"], fit.conf_int()["mean"])


def simulated(family, rows=40):
    rng = np.random.default_rng(1)
    return {
        "bernoulli": rng.choice(["no", "yes"], rows),
        "binomial": rng.binomial(6, 0.3, rows),
        "categorical": rng.choice(["c", "a", "b"], rows),
        "multinomial": rng.multinomial(5, [0.2, 0.3, 0.5], rows),
        "poisson": rng.poisson(3, rows),
        "exponential": rng.exponential(2, rows),
        "normal": np.r_[1e7, rng.normal(size=rows - 1)],
        "multivariate_normal": rng.normal(50, 1, (rows, 3)),
        "gamma": rng.gamma(2, size=rows),
    }[family]


def model_of(family, method):
    return Parametric(family, method, trials=6 if family == "binomial" else None)


CONJUGATE = [
    "bernoulli",
    "binomial",
    "categorical",
    "multinomial",
    "poisson",
    "exponential",
    "normal",
    "multivariate_normal",
]
METHODS = ["ml", "map", "mean", "bayes"]


@settings(derandomize=True, deadline=None, max_examples=80)
@given(st.sampled_from([*CONJUGATE, "gamma"]), st.sampled_from(METHODS), st.sets(st.integers(1, 39), max_size=4))
def test_batches_and_weights_equal_one_fit(family, method, cuts):
    model, data, counts = model_of(family, "ml" if family == "gamma" else method), simulated(family), np.arange(40) % 3
    whole = clone(model).fit(np.repeat(data, counts, axis=0))
    for rows in np.split(np.arange(40), sorted(cuts | {2})):
        if counts[rows].any():
            model.partial_fit(data[rows], sample_weight=counts[rows])
    assert_allclose(model.score_samples(data[1:]), whole.score_samples(data[1:]), rtol=1e-9)
    assert_allclose(
        [model.log_likelihood_, model.log_evidence_ or 0], [whole.log_likelihood_, whole.log_evidence_ or 0]
    )


def test_batches_are_matched_by_column_name():
    frame = pl.DataFrame(simulated("multivariate_normal"), ["a", "b", "c"])
    model = Parametric("multivariate_normal").partial_fit(frame[:9]).partial_fit(frame[9:, ["c", "a", "b"]])
    assert_allclose(model.params_["mean"], frame.mean().row(0))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("family", CONJUGATE)
def test_held_out_scores_equal_refitting(family, method):
    data, model, weights = simulated(family, 18), model_of(family, method), 1.0 + np.arange(18) % 2
    for folds in (np.arange(18), 7 + np.arange(18) % 4):
        expected = np.empty(18)
        for fold in np.unique(folds):
            out = folds == fold
            expected[out] = clone(model).fit(data[~out], sample_weight=weights[~out]).score_samples(data[out])
        assert_allclose(model.score_held_out(data, folds, weights), expected, rtol=1e-7)


def test_held_out_declines_what_it_cannot_do():
    assert Parametric("gamma").score_held_out(simulated("gamma"), np.arange(40)) is None
    assert Parametric("normal").score_held_out([1.0, 1.0, 2.0], np.arange(3)) is None
    assert Parametric("multivariate_normal").score_held_out(simulated("multivariate_normal", 4), np.arange(4)) is None
