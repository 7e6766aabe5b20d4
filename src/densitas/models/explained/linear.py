"""The linear start of a regression, under a prior that is learned from the rows.

The prior of every coefficient is one mixture of centred normals, fitted by variational empirical Bayes (Kim, Wang,
Carbonetto and Stephens, 2024). It comes out like ridge where many terms are weak, and sparse where a few are strong.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from densitas.numerics.arrays import Floats, Ints
from densitas.numerics.jit import summing_jit
from densitas.numerics.scalar import rough_exp
from densitas.numerics.search import log_totals

_PRIOR_WIDTHS = 10
_SWEEPS = 25
_ROBUST_STEPS, _NEWTON_STEPS = 3, 5
_HUBER = 2.0  # robust sds
_LARGEST_STEP = 6.0  # in a logit
_LARGEST_LOGIT_SD = 4.0
_MOST_GRAM_CELLS = 4_000_000


@dataclass(frozen=True, eq=False)
class Start:
    """The (term, output) coefficients and each wide column's (label, output) effects.

    `fitted` has the (output, row) values in the training rows, each without its own share in its labels' effects.
    """

    intercepts: Floats
    coefficients: Floats
    effects: list[Floats]
    fitted: Floats

    def __call__(self, terms: Floats, codes: Sequence[Ints]) -> Floats:
        of_labels = sum(effects[own] for effects, own in zip(self.effects, codes, strict=True))
        return (self.intercepts + terms @ self.coefficients + of_labels).T


class _Line:
    """One output, fitted again and again to a working response. Its Gram matrix has the precision of `terms`."""

    def __init__(self, terms: Floats, codes: Sequence[Ints], sizes: Sequence[int], intercept: float) -> None:
        self._terms, self._codes, self.intercept = terms, codes, intercept
        self.coefficients: Floats = np.zeros(terms.shape[1])
        self.effects = [np.zeros(size + 1) for size in sizes]
        self._of_labels, self._left_out = np.zeros((2, len(codes), len(terms)))
        self._of_terms = np.full(len(terms), intercept)

    @property
    def fitted(self) -> Floats:
        return self._of_terms + self._of_labels.sum(0)

    @property
    def honest(self) -> Floats:
        return self._of_terms + self._left_out.sum(0)

    def update(self, response: Floats, precisions: Floats, largest_sd: float, is_sparse: bool) -> None:
        rest = response - self._left_out.sum(0)
        shares, roots = (x.astype(self._terms.dtype) for x in (precisions / precisions.sum(), np.sqrt(precisions)))
        means, level = shares @ self._terms, precisions @ rest / precisions.sum()
        if self._terms.shape[1]:
            scaled = self._terms - means
            scaled *= roots[:, None]
            pull = (((rest - level) * roots).astype(roots.dtype) @ scaled).astype(float)
            gram = (scaled.T @ scaled).astype(float)
            self.coefficients = _ridge(gram, pull, largest_sd)
            if is_sparse:
                least_sd = min(0.3 / math.sqrt(gram.diagonal().max() + 1e-300), largest_sd / 10)
                _sweep(
                    gram, pull, np.r_[0.0, np.geomspace(least_sd, largest_sd, _PRIOR_WIDTHS) ** 2], self.coefficients
                )
        self.intercept = float(level - means @ self.coefficients)
        self._of_terms = np.float64(self.intercept) + self._terms @ self.coefficients.astype(self._terms.dtype)
        for place, codes in enumerate(self._codes):
            pulls = (response - self.fitted + self._of_labels[place]) * precisions
            sums, totals = (np.bincount(codes, x, len(self.effects[place])) for x in (pulls, precisions))
            variance = np.clip((sums @ sums - totals.sum()) / (totals @ totals), 1e-12 * largest_sd**2, largest_sd**2)
            self.effects[place] = sums / (totals + 1 / variance)
            self._of_labels[place] = self.effects[place][codes]
            self._left_out[place] = (sums[codes] - pulls) / (totals[codes] - precisions + 1 / variance)


def _start(lines: Sequence[_Line]) -> Start:
    effects = [np.column_stack(own) for own in zip(*(line.effects for line in lines), strict=True)]
    coefficients = np.column_stack([line.coefficients for line in lines])
    return Start(np.array([x.intercept for x in lines]), coefficients, effects, np.array([x.honest for x in lines]))


def number_start(terms: Floats, codes: Sequence[Ints], sizes: Sequence[int], values: Floats, weights: Floats) -> Start:
    """Rows far from the line count for less, as under Huber's loss."""
    line, sd = _Line(terms, codes, sizes, float(np.median(values))), float(values.std()) or 1.0
    for step in range(_ROBUST_STEPS + 1):
        residuals = np.abs(values - line.fitted)
        cap = _HUBER * robust_sd(residuals, sd)
        # The first residuals are those of a constant; later ones are flattered by as many terms as were fitted.
        active = int(np.count_nonzero(np.abs(line.coefficients) > cap / _HUBER / math.sqrt(len(values))))
        used = min(active + sum(sizes), 0.7 * len(values))
        variance = np.minimum(residuals, 2 * cap) ** 2 @ weights / weights.sum() / (1 - used / len(values))
        precisions = weights * np.minimum(1, cap / (residuals + 1e-300)) / max(variance, 1e-14 * sd**2)
        line.update(values, precisions, 3 * sd, is_sparse=step > 0)
    return _start([line])


def label_start(
    terms: Floats, codes: Sequence[Ints], sizes: Sequence[int], labels: Ints, count: int, weights: Floats
) -> Start:
    """Multinomial logits, by Newton steps on one label at a time. Of two labels, the first keeps a logit of 0."""
    shares = np.log(np.bincount(labels, weights, count) + 0.5)
    terms = terms.astype(np.float32)  # logits need few digits
    lines = [_Line(terms, codes, sizes, share - shares[0]) for share in shares]
    logits, steps = np.array([line.fitted for line in lines]), _NEWTON_STEPS if count == 2 else _NEWTON_STEPS - 2
    for step in range(steps):
        for label in range(int(count == 2), count):
            chances = np.clip(np.exp(logits[label] - log_totals(logits)), 1e-6, 1 - 1e-6)
            misses = (labels == label) - chances
            curvatures = np.maximum(chances * (1 - chances), np.abs(misses) / (_LARGEST_STEP if step else 2.0))
            working = logits[label] + misses / curvatures
            lines[label].update(working, weights * curvatures, _LARGEST_LOGIT_SD, is_sparse=step >= steps - 2)
            logits[label] = lines[label].fitted
    return _start(lines)


def robust_sd(distances: Floats, scale: float) -> float:
    """From absolute residuals, even if most are 0."""
    return max(1.48 * float(np.median(distances)), 0.3 * float(distances.mean()), 1e-7 * scale)


def _ridge(gram: Floats, pull: Floats, largest_sd: float) -> Floats:
    """The posterior mean under the one normal prior of highest marginal likelihood."""
    curvatures, directions = np.linalg.eigh(gram)
    curvatures, pulls = np.maximum(curvatures, 0), directions.T @ pull
    variances = (largest_sd * np.geomspace(1e-4, 1, 33))[:, None] ** 2
    merits = (pulls**2 * variances / (1 + variances * curvatures) - np.log1p(variances * curvatures)).sum(1)
    return directions @ (pulls / (curvatures + 1 / variances[merits.argmax()]))


@summing_jit
def _sweep(gram: Floats, pull: Floats, variances: Floats, coefficients: Floats) -> None:
    """Coordinate ascent on the coefficients' posterior means, in place, and on the prior's weights."""
    terms, widths = len(pull), len(variances)
    shares, claimed, chances = np.full(widths, 1 / widths), np.empty(widths), np.empty(widths)
    gains, heights = np.empty((terms, widths)), np.empty((terms, widths))
    for j in range(terms):
        for k in range(widths):
            spread = 1 + variances[k] * gram[j, j]
            gains[j, k], heights[j, k] = variances[k] / spread, 1 / math.sqrt(spread)
    for _ in range(_SWEEPS):
        for k in range(widths):
            claimed[k] = 0.1 + 0.9 * (k == 0)
        for j in range(terms):
            own = pull[j] + gram[j, j] * coefficients[j]
            for i in range(terms):
                own -= gram[j, i] * coefficients[i]
            total, mean = 0.0, 0.0
            for k in range(widths):  # relative to the widest prior, under which the exponent is largest
                chances[k] = shares[k] * heights[j, k] * rough_exp(0.5 * own * own * (gains[j, k] - gains[j, -1]))
                total += chances[k]
            for k in range(widths):
                claimed[k] += chances[k] / total
                mean += chances[k] / total * own * gains[j, k]
            coefficients[j] = mean
        for k in range(widths):
            shares[k] = claimed[k] / (terms + 0.9 + 0.1 * widths)
