"""A fit that goes on from an earlier one, against a fit from scratch."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from densitas.models.mixture import growth
from densitas.models.mixture.average import MixtureAverage
from densitas.table.inference import infer_schema
from densitas.table.training import Sample


def clusters(rows, seed):
    rng = np.random.default_rng(seed)
    which = rng.integers(4, size=rows)
    values = rng.normal(size=(rows, 3)) + 5 * np.array([[0, 0, 0], [1, 0, 2], [0, 2, 1], [2, 1, 0]])[which]
    kinds = np.array(list("abcd"))[np.where(rng.random(rows) < 0.9, which, rng.integers(4, size=rows))]
    return pl.DataFrame({"x": values[:, 0].round(), "kind": kinds, "y": values[:, 1], "z": 1000 * values[:, 2]})


def sample_of(frame):
    schema = infer_schema(frame)
    return Sample(schema, schema.encode(frame), np.ones(len(frame)))


@pytest.mark.parametrize("covariance", ["full", "tied", "diagonal"])
@pytest.mark.parametrize("columns", [("x", "kind", "y", "z"), ("kind", "z"), ("x", "y"), ("kind",)])
def test_it_keeps_its_sizes_and_does_as_well_with_more_rows_and_fewer_columns(covariance, columns):
    rows, new = clusters(1200, 0), clusters(3000, 1).select(columns)
    rows = rows.with_columns(kind=pl.when(pl.int_range(1200) >= 1190).then(pl.lit("another")).otherwise("kind"))
    estimator, sample = MixtureAverage(covariance=covariance, warp=True), sample_of(rows.select(columns))
    earlier = estimator.fresh(0).fit_sample(sample_of(rows[:900]))

    resumed, anew = (estimator.fresh(0, start).fit_sample(sample) for start in (earlier, None))

    assert resumed.sizes_ == earlier.sizes_
    assert resumed.score_samples(new).mean() > anew.score_samples(new).mean() - 0.08  # seeds differ by about 0.04


@pytest.mark.parametrize("covariance", ["full", "diagonal"])
def test_it_starts_from_the_margin_of_the_earlier_fit(covariance, monkeypatch):
    rows, columns = clusters(600, 0), ["z", "kind", "y"]
    estimator = MixtureAverage(covariance=covariance)
    earlier = estimator.fresh(0).fit_sample(sample_of(rows))
    monkeypatch.setattr(growth, "_STEPS_ON_ALL_ROWS", 0)

    resumed = estimator.fresh(0, earlier).fit_sample(sample_of(rows.select(columns)))

    margin = earlier.distribution_.marginal(columns)
    assert_allclose(resumed.score_samples(rows.select(columns)), margin.logpdf(rows.select(columns)), atol=1e-8)
