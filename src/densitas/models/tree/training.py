"""Learning a latent tree: Chow and Liu's structure, then stepwise EM with smoothing and early stopping."""

import math
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree

from densitas.core.law import Law
from densitas.core.refining import Gathered, Refiner
from densitas.core.stack import Stack
from densitas.models.tree.bins import BinnedRows, Binning
from densitas.models.tree.law import HiddenTree
from densitas.models.tree.steps import Tables, TreeStructure, sweep, update_parameters
from densitas.numerics.arrays import Floats, Ints
from densitas.numerics.clock import out_of_time
from densitas.numerics.threads import chunks, parallel_map

_TILE = 64
_BATCH = 256
_RATE = 0.7  # a high rate keeps the states moving, which finds better optima and regularises
_COOLING = 3  # last epochs, in which the rate falls until all rows count alike
_MOST_EPOCHS = 16
_EPOCH_ROWS = 20_000
_VALIDATION_SHARE = 0.125
_LEAST_GAIN = 0.002  # of all that has been gained over independent columns
_REACH = 0.6  # how much a column counts in the first states of the next node along


class TreeFit(NamedTuple):
    """Node i emits the column `order[i]`."""

    order: Ints
    layout: TreeStructure
    tables: Tables

    @property
    def law(self) -> HiddenTree:
        transitions = _normalised(self.tables.transitions.astype(float))
        tables = np.split(self.tables.emissions * self.layout.shares, self.layout.starts[1:], axis=1)[:-1]
        return HiddenTree(tuple(self.order.tolist()), self.layout.parents, transitions, tuple(map(_normalised, tables)))

    def expected_counts(self, codes: Ints, weights: Floats) -> Gathered:
        def of(rows: slice) -> Gathered:
            tiles, padding = -(-len(weights[rows]) // _TILE), -len(weights[rows]) % _TILE
            own = np.pad(_renumbered(codes[rows], self.order, self.layout.starts), ((0, padding), (0, 0)))
            own = np.ascontiguousarray(own.reshape(1, tiles, _TILE, -1).swapaxes(2, 3))
            tables = Tables._make(table.copy() for table in self.tables)
            score = sweep(own, np.pad(weights[rows], (0, padding)).reshape(1, tiles, _TILE), 1.0, self.layout, tables)
            return Gathered(score, (tables.pairs.astype(float), tables.emitted.astype(float)))

        # Longer runs would lose small counts to single precision.
        return reduce(Gathered.merge, parallel_map(of, chunks(len(codes), _EPOCH_ROWS)))

    def updated(self, gathered: Gathered) -> TreeFit:
        return self._replace(tables=_tables(self.layout, *gathered.parts))


@dataclass(frozen=True, eq=False)
class TreeRefiner(Refiner):
    """An average of trees over the same bins."""

    binning: Binning
    trees: tuple[TreeFit, ...]

    @property
    def law(self) -> Law:
        return self.binning.law(Stack.average([tree.law for tree in self.trees]))

    def gather(self, matrix: Floats, weights: Floats) -> Gathered:
        codes = self.binning.codes(matrix)
        parts = tuple(tree.expected_counts(codes, weights) for tree in self.trees)
        return Gathered(sum(part.log_likelihood for part in parts) / len(parts), parts)

    def updated(self, gathered: Gathered) -> Refiner:
        return replace(self, trees=tuple(map(TreeFit.updated, self.trees, gathered.parts, strict=True)))


def fit_tree(rows: BinnedRows, information: Floats, states: int, rng: np.random.Generator) -> TreeFit:
    order, parents = _structure(information)
    starts = np.cumsum([0, *(len(rows.shares[j]) for j in order)])
    shares = np.concatenate([*(rows.shares[j] for j in order), [1.0]])
    # Smoothing leaks a little at every edge, so a large tree takes less of it.
    layout = TreeStructure(
        parents, starts, shares, np.array(rows.ordered)[order], float(np.clip(50 / len(order), 0.5, 4))
    )
    # A row that stands for many is split, or it would throw every batch that it falls in.
    copies = np.ceil(rows.weights / (2 * rows.weights.mean())).astype(int)
    shuffled = rng.permutation(np.repeat(np.arange(len(copies)), copies))
    codes, weights = _renumbered(rows.codes, order, starts)[shuffled], (rows.weights / copies)[shuffled]
    trainer = _Trainer(codes, weights, layout, states, rng)
    trainer.train()
    return TreeFit(order, layout, trainer.tables)


def _renumbered(codes: Ints, order: Ints, starts: Ints) -> Ints:
    return np.where(codes[:, order] < 0, starts[-1], codes[:, order] + starts[:-1]).astype(np.int32)


def _tables(layout: TreeStructure, pairs: Floats, emitted: Floats) -> Tables:
    pairs, emitted = pairs.astype(np.float32), emitted.astype(np.float32)
    tables = Tables(pairs, emitted, np.empty_like(pairs), np.ones_like(emitted))
    update_parameters(layout, tables)
    return tables


def _normalised(table: Floats) -> Floats:
    return table / table.sum(-1, keepdims=True)


def _structure(information: Floats) -> tuple[Ints, Ints]:
    """The columns from the root down, and each one's parent among them, in the tree of most information."""
    links = minimum_spanning_tree(np.triu(information.max() + 1 - information.round(5), 1))
    order, parents = breadth_first_order(links, 0, directed=False)
    return order, np.concatenate([[0], np.argsort(order)[parents[order[1:]]]]).astype(np.int64)


class _Trainer:
    """Rows come shuffled. The first few decide when to stop, and join the rest for the cooling."""

    def __init__(
        self, codes: Ints, weights: Floats, layout: TreeStructure, states: int, rng: np.random.Generator
    ) -> None:
        self._codes, self._weights, self._layout, self._rng = codes, weights, layout, rng
        self._held = min(int(_VALIDATION_SHARE * len(codes)), _EPOCH_ROWS // 8)
        self.tables = _tables(layout, *self._first_counts(states))

    def train(self) -> None:
        everything, best, patience = np.arange(len(self._codes)), -math.inf, 2
        for _ in range(_MOST_EPOCHS):
            self._epoch(self._rng.permutation(everything[self._held :])[:_EPOCH_ROWS], _RATE)
            score = self._epoch(everything[: self._held], 0.0) if self._held else 0.0
            patience = 2 if score > best + _LEAST_GAIN * abs(score) else patience - 1
            best = max(best, score)
            if not patience or out_of_time():
                break
        for epoch in range(1, _COOLING if not out_of_time() else 1):
            self._epoch(self._rng.permutation(everything)[:_EPOCH_ROWS], _RATE * 0.35**epoch)
        self._epoch(self._rng.permutation(everything)[: _EPOCH_ROWS if out_of_time() else None], 1e-9)

    def _epoch(self, rows: Ints, rate: float) -> float:
        batches = int(np.clip(len(rows) // _BATCH, 1, 100)) if rate else 1
        tiles = -(-len(rows) // (_TILE * batches))
        padded = np.resize(rows, batches * tiles * _TILE)
        weights = self._weights[padded] / np.bincount(padded)[padded]
        weights *= batches * self._weights.sum() / weights.sum()  # each batch speaks for all rows
        codes = np.ascontiguousarray(self._codes[padded].reshape(batches, tiles, _TILE, -1).swapaxes(2, 3))
        rate = rate and max(rate, 1 / batches)
        return sweep(codes, weights.reshape(batches, tiles, _TILE), rate, self._layout, self.tables)

    def _first_counts(self, states: int) -> tuple[Floats, Floats]:
        """Each state starts as one row. At each node, a row takes the state that it resembles around that node."""
        parents, starts, shares, ordered, _ = self._layout
        some = slice(self._held, self._held + max(1024, 30 * states))
        codes, weights = self._codes[some], self._weights[some] * (self._weights.sum() / self._weights[some].sum())
        prototypes = np.resize(codes, (states, len(parents)))
        ranks = (shares.cumsum() - shares / 2).astype(np.float32)
        distances = np.empty((len(parents), len(codes), states), np.float32)
        for node, (own, other) in enumerate(zip(codes.T[:, :, None], prototypes.T, strict=True)):
            apart = 3 * np.abs(ranks[own] - ranks[other]) if ordered[node] else (own != other) * np.float32(1.5)
            distances[node] = np.where((own == starts[-1]) | (other == starts[-1]), np.float32(1), apart)
        for node in range(len(parents) - 1, 0, -1):
            distances[parents[node]] += _REACH * distances[node]
        for node in range(1, len(parents)):
            distances[node] += _REACH * (distances[parents[node]] - _REACH * distances[node])
        distances += 0.01 * self._rng.random(distances.shape[1:], np.float32)
        state = distances.argmin(2)
        above = state[parents] * (np.arange(len(parents)) > 0)[:, None]
        cells = (np.arange(len(parents))[:, None] * states + above) * states + state
        spread = np.tile(weights, len(parents))
        pairs = np.bincount(cells.ravel(), spread, len(parents) * states**2).reshape(-1, states, states)
        emitted = np.bincount((state * len(shares) + codes.T).ravel(), spread, states * len(shares)).reshape(states, -1)
        softening = 0.1 * weights.sum() / states
        return 0.9 * pairs + softening / states, 0.9 * emitted + softening * shares
