"""A linear start plus trees for one response, fitted once for each held-out fold and averaged."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from densitas.models.explained.boosting import Schedule, Trees, grow, joined
from densitas.models.explained.design import Design, Scale
from densitas.models.explained.linear import Start, label_start, number_start, robust_sd
from densitas.models.explained.predictor import Forest, Predictor
from densitas.numerics.arrays import Floats, Ints, some_rows
from densitas.numerics.search import log_totals
from densitas.numerics.threads import parallel_map
from densitas.table.training import Sample

_MOST_ROWS = 60_000  # for the trees, and for a start without random effects
_FEWEST_FOR_TREES = 40
_HUBER = 1.5  # robust sds
_BLENDS = np.linspace(0.05, 0.95, 19)


@dataclass(frozen=True, eq=False)
class Bags:
    """Each row's fold. One model is fitted without each of the first `bags` folds; a row of fold -1 is not used.

    With one bag, `training` may give the rows outside the first fold. Columns then keep the shapes learned there.
    `groups` numbers the rows' groups, if they have any.
    """

    of_row: Ints
    bags: int
    groups: Ints | None = None
    training: Sample | None = None

    def among(self, is_kept: np.ndarray) -> Bags:
        return replace(self, of_row=np.where(is_kept, self.of_row, -1))

    @cached_property
    def splits(self) -> list[tuple[Ints, Ints]]:
        is_used = self.of_row >= 0
        return [
            (np.flatnonzero(is_used & (self.of_row != k)), np.flatnonzero(self.of_row == k)) for k in range(self.bags)
        ]

    @property
    def held_out(self) -> Ints:
        return np.flatnonzero((self.of_row >= 0) & (self.of_row < self.bags))


@dataclass(frozen=True, eq=False)
class Bag:
    start: Start
    trees: Trees
    first_output: int = 0  # that the trees add to
    weight: float = 1.0

    @cached_property
    def forest(self) -> Forest:
        return self.trees.forest(self.first_output)


@dataclass(frozen=True, eq=False)
class Ensemble:
    """`values` has the (output, row) predictions: in a held-out row, those of the model that did not see it."""

    design: Design
    tables: list[Floats]
    bags: Sequence[Bag]
    values: Floats

    def predictor(self, bags: Sequence[Bag] = ()) -> Predictor:
        bags, design = bags or self.bags, self.design
        shares = np.array([bag.weight for bag in bags]) / sum(bag.weight for bag in bags)
        coefficients = np.average([bag.start.coefficients for bag in bags], 0, shares)
        parts = np.split(coefficients, np.cumsum([table.shape[1] for table in self.tables]))
        effects = [table @ part for table, part in zip(self.tables, parts, strict=False)]
        for index, place in enumerate(design.wide if bags[0].start.effects else []):
            effects[place] = np.average([bag.start.effects[index] for bag in bags], 0, shares)
        intercepts = np.average([bag.start.intercepts for bag in bags], 0, shares)
        forest = joined(
            [replace(bag.forest, leaves=share * bag.forest.leaves) for bag, share in zip(bags, shares, strict=True)]
        )
        last_bins = np.array([len(knots) if len(knots) else 1 for knots in design.knots], int)
        forest.splits[:, 2] = np.minimum(forest.splits[:, 2], last_bins[forest.splits[:, 1]])
        return Predictor(design.parents, design.indicators, design.knots, tuple(effects), intercepts, forest)


def _ensemble(
    design: Design,
    scale: Scale,
    folds: Bags,
    fit_start: Callable[[Floats, list[Ints], list[int], Ints], Start],
    fit_trees: Callable[[tuple[Ints, Ints], tuple[Floats, Floats]], tuple[Trees, int]],
    needs_all: bool = False,
) -> Ensemble:
    tables, terms = design.terms(scale)
    codes, sizes = [design.each[place].codes for place in design.wide], [design.sizes[place] for place in design.wide]

    def bag(split: tuple[Ints, Ints]) -> tuple[Bag, Ints, Floats]:
        train, held = split
        train = train if codes else train[some_rows(len(train), _MOST_ROWS)]
        start = fit_start(terms[train], [own[train] for own in codes], sizes, train)
        values = np.hstack([start.fitted, start(terms[held], [own[held] for own in codes])])
        rows, some = np.r_[train, held], some_rows(len(train), _MOST_ROWS)
        if len(train) < _FEWEST_FOR_TREES or not len(held) or not design.parents:
            return Bag(start, Trees()), rows, values
        trees, first = fit_trees((train[some], held), (values[:, some], values[:, len(train) :]))
        values[first:, len(train) :] += trees(design.bins[held])
        if folds.bags == 1 and needs_all:  # else other bags give the training rows' values
            is_whole = len(some) == len(train) and trees.rounds
            values[first:, : len(train)] += trees.fitted if is_whole else trees(design.bins[train])
        return Bag(start, trees, first), rows, values

    found = parallel_map(bag, folds.splits)
    values = np.repeat(found[0][0].start.intercepts[:, None], len(terms), axis=1)
    values[:, found[0][1]] = found[0][2]
    for (_, rows, own), (_, held) in zip(found, folds.splits, strict=True):
        values[:, held] = own[:, len(rows) - len(held) :]
    return Ensemble(design, tables, [own for own, *_ in found], values)


def _shape(rows: int) -> dict[str, Any]:
    """Small tables take small trees."""
    leaves = int(np.clip(round(rows**0.5 / 3), 4, 31))
    return {
        "num_leaves": leaves,
        "min_data_in_leaf": 10,
        "feature_fraction": 0.7,
        "lambda_l2": 3.0,
        "min_data_per_group": 20,
    }


def fit_location(design: Design, scale: Scale, values: Floats, folds: Bags, schedule: Schedule) -> Ensemble:
    weights = design.sample.weights / design.sample.weights.mean()

    def fit_trees(rows: tuple[Ints, Ints], starts: tuple[Floats, Floats]) -> tuple[Trees, int]:
        cap = robust_sd(np.abs(values[rows[0]] - starts[0][0]), values[rows[0]].std() or 1.0)
        residuals = np.zeros(len(values))  # LightGBM holds its labels in single precision
        for own, start in zip(rows, starts, strict=True):
            residuals[own] = values[own] - start[0]
        options = _shape(len(rows[0])) | {"objective": "huber", "alpha": _HUBER * cap, "metric": "l1"}
        return grow(design, rows, residuals, (0 * starts[0], 0 * starts[1]), options, schedule), 0

    def fit_start(terms: Floats, codes: list[Ints], sizes: list[int], rows: Ints) -> Start:
        return number_start(terms, codes, sizes, values[rows], weights[rows])

    return _ensemble(design, scale, folds, fit_start, fit_trees, needs_all=True)


def fit_logits(design: Design, labels: Ints, count: int, folds: Bags, schedule: Schedule) -> Ensemble:
    """A linear start can mislead trees where effects are far from additive, so a careful fit blends in trees alone."""
    weights = design.sample.weights / design.sample.weights.mean()

    def fit_start(terms: Floats, codes: list[Ints], sizes: list[int], rows: Ints) -> Start:
        return label_start(terms, codes, sizes, labels[rows], count, weights[rows])

    def fit_trees(rows: tuple[Ints, Ints], starts: tuple[Floats, Floats]) -> tuple[Trees, int]:
        first = int(count == 2)
        aim = {"objective": "binary"} if first else {"objective": "multiclass", "num_class": count}
        options = _shape(len(rows[0])) | aim | {"max_delta_step": 5.0, "lambda_l2": 1.0, "min_sum_hessian_in_leaf": 0.5}
        return grow(design, rows, labels, (starts[0][first:], starts[1][first:]), options, schedule), first

    def no_start(terms: Floats, codes: list[Ints], sizes: list[int], rows: Ints) -> Start:
        logits = np.log(np.bincount(labels[rows], weights[rows], count) + 0.5)
        effects: list[Floats] = [np.zeros((size + 1, count)) for size in sizes]
        fitted = np.tile(logits - logits[0], (len(rows), 1)).T
        return Start(logits - logits[0], np.zeros((terms.shape[1], count)), effects, fitted)

    started = _ensemble(design, "scores", folds, fit_start, fit_trees)
    if not schedule.is_careful:
        return started
    alone, rows = _ensemble(design, "scores", folds, no_start, fit_trees), folds.held_out
    logs = np.log(_BLENDS * (1 - _BLENDS))
    for place, share in enumerate(_BLENDS.tolist()):
        logits = share * started.values[:, rows] + (1 - share) * alone.values[:, rows]
        logs[place] += weights[rows] @ (logits[labels[rows], np.arange(len(rows))] - log_totals(logits))
    share = float(np.average(_BLENDS, weights=np.exp(logs - logs.max())))  # its posterior mean
    bags = [replace(bag, weight=own) for part, own in ((started, share), (alone, 1 - share)) for bag in part.bags]
    return replace(started, bags=bags, values=share * started.values + (1 - share) * alone.values)


def fit_log_spread(design: Design, distances: Floats, folds: Bags, schedule: Schedule) -> Ensemble:
    """The log of the mean absolute residual, by small trees alone."""
    (train, held), level = folds.splits[0], np.log(distances[folds.of_row >= 0].mean())
    train, trees = train[some_rows(len(train), _MOST_ROWS)], Trees()
    if len(train) >= 2 * _FEWEST_FOR_TREES and len(held) and design.parents:
        options = _shape(len(train) // 8) | {"objective": "gamma", "min_data_in_leaf": 30, "max_delta_step": 2.0}
        zeros = np.zeros((1, len(train))), np.zeros((1, len(held)))
        trees = grow(design, (train, held), distances / np.exp(level), zeros, options, schedule)
    counts = [len(knots) + size + 1 for knots, size in zip(design.knots, design.sizes, strict=True)]
    tables: list[Floats] = [np.empty((count, 0)) for count in counts]
    start = Start(np.array([level]), np.empty((0, 1)), [], np.empty((1, 0)))
    return Ensemble(design, tables, [Bag(start, trees)], level + np.zeros((1, len(distances))) + trees(design.bins))


def stacked(predictors: Sequence[Predictor]) -> Predictor:
    """One predictor with the outputs of several that have the same parents."""
    firsts = np.cumsum([0, *(len(own.intercepts) for own in predictors)])
    forests = [
        replace(own.forest, outputs=own.forest.outputs + first) for own, first in zip(predictors, firsts, strict=False)
    ]
    effects = tuple(map(np.hstack, zip(*(own.effects for own in predictors), strict=True)))
    intercepts = np.concatenate([own.intercepts for own in predictors])
    return replace(predictors[0], effects=effects, intercepts=intercepts, forest=joined(forests))
