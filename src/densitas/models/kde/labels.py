"""The kernel of a label column."""

import numpy as np

from densitas.numerics.arrays import Bools, Floats


def label_probabilities(allowed: Bools | Floats, shares: Floats, smoothing: float, is_ordinal: bool) -> Floats:
    """The probability of each set of labels under the kernel at each label, and last under a missing value.

    The kernel at c moves to another label x with probability `shares[x] * smoothing ** distance`, where the
    distance is the number of steps for ordinals and 1 otherwise. That keeps the column's shares as they are,
    and runs from the label itself at a smoothing of 0 to no dependence on it at 1.
    """
    offered = allowed * shares
    stays = 1 - inflow(shares, smoothing, is_ordinal)
    return np.column_stack([inflow(offered, smoothing, is_ordinal) + allowed * stays, offered.sum(1)])


def mixed_labels(weights: Floats, shares: Floats, smoothing: float, is_ordinal: bool) -> Floats:
    """Each label's probability under kernels with these `weights` at each label, and last at a missing value.

    The kernel is reversible under `shares`, so no table of every pair of labels is needed.
    """
    return shares * (
        label_probabilities(weights[:, :-1] / shares, shares, smoothing, is_ordinal)[:, :-1] + weights[:, -1:]
    )


def inflow(shares: Floats, smoothing: float, is_ordinal: bool) -> Floats:
    """Along the last axis, for each label: the sum over the others of their share times `smoothing ** distance`."""
    if not is_ordinal:
        return smoothing * np.maximum(shares.sum(-1, keepdims=True) - shares, 0)
    steps = np.arange(shares.shape[-1])
    distances = np.abs(steps - steps[:, None])
    return shares @ np.where(distances > 0, smoothing**distances, 0.0)
