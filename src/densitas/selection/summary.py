"""From held-out scores to a mean with its uncertainty."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from densitas.core.evaluation import Evaluation
from densitas.numerics.arrays import Floats, Ints
from densitas.numerics.special import wilson
from densitas.selection.splits import Scheme, Split

_ENOUGH_TO_TRIM = 50


@dataclass(frozen=True, eq=False)
class Tally:
    """One model's held-out scores, in the form that errors and paired differences are computed from.

    Attributes
    ----------
    scores
        The score of each split.
    influence
        What each independent unit (a row, a group, or a block of them) adds to the error of `mean`.
    values
        The score of each tested row, split after split, if the metric is a mean over rows.
    """

    mean: float
    scores: Floats
    influence: Floats
    values: Floats | None = None

    def __sub__(self, other: Tally) -> Tally:
        values = None if self.values is None or other.values is None else self.values - other.values
        return Tally(self.mean - other.mean, self.scores - other.scores, self.influence - other.influence, values)

    @property
    def plain_se(self) -> float:
        """The standard error if the fitted models were fixed, and only the test rows random."""
        count = len(self.influence)
        return math.sqrt(self.influence @ self.influence * count / (count - 1)) if count > 1 else math.inf

    def corrected_se(self, scheme: Scheme, capped: bool) -> float:
        """Nadeau and Bengio's standard error, from the spread of several splits that share training rows.

        Their formula gives every further split credit, and so is too small for unsteady learners when rows are
        tested again and again. `capped` counts only as many splits as it takes to test each row once.
        """
        splits = len(self.scores) / (scheme.passes if capped else 1)
        return math.sqrt(np.var(self.scores - self.scores[0], ddof=1) * (1 / splits + scheme.overlap))


def influence_of(deviations: Floats, rows: Ints, groups: Ints | None) -> Floats:
    """The deviations of `rows`, summed within each row or group that occurs."""
    units = rows if groups is None else groups[rows]
    return np.asarray(np.bincount(units, deviations), float)[np.bincount(units) > 0]


def tally_rows(scores: Sequence[Floats], splits: Sequence[Split], weights: Floats, groups: Ints | None) -> Tally:
    """The weighted mean of the splits' row scores."""
    scheme, values = Scheme(splits), np.concatenate(scores)
    shares = weights[scheme.tested] / weights[scheme.tested].sum()
    mean = float(shares @ values)
    by_split = np.bincount(scheme.split_of, shares * values) / np.bincount(scheme.split_of, shares)
    return Tally(mean, by_split, influence_of(shares * (values - mean), scheme.tested, groups), values)


def tied_with_best(tallies: Mapping[str, Tally]) -> list[str]:
    """The names within one standard error of the best, comparing row by row, in the order given."""
    best = max(tallies.values(), key=lambda tally: tally.mean)
    gaps = {name: best - tally for name, tally in tallies.items()}
    return [name for name, gap in gaps.items() if gap.mean <= _usual_se(gap) + 1e-9 * abs(best.mean)]


def _usual_se(gap: Tally) -> float:
    """A few disastrous rows would inflate the error as much as the gap, so it is taken without the extremes."""
    if len(gap.influence) < _ENOUGH_TO_TRIM:
        return gap.plain_se
    usual = np.minimum(gap.influence, np.sort(gap.influence)[-1 - len(gap.influence) // _ENOUGH_TO_TRIM])
    return replace(gap, influence=usual - usual.mean()).plain_se


def summarise_rows(
    scores: Sequence[Floats], splits: Sequence[Split], weights: Floats, groups: Ints | None, method: str
) -> Evaluation:
    """The weighted mean of the splits' row scores, with its uncertainty and without the rows."""
    tally = tally_rows(scores, splits, weights, groups)
    return Evaluation(tally.mean, *uncertainty(tally, Scheme(splits)), tally.scores, method)


def uncertainty(
    tally: Tally, scheme: Scheme, is_share: bool = False, optimism: float = 0.0
) -> tuple[float, tuple[float, float]]:
    """The standard error and 95% interval of a mean. `is_share` says that each row scores 0 or 1.

    The spread of the splits allows for models that vary with their training rows, but a few splits can agree by
    chance or through stratification. So the error is never taken as less than that of the test rows alone.

    A choice among near-equals varies from one data set to the next in a way that its splits do not show.
    `optimism`, the selection score less the honest one, measures that. Half of it is added to the error in quadrature.
    """
    se, freedom = tally.plain_se, max(len(tally.influence) - 1, 1)
    if len(tally.scores) > 1:
        se = max(se, tally.corrected_se(scheme, capped=True))
    se = math.hypot(se, optimism / 2)
    quantile = float(stdtrit(freedom, 0.975))
    if is_share:
        variance = tally.mean * (1 - tally.mean)
        trials = variance / se**2 if variance > 0 and se > 1e-12 else len(tally.influence)
        low, high = wilson(tally.mean, quantile**2 / trials) if trials else (0.0, 1.0)
        return se, (float(low), float(high))
    return se, (tally.mean - quantile * se, tally.mean + quantile * se)
