"""Exact linear relations among columns, which samples and predictions keep."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from densitas.numerics.arrays import Bools, Floats
from densitas.table.columns import PRECISION

if TYPE_CHECKING:
    from densitas.table.schema import Schema

_SLACK = 100 * PRECISION  # of the largest term's spread


@dataclass(frozen=True)
class Relation:
    """The columns in `names`, times their `slopes`, add up to `total`. The derived column comes first.

    Those in `held` are under a condition that their bounds do not express, so they are never worked out.
    """

    names: tuple[str, ...]
    slopes: tuple[float, ...]
    total: float
    held: tuple[str, ...] = ()

    def is_broken(self, schema: "Schema", matrix: Floats) -> Bools:
        """Rows with a gap in it break nothing."""
        places = list(map(schema.index, self.names))
        columns = [schema.numbers[j] for j in places]
        spreads, cells = np.abs(self.slopes) * np.array([(c.spread, c.resolution or np.inf) for c in columns]).T
        return np.abs(matrix[:, places] @ self.slopes - self.total) > min(_SLACK * spreads.max(), cells.min() / 2)

    def solved_for(self, name: str, schema: "Schema", matrix: Floats) -> Floats:
        """What the rest of each row leaves for one column. NaN where that is unknown, or is no valid value."""
        slopes, column = dict(zip(self.names, self.slopes, strict=True)), schema.numbers[schema.index(name)]
        own = slopes.pop(name)
        values = column.tidy((self.total - matrix[:, list(map(schema.index, slopes))] @ list(slopes.values())) / own)
        is_valid = (column.nearest(values) == values) & ~column.is_surprise(values) & (name not in self.held)
        return np.where(is_valid, values + 0.0, np.nan)


def implied(schema: "Schema", matrix: Floats) -> Floats:
    """The matrix, with every gap filled that the relations leave no choice in."""
    filled = matrix.copy("F") if schema.relations else matrix
    for relation in (*schema.relations, *schema.relations[-2::-1]):  # one may open the way for an earlier one
        for name in relation.names:
            gaps = np.flatnonzero(np.isnan(filled[:, schema.index(name)]))
            filled[gaps, schema.index(name)] = relation.solved_for(name, schema, filled[gaps])
    return filled


def mend(schema: "Schema", draws: Floats, is_free: Bools) -> Bools:
    """Work out one free cell of each relation from the others, in place. Returns the rows that still break one."""
    for sweep, relation in enumerate(2 * schema.relations):
        waiting = relation.is_broken(schema, draws) | (sweep < len(schema.relations))
        for name in relation.names:
            rows = np.flatnonzero(waiting & is_free[:, schema.index(name)])
            values = relation.solved_for(name, schema, draws[rows])
            rows = rows[~np.isnan(values)]
            draws[rows, schema.index(name)], waiting[rows] = values[~np.isnan(values)], False
    return np.any([relation.is_broken(schema, draws) for relation in schema.relations], axis=0)
