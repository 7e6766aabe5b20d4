"""The candidates that `fit` compares, listed from the simplest."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from densitas.core.estimator import DensityEstimator
from densitas.errors import DensitasError, check_choice
from densitas.families.catalogue import family_names
from densitas.models.discounted import Discounted
from densitas.models.histogram.estimator import Histogram
from densitas.models.kde.estimator import KernelDensity
from densitas.models.mixture.average import MixtureAverage
from densitas.models.mixture.independent import Independent
from densitas.models.parametric.estimator import Parametric, candidates_for
from densitas.models.screened import Screened
from densitas.models.tree.estimator import LatentTree
from densitas.selection.fit.inputs import Inputs

Candidates: TypeAlias = str | Sequence[str | DensityEstimator] | Mapping[str, str | DensityEstimator] | None

STACK = "stack"
_DISCOUNT_FROM = 1.5  # the weight of a typical row or group
_MOST_KERNEL_ROWS = 100_000  # every query of a kernel estimate takes time in proportion to its rows
_MEMBERS = {"quick": 1, "standard": 2, "thorough": 4}


@dataclass(frozen=True)
class _Size:
    rows: int
    numbers: int
    labels: int

    @property
    def has_few_rows(self) -> bool:
        return self.numbers >= 6 and self.rows < 20 * self.numbers


@dataclass(frozen=True)
class _Recipe:
    """`build` takes how many members to average. `suits` says whether it is worth its time by default."""

    build: Callable[[int], DensityEstimator]
    suits: Callable[[_Size], bool]
    is_screened: bool = True


def _mixtures(**options: Any) -> Callable[[int], DensityEstimator]:
    return lambda members: MixtureAverage(n_chains=members, **options)


_RECIPES = {
    "independent": _Recipe(lambda _: Independent(), lambda size: True, is_screened=False),
    "histogram": _Recipe(lambda _: Histogram(), lambda size: (size.numbers, size.labels) == (1, 0), False),
    "factor-mixture": _Recipe(_mixtures(covariance="factor", warp=True), lambda size: size.has_few_rows, False),
    "diagonal-mixture": _Recipe(_mixtures(covariance="diagonal", warp=True), lambda size: size.numbers > 100),
    "tied-mixture": _Recipe(
        _mixtures(covariance="tied", warp=True), lambda size: 0 < size.numbers <= 100 and size.rows <= 2000
    ),
    "shrunken-mixture": _Recipe(
        _mixtures(warp=True, shrinkage=4), lambda size: size.has_few_rows and size.numbers <= 100
    ),
    "mixture": _Recipe(_mixtures(), lambda size: size.numbers <= 100 and size.labels <= 100, is_screened=False),
    "warped-mixture": _Recipe(_mixtures(warp=True), lambda size: 0 < size.numbers <= 100 and not size.has_few_rows),
    "kernel": _Recipe(
        lambda _: KernelDensity("adaptive", repeats=True),
        lambda size: size.numbers + size.labels <= 60 and size.rows <= _MOST_KERNEL_ROWS,
    ),
    "latent-tree": _Recipe(lambda members: LatentTree(n_trees=members), lambda size: size.numbers + size.labels > 1),
}


@dataclass(frozen=True)
class Field:
    """The estimators by name, in order of preference on a tie, and the names of those that may be stacked."""

    estimators: dict[str, DensityEstimator]
    stackable: tuple[str, ...]


def resolve(candidates: Candidates, inputs: Inputs, effort: str, target: str | None) -> Field:
    if candidates is None:
        return _default_field(inputs, effort, target)
    if isinstance(candidates, str):
        candidates = [name.strip() for name in candidates.split(",")]
    elif not isinstance(candidates, Sequence | Mapping):
        candidates = [candidates]
    if not isinstance(candidates, Mapping):
        order = [*family_names(), *_RECIPES, STACK]
        if all(isinstance(given, str) and given in order for given in candidates):
            candidates = [name for name in order if name in candidates]
        candidates = {given if isinstance(given, str) else " ".join(repr(given).split()): given for given in candidates}
    members = {name: _estimator(given, effort, target) for name, given in candidates.items() if given != STACK}
    if not members:
        raise DensitasError("candidates names no model. Name at least one, or leave it out.")
    return Field(members, tuple(members) if len(members) < len(candidates) else ())


def _default_field(inputs: Inputs, effort: str, target: str | None) -> Field:
    sample, groups = inputs.sample, inputs.groups
    size = _Size(inputs.rows, len(sample.schema.numbers), len(sample.schema.labels))
    if target is not None:  # what counts is the few columns that selection will leave
        size = _Size(size.rows, min(size.numbers, max(5, size.rows // 20)), min(size.labels, 100))
    members: dict[str, DensityEstimator] = dict(candidates_for(sample))
    members |= {name: _estimator(name, effort, target) for name, recipe in _RECIPES.items() if recipe.suits(size)}
    if (factor := sample.weights.sum() / (len(sample) if groups is None else groups.max() + 1)) >= _DISCOUNT_FROM:
        cautious = [name for name in ("independent", "mixture", "warped-mixture", "latent-tree") if name in members]
        members |= {f"{name} (cautious)": Discounted(members[name], float(factor)) for name in cautious}
    stackable = tuple(members)
    if target is not None and 2 < len(sample.schema) <= len(sample) / 20:
        # Selection tests columns one at a time, so it misses those that inform the target only together.
        name = "warped-mixture" if size.numbers else "latent-tree"
        members[f"{name} (all columns)"] = _RECIPES[name].build(_MEMBERS[effort])
    return Field(members, stackable)


def _estimator(given: Any, effort: str, target: str | None) -> DensityEstimator:
    if isinstance(given, str):
        if given not in _RECIPES:
            check_choice("candidate", given, [*_RECIPES, STACK, *family_names()])
            return Parametric(given)
        estimator = _RECIPES[given].build(_MEMBERS[effort])
        screened = _RECIPES[given].is_screened or (target is not None and given != "independent")
        return Screened(estimator, target) if screened else estimator
    if not getattr(given, "is_normalised", True):
        raise DensitasError(
            f"{given!r} does not integrate to one, so its likelihood cannot be ranked. "
            "Use KernelDensity(bandwidth='adaptive')."
        )
    if not isinstance(given, DensityEstimator):
        raise DensitasError(
            f"The candidate {given!r} cannot be scored under the table's schema. Pass a densitas estimator or a name."
        )
    return given
