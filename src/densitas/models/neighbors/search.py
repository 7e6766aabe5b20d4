"""Distances to the nearest neighbours, by SciPy's k-d tree in few dimensions and by matrix products in many."""

import numpy as np
lazy from scipy.spatial import KDTree

from densitas.numerics.arrays import Floats, Ints
from densitas.numerics.threads import chunks, parallel_map

_MOST_TREE_DIMENSIONS = 7
_MOST_PAIRS = 2**20
_FAR = 1e4  # times the typical distance from the centre, beyond which a matrix product loses too many digits


class Neighbors:
    """A search among (rows, dimensions) `points`, by Euclidean distance."""

    def __init__(self, points: Floats) -> None:
        self._centre = np.median(points[:: 1 + len(points) // 256], axis=0)
        self._points = np.subtract(points, self._centre, order="C")
        self._norms = np.einsum("ij,ij->i", self._points, self._points)
        self._has_tree = points.shape[1] <= _MOST_TREE_DIMENSIONS or self._norms.max() > _FAR**2 * np.quantile(
            self._norms, 0.25
        )
        if self._has_tree:
            self._tree = KDTree(self._points, leafsize=32, compact_nodes=False, balanced_tree=False)

    def __len__(self) -> int:
        return len(self._points)

    def batches(self, queries: int, k: int) -> list[slice]:
        """Runs of queries whose search fits in a few megabytes."""
        return chunks(queries, min(2048, max(1, _MOST_PAIRS // (k if self._has_tree else len(self)))))

    def nearest(self, queries: Floats, k: int) -> tuple[Floats, Ints]:
        """The distances to each query's `k` nearest points, rising, and which they are."""
        search = self._in_tree if self._has_tree else self._by_products
        found = parallel_map(lambda rows: search(queries[rows] - self._centre, k), self.batches(len(queries), k))
        return np.vstack([part[0] for part in found]), np.vstack([part[1] for part in found])

    def _in_tree(self, queries: Floats, k: int) -> tuple[Floats, Ints]:
        distances, rows = self._tree.query(queries, k)
        return distances.reshape(-1, k), rows.reshape(-1, k)

    def _by_products(self, queries: Floats, k: int) -> tuple[Floats, Ints]:
        rows = np.argpartition(self._norms - 2 * queries @ self._points.T, k - 1, axis=1)[:, :k]
        squares = np.zeros(rows.shape)
        for own, others in zip(queries.T, self._points.T, strict=True):  # afresh, since the products cancel
            squares += (others[rows] - own[:, None]) ** 2
        order = np.argsort(squares, axis=1)
        return np.sqrt(np.take_along_axis(squares, order, 1)), np.take_along_axis(rows, order, 1)
