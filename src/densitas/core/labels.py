"""Label columns whose probabilities depend on a hidden state, as in a mixture or a latent tree."""

import numpy as np

from densitas.core.dice import Dice
from densitas.core.law import Profile
from densitas.numerics.arrays import Floats, Ints, quiet_log
from densitas.numerics.search import pick_from
from densitas.table.evidence import Evidence


def label_profile(log_weights: Floats, table: Floats) -> Profile:
    """The profile of a label whose (state, label) `table` is mixed by each row's (state, row) `log_weights`."""
    top = log_weights.max(0)
    top = np.where(np.isfinite(top), top, 0.0)
    log_probs = quiet_log(np.exp(log_weights - top).T @ table) + top[:, None]
    return lambda rows, codes, _: log_probs[rows, codes.astype(int)]


def label_likelihoods(table: Floats, codes: Floats) -> Floats:
    """The (row, state) probabilities of each row's label, or 1 where it is missing."""
    return np.vstack([table.T, np.ones(len(table))])[np.fmin(codes, table.shape[1]).astype(np.intp)]


def draw_labels(table: Floats, states: Ints, known: Evidence, dice: Dice) -> Floats:
    """A label for each draw, from its state's row of `table`, given what is `known` of that column in its row."""
    if known.masks:
        pairs, which = np.unique(dice.rows * len(table) + states, return_inverse=True)
        allowed = table[pairs % len(table)] * known.masks[0][pairs // len(table)]
        return pick_from(np.ascontiguousarray(allowed).cumsum(1), which, dice.uniform()).astype(float)
    codes = known.lower[dice.rows, 0]
    if len(free := np.flatnonzero(np.isnan(codes))):
        codes[free] = pick_from(np.ascontiguousarray(table).cumsum(1), states[free], dice.uniform()[free])
    return codes
