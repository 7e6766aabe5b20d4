"""The families of counts that share a fixed total."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from densitas.families.base import POSITIVE, SHARE, WHOLE, Family
from densitas.families.categorical import check_total
from densitas.numerics.arrays import Floats, log_sum, pick
from densitas.numerics.special import Real, log_rising
from densitas.table.columns import Column, Number
from densitas.table.evidence import Evidence


class CountVector(Family):
    """Counts that are independent but for their sum, `trials`. `logpdf` takes a complete row's own sum as given."""

    trials: int

    @property
    @abstractmethod
    def masses(self) -> Floats:
        """A number for each column, which adds when columns are pooled."""

    @abstractmethod
    def log_weight(self, mass: Real, count: Real) -> Floats:
        """The unnormalised log-probability of a count."""

    def default_columns(self) -> tuple[Column, ...]:
        column = Number("x", "count", 1.0, lower=0.0, declared=(True, False), storage="integer")
        expected = (self.trials * self.masses / self.masses.sum()).tolist()
        return tuple(replace(column, name=f"x{j}", centre=x, spread=math.sqrt(x + 1)) for j, x in enumerate(expected))

    @np.errstate(all="ignore")
    def score_coded(self, matrix: Floats) -> Floats:
        scores = self.log_weight(self.masses, matrix).sum(1) - self.log_weight(self.masses.sum(), matrix.sum(1))
        if (partial := np.isnan(matrix).any(1)).any():
            scores[partial] = super().score_coded(matrix[partial])
        return np.where(((matrix < 0) | (matrix % 1 > 0)).any(1), -np.inf, scores)

    @np.errstate(all="ignore")
    def log_prob(self, evidence: Evidence) -> Floats:
        first, last = self._ranges(evidence)
        gaps = np.isnan(evidence.lower)
        left, pooled = self.trials - np.where(gaps, 0, first).sum(1), gaps @ self.masses
        logs = np.where(gaps, 0, self.log_weight(self.masses, first)).sum(1)
        logs += np.where(left == 0, 0, np.where((left > 0) & (pooled > 0), self.log_weight(pooled, left), -np.inf))
        for row in np.flatnonzero((~gaps & (first != last)).any(1)):
            logs[row] = self._tables(first[row], last[row])[1][0][-1]
        return logs - self.log_weight(self.masses.sum(), self.trials)

    def draw(self, evidence: Evidence, rng: np.random.Generator) -> Floats:
        if evidence.is_blank:
            return rng.multinomial(self.trials, self._draw_shares(len(evidence), rng)).astype(float)
        draws, counts = np.empty(evidence.lower.shape), np.arange(self.trials + 1)[:, None]
        limits, kinds = np.unique(np.hstack(self._ranges(evidence)), axis=0, return_inverse=True)
        for kind, both in enumerate(limits):
            (own, onward), rows = self._tables(*np.split(both, 2)), np.flatnonzero(kinds == kind)
            left = np.full(len(rows), self.trials)
            for j, logs in enumerate(own):
                draws[rows, j] = taken = pick(
                    np.where(counts <= left, logs[:, None] + onward[j + 1][left - counts], -np.inf), rng
                )
                left = left - taken
        return draws

    @abstractmethod
    def _draw_shares(self, n: int, rng: np.random.Generator) -> Floats: ...

    def _ranges(self, evidence: Evidence) -> tuple[Floats, Floats]:
        return np.fmax(np.ceil(evidence.lower), 0), np.fmin(np.floor(evidence.upper), self.trials)

    @np.errstate(all="ignore")
    def _tables(self, first: Floats, last: Floats) -> tuple[Floats, list[Floats]]:
        """The log-weight of each allowed count in each column, and of each sum of the columns from each one on."""
        counts = np.arange(self.trials + 1)
        allowed = (counts >= first[:, None]) & (counts <= last[:, None])
        own = np.where(allowed, self.log_weight(self.masses[:, None], counts), -np.inf)
        onward = [np.where(counts == 0, 0, -np.inf)]
        for logs in own[::-1]:
            onward.insert(0, np.array([log_sum(logs[: total + 1] + onward[0][total::-1]) for total in counts]))
        return own, onward


@dataclass(frozen=True, eq=False, repr=False)
class Multinomial(CountVector):
    """How often each outcome comes up in `trials` independent tries."""

    probabilities: Floats
    trials: int = 1

    name = "multinomial"
    conjugacies = {(): "Outcomes"}  # a Dirichlet
    domains = {"probabilities": SHARE, "trials": WHOLE}
    axes = {"probabilities": 1}

    def __post_init__(self) -> None:
        super().__post_init__()
        check_total(self.probabilities)

    @property
    def params(self) -> dict[str, Any]:
        return {"probabilities": self.probabilities}

    @property
    def masses(self) -> Floats:
        return self.probabilities

    def log_weight(self, mass: Real, count: Real) -> Floats:
        return special.xlogy(count, mass) - special.gammaln(count + 1)

    def _draw_shares(self, n: int, rng: np.random.Generator) -> Floats:
        return np.tile(self.probabilities, (n, 1))

    def _in_scipy(self, stats: Any) -> Any:
        return stats.multinomial(self.trials, self.probabilities)


@dataclass(frozen=True, eq=False, repr=False)
class DirichletMultinomial(CountVector):
    """A multinomial whose probabilities are drawn from a Dirichlet."""

    concentration: Floats
    trials: int = 1

    name = "dirichlet_multinomial"
    domains = {"concentration": POSITIVE, "trials": WHOLE}
    axes = {"concentration": 1}

    @property
    def masses(self) -> Floats:
        return self.concentration

    def log_weight(self, mass: Real, count: Real) -> Floats:
        return log_rising(mass, count) - special.gammaln(count + 1)

    def _draw_shares(self, n: int, rng: np.random.Generator) -> Floats:
        return rng.dirichlet(self.concentration, n)

    def _in_scipy(self, stats: Any) -> Any:
        return stats.dirichlet_multinomial(self.concentration, self.trials)
