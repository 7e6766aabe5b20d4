"""For each row: how rare it is, which cell is to blame, and what was expected there."""

import numpy as np
import polars as pl

from densitas.core.conditionals import Given, LabelGiven, ask, central_interval
from densitas.core.distribution import Distribution
from densitas.numerics.arrays import Floats
from densitas.table.columns import Labels, Number

_LEVEL = 0.95


def diagnose(model: Distribution, matrix: Floats, simulated: Floats | None = None) -> pl.DataFrame:
    """Of coded rows: `tail_share`, `odd_column`, its `surprise`, and the `expected` range or likeliest label."""
    surprises = np.nan_to_num(model.explain_coded(matrix), nan=-1.0, posinf=np.inf)
    blamed, worst = surprises.argmax(1), surprises.max(1)
    names, expected = np.full((2, len(matrix)), None, object)
    for j, column in enumerate(model.schema):
        rows = np.flatnonzero((blamed == j) & (worst >= 0))
        answers = ask(model, model.schema, matrix, rows, j, _expectation)
        names[rows], expected[rows] = column.name, [_in_words(column, *answer) for answer in answers]
    return pl.DataFrame(
        [
            pl.Series("tail_share", model.tail_share_coded(matrix, simulated)),
            pl.Series("odd_column", names.tolist(), pl.String),
            pl.Series("surprise", np.where(worst >= 0, worst, np.nan), nan_to_null=True),
            pl.Series("expected", expected.tolist(), pl.String),
        ]
    )


def _expectation(given: Given, _: Floats) -> Floats:
    if isinstance(given, LabelGiven):
        return np.column_stack([given.log_probs.argmax(1), np.exp(given.log_probs.max(1))])
    return central_interval(given, _LEVEL)


def _in_words(column: Number | Labels, first: float, second: float) -> str:
    if isinstance(column, Labels):
        return f"{column.spell(first)} ({second:.0%})"
    if first < second and not column.resolution and not column.is_temporal:
        digits = 2 - int(np.floor(np.log10(second - first)))
        first, second = round(first, digits), round(second, digits)
    return column.spell(first) if first == second else f"{column.spell(first)} to {column.spell(second)}"
