"""From held-out scores of rows to a mean with its uncertainty."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import stdtrit

from densitas.evaluation.folds import Split
from densitas.evaluation.results import Evaluation
from densitas.numerics.arrays import Floats, Ints


def summarise_rows(
    scores: Sequence[Floats], splits: Sequence[Split], weights: Floats, groups: Ints | None, method: str
) -> Evaluation:
    """The weighted mean of the splits' row scores. Its error takes rows, or `groups` of them, as independent."""
    rows, values = np.concatenate([split.test for split in splits]), np.concatenate(scores)
    shares = weights[rows] / weights[rows].sum()
    mean = float(shares @ values)
    _, units = np.unique(rows if groups is None else groups[rows], return_inverse=True)
    influence = np.bincount(units, shares * (values - mean))
    count = len(influence)
    se = math.sqrt(influence @ influence * count / (count - 1)) if count > 1 else math.inf
    reach = float(stdtrit(max(count - 1, 1), 0.975)) * se
    by_split = [np.average(part, weights=weights[split.test]) for part, split in zip(scores, splits, strict=True)]
    return Evaluation(mean, se, (mean - reach, mean + reach), np.array(by_split), method)
