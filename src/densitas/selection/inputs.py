"""The models and data that a user hands to `evaluate`, `compare` or `select`, checked once."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy.sparse import issparse
from sklearn.base import clone
from sklearn.utils import _safe_indexing

from densitas.errors import DensitasError, unknown
from densitas.io.frames import Table
from densitas.io.native import in_memory
from densitas.io.rows import without_padding
from densitas.numerics.arrays import Bools, Ints
from densitas.numerics.distinct import codes_by_appearance


def named_models(models: Any, least: int) -> dict[str, Any]:
    """A dict of models as it is, or a list of them under their own descriptions."""
    if isinstance(models, list | tuple):
        pairs = [item if isinstance(item, tuple) else (" ".join(repr(item).split()), item) for item in models]
        names = [name for name, _ in pairs]
        models = {f"{name} #{i + 1}" if names.count(name) > 1 else name: pairs[i][1] for i, name in enumerate(names)}
    if not isinstance(models, Mapping) or len(models) < least:
        raise DensitasError(
            f"Pass at least {least} model{'s' * (least > 1)} by name, as in {{'a': a, 'b': b}}. For one, use evaluate."
        )
    return dict(models)


def seeded(name: str, model: Any, seed: int) -> Any:
    """An unfitted copy in which every `random_state` left open is set, so that results repeat."""
    if isinstance(model, type) or not hasattr(model, "fit"):
        raise DensitasError(f"{name!r} is not an estimator: {model!r}. Pass an instance that has a fit method.")
    copy = clone(model, safe=False)
    settings = settings_of(copy)
    unset = [key for key, value in settings.items() if key.rpartition("__")[2] == "random_state" and value is None]
    return copy.set_params(**dict.fromkeys(unset, seed)) if unset else copy


def settings_of(model: Any) -> dict[str, Any]:
    return model.get_params() if hasattr(model, "get_params") else {}


def indexable(X: Any) -> Any:
    """`X` in a form whose rows can be taken, and as near as may be to what the user's model expects."""
    if issparse(X):
        return X.tocsr()
    if isinstance(X, str | os.PathLike | Mapping | Table):
        table = Table.of(X, verbatim=False)
        return replace(table, frame=without_padding(table.frame) if table.untyped else table.frame).interpreted().frame
    X = in_memory(X)
    if isinstance(X, list | tuple | range):
        try:
            array = np.asarray(X)
        except ValueError:
            return list(X)
        return array if array.dtype.kind in "biuf" else list(X)
    if not hasattr(X, "__len__") or getattr(X, "shape", None) == ():
        raise DensitasError(f"X must be a table (a path, a data frame or an array), not {type(X).__name__}.")
    return X


def row_count(X: Any) -> int:
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def take(X: Any, rows: Ints) -> Any:
    return X[rows] if isinstance(X, np.ndarray) else _safe_indexing(X, rows)


def library_of(X: Any) -> str:
    return "pandas" if nw.dependencies.is_pandas_dataframe(X) or nw.dependencies.is_pandas_series(X) else "polars"


def separate(X: Any, option: str, given: Any) -> tuple[Any, Any]:
    """`X` and a value for each of its rows. A name stands for a column, which then leaves `X`."""
    if given is None:
        return X, None
    if isinstance(given, str):
        frame = nw.from_native(X, eager_only=True, pass_through=True)
        if not isinstance(frame, nw.DataFrame):
            raise DensitasError(f"{option}={given!r} names a column, but X has no names. Pass the values instead.")
        if given not in frame.columns:
            raise unknown(f"column for {option}:", given, frame.columns)
        X, given = frame.drop(given).to_native(), frame[given].to_numpy()
    values = np.asarray(given)
    if not values.ndim or len(values) != row_count(X):
        found = len(values) if values.ndim else 1
        raise DensitasError(f"{option} has {found} values, but X has {row_count(X)} rows. Give one for each row.")
    return X, values[:, 0] if values.shape[1:] == (1,) else values


def check_complete(option: str, values: Any) -> None:
    if values.dtype.kind == "O":
        gaps = np.array([value is None or str(value) in ("<NA>", "NaT") or value != value for value in values.flat])
    else:
        gaps = ~np.isfinite(values) if values.dtype.kind in "fmM" else np.zeros(values.shape, bool)
    if gaps.any():
        row = gaps.reshape(len(values), -1).any(1).argmax() + 1
        raise DensitasError(f"{option} is missing or infinite in row {row}. Fill it in, or drop the row.")


def codes_of(option: str, values: Any) -> Ints:
    if values.ndim > 1:
        raise DensitasError(f"{option} has shape {values.shape}. Give one value for each row.")
    return codes_by_appearance(values)


def group_codes(groups: Any, kept: Bools) -> Ints:
    """Of the rows that are `kept`, from 0."""
    frame = Table.of(groups).frame.fill_nan(None)
    if frame.shape != (len(kept), 1):
        raise DensitasError(f"groups has shape {frame.shape}, but there are {len(kept)} rows. Give one value a row.")
    if len(missing := np.flatnonzero(frame[:, 0].is_null().to_numpy() & kept)):
        raise DensitasError(f"groups is missing in row {missing[0] + 1}. Give every row a group.")
    return codes_by_appearance(frame[:, 0].to_numpy()[kept])
