"""The classical k-nearest-neighbour estimate, k / (n x volume), and the choice of its k."""

import math

import numpy as np

from densitas.models.kde.law import KernelMixture
from densitas.models.neighbors.search import Neighbors
from densitas.numerics.arrays import Floats, Ints, log_sum
from densitas.numerics.distinct import merged
from densitas.numerics.threads import parallel_map
from densitas.table.evidence import Evidence

_MOST_HELD = 2000
_PROBES = 4000
_MOST_K = 400


class Balls:
    """The smallest balls that hold a given weight of some points. `resolution` is the radius of a lone point."""

    def __init__(self, points: Floats, weights: Floats, resolution: float) -> None:
        self.points, self.weights = merged(points, weights)
        self._search, self._resolution = Neighbors(self.points), resolution
        self._fewest = np.cumsum(np.sort(self.weights))

    def log_masses(self, queries: Floats, ks: Ints, leave_out: bool = False) -> Floats:
        """log(k / volume) for each (k, query). With `leave_out`, queries are points and do not count themselves."""
        reach = min(int(np.searchsorted(self._fewest, ks.max())) + 1 + leave_out, len(self.points))
        parts = self._search.batches(len(queries), reach)
        return np.hstack(parallel_map(lambda rows: self._log_masses(queries[rows], ks, reach, leave_out), parts))

    def _log_masses(self, queries: Floats, ks: Ints, reach: int, leave_out: bool) -> Floats:
        distances, found = self._search.nearest(queries, reach)
        distances, found = distances[:, leave_out:], found[:, leave_out:]
        held, rows, dimensions = np.cumsum(self.weights[found], axis=1), np.arange(len(queries)), queries.shape[1]
        log_unit_ball = dimensions / 2 * math.log(math.pi) - math.lgamma(dimensions / 2 + 1)
        # Where copies of one point fill a ball, it would shrink to nothing. They stand for the room around them.
        rooms, is_full = np.zeros(len(queries)), held[:, 0] >= np.minimum(ks.min(), held[:, -1]) - 1e-9
        if (is_tied := is_full & ((held[:, 0] > 1) | (distances[:, 0] == 0))).any():
            rooms[is_tied] = self._room(found[is_tied, 0])
        logs = np.empty((len(ks), len(queries)))
        for place, k in enumerate(ks):
            last = np.minimum((held < k - 1e-9).sum(1), held.shape[1] - 1)
            is_inside = (last == 0) & (distances[:, 0] < rooms)
            masses = np.where(is_inside, held[:, 0], np.minimum(k, held[:, -1]))
            logs[place] = np.log(masses) - dimensions * np.log(np.where(is_inside, rooms, distances[rows, last]))
        return logs - log_unit_ball

    def _room(self, points: Ints) -> Floats:
        if len(self.points) == 1:
            return np.full(len(points), self._resolution)
        return self._search.nearest(self.points[points], 2)[0][:, 1] / 2

    def best_k(self) -> int:
        """The k with the best leave-one-out likelihood, once the estimate is scaled to sum to one over the data's box.

        Unscaled, the likelihood always favours the least k, which overstates the density the most.
        """
        count, dimensions = self.points.shape
        if count < 4:
            return max(1, min(2, int(self.weights.sum())))
        rng, copies = np.random.default_rng(0), float(np.median(self.weights))
        most = min(count // 2, _MOST_K) * max(copies, 1)
        ks = np.unique(np.rint(np.geomspace(max(2, min(2 * copies, most)), most, 16)).astype(int))
        held = rng.choice(count, min(count, _MOST_HELD), replace=False)
        fits = self.log_masses(self.points[held], ks, leave_out=True) @ self.weights[held] / self.weights[held].sum()
        # The integral is taken by importance sampling, from kernels about as wide as the balls.
        radii = self._search.nearest(self.points[held], min(count, 1 + round(math.sqrt(len(held)) / 2)))[0][:, -1]
        unit = radii.min() / math.sqrt(dimensions)
        proposal = KernelMixture.standard(self.points[held] / unit, self.weights[held], scales=radii / radii.min())
        probes = proposal.draw(Evidence.nothing(_PROBES, dimensions), rng)
        probes = probes[((probes * unit >= self.points.min(0)) & (probes * unit <= self.points.max(0))).all(1)]
        if len(probes) < _PROBES // 20:
            probes = proposal.draw(Evidence.nothing(_PROBES, dimensions), rng)
        log_totals = log_sum(self.log_masses(probes * unit, ks) - proposal.log_prob(Evidence.exact(probes)), axis=1)
        scores = fits - log_totals
        # Of those that sampling noise cannot tell from the best, the greatest gives the steadiest estimate.
        return int(ks[scores >= scores.max() - 0.4 / math.sqrt(len(held))].max())
