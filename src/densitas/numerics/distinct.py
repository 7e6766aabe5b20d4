"""Finding and merging equal rows."""

import math
from typing import Any

import numpy as np

from densitas.numerics.arrays import Bools, Floats, Ints, sums_by


def distinct_rows(matrix: Floats | Ints) -> tuple[Ints, Ints]:
    """One row of each kind, in sorted order, and the kind of each row. Missing values equal each other."""
    if not matrix.size:
        return np.zeros(min(1, len(matrix)), int), np.zeros(len(matrix), int)
    if matrix.dtype.kind != "f" and (counted := _by_counting(matrix)):
        return counted
    keys = np.where(np.isnan(matrix), np.finfo(float).max, matrix).T if matrix.dtype.kind == "f" else matrix.T
    order = np.argsort(keys[0])
    leading = keys[0, order]
    is_new = np.append(True, leading[1:] != leading[:-1])
    # Other columns seldom break a tie in an unrounded or a lone column, and sorting by them all is slow.
    if not is_new.all() and (keys[1:, order[1:][~is_new[1:]]] != keys[1:, order[:-1][~is_new[1:]]]).any():
        order = np.lexsort(keys[::-1])
        ordered = keys[:, order]
        is_new[1:] = (ordered[:, 1:] != ordered[:, :-1]).any(0)
    kinds = np.empty(len(order), int)
    kinds[order] = np.cumsum(is_new) - 1
    return order[is_new], kinds


def _by_counting(codes: Any) -> tuple[Ints, Ints] | None:
    """Without sorting, where a list of every possible row is not much longer than the rows are many."""
    codes = np.asfortranarray(codes)  # reducing across short rows is slow
    least = codes.min(0).astype(int)
    sizes = codes.max(0) - least + 1
    if np.log2(sizes).sum() > math.log2(8 * len(codes)):
        return None
    keys = codes[:, 0] - least[0]
    for column, low, size in zip(codes.T[1:], least[1:], sizes[1:], strict=True):
        keys = keys * size + (column - low)
    rows = np.full(sizes.prod(), -1)
    rows[keys] = np.arange(len(keys))
    return rows[rows >= 0], (np.cumsum(rows >= 0) - 1)[keys]


def merged[Matrix: (Floats, Ints)](matrix: Matrix, weights: Floats) -> tuple[Matrix, Floats]:
    """The distinct rows in sorted order, and the total weight of each."""
    firsts, kinds = distinct_rows(matrix)
    return np.asfortranarray(matrix[firsts]), sums_by(kinds, weights)


def first_occurrences(matrix: Floats | Ints, weights: Floats) -> tuple[Ints, Floats]:
    """Like `merged`, but as positions in order of first appearance, which no relabelling changes."""
    firsts, kinds = distinct_rows(matrix)
    np.minimum.at(firsts, kinds, np.arange(len(kinds)))
    order = np.argsort(firsts)
    return firsts[order], sums_by(kinds, weights)[order]


def codes_by_appearance(values: Any) -> Ints:
    """Codes from 0 in order of first appearance, so that nothing depends on how labels are spelt."""
    _, first, codes = np.unique(values.astype(str) if values.dtype.kind == "O" else values, True, True)
    return np.argsort(np.argsort(first))[codes]


def row_groups(flags: Bools) -> list[Ints]:
    """The indices of the rows that share each distinct pattern of flags."""
    if (flags == flags[:1]).all():
        return [np.arange(len(flags))] * bool(len(flags))
    kinds = distinct_rows(np.packbits(flags, axis=1))[1]
    return np.split(np.argsort(kinds, kind="stable"), np.bincount(kinds).cumsum()[:-1])


def recurs(values: Floats) -> bool:
    """Whether a column repeats its values enough that merging equal rows may pay."""
    probes = values[:: 1 + len(values) // 4096]
    return len(np.unique(probes)) < 0.9 * len(probes)
