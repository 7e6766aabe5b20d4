"""Carrying a fit on to rows that it has not seen, as map and merge over batches.

A refiner holds parameters and no rows, so it is small enough to send to every worker.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from densitas.core.law import Law
from densitas.numerics.arrays import Floats


class Gathered(NamedTuple):
    """The log-likelihood of some rows, up to a constant, and statistics that each have `merge` or add up."""

    log_likelihood: float
    parts: tuple[Any, ...] = ()

    def merge(self, other: Gathered) -> Gathered:
        pairs = zip(self.parts, other.parts, strict=True)
        parts = tuple(a + b if isinstance(a, np.ndarray) else a.merge(b) for a, b in pairs)
        return Gathered(self.log_likelihood + other.log_likelihood, parts)


class Refiner(ABC):
    @property
    def can_learn(self) -> bool:
        return True

    @property
    @abstractmethod
    def law(self) -> Law: ...

    @abstractmethod
    def gather(self, matrix: Floats, weights: Floats) -> Gathered:
        """The E step, on one batch of coded rows."""

    @abstractmethod
    def updated(self, gathered: Gathered) -> Refiner:
        """The M step, on what all batches gave."""


@dataclass(frozen=True, eq=False)
class Fixed(Refiner):
    """A law that stays as its sample gave it."""

    fitted: Law

    @property
    def can_learn(self) -> bool:
        return False

    @property
    def law(self) -> Law:
        return self.fitted

    def gather(self, matrix: Floats, weights: Floats) -> Gathered:
        return Gathered(0.0)

    def updated(self, gathered: Gathered) -> Refiner:
        return self


@dataclass(frozen=True, eq=False)
class Composite(Refiner):
    """Refiners of the parts of one law. Each sees the rows through its own of `views`; `combine` joins their laws."""

    members: tuple[Refiner, ...]
    views: tuple[Callable[[Floats], Floats], ...]
    combine: Callable[[tuple[Law, ...]], Law]
    discount: float = 1.0

    @property
    def can_learn(self) -> bool:
        return any(member.can_learn for member in self.members)

    @property
    def law(self) -> Law:
        return self.combine(tuple(member.law for member in self.members))

    def gather(self, matrix: Floats, weights: Floats) -> Gathered:
        pairs = zip(self.members, self.views, strict=True)
        parts = tuple(member.gather(view(matrix), weights / self.discount) for member, view in pairs)
        return Gathered(sum(part.log_likelihood for part in parts), parts)

    def updated(self, gathered: Gathered) -> Refiner:
        pairs = zip(self.members, gathered.parts, strict=True)
        return replace(self, members=tuple(member.updated(part) for member, part in pairs))


def only(laws: tuple[Law, ...]) -> Law:
    (law,) = laws
    return law
