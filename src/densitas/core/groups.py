"""A column's values in a few groups, as a group-by shows them: labels, ranges of a number, or periods of a date."""

import math
from collections.abc import Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from densitas.errors import DensitasError, check_count
from densitas.numerics.arrays import Floats, Ints
from densitas.table.columns import Column, Labels, Number
from densitas.table.rules.values import date_part

_BINS, _FEW_VALUES, _MOST_PERIODS = 5, 12, 16
_OUTER = 0.002  # of the draws at each end, which join the nearest period


class Groups(NamedTuple):
    """Each row's group, and each group's name. A last group, with no name, is for a value that does not apply."""

    codes: Ints
    names: pl.Series

    @classmethod
    def of(cls, column: Column, values: Floats, bins: int | Sequence[Any] | None) -> Groups:
        is_known = ~np.isnan(values)
        codes, names = _grouped(column, values[is_known], bins)
        whole = np.full(len(values), len(names))
        whole[is_known] = codes
        return cls(whole, pl.concat([names, pl.Series([None], dtype=names.dtype)]).alias(column.name))


def _grouped(column: Column, values: Floats, bins: int | Sequence[Any] | None) -> tuple[Ints, pl.Series]:
    if isinstance(column, Labels):
        return values.astype(int), column.decode(np.arange(len(column.labels), dtype=float))
    if not len(values):
        return np.empty(0, int), pl.Series([], dtype=pl.String)
    if bins is not None and not isinstance(bins, Integral):
        if isinstance(bins, str) or not np.iterable(bins) or not len(bins):
            raise DensitasError(f"bins for {column.name!r} must be a number of bins or a list of edges, not {bins!r}.")
        return _ranges(column, values, np.unique([column.code_of(edge) for edge in bins]))
    low, high = np.quantile(values[:50_000], [_OUTER, 1 - _OUTER], method="nearest")
    if bins is None and column.kind == "date" and (found := _periods(column, np.clip(values, low, high))):
        return found
    if bins is None and column.resolution and high - low < _FEW_VALUES * column.resolution:
        distinct, codes = np.unique(values, return_inverse=True)
        return codes, column.decode(distinct)
    check_count("bins", count := _BINS if bins is None else int(bins), least=2)
    return _ranges(column, values, _round_edges(column, values[:50_000], count))


def _round_edges(column: Number, values: Floats, count: int) -> Floats:
    """The roundest numbers near the quantiles. A point mass at either end gets a range to itself."""
    rest = values[~column.is_point_mass(values)]
    rest, edges = rest if len(rest) > count else values, []
    for level in np.arange(1, count) / count:
        low, middle, high = np.quantile(rest, [level - 0.25 / count, level, level + 0.25 / count])
        power = 10.0 ** math.ceil(math.log10(max(abs(low), abs(high), 1e-300)))
        steps = [power * 0.1**k * half for k in range(12) for half in (1, 0.5)] * (column.kind != "date")
        rounded = (float(f"{round(middle / step) * step:.12g}") for step in steps)
        edges.append(next((edge for edge in rounded if low <= edge <= high), middle))
    edges += [mass for mass in column.point_masses if mass == values.max()]
    edges += [mass + column.resolution for mass in column.point_masses if mass == values.min() and column.resolution]
    found = np.unique(column.nearest(np.array(edges)))
    return np.asarray(found[found > values.min()] if (found > values.min()).any() else found)


def _ranges(column: Number, values: Floats, edges: Floats) -> tuple[Ints, pl.Series]:
    """Each includes its lower edge."""
    spelt, names = [column.spell(edge) for edge in edges], []
    for place, last in enumerate(column.floor(edges[1:] - column.resolution / 2).tolist()):
        end = column.spell(last) if column.resolution >= 1 else f"under {spelt[place + 1]}"
        names.append(spelt[place] if end == spelt[place] else f"{spelt[place]} to {end}")
    names = [f"under {spelt[0]}", *names, f"{spelt[-1]} and over"]
    return np.searchsorted(edges, values, side="right"), pl.Series(names)


def _periods(column: Number, days: Floats) -> tuple[Ints, pl.Series] | None:
    """The finest of months, quarters and years that gives a few."""
    years, months = (date_part(column, days, part).astype(int) for part in ("year", "month"))
    for length, pattern in ((1, "{}-{:02}"), (3, "{} Q{}"), (12, "{}")):
        periods, codes = np.unique(100 * years + (months - 1) // length + 1, return_inverse=True)
        if len(periods) <= _MOST_PERIODS:
            return (codes, pl.Series([pattern.format(*divmod(x, 100)) for x in periods])) if len(periods) > 2 else None
    return None
