"""Message passing in a tree of hidden states, each of which emits one column's label.

Nodes are numbered so that a parent comes before its children, and node 0 is the root. `transitions` is
(node, parent's state, state), with the root's own law as its first row. `emissions` is (state, code), with codes
numbered through all columns. Work arrays are (node, state, row), so each edge costs one small matrix product.
"""

import numpy as np
import scipy.linalg  # noqa: F401  a kernel's np.dot is SciPy's BLAS, which `serial_blas` must find loaded

from densitas.numerics.arrays import AnyFloats, Bools, Floats, Ints
from densitas.numerics.jit import jit
from densitas.numerics.scalar import fast_log
from densitas.numerics.search import index_of_share


@jit
def collect(
    codes: Ints,
    parents: Ints,
    transitions: AnyFloats,
    emissions: AnyFloats,
    beliefs: AnyFloats,
    messages: AnyFloats,
    log_probs: Floats,
) -> None:
    """From the leaves up: each node's scaled likelihood of its subtree, and each row's log-probability."""
    nodes, states, rows = beliefs.shape
    scale = np.empty(rows, beliefs.dtype)
    for i in range(rows):
        log_probs[i] = 0.0
    for node in range(nodes):
        for s in range(states):
            for i in range(rows):
                beliefs[node, s, i] = emissions[s, np.uint32(codes[node, i])]
    for node in range(nodes - 1, -1, -1):
        np.dot(transitions[node], beliefs[node], messages[node])
        if node:
            parent = parents[node]
            for i in range(rows):
                scale[i] = 1e-30
            for s in range(states):
                for i in range(rows):
                    beliefs[parent, s, i] *= messages[node, s, i]
                    scale[i] += beliefs[parent, s, i]
            for i in range(rows):
                log_probs[i] += fast_log(np.float64(scale[i]))
                scale[i] = 1 / scale[i]
            for s in range(states):
                for i in range(rows):
                    beliefs[parent, s, i] *= scale[i]
    for i in range(rows):
        log_probs[i] += np.log(messages[0, 0, i])


@jit
def descend(
    node: int, parent: int, transitions: AnyFloats, beliefs: AnyFloats, messages: AnyFloats, work: AnyFloats
) -> None:
    """Once the parent's belief is its posterior, leave in `work` the prior that the rest of the tree gives `node`.

    The node's message becomes the parent's posterior with the node's own subtree divided out.
    """
    _, states, rows = beliefs.shape
    for s in range(states):
        for i in range(rows):
            messages[node, s, i] = beliefs[parent, s, i] / messages[node, s, i]
    np.dot(transitions[node].T, messages[node], work)


@jit
def distribute(
    is_needed: Bools, parents: Ints, transitions: AnyFloats, beliefs: AnyFloats, messages: AnyFloats
) -> None:
    """After `collect`, from the root down: turn the belief of each needed node into its posterior."""
    nodes, states, rows = beliefs.shape
    work = np.empty((states, rows), beliefs.dtype)
    for s in range(states):
        for i in range(rows):
            beliefs[0, s, i] *= transitions[0, 0, s] / messages[0, 0, i]
    for node in range(1, nodes):
        if is_needed[node]:
            descend(node, parents[node], transitions, beliefs, messages, work)
            for s in range(states):
                for i in range(rows):
                    beliefs[node, s, i] *= work[s, i]


@jit
def draw_states(
    parents: Ints,
    transitions: AnyFloats,
    beliefs: AnyFloats,
    is_wanted: Bools,
    first: int,
    end: int,
    first_row: int,
    rows: Ints,
    points: Ints,
    uniforms: Floats,
    states: Ints,
) -> None:
    """From the root down, the wanted states of the draws from `first` to `end`. `beliefs` start at `first_row`."""
    nodes, count = transitions.shape[:2]
    running, made_for, belief = np.empty((count, count)), np.empty(count, np.bool_), np.empty(count)
    while first < end:
        row, last = rows[first], first
        while last < end and rows[last] == row:
            last += 1
        for node in range(nodes):
            if is_wanted[row, node]:
                for s in range(count):
                    made_for[s], belief[s] = False, beliefs[node, s, row - first_row]
                for i in range(first, last):
                    above = states[parents[node], i] if node else 0
                    if not made_for[above]:
                        made_for[above], total = True, 0.0
                        for s in range(count):
                            total += transitions[node, above, s] * belief[s]
                            running[above, s] = total
                    states[node, i] = index_of_share(running, above, uniforms[node, points[i]])
        first = last
