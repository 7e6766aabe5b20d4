"""Nearest points against a full sort. The points are simulated."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from densitas.numerics.cloud import Cloud


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(0, 999), st.integers(1, 9), st.integers(121, 700), st.integers(1, 120), st.booleans(), st.booleans())
def test_distances_and_offsets_with_ties_and_gaps(seed, axes, size, count, has_ties, has_gaps):
    rng = np.random.default_rng(seed)
    points, rows = (rng.normal(size=(n, axes)).round(0 if has_ties else 6) for n in (size, 20))
    is_known = rng.random(rows.shape) >= 0.3 * has_gaps
    rows = rows * is_known
    squares = ((rows[:, None] - points) ** 2 * is_known[:, None]).sum(2)
    ordered, cloud = np.sort(squares, axis=1), Cloud(points.astype(np.float32))

    found = cloud.mean_distance(rows.astype(np.float32), is_known, count)
    assert_allclose(found, np.sqrt(ordered[:, :count]).mean(1), atol=2e-3)

    reach = ordered[:, count] * 1.001 + 1e-4
    weights = np.maximum(reach[:, None] - squares, 0)
    offsets, found = cloud.offsets(rows.astype(np.float32), is_known, count)
    assert_allclose(found, reach, atol=1e-4)
    assert_allclose(offsets, (rows - weights @ points / weights.sum(1)[:, None]) * is_known, atol=2e-3)
