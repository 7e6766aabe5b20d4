"""Correlated Gaussians within several intervals at once, by Genz's separation of variables.

Limits and parameters come with one row for each problem. A missing value has NaN limits.
"""

import math
from functools import cache

import numpy as np
lazy from scipy.stats import qmc

from densitas.numerics.arrays import Bools, Floats, Ints, log_sum
from densitas.numerics.jit import inline, jit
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
    nodes = qmc.Sobol(dimensions, rng=0).random_base2(round(math.log2(count)))
    return nodes, np.full(len(nodes), -math.log(len(nodes)))


@jit
def _arrange(lower: Floats, upper: Floats, mean: Floats, covariance: Floats, order: Ints, root: Floats) -> int:
    """Order the coordinates from the most restricted to missing values, with the Cholesky factor in that order.

    Each choice is made given the expected values of those before it (Genz and Bretz, 2009).
    Returns how many coordinates are known.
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


@jit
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


@jit
def paths(
    lower: Floats, upper: Floats, means: Floats, covariances: Floats, nodes: Floats
) -> tuple[Floats, Floats, Floats]:
    """For each row of the four arrays and each node of the unit cube, the log-weight of its path through the box.

    If the last coordinate is a missing value, also its mean at the end of each path, and its variance there.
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


@jit
def draw_within(
    lower: Floats,
    upper: Floats,
    spans: Bools,
    means: Floats,
    covariances: Floats,
    rows: Ints,
    components: Ints,
    noise: Floats,
) -> None:
    """Turn each row of standard normal `noise` into a draw from its component, within the limits of its `rows` entry.

    One interval is drawn exactly. With more, one of several weighted paths is kept, so rare limits cost no more.
    """
    count, size = means.shape
    made_for, slots, used, row = np.full(count, -1), np.zeros(count, np.int64), 0, -1
    centres, roots, orders = np.empty((count, size)), np.empty((count, size, size)), np.empty((count, size), np.int64)
    free, limits, work = np.empty(size, np.int64), np.empty((2, size)), np.empty((size + 1, size))
    shares, path, kept, logs = np.empty(size), np.empty(size), np.empty(size), np.zeros(size + 1)
    unknown = intervals = 0
    for i in range(len(noise)):
        if rows[i] != row:
            row, used, unknown, intervals = rows[i], 0, 0, 0
            for a in range(size):
                if spans[row, a] or math.isnan(lower[row, a]):
                    free[unknown], limits[0, unknown], limits[1, unknown] = a, lower[row, a], upper[row, a]
                    unknown, intervals = unknown + 1, intervals + spans[row, a]
        k = components[i]
        if unknown and made_for[k] != row:  # a row's draws share the work on each component
            made_for[k], slots[k] = row, used
            _given_values(lower[row], upper[row], spans[row], means[k], covariances[k], free[:unknown], work)
            for a in range(unknown):
                centres[used, a] = work[size, a]
            _arrange(limits[0], limits[1], centres[used, :unknown], work, orders[used], roots[used])
            used += 1
        slot = slots[k]
        for j in range(unknown):
            kept[j] = noise[i, free[orders[slot, j]]]
        if intervals:
            for j in range(intervals):
                shares[j] = min(max(0.5 * math.erfc(-kept[j] / math.sqrt(2)), 1e-16), 1 - 1e-16)
            state, total = np.uint64(shares[0] * 2.0**53), -math.inf
            for _ in range(_PROPOSALS if intervals > 1 else 1):
                walked = path[:intervals]
                weight = _walk(limits[0], limits[1], centres[slot], orders[slot], roots[slot], shares, walked, logs, 0)
                total = np.logaddexp(total, weight)
                state, chance = _next_uniform(state)
                if not weight - total < math.log(chance):
                    for j in range(intervals):
                        kept[j] = walked[j]
                for j in range(intervals):
                    state, shares[j] = _next_uniform(state)
        for a in range(size):
            noise[i, a] = _inside(lower[row, a], upper[row, a], means[k, a])
        for j in range(unknown):
            a = orders[slot, j]
            value = centres[slot, a]
            for earlier in range(j + 1):
                value += roots[slot, a, earlier] * kept[earlier]
            noise[i, free[a]] = min(max(value, limits[0, a]), limits[1, a]) if j < intervals else value


@inline
def _inside(low: float, high: float, near: float) -> float:
    """A point of a cell. Which one matters to no one."""
    if math.isfinite(high - low):
        return 0.5 * (low + high)
    return max(near, low + abs(low - near)) if math.isfinite(low) else min(near, high - abs(high - near))


@inline
def _next_uniform(state: np.uint64) -> tuple[np.uint64, float]:
    """Knuth's linear congruential generator, which stretches one draw's number over all of its paths."""
    state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return state, (float(state >> np.uint64(12)) + 0.5) / 2.0**52


@jit
def _given_values(
    lower: Floats, upper: Floats, spans: Bools, mean: Floats, covariance: Floats, free: Ints, work: Floats
) -> None:
    """Leave in `work` the covariance of the `free` coordinates given the others, and in its last row their mean.

    Cells are taken as `gaussian.absorb` takes them.
    """
    size, known = len(mean), 0
    order = np.empty(size, np.int64)
    for j in range(size):
        if not (spans[j] or math.isnan(lower[j])):
            order[known], known = j, known + 1
    for a in range(len(free)):
        order[known + a] = free[a]
    for a in range(size):
        work[size, a] = mean[order[a]]
        for b in range(a, size):
            work[a, b] = covariance[order[a], order[b]]
    for step in range(known):
        j = order[step]
        variance = max(work[step, step], 1e-16 * covariance[j, j])
        sd = math.sqrt(variance)
        _, shift, left = normal_interval((lower[j] - work[size, step]) / sd, (upper[j] - work[size, step]) / sd)
        pull, shrink = shift / sd, (1 - left) / variance
        for a in range(step + 1, size):
            work[size, a] += work[step, a] * pull
            gain = work[step, a] * shrink
            for b in range(np.uint64(a), np.uint64(size)):
                work[a, b] -= gain * work[step, b]
    for a in range(len(free)):
        work[size, a] = work[size, known + a]
        for b in range(len(free)):
            work[a, b] = work[known + a, known + b] if a <= b else work[b, a]
        work[a, a] = max(work[a, a], 1e-16 * covariance[free[a], free[a]])
