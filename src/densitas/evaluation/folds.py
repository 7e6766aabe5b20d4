"""Fitting and scoring learners on splits: the one loop behind every evaluation."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from densitas.errors import DensitasError
from densitas.numerics.arrays import Floats, Ints
from densitas.numerics.threads import parallel_map, serial_blas

Scorer: TypeAlias = Callable[[Ints], Floats]
"""A fitted model, as the map from test rows to their scores."""
Learner: TypeAlias = Callable[[Ints], Scorer]
"""A model yet to be fitted, as the map from training rows to its scorer."""


class Split(NamedTuple):
    train: Ints
    test: Ints


@dataclass(frozen=True, eq=False)
class Outcome:
    """One learner on one split: the scores of its test rows, or why there are none."""

    scores: Floats | None
    seconds: float
    error: str | None = None


def run_splits(
    learners: Mapping[str, Learner], splits: Sequence[Split], on_fit: Callable[[], None] = lambda: None
) -> dict[str, list[Outcome]]:
    """Every learner's outcome on every split. Splits with the same training rows share one fit."""
    sharing = training_sets(splits)

    def run(task: tuple[str, list[int]]) -> list[Outcome]:
        name, members = task
        outcomes = _fit_and_score(learners[name], [splits[index] for index in members])
        on_fit()
        return outcomes

    tasks = [(name, members) for name in learners for members in sharing]
    with serial_blas:
        results = parallel_map(run, tasks)
    found = {
        (name, index): outcome
        for (name, members), outcomes in zip(tasks, results, strict=True)
        for index, outcome in zip(members, outcomes, strict=True)
    }
    return {name: [found[name, index] for index in range(len(splits))] for name in learners}


def training_sets(splits: Sequence[Split]) -> list[list[int]]:
    """The positions of the splits, grouped by their training rows."""
    sharing: dict[bytes, list[int]] = {}
    for index, split in enumerate(splits):
        sharing.setdefault(split.train.tobytes(), []).append(index)
    return list(sharing.values())


def _fit_and_score(learner: Learner, splits: Sequence[Split]) -> list[Outcome]:
    start = time.perf_counter()
    try:
        scorer = learner(splits[0].train)
        scores = [scorer(split.test) for split in splits]
    except Exception as error:
        reason = str(error) if isinstance(error, DensitasError) else f"{type(error).__name__}: {error}"
        return [Outcome(None, (time.perf_counter() - start) / len(splits), reason)] * len(splits)
    return [Outcome(part, (time.perf_counter() - start) / len(splits)) for part in scores]
