"""The only classes that a model file can name. A tag and its class's field names are part of the file format.

A kind of model is a folder of `models`. It names its own classes in the `SAVED_CLASSES` of its `__init__.py`, and its
candidates for `fit` in the `CANDIDATES` of its `candidates.py`.
"""

import pkgutil
from dataclasses import is_dataclass
from functools import cache
from importlib import import_module
from typing import Any

from densitas import families
from densitas.errors import DensitasError

REGISTERED: dict[str, type] = {}  # the user's own, by tag
USER_PREFIX = "user:"
_SHARED = {
    "bands_rule": "table.rules.kinds:Bands",
    "baseline": "checks.baseline:Baseline",
    "binning": "checks.baseline:ColumnBins",
    "bound": "core.distribution:Bound",
    "calendar": "core.calendar:Calendar",
    "calendar_rule": "table.rules.kinds:DatePart",
    "column_type": "io.dtypes:ColumnType",
    "conditioned": "core.views:Conditioned",
    "counts": "checks.baseline:Counts",
    "entry": "core.leaderboard:Entry",
    "evaluation": "core.evaluation:Evaluation",
    "evidence": "table.evidence:Evidence",
    "key": "table.identifiers:Key",
    "labels": "table.columns:Labels",
    "leaderboard": "core.leaderboard:Leaderboard",
    "linear_rule": "table.rules.kinds:Linear",
    "lookup_rule": "table.rules.kinds:Lookup",
    "model": "model:Model",
    "number": "table.columns:Number",
    "on_calendar": "core.calendar:OnCalendar",
    "only_if_rule": "table.rules.kinds:OnlyIf",
    "order_rule": "table.rules.kinds:Order",
    "original": "table.layout:Original",
    "point_masses": "core.point_masses:PointMasses",
    "power_rule": "table.rules.kinds:Power",
    "product": "core.product:Product",
    "recorded": "core.views:Recorded",
    "schema": "table.schema:Schema",
    "spelling": "io.cells:Spelling",
    "stack": "core.stack:Stack",
    "tail": "checks.tails:Tail",
    "warp": "core.warp:Warp",
    "warped": "core.warp:Warped",
} | {name: f"families.{module}:{name}" for name, module in families.HOMES.items()}


def register[Class: type](kind: Class) -> Class:
    """Let model files hold your own family or law. A family can then also be named, and is ranked where it `suits`.

    Parameters
    ----------
    kind : class
        A dataclass whose fields are numbers, text, arrays, tuples and laws. A file names it by its class name, and
        opens wherever that name has been registered.

    Returns
    -------
    class
        `kind` itself, so that this can be a decorator.

    Examples
    --------
    >>> from dataclasses import dataclass
    >>> import densitas
    >>> @densitas.register
    ... @dataclass(frozen=True, eq=False, repr=False)
    ... class Lifetime(densitas.Weibull):
    ...     name, suits, is_candidate = "lifetime", None, False
    >>> densitas.Parametric("lifetime").fit([1.2, 3.4, 2.2, 5.1]).family_
    'lifetime'
    """
    if not (isinstance(kind, type) and "__dataclass_fields__" in vars(kind) and is_dataclass(kind)):
        raise DensitasError(f"{kind!r} cannot be saved field by field. Decorate it with @dataclass(frozen=True) first.")
    REGISTERED[USER_PREFIX + kind.__name__] = kind
    return kind


@cache
def model_kinds() -> list[str]:
    """The names of their packages."""
    found = pkgutil.iter_modules(import_module("densitas.models").__path__, "densitas.models.")
    return [own.name for own in found if own.ispkg]


@cache
def homes() -> dict[str, str]:
    """Each of our tags, with its "module:class". No class is imported."""
    found = {tag: f"densitas.{home}" for tag, home in _SHARED.items()}
    for kind in model_kinds():
        found |= {tag: f"{kind}.{home}" for tag, home in getattr(import_module(kind), "SAVED_CLASSES", {}).items()}
    return found


@cache
def _tags() -> dict[str, str]:
    return {home: tag for tag, home in homes().items()}


def tag_of(kind: type) -> str:
    tag = _tags().get(f"{kind.__module__}:{kind.__qualname__}", USER_PREFIX + kind.__name__)
    if tag.startswith(USER_PREFIX) and REGISTERED.get(tag) is not kind:
        raise DensitasError(f"A model file cannot hold a {kind.__name__} yet. Decorate it with @densitas.register.")
    return tag


def class_of(tag: str) -> Any:
    return REGISTERED[tag] if tag in REGISTERED else pkgutil.resolve_name(homes()[tag])
