"""The queries built on these laws."""

import numpy as np
import pytest
from contract.subject import table
from numpy.testing import assert_allclose

from densitas import Histogram, KernelDensity

NORMALISED = [KernelDensity(), KernelDensity("adaptive", repeats=True), KernelDensity("sheather_jones"), Histogram()]


def test_quantiles_are_the_kernels_not_the_samples():
    model = KernelDensity(1).fit(np.random.default_rng(0).normal(size=20)).distribution_
    assert_allclose(model.quantile([0.01, 0.99]), [-3.374705, 2.766685], atol=1e-6)


@pytest.mark.parametrize("estimator", [*NORMALISED, KernelDensity(1.0, kernel="epanechnikov")], ids=repr)
def test_queries_use_the_rest_of_the_row(estimator):
    model, rows = estimator.fit(table(400, 0)).distribution_, table(60, 1).drop_nulls()
    assert np.corrcoef(model.predict(rows, "size"), rows["size"])[0, 1] > 0.7
    assert not np.isnan(model.explain(rows).to_numpy()).any()
    size, levels = model.marginal("size"), [1e-4, 0.3, 0.999]
    assert_allclose(size.cdf(size.quantile(levels)), levels, rtol=1e-4)
