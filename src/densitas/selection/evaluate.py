"""How good one model is."""

from typing import Any

from densitas.core.evaluation import Evaluation
from densitas.numerics.arrays import Seed
from densitas.selection.study import Resampling
from densitas.table.inference import SchemaLike


def evaluate(
    estimator: Any,
    X: Any,
    y: Any = None,
    cv: Any = "kfold",
    scoring: Any = None,
    groups: Any = None,
    random_state: Seed = 0,
    *,
    repeats: int | None = None,
    schema: SchemaLike = None,
    n_jobs: int | None = None,
) -> Evaluation:
    """A model's score on rows that it was not fitted to, with a standard error and a 95% interval.

    Parameters
    ----------
    estimator
        A density model, or any scikit-learn classifier, regressor or pipeline. It is copied, and left as it is.
    X, y
        The rows and their targets. `y` may name a column of `X`.
    cv
        "kfold" (10 folds), a number of folds, "holdout", "subsample", "loo", "5x2cv", "forward", "bootstrap",
        ".632", ".632+", a scikit-learn splitter, or a list of (train, test) positions.
    scoring
        A scikit-learn scorer or its name. By default log-density per row, accuracy, or R².
    groups
        A value for each row, or a column's name. Rows that share one stay on one side of every split.
    random_state
        Fixes the splits, and any `random_state` that the model leaves as None.
    repeats
        The number of rounds of k-fold (1), of random splits (30), or of bootstrap samples (200).
    schema
        For density models, the schema to score under, in place of the model's own.
    n_jobs
        The most cores to use. By default ours use all, and another library's model runs in this process.

    Returns
    -------
    Evaluation
        With `mean`, `se` and `interval`.

    Raises
    ------
    DensitasError
        If the model raises, or a score is not finite, on any split.

    Examples
    --------
    >>> import densitas
    >>> values = densitas.Gamma(2, 1).sample(300, random_state=0)
    >>> found = densitas.evaluate(densitas.Parametric("gamma"), values, cv=5)
    >>> bool(-1.8 < found.mean < -1.4)
    True
    """
    name = type(estimator).__name__
    study = Resampling({name: estimator}, X, y, cv, scoring, groups, random_state, repeats, schema, n_jobs)
    tallies = study.run(study.standing)
    study.require_survivor()
    return study.evaluation(tallies[name])
