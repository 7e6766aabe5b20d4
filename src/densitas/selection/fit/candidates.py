"""The candidates that `fit` compares, listed from the simplest."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from densitas.core.candidate import Candidate, TableSize
from densitas.core.dependence import shows_dependence
from densitas.core.estimator import DensityEstimator
from densitas.core.registry import model_kinds
from densitas.errors import DensitasError, check_choice
from densitas.families.catalogue import family_names
from densitas.models.discounted import Discounted
from densitas.models.mixture.independent import Independent
from densitas.models.parametric.estimator import Parametric, candidates_for
from densitas.models.screened import Screened
from densitas.numerics.arrays import Ints
from densitas.table.suspects import has_wild_values
from densitas.table.training import Sample

type Candidates = str | Sequence[str | DensityEstimator] | Mapping[str, str | DensityEstimator] | None

STACK = "stack"
_DISCOUNT_FROM = 1.5  # the weight of a typical row or group
_MEMBERS = {"quick": 1, "standard": 2, "thorough": 4}


def _offered() -> dict[str, Candidate]:
    modules = (name for kind in model_kinds() if find_spec(name := f"{kind}.candidates"))
    found = (item for name in modules for item in import_module(name).CANDIDATES.items())
    return dict(sorted(found, key=lambda item: item[1].complexity))


CANDIDATES = _offered()


@dataclass(frozen=True)
class CandidateSet:
    """The estimators by name, in order of preference on a tie; those that may be stacked; and which win no tie."""

    estimators: dict[str, DensityEstimator]
    stackable: tuple[str, ...]
    is_untied: Callable[[str], bool]


def resolve(candidates: Candidates, sample: Sample, rows: int, groups: Ints | None, effort: str) -> CandidateSet:
    """For a table of `rows`, of which `sample` holds all or some."""
    if candidates is None:
        members = _default_members(sample, rows, groups, effort)
        return CandidateSet(members, tuple(members), partial(_is_untied, members, sample))
    if isinstance(candidates, str):
        candidates = [name.strip() for name in candidates.split(",")]
    elif not isinstance(candidates, Sequence | Mapping):
        candidates = [candidates]
    if not isinstance(candidates, Mapping):
        order = [*family_names(), *CANDIDATES, STACK]
        if all(isinstance(given, str) and given in order for given in candidates):
            candidates = [name for name in order if name in candidates]
        candidates = {given if isinstance(given, str) else " ".join(repr(given).split()): given for given in candidates}
    members = {name: _estimator(given, effort) for name, given in candidates.items() if given != STACK}
    if not members:
        raise DensitasError("candidates names no model. Name at least one, or leave it out.")
    return CandidateSet(
        members, tuple(members) if len(members) < len(candidates) else (), partial(_is_untied, members, sample)
    )


def _default_members(sample: Sample, rows: int, groups: Ints | None, effort: str) -> dict[str, DensityEstimator]:
    size = TableSize(rows, len(sample.schema.numbers), len(sample.schema.labels))
    members: dict[str, DensityEstimator] = dict(candidates_for(sample))
    if members and has_wild_values(sample.matrix[:, 0]):  # a family could win without them, and be ruined by the refit
        members = {}
    members |= {name: _estimator(name, effort) for name, candidate in CANDIDATES.items() if candidate.suits(size)}
    if (factor := sample.weights.sum() / (len(sample) if groups is None else groups.max() + 1)) >= _DISCOUNT_FROM:
        cautious = [name for name in ("independent", "mixture", "warped-mixture", "latent-tree") if name in members]
        members |= {f"{name} (cautious)": Discounted(members[name], float(factor)) for name in cautious}
    return members


def _is_untied(members: Mapping[str, DensityEstimator], sample: Sample, name: str) -> bool:
    """An effect that matters may be worth too few nats to break a tie."""
    is_baseline = isinstance(getattr(own := members.get(name), "estimator", own), Independent)
    return is_baseline and len(sample.schema) > 1 and shows_dependence(sample.narrowed())


def _estimator(given: Any, effort: str) -> DensityEstimator:
    if isinstance(given, str):
        if given not in CANDIDATES:
            check_choice("candidate", given, [*CANDIDATES, STACK, *family_names()])
            return Parametric(given)
        estimator = CANDIDATES[given].build(_MEMBERS[effort])
        return Screened(estimator) if CANDIDATES[given].is_screened else estimator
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
