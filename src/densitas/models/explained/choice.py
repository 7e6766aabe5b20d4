"""Which columns to explain: those that a regression predicts clearly better than the joint model does."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from densitas.core.dependence import dependence_of
from densitas.core.law import Law, roughly
from densitas.core.tables import Grid
from densitas.models.explained.design import Design
from densitas.models.explained.ensembles import Bags
from densitas.models.explained.fitting import QUICK, Recipe, RegressionFit, fit_regression
from densitas.numerics.arrays import Floats, Ints, some_rows
from densitas.numerics.clock import out_of_time
from densitas.numerics.threads import both, parallel_map
from densitas.table.evidence import Evidence
from densitas.table.rules.kinds import Derived, Order
from densitas.table.schema import Schema
from densitas.table.training import Sample

MOST_CLASSES = 12
_MOST_EXPLAINED, _MOST_FORCED = 8, 3
_MOST_CANDIDATES, _SURE_LABELS, _MOST_PARENTS = 24, 3, 30
_LEAST_GAIN = 0.02  # nats a row: an explained column costs time in every query
_TOLERATED_LOSS = 0.1  # beside a joint model that has seen the rows
_STANDARD_ERRORS = 2.5
_LARGEST_GAIN = 8.0  # that any one row may show, either way
_COMPLETE_SHARE = 0.6  # of the rows, that must hold all parents
_FEWEST_JUDGED, _MOST_JUDGED = 300, 1500
_MANY_NUMBERS = 30  # a row of rounded numbers costs their cube, so past this fewer rows are judged
_REFITTED = 2  # at a time


def ancestors(schema: Schema, column: int) -> set[int]:
    """The column, and those that its value follows from or that decide whether it applies."""
    sources = {schema.index(rule.column): rule.sources for rule in schema.rules if isinstance(rule, Derived)}
    found, waiting = set[int](), [column]
    while waiting:
        if (j := waiting.pop()) not in found:
            found.add(j)
            waiting += [*map(schema.index, sources.get(j, ())), *schema.deciding(j)]
    return found


@dataclass(frozen=True, eq=False)
class Trial:
    """What a regression gains on the joint model, in nats a row, and the part of it that is not in its margin alone."""

    fit: RegressionFit | None
    gain: float
    se: float
    from_parents: float = 0.0

    @property
    def is_clear(self) -> bool:
        return self.gain > max(_LEAST_GAIN, _STANDARD_ERRORS * self.se) and self.from_parents > 0


@dataclass(frozen=True, eq=False)
class Chooser:
    """Among the columns `modelled`. Those that are `spared` are neither explained nor parents.

    Recipes come from the last in the order of explained columns to the first.
    """

    sample: Sample
    folds: Bags
    modelled: Sequence[int]
    spared: Collection[int]
    explained: Collection[int] = ()

    def greedy(self, joint: Law) -> list[Recipe]:
        """`joint` is a law of the modelled columns that has not seen the held-out rows.

        Taking a column out of it changes the likelihood of a whole row by just what the column's own law gains.
        """
        left, chosen, stale = list(self.modelled), list[Recipe](), self._candidates()
        waiting, fresh = dict[int, Trial](), set[int]()
        while len(chosen) < _MOST_EXPLAINED:
            earlier = {j: trial.fit.recipe for j, trial in waiting.items() if trial.fit}
            trials = self._best_trials(stale, left, joint, earlier)
            waiting = {
                j: trial for j, trial in (waiting | dict(zip(stale, trials, strict=True))).items() if trial.is_clear
            }
            if not waiting:
                break
            ranked, fresh = sorted(waiting, key=lambda j: -round(waiting[j].gain, 6)), fresh.union(stale)
            # A gain seldom grows as other columns leave, so only the leaders are tried again.
            stale = [] if ranked[0] in fresh else [j for j in ranked if j not in fresh][:_REFITTED]
            if not stale and (fit := waiting.pop(ranked[0]).fit) and (recipe := _pruned(fit)).parents:
                chosen.append(recipe)
                left.remove(ranked[0])
                fresh = set()
        return chosen

    def forced(self, pairs: Sequence[tuple[int, int]], joint: Law) -> list[Recipe]:
        """More recipes, which explain the first column of each pair by the second, unless that clearly loses."""
        left = [j for j in self.modelled if j not in self.explained]  # a wide core still holds those
        found = list[Recipe]()
        for j, parent in pairs:
            if {j, parent} <= {*left} and self._can_explain(j) and len(found) < _MOST_FORCED and not out_of_time():
                recipe = Recipe(j, self._parents(j, left, parent))
                if parent in recipe.parents and (fit := fit_regression(self.sample, recipe, self.folds, QUICK)):
                    if self._judged(fit, joint, *self._joint_scores(joint, left, [j])).gain < -_TOLERATED_LOSS:
                        continue
                    found.append(_pruned(fit, parent))
                    left.remove(j)
        return found

    def _can_explain(self, j: int) -> bool:
        labels = self.sample.schema.labels.get(j)
        return j not in self.spared and (labels is None or 2 <= len(labels.labels) <= MOST_CLASSES)

    def _candidates(self) -> list[int]:
        """Those that depend most on others. A column with many labels is a parent that pairs of coarse levels miss."""
        information, p_values = (x[np.ix_(self.modelled, self.modelled)] for x in dependence_of(self.sample))
        has_wide = bool(Design(self.sample, tuple(self.modelled), ()).wide)
        is_dependent = has_wide | (p_values.min(0) * len(p_values) < 0.01)
        np.fill_diagonal(information, 0)
        order = np.argsort(-np.sort(information, axis=0)[-3:].sum(0).round(9), kind="stable")
        ranked = [self.modelled[i] for i in order if is_dependent[i] and self._can_explain(self.modelled[i])]
        # Labels share fewer nats with a column than numbers do, yet they are what users most often predict.
        labels = [j for j in ranked if j in self.sample.schema.labels][:_SURE_LABELS]
        return list(dict.fromkeys([*ranked[:_MOST_CANDIDATES], *labels]))

    def _parents(self, j: int, left: Sequence[int], first: int) -> tuple[int, ...]:
        schema, is_known = self.sample.schema, ~np.isnan(self.sample.matrix[:, j])
        gone = {j, *self.modelled, *self.explained} - ({*left} - {j}) | {*self.spared}
        allowed = [k for k in left if not gone & ancestors(schema, k)]
        information = dependence_of(self.sample).information[j]
        allowed.sort(key=lambda k: (k != first, -round(information[k], 9)))
        design = Design(self.sample, tuple(allowed), (-1,) * len(allowed))
        kept, is_complete = [], is_known
        for place in sorted(range(len(allowed)), key=lambda place: place not in design.wide)[:_MOST_PARENTS]:
            lacks = Design(self.sample, (allowed[place],), (-1,)).each[0].lacks
            if (is_complete & ~lacks).sum() >= _COMPLETE_SHARE * is_known.sum():
                kept.append(allowed[place])
                is_complete = is_complete & ~lacks
        return tuple(kept)

    def _best_trials(
        self, columns: Sequence[int], left: Sequence[int], joint: Law, earlier: Mapping[int, Recipe]
    ) -> list[Trial]:
        """A column that was tried `earlier` keeps its scale."""

        def fits_of(j: int) -> list[RegressionFit | None]:
            recipe = Recipe(j, self._parents(j, left, -1))
            spans = [replace(recipe, offset=k, scales=("scores",)) for k in self._offsets(j) if k in recipe.parents]
            if j in earlier and earlier[j].offset < 0:
                recipe, spans = replace(recipe, scales=earlier[j].scales), []
            recipes = [recipe, *spans] if recipe.parents and not out_of_time() else []
            return parallel_map(lambda own: fit_regression(self.sample, own, self.folds, QUICK), recipes)

        def best(place: int) -> Trial:
            trials = [self._judged(fit, joint, scores[place]) for fit in fits[columns[place]] if fit]
            return max(trials, key=lambda trial: trial.gain, default=Trial(None, 0.0, 0.0))

        if not columns or out_of_time():
            return [Trial(None, 0.0, 0.0) for _ in columns]
        order = sorted(columns, key=lambda j: -_trees_a_round(self.sample.schema, j))  # so that no core waits long
        found, scores = both(lambda: parallel_map(fits_of, order), lambda: self._joint_scores(joint, left, columns))
        fits = dict(zip(order, found, strict=True))
        return parallel_map(best, range(len(columns)))

    def _offsets(self, j: int) -> list[int]:
        """The column that this one is ordered with and stays nearest to, if the span between them is the steadier."""
        schema, matrix, spreads = self.sample.schema, self.sample.matrix, {}
        for rule in schema.rules:
            if isinstance(rule, Order) and schema.names[j] in rule.names:
                k = schema.index(rule.names[rule.low == schema.names[j]])
                if {j, k} <= {*schema.numbers} and not schema.numbers[j].point_masses:
                    spans = (matrix[:, j] - matrix[:, k])[~np.isnan(matrix[:, j] - matrix[:, k])]
                    if len(spans) and schema.numbers[j].resolution == schema.numbers[k].resolution:
                        spreads[k] = spans.std() / np.nanstd(matrix[:, j])
        return [k for k in sorted(spreads, key=spreads.__getitem__)[:1] if spreads[k] < 1]

    def _judged(self, fit: RegressionFit, joint: Law, of_joint: Floats) -> Trial:
        judged = self._judged_rows
        rows, ours, theirs = np.intersect1d(fit.rows, judged, return_indices=True)
        if len(rows) < 10:
            return Trial(fit, 0.0, 0.0)
        gains = np.clip(np.nan_to_num(fit.scores[ours] - of_joint[theirs]), -_LARGEST_GAIN, _LARGEST_GAIN)
        shares = self.sample.weights[rows] / self.sample.weights[rows].sum()
        gain = float(shares @ gains)
        units = rows if self.folds.groups is None else self.folds.groups[rows]
        se = float(np.linalg.norm(np.bincount(units, shares * (gains - gain))))
        if gain < _LEAST_GAIN:
            return Trial(fit, gain - 4 / len(rows), se)
        alone = fit.margin_scores[ours] - self._margin_scores(joint, fit.recipe.column)[theirs]
        from_parents = gain - float(shares @ np.clip(np.nan_to_num(alone), -_LARGEST_GAIN, _LARGEST_GAIN))
        # The same rows stopped the trees and shaped the residual, which flatters by about this many nats in all.
        return Trial(fit, gain - 4 / len(rows), se, from_parents - 4 / len(rows))

    @cached_property
    def _judged_rows(self) -> Ints:
        affordable = _MOST_JUDGED * (_MANY_NUMBERS / max(len(self.sample.schema.numbers), _MANY_NUMBERS)) ** 3
        return self.folds.held_out[some_rows(len(self.folds.held_out), max(int(affordable), _FEWEST_JUDGED))]

    def _evidence(self, columns: Sequence[int]) -> Evidence:
        """Of the judged rows, for a law of the modelled columns, with all but some of those missing."""
        modelled = self.sample.take(self._judged_rows).select(tuple(self.modelled))
        return modelled.schema.evidence(np.where(np.isin(self.modelled, columns), modelled.matrix, np.nan))

    @roughly()
    def _joint_scores(self, joint: Law, left: Sequence[int], wanted: Sequence[int]) -> list[Floats]:
        """In the judged rows, the log-probability of each wanted column given the others that are `left`."""
        evidence, rows = self._evidence(left), np.arange(len(self._judged_rows))
        whole = self.sample.once(("joint scores", tuple(left)), lambda: joint.log_prob(evidence))

        def without(j: int) -> Floats:
            if not tables:
                return joint.log_prob(self._evidence([k for k in left if k != j]))
            table = tables(self.modelled.index(j), Grid.of(self.sample.schema.columns[j], np.empty(0)))
            return np.log(table.masses.sum(1)) + table.log_scales()

        with np.errstate(all="ignore"):  # a row that fails counts as no gain
            tables = joint.tabulate(evidence, {self.modelled.index(j): rows for j in wanted})
            return [whole - without(j) for j in wanted]

    def _margin_scores(self, joint: Law, j: int) -> Floats:
        return self.sample.once(("joint's margin", j), lambda: joint.log_prob(self._evidence([j])))


def _trees_a_round(schema: Schema, j: int) -> int:
    return len(schema.labels[j].labels) if j in schema.labels else 3 + len(schema.numbers[j].point_masses)


def _pruned(fit: RegressionFit, first: int = -1) -> Recipe:
    """With just the parents that help, from the most important. Calibration gives the others their due."""
    (rises, se), recipe = fit.importance, fit.recipe
    is_kept = (rises > np.maximum(2 * se, 0.001)) | np.isin(recipe.parents, [first, recipe.offset])
    order = np.argsort(-rises, kind="stable")
    return recipe.keeping(order[is_kept[order]])
