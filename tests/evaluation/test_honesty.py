"""Calls that could give a misleading score are refused, or give the right one. All data are simulated."""

import numpy as np
import polars as pl
import pytest
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, PredefinedSplit, StratifiedKFold, TimeSeriesSplit
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import densitas
from densitas import DensitasError, Independent

X = np.random.default_rng(0).normal(0, 10, (90, 2))
GROUPS = np.repeat(np.arange(18), 5)


def fit(data=X, **options):
    return densitas.fit(data, **{"candidates": ["independent"], "random_state": 0} | options)


def test_a_splitter_that_ignores_groups_is_refused():
    with pytest.raises(DensitasError, match=r"both trains and tests on the group of row \d+. Use GroupKFold"):
        fit(groups=GROUPS, cv=KFold(4, shuffle=True, random_state=0))
    assert len(fit(groups=GROUPS, cv=GroupKFold(3)).evaluation.scores) == 3


@pytest.mark.parametrize("folds", [np.arange(90) % 3, np.arange(90) % 2, np.where(np.arange(90) < 30, 0, -1)])
def test_predefined_splits_are_the_ones_judged(folds):
    expected = densitas.evaluate(Independent(), X, cv=PredefinedSplit(folds)).scores
    np.testing.assert_allclose(fit(cv=PredefinedSplit(folds)).evaluation.scores, expected, atol=0.05)


def test_other_standard_splitters():
    table = {"x": X[:, 0], "y": np.where(X[:, 1] > 5, "yes", "no")}
    assert len(fit(table, target="y", cv=StratifiedKFold(3)).evaluation.scores) == 3
    assert len(fit(cv=TimeSeriesSplit(3)).evaluation.scores) == 3
    with pytest.raises(DensitasError, match="target="):
        fit(table, cv=StratifiedKFold(3))


@pytest.mark.parametrize(
    "search",
    [
        GridSearchCV(make_pipeline(StandardScaler(), GaussianMixture()), {"gaussianmixture__n_components": [1]}, cv=2),
        GridSearchCV(Pipeline([("a", "passthrough"), ("b", GaussianMixture())]), {"a": [StandardScaler()]}, cv=2),
        make_pipeline(make_pipeline(StandardScaler(), GaussianMixture())),
    ],
)
def test_a_transform_is_found_at_any_depth(search):
    plain = GridSearchCV(GaussianMixture(), {"n_components": [1]}, cv=2)
    with pytest.warns(UserWarning, match="transformed rows"):
        result = densitas.compare({"scaled": search, "plain": GaussianMixture(), "tuned": plain}, X, cv=3)
    assert list(result.failures) == ["scaled"]


def test_a_candidate_with_a_bug_gives_a_warning(recwarn):
    class Broken(Independent):
        def fit_sample(self, sample):
            return self.misspelt

    class Refusing(Independent):
        def fit_sample(self, sample):
            raise DensitasError("It needs more rows.")

    model = fit(candidates={"sound": Independent(), "broken": Broken(), "refusing": Refusing()})
    (message,) = {str(warning.message) for warning in recwarn}
    assert model.winner == "sound"
    assert "'broken'" in message
    assert "AttributeError" in message


def test_a_scorers_own_name_does_not_clip_its_interval():
    def accuracy(model, X, y):
        return 100 * model.score(X, y)

    result = densitas.evaluate(LogisticRegression(), *make_classification(200, random_state=0), scoring=accuracy)
    assert result.interval[1] - result.mean == pytest.approx(result.mean - result.interval[0])


def test_the_unit_of_small_weights_does_not_matter_to_a_streamed_fit(tmp_path, monkeypatch):
    monkeypatch.setattr("densitas.table.survey.SAMPLE_ROWS", (1000, 1000))
    rng = np.random.default_rng(0)
    first = rng.integers(4, size=6000)
    columns = {name: np.where(rng.random(6000) < 5 / 6, first, rng.integers(4, size=6000)) for name in "bc"}
    table = pl.DataFrame({name: np.array(list("pqrs"))[codes] for name, codes in ({"a": first} | columns).items()})
    found = []
    for weight in (1.0, 1 / 6000):
        table.with_columns(w=weight).write_parquet(tmp_path / "part.parquet")
        model = fit(tmp_path, sample_weight="w", candidates=[densitas.Mixture(4)])
        assert model.rows_used["parameters"] == 6000
        found.append(model.given({"a": "p"}).probability({"b": "p"}))
    assert found[1] == pytest.approx(found[0], abs=1e-3)
    assert found[1] == pytest.approx(0.875, abs=0.03)


def test_a_files_empty_rows_do_not_dilute_its_evaluation(tmp_path):
    text = pl.DataFrame({"x": X[:, 0], "y": X[:, 1], "site": GROUPS}).write_csv()
    (tmp_path / "plain.csv").write_text(text)
    (tmp_path / "padded.csv").write_text(text + ",,\n" * 200)
    plain, padded = (fit(tmp_path / name, groups="site") for name in ("plain.csv", "padded.csv"))
    assert (padded.rows, padded.evaluation.mean) == (90, pytest.approx(plain.evaluation.mean))
    assert len(padded.logpdf(tmp_path / "padded.csv")) == 290
