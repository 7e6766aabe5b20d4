"""The candidates that `fit` compares, listed from the simplest."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from densitas.core.dependence import shows_dependence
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
from densitas.numerics.arrays import Ints
from densitas.table.training import Sample

Candidates: TypeAlias = str | Sequence[str | DensityEstimator] | Mapping[str, str | DensityEstimator] | None

STACK = "stack"
_DISCOUNT_FROM = 1.5  # the weight of a typical row or group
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
    # It holds its training rows, so it runs only if it is named.
    "kernel": _Recipe(lambda _: KernelDensity("adaptive", repeats=True), lambda size: False),
    "latent-tree": _Recipe(lambda members: LatentTree(n_trees=members), lambda size: size.numbers + size.labels > 1),
}


@dataclass(frozen=True)
class Field:
    """The estimators by name, in order of preference on a tie; those that may be stacked; and those that win no tie."""

    estimators: dict[str, DensityEstimator]
    stackable: tuple[str, ...]
    untied: tuple[str, ...]


def resolve(candidates: Candidates, sample: Sample, rows: int, groups: Ints | None, effort: str) -> Field:
    """For a table of `rows`, of which `sample` holds all or some."""
    if candidates is None:
        members = _default_members(sample, rows, groups, effort)
        return Field(members, tuple(members), _untied(members, sample))
    if isinstance(candidates, str):
        candidates = [name.strip() for name in candidates.split(",")]
    elif not isinstance(candidates, Sequence | Mapping):
        candidates = [candidates]
    if not isinstance(candidates, Mapping):
        order = [*family_names(), *_RECIPES, STACK]
        if all(isinstance(given, str) and given in order for given in candidates):
            candidates = [name for name in order if name in candidates]
        candidates = {given if isinstance(given, str) else " ".join(repr(given).split()): given for given in candidates}
    members = {name: _estimator(given, effort) for name, given in candidates.items() if given != STACK}
    if not members:
        raise DensitasError("candidates names no model. Name at least one, or leave it out.")
    return Field(members, tuple(members) if len(members) < len(candidates) else (), _untied(members, sample))


def _default_members(sample: Sample, rows: int, groups: Ints | None, effort: str) -> dict[str, DensityEstimator]:
    size = _Size(rows, len(sample.schema.numbers), len(sample.schema.labels))
    members: dict[str, DensityEstimator] = dict(candidates_for(sample))
    members |= {name: _estimator(name, effort) for name, recipe in _RECIPES.items() if recipe.suits(size)}
    if (factor := sample.weights.sum() / (len(sample) if groups is None else groups.max() + 1)) >= _DISCOUNT_FROM:
        cautious = [name for name in ("independent", "mixture", "warped-mixture", "latent-tree") if name in members]
        members |= {f"{name} (cautious)": Discounted(members[name], float(factor)) for name in cautious}
    return members


def _untied(members: Mapping[str, DensityEstimator], sample: Sample) -> tuple[str, ...]:
    """An effect that matters may be worth too few nats to break a tie."""
    names = tuple(name for name, own in members.items() if isinstance(getattr(own, "estimator", own), Independent))
    return names if names and len(sample.schema) > 1 and shows_dependence(sample.narrowed()) else ()


def _estimator(given: Any, effort: str) -> DensityEstimator:
    if isinstance(given, str):
        if given not in _RECIPES:
            check_choice("candidate", given, [*_RECIPES, STACK, *family_names()])
            return Parametric(given)
        estimator = _RECIPES[given].build(_MEMBERS[effort])
        return Screened(estimator) if _RECIPES[given].is_screened else estimator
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
