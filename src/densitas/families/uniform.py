"""The uniform family."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from densitas.errors import DensitasError
from densitas.families.base import LOCATION
from densitas.families.univariate import Univariate
from densitas.numerics.arrays import Floats
from densitas.numerics.special import Real, Tails


@dataclass(frozen=True, eq=False, repr=False)
class Uniform(Univariate):
    """Every value from `low` to `high` is as likely as any other."""

    low: float = 0.0
    high: float = 1.0

    name = "uniform"
    suits = "any sign"
    domains = {"low": LOCATION, "high": LOCATION}
    edges = {"low": -1, "high": 1}
    is_solved = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.low < self.high:
            raise DensitasError(f"Uniform's low must be below its high, not {self.low} and {self.high}.")

    @property
    def support(self) -> tuple[Real, Real]:
        return self.low, self.high

    def _log_pdf(self, x: Floats) -> Floats:
        return 0 * x - np.log(self.high - self.low)

    def _log_tails(self, x: Floats) -> Tails:
        return np.log((x - self.low) / (self.high - self.low)), np.log((self.high - x) / (self.high - self.low))

    def _quantile(self, below: Floats, above: Floats) -> Floats:
        return self.low + below * (self.high - self.low)

    @classmethod
    def guess(cls, x: Floats, shares: Floats) -> Self:
        return cls.stacked(low=x.min(), high=x.max())

    def _in_scipy(self, stats: Any) -> Any:
        return stats.uniform(self.low, self.high - self.low)
