"""Marginals and conditionals of any law: missing values give the one, and a ratio of joints the other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from densitas.core.dice import Dice
from densitas.core.law import Law, Profile, Sampler
from densitas.core.tables import Tables, Wanted
from densitas.core.validation import (
    Sizes,
    check_floats,
    require,
)
from densitas.numerics.arrays import Bools, Floats, Ints, log_sum, pick
from densitas.table.columns import Labels
from densitas.table.evidence import Evidence
from densitas.table.schema import Schema


@dataclass(frozen=True, eq=False)
class Marginal(Law):
    """Some `columns` of a law over `width` columns."""

    joint: Law
    columns: tuple[int, ...]
    width: int

    def log_prob(self, evidence: Evidence) -> Floats:
        if self.is_estimated and len(self.columns) == 1 and evidence.absent is not None and not evidence.masks:
            return self._by_profile(evidence.lower[:, 0], evidence.upper[:, 0])
        return self.joint.log_prob(evidence.embed(self.columns, self.width))

    def _by_profile(self, lower: Floats, upper: Floats) -> Floats:
        """One set of draws then serves every row."""
        found, known = np.zeros(len(lower)), np.flatnonzero(~np.isnan(lower))
        found[known] = self._alone(np.zeros(len(known), int), lower[known], upper[known]) if len(known) else 0.0
        return found

    @cached_property
    def _alone(self) -> Profile:
        return self.profile(Evidence.nothing(1, 1), 0)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_alone"}

    def draw(self, evidence: Evidence, rng: np.random.Generator) -> Floats:
        return self.joint.draw(evidence.embed(self.columns, self.width), rng)[:, self.columns]

    def draw_many(self, evidence: Evidence, dice: Dice) -> Floats:
        return self.joint.draw_many(evidence.embed(self.columns, self.width), dice)[:, self.columns]

    def sampler(self, evidence: Evidence, is_wanted: Bools) -> Sampler:
        flags = np.zeros((len(evidence), self.width), bool)
        flags[:, self.columns] = is_wanted
        joint = self.joint.sampler(evidence.embed(self.columns, self.width), flags)

        def fill(dice: Dice, columns: Sequence[Floats]) -> None:
            own, unused = dict(zip(self.columns, columns, strict=True)), np.empty(len(columns[0]))
            joint.fill(dice, [own.get(j, unused) for j in range(self.width)])

        return Sampler(joint.log_probs, fill)

    def profile(self, evidence: Evidence, column: int) -> Profile:
        return self.joint.profile(evidence.embed(self.columns, self.width), self.columns[column])

    def conditional(self, evidence: Evidence, column: int) -> Profile:
        return self.joint.conditional(evidence.embed(self.columns, self.width), self.columns[column])

    def tabulate(self, evidence: Evidence, wanted: Wanted) -> Tables | None:
        inner = {self.columns[j]: rows for j, rows in wanted.items()}
        tables = self.joint.tabulate(evidence.embed(self.columns, self.width), inner)
        return tables and (lambda column, grid: tables(self.columns[column], grid))

    def weighted_draws(self) -> tuple[Floats, Floats] | None:
        found = self.joint.weighted_draws()
        return found and (found[0][:, self.columns], found[1])

    @property
    def is_estimated(self) -> bool:
        return self.joint.is_estimated


@dataclass(frozen=True, eq=False)
class Recorded(Marginal):
    """The values alone, of a law that goes on to say whether each of the columns `incomplete` is missing."""

    incomplete: tuple[int, ...]

    @classmethod
    def of(cls, joint: Law, values: int, incomplete: tuple[int, ...]) -> Recorded:
        return cls(joint, tuple(range(values)), values + len(incomplete), incomplete)

    def validate(self, sizes: Sizes) -> None:
        is_whole = self.columns == tuple(range(len(sizes))) and self.width == len(sizes) + len(self.incomplete)
        require(is_whole and {*self.incomplete} <= {*self.columns}, "the columns of a law")
        self.joint.validate((*sizes, *[2] * len(self.incomplete)))


@dataclass(frozen=True, eq=False)
class Conditioned(Law):
    """A law restricted to the union of disjoint `boxes`, which hold the `fixed` columns to one value each."""

    joint: Law
    boxes: Evidence
    fixed: Mapping[int, float]

    @property
    def is_estimated(self) -> bool:
        return self.joint.is_estimated

    @cached_property
    def log_total(self) -> float:
        return float(log_sum(self.joint.log_prob(self.boxes)))

    def log_prob(self, evidence: Evidence) -> Floats:
        return log_sum(self._by_box(evidence)) - self.log_total

    def draw(self, evidence: Evidence, rng: np.random.Generator) -> Floats:
        if len(self.boxes) == 1:
            chosen = np.zeros(len(evidence), int)
        else:
            log_probs = self._by_box(evidence.take(slice(1)) if evidence.is_blank else evidence)
            chosen = pick(np.broadcast_to(log_probs, (len(self.boxes), len(evidence))), rng).astype(int)
        both = evidence.intersect(self.boxes.take(chosen))[0]
        # An estimated law is far quicker at many draws from one box than at one draw from each of many.
        parts = [np.flatnonzero(chosen == box) for box in np.unique(chosen)] if self.is_estimated else [slice(None)]
        draws = np.empty(evidence.lower.shape)
        for rows in parts:
            draws[rows] = self.joint.draw(both.take(rows), rng)
        draws[:, list(self.fixed)] = list(self.fixed.values())
        return draws

    def profile(self, evidence: Evidence, column: int) -> Profile:
        if column in self.boxes.masks:
            return super().profile(evidence, column)
        rest, parts = evidence.with_column(column, np.nan, np.nan), []
        for index in range(len(self.boxes)):
            box = self.boxes.take(slice(index, index + 1))
            both, possible = rest.intersect(box)
            if possible.any():
                places = np.where(possible, possible.cumsum() - 1, -1)
                parts.append((self.joint.profile(both.take(possible), column), places, box.select([column])))

        def log_prob(rows: Ints, lower: Floats, upper: Floats) -> Floats:
            total = np.full(len(rows), -np.inf)
            for profile, places, own in parts:
                met, possible = Evidence.between(lower[:, None], upper[:, None]).intersect(own)
                possible &= places[rows] >= 0
                found = profile(places[rows][possible], met.lower[possible, 0], met.upper[possible, 0])
                total[possible] = np.logaddexp(total[possible], found)
            return total - self.log_total

        return log_prob

    def _by_box(self, evidence: Evidence) -> Floats:
        log_probs = np.full((len(self.boxes), len(evidence)), -np.inf)
        for index in range(len(self.boxes)):
            both, possible = evidence.intersect(self.boxes.take(slice(index, index + 1)))
            if possible.any():
                log_probs[index, possible] = self.joint.log_prob(both.take(possible))
        return log_probs

    def validate(self, sizes: Sizes) -> None:
        boxes, shape = self.boxes, (len(self.boxes.lower), len(sizes))
        check_floats(boxes.lower, shape, finite=False)
        check_floats(boxes.upper, shape, finite=False)
        require(boxes.spans is None or boxes.spans.shape == shape, "a condition")
        require(
            all(j >= 0 and mask.shape == (shape[0], sizes[j]) for j, mask in boxes.masks.items()), "a set of labels"
        )
        require(all(0 <= j < len(sizes) for j in self.fixed), "a fixed column")
        for j in np.flatnonzero(sizes):
            codes = np.r_[boxes.lower[:, j], boxes.upper[:, j], self.fixed.get(int(j), 0)]
            require(np.isin(codes[~np.isnan(codes)], np.arange(sizes[j])).all(), "a label's code")
        self.joint.validate(sizes)


def fix_columns(schema: Schema, fixed: Mapping[int, float], boxes: Evidence) -> Schema:
    """The schema under a condition: a fixed number is a point mass, and what is ruled out is no mere surprise."""
    for j, column in enumerate(schema):
        if isinstance(column, Labels):
            if j in boxes.masks or j in fixed:
                schema = schema.with_column(j, replace(column, reserve=0.0, new_label=0.0))
        elif j in fixed:
            value = fixed[j]
            held = replace(column, point_masses=(value,), lower=value, upper=value, declared=(True, True), reserve=0.0)
            schema = schema.with_column(j, held)
        elif not np.isnan(boxes.lower[0, j]):
            half = column.resolution / 2
            low, high = column.nearest(np.array([boxes.lower[:, j].min() + half, boxes.upper[:, j].max() - half]))
            declared = (column.declared[0] or low >= column.lower, column.declared[1] or high <= column.upper)
            narrowed = replace(column, lower=max(column.lower, low), upper=min(column.upper, high), declared=declared)
            schema = schema.with_column(j, replace(narrowed, reserve=column.reserve * narrowed.can_surprise))
    return schema
