import numpy as np
import pytest
from matplotlib import pyplot
from scipy import stats
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression

import densitas
from densitas.selection.friedman import friedman

pytestmark = pytest.mark.filterwarnings("ignore:Glyph")  # a machine may have no font for a script
SAMPLE = np.random.default_rng(0).gamma(3, 2, 200)


def line(ax, label):
    return next(found for found in ax.lines if found.get_label() == label).get_data()


def test_a_density_is_drawn_in_its_own_units_on_the_axes_given():
    ax = pyplot.subplots()[1]
    assert densitas.Gamma(3, 0.5).plot(data=SAMPLE, ax=ax) is ax
    x, y = line(ax, "model")
    np.testing.assert_allclose(y, stats.gamma(3, scale=2).pdf(x), atol=2e-4)
    heights, edges, _ = ax.patches[0].get_data()
    np.testing.assert_allclose(heights, np.histogram(SAMPLE, edges, density=True)[0])


def test_counts_are_drawn_as_probabilities():
    x, y = line(densitas.Poisson(3).plot(), "model")
    np.testing.assert_allclose(y, stats.poisson(3).pmf(x))


@pytest.mark.parametrize("columns", ["地域", "$a^2$ \\frac{", "day", ["$a^2$ \\frac{", "地域"], None])
def test_any_columns_can_be_drawn_under_their_own_names(model, awkward, columns):
    axes = np.ravel(model.plot(columns, data=awkward))
    axes[0].figure.canvas.draw()
    titles = " ".join(ax.get_xlabel() + ax.get_ylabel() for ax in axes)
    assert all(name in titles for name in np.ravel(columns or model.columns))


def test_fit_plots_respect_censoring(page_of):
    times, censored = np.minimum(SAMPLE, 7), SAMPLE > 7
    fit = densitas.Parametric(["gamma", "weibull"]).fit(times, censored=censored)
    x, y = line(fit.plot("cdf"), "Kaplan-Meier")
    np.testing.assert_allclose(y, (SAMPLE[:, None] <= x).mean(0), atol=1e-12)
    expected, seen = line(fit.plot("qq"), fit.family_)
    np.testing.assert_allclose(seen, np.sort(SAMPLE[~censored]))
    np.testing.assert_allclose(expected, fit.distribution_.to_scipy().ppf((np.arange(len(seen)) + 0.5) / 200))
    heights, edges, _ = fit.plot().patches[0].get_data()
    assert heights @ np.diff(edges) == pytest.approx(1 - censored.mean())
    assert {"gamma", "weibull", "Kaplan-Meier"} <= set(page_of(fit).plotted)


@pytest.mark.parametrize(
    ("fit", "data"),
    [
        (densitas.Parametric("normal", "bayes"), SAMPLE),
        (densitas.Parametric("normal", "bayes", fixed={"mean": 6}), SAMPLE),
        (densitas.Parametric("normal", prior="normal_inverse_gamma(0,1,2,1)"), [3.0]),
        (densitas.Parametric("exponential", "map"), SAMPLE),
        (densitas.Parametric("bernoulli", prior="beta(0.5,0.5)"), [1] * 10),
        (densitas.Parametric("bernoulli", prior="beta(2,2)"), []),
        (densitas.Parametric("binomial", "bayes", trials=10), [3, 5, 4]),
        (densitas.Parametric("categorical", prior=densitas.Dirichlet([0.5])), list("aaab")),
        (densitas.Parametric("multinomial", "bayes"), [[7, 3, 0]]),
        (densitas.Parametric("multivariate_normal", "bayes"), SAMPLE.reshape(-1, 2)),
        (densitas.Parametric("gamma", zero_inflated=True), SAMPLE * (SAMPLE > 3)),
        (densitas.Parametric("gamma", truncation=(3, None)), SAMPLE[SAMPLE > 3]),
        (densitas.Parametric("weibull"), stats.CensoredData.interval_censored(np.floor(SAMPLE), np.ceil(SAMPLE))),
        (densitas.Parametric("lognormal"), stats.CensoredData.left_censored(np.maximum(SAMPLE, 3), SAMPLE < 3)),
    ],
)
def test_every_kind_of_fit_has_a_page_and_a_plot(fit, data, page_of):
    page = page_of(fit.fit(data))
    assert fit.family_ in page.text and ("posterior" in page.plotted) == (fit.posterior_ is not None)
    x, y = fit.plot().lines[-1].get_data()
    assert np.isfinite(x).all() and np.isfinite(y).all() and np.ptp(y) > 0


def test_mistakes_name_the_fix(model):
    fit = densitas.Parametric("gamma").fit(SAMPLE)
    with pytest.raises(ValueError, match="Did you mean 'density'"):
        fit.plot("densty")
    with pytest.raises(ValueError, match="Give a prior"):
        fit.plot("posterior")
    with pytest.raises(ValueError, match="Name one or two"):
        model.plot(ax=pyplot.subplots()[1])
    with pytest.raises(ValueError, match="ax must be"):
        fit.plot(ax=pyplot.figure())


def test_results_plot_and_render_in_a_notebook(model, parse):
    x, y = SAMPLE[:, None], np.log(SAMPLE)
    models = {"<i>$x$": LinearRegression(), "mean": DummyRegressor()}
    comparison = densitas.compare(models, x, y, cv=4)
    results = {
        comparison: "<i>$x$",
        comparison.evaluations["mean"]: "r2",
        densitas.select(models, x, y, cv=3): "<i>$x$",
        friedman({"<i>$x$": [1, 2, 3, 4], "b": [0, 1, 5, 2]}): "<i>$x$",
        densitas.shrink([1, 0, 9, 0], [10, 0, 10, 4]): "raw_rate",
        model.leaderboard: "independent",
        model: "<script>x</script>",
    }
    for result, cell in results.items():
        assert cell in parse(result._repr_html_()).written
        if result is not model:
            ax = pyplot.subplots()[1]
            assert result.plot(ax=ax) is ax and ax.lines
            ax.figure.canvas.draw()
    assert "shape" in parse(densitas.Parametric(["gamma", "normal"]).fit(SAMPLE).summary()._repr_html_()).written
    np.testing.assert_allclose(comparison.plot().lines[0].get_xdata(), comparison.evaluations["<i>$x$"].interval)
    pair = comparison.pairs[0]
    at, heights = pair.plot().lines[0].get_data()
    np.testing.assert_allclose(heights, stats.t(pair.posterior.df, pair.difference, pair.posterior.scale).pdf(at))


def test_identical_models_have_a_page(page_of):
    same = densitas.compare({"a": DummyRegressor(), "b": DummyRegressor()}, SAMPLE[:, None], SAMPLE, cv=3)
    assert "100%: within ±0.01" in page_of(same).plotted


def test_a_mass_at_zero_is_not_drawn_as_a_density():
    x = SAMPLE * (np.arange(200) >= 50)
    ax = densitas.Parametric("gamma", zero_inflated=True).fit(x).plot()
    heights, edges, _ = ax.patches[0].get_data()
    assert heights @ np.diff(edges) == pytest.approx(0.75) and ax.lines[0].get_ydata().max() < 0.2
    assert ax.texts[0].get_text() == "Exactly 0: 25% of rows"


def test_a_bare_family_takes_a_column_of_any_name():
    assert densitas.Normal(6, 3).plot(data={"height": SAMPLE}).patches[0].get_label() == "data"
