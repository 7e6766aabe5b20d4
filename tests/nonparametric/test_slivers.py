"""Values next to a bound."""

import numpy as np

import densitas


def test_a_value_between_the_bound_and_the_least_one_seen_has_a_density():
    values = np.r_[1e-18, np.random.default_rng(0).gamma(0.5, size=100)]
    assert np.isfinite(densitas.Histogram().fit(values).score_samples([1e-20, 0.0])).all()
