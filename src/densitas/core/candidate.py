"""How a kind of model offers itself to `fit`."""

from collections.abc import Callable
from dataclasses import dataclass

from densitas.core.estimator import DensityEstimator

WIDE = 100  # columns, past which a full covariance matrix costs too much
VERY_WIDE = 300  # numbers, past which only models that are linear in them are worth their time
_SEVERAL_NUMBERS, _ROWS_A_NUMBER = 6, 20


@dataclass(frozen=True)
class TableSize:
    rows: int
    numbers: int
    labels: int

    @property
    def has_few_rows(self) -> bool:
        """Too few for a full covariance matrix in each of several components."""
        return self.numbers >= _SEVERAL_NUMBERS and self.rows < _ROWS_A_NUMBER * self.numbers


@dataclass(frozen=True)
class Candidate:
    """One model that `fit` can try.

    Attributes
    ----------
    complexity
        Of candidates that tie, the least complex wins.
    build
        Makes the estimator, given how many members to average.
    suits
        Whether it is worth its time by default.
    is_screened
        Whether columns that depend on no other are modelled apart from it.
    """

    complexity: float
    build: Callable[[int], DensityEstimator]
    suits: Callable[[TableSize], bool]
    is_screened: bool = True
