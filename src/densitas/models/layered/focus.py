"""Draws for one event. If it is rare, half of them go to the part of the core from which it mostly comes."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from densitas.core.dice import Dice
from densitas.models.layered.layers import Known, Layers
from densitas.models.layered.throwing import Thrower
from densitas.numerics.arrays import Bools, Floats
from densitas.table.evidence import Evidence

_TAIL = 0.01  # of the weight, that the box may leave out on each side of a column
_WORTH_A_COLUMN = 0.5  # the share of draws that a column's range must at most keep
_MOST_COLUMNS = 2
_LEAST_EFFECTIVE = 0.05  # share of the draws, below which they are worth focusing


@dataclass(frozen=True, eq=False)
class Proposal:
    """`box` limits some core columns, and holds exp(`log_share`) of the core's probability given what is `known`."""

    layers: Layers
    known: Known
    wanted: Bools | None
    box: Evidence | None = None
    log_share: float = 0.0

    def draws(self, count: int, rng: np.random.Generator, each: int = 0) -> tuple[Floats, Floats]:
        """As a `Thrower` gives them. The box and the rest are two strata, whose weights join the last factor's."""
        each = each or count
        if self.box is None:
            return self._plain(Dice.random(1, count, rng), each)
        outer, inner = count // 2, count - count // 2
        matrix, logs = self._plain(Dice.random(1, outer, rng), each)
        logs[-1] += np.where(_is_within(self.box, matrix), -np.inf, np.log(count / outer))
        boxed = replace(self.known, evidence=self.known.evidence.intersect(self.box)[0])
        more, more_logs = Thrower(self.layers, boxed, self.wanted)(Dice.random(1, inner, rng), each)
        more_logs[-1] += self.log_share + np.log(count / inner)
        return np.vstack([matrix, more]), np.hstack([logs, more_logs])

    @cached_property
    def _plain(self) -> Thrower:
        return Thrower(self.layers, self.known, self.wanted)

    def focused(self, matrix: Floats, log_weights: Floats) -> Proposal:
        """With the box that some unfocused draws suggest, if one is worth it."""
        layers, evidence = self.layers, self.known.evidence
        weights = np.exp(log_weights - np.nan_to_num(log_weights.max(), neginf=0.0))
        if self.box is not None or not 0 < weights.sum() ** 2 < _LEAST_EFFECTIVE * len(weights) * (weights @ weights):
            return self
        free = [j for j in layers.core_columns if np.isnan(self.known.values[0, j]) and not np.isnan(matrix[0, j])]
        boxes = [_range_of(layers, j, matrix[:, j], weights) for j in free if not self.known.narrowed[0, j]]
        box, is_inside = Evidence.nothing(1, len(layers.schema)), np.ones(len(matrix), bool)
        for _ in range(_MOST_COLUMNS * bool(boxes)):
            shares = [_is_within(own, matrix[is_inside]).mean() for own in boxes]
            if min(shares) < _WORTH_A_COLUMN:
                box = box.intersect(boxes[int(np.argmin(shares))])[0]
                is_inside = _is_within(box, matrix)
        if box.is_blank:
            return self
        log_share = layers.core_log_prob(evidence.intersect(box)[0]) - layers.core_log_prob(evidence)
        return replace(self, box=box, log_share=float(log_share[0]))


def _range_of(layers: Layers, j: int, values: Floats, weights: Floats) -> Evidence:
    """The values of one column that hold nearly all of the weight."""
    lower, upper = np.full((2, 1, len(layers.schema)), np.nan)
    if j in layers.schema.labels:
        shares = np.bincount(values.astype(int), weights, len(layers.schema.labels[j].labels)) / weights.sum()
        return Evidence(lower, upper, None, {j: shares[None] >= min(_TAIL / len(shares) ** 0.5, shares.max())})
    order, half = np.argsort(values), layers.schema.numbers[j].resolution / 2
    ends = np.searchsorted(weights[order].cumsum()[:-1], np.array([_TAIL, 1 - _TAIL]) * weights.sum())
    # A range that reaches the last few draws goes on past them.
    lower[0, j] = -np.inf if ends[0] < _TAIL * len(values) else values[order[ends[0]]] - half
    upper[0, j] = np.inf if ends[1] > (1 - _TAIL) * len(values) else values[order[ends[1]]] + half
    return Evidence.between(lower, np.nextafter(upper, np.inf))


def _is_within(box: Evidence, matrix: Floats) -> Bools:
    limited = np.flatnonzero(~np.isnan(box.lower[0]))
    found = ((matrix[:, limited] >= box.lower[0, limited]) & (matrix[:, limited] <= box.upper[0, limited])).all(1)
    for j, mask in box.masks.items():
        found &= mask[0, matrix[:, j].astype(int)]
    return np.asarray(found)
