"""What a loaded model must satisfy. Compiled kernels check no bounds, so a file's shapes and indices cannot be trusted.

A check that fails raises. `sizes` gives each column's number of labels, and 0 for a number.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import fields
from functools import cache
from typing import Any, Literal, TypeAliasType, Union, get_args, get_origin

import numpy as np

from densitas.table.columns import Labels, Number
from densitas.table.rules.validity import fault_of
from densitas.table.schema import Schema

type Sizes = tuple[int, ...]


def check(value: Any) -> None:
    """One object of a model file, whose parts have been checked already."""
    for entry in fields(value):
        require(_has_type(getattr(value, entry.name), entry.type), f"the type of {entry.name}")
    if hasattr(value, "law"):  # a law with its schema
        value.law.validate(sizes_of(value.schema))
        if baseline := getattr(value, "baseline", None):
            baseline.validate(value.schema)
    elif hasattr(value, "default_columns"):  # a family
        own = sizes_of(Schema(value.default_columns()))
        require(len(own) == len(value.schema), "a family's columns")
        require(all(a == b or not a or not b for a, b in zip(own, sizes_of(value.schema), strict=True)), "its labels")
    elif isinstance(value, Schema):
        require(0 < len(value) == len(set(value.names)), "the columns' names")
        require(not (fault := fault_of(value, value.rules)), fault)
        require(not value.layout or {own.name for own in value.layout} >= {*value.names}, "the table's columns")
    elif isinstance(value, Labels):
        require(0 < len(value.labels) == len(set(value.labels)), "the labels")
        require(len({isinstance(label, str) for label in value.labels}) == 1, "the labels' type")
        require(0 <= value.reserve < 1 and 0 <= value.new_label < 1 and value.pooled >= 0, "the reserve")
    elif isinstance(value, Number):
        facts = value.resolution, value.origin, value.centre, value.spread, *value.point_masses
        require(all(map(math.isfinite, facts)) and value.resolution >= 0 and value.spread >= 0, "a column's grid")
        require(value.lower <= value.upper and 0 <= value.reserve < 1, "a column's bounds")


def require(holds: Any, what: str) -> None:
    if not holds:
        raise ValueError(what)


@cache
def _parsed(hint: Any) -> tuple[Any, tuple[Any, ...]]:
    if isinstance(hint, TypeAliasType):
        return _parsed(hint.__value__)
    if isinstance(alias := get_origin(hint), TypeAliasType):  # one with parameters, as NumPy's `NDArray` is
        return _parsed(alias.__value__)
    return get_origin(hint) or hint, get_args(hint)


def _has_type(value: Any, hint: Any) -> bool:
    base, parts = _parsed(hint)
    if base is Union:
        return any(_has_type(value, part) for part in parts)
    if base is Literal:
        return isinstance(value, str) and value in parts
    if base is Any or not isinstance(base, type):
        return True
    if base is float:
        return isinstance(value, int | float)
    if not isinstance(value, base):
        return False
    if isinstance(value, Mapping):
        return all(_has_type(key, parts[0]) and _has_type(item, parts[1]) for key, item in value.items())
    if base in (tuple, list) and parts:
        each = [parts[0]] * len(value) if base is list or parts[-1] is ... else parts  # type: ignore[arg-type]
        return len(each) == len(value) and all(map(_has_type, value, each, strict=True))  # type: ignore[arg-type,call-overload]
    return True


def sizes_of(schema: Schema) -> Sizes:
    return tuple(len(column.labels) if isinstance(column, Labels) else 0 for column in schema)


def check_floats(array: np.ndarray, shape: Sequence[int], least: float = -math.inf, finite: bool = True) -> None:
    require(array.dtype == np.float64 and array.shape == tuple(shape), "an array's shape")
    require(np.isfinite(array).all() or not finite, "an array's values")
    require(not (array < least).any(), "an array's signs")


def check_probabilities(array: np.ndarray, *shape: int) -> None:
    check_floats(array, shape, least=0)
    require(array.size and (array.sum(-1) > 0).all(), "some probabilities")


def check_rising(array: np.ndarray, finite: bool = True) -> None:
    check_floats(array, [array.size], finite=finite)
    require(array.size >= 2 and (array[1:] >= array[:-1]).all(), "an order")


def check_indices(array: np.ndarray, shape: Sequence[int], ends: Any) -> None:
    require(array.dtype.kind == "i" and array.shape == tuple(shape), "an array's shape")
    require(((array >= 0) & (array < ends)).all(), "an index")


def check_cover(columns: Sequence[int], sizes: Sizes) -> None:
    require(sorted(columns) == list(range(len(sizes))), "the columns of a law")


def check_numbers(places: Sequence[int], sizes: Sizes) -> None:
    require(len(set(places)) == len(places) and all(j >= 0 and not sizes[j] for j in places), "a number's place")


def check_bounds(bounds: np.ndarray, sizes: Sizes) -> None:
    check_floats(bounds, [len(sizes), 2], finite=False)
    require((bounds[:, 0] <= bounds[:, 1]).all(), "some bounds")
