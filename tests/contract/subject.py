"""An estimator under test, and the simulated table that it is fitted to."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import polars as pl
from sklearn.base import clone


@dataclass(frozen=True)
class Subject:
    """An estimator, and the columns of `table` that it can take."""

    estimator: object
    columns: tuple[str, ...] = ("size", "weight", "visits", "claim", "colour")
    takes_gaps: bool = True

    def data(self, rows=400, seed=0):
        frame = table(rows, seed).select(self.columns)
        return frame if self.takes_gaps else frame.drop_nulls()

    def fit(self, data, **options):
        estimator = clone(self.estimator)
        if "random_state" in estimator.get_params():
            estimator.set_params(random_state=0)
        return estimator.fit(data, **options)


@cache
def table(rows, seed):
    """Simulated: an unrounded number, a rounded one, a count, one with a point mass, a label, and gaps."""
    rng = np.random.default_rng(seed)
    group = rng.choice(3, rows, p=[0.5, 0.3, 0.2])
    size = rng.normal(3.0 * group - 2, 1)
    frame = pl.DataFrame(
        {
            "size": size,
            "weight": np.round(2 * (0.7 * size + rng.normal(0, 1, rows))) / 2,
            "visits": rng.poisson(2 + 2 * group),
            "claim": np.where(rng.random(rows) < 0.5 - 0.15 * group, 0.0, rng.gamma(2, 1 + group)),
            "colour": np.array(["red", "green", "blue"])[np.where(rng.random(rows) < 0.8, group, rng.choice(3, rows))],
        }
    )
    return frame.select(pl.when(pl.Series(rng.random(rows) > 0.04)).then(pl.col(name)) for name in frame.columns)
