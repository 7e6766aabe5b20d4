"""A family as a model of a column whose schema fixes the measure, so that it competes fairly with any other model."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from densitas.core.law import Law
from densitas.core.point_masses import Separation
from densitas.core.product import Product
from densitas.core.views import Conditioned
from densitas.errors import DensitasError
from densitas.families.catalogue import families_suiting
from densitas.families.categorical import Categorical
from densitas.families.modified import SoftEdges, Truncated
from densitas.families.univariate import Univariate
from densitas.models.parametric.estimate import Estimate
from densitas.models.parametric.fitting import absorbed, batch_of, batch_of_numbers, estimate_of, settled
from densitas.models.parametric.forms import WHOLE_LINE, Form
from densitas.models.parametric.inputs import FamilyInputs
from densitas.models.parametric.likelihood import maximum_likelihood
from densitas.models.parametric.observations import Observations
from densitas.models.parametric.options import FamilyOptions
from densitas.models.parametric.ranking import Ranking, rank, suitable
from densitas.numerics.arrays import Floats, log_sum
from densitas.table.columns import PRECISION, Labels, Number
from densitas.table.evidence import Evidence
from densitas.table.schema import Schema
from densitas.table.training import Sample, label_shares


def fit_under_schema(plan: FamilyOptions, sample: Sample, seed: int) -> tuple[Law, Estimate, Ranking | None]:
    """The law of a narrowed sample, and the fit behind it."""
    first = sample.schema.columns[0]
    fits: list[tuple[Estimate, Ranking | None]] = []

    def fit(data: Observations, column: Number) -> Any:
        suited = [] if plan.forms else suitable(data, column.resolution)
        forms = [within(form, column) for form in plan.with_families(*suited).forms]
        if plan.ranks:
            ranking = rank(forms, data, column.resolution, seed)
            fits.append((ranking[0].estimate, ranking))
        elif plan.method == "ml":
            cells = data if forms[0].family.is_discrete else data.rounded(column.resolution)
            fits.append((maximum_likelihood(forms[0], cells), None))
        else:
            fits.append(estimate_of(plan, absorbed(plan, batch_of_numbers(plan.form, data)), seed))
        return fits[0][0].law

    if len(sample.schema) == 1 and isinstance(first, Number) and all(form.is_univariate for form in plan.forms):
        if any(form.zero_inflated for form in plan.forms) and 0 in first.point_masses:  # the schema sees to the zeros
            plan = replace(plan, forms=tuple(replace(form, zero_inflated=False) for form in plan.forms))
        return _law_of_column(sample, fit), *fits[0]
    inputs = FamilyInputs.of(sample.schema.decode(sample.matrix), sample.weights)
    if len(sample.schema) == 1 and isinstance(first, Labels):
        plan = plan.with_families("categorical")
        plan = replace(plan, labels=first.labels)
    plan = settled(plan, inputs)
    batch = batch_of(plan, inputs)
    estimate, ranking = estimate_of(plan, absorbed(plan, batch), seed)
    return _law_of_rest(estimate.law, batch.column, sample.schema), estimate, ranking


def _law_of_rest(member: Any, outcomes: Labels | None, schema: Schema) -> Law:
    """A family of labels, or of several columns, under the schema."""
    first = schema.columns[0]
    if len(schema) == 1 and isinstance(first, Labels):
        if isinstance(member, Categorical):
            return member
        return _law_of_codes(
            member, np.array([outcomes.code_of(x) for x in first.labels] if outcomes else first.labels, float)
        )
    if (
        member.name.startswith("multivariate")
        and not schema.labels
        and not any(c.point_masses for c in schema.numbers.values())
    ):
        lower, upper = np.array([column.support for column in schema.numbers.values()]).T[:, None]
        if not (bounded := np.isfinite(lower) | np.isfinite(upper)).any():
            return member
        return Conditioned(
            member, Evidence.between(np.where(bounded, lower, np.nan), np.where(bounded, upper, np.nan)), {}
        )
    raise DensitasError(
        f"{member.name} cannot be scored under this table's schema. Use densitas.Mixture(1), which takes any columns."
    )


def families_for(column: Number) -> list[str]:
    """The candidates of `fit` that cover a column's support. Only the schema is consulted, so no fold sees another."""
    kinds = [*["counts"] * is_count(column), "positive"] if column.lower >= 0 else []
    kinds += ["proportions"] * (column.bounds == (0, 1))
    # Against a bound, half a bell can only imitate an exponential, or a power law with an absurd tail.
    kinds += ["any sign"] * (column.lower != 0 or column.centre > column.spread)
    return families_suiting(*kinds, candidates_only=True)


def is_count(column: Number) -> bool:
    return column.resolution == 1 and column.origin % 1 == 0


def within(form: Form, column: Number) -> Form:
    """The form with all of its mass inside the column's support."""
    if form.family.is_discrete and not is_count(column):
        raise DensitasError(
            f"{form.name} takes counts, which column {column.name!r} does not hold. Choose another family."
        )
    (low, high), half = column.support, column.resolution / 2
    low = max(form.truncation[0] - half, low if low > form.family.values[0] else -np.inf)
    high = min(form.truncation[1] + half, high if high < form.family.values[1] else np.inf)
    return replace(form, truncation=(low, high))


def _law_of_column(sample: Sample, fit: Callable[[Observations, Number], Univariate]) -> Law:
    """`fit` is given the values that are no point mass. The point masses get their own frequencies."""

    separation = Separation(sample.schema)
    schema, matrix = separation.schema, separation.matrix(sample.matrix)
    column = schema.numbers[0]
    values = matrix[:, 0] if column.resolution else _off_the_bounds(matrix[:, 0], column)
    member = fit(Observations(values, values, sample.weights, column.name).take(~np.isnan(values)), column)
    if member.support[0] < column.support[0] or member.support[1] > column.support[1]:
        member = Truncated(member, *column.support)
    law: Law = member
    if not column.resolution and member.support != WHOLE_LINE:
        law = SoftEdges(member, PRECISION * column.spread)
    if len(schema) > 1:
        shares = label_shares(schema.labels[1], matrix[:, 1], sample.weights)
        law = Product((law, Categorical(shares)), ((0,), (1,)))
    return separation.law((law,))


def _off_the_bounds(values: Floats, column: Number) -> Floats:
    """A value on a bound is known only to lie very near it, where a density is neither 0 nor infinite."""
    margin = PRECISION * column.spread / 2
    return np.where(values == column.lower, values + margin, np.where(values == column.upper, values - margin, values))


def _law_of_codes(member: Univariate, points: Floats) -> Categorical:
    """For numbers that the schema takes as labels: each gets the mass that is nearer to it than to any other."""
    order = np.argsort(points)
    edges = np.r_[-np.inf, (points[order][1:] + points[order][:-1]) / 2, np.inf]
    logs = member.log_between(edges[:-1], edges[1:])[np.argsort(order)]
    return Categorical(np.exp(logs - log_sum(logs)))
