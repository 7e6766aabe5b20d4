"""Checking a table against itself. Each row is judged by a model of the other rows."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from densitas.checks.baseline import Baseline
from densitas.checks.inspection import Inspection, check_rate, fold_of
from densitas.checks.result import Check
from densitas.checks.text import Spellings, readable
from densitas.checks.values import ValueChecks
from densitas.core.distribution import Distribution
from densitas.errors import DensitasError
from densitas.io.sources import as_source
from densitas.numerics.arrays import Ints, Seed, generator
from densitas.numerics.threads import parallel_map, serial_blas, thread_limit
from densitas.progress import progress_bar
from densitas.selection.fit.cycle import unevaluated_model
from densitas.table.inference import SchemaLike, schema_and_matrix
from densitas.table.rules.search import find_rules
from densitas.table.schema import Schema
from densitas.table.survey import uniform_sample
from densitas.table.training import Sample

_FEWEST_ROWS = 20
_FEW_ROWS = 1000  # with fewer, half of the rows would teach too little
_MOST_LEARNED = 20_000  # rows


def check(
    data: Any,
    *,
    schema: SchemaLike = None,
    false_discovery_rate: float = 0.05,
    n_jobs: int | None = None,
    random_state: Seed = None,
    progress: bool = False,
) -> Check:
    """Find the wrong values of a table, with nothing but the table to go by.

    Parameters
    ----------
    data : path, array or frame
        A folder, a large file or a Dask frame is read in batches.
    schema : dict or Schema, optional
        Overrides by column, as in `fit`.
    false_discovery_rate : float, default 0.05
        Among the wild values and unlikely combinations that are listed, the share that may be sound.
    n_jobs : int, optional
        The number of threads; by default, every core.
    random_state : int, optional
        Makes the result repeatable.
    progress : bool, default False
        Whether to draw a progress bar.

    Returns
    -------
    Check
        With `cells`, `passed` and `report`. To compare new rows with old ones, use `Model.check`.

    Examples
    --------
    >>> import densitas
    >>> ages = [20 + 7 * row % 50 for row in range(200)]
    >>> ages[3] = 999
    >>> result = densitas.check({"age": ages}, random_state=0)
    >>> result.passed, result.cells["row"].to_list()
    (False, [3])
    """
    check_rate(false_discovery_rate)
    seed, source = int(generator(random_state).integers(2**31)), as_source(data)
    with thread_limit(n_jobs), serial_blas:
        with progress_bar("Reading", source.steps, progress) as tick:
            raw, rows = uniform_sample(source, seed, tick)
        if rows < _FEWEST_ROWS:
            raise DensitasError(
                f"The table has {rows} rows, and takes {_FEWEST_ROWS} to be checked against itself. Add rows, or "
                "check it against a model of others, with model.check or --model."
            )
        spellings = Spellings.of(raw)
        table = spellings.cleaned(raw)[0]
        (first, matrix), table, _ = readable(table, lambda own: schema_and_matrix(own, _lenient(schema), len(own)))
        baseline = Baseline.of(Sample(first, matrix, np.ones(len(matrix))))
        least = math.log(matrix.size / false_discovery_rate)
        # Values that are wrong on their own would hide the rules, and teach the models that they are usual.
        clean = np.array(matrix, order="F")
        for own in ValueChecks(first, baseline, are_new=False)(first.align(table), matrix, least):
            clean[own.rows, first.index(own.column)] = np.nan
        whole = replace(_with_bounds(first, schema), rules=find_rules(first, clean))
        count = 4 if len(matrix) < _FEW_ROWS else 2
        folds, sample = fold_of(matrix, count), Sample(whole, whole.unsurprising(clean), np.ones(len(clean)))
        with progress_bar("Learning", count, progress) as tick:
            judges = parallel_map(partial(_judge, sample, folds, seed, tick), range(count))
        return Inspection(whole, baseline, judges, false_discovery_rate, spellings).run(source, progress)


def _judge(sample: Sample, folds: Ints, seed: int, on_done: Callable[[], None], fold: int) -> Distribution:
    others = np.random.default_rng(seed).permutation(np.flatnonzero(folds != fold))[:_MOST_LEARNED]
    # Where nearly all rows are equal, the fold that holds them has only themselves to go by.
    model = unevaluated_model(sample.take(np.sort(others)) if len(others) >= _FEWEST_ROWS // 2 else sample, seed)
    on_done()
    return model


def _lenient(schema: SchemaLike) -> SchemaLike:
    """Without declared bounds, since a value past one is a finding here."""
    if not isinstance(schema, dict):
        return schema
    return {
        name: {key: value for key, value in own.items() if key != "bounds"} if isinstance(own, dict) else own
        for name, own in schema.items()
    }


def _with_bounds(found: Schema, schema: SchemaLike) -> Schema:
    for name, own in schema.items() if isinstance(schema, dict) else ():
        if isinstance(own, dict) and own.get("bounds") and (j := found.index(name)) in found.numbers:
            column, ends = found.numbers[j], own["bounds"]
            lower, upper = (
                old if end is None else column.code_of(end) for end, old in zip(ends, column.bounds, strict=True)
            )
            declared = ends[0] is not None, ends[1] is not None
            found = found.with_column(j, replace(column, lower=lower, upper=upper, declared=declared))
    return found
