"""The leading families of a parametric fit against the data: density, CDF, Q-Q, P-P and tail."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from matplotlib.axes import Axes

from densitas.families.univariate import Univariate
from densitas.models.parametric.empirical import Empirical
from densitas.models.parametric.observations import Observations
from densitas.numerics.arrays import Floats
from densitas.report import style
from densitas.report.columns import bin_count
from densitas.report.scales import Scale
from densitas.table.columns import Number
from densitas.text_table import percent

KINDS = {
    "density": "Density",
    "cdf": "Cumulative distribution",
    "qq": "Q-Q plot",
    "pp": "P-P plot",
    "tail": "Upper tail",
}
_MOST_POINTS = 240


class FitPlots:
    """Has a method for each of `KINDS`. Only as many `laws` are drawn as can be told apart."""

    def __init__(self, laws: dict[str, Univariate], data: Observations, column: Number) -> None:
        self.laws = dict(list(laws.items())[: len(style.LINES)])
        self.data, self.empirical = data, Empirical.of(data)
        self.column = replace(column, resolution=1.0) if next(iter(laws.values())).counts else column

    @property
    def estimator(self) -> str:
        """What stands for the data."""
        kinds = {part.kind for part in self.data.parts} - {"exact"}
        return "data" if not kinds else "Kaplan-Meier" if kinds == {"above"} else "Turnbull"

    @cached_property
    def _scale(self) -> Scale:
        return Scale.of(np.r_[self.data.lower, self.data.upper], self.column, whole=True)

    def _cdf(self, law: Univariate, x: Floats, above: bool = False) -> Floats:
        return np.exp(law.log_tails(self.column.floor(x) + self.column.resolution / 2)[above])

    def density(self, ax: Axes) -> None:
        scale, values = self._scale, self.data.values
        is_coarse = scale.high - scale.low < 30 * self.column.resolution
        edges, fine = scale.edges(30 if is_coarse else bin_count(len(values))), scale.edges(160)
        if apart := self.column.point_masses == (0,) and not self.column.resolution and scale.low == 0:
            edges[0] = fine[0] = 1e-300  # a probability has no height on a scale of densities
            share = percent(self.empirical.cdf(np.zeros(1))[0])
            ax.text(0.02, 0.99, f"Exactly 0: {share} of rows", transform=ax.transAxes, va="top")
        heights = scale.heights(np.diff(self.empirical.cdf(edges)), edges)
        ax.stairs(heights, edges, fill=True, color=style.DATA, linewidth=0, label=self.estimator)
        top = float(heights.max())
        for (name, law), line, marker in zip(self.laws.items(), style.LINES, style.MARKERS, strict=False):
            curve = scale.heights(np.exp(law.log_between(fine[:-1], fine[1:])), fine)
            ax.plot(scale.middles(fine), curve, marker=marker if is_coarse else "", ms=4, lw=1.6, label=name, **line)
            top = max(top, min(curve.max(), 1.5 * heights.max() or np.inf))
        scale.apply(ax)
        ax.set_ylim(0, (1.25 if apart else 1.1) * top or 1)
        ax.locator_params(axis="y", nbins=4)
        style.frame(ax, scale.title, "density" if scale.kind == "linear" else "density on this scale")
        style.legend(ax)

    def cdf(self, ax: Axes) -> None:
        self._cumulative(ax, above=False)
        Scale(0, 1).apply(ax, "y")
        style.frame(ax, self._scale.title, "share at or below")
        style.legend(ax)

    def tail(self, ax: Axes) -> None:
        self._cumulative(ax, above=True)
        Scale(min(0.1, 0.3 / max(self.data.total, len(self.data))), 1, "log").apply(ax, "y")
        style.frame(ax, self._scale.title, "share above (log scale)")
        style.legend(ax, "lower left")

    def _cumulative(self, ax: Axes, above: bool) -> None:
        scale, places = self._scale, self.empirical.placed.upper
        x = np.unique(np.r_[scale.grid(_MOST_POINTS), places[_thinned(len(places))]])
        seen = self.empirical.cdf(x)
        y = np.maximum(1 - seen, 1e-30) if above else seen
        ax.step(x, y, where="post", color=style.DATA_DOTS, linewidth=1.2, label=self.estimator)
        steps = "steps-post" if scale.high - scale.low < 60 * self.column.resolution else "default"
        for (name, law), line in zip(self.laws.items(), style.LINES, strict=False):
            ax.plot(x, np.maximum(self._cdf(law, x, above), 1e-30), lw=1.6, drawstyle=steps, label=name, **line)
        scale.apply(ax)

    def qq(self, ax: Axes) -> None:
        rows = max(len(self.data), round(self.data.total))
        shares = (_thinned(rows) + 0.5) / rows
        seen = self.empirical.quantile(shares)
        shares, seen = shares[~np.isnan(seen)], seen[~np.isnan(seen)]
        expected = [law.point_at(shares, 1 - shares) for law in self.laws.values()]
        scale = Scale.of(np.r_[seen, expected[0]], self.column, whole=True)
        if self._scale.kind != "linear" and (self._scale.kind != "log" or scale.low > 0):
            scale = replace(self._scale, low=scale.low, high=scale.high)
        self._against(ax, expected, seen, scale)
        remark = f" ({scale.remark})" if scale.remark else ""
        style.frame(ax, f"fitted quantile{remark}", f"quantile of {self.column.name}")

    def pp(self, ax: Axes) -> None:
        placed = self.empirical.placed
        kept = _thinned(len(placed.upper))
        x, seen = placed.upper[kept], self.empirical.cdf(placed.upper[kept])
        if not self.column.resolution:  # a continuous law passes through the middle of each jump
            seen -= placed.shares[kept] / 2 * ((placed.lower[kept] == x) & ~self.column.is_point_mass(x))
        self._against(ax, [self._cdf(law, x) for law in self.laws.values()], seen, Scale(0, 1))
        style.frame(ax, "fitted share at or below", f"share at or below ({self.estimator})")

    def _against(self, ax: Axes, expected: list[Floats], seen: Floats, scale: Scale) -> None:
        style.diagonal(ax, scale.low, scale.high)
        for rank, (name, x) in enumerate(zip(self.laws, expected, strict=True)):
            colour, marker = style.LINES[rank]["color"], style.MARKERS[rank]
            face = "none" if rank else colour
            ax.plot(x, seen, marker, color=colour, mfc=face, mew=0.7, ms=3.6, label=name, zorder=5 - rank)
        scale.apply(ax)
        scale.apply(ax, "y")
        style.legend(ax, "upper left")


def _thinned(count: int) -> np.ndarray:
    """Ranks spread evenly, with all of those at the ends, where fits go wrong."""
    if count <= _MOST_POINTS:
        return np.arange(count)
    ends = np.geomspace(1, count / 2, _MOST_POINTS // 4).astype(int) - 1
    return np.unique(np.r_[ends, count - 1 - ends, np.linspace(0, count - 1, _MOST_POINTS // 2).astype(int)])
