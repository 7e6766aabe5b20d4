"""Finding constant, duplicated and derived columns. They are reported, and stay in the model."""

from dataclasses import replace

import numpy as np

from densitas.numerics.arrays import Floats
from densitas.table.columns import PRECISION
from densitas.table.schema import Schema

_SAMPLE = 2000
_MOST_COLUMNS = 200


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
    numbers = [j for j in varying if j in schema.numbers and j not in twins][:_MOST_COLUMNS]
    for note, members in _linear_relations([schema.names[j] for j in numbers], matrix, numbers):
        notes.append(note)
        for j in (numbers[member] for member in members if len(members) > 2):
            schema = schema.with_column(j, replace(schema.numbers[j], in_sum=True))
    return replace(schema, notes=(*schema.notes, *notes))


def _twins(matrix: Floats, columns: list[int]) -> dict[int, int]:
    """The columns that repeat an earlier one, if only under other labels."""
    firsts: dict[bytes, int] = {}
    twins = {}
    for j in columns:
        first = firsts.setdefault(_signature(matrix[:_SAMPLE, j]), j)
        if first != j and _signature(matrix[:, first]) == _signature(matrix[:, j]):
            twins[j] = first
    return twins


def _signature(values: Floats) -> bytes:
    _, first_rows, codes = np.unique(values, return_index=True, return_inverse=True)
    # Values that seldom recur would match any others one to one.
    return (first_rows[codes] if 10 * len(first_rows) <= len(values) else values).tobytes()


def _linear_relations(names: list[str], matrix: Floats, columns: list[int]) -> list[tuple[str, list[int]]]:
    """Each exact relation in words, and the positions in `columns` of those in it."""
    some = matrix[:: 1 + len(matrix) // _SAMPLE].take(columns, axis=1)
    sample: Floats = some[~np.isnan(some).any(1)]
    if len(sample) < len(columns) + 5:
        return []
    centred = sample - sample.mean(0)
    scale = np.linalg.norm(centred, axis=0)
    reduced = np.asarray(np.linalg.qr(centred / np.where(scale > 0, scale, 1), mode="r"))
    notes, free = [], list[int]()
    for j in np.flatnonzero(scale).tolist():
        loadings = np.linalg.lstsq(reduced[:, free], reduced[:, j])[0]
        if np.linalg.norm(reduced[:, free] @ loadings - reduced[:, j]) > PRECISION:
            free.append(j)
            continue
        terms = {
            i: loading * scale[j] / scale[i] for i, loading in zip(free, loadings, strict=True) if abs(loading) > 1e-5
        }
        offset = sample[:, j].mean() - sum(slope * sample[:, i].mean() for i, slope in terms.items())
        parts = [f"{slope:.6g} * {names[i]}".removeprefix("1 * ").replace("-1 * ", "-") for i, slope in terms.items()]
        parts += [f"{offset:.6g}"] * bool(abs(offset) > PRECISION * np.abs(sample[:, j]).max())
        notes.append(
            (
                f"{names[j]!r} is derived from others: {names[j]} = {' + '.join(parts).replace('+ -', '- ')}.",
                [*terms, j],
            )
        )
    return notes
