"""Numbers that are independent given a few hidden normal factors. A row costs its length times the factors squared."""

import math
from dataclasses import dataclass

import numpy as np

from densitas.core.dice import Dice
from densitas.core.law import ManyDraws, Profile
from densitas.core.tables import Grid, Table, Tables, Wanted
from densitas.core.validation import Sizes, check_floats, require
from densitas.numerics.arrays import Bools, Floats
from densitas.numerics.gaussian import interval_quantiles, mixture_log_probs, mixture_masses
from densitas.numerics.jit import summing_jit
from densitas.numerics.scalar import LOG_2PI, normal_interval
from densitas.numerics.threads import chunks, parallel_map
from densitas.table.evidence import Evidence

_CHUNK_ROWS = 256
_GIBBS_SWEEPS = 8
_NARROW = 2.0  # sds of the noise, within which a cell acts as a little more of it


@dataclass(frozen=True, eq=False)
class CommonFactors(ManyDraws):
    """A row is `means` + `loadings` @ factors + noise, whose variances are `noise`."""

    means: Floats
    loadings: Floats
    noise: Floats

    def log_prob(self, evidence: Evidence) -> Floats:
        return self._posterior(evidence)[0]

    def profile(self, evidence: Evidence, column: int) -> Profile:
        log_rest, centres, covariances = self._posterior(evidence, without=column)
        means, shared = self._signal(column, centres, covariances)
        variances = shared + self.noise[column]
        return lambda rows, lower, upper: mixture_log_probs(
            log_rest[None], means[None], variances[None], np.array(rows), np.array(lower), np.array(upper)
        )

    def tabulate(self, evidence: Evidence, wanted: Wanted) -> Tables:
        log_probs, centres, covariances = self._posterior(evidence)

        def table(column: int, grid: Grid) -> Table:
            """A narrow cell is divided out of the factors' posterior. Without a wide one, that is worked out again."""
            rows, noise = wanted[column], self.noise[column]
            lower, upper = evidence.lower[rows, column], evidence.upper[rows, column]
            means, shared = self._signal(column, centres[rows], covariances[rows])
            is_wide = upper - lower > _NARROW * math.sqrt(noise)
            precisions = np.nan_to_num(1 / (noise + (upper - lower) ** 2 / 12)) * ~is_wide
            shared /= 1 - shared * precisions
            means += shared * precisions * np.where(precisions > 0, means - (lower + upper) / 2, 0)
            if is_wide.any():
                without = self._posterior(evidence.take(rows[is_wide]), without=column)[1:]
                means[is_wide], shared[is_wide] = self._signal(column, *without)
            laws = np.column_stack([np.ones(len(rows)), means, shared + noise])

            def log_scales() -> Floats:
                parameters = np.zeros((1, len(rows))), means[None], (shared + noise)[None]
                return log_probs[rows] - mixture_log_probs(*parameters, np.arange(len(rows)), lower, upper)

            return Table(mixture_masses(laws[:, :, None], grid.edges), log_scales)

        return table

    def draw_many(self, evidence: Evidence, dice: Dice) -> Floats:
        size = self.loadings.shape[1]
        _, centres, covariances = self._posterior(evidence)
        factors = _drawn(centres[dice.rows], np.linalg.cholesky(covariances)[dice.rows], dice.part(0).normal(size))
        spans = np.flatnonzero(evidence.span_flags.any(0))
        # Within wide limits the factors are not normal, so they and those columns are drawn in turn.
        if len(spans):
            lower = np.where(evidence.span_flags, np.nan, evidence.lower)
            _, centres, covariances = self._posterior(Evidence(lower, evidence.upper))
            prior, slopes = np.linalg.inv(covariances), self.loadings[spans] / self.noise[spans, None]
            is_span = evidence.span_flags[:, spans]
            spread = np.linalg.inv(prior + np.einsum("ij,jk,jl->ikl", is_span, slopes, self.loadings[spans]))
            pull, roots = np.einsum("ikl,il->ik", prior, centres), np.linalg.cholesky(spread)[dice.rows]
            for sweep in range(1, 1 + _GIBBS_SWEEPS):
                values = self._values(evidence, spans, factors, dice.part(2 * sweep)) - self.means[spans]
                middles = np.einsum(
                    "ikl,il->ik", spread[dice.rows], pull[dice.rows] + values * is_span[dice.rows] @ slopes
                )
                factors = _drawn(middles, roots, dice.part(2 * sweep + 1).normal(size))
        return self._values(evidence, np.arange(len(self.means)), factors, dice.part(1))

    def _signal(self, column: int, centres: Floats, covariances: Floats) -> tuple[Floats, Floats]:
        """A column's mean, and its variance without the noise, under each row's law of the factors."""
        loading = self.loadings[column]
        return self.means[column] + centres @ loading, covariances @ loading @ loading

    def _values(self, evidence: Evidence, columns: np.ndarray, factors: Floats, dice: Dice) -> Floats:
        """Draws of some columns given the factors, within their limits."""
        middles, sds = self.means[columns] + factors @ self.loadings[columns].T, np.sqrt(self.noise[columns])
        draws = middles + sds * dice.normal(len(columns))
        for place in np.flatnonzero(~np.isnan(evidence.lower[:, columns]).all(0)).tolist():
            lower, upper = (ends[dice.rows, columns[place]] for ends in (evidence.lower, evidence.upper))
            own, middle = lower < upper, middles[:, place]
            low, high = ((end - middle)[own] / sds[place] for end in (lower, upper))
            draws[own, place] = middle[own] + sds[place] * interval_quantiles(low, high, dice.uniform(place)[own])
            draws[:, place] = np.fmin(np.fmax(draws[:, place], lower), upper)
        return draws

    def _posterior(self, evidence: Evidence, without: int | None = None) -> tuple[Floats, Floats, Floats]:
        """Each row's log-probability, and the mean and covariance of its factors."""

        def of(rows: slice) -> tuple[Floats, Floats, Floats]:
            lower, upper = (np.array(ends[rows], order="C") for ends in (evidence.lower, evidence.upper))
            if without is not None:
                lower[:, without] = np.nan
            spans = np.array(evidence.span_flags[rows], order="C")
            return _filtered(lower, upper, spans, *map(np.array, (self.means, self.loadings, self.noise)))

        log_probs, centres, covariances = zip(
            *parallel_map(of, chunks(len(evidence), _CHUNK_ROWS) or [slice(0)]), strict=True
        )
        return np.concatenate(log_probs), np.concatenate(centres), np.concatenate(covariances)

    def validate(self, sizes: Sizes) -> None:
        require(not any(sizes) and self.loadings.shape[-1] > 0, "the columns of a law")
        check_floats(self.means, [len(sizes)])
        check_floats(self.loadings, [len(sizes), self.loadings.shape[-1]])
        check_floats(self.noise, [len(sizes)], least=1e-300)


def _drawn(centres: Floats, roots: Floats, normals: Floats) -> Floats:
    return centres + np.einsum("ikl,il->ik", roots, normals)


@summing_jit
def _filtered(
    lower: Floats, upper: Floats, spans: Bools, means: Floats, loadings: Floats, noise: Floats
) -> tuple[Floats, Floats, Floats]:
    """A Kalman filter along each row. After an interval, the factors are taken as normal, as in `gaussian.absorb`.

    That errs least for narrow intervals, so spans come last.
    """
    (rows, columns), size = lower.shape, loadings.shape[1]
    log_probs, centres, covariances = np.zeros(rows), np.zeros((rows, size)), np.zeros((rows, size, size))
    link = np.empty(size)
    for i in range(rows):
        for a in range(size):
            covariances[i, a, a] = 1.0
        for step in range(2 * columns):
            j = step if step < columns else step - columns
            if math.isnan(lower[i, j]) or spans[i, j] != (step >= columns):
                continue
            mean, variance = means[j], noise[j]
            for a in range(size):
                total = 0.0
                for b in range(size):
                    total += covariances[i, a, b] * loadings[j, b]
                link[a] = total
                mean += centres[i, a] * loadings[j, a]
                variance += total * loadings[j, a]
            sd = math.sqrt(variance)
            if lower[i, j] == upper[i, j]:
                shift, left = (lower[i, j] - mean) / sd, 0.0
                log_probs[i] -= 0.5 * (shift * shift + LOG_2PI) + math.log(sd)
            else:
                log_prob, shift, left = normal_interval((lower[i, j] - mean) / sd, (upper[i, j] - mean) / sd)
                log_probs[i] += log_prob
            if log_probs[i] == -math.inf:
                break
            for a in range(size):
                centres[i, a] += link[a] * shift / sd
                gain = link[a] * (1 - left) / variance
                for b in range(size):
                    covariances[i, a, b] -= gain * link[b]
    return log_probs, centres, covariances
