"""A law of a table in which some numbers pass through rising maps, such as warps and calendars."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from densitas.core.dice import Dice
from densitas.core.law import Law, ManyDraws, Profile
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
class Mapped(ManyDraws):
    """`inner` models the table with each of the columns at `places` passed through its map."""

    inner: Law
    places: tuple[int, ...]

    @property
    @abstractmethod
    def _maps(self) -> Sequence[RisingMap]: ...

    def log_prob(self, evidence: Evidence) -> Floats:
        warped, log_jacobians = self._warped(evidence)
        return self.inner.log_prob(warped) + log_jacobians.sum(0)

    def draw_many(self, evidence: Evidence, dice: Dice) -> Floats:
        is_blank = evidence.is_blank
        draws = self.inner.draw_many(evidence if is_blank else self._warped(evidence)[0], dice)
        for j, warp in zip(self.places, self._maps, strict=True):
            draws[:, j] = warp.inverse(draws[:, j])
            lower, upper = evidence.lower[:, j], evidence.upper[:, j]
            if not is_blank and not np.isnan(lower).all():
                draws[:, j] = np.fmin(np.fmax(draws[:, j], lower[dice.rows]), upper[dice.rows])
        return draws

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
