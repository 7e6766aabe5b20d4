"""The geometric family."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import special

from densitas.families.base import SHARE
from densitas.families.univariate import Counting
from densitas.numerics.arrays import Floats
from densitas.numerics.special import Tails, both_tails


@dataclass(frozen=True, eq=False, repr=False)
class Geometric(Counting):
    """The number of failures before the first success, from 0 up, when each try succeeds with probability `p`."""

    p: float

    name = "geometric"
    suits = "counts"
    is_candidate = True
    domains = {"p": SHARE._replace(wording="above 0 and at most 1", admits=lambda p: (p > 0) & (p <= 1))}
    is_solved = True

    def _log_pdf(self, x: Floats) -> Floats:
        return np.log(self.p) + special.xlog1py(x, -self.p)

    def _log_tails(self, x: Floats) -> Tails:
        return both_tails((x + 1) * np.log1p(-self.p), is_lower=False)

    def random(self, n: int, rng: np.random.Generator) -> Floats:
        return rng.geometric(self.p, n).astype(float) - 1

    @classmethod
    def guess(cls, x: Floats, shares: Floats) -> Self:
        return cls.stacked(p=1 / (1 + shares @ x))

    def _in_scipy(self, stats: Any) -> Any:
        return stats.geom(self.p, loc=-1)
