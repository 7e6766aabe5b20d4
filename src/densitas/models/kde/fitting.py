"""From rows and a choice of bandwidth to the law of a kernel density estimate."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from densitas.core.law import Law
from densitas.core.stack import Stack
from densitas.errors import DensitasError, listing
from densitas.models.kde import grid
from densitas.models.kde.bandwidth import RULES, Spread
from densitas.models.kde.bandwidth_cv import NARROWEST, Bandwidths, cross_validate
from densitas.models.kde.condense import condense
from densitas.models.kde.correlated import CorrelatedKernels
from densitas.models.kde.law import KernelMixture
from densitas.models.neighbors.search import Neighbors
from densitas.numerics.arrays import Floats
from densitas.numerics.distinct import distinct_rows, merged, recurs
from densitas.numerics.threads import chunks
from densitas.table.columns import PRECISION, Labels
from densitas.table.schema import Schema
from densitas.table.training import Sample, label_shares

_ALWAYS_MERGED = 20_000
_SCALES_AN_OCTAVE = 2  # few distinct scales let rows share grids and tables
_TAIL_SCALES: Floats = np.float64(4) ** np.arange(8)
_MOST_IMAGES = 1024


@dataclass(frozen=True)
class KernelSettings:
    """`bandwidth` is a name, the sd of each number, or their covariance matrix."""

    bandwidth: str | Floats
    kernel: str
    k: int | None
    repeats: bool
    tolerance: float


class KernelFit(NamedTuple):
    """`choice.bandwidths` are those of a typical row."""

    law: Law
    choice: Bandwidths


def fit_kernels(sample: Sample, settings: KernelSettings) -> KernelFit:
    schema, bandwidth = sample.schema, settings.bandwidth
    matrix, weights, numbers = _with_stand_ins(schema, sample.matrix), sample.weights, list(schema.numbers)
    name = bandwidth if isinstance(bandwidth, str) else None
    if (name in ("cv", "adaptive") and len(matrix) <= _ALWAYS_MERGED) or all(map(recurs, matrix.T)):
        matrix, weights = merged(matrix, weights)
    shares = tuple(
        label_shares(c, matrix[:, j], weights) if isinstance(c, Labels) else np.empty(0) for j, c in enumerate(schema)
    )
    fixed = np.full(len(schema), np.nan)
    if not isinstance(bandwidth, str):
        fixed[numbers] = bandwidth if bandwidth.ndim == 1 else np.sqrt(np.diag(bandwidth))
    elif bandwidth in RULES:
        found = [RULES[bandwidth](matrix[:, j], weights, len(numbers)) for j in numbers]
        fixed[numbers] = [h or column.spread for h, column in zip(found, schema.numbers.values(), strict=True)]
    log_radii = _log_radii(schema, matrix, weights, settings.k) if name == "adaptive" and numbers else None
    choice = Bandwidths(fixed, 0.0, 0.0)
    if np.isnan(fixed).any() or settings.repeats:
        choice = cross_validate(schema, matrix, weights, shares, fixed, log_radii)
    bounds = np.tile([-np.inf, np.inf], (len(schema), 1))
    for j, column in schema.numbers.items():
        bounds[j] = column.support
        least = max(NARROWEST * column.resolution, PRECISION * column.spread) if name else 0.0
        # Reflected between two bounds, a kernel twice as wide as their distance is already flat.
        choice.bandwidths[j] = min(max(choice.bandwidths[j], least), 2 * np.ptp(bounds[j]))
    if not matrix.flags.writeable:  # a view of the user's column, which the law must not keep
        if (
            settings.kernel == "gaussian"
            and log_radii is None
            and settings.tolerance >= grid.TOLERANCE
            and not settings.repeats
        ):
            line, weights = condense(matrix[:, 0], weights, float(choice.bandwidths.item()), tuple(bounds[0]))
            matrix = line[:, None]
        else:
            matrix, weights = matrix.copy("F"), weights.copy()
    ordinals = tuple(j for j, column in schema.labels.items() if column.kind == "ordinal")
    law = KernelMixture(
        matrix, weights, choice.bandwidths, bounds, shares, ordinals, None, settings.kernel, settings.tolerance
    )
    parts: list[tuple[Law, float]] = [(law, 1.0)]
    if not isinstance(bandwidth, str) and bandwidth.ndim == 2:
        parts = [(_correlated(schema, law, bandwidth), 1.0)]
    if log_radii is not None:
        parts = [(_scaled(law, numbers, choice.sensitivity * log_radii), 1.0), (_tails(schema, law), 1 / weights.sum())]
    if settings.repeats and choice.repeats:
        parts.append((_copies(schema, law), choice.repeats / (1 - choice.repeats)))
    laws, odds = zip(*parts, strict=True)
    return KernelFit(Stack(laws, np.array(odds) / sum(odds)) if len(laws) > 1 else laws[0], choice)


def _with_stand_ins(schema: Schema, matrix: Floats) -> Floats:
    """A number that these rows never show, as a fold may not, takes its typical value."""
    for j, column in schema.numbers.items():
        if np.isnan(matrix[0, j]) and np.isnan(matrix[:, j]).all():
            matrix = matrix.copy("F")
            matrix[:, j] = np.clip(column.centre, column.lower, column.upper)
    return matrix


def _log_radii(schema: Schema, matrix: Floats, weights: Floats, k: int | None) -> Floats:
    """The log of each row's distance to its k-th neighbour in standard units, less the mean of those logs."""
    columns = schema.numbers.values()
    points = np.nan_to_num(
        (matrix[:, list(schema.numbers)] - [c.centre for c in columns]) / [c.spread for c in columns]
    )
    firsts, kinds = distinct_rows(points)
    points, masses, dimensions = points[firsts], np.bincount(kinds, weights), points.shape[1]
    if len(points) < 3:
        return np.zeros(len(matrix))
    most = len(points) if k else 4096 if dimensions <= 3 else 768
    some = np.random.default_rng(0).choice(len(points), most, replace=False) if len(points) > most else slice(None)
    search, logs = Neighbors(points[some]), np.empty(len(points))
    k = min(k or min(round(math.sqrt(len(search))), 24), len(search) - 1)
    for rows in chunks(len(points), 2**21 // (k + 1) + 1):
        distances, found = search.nearest(points[rows], k + 1)
        # Distinct points are searched, so that no radius is 0. Their weights then shrink it, as copies would have.
        logs[rows] = np.log(np.maximum(distances[:, -1], PRECISION)) - np.log(masses[some][found].sum(1)) / dimensions
    return (logs - np.average(logs, weights=masses))[kinds]


def _scaled(law: KernelMixture, numbers: list[int], log_scales: Floats) -> KernelMixture:
    scales = 2 ** (np.rint(np.clip(log_scales / math.log(2), -5, 20) * _SCALES_AN_OCTAVE) / _SCALES_AN_OCTAVE)
    if scales.min() == scales.max():
        return law
    bandwidths = law.bandwidths.copy()
    bandwidths[numbers] *= scales.min()
    return replace(law, bandwidths=bandwidths, scales=scales / scales.min())


def _tails(schema: Schema, law: KernelMixture) -> KernelMixture:
    """Ever wider and lighter Gaussians about the middle, so that a stray row scores low but not absurdly."""
    centres, bandwidths = np.full((len(_TAIL_SCALES), len(schema)), np.nan, order="F"), law.bandwidths.copy()
    for j, column in schema.numbers.items():
        centres[:, j] = np.clip(column.centre, column.lower, column.upper)
        sd = min(Spread.of(law.centres[:, j], law.weights).sd, 4 * column.spread)
        bandwidths[j] = min(max(sd, column.spread), np.ptp(law.bounds[j]))
    weights = _TAIL_SCALES**-2.5  # light enough to leave the variance and the samples alone
    return replace(law, centres=centres, weights=weights, bandwidths=bandwidths, scales=_TAIL_SCALES, kernel="gaussian")


def _copies(schema: Schema, law: KernelMixture) -> KernelMixture:
    """The rows themselves: each kernel stays within its own cell."""
    bandwidths = np.zeros(len(schema))
    bandwidths[list(schema.numbers)] = [column.resolution / 4 for column in schema.numbers.values()]
    return replace(law, bandwidths=bandwidths, kernel="uniform")


def _correlated(schema: Schema, law: KernelMixture, covariance: Floats) -> Law:
    if not np.count_nonzero(covariance - np.diag(np.diag(covariance))):
        return law
    if incomplete := [column.name for j, column in schema.numbers.items() if law.has_missing[j]]:
        raise DensitasError(
            f"A bandwidth matrix needs complete rows, but {listing(incomplete)} has missing values or a point mass. "
            "Give one bandwidth for each column, or pass complete rows with schema='continuous'."
        )
    correlated = CorrelatedKernels(law, covariance)
    if math.prod(map(len, correlated.mirrors)) > _MOST_IMAGES:
        raise DensitasError(
            "A bandwidth matrix cannot be reflected at the bounds of so many columns. "
            "Give one bandwidth for each column, or drop the bounds with schema='continuous'."
        )
    return correlated
