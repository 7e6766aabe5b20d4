"""`sweep` for rows with many wide cells, such as counts and ratings, in only the components that hold a row's weight.

A first pass finds those. It takes the cells as points, under components that are blurred to make up for that.
"""

import numpy as np

from densitas.models.mixture.condensing import FEW
from densitas.models.mixture.sweeping import Precisions, sweep
from densitas.numerics.arrays import Floats, Ints
from densitas.numerics.jit import jit
from densitas.numerics.scalar import largest

_WIDER = 6.0  # times the widest cell that is a point anyway
_DEPTH = 11.0  # nats below the heaviest component, past which the first pass will do
MANY_COMPONENTS, _FEWEST_CELLS = 64, 4  # with fewer of either, a first pass saves nothing


def blurred(weights: Floats, means: Floats, covariances: Floats, exact: Precisions) -> Precisions:
    found = Precisions.of(weights, means, covariances + np.diag(exact.widest**2))
    return found._replace(widest=_WIDER * exact.widest)


def pruned_sweep(
    lower: Floats, upper: Floats, places: Ints, joint: Floats, exact: Precisions, first: Precisions
) -> tuple[Floats, Floats]:
    """A row in which a known value is wanted keeps all components, since leaving that out may favour any."""
    widths = upper - lower
    saved = ((widths > exact.widest) & (widths <= first.widest)).sum(1)
    is_pruned = (saved >= max(_FEWEST_CELLS, widths.shape[1] / 3)) & ~((places >= 0) & (widths >= 0)).any(1)
    if not len(rows := np.flatnonzero(is_pruned)):
        return sweep(lower, upper, places, joint, *exact)
    laws, log_scales = np.empty((places.max() + 1, 3, FEW)), np.empty(places.max() + 1)
    rough, nowhere = joint[rows], np.full((len(rows), places.shape[1]), -1)
    sweep(lower[rows], upper[rows], nowhere, rough, *first)
    _sweep_heavy(lower, upper, places, joint, rows, rough, laws, log_scales, *exact)
    if len(rest := np.flatnonzero(~is_pruned)):
        own, is_wanted = joint[rest], places[rest] >= 0
        renumbered = np.where(is_wanted, is_wanted.cumsum().reshape(is_wanted.shape) - 1, -1)
        homes = places[rest][is_wanted]
        laws[homes], log_scales[homes] = sweep(lower[rest], upper[rest], renumbered, own, *exact)
        joint[rest] = own
    return laws, log_scales


@jit
def _sweep_heavy(
    lower: Floats,
    upper: Floats,
    places: Ints,
    joint: Floats,
    rows: Ints,
    rough: Floats,
    laws: Floats,
    log_scales: Floats,
    means: Floats,
    covariances: Floats,
    matrices: Floats,
    log_constants: Floats,
    widest: Floats,
) -> None:
    size, everyone = means.shape
    heavy, wanted = np.empty(everyone, np.int64), np.empty((1, size), np.int64)
    for index, i in enumerate(rows):
        least, count, cells = largest(rough[index]) - _DEPTH, 0, 0
        for k in range(everyone):
            heavy[count] = k
            count += not rough[index, k] < least
        own, constants, centres = np.empty((1, count)), np.empty(count), np.empty((size, count))
        spreads, inverses = np.empty((size, size, count)), np.empty((size, size, count))
        for place in range(count):
            k = heavy[place]
            own[0, place], constants[place] = joint[i, k], log_constants[k]
            for a in range(size):
                centres[a, place] = means[a, k]
                for b in range(a + 1):
                    spreads[a, b, place] = spreads[b, a, place] = covariances[a, b, k]
                    inverses[a, b, place] = inverses[b, a, place] = matrices[a, b, k]
        for j in range(size):
            wanted[0, j], cells = (cells, cells + 1) if places[i, j] >= 0 else (-1, cells)
        found, scales = sweep(
            lower[i : i + 1], upper[i : i + 1], wanted, own, centres, spreads, inverses, constants, widest
        )
        for j in range(size):
            if places[i, j] >= 0:
                log_scales[places[i, j]] = scales[wanted[0, j]]
                for part in range(3):
                    for slot in range(FEW):
                        laws[places[i, j], part, slot] = found[wanted[0, j], part, slot]
        for k in range(everyone):
            joint[i, k] = rough[index, k]
        for place in range(count):
            joint[i, heavy[place]] = own[0, place]
