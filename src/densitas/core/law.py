"""The contract that every model meets. It sees only coded matrices; `Distribution` adds names and queries."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from densitas.core.checks import Sizes
from densitas.numerics.arrays import Floats, Ints
from densitas.table.evidence import Evidence

Profile: TypeAlias = Callable[[Ints, Floats, Floats], Floats]
"""One column's law in each row: maps (rows, lower, upper), three equally long vectors, to log-probabilities."""


class Law(ABC):
    """A probability law over coded columns, with all of its mass inside their supports.

    A law that goes into model files is a frozen dataclass of arrays, plain values and other laws.
    """

    @abstractmethod
    def log_prob(self, evidence: Evidence) -> Floats:
        """For each row, the log of its probability, times its density in the numbers that are known exactly."""

    @abstractmethod
    def draw(self, evidence: Evidence, rng: np.random.Generator) -> Floats:
        """For each row, one complete row drawn given what is known. Numbers are not rounded yet."""

    def profile(self, evidence: Evidence, column: int) -> Profile:
        """`log_prob` as a function of one column's limits, with the rest of each row held as it is.

        Queries call it many times, so a law that can do the work on the other columns once overrides this.
        """

        def log_prob(rows: Ints, lower: Floats, upper: Floats) -> Floats:
            if not len(rows):
                return np.empty(0)
            return self.log_prob(evidence.take(rows).with_column(column, lower, upper, span=True))

        return log_prob

    def validate(self, sizes: Sizes) -> None:
        """Raise unless the law, as read from a file, fits columns with these numbers of labels (0 for a number)."""
        raise ValueError("a law that model files do not hold")
