"""Another library's density on rounded rows: the probability of each row's cell, over the cell's volume."""

from typing import Any

import numpy as np
import polars as pl
from sklearn import mixture, neighbors

from densitas.io.frames import Table
from densitas.models.mixture.law import GaussianMixture
from densitas.numerics.arrays import Floats, log_sum
from densitas.numerics.threads import chunks
from densitas.table.evidence import Evidence

_POINTS_A_CELL = 16
_PAIRS_AT_ONCE = 2**22


def cell_scores(widths: Floats, seed: int, model: Any, X: Any, y: Any = None) -> Floats:
    """In closed form for scikit-learn's Gaussian models. For others, the mean density over points in the cell.

    None of the points is the cell's centre, so a spike on tied values earns nothing. The log of their mean errs low.
    """
    law = _as_law(getattr(model, "best_estimator_", model), widths)
    if law is None:
        moved = [model.score_samples(_moved(X, offset)) for offset in _cell_points(widths, seed)]
        return log_sum(np.array(moved)) - np.log(len(moved))
    rows = np.asarray(X, float)
    cells = Evidence(rows - widths / 2, rows + widths / 2)
    parts = [law.log_prob(cells.take(part)) for part in chunks(len(rows), 1 + _PAIRS_AT_ONCE // len(law.weights))]
    return np.concatenate(parts) - np.log(widths[widths > 0]).sum()


def _as_law(model: Any, widths: Floats) -> GaussianMixture | None:
    size = len(widths)
    if type(model) is neighbors.KernelDensity and (model.kernel, model.metric) == ("gaussian", "euclidean"):
        means = np.array(model.tree_.data)
        weights, variances = np.full(len(means), 1 / len(means)), np.array(model.bandwidth_**2, float)
    elif type(model) is mixture.GaussianMixture:
        weights, means, variances = (np.array(x, float) for x in (model.weights_, model.means_, model.covariances_))
        if model.covariance_type in ("full", "tied"):
            full = np.broadcast_to(variances, (len(means), size, size))
            order = np.argsort(widths**2 / np.einsum("k,kjj->j", weights, full), kind="stable")  # fine cells first
            covariances = full[:, order[:, None], order][:, None]
            return GaussianMixture(weights, tuple(order.tolist()), means[:, None, order], covariances, (), ())
        variances = variances.reshape(len(means), -1)
    else:
        return None
    diagonal = np.broadcast_to(variances, means.shape).copy()
    return GaussianMixture(weights, tuple(range(size)), means[..., None], diagonal[..., None, None], (), ())


def _cell_points(widths: Floats, seed: int) -> Floats:
    """Offsets that fill a cell: a Latin hypercube in mirrored pairs, which cancel the density's slope."""
    rng, half = np.random.default_rng(seed), _POINTS_A_CELL // 2
    distances = rng.permuted(np.tile((np.arange(half)[:, None] + 0.5) / _POINTS_A_CELL, len(widths)), axis=0)
    offsets = distances * rng.choice([-1, 1], distances.shape) * widths
    return np.concatenate([offsets, -offsets])


def _moved(X: Any, offset: Floats) -> Any:
    if isinstance(X, np.ndarray | list):
        return np.asarray(X, float) + offset
    table = Table.of(X)
    columns = [series + shift for series, shift in zip(table.frame.cast(pl.Float64), offset, strict=True)]
    return table.like(pl.DataFrame(columns))
