"""The random numbers behind many draws for each of some rows."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy.special import ndtri

from densitas.numerics.arrays import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Dice:
    """One entry for each draw: the row that it completes, in ascending order, and its place in the result.

    Random numbers come from `rng`, or else from a fixed Latin hypercube of `count` points, of which each draw has one
    by its `points`. Every row then meets the same numbers, so its answer does not depend on the rows around it.
    """

    rows: Ints
    places: Ints
    rng: np.random.Generator | None = None
    points: Ints | None = None
    count: int = 0
    path: tuple[int, ...] = ()

    @classmethod
    def random(cls, rows: int, each: int, rng: np.random.Generator) -> Dice:
        return cls(np.arange(rows).repeat(each), np.arange(rows * each), rng)

    @classmethod
    def fixed(cls, rows: int, each: int, seed: int) -> Dice:
        points = np.tile(np.arange(each), rows)
        return cls(np.arange(rows).repeat(each), np.arange(rows * each), None, points, each, (seed,))

    def __len__(self) -> int:
        return len(self.rows)

    def uniform(self, use: int = 0) -> Floats:
        """A number in [0, 1) for each draw. Different uses are independent."""
        if self.rng is not None:
            return self.rng.random(len(self))
        return _stratified((*self.path, use), self.count)[0][self.points]

    def uniforms(self, size: int) -> tuple[Floats, Ints]:
        """The uses below `size` as a (use, point) table, with each draw's point in it."""
        if self.points is None:
            return np.array([self.uniform() for _ in range(size)]), np.arange(len(self))
        return np.array([_stratified((*self.path, use), self.count)[0] for use in range(size)]), self.points

    def normal(self, size: int) -> Floats:
        """A standard normal vector for each draw, in place of the uses below `size`."""
        if self.rng is not None:
            return self.rng.standard_normal((len(self), size))
        table = np.array([_stratified((*self.path, use), self.count)[1] for use in range(size)])
        return np.ascontiguousarray(table.reshape(size, self.count).T)[self.points]

    def part(self, index: int) -> Dice:
        """For one part of a law: numbers that are independent of these, and of the other parts'."""
        return Dice(self.rows, self.places, self.rng, self.points, self.count, (*self.path, index))

    def take(self, draws: Ints | slice) -> Dice:
        points = None if self.points is None else self.points[draws]
        return Dice(self.rows[draws], self.places[draws], self.rng, points, self.count, self.path)

    def among(self, is_wanted: Bools | np.bool_) -> Ints | slice:
        """The draws of the wanted rows, for `take`."""
        return slice(None) if is_wanted.all() else np.flatnonzero(is_wanted.take(self.rows))

    def of_rows(self, rows: slice) -> tuple[slice, Dice]:
        """The draws of a run of rows, and the same with those rows numbered from 0."""
        draws = slice(*np.searchsorted(self.rows, [rows.start, rows.stop]))
        return draws, replace(self.take(draws), rows=self.rows[draws] - rows.start)

    def compact(self) -> tuple[Ints, Dice]:
        """The rows that have a draw, and the same draws with those rows numbered from 0."""
        is_first = np.diff(self.rows, prepend=-1) > 0
        return self.rows[is_first], replace(self, rows=is_first.cumsum() - 1)


@lru_cache(4096)
def _stratified(path: tuple[int, ...], count: int) -> tuple[Floats, Floats]:
    """One point in each of `count` equal strata, shuffled, with its normal score."""
    rng = np.random.default_rng([len(path), *path])
    points = (rng.permutation(count) + rng.uniform(1e-9, 1 - 1e-9, count)) / count
    return points, ndtri(points)
