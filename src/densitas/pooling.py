"""Rubin's rules, which pool one analysis of several completions of a table."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtrit

from densitas.errors import DensitasError, check_level, is_number
from densitas.text_table import text_table


@dataclass(frozen=True, eq=False, repr=False)
class Pooled:
    """Each attribute is a number, or an array with one for each quantity.

    Attributes
    ----------
    mean, se, interval
        The pooled estimate, its standard error, and the two ends of its confidence interval.
    df
        The degrees of freedom of that interval.
    missing_information
        The share of the variance that is due to the missing values. Take at least 100 times as many completions.
    """

    mean: Any
    se: Any
    interval: tuple[Any, Any]
    df: Any
    missing_information: Any
    level: float
    names: tuple[str, ...] = ()

    def __repr__(self) -> str:
        parts = {"mean": self.mean, "se": self.se, f"{100 * self.level:g}% low": self.interval[0]}
        parts |= {"high": self.interval[1], "df": self.df, "missing information": self.missing_information}
        names = {"": list(self.names)} if self.names else {}
        return text_table(names | {name: np.ravel(x).tolist() for name, x in parts.items()}, "{:.4g}".format)


def pool(estimates: Any, standard_errors: Any, level: float = 0.95, df: float | None = None) -> Pooled:
    """Pool the estimates from several completions of a table, by Rubin's rules.

    Parameters
    ----------
    estimates, standard_errors : array-like of shape (completions,) or (completions, quantities)
        What the same analysis gave on each table from `impute_draws`.
    level : float, default 0.95
        The level of the confidence interval.
    df : float, optional
        The residual degrees of freedom of one analysis. On a small table, give it for Barnard and Rubin's correction.

    Returns
    -------
    Pooled
        With `mean`, `se` and `interval`.

    Examples
    --------
    >>> import densitas
    >>> pooled = densitas.pool([1.0, 1.2, 1.4], [0.3, 0.3, 0.3])
    >>> round(pooled.mean, 3), round(pooled.se, 3)
    (1.2, 0.379)
    """
    check_level(level)
    values, errors = _checked(estimates, standard_errors)
    if df is not None and not (is_number(df) and df > 0):
        raise DensitasError(f"df must be a positive number, such as rows minus coefficients, not {df!r}.")
    count = len(values)
    between = (1 + 1 / count) * values.var(0, ddof=1)
    variance = (errors**2).mean(0) + between
    share = between / np.maximum(variance, 1e-300)
    inverse_df = share**2 / (count - 1)
    if df is not None and math.isfinite(df):
        inverse_df = inverse_df + (df + 3) / (df + 1) / df / np.maximum(1 - share, 1e-12)
    freedom = 1 / np.maximum(inverse_df, 1e-12)
    mean, se = values.mean(0), np.sqrt(variance)
    reach = stdtrit(freedom, (1 + level) / 2) * se
    plain = np.asarray if values.ndim > 1 else float
    first = estimates.iloc[0] if hasattr(estimates, "iloc") else next(iter(estimates))
    names = tuple(map(str, first.keys())) if hasattr(first, "keys") else ()
    interval = plain(mean - reach), plain(mean + reach)
    return Pooled(plain(mean), plain(se), interval, plain(freedom), plain(share), level, names)


def _checked(estimates: Any, standard_errors: Any) -> tuple[np.ndarray, np.ndarray]:
    try:
        values, errors = np.asarray(estimates, float), np.asarray(standard_errors, float)
    except (TypeError, ValueError) as error:
        raise DensitasError("estimates and standard_errors must hold numbers, as many for each completion.") from error
    if values.shape != errors.shape or not values.ndim or len(values) < 2:
        raise DensitasError(
            f"estimates has shape {values.shape}, and standard_errors {errors.shape}. "
            "Give both for each of at least 2 completions."
        )
    if (bad := ~(np.isfinite(values) & np.isfinite(errors) & (errors >= 0))).any():
        raise DensitasError(
            f"Completion {np.argwhere(bad)[0][0] + 1} has an estimate that is not finite, or a standard error that is "
            "not 0 or more. Check its analysis."
        )
    return values, errors
