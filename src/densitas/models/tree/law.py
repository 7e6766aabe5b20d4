"""A tree of hidden states, one behind each label column."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from densitas.core.dice import Dice
from densitas.core.labels import fill_labels, label_masses, label_profile
from densitas.core.law import Profile, Sampled, Sampler, wanted_columns
from densitas.core.tables import Grid, Table, Tables, Wanted
from densitas.core.validation import (
    Sizes,
    check_cover,
    check_indices,
    check_probabilities,
)
from densitas.models.tree.messages import collect, distribute, draw_states
from densitas.numerics.arrays import Bools, Floats, Ints, quiet_log
from densitas.numerics.threads import chunks, parallel_map, serial_blas
from densitas.table.evidence import Evidence

_WORK_CELLS = 300_000  # states of all nodes in a chunk of rows: more spill from the cache, and fewer cost more calls


@dataclass(frozen=True, eq=False)
class HiddenTree(Sampled):
    """Node i emits column `columns[i]` with the (state, label) probabilities `tables[i]`.

    Parents come before their children. `transitions` is (node, parent's state, state).
    The root's own law is its first row.
    """

    columns: tuple[int, ...]
    parents: Ints
    transitions: Floats
    tables: tuple[Floats, ...]

    def log_prob(self, evidence: Evidence) -> Floats:
        return np.concatenate(self._in_chunks(evidence, lambda part: self._collect(part)[0]))

    def profile(self, evidence: Evidence, column: int) -> Profile:
        log_probs, (states,) = self._states(evidence.with_column(column, np.nan, np.nan), [column])
        return label_profile(quiet_log(states) + log_probs, self.tables[self.columns.index(column)])

    def tabulate(self, evidence: Evidence, wanted: Wanted) -> Tables:
        log_probs, states = self._states(evidence, list(wanted), np.float32)  # a table needs few digits
        posteriors = dict(zip(wanted, states, strict=True))

        def table(column: int, _: Grid) -> Table:
            rows, emissions = wanted[column], self.tables[self.columns.index(column)]
            masses = label_masses(posteriors[column].T, emissions, evidence.select([column]), rows)
            return Table(masses, lambda: log_probs[rows])

        return table

    def _states(self, evidence: Evidence, columns: list[int], dtype: type = np.float64) -> tuple[Floats, Floats]:
        """Each row's log-probability, and the (column, state, row) posteriors of some columns' nodes."""
        nodes, is_needed = list(map(self.columns.index, columns)), np.zeros(len(self.columns), bool)
        is_needed[nodes] = True
        for node in range(len(self.columns) - 1, 0, -1):
            is_needed[self.parents[node]] |= is_needed[node]

        def of(part: Evidence) -> tuple[Floats, Floats]:
            log_probs, beliefs, messages = self._collect(part, dtype)
            distribute(is_needed, self.parents, self._parameters[dtype][0], beliefs, messages)
            return log_probs, beliefs[nodes]

        log_probs, states = zip(*self._in_chunks(evidence, of), strict=True)
        return np.concatenate(log_probs), np.concatenate(states, axis=-1, dtype=float)

    def sampler(self, evidence: Evidence, is_wanted: Bools) -> Sampler:
        is_drawn = np.ascontiguousarray(is_wanted[:, self.columns])
        for node in range(len(self.columns) - 1, 0, -1):  # a state is drawn only on the way to a wanted label
            is_drawn[:, self.parents[node]] |= is_drawn[:, node]
        parts = self._in_chunks(evidence, lambda part: self._collect(part)[:2])

        def fill(dice: Dice, columns: Sequence[Floats]) -> None:
            (uniforms, points), states = (
                dice.uniforms(len(self.columns)),
                np.empty((len(self.columns), len(dice)), np.int32),
            )
            firsts = np.searchsorted(dice.rows, np.arange(len(parts) + 1) * self._chunk_rows).tolist()
            for index, (_, beliefs) in enumerate(parts):
                if firsts[index] < firsts[index + 1]:
                    draws = firsts[index], firsts[index + 1], index * self._chunk_rows, dice.rows, points
                    draw_states(self.parents, self.transitions, beliefs, is_drawn, *draws, uniforms, states)
            for j in wanted_columns(is_wanted):
                node = self.columns.index(j)
                fill_labels(self.tables[node], states[node], evidence, j, is_wanted[:, j], dice, columns[j])

        return Sampler(lambda: np.concatenate([log_probs for log_probs, _ in parts]), fill)

    @property
    def _chunk_rows(self) -> int:
        return max(64, _WORK_CELLS // self.transitions[..., 0].size)

    def _in_chunks[Result](self, evidence: Evidence, answer: Callable[[Evidence], Result]) -> list[Result]:
        with serial_blas:
            return parallel_map(lambda rows: answer(evidence.take(rows)), chunks(len(evidence), self._chunk_rows))

    @cached_property
    def _starts(self) -> Ints:
        return np.cumsum([0, *(table.shape[1] for table in self.tables)])

    @cached_property
    def _parameters(self) -> dict[type, tuple[Floats, Floats]]:
        """In each precision: the transitions; and all tables side by side, with a column of ones for missing values."""
        emissions = np.hstack([*self.tables, np.ones((self.transitions.shape[1], 1))])
        return {
            dtype: (np.ascontiguousarray(self.transitions, dtype), np.ascontiguousarray(emissions, dtype))
            for dtype in (np.float32, np.float64)
        }

    def _collect(self, evidence: Evidence, dtype: type = np.float64) -> tuple[Floats, Floats, Floats]:
        (transitions, emissions), starts = self._parameters[dtype], self._starts
        codes = np.fmin(evidence.lower[:, self.columns] + starts[:-1], starts[-1]).T.astype(np.int32, order="C")
        log_scale = np.zeros(len(evidence))
        for j, mask in evidence.masks.items():  # a set of labels is a code of its own, in each row
            node, size = self.columns.index(j), mask.sum(1)
            codes[node] = emissions.shape[1] + np.arange(len(evidence))
            emissions = np.ascontiguousarray(np.hstack([emissions, self.tables[node] @ mask.T / size]), dtype)
            log_scale += np.log(size)
        beliefs: Floats = np.empty((*transitions.shape[:2], len(evidence)), dtype)
        messages = np.empty_like(beliefs)
        log_probs = np.empty(len(evidence))
        collect(codes, self.parents, transitions, emissions, beliefs, messages, log_probs)
        return log_probs + log_scale, beliefs, messages

    def validate(self, sizes: Sizes) -> None:
        check_cover(self.columns, sizes)
        nodes, states = len(sizes), self.transitions.shape[1]
        check_indices(self.parents, [nodes], np.maximum(np.arange(nodes), 1))
        check_probabilities(self.transitions, nodes, states, states)
        for j, table in zip(self.columns, self.tables, strict=True):
            check_probabilities(table, states, sizes[j])
