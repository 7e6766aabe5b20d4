"""The rows that a model finds least likely, found at a bounded cost."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from densitas.core.diagnosis import diagnose
from densitas.core.distribution import Distribution
from densitas.core.law import roughly
from densitas.numerics.arrays import Floats, Ints
from densitas.report.columns import Rows
from densitas.report.privacy import WITHHELD
from densitas.table.columns import Column, Labels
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


@roughly()
def oddest(trials: Sequence[Trial], schema: Schema, data: Rows) -> tuple[list[dict[str, Any]], int]:
    """A record of each of the oddest rows, and the number of rows that were searched."""
    simulations, ranked = [], list[tuple[float, int, int]]()
    for number, (model, matrix, _) in enumerate(trials):
        simulations.append(model.sample_coded(max(_SIMULATED // len(trials), _SIMULATED_WITH_GAPS), 0))
        rows = _searched(model, matrix)
        rows = rows[~np.isnan(matrix[rows]).all(1)]
        worth = _worth_of_gaps(model, np.isnan(matrix[rows]), simulations[-1][:_TYPICAL_ROWS])
        ranked += zip((model.score_coded(matrix[rows]) + worth).tolist(), repeat(number), rows.tolist(), strict=False)
    batches = defaultdict(list)
    for score, number, row in sorted(ranked)[:_SHOWN]:
        batches[number, bool(np.isnan(trials[number].matrix[row]).any())].append((score, row))
    records = []
    for (number, has_gaps), own in batches.items():
        # Every pattern of gaps needs a comparison of its own, so those are kept short.
        (model, matrix, places), simulated = (
            trials[number],
            simulations[number][: _SIMULATED_WITH_GAPS if has_gaps else None],
        )
        findings = diagnose(model, matrix[[row for _, row in own]], simulated).to_dicts()
        for (score, row), found in zip(own, findings, strict=True):
            j = schema.index(found["odd_column"])
            column, value, odds = schema.columns[j], data.matrix[places[row], j], 1 / found["tail_share"]
            is_rarest = odds > len(simulated)
            record = {
                "row": str(data.numbers[places[row]] + 1),
                "as rare as": f"1 in {float(f'{odds:.2g}'):,.0f}" + "+" * is_rarest,
                "cell to blame": column.name,
                "it holds": _holding(column, value, is_whole_row=np.count_nonzero(~np.isnan(matrix[row])) == 1),
                "expected": found["expected"],
            }
            records.append((0.0 if is_rarest else found["tail_share"], score, record))
    return [record for *_, record in sorted(records, key=lambda item: item[:2])], len(ranked)


def _holding(column: Column, value: float, is_whole_row: bool) -> str:
    if isinstance(column, Labels):
        return "(a new label)" if value < 0 else WITHHELD if is_whole_row else column.spell(value)
    if is_whole_row:
        return "(a high value)" if value > column.centre else "(a low value)"
    return column.spell(value)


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
