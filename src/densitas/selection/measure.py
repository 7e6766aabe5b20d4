"""Putting density models of every sort on one measure, so that their scores can be compared.

A model alone is scored as it scores itself. In company, or if it takes a schema, it is scored under one schema:
our estimators exactly, and other libraries' by averaging their density over each rounded value's cell.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from densitas.core.estimator import DensityEstimator
from densitas.errors import DensitasError, listing
from densitas.io.frames import Table
from densitas.numerics.arrays import Ints
from densitas.selection.folds import Learner, Scorer, finite
from densitas.selection.inputs import settings_of
from densitas.selection.metrics import LOG_DENSITY, Metric, ModelLearner
from densitas.table.inference import SchemaLike
from densitas.table.schema import Schema
from densitas.table.training import Sample
lazy from densitas.selection.cells import cell_scores  # it needs the compiler


@dataclass(eq=False)
class Measure:
    """The learners that differ from plain `score_samples`, the models that are refused with the reasons, and notes."""

    learners: dict[str, Learner] = field(default_factory=dict)
    refused: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    sample: Sample | None = None


def common_measure(models: Mapping[str, Any], X: Any, schema: SchemaLike, seed: int) -> Measure:
    measure = Measure(refused={name: why for name, model in models.items() if (why := _refusal(model, models))})
    models = {name: model for name, model in models.items() if name not in measure.refused}
    ours = {name: model for name, model in models.items() if isinstance(model, DensityEstimator)}
    others = [name for name in models if name not in ours]
    declared = {name: model.get_params()["schema"] for name, model in ours.items() if "schema" in settings_of(model)}
    is_needed = bool(declared) or schema is not None
    if not is_needed and len(models) < 2:
        return measure
    if not (is_needed or ours) and (issparse(X) or isinstance(X, list)):
        return measure  # no table, so there is no schema to infer
    table = Table.of(X)
    schema = _shared(declared) if schema is None else schema
    if schema is None and others:
        # Another library's density knows no labels or point masses, so here every number is a number to all.
        schema = {series.name: {"point_masses": []} for series in table.frame if series.dtype.is_numeric()}
    sample = Sample.of(table, schema)
    widths = np.array([column.resolution for column in sample.schema.numbers.values()])
    discrete = _discrete(sample.schema)
    if not (is_needed or widths.any() or discrete):
        return measure
    measure.sample = sample
    measure.learners = {name: partial(_learn_coded, model, sample) for name, model in ours.items()}
    if others and discrete and ours:
        why = f"Its density cannot be compared with probabilities of {listing(discrete)}. Drop those columns."
        measure.refused |= dict.fromkeys(others, why)
    elif others and widths.any() and not discrete:
        metric = Metric(LOG_DENSITY, partial(cell_scores, widths, seed), True)
        measure.learners |= {name: ModelLearner(models[name], X, None, metric) for name in others}
        measure.notes.append(f"The data are rounded, so the density of {listing(others)} is averaged over each cell.")
    return measure


def _refusal(model: Any, company: Mapping[str, Any]) -> str | None:
    if not all(getattr(part, "is_normalised", True) for part in _parts(model)):
        return (
            "Its estimate does not integrate to one, so it has no likelihood. "
            'Use KernelDensity(bandwidth="adaptive"), its normalised relative.'
        )
    own = _transforms(model)
    if own and len(company) > 1 and (_tunes_transforms(model) or any(_transforms(x) != own for x in company.values())):
        return "A pipeline gives the density of transformed rows, which the others do not share. Transform X first."
    return None


def _parts(model: Any) -> Iterator[Any]:
    """The model and every estimator inside it, such as those that a search wraps or tries."""
    if isinstance(model, Mapping | list | tuple):
        for item in model.values() if isinstance(model, Mapping) else model:
            yield from _parts(item)
    elif hasattr(model, "fit") and not isinstance(model, type):
        yield model
        yield from _parts(model.get_params(deep=False) if hasattr(model, "get_params") else vars(model))


def _transforms(model: Any) -> list[str]:
    """The steps, at any depth, that change the rows before they are scored."""
    pipelines = [part for part in _parts(model) if isinstance(part, Pipeline)]
    steps = [step for pipeline in pipelines for _, step in pipeline.steps[:-1] if step not in (None, "passthrough")]
    tried = [part for grid in _grids(model) for part in _parts(grid) if not hasattr(part, "score_samples")]
    return [repr(step) for step in (*steps, *tried)]


def _grids(model: Any) -> list[Mapping[str, Any]]:
    grids = [getattr(part, name, []) for part in _parts(model) for name in ("param_grid", "param_distributions")]
    return [grid for some in grids for grid in ([some] if isinstance(some, Mapping) else some)]


def _tunes_transforms(model: Any) -> bool:
    """Whether a search may settle on other transforms than those that it was given."""
    names = {name for part in _parts(model) if isinstance(part, Pipeline) for name, _ in part.steps[:-1]}
    return any(names.intersection(key.split("__")) for grid in _grids(model) for key in grid)


def _shared(declared: Mapping[str, SchemaLike]) -> SchemaLike:
    given = {name: schema for name, schema in declared.items() if schema is not None}
    first = next(iter(given.values()), None)
    if any(schema != first for schema in given.values()):
        raise DensitasError(
            f"{listing(given)} declare different schemas, so their scores cannot be compared. Pass one as schema=."
        )
    return first


def _discrete(schema: Schema) -> list[str]:
    """The columns that the schema does not score by density alone."""
    masses = [column.name for column in schema.numbers.values() if column.point_masses]
    return [*(column.name for column in schema.labels.values()), *masses, *schema.set_aside]


def _learn_coded(model: Any, sample: Sample, train: Ints) -> Scorer:
    distribution = clone(model).fit_sample(sample.take(train)).distribution_
    return lambda test: finite(distribution.score_coded(sample.take(test).coded_for(distribution.schema)), test)
