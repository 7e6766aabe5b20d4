"""Picking a winner, and learning how good the pick really is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import polars as pl

from densitas import display
from densitas.core.evaluation import Evaluation, figure
from densitas.errors import check_choice
from densitas.io.frames import to_library
from densitas.numerics.arrays import Seed
from densitas.selection.inputs import named_models
from densitas.selection.nested import Outcomes, Plan, Validator, every_failure, nested_folds
from densitas.selection.schemes import make_scheme
from densitas.selection.splits import Folds, Scheme, Split
from densitas.selection.study import Resampling
from densitas.selection.summary import Tally, tied_with_best
from densitas.table.inference import SchemaLike
from densitas.text_table import text_table

_MOST_SHARED_FOLDS = 12  # beyond this, a fit for each pair of folds costs more than fresh inner folds
_INNER_FOLDS = 5


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """A choice among candidates, and what that way of choosing is worth.

    Attributes
    ----------
    winner, model
        The chosen candidate's name, and that candidate fitted to all rows.
    selection_score
        The winner's score on the splits that chose it. It is flattered by having won.
    evaluation
        The score of the whole procedure, on rows that took no part in choosing. This is the one to report.
    scores, tied, wins, failures
        By candidate: its selection score, whether it is within one standard error of the best, in how many of the
        outer splits it was chosen, and why it failed. `table` has them as a frame.
    """

    winner: str
    model: Any
    evaluation: Evaluation
    scores: Mapping[str, float]
    tied: tuple[str, ...]
    wins: Mapping[str, int]
    failures: Mapping[str, str]
    notes: tuple[str, ...] = ()
    library: str = "polars"

    @property
    def selection_score(self) -> float:
        return self.scores[self.winner]

    @property
    def table(self) -> Any:
        return to_library(pl.DataFrame(self.records()), self.library)

    def records(self) -> list[dict[str, Any]]:
        return [
            {
                "model": str(name),
                "selection_score": self.scores.get(name),
                "tied": name in self.tied,
                "wins": self.wins[name],
                "error": self.failures.get(name),
            }
            for name in (*self.scores, *self.failures)
        ]

    def plot(self, ax: Any = None) -> Any:
        """Draw the honest score above the candidates' selection scores. Returns the Matplotlib axes."""
        return display.plot("selection", self, ax)

    def _repr_html_(self) -> str:
        honest = f"Honest {self.evaluation.metric}: {self.evaluation!r}"
        return display.html(self.records(), *self.notes, f"Winner: {self.winner}", honest)

    def __repr__(self) -> str:
        chosen = f"chosen in {self.wins[self.winner]} of {sum(self.wins.values())} outer splits"
        return "\n".join(
            [
                text_table(self.records(), figure),
                "",
                *self.notes,
                f"Winner: {self.winner}, {chosen}",
                f"Selection {self.evaluation.metric}, flattered by winning: {figure(self.selection_score)}",
                f"Honest {self.evaluation.metric}: {self.evaluation!r}",
            ]
        )


def select(
    models: Any,
    X: Any,
    y: Any = None,
    cv: Any = "kfold",
    scoring: Any = None,
    groups: Any = None,
    random_state: Seed = 0,
    *,
    repeats: int | None = None,
    rule: Literal["best", "simplest"] = "best",
    schema: SchemaLike = None,
    n_jobs: int | None = None,
) -> Selection:
    """Choose a model, refit it on all rows, and judge the choosing by nested resampling.

    Parameters
    ----------
    models
        A dict of estimators by name, or a list of them.
    X, y, cv, scoring, groups, random_state, repeats, schema, n_jobs
        As in `evaluate`. `cv` gives the outer splits.
    rule
        "best" takes the highest score. "simplest" takes the first candidate listed among those within one standard
        error of it, so list them from the simplest.

    Returns
    -------
    Selection
        With the `winner`, and the `evaluation` of choosing it.

    Examples
    --------
    >>> import densitas
    >>> values = densitas.Gamma(2, 1).sample(300, random_state=0)
    >>> models = {name: densitas.Parametric(name) for name in ("normal", "gamma")}
    >>> densitas.select(models, values, cv=3).winner
    'gamma'
    """
    check_choice("rule", rule, ("best", "simplest"))
    study = Resampling(named_models(models, 1), X, y, cv, scoring, groups, random_state, repeats, schema, n_jobs)
    if not study.standing:
        study.require_survivor()

    def tallied(outcomes: Outcomes, splits: Sequence[Split]) -> dict[str, Tally]:
        scheme = Scheme(splits)
        return {name: study.tally(found, scheme) for name, found in outcomes.items()}

    def choose(outcomes: Outcomes, splits: Sequence[Split]) -> list[str]:
        tallies = tallied(outcomes, splits)
        return tied_with_best(tallies)[:1] if rule == "simplest" else [max(tallies, key=lambda x: tallies[x].mean)]

    plan, validator = _plan(study, cv), Validator(study.learners, foreign=study.foreign, n_jobs=n_jobs)
    everywhere = validator.failures(plan.splits, study.standing)
    study.failures |= everywhere | validator.failures(plan.choosing, study.standing)
    winners: list[str] = []
    while not winners or study.failures.keys() & winners:  # one that fails anywhere takes part in no choice
        if not study.standing:
            raise every_failure(study.failures)
        choices = [validator.nested(outer, inner, study.standing, choose) for outer, inner in plan.judging]
        winners = [name for (name,), _ in choices]
        study.failures |= {name: why for _, failures in choices for name, why in failures.items()}
    judged = [validator.outcomes([own], [name])[name][0] for name, (own, _) in zip(winners, plan.judging, strict=True)]
    outcomes = validator.outcomes(plan.choosing, study.standing)
    (winner,), tallies = choose(outcomes, plan.choosing), tallied(outcomes, plan.choosing)
    honest = study.with_apparent(study.tally(judged, study.scheme), winner)
    optimism = max(0.0, tallies[winner].mean - honest.mean) if len(set(winners)) > 1 else 0.0
    if len(judged) == 1 and not study.metric.by_row:  # its standard error takes a jackknife
        honest = study.run([winner]).get(winner, honest)
    study.require_survivor()
    return Selection(
        winner,
        study.fitted(winner),
        study.evaluation(honest, "nested in " if len(judged) == 1 else "nested ", optimism),
        {name: tallies[name].mean for name in sorted(tallies, key=lambda name: -tallies[name].mean)},
        tuple(tied_with_best(tallies)),
        {name: winners.count(name) for name in study.models},
        study.failures,
        tuple(study.notes),
        study.library,
    )


def _plan(study: Resampling, cv: Any) -> Plan:
    splits = study.scheme.splits
    if isinstance(splits, Folds) and 3 <= len(splits) <= _MOST_SHARED_FOLDS:
        return nested_folds(splits.fold_of)
    outer = list(splits)
    judging = [(split, _inner_splits(split, study, cv)) for split in outer]
    return Plan(outer if len(outer) > 1 else judging[0][1], judging, study.scheme.method)


def _inner_splits(outer: Split, study: Resampling, cv: Any) -> list[Split]:
    """Splits of the training rows, each row once: a bootstrap's copies must not fall on both sides."""
    among = np.unique(outer.train)
    rows = study.rows.among(among)
    inner: Any
    if study.scheme.kind == "forward":
        inner = "forward"
    elif hasattr(cv, "split") and study.scheme.kind == "custom" and not hasattr(cv, "test_fold"):
        inner = cv  # it may know of an order or a grouping that shuffling would break
    else:
        inner = max(2, min(_INNER_FOLDS, int(rows.units.max()) + 1))
    return [Split(among[train], among[test]) for train, test in make_scheme(inner, rows, study.seed).splits]
