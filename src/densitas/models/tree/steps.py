"""The kernels of a latent tree's stepwise EM. They work in single precision, which minibatch noise dwarfs."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from densitas.models.tree.messages import collect, descend
from densitas.numerics.arrays import Bools, Floats, Ints
from densitas.numerics.jit import jit

_NEIGHBOUR_ROWS = 8.0  # pseudo-counts that each state spreads over the bins beside its own
_NEIGHBOURHOODS = 12  # how many such spreads span a column


class TreeStructure(NamedTuple):
    """What stays fixed: the tree, where each node's codes start, each code's overall share, and the smoothing."""

    parents: Ints
    starts: Ints
    shares: Floats
    ordered: Bools
    smoothing: float


class Tables(NamedTuple):
    """Running counts of (node, parent's state, state) and of (state, code), and the parameters that they give.

    Emissions are held relative to each code's overall share, which keeps products near 1.
    """

    pairs: NDArray[Any]
    emitted: NDArray[Any]
    transitions: NDArray[Any]
    emissions: NDArray[Any]


@jit
def update_parameters(layout: TreeStructure, tables: Tables) -> None:
    """Each row of counts is shrunk towards its table's margin."""
    pairs, emitted, transitions, emissions = tables
    nodes, states, _ = pairs.shape
    prior = np.empty(states, np.float32)
    for node in range(nodes):
        total = 0.0
        for s in range(states):
            prior[s] = 1e-3
        for p in range(states):
            for s in range(states):
                prior[s] += pairs[node, p, s]
        for s in range(states):
            total += prior[s]
        for s in range(states):
            prior[s] *= layout.smoothing / total
        for p in range(states):
            total = layout.smoothing
            for s in range(states):
                total += pairs[node, p, s]
            scale = np.float32(1 / total)
            for s in range(states):
                transitions[node, p, s] = (pairs[node, p, s] + prior[s]) * scale
        start, stop = layout.starts[node], layout.starts[node + 1]
        for s in range(states):
            _emit(emitted[s, start:stop], layout.shares[start:stop], layout.ordered[node], emissions[s, start:stop])


@jit
def _emit(counts: NDArray[Any], shares: Floats, ordered: bool, relative: NDArray[Any]) -> None:
    size = len(counts)
    flat, near = max(1.0, size / 100), _NEIGHBOUR_ROWS * ordered
    keep, from_below, from_above, spread, total = math.exp(-_NEIGHBOURHOODS / size), 0.0, 0.0, 1e-30, flat + near
    for c in range(size):
        from_below = from_below * keep + counts[c] + 1e-20
        relative[c] = from_below
        total += counts[c]
    for c in range(size - 1, -1, -1):
        relative[c] += from_above * keep
        from_above = from_above * keep + counts[c]
        spread += relative[c] * shares[c]
    for c in range(size):
        relative[c] = (counts[c] / shares[c] + near * relative[c] / spread + flat) / total


@jit
def sweep(codes: Ints, weights: Floats, rate: float, layout: TreeStructure, tables: Tables) -> float:
    """After each batch of (batch, tile, node, row) codes, move the counts by `rate` towards what it expects.

    Returns the weighted log-likelihood, relative to independent columns. A rate of 0 only scores.
    """
    pairs, emitted, transitions, emissions = tables
    batches, tiles, nodes, rows = codes.shape
    states, parents = len(emitted), layout.parents
    beliefs, messages = np.empty((nodes, states, rows), np.float32), np.empty((nodes, states, rows), np.float32)
    work, flow = np.empty((states, rows), np.float32), np.empty((states, states), np.float32)
    log_probs, total = np.empty(rows), 0.0
    for batch in range(batches):
        for counts in (pairs.reshape(-1), emitted.reshape(-1)):
            for entry in range(len(counts)):
                counts[entry] = counts[entry] * np.float32(1 - rate) + np.float32(1e-12)  # never subnormal
        for tile in range(tiles):
            collect(codes[batch, tile], parents, transitions, emissions, beliefs, messages, log_probs)
            for i in range(rows):
                total += weights[batch, tile, i] * log_probs[i]
            if rate == 0:
                continue
            for s in range(states):
                for i in range(rows):
                    beliefs[0, s, i] *= transitions[0, 0, s] * rate * weights[batch, tile, i] / messages[0, 0, i]
                    pairs[0, 0, s] += beliefs[0, s, i]
            for node in range(nodes):
                if node:
                    descend(node, parents[node], transitions, beliefs, messages, work)
                    np.dot(messages[node], beliefs[node].T, flow)
                    for p in range(states):
                        for s in range(states):
                            pairs[node, p, s] += flow[p, s] * transitions[node, p, s]
                        for i in range(rows):
                            beliefs[node, p, i] *= work[p, i]
                for i in range(rows):
                    code = np.uint32(codes[batch, tile, node, i])
                    for s in range(states):
                        emitted[s, code] += beliefs[node, s, i]
        if rate:
            update_parameters(layout, tables)
    return total
