"""A law with a schema, and the one vocabulary of queries that every model answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from densitas.distributions.law import Law, Profile
from densitas.distributions.views import Conditioned, Marginal, fix_columns
from densitas.errors import DensitasError, check_count
from densitas.numerics.arrays import Floats, Seed, generator
from densitas.table.events import Event, boxes_of, fixed_values
from densitas.table.evidence import Evidence
from densitas.table.frames import to_library
from densitas.table.schema import Schema


class Distribution(Law):
    """A probability model of a table. Subclasses give `schema`, `log_prob` and `draw`.

    In an event, a scalar is a value, a tuple is a closed interval (None leaves an end open), and a list is a set.
    Rows are a path, an array or a data frame. Columns are matched by name, and extra ones are ignored.
    """

    @property
    def schema(self) -> Schema:
        raise NotImplementedError

    @property
    def columns(self) -> list[str]:
        return list(self.schema.names)

    def logpdf(self, rows: Any) -> Floats:
        """The log-density of each row, in the data's own units. Missing cells are integrated out."""
        return self.score_coded(self.schema.encode(rows))

    def score_coded(self, matrix: Floats) -> Floats:
        """`logpdf` of rows that are already coded under `schema`."""
        if not len(matrix):
            return np.empty(0)
        return self.log_prob(self.schema.evidence(matrix)) + self.schema.log_measure(matrix)

    def sample(self, n: int = 1, random_state: Seed = None) -> Any:
        """A frame of `n` random rows, with known labels and each column's rounding and bounds."""
        return to_library(self.schema.decode(self.sample_coded(n, random_state)), self.schema.library)

    def sample_coded(self, n: int, random_state: Seed = None) -> Floats:
        check_count("The number of rows to sample", n, least=0)
        if not n:
            return np.empty((0, len(self.schema)))
        draws = self.draw(Evidence.nothing(n, len(self.schema)), generator(random_state))
        return np.column_stack([column.settle(draws[:, j]) for j, column in enumerate(self.schema)])

    def marginal(self, columns: str | int | Sequence[str | int]) -> "Distribution":
        """The distribution of some columns alone, in the order given."""
        kept = tuple(map(self.schema.index, [columns] if isinstance(columns, str | int) else columns))
        if not kept or len(set(kept)) < len(kept):
            raise DensitasError(f"A marginal needs one or more columns, each named once, not {columns!r}.")
        return Bound(self.schema.select(kept), Marginal(self, kept, len(self.schema)))

    def given(self, event: Event) -> "Distribution":
        """The distribution of every column among the rows in which `event` holds."""
        boxes = boxes_of(self.schema, event, as_condition=True)
        fixed = fixed_values(self.schema, event)
        if not len(boxes) or (law := Conditioned(self, boxes, fixed)).log_total == -np.inf:
            raise DensitasError(f"The condition {dict(event)!r} is impossible under this model. Widen it.")
        return Bound(fix_columns(self.schema, fixed, boxes), law)

    def probability(self, event: Event) -> float:
        """The probability that all of the event's conditions hold."""
        boxes = boxes_of(self.schema, event)
        return min(1.0, float(np.exp(self.log_prob(boxes)).sum())) if len(boxes) else 0.0


@dataclass(frozen=True, eq=False, repr=False)
class Bound(Distribution):
    """Any law, bound to the schema of its columns."""

    space: Schema
    law: Law

    @property
    def schema(self) -> Schema:
        return self.space

    def log_prob(self, evidence: Evidence) -> Floats:
        return self.law.log_prob(evidence)

    def draw(self, evidence: Evidence, rng: np.random.Generator) -> Floats:
        return self.law.draw(evidence, rng)

    def profile(self, evidence: Evidence, column: int) -> Profile:
        return self.law.profile(evidence, column)

    def __repr__(self) -> str:
        return f"<Distribution of {', '.join(self.columns)}>"
