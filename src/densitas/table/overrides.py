"""What a user may declare about a column, in place of what inference would find."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from densitas.errors import DensitasError, check_choice

NUMBER_KINDS = ("continuous", "rounded", "count", "date", "duration", "time")
LABEL_KINDS = ("categorical", "ordinal")
KINDS = (*NUMBER_KINDS, *LABEL_KINDS, "ignore")


@dataclass(frozen=True)
class Override:
    """One column's declarations. None leaves that fact to inference."""

    kind: str | None = None
    labels: list[Any] | None = None
    resolution: float | None = None
    bounds: tuple[Any, Any] | None = None
    point_masses: list[Any] | None = None
    missing: Any = None

    @classmethod
    def of(cls, name: str, given: Any) -> Override:
        """From a kind, a list of ordered labels, a (lower, upper) pair, or a dict of the fields."""
        if isinstance(given, str):
            given = {"kind": given}
        elif isinstance(given, tuple) and len(given) == 2:
            given = {"bounds": given}
        elif isinstance(given, list | tuple | np.ndarray):
            given = {"kind": "ordinal", "labels": list(given)}
        elif not isinstance(given, Mapping):
            raise DensitasError(
                f"The schema of column {name!r} must be a kind, a list of ordered labels, a (lower, upper) pair "
                f"or a dict, not {given!r}."
            )
        for key in given:
            check_choice(f"schema entry for column {name!r}:", key, [entry.name for entry in fields(cls)])
        override = cls(**given)
        override._check(name)
        return override

    @property
    def wants_number(self) -> bool:
        return self.kind in NUMBER_KINDS or any(
            x is not None for x in (self.resolution, self.bounds, self.point_masses)
        )

    @property
    def wants_labels(self) -> bool:
        return self.kind in LABEL_KINDS or self.labels is not None

    @property
    def missing_words(self) -> tuple[str, ...]:
        given = () if self.missing is None else self.missing
        return tuple(map(str, given if isinstance(given, list | tuple | set | np.ndarray) else [given]))

    def _check(self, name: str) -> None:
        if self.kind is not None:
            check_choice(f"kind for column {name!r}:", self.kind, KINDS)
        if self.wants_number and self.wants_labels:
            raise DensitasError(f"Column {name!r} is declared both as labels and as a number. Keep one of the two.")
        if self.labels is not None and (not len(self.labels) or len(set(self.labels)) < len(self.labels)):
            raise DensitasError(f"The labels of column {name!r} must be a list in which each appears once.")
        if self.resolution is not None and not (
            isinstance(self.resolution, int | float) and 0 <= self.resolution < np.inf
        ):
            raise DensitasError(f"The resolution of column {name!r} must be 0 or more, not {self.resolution!r}.")
        if self.bounds is not None and not (isinstance(self.bounds, list | tuple) and len(self.bounds) == 2):
            raise DensitasError(f"The bounds of column {name!r} must be (lower, upper), with None for an open end.")
