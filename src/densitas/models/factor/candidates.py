"""The candidates for `fit`."""

from densitas.core.candidate import WIDE, Candidate
from densitas.models.factor.estimator import Factors

CANDIDATES = {"factors": Candidate(1.5, lambda _: Factors(), lambda size: size.numbers > WIDE, is_screened=False)}
