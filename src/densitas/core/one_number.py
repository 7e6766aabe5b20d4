"""The queries that only a distribution of one column answers."""

from abc import abstractmethod
from typing import Any

import numpy as np
import polars as pl

from densitas.core.conditionals import Given, LabelGiven, NumberGiven, given_rest
from densitas.core.law import Law
from densitas.core.spread import means_and_sds
from densitas.errors import DensitasError, check_level
from densitas.numerics.arrays import Floats
from densitas.table.columns import Column, Number
from densitas.table.evidence import Evidence
from densitas.table.schema import Schema

_FAR_TAIL = 1e-3


class OneNumberQueries(Law):
    """Each takes a scalar or an array, and gives back the same. Dates and ordered labels count as numbers."""

    @property
    def schema(self) -> Schema:
        raise NotImplementedError

    @abstractmethod
    def logpdf(self, rows: Any) -> Floats: ...

    def pdf(self, x: Any) -> Any:
        """The density: probability over width for a rounded value, and probability for a point mass or a label.

        Parameters
        ----------
        x : value or array
            Or rows, if there are several columns.

        Returns
        -------
        float or ndarray
            With the shape of `x`.

        Examples
        --------
        >>> import densitas
        >>> pressure = densitas.fit(densitas.example(), random_state=0).marginal("pressure")
        >>> pressure.pdf(130) > pressure.pdf(200)
        True
        """
        if len(self.schema) > 1 or np.ndim(x) > 1 or isinstance(x, dict):
            return np.exp(self.logpdf(x))
        return _shaped(np.exp(self.logpdf({self.schema.names[0]: np.ravel(x)})), x)

    def cdf(self, x: Any) -> Any:
        """P(X <= x), for a distribution of one column.

        Parameters
        ----------
        x : value or array

        Returns
        -------
        float or ndarray
            With the shape of `x`.

        Examples
        --------
        >>> import densitas
        >>> pressure = densitas.fit(densitas.example(), random_state=0).marginal("pressure")
        >>> 0.3 < pressure.cdf(130) < 0.7
        True
        """
        return self._tail(x, above=False)

    def sf(self, x: Any) -> Any:
        """P(X > x) for a distribution of one column, to full relative precision in the tail.

        Parameters
        ----------
        x : value or array

        Returns
        -------
        float or ndarray
            With the shape of `x`.

        Examples
        --------
        >>> import densitas
        >>> pressure = densitas.fit(densitas.example(), random_state=0).marginal("pressure")
        >>> pressure.sf(200) < 0.01
        True
        """
        return self._tail(x, above=True)

    def quantile(self, q: Any) -> Any:
        """The least value whose `cdf` reaches `q`.

        Parameters
        ----------
        q : float or array
            From 0 to 1.

        Returns
        -------
        value or ndarray

        Examples
        --------
        >>> import densitas
        >>> pressure = densitas.fit(densitas.example(), random_state=0).marginal("pressure")
        >>> 120 < pressure.quantile(0.5) < 140
        True
        """
        given, shares = self._alone("quantile"), np.ravel(np.asarray(q, float))
        if not ((shares >= 0) & (shares <= 1)).all():
            raise DensitasError(f"A quantile's share must be from 0 to 1, not {q!r}. For 95%, write 0.95.")
        codes = given.quantile(np.zeros(len(shares), int), shares)
        if isinstance(given.column, Number) and not given.column.is_temporal:
            return _shaped(codes, q)
        values = given.column.decode(np.where(np.isinf(codes), np.nan, codes))
        return values.to_numpy().reshape(np.shape(q)) if np.ndim(q) else values[0]

    def interval(self, level: float = 0.95) -> tuple[Any, Any]:
        """The central range of one column.

        Parameters
        ----------
        level : float, default 0.95
            The least probability that it holds.

        Returns
        -------
        low, high

        Examples
        --------
        >>> import densitas
        >>> pressure = densitas.fit(densitas.example(), random_state=0).marginal("pressure")
        >>> pressure.interval(0.9)[1] > 140
        True
        """
        check_level(level)
        return self.quantile((1 - level) / 2), self.quantile((1 + level) / 2)

    @np.errstate(divide="ignore", invalid="ignore")
    def hazard(self, x: Any) -> Any:
        """The rate of events at `x` among those that have lasted until then.

        Parameters
        ----------
        x : value or array

        Returns
        -------
        float or ndarray
            With the shape of `x`.

        Examples
        --------
        >>> import densitas
        >>> pressure = densitas.fit(densitas.example(), random_state=0).marginal("pressure")
        >>> pressure.hazard(150) > pressure.hazard(110)
        True
        """
        column = self._alone("hazard").column
        density, step = self.pdf(x), getattr(column, "resolution", 1.0)
        return _shaped(np.ravel(density / np.asarray(self.sf(x) + step * density)), x)

    def limited_mean(self, limit: Any) -> Any:
        """The limited expected value, E[min(X, limit)]: the mean payment under a policy limit.

        Parameters
        ----------
        limit : number or array

        Returns
        -------
        float or ndarray

        Examples
        --------
        >>> import densitas
        >>> pressure = densitas.fit(densitas.example(), random_state=0).marginal("pressure")
        >>> pressure.limited_mean(130) < pressure.mean()
        True
        """
        if not isinstance(column := self._alone("limited_mean").column, Number) or column.is_temporal:
            raise DensitasError(f"limited_mean needs a plain number, which {column.name!r} is not. Use quantile.")
        limits = np.ravel(np.asarray(limit, float))
        below, above = self.cdf(limits), self.sf(limits)
        means = [self._mean_up_to(x) if share else 0.0 for x, share in zip(limits.tolist(), below, strict=True)]
        return _shaped(below * means + above * np.where(above > 0, limits, 0), limit)

    @abstractmethod
    def _mean_up_to(self, limit: float) -> float:
        """E[X | X <= limit]."""

    def mean(self) -> Any:
        """The mean of one column.

        Returns
        -------
        float, or a date or a duration

        Examples
        --------
        >>> import densitas
        >>> pressure = densitas.fit(densitas.example(), random_state=0).marginal("pressure")
        >>> 120 < pressure.mean() < 140
        True
        """
        mean, column = self._moments("mean")[0], self.schema.columns[0]
        return column.decode(np.array([mean]))[0] if isinstance(column, Number) and column.is_temporal else mean

    def std(self) -> float:
        """The standard deviation of one column; in days for dates, and in seconds for durations and times.

        Returns
        -------
        float

        Examples
        --------
        >>> import densitas
        >>> pressure = densitas.fit(densitas.example(), random_state=0).marginal("pressure")
        >>> 10 < pressure.std() < 25
        True
        """
        return self._moments("std")[1]

    def _alone(self, query: str) -> Given:
        if len(self.schema) > 1:
            raise DensitasError(
                f"{query} needs a distribution of one column, and this has {len(self.schema)}. "
                f"Choose one first, as in .marginal({self.schema.names[0]!r}).{query}."
            )
        return given_rest(self, self.schema, 0, Evidence.nothing(1, 1))

    def _tail(self, x: Any, above: bool) -> Any:
        given = self._alone("sf" if above else "cdf")
        places = _places(given.column, np.ravel(x))
        known = ~np.isnan(places)
        result = np.full(len(places), np.nan)
        if isinstance(given, LabelGiven):
            ranks = np.array(given.column.labels) if given.column.is_numeric else given.order
            result[known] = np.exp(given.log_share((ranks > places[known, None]) == above))
        else:
            result[known] = np.exp(given.log_tail(np.zeros(known.sum(), int), places[known], above))
            if (far := result < _FAR_TAIL).any():  # a law's own profile may trade these digits for speed
                exact = NumberGiven(Law.profile(self, Evidence.nothing(1, 1), 0), given.column, 1)
                result[far] = np.exp(exact.log_tail(np.zeros(far.sum(), int), places[far], above))
        return _shaped(result, x)

    def _moments(self, query: str) -> tuple[float, float]:
        means, sds = means_and_sds(self._alone(query), query)
        return float(means[0]), float(sds[0])


def _places(column: Column, values: np.ndarray) -> Floats:
    """Where values lie along the column's order."""
    if values.dtype.kind in "fiub" and column.kind != "date":
        return values.astype(float)
    if isinstance(column, Number) or not column.is_numeric:
        return np.array([column.code_of(value) for value in values], float)
    return Number(column.name).encode(pl.Series(column.name, values.tolist()))


def _shaped(result: Floats, like: Any) -> Any:
    return result.reshape(np.shape(like)) if np.ndim(like) else float(result[0])
