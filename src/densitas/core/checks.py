"""What a loaded model must satisfy. Compiled kernels check no bounds, so a file's shapes and indices cannot be trusted.

A check that fails raises. `sizes` gives each column's number of labels, and 0 for a number.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from functools import cache
from types import UnionType
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, Union, get_args, get_origin

import numpy as np

from densitas.core.distribution import Bound, Distribution
from densitas.table.columns import Labels, Number
from densitas.table.schema import Schema

if TYPE_CHECKING:
    from densitas.core.point_masses import PointMasses
    from densitas.core.product import Product
    from densitas.core.stack import Stack
    from densitas.core.views import Conditioned
    from densitas.core.warp import Warped
    from densitas.families.modified import SoftEdges
    from densitas.models.histogram.law import Bins
    from densitas.models.kde.correlated import CorrelatedKernels
    from densitas.models.kde.law import KernelMixture
    from densitas.models.mixture.law import GaussianMixture
    from densitas.models.tree.binned import Binned
    from densitas.models.tree.law import HiddenTree

Sizes: TypeAlias = tuple[int, ...]


def check(value: Any) -> None:
    """One object of a model file, whose parts have been checked already."""
    for entry in fields(value):
        _require(_has_type(getattr(value, entry.name), entry.type), f"the type of {entry.name}")
    if isinstance(value, Bound):
        check_law(value.law, _sizes(value.schema))
    elif hasattr(value, "default_columns"):  # a family
        own = _sizes(Schema(value.default_columns()))
        _require(len(own) == len(value.schema), "a family's columns")
        _require(all(a == b or not a or not b for a, b in zip(own, _sizes(value.schema), strict=True)), "its labels")
    elif isinstance(value, Schema):
        _require(0 < len(value) == len(set(value.names)), "the columns' names")
        for relation in value.relations:
            _require(all(isinstance(value[name], Number) for name in relation.names), "a relation's columns")
            _require(1 < len(set(relation.names)) == len(relation.names) == len(relation.slopes), "a relation")
            _require(np.isfinite([*relation.slopes, relation.total]).all() and all(relation.slopes), "its slopes")
    elif isinstance(value, Labels):
        _require(0 < len(value.labels) == len(set(value.labels)), "the labels")
        _require(len({isinstance(label, str) for label in value.labels}) == 1, "the labels' type")
        _require(0 <= value.reserve < 1 and 0 <= value.new_label < 1, "the reserve")
    elif isinstance(value, Number):
        facts = value.resolution, value.origin, value.centre, value.spread, *value.point_masses
        _require(all(map(math.isfinite, facts)) and value.resolution >= 0 and value.spread >= 0, "a column's grid")
        _require(value.lower <= value.upper and 0 <= value.reserve < 1, "a column's bounds")


def _require(holds: Any, what: str) -> None:
    if not holds:
        raise ValueError(what)


@cache
def _parsed(hint: Any) -> tuple[Any, tuple[Any, ...]]:
    return get_origin(hint) or hint, get_args(hint)


def _has_type(value: Any, hint: Any) -> bool:
    base, parts = _parsed(hint)
    if base in (Union, UnionType):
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
        return len(each) == len(value) and all(map(_has_type, value, each))  # type: ignore[arg-type,call-overload]
    return True


def _sizes(schema: Schema) -> Sizes:
    return tuple(len(column.labels) if isinstance(column, Labels) else 0 for column in schema)


def _floats(array: np.ndarray, shape: Sequence[int], least: float = -math.inf, finite: bool = True) -> None:
    _require(array.dtype == np.float64 and array.shape == tuple(shape), "an array's shape")
    _require(np.isfinite(array).all() or not finite, "an array's values")
    _require(not (array < least).any(), "an array's signs")


def _shares(array: np.ndarray, *shape: int) -> None:
    _floats(array, shape, least=0)
    _require(array.size and (array.sum(-1) > 0).all(), "some probabilities")


def _rising(array: np.ndarray, finite: bool = True) -> None:
    _floats(array, [array.size], finite=finite)
    _require(array.size >= 2 and (array[1:] >= array[:-1]).all(), "an order")


def _indices(array: np.ndarray, shape: Sequence[int], ends: Any) -> None:
    _require(array.dtype.kind == "i" and array.shape == tuple(shape), "an array's shape")
    _require(((array >= 0) & (array < ends)).all(), "an index")


def _cover(columns: Sequence[int], sizes: Sizes) -> None:
    _require(sorted(columns) == list(range(len(sizes))), "the columns of a law")


def _numbers(places: Sequence[int], sizes: Sizes) -> None:
    _require(len(set(places)) == len(places) and all(j >= 0 and not sizes[j] for j in places), "a number's place")


def _bounds(bounds: np.ndarray, sizes: Sizes) -> None:
    _floats(bounds, [len(sizes), 2], finite=False)
    _require((bounds[:, 0] <= bounds[:, 1]).all(), "some bounds")


def check_law(law: Any, sizes: Sizes) -> None:
    if isinstance(law, Distribution):
        _require(_sizes(law.schema) == sizes, "the columns of a law")
    else:
        _LAWS[type(law).__name__](law, sizes)


def _soft_edges(law: "SoftEdges", sizes: Sizes) -> None:
    _require(0 <= law.width < math.inf, "a width")
    check_law(law.inner, sizes)


def _mixture(law: "GaussianMixture", sizes: Sizes) -> None:
    _cover(law.numbers + law.labels, sizes)
    _numbers(law.numbers, sizes)
    count, blocks, size = law.means.shape
    _require(blocks * size == len(law.numbers), "a mixture's blocks")
    _shares(law.weights, count)
    _floats(law.means, [count, blocks, size])
    _floats(law.covariances, [count, blocks, size, size])
    _require((np.diagonal(law.covariances, axis1=2, axis2=3) > 0).all(), "a variance")
    for j, table in zip(law.labels, law.tables, strict=True):
        _shares(table, count, sizes[j])


def _tree(law: "HiddenTree", sizes: Sizes) -> None:
    _cover(law.columns, sizes)
    nodes, states = len(sizes), law.transitions.shape[1]
    _indices(law.parents, [nodes], np.maximum(np.arange(nodes), 1))
    _shares(law.transitions, nodes, states, states)
    for j, table in zip(law.columns, law.tables, strict=True):
        _shares(table, states, sizes[j])


def _kernels(law: "KernelMixture", sizes: Sizes) -> None:
    from densitas.models.kde.shapes import SHAPES

    count = len(law.weights)
    _shares(law.weights, count)
    _floats(law.centres, [count, len(sizes)], finite=False)
    _floats(law.bandwidths, [len(sizes)], least=0)
    _bounds(law.bounds, sizes)
    _require(law.kernel in SHAPES and 0 <= law.tolerance < math.inf, "a kernel")
    _require(all(j >= 0 and sizes[j] for j in law.ordinals), "an ordinal's place")
    if law.scales is not None:
        _floats(law.scales, [count], least=1)
    for size, shares, values, bandwidth in zip(sizes, law.shares, law.centres.T, law.bandwidths, strict=True):
        _floats(shares, [size], least=0)
        known = values[~np.isnan(values)]
        _require(np.isin(known, np.arange(size)).all() if size else bandwidth and np.isfinite(known).all(), "a centre")


def _correlated_kernels(law: "CorrelatedKernels", sizes: Sizes) -> None:
    check_law(law.product, sizes)
    _floats(law.covariance, [sizes.count(0)] * 2)
    np.linalg.cholesky(law.covariance)


def _bins(law: "Bins", sizes: Sizes) -> None:
    _bounds(law.bounds, sizes)
    _shares(law.weights, len(law.weights))
    for size, edges, fills in zip(sizes, law.edges, law.fills, strict=True):
        _floats(edges, [0]) if size else _rising(edges)
        _floats(fills, [2, size or len(edges) + 1], least=0)
    _indices(law.cells, [len(law.weights), len(sizes)], [fills.shape[1] + 2 for fills in law.fills])


def _binned(law: "Binned", sizes: Sizes) -> None:
    _numbers(law.places, sizes)
    bins = {}
    for j, edges in zip(law.places, law.edges, strict=True):
        _rising(edges, finite=False)
        _require((edges[0], edges[-1]) == (-math.inf, math.inf), "the outer edges")
        bins[j] = len(edges) - 1
    check_law(law.inner, tuple(bins.get(j, size) for j, size in enumerate(sizes)))


def _warped(law: "Warped", sizes: Sizes) -> None:
    _numbers(law.places, sizes)
    for _, warp in zip(law.places, law.warps, strict=True):
        _rising(warp.knots)
        _rising(warp.heights)
        _require(len(warp.knots) == len(warp.heights), "a warp")
    check_law(law.inner, sizes)


def _point_masses(law: "PointMasses", sizes: Sizes) -> None:
    _numbers(law.places, sizes)
    _require(len(law.places) == len(law.columns), "the point masses")
    check_law(law.inner, (*sizes, *(len(column.point_masses) + 1 for column in law.columns)))


def _product(law: "Product", sizes: Sizes) -> None:
    _cover([j for columns in law.columns for j in columns], sizes)
    for factor, columns in zip(law.factors, law.columns, strict=True):
        check_law(factor, tuple(sizes[j] for j in columns))


def _stack(law: "Stack", sizes: Sizes) -> None:
    _shares(law.weights, len(law.members))
    for member in law.members:
        check_law(member, sizes)


def _conditioned(law: "Conditioned", sizes: Sizes) -> None:
    boxes, shape = law.boxes, (len(law.boxes.lower), len(sizes))
    _floats(boxes.lower, shape, finite=False)
    _floats(boxes.upper, shape, finite=False)
    _require(boxes.spans is None or boxes.spans.shape == shape, "a condition")
    _require(all(j >= 0 and mask.shape == (shape[0], sizes[j]) for j, mask in boxes.masks.items()), "a set of labels")
    _require(all(0 <= j < len(sizes) for j in law.fixed), "a fixed column")
    for j in np.flatnonzero(sizes):
        codes = np.r_[boxes.lower[:, j], boxes.upper[:, j], law.fixed.get(int(j), 0)]
        _require(np.isin(codes[~np.isnan(codes)], np.arange(sizes[j])).all(), "a label's code")
    check_law(law.joint, sizes)


# By name, so that opening a model imports only the laws that it holds.
_LAWS: dict[str, Callable[[Any, Sizes], None]] = {
    "SoftEdges": _soft_edges,
    "GaussianMixture": _mixture,
    "HiddenTree": _tree,
    "KernelMixture": _kernels,
    "CorrelatedKernels": _correlated_kernels,
    "Bins": _bins,
    "Binned": _binned,
    "Warped": _warped,
    "PointMasses": _point_masses,
    "Product": _product,
    "Stack": _stack,
    "Conditioned": _conditioned,
}
