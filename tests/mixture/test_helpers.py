"""Root finding, table lookups and grouping of equal rows, against NumPy and closed forms."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

from densitas.numerics.distinct import distinct_rows, first_occurrences, row_groups
from densitas.numerics.roots import first_past, rising_roots
from densitas.numerics.search import counts_at_most, draw_indices

quick = settings(derandomize=True, deadline=None, max_examples=100)
ROOTS = np.array([-1e200, -3.5, -1e-150, 0, 1e-9, 2, 7e12])


@pytest.mark.parametrize("shape", [np.positive, np.arcsinh, np.sign, lambda x: np.cbrt(x) ** 5])
def test_roots_at_any_scale(shape):
    def excess(which, x):
        return shape(np.clip((x - ROOTS[which]) / (np.abs(ROOTS[which]) + 1e-200), -1e50, 1e50))

    found = rising_roots(excess, np.ones(len(ROOTS)), 1.0, 1e-300)
    np.testing.assert_allclose(found, ROOTS, rtol=1e-6, atol=1e-200)


def test_the_first_float_past_a_threshold():
    np.testing.assert_array_equal(first_past(lambda x: x > ROOTS, ROOTS.shape), np.nextafter(ROOTS, np.inf))


@quick
@given(*[arrays(float, st.integers(0, 300), elements=st.integers(-9, 9).map(float))] * 2)
def test_counts_are_numpys(table, values):
    np.testing.assert_array_equal(
        counts_at_most(np.sort(table), values), np.searchsorted(np.sort(table), values, "right")
    )


def test_indices_follow_their_weights():
    counts = np.bincount(draw_indices(np.array([0, 1, 0, 3.0, 6, 0]), 20_000, np.random.default_rng(0)), minlength=6)
    assert not counts[[0, 2, 5]].any()
    assert stats.chisquare(counts[[1, 3, 4]], [2000, 6000, 12_000]).pvalue > 0.01


@quick
@given(arrays(int, st.tuples(st.integers(1, 60), st.integers(1, 4)), elements=st.integers(-2, 3)), st.booleans())
def test_equal_rows_are_numpys(rows, as_floats):
    distinct, first, kinds, counts = np.unique(rows, True, True, True, axis=0)
    matrix = np.where(rows == 3, np.nan, rows) if as_floats else rows
    firsts, own = distinct_rows(matrix)
    np.testing.assert_array_equal(rows[firsts], distinct)
    np.testing.assert_array_equal(own, kinds.ravel())
    places, weights = first_occurrences(matrix, np.ones(len(rows)))
    assert list(zip(places, weights, strict=True)) == sorted(zip(first, counts, strict=True))
    groups = row_groups(rows > 0)
    assert sorted(np.concatenate(groups)) == list(range(len(rows)))
    assert [len(np.unique(rows[group] > 0, axis=0)) for group in groups] == [1] * len(np.unique(rows > 0, axis=0))
