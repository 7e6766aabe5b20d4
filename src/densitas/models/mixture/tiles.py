"""Training rows laid out for the EM kernels: standardised, in small column-major tiles that stay in cache."""

from typing import NamedTuple

import numpy as np

from densitas.numerics.arrays import Floats, Ints

_TILE = 192


class StandardRows(NamedTuple):
    """Weighted rows of standardised numbers and label codes.

    Attributes
    ----------
    values, blur
        Each number, NaN for a missing value, and the variance of where it lies within its cell.
    codes
        Labels, numbered through all columns in turn. A missing value has the code after the last.
    """

    values: Floats
    blur: Floats
    codes: Ints
    weights: Floats

    def take(self, rows: Ints) -> StandardRows:
        return StandardRows(self.values[rows], self.blur[rows], self.codes[rows], self.weights[rows])


class Tiles(NamedTuple):
    """Rows in shapes (tile, column, row) and (tile, row). Padding has weight 0, and missing values have blur 0."""

    values: Floats
    blur: Floats
    codes: Ints
    weights: Floats

    @classmethod
    def of(cls, rows: StandardRows) -> Tiles:
        count = -(-len(rows.weights) // _TILE)
        length = -(-len(rows.weights) // (32 * count)) * 32

        def tiled(matrix: Floats | Ints) -> Floats:
            padded = np.zeros((matrix.shape[1], count * length), matrix.dtype)
            padded[:, : len(matrix)] = matrix.T
            return np.ascontiguousarray(padded.reshape(-1, count, length).transpose(1, 0, 2))

        blur = np.where(np.isnan(rows.values), 0.0, rows.blur)
        weights = tiled(rows.weights[:, None]).reshape(count, length)
        return cls(tiled(rows.values), tiled(blur), tiled(rows.codes).astype(np.int32), weights)

    def take(self, tiles: slice) -> Tiles:
        return Tiles(self.values[tiles], self.blur[tiles], self.codes[tiles], self.weights[tiles])
