"""Families by name, and members from the way they are written on a command line."""

import ast
import re
from importlib import import_module
from typing import Any

from densitas.core.registry import REGISTERED
from densitas.errors import DensitasError, unknown
from densitas.families import HOMES
from densitas.families.base import Family

_ALIASES = {
    "gaussian": "normal",
    "norm": "normal",
    "t": "student_t",
    "expon": "exponential",
    "lognorm": "lognormal",
    "gpd": "generalized_pareto",
    "generalised_pareto": "generalized_pareto",
    "mvn": "multivariate_normal",
    "nbinom": "negative_binomial",
}


def squeezed(name: str) -> str:
    """A name without case or separators, so that `LogNormal`, `log-normal` and `lognormal` are one."""
    return re.sub(r"[\W_]", "", name).lower()


def family_named(name: str) -> type[Family]:
    """Only the family's own module is imported, since some need the compiler."""
    wanted = {squeezed(alias): squeezed(full) for alias, full in _ALIASES.items()}.get(squeezed(name), squeezed(name))
    for family in _registered():
        if squeezed(family.name) == wanted:
            return family
    for title in HOMES:
        if title.lower() == wanted and hasattr(family := _load(title), "name"):
            return family
    raise unknown("family", name, family_names())


def all_families() -> list[Any]:
    """Ours, and those that the user has registered."""
    return [*(family for family in map(_load, HOMES) if "name" in vars(family)), *_registered()]


def family_names() -> list[str]:
    return [family.name for family in all_families()]


def families_suiting(*kinds: str, candidates_only: bool = False) -> list[str]:
    """By name, with the fewest parameters first."""
    found = [own for own in all_families() if getattr(own, "suits", None) in kinds]
    found.sort(key=lambda own: (len(own.domains), kinds.index(own.suits), not own.conjugacies))
    return [own.name for own in found if own.is_candidate or not candidates_only]


def _registered() -> list[Any]:
    return [own for own in REGISTERED.values() if issubclass(own, Family) and hasattr(own, "name")]


def _load(title: str) -> Any:
    return getattr(import_module(f"densitas.families.{HOMES[title]}"), title)


def parse_member(text: str) -> Family:
    """The member that is written as, say, `beta(5, 5)` or `gamma(shape=2, rate=1)`."""
    name, _, rest = text.partition("(")
    family = family_named(name)
    try:
        call: Any = ast.parse(f"f({rest}", mode="eval").body
        values = [ast.literal_eval(node) for node in call.args]
        if list(family.axes) == list(family.domains) and len(values) > 1:  # dirichlet(1, 1, 1)
            values = [values]
        return family(*values, **{keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords})
    except DensitasError:
        raise
    except (SyntaxError, ValueError, TypeError, AttributeError) as error:
        form = f"{family.name}({', '.join(family.domains)})"
        raise DensitasError(f"Cannot read {text!r}. Write it as {form}, with a number for each.") from error
