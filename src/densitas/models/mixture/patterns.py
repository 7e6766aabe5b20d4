"""Rows that lack the same numbers, as where a column is mostly at its point mass.

Under the margin of the numbers that they hold, such rows are complete. So the E step takes them as that, and works
out what the missing numbers add once for the whole group, by regression.
"""

from typing import NamedTuple

import numpy as np

from densitas.models.mixture.tiles import StandardRows, Tiles
from densitas.numerics.arrays import Floats, Ints
from densitas.numerics.distinct import row_groups
from densitas.numerics.moments import Moments

_LEAST_WEIGHT = 250  # fewer rows are quicker one at a time
_LEAST_SHARE = 0.01


class Part(NamedTuple):
    """Some rows. Their `tiles` have only the numbers that are `known`, if those are given."""

    tiles: Tiles
    known: Ints | None = None

    def margin(self, means: Floats, covariances: Floats) -> tuple[Floats, Floats]:
        assert self.known is not None
        return means.take(self.known, 2), covariances.take(self.known, 2).take(self.known, 3)

    def completed(self, moments: Moments, means: Floats, covariances: Floats, precisions: Floats) -> Moments:
        """The expected moments of all numbers, from those of the known ones and the `precisions` of their margin."""
        if self.known is None:
            return moments
        links = covariances.take(self.known, 3)
        slopes = links @ np.ascontiguousarray(precisions.T)[:, None]
        shifts = slopes @ (moments.mean - means.take(self.known, 2))[..., None]
        weight = moments.weight[..., None, None]
        unexplained = covariances - slopes @ links.swapaxes(2, 3)
        scatter = slopes @ moments.scatter @ slopes.swapaxes(2, 3) + weight * unexplained
        return Moments(moments.weight, means + shifts[..., 0], scatter)


def by_pattern(rows: StandardRows) -> list[Part]:
    """A part for each pattern of missing numbers that many rows share, and one for all other rows."""
    is_missing, is_left, parts = np.isnan(rows.values), np.ones(len(rows.weights), bool), []
    least = max(_LEAST_WEIGHT, _LEAST_SHARE * rows.weights.sum())
    for group in row_groups(is_missing):
        known = np.flatnonzero(~is_missing[group[0]])
        if 0 < len(known) < is_missing.shape[1] and rows.weights[group].sum() >= least:
            own, is_left[group] = rows.take(group), False
            parts.append(Part(Tiles.of(own._replace(values=own.values[:, known], blur=own.blur[:, known])), known))
    return [Part(Tiles.of(rows.take(np.flatnonzero(is_left)))), *parts] if is_left.any() else parts
