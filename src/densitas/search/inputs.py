"""The table that `fit` works on, with the columns that weight and group its rows taken out."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from densitas.errors import DensitasError, unknown
from densitas.numerics.arrays import Ints
from densitas.table.columns import Number
from densitas.table.frames import Table
from densitas.table.inference import SchemaLike
from densitas.table.training import Sample, checked_weights


def prepare(
    data: Any, schema: SchemaLike, target: Any, groups: Any, sample_weight: Any
) -> tuple[Sample, Ints, Ints | None]:
    """The training rows, each one's position in the table, and its group as a number from 0."""
    if isinstance(data, Sample):
        return data, np.arange(len(data)), None
    table, roles = Table.of(data), {}
    if isinstance(target, str):
        _column(table, "target", target)
    if isinstance(sample_weight, str):
        roles[sample_weight] = "it weights the rows"
        sample_weight = Number(sample_weight).encode(_column(table, "sample_weight", sample_weight))
    if isinstance(groups, str):
        # Held-out groups are always new, so their labels could only cost.
        if not (isinstance(schema, Mapping) and groups in schema):
            roles[groups] = "it groups the rows"
        groups = _column(table, "groups", groups)
    sample = Sample.of(replace(table, frame=table.frame.drop(roles)), schema, sample_weight)
    sample = replace(sample, schema=replace(sample.schema, set_aside={**sample.schema.set_aside, **roles}))
    kept = checked_weights(sample_weight, len(table)) > 0
    return sample, np.flatnonzero(kept), None if groups is None else _numbered(groups, kept)


def _column(table: Table, option: str, name: str) -> pl.Series:
    if name not in table.frame.columns:
        raise unknown(f"column for {option}:", name, table.frame.columns)
    return table.frame[name]


def _numbered(groups: Any, kept: np.ndarray) -> Ints:
    frame = Table.of(groups).frame.fill_nan(None)
    if frame.shape != (len(kept), 1):
        raise DensitasError(f"groups has shape {frame.shape}, but there are {len(kept)} rows. Give one value a row.")
    if len(missing := frame[:, 0].is_null().arg_true()):
        raise DensitasError(f"groups is missing in row {missing[0] + 1}. Give every row a group.")
    return frame[:, 0].cast(pl.String).filter(kept).rank("dense").to_numpy().astype(np.int64) - 1


def repeated_rows_note(sample: Sample) -> list[str]:
    """Copies on both sides of a split flatter a model, unless new rows will repeat old ones as often."""
    repeats = len(sample) - pl.DataFrame(sample.matrix, orient="row").hash_rows().n_unique()
    if not repeats:
        return []
    return [
        f"{repeats:,} of {len(sample):,} rows are duplicates of an earlier one. If they are copies of one record, "
        "remove them or keep them together with groups."
    ]
