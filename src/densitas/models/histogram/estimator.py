"""The histogram estimator."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from densitas.core.estimator import LawEstimator
from densitas.core.law import Law
from densitas.errors import DensitasError, check_choice, check_count
from densitas.models.histogram.fitting import MOST_BINS, RULES, Choice, fit_histogram
from densitas.numerics.arrays import Floats
from densitas.table.columns import Number
from densitas.table.inference import SchemaLike
from densitas.table.schema import Schema
from densitas.table.training import Sample


class Histogram(LawEstimator):
    """A histogram of one or more columns, whose edges follow the cells of rounded values.

    Parameters
    ----------
    bins
        "cv" maximises the leave-one-out likelihood. "auto", "fd", "scott", "sturges", "rice" and "sqrt" are NumPy's
        rules. Or a number of bins, or their edges; or a dict by column name, or a list, with one of these for each.
    schema
        A `Schema`, a dict of overrides, or "continuous" to take every number as exact and unbounded.

    Attributes
    ----------
    distribution_
        The fitted `Distribution`. Empty bins and values past the edges score low, but not minus infinity.
    edges_, n_bins_
        The edges and the number of bins; a list of each if the table has several numbers.
    """

    def __init__(self, bins: Any = "cv", *, schema: SchemaLike = None) -> None:
        self.bins = bins
        self.schema = schema

    def _learn(self, sample: Sample, rng: np.random.Generator) -> Law:
        law = fit_histogram(sample, self._choices(sample.schema))
        edges = [law.edges[j] for j in sample.schema.numbers]
        counts = [len(own) - 1 for own in edges]
        self.edges_: Floats | list[Floats] = edges[0] if len(edges) == 1 else edges
        self.n_bins_: int | list[int] = counts[0] if len(edges) == 1 else counts
        return law

    def describe(self) -> str:
        counts = np.atleast_1d(self.n_bins_)
        return f"{' x '.join(map(str, counts))} bin{'s' * int(counts.max() > 1)}" if len(counts) else "label counts"

    def _choices(self, schema: Schema) -> dict[int, Choice]:
        bins, numbers = self.bins, schema.numbers
        if isinstance(bins, Mapping):
            given = {schema.index(name): choice for name, choice in bins.items()}
            return {j: _choice(given.get(j, "cv"), column) for j, column in numbers.items()}
        is_one_each = isinstance(bins, list | tuple | np.ndarray) and np.iterable(bins) and len(bins) == len(numbers)
        each = bins if is_one_each else [bins] * len(numbers)
        return {j: _choice(choice, column) for choice, (j, column) in zip(each, numbers.items(), strict=True)}


def _choice(given: Any, column: Number) -> Choice:
    if isinstance(given, str):
        given = {"freedman_diaconis": "fd"}.get(given, given)
        check_choice("bins", given, ("cv", *RULES))
        return given
    if isinstance(given, Integral) or not np.iterable(given):
        check_count("bins", given, otherwise="cv")
        if int(given) > MOST_BINS:
            raise DensitasError(f"bins is {given}, but a column can have at most {MOST_BINS:,}. Use fewer.")
        return int(given)
    try:
        edges = np.array(given, float)
    except TypeError, ValueError:
        edges = np.empty(0)
    if edges.ndim != 1 or len(edges) < 2 or not (np.isfinite(edges).all() and (np.diff(edges) > 0).all()):
        raise DensitasError(f"The bins of column {column.name!r} must be two or more finite edges, in rising order.")
    if edges[0] >= column.support[1] or edges[-1] <= column.support[0]:
        raise DensitasError(f"The bins of column {column.name!r} lie outside it ({column.describe()}). Move them.")
    return edges
