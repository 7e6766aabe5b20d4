"""A row's probability and conditional laws, worked out in only the components that a screen shows to be heavy."""

import math
from dataclasses import dataclass

import numpy as np

from densitas.models.mixture.condensing import condense
from densitas.models.mixture.points import PointScorer
from densitas.numerics.arrays import Bools, Floats, Ints
from densitas.numerics.gaussian import take_in
from densitas.numerics.jit import jit

_FLATTERY = 2.0  # nats by which the screen may overrate a row, before that is searched deeper
_TILE = 80  # pairs of a row and a component. A power of two would crowd the cache


@dataclass(frozen=True, eq=False)
class Pruner:
    """The `screen`'s own figure will do for a component that is `depth` nats below a row's heaviest."""

    means: Floats
    covariances: Floats
    screen: PointScorer
    depth: float

    def __call__(
        self, rows: Ints, lower: Floats, upper: Floats, places: Ints, joint: Floats, laws: Floats, log_scales: Floats
    ) -> None:
        """As `sweep`, for rows in which no known value is wanted."""

        def worked_out(own: Ints, is_heavy: Bools) -> tuple[Ints, Ints, Floats]:
            """Each heavy pair's place in `own`, component and log-probability. Fills in the wanted laws too."""
            owners, components = np.divmod(np.flatnonzero(is_heavy), is_heavy.shape[1])
            low, high, wanted, logs = lower[own], upper[own], places[own], joint[own[owners], components]
            orders = np.argsort(np.isnan(low) * 1 + (wanted >= 0), axis=1, kind="stable")  # the wanted numbers last
            moments = np.empty((2, (wanted >= 0).sum(1).max(), len(owners)))
            _absorb_pairs(low, high, orders, owners, components, self.means, self.covariances, logs, moments)
            if moments.size:
                starts = np.searchsorted(owners, np.arange(len(own) + 1))
                _condense_rows(starts, np.take_along_axis(wanted, orders, 1), logs, moments, laws, log_scales)
            return owners, components, logs

        rough = joint[rows]
        self.screen.add(np.arange(len(rows)), lower[rows], upper[rows], rough)
        tops = rough.max(1)
        owners, components, logs = worked_out(rows, ~(rough < (tops - self.depth)[:, None]))  # NaN rules nothing out
        found = np.maximum.reduceat(logs, np.searchsorted(owners, np.arange(len(rows))))
        if len(again := np.flatnonzero(~(found >= tops - _FLATTERY))):
            places_again, more, more_logs = worked_out(
                rows[again], ~(rough[again] < (found[again] - self.depth)[:, None])
            )
            rough[again[places_again], more] = more_logs
        rough[owners, components] = logs
        joint[rows] = rough


@jit
def _absorb_pairs(
    lower: Floats,
    upper: Floats,
    orders: Ints,
    rows: Ints,
    components: Ints,
    means: Floats,
    covariances: Floats,
    logs: Floats,
    moments: Floats,
) -> None:
    """As `gaussian.absorb`, for pairs of a row and a component, with each row's numbers in its own order.

    `moments` gets the means and the variances of the last numbers, from the last backwards.
    """
    size = means.shape[1]
    low, high, mean = np.empty((size, _TILE)), np.empty((size, _TILE)), np.empty((size, _TILE))
    covariance, work = np.empty((size * size, _TILE)), np.empty((3, _TILE))
    for start in range(0, len(rows), _TILE):
        count, known = min(_TILE, len(rows) - start), 0
        for pair in range(count):
            i, k = rows[start + pair], components[start + pair]
            for a in range(size):
                j = np.uint32(orders[i, a])
                low[a, pair], high[a, pair], mean[a, pair] = lower[i, j], upper[i, j], means[k, j]
                known = known if math.isnan(lower[i, j]) else max(known, a + 1)
                for b in range(a + 1):
                    covariance[a * size + b, pair] = covariances[k, j, np.uint32(orders[i, b])]
        for a in range(known):
            take_in(a, low[a, :count], high[a, :count], mean, covariance, logs[start:], work)
        for back in range(moments.shape[1]):
            a = size - 1 - back
            for pair in range(count):
                moments[0, back, start + pair] = mean[a, pair]
                moments[1, back, start + pair] = covariance[a * size + a, pair]


@jit
def _condense_rows(starts: Ints, places: Ints, logs: Floats, moments: Floats, laws: Floats, scales: Floats) -> None:
    work = np.empty((2, len(logs)))
    for i in range(len(places)):
        own = slice(starts[i], starts[i + 1])
        for back in range(moments.shape[1]):
            place = places[i, -1 - back]
            if place >= 0:
                means, variances = moments[0, back, own], moments[1, back, own]
                scales[place] = condense(logs[own], means, variances, np.False_, laws[place], work)
