"""Independent groups of columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from densitas.core.dice import Dice
from densitas.core.law import Law, Profile, Sampled, Sampler
from densitas.core.tables import Grid, Table, Tables, Wanted
from densitas.core.validation import (
    Sizes,
    check_cover,
)
from densitas.numerics.arrays import Bools, Floats
from densitas.table.evidence import Evidence


@dataclass(frozen=True, eq=False)
class Product(Sampled):
    """Each of `factors` models its own tuple of `columns`, and together they cover every column once."""

    factors: tuple[Law, ...]
    columns: tuple[tuple[int, ...], ...]

    def log_prob(self, evidence: Evidence) -> Floats:
        return np.sum([law.log_prob(evidence.select(own)) for law, own in self._parts], axis=0)

    def sampler(self, evidence: Evidence, is_wanted: Bools) -> Sampler:
        parts = [law.sampler(evidence.select(own), is_wanted[:, own]) for law, own in self._parts]

        def fill(dice: Dice, columns: Sequence[Floats]) -> None:
            for index, (part, own) in enumerate(zip(parts, self.columns, strict=True)):
                part.fill(dice.part(index), [columns[j] for j in own])

        return Sampler(lambda: np.sum([part.log_probs() for part in parts], axis=0), fill)

    def profile(self, evidence: Evidence, column: int) -> Profile:
        others = np.zeros(len(evidence))
        for law, own in self._parts:
            if column in own:
                varying = law.profile(evidence.select(own), own.index(column))
            else:
                others += law.log_prob(evidence.select(own))
        return lambda rows, lower, upper: others[rows] + varying(rows, lower, upper)

    def tabulate(self, evidence: Evidence, wanted: Wanted) -> Tables | None:
        homes: dict[int, tuple[int, int, Tables]] = {}
        for index, (law, own) in enumerate(self._parts):
            if inner := {place: wanted[j] for place, j in enumerate(own) if j in wanted}:
                if not (tables := law.tabulate(evidence.select(own), inner)):
                    return None
                homes |= {own[place]: (index, place, tables) for place in inner}

        @cache
        def of_others(index: int) -> Floats:
            others = (law.log_prob(evidence.select(own)) for k, (law, own) in enumerate(self._parts) if k != index)
            return sum(others, np.zeros(len(evidence)))

        def table(column: int, grid: Grid) -> Table:
            index, place, tables = homes[column]
            return tables(place, grid).scaled(lambda: of_others(index)[wanted[column]])

        return table

    @property
    def _parts(self) -> list[tuple[Law, tuple[int, ...]]]:
        return list(zip(self.factors, self.columns, strict=True))

    def validate(self, sizes: Sizes) -> None:
        check_cover([j for columns in self.columns for j in columns], sizes)
        for factor, columns in zip(self.factors, self.columns, strict=True):
            factor.validate(tuple(sizes[j] for j in columns))
