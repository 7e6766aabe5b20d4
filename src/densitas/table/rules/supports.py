"""Which few columns may add up to another: a screen on a sample, for formulas to be fitted on all rows."""

import math
from collections.abc import Iterator

import numpy as np

from densitas.numerics.arrays import Bools, Floats, Ints

_ROWS = 400
_FEWEST_ROWS = 12
_MOST_TERMS = 12
_LEAST_GAIN = 0.08  # of the variance that is left, for one more term
_POOL = 256  # columns; a wider table offers each only those most correlated with it
_NARROW_POOL = 48
_FAR = 4.0  # standard deviations, from which a value counts for less
_CLOSE = 0.03  # of a standard deviation: a typical residual that is worth a proper fit
_SLIPS = 0.04  # of the screened rows
_JOINT_ROWS = 2000
_JOINT_RESIDUAL = 0.2  # of the variance, with slips still in
_RIDGE = 1e-9
_NOTHING_LEFT = 1e-19  # of the variance. A fee beside a price of billions is still more
_LEAST_SCALE = 1e-6  # of residuals; below it are only float error and the ridge's pull


class Supports:
    """`halves` is how far rounding may have moved each column's typical value."""

    def __init__(self, sample: Floats, halves: Floats) -> None:
        self.known = ~np.isnan(sample)
        centre, scale = np.array([_centre_and_scale(values[:_JOINT_ROWS]) for values in sample.T]).T
        self.scores, self.halves = np.where(self.known, (sample - centre) / scale, 0.0), halves / scale
        self.head = np.asfortranarray(self.scores[:_ROWS])
        self.squares = self.head**2
        self.clipped = self.head.clip(-_FAR, _FAR)
        self.clipped /= np.maximum(np.linalg.norm(self.clipped, axis=0), 1e-9)

    def greedy(self, target: int, allowed: Bools) -> list[int]:
        """Forward selection, each step on the rows that have the terms so far. Empty if it ends far from a formula."""
        pool, present = np.arange(len(allowed)), np.flatnonzero(self.known[:, target])
        scores, squares, known = self.head, self.squares, self.known[:_ROWS]
        if len(pool) > _POOL:
            likeness = np.abs(self.clipped[:, target] @ self.clipped) * allowed
            likeness[target] = np.inf
            pool = np.sort(np.argpartition(-likeness, _NARROW_POOL)[:_NARROW_POOL])
        if len(pool) < len(allowed) or 2 * known[:, target].sum() < len(known):
            scores, known = self.scores[np.ix_(present[:_ROWS], pool)], self.known[np.ix_(present[:_ROWS], pool)]
            squares = scores**2
        own = int(np.searchsorted(pool, target))
        y, free, terms = scores[:, own], allowed[pool], list[int]()
        trust = known[:, own] / np.maximum(squares[:, own] / _FAR**2, 1)
        design, weights, residual, rounding, enough = np.ones((len(y), 1)), trust, y, 0.0, 0
        while len(terms) < _MOST_TERMS and (count := np.count_nonzero(trust) - len(terms)) >= _FEWEST_ROWS:
            weighted = design.T * weights
            inverse = np.linalg.inv(weighted @ design + _RIDGE * np.eye(len(terms) + 1))
            residual = y - design @ (inverse @ (weighted @ y))
            if (left := float(weights @ residual**2)) < _NOTHING_LEFT * count:
                break
            products = np.vstack([weighted, weights * residual]) @ scores
            unexplained = weights @ squares - (products[:-1] * (inverse @ products[:-1])).sum(0)
            gains = free * products[-1] ** 2 / np.maximum(unexplained, _RIDGE * count) / left
            best = int(gains.argmax())
            if gains[best] < min(max(_LEAST_GAIN, (2 * math.log(len(pool)) + 4) / count), 0.4):
                break
            terms.append(best)
            free[best], design = False, np.column_stack([design, scores[:, best]])
            trust = trust * known[:, best] / np.maximum(squares[:, best] / _FAR**2, 1)
            slopes, residual, weights = reweighted(design, y, trust, 2)
            rounding = self.halves[target] + np.abs(slopes[1:]) @ self.halves[pool[terms]]
            if not enough and (np.abs(residual[trust > 0]) > rounding).sum() <= _SLIPS * count:
                enough = len(terms)
        if not terms or not len(errors := np.sort(np.abs(residual[trust > 0]))):
            return []
        # The upper quartile, since the median residual of a column that is mostly zero says nothing.
        if errors[len(errors) * 3 // 4] > _CLOSE + min(rounding, 5 * _CLOSE):
            return []
        # Past what rounding explains, further terms only fit its noise, unless they end in an exact formula.
        is_exact = errors[int(len(errors) * (1 - _SLIPS))] <= 1.1 * self.halves[target] + _RIDGE**0.5
        return pool[terms if is_exact or not enough else terms[:enough]].tolist()

    def joint(self, allowed: Bools) -> Iterator[list[int]]:
        """Long sums, in which no term stands out alone, from regressions on all other columns. Best first."""
        columns = np.flatnonzero(allowed)
        for start in range(0, max(len(columns) - _POOL // 2, 1), _POOL // 2):  # related columns tend to be neighbours
            block, complete = self._complete(columns[start : start + _POOL])
            if len(block) < 3:
                continue
            centred = self.scores[np.ix_(complete, block)]
            weights = 1 / np.maximum((np.abs(centred).max(1) / (3 * _FAR)) ** 2, 1)
            centred = (centred - weights @ centred / weights.sum()) * np.sqrt(weights)[:, None]
            norms = np.linalg.norm(centred, axis=0)
            block, centred = block[norms > 1e-6], centred[:, norms > 1e-6] / norms[norms > 1e-6]
            precision = np.linalg.inv(centred.T @ centred + _RIDGE * np.eye(len(block)))
            diagonal, spare = precision.diagonal(), len(complete) - len(block)
            for i in np.argsort(-diagonal).tolist():
                if diagonal[i] * _JOINT_RESIDUAL < len(complete) / spare:
                    break
                partial = precision[i] ** 2 / diagonal[i] / diagonal
                if (terms := partial * spare > 16 * (1 - partial)).sum() > 2:
                    yield [int(block[i]), *(j for j in block[terms].tolist() if j != block[i])]

    def _complete(self, block: Ints) -> tuple[Ints, Ints]:
        """As many of the columns as leave enough complete rows, and those rows."""
        block = block[np.argsort(-self.known[:, block].sum(0), kind="stable")]
        whole = np.logical_and.accumulate(self.known[:, block], axis=1)
        size = int((whole.sum(0) >= 1.5 * np.arange(len(block)) + 2 * _FEWEST_ROWS).sum())
        return block[:size], np.flatnonzero(whole[:, size - 1])[:_JOINT_ROWS] if size else block[:0]


def _centre_and_scale(values: Floats) -> tuple[float, float]:
    """Of all but the outermost values, which may be slips, unless the others are all alike."""
    ordered = np.sort(values[~np.isnan(values)])
    if not len(ordered) or ordered[0] == ordered[-1]:
        return float(ordered[0]) if len(ordered) else 0.0, 1.0
    trim = len(ordered) // 40
    inner = ordered.clip(ordered[trim], ordered[-1 - trim]) if ordered[trim] < ordered[-1 - trim] else ordered
    return float(inner.mean()), float(inner.std()) or 1.0


def reweighted(design: Floats, y: Floats, trust: Floats, rounds: int) -> tuple[Floats, Floats, Floats]:
    """Least squares that heeds large residuals less at each round: the slopes, residuals and weights."""
    weights, ridge = trust, _RIDGE**1.5 * np.eye(design.shape[1])
    for _ in range(rounds):
        weighted = design.T * weights
        gram = weighted @ design
        slopes = np.linalg.solve(gram + ridge * (1 + gram.trace()), weighted @ y)
        residual = y - design @ slopes
        scale = 3 * float(weights @ np.abs(residual)) / max(float(weights.sum()), _RIDGE) + _LEAST_SCALE
        weights = trust / (1 + (residual / scale) ** 2)
    return slopes, residual, weights
