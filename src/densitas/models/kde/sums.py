"""Evidence on some columns of a kernel mixture, turned into sums by whichever algorithm is the cheapest."""

import math
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from densitas.models.kde import grid, walk
from densitas.models.kde.condense import condense
from densitas.models.kde.shapes import SHAPES
from densitas.models.kde.tree import LEAF, Tree, grow
from densitas.numerics.arrays import Bools, Floats, Ints, quiet_log
from densitas.numerics.distinct import distinct_rows, merged, recurs
from densitas.numerics.threads import chunks, parallel_map
from densitas.table.evidence import Evidence

if TYPE_CHECKING:
    from densitas.models.kde.law import KernelMixture

_CHUNK = 1024
_WORTH_CONDENSING = 50_000
_WORTH_SORTING = 200  # rows to sum at
_WORTH_MERGING = 2 * _CHUNK
_NO_TERMS = np.empty((0, 0))


class KernelSums:
    """A mixture's `columns`, numbers first, measured in bandwidths from a typical centre.

    The first `plain` are Gaussian and unbounded, and exact in every centre and query. Unless `each_centre` is set,
    centres may be merged in any way that keeps their sum.
    """

    def __init__(self, law: KernelMixture, columns: tuple[int, ...], plain: int, each_centre: bool) -> None:
        self.law, self.columns, self.plain, self.shape = law, columns, plain, SHAPES[law.kernel]
        self.numbers = [j for j in columns if not law.is_label(j)]
        self.units, self.origin = law.bandwidths[self.numbers], law.origin[self.numbers]
        self.bounds = (law.bounds[self.numbers] - self.origin[:, None]) / self.units[:, None]
        is_complete = not any(law.is_label(j) or law.has_missing[j] for j in columns)
        self.suits_grids = is_complete and law.kernel == "gaussian" and law.tolerance >= grid.TOLERANCE
        values, self.weights, self.scales = [law.centres[:, j] for j in columns], law.weights, law.scales
        if not each_centre:
            values = self._reduce(values)
        self.centres = np.array(values)
        for place, j in enumerate(columns):
            if law.is_label(j):
                np.nan_to_num(self.centres[place], copy=False, nan=len(law.shares[j]))
            else:
                self.centres[place] = (self.centres[place] - self.origin[place]) / self.units[place]

    def _reduce(self, values: list[Floats]) -> list[Floats]:
        rows = len(self.weights)
        if self.suits_grids and len(values) == 1 and self.scales is None and rows > _WORTH_CONDENSING:
            support = tuple(self.law.bounds[self.columns[0]])
            line, self.weights = condense(np.ascontiguousarray(values[0]), self.weights, self.units[0], support)
            return [line]
        if rows > LEAF and len(values) < len(self.law.bandwidths) and all(map(recurs, values)):
            table, self.weights = merged(np.column_stack([*values, self.law.each_scale]), self.weights)
            self.scales = None if self.scales is None else table[:, -1]
            return list(table.T[:-1])
        return values

    @cached_property
    def _grown(self) -> tuple[Tree, Ints]:
        return self._grow(list(range(len(self.numbers))))

    def _grow(self, splittable: list[int]) -> tuple[Tree, Ints]:
        scales = np.ones(len(self.weights)) if self.scales is None else self.scales
        return grow(self.centres, self.weights, scales, splittable)

    @property
    def order(self) -> Ints:
        """The centres that the columns of `log_terms` stand for."""
        return self._grown[1]

    def log_prob(self, evidence: Evidence) -> Floats:
        if len(evidence) > _WORTH_MERGING and not evidence.masks:
            lower, upper = evidence.lower[:, self.columns], evidence.upper[:, self.columns]
            if all(map(recurs, lower.T)):
                firsts, kinds = distinct_rows(np.hstack([lower, upper]))
                return self._log_prob(evidence.take(firsts))[kinds]
        return self._log_prob(evidence)

    def _log_prob(self, evidence: Evidence) -> Floats:
        lower, upper, log_units = self._standardised(evidence)
        log_probs = self._on_grids(lower, upper)
        if len(left := np.flatnonzero(np.isnan(log_probs))):
            # Sorting a million centres costs more than summing them all for the few rows that a grid leaves.
            is_brief = len(left) < min(_WORTH_SORTING, len(evidence) // 100)
            tree, tolerance = (self._grow([]) if is_brief else self._grown)[0], self.law.tolerance / 2
            of_missing = self._under_missing(evidence.take(left))
            pieces = 2 * -(-len(left) // (2 * _CHUNK))  # an even number, so that no thread waits out the last
            parts = chunks(len(left), max(_CHUNK // 4, -(-len(left) // pieces)))

            def on_tree(part: slice) -> Floats:
                rows = left[part]
                queries = self._queries(evidence.take(rows), lower[:, rows], upper[:, rows], of_missing[:, part])
                return walk.log_sums(tree, queries, self.shape, tolerance, _NO_TERMS)

            log_probs[left] = np.concatenate(parallel_map(on_tree, parts))
        return log_probs + log_units

    def log_terms(self, evidence: Evidence) -> Floats:
        """The log-probability of each row jointly with each centre of `order`."""
        lower, upper, log_units = self._standardised(evidence)
        tree = self._grown[0]
        costs = np.empty((len(evidence), tree.costs.size))
        walk.log_sums(
            tree, self._queries(evidence, lower, upper, self._under_missing(evidence)), self.shape, 1.0, costs
        )
        return np.subtract(log_units[:, None], costs, out=costs)[:, : len(self.order)]

    def _standardised(self, evidence: Evidence) -> tuple[Floats, Floats, Floats]:
        """(numbers, rows) limits within the support, and the log of what turns their sums into the data's units."""
        lower, upper = np.empty((2, len(self.numbers), len(evidence)))
        log_units = np.zeros(len(evidence))
        for place, j in enumerate(self.numbers):
            limits = evidence.lower[:, j], evidence.upper[:, j]
            lower[place], upper[place], log_unit = self.law.standardised(j, *limits)
            log_units += log_unit
        return lower, upper, log_units

    def _on_grids(self, lower: Floats, upper: Floats) -> Floats:
        """The log-sums that a grid gives within the tolerance, and NaN for the rest."""
        dimensions, count = lower.shape
        log_probs = np.full(count, np.nan)
        if not (self.suits_grids and grid.is_worthwhile(len(self.weights), count, dimensions)):
            return log_probs
        rows = np.flatnonzero((upper - lower <= grid.WIDEST_CELL).all(0))
        if len(rows) < count:
            lower, upper = lower.take(rows, axis=1), upper.take(rows, axis=1)
        levels = [1.0] if self.scales is None else np.unique(self.scales)
        if not grid.is_worthwhile(len(self.weights) // len(levels), len(rows), dimensions):
            return log_probs
        points, widths, totals = (lower + upper) / 2, upper - lower, np.zeros((2, len(rows)))
        is_rare = np.zeros(len(self.weights), bool)
        for scale in levels:
            own: Bools | slice = slice(None) if self.scales is None else self.scales == scale
            weights = self.weights[own]
            if not grid.is_worthwhile(len(weights), len(rows), dimensions):
                is_rare[own] = True
                continue
            found = grid.grid_sums(
                self.centres[:, own] / scale, weights, self.bounds / scale, points / scale, widths / scale
            )
            totals += np.array(found) / scale**dimensions
        log_volumes = np.log(np.where(widths > 0, widths, 1.0)).sum(0) if widths.any() else 0.0
        log_sums, log_errors = quiet_log(totals) + log_volumes
        if is_rare.any():
            log_sums = np.logaddexp(log_sums, self._of_some(is_rare, lower, upper))
        is_sound = log_errors < log_sums + math.log(self.law.tolerance / 2)
        log_probs[rows[is_sound]] = log_sums[is_sound] - math.log(self.weights.sum())
        return log_probs

    def _of_some(self, chosen: Bools, lower: Floats, upper: Floats) -> Floats:
        """The log of the weighted sum over some centres, which have too rare a scale to repay a grid."""
        assert self.scales is not None
        tree, _ = grow(self.centres[:, chosen], self.weights[chosen], self.scales[chosen], list(range(len(lower))))

        def on_tree(part: slice) -> Floats:
            low, high = lower[:, part], upper[:, part]
            queries = self._queries(Evidence.nothing(low.shape[1], 0), low, high, np.zeros(low.shape))
            return walk.log_sums(tree, queries, self.shape, self.law.tolerance / 4, _NO_TERMS)

        return np.concatenate(parallel_map(on_tree, chunks(lower.shape[1], _CHUNK))) + np.log(
            self.weights[chosen].sum()
        )

    def _under_missing(self, evidence: Evidence) -> Floats:
        """(numbers, rows) costs under a centre with a missing value, which stands for the column's own density."""
        costs = np.zeros((len(self.numbers), len(evidence)))
        for place, j in enumerate(self.numbers):
            if self.law.has_missing[j]:
                firsts, kinds = distinct_rows(np.column_stack([evidence.lower[:, j], evidence.upper[:, j]]))
                own = evidence.select([j]).take(firsts)
                is_exact = own.lower[:, 0] == own.upper[:, 0]
                costs[place] = -(self.law.observed(j).log_prob(own) + is_exact * math.log(self.units[place]))[kinds]
        return costs

    def _queries(self, evidence: Evidence, lower: Floats, upper: Floats, of_missing: Floats) -> walk.Queries:
        rows, numbers, plain = len(evidence), len(self.numbers), self.plain
        boxes = np.empty((rows, 2, len(self.columns)))
        boxes[:, 0], boxes[:, 1] = -np.inf, np.inf
        boxes[:, 0, :numbers], boxes[:, 1, :numbers] = np.fmax(lower.T, -np.inf), np.fmin(upper.T, np.inf)
        widths, sides = (upper - lower)[plain:], np.isfinite(self.bounds).sum(1)
        images = np.array([1, 2, 32])[sides]  # how far folding can raise a kernel
        ceilings = np.log(np.where(widths > 0, np.minimum(widths, 1), 1)).sum(0) + np.log(images).sum()
        asked = np.empty((rows, len(self.columns) - plain), np.int64)
        label_costs: list[Floats] = [np.empty(0)]
        questions, count, start = [np.empty((0, 3))], 0, 0
        for place, j in enumerate(self.columns[plain:], plain):
            if place < numbers:
                firsts, kinds = distinct_rows(np.column_stack([lower[place], upper[place]]))
                found = np.column_stack([lower[place], upper[place], of_missing[place]])[firsts]
                kinds[np.isnan(lower[place])] = -1 - count
            else:
                probabilities, kinds = self.law.label_table(j, evidence)
                found = np.zeros((len(probabilities), 3))
                found[:, 0] = start + probabilities.shape[1] * np.arange(len(found))
                label_costs.append(-quiet_log(probabilities).ravel())
                start += probabilities.size
            asked[:, place - plain] = kinds + count
            questions.append(found)
            count += len(found)
        is_shared = np.bincount(asked[asked >= 0], minlength=count) > 1
        shelves, bounds = np.where(is_shared, np.cumsum(is_shared), 0), np.ascontiguousarray(self.bounds[plain:])
        return walk.Queries(boxes, ceilings, asked, np.vstack(questions), shelves, np.hstack(label_costs), bounds)
