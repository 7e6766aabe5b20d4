"""What is known of each cell of some rows: a value, a rounded value, an interval, a set of labels, or nothing."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from densitas.numerics.arrays import Bools, Floats, Ints

_NAN = np.float64(np.nan).tobytes()
_TOUCHING = 1e-7  # neighbouring cells may overlap by this share of their width through rounding alone


@dataclass(frozen=True, eq=False)
class Evidence:
    """Closed limits on each cell of a (rows, columns) matrix.

    Attributes
    ----------
    lower, upper
        Equal for an exact number or a label's code, both NaN for a missing value, and possibly infinite otherwise.
    spans
        Marks the limits that are an arbitrary interval rather than one value's rounding interval; None if none are.
        A law that must approximate spends more effort on these.
    masks
        For a label column known only up to a set: a (rows, labels) matrix of those allowed. Its limits are NaN.
    absent
        For the rows of a table: marks the values that the table lacks, which may itself say something. It is None
        for an event, which is merely silent on its other columns.
    """

    lower: Floats
    upper: Floats
    spans: Bools | None = None
    masks: Mapping[int, Bools] = field(default_factory=dict)
    absent: Bools | None = None

    @classmethod
    def exact(cls, values: Floats) -> Evidence:
        """A plain matrix of exact values and label codes, with NaN for missing values."""
        return cls(values, values)

    @classmethod
    def nothing(cls, rows: int, columns: int) -> Evidence:
        return cls.exact(np.ndarray((rows, columns), float, _NAN, strides=(0, 0)))

    @classmethod
    def between(cls, lower: Floats, upper: Floats) -> Evidence:
        """Arbitrary limits on numbers."""
        return cls(lower, upper, lower < upper)

    def __len__(self) -> int:
        return len(self.lower)

    @property
    def is_exact(self) -> bool:
        return self.lower is self.upper

    @property
    def is_blank(self) -> bool:
        return self._is_nothing or (
            not self.masks and bool(np.isnan(self.lower[:1]).all() and np.isnan(self.lower).all())
        )

    @property
    def _is_nothing(self) -> bool:
        """Whether it was made by `nothing`, which takes no memory, so that sampling need not read it."""
        return (
            self.lower.strides == (0, 0) and bool(self.lower.size and math.isnan(self.lower[0, 0])) and not self.masks
        )

    @property
    def is_repeated(self) -> bool:
        """Whether every row says the same."""
        parts = (self.lower, self.upper, *self.masks.values())
        return self._is_nothing or all(np.array_equal(part[1:], part[:-1], equal_nan=True) for part in parts)

    @property
    def span_flags(self) -> Bools:
        return np.zeros(self.lower.shape, bool) if self.spans is None else self.spans

    def take(self, rows: Ints | Bools | slice) -> Evidence:
        if self._is_nothing:
            return self.nothing(len(self.lower[:, 0][rows]), self.lower.shape[1])
        return self._indexed(rows, {j: mask[rows] for j, mask in self.masks.items()})

    def select(self, columns: Sequence[int]) -> Evidence:
        if self._is_nothing:
            return self.nothing(len(self), len(columns))
        if list(columns) == list(range(self.lower.shape[1])):
            return self
        masks = {place: self.masks[j] for place, j in enumerate(columns) if j in self.masks}
        return self._indexed((slice(None), list(columns)), masks)

    def _indexed(self, index: Ints | Bools | slice | tuple[slice, list[int]], masks: Mapping[int, Bools]) -> Evidence:
        lower = self.lower[index]
        upper = lower if self.is_exact else self.upper[index]
        spans, absent = (None if flags is None else flags[index] for flags in (self.spans, self.absent))
        return Evidence(lower, upper, spans, masks, absent)

    def embed(self, columns: Sequence[int], width: int) -> Evidence:
        """This evidence as the given columns of a wider matrix, whose other columns are missing values."""
        lower, upper = np.full((2, len(self), width), np.nan)
        spans = np.zeros(lower.shape, bool)
        lower[:, columns], upper[:, columns], spans[:, columns] = self.lower, self.upper, self.span_flags
        absent = None
        if self.absent is not None:
            absent = np.zeros(lower.shape, bool)
            absent[:, columns] = self.absent
        return Evidence(lower, upper, spans, {columns[j]: mask for j, mask in self.masks.items()}, absent)

    def with_column(self, column: int, lower: Floats | float, upper: Floats | float, span: bool = False) -> Evidence:
        """A copy in which all that is known of one column is the given limits."""
        lowers, uppers, spans = self.lower.copy(), self.upper.copy(), self.span_flags.copy()
        lowers[:, column], uppers[:, column], spans[:, column] = lower, upper, span & np.less(lower, upper)
        absent = None if self.absent is None else self.absent & (np.arange(lowers.shape[1]) != column)
        return Evidence(lowers, uppers, spans, {j: mask for j, mask in self.masks.items() if j != column}, absent)

    def allowed(self, column: int, labels: int) -> Bools:
        """Which of a label column's codes each row allows."""
        if column in self.masks:
            return self.masks[column]
        code = self.lower[:, column, None]
        return np.isnan(code) | (code == np.arange(labels))

    def intersect(self, other: Evidence) -> tuple[Evidence, Bools]:
        """What is known when both hold, and in which rows they can. `other` may be one row, for all."""
        lower, upper = np.fmax(self.lower, other.lower), np.fmin(self.upper, other.upper)
        narrowest = np.fmin(self.upper - self.lower, other.upper - other.lower)
        touching = (narrowest > 0) & (upper - lower <= _TOUCHING * np.where(np.isinf(narrowest), 0, narrowest))
        spans = (self.span_flags | np.isnan(self.lower)) & (other.span_flags | np.isnan(other.lower)) & ~np.isnan(lower)
        # Intervals that share only an end still share a point mass there, but must not pass for an exact value.
        shared_end = touching & spans & (lower == upper)
        upper = np.where(shared_end, np.nextafter(upper, np.inf), upper)
        possible = ~((lower > upper) | (touching & ~shared_end)).any(1)
        masks = {}
        for j, mask in {**self.masks, **other.masks}.items():
            masks[j] = self.allowed(j, mask.shape[1]) & other.allowed(j, mask.shape[1])
            lower[:, j] = upper[:, j] = np.nan
            possible &= masks[j].any(1)
        absent = None if self.absent is None else self.absent & np.isnan(lower)
        return Evidence(lower, upper, spans, masks, absent), possible
