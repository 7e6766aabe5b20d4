"""Correlated Gaussians within several intervals at once, by Genz's separation of variables.

Limits and parameters come with one row for each problem. A gap has NaN limits.
"""

import math
from functools import cache

import numpy as np

from densitas.numerics.arrays import Floats, Ints, log_sum
from densitas.numerics.jit import kernel
from densitas.numerics.scalar import normal_interval, normal_interval_quantile
from densitas.numerics.threads import chunks

_PROPOSALS = 48
_NODES = {1: 48, 2: 1024}  # by dimension; Gauss rules, which converge fast
_ROUGH_NODES, _FINE_NODES = 512, 8192
_MOST_TERMS = 2**20


def box_log_probs(lower: Floats, upper: Floats, means: Floats, covariances: Floats, log_weights: Floats) -> Floats:
    """log P(lower < X < upper) for each (component, row). Components that matter to their row get more nodes."""

    def integrate(which: Ints, count: int) -> Floats:
        nodes, log_masses = rule(size - 1, count)
        parts = (which[part] for part in chunks(len(which), _MOST_TERMS // len(nodes)))
        problems = ((lower[part % rows], upper[part % rows], flat[0][part], flat[1][part]) for part in parts)
        return np.concatenate([np.empty(0), *(log_sum(paths(*own, nodes)[0] + log_masses, axis=1) for own in problems)])

    (rows, size), lower, upper = lower.shape, np.ascontiguousarray(lower), np.ascontiguousarray(upper)
    flat = means.reshape(-1, size), covariances.reshape(-1, size, size)
    log_probs = integrate(np.arange(log_weights.size), _NODES.get(size - 1, _ROUGH_NODES))
    if size - 1 > max(_NODES):
        joint = log_weights + log_probs.reshape(log_weights.shape)
        heavy = np.flatnonzero(joint > log_sum(joint) + math.log(0.02))
        log_probs[heavy] = integrate(heavy, _FINE_NODES)
    return log_probs.reshape(log_weights.shape)


@cache
def rule(dimensions: int, count: int) -> tuple[Floats, Floats]:
    """About `count` fixed nodes on the unit cube and their log-weights, so that an answer is the same at every call."""
    if dimensions == 0:
        return np.empty((1, 0)), np.zeros(1)
    if dimensions in _NODES:
        points, weights = np.polynomial.legendre.leggauss(min(round(count ** (1 / dimensions)), 256))
        points = (points + 1) / 2
        # A smooth step flattens the integrand's singularities at both ends.
        points, weights = points**2 * (3 - 2 * points), 3 * weights * points * (1 - points)
        index = np.indices([len(points)] * dimensions).reshape(dimensions, -1).T
        return np.ascontiguousarray(points[index]), np.log(weights)[index].sum(1)
    from scipy.stats import qmc

    nodes = qmc.Sobol(dimensions, rng=0).random_base2(round(math.log2(count)))
    return nodes, np.full(len(nodes), -math.log(len(nodes)))


@kernel
def _arrange(lower: Floats, upper: Floats, mean: Floats, covariance: Floats, order: Ints, root: Floats) -> int:
    """Order the coordinates from the most restricted to gaps, with the Cholesky factor in that order.

    Each choice is made given the expected values of those before it (Genz and Bretz, 2009).
    Returns how many coordinates are not gaps.
    """
    size, known = len(mean), 0
    centre, variance = mean.copy(), np.empty(size)
    for j in range(size):
        order[j], variance[j] = j, covariance[j, j]
        known += not math.isnan(lower[j])
    for j in range(size):
        best, least, expected = j, math.inf, 0.0
        for place in range(j, size):
            a = order[place]
            if not math.isnan(lower[a]):
                sd = math.sqrt(variance[a])
                log_prob, shift, _ = normal_interval((lower[a] - centre[a]) / sd, (upper[a] - centre[a]) / sd)
                if log_prob < least:
                    best, least, expected = place, log_prob, shift
        order[j], order[best] = order[best], order[j]
        chosen = order[j]
        root[chosen, j] = math.sqrt(variance[chosen])
        for place in range(j + 1, size):
            a = order[place]
            link = covariance[a, chosen]
            for earlier in range(j):
                link -= root[a, earlier] * root[chosen, earlier]
            root[a, j] = link / root[chosen, j]
            centre[a] += root[a, j] * expected
            variance[a] = max(variance[a] - root[a, j] ** 2, 1e-16 * covariance[a, a])
    return known


@kernel
def _walk(
    lower: Floats,
    upper: Floats,
    mean: Floats,
    order: Ints,
    root: Floats,
    shares: Floats,
    path: Floats,
    logs: Floats,
    start: int,
) -> float:
    """Place each coordinate at a given share of its interval, given those before it; return the path's log-weight.

    `logs` holds the log-weight up to each coordinate. Those before `start` stay where the last walk put them.
    """
    for j in range(start, len(path)):
        a, centre = order[j], mean[order[j]]
        for earlier in range(j):
            centre += root[a, earlier] * path[earlier]
        low, high = (lower[a] - centre) / root[a, j], (upper[a] - centre) / root[a, j]
        path[j], logs[j + 1] = low, logs[j]
        if low < high:
            logs[j + 1] += normal_interval(low, high)[0]
            if j < len(shares):
                path[j] = normal_interval_quantile(low, high, shares[j])
    return logs[len(path)]


@kernel
def paths(
    lower: Floats, upper: Floats, means: Floats, covariances: Floats, nodes: Floats
) -> tuple[Floats, Floats, Floats]:
    """For each row of the four arrays and each node of the unit cube, the log-weight of its path through the box.

    If the last coordinate is a gap, also its mean at the end of each path, and its variance there.
    """
    rows, size = means.shape
    log_weights, ends, variances = np.empty((rows, len(nodes))), np.empty((rows, len(nodes))), np.empty(rows)
    order, root, path = np.empty(size, np.int64), np.empty((size, size)), np.empty(size)
    logs = np.zeros(size + 1)
    for i in range(rows):
        known = _arrange(lower[i], upper[i], means[i], covariances[i], order, root)
        variances[i] = root[size - 1, size - 1] ** 2
        for node in range(len(nodes)):
            same = int(node > 0 and nodes[node, 0] == nodes[node - 1, 0])  # in a product rule, most nodes start alike
            log_weights[i, node] = _walk(
                lower[i], upper[i], means[i], order, root, nodes[node], path[:known], logs, same
            )
            ends[i, node] = means[i, size - 1]
            for j in range(known if known < size else 0):
                ends[i, node] += root[size - 1, j] * path[j]
    return log_weights, ends, variances


@kernel
def draw_within(
    lower: Floats,
    upper: Floats,
    means: Floats,
    covariances: Floats,
    components: Ints,
    noise: Floats,
    rng: np.random.Generator,
) -> None:
    """Turn each row of standard normal `noise` into a draw from its component, within that row's limits.

    One interval is drawn exactly. With more, one of several weighted paths is kept, so rare limits cost no more.
    """
    size = means.shape[1]
    order, root = np.empty(size, np.int64), np.empty((size, size))
    shares, path, kept, logs = np.empty(size), np.empty(size), np.empty(size), np.zeros(size + 1)
    for i in range(len(noise)):
        mean = means[components[i]]
        known = _arrange(lower[i], upper[i], mean, covariances[components[i]], order, root)
        intervals, best = 0, -math.inf
        for j in range(size):
            intervals += lower[i, j] < upper[i, j]
            kept[j] = noise[i, j]
        for _ in range(_PROPOSALS if intervals > 1 else 1):
            for j in range(known):
                shares[j] = max(rng.random(), 1e-16)
            key = _walk(lower[i], upper[i], mean, order, root, shares, path[:known], logs, 0)
            key -= math.log(-math.log(rng.random()))
            if key >= best:
                best = key
                for j in range(known):
                    kept[j] = path[j]
        for j in range(size):
            a, value = order[j], mean[order[j]]
            for earlier in range(j + 1):
                value += root[a, earlier] * kept[earlier]
            noise[i, a] = min(max(value, lower[i, a]), upper[i, a]) if j < known else value
