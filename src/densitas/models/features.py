"""Choosing columns: those that depend on some other, or those that inform a target."""

import numpy as np
from scipy.special import chdtrc, ndtri

from densitas.core.dependence import coarsened, dependence_of
from densitas.numerics.arrays import Floats, some_rows
from densitas.table.training import Sample

_FALSE_FEATURES = 0.25  # how many useless columns a selection may be expected to admit
_LENIENCY = 0.5  # the chance that an independent column is kept: dropping a dependent one costs more
_MOST_ROWS = 5000
_MOST_STEPS = 40


def dependent_columns(sample: Sample) -> tuple[int, ...]:
    """The columns that show some dependence on another."""
    p_values = dependence_of(sample).p_values
    return tuple(np.flatnonzero(p_values.min(0) * max(len(p_values) - 1, 10) < _LENIENCY).tolist())


def informative_columns(sample: Sample, target: int) -> tuple[int, ...]:
    """The columns that inform `target`: clearly on their own, or beside those already chosen."""

    def choose() -> tuple[int, ...]:
        level = min(0.02, _FALSE_FEATURES / len(sample.schema))
        alone = np.flatnonzero(dependence_of(sample).p_values[target] < level / 10).tolist()
        return tuple(sorted({*alone, *_forward_selection(sample, target, level)}))

    return sample.once(("features", target), choose)


def _forward_selection(sample: Sample, target: int, level: float) -> list[int]:
    """Add the column that best explains what is left of the target, by Pillai's test, until none does."""
    rows = np.flatnonzero(~np.isnan(sample.matrix[:, target]))
    sample = sample.take(rows[some_rows(len(rows), _MOST_ROWS)])
    roots = np.sqrt(sample.weights / sample.weights.mean())[:, None]
    terms = [(j, block * roots) for j in range(len(sample.schema)) for block in _terms(sample, j)]
    response = next((block for j, block in terms if j == target), roots)
    terms = [(j, block) for j, block in terms if j != target]
    chosen: list[int] = []
    basis, freedom = _orthonormal(roots), len(sample) - 1
    while terms and len(chosen) < _MOST_STEPS and freedom > 10:
        response = _orthonormal(response - basis @ (basis.T @ response))
        terms = [(j, _orthonormal(block - basis @ (basis.T @ block))) for j, block in terms]
        statistics = np.array([freedom * ((block.T @ response) ** 2).sum() for _, block in terms])
        sizes = np.array([block.shape[1] * response.shape[1] for _, block in terms])
        p_values = chdtrc(np.maximum(sizes, 1), statistics)
        best = np.lexsort((sizes - statistics, p_values))[0]
        if p_values[best] >= level / 2:
            break
        column, basis = terms.pop(best)
        chosen.append(column)
        freedom -= basis.shape[1]
    return chosen


def _terms(sample: Sample, j: int) -> list[Floats]:
    """The ways in which a column may enter a linear model: by its normal scores, and by its levels."""
    coarse, values = coarsened(sample), sample.matrix[:, j]
    indicators = (coarse.levels[:, j, None] == np.arange(coarse.starts[j], coarse.starts[j + 1])) * 1.0
    known = ~np.isnan(values)
    if not known.any():
        return []
    indicators[~known] = indicators[known].mean(0)
    if sample.schema.columns[j].kind == "categorical":
        return [indicators]
    scores = np.zeros((len(values), 1))
    _, kinds, ties = np.unique(values[known], return_inverse=True, return_counts=True)
    scores[known, 0] = ndtri((ties.cumsum() - ties / 2) / known.sum())[kinds]
    return [scores, indicators]


def _orthonormal(block: Floats) -> Floats:
    vectors, sizes, _ = np.linalg.svd(block, full_matrices=False)
    return vectors[:, sizes > 1e-6]
