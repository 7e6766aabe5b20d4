"""Warning of questions that lie far outside the training rows."""

import inspect
import traceback
import warnings
from dataclasses import replace
from itertools import takewhile

import numpy as np

from densitas.errors import ExtrapolationWarning
from densitas.numerics.arrays import Floats, Ints
from densitas.table.columns import Number
from densitas.table.evidence import Evidence
from densitas.table.schema import Schema
from densitas.table.suspects import between_codes, likely_codes
from densitas.text_table import plural, short_number

_LEAST_MARGIN = 0.05  # of the range
_OUTER_ROWS, _OUTER_SPANS = 5, 2.0  # or this many times the span of that many rows at the end
_ADVICE = "so the answer rests on the model's shape and not on any rows. Do not rely on it."


def with_familiar(column: Number, distinct: Floats, counts: Ints) -> Number:
    kept = between_codes(likely_codes(column, distinct, counts))
    values, counts = distinct[kept], counts[kept]
    least = max(_LEAST_MARGIN * (values[-1] - values[0]), column.resolution)

    def end(values: Floats, counts: Ints, side: int) -> float:
        inner = values[min(int(np.searchsorted(counts[:_OUTER_ROWS].cumsum(), _OUTER_ROWS)), len(values) - 1)]
        return float(values[0] + side * max(least, _OUTER_SPANS * abs(values[0] - inner)))

    return replace(column, familiar=(end(values, counts, -1), end(values[::-1], counts[::-1], 1)))


def warn_of_rows(schema: Schema, matrix: Floats, first_row: int = 0) -> None:
    """Of coded rows that something is to be predicted from."""
    for j, column in schema.numbers.items():
        low, high = column.familiar or (-np.inf, np.inf)
        if len(rows := np.flatnonzero((matrix[:, j] < low) | (matrix[:, j] > high))):
            where = f"{plural(len(rows), 'row')}, first in row {first_row + rows[0] + 1}"
            _warn(
                f"{column.name!r} lies far outside the training rows in {where} ({_spelt(column, matrix[rows[0], j])}),"
            )


def warn_of_event(schema: Schema, boxes: Evidence) -> None:
    for j, column in schema.numbers.items():
        low, high = column.familiar or (-np.inf, np.inf)
        if len(boxes) and ((boxes.upper[:, j] < low) | (boxes.lower[:, j] > high)).all():
            side = "below" if boxes.upper[0, j] < low else "above"
            _warn(f"The condition on {column.name!r} lies far {side} all of the training rows,")


def _spelt(column: Number, value: float) -> str:
    return column.spell(value) if column.is_temporal else short_number(value)


def _warn(what: str) -> None:
    """At the caller's own line, since Python shows a warning once for each place."""
    frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
    ours = takewhile(lambda frame: frame.f_globals.get("__name__", "").startswith(("densitas.", "contextlib")), frames)
    warnings.warn(f"{what} {_ADVICE}", ExtrapolationWarning, stacklevel=len(list(ours)) + 1)
