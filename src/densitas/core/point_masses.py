"""Point masses for any law of labels and numbers with missing values.

A column with point masses becomes two: a label that says which point mass holds, or none, and a number that
is a gap whenever one does. In a rounded column the point masses' cells are cut out of that number's axis.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from densitas.core.dice import Dice
from densitas.core.law import Law, Profile, Sampled, Sampler
from densitas.core.tables import Grid, Table, Tables, Wanted
from densitas.core.validation import (
    Sizes,
    check_numbers,
    require,
)
from densitas.numerics.arrays import Bools, Floats, Ints
from densitas.table.columns import ON_GRID, Labels, Number
from densitas.table.evidence import Evidence
from densitas.table.schema import Schema
lazy from densitas.numerics.search import pick_by_row  # it needs the compiler, which a plain family does not


def _label_of(column: Number) -> Labels:
    codes = tuple(range(len(column.point_masses) + 1))
    return Labels(f"point mass of {column.name}", "categorical", codes, declared=True)


class Separation:
    """A schema's point masses moved into label columns of their own, and back."""

    def __init__(self, schema: Schema) -> None:
        self._split = {j: column for j, column in schema.numbers.items() if column.point_masses}
        columns = list(schema.columns)
        for j, column in self._split.items():
            count = len(column.point_masses)
            columns[j] = replace(column, point_masses=(), upper=column.upper - count * column.resolution)
            columns.append(_label_of(column))
        self.schema = Schema(tuple(columns)) if self._split else schema

    def matrix(self, matrix: Floats) -> Floats:
        if not self._split:
            return matrix
        inner = np.asfortranarray(np.hstack([matrix, matrix[:, list(self._split)]]))
        for place, (j, column) in enumerate(self._split.items(), matrix.shape[1]):
            values = matrix[:, j]
            below, held = np.searchsorted(column.point_masses, values), column.is_point_mass(values)
            inner[:, j] = np.where(held, np.nan, values - below * column.resolution)
            inner[:, place] = np.where(np.isnan(values), np.nan, np.where(held, below, len(column.point_masses)))
        return inner

    def law(self, inner: tuple[Law, ...]) -> Law:
        return PointMasses(inner[0], tuple(self._split), tuple(self._split.values())) if self._split else inner[0]


@dataclass(frozen=True, eq=False)
class PointMasses(Sampled):
    """`inner` models the table followed by one label column for each of `columns`, which sit at `places`."""

    inner: Law
    places: tuple[int, ...]
    columns: tuple[Number, ...]

    def log_prob(self, evidence: Evidence) -> Floats:
        branches, owners = self._branches(evidence)
        return _sum_by_owner(self.inner.log_prob(branches) if len(owners) else np.empty(0), owners, len(evidence))

    def sampler(self, evidence: Evidence, is_wanted: Bools) -> Sampler:
        (branches, owners), width = self._branches(evidence), is_wanted.shape[1]
        is_split = is_wanted[:, self.places][owners]
        inner = self.inner.sampler(
            branches, np.hstack([is_wanted[owners], is_split & np.isnan(branches.lower[:, width:])])
        )
        first, of_branches = np.searchsorted(owners, np.arange(len(evidence))), cache(inner.log_probs)

        def fill(dice: Dice, columns: Sequence[Floats]) -> None:
            if len(owners) != len(evidence):
                ranks = np.arange(len(owners)) - first[owners]
                log_probs = np.full((ranks.max() + 1, len(evidence)), -np.inf)
                log_probs[ranks, owners] = of_branches()
                chosen = np.minimum(
                    first[dice.rows] + pick_by_row(log_probs, dice.rows, dice.uniform()), len(owners) - 1
                )
                dice = replace(dice, rows=chosen).take(np.argsort(chosen, kind="stable"))
            labels = np.empty((len(self.places), len(columns[0])))
            inner.fill(dice.part(0), [*columns, *labels])
            for index, (j, column) in enumerate(zip(self.places, self.columns, strict=True)):
                own, masses = dice.take(dice.among(is_split[:, index])), np.array(column.point_masses)
                given, values = branches.lower[own.rows, width + index], columns[j][own.places]
                which = np.where(np.isnan(given), labels[index, own.places], given).astype(int)
                values += np.searchsorted(_cut(column, masses), values, side="right") * column.resolution
                columns[j][own.places] = np.where(which < len(masses), np.append(masses, np.nan)[which], values)

        return Sampler(lambda: _sum_by_owner(of_branches(), owners, len(evidence)), fill)

    def profile(self, evidence: Evidence, column: int) -> Profile:
        rest = evidence.with_column(column, np.nan, np.nan)
        branches, owners = self._branches(rest)
        of_branches = self._profile_of_branches(branches, column)
        if np.array_equal(owners, np.arange(len(evidence))):
            return of_branches
        counts = np.bincount(owners, minlength=len(evidence))

        def log_prob(rows: Ints, lower: Floats, upper: Floats) -> Floats:
            asked = np.arange(len(rows)).repeat(counts[rows])
            own = np.searchsorted(owners, rows)[asked] + np.arange(len(asked)) - np.searchsorted(asked, asked)
            return _sum_by_owner(of_branches(own, lower[asked], upper[asked]), asked, len(rows))

        return log_prob

    def _profile_of_branches(self, branches: Evidence, column: int) -> Profile:
        if column not in self.places:
            return self.inner.profile(branches, column)
        number = self.columns[self.places.index(column)]
        label = branches.lower.shape[1] - len(self.places) + self.places.index(column)
        none = len(number.point_masses)
        of_label = self.inner.profile(branches, label)
        of_number = self.inner.profile(branches.with_column(label, none, none), column)

        def log_prob(rows: Ints, lower: Floats, upper: Floats) -> Floats:
            index, codes, lower, upper = _split(number, lower, upper)
            held, log_probs = codes < none, np.empty(len(index))
            log_probs[held] = of_label(rows[index[held]], codes[held], codes[held])
            log_probs[~held] = of_number(rows[index[~held]], lower[~held], upper[~held])
            return _sum_by_owner(log_probs, index, len(rows))

        return log_prob

    def tabulate(self, evidence: Evidence, wanted: Wanted) -> Tables | None:
        branches, owners = self._branches(evidence)
        if not len(owners):
            return None
        is_plain = np.bincount(owners, minlength=len(evidence)) == 1  # a value off the grid may have two branches
        branches = branches.take(np.searchsorted(owners[:-1], np.arange(len(evidence))))
        others = {j: rows for j, rows in wanted.items() if j not in self.places}
        found = {j: self._tabulate_split(branches.take(wanted[j]), j) for j in wanted if j in self.places}
        found |= dict.fromkeys(others, self.inner.tabulate(branches, others) if others else None)

        def table(column: int, grid: Grid) -> Table:
            tables = found[column]
            assert tables
            own = tables(column, grid)
            own.masses[~is_plain[wanted[column]]] = np.nan
            return own

        return table if all(found.values()) else None

    def _tabulate_split(self, branches: Evidence, column: int) -> Tables | None:
        """For a column with point masses, whose number and label must both be set aside."""
        number, rows = self.columns[self.places.index(column)], np.arange(len(branches))
        label, none = branches.lower.shape[1] - len(self.places) + self.places.index(column), len(number.point_masses)
        rest = branches.with_column(column, np.nan, np.nan).with_column(label, none, none)
        if not (inner := self.inner.tabulate(rest, {column: rows, label: rows})):
            return None

        def table(_: int, grid: Grid) -> Table:
            of_label = inner(label, Grid.of(_label_of(number), np.empty(0)))
            masses = inner(column, grid.mapped(lambda edges: _cut(number, edges))).masses
            masses *= (of_label.masses[:, none] / masses.sum(1))[:, None]
            masses[:, grid.index(np.array(number.point_masses))] = of_label.masses[:, :none]
            return replace(of_label, masses=masses)

        return table

    def _branches(self, evidence: Evidence) -> tuple[Evidence, Ints]:
        """The evidence as disjoint rows for the inner law, and the row that each came from."""
        width = evidence.lower.shape[1]
        branches, owners = evidence.embed(range(width), width + len(self.places)), np.arange(len(evidence))
        for label, (j, column) in enumerate(zip(self.places, self.columns, strict=True), width):
            index, codes, lower, upper = _split(column, branches.lower[:, j], branches.upper[:, j])
            branches, owners = branches.take(index), owners[index]
            branches.lower[:, j], branches.upper[:, j] = lower, upper
            branches.lower[:, label] = branches.upper[:, label] = codes
            branches.span_flags[:, j] &= ~np.isnan(lower)
        return branches, owners

    def validate(self, sizes: Sizes) -> None:
        check_numbers(self.places, sizes)
        require(len(self.places) == len(self.columns), "the point masses")
        self.inner.validate((*sizes, *(len(column.point_masses) + 1 for column in self.columns)))


def _split(column: Number, lower: Floats, upper: Floats) -> tuple[Ints, Floats, Floats, Floats]:
    """Limits as one branch for each point mass within them and one for the rest: its source, label and limits."""
    masses, gap = np.array(column.point_masses), np.isnan(lower)
    within = (lower[:, None] <= masses) & (masses <= upper[:, None])
    low, high = _cut(column, lower), _cut(column, upper)
    if column.resolution:
        first, last = _cut(column, np.array(column.support))
        has_rest: Bools = np.minimum(high, last) - np.maximum(low, first) > ON_GRID * column.resolution
    else:
        has_rest = (lower < upper) | ~within.any(1)
    index, codes = np.nonzero(np.column_stack([within, has_rest | gap]))
    held = codes < len(masses)
    return (
        index,
        np.where(gap[index], np.nan, codes),
        np.where(held, np.nan, low[index]),
        np.where(held, np.nan, high[index]),
    )


def _cut(column: Number, values: Floats) -> Floats:
    """Positions on the axis from which the point masses' cells have been removed."""
    starts = np.array(column.point_masses) - column.resolution / 2
    return values - np.clip(values[:, None] - starts, 0, column.resolution).sum(1)


def _sum_by_owner(log_probs: Floats, owners: Ints, rows: int) -> Floats:
    total = np.full(rows, -np.inf)
    np.logaddexp.at(total, owners, log_probs)
    return total
