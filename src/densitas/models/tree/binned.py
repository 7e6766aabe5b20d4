"""Numbers for a law of labels: the law says which bin, and a standard normal says where in the bin."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from densitas.core.dice import Dice
from densitas.core.law import Law, Profile, Sampled, Sampler, wanted_columns
from densitas.core.tables import Grid, Table, Tables, Wanted
from densitas.core.validation import (
    Sizes,
    check_numbers,
    check_rising,
    require,
)
from densitas.numerics.arrays import Bools, Floats, Ints, quiet_log
from densitas.numerics.gaussian import interval_moments, interval_quantiles
from densitas.numerics.scalar import LOG_2PI
from densitas.numerics.search import counts_at_most
from densitas.table.evidence import Evidence

_OVERHANG = 1e-4  # a cell that passes a bin's edge by this share of its width does so through rounding alone


@dataclass(frozen=True, eq=False)
class Binned(Sampled):
    """`inner` models the table with each number at `places` replaced by its bin. `edges` run from -inf to inf."""

    inner: Law
    places: tuple[int, ...]
    edges: tuple[Floats, ...]

    def log_prob(self, evidence: Evidence) -> Floats:
        labelled, log_within = self._labelled(evidence)
        return self.inner.log_prob(labelled) + log_within.sum(0)

    def sampler(self, evidence: Evidence, is_wanted: Bools) -> Sampler:
        labelled, log_within = (evidence, np.zeros((1, 1))) if evidence.is_blank else self._labelled(evidence)
        inner = self.inner.sampler(labelled, is_wanted)

        def fill(dice: Dice, columns: Sequence[Floats]) -> None:
            inner.fill(dice.part(0), columns)
            for j in (j for j in wanted_columns(is_wanted) if j in self._axes):
                own = dice.take(dice.among(is_wanted[:, j]))
                limits = evidence.lower[:, j].take(own.rows), evidence.upper[:, j].take(own.rows)
                columns[j][own.places] = self._axes[j].points(
                    columns[j][own.places].astype(int), *limits, own.uniform(j)
                )

        return Sampler(lambda: inner.log_probs() + log_within.sum(0), fill)

    def profile(self, evidence: Evidence, column: int) -> Profile:
        labelled, log_within = self._labelled(evidence.with_column(column, np.nan, np.nan))
        inner, of_others = self.inner.profile(labelled, column), log_within.sum(0)
        if column not in self.places:
            return lambda rows, lower, upper: inner(rows, lower, upper) + of_others[rows]
        axis = self._axes[column]
        codes = np.tile(np.arange(axis.size, dtype=float), len(evidence))
        log_probs = inner(np.arange(len(evidence)).repeat(axis.size), codes, codes).reshape(len(evidence), -1)
        top = np.nan_to_num(log_probs.max(1))
        probs = np.exp(log_probs - top[:, None])
        before, after = probs.cumsum(1), probs[:, ::-1].cumsum(1)[:, ::-1]

        def log_prob(rows: Ints, lower: Floats, upper: Floats) -> Floats:
            first, last = axis.span(lower, upper)
            total = log_probs[rows, first] + axis.log_share(first, lower, upper)
            if (several := last > first).any():
                row, first, last = rows[several], first[several], last[several]
                end = log_probs[row, last] + axis.log_share(last, lower[several], upper[several])
                # Whole bins between the two, summed from the nearer end so that nothing cancels.
                from_below = before[row, last - 1] - before[row, first]
                from_above = after[row, first + 1] - after[row, last]
                between = np.maximum(np.where(before[row, first] < after[row, last], from_below, from_above), 0)
                total[several] = np.logaddexp(np.logaddexp(total[several], end), quiet_log(between) + top[row])
            return total + of_others[rows]

        return log_prob

    def tabulate(self, evidence: Evidence, wanted: Wanted) -> Tables | None:
        labelled, log_within = self._labelled(evidence)
        if not (inner := self.inner.tabulate(labelled, wanted)):
            return None
        total = log_within.sum(0)

        def table(column: int, grid: Grid) -> Table:
            found = inner(column, grid)
            if column in self.places:
                found = replace(found, masses=found.masses @ self._axes[column].shares_of(grid.edges))
            return found.scaled(lambda: (total - log_within[column])[wanted[column]])

        return table

    @cached_property
    def _axes(self) -> dict[int, _BinAxis]:
        return {j: _BinAxis(edges) for j, edges in zip(self.places, self.edges, strict=True)}

    def _labelled(self, evidence: Evidence) -> tuple[Evidence, Floats]:
        """Limits within one bin become its label, and wider ones a mask weighted by each bin's share within them.

        Also gives the (column, row) log-probabilities of the limits, given those.
        """
        codes, masks, logs = evidence.lower.copy("F"), dict(evidence.masks), np.zeros(evidence.lower.T.shape)
        for j, axis in self._axes.items():
            known = np.flatnonzero(~np.isnan(codes[:, j]))
            lower, upper = evidence.lower[known, j], evidence.upper[known, j]
            first, last = axis.span(lower, upper)
            codes[known, j], log_shares = first, axis.log_share(first, lower, upper)
            if (last > first).any():
                rows, log_ends = np.arange(len(known)), axis.log_share(last, lower, upper)
                top = np.where(last > first + 1, 0.0, np.maximum(log_shares, log_ends))
                shares = ((np.arange(axis.size) > first[:, None]) & (np.arange(axis.size) < last[:, None])) * 1.0
                shares[rows, first], shares[rows, last] = np.exp(log_shares - top), np.exp(log_ends - top)
                masks[j] = np.ones((len(evidence), axis.size))  # type: ignore[assignment]
                masks[j][known], codes[:, j], log_shares = shares, np.nan, top
            logs[j, known] = log_shares
        return Evidence(codes, codes, None, masks), logs

    def validate(self, sizes: Sizes) -> None:
        check_numbers(self.places, sizes)
        bins = {}
        for j, edges in zip(self.places, self.edges, strict=True):
            check_rising(edges, finite=False)
            require((edges[0], edges[-1]) == (-math.inf, math.inf), "the outer edges")
            bins[j] = len(edges) - 1
        self.inner.validate(tuple(bins.get(j, size) for j, size in enumerate(sizes)))


class _BinAxis:
    def __init__(self, edges: Floats) -> None:
        self._edges, self.size = edges, len(edges) - 1
        self._log_masses = interval_moments(edges[:-1].copy(), edges[1:].copy())[0]

    def span(self, lower: Floats, upper: Floats) -> tuple[Ints, Ints]:
        """The first and the last bin that each pair of limits reaches."""
        slack = _OVERHANG * np.where(upper - lower < np.inf, np.minimum(upper - lower, 0.01), 0)
        first = counts_at_most(self._edges[1:-1], lower + slack)
        return first, np.maximum(first, counts_at_most(np.nextafter(self._edges[1:-1], np.inf), upper - slack))

    def points(self, bins: Ints, lower: Floats, upper: Floats, shares: Floats) -> Floats:
        """The values that have `shares` of each bin below them, within the limits where there are any."""
        below, low, high = ndtr(self._edges), self._edges[bins], self._edges[bins + 1]
        levels = np.clip(below[bins] + shares * np.diff(below)[bins], 1e-300, 1 - 1e-16)
        points = np.clip(ndtri(levels), low, high)
        if len(own := np.flatnonzero(~np.isnan(lower))):
            points[own] = interval_quantiles(np.fmax(low, lower)[own], np.fmin(high, upper)[own], shares[own])
        return points

    def shares_of(self, edges: Floats) -> Floats:
        """Each bin's share in each of the intervals between other `edges`."""
        within = np.clip(edges, self._edges[:-1, None], self._edges[1:, None])
        sides = np.where(self._edges[1:] > -self._edges[:-1], -1.0, 1.0)[:, None]  # the nearer tail keeps its digits
        return np.abs(np.diff(ndtr(sides * within), axis=1)) / np.exp(self._log_masses)[:, None]

    def log_share(self, bins: Ints, lower: Floats, upper: Floats) -> Floats:
        """The log-probability of the limits given each bin, or the log-density of an exact value."""
        logs, wide = -0.5 * (lower**2 + LOG_2PI), lower != upper
        if wide.any():
            low, high = np.fmax(lower, self._edges[bins])[wide], np.fmin(upper, self._edges[bins + 1])[wide]
            logs[wide] = interval_moments(low, high)[0]
        return logs - self._log_masses[bins]
