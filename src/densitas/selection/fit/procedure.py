"""The whole way from training rows to a model, which is followed once for each held-out split and once for all rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from densitas.core.distribution import Bound, Distribution
from densitas.core.evaluation import Evaluation
from densitas.core.law import few_draws
from densitas.errors import DensitasError
from densitas.models.calibration.law import Features
from densitas.models.calibration.moments import PairMoments
from densitas.models.explained.choice import Chooser
from densitas.models.explained.ensembles import Folds
from densitas.models.explained.fitting import Recipe
from densitas.models.explained.target import Rival
from densitas.models.layered.fitting import Builder, Built
from densitas.numerics.arrays import Floats, Ints, generator
from densitas.numerics.clock import out_of_time, time_left
from densitas.numerics.threads import parallel_map
from densitas.selection.fit.candidates import Candidates, resolve
from densitas.selection.fit.contest import Contest, held_out_scores
from densitas.selection.fit.inputs import Inputs
from densitas.selection.fit.ranking import floor_of
from densitas.selection.nested import Plan
from densitas.selection.splits import Split
from densitas.selection.summary import summarise_rows
from densitas.table.rules.kinds import Derived
from densitas.table.training import Sample

_FEWEST_TO_EXPLAIN = 100  # training rows
_MOST_TO_REFIT = 60  # columns. A wider core gains little by losing a few, so they are integrated out of it


@dataclass(frozen=True, eq=False)
class Outline:
    """What some splits decide: the columns to explain, the contest for a core of the others, and the target's rival."""

    recipes: list[Recipe]
    contest: Contest
    rival: Rival | None


@dataclass(frozen=True, eq=False)
class Procedure:
    """Columns are explained by trees, and the model is calibrated, unless the user named the `candidates`."""

    inputs: Inputs
    plan: Plan
    candidates: Candidates
    effort: str
    target: int | None
    seed: int
    on_fit: Callable[[], None]
    _contests: dict[tuple[int, ...], Contest] = field(default_factory=dict)

    @cached_property
    def _modelled(self) -> tuple[int, ...]:
        """The columns that no rule gives."""
        schema = self.inputs.sample.schema
        derived = {rule.column for rule in schema.rules if isinstance(rule, Derived)}
        return tuple(j for j, name in enumerate(schema.names) if name not in derived)

    @cached_property
    def _units(self) -> Ints:
        groups, rng = self.inputs.groups, generator(self.seed)
        return rng.permutation(len(self.inputs.sample)) if groups is None else rng.permutation(groups.max() + 1)[groups]

    def _contest(self, columns: tuple[int, ...]) -> Contest:
        if columns not in self._contests:
            sample, groups = self.inputs.sample.select(columns), self.inputs.groups
            field = resolve(self.candidates, sample, self.inputs.rows, groups, self.effort)
            share = (0.5 if self.candidates is None else 0.9) / (2 if self.inputs.source else 1)
            contest = self._contests[columns] = Contest(
                sample, field, groups, self.seed, share * time_left(), self.on_fit
            )
            if self.candidates is None and len(self.plan.choosing) == 1:
                contest.drop_hopeless(self.plan.choosing[0])
        return self._contests[columns]

    def outlines(self) -> list[Outline]:
        """One for each of the plan's held-out splits, and last one for all rows."""
        first, choosing = (
            self._contest(self._modelled),
            [*(inner for _, inner in self.plan.judging), self.plan.choosing],
        )
        first.run(self.plan.splits)
        largest = [max(splits, key=lambda split: len(split.train)) for splits in choosing]
        tasks = {id(split): (split, splits) for split, splits in zip(largest, choosing, strict=True)}
        joints = [(split, first.fitted(first.choice(splits).weights, split.train)) for split, splits in tasks.values()]
        recipes = dict(zip(tasks, parallel_map(lambda task: self._to_explain(*task), joints), strict=True))
        return [self._outline(recipes[id(split)], splits) for split, splits in zip(largest, choosing, strict=True)]

    def _to_explain(self, split: Split, joint: Distribution) -> list[Recipe]:
        if (
            self.candidates is not None
            or len(split.train) < _FEWEST_TO_EXPLAIN
            or len(self._modelled) < 2
            or out_of_time()
        ):
            return []
        schema, rows = self.inputs.sample.take(split.train).narrowed().schema, self.inputs.sample.take(np.r_[split])
        sample = Sample(schema, schema.unsurprising(rows.coded_for(schema)), rows.weights)
        folds = Folds((np.arange(len(rows)) < len(split.train)) * 1, 1)
        return Chooser(sample, folds, self._modelled, [] if self.target is None else [self.target]).greedy(
            joint.unbound
        )

    def _outline(self, recipes: list[Recipe], splits: Sequence[Split]) -> Outline:
        leaving = {recipe.column for recipe in recipes if len(self._modelled) <= _MOST_TO_REFIT}
        columns = tuple(j for j in self._modelled if j not in leaving)
        contest = self._contest(columns)
        if self.target not in columns or self.target is None:
            return Outline(recipes, contest, None)
        weights, scores = contest.choice(splits).weights, []
        for split in splits:
            joint, rows = contest.fitted(weights, split.train), self.inputs.sample.take(split.test).select(columns)
            both = (
                joint.schema.evidence(own.coded_for(joint.schema))
                for own in (rows, rows.without(columns.index(self.target)))
            )
            scores.append(np.subtract(*map(joint.log_prob, both)))
        return Outline(
            recipes, contest, Rival(np.concatenate([split.test for split in splits]), np.concatenate(scores))
        )

    def build(
        self,
        outline: Outline,
        core: Distribution,
        rows: Ints | None,
        gather: Callable[[Features], PairMoments] | None = None,
    ) -> tuple[Bound, Built]:
        """The layers around a core that was fitted to the same `rows`. None is all, for the final model."""
        sample, units, rival = self.inputs.sample, self._units, outline.rival
        if rows is not None:
            sample, units = sample.take(rows), units[rows]
            if rival:
                _, ours, theirs = np.intersect1d(rows, rival.rows, return_indices=True)
                rival = Rival(ours, rival.scores[theirs])
        sample = sample.narrowed()
        builder = Builder(sample, units, self.inputs.groups is not None, self.candidates is None, rows is None, gather)
        built = builder.build(core, outline.recipes, self.target, rival)
        self.on_fit()
        return Bound(sample.schema, built.law), built

    def evaluate(self, outlines: Sequence[Outline]) -> tuple[Evaluation, list[tuple[Distribution, Floats]]]:
        """Follow the procedure without each held-out split's test rows, and score it on them.

        Also returns each of those models, with those rows.
        """
        sample, tasks = self.inputs.sample, []
        for outline, (outer, inner) in zip(outlines, self.plan.judging, strict=True):
            scored = (
                outer.test if self.target is None else outer.test[~np.isnan(sample.matrix[outer.test, self.target])]
            )
            if len(scored):
                tasks.append((outline, outline.contest.chosen_for(outer, inner), Split(outer.train, scored)))
        if not tasks:
            raise DensitasError(
                "The target is missing from every held-out row. Give it more values, or use more folds."
            )

        def judged(task: tuple[Outline, Distribution, Split]) -> tuple[Distribution, Floats]:
            model = self.build(*task[:2], task[2].train)[0]
            with few_draws():  # their errors cancel over the rows
                scores = held_out_scores(model, sample, task[2].test)
                if self.target is not None:
                    scores -= held_out_scores(model, sample.without(self.target), task[2].test)
            return model, scores

        splits, (models, scores) = [task[2] for task in tasks], zip(*parallel_map(judged, tasks), strict=True)
        held_out = [
            (model, sample.take(split.test).coded_for(model.schema))
            for model, split in zip(models, splits, strict=True)
        ]
        joined = np.concatenate(scores)
        bounded = np.maximum(joined, floor_of(joined))
        return summarise_rows([bounded], splits, sample.weights, self.inputs.groups, self.plan.method), held_out
