"""Weights for mixing models, from their held-out densities."""

import numpy as np

from densitas.numerics.arrays import Floats
from densitas.numerics.jit import summing_kernel

_STEPS = 150


def mixing_weights(log_densities: Floats, weights: Floats, prior: float, log_given: Floats | None = None) -> Floats:
    """The weights of (model, row) densities that give the rows the highest likelihood, with `prior` rows for each.

    With `log_given`, each model's density of the rest of the row, the likelihood is the conditional one.
    """
    given = np.ones(log_densities.shape) if log_given is None else _scaled(log_given)
    return _iterate(_scaled(log_densities), given, np.ascontiguousarray(weights, float), float(prior))


def _scaled(logs: Floats) -> Floats:
    return np.ascontiguousarray(np.exp(np.maximum(logs - logs.max(0), -200)))


@summing_kernel
def _iterate(joint: Floats, given: Floats, weights: Floats, prior: float) -> Floats:
    """Each step maximises a lower bound. Without a condition it is plain EM."""
    models, rows = joint.shape
    shares, above, below = np.full(models, 1 / models), np.empty(rows), np.empty(rows)
    for _ in range(_STEPS):
        for i in range(rows):
            above[i] = below[i] = 0.0
        for m in range(models):
            for i in range(rows):
                above[i] += shares[m] * joint[m, i]
                below[i] += shares[m] * given[m, i]
        for i in range(rows):
            above[i], below[i] = weights[i] / above[i], weights[i] / below[i]
        total = change = 0.0
        for m in range(models):
            claimed = expected = 0.0
            for i in range(rows):
                claimed += above[i] * joint[m, i]
                expected += below[i] * given[m, i]
            share = (shares[m] * claimed + prior) / (expected + models * prior)
            shares[m], total, change = share, total + share, max(change, abs(share - shares[m]))
        for m in range(models):
            shares[m] /= total
        if change < 2e-4:
            break
    return shares
