"""The table that `fit` works on, with the columns that weight and group its rows taken out."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from densitas.errors import DensitasError
from densitas.io.frames import Table
from densitas.io.rows import are_empty
from densitas.io.sources import Source, source_of
from densitas.numerics.arrays import Bools, Ints
from densitas.numerics.distinct import codes_by_appearance, first_occurrences
from densitas.progress import progress_bar
from densitas.table.columns import Number
from densitas.table.inference import SchemaLike
from densitas.table.survey import survey
from densitas.table.training import Sample, checked_weights


@dataclass(frozen=True, eq=False)
class Inputs:
    """The rows in memory, each one's position in the user's table, and its group as a number from 0.

    If they are only a sample, `source` has all of the `rows`.
    """

    sample: Sample
    row_numbers: Ints
    groups: Ints | None
    rows: int
    source: Source | None = None


def prepare(data: Any, schema: SchemaLike, target: Any, groups: Any, weights: Any, seed: int, progress: bool) -> Inputs:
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
    if table.untyped and (empty := are_empty(table.frame)).any() and not empty.all():
        # A file's empty rows are often a spreadsheet's padding. They teach nothing, and would dilute every score.
        given = np.ones(len(table)) if weights is None else np.asarray(weights)
        weights = np.where(empty, 0, given) if given.shape == empty.shape else weights
    if isinstance(groups, str):
        groups = table.column(groups, "groups")
    sample = Sample.of(replace(table, frame=table.frame.drop(roles)) if roles else table, schema, weights)
    sample = replace(sample, schema=replace(sample.schema, set_aside={**sample.schema.set_aside, **roles}))
    kept = checked_weights(weights, len(table)) > 0
    return Inputs(sample, np.flatnonzero(kept), None if groups is None else _numbered(groups, kept), len(sample))


def _numbered(groups: Any, kept: Bools) -> Ints:
    frame = Table.of(groups).frame.fill_nan(None)
    if frame.shape != (len(kept), 1):
        raise DensitasError(f"groups has shape {frame.shape}, but there are {len(kept)} rows. Give one value a row.")
    if len(missing := np.flatnonzero(frame[:, 0].is_null().to_numpy() & kept)):
        raise DensitasError(f"groups is missing in row {missing[0] + 1}. Give every row a group.")
    return codes_by_appearance(frame[:, 0].to_numpy()[kept])


def repeated_rows_note(inputs: Inputs) -> list[str]:
    """Copies on both sides of a split flatter a model, unless new rows will repeat old ones as often."""
    sample = inputs.sample
    repeats = len(sample) - len(first_occurrences(sample.matrix, sample.weights)[0])
    if not repeats or inputs.groups is not None or len(sample.schema) == 1:
        return []
    return [
        f"{repeats:,} of {len(sample):,} {'sampled ' * bool(inputs.source)}rows duplicate an earlier one. "
        "If they are copies of one record, remove them or keep them together with groups."
    ]
