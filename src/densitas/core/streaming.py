"""Fitting to a source of batches: first to a uniform sample, and then by EM passes over every row."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from densitas.core.refining import Gathered, Refiner
from densitas.io.frames import Table
from densitas.io.sources import Source
from densitas.numerics.arrays import Floats
from densitas.numerics.clock import out_of_time
from densitas.numerics.threads import serial_blas
from densitas.table.columns import Number
from densitas.table.schema import Schema
from densitas.table.training import checked_weights


@dataclass(frozen=True, eq=False)
class Passes:
    """Where refining ended, with the log-likelihood per row (up to a constant) before each pass."""

    refiner: Refiner
    objectives: list[float]
    converged: bool


def refine(
    refiner: Refiner,
    source: Source,
    schema: Schema,
    most_passes: int,
    tolerance: float = 0.0,
    weight_column: str | None = None,
    on_step: Callable[[], None] = lambda: None,
) -> Passes:
    """EM passes over `source`. Weights are scaled as `Sample.of` scales them, which takes one more pass."""
    objectives: list[float] = []
    unit = 1.0 if weight_column is None else min(1.0, _mean_weight(source, weight_column))
    while len(objectives) < most_passes and not out_of_time():
        with serial_blas:
            whole = source.reduce(partial(_gather, refiner, schema, weight_column, unit), _merged, on_step)
            assert whole is not None  # the sample came from these rows
            gathered, weight = whole
            refiner = refiner.updated(gathered)
        objectives.append(gathered.log_likelihood / weight)
        if tolerance and len(objectives) > 1 and objectives[-1] - objectives[-2] < tolerance:
            return Passes(refiner, objectives, True)
    return Passes(refiner, objectives, False)


def batch_weights(column: str | None, table: Table) -> Floats:
    if column is None:
        return np.ones(len(table))
    weights = Number(column).encode(table.typed(column, "sample_weight"))
    return checked_weights(weights, len(table)) if weights.any() else weights


def _mean_weight(source: Source, column: str) -> float:
    """Of the rows that count. Weights that are shares must not make the data look like less than the prior."""
    total, rows = source.reduce(partial(_weight_and_rows, column), operator.add, lambda: None)
    return float(total / rows)


def _weight_and_rows(column: str, table: Table, _: Any) -> Floats:
    weights = batch_weights(column, table)
    return np.array([weights.sum(), np.count_nonzero(weights)])


def _gather(
    refiner: Refiner, schema: Schema, weight_column: str | None, unit: float, table: Table, _: Any
) -> tuple[Gathered, float] | None:
    weights = batch_weights(weight_column, table) / unit
    if not weights.any():
        return None
    matrix = schema.unsurprising(schema.encode(table))
    with serial_blas:
        return refiner.gather(matrix, weights), weights.sum()


def _merged(
    first: tuple[Gathered, float] | None, second: tuple[Gathered, float] | None
) -> tuple[Gathered, float] | None:
    return (first[0].merge(second[0]), first[1] + second[1]) if first and second else first or second
