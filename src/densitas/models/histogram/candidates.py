"""The candidates for `fit`."""

from densitas.core.candidate import Candidate
from densitas.models.histogram.estimator import Histogram

CANDIDATES = {
    "histogram": Candidate(
        1, lambda _: Histogram(), lambda size: (size.numbers, size.labels) == (1, 0), is_screened=False
    )
}
