"""The compiled log-sum against SciPy's."""

import numpy as np
from numpy.testing import assert_allclose
from scipy.special import logsumexp

from densitas.numerics.search import log_totals


def test_far_impossible_and_missing_terms():
    logs = np.random.default_rng(0).normal(size=(5, 40)) * np.geomspace(1, 1e6, 40)
    logs[1:3, :10], logs[:, 10], logs[2, 11] = -np.inf, -np.inf, np.nan
    assert_allclose(log_totals(logs), logsumexp(logs, axis=0), rtol=1e-13)
