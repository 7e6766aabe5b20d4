"""Finding the weight under which some draws have given moments. The problem is convex."""

import math

import numpy as np
from scipy.sparse import block_diag, coo_array

from densitas.models.calibration.law import Calibration, Features
from densitas.models.calibration.moments import PairMoments
from densitas.numerics.arrays import Floats, Ints
from densitas.numerics.clock import out_of_time
from densitas.numerics.jit import summing_jit
from densitas.numerics.scalar import fast_log, rough_exp
from densitas.numerics.threads import chunks, parallel_map

CEILING = 6.0
_CHUNK_DRAWS = 4096
_INNER_STEPS = 10
_RESCALED = 3  # steps, after which the guess of the curvature is scaled to what they found


class Solver:
    """Minimises mean(ceiling * softplus(f)) - parameters · target + penalties · parameters² / 2.

    Parameters are one vector: the matrix of pairs, and then the levels of bins.
    """

    def __init__(self, features: Features, bins: Ints, weights: Floats, penalties: Floats) -> None:
        self._features, self._penalties, self._size = features, penalties, int(features.starts[-1])
        parts = [
            (np.ascontiguousarray(bins[:, own]), weights[own] / weights.sum())
            for own in chunks(len(weights), _CHUNK_DRAWS)
        ]
        self._parts = parallel_map(lambda part: (*part, features.values(part[0], np.float32)), parts)
        moments = PairMoments.of(features, bins, weights)
        self._means, self._bin_shares = moments.means, moments.bin_shares(features)
        # Levels add only what a column's own features cannot, or the two would undo each other.
        shares = np.split(self._bin_shares + 1e-9, features.bin_starts[1:-1])
        makers = map(_residual_maker, features.tables, shares, strict=True)
        self._beyond_features = block_diag([coo_array(own) for own in makers], "csr")
        as_if_normal = np.outer(self._means.diagonal(), self._means.diagonal()) + self._means**2
        self._scales = np.sqrt(np.clip((moments.variances + 0.01) / (as_if_normal + 0.01), 0.05, 50))
        self._scales[0, 0] = math.sqrt(0.5)
        self._history: list[tuple[Floats, Floats]] = []
        self._stretch = 1.0
        self.parameters = np.zeros(len(penalties))
        self.parameters[0] = -math.log(CEILING - 1)
        self._total, self.moments = self._evaluate(self.parameters)

    @property
    def calibration(self) -> Calibration:
        pairs, levels = self._split(self.parameters)
        return Calibration(self._features, (pairs + pairs.T) / 2, levels.copy(), CEILING)

    def solve(self, target: Floats, tolerance: float, steps: int) -> None:
        """By up to `steps` of BFGS from the present parameters, until less than `tolerance` nats are left to gain."""

        def objective(parameters: Floats, total: float, moments: Floats) -> tuple[float, Floats]:
            pull = self._penalties * parameters
            return float(total - parameters @ (target - pull / 2)), moments - target + pull

        value, slope = objective(self.parameters, self._total, self.moments)
        history = self._history  # the curvature does not depend on the target
        for _ in range(steps):
            step = -self._inverse_curvature(slope, history)
            if -step @ slope / 2 < tolerance or out_of_time():
                break
            for _ in range(8):
                total, moments = self._evaluate(self.parameters + step)
                following, next_slope = objective(self.parameters + step, total, moments)
                if following <= value + 1e-4 * (step @ slope):
                    break
                step = step * 0.3
            else:
                break
            if step @ (next_slope - slope) > 0:
                history.append((step, next_slope - slope))
            self.parameters, self._total, self.moments = self.parameters + step, total, moments
            value, slope = following, next_slope

    def _split(self, vector: Floats) -> tuple[Floats, Floats]:
        return vector[: self._size**2].reshape(self._size, -1), vector[self._size**2 :]

    def _evaluate(self, parameters: Floats) -> tuple[float, Floats]:
        pairs, levels = self._split(parameters)
        single = pairs.astype(np.float32)

        def of(part: tuple[Ints, Floats, Floats]) -> Floats:
            bins, shares, values = part
            weighted, counts = values @ single, np.zeros(len(levels))
            total = _weigh_draws(values, bins, levels, shares, weighted, counts)
            return np.r_[total, (weighted.T @ weighted).ravel(), counts]

        total = np.sum(parallel_map(of, self._parts), axis=0)
        return float(total[0]), total[1:]

    def _inverse_curvature(self, vector: Floats, history: list[tuple[Floats, Floats]]) -> Floats:
        shares = []
        for step, change in reversed(history):
            shares.append(step @ vector / (step @ change))
            vector = vector - shares[-1] * change
        vector = self._approximate_inverse(vector)
        if len(history) % _RESCALED == 1:
            step, change = history[-1]
            self._stretch = float(step @ change / (change @ self._approximate_inverse(change)))
        vector *= self._stretch
        for (step, change), share in zip(history, reversed(shares), strict=True):
            vector = vector + step * (share - change @ vector / (step @ change))
        return vector

    def _approximate_inverse(self, vector: Floats) -> Floats:
        """Solve the curvature that normal features with moments M would give, W -> 2 M W M + tr(M W) M, penalised."""
        (left, of_bins), (penalties, of_levels) = self._split(vector), self._split(self._penalties)
        diagonal = 2 * self._scales**2 * np.outer(self._means.diagonal(), self._means.diagonal()) + penalties + 1e-9
        found, direction, earlier = np.zeros(left.shape), np.zeros(left.shape), math.inf
        means = self._means.astype(np.float32)
        for _ in range(_INNER_STEPS):  # conjugate gradients
            size = np.vdot(left, left / diagonal)
            if size < 1e-30:
                break
            direction, earlier = left / diagonal + size / earlier * direction, size
            image = (
                2 * self._scales * (means @ (self._scales * direction).astype(np.float32) @ means)
                + penalties * direction
            )
            image += np.vdot(self._means, direction) * self._means
            length = size / np.vdot(direction, image)
            found, left = found + length * direction, left - length * image
        levels = self._beyond_features @ (self._beyond_features.T @ of_bins / (self._bin_shares + of_levels))
        return np.r_[found.ravel(), levels]


def _residual_maker(table: Floats, shares: Floats) -> Floats:
    """The matrix that takes out of a function of the bins what a constant and the features explain."""
    terms = np.column_stack([np.ones(len(table)), table])
    return np.eye(len(table)) - terms @ np.linalg.pinv(terms * np.sqrt(shares)[:, None], 1e-6) * np.sqrt(shares)


@summing_jit
def _weigh_draws(values: Floats, bins: Ints, levels: Floats, shares: Floats, work: Floats, counts: Floats) -> float:
    """The mean of ceiling * softplus(f). Adds each draw's weight to the `counts` of its (column, draw) `bins`.

    `work` comes as the features times the matrix of pairs, and leaves as the features times the weight's root.
    """
    logits, weights, total = np.empty(len(shares)), np.empty(len(shares)), 0.0
    for i in range(len(shares)):
        logit = np.float32(0)
        for k in range(values.shape[1]):
            logit += work[i, k] * values[i, k]
        logits[i] = logit
    for column in range(len(bins)):
        for i in range(len(shares)):
            logits[i] += levels[np.uint32(bins[column, i])]
    for i in range(len(shares)):
        less = rough_exp(-abs(logits[i]))
        total += CEILING * shares[i] * (max(logits[i], 0.0) + fast_log(1 + less))
        weights[i] = CEILING * shares[i] * (1.0 if logits[i] > 0 else less) / (1 + less)
    for i in range(len(shares)):
        root = np.float32(math.sqrt(max(weights[i], 1e-20)))
        for k in range(values.shape[1]):
            work[i, k] = values[i, k] * root
        for column in range(len(bins)):
            counts[np.uint32(bins[column, i])] += weights[i]
    return total
