"""The table that `fit` works on, with the columns that weight and group its rows taken out."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from densitas.errors import DensitasError
from densitas.io.frames import Table
from densitas.io.rows import are_empty
from densitas.io.sources import Source, source_of
from densitas.numerics.arrays import Ints
from densitas.numerics.distinct import codes_by_appearance
from densitas.progress import progress_bar
from densitas.selection.fit.records import joined, sharing
from densitas.selection.inputs import group_codes
from densitas.table.columns import Number
from densitas.table.copies import exact_copies, near_copies
from densitas.table.identifiers import key_like
from densitas.table.inference import SchemaLike, declared_kinds, left_out
from densitas.table.labelling import pooled
from densitas.table.layout import in_order
from densitas.table.schema import Schema
from densitas.table.survey import survey
from densitas.table.training import Sample, checked_weights


@dataclass(frozen=True, eq=False)
class Inputs:
    """The rows in memory, each one's position in the user's table, and its group as a number from 0.

    If they are only a sample, `source` has all of the `rows`. Unless the user gave groups, they are those that the
    table shows, and copies of a row are left out: `with_copies` then has the table.
    """

    sample: Sample
    row_numbers: Ints
    groups: Ints | None
    rows: int
    source: Source | None = None
    with_copies: Table | None = None


def prepare(
    data: Any, schema: SchemaLike, target: Any, groups: Any, weights: Any, seed: int, progress: bool, cv: Any = None
) -> Inputs:
    inputs = _read(data, schema, target, groups, weights, seed, progress)
    # A splitter is the user's own design of the folds, which groups that they never gave must not upset.
    return replace(inputs, groups=None) if groups is None and hasattr(cv, "get_n_splits") else inputs


def _read(data: Any, schema: SchemaLike, target: Any, groups: Any, weights: Any, seed: int, progress: bool) -> Inputs:
    if isinstance(data, Sample):
        return Inputs(data, np.arange(len(data)), None, len(data))
    roles = {weights: "it weights the rows"} if isinstance(weights, str) else {}
    # Held-out groups are always new, so their labels could only cost.
    if isinstance(groups, str) and not (isinstance(schema, Mapping) and groups in schema):
        roles[groups] = "it groups the rows"
    if (source := source_of(data)) is None:
        return _in_memory(Table.of(data, verbatim=False), schema, target, groups, weights, roles)
    if not all(given is None or isinstance(given, str) for given in (groups, weights)):
        raise DensitasError("These data are read in batches, so groups and sample_weight must be names of columns.")
    with progress_bar("Reading", 2 * source.steps, progress) as tick:
        found = survey(source, schema, roles, seed, tick)
    inputs = _in_memory(found.table, found.schema, target, groups, weights, roles)
    if found.rows == len(found.table):
        return inputs
    return replace(inputs, row_numbers=found.row_numbers[inputs.row_numbers], rows=found.rows, source=source)


def _in_memory(
    table: Table, schema: SchemaLike, target: Any, groups: Any, weights: Any, roles: dict[str, str]
) -> Inputs:
    if isinstance(target, str):
        table.column(target, "target")
    if isinstance(weights, str):
        weights = Number(weights).encode(table.typed(weights, "sample_weight"))
    is_weighted = weights is not None
    if table.untyped and (empty := are_empty(table.frame)).any() and not empty.all():
        # A file's empty rows are often a spreadsheet's padding. They teach nothing, and would dilute every score.
        given = np.ones(len(table)) if weights is None else np.asarray(weights)
        weights = np.where(empty, 0, given) if given.shape == empty.shape else weights
    modelled = replace(table, frame=table.frame.drop(roles)) if roles else table
    sample, kept = Sample.of(modelled, schema, weights), checked_weights(weights, len(table)) > 0
    if groups is None:
        inputs = _by_record(modelled, schema, sample, np.flatnonzero(kept), is_weighted)
        inputs = replace(inputs, with_copies=modelled) if len(inputs.sample) < len(sample) else inputs
    else:
        numbers = group_codes(table.column(groups, "groups") if isinstance(groups, str) else groups, kept)
        inputs = Inputs(sample, np.flatnonzero(kept), numbers, len(sample))
    return replace(
        inputs, sample=replace(inputs.sample, schema=_with_roles(inputs.sample.schema, table, roles, groups))
    )


def _with_roles(schema: Schema, table: Table, roles: dict[str, str], groups: Any) -> Schema:
    """In a sample, each row has a weight of 1 and is a group of its own."""
    if not roles:
        return schema
    types, layout = table.types(), list(schema.layout)
    for name in roles if layout else ():
        if not (isinstance(groups, str) and name == groups):
            layout.append(replace(left_out(table.typed(name), types[name]), constant=1))
        else:
            cells = table.frame[name]
            is_key = cells.dtype.is_numeric() or cells.dtype in (pl.String, pl.Categorical, pl.Enum)
            layout.append(left_out(cells, types[name], key_like(cells) if is_key else None))
    known = {own.name for own in layout}
    names = [name for name in table.frame.columns if name in known]
    names += [name for name in schema.names if name not in names]
    return replace(schema, set_aside={**schema.set_aside, **roles}, layout=in_order(layout, names))


def _by_record(table: Table, given: SchemaLike, sample: Sample, rows: Ints, is_weighted: bool) -> Inputs:
    """Rows of one record go in one fold, or they would flatter a model that recalls them, and copies count once."""
    before, exact = len(sample), exact_copies(sample.schema, sample.matrix)
    # A weight says how many rows each stands for, so weighted copies stay.
    while not is_weighted and (is_copy := exact != np.arange(len(sample))).any():
        rows = rows[~is_copy]
        sample = Sample.of(table, given, np.bincount(rows, minlength=len(table)))  # the ties misled the schema
        exact = exact_copies(sample.schema, sample.matrix)
    alone, (records, names) = np.arange(len(sample)), _by_identifiers(table, sample.schema, rows, exact)
    # Where an identifier recurs, rows that are alike are one person's several visits, and each counts.
    near = alone if names else near_copies(sample.schema, sample.matrix)
    copies = before - int(np.count_nonzero(near[exact] == alone))
    notes = [_copies_note(copies, before, bool((near != alone).any()), not is_weighted)] if copies else []
    notes += [f"Rows with the same {name!r} stay in one fold." for name in names]
    schema, matrix = replace(sample.schema, notes=(*sample.schema.notes, *notes)), sample.matrix
    if (near[records] == alone).all():
        return Inputs(Sample(schema, matrix, sample.weights), rows, None, len(sample))
    groups, weights = codes_by_appearance(near[records]), sample.weights if is_weighted else 1 / np.bincount(near)[near]
    schema, matrix = pooled(schema, matrix, declared_kinds(table.frame.columns, given), groups)
    return Inputs(Sample(schema, matrix, weights), rows, groups, len(sample))


def _by_identifiers(table: Table, schema: Schema, rows: Ints, records: Ints) -> tuple[Ints, list[str]]:
    """The records, joined wherever they share an identifier, and the names of the identifiers that did so."""
    names = []
    for name in (own.name for own in schema.layout if own.key and own.name in table.frame):
        shared = sharing(table.cells(table.frame[name]).gather(rows))
        if (shared != np.arange(len(rows))).any() and (both := joined(records, shared)) is not None:
            records = both
            names.append(name)
    return records, names


def _copies_note(copies: int, rows: int, are_near: bool, count_once: bool) -> str:
    what = f"{copies:,} of {rows:,} rows {'duplicate or nearly ' * are_near}duplicate an earlier one, beyond chance."
    if count_once:
        return f"{what} Each record counts once. If every row is a record of its own, give each its own group."
    return f"{what} They stay in one fold, and each still counts. If they are copies of one record, remove them."
