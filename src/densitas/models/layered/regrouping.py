"""One column's law in rows that have other unknown values: a base law, reweighted in groups to follow weighted draws."""

import numpy as np
from scipy.special import ndtr

from densitas.core.law import Profile
from densitas.models.layered.piecewise import Bins, Piecewise, bin_edges
from densitas.numerics.arrays import Bools, Floats, Ints, log_sum, quiet_log
from densitas.numerics.search import counts_below
from densitas.table.columns import Column, Number

_PRIOR_DRAWS = 0.3  # so that a group which no draw reached keeps some probability
_SCORES = {False: np.linspace(-2.4, 2.4, 13), True: np.linspace(-3.8, 3.8, 51)}  # of the cuts, for rows and events
_PLAIN_LEVELS = np.array([0.02, 0.15, 0.5, 0.85, 0.98])


class Regrouping:
    """Collects each row's draws of a column, and then gives its profile."""

    def __init__(self, column: Column, rows: int, is_event: bool) -> None:
        self._column, self._levels = column, ndtr(_SCORES[is_event])
        if isinstance(column, Number):
            self._edges = bin_edges(column, np.zeros((rows, len(self._levels) + len(_PLAIN_LEVELS))))
        groups = self._edges.shape[1] + 1 if isinstance(column, Number) else len(column.labels)
        self._shares, self._base_shares, self._counts = (
            np.zeros((rows, groups)),
            np.zeros((rows, groups)),
            np.ones(rows),
        )

    def add(self, rows: Ints, values: Floats, log_weights: Floats, log_base_weights: Floats) -> None:
        """(row, draw) values, with the weights under which they follow the wanted law, and the base law."""
        weights, base_weights, owners = _normalised(log_weights), _normalised(log_base_weights), np.arange(len(rows))
        if isinstance(self._column, Number):
            order = np.argsort(values, axis=1)
            ordered, running = (np.take_along_axis(x, order, axis=1) for x in (values, weights))
            asked = owners.repeat(len(self._levels)), np.tile(self._levels, len(rows))
            ranks = counts_below(np.ascontiguousarray(running[:, :-1].cumsum(1)), *asked).reshape(len(rows), -1)
            # Cuts at the draws' own quantiles keep a far tail from sharing the weight of a near one.
            plain = ordered[:, (_PLAIN_LEVELS * values.shape[1]).astype(int)]
            edges = self._edges[rows] = bin_edges(
                self._column, np.hstack([np.take_along_axis(ordered, ranks, 1), plain])
            )
            groups = counts_below(edges, owners.repeat(values.shape[1]), values.ravel())
        else:
            groups = values.ravel().astype(int)
        size = self._shares.shape[1]
        keys = groups + size * owners.repeat(values.shape[1])
        for table, own in ((self._shares, weights), (self._base_shares, base_weights)):
            table[rows] = np.bincount(keys, own.ravel(), size * len(rows)).reshape(-1, size)
        self._counts[rows] = values.shape[1]

    def profile(self, base: Profile, is_counted: Bools, log_totals: Floats) -> Profile:
        """Where the draws came from `base`, its exact masses are corrected. Where `is_counted`, they are replaced."""
        if isinstance(self._column, Number):
            bins = Bins(self._column, self._edges, base)
            log_masses = bins.log_masses
        else:
            rows, codes = np.indices(self._shares.shape).reshape(2, -1)
            log_masses = base(rows, codes * 1.0, codes * 1.0).reshape(self._shares.shape)
        exact, prior = _normalised(log_masses), _PRIOR_DRAWS / self._counts[:, None]
        counted = quiet_log(self._shares + prior * exact) - np.log(np.maximum(exact, 1e-300))
        log_ratios = np.where(
            is_counted[:, None], counted, np.log((self._shares + prior) / (self._base_shares + prior))
        )
        log_ratios += (log_totals - np.nan_to_num(log_sum(log_masses + log_ratios, axis=1), neginf=0.0))[:, None]
        if isinstance(self._column, Number):
            return Piecewise(bins, log_ratios)
        return lambda rows, codes, _: (log_masses + log_ratios)[rows, codes.astype(int)]


def _normalised(logs: Floats) -> Floats:
    return np.exp(logs - np.nan_to_num(log_sum(logs, axis=1), neginf=0.0)[:, None])
