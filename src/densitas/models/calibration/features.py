"""Choosing the features of each column: its labels, or low powers of its rank and its own value."""

from collections.abc import Sequence

import numpy as np

from densitas.models.calibration.law import Features
from densitas.models.explained.design import knots_of, quantile_values
from densitas.models.explained.factor import Completions
from densitas.numerics.arrays import Bools, Floats, Ints
from densitas.table.training import Sample

MOST_FEATURES = 1200  # whose moments are compared
_ROWS_A_BIN, _FEWEST_BINS, _MOST_BINS = 12, 8, 36
_LEAST_ROWS = 5  # of a label that has a feature of its own
_MOST_LABELS = 120
_NEW_SHARE = 0.03  # of a feature's variance that the earlier ones of its column must leave
_ROWS_FOR_A_CUBE = 1500


def features_of(sample: Sample, columns: Sequence[int]) -> Features | None:
    """Each has mean 0 and variance 1 in the sample."""
    rows, each, parts = Completions.of(sample.schema, sample.matrix), max(1, MOST_FEATURES // len(columns)), []
    for j in columns:
        is_out, is_known = sample.schema.is_inapplicable(j, sample.matrix), ~np.isnan(rows.shown(j))
        if not is_known.any():
            continue
        values, weights = sample.matrix[is_known, j], sample.weights[is_known]
        make = _of_number if j in sample.schema.numbers else _of_labels
        cuts, merged, counts, table = make(sample, j, values, weights, each)
        counts, table = np.append(counts, sample.weights[is_out].sum()), np.pad(table, ((0, 1), (0, 0)))
        if counts[-1]:
            table = np.column_stack([table, np.arange(len(table)) == len(table) - 1])
        shares = counts / counts.sum()
        table = table - shares @ table
        sds = np.sqrt(shares @ table**2)
        if (sds > 1e-9).any():
            parts.append((j, cuts, merged, table[:, sds > 1e-9] / sds[sds > 1e-9]))
    return Features(*zip(*parts, strict=True)) if len(parts) > 1 else None


def _of_labels(
    sample: Sample, j: int, codes: Floats, weights: Floats, most: int
) -> tuple[Floats, Ints, Floats, Floats]:
    """The commonest labels each have a bin, and the others share one."""
    size = len(sample.schema.labels[j].labels)
    counts, rows = np.bincount(codes.astype(int), weights, size), np.bincount(codes.astype(int), minlength=size)
    firsts = np.full(size, len(codes))  # so that no tie depends on how labels are spelt
    firsts[codes.astype(int)[::-1]] = np.arange(len(codes))[::-1]
    order = np.lexsort((firsts, -counts))
    own = order[np.maximum(rows, counts)[order] >= _LEAST_ROWS][: min(_MOST_LABELS, 2 * most)]
    merged = np.full(size, len(own))
    merged[own] = np.arange(len(own))
    counts = np.bincount(merged, counts)
    table = np.eye(len(counts))[:, : 1 if len(counts) == 2 else len(own)]
    return np.empty(0), merged, counts.astype(float), table - counts @ table / counts.sum()


def _of_number(
    sample: Sample, j: int, values: Floats, weights: Floats, most: int
) -> tuple[Floats, Ints, Floats, Floats]:
    column, knots = sample.schema.numbers[j], knots_of(sample, j)
    wanted = quantile_values(sample, j, int(np.clip(len(values) / _ROWS_A_BIN, _FEWEST_BINS, _MOST_BINS)))
    masses = np.array(column.point_masses)
    before = column.before(masses)
    cuts = np.unique(np.r_[knots[np.searchsorted(knots[:-1], wanted)], masses, before])  # the trees' bins nest in these
    cuts = cuts[(cuts >= values.min()) & (cuts < values.max())]
    bins = np.searchsorted(cuts, values)
    counts = np.bincount(bins, weights, len(cuts) + 1)
    shares = counts / counts.sum()
    ranks = 2 * shares.cumsum() - shares - 1
    # One wild value must not set the mean of the last bin.
    tame = np.clip(values, *np.sort(values)[[min(2, len(values) - 1), -min(3, len(values))]])
    means = np.bincount(bins, weights * (tame - column.centre) / column.spread, len(counts)) / np.maximum(
        counts, 1e-300
    )
    heaps = [np.arange(len(counts)) == np.searchsorted(cuts, mass) for mass in masses]
    cube = [ranks**3] * (len(values) >= _ROWS_FOR_A_CUBE)
    return (
        cuts,
        np.empty(0, int),
        counts.astype(float),
        _orthonormal([ranks, *heaps, ranks**2, *cube, means], shares)[:, :most],
    )


def _orthonormal(functions: list[Floats | Bools], shares: Floats) -> Floats:
    kept = np.ones((len(shares), 1))
    for function in functions:
        centred = function - shares @ function
        new = centred - kept @ (kept.T @ (shares * centred))
        if shares @ new**2 > _NEW_SHARE * (shares @ centred**2) + 1e-12:
            kept = np.column_stack([kept, new / np.sqrt(shares @ new**2)])
    return kept[:, 1:]


def subset(features: Features, is_kept: Bools) -> Features:
    """Just some features, besides the constant. Columns that keep none are left out."""
    parts = zip(features.columns, features.cuts, features.merged, features.tables, strict=True)
    flags = np.split(is_kept, features.starts)[1:-1]
    kept = [(*rest, table[:, own]) for (*rest, table), own in zip(parts, flags, strict=True) if own.any()]
    return Features(*zip(*kept, strict=True))
