"""A k-d tree of kernel centres, whose leaves are blocks of one size that vector code runs through."""

from typing import NamedTuple

import numpy as np

from densitas.numerics.arrays import Floats, Ints, aligned, quiet_log

LEAF = 128
_PROBES = 48  # rows that a split looks at to choose its column


class Tree(NamedTuple):
    """Node k has children 2k and 2k + 1. The root is 1, and the second half of the nodes are the leaves.

    Attributes
    ----------
    centres, scales, costs
        By leaf: (columns, LEAF) centres, (2, LEAF) reciprocals and logs of scales, and minus the log-weights.
    extents
        By leaf and column: the least and the greatest centre that is no missing value.
    boxes, widest
        By node: (2, columns) limits of its centres, which a missing value opens to infinity, and its greatest scale.
    heaviness
        By node: the log of its weight over its share of the leaves, which is also its share of the error allowed.
    """

    centres: Floats
    scales: Floats
    costs: Floats
    extents: Floats
    boxes: Floats
    widest: Floats
    heaviness: Floats


def grow(centres: Floats, weights: Floats, scales: Floats, splittable: list[int]) -> tuple[Tree, Ints]:
    """The tree of (columns, rows) `centres`, and the order in which its leaves hold the rows."""
    columns, rows = centres.shape
    leaves = -(-rows // LEAF)
    slots = 1 << (leaves - 1).bit_length()
    order = _split_order(np.nan_to_num(centres[splittable], nan=-1e300), slots * LEAF)
    padded = np.append(order, np.full(leaves * LEAF - rows, order[-1]))
    blocks = aligned(centres[:, padded].reshape(columns, leaves, LEAF).swapaxes(0, 1))
    shares, scales = weights[padded] / weights.sum(), scales[padded].reshape(leaves, LEAF)
    shares[rows:] = 0
    shares = shares.reshape(leaves, LEAF)
    extents = np.stack([np.fmin.reduce(blocks, 2), np.fmax.reduce(blocks, 2)], axis=2)
    has_missing = np.isnan(blocks.sum(2))
    low = _gathered(np.minimum, np.where(has_missing, -np.inf, extents[..., 0]), slots, np.inf)
    high = _gathered(np.maximum, np.where(has_missing, np.inf, extents[..., 1]), slots, -np.inf)
    portion = np.maximum(_gathered(np.add, np.ones(leaves), slots, 0.0), 1) / leaves
    tree = Tree(
        blocks,
        aligned(np.stack([1 / scales, np.log(scales)], axis=1)),
        aligned(-quiet_log(shares)),
        np.ascontiguousarray(extents),
        np.stack([low, high], axis=1),
        _gathered(np.maximum, scales.max(1), slots, 1.0),
        quiet_log(_gathered(np.add, shares.sum(1), slots, 0.0) / portion),
    )
    return tree, order


def _split_order(keys: Floats, capacity: int) -> Ints:
    if len(keys) == 1:
        return np.argsort(keys[0])
    order = np.arange(keys.shape[1])
    while capacity > LEAF and len(keys):
        half = capacity // 2
        for start in range(0, len(order) - half, capacity):
            rows = order[start : start + capacity]
            probes = np.sort(keys[:, rows[:: 1 + len(rows) // _PROBES]])
            rim = probes.shape[1] // 8
            widest = (probes[:, -1 - rim] - probes[:, rim]).argmax()
            rows[:] = rows[np.argpartition(keys[widest].take(rows), half)]
        capacity = half
    return order


def _gathered(combine: np.ufunc, of_leaves: Floats, slots: int, empty: float) -> Floats:
    nodes = np.full((2 * slots, *of_leaves.shape[1:]), empty)
    nodes[slots : slots + len(of_leaves)] = of_leaves
    while slots > 1:
        nodes[slots // 2 : slots] = combine(nodes[slots : 2 * slots : 2], nodes[slots + 1 : 2 * slots : 2])
        slots //= 2
    return nodes
