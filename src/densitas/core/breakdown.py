"""A group-by on a model's weighted draws, with intervals for what the training rows leave uncertain."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from densitas.core.basis import Basis
from densitas.core.groups import Groups
from densitas.errors import DensitasError
from densitas.io.frames import Table
from densitas.numerics.arrays import Floats, Ints
from densitas.numerics.distinct import distinct_rows
from densitas.numerics.special import wilson
from densitas.table.columns import Labels, Number
from densitas.table.schema import Schema

type BinSpec = int | Sequence[Any] | Mapping[str, int | Sequence[Any]] | None

_FEWEST_DRAWS = 5  # a group with fewer is left out
_MOST_ANSWERS = 2_000_000


@dataclass(frozen=True, eq=False)
class Population:
    """Weighted draws, with NaN where a value does not apply. `is_recorded` marks those that a table would hold."""

    schema: Schema
    matrix: Floats
    weights: Floats
    is_recorded: Mapping[int, np.ndarray]
    basis: Basis | None

    def breakdown(self, j: int, by: Sequence[int], bins: BinSpec, level: float) -> pl.DataFrame:
        schema, column = self.schema, self.schema.columns[j]
        if isinstance(bins, Mapping):
            bins = {schema.names[schema.index(name)]: own for name, own in bins.items()}
        chosen = [bins.get(schema.names[k]) if isinstance(bins, Mapping) else bins for k in by]
        groups = [Groups.of(schema.columns[k], self.matrix[:, k], own) for k, own in zip(by, chosen, strict=True)]
        firsts, codes = distinct_rows(np.column_stack([0 * self.weights.astype(int), *(own.codes for own in groups)]))
        weights = self.weights * ~np.isnan(self.matrix[:, j])
        totals, squares = (np.bincount(codes, own) for own in (weights, weights**2))
        draws = totals**2 / np.maximum(squares, 1e-300)
        shares = self._recorded_shares(j, by, codes, weights)
        reach = np.full(len(totals), np.nan)
        if self.basis:
            reach = self.basis.reach(shares, len(by), np.maximum(draws, 1), level)
        values, weights = np.nan_to_num(self.matrix[:, j]), weights / np.maximum(totals, 1e-300)[codes]
        if isinstance(column, Labels):
            owners, answers = _probabilities(column, values.astype(int), weights, codes, reach)
        else:
            owners, answers = np.arange(len(totals)), _means(column, values, weights, codes, reach)
        rows = pl.Series(shares[owners] * (self.basis.rows if self.basis else np.nan), nan_to_null=True)
        keys = pl.DataFrame([own.names.gather(own.codes[firsts][owners]) for own in groups])
        answers |= {"rows": rows.round().cast(pl.Int64)}
        frame = Table(keys).with_results(answers) if groups else pl.DataFrame(answers)
        return frame.filter(pl.Series(draws[owners] >= _FEWEST_DRAWS))

    def _recorded_shares(self, j: int, by: Sequence[int], codes: Ints, weights: Floats) -> Floats:
        """Of the table's rows, those in each group that hold the column. Known shares of labels are put right."""
        for k in (k for k in by if k in self.is_recorded):
            weights = weights * (self.is_recorded[k] | np.isnan(self.matrix[:, k]))
        for k in by if self.basis else ():
            if self.basis and (known := self.basis.label_shares.get(self.schema.names[k])) is not None:
                labels = np.nan_to_num(self.matrix[:, k], nan=len(known)).astype(int)
                drawn = np.bincount(labels, self.weights * self.is_recorded.get(k, True), len(known) + 1)[:-1]
                wanted = known * self.basis.recorded[self.schema.names[k]]
                weights = weights * np.append(wanted / np.maximum(drawn, 1e-300), 1.0)[labels]
        return np.asarray(np.bincount(codes, weights * self.is_recorded.get(j, True)), float)


def _means(column: Number, values: Floats, weights: Floats, codes: Ints, reach: Floats) -> dict[str, pl.Series]:
    means = column.centre + np.bincount(codes, weights * (values - column.centre))
    deviations = values - means[codes]
    sds = np.sqrt(np.bincount(codes, weights * deviations**2))
    # The mean of skewed values errs less often, but further, towards their long tail.
    skews = np.bincount(codes, weights * (deviations / np.maximum(sds, 1e-300)[codes]) ** 3)
    lean = np.minimum(np.abs(skews) * reach / 3, 1)
    low, high = (means + side * sds * reach * (1 + lean * (side * skews > 0)) for side in (-1, 1))
    found = {"mean": means, "low": np.maximum(low, column.lower), "high": np.minimum(high, column.upper)}
    return {
        name: column.decode(x) if column.is_temporal else pl.Series(x, nan_to_null=True) for name, x in found.items()
    }


def _probabilities(
    column: Labels, labels: Ints, weights: Floats, codes: Ints, reach: Floats
) -> tuple[Ints, dict[str, pl.Series]]:
    size, count = len(column.labels), len(reach)
    if size * count > _MOST_ANSWERS:
        raise DensitasError(f"{size:,} labels of {column.name!r} in {count:,} groups are too many. Use fewer groups.")
    found, owners = (
        np.minimum(np.bincount(codes * size + labels, weights, count * size), 1),
        np.arange(count).repeat(size),
    )
    low, high = (pl.Series(end, nan_to_null=True) for end in wilson(found, reach[owners] ** 2))
    values = column.decode(np.tile(np.arange(size, dtype=float), count))
    return owners, {"value": values, "probability": pl.Series(found), "low": low, "high": high}
