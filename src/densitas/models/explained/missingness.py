"""Which values a table lacks, as more columns of it, each explained by the values that are there."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from densitas.core.dependence import dependence_of
from densitas.models.explained.choice import ancestors
from densitas.models.explained.ensembles import Bags, fit_logits
from densitas.models.explained.fitting import QUICK, Recipe, margin_of
from densitas.models.explained.regression import Missingness
from densitas.numerics.arrays import Floats
from densitas.table.training import Sample

_MOST_PARENTS = 8
_FALSE_PARENTS = 0.01  # the chance that values which are missing by pure chance get a parent
_FEWEST_MISSING = 5


@dataclass(frozen=True, eq=False)
class Indicated:
    """The rows of `values`, followed by an indicator for each column that is `incomplete`, from the fullest."""

    values: Sample
    incomplete: tuple[int, ...]

    @classmethod
    def of(cls, values: Sample) -> Indicated:
        counts = np.isnan(values.matrix).sum(0)
        return cls(values, tuple(j for j in np.argsort(counts, kind="stable").tolist() if counts[j]))

    @cached_property
    def indicators(self) -> dict[int, int]:
        return {j: len(self.values.schema) + place for place, j in enumerate(self.incomplete)}

    @cached_property
    def sample(self) -> Sample:
        if not self.incomplete:
            return self.values
        schema, matrix = self.values.schema, self.values.matrix
        extended = np.asfortranarray(np.hstack([matrix, np.isnan(matrix[:, self.incomplete])]))
        return self.values.recoded(schema.with_indicators(self.incomplete), extended)

    @cached_property
    def _p_values(self) -> Floats:
        """Of independence between each indicator, among the rows to which its column applies, and each column."""
        matrix = self.sample.matrix.copy("F")
        for j, indicator in self.indicators.items():
            matrix[self.sample.schema.is_inapplicable(j, matrix), indicator] = np.nan
        return dependence_of(
            Sample(self.sample.schema, matrix, self.sample.weights / self.sample.weights.mean())
        ).p_values

    def telling(self, target: int) -> dict[int, int]:
        """The `indicators` that say something of the target."""
        return {
            j: indicator
            for j, indicator in self.indicators.items()
            if j != target and self._p_values[indicator, target] * len(self.incomplete) < _FALSE_PARENTS
        }

    def law(self, j: int, folds: Bags, spared: Collection[int]) -> Missingness:
        """Its parents are fuller columns, with their own missing values. So it follows what was recorded alone."""
        sample, schema, indicator = self.sample, self.values.schema, self.indicators[j]
        folds = folds.among(~schema.is_inapplicable(j, sample.matrix))
        is_missing, p_values = sample.matrix[:, indicator].astype(int), self._p_values[indicator]
        fuller = [k for k in range(len(schema)) if self.indicators.get(k, -1) < indicator]
        chances = {
            k: min(p_values[k], p_values[self.indicators.get(k, k)])
            for k in fuller
            if not {*spared} & ancestors(schema, k)
        }
        parents = [
            k for k in sorted(chances, key=chances.__getitem__) if chances[k] * 2 * len(chances) < _FALSE_PARENTS
        ]
        count = int(is_missing[folds.of_row >= 0].sum())
        if count < _FEWEST_MISSING or not parents:
            parents, folds = [], Bags(np.where(folds.of_row >= 0, 1, -1), 1)
        parents = parents[:_MOST_PARENTS]
        design = Recipe(indicator, tuple(parents), tuple(self.indicators.get(k, -1) for k in parents)).design(sample)
        predictor = fit_logits(design, is_missing, 2, folds, QUICK).predictor()
        if not count:
            predictor = replace(predictor, intercepts=np.array([0.0, -700.0]))
        return Missingness(indicator, margin_of(sample, indicator), predictor, 0.0, j)
