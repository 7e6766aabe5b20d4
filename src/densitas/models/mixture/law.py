"""A mixture whose components are a Gaussian over the numbers times a categorical law for each label column."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from densitas.core.dice import Dice
from densitas.core.labels import fill_labels, label_masses, label_profile
from densitas.core.law import Profile, Sampled, Sampler, is_rough, wanted_columns
from densitas.core.tables import Grid, Table, Tables, Wanted
from densitas.core.validation import (
    Sizes,
    check_cover,
    check_floats,
    check_numbers,
    check_probabilities,
    require,
)
from densitas.models.mixture import boxes
from densitas.models.mixture.condensing import FEW
from densitas.models.mixture.shortcuts import Shortcuts
from densitas.numerics import gaussian
from densitas.numerics.arrays import Bools, Floats, Ints, log_sum, quiet_log
from densitas.numerics.distinct import row_groups
from densitas.numerics.search import make_relative, pick_from, row_sums, running_weights
from densitas.numerics.threads import chunks, parallel_map
from densitas.table.evidence import Evidence

_CHUNK = 4096
_MOST_PATHS = 16_384
_FAINT = 20.0  # nats below the heaviest path, past which one hardly counts


@dataclass(frozen=True, eq=False)
class GaussianMixture(Sampled):
    """Parameters are stacked along a leading axis of components.

    Attributes
    ----------
    numbers, labels
        The positions of the two sorts of column. Cells are taken in the order of `numbers`, so fine ones go first.
    means, covariances
        Shapes (components, blocks, size) and (components, blocks, size, size). Blocks are independent runs of
        `numbers`: one block for a full covariance, and one for each number for a diagonal one.
    tables
        For each label column, its (components, labels) probabilities.
    """

    weights: Floats
    numbers: tuple[int, ...]
    means: Floats
    covariances: Floats
    labels: tuple[int, ...]
    tables: tuple[Floats, ...]

    @classmethod
    def average(cls, members: Sequence[GaussianMixture]) -> GaussianMixture:
        """One mixture of all the components of several over the same columns."""
        weights, means, covariances, *tables = map(
            np.concatenate, zip(*((m.weights, m.means, m.covariances, *m.tables) for m in members), strict=True)
        )
        return cls(weights / len(members), members[0].numbers, means, covariances, members[0].labels, tuple(tables))

    def log_prob(self, evidence: Evidence) -> Floats:
        parts = parallel_map(lambda rows: log_sum(self._joint(evidence.take(rows))), chunks(len(evidence), _CHUNK))
        return np.concatenate(parts)

    def component(self, k: int) -> GaussianMixture:
        tables = tuple(table[[k]] for table in self.tables)
        return GaussianMixture(np.ones(1), self.numbers, self.means[[k]], self.covariances[[k]], self.labels, tables)

    def sampler(self, evidence: Evidence, is_wanted: Bools) -> Sampler:
        running, log_probs = running_weights(self._joint(evidence))

        def fill(dice: Dice, columns: Sequence[Floats]) -> None:
            components = pick_from(running, dice.rows, dice.uniform())
            for block, numbers in enumerate(self._blocks):
                if is_wanted[:, numbers].any():
                    draws = dice.among(is_wanted[:, numbers].any(1))
                    own = dice.part(numbers[0]).take(draws)
                    values = self._draw_block(block, evidence.select(numbers), components[draws], own)
                    for place in wanted_columns(is_wanted[:, numbers]):
                        some = own.among(is_wanted[:, numbers[place]])
                        columns[numbers[place]][own.places[some]] = values[some, place]
            for j, table in zip(self.labels, self.tables, strict=True):
                if is_wanted[:, j].any():
                    fill_labels(table, components, evidence, j, is_wanted[:, j], dice, columns[j])

        return Sampler(lambda: log_probs, fill)

    def profile(self, evidence: Evidence, column: int) -> Profile:
        rest = evidence.with_column(column, np.nan, np.nan)
        if column in self.labels:
            joint = self._joint(rest)
            return label_profile(joint, self.tables[self.labels.index(column)])
        home, place = divmod(self.numbers.index(column), self.means.shape[2])
        block = rest.select(self._blocks[home])
        spans = np.flatnonzero(block.span_flags.any(0)).tolist()
        if spans and len(rest) > 1:
            return super().profile(evidence, column)
        joint = self._joint(rest, skip=home)
        if is_rough() and len(joint) > FEW and not spans:
            wanted = {place: np.arange(len(rest))}
            laws, log_scales = self._shortcuts[home].roughly(block, joint.T.copy(), wanted, needs_tails=True)[place]
            weights, means, variances = laws.transpose(1, 2, 0).copy()
            return _profile_of(quiet_log(weights) + log_scales, means, variances)
        means, covariances = self._absorb(home, block, [*spans, place], joint := np.ascontiguousarray(joint))
        parameters = joint, means[..., -1].copy(), covariances[..., -1, -1].copy()
        if spans:  # within intervals of other columns, each component becomes one for each path through them
            count = int(np.clip(_MOST_PATHS // len(joint), 32 * 4 ** min(len(spans) - 1, 1), 4096))
            nodes, log_masses = boxes.rule(len(spans), count)
            lower, upper = (np.tile(x[:, [*spans, place]], (len(joint), 1)).copy() for x in (block.lower, block.upper))
            log_weights, ends, variances = boxes.paths(lower, upper, means[:, 0], covariances[:, 0], nodes)
            log_weights += joint + log_masses
            kept = log_weights >= log_weights.max() - _FAINT
            parameters = log_weights[kept, None], ends[kept, None], variances[np.nonzero(kept)[0], None]
        return _profile_of(*parameters)

    def tabulate(self, evidence: Evidence, wanted: Wanted) -> Tables:
        joint = self._of_labels(evidence).T
        parts = [(block, evidence.select(own)) for block, own in enumerate(self._blocks) if own]
        if len(parts) > 1:  # a number's weights must hold every other block
            for block, part in parts:
                self._shortcuts[block].roughly(part, joint, {})
        laws: dict[int, tuple[Floats, Floats]] = {}
        for block, part in parts:
            inner = {place: wanted[j] for place, j in enumerate(self._blocks[block]) if j in wanted}
            if len(parts) > 1:
                self._shortcuts[block].roughly(part, own := np.zeros(joint.shape), {})
                joint -= own
            found = self._shortcuts[block].roughly(part, joint, inner)
            laws |= {self._blocks[block][place]: law for place, law in found.items()}
        top = make_relative(joint if set(wanted) - set(laws) else joint[:0])

        def table(column: int, grid: Grid) -> Table:
            if column in laws:
                return Table(gaussian.mixture_masses(laws[column][0], grid.edges), lambda: laws[column][1])
            rows, own = wanted[column], self.tables[self.labels.index(column)]
            return Table(label_masses(joint, own, evidence.select([column]), rows), lambda: top[rows])

        return table

    def dense_moments(self) -> tuple[Floats, Floats]:
        """The means and whole covariance matrices, with the numbers in the table's order."""
        count, order = len(self.weights), np.argsort(self.numbers)
        dense = np.einsum("kbij,bc->kbicj", self.covariances, np.eye(self.means.shape[1]))
        dense = dense.reshape(count, len(order), len(order))
        return self.means.reshape(count, -1)[:, order], dense[:, order[:, None], order]

    @cached_property
    def _blocks(self) -> list[list[int]]:
        return np.reshape(np.array(self.numbers, int), self.means.shape[1:]).tolist()

    @cached_property
    def _log_tables(self) -> Floats:
        """(label, component), through all columns, with a last row of zeros for missing values."""
        return quiet_log(np.vstack([*(table.T for table in self.tables), np.ones(len(self.weights))])).copy("C")

    @cached_property
    def _label_starts(self) -> Ints:
        return np.cumsum([0, *(table.shape[1] for table in self.tables)])

    @cached_property
    def _shortcuts(self) -> list[Shortcuts]:
        blocks = range(len(self._blocks))
        return [Shortcuts(self.weights, self.means[:, block], self.covariances[:, block]) for block in blocks]

    def _joint(self, evidence: Evidence, skip: int | None = None) -> Floats:
        """The log-probability of each (component, row), leaving out the block `skip`."""
        joint = self._of_labels(evidence)
        if len(joint) > FEW and len(self._blocks) == 1 and self.numbers and skip is None:
            numbers = evidence.select(self.numbers)
            if is_rough():
                self._shortcuts[0].roughly(numbers, joint.T, {})
                return joint
            if self._shortcuts[0].suits_exactly(numbers):
                self._shortcuts[0].exactly(numbers, joint.T)
                return joint
        joint = np.ascontiguousarray(joint)
        for block, columns in enumerate(self._blocks):
            if block != skip:
                self._add_block(block, evidence.select(columns), joint)
        return joint

    def _of_labels(self, evidence: Evidence) -> Floats:
        """`_joint` without the numbers. Its memory runs along the components."""
        codes = np.fmin(evidence.lower[:, self.labels] + self._label_starts[:-1], self._label_starts[-1])
        joint = row_sums(self._log_tables, np.ascontiguousarray(codes, np.intp), quiet_log(self.weights)).T
        for j, mask in evidence.masks.items():
            joint += quiet_log(self.tables[self.labels.index(j)] @ mask.T)
        return joint

    def _add_block(self, block: int, evidence: Evidence, joint: Floats) -> None:
        if evidence.spans is None or evidence.spans.shape[1] == 1 or not evidence.spans.any():
            self._absorb(block, evidence, [], joint)
            return
        for rows in row_groups(evidence.spans):
            part, total = evidence.take(rows), np.zeros((len(joint), len(rows)))
            spans = np.flatnonzero(part.span_flags[0]).tolist()
            means, covariances = self._absorb(block, part, spans, total)
            if spans:
                limits = part.lower[:, spans], part.upper[:, spans]
                total += boxes.box_log_probs(*limits, means, covariances, joint[:, rows] + total)
            joint[:, rows] += total

    def _absorb(self, block: int, evidence: Evidence, kept: list[int], joint: Floats) -> tuple[Floats, Floats]:
        """Add the log-probability of a block's columns but `kept` to `joint`; return the moments of those kept."""
        known = [j for j in np.flatnonzero(~np.isnan(evidence.lower).all(0)).tolist() if j not in kept]
        order = np.array(known + kept, int)
        lower = np.ascontiguousarray(evidence.lower.T[known])
        upper = lower if evidence.is_exact else np.ascontiguousarray(evidence.upper.T[known])
        means = np.ascontiguousarray(self.means[:, block, order])
        covariances = np.ascontiguousarray(self.covariances[:, block, order[:, None], order])
        rest, spread = np.empty((*joint.shape, len(kept))), np.empty((*joint.shape, len(kept), len(kept)))
        gaussian.absorb(lower, upper, means, covariances, joint, rest, spread)
        return rest, spread

    def _draw_block(self, block: int, evidence: Evidence, components: Ints, dice: Dice) -> Floats:
        means, covariances = self.means[:, block].copy(), self.covariances[:, block].copy()
        noise = dice.normal(means.shape[1])
        if evidence.is_blank:
            gaussian.colour(noise, means, np.linalg.cholesky(covariances), components)
        else:
            lower, upper = np.array(evidence.lower, order="C"), np.array(evidence.upper, order="C")
            spans = np.array(evidence.span_flags, order="C")
            boxes.draw_within(lower, upper, spans, means, covariances, dice.rows, components, noise)
        return noise

    def validate(self, sizes: Sizes) -> None:
        check_cover(self.numbers + self.labels, sizes)
        check_numbers(self.numbers, sizes)
        count, blocks, size = self.means.shape
        require(blocks * size == len(self.numbers), "a mixture's blocks")
        check_probabilities(self.weights, count)
        check_floats(self.means, [count, blocks, size])
        check_floats(self.covariances, [count, blocks, size, size])
        require((np.diagonal(self.covariances, axis1=2, axis2=3) > 0).all(), "a variance")
        for j, table in zip(self.labels, self.tables, strict=True):
            check_probabilities(table, count, sizes[j])


def _profile_of(log_weights: Floats, means: Floats, variances: Floats) -> Profile:
    """Of a mixture in one dimension, with (component, row) parameters."""
    return lambda rows, lower, upper: gaussian.mixture_log_probs(
        log_weights, means, variances, np.array(rows), np.array(lower), np.array(upper)
    )
