"""Nested selection: choosing among learners on some rows, and judging that choice on others."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from densitas.errors import DensitasError
from densitas.numerics.arrays import Ints
from densitas.selection.folds import Learner, Outcome, first_failure, run_splits
from densitas.selection.splits import Split

type Outcomes = Mapping[str, Sequence[Outcome]]


@dataclass(frozen=True, eq=False)
class Plan:
    """`choosing` picks the winner. Each of `judging` holds out rows from a choice made on its own inner splits."""

    choosing: list[Split]
    judging: list[tuple[Split, list[Split]]]
    method: str

    @property
    def splits(self) -> list[Split]:
        """Those on which some choice is made, each once."""
        splits = [*self.choosing, *(split for _, inner in self.judging for split in inner)]
        return list({split.key: split for split in splits}.values())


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


@dataclass(frozen=True, eq=False)
class Validator:
    """The learners' outcomes on any splits, each worked out when it is first needed. The rest is as in `run_splits`."""

    learners: Mapping[str, Learner]
    on_fit: Callable[[], None] = lambda: None
    foreign: Collection[str] = ()
    n_jobs: int | None = None
    _known: dict[tuple[str, bytes], Outcome] = field(default_factory=dict)

    def outcomes(self, splits: Sequence[Split], names: Collection[str]) -> dict[str, list[Outcome]]:
        keys = [split.key for split in splits]
        new = [name for name in names if any((name, key) not in self._known for key in keys)]
        due = {key: split for key, split in zip(keys, splits, strict=True) if self._lacks(new, key)}
        learners = {name: self.learners[name] for name in new}
        found = run_splits(learners, [*due.values()], self.on_fit, foreign=self.foreign, n_jobs=self.n_jobs)
        for name, outcomes in found.items():
            self._known.update({(name, key): outcome for key, outcome in zip(due, outcomes, strict=True)})
        return {name: [self._known[name, key] for key in keys] for name in names}

    def failures(self, splits: Sequence[Split], names: Collection[str]) -> dict[str, str]:
        found = {name: first_failure(outcomes) for name, outcomes in self.outcomes(splits, names).items()}
        return {name: why for name, why in found.items() if why}

    def nested[Members: Collection[str]](
        self,
        outer: Split,
        inner: Sequence[Split],
        names: Collection[str],
        choose: Callable[[Outcomes, Sequence[Split]], Members],
    ) -> tuple[Members, dict[str, str]]:
        """The learners that `choose` takes on `inner`, and those that were passed over because they failed.

        One that fails on `outer` leaves, and the choice is made again.
        """
        failures = self.failures(inner, names)
        while standing := [name for name in names if name not in failures]:
            members = choose(self.outcomes(inner, standing), inner)
            if not (late := self.failures([outer], members)):
                return members, failures
            failures |= late
        raise every_failure(failures)

    def _lacks(self, names: Collection[str], key: bytes) -> bool:
        return any((name, key) not in self._known for name in names)


def every_failure(failures: Mapping[str, str | None]) -> DensitasError:
    return DensitasError("Every candidate failed. " + " ".join(f"{name}: {why}" for name, why in failures.items()))
