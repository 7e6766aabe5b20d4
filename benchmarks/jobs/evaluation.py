"""Resampling beside scikit-learn's `cross_val_score` and mlxtend's bootstrap, on simulated rows."""

from collections.abc import Iterator

import numpy as np
from mlxtend.evaluate import bootstrap_point632_score
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.tree import DecisionTreeClassifier

import densitas
from benchmarks.harness import Job
from benchmarks.tables import SEED


def point_632_plus(rows: int, samples: int) -> Job:
    X, y = make_classification(rows, 10, random_state=SEED)
    model = DecisionTreeClassifier(max_depth=4, random_state=0)
    return Job(
        f".632+ bootstrap, decision tree: {rows:,} x 10, {samples} samples",
        lambda: densitas.evaluate(model, X, y, ".632+", repeats=samples).mean,
        "mlxtend (one core)",
        lambda: bootstrap_point632_score(model, X, y, samples, ".632+", random_seed=0).mean(),
        # mlxtend draws other samples, and takes the apparent score from each sample's model, not from one fit to all.
        lambda ours, peer: abs(ours - peer) < 0.03,
    )


def ten_fold(model: object, rows: int) -> Job:
    X, y = make_classification(rows, 20, random_state=SEED)
    folds = StratifiedKFold(10, shuffle=True, random_state=0)
    return Job(
        f"10-fold, {type(model).__name__}: {rows:,} x 20",
        lambda: densitas.evaluate(model, X, y, folds, n_jobs=-1).scores,
        "scikit-learn",
        lambda: cross_val_score(model, X, y, cv=folds, n_jobs=-1),
        np.allclose,
        target=1,
    )


def choosing(rows: int) -> Iterator[Job]:
    X, y = make_classification(rows, 20, random_state=SEED)
    folds, depths = StratifiedKFold(10, shuffle=True, random_state=0), [2, 6]
    trees = {f"depth {depth}": DecisionTreeClassifier(max_depth=depth, random_state=0) for depth in depths}
    search = GridSearchCV(DecisionTreeClassifier(random_state=0), {"max_depth": depths}, cv=9)
    yield Job(
        f"Select one of two trees, nested 10-fold: {rows:,} x 20",
        lambda: densitas.select(trees, X, y, folds, n_jobs=-1).evaluation.mean,
        "scikit-learn",
        lambda: cross_val_score(search, X, y, cv=folds, n_jobs=-1).mean(),
        lambda ours, peer: abs(ours - peer) < 0.03,  # the inner folds differ
    )


def jobs() -> Iterator[Job]:
    yield point_632_plus(150, 200)
    yield from choosing(5000)
    yield ten_fold(RandomForestClassifier(random_state=0), 2000)
