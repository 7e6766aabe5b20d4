"""How often the tests and intervals are right, by simulation: `python -m benchmarks.calibration [TABLE ...]`.

Each trial draws a fresh data set from a known source. The learners are written in NumPy so that trials are cheap.
"""

import argparse
from collections.abc import Callable, Iterator

import numpy as np
from scipy import stats
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

import densitas
from densitas.selection.nested import folds_among
from densitas.selection.summary import summarise_rows

ROWS = 200
SCHEMES = {"kfold": None, "subsample": None, "5x2cv": None, "holdout": None, "bootstrap": 50}
PUBLISHED = {"corrected-t": "subsample", "5x2cv-f": "5x2cv"}


class Nearest(ClassifierMixin, BaseEstimator):
    """The class of the nearest class mean (a steady learner) or of the nearest row (an unsteady one)."""

    def __init__(self, of="mean", columns=(0, 1, 2)):
        self.of = of
        self.columns = columns

    def fit(self, X, y):
        X = X[:, self.columns]
        self.points_, self.labels_ = X, y
        if self.of == "mean":
            self.points_, self.labels_ = np.array([X[y == 0].mean(0), X[y == 1].mean(0)]), np.arange(2)
        return self

    def predict(self, X):
        return self.labels_[((self.points_**2).sum(1) - 2 * X[:, self.columns] @ self.points_.T).argmin(1)]


class LeastSquares(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.slopes_ = np.linalg.solve(X.T @ X, X.T @ y)
        return self

    def predict(self, X):
        return X @ self.slopes_


class Gaussian(BaseEstimator):
    def fit(self, X):
        self.mean_, self.sd_ = X.mean(0), X.std(0)
        return self

    def score_samples(self, X):
        return -(((X - self.mean_) / self.sd_) ** 2 / 2 + np.log(self.sd_ * np.sqrt(2 * np.pi))).sum(1)


def classes(rng, rows, first=0.7, second=0.7):
    """Two classes that differ by `first` in each of three columns, and by `second` in three more."""
    y = rng.integers(2, size=rows)
    return rng.normal(size=(rows, 6)) + y[:, None] * np.repeat([first, second], 3), y


def line(rng, rows):
    X = rng.normal(size=(rows, 10))
    return X, X.sum(1) / np.sqrt(10) + rng.normal(size=rows)


def normal(rng, rows):
    return (rng.normal(size=(rows, 3)),)


def heavy_tailed(rng, rows):
    return (rng.standard_t(5, size=(rows, 3)),)


def percent(flags) -> list[str]:
    return [f"{share:.1%}" for share in np.mean(flags, axis=0)]


def differences(trials: int) -> Iterator[list[str]]:
    """Two copies of a learner, each on its own three columns, are equally good exactly if the columns are."""
    cases = {
        "none: nearest mean": ("mean", 0.7, 0.7),
        "none: 1-NN": ("row", 0.7, 0.7),
        "none: nearest mean on noise": ("mean", 0.0, 0.0),
        "real: 87% against 73%": ("mean", 1.3, 0.7),
        "real: 93% against 73%": ("mean", 1.7, 0.7),
    }
    yield ["true difference", *SCHEMES, *PUBLISHED, "plain t-test on subsample"]
    for name, (of, first, second) in cases.items():
        models, found = {"a": Nearest(of), "b": Nearest(of, (3, 4, 5))}, []
        for trial in range(trials):
            X, y = classes(np.random.default_rng(trial), ROWS, first, second)
            results = {
                cv: densitas.compare(models, X, y, cv, repeats=repeats, random_state=trial)
                for cv, repeats in SCHEMES.items()
            }
            results |= {
                test: densitas.compare(models, X, y, cv, test=test, random_state=trial)
                for test, cv in PUBLISHED.items()
            }
            plain = stats.ttest_rel(*(each.scores for each in results["subsample"].evaluations.values())).pvalue
            found.append([*(result.pair("a", "b").p_value < 0.05 for result in results.values()), plain < 0.05])
        yield [name, *percent(found)]


def coverage(trials: int) -> Iterator[list[str]]:
    """The truth is the score, on 10,000 new rows, of the model fitted to all of the trial's rows."""
    accuracy, r2, density = (
        lambda model, X, y: model.predict(X) == y,
        lambda model, X, y: 1 - (model.predict(X) - y) ** 2 / 2,
        lambda model, X: model.score_samples(X),
    )
    cases = {
        "accuracy, nearest mean": (Nearest(), classes, accuracy),
        "accuracy, 1-NN": (Nearest("row"), classes, accuracy),
        "accuracy, nearest mean on noise": (Nearest(), lambda rng, rows: classes(rng, rows, 0, 0), accuracy),
        "R², least squares": (LeastSquares(), line, r2),
        "log-density, normal rows": (Gaussian(), normal, density),
        "log-density, heavy tails": (Gaussian(), heavy_tailed, density),
    }
    yield ["score", *SCHEMES, "5 folds, by row", "plain interval on subsample"]
    for name, (model, source, score) in cases.items():
        covered = []
        for trial in range(trials):
            rng = np.random.default_rng(trial)
            data = source(rng, ROWS)
            truth = score(model.fit(*data), *source(rng, 10_000)).mean()
            found = {
                cv: densitas.evaluate(model, *data, cv=cv, repeats=repeats, random_state=trial)
                for cv, repeats in SCHEMES.items()
            }
            scores = found["subsample"].scores
            plain = stats.t.interval(0.95, len(scores) - 1, scores.mean(), stats.sem(scores))
            intervals = [*(each.interval for each in found.values()), as_in_fit(model, data, score), plain]
            covered.append([low <= truth <= high for low, high in intervals])
        yield [name, *percent(covered)]


def as_in_fit(model, data, score: Callable) -> tuple[float, float]:
    splits = folds_among(np.arange(ROWS), np.arange(ROWS) % 5)
    scores = [
        score(model.fit(*(part[train] for part in data)), *(part[test] for part in data)).astype(float)
        for train, test in splits
    ]
    return summarise_rows(scores, splits, np.ones(ROWS), None, "").interval


def selection(trials: int) -> Iterator[list[str]]:
    models, found = {f"column {j}": Nearest("row", (j,)) for j in range(15)}, []
    for trial in range(max(1, trials // 2)):
        rng = np.random.default_rng(trial)
        result = densitas.select(models, rng.normal(size=(100, 15)), np.arange(100) % 2, random_state=trial)
        low, high = result.evaluation.interval
        found.append([result.selection_score, result.evaluation.mean, low <= 0.5 <= high])
    yield ["15 candidates on 100 rows of noise", "selection score", "honest score", "interval holds 50%"]
    yield ["accuracy", *percent(found)]


TABLES = {"differences": differences, "coverage": coverage, "selection": selection}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=", ".join(TABLES))
    parser.add_argument("--trials", type=int, default=1000)
    options = parser.parse_args()
    for table in options.tables or TABLES:
        for place, row in enumerate(TABLES[table](options.trials)):
            print(f"| {' | '.join(row)} |" + f"\n|{'---|' * len(row)}" * (not place), flush=True)
        print()


if __name__ == "__main__":
    main()
