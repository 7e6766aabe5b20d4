"""Tables of a layered law: a column's base law, times the factors that are known, corrected by draws for the rest."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from densitas.core.tables import Grid, Table, Tables, Wanted
from densitas.models.explained.factor import Completions, Weigher
from densitas.models.layered.correcting import RowDraws
from densitas.models.layered.draws import Draws
from densitas.models.layered.layers import Known, Layers, is_active, is_given, settled_logs
from densitas.numerics.arrays import Bools, Floats, Ints
from densitas.table.evidence import Evidence


@dataclass(frozen=True, eq=False)
class Standing:
    """How a column stands in its wanted rows.

    Attributes
    ----------
    left_out
        Marks the (factor, row) pairs that count, but need another unknown value.
    lacks_parents
        The rows in which an explained column has no law yet, and takes its margin.
    is_hidden
        The rows in which nodes may miss what a factor does.
    """

    left_out: Bools
    lacks_parents: Bools
    is_hidden: Bools

    @property
    def is_partial(self) -> Bools:
        return self.left_out.any(0) | self.lacks_parents

    @property
    def is_counted(self) -> Bools:
        """The rows in which draws must stand for the law, if any are made."""
        return self.is_hidden | self.lacks_parents


@dataclass(frozen=True, eq=False)
class Tabulation:
    """`draws_for` is the law's. Unless it `counts_numbers`, draws may correct a number's law, but not stand for it."""

    layers: Layers
    log_total: float
    draws_for: Callable[[Known, Bools, Bools], Iterable[tuple[Draws, Floats, Bools]]]
    evidence: Evidence
    wanted: Wanted
    counts_numbers: bool = True

    def tables(self) -> Tables | None:
        if not self.core and not {*self.served} & {*self.layers.law_of}:
            return None
        is_drawn, is_corrected = np.zeros(self.evidence.lower.shape, bool), np.ones(len(self.evidence), bool)
        for column, rows in self.wanted.items():
            is_drawn[rows, column] = self._is_drawn(column)
            is_corrected[rows] &= ~self.standings[column].is_counted
        draws = RowDraws(len(self.evidence), self.draws_for(self._given, is_drawn, is_corrected))

        def table(column: int, grid: Grid) -> Table:
            found, rows = self._table(column, grid, draws), self.wanted[column]
            if not len(
                places := np.flatnonzero(self.standings[column].is_partial & is_given(self.evidence, column)[rows])
            ):
                return found
            # A known value's law needs draws that are made without it. Counting those would misjudge its tails.
            rest = self.evidence.take(rows[places]).with_column(column, np.nan, np.nan)
            tables = replace(
                self, evidence=rest, wanted={column: np.arange(len(places))}, counts_numbers=False
            ).tables()
            return found.with_rows(places, tables(column, grid)) if tables else found

        return table

    @cached_property
    def _given(self) -> Known:
        is_asked = np.zeros(self.evidence.lower.shape, bool)
        for column, rows in self.wanted.items():
            is_asked[rows, column] = True
        return Known.of(self.layers, self.evidence, is_asked)

    @cached_property
    def known(self) -> Known:
        return self._given.with_implied(self.layers)

    def _may_count(self, column: int) -> bool:
        return self.counts_numbers or column in self.layers.schema.labels

    def _is_drawn(self, column: int) -> Bools:
        standing, is_missing = self.standings[column], ~is_given(self.evidence, column)[self.wanted[column]]
        return standing.is_partial & is_missing & (self._may_count(column) | ~standing.is_counted)

    @cached_property
    def standings(self) -> dict[int, Standing]:
        layers, evidence = self.layers, self.evidence
        unknown = np.empty((len(layers.factors), len(layers.schema), len(evidence)), bool)
        active = np.empty((len(layers.factors), len(evidence)), bool)
        for k, factor in enumerate(layers.factors):
            unknown[k], active[k] = factor.unknown_inputs(self._rows).T, is_active(factor, evidence)
        counts = unknown.sum(1)
        deciding = {source for j in layers.schema.applicability for source in layers.schema.deciding(j)}
        found = {}
        for j, rows in self.wanted.items():
            left_out = (active & (counts > unknown[:, j]))[:, rows]
            is_hidden, lacks_parents = np.full(len(rows), j in deciding), np.zeros(len(rows), bool)
            for k in layers.readers[j]:
                if j in layers.schema.numbers and not layers.factors[k].shows_on_nodes(j):
                    is_hidden |= active[k, rows] & ~left_out[k]
                if k < len(layers.explained) and layers.explained[k].is_determined:  # another value follows from it
                    is_hidden |= (
                        ~is_given(evidence, layers.explained[k].column)[rows] & (counts[k] == unknown[k, j])[rows]
                    )
            if law := layers.law_of.get(j):
                k = layers.explained.index(law)
                lacks_parents, left_out[k] = counts[k, rows] > 0, False
                is_hidden |= law.is_determined and j in layers.schema.numbers
            found[j] = Standing(left_out, lacks_parents, is_hidden)
        return found

    @cached_property
    def served(self) -> Wanted:
        """The wanted columns of which some row can have a table."""
        standings = self.standings.items()
        return {j: self.wanted[j] for j, own in standings if (own.is_partial | ~own.is_hidden).any()}

    @cached_property
    def core(self) -> Tables | None:
        """By the places of the core's own columns."""
        columns = self.layers.core_columns
        wanted = {place: self.served[j] for place, j in enumerate(columns) if j in self.served}
        return self.layers.core.tabulate(self.evidence.select(columns), wanted) if wanted else None

    def _table(self, column: int, grid: Grid, draws: RowDraws) -> Table:
        layers, rows, standing = self.layers, self.wanted[column], self.standings[column]
        if column not in self.served or not (self.core or column in layers.law_of):
            return Table(np.full((len(rows), len(grid.nodes)), np.nan), lambda: np.zeros(len(rows)))
        base = self._base(column, grid)
        masses = base.masses.copy() if layers.readers[column] else base.masses
        for k in layers.readers[column]:
            is_weighed = is_active(layers.factors[k], self.evidence)[rows] & ~standing.left_out[k]
            if len(places := np.flatnonzero(is_weighed & ~standing.is_hidden)):
                self._weigher(k)(column, rows[places], grid, masses, places)
        is_drawn = self._is_drawn(column) & (self._may_count(column) | draws.is_from_base[rows])
        masses[(standing.is_hidden | standing.is_partial) & ~is_drawn] = np.nan
        if len(places := np.flatnonzero(is_drawn)):
            how = standing.left_out[:, places], standing.is_counted[places], column in layers.schema.labels
            draws.correct(column, rows[places], *how, grid, masses, places)

        def log_scales() -> Floats:
            """The factors were weighed up to a constant, which their values at each row's likeliest node give."""
            each, best = np.arange(len(rows)), np.nan_to_num(masses).argmax(1)
            part = self.known.take(rows)
            at_best = part.rows(layers).with_column(column, grid.nodes[best])
            others = [k for k, factor in enumerate(layers.factors) if factor is not layers.law_of.get(column)]
            found = base.log_scales() + settled_logs(layers, at_best, part.evidence, others) - self.log_total
            found += np.log(base.masses[each, best] / masses[each, best])
            return np.where(is_drawn, draws.log_totals[rows] - np.log(masses.sum(1)), found)

        def quantiles(asked: Ints, shares: Floats) -> Floats:
            return np.where(is_drawn[asked], draws.quantiles(column, rows[asked], shares), np.nan)

        return Table(masses, log_scales, quantiles)

    def _base(self, column: int, grid: Grid) -> Table:
        layers, rows = self.layers, self.wanted[column]
        if (law := layers.law_of.get(column)) is None:
            assert self.core
            return self.core(layers.core_columns.index(column), grid)
        lacks = self.standings[column].lacks_parents
        masses = law.given(self._rows.take(rows[~lacks])).masses(grid) if not lacks.all() else None
        if masses is None or lacks.any():
            margin, own = law.margin.tabulate(Evidence.nothing(1, 1), {0: np.zeros(1, int)}), masses
            masses = np.tile(margin(0, grid).masses if margin else np.nan * grid.nodes, (len(rows), 1))
            if own is not None:
                masses[~lacks] = own
        return Table(masses, lambda: self._of_core[rows])

    def _weigher(self, k: int) -> Weigher:
        if k not in self._weighers:
            self._weighers[k] = self.layers.factors[k].weigher(self._rows, self.evidence)
        return self._weighers[k]

    @cached_property
    def _weighers(self) -> dict[int, Weigher]:
        return {}

    @cached_property
    def _rows(self) -> Completions:
        return self.known.rows(self.layers)

    @cached_property
    def _of_core(self) -> Floats:
        return self.layers.core_log_prob(self.evidence)
