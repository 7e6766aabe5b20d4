"""Whether a model's predictions of each column, given the rest of the row, come true as often as it says."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from scipy.special import kolmogorov, ndtr

from densitas.core.conditionals import Given, LabelGiven
from densitas.core.distribution import Distribution
from densitas.numerics.arrays import Floats
from densitas.numerics.special import wilson
from densitas.report import style
from densitas.report.scores import Z
from densitas.table.columns import Number

LEVEL = 0.9
_CHANCE = 0.01  # of a false alarm, over all columns
_MATTERS = 0.04  # a smaller miss is not worth an alarm, however sure
_BINS = 10
_TICKS = [0, 0.25, 0.5, 0.75, 1], ["0%", "25%", "50%", "75%", "100%"]


@dataclass(frozen=True, eq=False)
class ColumnCalibration:
    """One column's predictions.

    Attributes
    ----------
    stated, came_true
        For each row: the probability of the central interval or of the likeliest label, and whether that held.
    ranks
        For a number, each value's probability integral transform, which is uniform if the model is right.
    """

    name: str
    weights: Floats
    stated: Floats
    came_true: Floats
    ranks: Floats | None

    @property
    def promised(self) -> float:
        return float(np.average(self.stated, weights=self.weights))

    @property
    def observed(self) -> float:
        return float(np.average(self.came_true, weights=self.weights))

    def fault(self, checks: int) -> str:
        """What is wrong beyond chance, allowing for the number of `checks`; or nothing."""
        shares, miss = self.weights / self.weights.sum(), self.observed - self.promised
        se = np.sqrt(shares**2 @ (self.stated * (1 - self.stated))) + shares.max()
        if abs(miss) > _MATTERS and 2 * ndtr(-abs(miss) / se) < _CHANCE / checks / 2:
            return "overconfident" if miss < 0 else "too cautious"
        if self.ranks is not None:
            order = np.argsort(self.ranks)
            distance = np.abs(shares[order].cumsum() - shares[order] / 2 - self.ranks[order]).max()
            if distance > _MATTERS and kolmogorov(distance / np.sqrt(shares @ shares)) < _CHANCE / checks / 2:
                return "wrong in shape"
        return ""


def calibrate(
    parts: Sequence[tuple[Distribution, Floats, Floats]], columns: Sequence[int], rng: np.random.Generator
) -> list[ColumnCalibration]:
    """`parts` are models, each with coded rows to try it on and their weights."""
    checks = []
    for j in columns:
        answers, weights, column = [], [], parts[0][0].schema.columns[j]
        for model, matrix, own in parts:
            rows = np.flatnonzero(~np.isnan(matrix[:, j]))
            answers.append(model.asker_coded(by_tables=False).known(matrix, [j], _forecast, 2)[rows, 0])
            weights.append(own[rows])
        first, second = np.concatenate(answers).T
        if not len(first):
            continue
        check = partial(ColumnCalibration, column.name, np.concatenate(weights))
        if isinstance(column, Number):
            # A rounded value or a point mass covers a range of ranks, and takes one of them at random.
            ranks = first + rng.random(len(first)) * (second - first)
            checks.append(check(np.full(len(ranks), LEVEL), 1.0 * (np.abs(ranks - 0.5) <= LEVEL / 2), ranks))
        else:
            checks.append(check(first, second, None))
    return checks


def _forecast(given: Given, values: Floats) -> Floats:
    """P(X < value) and P(X <= value); or the likeliest label's probability, and whether it is the one."""
    if isinstance(given, LabelGiven):
        return np.column_stack([np.exp(given.log_probs.max(1)), given.log_probs.argmax(1) == values])
    column = given.column
    through = np.exp(given.log_tail(given.rows, values, above=False))
    before, lumps = through.copy(), np.flatnonzero(column.is_point_mass(values) | bool(column.resolution))
    if len(lumps):
        before[lumps] -= np.exp(given.log_at(lumps, values[lumps]))
    return np.column_stack([np.maximum(before, 0), through])


def draw_ranks(ax: Axes, checks: Sequence[ColumnCalibration]) -> None:
    ranks = np.concatenate([check.ranks for check in checks if check.ranks is not None])
    weights = np.concatenate([check.weights for check in checks if check.ranks is not None])
    heights, edges = np.histogram(ranks.clip(0, 1), _BINS, (0, 1), weights=weights, density=True)
    ax.stairs(heights, edges, fill=True, color=style.DATA, linewidth=0, label="data")
    ax.plot([0, 1], [1, 1], color=style.MODEL, linewidth=1.6, label="a calibrated model")
    style.mark(ax.xaxis, *_TICKS)
    ax.set(xlim=(0, 1), ylim=(0, 1.4 * heights.max()))
    style.frame(ax, "where the value fell in its prediction")
    style.without_y(ax)
    style.legend(ax, "upper center")


def draw_reliability(ax: Axes, checks: Sequence[ColumnCalibration]) -> None:
    columns = [(check.stated, check.came_true, check.weights) for check in checks if check.ranks is None]
    stated, came_true, weights = map(np.concatenate, zip(*columns, strict=True))
    bins = np.unique(np.minimum(stated * _BINS, _BINS - 1).astype(int), return_inverse=True)[1]
    totals = np.bincount(bins, weights)
    x, y = (np.bincount(bins, weights * values) / totals for values in (stated, came_true))
    style.diagonal(ax)
    ax.vlines(x, *wilson(y, Z**2 * np.bincount(bins, weights**2) / totals**2), color=style.MODEL, linewidth=1.2)
    ax.plot(x, y, "o", color=style.MODEL, markersize=6, clip_on=False)
    style.mark(ax.xaxis, *_TICKS)
    style.mark(ax.yaxis, *_TICKS)
    ax.set(xlim=(0, 1), ylim=(0, 1))
    style.frame(ax, "probability given to the likeliest label", "how often it was right")
