"""Rows that share an identifier, and so belong together although no groups were given."""

import numpy as np
import polars as pl
lazy from scipy.sparse import coo_array
lazy from scipy.sparse.csgraph import connected_components

from densitas.io.cells import missing_as_null
from densitas.numerics.arrays import Ints

FEWEST_GROUPS = 20  # to choose and judge a model with
_LARGEST_GROUP = 0.1  # of the rows; a value that more hold stands for nobody, as none@example.com does


def sharing(identifier: pl.Series) -> Ints:
    """For each row, the first row with the same identifier."""
    rows = np.arange(len(identifier))
    if not identifier.dtype.is_numeric():
        identifier = missing_as_null(identifier.cast(pl.String), []).str.to_lowercase().rank("dense")
    known = ~np.isnan(identifier.cast(pl.Float64).to_numpy())
    values = identifier.gather(rows[known]).to_numpy()
    _, firsts, codes, counts = np.unique(values, return_index=True, return_inverse=True, return_counts=True)
    rows[known] = np.where(counts[codes] > _LARGEST_GROUP * len(rows), rows[known], rows[known][firsts[codes]])
    return rows


def joined(first: Ints, second: Ints) -> Ints | None:
    """The groups of rows that either links. None if they would be too few, or too large, to split into folds."""
    rows = np.arange(len(first))
    links = coo_array((np.ones(2 * len(rows)), (np.r_[rows, rows], np.r_[first, second])), (len(rows),) * 2)
    _, firsts, codes, sizes = np.unique(connected_components(links, directed=False)[1], True, True, True)
    return firsts[codes] if len(sizes) >= FEWEST_GROUPS and sizes.max() <= 2 * _LARGEST_GROUP * len(rows) else None
