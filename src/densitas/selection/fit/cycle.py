"""The design cycle in one call."""

import math
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any, Literal

import numpy as np

from densitas.checks.baseline import Baseline
from densitas.core.candidate import VERY_WIDE, WIDE
from densitas.core.dependence import dependence_of
from densitas.core.distribution import Bound, Distribution
from densitas.core.estimator import DensityEstimator
from densitas.core.leaderboard import Leaderboard
from densitas.core.refining import Composite, Refiner
from densitas.core.stack import Stack
from densitas.core.streaming import refine
from densitas.errors import DensitasError, check_choice, is_number
from densitas.io.limits import MOST_MODELLED_COLUMNS
from densitas.model import Model, Training
from densitas.models.features import informative_columns
from densitas.models.layered.fitting import Built
from densitas.numerics.arrays import Seed, generator
from densitas.numerics.clock import time_allowed, time_left
from densitas.numerics.threads import both, serial_blas, thread_limit
from densitas.progress import progress_bar
from densitas.selection.fit.candidates import Candidates, resolve
from densitas.selection.fit.cluster import spread_over
from densitas.selection.fit.inputs import Inputs, prepare
from densitas.selection.fit.plan import make_plan
from densitas.selection.fit.procedure import Outline, Procedure
from densitas.selection.fit.ranking import Choice
from densitas.selection.fit.rules import with_rules
from densitas.selection.fit.search import ON_ALL_ROWS
from densitas.selection.fit.streamed import moments_of
from densitas.selection.splits import training_sets
from densitas.table.inference import SchemaLike
from densitas.table.rules.kinds import Derived
from densitas.table.training import Sample

_REFITTING_TIME = 0.5  # of the time that is left
_ENOUGH_FOR_HOLDOUT = 80  # rows
_PASSES = {"quick": 1, "standard": 1, "thorough": 4}  # of EM over every row, after the fit to a sample


def fit(
    data: Any,
    *,
    schema: SchemaLike = None,
    target: str | int | None = None,
    rules: bool | str | Sequence[str] = True,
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
        A column to predict as well as can be. `evaluation` then scores it given the rest of its row.
    rules
        Rules that every row keeps, such as "start <= end", beside those that are found. False finds none.
    groups
        A column's name, or a value for each row. Rows that share a value stay in one fold.
    sample_weight
        A column's name, or a number for each row: how many rows it stands for.
    cv
        As in `evaluate`, but no bootstrap. By default a few folds if the table is small, and otherwise a holdout.
    candidates
        Names, estimators, or a dict of either, in place of the default ones and of the explained columns and the
        calibration around those. Include "stack" to let them be combined.
    effort
        How many folds to use, how many models each candidate averages, and how many rows the choice may take.
    time_limit
        Seconds to aim for. Without it, the work done never depends on the clock.
    n_jobs
        The number of threads; by default, every core. It does not change the result.
    random_state
        Makes the result repeatable.
    progress
        Whether to draw a progress bar.

    Returns
    -------
    Model
        It answers every query, and has its `evaluation`, `leaderboard`, `report` and `save`.

    Examples
    --------
    >>> import densitas
    >>> model = densitas.fit(densitas.example(), random_state=0)
    >>> model.given("age >= 60").probability("pressure > 130") > 0.5
    True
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
        rules=None if rules is True else rules,
        groups=groups,
        sample_weight=sample_weight,
    )
    with thread_limit(n_jobs), serial_blas, time_allowed(time_limit or math.inf):
        inputs = prepare(data, schema, target, groups, sample_weight, seed, progress, cv)
        if candidates is None and (width := len(inputs.sample.schema)) > MOST_MODELLED_COLUMNS:
            raise DensitasError(
                f"The table has {width:,} columns to model, and the limit is {MOST_MODELLED_COLUMNS:,}. Keep fewer."
            )
        column = None if target is None else inputs.sample.schema.index(target)
        inputs = with_rules(inputs, rules, column, sample_weight)
        sample, source = inputs.sample, inputs.source
        classes = None if column is None else sample.matrix[:, column]
        # Every training set costs a search for each column's shape, which no deadline can cut short.
        is_wide = len(sample.schema.numbers) > (VERY_WIDE if time_limit is None else WIDE)
        is_costly = is_wide and cv is None and inputs.groups is None and len(sample) >= _ENOUGH_FOR_HOLDOUT
        plan = make_plan(len(sample), inputs.groups, "holdout" if is_costly else cv, effort, generator(seed), classes)
        fits = len(resolve(candidates, sample, inputs.rows, inputs.groups, effort).estimators) + 1
        steps = fits * (len(training_sets(plan.splits)) + 1) + ((_PASSES[effort] + 1) * source.steps if source else 0)
        with progress_bar("Fitting", steps, progress) as tick, spread_over(source):
            procedure = Procedure(inputs, plan, candidates, effort, column, seed, tick)
            *outlines, outline = procedure.outlines()
            outline.search.run(plan.choosing)
            # The judged models get no more time for their layers than the final one has left for its own.
            evaluate = time_allowed((1 - _REFITTING_TIME) * time_left())(procedure.evaluate)
            final, judging = both(
                lambda: _final(procedure, outline, sample_weight), lambda: (evaluate(outlines), _baseline(inputs))
            )
            judged, baseline = judging
            failed = [own.name for own in final[0].entries if (own.error or "").startswith(ON_ALL_ROWS)]
            evaluation, held_out = procedure.evaluate(outlines, failed) if failed else judged

    (choice, members, built, passes), known = final, sample.narrowed().schema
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
        built.law,
        winner=choice.winner,
        description=_description(described, built),
        leaderboard=Leaderboard(
            (*choice.entries, *outline.search.dropped),
            tuple(name for j, name in enumerate(known.names) if j not in outline.columns),
        ),
        evaluation=evaluation,
        target=None if column is None else known.names[column],
        features=None if column is None else _features(sample.narrowed(), column, built),
        rows=inputs.rows,
        rows_used=rows_used,
        seed=seed,
        command=call,
        baseline=baseline,
        training=Training(sample.coded_for(known), inputs.row_numbers, sample.weights, tuple(held_out)),
    )


def unevaluated_model(sample: Sample, seed: int) -> Distribution:
    """The quick procedure on rows that are already coded, with no score to report."""
    inputs = Inputs(sample, np.arange(len(sample)), None, len(sample))
    plan = make_plan(len(sample), None, None, "quick", generator(seed))
    plan = replace(plan, judging=[])
    procedure = Procedure(inputs, plan, None, "quick", None, seed, lambda: None)
    return Bound(sample.narrowed().schema, _final(procedure, procedure.outlines()[0], None)[2].law)


def _final(
    procedure: Procedure, outline: Outline, weight_column: Any
) -> tuple[Choice, list[DensityEstimator], Built, int]:
    """The procedure on all rows: its choice, the members of the core, the whole law, and the passes over a source."""
    inputs, splits, tick = procedure.inputs, procedure.plan.choosing, procedure.on_fit
    known, source = inputs.sample.narrowed().schema, inputs.source
    builder = procedure.builder(None, partial(moments_of, source, known, weight_column, tick) if source else None)
    with time_allowed(_REFITTING_TIME * time_left()):
        refitted, _ = both(lambda: outline.search.refit(splits), lambda: builder.regressions(outline.recipes))
    choice, members = refitted
    views = (itemgetter((slice(None), list(outline.columns))),) * len(members)
    core: Refiner = Composite(tuple(m.refiner for m in members), views, partial(Stack.of, [*choice.weights.values()]))
    passes = 0
    if source and core.can_learn:
        refined = refine(core, source, known, _PASSES[procedure.effort], 0.0, weight_column, tick)
        core, passes = refined.refiner, len(refined.objectives)
    built = procedure.build(builder, outline, splits, Bound(members[0].distribution_.schema, core.law), None)
    return choice, members, built, passes


def _baseline(inputs: Inputs) -> Baseline:
    """Of the rows as they came, with their copies, since new rows will have theirs."""
    sample, groups, schema = inputs.sample, inputs.groups, inputs.sample.narrowed().schema
    if inputs.with_copies is not None:
        matrix = schema.encode(inputs.with_copies)
        return Baseline.of(Sample(schema, matrix, np.ones(len(matrix))), rows=inputs.rows if inputs.source else None)
    return Baseline.of(sample.recoded(schema, sample.coded_for(schema)), groups, inputs.rows)


def _call(data: Any, seed: int, **options: Any) -> str:
    """The call in words. It names a file without its folders, and leaves out anything as long as the data."""
    shown = [repr(Path(data).name) if isinstance(data, str | os.PathLike) else "data"]
    for name, value in options.items():
        if value is not None and (name, repr(value)) != ("effort", "'standard'"):
            is_short = isinstance(value, str) or (name not in ("groups", "sample_weight") and "\n" not in repr(value))
            shown.append(f"{name}={repr(value) if is_short else name}")
    return f"densitas.fit({', '.join(shown)}, random_state={seed})"


def _description(members: Sequence[str], built: Built) -> str:
    core = "; ".join(members)
    explained = [f"Explained: {'; '.join(built.explained)}"] * bool(built.explained)
    return ". ".join([core, *explained, *["Calibrated to the rows' pairwise moments"] * built.is_calibrated])


def _features(sample: Sample, target: int, built: Built) -> list[str]:
    names = sample.schema.names
    if built.features is not None:
        return [names[j] for j in built.features]
    for rule in sample.schema.rules:
        if isinstance(rule, Derived) and rule.column == names[target]:
            return list(rule.sources)
    information = dependence_of(sample).information[target]
    return [names[j] for j in sorted(informative_columns(sample, target), key=lambda j: -information[j])]
