"""Fitted mixtures that can go on learning: from all rows in passes, or from a stream batch by batch."""

from dataclasses import dataclass, replace

from densitas.core.law import Law
from densitas.core.refining import Gathered, Refiner
from densitas.models.mixture.data import Coding
from densitas.models.mixture.factors import problem_for
from densitas.models.mixture.law import GaussianMixture
from densitas.models.mixture.patterns import Part
from densitas.models.mixture.problem import MixtureProblem, Statistics
from densitas.models.mixture.tiles import Tiles
from densitas.numerics.arrays import Floats
from densitas.numerics.moments import Moments

_FORGETTING = 0.7  # a batch counts for its share of all rows to this power (Cappé and Moulines, 2009)


@dataclass(frozen=True, eq=False)
class MixtureRefiner(Refiner):
    """An average of one or more mixtures, each given as its number of components and its parameters."""

    coding: Coding
    members: tuple[tuple[int, Floats], ...]

    @property
    def mixture(self) -> GaussianMixture:
        return GaussianMixture.average([self.coding.mixture(p.unpack(vector)) for p, vector in self._problems([])])

    @property
    def law(self) -> Law:
        return self.coding.law(self.mixture)

    def gather(self, matrix: Floats, weights: Floats) -> Gathered:
        tiles = Tiles.of(self.coding.rows(matrix, weights))
        parts = tuple(problem.statistics(problem.unpack(vector)) for problem, vector in self._problems([Part(tiles)]))
        return Gathered(sum(part.log_likelihood for part in parts) / len(parts), parts)

    def updated(self, gathered: Gathered) -> MixtureRefiner:
        steps = zip(self._problems([]), gathered.parts, strict=True)
        return replace(self, members=tuple((p.components, p.maximise(vector, part)[1]) for (p, vector), part in steps))

    def _problems(self, parts: list[Part]) -> list[tuple[MixtureProblem, Floats]]:
        return [(problem_for(parts, self.coding.form, components), vector) for components, vector in self.members]


def running_average(earlier: Statistics, batch: Statistics) -> Statistics:
    """Online EM's statistics. Earlier rows were judged by earlier parameters, so they count for a little less."""
    before, now = float(earlier.moments.weight.sum()), float(batch.moments.weight.sum())
    share = (now / (before + now)) ** _FORGETTING
    return _scaled(earlier, (1 - share) * (before + now) / before).merge(_scaled(batch, share * (before + now) / now))


def _scaled(statistics: Statistics, factor: float) -> Statistics:
    log_likelihood, (weight, mean, scatter), label_counts = statistics
    return Statistics(factor * log_likelihood, Moments(factor * weight, mean, factor * scatter), factor * label_counts)
