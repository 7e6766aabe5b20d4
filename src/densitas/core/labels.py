"""Label columns whose probabilities depend on a hidden state, as in a mixture or a latent tree."""

import numpy as np

from densitas.core.dice import Dice
from densitas.core.law import Profile
from densitas.numerics.arrays import Bools, Floats, Ints, quiet_log
from densitas.numerics.search import pick_from
from densitas.table.evidence import Evidence


def label_profile(log_weights: Floats, table: Floats) -> Profile:
    """The profile of a label whose (state, label) `table` is mixed by each row's (state, row) `log_weights`."""
    top = log_weights.max(0)
    top = np.where(np.isfinite(top), top, 0.0)
    log_probs = quiet_log(np.exp(log_weights - top).T @ table) + top[:, None]
    return lambda rows, codes, _: log_probs[rows, codes.astype(int)]


def label_masses(posteriors: Floats, table: Floats, known: Evidence, rows: Ints) -> Floats:
    """The (row, label) masses of some `rows`, from (row, state) `posteriors` that hold what is `known` of the label."""
    posteriors, known = posteriors if len(rows) == len(posteriors) else posteriors[rows], known.take(rows)
    if known.masks:
        posteriors = posteriors / (known.masks[0] @ table.T)
    elif not known.is_blank:
        likelihoods = np.vstack([table.T, np.ones(len(table))])
        posteriors = posteriors / likelihoods[np.fmin(known.lower[:, 0], table.shape[1]).astype(np.intp)]
    return posteriors @ table


def fill_labels(
    table: Floats, states: Ints, evidence: Evidence, j: int, is_wanted: Bools, dice: Dice, column: Floats
) -> None:
    """As a `Sampler` fills column j: each wanted label from its draw's state's row of `table`, within what is known."""
    draws = dice.among(is_wanted)
    dice, states = dice.part(j).take(draws), states[draws].astype(np.int64)
    if j in evidence.masks:
        pairs, states = np.unique(dice.rows * len(table) + states, return_inverse=True)
        table = table[pairs % len(table)] * evidence.masks[j][pairs // len(table)]
    codes = pick_from(np.ascontiguousarray(table).cumsum(1), states, dice.uniform())
    is_limited = not np.isnan(evidence.lower[is_wanted, j]).all()  # as a span is that lies within one bin
    column[dice.places] = np.fmax(np.fmin(codes, known := evidence.lower[dice.rows, j]), known) if is_limited else codes
