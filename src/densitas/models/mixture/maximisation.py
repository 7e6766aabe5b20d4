"""The M step of a Gaussian mixture with labels, by maximum likelihood or under weak priors.

A covariance Σ of size d has the matrix-F prior |Σ|^(a/2) / |Σ + Ψ|^a, whose mode is Ψ. With a just above d it
keeps a handful of rows from giving a singular Σ. Unlike the inverse Wishart's, its tails are polynomial, so
it gives way when many rows show a tight cluster or a derived column.
"""

import math

import numpy as np

from densitas.models.mixture.inversion import inverses
from densitas.numerics.arrays import Floats, Ints
from densitas.numerics.jit import jit

FULL, TIED, SPHERICAL = 0, 1, 2  # a diagonal covariance is FULL in blocks of size 1
_NEGLIGIBLE = 1e-10  # a component with less weight than this keeps its parameters


@jit
def update_gaussians(
    weight: Floats,
    mean: Floats,
    scatter: Floats,
    means: Floats,
    covariances: Floats,
    sharing: int,
    strength: float,
    mode: Floats,
    new_means: Floats,
    new_covariances: Floats,
) -> float:
    """Write the next means and covariances, and return the log-prior of the present ones.

    The prior is replaced by its tangent bound at the present covariance, so the objective cannot fall.
    """
    count, blocks, size = means.shape
    softened, log_dets = inverses(covariances, mode)
    log_prior, copies = 0.0, count if sharing == TIED else 1
    if strength:
        own_log_dets = inverses(covariances, np.zeros(len(mode)))[1]
        for k in range(count):
            log_prior += strength * (0.5 * own_log_dets[k] - log_dets[k]) / copies
    totals, harmonic = np.empty(count), np.empty(size)
    for k in range(count):
        alive = weight[k] > _NEGLIGIBLE
        totals[k] = (weight[k] if alive else _NEGLIGIBLE) + strength / copies
        for block in range(blocks):
            for a in range(size):
                j = block * size + a
                new_means[k, block, a] = mean[k, block, a] if alive else means[k, block, a]
                for b in range(a + 1):  # (Σ⁻¹ + Ψ⁻¹)⁻¹, as Ψ (Σ + Ψ)⁻¹ Σ, which does not cancel
                    harmonic[b] = 0.0
                for c in range(size if strength and k < count // copies else 0):
                    factor = mode[j] * softened[j, c, k]
                    for b in range(a + 1):
                        harmonic[b] += factor * covariances[k, block, c, b]
                for b in range(a + 1):
                    seen = scatter[k, block, a, b] if alive else _NEGLIGIBLE * covariances[k, block, a, b]
                    new_covariances[k, block, a, b] = new_covariances[k, block, b, a] = (
                        seen + 2 * strength * harmonic[b]
                    )
    _pool(new_covariances.reshape(count, blocks * size * size), totals, sharing)
    return log_prior


@jit
def _pool(scatters: Floats, totals: Floats, sharing: int) -> None:
    """Divide each component's scatter by its weight, after summing over whatever shares a value."""
    count, entries = scatters.shape
    for k in range(count):
        for entry in range(entries):
            if sharing == TIED and k:
                scatters[0, entry] += scatters[k, entry]
            elif sharing == SPHERICAL and entry:
                scatters[k, 0] += scatters[k, entry]
        if sharing == TIED and k:
            totals[0] += totals[k]
    for k in range(count - 1, -1, -1):
        for entry in range(entries - 1, -1, -1):
            if sharing == TIED:
                scatters[k, entry] = scatters[0, entry] / totals[0]
            elif sharing == SPHERICAL:
                scatters[k, entry] = scatters[k, 0] / (totals[k] * entries)
            else:
                scatters[k, entry] /= totals[k]


@jit
def update_shares(counts: Floats, pseudo_counts: Floats, ends: Ints, logs: Floats, new_logs: Floats) -> float:
    """Write the next log-probabilities of each run of columns up to one of `ends`; return the present log-prior."""
    log_prior = 0.0
    for k in range(len(counts)):
        start = 0
        for end in ends:
            total = 0.0
            for code in range(start, end):
                total += counts[k, code] + pseudo_counts[code]
                log_prior += pseudo_counts[code] * logs[k, code]
            for code in range(start, end):
                new_logs[k, code] = math.log((counts[k, code] + pseudo_counts[code]) / total)
            start = end
    return log_prior


@jit
def normalise(logs: Floats, ends: Ints) -> None:
    """Shift each run of log-probabilities so that it sums to one."""
    for k in range(len(logs)):
        start = 0
        for end in ends:
            total = 0.0
            for code in range(start, end):
                total += math.exp(logs[k, code])
            for code in range(start, end):
                logs[k, code] -= math.log(total)
            start = end
