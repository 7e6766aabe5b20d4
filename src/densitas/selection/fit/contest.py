"""Running the candidates for the core on some columns: choosing among them on any splits, and fitting the choice."""

import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial

import numpy as np

from densitas.core.distribution import Bound, Distribution
from densitas.core.estimator import DensityEstimator
from densitas.core.leaderboard import Entry
from densitas.core.stack import Stack
from densitas.errors import DensitasError
from densitas.numerics.arrays import Floats, Ints, some_rows
from densitas.numerics.clock import time_allowed
from densitas.numerics.threads import parallel_map, thread_count, thread_limit
from densitas.selection.fit.candidates import Field
from densitas.selection.fit.ranking import Choice, Judge, floored
from densitas.selection.folds import Outcome, Scorer, run_splits
from densitas.selection.splits import Split, training_sets
from densitas.table.training import Sample

_PILOT_FROM = 4000  # training rows; with fewer, a pilot saves less than it costs
_PILOT_SHARE = 0.2
_HOPELESS = 4  # standard errors behind the best, with no weight in the stack
_CHOOSING_TIME = 0.5  # of a time limit
_WORTH_THREADS = 5000  # cells; with fewer, threads only queue for the interpreter


class Contest:
    """Every fit and score is made when it is first needed, and then kept."""

    def __init__(
        self,
        sample: Sample,
        field: Field,
        groups: Ints | None,
        seed: int,
        time_limit: float,
        on_fit: Callable[[], None],
    ) -> None:
        self._sample, self._seed, self._on_fit = sample, seed, on_fit
        self._estimators, self._judge = (
            dict(field.estimators),
            Judge(sample.weights, groups, field.stackable, field.untied),
        )
        self._ends = time.time() + time_limit
        self._choosing_ends = time.time() + _CHOOSING_TIME * time_limit
        self._samples: dict[bytes, Sample] = {}
        self._outcomes: dict[tuple[str, bytes], Outcome] = {}
        self._fits: dict[tuple[str, bytes], Distribution] = {}  # by name and training rows
        self.dropped: list[Entry] = []

    def drop_hopeless(self, split: Split) -> None:
        """On a large table, first try every candidate on a part of the training rows."""
        if len(split.train) < _PILOT_FROM or len(self._estimators) < 4:
            return
        pilot = Split(split.train[some_rows(len(split.train), round(_PILOT_SHARE * len(split.train)))], split.test)
        seconds = (self._choosing_ends - time.time()) * _PILOT_SHARE
        outcomes = {name: found for name, (found,) in self.run([pilot], seconds=seconds).items()}
        scores = floored({name: found.scores for name, found in outcomes.items() if found.scores is not None})
        best, useful = max(scores, key=lambda name: scores[name].mean()), self._judge.stack_weights(scores, pilot.test)
        for name in list(scores)[1:]:  # the baseline is cheap, and shows what the others gain
            gap = self._judge.summary(scores[best] - scores[name], [pilot])
            if name not in useful and gap.mean > _HOPELESS * gap.se:
                reason = f"dropped early: {gap.mean:.2f} behind {best} on {len(pilot.train):,} training rows"
                self.dropped.append(Entry(name, None, None, False, outcomes[name].seconds, reason))
                del self._estimators[name]

    def choice(self, splits: Sequence[Split], names: Iterable[str] | None = None) -> Choice:
        return self._judge.choose(self.run(splits, names), splits)

    def chosen_for(self, outer: Split, inner: Sequence[Split]) -> Distribution:
        """The choice made on `inner`, fitted to the training rows of `outer`, without what fails on its test rows."""
        names = list(self._estimators)
        while True:
            weights = self.choice(inner, names).weights
            outcomes = self.run([outer], weights, (self._ends - time.time()) / 2, may_skip=False)
            if not (failed := {name: found.error for name, (found,) in outcomes.items() if found.error}):
                return self.fitted(weights, outer.train)
            if not (names := [name for name in names if name not in failed]):
                raise DensitasError(f"The winner failed on held-out rows: {next(iter(failed.values()))}")

    def fitted(self, weights: Mapping[str, float], train: Ints) -> Distribution:
        for name in weights:
            if (name, train.tobytes()) not in self._fits:  # it was fitted in another process
                self._learn(name, self._ends - time.time(), False, train)
        members = [self._fits[name, train.tobytes()] for name in weights]
        return Bound(members[0].schema, Stack.of(list(weights.values()), [member.unbound for member in members]))

    def refit(self, splits: Sequence[Split]) -> tuple[Choice, list[DensityEstimator]]:
        """The choice, with its members fitted to all rows. One that fails there leaves the contest."""
        while True:
            choice = self.choice(splits)
            seconds = 0.7 * (self._ends - time.time()) / math.ceil(len(choice.weights) / thread_count())
            with self._threads():
                members = parallel_map(
                    partial(self._on_all_rows, seconds), list(choice.weights)[::-1]
                )  # costliest first
            if all(members):
                return choice, [member for member in reversed(members) if member]

    def _on_all_rows(self, seconds: float, name: str) -> DensityEstimator | None:
        try:
            return self._fitted(name, self._sample, seconds)
        except DensitasError as error:
            for key in [key for key in self._outcomes if key[0] == name]:
                self._outcomes[key] = Outcome(None, self._outcomes[key].seconds, f"On all rows: {error}")
            return None
        finally:
            self._on_fit()

    def run(
        self,
        splits: Sequence[Split],
        names: Iterable[str] | None = None,
        seconds: float | None = None,
        may_skip: bool = True,
    ) -> dict[str, list[Outcome]]:
        """The outcomes of some candidates, or of all."""
        names, keys = list(names or self._estimators), [b"|".join(map(np.ndarray.tobytes, split)) for split in splits]
        new = [name for name in names if any((name, key) not in self._outcomes for key in keys)]
        if unscored := {
            key: split
            for key, split in zip(keys, splits, strict=True)
            if any((n, key) not in self._outcomes for n in new)
        }:
            seconds = self._choosing_ends - time.time() if seconds is None else seconds
            share = seconds * thread_count() / max(len(new) * len(training_sets([*unscored.values()])), thread_count())
            learners = {name: partial(self._learn, name, share, may_skip and name != names[0]) for name in new}
            with self._threads():
                for name, outcomes in run_splits(learners, [*unscored.values()], self._on_fit).items():
                    self._outcomes |= {(name, key): outcome for key, outcome in zip(unscored, outcomes, strict=True)}
        return {name: [self._outcomes[name, key] for key in keys] for name in names}

    def _threads(self) -> AbstractContextManager[None]:
        return thread_limit(1 if self._sample.matrix.size < _WORTH_THREADS else None)

    def __getstate__(self) -> dict[str, object]:
        """What a worker in another process needs."""
        return vars(self) | {"_on_fit": None, "_samples": {}, "_outcomes": {}, "_fits": {}}

    def _learn(self, name: str, seconds: float, may_skip: bool, train: Ints) -> Scorer:
        if (name, key := train.tobytes()) not in self._fits:
            if may_skip and time.time() > self._choosing_ends:
                raise DensitasError("dropped: the time limit was reached")
            # Candidates share each training set's sample, and with it the shapes and bins that they all need.
            if key not in self._samples:
                self._samples.setdefault(key, self._sample.take(train))
            self._fits[name, key] = self._fitted(name, self._samples[key], seconds).distribution_
        return partial(held_out_scores, self._fits[name, key], self._sample)

    def _fitted(self, name: str, rows: Sample, seconds: float) -> DensityEstimator:
        with time_allowed(seconds):
            return self._estimators[name].fresh(self._seed).fit_sample(rows)


def held_out_scores(distribution: Distribution, sample: Sample, rows: Ints) -> Floats:
    scores = distribution.score_coded(sample.take(rows).coded_for(distribution.schema))
    if not np.isfinite(scores).all():
        raise DensitasError(f"It gives {np.sum(~np.isfinite(scores))} held-out row(s) no probability.")
    return scores
