"""What every family shares: named parameters with domains, equality by value, and a place in a table."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy.special import expit, logit
lazy from scipy import stats

from densitas.core.distribution import Distribution
from densitas.errors import DensitasError
from densitas.io.frames import Table
from densitas.numerics.arrays import Floats
from densitas.numerics.special import Real
from densitas.table.columns import Column
from densitas.table.schema import Schema


class Domain(NamedTuple):
    """The values that a parameter may take, and a map to the whole line on which an optimiser moves it."""

    wording: str
    admits: Callable[[Real], Real] = np.isfinite
    to_line: Callable[[Real], Real] = np.positive
    from_line: Callable[[Real], Real] = np.positive


REAL = Domain("a finite number")
LOCATION = Domain("a finite position")  # in the data's units, and moves with them
POSITIVE = Domain("above 0", lambda x: (x > 0) & (x < math.inf), np.log, np.exp)
NON_NEGATIVE = Domain("0 or more", lambda x: (x >= 0) & (x < math.inf), np.log, np.exp)
SHARE = Domain("from 0 to 1", lambda x: (x >= 0) & (x <= 1), logit, expit)
WHOLE = Domain("a whole number of at least 0", lambda x: np.isfinite(x) & (x >= 0) & (x == np.floor(x)))
TAIL_SHAPE = Domain("a finite number", np.isfinite, np.log1p, np.expm1)  # below -1 the likelihood has no bound


class _Mean(float):
    """A parameter named `mean` hides the method `mean()`, so it answers the call itself."""

    def __call__(self) -> float:
        return float(self)


class _Means(tuple[float, ...]):
    def __call__(self) -> Floats:
        return np.array(self)


@dataclass(frozen=True, eq=False, repr=False)
class Family(Distribution):
    """A member of a parametric family: an immutable value whose fields are its parameters.

    Attributes
    ----------
    space
        The columns that it was fitted to, if any. It takes no part in equality.
    """

    space: Schema | None = field(default=None, kw_only=True)

    name: ClassVar[str]
    domains: ClassVar[dict[str, Domain]]
    axes: ClassVar[dict[str, int]] = {}  # for the parameters that are vectors or matrices
    # By the parameters that are fixed: the `Conjugacy` that holds its sufficient statistics and its conjugate prior.
    conjugacies: ClassVar[dict[tuple[str, ...], str]] = {}

    def __post_init__(self) -> None:
        for name, domain in type(self).domains.items():
            object.__setattr__(self, name, self._checked(name, domain))

    def _checked(self, name: str, domain: Domain) -> Any:
        given, axes = getattr(self, name), self.axes.get(name, 0)
        try:
            value = np.array(given, float, ndmin=axes)
        except TypeError, ValueError:
            value = np.array(np.nan)
        if value.ndim != axes or not value.size or not domain.admits(value).all():
            each = ("", "a list, each entry ", "a matrix, each entry ")[axes]
            shown = " ".join(str(given).split())
            raise DensitasError(f"{type(self).__name__}'s {name} must be {each}{domain.wording}, not {shown}.")
        if name == "mean":
            return _Means(value.tolist()) if axes else _Mean(value)
        value.setflags(write=False)
        return value if axes else int(value) if domain is WHOLE else float(value)

    @classmethod
    def stacked(cls, **values: Any) -> Self:
        """Many members at once: parameters may be arrays, which broadcast against the data. Nothing is checked."""
        member = object.__new__(cls)
        vars(member).update(values)
        return member

    def varied(self, **values: Any) -> Self:
        """`stacked`, with this member's parameters where no others are given."""
        return self.stacked(**{f.name: getattr(self, f.name) for f in fields(self)} | values)

    def checked(self) -> Self:
        """One stacked member as a valid value."""
        return replace(self)

    @property
    def params(self) -> dict[str, Any]:
        """The parameters by name."""
        values = {name: getattr(self, name) for name in type(self).domains}
        return {name: value() if callable(value) else value for name, value in values.items()}

    def to_scipy(self) -> Any:
        """The same distribution as a frozen one of `scipy.stats`."""
        return self._in_scipy(stats)

    def _in_scipy(self, stats: Any) -> Any:
        raise DensitasError(f"SciPy has no counterpart of {self!r}. Use its own logpdf and sample.")

    def default_columns(self) -> tuple[Column, ...]:
        raise NotImplementedError

    @cached_property
    def schema(self) -> Schema:
        return self.space or Schema(self.default_columns())

    def logpdf(self, rows: Any) -> Floats:
        """The log-density of each row. A member that has no column names takes the columns in order."""
        if not isinstance(rows, np.ndarray) and (self.space is None or self.space.library == "numpy"):
            table = Table.of(rows)
            rows = table if set(self.columns) <= set(table.frame.columns) else replace(table, library="numpy")
        if len(self.schema) > 1 and self.space is None and isinstance(rows, np.ndarray) and rows.ndim == 1:
            rows = rows[None]
        return super().logpdf(rows)

    def _identity(self) -> tuple[Any, ...]:
        values = (getattr(self, f.name) for f in fields(self) if f.name != "space")
        return type(self), *(tuple(x.flat) if isinstance(x, np.ndarray) else x for x in values)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Family) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def __repr__(self) -> str:
        values = {f.name: getattr(self, f.name) for f in fields(self) if f.name != "space"}
        return f"{type(self).__name__}({spell_params({k: v for k, v in values.items() if v is not None})})"


def spell(value: Any) -> str:
    """A number to six digits, or a nested list of them."""
    if isinstance(value, np.ndarray) and not value.ndim:
        value = value.item()
    if isinstance(value, np.ndarray | tuple | list):
        return f"[{', '.join(map(spell, value))}]"
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def spell_params(params: dict[str, Any]) -> str:
    return ", ".join(f"{name}={spell(value)}" for name, value in params.items())
