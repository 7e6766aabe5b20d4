"""The scales on which a number may be a sum of its parents' effects: normal scores, logarithms, or its own."""

import math
from dataclasses import dataclass, replace

import numpy as np

from densitas.core import shapes
from densitas.core.warp import Warp
from densitas.models.explained.design import Design, Scale
from densitas.models.explained.regression import MOST_SPAN_CELLS
from densitas.numerics.arrays import Floats, Ints, some_rows
from densitas.numerics.gaussian import interval_moments
from densitas.table.columns import Number
from densitas.table.training import Sample

_LOG_KNOTS = 400
_TRIAL_ROWS = 2000
_TAIL_FREEDOM = 4  # of the t law under which scales are compared


@dataclass(frozen=True, eq=False)
class Link:
    """A warp of `column`, with the linked ends of each row's cell."""

    scale: Scale
    warp: Warp
    lower: Floats
    upper: Floats
    log_slopes: Floats

    @classmethod
    def of(cls, scale: Scale, warp: Warp, column: Number, values: Floats) -> Link:
        # The residual's own law has the heavy tails.
        below, above = (reach if reach < 0 else math.inf for reach in warp.reaches)
        warp, half = replace(warp, reaches=(below, above)), column.resolution / 2
        middles, log_slopes = warp.exact(values)
        if not half:
            return cls(scale, warp, middles, middles, log_slopes)
        lower, upper = warp.forward(values - half), warp.forward(values + half)
        # A cell on a bound reaches to infinity, so it is taken as symmetric.
        lower, upper = (
            np.where(np.isinf(end), 2 * middles - other, end) for end, other in ((lower, upper), (upper, lower))
        )
        return cls(scale, warp, lower, upper, np.log(np.maximum(upper - lower, 1e-300) / column.resolution))

    @property
    def middles(self) -> Floats:
        if self.scale == "scores":
            return np.where(self.lower < self.upper, interval_moments(self.lower, self.upper)[1], self.lower)
        return (self.lower + self.upper) / 2

    def spread_out(self) -> Floats:
        """A random point in each cell."""
        return self.lower + (self.upper - self.lower) * np.random.default_rng(0).random(len(self.lower))


def links_of(alone: Sample, shaping: Sample, scales: tuple[Scale, ...], is_span: bool = False) -> list[Link]:
    """Those of `scales` that suit one column, whose point masses are blanked. Its scores are learned from `shaping`."""
    column, values = alone.schema.numbers[0], alone.matrix[:, 0]
    least, most = float(np.nanmin(values)) - column.resolution / 2, float(np.nanmax(values)) + column.resolution / 2
    warps: dict[Scale, Warp] = {}
    if "scores" in scales or not least < most:
        # The heaps of a span move with its start, so integration must try every one of its values.
        is_smooth = is_span and not most - least < MOST_SPAN_CELLS * column.resolution
        warps["scores"] = shapes.smooth_warp(shaping) if is_smooth else shapes.shapes_of(shaping)[0].warp
    if "plain" in scales and least < most:
        plain = shapes.fence(column, values) or Warp(np.array([least, most]), np.array([least, most]), (math.inf,) * 2)
        warps["plain"] = replace(plain, heights=(plain.heights - column.centre) / column.spread)
    if "log" in scales and 0 < least < most and column.kind != "date":
        knots = np.geomspace(max(least, column.support[0]), min(most, column.support[1]), _LOG_KNOTS)
        warps["log"] = shapes.with_tails(column, knots, np.log(knots / knots[_LOG_KNOTS // 2]))
    links = [Link.of(scale, warp, column, values) for scale, warp in warps.items()]
    return links or links_of(alone, shaping, ("scores",))


def linear_merit(link: Link, design: Design, rows: Ints) -> float:
    """The mean log-density of a quick robust linear fit on that scale."""
    rows = rows[some_rows(len(rows), _TRIAL_ROWS)]
    terms, values, weights = design.terms(link.scale, rows)[1], link.middles[rows], np.ones(len(rows))
    terms, blur = np.column_stack([terms, weights]), (link.upper - link.lower)[rows] ** 2 / 12
    ridge = np.diag(np.r_[np.full(terms.shape[1] - 1, 1e-3 + 10 * (3 * terms.shape[1] > len(rows))), 1e-9])
    variance = float(values.var()) + 1e-20
    for _ in range(4):
        weighted = terms.T * weights
        squares = (values - terms @ np.linalg.solve(weighted @ terms + ridge, weighted @ values)) ** 2 + blur
        for _ in range(4):
            weights = (_TAIL_FREEDOM + 1) / (_TAIL_FREEDOM + squares / variance)
            variance = float(np.mean(weights * squares)) + 1e-20
    tails = (_TAIL_FREEDOM + 1) / 2 * np.log1p(squares / variance / _TAIL_FREEDOM)
    return float(np.mean(link.log_slopes[rows] - tails) - 0.5 * math.log(variance))
