"""A histogram's edges, by rule, by count or by leave-one-out likelihood, and its law."""

import math
from collections.abc import Mapping

import numpy as np

from densitas.models.histogram.law import Bins, bin_of
from densitas.models.kde.bandwidth import Spread, quartiles, tally
from densitas.numerics.arrays import Bools, Floats, Ints
from densitas.numerics.distinct import merged
from densitas.numerics.threads import chunks, parallel_map
from densitas.table.columns import ON_GRID, Number
from densitas.table.training import Sample

type Choice = str | int | Floats

RULES = ("auto", "fd", "scott", "sturges", "rice", "sqrt")
MOST_BINS = 100_000
_MOST_BY_RULE = 4096
_FENCE = 12  # quartile ranges from the quartiles, past which cross-validation leaves a value to the tail
_TAIL_SHARE = 0.25
_SLIVER = 1e-9  # of the range
_MOST_SEARCHED = 50_000
_CHUNK = 131_072


def fit_histogram(sample: Sample, choices: Mapping[int, Choice]) -> Bins:
    """`choices` has a rule, a number of bins, edges or "cv" for each column of numbers."""
    schema, matrix, weights = sample.schema, sample.matrix, sample.weights
    edges: list[Floats] = [np.empty(0)] * len(schema)
    bounds = np.tile([-np.inf, np.inf], (len(schema), 1))
    searched = {}
    for j, column in schema.numbers.items():
        bounds[j], choice = column.support, choices[j]
        if isinstance(choice, np.ndarray):
            edges[j] = _aligned(column, choice)
            continue
        axis = _Axis(column, matrix[:, j], weights, trims=choice == "cv")
        if choice == "cv":
            searched[j] = axis
        edges[j] = axis.split(choice) if isinstance(choice, int) else axis.even(axis.count_by(choice, len(choices)))
    if searched:
        _cross_validate(sample, edges, searched)
    for j in schema.numbers:  # a sliver before a bound gets no tail, so the outer bin takes it in
        is_near = np.abs(edges[j][[0, -1]] - bounds[j]) <= _SLIVER * np.ptp(edges[j])
        edges[j][[0, -1]] = np.where(is_near, bounds[j], edges[j][[0, -1]])
    covers = [_cover(sample, j, edges[j]) for j in range(len(schema))]
    sizes = np.array([len(cover) for cover in covers])
    cells, masses = _occupied(matrix, weights, edges, sizes)
    fills = []
    for codes, cover in zip(cells.T, covers, strict=True):
        counts = np.bincount(codes, masses, len(cover) + 1)[:-1]
        fills.append(np.array([counts / counts.sum() if counts.any() else cover, cover]))
    if searched and len(schema) > 1:
        apart = _apart(masses <= 1, masses)
        cells = np.vstack([cells, sizes])
        masses = np.append(masses * (1 - apart), masses.sum() * apart)
    # Cross-validation counts on one more row, spread everywhere. Otherwise the heights stay the textbook's.
    masses = np.append(masses, 1.0 if searched or not choices else 1e-7)
    coded = np.vstack([cells, sizes + 1])
    return Bins(tuple(edges), bounds, coded, masses / masses.sum(), tuple(fills))


def _apart(is_alone: Bools, weights: Floats) -> float:
    """The share left to the columns taken independently: Good and Turing's, for cells that no row has reached."""
    return float(np.clip(weights @ is_alone / weights.sum(), 1e-6, 0.99))


class _Axis:
    """The range of a column's values, and ways to cut it along the edges of its rounding intervals."""

    def __init__(self, column: Number, values: Floats, weights: Floats, trims: bool) -> None:
        if np.isnan(values[0]) and np.isnan(values).all():
            values, weights = np.clip([column.centre], column.lower, column.upper), np.ones(1)
        self.column, self.values, self.weights = column, values, weights
        inner = values
        if trims:
            low, high = quartiles(values, weights)
            reach = _FENCE * max(high - low, column.spread)
            inner = values[(values >= low - reach) & (values <= high + reach)]
        least, most = float(np.nanmin(inner)), float(np.nanmax(inner))
        margin = column.resolution / 2 or (column.spread / 2 if least == most else 0.0)
        self.low, self.high = np.clip([least - margin, most + margin], *column.support)

    def count_by(self, rule: str, dimensions: int) -> float:
        """NumPy's rules. In more columns, the two that follow the spread widen at the usual rate."""
        count, sd = Spread.of(self.values, self.weights)
        sturges, rate = math.log2(max(count, 1)) + 1, count ** (1 / (dimensions + 2)) * (self.high - self.low)
        if rule in ("sturges", "rice", "sqrt"):
            return {"sturges": sturges, "rice": 2 * count ** (1 / 3), "sqrt": math.sqrt(count)}[rule]
        if rule == "scott":
            return rate / ((24 * math.sqrt(math.pi)) ** (1 / 3) * sd * math.sqrt(1 - 1 / count)) if sd else 1
        between = float(np.ptp(quartiles(self.values, self.weights)))
        freedman = rate / (2 * between) if between else sturges
        return max(min(freedman, 2 * math.sqrt(count)), sturges) if rule == "auto" else freedman

    def even(self, count: float) -> Floats:
        """About `count` bins of one width, which is a whole number of cells."""
        count, step = min(max(math.ceil(count), 1), _MOST_BY_RULE), self.column.resolution
        if not step:
            return np.linspace(self.low, self.high, count + 1)
        cells = round((self.high - self.low) / step)
        width = max(1, round(cells / count))
        return np.unique(np.minimum(self.low + step * np.arange(0, cells + width, width), self.column.support[1]))

    def split(self, count: int) -> Floats:
        """Exactly `count` bins, unless there are fewer cells. Their widths differ by at most one cell."""
        if not (step := self.column.resolution):
            return np.linspace(self.low, self.high, count + 1)
        return self.low + step * np.unique(np.rint(np.linspace(0, round((self.high - self.low) / step), count + 1)))

    def trials(self) -> list[Floats]:
        distinct, _ = tally(self.values, self.weights)
        most = min(2 * len(distinct) if self.column.resolution else len(distinct) / 2, _MOST_BY_RULE)
        found = {len(edges): edges for edges in map(self.even, np.unique(np.ceil(np.geomspace(1, max(most, 1), 48))))}
        return list(found.values())


def _aligned(column: Number, edges: Floats) -> Floats:
    """Given edges, moved to where they part a rounded column's values in the same way, and kept within the support."""
    if step := column.resolution:
        places = (edges - column.origin) / step
        places = np.append(np.ceil(places[:-1] - ON_GRID) - 0.5, np.floor(places[-1] + ON_GRID) + 0.5)
        edges = column.origin + step * places
    return np.unique(np.clip(edges, *column.support))


def _codes(edges: Floats, values: Floats, missing: int) -> Ints:
    codes = bin_of(edges, values) if len(edges) else np.fmax(values, 0).astype(int)
    codes[np.isnan(values)] = missing
    return codes


def _occupied(matrix: Floats, weights: Floats, edges: list[Floats], sizes: Ints) -> tuple[Ints, Floats]:
    """The distinct rows of bins and their weights. A missing value has the code after its column's last bin."""

    def count(rows: slice) -> tuple[Ints, Floats]:
        codes: Ints = np.array(list(map(_codes, edges, matrix[rows].T, sizes, strict=True))).T
        return merged(codes, weights[rows])

    cells: tuple[Ints, ...]
    cells, masses = zip(*parallel_map(count, chunks(len(matrix), _CHUNK)), strict=True)
    return merged(np.concatenate(cells), np.concatenate(masses)) if len(cells) > 1 else (cells[0], masses[0])


def _cover(sample: Sample, column: int, edges: Floats) -> Floats:
    """Shares of a column's bins that favour no value: even over the range, with a part for each tail that has room."""
    if not len(edges):
        count = len(sample.schema.labels[column].labels)
        return np.full(count, 1 / count)
    least, most = sample.schema.numbers[column].support
    span = edges[-1] - edges[0]
    below, above = (_TAIL_SHARE * (room > _SLIVER * span) for room in (edges[0] - least, most - edges[-1]))
    shares = np.r_[below, np.diff(edges) / span, above]
    return shares / shares.sum()


def _cross_validate(sample: Sample, edges: list[Floats], axes: Mapping[int, _Axis]) -> None:
    """Improve `edges` one column at a time. A row's copies are left out with it, unless rounding explains them."""
    matrix, weights = sample.matrix, sample.weights
    if len(edges) > 1 and len(matrix) > _MOST_SEARCHED:
        some = np.random.default_rng(0).choice(len(matrix), _MOST_SEARCHED, replace=False)
        matrix, weights = matrix[some], weights[some]
    matrix, weights = merged(matrix, weights)
    is_discrete = all(_is_coarse(column, matrix[:, j]) for j, column in sample.schema.numbers.items())
    own = np.minimum(weights, 1) if is_discrete else weights
    trials = {j: axis.trials() for j, axis in axes.items()}
    for _ in range(1 if len(axes) == 1 else 3):
        for j in axes:
            others = [k for k in range(len(edges)) if k != j]
            groups, covers, shares = _groups(sample, matrix, weights, edges, others)
            if not (known := ~np.isnan(matrix[:, j])).any():
                continue
            rows = matrix[known, j], weights[known], own[known], groups[known], covers[known], shares[known]
            edges[j] = max(trials[j], key=lambda trial: _held_out(trial, _cover(sample, j, trial), *rows))


def _is_coarse(column: Number, values: Floats) -> bool:
    """Whether the values fill adjoining cells, so that rows may well tie by chance."""
    spacings = np.diff(np.unique(values[~np.isnan(values)]))
    return not len(spacings) or bool(np.median(spacings) < 2.5 * column.resolution)


def _groups(
    sample: Sample, matrix: Floats, weights: Floats, edges: list[Floats], columns: list[int]
) -> tuple[Ints, Floats, Floats]:
    """Each row's cell in some columns, and that cell's share of the cover and of the columns taken independently."""
    groups, (covers, shares) = np.zeros(len(matrix), int), np.ones((2, len(matrix)))
    for j in columns:
        cover = np.append(_cover(sample, j, edges[j]), 1.0)
        codes = _codes(edges[j], matrix[:, j], len(cover) - 1)
        groups = np.unique(groups * len(cover) + codes, return_inverse=True)[1]
        covers, shares = covers * cover[codes], shares * np.bincount(codes, weights)[codes] / weights.sum()
    return groups, covers, shares


def _held_out(
    edges: Floats,
    cover: Floats,
    values: Floats,
    weights: Floats,
    own: Floats,
    groups: Ints,
    covers: Floats,
    shares: Floats,
) -> float:
    """The leave-one-out log-likelihood, short of terms that these edges do not change."""
    bins = bin_of(edges, values)
    others = np.maximum(np.bincount(bins, weights)[bins] - own, 0)
    if groups.any():
        cells = groups * len(cover) + bins
        cells = np.unique(cells, return_inverse=True)[1] if cells.max() > 64 * len(cells) else cells
        together = np.maximum(np.bincount(cells, weights)[cells] - own, 0)
        apart = _apart(together == 0, weights)
        others = (1 - apart) * together + apart * shares * others
    span = edges[-1] - edges[0]
    widths = np.r_[span, np.diff(edges), span]
    return float(weights @ np.log((others + covers * cover[bins] + 1e-300) / (widths[bins] / span)))
