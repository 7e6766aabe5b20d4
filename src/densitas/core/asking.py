"""Putting a question to many values of a table, each given the rest of its row: in chunks, on every core."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from densitas.core.applicability import implied_limits, with_limits, within
from densitas.core.conditionals import Question, check_possible, given_by
from densitas.core.law import Law, wanted_columns
from densitas.numerics.arrays import Bools, Floats, Ints
from densitas.numerics.threads import parallel_map, serial_blas
from densitas.progress import progress_bar
from densitas.table.columns import Column, Labels
from densitas.table.schema import Schema

if TYPE_CHECKING:
    from densitas.core.grids import Grids

_CHUNK_ROWS, _ESTIMATED_ROWS = 4096, 1500
_TABLE_VALUES = 600_000
_FINENESS = 1, 4
_CHUNK_VALUES = 2_000_000


@dataclass(frozen=True, eq=False)
class Asker:
    """With `grids`, answers come from tables wherever those serve."""

    law: Law
    schema: Schema
    grids: Grids | None = None

    def missing(self, matrix: Floats, columns: Sequence[int], question: Question, size: int = 1) -> Floats:
        """`answers` for the missing values of `columns` that may apply."""
        is_wanted = np.isnan(matrix[:, columns])
        for place, j in enumerate(columns):
            is_wanted[:, place] &= ~self.schema.is_inapplicable(j, matrix)
        return self.answers(matrix, columns, is_wanted, question, size)

    def known(self, matrix: Floats, columns: Sequence[int], question: Question, size: int = 1) -> Floats:
        """`answers` for the values that `columns` hold."""
        return self.answers(matrix, columns, ~np.isnan(matrix[:, columns]), question, size)

    def answers(
        self, matrix: Floats, columns: Sequence[int], is_wanted: Bools, question: Question, size: int = 1
    ) -> Floats:
        """The (row, one of `columns`, `size`) answers about the wanted values, and NaN elsewhere."""
        found = np.full((*is_wanted.shape, size), np.nan)

        def by_profile(task: tuple[int, Ints]) -> None:
            place, rows = task
            found[rows, place] = self._by_profile(matrix, rows, columns[place], question).reshape(len(rows), size)

        with serial_blas:
            if self.grids:
                self._by_tables(
                    self.grids, matrix, columns, is_wanted & self._is_plain(matrix)[:, None], question, found
                )
            tasks = []
            for place in wanted_columns(is_left := is_wanted & np.isnan(found).any(2)):
                step = self._chunk_rows(self.schema.columns[columns[place]])
                tasks += [(place, rows) for rows in _split(np.flatnonzero(is_left[:, place]), step)]
            _each(by_profile, sorted(tasks, key=lambda task: -len(task[1])))
        return found

    def _by_tables(
        self, grids: Grids, matrix: Floats, columns: Sequence[int], is_open: Bools, question: Question, found: Floats
    ) -> None:
        """Fill in what tables answer: on coarse bins, and then on finer ones while a value `is_open` to that."""

        @np.errstate(all="ignore")  # whatever goes wrong leaves NaN, and is asked again
        def answer(fineness: int, is_tried: Bools, rows: Ints) -> None:
            places = wanted_columns(is_tried[rows])
            wanted = {columns[place]: np.flatnonzero(is_tried[rows, place]) for place in places}
            if not (tables := self.law.tabulate(self.schema.conditions(matrix[rows]), wanted)):
                is_open[rows] = False
                return
            for place, (j, own) in zip(places, wanted.items(), strict=True):
                given = grids.given(tables, j, fineness)
                answers = question(given, matrix[rows[own], j]).reshape(len(own), -1)
                is_served = np.isfinite(given.log_total)
                found[rows[own], place] = np.where(is_served[:, None], answers, np.nan)
                is_open[rows[own], place] = is_served & np.isnan(answers).any(1)

        is_alone = np.isnan(matrix).sum(1)[:, None] == np.isnan(matrix[:, columns])  # no other value is missing
        is_tight, places = np.zeros(is_open.shape, bool), wanted_columns(is_open & is_alone)
        is_tight[:, places] = is_alone[:, places] & grids.are_tight([columns[place] for place in places])
        for fineness in _FINENESS:
            if places := wanted_columns(is_tried := is_open & ~(is_tight & (fineness == 1))):
                widest = max(6 * len(self.schema), *(len(grids.of(columns[place], fineness).nodes) for place in places))
                parts = _split(np.flatnonzero(is_tried.any(1)), min(_ESTIMATED_ROWS, _TABLE_VALUES // widest))
                _each(partial(answer, fineness, is_tried), parts)

    def _is_plain(self, matrix: Floats) -> Bools:
        """What is asked of a column says something of those that decide whether it applies, unless they are known."""
        deciding = [source for j in self.schema.applicability for source in self.schema.deciding(j)]
        return np.asarray(~np.isnan((self.schema.unsurprising(matrix) if deciding else matrix)[:, deciding]).any(1))

    def _by_profile(self, matrix: Floats, rows: Ints, j: int, question: Question) -> Floats:
        limits = implied_limits(self.schema, some := matrix[rows], j)
        profile = self.law.conditional(with_limits(self.schema.conditions(some), limits), j)
        given = given_by(within(profile, limits.select([j])), self.schema.columns[j], len(rows))
        check_possible(given.log_total, rows)
        return question(given, some[:, j])

    def _chunk_rows(self, column: Column) -> int:
        labels = len(column.labels) if isinstance(column, Labels) else 1
        return min(_ESTIMATED_ROWS if self.law.is_estimated else _CHUNK_ROWS, _CHUNK_VALUES // labels)


def _split(rows: Ints, most: int) -> list[Ints]:
    """Into an even number of equal parts, unless one will do, so that no core waits for the last."""
    parts = -(-len(rows) // max(most, 1))
    return np.array_split(rows, min(parts + parts % 2 * (parts > 1), len(rows))) if parts else []


def _each[Item](work: Callable[[Item], None], tasks: Sequence[Item]) -> None:
    with progress_bar("Answering", len(tasks)) as tick:

        def do(task: Item) -> None:
            work(task)
            tick()

        parallel_map(do, tasks)
