"""The rows that a model finds least likely, found at a bounded cost."""

from typing import Any

import numpy as np

from densitas.distributions.base import Distribution
from densitas.distributions.diagnosis import diagnose
from densitas.numerics.arrays import Floats, Ints
from densitas.report.columns import Rows
from densitas.table.columns import Labels

_SHOWN = 10
_MOST_CELLS = 250_000
_FEWEST_ROWS = 2000
_EXTREMES = 10
_TYPICAL_ROWS = 100


def oddest(model: Distribution, data: Rows, simulated: Floats) -> tuple[list[dict[str, Any]], int]:
    """A record of each of the oddest rows, and the number of rows that were searched."""
    searched = _searched(model, data.matrix)
    matrix = data.matrix[searched]
    scores = model.score_coded(matrix) + _worth_of_gaps(model, np.isnan(matrix), simulated[:_TYPICAL_ROWS])
    order = np.argsort(scores, kind="stable")
    rows = searched[order[~np.isnan(matrix).all(1)[order]][:_SHOWN]]
    records = []
    for row, found in zip(rows, diagnose(model, data.matrix[rows]).to_dicts() if len(rows) else [], strict=True):
        column, value = model.schema[found["odd_column"]], data.matrix[row, model.schema.index(found["odd_column"])]
        spelt = "(a new label)" if isinstance(column, Labels) and value < 0 else column.spell(value)
        records.append(found | {"row": int(data.numbers[row]) + 1, "value": spelt})
    return sorted(records, key=lambda record: record["tail_share"]), len(searched)


def _searched(model: Distribution, matrix: Floats) -> Ints:
    """Every row of a small table. Of a large one, a sample, and the rows at the ends of each column of numbers."""
    most = max(_FEWEST_ROWS, _MOST_CELLS // max(matrix.shape[1], 10))
    if len(matrix) <= most:
        return np.arange(len(matrix))
    chosen = [np.random.default_rng(0).choice(len(matrix), most, replace=False)]
    for j in model.schema.numbers:
        chosen += [np.argpartition(side * matrix[:, j], _EXTREMES)[:_EXTREMES] for side in (1, -1)]
    return np.unique(np.concatenate(chosen))


def _worth_of_gaps(model: Distribution, gaps: np.ndarray, typical: Floats) -> Floats:
    """What each row's missing cells would usually add to its score. Without it, units would decide who looks odd."""
    worth = np.zeros(gaps.shape[1])
    if gaps.any():
        whole = model.score_coded(typical)
        for j in np.flatnonzero(gaps.any(0)):
            worth[j] = np.mean(whole - model.score_coded(np.where(np.arange(len(worth)) == j, np.nan, typical)))
    return gaps @ worth
