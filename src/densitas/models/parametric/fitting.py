"""From inputs and options to an estimate: conjugate families by their statistics, and the rest by likelihood."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from densitas.errors import DensitasError, listing
from densitas.families.catalogue import all_families
from densitas.families.categorical import Dirichlet
from densitas.models.parametric import conjugate_counts, conjugate_normal
from densitas.models.parametric.conjugate import Conjugacy, ConjugateEstimate, Summary
from densitas.models.parametric.estimate import Estimate, NoEstimate
from densitas.models.parametric.forms import Form
from densitas.models.parametric.inputs import FamilyInputs, two_outcomes
from densitas.models.parametric.likelihood import LikelihoodEstimate, maximum_likelihood
from densitas.models.parametric.observations import Observations
from densitas.models.parametric.options import FamilyOptions
from densitas.models.parametric.ranking import RankedFamily, Ranking, rank, resolution_of, suitable
from densitas.numerics.arrays import Floats, Ints
from densitas.table.columns import Label, Labels
from densitas.table.schema import Schema
lazy from densitas.models.parametric.conjugate_multivariate import MeanAndCovariance  # it needs the compiler

_MOST_FOLD_CELLS = 100_000_000
_NEW_LABEL = 1e-12  # keeps a new label's score finite, and leaves the textbook probabilities as they are


@dataclass(frozen=True, eq=False)
class Batch:
    """Rows ready for a family: a matrix for its conjugacy, if it has one, and observations, if it has one column."""

    conjugacy: Conjugacy | None
    rows: Floats
    weights: Floats
    data: Observations | None = None
    column: Labels | None = None
    seen: tuple[Label, ...] = ()


@dataclass(frozen=True, eq=False)
class State:
    """All that has been learned so far. A conjugate family keeps a summary, and the others keep the rows."""

    batch: Batch
    summary: Summary | None
    data: Observations | None
    span: tuple[float, float]
    log_likelihood: float | None = None  # where the summary holds expected statistics, which would overstate it


def settled(plan: FamilyOptions, inputs: FamilyInputs) -> FamilyOptions:
    """Labels and whole tables each have one family, so "auto" need not look at their values."""
    if plan.forms:
        return plan
    if inputs.exposure is not None:
        return replace(plan.with_families("poisson"), ranks=False)
    if inputs.table.frame.width > 1:
        return plan.with_families("multivariate_normal")
    if plan.success is not None:
        return plan.with_families("bernoulli")
    return plan.with_families("categorical") if plan.labels or inputs.holds_labels else plan


def batch_of(plan: FamilyOptions, inputs: FamilyInputs, seen: tuple[Label, ...] = ()) -> Batch:
    if _ranks_numbers(plan):
        if inputs.exposure is not None:
            raise DensitasError("exposure goes with the family 'poisson' alone. Name that one.")
        return Batch(None, np.empty(0), np.empty(0), inputs.observations())
    form = plan.form
    form.check()
    if form.family.name in ("multinomial", "multivariate_normal"):
        return _rows(form, inputs)
    if form.family.name == "categorical":
        seen = _union(seen, inputs.labels())
        column = _categories(plan, inputs.names[0], seen)
        data, choices = (
            inputs.coded(column),
            conjugate_counts.Choices(form.family, {"labels": column.labels}, column.name),
        )
        return Batch(choices, data.values[:, None], data.weights, data, column, seen)
    if form.family.name == "bernoulli" and (plan.success is not None or inputs.holds_labels):
        seen = _union(seen, inputs.labels())
        column = two_outcomes(inputs.names[0], seen, plan.success)
        return replace(batch_of_numbers(form, inputs.coded(column)), column=column, seen=seen)
    return batch_of_numbers(form, inputs.observations())


def _ranks_numbers(plan: FamilyOptions) -> bool:
    return plan.ranks and plan.success is None and all(form.is_univariate for form in plan.forms)


def batch_of_numbers(form: Form, data: Observations) -> Batch:
    kind, rows = _conjugacy_of(form) if form.is_plain else None, data.values[:, None]
    if not data.is_exact or data.entry is not None:
        # Only a wait forgets its past, so that its start and a stop leave the total time as a sufficient statistic.
        ended = data.lower == data.upper
        is_simple = (ended | (np.isinf(data.upper) & (data.lower >= 0))).all()
        kind = kind if kind is conjugate_counts.Waits and is_simple else None
        rows = np.column_stack([data.values - (0 if data.entry is None else np.maximum(data.entry, 0)), ended])
    if data.exposure is not None:
        if kind is not conjugate_counts.Events:
            raise DensitasError(
                f"exposure goes with a plain poisson of exact counts, which this {form.name} is not. Leave out either."
            )
        rows = np.column_stack([data.values, data.exposure])
    if kind is None:
        return Batch(None, rows, data.weights, data)
    form.check_values(data)
    return Batch(kind(form.family, form.fixed, data.name), rows, data.weights, data)


def _conjugacy_of(form: Form) -> type[Conjugacy] | None:
    """The class that a family names for these fixed parameters, if it names one."""
    name = form.family.conjugacies.get(tuple(sorted(set(form.fixed) - {"trials"})))
    return name and (getattr(conjugate_counts, name, None) or getattr(conjugate_normal, name))


def _rows(form: Form, inputs: FamilyInputs) -> Batch:
    rows, weights = inputs.matrix(), inputs.weights
    if form.family.name == "multivariate_normal":
        gaussian = MeanAndCovariance(form.family, {}, inputs.names[0])
        gaussian.columns = tuple(inputs.names)
        kept = ~np.isnan(rows).all(1) if np.isnan(rows[:, 0]).any() else slice(None)
        return Batch(gaussian, rows[kept], weights[kept])
    if (bad := ~((rows >= 0) & (rows == np.floor(rows))) & (weights > 0)[:, None]).any():
        row, j = np.argwhere(bad)[0]
        raise DensitasError(
            f"Column {inputs.names[j]!r}, row {row + 1} is {rows[row, j]:g}. Give a count of at least 0."
        )
    rows, weights = rows[weights > 0], weights[weights > 0]
    if rows.shape[1] == 1:  # one outcome would be no experiment, so these are the counts of a single one
        rows, weights = rows.T, np.ones(1)
    return Batch(conjugate_counts.Outcomes(form.family, {"trials": int(rows.sum(1).max(initial=1))}), rows, weights)


def _union(seen: tuple[Label, ...], more: list[Label]) -> tuple[Label, ...]:
    return tuple(sorted({*seen, *more}, key=lambda label: (isinstance(label, str), label)))


def _categories(plan: FamilyOptions, name: str, seen: tuple[Label, ...]) -> Labels:
    if plan.labels is not None:
        return Labels(name, "categorical", plan.labels, declared=True)
    size = len(plan.prior.concentration) if isinstance(plan.prior, Dirichlet) else 0
    for first in (0, 1):  # a longer prior than there are codes speaks of the codes not yet seen
        if size > max(len(seen), 1) and set(seen) <= set(range(first, first + size)):
            return Labels(name, "categorical", tuple(range(first, first + size)), declared=True)
    if not seen:
        raise DensitasError(f"Column {name!r} has no values (no rows, or all are missing). Add some, or give labels.")
    return Labels(name, "categorical", seen, reserve=_NEW_LABEL, new_label=_NEW_LABEL)


def absorbed(plan: FamilyOptions, batch: Batch, before: State | None = None) -> State:
    """The state after one more batch of rows."""
    data, conjugacy = batch.data, batch.conjugacy
    spans = [part.span for part in (data, before) if part]
    span = min((low for low, _ in spans), default=np.inf), max((high for _, high in spans), default=-np.inf)
    if conjugacy is None or (before and before.summary is None):
        _check_has_method(plan)
        if before and (before.data is None or data is None):
            raise DensitasError(
                "Censored rows cannot join rows that were kept only as statistics. Fit them all at once."
            )
        return State(
            batch, None, before.data.joined(data) if before and before.data and data is not None else data, span
        )
    if np.isnan(batch.rows).any():
        if before or plan.method != "ml":
            raise DensitasError(
                "Rows with missing values (NaN) have no conjugate update. Use method='ml' and fit, or Mixture(1)."
            )
        statistics, log_likelihood = conjugacy.completed(batch.rows, batch.weights)  # type: ignore[attr-defined]
        return State(batch, Summary(statistics, 0.0, float(batch.weights.sum())), None, span, log_likelihood)
    parts = batch.rows, batch.weights
    summary = Summary(conjugacy.summarise(*parts), float(conjugacy.log_base(*parts)), float(batch.weights.sum()))
    kept = replace(batch, rows=np.empty(0), weights=np.empty(0), data=None)
    return (
        State(kept, _aligned(before, batch).merge(summary), None, span) if before else State(kept, summary, data, span)
    )


def _aligned(before: Any, batch: Batch) -> Summary:
    """An earlier summary, with its counts under the labels as they now stand."""
    old, new = before.batch.column, batch.column
    if before.log_likelihood is not None:
        raise DensitasError("A fit to rows with missing values cannot be updated. Fit all the rows at once.")
    if not (old and new) or old.labels == new.labels or not before.summary.rows:
        return before.summary
    # Bernoulli's totals list the success first, and its labels list it last.
    order = slice(None, None, -1 if isinstance(batch.conjugacy, conjugate_counts.Successes) else 1)
    counts = dict(zip(old.labels[order], before.summary.statistics.sums, strict=True))
    totals = conjugate_counts.Totals(np.array([counts.get(label, 0.0) for label in new.labels[order]]))
    return replace(before.summary, statistics=totals)


def _check_has_method(plan: FamilyOptions) -> None:
    if plan.method == "ml":
        return
    if plan.form.family.conjugacies:
        cause = "with this censoring, entry, truncation, shift or fixed parameter. Leave that out"
    else:
        cause = (
            f"(those that do: {listing(own.name for own in all_families() if own.conjugacies)}). Choose one of those"
        )
    raise DensitasError(
        f"method={plan.method!r} is not available: {plan.form.name} has no conjugate prior {cause}, or use method='ml'."
    )


def estimate_of(plan: FamilyOptions, state: State, seed: int) -> tuple[Estimate, Ranking | None]:
    conjugacy, data = state.batch.conjugacy, state.data
    if state.summary and conjugacy:
        estimate = ConjugateEstimate(conjugacy, state.summary, plan.method, plan.prior)
        if state.log_likelihood is not None:
            estimate.log_likelihood = state.log_likelihood
        return estimate, Ranking([RankedFamily(plan.form.name, estimate)], {}) if plan.ranks else None
    assert data is not None
    if not plan.ranks:
        return maximum_likelihood(plan.form, data), None
    if len(data) < 2 or (data.span[0] == data.span[1] and data.is_exact):
        what = (
            "has no values"
            if not data
            else "has only 1 row (1 sample)"
            if len(data) == 1
            else f"is constant at {data.span[0]:g}"
        )
        raise NoEstimate(f"Column {data.name!r} {what}, so families cannot be ranked. Add other values.")
    if data.total < len(data):  # weights that are shares must not make the data look like less than its rows
        data = replace(data, weights=data.weights * (len(data) / data.total))
    resolution = resolution_of(data)
    cells = plan.truncation[0] - resolution / 2, plan.truncation[1] + resolution / 2
    forms = [replace(form, truncation=cells) for form in plan.with_families(*suitable(data, resolution)).forms]
    ranking = rank(forms, data, resolution, seed)
    return ranking[0].estimate, ranking


def space_of(estimate: Estimate, state: State, inputs: FamilyInputs) -> Schema:
    """The user's columns. A family that was ranked on rounding intervals goes on scoring them."""
    columns: list[Any] = [state.batch.column] if state.batch.column else list(estimate.law.default_columns())
    if len(columns) == len(inputs.names):
        columns = [replace(column, name=name) for column, name in zip(columns, inputs.names, strict=True)]
    if isinstance(estimate, LikelihoodEstimate) and (step := estimate.data.resolution):
        origin = state.span[0] - step * round(state.span[0] / step)
        column = replace(
            columns[0],
            kind="rounded",
            resolution=step,
            origin=origin if abs(origin) > 1e-6 * step else 0.0,
            point_masses=(),
        )
        lower, upper = column.nearest(np.array(column.bounds) + np.array([1e-3, -1e-3]) * step).tolist()
        columns = [replace(column, lower=lower, upper=upper)]
    return Schema(tuple(columns), library=inputs.table.library)


def held_out_scores(plan: FamilyOptions, inputs: FamilyInputs, folds: Ints) -> Floats | None:
    if plan.ranks or inputs.limits or not inputs.weights.all() or folds.shape != inputs.weights.shape:
        return None
    batch = batch_of(plan, inputs)
    if batch.conjugacy is None or len(batch.rows) != len(folds) or np.isnan(batch.rows).any():
        return None
    numbers, folds = np.unique(folds, return_inverse=True)
    width = len(batch.column.labels) if batch.column else batch.rows.shape[1] ** 2
    if not 2 <= len(numbers) <= _MOST_FOLD_CELLS / width:
        return None
    if batch.column and not batch.column.declared:  # a fold that held all of a label would leave the others without it
        codes = np.unique(folds * width + batch.rows[:, 0].astype(int)) % width
        if np.bincount(codes).min() < 2:
            return None
    scores = batch.conjugacy.held_out(batch.rows, batch.weights, folds, plan.method, plan.prior)
    return None if np.isnan(scores).any() else scores
