"""Putting a question to many values of a table, each given the rest of its row: in chunks, on every core."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from densitas.core.applicability import implied_limits, with_limits, within
from densitas.core.conditionals import Given, LabelGiven, Question, check_possible, given_by
from densitas.core.law import Law
from densitas.core.tables import Grid, Table
from densitas.numerics.arrays import Bools, Floats, Ints, quiet_log
from densitas.numerics.threads import Item, chunks, parallel_map, serial_blas
from densitas.progress import progress_bar
from densitas.table.columns import Column, Labels
from densitas.table.schema import Schema

_CHUNK_ROWS, _ESTIMATED_ROWS, _TABLE_ROWS = 4096, 1500, 750
_CHUNK_VALUES = 2_000_000


@dataclass(frozen=True, eq=False)
class Asker:
    """With `grid_of`, which gives a column's bins, answers come from tables wherever those resolve them."""

    law: Law
    schema: Schema
    grid_of: Callable[[int], Grid] | None = None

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

        def by_tables(rows: Ints) -> None:
            places = np.flatnonzero(is_wanted[rows].any(0)).tolist()
            wanted = {columns[place]: np.flatnonzero(is_wanted[rows, place]) for place in places}
            with np.errstate(all="ignore"):  # whatever goes wrong leaves NaN, and is asked again
                tables = self.law.tabulate(self.schema.conditions(matrix[rows]), wanted)
                for place, (j, own) in zip(places, wanted.items(), strict=True) if tables else ():
                    given = _given(tables(j, grids[j]), grids[j], self.schema.columns[j])
                    answers = question(given, matrix[rows[own], j]).reshape(len(own), size)
                    found[rows[own], place] = np.where(np.isfinite(given.log_total)[:, None], answers, np.nan)

        def by_profile(task: tuple[int, Ints]) -> None:
            place, rows = task
            found[rows, place] = self._by_profile(matrix, rows, columns[place], question).reshape(len(rows), size)

        with serial_blas:
            if self.grid_of and len(rows := np.flatnonzero(is_wanted.any(1) & self._is_plain(matrix))):
                grids = {j: self.grid_of(j) for j, own in zip(columns, is_wanted.T, strict=True) if own.any()}
                widest = max(len(self.schema), *(len(grid.nodes) for grid in grids.values()))
                _each(by_tables, _split(rows, min(_TABLE_ROWS, _CHUNK_VALUES // widest)))
            tasks = []
            for place, is_left in enumerate((is_wanted & np.isnan(found).any(2)).T):
                step = self._chunk_rows(self.schema.columns[columns[place]])
                tasks += [(place, rows) for rows in _split(np.flatnonzero(is_left), step)]
            _each(by_profile, sorted(tasks, key=lambda task: -len(task[1])))
        return found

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


def _given(table: Table, grid: Grid, column: Column) -> Given:
    from densitas.core.gridded import GridGiven  # it needs the compiler, which a plain family does not

    return LabelGiven(quiet_log(table.masses), column) if isinstance(column, Labels) else GridGiven(table, grid, column)


def _split(rows: Ints, most: int) -> list[Ints]:
    return [rows[part] for part in chunks(len(rows), max(most, 1))]


def _each(work: Callable[[Item], None], tasks: Sequence[Item]) -> None:
    with progress_bar("Answering", len(tasks)) as tick:

        def do(task: Item) -> None:
            work(task)
            tick()

        parallel_map(do, tasks)
