"""Sums in model files of format 1, whose draws and predictions kept them while their scores did not."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from densitas.core.law import Law, Profile
from densitas.core.validation import Sizes, require, sizes_of
from densitas.core.views import Marginal
from densitas.models.explained.rules import LEAST_ERROR, ByRule
from densitas.models.layered.law import Layered
from densitas.models.layered.layers import Layers
from densitas.models.layered.pool import pool_size
from densitas.numerics.arrays import Floats
from densitas.table.evidence import Evidence
from densitas.table.rules.kinds import Linear
from densitas.table.schema import Schema


@dataclass(frozen=True, eq=False)
class WithSums(Law):
    """`inner` gives the scores. Everything else follows the linear rules of `schema`."""

    inner: Law
    schema: Schema

    @cached_property
    def _layered(self) -> Layered:
        width, rules = len(self.schema), [rule for rule in self.schema.rules if isinstance(rule, Linear)]
        columns = [self.schema.index(rule.column) for rule in rules]
        laws = (
            ByRule(j, Marginal(self.inner, (j,), width), rule, LEAST_ERROR)
            for j, rule in zip(columns, rules, strict=True)
        )
        return Layered(Layers(self.schema, self.inner, tuple(range(width)), tuple(laws)), 0.0, pool_size(self.schema))

    def log_prob(self, evidence: Evidence) -> Floats:
        return self.inner.log_prob(evidence)

    def draw(self, evidence: Evidence, rng: np.random.Generator) -> Floats:
        return self._layered.draw(evidence, rng)

    def profile(self, evidence: Evidence, column: int) -> Profile:
        is_row = evidence.absent is not None
        return (self._layered if is_row else self.inner).profile(evidence, column)

    def validate(self, sizes: Sizes) -> None:
        require(sizes_of(self.schema) == sizes, "the columns of a law")
        self.inner.validate(sizes)
