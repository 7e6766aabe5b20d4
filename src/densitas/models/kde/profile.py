"""One column of a kernel mixture given the rest of each row, as a short mixture of its own."""

import math
from typing import TYPE_CHECKING

import numpy as np
from numpy.polynomial import chebyshev
from scipy import sparse

from densitas.core.law import Profile
from densitas.models.kde.shapes import SHAPES, Shape, folded_costs
from densitas.numerics.arrays import Floats, Ints, quiet_log
from densitas.numerics.distinct import distinct_rows
from densitas.numerics.jit import summing_jit
from densitas.numerics.scalar import fast_exp
from densitas.numerics.threads import chunks, parallel_map
from densitas.table.evidence import Evidence

if TYPE_CHECKING:
    from densitas.models.kde.law import KernelMixture

_NODES = chebyshev.chebpts1(16)
_LAGRANGE = np.linalg.inv(chebyshev.chebvander(_NODES, len(_NODES) - 1))
_INTERPOLATED_FLOOR = 1e-16  # above this share of a kernel's peak, an interpolated sum is good to 1e-6
_EXACT_FLOOR = 1e-280
_MOST_WEIGHTS = 2**25
_CHUNK = 1024


def kernel_profile(law: KernelMixture, evidence: Evidence, column: int, directly: Profile) -> Profile:
    """Each row's weights on the centres are worked out once, and kept only as weights on the column's atoms.

    `directly` answers for the far tails, and for everything if the weights would not fit in memory.
    """
    rest = evidence.with_column(column, np.nan, np.nan)
    owners = np.zeros(len(rest), int) if rest.is_repeated else np.arange(len(rest))
    rest = rest.take(slice(1)) if rest.is_repeated else rest
    if law.is_label(column):
        count = len(law.shares[column])
        codes = np.nan_to_num(law.centres[:, column], nan=count).astype(int)
        weights, log_totals = _weights(law, rest, _indicators(codes, count + 1))
        table = quiet_log(law.label_mix(column, weights)) + log_totals[:, None]
        return lambda rows, codes, _: table[owners[rows], codes.astype(int)]
    atoms, scales, loadings, floor = _atoms(law, column)
    if len(rest) * len(atoms) > _MOST_WEIGHTS:
        return directly
    weights, log_totals = _weights(law, rest, loadings)
    if law.has_missing[column]:  # a missing value stands for all the known values
        own = (law.weights @ loadings)[:-1]
        weights[:, :-1] += weights[:, -1:] * (own / own.sum())
    least, most = (law.bounds[column] - law.origin[column]) / law.bandwidths[column]
    extent, described = (atoms.min(), atoms.max(), scales.max()), np.array([1 / scales, np.log(scales)])

    def log_prob(rows: Ints, lower: Floats, upper: Floats) -> Floats:
        low, high, log_units = law.standardised(column, lower, upper)
        own, shape = owners[rows], SHAPES[law.kernel]

        def of(part: slice) -> Floats:
            return _sums(weights, own[part], atoms, described, extent, low[part], high[part], (least, most), shape)

        sums = np.concatenate([np.empty(0), *parallel_map(of, chunks(len(rows), _CHUNK))])
        log_probs = quiet_log(np.maximum(sums, 0)) + log_totals[own] + log_units
        is_faint = ~(sums > floor * np.where(low < high, np.minimum(high - low, 1), 1))
        if (again := is_faint & np.isfinite(log_totals[own] + log_units)).any():
            log_probs[again] = directly(rows[again], lower[again], upper[again])
        return log_probs

    return log_prob


def _indicators(codes: Ints, count: int) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)), (len(codes), count))


def _atoms(law: KernelMixture, column: int) -> tuple[Floats, Floats, sparse.csr_array, float]:
    """Kernels' places and scales, each centre's loadings on them and last on a missing value, and the least sound sum.

    A Gaussian kernel is smooth in its centre, so the many centres within one bandwidth give way to a few nodes.
    """
    values = (law.centres[:, column] - law.origin[column]) / law.bandwidths[column]
    pairs = np.column_stack([np.where(np.isnan(values), np.nan, law.each_scale), values])
    firsts, kinds = distinct_rows(pairs)
    known = len(firsts) - int(law.has_missing[column])
    scales, places = pairs[firsts[:known]].T
    loadings = _indicators(kinds, known + 1)
    starts = np.flatnonzero(np.r_[True, (np.diff(scales) != 0) | (np.diff(np.floor(places / scales)) != 0)])
    sizes = np.diff(starts, append=known)
    is_crowded = (sizes > len(_NODES)) & (law.kernel == "gaussian")
    if not is_crowded.any():
        return places.copy(), scales.copy(), loadings, _EXACT_FLOOR
    first, last = places[starts[is_crowded]], places[(starts + sizes - 1)[is_crowded]]
    middles, halves = (first + last) / 2, (last - first) / 2
    replaced, boxes = np.repeat(is_crowded, sizes), np.repeat(np.arange(len(first)), sizes[is_crowded])
    basis = chebyshev.chebvander((places[replaced] - middles[boxes]) / halves[boxes], len(_NODES) - 1) @ _LAGRANGE
    nodes = (middles[:, None] + halves[:, None] * _NODES).ravel()
    alone = np.flatnonzero(np.append(~replaced, True))
    sources = np.append(np.repeat(np.flatnonzero(replaced), len(_NODES)), alone)
    targets = np.append(boxes[:, None] * len(_NODES) + np.arange(len(_NODES)), len(nodes) + np.arange(len(alone)))
    onto_nodes = sparse.csr_array((np.append(basis, np.ones(len(alone))), (sources, targets)))
    node_scales = np.append(np.repeat(scales[starts[is_crowded]], len(_NODES)), scales[~replaced])
    return np.append(nodes, places[~replaced]), node_scales, loadings @ onto_nodes, _INTERPOLATED_FLOOR


def _weights(law: KernelMixture, rest: Evidence, loadings: sparse.csr_array) -> tuple[Floats, Floats]:
    """Each row's shares on the atoms given the rest, and the log-probability of the rest."""
    if rest.is_blank:
        return np.array([law.weights @ loadings / law.weights.sum()]), np.zeros(1)
    sums = law.sums(rest, each_centre=True)
    by_atom = loadings[sums.order].T.tocsr()
    weights, log_totals = np.empty((len(rest), loadings.shape[1])), np.empty(len(rest))

    def fill(rows: slice) -> None:
        terms = sums.log_terms(rest.take(rows))
        top = np.nan_to_num(terms.max(1), neginf=0.0)
        odds = np.exp(np.subtract(terms.T, top, order="C"))
        totals = odds.sum(0)
        weights[rows], log_totals[rows] = (by_atom @ odds / np.maximum(totals, 1)).T, quiet_log(totals) + top

    parallel_map(fill, law.batches(len(rest)))
    return weights, log_totals


@summing_jit
def _sums(
    weights: Floats,
    owners: Ints,
    atoms: Floats,
    scales: Floats,
    extent: tuple[float, float, float],
    lower: Floats,
    upper: Floats,
    bounds: tuple[float, float],
    shape: Shape,
) -> Floats:
    sums, kernels, spare = np.empty(len(owners)), np.empty(len(atoms)), np.empty(len(atoms))
    for row in range(len(owners)):
        if math.isnan(lower[row]):
            sums[row] = 1.0
            continue
        if row == 0 or lower[row] != lower[row - 1] or upper[row] != upper[row - 1]:
            folded_costs(kernels, spare, atoms, scales, extent, (lower[row], upper[row]), bounds, shape)
            for i in range(len(atoms)):
                kernels[i] = fast_exp(-kernels[i])
        total, owner = 0.0, owners[row]
        for i in range(len(atoms)):
            total += weights[owner, i] * kernels[i]
        sums[row] = total
    return sums
