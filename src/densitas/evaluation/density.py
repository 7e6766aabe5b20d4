"""A distribution's scores on rows that are coded under the whole table's schema."""

import numpy as np

from densitas.distributions.base import Distribution
from densitas.errors import DensitasError
from densitas.numerics.arrays import Floats
from densitas.table.training import Sample


def held_out_scores(distribution: Distribution, rows: Sample) -> Floats:
    """A label that the distribution's training rows lacked counts as new."""
    scores = distribution.score_coded(distribution.schema.recode(rows.matrix, rows.schema))
    if not np.isfinite(scores).all():
        raise DensitasError(f"It gives {np.sum(~np.isfinite(scores))} held-out row(s) no probability.")
    return scores
