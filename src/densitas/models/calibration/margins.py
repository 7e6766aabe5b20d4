"""Last corrections to a weight, one column at a time and on every draw: its margins, and its tails past the rows."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from densitas.models.calibration.law import Calibration, Features
from densitas.models.calibration.moments import bin_weights
from densitas.models.explained.factor import Completions
from densitas.numerics.arrays import Floats, Ints
from densitas.numerics.jit import jit
from densitas.numerics.scalar import rough_exp

_SWEEPS = 3
_REFUTED = 3.0  # rows expected beyond the extreme one, where there were none: the rule of three
_FEWEST_DRAWS = 10
_LARGEST_SHIFT = 40.0


def raked(
    calibration: Calibration, logits: Floats, weights: Floats, bins: tuple[Ints, Ints], shares: Floats
) -> tuple[Calibration, Floats]:
    """With levels under which the weighted draws have the given `shares` in each bin, and the draws' new logits.

    `bins` are the draws' own, and then as they would be recorded, with -1 for a missing value.
    """
    starts, levels, logits = calibration.features.bin_starts, calibration.levels.copy(), logits.copy()
    least = 1 / len(weights)  # so that a bin with few draws moves little
    for _ in range(_SWEEPS):
        for start, end, own, recorded in zip(starts, starts[1:], *bins, strict=False):
            counts = bin_weights(recorded[None], _weighted(weights, logits), end)[start:]
            shifts = np.log((shares[start:end] + least) / (counts / max(counts.sum(), 1e-300) + least))
            levels[start:end] += shifts
            logits += shifts.take(own - start)
    return replace(calibration, levels=levels), logits


@jit
def _weighted(weights: Floats, logits: Floats) -> Floats:
    """`weights` times the logistic function, which SciPy's `expit` takes five times as long for."""
    found = np.empty(len(weights))
    for i in range(len(weights)):
        found[i] = weights[i] / (1 + rough_exp(min(-logits[i], 600.0)))
    return found


def fenced(
    calibration: Calibration,
    logits: Floats,
    weights: Floats,
    draws: Completions,
    rows: Completions,
    units: Ints,
    indicators: Mapping[int, int],
) -> tuple[Calibration, Floats]:
    """With thinner tails where the `rows` refute them, and the draws' new logits.

    Whatever its law, a new value lies beyond n others with probability at most 1 / (n + 1). A tail that holds far
    more is scaled down to that, and stays open. Rows with the same number in `units` count as one. `indicators` has
    the column that says whether each is missing, where one does.
    """
    logits = logits.copy()
    for place, j in enumerate(calibration.features.columns):
        values, drawn = rows.shown(j), draws.shown(j)
        is_recorded = draws.matrix[:, indicators[j]] != 1 if j in indicators else np.ones(len(drawn), bool)
        is_known, is_drawn = ~np.isnan(values), ~np.isnan(drawn) & is_recorded
        if j not in rows.schema.numbers or not is_known.any():
            continue
        column, least, most = rows.schema.numbers[j], values[is_known].min(), values[is_known].max()
        allowed = weights[is_drawn] @ expit(logits[is_drawn]) / (np.count_nonzero(np.bincount(units[is_known])) + 1)
        for cut, is_upper in ((float(column.before(np.array(least))), False), (float(most), True)):
            beyond = np.flatnonzero(drawn > cut if is_upper else drawn <= cut)
            tail = logits[beyond], weights[beyond] * is_recorded[beyond]
            if len(beyond) >= _FEWEST_DRAWS and _excess(0.0, *tail, _REFUTED * allowed) > 0:
                shift = -_LARGEST_SHIFT
                if _excess(shift, *tail, allowed) < 0:
                    shift = brentq(_excess, shift, 0.0, (*tail, allowed), xtol=1e-9)
                calibration = _with_end_bin(calibration, place, cut, is_upper, shift)
                logits[beyond] += shift
    return calibration, logits


def _excess(shift: float, logits: Floats, weights: Floats, allowed: float) -> float:
    return float(weights @ expit(logits + shift)) - allowed


def _with_end_bin(calibration: Calibration, place: int, cut: float, is_upper: bool, shift: float) -> Calibration:
    """A column's first or last bin is split at `cut`, and the level of its outer part moves by `shift`."""
    features = calibration.features
    cuts, tables = list(features.cuts), list(features.tables)
    inner = len(cuts[place]) if is_upper else 0
    cuts[place] = np.insert(cuts[place], inner, cut)
    tables[place] = np.insert(tables[place], inner, tables[place][inner], axis=0)
    at = features.bin_starts[place] + inner
    levels = np.insert(calibration.levels, at + is_upper, calibration.levels[at] + shift)
    split = Features(features.columns, tuple(cuts), features.merged, tuple(tables))
    return replace(calibration, features=split, levels=levels)
