"""One column's law in many rows at once, as the probabilities of the same fixed bins.

A table is far quicker than a profile, since a row's columns share their work and every step is one pass over a
matrix. It does not serve where a law is narrower than the bins, so those rows are marked and asked again.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from densitas.numerics.arrays import Bools, Floats, Ints
from densitas.table.columns import Column, Labels, Number

_BINS = 144  # within the range of the draws
_MOST_SINGLE = 320  # a rounded number with no more values in that range has a bin for each
_HEAP = 0.01  # of the draws. A value with more has a bin to itself; on finer bins, far fewer will do
_HEAPED = 1.3  # times the pairs of equal draws that smooth bins would give
_TAILS = 0.01 * 1.6 ** np.arange(15)  # edges past the draws, in units of their range


@dataclass(frozen=True, eq=False)
class Grid:
    """Bins that cover a column and include their upper `edges`. `nodes` has a valid value in the middle of each.

    It `hides_heaps` if values in one bin differ much in probability, as round amounts do from their neighbours.
    """

    edges: Floats
    nodes: Floats
    is_single: Bools
    hides_heaps: bool = False

    @classmethod
    def of(cls, column: Column, draws: Floats, fineness: int = 1) -> Grid:
        """A bin for each label, or bins that follow some `draws` of a number: `fineness` times as many as usual."""
        if isinstance(column, Labels):
            codes = np.arange(len(column.labels), dtype=float)
            return cls(np.r_[-1, codes], codes, np.ones(len(codes), bool))
        draws, step = np.sort(draws[np.isfinite(draws)]), column.resolution
        draws = draws if len(draws) else np.array([column.centre])
        distinct, counts = np.unique(draws, return_counts=True)
        heaps = np.r_[column.point_masses, distinct[counts > _HEAP * len(draws) / fineness**2 + 2] if step else []]
        tails = _TAILS * max(draws[-1] - draws[0], column.spread)
        cuts = np.r_[
            _cuts_within(column, draws, fineness), draws[0] - tails, draws[-1] + tails, column.before(heaps), heaps
        ]
        cuts = column.floor(cuts) + step / 2
        low, high = column.support
        low = low if step else np.nextafter(low, -np.inf)  # so that a point mass on the bound has a bin
        edges = np.unique(np.r_[low, cuts[(cuts > low + step / 2) & (cuts < high - step / 2)], high])
        ends = np.clip(edges, edges[1] - tails[-1], edges[-2] + tails[-1]) if len(edges) > 2 else edges
        is_single = np.diff(edges) < 1.5 * step if step else column.is_point_mass(edges[1:])
        nodes = column.settle(np.where(is_single & (not step), edges[1:], (ends[:-1] + ends[1:]) / 2))
        is_heaped = cls.of(column, draws).hides_heaps if fineness > 1 else _are_heaped(distinct, counts, edges, step)
        if hides_heaps := is_heaped and not is_single[np.searchsorted(edges[1:-1], distinct)].all():
            firsts = np.searchsorted(draws, edges)  # trees single out a heap, so the middle draw speaks for its bin
            nodes = np.where(np.diff(firsts) > 0, draws[(firsts[:-1] + firsts[1:] - 1) // 2], nodes)
        return cls(edges, nodes, np.asarray(is_single), hides_heaps)

    def mapped(self, rising: Callable[[Floats], Floats]) -> Grid:
        """The same bins on another axis, for a law that reads only their edges."""
        return replace(self, edges=rising(self.edges))

    def index(self, values: Floats) -> Ints:
        return np.searchsorted(self.edges[1:-1], values)


def _cuts_within(column: Number, draws: Floats, fineness: int) -> Floats:
    """Evenly spaced in a blend of rank, normal score and value, so that no bin is heavy and none is very wide."""
    span = draws[-1] - draws[0]
    if span <= fineness * _MOST_SINGLE * column.resolution:
        return draws[0] + column.resolution * np.arange(-1, span / (column.resolution or 1) + 1)
    ranks = (np.arange(len(draws)) + 0.5) / len(draws)
    blend = 0.4 * ranks + 0.3 * ndtri(ranks) / (2 * ndtri(ranks[-1])) + 0.3 * (draws - draws[0]) / span
    return np.interp(np.linspace(blend[0], blend[-1], fineness * _BINS + 1), blend, draws)


def _are_heaped(distinct: Floats, counts: Ints, edges: Floats, step: float) -> bool:
    """Whether draws in the same bin of several values are equal clearly more often than chance would have it."""
    if not step:
        return False
    bins, sizes = np.searchsorted(edges[1:-1], distinct), np.diff(edges) / step
    held = np.bincount(bins, counts, len(sizes)) * (sizes > 1.5)
    pairs, expected = (counts * (counts - 1)) @ (sizes[bins] > 1.5) / 2, (held * (held - 1) / sizes).sum() / 2
    return bool(pairs > _HEAPED * expected + 5 * np.sqrt(expected) + 0.01 * counts.sum())


@dataclass(frozen=True, eq=False)
class Table:
    """A column's law given the rest of each row.

    Attributes
    ----------
    masses
        In proportion to the (row, bin) probabilities. A row that the bins cannot serve has NaN, or only zeros.
    log_scales
        Gives what turns each row's masses into joint probabilities with the rest of the row. Only a stack needs it.
    quantiles
        Maps (rows, shares) to the quantiles of draws, for a law that made some; NaN in a row that has none.
    """

    masses: Floats
    log_scales: Callable[[], Floats]
    quantiles: Callable[[Ints, Floats], Floats] | None = None

    def scaled(self, logs: Callable[[], Floats]) -> Table:
        return replace(self, log_scales=lambda: self.log_scales() + logs())

    def with_rows(self, places: Ints, other: Table) -> Table:
        """With the rows of another table at `places`. It takes over this one's memory."""
        self.masses[places] = other.masses

        def log_scales() -> Floats:
            found = self.log_scales()
            found[places] = other.log_scales()
            return found

        return replace(self, log_scales=log_scales)


type Wanted = Mapping[int, Ints]
"""For each of some columns, the ascending rows in which its law is wanted."""

type Tables = Callable[[int, Grid], Table]
"""Gives the table of a wanted column in its wanted rows. It may be called once for each."""


def blended(tables: Sequence[Table], weights: Floats) -> Table:
    """The table of a weighted average of laws. It takes over their memory."""
    logs = np.array([table.log_scales() for table in tables]) + np.log(weights)[:, None]
    top = logs.max(0)
    for table, shares in zip(tables, np.exp(logs - top), strict=True):
        np.multiply(table.masses, shares[:, None], out=table.masses)
    for table in tables[1:]:
        np.add(tables[0].masses, table.masses, out=tables[0].masses)
    return Table(tables[0].masses, lambda: top)
