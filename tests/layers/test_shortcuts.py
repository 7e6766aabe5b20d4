"""Answers that skip the general integration, against brute force and arithmetic. All tables are simulated."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import densitas
from densitas.core.imputation import with_solutions
from densitas.errors import ExtrapolationWarning


def bills(rows, seed):
    """Most amounts are round, as people write them."""
    rng = np.random.default_rng(seed)
    size = rng.normal(size=rows)
    amount, unit = (
        np.exp(7 + 0.4 * size + 0.3 * rng.normal(size=rows)),
        rng.choice([1, 10, 50], rows, p=[0.2, 0.3, 0.5]),
    )
    amount, fee = (amount / unit).round() * unit, rng.gamma(2, 30, rows).round() * (rng.random(rows) < 0.6)
    return pl.DataFrame({"size": size, "amount": amount, "fee": fee, "total": amount + fee})


@pytest.fixture(scope="module")
def model():
    return densitas.fit(bills(3000, 0), random_state=0)


def test_the_surprise_of_a_heaped_number_is_the_sum_over_its_cells():
    model, rows = densitas.fit(bills(4000, 0)["size", "amount"], random_state=0), bills(30, 1)["size", "amount"]
    cells, exact = np.arange(1.0, 10_000), []
    for size, amount in rows.iter_rows():
        probs = np.exp(model.logpdf({"size": np.full(len(cells), size), "amount": cells}))
        exact.append(-np.log(probs[probs <= probs[int(amount) - 1]].sum() / probs.sum()))
    errors = model.explain(rows)["amount"].to_numpy() - exact
    assert np.abs(errors).mean() < 0.06
    assert np.abs(errors).max() < 0.4


@pytest.mark.parametrize("name", ["total", "amount", "fee"])
def test_a_formula_predicts_the_one_value_that_it_leaves(model, name):
    rows = bills(300, 2)
    assert_array_equal(model.predict(rows, name), rows[name])
    low, high = model.predict_interval(rows, name)
    assert_array_equal([low, high], [rows[name]] * 2)


def test_no_value_is_solved_for_past_a_bound_or_beside_a_second_unknown(model):
    rows = {"size": [0.0] * 3, "amount": [900, 900, None], "fee": [None] * 3, "total": [950, 800, 950]}
    assert_allclose(with_solutions(model.schema, model.schema.encode(rows))[:, 2], [50, np.nan, np.nan])


def test_a_warning_of_extrapolation_points_at_the_caller(model):
    with pytest.warns(ExtrapolationWarning) as caught:
        model.predict({"size": [40.0], "amount": [None], "fee": [0], "total": [None]}, "amount")
        model.given("size > 40")
    assert [warning.filename for warning in caught] == [__file__] * 2
