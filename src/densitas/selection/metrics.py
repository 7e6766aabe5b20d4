"""Scores of a fitted model on test rows. The common ones are computed row by row; scikit-learn gives the rest."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.utils import get_tags

from densitas.errors import DensitasError, unknown
from densitas.numerics.arrays import Floats, Ints
from densitas.selection.folds import Scorer, finite
from densitas.selection.inputs import take

LOG_DENSITY = "log-density"
_DEFAULTS = {"classifier": "accuracy", "regressor": "r2", "density": LOG_DENSITY}
_SHUFFLES = 50


@dataclass(frozen=True, eq=False)
class Metric:
    """`score(model, X, y)` gives a score for each row if `by_row`, and otherwise one for them all.

    `chance(model, X, y)`, where there is a closed form, is the mean score over every pairing of a row with a target.
    """

    name: str
    score: Callable[[Any, Any, Any], Floats]
    by_row: bool
    chance: Callable[[Any, Any, Any], float] | None = None
    is_custom: bool = False

    @property
    def is_right_or_wrong(self) -> bool:
        return self.score is _is_right

    @property
    def ceiling(self) -> float:
        """The best possible score, where scikit-learn's name for the metric tells it."""
        is_known = not self.is_custom and self.name in get_scorer_names()
        if not is_known or self.name in ("mutual_info_score", "positive_likelihood_ratio"):
            return np.inf
        return 0.0 if self.name.startswith("neg_") else 1.0

    def no_information(self, model: Any, X: Any, y: Any, rng: np.random.Generator) -> float:
        """The score if the targets had nothing to do with the rows."""
        if self.chance is not None:
            return self.chance(model, X, y)
        return float(np.mean([self.score(model, X, rng.permutation(y)).mean() for _ in range(_SHUFFLES)]))


def role_of(model: Any) -> str:
    """One of "classifier", "regressor", "density" and "other"."""
    tags = _tags(model)
    kind = getattr(model, "_estimator_type", None) if tags is None else tags.estimator_type
    if kind in ("classifier", "regressor"):
        return str(kind)
    return "density" if hasattr(model, "score_samples") and kind != "outlier_detector" else "other"


def _tags(model: Any) -> Any:
    try:
        return get_tags(model)
    except AttributeError, TypeError:
        return None


def make_metric(scoring: Any, role: str, y: Any) -> Metric:
    if scoring is None and role not in _DEFAULTS:
        return Metric("score", _own_score, False)
    scoring = _DEFAULTS[role] if scoring is None else scoring
    if callable(scoring):
        if getattr(scoring, "__module__", "").startswith("sklearn.metrics.") and hasattr(scoring, "__name__"):
            raise DensitasError(f"scoring={scoring.__name__} is a metric, not a scorer. Wrap it in make_scorer.")
        return Metric(getattr(scoring, "__name__", "score"), partial(_whole, scoring), False, is_custom=True)
    if not isinstance(scoring, str):
        raise DensitasError(f"scoring must be one name, such as 'roc_auc', or one scorer, not {scoring!r}.")
    if scoring.replace("_", "-") == LOG_DENSITY and role == "density":
        return Metric(LOG_DENSITY, _log_density, True)
    if scoring not in get_scorer_names():
        raise unknown("scoring", scoring, get_scorer_names())
    if y is None:
        raise DensitasError(f"scoring={scoring!r} needs targets. Pass y, or leave scoring out.")
    if y.ndim == 1 and scoring == "r2":
        if not (variance := float(np.var(y.astype(float)))):
            raise DensitasError("y is the same in every row, so R² is undefined. Check y, or choose another scoring.")
        return Metric(scoring, partial(_explained, variance), True, partial(_explained_by_chance, variance))
    if y.ndim == 1 and scoring in _BY_ROW:
        return _BY_ROW[scoring]
    return Metric(scoring, partial(_whole, get_scorer(scoring)), False)


def _whole(scorer: Any, model: Any, X: Any, y: Any) -> Floats:
    return np.array([float(scorer(model, X, y))])


def _own_score(model: Any, X: Any, y: Any) -> Floats:
    return np.array([float(model.score(X) if y is None else model.score(X, y))])


def _log_density(model: Any, X: Any, y: Any) -> Floats:
    return np.asarray(model.score_samples(X), float)


def _predicted(model: Any, X: Any, y: Any) -> Any:
    return np.asarray(model.predict(X)).reshape(y.shape)


def _is_right(model: Any, X: Any, y: Any) -> Floats:
    predicted = _predicted(model, X, y)
    if predicted.dtype.kind == "f" and (predicted % 1 > 0).any() and not np.isin(predicted, y).any():
        raise DensitasError("It predicts numbers that are not classes, so accuracy means nothing. Use scoring='r2'.")
    return (predicted == y).astype(float)


def _right_by_chance(model: Any, X: Any, y: Any) -> float:
    predicted = _predicted(model, X, y)
    return float(sum(np.mean(y == label) * np.mean(predicted == label) for label in np.unique(y)))


def _squared(model: Any, X: Any, y: Any) -> Floats:
    return -np.square(_predicted(model, X, y) - y.astype(float))


def _squared_by_chance(model: Any, X: Any, y: Any) -> float:
    targets = y.astype(float)
    return -float(np.var(targets) + np.mean(np.square(_predicted(model, X, y) - targets.mean())))


def _explained(variance: float, model: Any, X: Any, y: Any) -> Floats:
    return 1 + _squared(model, X, y) / variance


def _explained_by_chance(variance: float, model: Any, X: Any, y: Any) -> float:
    return 1 + _squared_by_chance(model, X, y) / variance


def _absolute(model: Any, X: Any, y: Any) -> Floats:
    return -np.abs(_predicted(model, X, y) - y.astype(float))


def _log_probability(model: Any, X: Any, y: Any) -> Floats:
    probabilities = np.asarray(model.predict_proba(X))
    given = (probabilities * (y[:, None] == np.asarray(model.classes_))).sum(1)
    tiny = np.finfo(probabilities.dtype).eps  # scikit-learn's log loss is defined with this floor
    return np.log(np.clip(given, tiny, 1 - tiny).astype(float))


_BY_ROW = {
    metric.name: metric
    for metric in (
        Metric("accuracy", _is_right, True, _right_by_chance),
        Metric("neg_mean_squared_error", _squared, True, _squared_by_chance),
        Metric("neg_mean_absolute_error", _absolute, True),
        Metric("neg_log_loss", _log_probability, True),
    )
}


class ModelLearner:
    """Any estimator in scikit-learn's conventions, as a `Learner`."""

    def __init__(self, model: Any, X: Any, y: Any, metric: Metric) -> None:
        self.model, self.X, self.y, self.metric = model, X, y, metric
        tags = _tags(model)
        self._pairwise = tags is not None and tags.input_tags.pairwise

    def __call__(self, train: Ints) -> Scorer:
        fitted = self.fit(train)
        return lambda test: finite(self.metric.score(fitted, *self._rows(test, train)), test)

    def fit(self, train: Ints) -> Any:
        X, y = self._rows(train, train)
        copy = clone(self.model, safe=False)
        copy.fit(*((X,) if y is None else (X, y)))
        return copy

    def _rows(self, rows: Ints, train: Ints) -> tuple[Any, Any]:
        X = take(self.X, rows)
        if self._pairwise:  # the columns of a precomputed kernel are the training rows
            X = (X.to_numpy() if hasattr(X, "to_numpy") else X)[:, train]
        return X, None if self.y is None else self.y[rows]
