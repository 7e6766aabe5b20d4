"""Many centres on a line as a few thousand, with the same Gaussian sums to 1e-7 everywhere.

The centres in each narrow bin become the two that share their first four moments, which is exact to third order.
The error grows with the distance from the bin, but there nearer centres dominate the sum. Bins beside empty space
have no nearer centres, so they keep their own.
"""

import numpy as np

from densitas.numerics.arrays import Bools, Floats, Ints
from densitas.numerics.jit import jit
from densitas.numerics.threads import chunks, parallel_map

_BINS = 128  # in one bandwidth
_MOST_BANDWIDTHS = 2048
_SHIELD = range(4, 9)  # weight this many bandwidths away hides a bin from all that is more than 16 away on that side
_PARTS = 2
_SHIELDING = 50_000


def condense(values: Floats, weights: Floats, bandwidth: float, bounds: tuple[float, float]) -> tuple[Floats, Floats]:
    """Fewer values and their weights, in the data's units."""
    probes = np.sort(values[:: 1 + len(values) // 4096])
    middle, reach = probes[len(probes) // 2], _MOST_BANDWIDTHS / 2 * bandwidth
    start = max(probes[0] - 16 * bandwidth, middle - reach)
    cells = int((min(probes[-1] + 16 * bandwidth, middle + reach) - start) / bandwidth) + 1
    parts, rate = chunks(len(values), -(-len(values) // _PARTS)), _BINS / bandwidth
    # Some of the values shield no more than all of them do, so a sample can safely decide what is hidden.
    some = slice(None, None, 1 + len(values) // _SHIELDING)
    places = np.clip((values[some] - start) / bandwidth, -1, cells) + 1
    masses = np.bincount(places.astype(int), weights[some], cells + 2)[1:-1]
    is_hidden = _hidden(masses > 1e-9 * some.step * masses.sum(), (np.array(bounds) - start) / bandwidth)
    found = parallel_map(lambda part: _gather(values[part], weights[part], start, rate, is_hidden), parts)
    moments = np.sum([own for own, _ in found], axis=0)
    kept = np.concatenate([part.start + exposed for part, (_, exposed) in zip(parts, found, strict=True)])
    bins = np.flatnonzero(np.repeat(is_hidden, _BINS) & (moments[:, 0] > 0))
    offsets, shares = _two_point_rule(moments[bins])
    nodes = np.clip(start + (bins + offsets) / rate, *bounds)
    return np.append(values[kept], nodes), np.append(weights[kept], shares)


def _hidden(is_heavy: Bools, bounds: Floats) -> Bools:
    cells, margin = len(is_heavy), _SHIELD[-1]
    places = np.arange(-margin, cells + margin)
    # No query lies past a bound, so that side needs no shield.
    shields = np.pad(is_heavy, margin) | (places < bounds[0]) | (places + 1 > bounds[1])
    left, right = (np.any([shields[margin + side * k :][:cells] for k in _SHIELD], axis=0) for side in (-1, 1))
    return left & right


def _two_point_rule(moments: Floats) -> tuple[Floats, Floats]:
    mass = moments[:, 0]
    mean, second, third = moments[:, 1:].T / mass
    variance = np.maximum(second - mean**2, 1e-12)
    lean = np.clip((third - 3 * mean * second + 2 * mean**3) / (2 * variance), -0.5, 0.5)
    half = np.sqrt(lean**2 + variance)
    sides = np.array([[-1.0], [1.0]])
    return mean + lean + sides * half, mass * (half - sides * lean) / (2 * half)


@jit
def _gather(values: Floats, weights: Floats, start: float, rate: float, is_hidden: Bools) -> tuple[Floats, Ints]:
    """The moments of each hidden bin, and the positions of the other values."""
    moments, exposed, count = np.zeros((len(is_hidden) * _BINS, 4)), np.empty(len(values), np.int32), 0
    for i in range(len(values)):
        position = (values[i] - start) * rate
        if 0 <= position < len(moments) and is_hidden[np.uint64(int(position)) // np.uint64(_BINS)]:
            place = np.uint64(int(position))
            offset, weight = position - int(position), weights[i]
            moments[place, 0] += weight
            moments[place, 1] += weight * offset
            moments[place, 2] += weight * offset * offset
            moments[place, 3] += weight * offset * offset * offset
        else:
            exposed[count], count = i, count + 1
    return moments, exposed[:count]
