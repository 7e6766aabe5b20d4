"""Array types, and the few log-space and sampling helpers that NumPy lacks."""

import os
import pickle
from hashlib import blake2b
from typing import Any

import numpy as np
from numpy.typing import NDArray

from densitas.errors import DensitasError
from densitas.numerics.threads import chunks, parallel_map

type Floats = NDArray[np.float64]
type AnyFloats = NDArray[np.floating[Any]]  # of either precision
type Ints = NDArray[np.integer[Any]]
type Bools = NDArray[np.bool_]
type Seed = int | np.random.Generator | np.random.RandomState | None

_COPIED_CELLS = 65_536
_inherited: list[bytes] = []


def _global_state() -> bytes:
    return pickle.dumps(np.random.get_state(legacy=False))  # noqa: NPY002


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _inherited.append(_global_state()))


def generator(seed: Seed) -> np.random.Generator:
    """None follows `np.random.seed`, as in scikit-learn. Forked workers inherit one state, so there it must be set."""
    if seed is None and not (_inherited and _global_state() in _inherited):
        return np.random.default_rng(np.random.randint(2**31, size=4))  # noqa: NPY002
    if isinstance(seed, np.random.RandomState):
        seed = int(seed.randint(2**31))
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError) as error:
        raise DensitasError(f"random_state must be a whole number of at least 0, or None, not {seed!r}.") from error


def quiet_log(x: Floats | float) -> Floats:
    """The logarithm, where log(0) = -inf is an answer and no cause for a warning."""
    with np.errstate(divide="ignore"):
        return np.log(x)


def log_sum(logs: Floats, axis: int = 0) -> Floats:
    """log(sum(exp(logs))), at a fraction of the fixed cost of SciPy's logsumexp."""
    top = logs.max(axis, keepdims=True)
    top = np.where(np.isfinite(top), top, 0.0)
    return quiet_log(np.exp(logs - top).sum(axis)) + top.squeeze(axis)


def pick(log_weights: Floats, rng: np.random.Generator) -> Ints:
    """For each column of `log_weights`, a row drawn in proportion to its weight."""
    cumulative = np.exp(log_weights - log_weights.max(0)).cumsum(0)
    return (cumulative <= rng.random(cumulative.shape[1]) * cumulative[-1]).sum(0)


def sums_by(codes: Ints, weights: Floats) -> Floats:
    """The total weight of each code."""
    return np.asarray(np.bincount(codes, weights), float)


def column_major(matrix: NDArray[Any]) -> NDArray[Any]:
    """A copy in Fortran order. Transposing a few rows at a time stays in the cache."""
    if matrix.size <= _COPIED_CELLS:
        return np.array(matrix, order="F")
    copy = np.empty_like(matrix, order="F")

    def fill(rows: slice) -> None:
        copy[rows] = matrix[rows]

    parallel_map(fill, chunks(len(matrix), max(_COPIED_CELLS // matrix.shape[1], 64)))
    return copy


def aligned(values: Floats) -> Floats:
    """A copy that starts on a cache line, so that no vector load straddles two."""
    room = np.empty(values.size + 8)
    copy = room[-room.ctypes.data % 64 // 8 :][: values.size].reshape(values.shape)
    copy[...] = values
    return copy


def digest(rows: Ints) -> bytes:
    """A short key that is equal for equal lists of rows."""
    return blake2b(np.ascontiguousarray(rows, np.int64).data, digest_size=16).digest()


def some_rows(rows: int, most: int) -> Ints:
    """At most `most` positions in ascending order, the same at every call. A stride would fall in step with a table."""
    if rows <= most:
        return np.arange(rows)
    return np.sort(np.random.default_rng(0).choice(rows, most, replace=False, shuffle=False))


def inner_points(lower: Floats, upper: Floats) -> Floats:
    """A finite point between each pair of limits."""
    return (np.fmax(lower, np.fmin(upper, 0) - 1) + np.fmin(upper, np.fmax(lower, 0) + 1)) / 2
