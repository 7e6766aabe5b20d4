import os
import threading

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from evaluation.doubles import Brittle, Nearest, Normal, Reads, line, process_id, two_classes
from scipy import sparse, stats
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression
from sklearn.metrics import accuracy_score, make_scorer, mean_absolute_error, r2_score
from sklearn.model_selection import KFold, LeaveOneOut, ShuffleSplit, cross_val_predict, cross_val_score
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC
from sklearn.tree import ExtraTreeClassifier

from densitas import DensitasError, evaluate
from densitas.selection import workers
from densitas.selection.schemes import RowsToSplit, make_scheme

FOLDS = KFold(7, shuffle=True, random_state=1)


@pytest.mark.parametrize(
    ("model", "data", "scoring"),
    [
        *((GaussianNB(), two_classes, name) for name in (None, "neg_log_loss", "roc_auc", "f1_macro")),
        *((LinearRegression(), line, name) for name in (None, "neg_mean_squared_error", "neg_mean_absolute_error")),
        (LinearRegression(), line, make_scorer(mean_absolute_error, greater_is_better=False)),
        (KMeans(2, random_state=0), two_classes, None),
    ],
)
def test_scores_are_scikit_learns(model, data, scoring):
    expected = cross_val_score(model, *data(), cv=FOLDS, scoring=scoring)
    found = evaluate(model, *data(), cv=FOLDS, scoring=scoring)
    assert found.scores == pytest.approx(expected)
    assert found.mean == pytest.approx(expected.mean())
    assert found.se >= np.sqrt((1 / 7 + 1 / 6) * expected.var(ddof=1)) * (1 - 1e-9)
    assert found.interval[0] < found.mean < found.interval[1]


def test_row_scores_are_in_the_rows_order():
    X, y = two_classes()
    expected = cross_val_predict(GaussianNB(), X, y, cv=FOLDS) == y
    assert np.array_equal(evaluate(GaussianNB(), X, y, FOLDS).row_scores, expected)
    assert np.isnan(evaluate(GaussianNB(), X, y, "holdout").row_scores).sum() == 80


def test_leave_one_out_pools_r2_and_refuses_what_needs_several_rows():
    X, y = line(30)
    predicted = cross_val_predict(LinearRegression(), X, y, cv=LeaveOneOut())
    assert evaluate(LinearRegression(), X, y, "loo").mean == pytest.approx(r2_score(y, predicted))
    by_scorer = evaluate(LinearRegression(), X, y, "loo", make_scorer(mean_absolute_error))
    assert by_scorer.mean == pytest.approx(mean_absolute_error(y, predicted))
    with pytest.raises(DensitasError, match="not a mean over rows"):
        evaluate(LinearRegression(), X, y, "loo", "neg_root_mean_squared_error")


@pytest.mark.parametrize("scoring", ["r2", make_scorer(r2_score)])
def test_a_holdouts_error_matches_the_bootstrap_of_its_rows(scoring):
    X, y = line(1500)
    train, test = next(ShuffleSplit(1, test_size=500, random_state=0).split(X))
    predicted = LinearRegression().fit(X[train], y[train]).predict(X)
    draws = np.random.default_rng(0).choice(test, (2000, 500))
    expected = np.std(((y - predicted)[draws] ** 2).mean(1) / y[draws].var(1))
    found = evaluate(LinearRegression(), X, y, [(train, test)], scoring)
    assert found.se == pytest.approx(expected, rel=0.06 if scoring == "r2" else 0.35)


def test_a_perfect_score_is_still_uncertain():
    y = np.arange(60) % 2
    low, high = evaluate(Reads(), y[:, None], y).interval
    assert (low, high) == pytest.approx((60 / (60 + stats.t.ppf(0.975, 59) ** 2), 1))


def test_stratified_folds_that_agree_do_not_hide_the_error():
    y = np.arange(100) < 30
    assert evaluate(DummyClassifier(), np.zeros((100, 1)), y).se == pytest.approx(np.sqrt(0.21 / 99))


def test_632_is_as_published():
    X, y = two_classes(40, 0.8)
    errors = np.full((50, 40), np.nan)
    for b, (train, test) in enumerate(make_scheme("bootstrap", RowsToSplit(40, y), 0, 50).splits):
        errors[b, test] = GaussianNB().fit(X[train], y[train]).predict(X[test]) != y[test]
    predicted = GaussianNB().fit(X, y).predict(X)
    left_out, apparent, gamma = np.nanmean(errors, 0).mean(), np.mean(predicted != y), np.mean(predicted[:, None] != y)
    assert apparent < left_out < gamma
    weight = 0.632 / (1 - 0.368 * (left_out - apparent) / (gamma - apparent))
    for cv, share in {"bootstrap": 1, ".632": 0.632, ".632+": weight}.items():
        expected = 1 - ((1 - share) * apparent + share * left_out)
        assert evaluate(GaussianNB(), X, y, cv, repeats=50).mean == pytest.approx(expected)


def test_632_plus_sees_through_one_nearest_neighbour_on_noise():
    found = {
        cv: np.mean([evaluate(Nearest(), *two_classes(60, 0, seed), cv).mean for seed in range(20)])
        for cv in (".632", ".632+")
    }
    assert found == pytest.approx({".632": 0.67, ".632+": 0.50}, abs=0.03)


def test_632_plus_by_shuffling_agrees_with_the_closed_form():
    X, y = line(40)
    exact, shuffled = (
        evaluate(LinearRegression(), X, y, ".632+", s, repeats=40) for s in ("r2", make_scorer(r2_score))
    )
    assert shuffled.mean == pytest.approx(exact.mean, abs=0.05)


def test_a_sorted_file_is_shuffled():
    X = np.sort(np.random.default_rng(0).normal(size=(300, 1)), axis=0)
    assert evaluate(Normal(), X).mean == pytest.approx(stats.norm(0, X.std()).entropy() * -1, abs=0.02)
    assert evaluate(Normal(), X, cv=KFold(10)).mean < evaluate(Normal(), X).mean - 0.15


def test_groups_stop_a_leak():
    X, y = two_classes(60, 0)
    X, y, groups = np.tile(X, (3, 1)), np.tile(y, 3), np.tile([f"p{i}" for i in range(60)], 3)
    assert evaluate(Nearest(), X, y).mean > 0.95
    assert evaluate(Nearest(), X, y, groups=groups).mean < 0.65


def test_every_form_of_input_gives_one_answer(tmp_path):
    X, y = two_classes()
    labels = np.array(["yes", "no"])[y]
    frame = pd.DataFrame(X, columns=list("abcd"), index=np.arange(120)[::-1])
    frame.assign(y=labels).to_csv(tmp_path / "rows.csv", index=False)
    expected = evaluate(GaussianNB(), X, y).scores
    for data in [
        (X.tolist(), labels.tolist()),
        (frame, pd.Series(labels, frame.index, "category")),
        (pl.from_pandas(frame), pl.Series(labels)),
        (X, y[:, None]),
        (frame.assign(y=labels), "y"),
        (tmp_path / "rows.csv", "y"),
    ]:
        assert np.array_equal(evaluate(GaussianNB(), *data).scores, expected)


def test_pipelines_sparse_rows_and_precomputed_kernels():
    X, y = two_classes()
    words = [f"{'good' if label else 'bad'} film" for label in y]
    assert evaluate(make_pipeline(CountVectorizer(), MultinomialNB()), words, y).mean == 1
    assert evaluate(MultinomialNB(), sparse.coo_matrix(np.eye(2)[y]), y).mean == 1
    encoded = make_pipeline(make_column_transformer((OneHotEncoder(), ["word"])), MultinomialNB())
    assert evaluate(encoded, pd.DataFrame({"word": words}), y, 3).mean == 1
    assert evaluate(SVC(kernel="precomputed"), X @ X.T, y).mean == evaluate(SVC(kernel="linear"), X, y).mean


def test_results_repeat_and_the_model_is_left_alone():
    model = ExtraTreeClassifier()
    first, again, other = (evaluate(model, *two_classes(), random_state=seed).scores for seed in (0, 0, 1))
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    assert model.random_state is None and not hasattr(model, "tree_")


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_joblibs_backends_give_the_same_scores(backend):
    expected = evaluate(ExtraTreeClassifier(), *two_classes(), n_jobs=1).scores
    with joblib.parallel_config(backend, n_jobs=2):
        assert np.array_equal(evaluate(ExtraTreeClassifier(), *two_classes()).scores, expected)


def test_dask_gives_the_same_scores():
    distributed = pytest.importorskip("distributed")
    expected = evaluate(GaussianNB(), *two_classes()).scores
    with distributed.Client(processes=False, dashboard_address=None), joblib.parallel_config("dask"):
        assert np.array_equal(evaluate(GaussianNB(), *two_classes()).scores, expected)


@pytest.mark.skipif(workers.thread_count() < 2, reason="needs two cores")
def test_n_jobs_moves_work_to_processes_unless_it_cannot_be_sent():
    def places(scoring, **options):
        return evaluate(GaussianNB(), *two_classes(), scoring=scoring, **options).scores == os.getpid()

    assert places(process_id).all() and not places(process_id, n_jobs=2).any()
    assert places(process_id, n_jobs=1).all()
    lock = threading.Lock()
    assert places(lambda *_: os.getpid() + lock.locked(), n_jobs=2).all()


def test_a_model_that_raises_on_one_split_is_named():
    X, y = two_classes()
    X[5, 0] = 99
    with pytest.raises(DensitasError, match=r"Brittle failed. RuntimeError: the solver diverged .*1 of 10 splits"):
        evaluate(Brittle(), X, y)


X, Y = two_classes(40)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (GaussianNB(), {"y": np.where(np.arange(40) == 6, "rare", Y)}, r"one member of the class 'rare' \(row 7\)"),
        (GaussianNB(), {"y": np.zeros(40)}, "only the class 0"),
        (GaussianNB(), {"y": None}, "needs targets"),
        (GaussianNB(), {"y": Y[1:]}, "y has 39 values, but X has 40 rows"),
        (GaussianNB(), {"y": np.where(np.arange(40) == 2, np.nan, Y)}, "y is missing or infinite in row 3"),
        (GaussianNB(), {"groups": [None, *range(39)]}, "groups is missing in row 1"),
        (GaussianNB(), {"scoring": "acuracy"}, "Did you mean 'accuracy'"),
        (GaussianNB(), {"scoring": accuracy_score}, "make_scorer"),
        (GaussianNB(), {"scoring": lambda *_: np.nan}, "NaN on a test set of 4 rows"),
        (GaussianNB(), {"n_jobs": 0}, "n_jobs"),
        (GaussianNB(), {"cv": "loo", "repeats": 3}, "repeats does not apply"),
        (GaussianNB, {}, "not an estimator"),
        (LinearRegression(), {"y": np.ones(40)}, "R² is undefined"),
        (LinearRegression(), {"y": np.array(["a", "b"])[Y]}, "Use a classifier"),
        (LinearRegression(), {"scoring": "accuracy"}, "not classes"),
    ],
)
def test_mistakes_are_named(model, options, message):
    with pytest.raises(DensitasError, match=message):
        evaluate(model, X, **{"y": Y} | options)
