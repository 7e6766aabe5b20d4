"""How far out a number may lie before it is wild, by a Pareto tail that is fitted without the wild values."""

from dataclasses import dataclass

import numpy as np

from densitas.core.validation import check_floats, require
from densitas.numerics.arrays import Floats
from densitas.table.columns import Number

_MOST_IN_TAIL, _FEWEST_IN_TAIL, _TAIL_SHARE = 50, 3, 0.2  # values, and their share of those on their side
_LIGHTEST, _PRIOR_INDEX, _PRIOR_VALUES = 0.08, 0.5, 2  # of the tail index
_LARGEST_CLUMP = 0.03  # of the rows
_LEAP = 3.0  # times as far out as any other value
_UNLIKELY_LEAP = 10.0  # nats


@dataclass(frozen=True, eq=False)
class Tail:
    """Distances from `centre` on one `side` (-1 or 1). The share `beyond` of the rows exceed `start`.

    Past that, the log of a distance is exponential with the mean `index`, as far as `values` rows tell (Hill, 1975).
    `last` is the farthest value that is not wild.
    """

    side: int
    centre: float
    start: float
    beyond: float
    index: float
    values: float
    last: float

    @classmethod
    def of(cls, column: Number, ordered: Floats, side: int) -> Tail:
        """From a column's values in ascending order."""
        centre = float(ordered[len(ordered) // 2])
        distances = np.sort(side * (ordered - centre))[::-1]
        distances = distances[distances > 0]
        distances = distances[_wild_count(np.log(distances + column.resolution), len(ordered)) :]
        last = centre + side * float(distances[0]) if len(distances) else centre
        count = int(np.clip(_TAIL_SHARE * len(distances), _FEWEST_IN_TAIL, _MOST_IN_TAIL))
        if len(distances) <= count:
            start = max(abs(last - centre), column.resolution, 1e-3 * column.spread) + column.spread
            return cls(side, centre, start, (len(distances) + 1) / (len(ordered) + 1), _PRIOR_INDEX, 10.0, last)
        logs = np.log(distances[: count + 1] + column.resolution)
        index = ((logs[:-1] - logs[-1]).sum() + _PRIOR_VALUES * _PRIOR_INDEX) / (count + _PRIOR_VALUES)
        start, beyond = float(np.exp(logs[-1])), count / len(ordered)
        return cls(side, centre, start, beyond, max(float(index), _LIGHTEST), float(count + _PRIOR_VALUES), last)

    def surprise(self, values: Floats) -> Floats:
        """Minus the log of the probability of a value as far out, and 0 for one within the rows' range."""
        found, is_past = np.zeros(len(values)), self.side * (values - self.last) > 0
        excess = np.log(np.maximum(self.side * (values[is_past] - self.centre) / self.start, 1))
        found[is_past] = self.values * np.log1p(excess / (self.values * self.index)) - np.log(self.beyond)
        return found

    def validate(self) -> None:
        check_floats(np.array([self.start, self.beyond, self.index, self.values], float), [4], least=1e-300)
        require(self.side in (-1, 1), "a tail's side")


def _wild_count(logs: Floats, rows: int) -> int:
    """How many of the falling log-distances lie past a leap that the tail inside them cannot explain."""
    ranks = np.arange(1, len(logs))
    spacings = -np.diff(logs) * ranks  # in a Pareto tail, these are alike and exponential (Rényi, 1953)
    leaps = np.flatnonzero((-np.diff(logs) > np.log(_LEAP)) & (ranks <= max(1, _LARGEST_CLUMP * rows)))
    for leap in leaps[::-1].tolist():
        inside = spacings[leap + 1 : leap + 1 + max(_MOST_IN_TAIL, leap)]
        if len(inside) >= 2 * _FEWEST_IN_TAIL and spacings[leap] > _UNLIKELY_LEAP * max(inside.mean(), _LIGHTEST):
            return leap + 1
    return 0
