"""Tests of whether two sets of counts over the same bins come from one source.

Scores may depend on the pooled counts, which say nothing of the side that a row is on.
"""

import numpy as np
from scipy.special import chdtrc, expit, log_expit, xlogy

from densitas.numerics.arrays import Floats

_NEWTON_STEPS, _LARGEST_STEP = 25, 1.5
_FEWEST_EXPECTED = 5


def share_test(first: Floats | float, first_total: float, second: Floats | float, second_total: float) -> Floats:
    """The p-value that two shares are equal: the G-test with Yates's correction, which stays near Fisher's exact."""
    total = first_total + second_total
    if not (first_total and second_total):
        return np.ones(np.shape(first))
    expected = np.add(first, second) * first_total / total
    excess = np.asarray(first - expected)
    excess = np.sign(excess) * np.maximum(np.abs(excess) - 0.5, 0)
    others = expected * second_total / first_total
    cells = (expected, excess), (first_total - expected, -excess), (others, -excess), (second_total - others, excess)
    statistic = sum(xlogy(np.maximum(e + d, 0), np.maximum(1 + d / np.maximum(e, 1e-300), 1e-300)) for e, d in cells)
    return np.asarray(chdtrc(1, 2 * np.maximum(statistic, 0)))


def score_test(first: Floats, second: Floats, scores: Floats) -> Floats:
    """For each (test, bin) row, the p-value that the mean score is the same on both sides.

    It is the likelihood ratio of a logistic regression of the side on the score, which holds for skewed scores too.
    """
    pooled = first + second
    totals = np.maximum(pooled.sum(1, keepdims=True), 1e-300)
    scores = scores - (pooled * scores).sum(1, keepdims=True) / totals
    scores = scores / np.sqrt(np.maximum((pooled * scores**2).sum(1, keepdims=True) / totals, 1e-20))
    shares = np.clip(second.sum(1, keepdims=True) / totals, 1e-12, 1 - 1e-12)
    logits = np.log(shares / (1 - shares)) + 0 * scores

    def log_likelihood(logits: Floats) -> Floats:
        return (second * log_expit(logits) + first * log_expit(-logits)).sum(1)

    start = best = log_likelihood(logits)
    for _ in range(_NEWTON_STEPS):
        chances = expit(logits)
        misses, curvatures = second - pooled * chances, pooled * chances * (1 - chances) + 1e-300
        centred = scores - np.average(scores, axis=1, weights=curvatures)[:, None]
        slope = (misses * centred).sum(1) / ((curvatures * centred**2).sum(1) + 1e-9)
        level = misses.sum(1) / (curvatures.sum(1) + 1e-9)
        shrink = _LARGEST_STEP / np.maximum(np.abs(slope) + np.abs(level), _LARGEST_STEP)
        logits = logits + shrink[:, None] * (level[:, None] + slope[:, None] * centred)
        best = np.maximum(best, log_likelihood(logits))
    return np.asarray(chdtrc(1, 2 * (best - start)))


def chi_square_test(first: Floats, second: Floats) -> float:
    """Pearson's test, with the bins that are too rare for it merged into one."""
    pooled, share = first + second, first.sum() / max(first.sum() + second.sum(), 1e-300)
    is_own = pooled * min(share, 1 - share) >= _FEWEST_EXPECTED
    first, pooled = (np.append(x[is_own], x[~is_own].sum()) for x in (first, pooled))
    is_kept = pooled * min(share, 1 - share) >= _FEWEST_EXPECTED
    if is_kept.sum() < 2:
        return 1.0
    first, pooled = first[is_kept], pooled[is_kept]
    share = np.clip(first.sum() / pooled.sum(), 1e-12, 1 - 1e-12)
    return float(chdtrc(len(first) - 1, ((first - share * pooled) ** 2 / (pooled * share * (1 - share))).sum()))
