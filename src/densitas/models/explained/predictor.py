"""An additive start plus boosted trees, as plain arrays, and the kernel that evaluates them.

Trees are evaluated as in QuickScorer (Lucchese et al., 2015). Each bin of each parent has, for every tree, a bit mask
of the leaves that it leaves possible. The masks of a row's bins are intersected, and the lowest bit left is its leaf.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from densitas.core.validation import Sizes, check_floats, check_indices, require
from densitas.models.explained.factor import Completions, unknown_if_shown
from densitas.numerics.arrays import Bools, Floats, Ints
from densitas.numerics.jit import inline, jit
from densitas.table.schema import Schema

MOST_LEAVES = 32
_DE_BRUIJN = 0x077CB531  # times a single bit, its top five bits differ for each position of that bit
_SLOT_OF_LEAF = [((1 << leaf) * _DE_BRUIJN % 2**32) >> 27 for leaf in range(MOST_LEAVES)]
_REMEMBERED, _MIXER = 1024, np.uint64(0x9E3779B97F4A7C15)  # sets of bins, and the odd constant that hashes them
_ALL_LEAVES = np.uint32(2**32 - 1)


@dataclass(frozen=True, eq=False)
class Forest:
    """Trees whose leaves are numbered from left to right.

    Attributes
    ----------
    leaves, outputs
        Each tree's (tree, leaf) values, and the output that it adds to, in ascending order.
    splits
        A row for each split: its tree, its parent's place, the last bin that goes left (-1 for labels), whether a
        missing value goes left, and the bit mask of the leaves on its left.
    left_labels
        A row for each label that goes left at a split: the split, and the label's code.
    """

    leaves: Floats
    outputs: Ints
    splits: Ints
    left_labels: Ints


class Lookups(NamedTuple):
    """Every parent's bins end to end, each parent's last being for a missing value."""

    starts: Ints
    knots: Floats
    is_number: Bools
    levels: Floats
    slopes: Floats
    mask_rows: Ints
    masks: Ints
    leaves: Floats
    tree_starts: Ints


@dataclass(frozen=True, eq=False)
class Predictor:
    """Some outputs, each a function of the `parents`.

    Attributes
    ----------
    indicators
        For each parent, the column that says whether it is missing, or -1 if it is read in any case.
    knots
        For each parent that is a number, the rising values that cut it into bins. A bin includes its upper end.
    effects
        For each parent, what it adds to each output: at each knot or label, and in a last row if it is missing.
        Between knots that is linear, and past them constant.
    """

    parents: tuple[int, ...]
    indicators: tuple[int, ...]
    knots: tuple[Floats, ...]
    effects: tuple[Floats, ...]
    intercepts: Floats
    forest: Forest

    def __call__(self, rows: Completions) -> Floats:
        """The (output, row) values."""
        return self.at(self.values(rows), rows.owners)

    def values(self, rows: Completions) -> Floats:
        """(parent, row)"""
        values = np.empty((len(self.parents), len(rows)))
        for place, (j, indicator) in enumerate(zip(self.parents, self.indicators, strict=True)):
            values[place] = rows.shown(j, indicator)
        return values

    def at(self, values: Floats, owners: Ints) -> Floats:
        """From the (parent, row) values."""
        runs = np.flatnonzero(np.diff(owners, prepend=-1, append=-1))
        return _evaluate(values, runs, np.array(self.intercepts), *self.lookups)

    def inputs(self, schema: Schema) -> tuple[int, ...]:
        deciding = (source for j in self.parents for source in schema.deciding(j))
        return tuple({*self.parents, *deciding, *self.indicators} - {-1})

    def unknown_inputs(self, rows: Completions) -> Bools:
        return unknown_if_shown(rows, self.parents, self.indicators)

    def cuts(self, column: int) -> Floats:
        return self.knots[self.parents.index(column)] if column in self.parents else np.empty(0)

    @cached_property
    def lookups(self) -> Lookups:
        trees, outputs = len(self.forest.leaves), len(self.intercepts)
        levels: list[Floats] = [np.empty((0, outputs))]
        masks: list[Ints] = [np.full((1, trees), _ALL_LEAVES)]
        slopes: list[Floats] = [np.empty((0, outputs))]
        knots, mask_rows = [np.empty(0)], [np.empty(0, np.int64)]
        for place, (own, effects) in enumerate(zip(self.knots, self.effects, strict=True)):
            levels.append(np.vstack([effects[:1], effects]) if len(own) else effects)
            slopes.append(np.zeros(levels[-1].shape))
            knots.append(np.r_[own[:1], own, 0.0] if len(own) else np.zeros(len(effects)))
            if len(own):
                slopes[-1][1:-2] = np.diff(effects[:-1], axis=0) / np.diff(own)[:, None]
            bins = np.arange(len(levels[-1]))
            found = self._masks(place, len(bins))
            mask_rows.append(0 * bins if found is None else sum(map(len, masks)) + bins)
            masks += [] if found is None else [found]
        leaves = np.empty((trees, MOST_LEAVES))
        leaves[:, _SLOT_OF_LEAF] = self.forest.leaves
        return Lookups(
            np.cumsum([len(part) for part in levels]),
            np.concatenate(knots),
            np.array([len(own) > 0 for own in self.knots], bool),
            np.concatenate(levels),
            np.concatenate(slopes),
            np.concatenate(mask_rows),
            np.concatenate(masks),
            leaves.ravel(),
            np.searchsorted(self.forest.outputs, np.arange(outputs + 1)),
        )

    def _masks(self, place: int, bins: int) -> Ints | None:
        own = np.flatnonzero(self.forest.splits[:, 1] == place)
        if not len(own):
            return None
        trees, _, last_left, missing_left, left_leaves = self.forest.splits[own].T
        goes_left = np.arange(bins)[:, None] <= last_left
        splits, codes = self.forest.left_labels[np.isin(self.forest.left_labels[:, 0], own)].T
        goes_left[codes, np.searchsorted(own, splits)] = True
        goes_left[-1] = missing_left
        possible = np.where(goes_left, _ALL_LEAVES, ~left_leaves.astype(np.uint32))
        firsts = np.flatnonzero(np.diff(trees, prepend=-1))
        masks = np.full((bins, len(self.forest.leaves)), _ALL_LEAVES)
        masks[:, trees[firsts]] = np.bitwise_and.reduceat(possible, firsts, axis=1)
        return masks

    def validate(self, sizes: Sizes, outputs: int) -> None:
        forest, trees = self.forest, len(self.forest.leaves)
        check_floats(self.intercepts, [outputs])
        require(all(0 <= j < len(sizes) for j in self.parents), "a parent")
        require(all(j == -1 or (j >= 0 and sizes[j] == 2) for j in self.indicators), "an indicator")
        for j, _, knots, effects in zip(self.parents, self.indicators, self.knots, self.effects, strict=True):
            check_floats(knots, [0 if sizes[j] else max(knots.size, 1)])
            require((np.diff(knots) > 0).all(), "the order of knots")
            check_floats(effects, [(sizes[j] or len(knots)) + 1, outputs])
        check_floats(forest.leaves, [trees, MOST_LEAVES])
        check_indices(forest.outputs, [trees], outputs)
        most_bins = max(map(len, self.effects), default=0) + 1
        ends = [trees, len(self.parents), most_bins, 2, 2**32]
        check_indices(forest.splits + np.array([0, 0, 1, 0, 0]), [len(forest.splits), 5], ends)
        check_indices(forest.left_labels, [len(forest.left_labels), 2], [len(forest.splits), most_bins])
        require((np.diff(forest.outputs) >= 0).all() and (np.diff(forest.splits[:, 0]) >= 0).all(), "the trees' order")
        labels = np.array([sizes[j] for j in self.parents], int)[forest.splits[forest.left_labels[:, 0], 1]]
        require((forest.left_labels[:, 1] < labels).all(), "a split's labels")


@inline
def locate(x: float, start: int, end: int, is_number: bool, knots: Floats) -> tuple[int, float]:
    """A value's bin among its parent's, which run from `start` to `end`, and how far it is past that bin's knot."""
    entry, left = start, end - start - 1
    if math.isnan(x):
        return entry + left, 0.0
    if not is_number:
        return entry + int(min(max(x, 0.0), left)), 0.0
    while left > 1:
        half = left >> 1
        entry += half * (knots[entry + half] < x)
        left -= half
    return entry, min(max(x - knots[entry], -1e300), 1e300)


@inline
def leaf_of(tree: int, possible: np.uint32) -> np.uint32:
    """The place in `Lookups.leaves` of the lowest leaf that is `possible`."""
    lowest = possible & np.uint32(~possible + np.uint32(1))
    slot = np.uint32(lowest * np.uint32(_DE_BRUIJN)) >> np.uint32(27)
    return np.uint32(np.uint32(tree) * np.uint32(MOST_LEAVES) + slot)


@inline
def _sum_at(leaves: Floats, slots: Ints, start: int, end: int) -> float:
    """In four running sums, which is quicker than a vector's gather."""
    first = second = third = fourth = 0.0
    while start + 4 <= end:
        t = np.uint64(start)
        first, second = first + leaves[slots[t]], second + leaves[slots[t + np.uint64(1)]]
        third, fourth = third + leaves[slots[t + np.uint64(2)]], fourth + leaves[slots[t + np.uint64(3)]]
        start += 4
    for rest in range(start, end):
        first += leaves[slots[rest]]
    return (first + second) + (third + fourth)


@jit
def _evaluate(
    values: Floats,
    runs: Ints,
    intercepts: Floats,
    starts: Ints,
    knots: Floats,
    is_number: Bools,
    levels: Floats,
    slopes: Floats,
    mask_rows: Ints,
    masks: Ints,
    leaves: Floats,
    tree_starts: Ints,
) -> Floats:
    """Within a run of rows, the parents that do not vary are taken once, and so are the trees for the same bins."""
    (parents, rows), outputs, trees = values.shape, len(intercepts), masks.shape[1]
    result, order, entries = np.empty((outputs, rows)), np.empty(parents, np.int64), np.empty(parents, np.int64)
    totals, possible, slots = np.empty((2, outputs)), np.empty((2, trees), np.uint32), np.empty(trees, np.uint32)
    keys, sums = np.zeros(_REMEMBERED, np.uint64), np.empty((_REMEMBERED, outputs))
    for run in range(len(runs) - 1):
        first, last, fixed, varying = runs[run], runs[run + 1], 0, parents
        for j in range(parents):
            differs = 0
            for i in range(first + 1, last):
                differs += (values[j, i] != values[j, first]) & (values[j, i] == values[j, i])
                differs += (values[j, i] != values[j, i]) & (values[j, first] == values[j, first])
            fixed, varying = fixed + (differs == 0), varying - (differs > 0)
            order[varying if differs else fixed - 1] = j
        for step in range(first - 1, last if fixed < parents else first + 1):
            own, i, key = int(step >= first), max(step, first), np.uint64(run + 1)  # first, the fixed parents alone
            start, end = (fixed, parents) if own else (0, fixed)
            for output in range(outputs):
                totals[own, output] = totals[0, output] if own else intercepts[output]
            for place in range(start, end):
                j = order[place]
                entry, past = locate(values[j, i], starts[j], starts[j + 1], is_number[j], knots)
                for output in range(outputs):
                    totals[own, output] += levels[entry, output] + slopes[entry, output] * past
                entries[place] = mask_rows[entry]
                key = ((key ^ (key >> np.uint64(32))) * _MIXER) ^ np.uint64(entries[place])
            key = key * _MIXER
            home = (key >> np.uint64(40)) % np.uint64(_REMEMBERED)
            if not own or keys[home] != key:
                for t in range(trees):
                    possible[own, t] = possible[0, t] if own else _ALL_LEAVES
                for place in range(start, end):
                    row = entries[place]
                    for t in range(trees if row else 0):
                        possible[own, t] &= masks[row, t]
                if own:
                    for t in range(trees):
                        slots[t] = leaf_of(t, possible[1, t])
                    for output in range(outputs):
                        sums[home, output] = _sum_at(leaves, slots, tree_starts[output], tree_starts[output + 1])
                    keys[home] = key
            for output in range(outputs if own else 0):
                result[output, i] = totals[1, output] + sums[home, output]
        for output in range(outputs if fixed == parents else 0):
            result[output, first + 1 : last] = result[output, first]
    return result
