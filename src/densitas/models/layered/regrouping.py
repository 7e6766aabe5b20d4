"""One column's law in rows with other unknown values: a base law, reweighted in groups to follow weighted draws."""

import numpy as np
from scipy.special import ndtr

from densitas.core.law import Profile
from densitas.models.layered.draws import Draws
from densitas.models.layered.line import Line
from densitas.models.layered.piecewise import Piecewise, RowBins, bin_edges
from densitas.numerics.arrays import Bools, Floats, Ints, log_sum, quiet_log
from densitas.numerics.search import counts_below
from densitas.table.columns import PRECISION, Number

PRIOR_DRAWS = 0.3  # so that a group which no draw reached keeps some probability
ROW_SCORES, _EVENT_SCORES = np.linspace(-2.4, 2.4, 13), np.linspace(-3.8, 3.8, 31)  # of the cuts
PLAIN_LEVELS = np.array([0, 0.15, 0.5, 0.85, 1])


class Regrouping:
    """Collects draws of a line's column in the rows where the line is partial, and then gives the profile of all.

    Where the draws follow the line's own law, its exact masses are only corrected. Elsewhere the draws are counted.
    """

    def __init__(self, line: Line) -> None:
        layers, rows = line.layers, len(line.known)
        self._line, self._column, self._levels = (
            line,
            layers.schema.columns[line.column],
            ndtr(_EVENT_SCORES if line.known.is_event else ROW_SCORES),
        )
        if isinstance(self._column, Number):
            steps = [own.cuts(layers.schema, line.column) for own in layers.weights if line.known.is_event]
            self._steps = np.concatenate([np.empty(0), *(own for own in steps if own is not None)])
            self._edges = bin_edges(
                self._column, np.zeros((rows, len(self._levels) + len(PLAIN_LEVELS) + 1 + len(self._steps)))
            )
        groups = self._edges.shape[1] + 1 if isinstance(self._column, Number) else len(self._column.labels)
        self._shares, self._line_shares = np.zeros((2, rows * line.is_partial.any(), groups))
        self._counts, self._log_totals, self._is_counted = np.ones(rows), np.full(rows, -np.inf), np.ones(rows, bool)

    def add(self, draws: Draws, log_totals: Floats, is_from_line: Bools) -> None:
        rows = draws.rows
        logs = draws.logs.reshape(len(draws.logs), len(rows), draws.each)
        values = draws.matrix[:, self._line.column].reshape(len(rows), -1)
        self._counts[rows], self._log_totals[rows] = values.shape[1], log_totals
        self._is_counted[rows] = ~is_from_line | self._line.lacks_parents[rows]
        weights, size = _normalised(logs.sum(0)), self._shares.shape[1]
        groups = self._grouped(rows, values, weights) if isinstance(self._column, Number) else values.astype(int)
        keys = (groups + size * np.arange(len(rows))[:, None]).ravel()
        self._shares[rows] = np.bincount(keys, weights.ravel(), size * len(rows)).reshape(-1, size)
        if not self._is_counted[rows].all():
            weights = _normalised(np.where(self._line.left_out[:, rows, None], 0.0, logs).sum(0))
            self._line_shares[rows] = np.bincount(keys, weights.ravel(), size * len(rows)).reshape(-1, size)

    def _grouped(self, rows: Ints, values: Floats, weights: Floats) -> Ints:
        """Cut each row at its weighted quantiles, and at plain ones, which keep a far tail apart from a near one."""
        assert isinstance(self._column, Number)
        order, owners = np.argsort(values, axis=1), np.arange(len(rows))
        ordered, running = (np.take_along_axis(x, order, axis=1) for x in (values, weights))
        asked = owners.repeat(len(self._levels)), np.tile(self._levels, len(rows))
        ranks = counts_below(np.ascontiguousarray(running[:, :-1].cumsum(1)), *asked).reshape(len(rows), -1)
        cuts = [
            np.take_along_axis(ordered, ranks, axis=1),
            ordered[:, (PLAIN_LEVELS * (values.shape[1] - 1)).astype(int)],
            ordered[:, :1] - max(self._column.resolution, PRECISION * self._column.spread),
            np.tile(self._steps, (len(rows), 1)),
        ]
        edges = self._edges[rows] = bin_edges(self._column, np.hstack(cuts))
        return counts_below(edges, owners.repeat(values.shape[1]), values.ravel()).reshape(values.shape)

    def profile(self, log_normaliser: float) -> Profile:
        line, is_partial = self._line, self._line.is_partial
        base, log_constant = (
            line.profile,
            line.log_constant - log_normaliser if not is_partial.all() else 0 * self._counts,
        )
        if not is_partial.any():
            return lambda rows, lower, upper: base(rows, lower, upper) + log_constant[rows]
        if isinstance(self._column, Number):
            bins = RowBins(self._column, self._edges, base)
            log_masses = bins.log_masses
        else:
            rows, codes = np.indices(self._shares.shape).reshape(2, -1)
            log_masses = base(rows, codes.astype(float), codes.astype(float)).reshape(self._shares.shape)
        exact, prior = _normalised(log_masses), PRIOR_DRAWS / self._counts[:, None]
        counted = quiet_log(self._shares + prior * exact) - np.log(np.maximum(exact, 1e-300))
        corrected = np.log((self._shares + prior) / (self._line_shares + prior))
        log_ratios = np.where(self._is_counted[:, None], counted, corrected)
        log_ratios += (self._log_totals - np.nan_to_num(log_sum(log_masses + log_ratios, axis=1), neginf=0.0))[:, None]
        log_ratios[~is_partial] = log_constant[~is_partial, None]
        if isinstance(self._column, Number):
            return Piecewise(bins, log_ratios)
        log_masses += log_ratios
        return lambda rows, codes, _: log_masses[rows, codes.astype(int)]


def _normalised(logs: Floats) -> Floats:
    return np.exp(logs - np.nan_to_num(log_sum(logs, axis=1), neginf=0.0)[:, None])
