"""A tree of hidden states, one behind each label column."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from densitas.core.dice import Dice
from densitas.core.labels import draw_labels, label_profile
from densitas.core.law import ManyDraws, Profile
from densitas.core.validation import (
    Sizes,
    check_cover,
    check_indices,
    check_probabilities,
)
from densitas.models.tree.messages import collect, descend, draw_states
from densitas.numerics.arrays import Floats, Ints, quiet_log
from densitas.numerics.caching import cached_property
from densitas.numerics.threads import chunks, parallel_map, serial_blas
from densitas.table.evidence import Evidence

_WORK_CELLS = 100_000  # states of all nodes in a chunk of rows: about what the cache holds


@dataclass(frozen=True, eq=False)
class HiddenTree(ManyDraws):
    """Node i emits column `columns[i]` with the (state, label) probabilities `tables[i]`.

    Parents come before their children. `transitions` is (node, parent's state, state).
    The root's own law is its first row.
    """

    columns: tuple[int, ...]
    parents: Ints
    transitions: Floats
    tables: tuple[Floats, ...]

    def log_prob(self, evidence: Evidence) -> Floats:
        return self._in_chunks(evidence, lambda log_probs, *_: log_probs)

    def profile(self, evidence: Evidence, column: int) -> Profile:
        path = [self.columns.index(column)]
        while path[0]:
            path.insert(0, int(self.parents[path[0]]))

        def posterior(log_probs: Floats, beliefs: Floats, messages: Floats) -> Floats:
            beliefs[0] *= self.transitions[0, 0, :, None] / messages[0, 0]
            work = np.empty(beliefs.shape[1:])
            for node in path[1:]:
                descend(node, self.parents[node], self.transitions, beliefs, messages, work)
                beliefs[node] *= work
            return quiet_log(beliefs[path[-1]]) + log_probs

        return label_profile(
            self._in_chunks(evidence.with_column(column, np.nan, np.nan), posterior), self.tables[path[-1]]
        )

    def draw_many(self, evidence: Evidence, dice: Dice) -> Floats:
        is_wanted = np.isnan(evidence.lower[:, self.columns])
        for node in range(len(self.columns) - 1, 0, -1):  # a state is drawn only on the way to an unknown label
            is_wanted[:, self.parents[node]] |= is_wanted[:, node]
        uniforms = np.array([dice.uniform(node) for node in range(len(self.columns))])
        states = np.zeros(uniforms.shape, np.int64)
        for rows in chunks(len(evidence), self._chunk_rows):
            beliefs = self._collect(evidence.take(rows))[1]
            first, last = np.searchsorted(dice.rows, [rows.start, rows.stop])
            own = dice.rows[first:last] - rows.start
            wanted = np.ascontiguousarray(is_wanted[rows])
            draw_states(self.parents, self.transitions, beliefs, wanted, own, first, uniforms, states)
        draws = np.empty((len(dice), len(self.columns)), order="F")
        for j, table, state in zip(self.columns, self.tables, states, strict=True):
            draws[:, j] = draw_labels(table, state, evidence.select([j]), dice.part(j))
        return draws

    @property
    def _chunk_rows(self) -> int:
        return max(64, _WORK_CELLS // self.transitions[..., 0].size)

    def _in_chunks(self, evidence: Evidence, finish: Callable[[Floats, Floats, Floats], Floats]) -> Floats:
        size = self._chunk_rows
        with serial_blas:
            parts = parallel_map(lambda rows: finish(*self._collect(evidence.take(rows))), chunks(len(evidence), size))
        return np.concatenate(parts, axis=-1)

    @cached_property
    def _emissions(self) -> tuple[Floats, Ints]:
        """All tables side by side, then a column of ones for missing values; and where each table starts."""
        starts = np.cumsum([0, *(table.shape[1] for table in self.tables)])
        return np.ascontiguousarray(np.hstack([*self.tables, np.ones((self.transitions.shape[1], 1))])), starts

    def _collect(self, evidence: Evidence) -> tuple[Floats, Floats, Floats]:
        emissions, starts = self._emissions
        codes = np.fmin(evidence.lower[:, self.columns] + starts[:-1], starts[-1]).T.astype(np.int32, order="C")
        log_scale = np.zeros(len(evidence))
        for j, mask in evidence.masks.items():  # a set of labels is a code of its own, in each row
            node, size = self.columns.index(j), mask.sum(1)
            codes[node] = emissions.shape[1] + np.arange(len(evidence))
            emissions = np.ascontiguousarray(np.hstack([emissions, self.tables[node] @ mask.T / size]))
            log_scale += np.log(size)
        beliefs, messages = np.empty((2, *self.transitions.shape[:2], len(evidence)))
        log_probs = np.empty(len(evidence))
        collect(codes, self.parents, self.transitions, emissions, beliefs, messages, log_probs)
        return log_probs + log_scale, beliefs, messages

    def validate(self, sizes: Sizes) -> None:
        check_cover(self.columns, sizes)
        nodes, states = len(sizes), self.transitions.shape[1]
        check_indices(self.parents, [nodes], np.maximum(np.arange(nodes), 1))
        check_probabilities(self.transitions, nodes, states, states)
        for j, table in zip(self.columns, self.tables, strict=True):
            check_probabilities(table, states, sizes[j])
