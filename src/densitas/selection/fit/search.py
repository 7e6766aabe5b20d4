"""The search for a core on some columns: choosing among the candidates on any splits, and fitting the choice."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from densitas.core.distribution import Bound, Distribution
from densitas.core.estimator import DensityEstimator
from densitas.core.leaderboard import Entry
from densitas.core.stack import Stack
from densitas.errors import DensitasError
from densitas.numerics.arrays import Floats, Ints, digest, some_rows
from densitas.numerics.clock import time_allowed
from densitas.numerics.threads import parallel_map, thread_count, thread_limit
from densitas.selection.fit.candidates import CandidateSet
from densitas.selection.fit.ranking import Choice, Ranker, floored
from densitas.selection.folds import Outcome, Scorer
from densitas.selection.nested import Validator
from densitas.selection.splits import Split
from densitas.table.training import Sample

ON_ALL_ROWS = "On all rows: "
_PILOT_FROM = 4000  # training rows; with fewer, a pilot saves less than it costs
_PILOT_SHARE = 0.2
_RESUMED_SHARE = 0.7
_HOPELESS = 4  # standard errors behind the best, with no weight in the stack
_WORTH_THREADS = 3000  # values; with fewer, threads only queue for the interpreter


@dataclass(frozen=True, eq=False)
class _Fits:
    """Each candidate's fit to any training rows, made once. No fit takes over `seconds`, or starts after `ends`."""

    sample: Sample
    estimators: Mapping[str, DensityEstimator]
    seed: int
    seconds: float
    ends: float
    wider: WiderFits | None
    _made: dict[tuple[str, bytes], DensityEstimator] = field(default_factory=dict)

    def __getstate__(self) -> dict[str, object]:
        """What a worker in another process needs."""
        return vars(self) | {"sample": replace(self.sample, _known={}), "_made": {}}

    def on(self, name: str, train: Ints) -> DensityEstimator:
        if (key := (name, digest(train))) not in self._made:
            earlier = self.wider.on(name, train) if self.wider else None
            with time_allowed(self.seconds * len(train) / len(self.sample)):
                self._made[key] = self._fitted(name, self.sample.training_set(train), earlier)
        return self._made[key]

    def on_all_rows(self, name: str, train: Ints) -> DensityEstimator:
        """It goes on from the fit to `train`, unless so many more rows would earn a larger model."""
        is_most = len(train) >= _RESUMED_SHARE * len(self.sample)
        return self._fitted(name, self.sample, self.on(name, train) if is_most else None)

    def _fitted(self, name: str, rows: Sample, earlier: DensityEstimator | None) -> DensityEstimator:
        return self.estimators[name].fresh(self.seed, earlier).fit_sample(rows)

    def scorer(self, name: str, train: Ints) -> Scorer:
        # The baseline and the simplest other candidate always run, since independent columns are no model to return.
        is_started = name in list(self.estimators)[:2] or any(name == own for own, _ in list(self._made))
        if not is_started and time.time() > self.ends:
            raise DensitasError("dropped: the time limit was reached")
        return partial(held_out_scores, self.on(name, train).distribution_, self.sample)


@dataclass(frozen=True, eq=False)
class WiderFits:
    """Fits with more columns, to go on from. Only those that are `listed` serve, so that no result turns on timing."""

    fits: _Fits
    listed: Collection[tuple[str, bytes]]

    def on(self, name: str, train: Ints) -> DensityEstimator | None:
        return self.fits.on(name, train) if (name, digest(train)) in self.listed else None


@dataclass(frozen=True, eq=False)
class CoreSearch:
    """`seconds` is the time for fitting every candidate on `training_sets` sets of rows, and `pilot` screens them."""

    sample: Sample
    field: CandidateSet
    groups: Ints | None
    seed: int
    seconds: float
    training_sets: int
    pilot: Split | None
    on_fit: Callable[[], None]
    wider: WiderFits | None

    def run(self, splits: Sequence[Split]) -> None:
        """Fit and score the candidates on all of `splits` at once, which keeps every core busy."""
        self._outcomes(splits, self._standing)

    def fits_on(self, splits: Sequence[Split]) -> WiderFits:
        """Those that succeed on `splits` and on the pilot, for a search on fewer columns."""
        runs = [(split, self._standing) for split in splits] + [(own, self.field.estimators) for own in self._pilots]
        listed = {
            (name, digest(split.train))
            for split, names in runs
            for name, (outcome,) in self._outcomes([split], names).items()
            if outcome.scores is not None
        }
        return WiderFits(self._fits, listed)

    def choice(self, splits: Sequence[Split], failures: Mapping[str, str] | None = None) -> Choice:
        outcomes = self._outcomes(splits, self._standing)
        for name, why in (failures or {}).items():
            outcomes[name] = [Outcome(None, own.seconds, why) for own in outcomes[name]]
        return self._ranker.choose(outcomes, splits)

    def chosen_for(self, outer: Split, inner: Sequence[Split], failed: Collection[str]) -> Distribution:
        """The choice made on `inner`, fitted to the training rows of `outer`."""
        names = [name for name in self._standing if name not in failed]
        with self._threads():
            weights, _ = self._validator.nested(outer, inner, names, lambda *found: self._ranker.choose(*found).weights)
        return self.fitted(weights, outer.train)

    def fitted(self, weights: Mapping[str, float], train: Ints) -> Distribution:
        members = [self._fits.on(name, train).distribution_ for name in weights]
        return Bound(members[0].schema, Stack.of(list(weights.values()), [member.unbound for member in members]))

    def refit(self, splits: Sequence[Split]) -> tuple[Choice, list[DensityEstimator]]:
        """The choice, with its members fitted to all rows. If one fails there, the choice is made without it."""
        failures: dict[str, str] = {}

        def on_all_rows(name: str) -> DensityEstimator | None:
            try:
                return self._fits.on_all_rows(name, max((split.train for split in splits), key=len))
            except DensitasError as error:
                failures[name] = f"{ON_ALL_ROWS}{error}"
                return None
            finally:
                self.on_fit()

        while True:
            choice = self.choice(splits, failures)
            with self._threads():
                members = parallel_map(on_all_rows, list(choice.weights)[::-1])  # costliest first
            if all(members):
                return choice, [member for member in reversed(members) if member]

    @cached_property
    def _pilots(self) -> list[Split]:
        """The `pilot` with a part of its training rows, if that is worth a run."""
        if self.pilot is None or len(self.pilot.train) < _PILOT_FROM or len(self.field.estimators) < 4:
            return []
        train, test = self.pilot
        return [Split(train[some_rows(len(train), round(_PILOT_SHARE * len(train)))], test)]

    @cached_property
    def dropped(self) -> list[Entry]:
        """On a large table, the candidates that prove hopeless on a part of the training rows."""
        if not self._pilots:
            return []
        (pilot,), dropped = self._pilots, []
        outcomes = {name: found for name, (found,) in self._outcomes([pilot], self.field.estimators).items()}
        scores = floored({name: found.scores for name, found in outcomes.items() if found.scores is not None})
        best, useful = max(scores, key=lambda name: scores[name].mean()), self._ranker.stack_weights(scores, pilot.test)
        for name in list(scores)[1:]:  # the baseline is cheap, and shows what the others gain
            deficit = self._ranker.summary(scores[best] - scores[name], [pilot])
            if name not in useful and deficit.mean > _HOPELESS * deficit.se:
                reason = f"dropped early: {deficit.mean:.2f} behind {best} on {len(pilot.train):,} training rows"
                dropped.append(Entry(name, None, None, False, outcomes[name].seconds, reason))
        return dropped

    @property
    def _standing(self) -> list[str]:
        return [name for name in self.field.estimators if name not in {entry.name for entry in self.dropped}]

    @cached_property
    def _ranker(self) -> Ranker:
        return Ranker(
            self.sample.weights, self.groups, self.field.stackable, self.field.is_untied, len(self.sample.schema)
        )

    @cached_property
    def _fits(self) -> _Fits:
        rounds = max(1, (len(self.field.estimators) - 1) * self.training_sets / thread_count())
        seconds, ends = self.seconds / rounds, time.time() + self.seconds
        return _Fits(self.sample, self.field.estimators, self.seed, seconds, ends, self.wider)

    @cached_property
    def _validator(self) -> Validator:
        return Validator({name: partial(self._fits.scorer, name) for name in self.field.estimators}, self.on_fit)

    def _outcomes(self, splits: Sequence[Split], names: Collection[str]) -> dict[str, list[Outcome]]:
        with self._threads():
            return self._validator.outcomes(splits, names)

    def _threads(self) -> AbstractContextManager[None]:
        return thread_limit(1 if self.sample.matrix.size < _WORTH_THREADS else None)


def held_out_scores(distribution: Distribution, sample: Sample, rows: Ints) -> Floats:
    scores = distribution.score_coded(sample.take(rows).coded_for(distribution.schema))
    if not np.isfinite(scores).all():
        raise DensitasError(f"It gives {np.sum(~np.isfinite(scores))} held-out row(s) no probability.")
    return scores
