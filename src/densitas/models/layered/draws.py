"""Integration over several columns, by draws from the core's exact conditional that the other factors weight."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from densitas.core.dice import Dice
from densitas.models.layered.focus import Proposal
from densitas.models.layered.throwing import Thrower
from densitas.numerics.arrays import Bools, Floats, Ints, log_sum
from densitas.numerics.threads import chunks, parallel_map

CHUNK_DRAWS = 16_384
_MOST_AT_ONCE, _MOST_VALUES = 65_536, 1_500_000  # for many rows: fewer, longer calls leave threads less to queue for
_BROKEN = -4.0  # a log-weight below that of any near-rule's exceptions
_PILOT = 2**16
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
    def each(self) -> int:
        return len(self.matrix) // len(self.rows)

    @cached_property
    def log_weights(self) -> Floats:
        """(row, draw)"""
        return self.logs.sum(0).reshape(len(self.rows), -1)

    @cached_property
    def log_means(self) -> Floats:
        return log_sum(self.log_weights, axis=1) - np.log(self.each)

    @property
    def have_missed(self) -> Bools:
        """The rows in which every draw breaks the same rule. Their weights are equal, but say nothing."""
        logs = self.logs.reshape(len(self.logs), len(self.rows), self.each)
        factors, rows = np.nonzero(logs[:, :, 0] < _BROKEN)
        is_even = logs[factors, rows].max(1) == logs[factors, rows].min(1)
        return np.bincount(rows[is_even], minlength=len(self.rows)) > 0

    def take(self, is_kept: Bools) -> Draws:
        if is_kept.all():
            return self
        shape, size = (len(self.rows), self.each), int(is_kept.sum()) * self.each
        values, logs = (
            x.reshape(len(x), *shape).compress(is_kept, 1).reshape(len(x), size) for x in (self.matrix.T, self.logs)
        )
        return Draws(self.rows[is_kept], values.T, logs)


def many_draws(proposal: Proposal, count: int, seed: int) -> tuple[Floats, Floats]:
    """For one row, on every core."""

    def part(draws: slice) -> tuple[Floats, Floats]:
        return proposal.draws(draws.stop - draws.start, np.random.default_rng([seed, draws.start]), count)

    matrices, logs = zip(*parallel_map(part, chunks(count, CHUNK_DRAWS)), strict=True)
    return np.concatenate([matrix.T for matrix in matrices], axis=1).T, np.concatenate(logs, axis=1)


def enough_draws(
    thrower: Thrower, effort: Effort, counts: Ints | None = None, rng: np.random.Generator | None = None
) -> Iterator[Draws]:
    """Every row's draws, once. Without `rng`, they depend on nothing but the row.

    `counts` is how many each row starts with, if not the effort's least. A row with 0 gets none.
    """
    layers, known = thrower.layers, thrower.known
    at_once = min(_MOST_AT_ONCE, _MOST_VALUES // len(layers.schema))
    counts = np.full(len(known), effort.least) if counts is None else counts.copy()

    def thrown(rows: Ints) -> Draws:
        if (count := int(counts[rows[0]])) > _MOST_FIXED:
            wanted = None if thrower.wanted is None else np.broadcast_to(thrower.wanted, known.values.shape)[rows]
            proposal = Proposal(layers, known.take(rows), wanted)
            if count > _PILOT:
                matrix, logs = many_draws(proposal, _PILOT, 0)
                proposal = proposal.focused(matrix, logs.sum(0))
            return Draws(rows, *many_draws(proposal, count, int(rng.integers(2**63)) if rng else count))
        dice = Dice.random(len(rows), count, rng) if rng else Dice.fixed(len(rows), count, 0)
        return Draws(rows, *thrower(replace(dice, rows=rows.repeat(count)), count))

    while counts.any():
        count = int(counts[counts > 0].min())
        rows = np.flatnonzero(counts == count)
        groups = [rows[part] for part in chunks(len(rows), 1 if count > _MOST_FIXED else max(at_once // count, 1))]
        for window in chunks(len(groups), 4):  # which bounds the memory
            for draws in map(thrown, groups[window]) if rng else parallel_map(thrown, groups[window]):
                wanted_count = _relative_variances(draws.log_weights) / effort.error**2
                wanted_count[draws.have_missed] = min(8 * count, CHUNK_DRAWS)
                is_done = (wanted_count <= 1.2 * count) | (count >= effort.most)
                steps = np.ceil(np.log2(np.maximum(wanted_count / count, 1)))
                # Past the pilot, draws may be focused, and then far fewer will do.
                most = min(effort.most, 2 * _PILOT) if count <= _PILOT else effort.most
                counts[draws.rows] = np.where(is_done, 0, np.minimum(count * 2**steps, most))
                if is_done.any():
                    yield draws.take(is_done)


def _relative_variances(log_weights: Floats) -> Floats:
    top = log_weights.max(1, keepdims=True)
    weights = np.exp(log_weights - np.nan_to_num(top, neginf=0.0))
    return np.where(np.isfinite(top[:, 0]), weights.var(1) / np.maximum(weights.mean(1), 1e-100) ** 2, 1e9)
