"""A table in the forms that the searches share. They screen on a random sample, and verify on every row."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from densitas.numerics.arrays import Bools, Floats, Ints
from densitas.table.columns import Labels
from densitas.table.rules.chance import variety
from densitas.table.rules.values import is_quantity, quantities
from densitas.table.schema import Schema

WIDE = 400  # columns, past which screens look at fewer rows
_SAMPLE_CELLS = 2_000_000
_SAMPLE_ROWS = 2000, 20_000  # the least and the most


class Levels(NamedTuple):
    """A column's distinct values, rising; each row's place among them, or -1 if missing; and their counts."""

    values: Floats
    places: Ints
    counts: Ints

    @classmethod
    def of(cls, coded: Floats) -> Levels:
        known = ~np.isnan(coded)
        places = np.full(len(coded), -1, np.int32)
        values, places[known], counts = np.unique(coded[known], return_inverse=True, return_counts=True)
        return cls(values, places, counts)


class RuleRows:
    def __init__(self, schema: Schema, matrix: Floats) -> None:
        self.schema, self.matrix = schema, matrix
        self._levels: dict[int, Levels] = {}
        size = int(np.clip(_SAMPLE_CELLS // len(schema), *_SAMPLE_ROWS))
        self.sample = np.random.default_rng(0).choice(len(matrix), min(size, len(matrix)), replace=False)

    def screen_size(self, usual: int) -> int:
        return usual if len(self.schema) <= WIDE else usual // 4

    def coded(self, j: int) -> Floats:
        """With new labels as missing values."""
        values = self.matrix[:, j]
        return np.where(values < 0, np.nan, values) if isinstance(self.schema.columns[j], Labels) else values

    def numbers(self, j: int) -> Floats:
        return quantities(self.schema.columns[j], self.matrix[:, j])

    def known(self, j: int) -> Bools:
        return ~np.isnan(self.coded(j))

    def levels(self, j: int) -> Levels:
        if j not in self._levels:
            self._levels[j] = Levels.of(self.coded(j))
        return self._levels[j]

    def lacking(self, j: int, sources: list[int]) -> float:
        """The share of a column's values that lack one of the sources."""
        own = self.known(j)
        return 1 - np.all([own, *map(self.known, sources)], axis=0).sum() / max(int(own.sum()), 1)

    @cached_property
    def sampled(self) -> list[Levels]:
        return [Levels.of(self.coded(j)[self.sample]) for j in range(len(self.schema))]

    @cached_property
    def places(self) -> Ints:
        """The sample as places among its own levels, a row at a time in memory."""
        return np.ascontiguousarray(np.array([levels.places for levels in self.sampled], np.int16).T)

    @cached_property
    def sizes(self) -> Ints:
        """How many values each column has in the sample."""
        return np.array([len(levels.values) for levels in self.sampled])

    @cached_property
    def varieties(self) -> Floats:
        return np.array([variety(levels.counts) if len(levels.counts) else 0.0 for levels in self.sampled])

    @cached_property
    def quantities(self) -> list[int]:
        """The columns that vary, and on which arithmetic makes sense."""
        return [j for j, column in enumerate(self.schema) if is_quantity(column) and self.sizes[j] > 1]

    @cached_property
    def sampled_numbers(self) -> Floats:
        """The sample's `quantities`."""
        columns = [quantities(self.schema.columns[j], self.matrix[self.sample, j]) for j in self.quantities]
        return np.ascontiguousarray(np.array(columns).T)
