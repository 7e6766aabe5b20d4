"""What the pictures rest on, against closed forms and SciPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import densitas
from densitas.models.parametric.empirical import Empirical, _turnbull
from densitas.models.parametric.observations import Observations
from densitas.report import beliefs, style
from densitas.report.calibration import calibrate
from densitas.report.scales import Scale, spell_ticks
from densitas.table.columns import Number

quick = settings(derandomize=True, deadline=None, max_examples=60)


def empirical(lower, upper, estimator=Empirical.of):
    return estimator(Observations(np.array(lower, float), np.array(upper, float), np.ones(len(lower))))


@quick
@given(st.lists(st.tuples(st.integers(1, 8), st.booleans()), min_size=2, max_size=15))
def test_both_estimators_are_kaplan_meier_under_right_censoring(rows):
    times, censored = map(np.array, zip(*rows, strict=True))
    x = np.arange(0.5, times.max())
    expected = stats.ecdf(stats.CensoredData.right_censored(times, censored)).cdf.evaluate(x)
    for estimator in (Empirical.of, _turnbull):
        found = empirical(times, np.where(censored, np.inf, times), estimator)
        np.testing.assert_allclose(found.cdf(x), expected, atol=1e-5)


def test_turnbull_on_current_status_data_is_the_isotonic_regression():
    # Inspected at 1 to 4, the event had happened: no, yes, no, yes. Pooling the middle two gives 0, 1/2, 1/2, 1.
    found = empirical([1, -np.inf, 3, -np.inf], [np.inf, 2, np.inf, 4])
    np.testing.assert_allclose(found.cdf(np.arange(1.0, 5)), [0, 0.5, 0.5, 1], atol=1e-6)


def test_censoring_hides_the_last_quantiles():
    found = empirical([1, 2, 3, 4], [1, 2, np.inf, np.inf])
    np.testing.assert_array_equal(found.quantile(np.array([0.2, 0.4, 0.6])), [1, 2, np.nan])


@pytest.mark.parametrize(
    ("family", "prior", "data", "options", "name", "expected"),
    [
        (
            "bernoulli",
            densitas.Beta(5, 5),
            [1] * 7 + [0] * 3,
            {},
            "p",
            (stats.beta(5, 5), stats.beta(8, 4), stats.beta(12, 8)),
        ),
        (
            "poisson",
            densitas.Gamma(2, 1),
            [3, 4, 2],
            {},
            "rate",
            (stats.gamma(2), stats.gamma(10, scale=1 / 3), stats.gamma(11, scale=1 / 4)),
        ),
        (
            "normal",
            densitas.Normal(0, 1),
            [2, 4],
            {"fixed": {"sd": 2**0.5}},
            "mean",
            (stats.norm(), stats.norm(3), stats.norm(1.5, 0.5**0.5)),
        ),
        (
            "categorical",
            densitas.Dirichlet([2, 2, 2]),
            list("aaabbc"),
            {},
            "probabilities[a]",
            (stats.beta(2, 4), stats.beta(4, 4), stats.beta(5, 7)),
        ),
    ],
)
def test_prior_likelihood_and_posterior_are_the_textbook_ones(family, prior, data, options, name, expected):
    fit = densitas.Parametric(family, prior=prior, **options).fit(data)
    x, *found = beliefs.curves(fit.estimate_, beliefs.parameters(fit.estimate_, fit.summary().labels)[name])
    for curve, law in zip(found, expected, strict=True):
        np.testing.assert_allclose(curve, law.pdf(x), rtol=0.01, atol=1e-4)


@pytest.mark.parametrize(
    ("law", "truth", "fault"),
    [
        (densitas.Normal(0, 1), stats.norm(), ""),
        (densitas.Poisson(0.7), stats.poisson(0.7), ""),
        (densitas.Normal(0, 1), stats.norm(0, 1.5), "overconfident"),
        (densitas.Normal(0, 1), stats.norm(0, 0.6), "too cautious"),
        (densitas.Normal(0, 1), stats.norm(0.4, 0.9), "wrong in shape"),
    ],
)
def test_calibration_passes_the_truth_and_names_a_fault(law, truth, fault):
    rng = np.random.default_rng(0)
    rows = truth.rvs((3000, 1), random_state=rng).astype(float)
    (check,) = calibrate([(law, rows, np.ones(3000))], [0], rng)
    assert check.fault(1) == fault


def test_a_point_mass_takes_a_random_rank():
    rng = np.random.default_rng(0)
    x = rng.gamma(3, size=3000) * (rng.random(3000) < 0.5)
    law = densitas.Parametric("gamma", zero_inflated=True).fit(x).distribution_
    (check,) = calibrate([(law, x[:, None], np.ones(3000))], [0], rng)
    assert stats.kstest(check.ranks, "uniform").pvalue > 0.05


@pytest.mark.parametrize(
    ("law", "kind"), [(stats.norm(1e9, 1e-3), "linear"), (stats.pareto(1.2), "log"), (stats.cauchy(500), "asinh")]
)
def test_heavy_tails_leave_the_bulk_readable(law, kind):
    scale = Scale.of(law.rvs(3000, random_state=0), Number("x"))
    low, first, third, high = scale.forward(np.array([scale.low, *law.ppf([0.25, 0.75]), scale.high]))
    assert scale.kind == kind and third - first > 0.05 * (high - low)


@quick
@given(st.lists(st.integers(-(10**6), 10**6), min_size=1, max_size=40), st.sampled_from([0.0, 0.1, 1.0]))
def test_bins_hold_every_value_in_whole_cells(steps, resolution):
    values = np.array(steps) * (resolution or 1e-7)
    edges = Scale.of(values, Number("x", resolution=resolution), whole=True).edges(20)
    assert (np.diff(edges) > 0).all() and edges[0] < values.min() and values.max() <= edges[-1]
    if resolution:
        np.testing.assert_allclose(edges / resolution % 1, 0.5, atol=1e-6)


def test_ticks_are_short_and_distinct():
    assert spell_ticks(np.array([0, 5e3, 1e4])) == ["0", "5k", "10k"]
    assert spell_ticks(np.array([1e6, 1e6 + 0.5])) == ["1,000,000", "1,000,000.5"]
    assert spell_ticks(np.array([-0.1, 1e-17, 0.1])) == ["−0.1", "0", "0.1"]


@quick
@given(st.text(max_size=80))
def test_a_shortened_text_fits(text):
    assert style.ems(style.shortened(text, 10)) <= 10
