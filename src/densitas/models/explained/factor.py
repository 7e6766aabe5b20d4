"""What the outer layers of a model are made of: factors of a row's probability."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from densitas.core.dice import Dice
from densitas.core.law import Law
from densitas.core.tables import Grid
from densitas.core.validation import Sizes, require
from densitas.numerics.arrays import Bools, Floats, Ints
from densitas.table.evidence import Evidence
from densitas.table.schema import Schema


@dataclass(frozen=True, eq=False)
class Completions:
    """Coded values, with NaN where one is unknown. Rows with the same one of `owners` complete the same question.

    They are adjacent and differ in few columns, so work on the other columns is done once.
    """

    schema: Schema
    matrix: Floats
    owners: Ints

    @classmethod
    def of(cls, schema: Schema, matrix: Floats) -> Completions:
        return cls(schema, matrix, np.arange(len(matrix)))

    def __len__(self) -> int:
        return len(self.matrix)

    def take(self, rows: Ints) -> Completions:
        """For ascending `rows`. All of them share the matrix."""
        if len(rows) == len(self):
            return self
        return Completions(self.schema, self.matrix.T.take(rows, axis=1).T, self.owners[rows])

    def read_by(self, factor: Factor, rows: Ints) -> Completions:
        """`take` for a factor: the columns that it does not read are left unset."""
        if len(rows) == len(self):
            return self
        matrix = np.empty((len(rows), len(self.schema)), order="F")
        for j in factor.inputs(self.schema):
            self.matrix[:, j].take(rows, out=matrix[:, j], mode="clip")
        return Completions(self.schema, matrix, self.owners[rows])

    def with_column(self, column: int, values: Floats | float) -> Completions:
        matrix = self.matrix.copy("F")
        matrix[:, column] = values
        return Completions(self.schema, matrix, self.owners)

    def shown(self, column: int, indicator: int = -1) -> Floats:
        """A column as a table would show it: NaN where it does not apply, or where its `indicator` column is 1."""
        is_hidden = self.is_hidden(column, indicator)
        return self.matrix[:, column] if is_hidden is None else np.where(is_hidden, np.nan, self.matrix[:, column])

    def is_hidden(self, column: int, indicator: int = -1) -> Bools | None:
        is_hidden = self.schema.is_inapplicable(column, self.matrix) if column in self.schema.applicability else None
        if indicator < 0:
            return is_hidden
        return (self.matrix[:, indicator] == 1) | (False if is_hidden is None else is_hidden)


type Weigher = Callable[[int, Ints, Grid, Floats, Ints], None]
"""Takes a column, which rows, its grid, a table's masses, and the places of those rows in it.

It multiplies the masses by a factor's value at each node, up to a constant in each row.
"""


class Factor(ABC):
    """A function of some columns of a row."""

    @abstractmethod
    def inputs(self, schema: Schema) -> tuple[int, ...]:
        """The columns that it reads."""

    def unknown_inputs(self, rows: Completions) -> Bools:
        """Marks the (row, column) values that it needs and that are unknown."""
        unknown = np.zeros(rows.matrix.shape, bool, order="F")
        for j in self.inputs(rows.schema):
            unknown[:, j] = np.isnan(rows.matrix[:, j])
        return unknown

    def shows_on_nodes(self, column: int) -> bool:
        """Whether its values at a grid's nodes show where along a number it is high, if perhaps not how high."""
        return True

    @property
    def is_tight(self) -> bool:
        """Whether it can confine one input, given the others, to a range that draws would seldom hit."""
        return False

    def cuts(self, schema: Schema, column: int) -> Floats | None:
        """The values of a number at which it jumps in every row. None if they are too many to list."""
        return np.empty(0)

    def row_cuts(self, rows: Completions, column: int, known: Evidence) -> Floats | None:
        """More values of a number, for each row, between which it changes little."""
        return None

    def weigher(self, rows: Completions, known: Evidence) -> Weigher:
        """What the factor does to tables of its inputs. This is the plain way, which tries every node in every row."""

        def weigh(column: int, which: Ints, grid: Grid, masses: Floats, places: Ints) -> None:
            tried = np.empty((len(which) * len(grid.nodes), len(rows.schema)), order="F")
            for j in self.inputs(rows.schema):
                own = grid.nodes if j == column else rows.matrix[which, j, None]
                tried[:, j].reshape(len(which), -1)[...] = own
            logs = self.log_value(Completions(rows.schema, tried, which.repeat(len(grid.nodes))), known)
            masses[places] *= np.exp(logs).reshape(len(which), -1)

        return weigh

    @abstractmethod
    def log_value(self, rows: Completions, known: Evidence) -> Floats:
        """In rows that hold every input. What is `known` of their owners matters only to an explained column."""

    @abstractmethod
    def validate(self, sizes: Sizes) -> None:
        """As `Law.validate`."""

    def validate_under(self, schema: Schema) -> None:
        """What needs more of the schema than its sizes."""
        return


def unknown_if_shown(rows: Completions, columns: tuple[int, ...], indicators: tuple[int, ...] = ()) -> Bools:
    """`Factor.unknown_inputs` for one that reads columns as `Completions.shown` gives them."""
    unknown = np.zeros(rows.matrix.shape, bool, order="F")
    pairs = list(zip(columns, indicators or [-1] * len(columns), strict=True))
    always = [j for j, indicator in pairs if indicator < 0 and j not in rows.schema.applicability]
    unknown[:, always] = np.isnan(rows.matrix[:, always])
    for j, indicator in pairs:
        if (is_hidden := rows.is_hidden(j, indicator)) is not None:
            for needed in (j, *rows.schema.deciding(j), *[indicator] * (indicator >= 0)):
                unknown[:, needed] |= np.isnan(rows.matrix[:, needed]) & ~is_hidden
    return unknown


class Weight(Factor):
    """A factor that makes some rows likelier than others."""

    @abstractmethod
    def log_weight(self, rows: Completions) -> Floats: ...

    def log_value(self, rows: Completions, known: Evidence) -> Floats:
        return self.log_weight(rows)


class RowLaws(ABC):
    """One column's law in each of some rows. What is `known` of the column has one row for each of `owners`."""

    @abstractmethod
    def take(self, rows: Ints) -> Self: ...

    @abstractmethod
    def log_prob(self, known: Evidence, owners: Ints) -> Floats:
        """Where nothing is known, that of the column's valid values, which is below 0 if the law reaches past them."""

    @abstractmethod
    def draw(self, known: Evidence, dice: Dice) -> Floats:
        """A valid value in each row, given what is known."""

    def masses(self, grid: Grid) -> Floats | None:
        """The (row, bin) probabilities, or None if the laws may be far narrower than a bin."""
        return None

    def widened(self, owners: Ints, is_wanted: Bools, share: float) -> Self:
        """Laws that are at least `share` as wide as their centres vary within each wanted owner.

        A value that is known to more digits than draws of its parents can hit then still finds some of them.
        """
        return self


@dataclass(frozen=True, eq=False)
class Explained(Factor):
    """The law of `column` given other columns. `margin` is its law on its own."""

    column: int
    margin: Law

    @abstractmethod
    def given(self, rows: Completions) -> RowLaws: ...

    @abstractmethod
    def describe(self, schema: Schema) -> str: ...

    def log_value(self, rows: Completions, known: Evidence) -> Floats:
        return self.given(rows).log_prob(known.select([self.column]), rows.owners)

    @property
    def can_fail(self) -> bool:
        """Whether some values of its parents leave it no valid value."""
        return False

    @property
    def is_determined(self) -> bool:
        """Whether its parents leave it just one value."""
        return False

    def own_cuts(self, rows: Completions) -> Floats:
        """Values of the column itself that resolve its law in each row."""
        return np.empty((len(rows), 0))

    def validate(self, sizes: Sizes) -> None:
        require(0 <= self.column < len(sizes), "an explained column")
        self.margin.validate((sizes[self.column],))


def spread_within(values: Floats, owners: Ints) -> Floats:
    """For each value, the mean absolute deviation among those with its owner."""
    values = np.where(np.isfinite(values), values, 0.0)
    counts = np.maximum(np.bincount(owners), 1)
    deviations = np.abs(values - (np.bincount(owners, values) / counts)[owners])
    return (np.bincount(owners, deviations) / counts)[owners]
