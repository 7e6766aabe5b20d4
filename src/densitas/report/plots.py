"""What `.plot()` draws. Each function takes Matplotlib axes, or None for a new figure, and returns them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
lazy from matplotlib import pyplot
lazy from scipy.cluster.hierarchy import leaves_list, linkage
lazy from scipy.spatial.distance import squareform

from densitas.core.distribution import Distribution
from densitas.errors import DensitasError
from densitas.io.frames import Table
from densitas.report import style
from densitas.report.columns import MOST_DOTS, Lane, ReportRows, draw_column, draw_pairs, some_pairs
from densitas.report.scales import Scale
from densitas.report.scores import Score, comparison_scores, draw_difference, draw_scores, leaderboard_scores
from densitas.table.columns import Column
lazy from densitas.report.fit_page import draw_fit  # it needs every family

if TYPE_CHECKING:
    from densitas.core.evaluation import Evaluation
    from densitas.core.leaderboard import Leaderboard
    from densitas.models.parametric.shrinkage import Shrunk
    from densitas.selection.compare import Comparison, Pair
    from densitas.selection.friedman import MeanRanks
    from densitas.selection.select import Selection

_SIMULATED = 4000
_ACROSS = 4
_MOST_GROUPS = 200
_MOST_ANSWERS, _MOST_NAMED = 60, 50  # lines of a breakdown, and columns of a heat map


def on_axes(ax: Any, draw: Callable[[Axes], object], inches: tuple[float, float] | None = None) -> Axes:
    if ax is None:
        ax = pyplot.subplots(figsize=inches, layout="constrained")[1]
    elif not isinstance(ax, Axes):
        raise DensitasError(f"ax must be Matplotlib axes, not {type(ax).__name__}. Make some with plt.subplots().")
    draw(ax)
    return ax


def plot_distribution(model: Distribution, columns: str | Sequence[str] | None, data: Any, ax: Any) -> Any:
    """One column, two against each other, or a panel for each of more, which gives an array of axes."""
    if columns is not None:
        kept = [columns] if isinstance(columns, str | int) else list(columns)
        shown = model.marginal(kept)
    else:
        kept, shown = list(model.columns), model
    rows = None if data is None else ReportRows.of(_coded(model, shown, data))
    simulated = shown.sample_coded(_SIMULATED, 0)
    if len(kept) == 1:
        return on_axes(ax, lambda ax: draw_column(ax, shown, 0, rows, simulated))
    if len(kept) == 2 and not np.ndim(ax):
        return on_axes(ax, lambda ax: _draw_both(ax, shown, rows, simulated))
    axes = _grid(len(kept)) if ax is None else np.ravel(ax)
    if len(axes) < len(kept):
        raise DensitasError(
            f"{len(kept)} columns need as many axes, not {len(axes)}. Name one or two, as in .plot({kept[0]!r}, ax=ax)."
        )
    for j in range(len(kept)):
        on_axes(axes[j], lambda ax, j=j: draw_column(ax, shown, j, rows, simulated))  # type: ignore[misc]
        if j and (key := axes[j].get_legend()):
            key.remove()
    return axes


def _coded(model: Distribution, shown: Distribution, data: Any) -> np.ndarray:
    """The data need hold only the columns that are drawn. An array without names may hold those, or all."""
    if isinstance(data, np.ndarray) and data.shape[1:] == (len(model.schema),):
        return model.schema.encode(data)[:, [model.schema.index(name) for name in shown.columns]]
    table = Table.of(data)
    if shown.columns == ["x0"] and table.frame.width == 1:  # a bare family, whose column has no name of its own
        table = replace(table, library="numpy")
    return shown.schema.encode(table)


def _grid(panels: int) -> np.ndarray:
    across, down = min(panels, _ACROSS), math.ceil(panels / _ACROSS)
    figure = pyplot.figure(figsize=(3.4 * across, 2.6 * down), layout="constrained")
    return np.array([figure.add_subplot(down, across, place + 1) for place in range(panels)])


def _draw_both(ax: Axes, model: Distribution, rows: ReportRows | None, simulated: np.ndarray) -> None:
    seen = some_pairs(rows, (0, 1), np.random.default_rng(0)) if rows else simulated[:0]
    ranged = seen if len(seen) else simulated
    lanes = Lane(model.schema.columns[0], ranged[:, 0]), Lane(model.schema.columns[1], ranged[:, 1])
    draw_pairs(ax, lanes, simulated[: MOST_DOTS if rows else None], of_model=True)
    if rows:
        draw_pairs(ax, lanes, seen, of_model=False)
        ax.lines[-1].set(marker="x", markeredgewidth=0.8, color=style.ACCENT, alpha=0.8)
        ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, markerscale=2, borderaxespad=0)


def plot_breakdown(found: pl.DataFrame, keys: int, column: Column, ax: Any) -> Axes:
    """A line for each answer. The frame has the `keys`, perhaps a label, the answer, its interval and its rows."""
    is_labels = found.width == keys + 5
    what = f"probability of {column.name}" if is_labels else f"mean {column.name}"
    if is_labels and found[:, keys].n_unique() == 2:  # the other label says the same
        what, found = f"P({column.name} = {found[1, keys]})", found.gather_every(2, 1).drop(found.columns[keys])
    if len(found) > _MOST_ANSWERS:
        raise DensitasError(f"{len(found):,} answers are too many to draw. Group by fewer columns, or use fewer bins.")
    names = [", ".join("no value" if x is None else str(x) for x in row[:-4]) or "all" for row in found.iter_rows()]
    answer, low, high = (own.to_numpy() for own in found[:, -4:-1])

    def draw(ax: Axes) -> None:
        if found[:, -2].null_count() == 0:
            ax.hlines(range(len(names)), low, high, color=style.MODEL, linewidth=1.6)
        ax.plot(answer, range(len(names)), "o", color=style.MODEL, markersize=5)
        style.mark(ax.yaxis, range(len(names)), [style.shortened(name, 24) for name in names])
        ax.set_ylim(len(names) - 0.4, -0.6)
        style.frame(
            ax, what + ", with 95% intervals" * (found[:, -2].null_count() == 0), ", ".join(found.columns[:keys])
        )

    return on_axes(ax, draw, (6.4, max(3.0, 1 + 0.22 * len(names))))


def plot_dependence(information: np.ndarray, names: list[str], ax: Any) -> Axes:
    order = np.arange(len(names))
    if len(names) > 2:
        order = leaves_list(linkage(squareform(np.exp(-2 * information), checks=False), "average"))

    def draw(ax: Axes) -> None:
        image = ax.imshow(information[np.ix_(order, order)], cmap="Blues", norm=PowerNorm(0.5, vmin=0))
        ax.figure.colorbar(image, ax=ax, label="mutual information, in nats")
        shown = [style.shortened(names[j], 14) for j in order] if len(names) <= _MOST_NAMED else []
        style.mark(ax.xaxis, range(len(shown)), shown, rotation=90)
        style.mark(ax.yaxis, range(len(shown)), shown)

    side = min(12.0, 4 + 0.17 * len(names))
    return on_axes(ax, draw, (side + 1, side))


def plot_fit(*arguments: Any) -> Any:
    return draw_fit(*arguments)


def plot_leaderboard(board: Leaderboard, ax: Any) -> Axes:
    return on_axes(
        ax, lambda ax: draw_scores(ax, leaderboard_scores(board), "held-out log-density, with 95% intervals")
    )


def plot_comparison(result: Comparison, ax: Any) -> Axes:
    measure = f"{result.evaluations[result.best].metric}, with 95% intervals"
    return on_axes(ax, lambda ax: draw_scores(ax, comparison_scores(result), measure))


def plot_pair(pair: Pair, ax: Any) -> Axes:
    return on_axes(ax, lambda ax: draw_difference(ax, pair))


def plot_evaluation(found: Evaluation, ax: Any) -> Axes:
    def draw(ax: Axes) -> None:
        ax.axhspan(*found.interval, color=style.MODEL, alpha=0.15, linewidth=0, label="95% interval")
        ax.axhline(found.mean, color=style.MODEL, label="estimate")
        ax.plot(np.arange(len(found.scores)) + 1, found.scores, "o", color=style.DATA_DOTS, ms=4, label="each split")
        ax.locator_params(axis="x", integer=True, min_n_ticks=1)
        style.frame(ax, "split", found.metric)
        style.legend(ax)

    return on_axes(ax, draw)


def plot_selection(found: Selection, ax: Any) -> Axes:
    honest = Score("(honest score)", found.evaluation.mean, *found.evaluation.interval, leads=True)
    scores = [honest, *(Score(str(name), score, score, score) for name, score in found.scores.items())]
    return on_axes(ax, lambda ax: draw_scores(ax, scores, found.evaluation.metric))


def plot_ranks(found: MeanRanks, ax: Any) -> Axes:
    half = found.critical_difference / 2
    scores = [Score(name, rank, rank - half, rank + half, name == found.best) for name, rank in found.ranks.items()]
    return on_axes(ax, lambda ax: draw_scores(ax, scores, "mean rank; bars that do not overlap differ", keep_all=True))


def plot_shrunk(found: Shrunk, level: float, ax: Any) -> Axes:
    """Groups in order of their rates. Of many, an even selection is drawn."""
    order = np.argsort(found.mean, kind="stable")
    places = np.unique(np.linspace(0, len(order) - 1, _MOST_GROUPS).round().astype(int))
    raw, rate, low, high = found.to_frame(level).to_numpy()[order[places]].T

    def draw(ax: Axes) -> None:
        ax.vlines(places + 1, low, high, color=style.MODEL, alpha=0.4, linewidth=1.2)
        ax.plot(places + 1, raw, "x", color=style.ACCENT, markersize=5, label="raw rate")
        ax.plot(places + 1, rate, "o", color=style.MODEL, ms=4, label=f"shrunk rate, {100 * level:g}% interval")
        Scale(float(np.nanmin([raw, low])), float(np.nanmax([raw, high]))).apply(ax, "y")
        ax.locator_params(axis="x", integer=True, min_n_ticks=1)
        style.frame(ax, "groups, from the lowest rate to the highest", "rate")
        style.legend(ax, "upper left")

    return on_axes(ax, draw)
