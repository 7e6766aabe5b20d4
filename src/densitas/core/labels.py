"""Label columns whose probabilities depend on a hidden state, as in a mixture or a latent tree."""

import numpy as np

from densitas.core.law import Profile
from densitas.numerics.arrays import Floats, Ints, pick, quiet_log
from densitas.numerics.search import counts_at_most
from densitas.table.evidence import Evidence

_BELOW_ONE = 1 - 1e-10  # so that no sum rounds up to the next state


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
    # With each state's running shares raised by its number, one search serves them all.
    running = table.cumsum(1)
    raised = running[:, :-1] / running[:, -1:] + np.arange(len(table))[:, None]
    drawn = (
        counts_at_most(raised.ravel(), states + _BELOW_ONE * rng.random(len(states))) - states * raised.shape[1]
    ).astype(float)
    return drawn if known is None or known.is_blank else np.where(np.isnan(known.lower[:, 0]), drawn, known.lower[:, 0])
