"""Events as users write them ({"age": (60, None), "pain": ["mild", "strong"]}), turned into evidence."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from densitas.errors import DensitasError
from densitas.numerics.arrays import Bools
from densitas.table.columns import ON_GRID, Column, Labels, Number
from densitas.table.evidence import Evidence
from densitas.table.schema import Schema

type Event = Mapping[Any, Any]


@dataclass(frozen=True)
class Interval:
    """A range whose ends may be excluded. In an event, the tuple (low, high) is short for a closed one."""

    low: Any = None
    high: Any = None
    includes_low: bool = True
    includes_high: bool = True


@dataclass(frozen=True)
class Not:
    """Everything but the given value, interval or set."""

    part: Any


@dataclass(frozen=True)
class Both:
    """Two conditions on one column."""

    first: Any
    second: Any


class _Piece(NamedTuple):
    lower: float
    upper: float
    is_span: bool


def boxes_of(schema: Schema, event: Event, as_condition: bool = False) -> Evidence:
    """The event as disjoint boxes, one to a row: none if it cannot happen.

    A single value that has no probability (unrounded, or off the grid) can still be a condition.
    """
    choices, masks = [[_Piece(math.nan, math.nan, False)] for _ in schema], {}
    for name, wanted in event.items():
        j = schema.index(name)
        column = schema.columns[j]
        if isinstance(column, Number):
            choices[j] = _pieces(column, wanted, as_condition)
        elif (mask := _mask(column, wanted)).sum() > 1:
            masks[j] = mask
        else:
            choices[j] = [_Piece(code, code, False) for code in np.flatnonzero(mask).tolist()]
    lower, upper, spans = (
        np.array(list(itertools.product(*choices)), float).reshape(-1, len(schema), 3).transpose(2, 0, 1)
    )
    return Evidence(lower, upper, spans > 0, {j: np.tile(mask, (len(lower), 1)) for j, mask in masks.items()})


def on_indicators(schema: Schema, event: Event, incomplete: Sequence[int]) -> tuple[Event, list[int]]:
    """The event with "missing" (None) and "not missing" put to the indicators of the `incomplete` columns.

    Also returns the columns of which it asks a value.
    """
    if not isinstance(event, Mapping):
        raise DensitasError(f"An event is a dict such as {{'age': (60, None), 'sex': 'F'}}, or a text, not {event!r}.")
    found: dict[str, Any] = {}
    valued = []
    for name, given in event.items():
        j = schema.index(name)
        for wanted in _conjuncts(given):
            key, is_missing = schema.names[j], wanted is None
            if not (is_missing or (isinstance(wanted, Not) and wanted.part is None)):
                valued.append(j)
            elif j in incomplete:
                key, wanted = schema.indicator_name(j), is_missing
            elif is_missing:
                wanted = []  # no training row lacked it
            else:
                continue
            found[key] = Both(found[key], wanted) if key in found else wanted
    return found, valued


def _conjuncts(wanted: Any) -> list[Any]:
    return [*_conjuncts(wanted.first), *_conjuncts(wanted.second)] if isinstance(wanted, Both) else [wanted]


def fixed_values(schema: Schema, event: Event) -> dict[int, float]:
    """The code of each column that the event holds to one value."""
    fixed = {}
    for name, wanted in event.items():
        for member in (_normalised(schema[name], member) for member in _conjuncts(wanted)):
            if isinstance(member, list) and len(member) == 1:
                fixed[schema.index(name)] = schema[name].code_of(member[0])
    return fixed


def _normalised(column: Column, wanted: Any) -> Interval | Not | Both | list[Any]:
    if isinstance(wanted, tuple):
        if len(wanted) != 2:
            raise DensitasError(
                f"An interval on {column.name!r} is (low, high), not {wanted!r}. For a set, use a list."
            )
        return [wanted[0]] if wanted[0] is not None and wanted[0] == wanted[1] else Interval(*wanted)
    if isinstance(wanted, Interval | Not | Both):
        return wanted
    return list(wanted) if isinstance(wanted, list | set | frozenset | range) or np.ndim(wanted) else [wanted]


def _ends(column: Column, interval: Interval, place: Any) -> tuple[float, float]:
    low = -math.inf if interval.low is None else place(interval.low)
    high = math.inf if interval.high is None else place(interval.high)
    if low > high:
        raise DensitasError(
            f"The interval on {column.name!r} runs from {interval.low!r} down to {interval.high!r}. Swap its ends."
        )
    return low, high


def _mask(column: Labels, wanted: Any) -> Bools:
    wanted = _normalised(column, wanted)
    if isinstance(wanted, Not):
        return ~_mask(column, wanted.part)
    if isinstance(wanted, Both):
        return _mask(column, wanted.first) & _mask(column, wanted.second)
    codes = np.arange(len(column.labels))
    if isinstance(wanted, list):
        return np.isin(codes, [column.code_of(label) for label in wanted])
    if column.is_numeric:
        places, (low, high) = np.array(column.labels, float), _ends(column, wanted, Number(column.name).code_of)
    elif column.kind == "ordinal":
        places, (low, high) = codes.astype(float), _ends(column, wanted, column.code_of)
    else:
        raise DensitasError(f"The labels of {column.name!r} have no order, so it takes a label or a list, not a range.")
    return (places >= low if wanted.includes_low else places > low) & (
        places <= high if wanted.includes_high else places < high
    )


def _pieces(column: Number, wanted: Any, as_condition: bool) -> list[_Piece]:
    wanted = _normalised(column, wanted)
    if isinstance(wanted, Both):
        pairs = itertools.product(
            _pieces(column, wanted.first, as_condition), _pieces(column, wanted.second, as_condition)
        )
        met = [_Piece(max(a.lower, b.lower), min(a.upper, b.upper), a.is_span and b.is_span) for a, b in pairs]
        return [piece for piece in met if _can_happen(column, piece, as_condition)]
    if isinstance(wanted, Not):
        pieces, start = [], -math.inf
        for piece in _pieces(column, wanted.part, False):
            pieces.append(_Piece(start, _beside(column, piece.lower, -math.inf), True))
            start = _beside(column, piece.upper, math.inf)
        pieces.append(_Piece(start, math.inf, True))
    elif isinstance(wanted, Interval):
        pieces = [_span(column, wanted)]
    else:
        values = np.unique([column.code_of(value) for value in wanted])
        values = values[as_condition | column.is_point_mass(values) | (column.nearest(values) == values)]
        half = column.resolution / 2
        pieces = [_Piece(value - half, value + half, False) for value in values[~column.is_surprise(values)].tolist()]
    return [piece for piece in pieces if _can_happen(column, piece, as_condition)]


def _beside(column: Number, edge: float, direction: float) -> float:
    """The edge of the neighbouring piece. Cells meet where there is no mass, but an exact value is left out."""
    return edge if column.resolution or math.isinf(edge) else math.nextafter(edge, direction)


def _span(column: Number, interval: Interval) -> _Piece:
    low, high = _ends(column, interval, column.code_of)
    if not column.resolution:
        low = low if interval.includes_low else _beside(column, low, math.inf)
        return _Piece(low, high if interval.includes_high else _beside(column, high, -math.inf), low < high)
    first = np.ceil((low - column.origin) / column.resolution + (-ON_GRID if interval.includes_low else ON_GRID))
    last = np.floor((high - column.origin) / column.resolution + (ON_GRID if interval.includes_high else -ON_GRID))
    return _Piece(
        column.origin + column.resolution * (first - 0.5),
        column.origin + column.resolution * (last + 0.5),
        first < last,
    )


def _can_happen(column: Number, piece: _Piece, as_condition: bool) -> bool:
    lower, upper = max(piece.lower, column.support[0]), min(piece.upper, column.support[1])
    if column.resolution:
        return lower < upper and upper - lower > ON_GRID * column.resolution
    return lower < upper or (lower == upper and (lower in column.point_masses or (as_condition and not piece.is_span)))
