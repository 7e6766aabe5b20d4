"""The values of one column, each exact or known only to lie in an interval, and their likelihood."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from densitas.families.univariate import Univariate
from densitas.numerics.arrays import Bools, Floats, Ints
from densitas.numerics.threads import chunks
from densitas.table.grid import centre_and_spread

_CELLS_A_PASS = 32_000  # keeps the temporary arrays in the cache
_SKETCH = 1024
_FINE = 200  # cells to a spread, from which the density at a cell's middle is its mean density to a millionth


class Part(NamedTuple):
    """Distinct observations of one kind, in order: "exact", "above" (right-censored), "below" or "between"."""

    kind: str
    lower: Floats
    upper: Floats
    weights: Floats

    def log_likelihood(self, law: Univariate, members: int = 1) -> Floats:
        """One sum for each of a stack of `members`, whose parameters are columns."""
        total = np.zeros(members)
        for rows in chunks(len(self.weights), _CELLS_A_PASS // members):
            if self.kind == "exact":
                logs = law.log_density(self.lower[rows])
            elif self.kind == "between":
                logs = law.log_between(self.lower[rows], self.upper[rows])
            else:
                logs = (
                    law.log_tails(self.lower[rows])[1] if self.kind == "above" else law.log_tails(self.upper[rows])[0]
                )
            total += logs @ self.weights[rows]
        return total

    def sketch(self) -> Part:
        """Neighbours pooled at their mean, in runs that shrink to single values at both ends."""
        if len(self.weights) <= _SKETCH or self.kind == "between":
            return self
        ends = np.unique(np.geomspace(1, len(self.weights) / 2, min(len(self.weights) // 12, _SKETCH // 2)).astype(int))
        starts = np.unique(np.r_[0, ends, len(self.weights) - ends])
        weights = np.add.reduceat(self.weights, starts)
        lower, upper = (np.add.reduceat(x * self.weights, starts) / weights for x in (self.lower, self.upper))
        return Part(self.kind, lower, upper, weights)


@dataclass(frozen=True, eq=False)
class Observations:
    """Each value is `lower` where that equals `upper`, and otherwise lies above `lower` and at most at `upper`.

    Attributes
    ----------
    rows
        Each one's row in the user's table, from 0, if some rows were left out.
    resolution
        The width of the intervals, if they come from rounding.
    entry
        For each, the value below which it would not have been recorded: an age at entry, or a deductible.
    exposure
        For each count, the time or the size over which it was made.
    """

    lower: Floats
    upper: Floats
    weights: Floats
    name: str = "x0"
    rows: Ints | None = None
    resolution: float = 0.0
    entry: Floats | None = None
    exposure: Floats | None = None

    @classmethod
    def exact(cls, values: Floats, name: str = "x0") -> Observations:
        return cls(values, values, np.ones(len(values)), name)

    def __len__(self) -> int:
        return len(self.weights)

    @cached_property
    def total(self) -> float:
        return float(self.weights.sum())

    @property
    def is_exact(self) -> bool:
        return self.lower is self.upper

    @cached_property
    def values(self) -> Floats:
        """One number for each: the value, the middle of its interval, or the limit at which it was censored."""
        if self.is_exact:
            return self.lower
        lower = np.where(np.isinf(self.lower), self.upper, self.lower)
        return (lower + np.where(np.isinf(self.upper), lower, self.upper)) / 2

    @cached_property
    def span(self) -> tuple[float, float]:
        return float(self.values.min()), float(self.values.max())

    def take(self, kept: Bools) -> Observations:
        if kept.all():
            return self
        rows = np.flatnonzero(kept) if self.rows is None else self.rows[kept]
        lower = self.lower[kept]
        upper = lower if self.is_exact else self.upper[kept]
        entry, exposure = (None if own is None else own[kept] for own in (self.entry, self.exposure))
        return Observations(lower, upper, self.weights[kept], self.name, rows, self.resolution, entry, exposure)

    def joined(self, other: Observations) -> Observations:
        lower = np.concatenate([self.lower, other.lower])
        upper = lower if self.is_exact and other.is_exact else np.concatenate([self.upper, other.upper])
        entry = None
        if self.entry is not None or other.entry is not None:
            entry = np.concatenate([np.full(len(x), -np.inf) if x.entry is None else x.entry for x in (self, other)])
        return Observations(lower, upper, np.concatenate([self.weights, other.weights]), self.name, entry=entry)

    def rounded(self, resolution: float) -> Observations:
        """Exact values as the cells that they stand for. A cell that is narrow at its place stays a point."""
        if not resolution:
            return self
        is_fine = centre_and_spread(self.parts[0].lower)[1] > _FINE * resolution
        clearance = np.minimum(np.abs(self.lower), np.abs(self.lower - 1) if self.span[1] <= 1 else np.inf)  # of an end
        half = np.where(is_fine & (clearance > _FINE * resolution), 0, resolution / 2)
        lower, upper = (self.lower - half, self.lower + half) if half.any() else (self.lower, self.lower)
        entry = None if self.entry is None else np.minimum(self.entry, lower)
        return replace(self, lower=lower, upper=upper, resolution=resolution, entry=entry)

    def place(self, flagged: Bools) -> str:
        """Where the first flagged observation is, for a message."""
        index = int(flagged.argmax())
        return f"Column {self.name!r}, row {(index if self.rows is None else self.rows[index]) + 1}"

    @cached_property
    def parts(self) -> list[Part]:
        if self.is_exact:
            return [_distinct("exact", self.lower, self.upper, self.weights)]
        exact, above, below = self.lower == self.upper, np.isinf(self.upper), np.isinf(self.lower)
        kinds = {"exact": exact, "above": above, "below": below, "between": ~(exact | above | below)}
        return [_distinct(kind, self.lower[k], self.upper[k], self.weights[k]) for kind, k in kinds.items() if k.any()]

    @cached_property
    def sketch(self) -> list[Part]:
        """At most about a thousand observations whose likelihood peaks very near that of them all."""
        return [part.sketch() for part in self.parts]

    @property
    def is_alike(self) -> bool:
        """Whether every row has one distribution, so that they can be set beside it, or simulated from it."""
        return self.entry is None and self.exposure is None

    @cached_property
    def entries(self) -> list[Part]:
        """Each row is conditional on reaching its entry, so that probability enters with a negative weight."""
        if self.entry is None or not (is_late := self.entry > -np.inf).any():
            return []
        before = np.nextafter(self.entry[is_late], -np.inf)
        return [_distinct("above", before, np.full(len(before), np.inf), -self.weights[is_late])]

    def log_likelihood(self, law: Univariate) -> float:
        """For rounded values, that of the mean density in each cell, so that it compares with a density's."""
        if self.is_exact and self.is_alike and "parts" not in vars(self):  # a single pass does not repay a sort
            return float(Part("exact", self.lower, self.upper, self.weights).log_likelihood(law)[0])
        cells = sum(part.weights.sum() for part in self.parts if part.kind == "between")
        return float(
            sum(part.log_likelihood(law)[0] for part in self.parts + self.entries)
            - cells * np.log(self.resolution or 1)
        )


def _distinct(kind: str, lower: Floats, upper: Floats, weights: Floats) -> Part:
    if kind == "exact" and weights.min() == weights.max():
        lower = upper = np.sort(lower)
    else:
        order = np.argsort(upper if kind == "below" else lower)
        lower, upper, weights = lower[order], upper[order], weights[order]
    if (differs := (lower[1:] != lower[:-1]) | (upper[1:] != upper[:-1])).all():
        return Part(kind, lower, upper, weights)
    starts = np.flatnonzero(np.r_[True, differs])
    return Part(kind, lower[starts], upper[starts], np.add.reduceat(weights, starts))
