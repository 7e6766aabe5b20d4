"""The law of a kernel density estimate whose Gaussian kernel has a full covariance matrix."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from densitas.core.law import Law
from densitas.core.validation import (
    Sizes,
    check_floats,
)
from densitas.models.kde.law import KernelMixture
from densitas.models.kde.shapes import fold
from densitas.models.mixture.law import GaussianMixture
from densitas.numerics.arrays import Bools, Floats, pick
from densitas.numerics.distinct import row_groups
from densitas.numerics.search import draw_indices
from densitas.numerics.threads import serial_blas
from densitas.table.evidence import Evidence

_REACH = 7  # sds beyond a bound, past which a kernel has no mass to speak of


@dataclass(frozen=True, eq=False)
class CorrelatedKernels(Law):
    """`product` with its numbers' kernels replaced by one Gaussian, which is likewise reflected at the bounds."""

    product: KernelMixture
    covariance: Floats

    def log_prob(self, evidence: Evidence) -> Floats:
        total = np.full(len(evidence), -np.inf)
        for image, possible in self._images(evidence):
            total[possible] = np.logaddexp(total[possible], self._unfolded(image.take(possible)))
        return total

    def draw(self, evidence: Evidence, rng: np.random.Generator) -> Floats:
        if evidence.is_blank:
            draws = self._unconditional(len(evidence), rng)
        else:
            draws = np.vstack([self._draw_given(evidence.take(rows), rng) for rows in self._draw_batches(evidence)])
        for j in self._numbers:
            draws[:, j] = fold(draws[:, j], *self.product.bounds[j])
        return np.fmin(np.fmax(draws, evidence.lower), evidence.upper)

    def _unconditional(self, count: int, rng: np.random.Generator) -> Floats:
        chosen = draw_indices(self.product.weights, count, rng)
        draws = self.product.centres[chosen]
        draws[:, self._numbers] += (
            rng.standard_normal((count, len(self._numbers))) @ np.linalg.cholesky(self.covariance).T
        )
        for j, table in zip(self._labels, self._mixture.tables, strict=True):
            draws[:, j] = (table[chosen].cumsum(1)[:, :-1] <= rng.random((count, 1))).sum(1)
        return draws

    def _draw_batches(self, evidence: Evidence) -> list[slice]:
        return [slice(None)] if evidence.is_repeated else self.product.batches(len(evidence))

    def _draw_given(self, evidence: Evidence, rng: np.random.Generator) -> Floats:
        telling = evidence.take(slice(1)) if evidence.is_repeated else evidence
        log_probs = np.array([np.where(ok, self._unfolded(image), -1e300) for image, ok in self._images(telling)])
        chosen = pick(np.broadcast_to(log_probs, (len(log_probs), len(evidence))), rng)
        draws = np.empty(evidence.lower.shape)
        for index, (image, _) in enumerate(self._images(evidence)):
            if (rows := chosen == index).any():
                draws[rows] = self._mixture.draw(image.take(rows), rng)
        return draws

    @cached_property
    def mirrors(self) -> list[list[tuple[float, ...]]]:
        """By number and image: the mirrors in which it is reflected, in turn."""
        found = []
        for (low, high), variance in zip(self.product.bounds[self._numbers], np.diag(self.covariance), strict=True):
            depth = max(1, math.ceil(_REACH * math.sqrt(variance) / (high - low)))
            chains: list[tuple[float, ...]] = [()]
            for bound, step in ((low, low - high), (high, high - low)):
                if math.isfinite(bound):
                    chain = (bound, *(bound + k * step for k in range(1, depth)))
                    chains += [chain[: k + 1] for k in range(depth)]
            found.append(chains)
        return found

    def _images(self, evidence: Evidence) -> Iterator[tuple[Evidence, Bools]]:
        """Each mirror image of the evidence, and the rows in which it counts. A missing value is its own only image."""
        least, most = self.product.bounds.T
        lower, upper = np.maximum(evidence.lower, least), np.minimum(evidence.upper, most)
        inside = ~((lower > upper) | ((lower == upper) & (evidence.lower < evidence.upper))).any(1)
        is_missing = np.isnan(lower)
        choices = [[()] if is_missing[:, j].all() else own for j, own in zip(self._numbers, self.mirrors, strict=True)]
        for chains in itertools.product(*choices):
            low, high, possible = lower.copy(), upper.copy(), inside.copy()
            for j, chain in zip(self._numbers, chains, strict=True):
                for mirror in chain:
                    low[:, j], high[:, j] = 2 * mirror - high[:, j], 2 * mirror - low[:, j]
                    possible &= ~is_missing[:, j]
            yield Evidence(low, high, evidence.spans, evidence.masks), possible

    def _unfolded(self, evidence: Evidence) -> Floats:
        """Exact numbers are whitened, which makes the kernel a product again. Cells and intervals cannot be."""
        log_probs = np.empty(len(evidence))
        is_vague = (evidence.lower < evidence.upper).any(1)
        vague, exact = np.flatnonzero(is_vague), np.flatnonzero(~is_vague)
        for part in self.product.batches(len(vague)):
            log_probs[vague[part]] = self._mixture.log_prob(evidence.take(vague[part]))
        for group in row_groups(np.isnan(evidence.lower[exact][:, self._numbers])):
            log_probs[exact[group]] = self._whitened(evidence.take(exact[group]))
        return log_probs

    def _whitened(self, evidence: Evidence) -> Floats:
        law, is_known = self.product, ~np.isnan(evidence.lower[0, self._numbers])
        known, root = np.array(self._numbers)[is_known], np.linalg.cholesky(self.covariance[is_known][:, is_known])

        def whiten(rows: Floats) -> Floats:
            rows = np.array(rows, order="F")
            with serial_blas:
                rows.T[known] = np.linalg.inv(root) @ (rows.T[known] - law.origin[known, None])
            return rows

        units, bounds = law.bandwidths.copy(), np.tile([-np.inf, np.inf], (len(law.bandwidths), 1))
        units[self._numbers] = 1.0
        white = KernelMixture(
            whiten(law.centres), law.weights, units, bounds, law.shares, law.ordinals, tolerance=law.tolerance
        )
        values = whiten(evidence.lower)
        return white.log_prob(Evidence(values, values, masks=evidence.masks)) - np.log(np.diag(root)).sum()

    @cached_property
    def _numbers(self) -> list[int]:
        return [j for j in range(len(self.product.shares)) if not self.product.is_label(j)]

    @cached_property
    def _labels(self) -> list[int]:
        return [j for j in range(len(self.product.shares)) if self.product.is_label(j)]

    @cached_property
    def _mixture(self) -> GaussianMixture:
        law, tables = self.product, []
        for j in self._labels:
            count = len(law.shares[j])
            codes = np.nan_to_num(law.centres[:, j], nan=count).astype(int)
            tables.append(law.label_kernels(j, np.eye(count, dtype=bool)).T[codes])
        covariances = np.broadcast_to(self.covariance, (len(law.weights), 1, *self.covariance.shape))
        means, weights = law.centres[:, None, self._numbers], law.weights / law.weights.sum()
        return GaussianMixture(weights, tuple(self._numbers), means, covariances, tuple(self._labels), tuple(tables))

    def validate(self, sizes: Sizes) -> None:
        self.product.validate(sizes)
        check_floats(self.covariance, [sizes.count(0)] * 2)
        np.linalg.cholesky(self.covariance)
