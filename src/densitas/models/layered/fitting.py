"""Putting the outer layers around a fitted core."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from graphlib import TopologicalSorter

import numpy as np

from densitas.core.distribution import Distribution
from densitas.core.law import Law
from densitas.core.stack import Stack
from densitas.core.views import Recorded
from densitas.models.calibration.fitting import Calibrator
from densitas.models.calibration.law import Calibration, Features
from densitas.models.calibration.moments import PairMoments
from densitas.models.explained.choice import Chooser
from densitas.models.explained.ensembles import Bags
from densitas.models.explained.factor import Completions, Explained
from densitas.models.explained.fitting import USUAL, Recipe, RegressionFit, fit_regression, margin_of
from densitas.models.explained.missingness import Indicated
from densitas.models.explained.regression import Missingness
from densitas.models.explained.rules import ByRule, Ordered, fitted_error
from densitas.models.explained.target import Rival, features_of, fit_target, share_of_trees
from densitas.models.layered.law import Layered
from densitas.models.layered.layers import Layers
from densitas.models.layered.pool import MOST_POOLED, Pool, pool_size
from densitas.numerics.arrays import Floats, Ints
from densitas.numerics.clock import out_of_time, time_allowed, time_left
from densitas.numerics.threads import parallel_map
from densitas.table.rules.kinds import NEVER, Derived, Order
from densitas.table.schema import Schema
from densitas.table.training import Sample

_DRAWS_A_ROW = 25  # which keeps the error of drawing to a fifth of the rows' own
_POOLED_TO_JUDGE = 2**14, 2**16  # the least and the most, for a model that is only scored
_LEAST_DRAWS = 2**16
_TIMED_DRAWS, _FEWEST_IN_HASTE = 4096, 2**13
_WORK_A_DRAW, _COMPARISONS = 3, 3  # a calibration takes about so many times as long as its draws, and as one comparison
_BAGGED_ROWS = 2500  # with fewer, no row can be spared, so each fold is held out in turn
_BAGS, _FOLDS = 5, 10
_MOST_BAGGED_CELLS = 1_500_000


@dataclass(frozen=True, eq=False)
class Built:
    """A law of the table's columns, with what went into it in words. `features` are the target's, if it has a law."""

    law: Law
    explained: list[str] = field(default_factory=list)
    is_calibrated: bool = False
    features: list[int] | None = None


@dataclass(frozen=True, eq=False)
class Branch:
    """One way to the target, with its share of the model and its draws."""

    share: float
    layers: Layers
    pool: Pool | None = None

    @property
    def law(self) -> Layered:
        if self.pool is None:
            return Layered(self.layers, 0.0, pool_size(self.layers.schema))
        law = Layered(
            self.layers, math.log(self.pool.weights.mean()), max(len(self.pool.weights), pool_size(self.layers.schema))
        )
        if law.pooled == len(self.pool.weights):
            vars(law)["pool"] = self.pool  # the same that it would draw
        return law


@dataclass(frozen=True, eq=False)
class Builder:
    """For training rows under their own schema. `units` numbers the rows, or their groups, in a random order.

    Attributes
    ----------
    calibrates
        Whether to reproduce the rows' pairwise moments.
    is_final
        A model that is only scored needs fewer draws, and no features.
    gather
        Gives the moments of all rows, if the sample is only some.
    """

    sample: Sample
    units: Ints
    is_grouped: bool
    calibrates: bool
    is_final: bool
    gather: Callable[[Features], PairMoments] | None = None
    _fitted: dict[Recipe, Explained] = field(default_factory=dict)

    def build(self, core: Distribution, recipes: Sequence[Recipe], target: int | None, rival: Rival | None) -> Built:
        """`core` covers at least the columns that no rule and no recipe explains."""
        spared = [] if target is None else [target]
        laws = [*self.regressions(recipes), *self._by_rules, *self._missingness(spared)]
        orders = tuple(Ordered(rule, NEVER) for rule in self._schema.rules if isinstance(rule, Order))
        fit, share = None, 0.0
        if target is not None and rival is not None:
            joint = Branch(1.0, self._layers(core, laws, orders)).law
            if fit := fit_target(self._data, target, joint, self._folds(self.sample.matrix.size <= _MOST_BAGGED_CELLS)):
                share = 1.0 if self._data.telling(target) else share_of_trees(fit, rival)
        draws, calibration = self._affordable_draws(self._layers(core, laws, ())), None
        branches = self._branches(core, laws, orders, fit, share, draws)
        if self._calibrator and draws:
            if draws == self._wanted_draws and (forced := self._out_of_reach(branches, core, recipes, spared)):
                laws += self.regressions(forced)
                branches = self._branches(core, laws, orders, fit, share, draws)
            if found := self._calibrator.fit(*_draws_of(branches)):
                calibration, branches = found[0], _weighted(branches, *found)
        told = [law.describe(self._schema) for law in reversed(laws) if not isinstance(law, Missingness | ByRule)]
        features = [*features_of(fit)] if fit and self.is_final else None
        if fit and features is not None:
            told.insert(0, _target_in_words(self._schema, fit, features, share))
        return Built(self._law(branches), told, calibration is not None, features)

    @cached_property
    def _data(self) -> Indicated:
        return Indicated.of(self.sample)

    @property
    def _schema(self) -> Schema:
        return self._data.sample.schema

    def _folds(self, is_bagged: bool) -> Bags:
        ranks = np.unique(self.units, return_inverse=True)[1]
        bags, groups = min(_BAGS, int(ranks.max()) + 1), ranks if self.is_grouped else None
        return Bags(ranks % bags, bags, groups) if is_bagged else Bags(ranks % _FOLDS, 1, groups)

    def regressions(self, recipes: Sequence[Recipe]) -> list[Explained]:
        """They need no core, so they may be asked for ahead of `build`."""

        def fitted(recipe: Recipe) -> Explained:
            folds = self._folds(len(self.sample) < _BAGGED_ROWS)
            fit = fit_regression(self._data.sample, recipe, folds, USUAL)
            fit = fit or fit_regression(self._data.sample, Recipe(recipe.column, ()), self._folds(True), USUAL)
            assert fit  # the recipe was chosen on some of these rows
            return fit.law

        new = [recipe for recipe in recipes if recipe not in self._fitted]
        self._fitted.update(zip(new, parallel_map(fitted, new), strict=True))
        return [self._fitted[recipe] for recipe in reversed(recipes)]

    @cached_property
    def _by_rules(self) -> list[Explained]:
        sample, rules = self.sample, [rule for rule in self.sample.schema.rules if isinstance(rule, Derived)]
        columns = [sample.schema.index(rule.column) for rule in rules]
        return [
            ByRule(j, margin_of(sample, j), rule, fitted_error(rule, sample))
            for j, rule in zip(columns, rules, strict=True)
        ]

    def _missingness(self, spared: list[int]) -> list[Explained]:
        folds = self._folds(False)
        return parallel_map(lambda j: self._data.law(j, folds, spared), self._data.incomplete)

    def _layers(self, core: Distribution, laws: Sequence[Explained], orders: tuple[Ordered, ...]) -> Layers:
        schema, law_of = self._schema, {law.column: law for law in laws}
        order = TopologicalSorter({j: sorted(law.inputs(schema)) for j, law in law_of.items()}).static_order()
        bare = Schema(schema.columns, rules=schema.rules)
        return Layers(
            bare,
            core.unbound,
            tuple(map(schema.index, core.columns)),
            tuple(law_of[j] for j in order if j in law_of),
            orders,
        )

    def _branches(
        self,
        core: Distribution,
        laws: list[Explained],
        orders: tuple[Ordered, ...],
        fit: RegressionFit | None,
        share: float,
        draws: int,
    ) -> list[Branch]:
        """The other columns have the same law in both, so the target's conditional is the blend of theirs."""
        ways = [(1 - share, laws), *([(share, [*laws, fit.law])] if fit else [])]
        branches = [Branch(part, self._layers(core, own, orders)) for part, own in ways if part]
        if (self._calibrator and draws) or orders or any(law.can_fail for law in branches[-1].layers.explained):
            return [self._with_pool(branch, max(draws, _FEWEST_IN_HASTE)) for branch in branches]
        return branches

    @cached_property
    def _wanted_draws(self) -> int:
        least, most = (_LEAST_DRAWS, MOST_POOLED) if self.is_final else _POOLED_TO_JUDGE
        most = pool_size(self._schema, most)
        return int(min(max(_DRAWS_A_ROW * self.sample.weights.sum() if self.gather is None else most, least), most))

    def _affordable_draws(self, layers: Layers) -> int:
        """Under a time limit, as many as can be made and calibrated, by the time that a few take. 0 if too few."""
        if math.isinf(time_left()):
            return self._wanted_draws
        if out_of_time():
            return 0
        start, pool = time_left(), Pool.of(layers, _TIMED_DRAWS)
        drawing, start = start - time_left(), time_left()
        if self._calibrator and (
            found := replace(self._calibrator, gather=None).discrepancy(pool.matrix, pool.weights)
        ):
            _ = found.matters
        spare = time_left() - _COMPARISONS * (start - time_left())
        draws = min(int(_TIMED_DRAWS * spare / (_WORK_A_DRAW * drawing + 1e-9)), self._wanted_draws)
        return draws if draws >= _FEWEST_IN_HASTE else 0

    def _with_pool(self, branch: Branch, draws: int) -> Branch:
        """Also sets the weight of breaking each order, so that draws break it as often as the rows do."""
        pool = Pool.of(replace(branch.layers, weights=()), draws)
        rows, orders = Completions.of(self._schema, pool.matrix), []
        for order in (own for own in branch.layers.weights if isinstance(own, Ordered)):
            applies = ~np.isnan([rows.shown(self._schema.index(name)) for name in order.rule.names]).any(0)
            broken = float(pool.weights @ order.breaks(rows))
            odds = order.rule.broken / max(order.rule.rows - order.rule.broken, 1)
            odds *= (float(pool.weights @ applies) - broken) / max(broken, 1e-300)
            orders.append(replace(order, breaking=float(np.clip(odds, NEVER, 1))))
            pool = replace(pool, weights=pool.weights * np.exp(orders[-1].log_weight(rows)))
        return Branch(branch.share, replace(branch.layers, weights=tuple(orders)), pool)

    @cached_property
    def _calibrator(self) -> Calibrator | None:
        if not self.calibrates or len(self.sample.schema) < 2:
            return None
        groups = self.units if self.is_grouped else None
        return Calibrator(
            self._data.sample, range(len(self.sample.schema)), self._data.indicators, self.is_final, groups, self.gather
        )

    def _out_of_reach(
        self, branches: list[Branch], core: Distribution, recipes: Sequence[Recipe], spared: list[int]
    ) -> list[Recipe]:
        assert self._calibrator
        draws, weights = _draws_of(branches[-1:])
        discrepancy = self._calibrator.discrepancy(draws[:_LEAST_DRAWS], weights[:_LEAST_DRAWS])
        modelled, explained = list(map(self._schema.index, core.columns)), [recipe.column for recipe in recipes]
        chooser = Chooser(self.sample, self._folds(len(self.sample) < _BAGGED_ROWS), modelled, spared, explained)
        with time_allowed(time_left() / 4):
            return chooser.forced(discrepancy.out_of_reach(), core.unbound) if discrepancy else []

    def _law(self, branches: list[Branch]) -> Law:
        layers = branches[0].layers
        if len(branches) == 1 and not layers.factors:
            return layers.core
        law = Stack.of([branch.share for branch in branches], [branch.law for branch in branches])
        return Recorded.of(law, len(self.sample.schema), self._data.incomplete) if self._data.incomplete else law


def _draws_of(branches: Sequence[Branch]) -> tuple[Floats, Floats]:
    pools = [(branch.share, branch.pool) for branch in branches if branch.pool]
    weights = np.concatenate([share * pool.weights / pool.weights.mean() for share, pool in pools])
    return np.concatenate([pool.matrix.T for _, pool in pools], axis=1).T if len(pools) > 1 else pools[0][
        1
    ].matrix, weights


def _weighted(branches: Sequence[Branch], calibration: Calibration, values: Floats) -> list[Branch]:
    """A weight on a blend is a weight on each part, and on their shares."""
    found = []
    for branch, own in zip(branches, np.split(values, len(branches)), strict=True):
        assert branch.pool
        layers = replace(branch.layers, weights=(*branch.layers.weights, calibration))
        share = branch.share * np.average(own, weights=branch.pool.weights)
        found.append(Branch(float(share), layers, replace(branch.pool, weights=branch.pool.weights * own)))
    return [replace(branch, share=float(branch.share / sum(own.share for own in found))) for branch in found]


def _target_in_words(schema: Schema, fit: RegressionFit, features: list[int], share: float) -> str:
    text = fit.law.describe(schema, features)
    return text if share == 1 else f"{text} ({share:.0%}) and by the core ({1 - share:.0%})"
