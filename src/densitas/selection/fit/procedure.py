"""The whole way from training rows to a model, which is followed once for each held-out split and once for all rows."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from densitas.core.candidate import VERY_WIDE
from densitas.core.distribution import Bound, Distribution
from densitas.core.evaluation import Evaluation
from densitas.core.law import roughly
from densitas.errors import DensitasError
from densitas.models.calibration.law import Features
from densitas.models.calibration.moments import PairMoments
from densitas.models.explained.choice import Chooser
from densitas.models.explained.ensembles import Bags
from densitas.models.explained.fitting import Recipe
from densitas.models.explained.target import Rival
from densitas.models.layered.fitting import Builder, Built
from densitas.numerics.arrays import Floats, Ints, generator
from densitas.numerics.clock import out_of_time, time_allowed, time_left
from densitas.numerics.threads import parallel_map
from densitas.selection.fit.candidates import Candidates, resolve
from densitas.selection.fit.inputs import Inputs
from densitas.selection.fit.ranking import floor_of
from densitas.selection.fit.search import CoreSearch, WiderFits, held_out_scores
from densitas.selection.nested import Plan
from densitas.selection.splits import Split, training_sets
from densitas.selection.summary import summarise_rows
from densitas.table.rules.kinds import Derived
from densitas.table.training import Sample

_FEWEST_TO_EXPLAIN = 100  # training rows
_SEARCH_TIME, _EXPLAINING_TIME = 0.25, 0.3  # of the time that is left
_MOST_TO_REFIT = 60  # columns. A wider core gains little by losing a few, so they are integrated out of it


@dataclass(frozen=True, eq=False)
class Outline:
    """What a split decides: the columns to explain, and so the `columns` of the core and the search for it."""

    recipes: list[Recipe]
    columns: tuple[int, ...]
    search: CoreSearch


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
    _searches: dict[tuple[int, ...], CoreSearch] = field(default_factory=dict)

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

    def _search(self, columns: tuple[int, ...], wider: WiderFits | None = None) -> CoreSearch:
        if columns not in self._searches:
            sample, groups, plan = self.inputs.sample.select(columns), self.inputs.groups, self.plan
            field = resolve(self.candidates, sample, self.inputs.rows, groups, self.effort)
            seconds = (_SEARCH_TIME if self.candidates is None else 2 * _SEARCH_TIME) * time_left()
            pilot = plan.choosing[0] if self.candidates is None and len(plan.choosing) == 1 else None
            sets = len(training_sets(plan.splits))
            self._searches[columns] = CoreSearch(
                sample, field, groups, self.seed, seconds, sets, pilot, self.on_fit, wider
            )
        return self._searches[columns]

    def outlines(self) -> list[Outline]:
        """One for each of the plan's held-out splits, and last one for all rows."""
        first = self._search(self._modelled)
        choosing = [*(inner for _, inner in self.plan.judging), self.plan.choosing]
        splits = [max(own, key=lambda split: len(split.train)) for own in choosing]
        distinct = {split.key: split for split in splits}
        first.run(list(distinct.values()))
        wider = first.fits_on(list(distinct.values()))

        def outline(recipes: list[Recipe]) -> Outline:
            leaving = {recipe.column for recipe in recipes if len(self._modelled) <= _MOST_TO_REFIT}
            columns = tuple(j for j in self._modelled if j not in leaving)
            return Outline(recipes, columns, self._search(columns, wider))

        with time_allowed(_EXPLAINING_TIME * time_left()):
            found = parallel_map(lambda split: self._to_explain(split, first), list(distinct.values()))
        outlines = dict(zip(distinct, map(outline, found), strict=True))
        return [outlines[split.key] for split in splits]

    def _to_explain(self, split: Split, search: CoreSearch) -> list[Recipe]:
        is_too_small = len(split.train) < _FEWEST_TO_EXPLAIN or len(self._modelled) < 2
        if self.candidates is not None or is_too_small or out_of_time():
            return []
        joint = search.fitted(search.choice([split]).weights, split.train)
        training, rows = self.inputs.sample.training_set(split.train).narrowed(), self.inputs.sample.take(np.r_[split])
        schema = training.schema
        sample = Sample(schema, schema.unsurprising(rows.coded_for(schema)), rows.weights)
        groups = None if self.inputs.groups is None else self.inputs.groups[np.r_[split]]
        folds = Bags((np.arange(len(rows)) < len(split.train)) * 1, 1, groups, training)
        spared = [] if self.target is None else [self.target]
        return Chooser(sample, folds, self._modelled, spared).greedy(joint.unbound)

    def _rival(self, outline: Outline, splits: Sequence[Split]) -> Rival | None:
        if self.target is None or self.target not in outline.columns:
            return None
        weights, scores = outline.search.choice(splits).weights, []
        for split in splits:
            joint, rows = outline.search.fitted(weights, split.train), outline.search.sample.take(split.test)
            both = rows, rows.without(outline.columns.index(self.target))
            with_target, without = (joint.log_prob(joint.schema.evidence(x.coded_for(joint.schema))) for x in both)
            scores.append(with_target - without)
        return Rival(np.concatenate([split.test for split in splits]), np.concatenate(scores))

    def builder(self, rows: Ints | None, gather: Callable[[Features], PairMoments] | None = None) -> Builder:
        """Of the layers for some training `rows`. None is all."""
        sample, units = self.inputs.sample, self._units
        if rows is not None:
            sample, units = sample.training_set(rows), units[rows]
        calibrates = self.candidates is None and len(sample.schema.numbers) <= VERY_WIDE  # or its draws would not fit
        return Builder(sample.narrowed(), units, self.inputs.groups is not None, calibrates, rows is None, gather)

    def build(
        self, builder: Builder, outline: Outline, splits: Sequence[Split], core: Distribution, rows: Ints | None
    ) -> Built:
        """The layers around a core that `splits` chose, and that was fitted to the builder's `rows`."""
        if (rival := self._rival(outline, splits)) and rows is not None:
            _, ours, theirs = np.intersect1d(rows, rival.rows, return_indices=True)
            rival = Rival(ours, rival.scores[theirs])
        built = builder.build(core, outline.recipes, self.target, rival)
        self.on_fit()
        return built

    def evaluate(
        self, outlines: Sequence[Outline], failed: Collection[str] = ()
    ) -> tuple[Evaluation, list[tuple[Distribution, Floats]]]:
        """Follow the procedure without each held-out split's test rows, and score it on them.

        Also returns each of those models, with those rows. The candidates that `failed` on all rows are left out.
        """
        sample, tasks = self.inputs.sample, []
        for outline, (outer, inner) in zip(outlines, self.plan.judging, strict=True):
            scored = (
                outer.test if self.target is None else outer.test[~np.isnan(sample.matrix[outer.test, self.target])]
            )
            if len(scored):
                tasks.append((outline, inner, outer, Split(outer.train, scored)))
        if not tasks:
            raise DensitasError(
                "The target is missing from every held-out row. Give it more values, or use more folds."
            )

        def judged(task: tuple[Outline, list[Split], Split, Split]) -> tuple[Distribution, Floats]:
            outline, inner, outer, (train, scored) = task
            builder, core = self.builder(train), outline.search.chosen_for(outer, inner, failed)
            model = Bound(builder.sample.schema, self.build(builder, outline, inner, core, train).law)
            with roughly():  # their errors cancel over the rows
                scores = held_out_scores(model, sample, scored)
                if self.target is not None:
                    scores -= held_out_scores(model, sample.without(self.target), scored)
            return model, scores

        splits, (models, scores) = [task[-1] for task in tasks], zip(*parallel_map(judged, tasks), strict=True)
        held_out = [
            (model, sample.take(split.test).coded_for(model.schema))
            for model, split in zip(models, splits, strict=True)
        ]
        joined = np.concatenate(scores)
        bounded = np.maximum(joined, floor_of(joined))
        return summarise_rows([bounded], splits, sample.weights, self.inputs.groups, self.plan.method), held_out
