"""Nested evaluation: choosing among learners on some rows, and judging that choice on others."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from densitas.errors import DensitasError
from densitas.numerics.arrays import Ints
from densitas.selection.folds import Learner, Outcome, first_failure, run_splits
from densitas.selection.splits import Split

Chooser: TypeAlias = Callable[[Mapping[str, Sequence[Outcome]], Sequence[Split]], str]
"""The winner, given the outcomes on some splits of the learners that did not fail."""


@dataclass(frozen=True, eq=False)
class Plan:
    """`choosing` picks the winner. Each of `judging` holds out rows from a choice made on its own inner splits."""

    choosing: list[Split]
    judging: list[tuple[Split, list[Split]]]
    method: str

    @cached_property
    def splits(self) -> list[Split]:
        """The splits on which every learner is run, each once: those that choose, and others that need no new fit."""
        splits = [*self.choosing, *(split for _, inner in self.judging for split in inner)]
        trained = {id(split.train) for split in splits}
        splits += [outer for outer, _ in self.judging if id(outer.train) in trained]
        return list({id(split): split for split in splits}.values())


class Nested(NamedTuple):
    """What a plan came to.

    Attributes
    ----------
    winner, outcomes
        The choice made on `choosing`, and every learner's outcomes there.
    failures
        The learners that failed on any split, which take part in no choice, with the reasons.
    winners, judged
        For each of `judging`: the learner that its inner splits chose, and that learner's outcome on it.
    """

    winner: str
    outcomes: dict[str, list[Outcome]]
    failures: dict[str, str]
    winners: list[str]
    judged: list[Outcome]


def folds_among(rows: Ints, fold_of: Ints) -> list[Split]:
    """Each fold that occurs among `rows`, held out from the rest of them."""
    folds = fold_of[rows]
    return [Split(rows[folds != fold], rows[folds == fold]) for fold in np.unique(folds)]


def nested_folds(fold_of: Ints, inner_fold_of: Ints | None = None) -> Plan:
    """By default the inner folds are the other outer ones, so each pair of outer folds shares one inner fit.

    That takes three folds or more. With two, pass `inner_fold_of`.
    """
    outer = folds_among(np.arange(len(fold_of)), fold_of)
    judging = [
        (split, folds_among(split.train, fold_of if inner_fold_of is None else inner_fold_of)) for split in outer
    ]
    return Plan(outer, judging, f"nested {len(outer)}-fold cross-validation")


def run_plan(
    learners: Mapping[str, Learner],
    plan: Plan,
    choose: Chooser,
    on_fit: Callable[[], None] = lambda: None,
    *,
    foreign: Collection[str] = (),
    n_jobs: int | None = None,
) -> Nested:
    """Make the plan's choices and judge them. `on_fit` is called for each learner and training set of its splits."""
    found = run_splits(learners, plan.splits, on_fit, foreign=foreign, n_jobs=n_jobs)
    place = {id(split): index for index, split in enumerate(plan.splits)}

    def on(splits: Sequence[Split], names: Collection[str]) -> dict[str, list[Outcome]]:
        return {name: [found[name][place[id(split)]] for split in splits] for name in names}

    def judge(name: str, outer: Split) -> Outcome:
        if id(outer) in place:
            return found[name][place[id(outer)]]
        return run_splits({name: learners[name]}, [outer], foreign=foreign, n_jobs=n_jobs)[name][0]

    outcomes = on(plan.choosing, learners)
    failures = {name: why for name in learners if (why := first_failure(outcomes[name]) or first_failure(found[name]))}
    while standing := [name for name in learners if name not in failures]:
        winners = [choose(on(inner, standing), inner) for _, inner in plan.judging]
        judged = [judge(name, outer) for name, (outer, _) in zip(winners, plan.judging, strict=True)]
        late = {name: outcome.error for name, outcome in zip(winners, judged, strict=True) if outcome.error}
        if not late:
            return Nested(choose(on(plan.choosing, standing), plan.choosing), outcomes, failures, winners, judged)
        failures |= late
    raise DensitasError("Every candidate failed. " + " ".join(f"{name}: {why}" for name, why in failures.items()))
