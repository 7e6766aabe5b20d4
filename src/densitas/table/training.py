"""Training rows: a coded matrix with its schema and weights, checked once."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from densitas.errors import DensitasError
from densitas.io.frames import Table
from densitas.numerics.arrays import Bools, Floats, Ints, digest
from densitas.table.columns import Labels
from densitas.table.inference import SchemaLike, schema_and_matrix
from densitas.table.schema import LONG, Schema


@dataclass(frozen=True, eq=False)
class Sample:
    """Coded rows with positive weights. A weight of 2 is a repeated row."""

    schema: Schema
    matrix: Floats
    weights: Floats
    _known: dict[Hashable, Any] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, data: Any, schema: SchemaLike = None, sample_weight: Any = None) -> Sample:
        """Rows of weight 0 are dropped before the schema is inferred, so that they leave no trace."""
        table = Table.of(data, verbatim=False)
        weights = checked_weights(sample_weight, len(table))
        if sample_weight is None:
            return cls(*schema_and_matrix(table, schema, len(table)), weights)
        kept = weights > 0
        found, matrix = schema_and_matrix(table if kept.all() else table.blanked(~kept), schema, int(kept.sum()))
        # Weights that are shares, not counts, must not make the data look like less than its rows.
        weights = weights[kept] / min(1.0, weights[kept].mean())
        return cls(found, matrix if kept.all() else matrix[kept], weights)

    def __len__(self) -> int:
        return len(self.matrix)

    def take(self, rows: Ints | Bools) -> Sample:
        return Sample(self.schema, np.asfortranarray(self.matrix[rows]), self.weights[rows])

    def training_set(self, rows: Ints) -> Sample:
        """Like `take`, but all who ask for the same rows share what is worked out of them."""
        return replace(self.take(rows), _known=self._known.setdefault(digest(rows), {}))

    def coded_for(self, schema: Schema) -> Floats:
        """The matrix under a fitted model's schema, to which a label that its training rows lacked is new."""
        return schema.recode(self.matrix, self.schema)

    def select(self, columns: tuple[int, ...]) -> Sample:
        if columns == tuple(range(len(self.schema))):
            return self
        return self.recoded(self.schema.select(columns), self.matrix[:, columns])

    def without(self, column: int) -> Sample:
        """These rows with missing values all down one column."""
        matrix = self.matrix.copy("F")
        matrix[:, column] = np.nan
        return Sample(self.schema, matrix, self.weights)

    def narrowed(self) -> Sample:
        """These rows as a model learns from them: labels that they lack are unknown, and so is a value past a bound."""

        def narrow() -> tuple[Schema, Floats]:
            schema = self.schema.narrowed(self.matrix, self.weights)
            return schema, schema.unsurprising(self.coded_for(schema))

        return self.recoded(*self.once("narrowed", narrow))

    def recoded(self, schema: Schema, matrix: Floats) -> Sample:
        """The same rows in other columns, which share what has been worked out of them."""
        return Sample(schema, matrix, self.weights, self._known)

    def once[Result](self, name: Hashable, compute: Callable[[], Result]) -> Result:
        """Work that several models of these rows share. Threads may race to do it, and get the same result."""
        key = name, tuple((c.name, c.kind, bool(getattr(c, "point_masses", ()))) for c in self.schema)
        if key not in self._known:
            self._known.setdefault(key, compute())
        return self._known[key]


def label_shares(column: Labels, codes: Floats, weights: Floats) -> Floats:
    """Each label's share of the known cells, with half a row added so that none is 0."""
    known = ~np.isnan(codes)
    counts = np.bincount(codes[known].astype(int), weights[known], len(column.labels)) + 0.5
    return counts / counts.sum()


def checked_weights(sample_weight: Any, rows: int) -> Floats:
    if sample_weight is None:
        # Filling fresh memory would cost a very long column more than its fit does.
        return np.ones(rows) if rows <= LONG else np.broadcast_to(1.0, rows)
    try:
        weights = np.asarray(sample_weight, float)
    except (TypeError, ValueError) as error:
        raise DensitasError("sample_weight must hold numbers, one for each row.") from error
    if weights.shape != (rows,):
        raise DensitasError(
            f"sample_weight has shape {weights.shape}, but there are {rows} rows. Give one weight a row."
        )
    if (bad := ~(np.isfinite(weights) & (weights >= 0))).any():
        raise DensitasError(
            f"sample_weight is {weights[bad][0]} in row {bad.argmax() + 1}. Weights must be finite and 0 or more."
        )
    if rows and not weights.any():
        raise DensitasError("Every sample_weight is zero. Give some rows a positive weight.")
    return weights
