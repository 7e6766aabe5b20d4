"""Integration over several columns, by draws from the core's exact conditional that the other factors weight."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from densitas.core.dice import Dice
from densitas.models.explained.factor import Explained, Rows, Weight
from densitas.models.layered.layers import Known, Layers, is_given, needed, pending
from densitas.numerics.arrays import Bools, Floats, Ints, log_sum
from densitas.numerics.threads import chunks, parallel_map
from densitas.table.evidence import Evidence

CHUNK_DRAWS = 16_384
_BROKEN = -4.0  # a log-weight below that of any near-rule's exceptions
_MOST_FIXED = 4096  # draws for one row that come from a Latin hypercube


@dataclass(frozen=True)
class Effort:
    """A row gets `least` draws, or up to `most` if their mean weight has a relative error above `error`."""

    least: int
    most: int
    error: float


@dataclass(frozen=True, eq=False)
class Draws:
    """Equally many completions of each of `rows`, with the (factor, draw) logs of the factors that were pending."""

    rows: Ints
    matrix: Floats
    logs: Floats

    @property
    def log_weights(self) -> Floats:
        """(row, draw)"""
        return self.logs.sum(0).reshape(len(self.rows), -1)

    @property
    def log_means(self) -> Floats:
        return log_sum(self.log_weights, axis=1) - np.log(len(self.matrix) / len(self.rows))

    @property
    def have_missed(self) -> Bools:
        """The rows in which every draw breaks the same rule. Their weights are equal, but say nothing."""
        logs = self.logs.reshape(len(self.logs), len(self.rows), -1)
        return np.asarray(((logs.max(2) == logs.min(2)) & (logs[:, :, 0] < _BROKEN)).any(0))

    def take(self, is_kept: Bools) -> "Draws":
        each = is_kept.repeat(len(self.matrix) // len(self.rows))
        return self if is_kept.all() else Draws(self.rows[is_kept], self.matrix[each], self.logs[:, each])


def throw(
    layers: Layers, known: Known, dice: Dice, wanted: Bools | None = None, each: int = 0
) -> tuple[Floats, Floats]:
    """A completion for each of `dice`, as far as the factors and the `wanted` columns need one, and its logs.

    `each` is how many draws a row gets in all, if not just these.
    """
    evidence, waiting = known.evidence, pending(layers, known.rows(layers), known.evidence)
    is_needed = needed(layers, known.rows(layers), waiting, wanted)
    rows = Rows(layers.schema, known.values.T.take(dice.rows, axis=1).T, dice.rows)
    if len(own := np.flatnonzero(is_needed[:, layers.core_columns].any(1)[dice.rows])):
        _draw_core(layers, known.for_drawing, dice.part(0).take(own), rows.matrix, own)
    logs = np.zeros((len(waiting), len(dice)))
    # The usual rate for a kernel's width: the error that it adds stays below that of the draws themselves.
    widening = 0.5 * (each or len(dice) / len(known)) ** -0.3
    for k, factor in enumerate(layers.factors):
        is_drawn = is_needed[:, factor.column] if isinstance(factor, Explained) else False
        if not len(own := np.flatnonzero((waiting[k] | is_drawn)[dice.rows])):
            continue
        if isinstance(factor, Weight):
            logs[k, own] = factor.log_weight(rows.take(own))
        elif isinstance(factor, Explained):
            j, owners = factor.column, dice.rows[own]
            laws, limits = factor.given(rows.take(own)), evidence.select([j])
            if (is_point := waiting[k] & is_given(evidence, j) & ~np.isnan(known.values[:, j])).any():
                laws = laws.widened(owners, is_point[owners], widening)
            if len(part := np.flatnonzero(waiting[k, owners])):
                logs[k, own[part]] = (laws if len(part) == len(own) else laws.take(part)).log_prob(limits, owners[part])
            if len(part := np.flatnonzero(is_needed[owners, j])):
                thrown = dice.part(k + 1).take(own[part])
                rows.matrix[own[part], j] = (laws if len(part) == len(own) else laws.take(part)).draw(limits, thrown)
    return rows.matrix, logs


def _draw_core(layers: Layers, evidence: Evidence, dice: Dice, matrix: Floats, places: Ints) -> None:
    rows, dice = dice.compact()
    draws = layers.core.draw_many(evidence.take(rows).select(layers.core_columns), dice)
    for drawn, j in zip(draws.T, layers.core_columns, strict=True):
        if len(free := np.flatnonzero(np.isnan(matrix[:, j][places]))):
            column = layers.schema.numbers.get(j)
            matrix[:, j][places[free]] = column.settle(drawn[free]) if column else drawn[free]


def many_draws(
    layers: Layers, known: Known, count: int, seed: int, wanted: Bools | None = None
) -> tuple[Floats, Floats]:
    """`throw` for one row, on every core."""

    def part(draws: slice) -> tuple[Floats, Floats]:
        dice = Dice.random(1, draws.stop - draws.start, np.random.default_rng([seed, draws.start]))
        return throw(layers, known, dice, wanted, count)

    matrices, logs = zip(*parallel_map(part, chunks(count, CHUNK_DRAWS)), strict=True)
    return np.concatenate([matrix.T for matrix in matrices], axis=1).T, np.concatenate(logs, axis=1)


def enough_draws(
    layers: Layers, known: Known, effort: Effort, wanted: Bools | None = None, rng: np.random.Generator | None = None
) -> Iterator[Draws]:
    """Every row's draws, once. Without `rng`, they depend on nothing but the row."""
    counts = np.full(len(known), effort.least)

    def thrown(rows: Ints) -> Draws:
        count, part = int(counts[rows[0]]), known.take(rows)
        own = None if wanted is None else np.broadcast_to(wanted, known.values.shape)[rows]
        if count > _MOST_FIXED:
            return Draws(rows, *many_draws(layers, part, count, int(rng.integers(2**63)) if rng else count, own))
        dice = Dice.random(len(rows), count, rng) if rng else Dice.fixed(len(rows), count, 0)
        return Draws(rows, *throw(layers, part, dice, own))

    while counts.any():
        count = int(counts[counts > 0].min())
        rows = np.flatnonzero(counts == count)
        groups = [rows[part] for part in chunks(len(rows), 1 if count > _MOST_FIXED else CHUNK_DRAWS // count)]
        for window in chunks(len(groups), 16):  # which bounds the memory
            for draws in map(thrown, groups[window]) if rng else parallel_map(thrown, groups[window]):
                wanted_count = _relative_variances(draws.log_weights) / effort.error**2
                wanted_count[draws.have_missed] = 8 * count
                is_done = (wanted_count <= 1.5 * count) | (count >= effort.most)
                steps = np.ceil(np.log2(np.maximum(wanted_count / count, 1)))
                counts[draws.rows] = np.where(is_done, 0, np.minimum(count * 2**steps, effort.most))
                if is_done.any():
                    yield draws.take(is_done)


def _relative_variances(log_weights: Floats) -> Floats:
    top = log_weights.max(1, keepdims=True)
    weights = np.exp(log_weights - np.nan_to_num(top, neginf=0.0))
    return np.where(np.isfinite(top[:, 0]), weights.var(1) / np.maximum(weights.mean(1), 1e-100) ** 2, 1e9)
