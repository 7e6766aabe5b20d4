"""For each row: how odd it is, which value is to blame, and what was expected there."""

from functools import partial

import numpy as np
import polars as pl

from densitas.core.conditionals import Given, LabelGiven, central_interval
from densitas.core.distribution import Distribution
from densitas.core.law import roughly
from densitas.numerics.arrays import Floats, Ints
from densitas.table.columns import Column, Labels
from densitas.table.progression import has_moved_on, rewound
from densitas.text_table import percent

WITHIN = ", but seldom this value"
_LEVEL = 0.95


def diagnose(model: Distribution, matrix: Floats) -> pl.DataFrame:
    """Of coded rows: `tail_share`, `odd_column`, its `surprise`, and the `expected` range or likeliest label."""
    surprises = np.nan_to_num(model.explain_coded(matrix), nan=-1.0, posinf=np.inf)
    blamed, worst = surprises.argmax(1), surprises.max(1)
    names, expected = np.full((2, len(matrix)), None, object)
    for j, name in enumerate(model.schema.names):
        rows = np.flatnonzero((blamed == j) & (worst >= 0))
        names[rows], expected[rows] = name, expectations(model, matrix, rows, j)
    return pl.DataFrame(
        [
            pl.Series("tail_share", model.tail_share_coded(matrix)),
            pl.Series("odd_column", names.tolist(), pl.String),
            pl.Series("surprise", np.where(worst >= 0, worst, np.nan), nan_to_null=True),
            pl.Series("expected", expected.tolist(), pl.String),
        ]
    )


@roughly()
def expectations(model: Distribution, matrix: Floats, rows: Ints, j: int) -> list[str]:
    """In words, what a column should hold in each of `rows`, given the rest of the row."""
    schema, column, some = model.schema, model.schema.columns[j], matrix[rows]
    earlier = rewound(schema, some)
    answers = model.asker_coded(model.is_estimated).answers(
        earlier, [j], np.ones((len(rows), 1), bool), _expectation, 2
    )[:, 0]
    if column.kind == "date" and has_moved_on(schema, some).any():
        dates = [k for k, own in schema.numbers.items() if own.kind == "date"]
        answers += np.nan_to_num((some - earlier)[:, dates]).max(1)[:, None]
    words = list(map(partial(_in_words, column), *answers.T, strict=True))
    if isinstance(column, Labels):
        return words
    is_within = (answers[:, 0] < some[:, j]) & (some[:, j] < answers[:, 1])  # between two peaks, or off their grid
    return [own + WITHIN * bool(within) for own, within in zip(words, is_within, strict=True)]


def _expectation(given: Given, _: Floats) -> Floats:
    if isinstance(given, LabelGiven):
        return np.column_stack([given.log_probs.argmax(1), np.exp(given.log_probs.max(1))])
    return central_interval(given, _LEVEL)


def _in_words(column: Column, first: float, second: float) -> str:
    if isinstance(column, Labels):
        return f"{column.spell(first)} ({percent(second)})"
    if first < second and not column.resolution and not column.is_temporal:
        digits = 2 - int(np.floor(np.log10(second - first)))
        first, second = round(first, digits), round(second, digits)
    return column.spell(first) if first == second else f"{column.spell(first)} to {column.spell(second)}"
