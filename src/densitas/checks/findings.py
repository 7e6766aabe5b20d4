"""Wrong values, as each check reports them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from densitas.numerics.arrays import Floats, Ints

TEXT, MISSPELT, NEW_LABEL, RARE_LABEL = "text among values", "misspelt label", "new label", "rare label"
CODE, WILD, RULE, COMBINATION = "code", "wild value", "broken rule", "unlikely combination"
CERTAIN = 30.0  # the surprise of what has no probability to go by
SCHEMA = pl.Schema(
    {"row": pl.Int64(), "column": pl.String(), "value": pl.String(), "expected": pl.String()}
    | {"reason": pl.String(), "surprise": pl.Float64(), "kind": pl.String()}
)


@dataclass(frozen=True, eq=False)
class Findings:
    """Values in one column that are wrong for one `reason`. `expected` is None where the model is to say.

    `usual` is the share of training rows that were wrong in this way. They are counted together with others of the
    same `cause`, if they have one.
    """

    column: str
    rows: Ints
    kind: str
    reason: str
    surprise: Floats | float = CERTAIN
    expected: Sequence[str | None] | None = None
    usual: float = 0.0
    cause: str = ""

    def frame(self, cells: pl.Series, expected: Sequence[str | None]) -> pl.DataFrame:
        values = cells.gather(self.rows)
        columns: dict[str, Any] = {
            "row": self.rows,
            "column": [self.column] * len(values),
            "value": values if values.dtype == pl.String else [_spelt(value) for value in values],
            "expected": list(expected),
            "reason": [self.reason] * len(values),
            "surprise": np.broadcast_to(self.surprise, len(values)) * 1.0,
            "kind": [self.kind] * len(values),
        }
        return pl.DataFrame(columns, SCHEMA)


def _spelt(value: Any) -> str:
    return f"{value:.15g}" if isinstance(value, float) else str(value)
