"""Sums of product kernels over a tree, leaving out only the nodes that provably add too little."""

import math
from typing import NamedTuple

import numpy as np

from densitas.models.kde.borrowing import borrowing
from densitas.models.kde.shapes import Shape, folded_costs
from densitas.models.kde.tree import LEAF, Tree
from densitas.numerics.arrays import Floats, Ints, aligned, quiet_log
from densitas.numerics.jit import inline, jit, summing_jit
from densitas.numerics.scalar import LOG_2PI, fast_exp, rough_exp


class Queries(NamedTuple):
    """Rows to sum at. Plain columns (exact, Gaussian, unbounded, complete) come first, then numbers, then labels.

    Each distinct thing that the rows say of a column that is not plain is a question. It is answered once a leaf,
    so a rounded column with few distinct values costs one addition for each pair of a row and a centre.

    Attributes
    ----------
    boxes, ceilings
        By row: (2, columns) limits, infinite for labels and missing values, and the most that a kernel's log can be.
    asked
        By row and column that is not plain: its question, or -1 for a missing value.
    questions
        For a number: its limits, and its cost under a centre with a missing value. For a label: its start in
        `label_costs`.
    shelves
        By question: where its answer is kept. Those that are asked only once share shelf 0, which stays in cache.
    bounds
        By number that is not plain: its support.
    """

    boxes: Floats
    ceilings: Floats
    asked: Ints
    questions: Floats
    shelves: Ints
    label_costs: Floats
    bounds: Floats


@summing_jit
def _separation(boxes: Floats, node: int, limits: Floats, row: int) -> float:
    total = 0.0
    for j in range(boxes.shape[2]):
        below, above = boxes[node, 0, j] - limits[row, 1, j], limits[row, 0, j] - boxes[node, 1, j]
        distance = (below if below > 0 else 0.0) + (above if above > 0 else 0.0)
        total += distance * distance
    return total


@inline
def _is_out_of_reach(boxes: Floats, node: int, limits: Floats, row: int, reach: float) -> bool:
    found = False
    for j in range(boxes.shape[2]):
        found |= boxes[node, 0, j] - limits[row, 1, j] > reach or limits[row, 0, j] - boxes[node, 1, j] > reach
    return found


@borrowing
@inline
def _plain_costs(out: Floats, tree: Tree, leaf: int, limits: Floats, row: int, plain: int) -> None:
    centres, scales, costs = tree.centres, tree.scales, tree.costs
    for i in range(LEAF):
        out[i] = 0.0
    for j in range(0, plain - 7, 8):  # eight columns in a pass, so that the sum stays in a register
        q = limits[row, 0, j : j + 8]
        query = q[0], q[1], q[2], q[3], q[4], q[5], q[6], q[7]
        for i in range(len(out)):
            total = out[i]
            for k in range(8):
                total += (query[k] - centres[leaf, np.uint64(j + k), i]) ** 2
            out[i] = total
    for j in range(plain - plain % 8, plain):
        a = limits[row, 0, j]
        for i in range(LEAF):
            out[i] += (a - centres[leaf, j, i]) ** 2
    for i in range(LEAF):
        out[i] = 0.5 * out[i] * scales[leaf, 0, i] ** 2 + costs[leaf, i] + plain * (scales[leaf, 1, i] + 0.5 * LOG_2PI)


@borrowing
@jit
def _answer(
    out: Floats, spare: Floats, tree: Tree, leaf: int, queries: Queries, question: int, other: int, shape: Shape
) -> None:
    j = tree.centres.shape[1] - queries.asked.shape[1] + other
    centres, (low, high, of_missing) = tree.centres[leaf, j], queries.questions[question]
    if other >= len(queries.bounds):
        for i in range(LEAF):
            out[i] = queries.label_costs[np.uint64(int(low + centres[i]))]
        return
    extent = tree.extents[leaf, j, 0], tree.extents[leaf, j, 1], tree.widest[len(tree.widest) // 2 + leaf]
    if not math.isnan(extent[0]):
        bounds = queries.bounds[other, 0], queries.bounds[other, 1]
        folded_costs(out, spare, centres, tree.scales[leaf], extent, (low, high), bounds, shape)
    for i in range(LEAF):
        out[i] = of_missing if math.isnan(centres[i]) else out[i]


@summing_jit
def _sum_relative(costs: Floats, reference: float, is_rough: bool) -> float:
    total = 0.0
    if is_rough:
        for i in range(LEAF):
            total += rough_exp(min(reference - costs[i], 300.0))
    else:
        for i in range(LEAF):
            total += fast_exp(min(reference - costs[i], 300.0))
    return total


@borrowing
@inline
def _accumulate(costs: Floats, reference: float, total: float, is_rough: bool) -> tuple[float, float]:
    """Add a leaf to the sum `total * exp(-reference)`, whose total is 0 or stays between 1 and 2."""
    more = _sum_relative(costs, reference, is_rough) if total else math.inf
    if more > 1e100:
        least = math.inf
        for i in range(LEAF):
            least = min(least, costs[i])
        if least == math.inf:
            return reference, total
        reference, total, more = least, 0.0, _sum_relative(costs, least, is_rough)
    total += more
    return (reference - math.log(total), 1.0) if total > 2 else (reference, total)


@jit
def _homes(tree: Tree, limits: Floats) -> Ints:
    """For each row, a leaf near it."""
    homes = np.empty(len(limits), np.int64)
    for row in range(len(limits)):
        node = 1
        while 2 * node < len(tree.boxes):
            node *= 2
            is_nearer = _separation(tree.boxes, node + 1, limits, row) < _separation(tree.boxes, node, limits, row)
            node += is_nearer and tree.heaviness[node + 1] > -math.inf
        homes[row] = node
    return homes


class _Scratch(NamedTuple):
    references: Floats
    totals: Floats
    costs: Floats
    spare: Floats
    answers: Floats
    answered: Ints
    active: Ints
    counts: Ints


def log_sums(tree: Tree, queries: Queries, shape: Shape, tolerance: float, terms: Floats) -> Floats:
    """The log of each row's sum, short by at most the share `tolerance`.

    If `terms` has any rows, it is filled with the cost of every (row, centre) instead. All rows go down the tree
    together, so that a leaf is read once. The first sweep visits each row's home, which sets a floor to prune by.
    """
    rows, levels, shelves = len(queries.boxes), len(tree.boxes).bit_length(), 1 + queries.shelves.max(initial=0)
    scratch = _Scratch(
        references=np.full(rows, np.inf),
        totals=np.zeros(rows),
        costs=aligned(np.empty(LEAF)),
        spare=np.empty(LEAF),
        answers=np.empty((shelves, LEAF)),
        answered=np.full(shelves, -1),
        active=np.tile(np.arange(rows), (levels, 1)),
        counts=np.full(levels, rows),
    )
    _walk(tree, queries, shape, float(quiet_log(tolerance)), _homes(tree, queries.boxes), scratch, terms)
    return quiet_log(scratch.totals) - scratch.references


@borrowing
@jit
def _walk(
    tree: Tree, queries: Queries, shape: Shape, log_tolerance: float, homes: Ints, scratch: _Scratch, terms: Floats
) -> None:
    references, totals, costs, spare, answers, answered, active, counts = scratch
    limits, asked, shelves, boxes = queries.boxes, queries.asked, queries.shelves, tree.boxes
    first_leaf, plain, height = len(boxes) // 2, tree.centres.shape[1] - asked.shape[1], len(active) - 2
    is_rough = log_tolerance > math.log(1e-7)
    for sweep in range(1 if len(terms) else 0, 2):
        node, depth = 1, 0
        while node:
            count, widest, heaviness = 0, tree.widest[node], tree.heaviness[node]
            for place in range(counts[depth] if heaviness > -math.inf else 0):
                row = active[depth, place]
                if len(terms):
                    wanted = True
                elif sweep == 0 or node == homes[row]:
                    wanted = sweep == 0 and homes[row] >> (height - depth) == node
                elif shape.radius < math.inf:
                    wanted = not _is_out_of_reach(boxes, node, limits, row, shape.radius * widest)
                else:
                    most = heaviness + queries.ceilings[row] - 0.5 * _separation(boxes, node, limits, row) / widest**2
                    wanted = most > log_tolerance - references[row]
                active[depth + 1, count] = row
                count += wanted
            counts[depth + 1] = count
            if count and node < first_leaf:
                node, depth = 2 * node, depth + 1
                continue
            leaf = node - first_leaf
            for place in range(count):
                row = active[depth + 1, place]
                _plain_costs(costs, tree, leaf, limits, row, plain)
                for other in range(asked.shape[1]):
                    question = asked[row, other]
                    if question >= 0:
                        shelf = shelves[question]
                        if shelf == 0 or answered[shelf] != leaf:
                            _answer(answers[shelf], spare, tree, leaf, queries, question, other, shape)
                            answered[shelf] = leaf
                        for i in range(LEAF):
                            costs[i] += answers[shelf, i]
                if len(terms):
                    for i in range(LEAF):
                        terms[row, np.uint64(leaf * LEAF + i)] = costs[i]
                else:
                    references[row], totals[row] = _accumulate(costs, references[row], totals[row], is_rough)
            while node & 1:
                node, depth = node >> 1, depth - 1
            node += node > 0
