import numpy as np
import pytest
from evaluation.doubles import Brittle, Nearest, line, two_classes
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut, TimeSeriesSplit, cross_val_score
from sklearn.naive_bayes import GaussianNB

from densitas import DensitasError, evaluate, select


def test_useless_candidates_score_chance():
    models = {f"column {j}": Nearest(j) for j in range(15)}
    noise = [np.random.default_rng(seed).normal(size=(60, 15)) for seed in range(30)]
    results = [select(models, X, np.arange(60) % 2, 5) for X in noise]
    assert np.mean([result.selection_score for result in results]) > 0.61
    assert np.mean([result.evaluation.mean for result in results]) == pytest.approx(0.5, abs=0.04)
    assert np.mean([low < 0.5 < high for low, high in (result.evaluation.interval for result in results)]) >= 0.9


@pytest.mark.parametrize("splitter", [LeaveOneGroupOut(), TimeSeriesSplit(3)])
@pytest.mark.filterwarnings("ignore:The groups parameter")
def test_it_is_scikit_learns_nested_grid_search(splitter):
    X, y = line(100)
    groups = np.arange(100) % 5 if isinstance(splitter, LeaveOneGroupOut) else None
    alphas = [0.1, 2, 5, 20]
    search = GridSearchCV(Ridge(), {"alpha": alphas}, cv=splitter)
    expected = cross_val_score(search, X, y, groups=groups, cv=splitter, params={"groups": groups})
    result = select({alpha: Ridge(alpha) for alpha in alphas}, X, y, splitter, groups=groups)
    search.fit(X, y, groups=groups)
    assert result.evaluation.scores == pytest.approx(expected)
    assert (result.winner, result.selection_score) == pytest.approx((search.best_params_["alpha"], search.best_score_))
    assert result.model.predict(X) == pytest.approx(search.predict(X))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cv": 2},
        {"cv": "holdout"},
        {"cv": "holdout", "scoring": "roc_auc"},
        {"cv": "loo", "groups": np.arange(120) // 8},
        {"cv": "forward"},
        {"cv": ".632+", "repeats": 5},
    ],
)
def test_a_clear_winner_loses_nothing(options):
    X, y = two_classes(shift=1.5)
    result = select({"dummy": DummyClassifier(), "bayes": GaussianNB()}, X, y, **options)
    alone = evaluate(GaussianNB(), X, y, **options)
    assert result.wins == {"dummy": 0, "bayes": len(alone.scores)}
    assert (result.evaluation.mean, result.evaluation.se) == pytest.approx((alone.mean, alone.se))
    assert result.table["model"].to_list() == ["bayes", "dummy"] and "Winner: bayes" in repr(result)


def test_the_simplest_of_those_tied_can_be_preferred():
    models = {"far too simple": Ridge(1e4), "simple": Ridge(8), "full": Ridge(2)}
    result = select(models, *line(), rule="simplest")
    assert (select(models, *line()).winner, result.winner, result.tied) == ("full", "simple", ("simple", "full"))


def test_failures_are_named():
    with pytest.warns(UserWarning, match="brittle failed"):
        result = select({"brittle": Brittle(), "near": Nearest()}, *two_classes())
    assert result.winner == "near" and "diverged" in result.failures["brittle"]
    with pytest.raises(DensitasError, match=r"Every candidate failed. brittle: RuntimeError"):
        select({"brittle": Brittle()}, *two_classes())
