"""One column, or two, of a distribution beside the data."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from densitas.core.conditionals import LabelGiven, NumberGiven, given_rest
from densitas.core.distribution import Distribution
from densitas.numerics.arrays import Floats, Ints
from densitas.report import style
from densitas.report.scales import Scale
from densitas.table.columns import Column, Labels, Number
from densitas.table.evidence import Evidence
from densitas.text_table import percent

MOST_DOTS = 1000
_MOST_LABELS = 12  # the months fit
_LEADING_LABELS = 7  # of more than that
_BLURRED_BINS = 25


class ReportRows(NamedTuple):
    """Coded rows with their weights, and their positions in the user's table."""

    matrix: Floats
    weights: Floats
    numbers: Ints

    @classmethod
    def of(cls, matrix: Floats) -> ReportRows:
        return cls(matrix, np.ones(len(matrix)), np.arange(len(matrix)))

    def known(self, column: int) -> tuple[Floats, Floats]:
        """A column's values without its missing values, and their shares."""
        present = ~np.isnan(self.matrix[:, column])
        return self.matrix[present, column], self.weights[present] / (self.weights[present].sum() or 1)


@dataclass(frozen=True)
class Drawn:
    """What a picture of a column leaves unsaid, and the largest gap in it between the data's share and the model's."""

    remarks: tuple[str, ...] = ()
    gap: float = 0.0


def _both(seen: float | None, expected: float) -> str:
    return percent(expected) if seen is None else f"{percent(seen)} of rows, model {percent(expected)}"


def height_for_column(column: Column) -> int:
    labels = len(column.labels) if isinstance(column, Labels) else 0
    return max(150, 36 + 25 * (labels if labels <= _MOST_LABELS else _LEADING_LABELS + 1))


def bin_count(rows: int) -> int:
    return int(np.clip(2.2 * rows**0.36, 6, 48))


def draw_column(ax: Axes, model: Distribution, index: int, data: ReportRows | None, simulated: Floats) -> Drawn:
    """The model's side is exact. `simulated` rows only find the range where there are no data."""
    given = given_rest(model, model.schema, index, Evidence.nothing(1, len(model.schema)))
    values, shares = data.known(index) if data else (np.empty(0), np.empty(0))
    if isinstance(given, LabelGiven):
        drawn = _draw_labels(ax, given, values, shares)
    else:
        drawn = _draw_number(ax, given, values, shares, simulated[:, index])
    if len(values):
        style.legend(ax)
    return drawn


def _draw_number(ax: Axes, given: NumberGiven, values: Floats, shares: Floats, simulated: Floats) -> Drawn:
    column, masses = given.column, np.array(given.column.point_masses)
    spread = ~column.is_point_mass(values)
    if spread.any():
        scale = Scale.of(values[spread], column, shares[spread])
    else:
        rest = simulated[~column.is_point_mass(simulated)]
        scale = Scale.of(rest if len(rest) else simulated, column)
    held = np.exp(given.log_at(np.zeros(len(masses), int), masses)) if len(masses) else masses

    def expected(edges: Floats) -> Floats:
        lower, upper = np.nextafter(edges[:-1], np.inf), edges[1:]
        within = (masses >= lower[:, None]) & (masses <= upper[:, None])
        return np.maximum(np.exp(given.log_between(np.zeros(len(lower), int), lower, upper)) - within @ held, 0)

    is_coarse = scale.high - scale.low < 25 * column.resolution
    edges = scale.edges(25 if is_coarse else bin_count(len(values)))
    remarks, gap, top = [scale.remark], 0.0, 0.0
    if len(values):
        seen = np.bincount(np.searchsorted(edges, values[spread]), shares[spread], len(edges) + 1)[1:-1] * 1.0
        ax.stairs(heights := scale.heights(seen, edges), edges, fill=True, color=style.DATA, linewidth=0, label="data")
        gap, top = np.abs((seen - expected(edges)).cumsum()).max(), heights.max()
        if beyond := np.count_nonzero(spread & ((values <= edges[0]) | (values > edges[-1]))):
            remarks.append(f"{beyond:,} beyond the axis")
    # The model learns how rounded values heap, which only the data's own bins compare fairly.
    fine = edges if column.resolution and len(values) else scale.edges(90)
    curve = scale.heights(expected(fine), fine)
    ax.plot(scale.middles(fine), curve, "o-" if is_coarse else "-", color=style.MODEL, lw=1.6, ms=4, label="model")
    for line, (mass, share) in enumerate(zip(masses, held, strict=True)):
        seen_there = shares[values == mass].sum()
        words = _both(seen_there if len(values) else None, share)
        ax.text(0.01, 0.99 - 0.1 * line, f"Exactly {column.spell(mass)}: {words}", transform=ax.transAxes, va="top")
        gap = max(gap, abs(seen_there - share)) if len(values) else gap
    scale.apply(ax)
    top = max(top, min(curve.max(), 2 * top) if top else curve.max())
    ax.set_ylim(0, (top or 1) * (1.08 + 0.14 * min(len(masses), 5)))
    style.frame(ax, scale.title, "density" if scale.kind == "linear" else "density on this scale")
    return Drawn(tuple(filter(None, remarks)), float(gap))


def draw_tail(ax: Axes, model: Distribution, index: int, data: ReportRows) -> None:
    """The share above each value of a column of numbers, on a log scale, where a tail that is too light shows."""
    column, (values, shares) = model.schema.numbers[index], data.known(index)
    given = NumberGiven(model.profile(Evidence.nothing(1, len(model.schema)), index), column, 1)
    scale = Scale.of(values, column, shares, whole=True)
    x = scale.grid(240)
    seen = np.bincount(np.searchsorted(x, values), shares, len(x) + 1)[::-1].cumsum()[::-1][1:]
    ax.step(x, np.maximum(seen, 1e-30), where="post", color=style.DATA_DOTS, linewidth=1.2, label="data")
    expected = np.exp(given.log_tail(np.zeros(len(x), int), x, above=True))
    ax.plot(x, np.maximum(expected, 1e-30), color=style.MODEL, linewidth=1.6, label="model")
    scale.apply(ax)
    Scale(shares.min() / 3, 1, "log").apply(ax, "y")
    style.frame(ax, scale.title, "share above (log scale)")
    style.legend(ax, "lower left")


def _draw_labels(ax: Axes, given: LabelGiven, codes: Floats, shares: Floats) -> Drawn:
    column, expected = given.column, np.exp(given.log_probs[0])
    seen = np.bincount(codes[codes >= 0].astype(int), shares[codes >= 0], len(expected)) * 1.0
    shown = _leading(column, seen if len(codes) else expected)
    names, bars, dots = [column.spell(code) for code in shown], list(seen[shown]), list(expected[shown])
    rest_seen, rest = max(0.0, shares.sum() - sum(bars)), max(0.0, 1 - sum(dots))
    gap = max(abs(rest_seen - rest), *np.abs(np.subtract(bars, dots))) if len(codes) else 0.0
    if (others := len(expected) - len(shown)) or (codes < 0).any():  # in words, since a bar could dwarf the others
        words = f"{others:,} others" if others else "New labels"
        ax.text(0, len(names), f"{words}: {_both(rest_seen if len(codes) else None, rest)}", va="baseline")
    places = np.arange(len(names))
    if len(codes):
        ax.barh(places, bars, 0.34, color=style.DATA, linewidth=0, label="data")
    else:
        ax.barh(places, dots, 0.08, color=style.MODEL, linewidth=0)
    ax.plot(dots, places, "o", color=style.MODEL, markersize=6, label="model", clip_on=False)
    for place, name in enumerate(names):
        ax.text(0, place - 0.22, style.shortened(name, 22), va="baseline", **style.LITERAL)
    top = 1.06 * max(*bars, *dots)
    step = next(step for step in (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.25) if top < 5 * step)
    ticks = np.arange(0, top, step).tolist()
    style.mark(ax.xaxis, ticks, [f"{100 * tick:.3g}%" for tick in ticks])
    ax.set(
        xlim=(0, top), ylim=(len(names) - 0.5 + 0.8 * (len(ax.texts) > len(names)), -0.8 - max(0, 4 - len(names)) / 2)
    )
    style.frame(ax, f"{column.name}: share of rows")
    style.without_y(ax)
    return Drawn((), float(gap))


def _leading(column: Labels, shares: Floats) -> Ints:
    """The commonest codes, in their own order if they have one."""
    codes = np.argsort(-shares, kind="stable")[: None if len(shares) <= _MOST_LABELS else _LEADING_LABELS]
    if column.is_numeric:
        return codes[np.argsort(np.array(column.labels)[codes])]
    return np.sort(codes) if column.kind == "ordinal" else codes


class Lane:
    """One column along one axis of a scatter plot. Labels and rounded values are spread out, to show how many.

    In a `blurred` lane each number is put at random within its bin, so that the plot holds counts and no row.
    """

    def __init__(self, column: Column, values: Floats, blurred: bool = False) -> None:
        self.column, self.blurred = column, blurred
        if isinstance(column, Number):
            self._scale = Scale.of(values, column)
        else:
            counts = np.bincount(values[values >= 0].astype(int), minlength=len(column.labels))
            self._shown = _leading(column, counts.astype(float))

    @property
    def title(self) -> str:
        return self._scale.title if isinstance(self.column, Number) else self.column.name

    def places(self, values: Floats, rng: np.random.Generator) -> Floats:
        noise = rng.uniform(-0.5, 0.5, len(values))
        if isinstance(self.column, Number) and self.blurred:
            edges = self._scale.edges(_BLURRED_BINS)
            bins, drawn = np.searchsorted(edges, values), np.r_[np.nan, self._scale.forward(edges), np.nan]
            return self._scale.inverse(drawn[bins] + (noise + 0.5) * (drawn[bins + 1] - drawn[bins]))
        if isinstance(self.column, Number):
            return values + 0.8 * self.column.resolution * noise
        lanes = np.full(len(self.column.labels) + 1, len(self._shown))
        lanes[self._shown] = np.arange(len(self._shown))
        return lanes[values.astype(int)] + 0.7 * noise

    def apply(self, ax: Axes, side: Literal["x", "y"]) -> None:
        if isinstance(self.column, Number):
            self._scale.apply(ax, side)
            return
        names = [style.shortened(self.column.spell(code), 10) for code in self._shown]
        names += ["(other)"] * (len(names) < len(self.column.labels))
        crowded = side == "x" and len(names) * (0.5 + max(map(style.ems, names))) > 15
        slant = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
        style.mark(ax.xaxis if side == "x" else ax.yaxis, range(len(names)), names, **slant)
        (ax.set_xlim if side == "x" else ax.set_ylim)(-0.5, len(names) - 0.5)


def some_pairs(rows: ReportRows, pair: tuple[int, int], rng: np.random.Generator, most: int = MOST_DOTS) -> Floats:
    """Two columns of a fair sample of the rows that have both."""
    both = rows.matrix[:, pair]
    known = np.flatnonzero(~np.isnan(both).any(1))
    weights = rows.weights[known]
    if len(known) and np.ptp(weights):
        size = int(min(most, max(len(known), weights.sum())))
        return both[rng.choice(known, size, p=weights / weights.sum())]
    return both[rng.choice(known, min(most, len(known)), replace=False)]


def draw_pairs(ax: Axes, lanes: tuple[Lane, Lane], pairs: Floats, of_model: bool) -> None:
    rng = np.random.default_rng(0)
    x, y = (lane.places(values, rng) for lane, values in zip(lanes, pairs.T, strict=True))
    colour, label = (style.MODEL, "model") if of_model else (style.DATA_DOTS, "data")
    size, alpha = (3.0, 0.35) if len(pairs) > 400 else (3.8, 0.55)
    ax.plot(x, y, "o", color=colour, markersize=size, markeredgewidth=0, alpha=alpha, label=label)
    lanes[0].apply(ax, "x")
    lanes[1].apply(ax, "y")
    style.frame(ax, lanes[0].title, lanes[1].title)
