"""Label columns whose probabilities depend on a hidden state, as in a mixture or a latent tree."""

import numpy as np

from densitas.distributions.law import Profile
from densitas.numerics.arrays import Floats, Ints, pick, quiet_log
from densitas.numerics.jit import kernel
from densitas.table.evidence import Evidence


def label_profile(log_weights: Floats, table: Floats) -> Profile:
    """The profile of a label whose (state, label) `table` is mixed by each row's (state, row) `log_weights`."""
    top = log_weights.max(0)
    top = np.where(np.isfinite(top), top, 0.0)
    log_probs = quiet_log(np.exp(log_weights - top).T @ table) + top[:, None]
    return lambda rows, codes, _: log_probs[rows, codes.astype(int)]


def draw_labels(table: Floats, states: Ints, rng: np.random.Generator, known: Evidence | None = None) -> Floats:
    """A label for each row, from its state's row of `table`, given what is `known` of it."""
    if known is not None and known.masks:
        return pick(quiet_log(table[states] * known.masks[0]).T, rng).astype(float)
    drawn = _labels_at(np.ascontiguousarray(table.cumsum(1)), np.asarray(states, np.int64), rng.random(len(states)))
    return drawn if known is None or known.is_blank else np.where(np.isnan(known.lower[:, 0]), drawn, known.lower[:, 0])


@kernel
def _labels_at(cumulative: Floats, states: Ints, shares: Floats) -> Floats:
    labels = np.empty(len(states))
    for i in range(len(states)):
        label, left = 0, cumulative.shape[1]
        while left > 1:
            label += left // 2 * (cumulative[states[i], label + left // 2 - 1] <= shares[i])
            left -= left // 2
        labels[i] = label
    return labels
