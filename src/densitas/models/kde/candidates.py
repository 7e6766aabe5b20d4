"""The candidates for `fit`."""

from densitas.core.candidate import Candidate
from densitas.models.kde.estimator import KernelDensity

# It holds its training rows, so it runs only if it is named.
CANDIDATES = {"kernel": Candidate(8, lambda _: KernelDensity("adaptive", repeats=True), lambda size: False)}
