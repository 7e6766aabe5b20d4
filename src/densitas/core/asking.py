"""Putting a question to many values of a table, each given the rest of its row: in chunks, on every core."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from densitas.core.applicability import implied_limits, with_limits, within
from densitas.core.conditionals import Given, LabelGiven, Question, check_possible, given_by
from densitas.core.law import Law, wanted_columns
from densitas.core.tables import Grid, Table
from densitas.numerics.arrays import Bools, Floats, Ints, quiet_log
from densitas.numerics.threads import Item, parallel_map, serial_blas
from densitas.progress import progress_bar
from densitas.table.columns import Column, Labels
from densitas.table.schema import Schema

_CHUNK_ROWS, _ESTIMATED_ROWS = 4096, 1500
_TABLE_VALUES = 600_000
_FINENESS = 1, 4
_CHUNK_VALUES = 2_000_000


@dataclass(frozen=True, eq=False)
class Asker:
    """With `grid_of`, which gives a column's bins at some fineness, answers come from tables wherever those serve."""

    law: Law
    schema: Schema
    grid_of: Callable[[int, int], Grid] | None = None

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

        def by_tables(grids: dict[int, Grid], is_left: Bools, rows: Ints) -> None:
            places = wanted_columns(is_left[rows])
            wanted = {columns[place]: np.flatnonzero(is_left[rows, place]) for place in places}
            with np.errstate(all="ignore"):  # whatever goes wrong leaves NaN, and is asked again
                if not (tables := self.law.tabulate(self.schema.conditions(matrix[rows]), wanted)):
                    is_hopeless[rows] = True
                    return
                for place, (j, own) in zip(places, wanted.items(), strict=True):
                    given = _given(tables(j, grids[j]), grids[j], self.schema.columns[j])
                    answers = question(given, matrix[rows[own], j]).reshape(len(own), size)
                    is_hopeless[rows[own], place] = ~np.isfinite(given.log_total)
                    found[rows[own], place] = np.where(np.isfinite(given.log_total)[:, None], answers, np.nan)

        def by_profile(task: tuple[int, Ints]) -> None:
            place, rows = task
            found[rows, place] = self._by_profile(matrix, rows, columns[place], question).reshape(len(rows), size)

        is_hopeless = ~is_wanted | ~self._is_plain(matrix)[:, None]  # for tables of any fineness
        with serial_blas:
            for fineness in _FINENESS:
                if self.grid_of and (is_left := ~is_hopeless & np.isnan(found).any(2)).any():
                    grids = {
                        columns[place]: self.grid_of(columns[place], fineness) for place in wanted_columns(is_left)
                    }
                    widest = max(6 * len(self.schema), *(len(grid.nodes) for grid in grids.values()))
                    parts = _split(np.flatnonzero(is_left.any(1)), min(_ESTIMATED_ROWS, _TABLE_VALUES // widest))
                    _each(partial(by_tables, grids, is_left), parts)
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
    """Into an even number of equal parts, unless one will do, so that no core waits for the last."""
    parts = -(-len(rows) // max(most, 1))
    return np.array_split(rows, min(parts + parts % 2 * (parts > 1), len(rows))) if parts else []


def _each(work: Callable[[Item], None], tasks: Sequence[Item]) -> None:
    with progress_bar("Answering", len(tasks)) as tick:

        def do(task: Item) -> None:
            work(task)
            tick()

        parallel_map(do, tasks)
