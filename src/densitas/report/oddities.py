"""The oddest rows of a table, and the value to blame in each."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from densitas.checks.diagnosis import WITHIN, diagnose
from densitas.core.anomaly import SIMULATED_ROWS
from densitas.core.distribution import Distribution
from densitas.numerics.arrays import Floats, Ints
from densitas.report.columns import ReportRows
from densitas.report.privacy import WITHHELD
from densitas.table.columns import Column, Labels

if TYPE_CHECKING:
    from densitas.model import Model

_SHOWN = 10
_MOST_SEARCHED = 200_000  # rows
_EXTREMES = 10
_BLAMEWORTHY = 3.0  # the surprise of a value on the edge of its 95% interval
_SELDOM = 7.0  # and of one that is blamed although it lies within that


class JudgedRows(NamedTuple):
    """A model, some rows coded under its own schema, and where those lie among all the rows."""

    model: Distribution
    matrix: Floats
    places: Ints


def oddest(trials: Sequence[JudgedRows], whole: Model, data: ReportRows) -> tuple[list[dict[str, Any]], int]:
    """A record of each of the rows of highest `anomaly_score`, and the number of rows that were searched."""
    ranked, searched = list[tuple[float, int, int]](), 0
    for number, (model, matrix, _) in enumerate(trials):
        rows = _searched(model, matrix)
        scores = model.anomaly_score_coded(matrix[rows := rows[~np.isnan(matrix[rows]).all(1)]])
        ranked += [(-scores[k], number, int(rows[k])) for k in np.argsort(-scores, kind="stable")[:_SHOWN]]
        searched += len(rows)
    shown, records = [place for _, *place in sorted(ranked)[:_SHOWN]], {}
    for number, (model, matrix, places) in enumerate(trials):
        own = [row for trial, row in shown if trial == number]
        for row, found in zip(own, diagnose(model, matrix[own]).to_dicts() if own else (), strict=True):
            records[number, row] = _record(whole, data, places[row], found)
    return [records[number, row] for number, row in shown], searched


def _record(model: Model, data: ReportRows, place: int, found: dict[str, Any]) -> dict[str, Any]:
    odds, row = 1 / found["tail_share"], data.matrix[place]
    record = {
        "row": str(data.numbers[place] + 1),
        "as rare as": f"1 in {float(f'{odds:.2g}'):,.0f}" + "+" * (odds > SIMULATED_ROWS),
        "value to blame": "no single one",
    }
    schema = model.schema
    if coded := [j for j, codes in model.known_baseline.codes.items() if row[j] in codes]:  # the model learned these
        j, found = coded[0], {"expected": "a measurement, and this looks like a code"}
    elif (found["surprise"] or 0) > (_SELDOM if str(found["expected"]).endswith(WITHIN) else _BLAMEWORTHY):
        j = schema.index(found["odd_column"])
    else:
        return record
    holding = _holding(schema.columns[j], row[j], is_whole_row=np.count_nonzero(~np.isnan(row)) == 1)
    return record | {"value to blame": schema.names[j], "it holds": holding, "expected": found["expected"]}


def _holding(column: Column, value: float, is_whole_row: bool) -> str:
    if isinstance(column, Labels):
        return "(a new label)" if value < 0 else WITHHELD if is_whole_row else column.spell(value)
    if is_whole_row:
        return "(a high value)" if value > column.centre else "(a low value)"
    return column.spell(value)


def _searched(model: Distribution, matrix: Floats) -> Ints:
    """Every row, or of a very large table a sample and the rows at the ends of each column of numbers."""
    if len(matrix) <= _MOST_SEARCHED:
        return np.arange(len(matrix))
    chosen = [np.random.default_rng(0).choice(len(matrix), _MOST_SEARCHED, replace=False)]
    for j in model.schema.numbers:
        chosen += [np.argpartition(side * matrix[:, j], _EXTREMES)[:_EXTREMES] for side in (1, -1)]
    return np.unique(np.concatenate(chosen))
