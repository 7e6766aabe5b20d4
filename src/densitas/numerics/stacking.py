"""Weights for mixing models, from their held-out densities."""

import numpy as np

from densitas.numerics.arrays import Floats
from densitas.numerics.jit import summing_jit

_STEPS = 150


def mixing_weights(log_densities: Floats, weights: Floats, prior: float) -> Floats:
    """The weights of (model, row) densities that give the rows the highest likelihood, with `prior` rows for each."""
    densities = np.ascontiguousarray(np.exp(np.maximum(log_densities - log_densities.max(0), -200)))
    return _iterate(densities, np.ascontiguousarray(weights, float), float(prior))


@summing_jit
def _iterate(densities: Floats, weights: Floats, prior: float) -> Floats:
    """EM."""
    models, rows = densities.shape
    shares, mixed, total = np.full(models, 1 / models), np.empty(rows), weights.sum() + models * prior
    for _ in range(_STEPS):
        for i in range(rows):
            mixed[i] = 0.0
        for m in range(models):
            for i in range(rows):
                mixed[i] += shares[m] * densities[m, i]
        for i in range(rows):
            mixed[i] = weights[i] / mixed[i]
        change = 0.0
        for m in range(models):
            claimed = 0.0
            for i in range(rows):
                claimed += mixed[i] * densities[m, i]
            share = (shares[m] * claimed + prior) / total
            shares[m], change = share, max(change, abs(share - shares[m]))
        if change < 2e-4:
            break
    return shares
