"""Tests of the difference between two models that were scored on the same splits."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr, fdtrc, stdtr, stdtrit

from densitas.errors import DensitasError, check_choice, listing
from densitas.families.student_t import StudentT
from densitas.numerics.arrays import Floats
from densitas.selection.splits import Scheme
from densitas.selection.summary import Tally

TESTS = {
    "corrected-t": "corrected resampled t-test",
    "capped-t": "corrected resampled t-test, capped for repeats",
    "5x2cv-f": "combined 5x2cv F-test",
    "5x2cv-t": "5x2cv t-test",
    "mcnemar": "McNemar's exact test",
    "paired-t": "paired t-test on the held-out rows",
}


@dataclass(frozen=True)
class Posterior:
    """What is known of a difference: Student's t with `df` degrees of freedom, or a point if `scale` is 0."""

    mean: float
    scale: float
    df: int

    def pdf(self, x: Floats) -> Floats:
        return StudentT(self.df, self.mean, self.scale).pdf(x)

    def above(self, x: float) -> float:
        return float(stdtr(self.df, (self.mean - x) / self.scale) if self.scale else self.mean > x)

    def below(self, x: float) -> float:
        return float(stdtr(self.df, (x - self.mean) / self.scale) if self.scale else self.mean < x)

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        reach = float(stdtrit(self.df, (1 + level) / 2)) * self.scale
        return self.mean - reach, self.mean + reach


def choose_test(test: str, scheme: Scheme, is_right_or_wrong: bool) -> str:
    """The test asked for, if it is valid for the scheme. "auto" takes the first that is."""
    check_choice("test", test, ("auto", *TESTS))
    if len(scheme.splits) == 1:
        valid = ["mcnemar", "paired-t"] if is_right_or_wrong else ["paired-t"]
    else:
        valid = ["capped-t", "corrected-t"] if scheme.passes > 1 else ["corrected-t", "capped-t"]
        valid += ["5x2cv-f", "5x2cv-t"] if scheme.kind == "5x2cv" else []
    if test != "auto" and test not in valid:
        raise DensitasError(f"test={test!r} is not valid for this scoring and {scheme.method}. Use {listing(valid)}.")
    return valid[0] if test == "auto" else test


def posterior_of(gap: Tally, scheme: Scheme, capped: bool = False) -> Posterior:
    """Corani and Benavoli's correlated t posterior for several splits; the plain one over the rows of a lone split."""
    units = max(len(gap.influence) - 1, 1)
    if len(gap.scores) == 1:
        return Posterior(gap.mean, gap.plain_se, units)
    se = gap.corrected_se(scheme, capped)
    # Stratified folds can agree to the last digit although their rows do not.
    return Posterior(gap.mean, se if se > 1e-6 * gap.plain_se else gap.plain_se, min(len(gap.scores) - 1, units))


def p_value(test: str, gap: Tally, posterior: Posterior) -> float:
    """The two-sided p-value of no difference."""
    if test == "mcnemar" and gap.values is not None:
        wins, losses = int(np.sum(gap.values > 0)), int(np.sum(gap.values < 0))
        return min(1.0, 2 * float(bdtr(min(wins, losses), wins + losses, 0.5))) if wins != losses else 1.0
    if test.startswith("5x2cv"):
        square, variance = np.mean(gap.scores**2), gap.scores.reshape(5, 2).var(1, ddof=1).mean()
        if variance > 1e-12 * square:
            if test == "5x2cv-f":  # Alpaydin (1999)
                return float(fdtrc(10, 5, square / variance))
            return 2 * float(stdtr(5, -abs(gap.scores[0]) / math.sqrt(variance)))  # Dietterich (1998)
    return 2 * min(posterior.above(0), posterior.below(0)) if posterior.mean else 1.0


def holm(p_values: Floats) -> Floats:
    """Holm's adjusted p-values, which bound the chance of any false finding among them."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1.0)
