import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.model_selection import KFold

from densitas import DensitasError
from densitas.selection.folds import run_splits
from densitas.selection.nested import Validator, nested_folds
from densitas.selection.schemes import RowsToSplit, make_scheme
from densitas.selection.splits import Folds, Split, training_sets
from densitas.selection.summary import summarise_rows, tally_rows, tied_with_best

NAMES = ["holdout", "subsample", "kfold", "loo", "5x2cv", "forward", "bootstrap"]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.sampled_from(NAMES), st.integers(12, 30), st.integers(1, 4), st.booleans(), st.integers(0, 99))
def test_no_row_or_group_is_on_both_sides(cv, count, size, stratified, seed):
    units = np.repeat(np.arange(count), size)
    rows = RowsToSplit(len(units), units % 2 if stratified else None, units if size > 1 else None)
    scheme = make_scheme(cv, rows, seed, repeats=5 if cv == "bootstrap" else None)
    for train, test in scheme.splits:
        assert len(train) and len(test) and not set(units[train]) & set(units[test])
        assert train.max() < test.min() if cv == "forward" else len({*train, *test}) == len(units)
    assert np.array_equal(scheme.tested, np.concatenate([split.test for split in scheme.splits]))


@pytest.mark.parametrize(
    ("cv", "splits", "train", "test"),
    [("holdout", 1, 60, 30), ("subsample", 30, 63, 27), ("kfold", 10, 81, 9), (3, 3, 60, 30), ("loo", 90, 89, 1)],
)
def test_sizes_and_strata(cv, splits, train, test):
    classes = (np.arange(90) < 30).astype(int)
    scheme = make_scheme(cv, RowsToSplit(90, classes), 0)
    assert [(len(a), len(b)) for a, b in scheme.splits] == [(train, test)] * splits
    assert test == 1 or all(classes[split.test].sum() == test / 3 for split in scheme.splits)


def test_the_bootstrap_draws_n_rows_and_tests_the_rest():
    scheme = make_scheme("bootstrap", RowsToSplit(100), 0)
    assert [len(split.train) for split in scheme.splits] == [100] * 200
    assert scheme.sizes.mean() == pytest.approx(100 * 0.99**100, abs=1)


def test_a_splitter_is_recognised_as_folds():
    assert isinstance(make_scheme(KFold(4), RowsToSplit(20), 0).splits, Folds)


@pytest.mark.parametrize(
    ("cv", "rows", "message"),
    [
        ("kfold", RowsToSplit(7), "Too few rows for 10 folds: there are 7"),
        ("kfold", RowsToSplit(40, groups=np.arange(40) % 4), "Too few groups"),
        ("kfodl", RowsToSplit(40), "Did you mean 'kfold'"),
        (1, RowsToSplit(40), "at least 2"),
        (0.3, RowsToSplit(40), "cv must be"),
        (KFold(50), RowsToSplit(40), "cannot split 40 rows"),
        ([([0, 1, 2], [2, 3])], RowsToSplit(4), "trains and tests on row 3"),
        ([([0, 1], [2, 3])], RowsToSplit(4, groups=np.array([0, 1, 2, 0])), "the group of row 4"),
    ],
)
def test_bad_schemes_are_named(cv, rows, message):
    with pytest.raises(DensitasError, match=message):
        make_scheme(cv, rows, 0)


def test_scores_of_any_shape_pass_through():
    scores = np.full((3, 2), -np.inf)
    found = run_splits({"a": lambda train: lambda test: scores}, [Split(np.arange(3), np.arange(3, 6))])
    assert found["a"][0].scores is scores


def test_pairs_of_outer_folds_share_an_inner_fit_and_never_see_the_outer_test():
    plan = nested_folds(np.arange(50) % 5)
    assert len(training_sets(plan.splits)) == 5 + 10
    assert not any({*outer.test} & {*part} for outer, inner in plan.judging for split in inner for part in split)
    learners = {"low": lambda train: lambda test: -1.0 * test, "high": lambda train: lambda test: 1.0 * test}
    fits = []
    validator = Validator(learners, lambda: fits.append(1))
    for _ in range(2):
        found = validator.outcomes(plan.choosing, ["high"])
    assert np.array_equal(found["high"][2].scores, np.arange(2, 50, 5)) and len(fits) == 5


def test_a_summary_of_rows_is_weighted_and_small():
    rng = np.random.default_rng(0)
    values, weights, splits = rng.normal(size=50), rng.random(50), list(Folds(np.arange(50) % 5))
    found = summarise_rows([values[split.test] for split in splits], splits, weights, None, "")
    assert found.mean == pytest.approx(np.average(values, weights=weights))
    assert found.scores[1] == pytest.approx(np.average(values[1::5], weights=weights[1::5]))
    assert found.row_scores is None
    lone = summarise_rows([values], [Split(np.arange(50, 60), np.arange(50))], np.ones(60), None, "")
    assert lone.se == pytest.approx(values.std(ddof=1) / np.sqrt(50))


def test_ties_are_judged_row_by_row():
    rng = np.random.default_rng(0)
    shared, noise = 10 * rng.normal(size=100), np.tile([1.0, -1.0], 50)
    scores = {"noisy": shared + noise - 0.05, "steadily worse": shared - 0.05, "best": shared}
    splits = [Split(np.arange(100, 110), np.arange(100))]
    tallies = {name: tally_rows([rows], splits, np.ones(110), None) for name, rows in scores.items()}
    assert tied_with_best(tallies) == ["noisy", "best"]
