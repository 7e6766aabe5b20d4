"""The bins on which a law's columns are tabulated, and what they need to know of the law."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from densitas.core.conditionals import Given, LabelGiven, NumberGiven
from densitas.core.gridded import GridGiven
from densitas.core.heaped_bins import HeapedBins
from densitas.core.law import Law, roughly
from densitas.core.tables import Grid, Tables
from densitas.numerics.arrays import Bools, Floats, quiet_log
from densitas.table.columns import Labels
from densitas.table.evidence import Evidence
from densitas.table.schema import Schema

_PILOT_ROWS = 32


class Grids:
    """The bins of a law's columns, which follow its `draws`. They are made when first needed, and kept."""

    def __init__(self, law: Law, schema: Schema, draws: Callable[[], Floats]) -> None:
        self._law, self._schema, self._draws = law, schema, draws
        self._made: dict[tuple[int, int], Grid] = {}
        self._is_tight: dict[int, bool] = {}
        self._heaped: dict[tuple[int, int], HeapedBins] = {}

    def of(self, j: int, fineness: int) -> Grid:
        if (j, fineness) not in self._made:
            draws = self._draws()[:, j] if j in self._schema.numbers else np.empty(0)
            self._made[j, fineness] = Grid.of(self._schema.columns[j], draws, fineness)
        return self._made[j, fineness]

    def given(self, tables: Tables, j: int, fineness: int) -> Given:
        """Column j's law in its wanted rows."""
        grid, column = self.of(j, fineness), self._schema.columns[j]
        if isinstance(column, Labels):
            return LabelGiven(quiet_log(tables(j, grid).masses), column)
        return GridGiven(tables(j, grid), grid, column, partial(self._heaped_bins, j, fineness))

    @roughly()
    @np.errstate(all="ignore")
    def are_tight(self, columns: Sequence[int]) -> Bools:
        """Whether the rest of a complete row mostly leaves each too narrow a law for the coarsest bins."""
        if new := [j for j in columns if j in self._schema.numbers and j not in self._is_tight]:
            rows = self._draws()[:_PILOT_ROWS]
            tables = self._law.tabulate(self._schema.conditions(rows), dict.fromkeys(new, np.arange(len(rows))))
            for j in new:
                given = tables and self.given(tables, j, 1)
                self._is_tight[j] = not given or bool(np.isnan(given.typical()).mean() > 1 / 3)
        return np.array([self._is_tight.get(j, False) for j in columns], bool)

    @roughly()
    def _heaped_bins(self, j: int, fineness: int) -> HeapedBins:
        if (j, fineness) not in self._heaped:
            profile = self._law.conditional(Evidence.nothing(1, len(self._schema)), j)
            margin = NumberGiven(profile, self._schema.numbers[j], 1)
            self._heaped[j, fineness] = HeapedBins.of(margin, self.of(j, fineness), self._draws()[:, j])
        return self._heaped[j, fineness]
