"""A law of a table in which some numbers pass through rising maps, such as warps and calendars."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from densitas.core.dice import Dice
from densitas.core.law import Law, Profile, Sampled, Sampler, wanted_columns
from densitas.core.tables import Grid, Table, Tables, Wanted
from densitas.core.validation import (
    Sizes,
    check_numbers,
)
from densitas.numerics.arrays import Bools, Floats, Ints
from densitas.table.evidence import Evidence


class RisingMap(Protocol):
    def limits(self, lower: Floats, upper: Floats) -> tuple[Floats, Floats, Floats]: ...

    def forward(self, x: Floats, /) -> Floats: ...

    def inverse(self, y: Floats, /) -> Floats: ...

    def validate(self) -> None: ...


@dataclass(frozen=True, eq=False)
class Mapped(Sampled):
    """`inner` models the table with each of the columns at `places` passed through its map."""

    inner: Law
    places: tuple[int, ...]

    @property
    @abstractmethod
    def _maps(self) -> Sequence[RisingMap]: ...

    def log_prob(self, evidence: Evidence) -> Floats:
        warped, log_jacobians = self._warped(evidence)
        return self.inner.log_prob(warped) + log_jacobians.sum(0)

    def sampler(self, evidence: Evidence, is_wanted: Bools) -> Sampler:
        is_blank = evidence.is_blank
        warped, log_jacobians = (evidence, np.zeros((1, 1))) if is_blank else self._warped(evidence)
        inner, maps = self.inner.sampler(warped, is_wanted), dict(zip(self.places, self._maps, strict=True))
        limited = wanted_columns(is_wanted & ~np.isnan(evidence.lower))

        def fill(dice: Dice, columns: Sequence[Floats]) -> None:
            inner.fill(dice, columns)
            for j in (j for j in wanted_columns(is_wanted) if j in maps):
                own = dice.among(is_wanted[:, j])
                values = maps[j].inverse(columns[j][places := dice.places[own]])
                if j in limited:
                    rows = dice.rows[own]
                    values = np.fmin(np.fmax(values, evidence.lower[rows, j]), evidence.upper[rows, j])
                columns[j][places] = values

        return Sampler(lambda: inner.log_probs() + log_jacobians.sum(0), fill)

    def profile(self, evidence: Evidence, column: int) -> Profile:
        warped, log_jacobians = self._warped(evidence.with_column(column, np.nan, np.nan))
        inner, of_others = self.inner.profile(warped, column), log_jacobians.sum(0)

        def log_prob(rows: Ints, lower: Floats, upper: Floats) -> Floats:
            if column not in self.places:
                return inner(rows, lower, upper) + of_others[rows]
            low, high, log_jacobian = self._maps[self.places.index(column)].limits(lower, upper)
            return inner(rows, low, high) + log_jacobian + of_others[rows]

        return log_prob

    def tabulate(self, evidence: Evidence, wanted: Wanted) -> Tables | None:
        warped, log_jacobians = self._warped(evidence)
        if not (inner := self.inner.tabulate(warped, wanted)):
            return None
        total, maps = log_jacobians.sum(0), dict(zip(self.places, self._maps, strict=True))

        def table(column: int, grid: Grid) -> Table:
            found = inner(column, grid.mapped(maps[column].forward) if column in maps else grid)
            return found.scaled(lambda: (total - log_jacobians[column])[wanted[column]])

        return table

    def _warped(self, evidence: Evidence) -> tuple[Evidence, Floats]:
        """Also the (column, row) log-Jacobians."""
        lower, upper, logs = evidence.lower.copy("F"), evidence.upper.copy("F"), np.zeros(evidence.lower.T.shape)
        for j, warp in zip(self.places, self._maps, strict=True):
            lower[:, j], upper[:, j], logs[j] = warp.limits(lower[:, j], upper[:, j])
        spans = self._spans(evidence, lower, upper)
        return Evidence(lower, lower if evidence.is_exact else upper, spans, evidence.masks), logs

    def _spans(self, evidence: Evidence, lower: Floats, upper: Floats) -> Bools | None:
        """Which of the mapped limits are spans."""
        return evidence.spans

    def validate(self, sizes: Sizes) -> None:
        check_numbers(self.places, sizes)
        for _, warp in zip(self.places, self._maps, strict=True):
            warp.validate()
        self.inner.validate(sizes)
