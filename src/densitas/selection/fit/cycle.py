"""The design cycle in one call."""

import math
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from densitas.core.estimator import DensityEstimator
from densitas.core.leaderboard import Leaderboard
from densitas.core.model import Model, Training
from densitas.core.refining import Composite, Refiner
from densitas.core.stack import Stack
from densitas.core.streaming import refine
from densitas.errors import DensitasError, check_choice, is_number
from densitas.models.discounted import Discounted
from densitas.models.mixture.independent import Independent
from densitas.models.screened import Screened
from densitas.numerics.arrays import Seed, generator
from densitas.numerics.clock import time_allowed, time_left
from densitas.numerics.threads import serial_blas, thread_limit
from densitas.progress import progress_bar
from densitas.selection.fit.candidates import Candidates, resolve
from densitas.selection.fit.cluster import spread_over
from densitas.selection.fit.contest import Contest
from densitas.selection.fit.inputs import prepare
from densitas.selection.fit.plan import make_plan, scoring_only
from densitas.table.inference import SchemaLike

_WORTH_THREADS = 5000  # cells; with fewer, threads only queue for the interpreter
_PASSES = {"quick": 1, "standard": 1, "thorough": 4}  # of EM over every row, after the fit to a sample


def fit(
    data: Any,
    *,
    schema: SchemaLike = None,
    target: str | int | None = None,
    groups: Any = None,
    sample_weight: Any = None,
    cv: Any = None,
    candidates: Candidates = None,
    effort: Literal["quick", "standard", "thorough"] = "standard",
    time_limit: float | None = None,
    n_jobs: int | None = None,
    random_state: Seed = None,
    progress: bool = False,
) -> Model:
    """Compare candidate models of a table, judge the choice on unseen rows, and refit the winner on all rows.

    Parameters
    ----------
    data
        A file, a folder of files, an array, or a pandas, Polars, Arrow or Dask frame.
    schema
        A `Schema`, a dict of overrides by column, or "continuous" to take every number as exact and unbounded.
    target
        A column. Candidates then model the columns that inform it, and are ranked by how well they predict it.
    groups
        A column's name, or a value for each row. Rows that share a value stay in one fold.
    sample_weight
        A column's name, or a number for each row: how many rows it stands for.
    cv
        A number of folds, "kfold", "holdout" or a scikit-learn splitter. By default, folds if the table is small.
    candidates
        Names, estimators, or a dict of either. Include "stack" to let them be combined.
    effort
        How many folds to use, how many models each candidate averages, and how many rows the choice may take.
    time_limit
        Seconds to aim for. Without it, the work done never depends on the clock.
    n_jobs
        The number of threads; by default, every core. It does not change the result.
    progress
        Whether to draw a progress bar.
    """
    check_choice("effort", effort, ("quick", "standard", "thorough"))
    if time_limit is not None and not (is_number(time_limit) and time_limit > 0):
        raise DensitasError(f"time_limit must be a positive number of seconds, not {time_limit!r}.")
    rng = generator(random_state)
    seed = int(random_state) if isinstance(random_state, int | np.integer) else int(rng.integers(2**31))
    call = _call(
        data,
        seed,
        effort=effort,
        cv=cv,
        time_limit=time_limit,
        candidates=candidates,
        schema=schema,
        target=target,
        groups=groups,
        sample_weight=sample_weight,
    )
    with thread_limit(n_jobs), serial_blas, time_allowed(time_limit or math.inf):
        inputs = prepare(data, schema, target, groups, sample_weight, seed, progress, cv)
        sample = inputs.sample
        column = None if target is None else sample.schema.index(target)
        target = None if column is None else sample.schema.names[column]
        field = resolve(candidates, inputs, effort, target)
        classes = None if column is None else sample.matrix[:, column]
        plan = make_plan(len(sample), inputs.groups, cv, effort, generator(seed), classes)
        plan = plan if column is None else scoring_only(plan, ~np.isnan(sample.matrix[:, column]))
        contest = Contest(sample, field, plan, inputs.groups, column, seed, time_left() / (2 if inputs.source else 1))
        threads = thread_limit(1 if sample.matrix.size < _WORTH_THREADS else None)
        with progress_bar("Fitting", contest.fits, progress) as tick, spread_over(inputs.source), threads:
            if candidates is None:
                contest.drop_hopeless()
            contest.run(tick)
            members: list[DensityEstimator] = []
            while not members:  # again, if a candidate that won fails on all rows
                choice, evaluation = contest.choice(), contest.evaluate()
                members = contest.refit(list(choice.weights), tick)
        known = members[0].distribution_.schema
        views = (np.asarray,) * len(members)
        final: Refiner = Composite(
            tuple(m.refiner for m in members), views, partial(Stack.of, list(choice.weights.values()))
        )
        passes = 0
        if inputs.source and final.can_learn:
            with progress_bar("Refining", _PASSES[effort] * inputs.source.steps, progress) as tick:
                refined = refine(final, inputs.source, known, _PASSES[effort], 0.0, sample_weight, tick)
            final, passes = refined.refiner, len(refined.objectives)

    described = [
        member.describe() if len(members) == 1 else f"{weight:.0%} {name} ({member.describe()})"
        for member, (name, weight) in zip(members, choice.weights.items(), strict=True)
    ]
    rows_used = {
        "schema": inputs.rows,
        "choosing": len(np.unique(np.concatenate([part for split in plan.choosing for part in split]))),
        "judging": len(np.unique(np.concatenate([outer.test for outer, _ in plan.judging]))),
        "structure": len(sample),
        "parameters": inputs.rows if passes else len(sample),
    }
    return Model(
        known,
        final.law,
        winner=choice.winner,
        description="; ".join(described),
        leaderboard=Leaderboard((*choice.entries, *contest.dropped)),
        evaluation=evaluation,
        target=target,
        features=None if target is None else [name for name in _used(members, known.names) if name != target],
        rows=inputs.rows,
        rows_used=rows_used,
        seed=seed,
        command=call,
        training=Training(sample.coded_for(known), inputs.row_numbers, sample.weights, tuple(contest.held_out)),
    )


def _call(data: Any, seed: int, **options: Any) -> str:
    """The call in words. It names a file without its folders, and leaves out anything as long as the data."""
    shown = [repr(Path(data).name) if isinstance(data, str | os.PathLike) else "data"]
    for name, value in options.items():
        if value is not None and (name, repr(value)) != ("effort", "'standard'"):
            is_short = isinstance(value, str) or (name not in ("groups", "sample_weight") and "\n" not in repr(value))
            shown.append(f"{name}={repr(value) if is_short else name}")
    return f"densitas.fit({', '.join(shown)}, random_state={seed})"


def _used(members: Sequence[DensityEstimator], names: list[str]) -> list[str]:
    """The columns that some member models together with others."""
    members = [member.estimator_ if isinstance(member, Discounted) else member for member in members]
    joint = [m.kept_ if isinstance(m, Screened) else names for m in members if not isinstance(m, Independent)]
    return [name for name in names if any(name in kept for kept in joint)]
