"""Finding constant and duplicated columns, which are reported, and collinear ones, which no warp may bend."""

from dataclasses import replace

import numpy as np

from densitas.numerics.arrays import Floats, some_rows
from densitas.table.columns import PRECISION
from densitas.table.schema import Schema

_SAMPLE = 2000
_MOST_COLUMNS = 200
_SPARE_ROWS = 5


def with_redundancy(schema: Schema, matrix: Floats) -> Schema:
    """The schema with a note on each such column."""
    constant = ~(np.fmin.reduce(matrix[:_SAMPLE]) < np.fmax.reduce(matrix[:_SAMPLE]))
    constant[constant] = np.fmin.reduce(matrix[:, constant]) == np.fmax.reduce(matrix[:, constant])
    notes = [
        f"{column.name!r} is constant: always {column.spell(float(np.nanmin(matrix[:, j])))}."
        for j, column in enumerate(schema)
        if constant[j]
    ]
    varying = np.flatnonzero(~constant).tolist()
    twins = _twins(matrix, varying)
    notes += [
        f"{schema.names[j]!r} duplicates {schema.names[first]!r}: each gives the other." for j, first in twins.items()
    ]
    numbers = [j for j in varying if j in schema.numbers][:_MOST_COLUMNS]
    for j in _in_sums(matrix, numbers):
        schema = schema.with_column(j, replace(schema.numbers[j], in_sum=True))
    return replace(schema, notes=(*schema.notes, *notes))


def _twins(matrix: Floats, columns: list[int]) -> dict[int, int]:
    """The columns that repeat an earlier one, if only under other labels."""
    firsts: dict[bytes, int] = {}
    twins = {}
    for j in columns if len(columns) > 1 else []:
        first = firsts.setdefault(_signature(matrix[:_SAMPLE, j]), j)
        if first != j and _signature(matrix[:, first]) == _signature(matrix[:, j]):
            twins[j] = first
    return twins


def _signature(values: Floats) -> bytes:
    if (np.diff(np.sort(values[: len(values) // 10 + 1])) > 0).all():  # the same answer as below, sooner
        return values.tobytes()
    _, first_rows, codes = np.unique(values, return_index=True, return_inverse=True)
    # Values that seldom recur would match any others one to one.
    return (first_rows[codes] if 10 * len(first_rows) <= len(values) else values).tobytes()


def _in_sums(matrix: Floats, columns: list[int]) -> list[int]:
    """The columns that are collinear with two or more others, in a sample of the rows."""
    some = matrix[some_rows(len(matrix), _SAMPLE)].take(columns, axis=1)
    sample: Floats = some[~np.isnan(some).any(1)]
    if len(columns) < 3 or len(sample) < len(columns) + _SPARE_ROWS:
        return []
    centred = sample - sample.mean(0)
    scale = np.linalg.norm(centred, axis=0)
    reduced = np.asarray(np.linalg.qr(centred / np.where(scale > 0, scale, 1), mode="r"))
    if np.abs(reduced.diagonal()).min() > PRECISION:
        return []
    found, free = set[int](), list[int]()
    for j in np.flatnonzero(scale).tolist():
        loadings = np.linalg.lstsq(reduced[:, free], reduced[:, j])[0]
        if (residual := np.linalg.norm(reduced[:, free] @ loadings - reduced[:, j])) > PRECISION:
            free.append(j)
        elif (
            len(terms := [i for i, own in zip(free, loadings, strict=True) if abs(own) > max(10 * residual, 1e-10)]) > 1
        ):
            found.update([j, *terms])
    return [columns[i] for i in sorted(found)]
