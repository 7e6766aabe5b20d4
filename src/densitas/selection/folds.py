"""Fitting and scoring learners on splits: the one loop behind every evaluation."""

import time
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from densitas.errors import DensitasError, DensitasWarning
from densitas.numerics.arrays import Floats, Ints
from densitas.selection.splits import Split, training_sets
from densitas.selection.workers import run_jobs

type Scorer = Callable[[Ints], Floats]
"""A fitted model, as the map from test rows to their scores."""
type Learner = Callable[[Ints], Scorer]
"""A model yet to be fitted, as the map from training rows to its scorer."""


@dataclass(frozen=True, eq=False)
class Outcome:
    """One learner on one split: the scores of its test rows, or why there are none.

    `is_unexpected` marks an error other than our own refusals, which is likely to be a bug.
    """

    scores: Floats | None
    seconds: float
    error: str | None = None
    is_unexpected: bool = False


def run_splits(
    learners: Mapping[str, Learner],
    splits: Sequence[Split],
    on_fit: Callable[[], None] = lambda: None,
    *,
    foreign: Collection[str] = (),
    n_jobs: int | None = None,
) -> dict[str, list[Outcome]]:
    """Every learner's outcome on every split. Splits with the same training rows share one fit.

    The learners named in `foreign` are not known to release the GIL or to be safe on threads. Any other that
    fails unexpectedly gives a warning, since a search would go on without it and quietly settle for less.
    """

    def job_of(task: tuple[str, list[int]]) -> Callable[[], list[Outcome]]:
        return partial(_fit_and_score, learners[task[0]], [splits[index] for index in task[1]])

    sharing = training_sets(splits)
    found: dict[tuple[str, int], Outcome] = {}
    for holds_gil in (False, True):
        tasks = [(name, members) for members in sharing for name in learners if (name in foreign) == holds_gil]
        results = run_jobs(job_of, tasks, on_fit, holds_gil, n_jobs) if tasks else []
        for (name, members), outcomes in zip(tasks, results, strict=True):
            found |= {(name, index): outcome for index, outcome in zip(members, outcomes, strict=True)}
    bugs = {name: outcome.error for (name, _), outcome in found.items() if outcome.is_unexpected}
    for name, error in bugs.items():
        if name not in foreign:
            message = f"The candidate {name!r} failed with what looks like a bug, and is left out. {error}"
            warnings.warn(message, DensitasWarning, stacklevel=2)
    return {name: [found[name, index] for index in range(len(splits))] for name in learners}


def first_failure(outcomes: Sequence[Outcome]) -> str | None:
    """Why a learner lacks some scores, or None if it has them all."""
    failed = [(place, outcome.error) for place, outcome in enumerate(outcomes, 1) if outcome.error is not None]
    if not failed or len(failed) == len(outcomes):
        return failed[0][1] if failed else None
    return f"{failed[0][1]} (split {failed[0][0]}; {len(failed)} of {len(outcomes)} splits failed)"


def reason(error: Exception) -> str:
    """An exception in one line."""
    line = str(error).strip().partition("\n")[0]
    return line if isinstance(error, DensitasError) else f"{type(error).__name__}: {line}"


def finite(scores: Floats, rows: Ints) -> Floats:
    """The scores of `rows`, or the one score of them all, provided that they can be averaged."""
    bad = ~np.isfinite(scores)
    if not bad.any():
        return scores
    value = scores[bad][0]
    spelt = "minus infinity (-inf)" if value < 0 else "NaN" if np.isnan(value) else "infinity"
    where = f"row {rows[bad][0] + 1}" if len(scores) == len(rows) else f"a test set of {len(rows)} rows"
    advice = "Check that row, or use a model that allows it" if value < 0 else "Check that the score is defined there"
    raise DensitasError(f"Its held-out score is {spelt} on {where}. {advice}.")


def joined_scores(outcomes: Sequence[Outcome]) -> Floats:
    return np.concatenate([outcome.scores for outcome in outcomes if outcome.scores is not None])


def _fit_and_score(learner: Learner, splits: Sequence[Split]) -> list[Outcome]:
    start = time.perf_counter()
    try:
        scorer = learner(splits[0].train)
        scores = [scorer(split.test) for split in splits]
    except Exception as error:
        seconds = (time.perf_counter() - start) / len(splits)
        return [Outcome(None, seconds, reason(error), not isinstance(error, DensitasError))] * len(splits)
    return [Outcome(part, (time.perf_counter() - start) / len(splits)) for part in scores]
