"""Starting points for a mixture, from k-means++ on numbers and labels together."""

import numpy as np

from densitas.models.mixture.problem import MixtureProblem, Parameters
from densitas.models.mixture.tiles import StandardRows
from densitas.numerics.arrays import Floats, Ints
from densitas.numerics.jit import jit, summing_jit

_LLOYD_STEPS = 6
_FARTHEST = 6.0  # sds; beyond it an outlier would claim a centre in every start
_MOST_DIMENSIONS = 64  # for labels; more are projected at random


def resample(rows: StandardRows, size: int) -> StandardRows:
    """About `size` rows that stand for all, or all if they are few.

    The draw is systematic along a sorted order, so it is the same for a weight of 2 as for a repeated row.
    """
    key = np.nan_to_num(rows.values) @ np.cos(1.0 + np.arange(rows.values.shape[1]))
    order = np.argsort(key, kind="stable")
    total = rows.weights.sum()
    if total <= size:
        return rows.take(order)
    marks = (np.arange(size) + 0.37) * (total / size)
    chosen, counts = np.unique(np.searchsorted(rows.weights[order].cumsum(), marks), return_counts=True)
    return rows.take(order[chosen])._replace(weights=counts * (total / size))


class Seeder:
    def __init__(self, rows: StandardRows, variances: Floats, label_shares: Floats, rng: np.random.Generator) -> None:
        self._rows, self._variances, self._label_shares = rows, variances, label_shares
        self._seen = ~np.isnan(rows.values)
        self._values = np.nan_to_num(rows.values)
        centred = (self._values - self._average(rows.weights[None], 0.0)) * self._seen
        numbers = np.clip(centred / np.sqrt(variances), -_FARTHEST, _FARTHEST)
        self._points = np.ascontiguousarray(np.hstack([numbers, _embedded(rows.codes, label_shares, rng)]).T)

    def start(self, problem: MixtureProblem, rng: np.random.Generator, settle: bool) -> Floats:
        """Parameters for `problem`. Starts that do not `settle` into k-means clusters differ more from each other."""
        count, rows = problem.components, self._rows
        draws = rng.random((count, 2 + int(np.log(count)) if settle else 1))
        clusters = _cluster(self._points, rows.weights, draws, _LLOYD_STEPS if settle else 0)
        membership = (clusters == np.arange(count)[:, None]) * rows.weights
        means = self._average(membership, self._average(rows.weights[None], 0.0))
        residuals = (self._values - means[clusters]) ** 2 + rows.blur
        pooled = (rows.weights @ (residuals * self._seen) + 1e-3 * self._variances) / (rows.weights @ self._seen + 1e-3)
        if problem.form.covariance == "spherical" and len(pooled):
            pooled[:] = pooled.mean()
        counts = np.zeros((count, len(self._label_shares) + 1))
        np.add.at(counts, (clusters[:, None], rows.codes), rows.weights[:, None])
        sizes = membership.sum(1) + 1.0

        vector = np.zeros(problem.size)
        start = problem.unpack(vector)
        blocks, size = problem.form.blocks
        start.log_weights[:] = np.log(sizes)
        start.means[:] = means.reshape(count, blocks, size)
        start.covariances[:] = pooled.reshape(blocks, size, 1) * np.eye(size)
        start.log_noise[:] = np.log(pooled[: start.log_noise.shape[1]])
        start.log_labels[:, :-1] = np.log(counts[:, :-1] / sizes[:, None] + 0.3 * self._label_shares)
        return problem.normalised(vector)

    def _average(self, membership: Floats, fallback: Floats | float) -> Floats:
        seen = membership @ self._seen
        return np.where(seen > 0, membership @ self._values / np.where(seen > 0, seen, 1), fallback)


def _embedded(codes: Ints, shares: Floats, rng: np.random.Generator) -> Floats:
    """Labels as points, about as far apart when they differ as two random values of a standardised number."""
    present, first_rows = np.unique(codes, return_index=True)
    present = present[np.argsort(first_rows)]  # in order of appearance, so that spellings change nothing
    present = present[present < len(shares)]
    if len(present) <= _MOST_DIMENSIONS:
        directions = np.eye(len(present))
    else:
        directions = rng.standard_normal((len(present), _MOST_DIMENSIONS)) / np.sqrt(_MOST_DIMENSIONS)
    table = np.zeros((len(shares) + 1, directions.shape[1]))
    table[present] = directions
    return sum((table[column] for column in codes.T), np.zeros((len(codes), table.shape[1])))


@jit
def _distances(points: Floats, centre: Floats, distances: Floats) -> None:
    for i in range(len(distances)):
        distances[i] = 0.0
    for j in range(len(points)):
        coordinate = centre[j]
        for i in range(len(distances)):
            distances[i] += (points[j, i] - coordinate) ** 2


@summing_jit
def _cost(weights: Floats, nearest: Floats, distances: Floats) -> float:
    total = 0.0
    for i in range(len(weights)):
        total += weights[i] * min(nearest[i], distances[i])
    return total


@jit
def _cluster(points: Floats, weights: Floats, draws: Floats, steps: int) -> Ints:
    """Each point's cluster after greedy k-means++, with one trial for each of `draws`, and some Lloyd steps."""
    dimensions, count = points.shape
    centres, trial, sizes = np.empty((len(draws), dimensions)), np.empty(dimensions), np.empty(len(draws))
    nearest, distances, clusters = np.full(count, 1e100), np.empty(count), np.zeros(count, np.int64)
    for step in range(steps + 1):
        for k in range(len(draws)):
            total, least = _cost(weights, nearest, nearest), np.inf
            for draw in draws[k, : 0 if step else len(draws[k]) if k else 1]:
                left, row = draw * total, 0
                while row < count - 1 and left >= weights[row] * nearest[row]:
                    left, row = left - weights[row] * nearest[row], row + 1
                for j in range(dimensions):
                    trial[j] = points[j, row]
                _distances(points, trial, distances)
                cost = _cost(weights, nearest, distances)
                if cost < least * (1 - 1e-9):
                    least = cost
                    for j in range(dimensions):
                        centres[k, j] = trial[j]
            _distances(points, centres[k], distances)
            for i in range(count):
                if k == 0 or distances[i] < nearest[i] * (1 - 1e-9):  # ties must not hang on rounding
                    nearest[i], clusters[i] = distances[i], k
        for k in range(len(draws)):
            sizes[k] = 1e-100
            for j in range(dimensions):
                centres[k, j] *= 1e-100
        for i in range(count):
            sizes[clusters[i]] += weights[i]
            for j in range(dimensions):
                centres[clusters[i], j] += weights[i] * points[j, i]
        for k in range(len(draws)):
            for j in range(dimensions):
                centres[k, j] /= sizes[k]
    return clusters


def split_start(smaller: Parameters, problem: MixtureProblem, rng: np.random.Generator) -> Floats:
    """Parameters for `problem` from a fit with fewer components, by halving the heaviest along random directions."""
    count = len(smaller.log_weights)
    halved = np.argsort(-smaller.log_weights.round(6), kind="stable")[: problem.components - count]
    vector = np.zeros(problem.size)
    start = problem.unpack(vector)
    for new, old in zip(start, smaller, strict=True):
        new[:] = np.concatenate([old, old[halved]])
    covariances = smaller.covariances[halved]
    # Multiplying by the covariance leans each direction towards its component's longest axis.
    direction = rng.standard_normal((*covariances.shape[:-1], 1))
    shift = covariances @ direction
    shift *= 0.7 / np.sqrt((direction * shift).sum((1, 2, 3), keepdims=True) + 1e-300)
    # Labels lean by an amount that hangs on their shares, which their spelling cannot change.
    tilt = 0.5 * np.cos(rng.uniform(0, 1e6, (len(halved), 1)) * problem.form.label_shares.round(9))
    for rows, side in ((halved, 1), (slice(count, None), -1)):
        start.log_weights[rows] -= np.log(2)
        start.means[rows] += side * shift[..., 0]
        start.covariances[rows] -= shift * shift.swapaxes(-1, -2)
        start.log_labels[rows, :-1] += side * tilt
    return problem.normalised(vector)
