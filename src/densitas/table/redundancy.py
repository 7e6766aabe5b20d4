"""Finding constant, duplicated and derived columns. They are reported, and stay in the model."""

from dataclasses import replace

import numpy as np

from densitas.numerics.arrays import Floats
from densitas.table.columns import PRECISION
from densitas.table.relations import Relation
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
    numbers, relations = [j for j in varying if j in schema.numbers][:_MOST_COLUMNS], []
    for found in _linear_relations([schema.names[j] for j in numbers], matrix, numbers):
        exact = next((own for own in (_rounded(found), found) if not own.is_broken(schema, matrix).any()), None)
        places = list(map(schema.index, found.names))
        if places[0] not in twins:
            notes.append(_in_words(found) + (", or very nearly." if exact is None else "."))
        for j in places if len(places) > 2 else []:
            schema = schema.with_column(j, replace(schema.numbers[j], in_sum=True))
        # A few distinct rows can line up by chance.
        if exact and len(np.unique(matrix[:: 1 + len(matrix) // _SAMPLE, places[0]])) >= len(places) + _SPARE_ROWS:
            relations.append(exact)
    return replace(schema, notes=(*schema.notes, *notes), relations=tuple(relations))


def _rounded(relation: Relation) -> Relation:
    total, *slopes = (float(f"{x:.6g}") for x in (relation.total, *relation.slopes))
    return Relation(relation.names, tuple(slopes), total)


def _in_words(relation: Relation) -> str:
    (derived, *names), slopes = relation.names, relation.slopes[1:]
    terms = zip(names, slopes, strict=True)
    parts = [f"{-slope:.6g} * {name}".removeprefix("1 * ").replace("-1 * ", "-") for name, slope in terms]
    parts += [f"{relation.total:.6g}"] * bool(relation.total)
    return f"{derived!r} is derived from others: {derived} = {' + '.join(parts).replace('+ -', '- ')}"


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


def _linear_relations(names: list[str], matrix: Floats, columns: list[int]) -> list[Relation]:
    """Those that hold in a sample of the rows."""
    some = matrix[:: 1 + len(matrix) // _SAMPLE].take(columns, axis=1)
    sample: Floats = some[~np.isnan(some).any(1)]
    if len(columns) < 2 or len(sample) < len(columns) + _SPARE_ROWS:
        return []
    centred = sample - sample.mean(0)
    scale = np.linalg.norm(centred, axis=0)
    reduced = np.asarray(np.linalg.qr(centred / np.where(scale > 0, scale, 1), mode="r"))
    if np.abs(reduced.diagonal()).min() > PRECISION:
        return []
    relations, free = [], list[int]()
    for j in np.flatnonzero(scale).tolist():
        loadings = np.linalg.lstsq(reduced[:, free], reduced[:, j])[0]
        if (residual := np.linalg.norm(reduced[:, free] @ loadings - reduced[:, j])) > PRECISION:
            free.append(j)
            continue
        noise = max(10 * residual, 1e-10)
        terms = {i: own * scale[j] / scale[i] for i, own in zip(free, loadings, strict=True) if abs(own) > noise}
        offset = sample[:, j].mean() - sum(slope * sample[:, i].mean() for i, slope in terms.items())
        total = float(offset) if abs(offset) > PRECISION * np.abs(sample[:, j]).max() else 0.0
        relations.append(
            Relation(tuple(names[i] for i in (j, *terms)), (1.0, *(-float(x) for x in terms.values())), total)
        )
    return relations
