"""The candidates for `fit`."""

from collections.abc import Callable
from typing import Any

from densitas.core.candidate import WIDE, Candidate
from densitas.core.estimator import DensityEstimator
from densitas.models.mixture.average import MixtureAverage
from densitas.models.mixture.independent import Independent

_SMALL = 2000  # rows


def _mixtures(**options: Any) -> Callable[[int], DensityEstimator]:
    return lambda members: MixtureAverage(n_chains=members, **options)


CANDIDATES = {
    "independent": Candidate(0, lambda _: Independent(), lambda size: True, is_screened=False),
    "factor-mixture": Candidate(
        2,
        _mixtures(covariance="factor", warp=True),
        lambda size: size.has_few_rows and size.numbers <= WIDE,
        is_screened=False,
    ),
    "diagonal-mixture": Candidate(3, _mixtures(covariance="diagonal", warp=True), lambda size: size.numbers > WIDE),
    "tied-mixture": Candidate(
        4, _mixtures(covariance="tied", warp=True), lambda size: 0 < size.numbers <= WIDE and size.rows <= _SMALL
    ),
    "shrunken-mixture": Candidate(
        5, _mixtures(warp=True, shrinkage=4), lambda size: size.has_few_rows and size.numbers <= WIDE
    ),
    "mixture": Candidate(6, _mixtures(), lambda size: max(size.numbers, size.labels) <= WIDE, is_screened=False),
    "warped-mixture": Candidate(
        7, _mixtures(warp=True), lambda size: 0 < size.numbers <= WIDE and not size.has_few_rows
    ),
}
