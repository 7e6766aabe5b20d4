"""Resampling beside scikit-learn's `cross_val_score` and mlxtend's bootstrap, on simulated rows."""

from collections.abc import Iterator

import baycomp
import numpy as np
from mlxtend.evaluate import bootstrap_point632_score
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV, LeaveOneOut, StratifiedKFold, cross_val_score
from sklearn.tree import DecisionTreeClassifier

import densitas
from benchmarks.harness import Job
from benchmarks.tables import SEED, stream


def leave_one_out(rows: int, columns: int, target: float) -> Job:
    rng = stream()
    data = rng.normal(size=(rows, columns)) @ (np.eye(columns) + rng.random((columns, columns)))
    # One component needs no k-means start, so the peer is spared it.
    peer = GaussianMixture(reg_covar=1e-12, init_params="random_from_data", random_state=0)
    return Job(
        f"Leave-one-out, multivariate normal: {rows:,} x {columns}",
        lambda: densitas.evaluate(densitas.Parametric("multivariate_normal"), data, cv="loo").scores,
        "scikit-learn",
        lambda: cross_val_score(peer, data, cv=LeaveOneOut()),
        np.allclose,
        target,
    )


def point_632_plus(rows: int, samples: int) -> Job:
    X, y = make_classification(rows, 10, random_state=SEED)
    model = DecisionTreeClassifier(max_depth=4, random_state=0)
    return Job(
        f".632+ bootstrap, decision tree: {rows:,} x 10, {samples} samples",
        lambda: densitas.evaluate(model, X, y, ".632+", repeats=samples).mean,
        "mlxtend",
        lambda: bootstrap_point632_score(model, X, y, samples, ".632+", random_seed=0).mean(),
        # mlxtend draws other samples, and takes the apparent score from each sample's model, not from one fit to all.
        lambda ours, peer: abs(ours - peer) < 0.03,
    )


def ten_fold(model: object, rows: int) -> Job:
    X, y = make_classification(rows, 20, random_state=SEED)
    folds = StratifiedKFold(10, shuffle=True, random_state=0)
    return Job(
        f"10-fold, {type(model).__name__}: {rows:,} x 20",
        lambda: densitas.evaluate(model, X, y, folds).scores,
        "scikit-learn",
        lambda: cross_val_score(model, X, y, cv=folds),
        np.allclose,
        target=1,
    )


def choosing(rows: int) -> Iterator[Job]:
    X, y = make_classification(rows, 20, random_state=SEED)
    folds, depths = StratifiedKFold(10, shuffle=True, random_state=0), [2, 6]
    trees = {f"depth {depth}": DecisionTreeClassifier(max_depth=depth, random_state=0) for depth in depths}
    yield Job(
        f"Compare two trees: {rows:,} x 20",
        lambda: densitas.compare(trees, X, y, folds).pair(*trees).prob_better,
        "scikit-learn and baycomp",
        lambda: baycomp.two_on_single(*(cross_val_score(tree, X, y, cv=folds) for tree in trees.values()), rope=0.01)[
            0
        ],
        lambda ours, peer: abs(ours - peer) < 1e-6,
        target=1,
    )
    search = GridSearchCV(DecisionTreeClassifier(random_state=0), {"max_depth": depths}, cv=9)
    yield Job(
        f"Select one of two trees, nested 10-fold: {rows:,} x 20",
        lambda: densitas.select(trees, X, y, folds).evaluation.mean,
        "scikit-learn",
        lambda: cross_val_score(search, X, y, cv=folds).mean(),
        lambda ours, peer: abs(ours - peer) < 0.03,  # the inner folds differ
    )


def jobs() -> Iterator[Job]:
    yield leave_one_out(2000, 5, target=200)
    yield leave_one_out(200, 5, target=2)
    yield point_632_plus(150, 200)
    yield point_632_plus(1000, 50)
    yield from choosing(300)
    yield from choosing(10_000)
    yield ten_fold(LogisticRegression(), 300)
    yield ten_fold(LogisticRegression(), 100_000)
    yield ten_fold(RandomForestClassifier(random_state=0), 3000)
