"""The law of a kernel density estimate: a mixture with one product of kernels for each row."""

import math
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from densitas.core.law import Law, Profile
from densitas.core.validation import (
    Sizes,
    check_bounds,
    check_floats,
    check_probabilities,
    require,
)
from densitas.models.kde.labels import label_probabilities, mixed_labels
from densitas.models.kde.shapes import SHAPES, draw_within, fold
from densitas.models.kde.sums import KernelSums
from densitas.numerics.arrays import Bools, Floats, Ints, pick, quiet_log, sums_by
from densitas.numerics.distinct import distinct_rows
from densitas.numerics.search import draw_by_log_weight, draw_indices
from densitas.numerics.threads import chunks
from densitas.table.evidence import Evidence
lazy from densitas.models.kde.profile import kernel_profile  # scoring and sampling need no SciPy

_MOST_KEPT = 8  # trees, each over another set of columns
_MOST_TERMS = 2**20


@dataclass(frozen=True, eq=False)
class KernelMixture(Law):
    """A missing value in a centre stands for that column's own density, so its marginal is that of the known.

    Attributes
    ----------
    centres, weights
        Coded rows, and their weights in any unit.
    bandwidths
        By column: the kernel's sd for a number, and its smoothing, from 0 to 1, for a label.
    bounds
        By column: the support, at whose ends kernels are reflected.
    shares, ordinals
        By column: the shares of its labels, which is empty for a number; and the label columns that have an order.
    scales
        By centre: a factor of at least 1 on the numbers' bandwidths. None if all are 1.
    tolerance
        The most that a log-probability may be off by.
    """

    centres: Floats
    weights: Floats
    bandwidths: Floats
    bounds: Floats
    shares: tuple[Floats, ...]
    ordinals: tuple[int, ...] = ()
    scales: Floats | None = None
    kernel: str = "gaussian"
    tolerance: float = 1e-6

    @classmethod
    def standard(cls, centres: Floats, weights: Floats, **options: Any) -> KernelMixture:
        """Kernels of sd 1 on unbounded numbers."""
        width = len(centres.T)
        bounds = np.tile([-np.inf, np.inf], (width, 1))
        return cls(centres, weights, np.ones(width), bounds, (np.empty(0),) * width, **options)

    @property
    def rows_held(self) -> int:
        """How many training rows a saved file would give away."""
        return len(self.centres)

    def log_prob(self, evidence: Evidence) -> Floats:
        return np.zeros(len(evidence)) if evidence.is_blank else self.sums(evidence).log_prob(evidence)

    def draw(self, evidence: Evidence, rng: np.random.Generator) -> Floats:
        chosen = self.draw_centres(evidence, rng)
        draws = np.empty(evidence.lower.shape, order="F")
        for j in range(len(self.shares)):
            draw_column = self._draw_labels if self.is_label(j) else self._draw_numbers
            draws[:, j] = draw_column(j, evidence.select([j]), chosen, rng)
        return draws

    def profile(self, evidence: Evidence, column: int) -> Profile:
        return kernel_profile(self, evidence, column, super().profile(evidence, column))

    def is_label(self, column: int) -> bool:
        return len(self.shares[column]) > 0

    @cached_property
    def has_missing(self) -> Bools:
        return np.isnan(self.centres.sum(0))

    @cached_property
    def origin(self) -> Floats:
        """A typical value of each column, from which differences keep their digits."""
        probes = np.sort(self.centres[:: 1 + len(self.centres) // 64], axis=0)
        return np.nan_to_num(probes[(~np.isnan(probes)).sum(0) // 2, np.arange(probes.shape[1])])

    @property
    def each_scale(self) -> Floats:
        return np.broadcast_to(1.0, len(self.weights)) if self.scales is None else self.scales

    def sums(self, evidence: Evidence, each_centre: bool = False) -> KernelSums:
        """The sums over the columns that the evidence speaks of."""
        known = [j for j, lower in enumerate(evidence.lower.T) if j in evidence.masks or not np.isnan(lower).all()]
        is_plain = np.isinf(self.bounds).all(1) & ~self.has_missing & (self.kernel == "gaussian")
        is_plain &= (evidence.lower == evidence.upper).all(0)
        ranks = {j: 2 if self.is_label(j) else int(not is_plain[j]) for j in known}
        key = tuple(sorted(known, key=ranks.__getitem__)), list(ranks.values()).count(0), each_centre
        if (found := self._sums.get(key)) is None:
            if len(self._sums) >= _MOST_KEPT:
                self._sums.clear()
            found = self._sums[key] = KernelSums(self, *key)
        return found

    def observed(self, column: int) -> KernelMixture:
        """The law of one number, from the centres that have it."""
        if column not in self._observed:
            known, own = ~np.isnan(self.centres[:, column]), [column]
            rows = np.column_stack([self.centres[known, column], self.each_scale[known]])
            firsts, kinds = distinct_rows(rows)
            self._observed[column] = KernelMixture(
                rows[firsts, :1],
                sums_by(kinds, self.weights[known]),
                self.bandwidths[own],
                self.bounds[own],
                (self.shares[column],),
                scales=None if self.scales is None else rows[firsts, 1],
                kernel=self.kernel,
                tolerance=self.tolerance,
            )
        return self._observed[column]

    def standardised(self, column: int, lower: Floats, upper: Floats) -> tuple[Floats, Floats, Floats]:
        """A number's limits in bandwidths, and the log of the factor that turns sums at them into the data's units.

        Limits that miss the support are moved into it, with a factor of 0.
        """
        (least, most), origin, unit = self.bounds[column], self.origin[column], self.bandwidths[column]
        low, high = (np.maximum(lower, least) - origin) / unit, (np.minimum(upper, most) - origin) / unit
        is_exact = lower == upper
        log_units = np.where(is_exact, -math.log(unit), 0.0)
        if (impossible := (low > high) | ((low == high) & (~is_exact | np.isinf(low)))).any():
            inside = (np.clip(origin, least, most) - origin) / unit
            low[impossible], high[impossible], log_units[impossible] = inside, inside, -np.inf
        return low, high, log_units

    def label_table(self, column: int, evidence: Evidence) -> tuple[Floats, Ints]:
        """`label_probabilities` of each distinct thing that the rows say of a label, and which one each row says."""
        said = evidence.masks[column].astype(float) if column in evidence.masks else evidence.lower[:, [column]]
        firsts, kinds = distinct_rows(said)
        return self.label_kernels(column, evidence.take(firsts).allowed(column, len(self.shares[column]))), kinds

    def label_kernels(self, column: int, allowed: Bools) -> Floats:
        return label_probabilities(allowed, self.shares[column], self.bandwidths[column], column in self.ordinals)

    def label_mix(self, column: int, weights: Floats) -> Floats:
        return mixed_labels(weights, self.shares[column], self.bandwidths[column], column in self.ordinals)

    def batches(self, rows: int) -> list[slice]:
        """Runs of rows whose terms for every centre fit in a few megabytes."""
        return chunks(rows, max(1, _MOST_TERMS // len(self.weights)))

    def draw_centres(self, evidence: Evidence, rng: np.random.Generator) -> Ints:
        if evidence.is_blank:
            return draw_indices(self.weights, len(evidence), rng)
        sums = self.sums(evidence, each_centre=True)
        if evidence.is_repeated:
            terms = _finite(sums.log_terms(evidence.take(slice(1))))[0]
            return sums.order[draw_by_log_weight(terms, len(evidence), rng)]
        picks = [pick(_finite(sums.log_terms(evidence.take(rows))).T, rng) for rows in self.batches(len(evidence))]
        return sums.order[np.concatenate(picks)]

    def _draw_numbers(self, column: int, evidence: Evidence, chosen: Ints, rng: np.random.Generator) -> Floats:
        lower, upper, centres = evidence.lower[:, 0], evidence.upper[:, 0], self.centres[chosen, column]
        if evidence.is_blank and self.kernel == "gaussian" and not self.has_missing[column]:
            sds = self.bandwidths[column] * (1.0 if self.scales is None else self.scales[chosen])
            return fold(centres + sds * rng.standard_normal(len(chosen)), *self.bounds[column])
        draws, is_open = lower.copy(), lower != upper
        if (borrowed := is_open & np.isnan(centres)).any():
            draws[borrowed] = self.observed(column).draw(evidence.take(borrowed), rng)[:, 0]
        rows = np.flatnonzero(is_open & ~borrowed)
        origin, unit = self.origin[column], self.bandwidths[column]
        low, high, _ = self.standardised(column, lower[rows], upper[rows])
        least, most = (self.bounds[column] - origin) / unit
        scales, uniforms = self.each_scale[chosen[rows]], rng.random((2, len(rows)))
        found = draw_within(
            (centres[rows] - origin) / unit, scales, low, high, (least, most), SHAPES[self.kernel], uniforms
        )
        draws[rows] = fold(origin + unit * found, *self.bounds[column])
        return np.fmin(np.fmax(draws, lower), upper)

    def _draw_labels(self, column: int, evidence: Evidence, chosen: Ints, rng: np.random.Generator) -> Floats:
        count, draws = len(self.shares[column]), evidence.lower[:, 0].copy()
        rows = np.flatnonzero(np.isnan(draws))
        codes = np.nan_to_num(self.centres[chosen, column], nan=count).astype(int)
        for part in chunks(len(rows), max(1, _MOST_TERMS // count)):
            allowed = evidence.take(rows[part]).allowed(0, count).T
            kernels = self.label_mix(column, 1.0 * (codes[rows[part], None] == np.arange(count + 1)))
            draws[rows[part]] = pick(np.where(allowed, _finite(quiet_log(kernels.T)), -np.inf), rng)
        return draws

    @cached_property
    def _sums(self) -> dict[tuple[tuple[int, ...], int, bool], KernelSums]:
        return {}

    @cached_property
    def _observed(self) -> dict[int, KernelMixture]:
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def validate(self, sizes: Sizes) -> None:
        count = len(self.weights)
        check_probabilities(self.weights, count)
        check_floats(self.centres, [count, len(sizes)], finite=False)
        check_floats(self.bandwidths, [len(sizes)], least=0)
        check_bounds(self.bounds, sizes)
        require(self.kernel in SHAPES and 0 <= self.tolerance < math.inf, "a kernel")
        require(all(j >= 0 and sizes[j] for j in self.ordinals), "an ordinal's place")
        if self.scales is not None:
            check_floats(self.scales, [count], least=1)
        for size, shares, values, bandwidth in zip(sizes, self.shares, self.centres.T, self.bandwidths, strict=True):
            check_floats(shares, [size], least=0)
            known = values[~np.isnan(values)]
            require(
                np.isin(known, np.arange(size)).all() if size else bandwidth and np.isfinite(known).all(), "a centre"
            )


def _finite(logs: Floats) -> Floats:
    """Where a compact kernel rules out every choice, they are all taken as equally likely."""
    return np.maximum(logs, -1e300)
