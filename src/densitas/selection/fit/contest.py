"""Running the candidates over a plan: choosing a winner, judging that choice, and refitting it."""

import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

import numpy as np

from densitas.core.distribution import Bound, Distribution
from densitas.core.estimator import DensityEstimator
from densitas.core.evaluation import Evaluation
from densitas.core.leaderboard import Entry
from densitas.core.stack import Stack
from densitas.errors import DensitasError
from densitas.numerics.arrays import Floats, Ints, some_rows
from densitas.numerics.clock import time_allowed
from densitas.numerics.threads import parallel_map, thread_count
from densitas.selection.fit.candidates import Field
from densitas.selection.fit.ranking import Choice, Judge, blend
from densitas.selection.folds import Outcome, Scorer, run_splits
from densitas.selection.nested import Plan
from densitas.selection.splits import Split, training_sets
from densitas.table.training import Sample

_PILOT_FROM = 4000  # training rows; with fewer, a pilot saves less than it costs
_PILOT_SHARE = 0.2
_HOPELESS = 4  # standard errors behind the best, with no weight in the stack
_CHOOSING_TIME = 0.5  # of a time limit


class Contest:
    def __init__(
        self,
        sample: Sample,
        field: Field,
        plan: Plan,
        groups: Ints | None,
        target: int | None,
        seed: int,
        time_limit: float,
    ) -> None:
        self._sample, self._plan, self._target, self._seed = sample, plan, target, seed
        self._estimators, self._judge = dict(field.estimators), Judge(sample.weights, groups, field.stackable)
        self._ends = time.time() + time_limit
        self._choosing_ends = time.time() + _CHOOSING_TIME * time_limit
        self._samples: dict[bytes, Sample] = {}
        self._outcomes: dict[tuple[str, int], Outcome] = {}  # by name and the split's identity
        self._judged = {outer.train.tobytes() for outer, _ in plan.judging}
        self._fits: dict[tuple[str, bytes], Distribution] = {}  # those that may be judged
        self.held_out: list[tuple[Distribution, Floats]] = []
        self.dropped: list[Entry] = []

    @property
    def fits(self) -> int:
        """About how many fits there are to do."""
        return len(self._estimators) * (len(training_sets(self._plan.splits)) + 1)

    def drop_hopeless(self) -> None:
        """On a large table, first try every candidate on a part of the training rows."""
        train, test = self._plan.choosing[0]
        if len(train) < _PILOT_FROM or len(self._plan.choosing) > 1 or len(self._estimators) < 4:
            return
        pilot = Split(train[some_rows(len(train), round(_PILOT_SHARE * len(train)))], test)
        self._run(self._estimators, [pilot], lambda: None, (self._choosing_ends - time.time()) * _PILOT_SHARE)
        outcomes = {name: self._outcomes.pop((name, id(pilot))) for name in self._estimators}
        scores = {name: found.scores for name, found in outcomes.items() if found.scores is not None}
        totals = {name: blend(scores, {name: 1.0}) for name in scores}
        best = max(totals, key=lambda name: totals[name].mean())
        useful = self._judge.stack_weights(scores, test)
        for name in list(scores)[1:]:  # the baseline is cheap, and shows what the others gain
            gap = self._judge.summary(totals[best] - totals[name], [pilot])
            if name not in useful and gap.mean > _HOPELESS * gap.se:
                reason = f"dropped early: {gap.mean:.2f} behind {best} on {len(pilot.train):,} training rows"
                self.dropped.append(Entry(name, None, None, False, outcomes[name].seconds, reason))
                del self._estimators[name]

    def run(self, on_fit: Callable[[], None]) -> None:
        self._run(self._estimators, self._plan.splits, on_fit, self._choosing_ends - time.time())

    def choice(self) -> Choice:
        return self._choice_on(self._plan.choosing)

    def evaluate(self) -> Evaluation:
        """Make the choice again without each outer split's test rows, and score it on them."""
        parts, self.held_out = [], []
        for outer, inner in self._plan.judging:
            weights = self._choice_on(inner).weights
            unfitted = [name for name in weights if (name, id(outer)) not in self._outcomes]
            self._run(unfitted, [outer], lambda: None, (self._ends - time.time()) / 2, may_skip=False)
            outcomes = {name: self._outcomes[name, id(outer)] for name in weights}
            scores = {name: found.scores for name, found in outcomes.items() if found.scores is not None}
            if not scores:  # the choice failed on these rows, so they get the one that is made without it
                known = {name: self._outcomes.get((name, id(outer))) for name in self._estimators}
                scores = {name: o.scores for name, o in known.items() if o and o.scores is not None}
                if not scores:
                    raise DensitasError(f"The winner failed on held-out rows: {next(iter(outcomes.values())).error}")
                weights = self._choice_on(inner, scores).weights
            total = sum(weights.get(name, 0) for name in scores)
            weights = {name: weights[name] / total for name in scores if name in weights}
            parts.append(blend(scores, weights))
            self._keep_for_report(weights, outer)
        return self._judge.summary(np.concatenate(parts), [outer for outer, _ in self._plan.judging], self._plan.method)

    def _keep_for_report(self, weights: Mapping[str, float], outer: Split) -> None:
        keys = [(name, outer.train.tobytes()) for name in weights]
        for key in keys if not self.held_out else []:
            if key not in self._fits:  # it was fitted in another process
                self._learn(key[0], self._ends - time.time(), False, outer.train)
        if all(key in self._fits for key in keys):
            laws = [self._fits[key].unbound for key in keys]
            judged = Bound(self._fits[keys[0]].schema, Stack.of(list(weights.values()), laws))
            self.held_out.append((judged, self._sample.take(outer.test).coded_for(judged.schema)))

    def refit(self, names: Sequence[str], on_fit: Callable[[], None]) -> list[DensityEstimator]:
        """The candidates fitted to all rows. If any fails there, it leaves the contest, and none is returned."""
        self._samples.clear()
        self._fits.clear()
        seconds = 0.7 * (self._ends - time.time()) / math.ceil(len(names) / thread_count())

        def fitted(name: str) -> DensityEstimator | None:
            try:
                return self._fitted(name, self._sample, seconds)
            except DensitasError as error:
                for key in [key for key in self._outcomes if key[0] == name]:
                    self._outcomes[key] = Outcome(None, self._outcomes[key].seconds, f"On all rows: {error}")
                return None
            finally:
                on_fit()

        members = [found for found in parallel_map(fitted, names[::-1])[::-1] if found]  # the costliest first
        return members if len(members) == len(names) else []

    def _choice_on(self, splits: Sequence[Split], names: Iterable[str] | None = None) -> Choice:
        outcomes = {name: [self._outcomes[name, id(split)] for split in splits] for name in names or self._estimators}
        return self._judge.choose(outcomes, splits)

    def _run(
        self,
        names: Iterable[str],
        splits: Sequence[Split],
        on_fit: Callable[[], None],
        seconds: float,
        may_skip: bool = True,
    ) -> None:
        names = list(names)
        share = seconds * thread_count() / max(len(names) * len(training_sets(splits)), thread_count())
        learners = {name: partial(self._learn, name, share, may_skip and name != names[0]) for name in names}
        for name, outcomes in run_splits(learners, splits, on_fit).items():
            self._outcomes |= {(name, id(split)): outcome for split, outcome in zip(splits, outcomes, strict=True)}

    def _learn(self, name: str, seconds: float, may_skip: bool, train: Ints) -> Scorer:
        if may_skip and time.time() > self._choosing_ends:
            raise DensitasError("dropped: the time limit was reached")
        # Candidates share each training set's sample, and with it the shapes and bins that they all need.
        if (key := train.tobytes()) not in self._samples:
            self._samples.setdefault(key, self._sample.take(train))
        distribution = self._fitted(name, self._samples[key], seconds).distribution_
        if key in self._judged:
            self._fits[name, key] = distribution

        def score(test: Ints) -> Floats:
            rows = self._sample.take(test)
            joint = _held_out_scores(distribution, rows)
            given = (
                np.zeros(len(test))
                if self._target is None
                else _held_out_scores(distribution, rows.without(self._target))
            )
            return np.column_stack([joint, given])

        return score

    def _fitted(self, name: str, rows: Sample, seconds: float) -> DensityEstimator:
        with time_allowed(seconds):
            return self._estimators[name].fresh(self._seed).fit_sample(rows)


def _held_out_scores(distribution: Distribution, rows: Sample) -> Floats:
    scores = distribution.score_coded(rows.coded_for(distribution.schema))
    if not np.isfinite(scores).all():
        raise DensitasError(f"It gives {np.sum(~np.isfinite(scores))} held-out row(s) no probability.")
    return scores
