import numpy as np
import pandas as pd
import pytest
from evaluation.doubles import Normal, Shortcut, Unnormalised
from scipy import stats
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import KFold
from sklearn.neighbors import KernelDensity
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from densitas import DensitasError, Independent, Mixture, compare, evaluate, select
from densitas.selection.cells import cell_scores

POINTS = np.random.default_rng(0).normal(size=(60, 2))
ROUNDED = np.random.default_rng(0).normal(5, 2.5, (400, 1)).round()


@pytest.mark.parametrize("cv", ["kfold", "loo", KFold(4)])
@pytest.mark.parametrize("declines", [False, True])
def test_folds_are_scored_without_refitting_where_a_model_can(cv, declines):
    found, expected = evaluate(Shortcut(declines), POINTS, cv=cv), evaluate(Normal(), POINTS, cv=cv)
    assert found.row_scores == pytest.approx(expected.row_scores)
    assert (found.mean, found.se) == pytest.approx((expected.mean, expected.se))


def test_scikit_learns_densities_are_scored_per_row():
    expected = [KernelDensity().fit(POINTS[a]).score(POINTS[b]) / len(b) for a, b in KFold(4).split(POINTS)]
    assert evaluate(KernelDensity(), POINTS, cv=KFold(4)).scores == pytest.approx(expected)


def test_a_series_is_one_column():
    assert evaluate(KernelDensity(), pd.Series(POINTS[:, 0])).mean == evaluate(KernelDensity(), POINTS[:, :1]).mean


def test_minus_infinity_is_named_with_its_row():
    values = np.append(np.linspace(0, 1, 39), 50)
    with pytest.raises(DensitasError, match=r"minus infinity .* on row 40"):
        evaluate(KernelDensity(kernel="tophat"), values)


def test_an_unnormalised_estimate_is_refused():
    with pytest.raises(DensitasError, match='bandwidth="adaptive"'):
        evaluate(Unnormalised(), POINTS)


def test_a_rounded_value_is_scored_by_its_cell():
    law = stats.norm(5, 2.5)
    truth = np.log(law.cdf(ROUNDED + 0.5) - law.cdf(ROUNDED - 0.5)).mean()
    assert evaluate(Mixture(1), ROUNDED).mean == pytest.approx(truth, abs=0.03)


@pytest.mark.parametrize("ours", [{}, {"ours": Mixture(1)}])
def test_spikes_on_ties_do_not_win(ours):
    models = {"spikes": KernelDensity(bandwidth=0.05), "normal": GaussianMixture(), **ours}
    rows = pd.DataFrame({"x": np.random.default_rng(0).binomial(8, 0.5, 1000)})
    assert compare(models, rows, cv=5, schema="continuous").best == "spikes"
    result = compare(models, rows, cv=5)
    assert (
        result.evaluations["spikes"].mean < stats.binom(8, 0.5).entropy() * -1 + 0.05 and "rounded" in result.notes[0]
    )
    if ours:
        assert result.pair("ours", "normal").difference == pytest.approx(0, abs=0.02)


@pytest.mark.parametrize(
    "model",
    [
        *(GaussianMixture(2, covariance_type=form, random_state=0) for form in ("full", "tied", "diag", "spherical")),
        KernelDensity(bandwidth=0.5),
        KernelDensity(bandwidth=0.8, kernel="exponential"),
    ],
)
def test_cell_scores_are_the_mean_density_over_the_cell(model):
    widths, steps = np.array([0.5, 0.1]), (np.arange(20) + 0.5) / 20 - 0.5
    rows = ((POINTS + POINTS[:, :1] / 2) / widths).round() * widths
    grid = np.stack(np.meshgrid(steps, steps), -1).reshape(-1, 2) * widths
    model.fit(rows)
    expected = [np.log(np.exp(model.score_samples(row + grid)).mean()) for row in rows[:10]]
    assert cell_scores(widths, 0, model, rows[:10]) == pytest.approx(expected, abs=0.01)


def test_a_spike_earns_the_probability_of_its_cell():
    rows = pd.DataFrame({"x": [0.0, 2, 2, 2]})
    scores = cell_scores(np.array([2.0]), 0, KernelDensity(bandwidth=1e-9).fit(rows), rows)
    assert scores == pytest.approx(np.log(np.array([1, 3, 3, 3]) / 4 / 2))
    flat = KernelDensity(bandwidth=5, kernel="tophat").fit(rows)
    assert cell_scores(np.array([2.0]), 0, flat, rows) == pytest.approx(np.log(0.1))


def test_a_label_seen_only_in_held_out_rows_is_new():
    frame = pd.DataFrame({"kind": ["a", "b"] * 30 + ["c"]})
    scores = evaluate(Independent(), frame).row_scores
    assert scores[-1] == pytest.approx(np.log(1e-3), abs=0.1)


def test_estimators_share_one_schema():
    exact = evaluate(Independent(schema="continuous"), ROUNDED, cv=3).mean
    result = compare({"a": Independent(), "b": Mixture(1, schema="continuous")}, ROUNDED, cv=3)
    assert result.evaluations["a"].mean == exact
    with pytest.raises(DensitasError, match="different schemas"):
        compare({"a": Independent(schema={"x0": "ordinal"}), "b": Mixture(schema="continuous")}, ROUNDED)


def test_a_density_of_transformed_rows_cannot_win():
    models = {"scaled": make_pipeline(StandardScaler(), GaussianMixture()), "plain": GaussianMixture()}
    with pytest.warns(UserWarning, match="scaled failed. A pipeline"):
        assert compare(models, 100 * POINTS, cv=3).best == "plain"


def test_select_returns_a_fitted_density():
    values = np.random.default_rng(0).normal(size=200) + 8 * (np.arange(200) % 2)
    result = select({"one": Mixture(1), "two": Mixture(2)}, values, cv=3)
    assert result.winner == "two"
    assert result.model.score(values) == pytest.approx(result.evaluation.mean, abs=0.1)
