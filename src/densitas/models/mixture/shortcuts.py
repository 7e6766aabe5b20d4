"""The quick ways through many components of a block of numbers, and which row takes which."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from densitas.core.tables import Wanted
from densitas.models.mixture.condensing import FEW
from densitas.models.mixture.points import PointScorer
from densitas.models.mixture.pruning import Pruner
from densitas.models.mixture.sweeping import Precisions, sweep
from densitas.numerics.arrays import Bools, Floats, Ints
from densitas.table.evidence import Evidence

_ROUGH_DEPTH, _EXACT_DEPTH = 10.0, 24.0  # nats below a row's heaviest component
_FEWEST_CELLS = 3
_ROUGH_WORK, _EXACT_WORK = 200, 600  # cells times components, from which on pruning pays
_WIDE_SHARE = 0.25  # of a row's numbers, from which on its wide cells cost more than the pruning would
_WIDER = 6.0
_FARTHEST = 1e4  # sds of the tightest component, beyond which a product of values has too few digits


@dataclass(frozen=True, eq=False)
class Shortcuts:
    """`means` is (component, number), and a `joint` is (row, component). A row's way never depends on other rows."""

    weights: Floats
    means: Floats
    covariances: Floats

    def roughly(
        self, evidence: Evidence, joint: Floats, wanted: Wanted, needs_tails: bool = False
    ) -> dict[int, tuple[Floats, Floats]]:
        """`sweep`, with its results for each wanted number. Far tails are those of components that a row hardly has."""
        places, starts = np.full(evidence.lower.shape, -1), np.cumsum([0, *map(len, wanted.values())])
        own = {j: slice(start, start + len(rows)) for (j, rows), start in zip(wanted.items(), starts, strict=False)}
        for j, rows in wanted.items():
            places[rows, j] = np.arange(own[j].start, own[j].stop)
        lower, upper = np.array(evidence.lower, order="C"), np.array(evidence.upper, order="C")
        results = np.empty((starts[-1], 3, FEW)), np.empty(starts[-1])

        is_pruned = is_plain = np.zeros(len(lower), bool)
        if len(self.weights) > FEW and not needs_tails:
            wide, is_wanted = self._wide_cells(lower, upper), places >= 0
            is_pruned = wide >= max(_WIDE_SHARE * lower.shape[1], _ROUGH_WORK / len(self.weights))
            is_pruned &= ~(is_wanted & ~np.isnan(lower)).any(1)  # without a known value, any component may be heavy
            is_plain = (wide == 0) & ~is_wanted.any(1) & self._is_near(lower)
        if len(rows := np.flatnonzero(is_pruned)):
            self._pruner(self._blurred, _ROUGH_DEPTH)(rows, lower, upper, places, joint, *results)
        if len(rows := np.flatnonzero(is_plain)):
            self._points.add(rows, lower, upper, joint)
        sweep(np.flatnonzero(~is_pruned & ~is_plain), lower, upper, places, joint, *results, *self._precisions)
        return {j: (results[0][part], results[1][part]) for j, part in own.items()}

    def suits_exactly(self, evidence: Evidence) -> bool:
        """Whether `exactly` saves time. The work in each component is cubic in a row's cells."""
        cells = (evidence.lower < evidence.upper).any(0).sum()
        is_large = cells >= max(_FEWEST_CELLS, _EXACT_WORK / len(self.weights))
        return bool(is_large and not evidence.span_flags.any())

    def exactly(self, evidence: Evidence, joint: Floats) -> None:
        """Add the log-probability of the numbers, exactly in every component that adds a digit to their sum."""
        lower, upper = np.array(evidence.lower, order="C"), np.array(evidence.upper, order="C")
        nowhere, has_wide = np.full(lower.shape, -1), self._wide_cells(lower, upper) > 0
        for is_blurred in set(has_wide.tolist()):
            pruner = self._pruner(self._blurred if is_blurred else self._points, _EXACT_DEPTH)
            pruner(
                np.flatnonzero(has_wide == is_blurred), lower, upper, nowhere, joint, np.empty((0, 3, FEW)), np.empty(0)
            )

    def _wide_cells(self, lower: Floats, upper: Floats) -> Ints:
        return np.asarray((upper - lower > self._precisions.widest).sum(1))

    def _is_near(self, values: Floats) -> Bools:
        reach = _FARTHEST / np.sqrt(np.einsum("iik->ik", self._precisions.matrices).max(1))
        return np.asarray(~(np.abs(values - self.weights @ self.means) > reach).any(1))

    def _pruner(self, screen: PointScorer, depth: float) -> Pruner:
        means, covariances = (np.require(own, float, ["C", "W"]) for own in (self.means, self.covariances))
        return Pruner(means, covariances, screen, depth)

    @cached_property
    def _precisions(self) -> Precisions:
        return Precisions.of(self.weights, self.means, self.covariances)

    @cached_property
    def _points(self) -> PointScorer:
        precisions = self._precisions
        return PointScorer(self.weights @ self.means, self.means, self.covariances, precisions.widest, precisions)

    @cached_property
    def _blurred(self) -> PointScorer:
        """It takes wider cells as points, under components that are blurred to make up for that."""
        widest = self._precisions.widest
        covariances = self.covariances + np.diag(widest**2)
        precisions = Precisions.of(self.weights, self.means, covariances)
        return PointScorer(self.weights @ self.means, self.means, covariances, _WIDER * widest, precisions)
