"""Values that are wrong beside the rest of their row: those that break a rule, and those that the model doubts."""

import math
from collections.abc import Iterator

import numpy as np

from densitas.checks import findings
from densitas.checks.baseline import Baseline
from densitas.checks.findings import Findings
from densitas.core.distribution import Distribution
from densitas.core.law import roughly
from densitas.numerics.arrays import Bools, Floats, Ints
from densitas.table.columns import Labels
from densitas.table.rules.kinds import Derived, Formula, OnlyIf
from densitas.table.schema import Schema

USUAL_SHARE = 0.005  # of the rows of a sound table, that may hold an unlikely combination
_MOST_A_ROW = 2
_FEWEST_EXPLAINED = 20  # rows
_SCORED_FOR_EACH = 20  # rows whose density is taken, for each that can be explained
_MOST_BLAMED = 5000  # rows that break one rule; in more, its own column takes the blame


def broken_rules(model: Distribution, baseline: Baseline, matrix: Floats, are_new: bool) -> Iterator[Findings]:
    """In place, each value that takes the blame becomes missing, so that it is not blamed again."""
    schema = model.schema
    for rule in schema.rules:
        if not len(rows := np.flatnonzero(rule.breaks(schema, matrix))):
            continue
        columns = [schema.index(name) for name in rule.names]
        blamed = np.full(len(rows), columns[0] if isinstance(rule, Derived | OnlyIf) else columns[-1])
        if not isinstance(rule, OnlyIf) and len(rows) <= _MOST_BLAMED:
            suspects = np.broadcast_to(np.isin(np.arange(len(schema)), columns), (len(rows), len(schema)))
            blamed = _to_blame(model, baseline, matrix[rows], suspects)
        reason = f"it breaks the rule {rule}, {rule.record}"
        usual, surprise = are_new * rule.broken / max(rule.rows, 1), -math.log(rule.chance_of_breaking)
        for j in np.unique(blamed).tolist():
            own = rows[blamed == j]
            expected = ["no value"] * len(own) if isinstance(rule, OnlyIf) else None
            yield Findings(schema.names[j], own, findings.RULE, reason, surprise, expected, usual, str(rule))
        matrix[rows, blamed] = np.nan


def unlikely_values(
    model: Distribution, baseline: Baseline, matrix: Floats, rate: float, budget: float
) -> Iterator[Findings]:
    """At the false discovery `rate`, among the oddest rows that hold `budget` values. They become missing, in place."""
    rows, least = _oddest(model, matrix, max(_FEWEST_EXPLAINED, int(budget / matrix.shape[1]))), math.nan
    for _ in range(_MOST_A_ROW if matrix.shape[1] > 1 else 0):
        some = _without_formulas(model.schema, matrix[rows])
        surprises = np.nan_to_num(model.explain_coded(some), nan=0.0, posinf=findings.CERTAIN)
        if math.isnan(least):
            least = _least_surprise(surprises.max(1, initial=0), int((~np.isnan(matrix)).sum()), rate)
        is_odd = surprises.max(1, initial=0) >= least
        if not len(rows := rows[is_odd]):
            return
        surprises = surprises[is_odd]
        blamed = _to_blame(model, baseline, some[is_odd], surprises >= least / 2)
        for j in np.unique(blamed).tolist():
            own, reason = blamed == j, "an unlikely combination with the rest of its row"
            name, kind = model.schema.names[j], findings.COMBINATION
            yield Findings(name, rows[own], kind, reason, surprises[own].max(1), None, USUAL_SHARE, kind)
        matrix[rows, blamed] = np.nan


def _without_formulas(schema: Schema, matrix: Floats) -> Floats:
    """In place. A formula's result fixes each of its terms, and so would make any of them look right."""
    for rule in (rule for rule in schema.rules if isinstance(rule, Formula)):
        matrix[rule.verdicts(schema, matrix)[0], schema.index(rule.column)] = np.nan
    return matrix


def _least_surprise(surprises: Floats, tests: int, rate: float) -> float:
    """Benjamini and Hochberg's threshold."""
    thresholds = np.log(max(tests, 1) / rate / np.arange(1, len(surprises) + 1))
    return float(thresholds[np.sort(surprises)[::-1] >= thresholds].min(initial=math.inf))


@roughly()
def _oddest(model: Distribution, matrix: Floats, most: int) -> Ints:
    """Half are the farthest from the model's draws, and half the least likely among many more that are far."""
    if len(matrix) <= most:
        return np.arange(len(matrix))
    order = np.argsort(-model.anomaly_score_coded(matrix), kind="stable")
    others = order[most // 2 : _SCORED_FOR_EACH * most]
    others = others[~np.isnan(matrix[others]).any(1)]  # the densities of different columns do not compare
    least_likely = others[np.argsort(model.score_coded(matrix[others]), kind="stable")[: most // 2]]
    return np.union1d(order[: most - len(least_likely)], least_likely)


@roughly()
def _to_blame(model: Distribution, baseline: Baseline, matrix: Floats, suspects: Bools) -> Ints:
    """In each row, the suspect that leaves the likeliest row if it is taken as some other row's value."""
    rows, columns = np.nonzero(suspects & ~np.isnan(matrix))
    without, merits = matrix[rows], np.full(matrix.shape, -np.inf)
    without[np.arange(len(rows)), columns] = np.nan
    merits[rows, columns] = np.maximum(model.score_coded(without), -1e300)
    for j in np.unique(columns).tolist():
        merits[:, j] += _log_margin(model, baseline, j, matrix[:, j])
    return np.where(np.isfinite(merits).any(1), merits.argmax(1), suspects.argmax(1))


def _log_margin(model: Distribution, baseline: Baseline, j: int, values: Floats) -> Floats:
    """From the training rows' histogram, under the measure of the model's own scores."""
    column, counts, binning = model.schema.columns[j], baseline.counts.bins[j], baseline.binnings[j]
    logs = np.log((counts + 1) / counts.sum())[bins := binning(values)]
    if isinstance(column, Labels):
        return logs
    widths = np.r_[column.spread, np.diff(binning.edges), column.spread, 1.0][bins]
    return logs - np.where(column.is_point_mass(values), 0, np.log(np.maximum(widths, column.resolution)))
