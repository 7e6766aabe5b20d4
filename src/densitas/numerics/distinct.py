"""Merging equal rows."""

import numpy as np

from densitas.numerics.arrays import Floats, Ints, sums_by


def distinct_rows(matrix: Floats) -> tuple[Ints, Ints]:
    """One row of each kind, in sorted order, and the kind of each row. Gaps equal each other."""
    if not matrix.size:
        return np.zeros(min(1, len(matrix)), int), np.zeros(len(matrix), int)
    keys = np.where(np.isnan(matrix), np.finfo(float).max, matrix).T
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


def merged(matrix: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The distinct rows in sorted order, and the total weight of each."""
    firsts, kinds = distinct_rows(matrix)
    return np.asfortranarray(matrix[firsts]), sums_by(kinds, weights)


def recurs(values: Floats) -> bool:
    """Whether a column repeats its values enough that merging equal rows may pay."""
    probes = values[:: 1 + len(values) // 4096]
    return len(np.unique(probes)) < 0.9 * len(probes)
