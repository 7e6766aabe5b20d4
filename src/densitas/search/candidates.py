"""The candidates that `fit` compares, listed from the simplest."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

from densitas.errors import DensitasError, check_choice
from densitas.estimators.base import DensityEstimator
from densitas.estimators.independent import Independent
from densitas.estimators.mixture import Mixture

Candidates: TypeAlias = str | Sequence[str | DensityEstimator] | Mapping[str, str | DensityEstimator] | None

_RESTARTS = {"quick": 1, "standard": 2, "thorough": "auto"}


def _mixture(effort: str, **options: Any) -> Mixture:
    restarts: Any = _RESTARTS[effort]
    return Mixture(criterion="aic", tol=1e-4, n_init=restarts, **options)


NAMED: dict[str, Callable[[str], DensityEstimator]] = {
    "independent": lambda effort: Independent(),
    "diagonal-mixture": partial(_mixture, covariance="diagonal"),
    "tied-mixture": partial(_mixture, covariance="tied"),
    "mixture": _mixture,
    "warped-mixture": partial(_mixture, warp=True),
}


def resolve(candidates: Candidates, effort: str) -> dict[str, DensityEstimator]:
    """Estimators by name, in order of preference on a tie."""
    if candidates is None:
        candidates = list(NAMED)
    elif isinstance(candidates, str):
        candidates = [name.strip() for name in candidates.split(",")]
    elif not isinstance(candidates, Sequence | Mapping):
        candidates = [candidates]
    if not isinstance(candidates, Mapping):
        if all(isinstance(given, str) and given in NAMED for given in candidates):
            candidates = [name for name in NAMED if name in candidates]
        candidates = {given if isinstance(given, str) else " ".join(repr(given).split()): given for given in candidates}
    if not candidates:
        raise DensitasError("candidates is empty. Name at least one, or leave it out.")
    return {name: _estimator(given, effort) for name, given in candidates.items()}


def _estimator(given: Any, effort: str) -> DensityEstimator:
    if isinstance(given, str):
        check_choice("candidate", given, NAMED)
        return NAMED[given](effort)
    if not isinstance(given, DensityEstimator):
        raise DensitasError(
            f"The candidate {given!r} cannot be scored under the table's schema. Pass a densitas estimator or a name."
        )
    return given
