"""Whether one model is better than another."""

import math
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from itertools import combinations
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from densitas import display
from densitas.core.evaluation import Evaluation, figure
from densitas.errors import DensitasError, listing, unknown
from densitas.io.frames import to_library
from densitas.numerics.arrays import Seed
from densitas.selection.inputs import named_models
from densitas.selection.significance import TESTS, Posterior, choose_test, holm, p_value, posterior_of
from densitas.selection.study import Resampling
from densitas.table.inference import SchemaLike
from densitas.text_table import text_table

LEVEL = 0.05
UNDECIDED = "not enough data to tell"
_ROPE = 0.01


@dataclass(frozen=True, repr=False)
class Pair:
    """Model `a` against model `b`.

    Attributes
    ----------
    difference, se, interval
        The score of `a` less that of `b`, its standard error and its 95% confidence interval.
    p_value, raw_p_value
        The p-value of no difference, with and without Holm's correction over all pairs in the comparison.
    posterior, prob_better, prob_equivalent, prob_worse
        The Bayesian correlated t-test's posterior of the difference, and its mass above `rope`, within it, and below.
    verdict, conclusion
        "better", "worse", "equivalent" or "not enough data to tell", and the same as a sentence.
    """

    a: str
    b: str
    posterior: Posterior
    se: float
    p_value: float
    raw_p_value: float
    rope: float

    @property
    def difference(self) -> float:
        return self.posterior.mean

    @property
    def interval(self) -> tuple[float, float]:
        return replace(self.posterior, scale=self.se).interval()

    @property
    def prob_better(self) -> float:
        return self.posterior.above(self.rope)

    @property
    def prob_worse(self) -> float:
        return self.posterior.below(-self.rope)

    @property
    def prob_equivalent(self) -> float:
        return max(0.0, 1 - self.prob_better - self.prob_worse)

    @property
    def verdict(self) -> str:
        if self.prob_equivalent >= 1 - LEVEL:
            return "equivalent"
        if self.p_value < LEVEL and self.difference:
            return "better" if self.difference > 0 else "worse"
        return UNDECIDED

    @property
    def conclusion(self) -> str:
        if self.verdict == "equivalent":
            return f"{self.a} and {self.b} are equivalent: they differ by no more than {self.rope:.3g}."
        low, high = self.interval
        figures = f"difference {self.difference:.3g}, 95% interval {low:.3g} to {high:.3g}, p = {self.p_value:.2g}"
        if self.verdict == UNDECIDED:
            return f"There is {UNDECIDED} {self.a} from {self.b} ({figures})."
        return f"{self.a} is {self.verdict} than {self.b} ({figures})."

    def reversed(self) -> Pair:
        return replace(self, a=self.b, b=self.a, posterior=replace(self.posterior, mean=0.0 - self.difference))

    def summary(self) -> dict[str, Any]:
        derived = ("difference", "interval", "prob_better", "prob_equivalent", "prob_worse", "verdict")
        return asdict(self) | {name: getattr(self, name) for name in derived}

    def plot(self, ax: Any = None) -> Any:
        """Draw the posterior of the difference. Returns the Matplotlib axes."""
        return display.plot("pair", self, ax)

    def __repr__(self) -> str:
        return self.conclusion


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Several models on the same splits.

    Attributes
    ----------
    best, table, conclusion
        The name with the highest score, a frame with a row for each model, and the finding in plain words.
    evaluations, failures
        By name: each model's `Evaluation`, best first, and why each of the rest has none.
    pairs
        Every two models, the higher scorer first. `pair(a, b)` finds one, either way round.
    test
        The test behind the p-values.
    """

    evaluations: Mapping[str, Evaluation]
    failures: Mapping[str, str]
    pairs: tuple[Pair, ...]
    test: str
    notes: tuple[str, ...] = ()
    library: str = "polars"

    @property
    def best(self) -> str:
        return next(iter(self.evaluations))

    @property
    def table(self) -> Any:
        return to_library(pl.DataFrame(self.records()), self.library)

    @property
    def test_in_words(self) -> str:
        return TESTS[self.test] + " with Holm's correction" * (len(self.pairs) > 1)

    def pair(self, a: str, b: str) -> Pair:
        for name in (a, b):
            if name in self.failures:
                raise DensitasError(f"{name} has no score to compare, because it failed. {self.failures[name]}")
            if name not in self.evaluations:
                raise unknown("model", name, self.evaluations)
        if a == b:
            raise DensitasError(f"A pair needs two different models, not {a!r} twice.")
        found = next(pair for pair in self.pairs if {pair.a, pair.b} == {a, b})
        return found if found.a == a else found.reversed()

    @property
    def conclusion(self) -> str:
        rivals = [pair for pair in self.pairs if pair.a == self.best]
        if len(rivals) < 2:
            return rivals[0].conclusion if rivals else f"Only {self.best} has a score: {listing(self.failures)} failed."
        openings = {
            "better": f"{self.best} is better than",
            "equivalent": f"{self.best} is equivalent to",
            UNDECIDED: f"There is {UNDECIDED} {self.best} from",
        }
        names = {verdict: [str(pair.b) for pair in rivals if pair.verdict == verdict] for verdict in openings}
        return " ".join(f"{openings[verdict]} {', '.join(found)}." for verdict, found in names.items() if found)

    def records(self) -> list[dict[str, Any]]:
        """A record for each model. Its difference, p-value and verdict are against the best."""
        blank = dict.fromkeys(("model", "mean", "se", "low", "high", "difference", "p_value", "verdict", "error"))
        records = []
        for name, found in self.evaluations.items():
            record = {"model": str(name), "mean": found.mean, "se": found.se, "verdict": "best"}
            record["low"], record["high"] = found.interval
            if name != self.best:
                pair = self.pair(name, self.best)
                record |= {"difference": pair.difference, "p_value": pair.p_value, "verdict": pair.verdict}
            records.append(blank | record)
        failed = ({"model": str(name), "verdict": "failed", "error": why} for name, why in self.failures.items())
        return records + [blank | record for record in failed]

    def summary(self) -> dict[str, Any]:
        """Everything but the rows' scores, as plain values."""
        top = self.evaluations[self.best]
        return {
            "best": self.best,
            "conclusion": self.conclusion,
            "metric": top.metric,
            "method": top.method,
            "test": self.test,
            "table": self.records(),
            "pairs": [pair.summary() for pair in self.pairs],
            "scores": {name: found.scores.tolist() for name, found in self.evaluations.items()},
            "notes": list(self.notes),
        }

    def plot(self, ax: Any = None) -> Any:
        """Draw the scores with their intervals. Returns the Matplotlib axes."""
        return display.plot("comparison", self, ax)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write a self-contained HTML page with the scores and the posterior of each difference from the best."""
        display.write_page("comparison", self, Path(path))

    def _repr_html_(self) -> str:
        top = self.evaluations[self.best]
        return display.html(f"{top.metric}; {top.method}", self.records(), *self.notes, self.conclusion)

    def __repr__(self) -> str:
        top = self.evaluations[self.best]
        heading = f"{top.metric}; {top.method}; {self.test_in_words}"
        return "\n".join([heading, "", text_table(self.records(), figure), "", *self.notes, self.conclusion])


def compare(
    models: Any,
    X: Any,
    y: Any = None,
    cv: Any = "kfold",
    scoring: Any = None,
    groups: Any = None,
    random_state: Seed = 0,
    *,
    repeats: int | None = None,
    rope: float | None = None,
    test: str = "auto",
    schema: SchemaLike = None,
    n_jobs: int | None = None,
) -> Comparison:
    """Score several models on the same splits, and test their differences.

    A model that fails is named in a warning and in the result, and the others are still compared.

    Parameters
    ----------
    models
        A dict of estimators by name, or a list of them.
    X, y, cv, scoring, groups, random_state, repeats, schema, n_jobs
        As in `evaluate`.
    rope
        The region of practical equivalence: the largest difference that does not matter. By default 0.01, or 1% of
        the best score for a loss or a custom scorer, which may have units.
    test
        "auto", or one that is valid for the scheme: "corrected-t", "5x2cv-f", "5x2cv-t", "mcnemar" or "paired-t".

    Returns
    -------
    Comparison
        With `best`, `evaluations`, `pair` and `report`.

    Examples
    --------
    >>> import densitas
    >>> values = densitas.Gamma(2, 1).sample(300, random_state=0)
    >>> models = {name: densitas.Parametric(name) for name in ("normal", "gamma")}
    >>> densitas.compare(models, values, cv=5).best
    'gamma'
    """
    if rope is not None and not (isinstance(rope, Real) and 0 <= rope < math.inf):
        raise DensitasError(f"rope must be a number of at least 0, not {rope!r}.")
    study = Resampling(named_models(models, 2), X, y, cv, scoring, groups, random_state, repeats, schema, n_jobs)
    metric = study.metric
    test = choose_test(test, study.scheme, metric.is_right_or_wrong and study.rows.groups is None)
    tallies = dict(sorted(study.run(study.standing).items(), key=lambda item: -item[1].mean))
    study.require_survivor()
    if rope is None:
        is_unit_free = not callable(scoring) and not metric.name.startswith("neg_")
        rope = _ROPE if is_unit_free else _ROPE * abs(next(iter(tallies.values())).mean)
    pairs = []
    for a, b in combinations(tallies, 2):
        gap = tallies[a] - tallies[b]
        tested = posterior_of(gap, study.scheme, capped=test == "capped-t")
        raw = p_value(test, gap, tested)
        pairs.append(Pair(a, b, posterior_of(gap, study.scheme), tested.scale, raw, raw, float(rope)))
    adjusted = holm(np.array([pair.raw_p_value for pair in pairs])).tolist()
    pairs = [replace(pair, p_value=p) for pair, p in zip(pairs, adjusted, strict=True)]
    evaluations = {name: study.evaluation(tally) for name, tally in tallies.items()}
    return Comparison(evaluations, study.failures, tuple(pairs), test, tuple(study.notes), study.library)
