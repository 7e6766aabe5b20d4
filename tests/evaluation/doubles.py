"""Small data sets, and models whose behaviour the tests know exactly."""

import os

import numpy as np
from scipy import stats
from sklearn.base import BaseEstimator, ClassifierMixin


def two_classes(rows=120, shift=1.0, seed=0):
    rng = np.random.default_rng(seed)
    y = np.arange(rows) % 2
    return rng.normal(size=(rows, 4)) + shift * y[:, None], y


def line(rows=120, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 3))
    return X, X.sum(1) + rng.normal(size=rows)


class Nearest(ClassifierMixin, BaseEstimator):
    """1-NN on one column."""

    def __init__(self, column=0):
        self.column = column

    def fit(self, X, y):
        self.points_, self.labels_ = X[:, self.column], y
        return self

    def predict(self, X):
        return self.labels_[np.abs(X[:, self.column, None] - self.points_).argmin(1)]


class Reads(Nearest):
    """Predicts what one column says, whatever it was trained on."""

    def predict(self, X):
        return X[:, self.column].astype(int)


class Brittle(Nearest):
    """Raises unless it has the row whose first cell is 99."""

    def fit(self, X, y):
        if not (X[:, 0] == 99).any():
            raise RuntimeError("the solver diverged")
        return super().fit(X, y)


class Normal(BaseEstimator):
    def fit(self, X):
        self.law_ = stats.multivariate_normal(X.mean(0), np.cov(X.T, ddof=0))
        return self

    def score_samples(self, X):
        return np.atleast_1d(self.law_.logpdf(X))


class Shortcut(Normal):
    """Scores folds without refitting, or declines to."""

    def __init__(self, declines=False):
        self.declines = declines

    def fit(self, X):
        assert self.declines, "it was refitted"
        return super().fit(X)

    def score_held_out(self, X, folds, sample_weight=None):
        scores = np.empty(len(X))
        for fold in np.unique(folds):
            scores[folds == fold] = Normal().fit(X[folds != fold]).score_samples(X[folds == fold])
        return None if self.declines else scores


class Unnormalised(Normal):
    is_normalised = False


def process_id(model, X, y):
    return os.getpid()
