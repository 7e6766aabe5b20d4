"""Maximum likelihood: the optimum in any units, censoring, truncation, published fits, and honest refusals."""

import json
import pickle

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from parametric.members import CONTINUOUS, COUNTS
from scipy import optimize, stats
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_estimator
from support import r_table, shared

import densitas as d
from densitas import Parametric


def rng():
    return np.random.default_rng(0)


def draws(member, n=300):
    return member.to_scipy().rvs(n, random_state=1).astype(float)


def assert_is_peak(fit, log_likelihood):
    """By SciPy's densities, the fit has the likelihood that it claims, and no nearby member has more."""
    member = fit.distribution_
    assert_allclose(log_likelihood(member.to_scipy()), fit.log_likelihood_, rtol=1e-9)
    for name, value in fit.params_.items():
        for factor in (1 - 1e-4, 1 + 1e-4) if name != "trials" else ():
            with np.errstate(all="ignore"):
                assert log_likelihood(member.varied(**{name: value * factor}).to_scipy()) <= fit.log_likelihood_ + 1e-9


def log_density(peer, x):
    return ((getattr(peer.dist, "pmf", None) and peer.logpmf) or peer.logpdf)(x).sum()


@pytest.mark.parametrize("member", CONTINUOUS + COUNTS, ids=repr)
def test_it_reaches_the_optimum(member):
    x = draws(member, 5000)
    fit = Parametric(member.name, trials=member.params.get("trials")).fit(x)
    assert_is_peak(fit, lambda peer: log_density(peer, x))
    for name, error in fit.standard_errors_.items():
        assert abs(fit.params_[name] - member.params[name]) < 5 * error


@pytest.mark.parametrize("member", [member for member in CONTINUOUS if member.name != "beta"], ids=repr)
def test_units_change_nothing(member):
    x = draws(member)
    fit = Parametric(member.name).fit(x)
    for unit in (1e-9, 1e9):
        scaled = Parametric(member.name).fit(x * unit)
        assert_allclose(scaled.log_likelihood_ + len(x) * np.log(unit), fit.log_likelihood_, atol=1e-7)
        assert_allclose(scaled.quantile(0.9).high / unit, fit.quantile(0.9).high, rtol=2e-3)


@pytest.mark.parametrize("family", ["student_t", "gev", "logistic", "gumbel"])
def test_a_huge_offset_changes_nothing(family):
    x = 1e9 + 1e-3 * rng().standard_t(5, 300)
    near, far = Parametric(family).fit(x - 1e9), Parametric(family).fit(x)
    assert_allclose(far.params_["scale"], near.params_["scale"], rtol=1e-6)
    assert_allclose(far.standard_errors_["location"], near.standard_errors_["location"], rtol=1e-3)


@pytest.mark.parametrize("member", CONTINUOUS + COUNTS[:3], ids=repr)
def test_every_kind_of_censoring(member):
    x = draws(member, 400)
    low, middle, high, top = np.quantile(x, [0.1, 0.4, 0.6, 0.9], method="lower")
    between = (x > middle) & (x <= high)
    exact, counts = x[(x > low) & (x <= top) & ~between], ((x <= low).sum(), between.sum(), (x > top).sum())
    data = stats.CensoredData(
        exact, left=[low] * counts[0], interval=[[middle, high]] * counts[1], right=[top] * counts[2]
    )

    def log_likelihood(peer):
        return log_density(peer, exact) + counts @ np.log(
            [peer.cdf(low), peer.cdf(high) - peer.cdf(middle), peer.sf(top)]
        )

    assert_is_peak(Parametric(member.name).fit(data), log_likelihood)


def test_a_censored_exponential_stays_conjugate():
    fit = Parametric("exponential", prior=d.Gamma(2, 1)).fit([1.0, 2.0, 4.0], censored=[False, True, False])
    assert fit.posterior_ == d.Gamma(4, 8)


def test_truncation():
    x = stats.truncnorm.rvs(-0.3, 2, size=2000, random_state=0)
    fit = Parametric("normal", truncation=(-0.3, 2)).fit(x)

    def loss(p):
        return -stats.truncnorm.logpdf(x, (-0.3 - p[0]) / p[1], (2 - p[0]) / p[1], *p).sum()

    peer = optimize.minimize(loss, [0, 1], method="Nelder-Mead", options={"xatol": 1e-7, "fatol": 1e-10})
    assert_allclose([*fit.params_.values(), fit.log_likelihood_], [*peer.x, -peer.fun], atol=1e-5)
    counts = (counts := rng().poisson(1.5, 500))[counts > 0]
    rate = Parametric("poisson", truncation=(1, None)).fit(counts).params_["rate"]
    assert_allclose(rate / -np.expm1(-rate), counts.mean())


def test_fixed_parameters_and_locations():
    x = rng().weibull(2, 500)
    fit = Parametric("weibull", fixed={"shape": 3}).fit(x)
    assert_allclose(list(fit.params_.values()), [3, np.mean(x**3) ** (1 / 3)])
    assert_allclose(fit.aic_, 2 - 2 * fit.log_likelihood_)
    assert_allclose(Parametric("gamma", location=5).fit(x + 5).params_["shape"], stats.gamma.fit(x, floc=0)[0])
    assert_is_peak(Parametric("weibull", location="free").fit(x + 5), lambda peer: log_density(peer, x + 5))
    assert Parametric("exponential", location="free").fit(x + 5).params_["location"] == x.min() + 5


def test_zero_inflation():
    x = np.r_[np.zeros(30), rng().gamma(3, 2, 170)]
    shape, rate, zeros = Parametric("gamma", zero_inflated=True).fit(x).params_.values()
    assert_allclose([shape, 1 / rate, zeros], [2.9649, 1.9299, 0.15], atol=1e-4)
    with pytest.raises(d.DensitasError, match="30 of 200 values are 0"):
        Parametric("gamma").fit(x)
    counts = np.r_[np.zeros(80), rng().poisson(2, 300)]
    fit = Parametric("zero_inflated_poisson").fit(counts)
    assert_allclose(
        [fit.distribution_.pdf(0), fit.distribution_.mean()], [(counts == 0).mean(), counts.mean()], rtol=1e-6
    )
    assert Parametric("zero_inflated_poisson").fit(counts[counts > 0]).params_["zero_probability"] == 0


def test_a_share_on_its_boundary_has_an_interval():
    low, high = Parametric("zero_inflated_gamma").fit(rng().gamma(2, size=100)).conf_int()["zero_probability"]
    assert_allclose([low, -200 * np.log1p(-high)], [0, stats.chi2.ppf(0.95, 1)])


def test_a_small_gamma_shape():
    for unit in (1, 1000):
        assert_allclose(Parametric("gamma").fit(unit * rng().gamma(0.3, 2, 1000)).params_["shape"], 0.298922, atol=1e-6)


def test_the_lung_survival_times():
    table = r_table("lung").with_columns(died=1 - pl.col("died"))
    fit = Parametric("weibull").fit(table, censored="died")
    assert_allclose(list(fit.params_.values()), [1.31684, 417.759], rtol=1e-5)
    assert_allclose(list(fit.standard_errors_.values()), [0.0822, 24.70], rtol=1e-3)
    assert round(fit.quantile(0.5).value) == 316
    assert [fit.quantile(share).beyond_data for share in (0.5, 0.99)] == [False, True]


def test_fitdistrplus_published_fits():
    for result in json.loads(shared("reference/published.json").read_text())["fitdistrplus"]["results"]:
        family = "lomax" if result["family"] == "pareto" else result["family"]  # actuar's Pareto is type II
        fit = Parametric(family).fit(shared(f"data/{result['file']}"))
        assert_allclose([fit.aic_, fit.bic_], [result["aic"], result["bic"]], atol=0.51)
        if "params" in result:
            assert_allclose(list(fit.params_.values()), list(result["params"].values()), rtol=1e-3)
            assert_allclose(list(fit.standard_errors_.values()), list(result["se"].values()), rtol=2e-3)
        for name in {"ad", "ks", "cvm"} & result.keys():
            assert_allclose(fit.goodness_of_fit(name, replicates=1).statistic, result[name], rtol=3e-3)


@pytest.mark.parametrize("member", [d.Weibull(1.5, 2), d.Laplace(0, 1), d.Pareto(2, 1)], ids=repr)
def test_intervals_cover(member):
    source, hits = rng(), []
    for _ in range(150):
        fit = Parametric(member.name).fit(member.random(80, source))
        quantile = fit.quantile(0.9)
        hits.append([low <= member.params[name] <= high for name, (low, high) in fit.conf_int().items()])
        hits[-1].append(quantile.low <= member.quantile(0.9) <= quantile.high)
    assert (np.mean(hits, 0) > 0.87).all()
    assert np.mean(hits) < 0.985


def test_a_predictive_interval_is_wider_than_the_fit_alone():
    fit = Parametric("gumbel").fit(rng().gumbel(size=15))
    (low, high), (fit_low, fit_high) = fit.predictive_interval(), fit.distribution_.interval()
    assert low < fit_low < fit_high < high < 1.5 * fit_high


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        (Parametric("weibull"), [1, np.nan, -2, 3], "row 3 is -2"),
        (Parametric("beta"), [0.2, 1, 0.5], "row 2 is 1"),
        (Parametric("poisson"), [1, 2.5], "row 2 is 2.5.*whole"),
        (Parametric("binomial", trials=10), [3, 12], "row 2 is 12.*at most 10"),
        (Parametric("binomial"), [3], "trials=10"),
        (Parametric("normal"), [1, np.inf], "row 2"),
        (Parametric("normal", truncation=(0, 1)), [0.5, 2], "row 2.*truncation"),
        (Parametric("normal"), [0.1] * 9, "constant"),
        (Parametric("gev"), [0.1] * 9, "constant"),
        (Parametric("auto"), [0.1] * 9, "constant"),
        (Parametric("gamma"), [2.0], "only 1 row"),
        (Parametric("gamma"), [], "no values"),
        (Parametric("auto"), [], "no values"),
        (Parametric("gamma"), np.ones((3, 2)), "one column"),
        (Parametric("student_t"), np.linspace(0, 1, 50), "df grows"),
        (Parametric("negative_binomial"), [3, 4, 5] * 9, "size grows"),
        (Parametric("lomax"), np.linspace(0, 1, 50), "no maximum"),
        (Parametric("gev"), -(np.linspace(0, 1, 50) ** 4), "no maximum"),
        (Parametric("student_t"), [0] * 30 + [1, -2, 3], "no maximum"),
        (Parametric("weibull", location="free"), np.geomspace(1e-6, 1, 50), "no maximum"),
        (Parametric("weibull"), stats.CensoredData(right=[1, 2, 3]), "no maximum.*censored"),
        (Parametric("weibull", method="map"), [1, 2], "weibull has no conjugate prior"),
        (Parametric("poisson", prior=d.Beta(1, 1)), [1], "not a conjugate prior"),
        (Parametric("gama"), [1, 2], "Did you mean 'gamma'"),
        (Parametric("gamma", fixed={"shap": 1}), [1, 2], "Did you mean 'shape'"),
        (Parametric("bernoulli"), ["cat", "dog"], "success="),
        (Parametric("bernoulli", success="X"), ["H", "T"], "Unknown label"),
    ],
)
def test_refusals_name_the_cause(model, data, message):
    with pytest.raises(d.DensitasError, match=message):
        model.fit(data)


def test_it_clones_and_pickles():
    x = rng().gamma(2, size=100)
    for model in (Parametric("exponential", prior=d.Gamma(2, 1)), Parametric("weibull"), Parametric()):
        text = repr(clone(model).fit(x).summary(quantiles=[0.5]))
        assert repr(pickle.loads(pickle.dumps(model.fit(x))).summary(quantiles=[0.5])) == text


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "model, singular",
    [
        (Parametric("multivariate_normal", "bayes"), set()),
        (Parametric(), {"check_sample_weight_equivalence_on_dense_data"}),  # 27 rows of 30 columns have no ML
    ],
)
def test_scikit_learn_conventions(model, singular):
    results = check_estimator(model, on_fail=None)
    failed = {result["check_name"] for result in results if result["status"] == "failed"}
    failed -= {"check_sample_weight_equivalence_on_sparse_data"}  # which only scikit-learn 1.6 runs
    assert failed == {"check_fit1d", *singular}  # a 1-D input is one column
    assert len(results) > 30
