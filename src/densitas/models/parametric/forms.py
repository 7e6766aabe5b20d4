"""A family together with the options that shape it, and the check that it can hold the data."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from densitas.errors import DensitasError, unknown
from densitas.families.base import Family
from densitas.families.catalogue import family_named, squeezed
from densitas.families.modified import Shifted, Truncated, ZeroInflated
from densitas.families.univariate import Univariate
from densitas.models.parametric.observations import Observations

WHOLE_LINE = (-math.inf, math.inf)


@dataclass(frozen=True)
class Form:
    """What is to be fitted. A shifted form has the parameter `location`, which is estimated unless it is `fixed`."""

    family: Any
    fixed: Mapping[str, Any] = field(default_factory=dict)
    zero_inflated: bool = False
    shifted: bool = False
    truncation: tuple[float, float] = WHOLE_LINE

    @classmethod
    def named(cls, name: str | type[Family]) -> Form:
        """A family's name may start with `zero_inflated_` or `shifted_`."""
        if isinstance(name, type) and issubclass(name, Family):
            return cls(name)
        if not isinstance(name, str):
            raise DensitasError(f"family must be a name such as 'gamma', a list of names, or 'auto', not {name!r}.")
        for prefix, option in (("zeroinflated", "zero_inflated"), ("shifted", "shifted")):
            if squeezed(name).startswith(prefix):
                changes: dict[str, Any] = {option: True}
                return replace(cls.named(squeezed(name).removeprefix(prefix)), **changes)
        return cls(family_named(name))

    @property
    def name(self) -> str:
        return "zero_inflated_" * self.zero_inflated + "shifted_" * self.shifted + self.family.name

    @property
    def is_plain(self) -> bool:
        return not (self.zero_inflated or self.shifted) and self.truncation == WHOLE_LINE

    @property
    def is_univariate(self) -> bool:
        return issubclass(self.family, Univariate)

    @property
    def edges(self) -> dict[str, int]:
        """The estimated parameters that end the support, with their sides."""
        edges = self.family.edges | ({"location": -1} if self.shifted and self.family.takes_ends else {})
        return {name: side for name, side in edges.items() if name not in self.fixed}

    def check(self) -> None:
        if not self.is_univariate and (self.fixed or not self.is_plain):
            raise DensitasError(
                f"{self.family.name} takes no fixed parameters, zero inflation, location or truncation."
            )
        if (self.zero_inflated or self.shifted) and self.family.values[0] < 0:
            raise DensitasError(
                f"{self.family.name} takes negative values, so it can be neither zero-inflated nor shifted. "
                "Choose a family that starts at 0."
            )
        if self.shifted and (self.zero_inflated or (self.family.is_discrete and "location" not in self.fixed)):
            raise DensitasError(f"{self.name} cannot be fitted with this location. Subtract it from the data instead.")
        domains = self.family.domains | (Shifted.domains if self.shifted else {})
        domains |= ZeroInflated.domains if self.zero_inflated else {}
        for name, value in self.fixed.items():
            if name not in domains:
                raise unknown(f"parameter of {self.name}:", name, domains)
            if not isinstance(value, int | float | np.number) or not domains[name].admits(value):
                raise DensitasError(f"The {name} of {self.name} must be {domains[name].wording}, not {value!r}.")
        if "trials" in domains and self.is_univariate and "trials" not in self.fixed:
            raise DensitasError(f"{self.name} needs the number of trials behind each count. Give it, as in trials=10.")

    def around(self, base: Univariate, location: float, zero_probability: float) -> Univariate:
        """A stacked member of this form."""
        law = Shifted.stacked(base=base, location=location) if self.shifted else base
        if self.zero_inflated:
            law = ZeroInflated.stacked(base=law, zero_probability=zero_probability)
        if self.truncation != WHOLE_LINE:
            law = Truncated.stacked(base=law, lower=self.truncation[0], upper=self.truncation[1])
        return law.varied(**self.fixed)

    def check_values(self, data: Observations) -> None:
        """Refuse, by its row, an observation to which no member gives a finite, positive likelihood."""
        if not len(data):
            return
        family, (least, most) = self.family, data.span
        exact = np.True_ if data.is_exact else data.lower == data.upper
        if family.is_discrete and (broken := exact & (data.values != np.floor(data.values))).any():
            what = f"{data.place(broken)} is {data.values[broken][0]:g}"
            raise DensitasError(f"{what}, but {self.name} takes whole numbers. Correct it, or fit a continuous family.")
        shift = self.fixed.get("location", np.nan) if self.shifted else 0
        low, high = family.values[0] + shift, self.fixed.get("trials", family.values[1]) + shift
        limits = [(low, high, family.takes_ends, self.name), (*self.truncation, True, "the truncation")]
        for edge, side in family.edges.items():
            if edge in self.fixed:
                ends = (self.fixed[edge], math.inf) if side < 0 else (-math.inf, self.fixed[edge])
                limits.append((ends[0], ends[1], True, f"{self.name} with this {edge}"))
        for low, high, closed, what in limits:
            if not (least <= low or most >= high):
                continue
            outside = (data.upper < low) | (data.lower > high) | (~exact & (data.lower == high))
            if not closed or not family.is_discrete:
                at_end = ((data.upper == low) & (not self.zero_inflated)) | (data.lower == high)
                outside |= at_end & ~(exact & closed)
            if outside.any():
                raise DensitasError(self._complaint(data, outside, low, high, closed, what))

    def _complaint(self, data: Observations, outside: Any, low: float, high: float, closed: bool, what: str) -> str:
        words = ("at least", "at most") if closed else ("above", "below")
        allowed = " and ".join(
            f"{word} {end:g}" for word, end in zip(words, (low, high), strict=True) if abs(end) < math.inf
        )
        values = data.values[outside]
        if not values.any() and low == 0 and data.is_exact:
            return (
                f"{data.place(outside)} is 0, but {what} takes values {allowed}: {len(values):,} of {len(data):,} "
                f"values are 0. Fit 'zero_inflated_{self.family.name}', or censor them at the detection limit."
            )
        more = f", as are {len(values) - 1:,} more" if len(values) > 1 else ""
        return (
            f"{data.place(outside)} is {values[0]:g}, outside the support{more}: {what} takes values {allowed}. "
            "Correct the data, or choose another family."
        )
