"""The rows that a model finds least likely, found at a bounded cost."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from densitas.distributions.base import Bound, Distribution
from densitas.distributions.diagnosis import diagnose
from densitas.numerics.arrays import Floats, Ints, row_groups
from densitas.report.columns import Rows
from densitas.table.columns import Labels
from densitas.table.schema import Schema

_SHOWN = 10
_MOST_CELLS = 250_000
_FEWEST_ROWS = 2000
_EXTREMES = 10
_TYPICAL_ROWS = 100
_SIMULATED, _SIMULATED_WITH_GAPS = 8000, 1000


class Trial(NamedTuple):
    """A model, some rows coded under its own schema, and where those lie among all the rows."""

    model: Distribution
    matrix: Floats
    places: Ints


@dataclass(frozen=True, eq=False, repr=False)
class _Thrifty(Bound):
    """Takes tail shares from few simulated rows, since every model and every pattern of gaps needs its own."""

    simulated: Floats

    def tail_share_coded(self, matrix: Floats) -> Floats:
        """0 for a row that is less likely than all of them."""
        scores, gaps, shares = self.score_coded(matrix), np.isnan(matrix), np.empty(len(matrix))
        for rows in row_groups(gaps):
            reference = self.score_coded(np.where(gaps[rows[0]], np.nan, self.peers(matrix[rows[0]])))
            shares[rows] = (reference <= scores[rows, None] + 1e-9).mean(1)
        return shares

    def peers(self, row: Floats) -> Floats:
        return self.simulated[: _SIMULATED_WITH_GAPS if np.isnan(row).any() else None]


def oddest(trials: Sequence[Trial], schema: Schema, data: Rows) -> tuple[list[dict[str, Any]], int]:
    """A record of each of the oddest rows, and the number of rows that were searched."""
    judges, ranked = [], list[tuple[float, int, int]]()
    for number, (model, matrix, _) in enumerate(trials):
        simulated = model.sample_coded(max(_SIMULATED // len(trials), _SIMULATED_WITH_GAPS), 0)
        judges.append(_Thrifty(model.schema, model.unbound, simulated))
        rows = _searched(model, matrix)
        rows = rows[~np.isnan(matrix[rows]).all(1)]
        worth = _worth_of_gaps(model, np.isnan(matrix[rows]), simulated[:_TYPICAL_ROWS])
        ranked += zip((model.score_coded(matrix[rows]) + worth).tolist(), repeat(number), rows.tolist(), strict=False)
    lowest, records = sorted(ranked)[:_SHOWN], []
    for number, (judge, (_, matrix, places)) in enumerate(zip(judges, trials, strict=True)):
        own = [(score, row) for score, trial, row in lowest if trial == number]
        findings = diagnose(judge, matrix[[row for _, row in own]]).to_dicts() if own else []
        for (score, row), found in zip(own, findings, strict=True):
            j = schema.index(found["odd_column"])
            column, value = schema.columns[j], data.matrix[places[row], j]
            odds = 1 / (found["tail_share"] or 1 / len(judge.peers(matrix[row])))
            record = {
                "row": str(data.numbers[places[row]] + 1),
                "as rare as": f"1 in {float(f'{odds:.2g}'):,.0f}" + "+" * (not found["tail_share"]),
                "cell to blame": column.name,
                "it holds": "(a new label)" if isinstance(column, Labels) and value < 0 else column.spell(value),
                "expected": found["expected"],
            }
            records.append((found["tail_share"], score, record))
    return [record for *_, record in sorted(records, key=lambda item: item[:2])], len(ranked)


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
