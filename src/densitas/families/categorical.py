"""The categorical family, and its conjugate prior."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from densitas.errors import DensitasError
from densitas.families.base import POSITIVE, SHARE, Family
from densitas.families.beta import Beta
from densitas.numerics.arrays import Floats, pick, quiet_log
from densitas.table.columns import Column, Label, Labels, Number
from densitas.table.evidence import Evidence


@dataclass(frozen=True, eq=False, repr=False)
class Categorical(Family):
    """One of several `labels`, which are 0, 1, 2 and so on unless they are given."""

    probabilities: Floats
    labels: tuple[Label, ...] | None = None

    name = "categorical"
    conjugacies = {(): "Choices"}  # a Dirichlet
    domains = {"probabilities": SHARE}
    axes = {"probabilities": 1}

    def __post_init__(self) -> None:
        super().__post_init__()
        check_total(self.probabilities)
        object.__setattr__(
            self, "labels", tuple(range(len(self.probabilities)) if self.labels is None else self.labels)
        )
        if len(set(self.labels or ())) != len(self.probabilities):
            raise DensitasError(f"Categorical needs {len(self.probabilities)} different labels, not {self.labels}.")

    def default_columns(self) -> tuple[Column, ...]:
        return (Labels("x0", "categorical", self.labels or (), declared=True),)

    def log_prob(self, evidence: Evidence) -> Floats:
        if evidence.masks:
            return quiet_log(evidence.masks[0] @ self.probabilities)
        return np.append(quiet_log(self.probabilities), 0)[
            np.fmin(evidence.lower[:, 0], len(self.probabilities)).astype(int)
        ]

    def draw(self, evidence: Evidence, rng: np.random.Generator) -> Floats:
        if evidence.is_blank:
            return rng.choice(len(self.probabilities), (len(evidence), 1), p=self.probabilities).astype(float)
        return pick(quiet_log(evidence.allowed(0, len(self.probabilities)) * self.probabilities).T, rng)[
            :, None
        ].astype(float)

    def _in_scipy(self, stats: Any) -> Any:
        return stats.rv_discrete(values=(np.arange(len(self.probabilities)), self.probabilities))


@dataclass(frozen=True, eq=False, repr=False)
class Dirichlet(Family):
    """Shares that sum to one. A single `concentration` stands for the same value for every label of the data."""

    concentration: Floats

    name = "dirichlet"
    domains = {"concentration": POSITIVE}
    axes = {"concentration": 1}

    @property
    def shares(self) -> Beta:
        """The distribution of each share alone, stacked."""
        return Beta.stacked(a=self.concentration, b=self.concentration.sum() - self.concentration)

    def mean(self) -> Any:
        return self.concentration / self.concentration.sum()

    def marginal(self, columns: Any) -> Any:
        if not isinstance(columns, str | int):
            return super().marginal(columns)
        j = self.schema.index(columns)
        return Beta(self.shares.params["a"][j], self.shares.params["b"][j], space=self.schema.select([j]))

    def default_columns(self) -> tuple[Column, ...]:
        shares = enumerate(self.mean().tolist())
        return tuple(
            Number(f"x{j}", lower=0.0, upper=1.0, declared=(True, True), centre=x, spread=x) for j, x in shares
        )

    @np.errstate(all="ignore")
    def log_prob(self, evidence: Evidence) -> Floats:
        x, ranged = evidence.lower, evidence.lower < evidence.upper
        known = ~np.isnan(x) & ~ranged
        # The shares that are not known add up to one share, whose concentration is their sum.
        left, pooled = 1 - np.where(known, x, 0).sum(1), ~known @ self.concentration
        logs = np.where(known, special.xlogy(self.concentration - 1, x) - special.gammaln(self.concentration), 0).sum(1)
        logs += special.gammaln(self.concentration.sum())
        logs += np.where(pooled > 0, special.xlogy(pooled - 1, left) - special.gammaln(pooled), 0)
        if len(rows := np.flatnonzero(ranged.any(1))):
            part, lower, upper = self._ranged_share(evidence.take(rows))
            logs[rows] += np.where(part.b > 0, part.log_between(lower, upper), np.log((lower <= 1) & (upper >= 1)))
        return np.where(np.where(pooled > 0, left >= 0, np.abs(left) < 1e-9), logs, -np.inf)

    def draw(self, evidence: Evidence, rng: np.random.Generator) -> Floats:
        x, ranged = evidence.lower.copy(), evidence.lower < evidence.upper
        if len(rows := np.flatnonzero(ranged.any(1))):
            (part, lower, upper), below = self._ranged_share(evidence.take(rows)), rng.random(len(rows))
            left = 1 - np.nansum(np.where(ranged, 0, x), 1)[rows]
            x[ranged] = left * np.where(part.b > 0, part.point_within(lower, upper, below, 1 - below), 1)
        free = np.isnan(x) * np.maximum(rng.gamma(self.concentration, size=x.shape), 1e-300)
        return np.where(np.isnan(x), free * ((1 - np.nansum(x, 1)) / np.maximum(free.sum(1), 1e-300))[:, None], x)

    def _ranged_share(self, evidence: Evidence) -> tuple[Beta, Floats, Floats]:
        """The law and limits of each row's one share that is given as a range, as a part of what is not known."""
        ranged = evidence.lower < evidence.upper
        if ranged.sum(1).max() > 1:
            raise DensitasError("A Dirichlet takes a range on one share at a time. For more, count among its samples.")
        left = 1 - np.nansum(np.where(ranged, 0, evidence.lower), 1)
        part = Beta.stacked(a=ranged @ self.concentration, b=np.isnan(evidence.lower) @ self.concentration)
        return part, evidence.lower[ranged] / left, evidence.upper[ranged] / left

    def _in_scipy(self, stats: Any) -> Any:
        return stats.dirichlet(self.concentration)


def check_total(probabilities: Floats) -> None:
    if abs(probabilities.sum() - 1) > 1e-8:
        raise DensitasError(f"The probabilities sum to {probabilities.sum():.10g}. Make them sum to 1.")
