"""A row's score as a tail share, by comparing it with simulated rows that have the same gaps."""

from collections.abc import Callable

import numpy as np

from densitas.core.law import roughly
from densitas.numerics.arrays import Floats
from densitas.numerics.distinct import row_groups

SIMULATED_ROWS = 10_000
_STAGES = (400, 2000, SIMULATED_ROWS)
_ENOUGH_BELOW = 20


@roughly()
def tail_shares(score: Callable[[Floats], Floats], matrix: Floats, simulated: Floats) -> Floats:
    """The share of rows that score no higher than each row does.

    Every pattern of gaps needs its own comparison, so only rows in the tail get the longer ones.
    """
    scores, gaps, shares = score(matrix), np.isnan(matrix), np.empty(len(matrix))
    for rows in row_groups(gaps):
        pattern = gaps[rows[0]]
        has_values = ~np.isnan(simulated[:, ~pattern]).any(1)  # the rows to which these columns apply
        alike = simulated[has_values] if has_values.sum() >= _STAGES[0] else simulated
        for size in _STAGES if pattern.any() else _STAGES[-1:]:
            reference = np.sort(score(np.where(pattern, np.nan, alike[:size])))
            below = np.searchsorted(reference, scores[rows] + 1e-9, side="right")
            shares[rows] = (below + 1) / (len(reference) + 1)
            if not len(rows := rows[below < _ENOUGH_BELOW]) or size >= len(alike):
                break
    return shares
