"""`Parametric`'s options, checked and turned into what is to be fitted."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from densitas.errors import DensitasError, check_choice
from densitas.families.base import Family
from densitas.families.catalogue import parse_member
from densitas.models.parametric.conjugate import METHODS
from densitas.models.parametric.forms import WHOLE_LINE, Form
from densitas.table.columns import Label


@dataclass(frozen=True)
class FamilyOptions:
    """`forms` holds the families that the user named: none for "auto"."""

    forms: tuple[Form, ...]
    ranks: bool
    method: str
    prior: Family | None
    success: Any
    labels: tuple[Label, ...] | None
    truncation: tuple[float, float]

    @classmethod
    def of(cls, options: Any) -> FamilyOptions:
        family, method = options.family, options.method or ("ml" if options.prior is None else "bayes")
        check_choice("method", method, METHODS)
        is_auto, is_list = isinstance(family, str) and family == "auto", isinstance(family, list | tuple)
        prior = parse_member(options.prior) if isinstance(options.prior, str) else options.prior
        if prior is not None and not isinstance(prior, Family):
            raise DensitasError(f"prior must be a densitas family such as Beta(5, 5), not {type(prior).__name__}.")
        if (is_auto or is_list) and method != "ml":
            raise DensitasError(
                "Families are ranked by maximum likelihood. Name one family to use a prior or another method."
            )
        if is_auto and (
            options.fixed or options.zero_inflated or options.trials is not None or options.location is not None
        ):
            raise DensitasError("fixed, trials, zero_inflated and location shape a particular family. Name one.")
        if is_list and not family:
            raise DensitasError("family is an empty list. Name at least one, or use 'auto'.")
        truncation = _truncation(options.truncation)
        forms = tuple(_form(name, options, truncation) for name in (() if is_auto else family if is_list else [family]))
        for option, owner in (("success", "bernoulli"), ("labels", "categorical")):
            if getattr(options, option) is not None and not is_auto and forms[0].family.name != owner:
                raise DensitasError(f"{option} is an option of {owner}, not of {forms[0].name}. Leave it out.")
        if is_list and (other := next((form for form in forms if not form.is_univariate), None)):
            raise DensitasError(f"Only families of one number can be ranked, which {other.name} is not. Fit it alone.")
        labels = (
            None
            if options.labels is None
            else tuple(x.item() if isinstance(x, np.generic) else x for x in options.labels)
        )
        return cls(forms, is_auto or is_list, method, prior, options.success, labels, truncation)

    @property
    def form(self) -> Form:
        return self.forms[0]

    def with_families(self, *names: str) -> FamilyOptions:
        """The plan with these families, unless the user named some."""
        forms = tuple(replace(Form.named(name), truncation=self.truncation) for name in names)
        return replace(self, forms=self.forms or forms)


def _form(name: Any, options: Any, truncation: tuple[float, float]) -> Form:
    form, location = Form.named(name), options.location
    if not isinstance(options.fixed, Mapping | None):
        raise DensitasError(f"fixed must be a dict such as {{'shape': 2}}, not {options.fixed!r}.")
    if isinstance(location, str):
        check_choice("location", location, ("free",))
    check_choice("zero_inflated", options.zero_inflated, (False, True))
    given = {"trials": options.trials, "location": None if isinstance(location, str) else location}
    fixed = dict(options.fixed or {}) | {name: value for name, value in given.items() if value is not None}
    shifted = form.shifted or ((location is not None or "location" in fixed) and "location" not in form.family.domains)
    form = Form(form.family, fixed, form.zero_inflated or bool(options.zero_inflated), shifted, truncation)
    form.check()
    return form


def _truncation(given: Any) -> tuple[float, float]:
    if given is None:
        return WHOLE_LINE
    if isinstance(given, tuple | list) and len(given) == 2 and all(isinstance(end, Real | None) for end in given):
        low, high = (
            -math.inf if given[0] is None else float(given[0]),
            math.inf if given[1] is None else float(given[1]),
        )
        if low < high:
            return low, high
    raise DensitasError(f"truncation must be (low, high) with low < high, and None for an open end, not {given!r}.")
