"""The design cycle in one call."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np
from sklearn.base import clone

from densitas.distributions.base import Bound, Distribution
from densitas.errors import DensitasError, check_choice
from densitas.estimators.base import DensityEstimator
from densitas.evaluation.density import density_learner
from densitas.evaluation.folds import Outcome, Split, run_splits, training_sets
from densitas.evaluation.summary import summarise_rows
from densitas.model.fitted import Model
from densitas.model.leaderboard import Entry, Leaderboard
from densitas.numerics.arrays import Ints, Seed, generator
from densitas.numerics.threads import thread_limit
from densitas.search.candidates import Candidates, resolve
from densitas.search.plan import make_plan
from densitas.search.progress import progress_bar
from densitas.table.frames import Table
from densitas.table.inference import SchemaLike
from densitas.table.training import Sample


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
    n_jobs: int | None = None,
    random_state: Seed = None,
    progress: bool = False,
) -> Model:
    """Compare candidate models of a table, judge the choice on unseen rows, and refit the winner on all rows."""
    check_choice("effort", effort, ("quick", "standard", "thorough"))
    estimators = resolve(candidates, effort)
    rng = generator(random_state)
    seed = int(random_state) if isinstance(random_state, int | np.integer) else int(rng.integers(2**31))
    table = Table.of(data)
    sample = Sample.of(table, schema, sample_weight)
    units = None
    column = None if target is None else sample.schema.index(target)
    plan = make_plan(len(sample), units, cv, effort, generator(seed))

    def fitted(estimator: DensityEstimator, rows: Sample) -> DensityEstimator:
        copy = clone(estimator)
        copy.random_state = seed if copy.random_state is None else copy.random_state
        return copy.fit_sample(rows)

    def distribution(estimator: DensityEstimator, rows: Sample) -> Distribution:
        return fitted(estimator, rows).distribution_

    learners = {name: density_learner(partial(distribution, e), sample, column) for name, e in estimators.items()}
    splits = list({id(s): s for s in [*plan.choosing, *(s for _, inner in plan.judging for s in inner)]}.values())

    def rank(among: Sequence[Split]) -> tuple[str, Leaderboard]:
        places = [next(i for i, s in enumerate(splits) if s is split) for split in among]
        return _rank({name: [found[i] for i in places] for name, found in outcomes.items()}, among, sample, units)

    with (
        thread_limit(n_jobs),
        progress_bar("Fitting", len(learners) * len(training_sets(splits)) + 1, progress) as tick,
    ):
        outcomes = run_splits(learners, splits, tick)
        winner, leaderboard = rank(plan.choosing)
        judged: list[Any] = []
        for outer, inner in plan.judging:
            name = rank(inner)[0]
            known = [i for i, s in enumerate(splits) if s is outer]
            judged.append(outcomes[name][known[0]].scores if known else learners[name](outer.train)(outer.test))
        final = fitted(estimators[winner], sample)
    evaluation = summarise_rows(judged, [outer for outer, _ in plan.judging], sample.weights, units, plan.method)
    found = final.distribution_
    aim = None if column is None else sample.schema.names[column]
    features = None if aim is None else [other for other in sample.schema.names if other != aim]
    law = found.law if isinstance(found, Bound) else found
    return Model(found.schema, law, winner, final.describe(), leaderboard, evaluation, aim, features, len(sample), seed)


def _rank(
    outcomes: Mapping[str, Sequence[Outcome]], splits: Sequence[Split], sample: Sample, groups: Ints | None
) -> tuple[str, Leaderboard]:
    errors = {name: next((o.error for o in found if o.error), None) for name, found in outcomes.items()}
    scores = {
        name: [o.scores for o in found if o.scores is not None] for name, found in outcomes.items() if not errors[name]
    }
    if not scores:
        raise DensitasError("Every candidate failed. " + " ".join(f"{name}: {error}" for name, error in errors.items()))
    summary = partial(summarise_rows, splits=splits, weights=sample.weights, groups=groups, method="")
    totals = {name: summary(parts) for name, parts in scores.items()}
    best = max(totals, key=lambda name: totals[name].mean)
    entries = []
    for name, found in outcomes.items():
        seconds = sum(o.seconds for o in found)
        if errors[name]:
            entries.append(Entry(name, None, None, False, seconds, errors[name]))
            continue
        gap = summary([a - b for a, b in zip(scores[best], scores[name], strict=True)])
        entries.append(Entry(name, totals[name].mean, totals[name].se, gap.mean <= gap.se + 1e-9, seconds))
    winner = next(entry.name for entry in entries if entry.tied)
    return winner, Leaderboard(tuple(sorted(entries, key=lambda e: np.inf if e.score is None else -e.score)))
