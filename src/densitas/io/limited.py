"""Numbers that are written as limits, such as a laboratory's "<0.5"."""

import numpy as np
import polars as pl

from densitas.numerics.arrays import Floats

_SIGN = r"^\s*[<>≤≥]=?\s*([-+.,]?[0-9])"


def has_limits(text: pl.Series) -> bool:
    return text.dtype == pl.String and bool(text.str.contains(_SIGN).any())


def without_signs(text: pl.Series) -> pl.Series:
    return text.str.replace(_SIGN, "${1}")


def sides(text: pl.Series) -> Floats:
    """-1 where the true value is below the number, 1 where it is above, and otherwise 0."""
    is_limit, is_below = (text.str.contains(x).fill_null(False).to_numpy() for x in (_SIGN, r"^\s*[<≤]"))
    return np.where(is_limit, np.where(is_below, -1.0, 1.0), 0.0)
