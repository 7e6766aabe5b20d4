"""What a fit to a sample asks of every row of a streamed table."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from densitas.core.streaming import batch_weights
from densitas.io.frames import Table
from densitas.io.sources import Source
from densitas.models.calibration.law import Features
from densitas.models.calibration.moments import PairMoments, recorded_bins
from densitas.models.explained.factor import Completions
from densitas.numerics.arrays import Floats, Ints
from densitas.numerics.threads import serial_blas
from densitas.table.schema import Schema


def moments_of(
    source: Source, schema: Schema, weight_column: str | None, on_step: Callable[[], None], features: Features
) -> PairMoments:
    found = source.reduce(partial(_moments, schema, weight_column, features), _merged, on_step)
    assert found  # the sample came from these rows
    return found


def rule_counts(source: Source, schema: Schema, weight_column: str | None) -> Ints:
    """For each of the schema's rules, the rows in which it can be checked, and those that break it."""
    return source.reduce(partial(_counts, schema, weight_column), np.add, lambda: None)


def _coded(schema: Schema, weight_column: str | None, table: Table) -> tuple[Floats, Floats]:
    weights = batch_weights(weight_column, table)
    matrix = schema.unsurprising(schema.encode(table))
    return (matrix, weights) if weights.all() else (matrix[weights > 0], weights[weights > 0])


def _moments(schema: Schema, weight_column: str | None, features: Features, table: Table, _: Any) -> PairMoments | None:
    matrix, weights = _coded(schema, weight_column, table)
    if not len(weights):
        return None
    with serial_blas:
        return PairMoments.of(features, recorded_bins(features, Completions.of(schema, matrix), {}), weights)


def _merged(first: PairMoments | None, second: PairMoments | None) -> PairMoments | None:
    return first.merge(second) if first and second else first or second


def _counts(schema: Schema, weight_column: str | None, table: Table, _: Any) -> Ints:
    matrix = _coded(schema, weight_column, table)[0]
    return np.array([np.sum(rule.verdicts(schema, matrix), axis=1) for rule in schema.rules])
