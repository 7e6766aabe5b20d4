"""The law of a histogram. Only the cells that hold rows are kept, so any number of columns fits in memory."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from densitas.core.law import Law, Profile
from densitas.core.validation import (
    Sizes,
    check_bounds,
    check_floats,
    check_indices,
    check_probabilities,
    check_rising,
)
from densitas.numerics.arrays import Floats, Ints, log_sum, pick, quiet_log
from densitas.numerics.distinct import distinct_rows
from densitas.numerics.search import counts_at_most, draw_by_log_weight
from densitas.numerics.threads import chunks, parallel_map
from densitas.table.evidence import Evidence

_MOST_TERMS = 2**20
_CHUNK = 131_072
_GAP = -1


@dataclass(frozen=True, eq=False)
class Bins(Law):
    """A mixture of cells, each a product of one bin for every column, or of two laws over that column's bins.

    A number's bins are flat between its edges. One more on each side reaches to its bounds, with a tail like 1 / x⁴,
    the heaviest whole power that leaves a variance.
    A label's bins are its labels.

    Attributes
    ----------
    edges, bounds
        By column: its edges, which are empty for a label, and its support.
    cells, weights
        Each cell's bin in each column, and its probability. Past the bins, the next two codes stand for `fills`.
    fills
        By column: (2, bins) shares. The first stands in for a missing value, and the second covers what no row
        has shown.
    """

    edges: tuple[Floats, ...]
    bounds: Floats
    cells: Ints
    weights: Floats
    fills: tuple[Floats, ...]

    def log_prob(self, evidence: Evidence) -> Floats:
        parts = chunks(len(evidence), _CHUNK)
        return np.concatenate(parallel_map(lambda rows: self._log_prob(evidence.take(rows)), parts))

    def _log_prob(self, evidence: Evidence) -> Floats:
        """Limits within one bin are that bin, times a factor. Most rows then say the same as many others."""
        keys, log_probs = np.empty(evidence.lower.shape, np.int64, order="F"), np.zeros(len(evidence))
        for j, (lower, upper) in enumerate(zip(evidence.lower.T, evidence.upper.T, strict=True)):
            keys[:, j] = self._keys(j, lower, upper, log_probs) if len(self.edges[j]) else np.fmax(lower, _GAP)
        firsts, kinds = distinct_rows(np.hstack([keys, *evidence.masks.values()]) if evidence.masks else keys)
        distinct, keys = evidence.take(firsts), keys[firsts]
        distinct = Evidence(distinct.lower.copy(), distinct.upper.copy(), masks=distinct.masks)
        for j, fences in enumerate(self._fences):
            rows = np.flatnonzero(keys[:, j] >= 0) if len(self.edges[j]) else firsts[:0]
            distinct.lower[rows, j], distinct.upper[rows, j] = fences[keys[rows, j]], fences[keys[rows, j] + 1]
        parts = [log_sum(self._joint(distinct.take(rows)), axis=1) for rows in self._batches(len(firsts))]
        return log_probs + np.concatenate(parts)[kinds]

    def draw(self, evidence: Evidence, rng: np.random.Generator) -> Floats:
        if evidence.is_repeated:
            joint = self._joint(evidence.take(slice(1)))[0]
            chosen = draw_by_log_weight(joint, len(evidence), rng)
        else:
            chosen = np.concatenate([pick(self._joint(evidence.take(r)).T, rng) for r in self._batches(len(evidence))])
        draws = np.empty(evidence.lower.shape, order="F")
        for j, fills in enumerate(self.fills):
            bins, count = self.cells[chosen, j], fills.shape[1]
            filled = np.flatnonzero(bins >= count)
            for part in self._batches(len(filled)):
                rows = filled[part]
                bins[rows] = pick(quiet_log(self._covered(j, evidence.take(rows)) * fills[bins[rows] - count]).T, rng)
            draws[:, j] = self._draw_within(j, bins, evidence, rng) if len(self.edges[j]) else bins
        return draws

    def profile(self, evidence: Evidence, column: int) -> Profile:
        rest, fills = evidence.with_column(column, np.nan, np.nan), self.fills[column]
        owners = np.zeros(len(rest), int) if rest.is_repeated else np.arange(len(rest))
        rest = rest.take(slice(1)) if rest.is_repeated else rest
        masses, log_totals = np.zeros((len(rest), fills.shape[1] + 2)), np.empty(len(rest))
        for rows in self._batches(len(rest)):
            joint = self._joint(rest.take(rows))
            log_totals[rows] = log_sum(joint, axis=1)
            shares = np.exp(joint - np.nan_to_num(log_totals[rows, None]))
            np.add.at(masses[rows].T, self.cells[:, column], shares.T)
        masses = masses[:, :-2] + masses[:, -2:] @ fills

        def log_prob(rows: Ints, lower: Floats, upper: Floats) -> Floats:
            own, sums = owners[rows], np.empty(len(rows))
            if not len(self.edges[column]):
                return quiet_log(masses[own, lower.astype(int)]) + log_totals[own]
            for part in chunks(len(rows), max(1, _MOST_TERMS // masses.shape[1])):
                sums[part] = np.einsum("ij,ij->i", masses[own[part]], self._overlaps(column, lower[part], upper[part]))
            return quiet_log(sums) + log_totals[own]

        return log_prob

    def _batches(self, rows: int) -> list[slice]:
        return chunks(rows, max(1, _MOST_TERMS // max(len(self.weights), *(f.shape[1] for f in self.fills))))

    @cached_property
    def _fences(self) -> list[Floats]:
        """By column: the ends of all its bins, tails included."""
        return [np.r_[low, edges, high] for edges, (low, high) in zip(self.edges, self.bounds, strict=True)]

    def _joint(self, evidence: Evidence) -> Floats:
        """The log-probability of each (row, cell)."""
        joint = np.tile(np.log(self.weights), (len(evidence), 1))
        for j, fills in enumerate(self.fills):
            if j in evidence.masks or not np.isnan(evidence.lower[:, j]).all():
                covered = self._covered(j, evidence)
                joint += quiet_log(np.hstack([covered, covered @ fills.T])).take(self.cells[:, j], axis=1)
        return joint

    def _covered(self, column: int, evidence: Evidence) -> Floats:
        """The probability, or the density, of what each row says of a column under each of its bins."""
        if len(self.edges[column]):
            return self._overlaps(column, evidence.lower[:, column], evidence.upper[:, column])
        return evidence.allowed(column, self.fills[column].shape[1]).astype(float)

    def _overlaps(self, column: int, lower: Floats, upper: Floats) -> Floats:
        bins = np.arange(len(self.edges[column]) + 1)
        overlaps = np.ones((len(lower), len(bins)))
        if (wide := lower < upper).any():
            overlaps[wide] = self._share(column, bins, lower[wide, None], upper[wide, None])
        exact = np.flatnonzero(lower == upper)
        homes = bin_of(self.edges[column], lower[exact])
        overlaps[exact] = 0
        overlaps[exact, homes] = self._density(column, homes, lower[exact])
        return overlaps

    def _keys(self, column: int, lower: Floats, upper: Floats, log_factors: Floats) -> Ints:
        """Each row's bin, whose factor is added to `log_factors`. Limits that span several get the lowest keys."""
        edges, fences, is_exact = self.edges[column], self._fences[column], lower == upper
        bins = bin_of(edges, lower if is_exact.all() else lower / 2 + np.minimum(upper, 1e308) / 2)
        is_plain = is_exact & (bins > 0) & (bins < len(edges))
        log_factors -= is_plain * np.log(np.r_[1, np.diff(edges), 1])[bins]
        if len(rows := np.flatnonzero(~is_plain)):
            own, low, high = bins[rows], lower[rows], upper[rows]
            within = (fences[own] <= low) & (high <= fences[own + 1])
            bins[rows] = np.where(within, own, np.where(np.isnan(low), _GAP, _GAP - 1 - rows))
            own, low, high = own[within], low[within], high[within]
            factors = np.where(low == high, self._density(column, own, low), self._share(column, own, low, high))
            log_factors[rows[within]] += quiet_log(factors)
        return bins

    def _flattened(self, column: int, values: Floats) -> Floats:
        """Positions on an axis along which the tails are flat too, and finite."""
        first, last = self.edges[column][[0, -1]]
        inside = np.clip(values, first, last)
        tail = -np.expm1(-3 * np.log1p(np.abs(values - inside) / (last - first))) * (last - first) / 3
        return inside - first + np.sign(values - inside) * tail

    def _widths(self, column: int) -> Floats:
        widths = np.diff(self._flattened(column, self._fences[column]))
        return np.where(widths > 0, widths, np.inf)

    def _share(self, column: int, bins: Ints, lower: Floats, upper: Floats) -> Floats:
        fences, low, high = (self._flattened(column, x) for x in (self._fences[column], lower, upper))
        lengths = np.minimum(high, fences[bins + 1]) - np.maximum(low, fences[bins])
        # Far out in a tail, the flat axis runs out of digits before the interval runs out of mass.
        is_lost = (lengths <= 1e-9 * fences[-1]) & np.isfinite(upper - lower)
        is_lost &= (self._fences[column][bins] <= lower) & (upper <= self._fences[column][bins + 1])
        slopes = np.sqrt(self._slope(column, lower)) * np.sqrt(self._slope(column, upper))
        lengths = np.where(is_lost, np.nan_to_num(upper - lower) * slopes, np.maximum(lengths, 0))
        return lengths / self._widths(column)[bins]

    def _slope(self, column: int, values: Floats) -> Floats:
        first, last = self.edges[column][[0, -1]]
        return (1 + np.abs(values - np.clip(values, first, last)) / (last - first)) ** -4.0

    def _density(self, column: int, bins: Ints, values: Floats) -> Floats:
        least, most = self.bounds[column]
        return self._slope(column, values) / self._widths(column)[bins] * ((least <= values) & (values <= most))

    def _draw_within(self, column: int, bins: Ints, evidence: Evidence, rng: np.random.Generator) -> Floats:
        fences, (first, last) = self._fences[column], self.edges[column][[0, -1]]
        lower = np.fmax(evidence.lower[:, column], fences[bins])
        upper = np.fmin(evidence.upper[:, column], fences[bins + 1])
        low, high = self._flattened(column, lower), self._flattened(column, upper)
        flat = low + (high - low) * rng.random(len(bins))
        inside = np.clip(flat, 0, last - first)
        left = np.maximum(1 - 3 * np.abs(flat - inside) / (last - first), 1e-16)
        beyond = np.sign(flat - inside) * (last - first) * (left ** (-1 / 3) - 1)
        return np.clip(first + inside + beyond, lower, upper)

    def validate(self, sizes: Sizes) -> None:
        check_bounds(self.bounds, sizes)
        check_probabilities(self.weights, len(self.weights))
        for size, edges, fills in zip(sizes, self.edges, self.fills, strict=True):
            check_floats(edges, [0]) if size else check_rising(edges)
            check_floats(fills, [2, size or len(edges) + 1], least=0)
        check_indices(self.cells, [len(self.weights), len(sizes)], [fills.shape[1] + 2 for fills in self.fills])


def bin_of(edges: Floats, values: Floats) -> Ints:
    """Each value's bin, where 0 is the lower tail. As in NumPy, the last edge belongs to the bin below it."""
    return counts_at_most(np.append(edges[:-1], np.nextafter(edges[-1], np.inf)), values)
