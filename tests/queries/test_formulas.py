"""Formulas among columns are a part of the law, so every query keeps them."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

import densitas
from densitas.table.events import Not


def orders(rows=1500, seed=0):
    rng = np.random.default_rng(seed)
    size = rng.gamma(2, 1, rows)
    shop, web, price = rng.poisson(8 * size), rng.poisson(30 * size), rng.lognormal(3, 0.5, rows)
    return pl.DataFrame({"shop": shop, "web": web, "total": shop + web, "price": price, "gross": 1.2 * price + 5})


@pytest.fixture(scope="module", params=["latent-tree", "kernel", "mixture"])
def model(request):
    return densitas.fit(orders(), candidates=request.param, cv="holdout", random_state=0)


def check_holds(rows):
    assert (rows["total"] == rows["shop"] + rows["web"]).all()
    np.testing.assert_allclose(rows["gross"], 1.2 * rows["price"] + 5, rtol=1e-6)
    assert rows.min().min_horizontal()[0] >= 0


def test_samples_keep_the_formulas_and_the_marginals(model):
    rows = model.sample(3000, 0)
    check_holds(rows)
    assert stats.ks_2samp(rows["total"], orders(seed=1)["total"]).statistic < 0.07


@pytest.mark.parametrize(
    "event, is_met",
    [
        ({"total": 60}, pl.col("total") == 60),
        ({"total": (100, 120), "shop": (20, None)}, pl.col("total").is_between(100, 120) & (pl.col("shop") >= 20)),
        ({"total": [10, 200]}, pl.col("total").is_in([10, 200])),
        ({"total": Not((20, 150))}, ~pl.col("total").is_between(20, 150)),
        ({"gross": 30.0}, pl.col("gross") == 30),
    ],
)
def test_conditional_samples_keep_both(model, event, is_met):
    rows = model.given(event).sample(300, 0)
    check_holds(rows)
    assert rows.select(is_met.all()).item()


@pytest.mark.parametrize("name", ["total", "shop", "price"])
def test_a_lone_gap_is_worked_out(model, name):
    truth = orders(40, seed=2)
    holes = truth.with_columns(pl.lit(None, truth[name].dtype).alias(name))
    answers = model.impute(holes)[name], model.predict(holes, name), *model.predict_interval(holes, name)
    for found in (*answers, model.impute_interval(holes)[1][name], model.impute_draws(holes, 1, 0)[0][name]):
        np.testing.assert_allclose(found, truth[name], rtol=1e-5)


def test_probabilities_of_a_count_are_certain(model):
    truth = orders(10, seed=2)
    shares = model.predict_proba(truth, "shop")
    np.testing.assert_allclose([shares[str(value)][row] for row, value in enumerate(truth["shop"])], 1, atol=1e-6)
    assert model.given({"shop": 10, "web": 30}).probability({"total": 40}) == pytest.approx(1, abs=1e-6)


def test_the_probability_of_a_total_is_the_sum_over_its_parts(model):
    parts = sum(model.probability({"shop": shop, "web": 40 - shop}) for shop in range(41))
    assert model.probability({"total": 40}) == pytest.approx(parts, rel=0.02)


def test_a_row_that_breaks_a_formula_scores_low_and_is_blamed(model):
    rows = orders(2, seed=2).with_columns(pl.col("total") + pl.Series([0, 3]))
    kept, broken = model.logpdf(rows) - model.logpdf(orders(2, seed=2))
    assert kept == 0
    assert -40 < broken < -15
    assert model.explain(rows)["total"][1] > 15


def test_imputing_several_terms_keeps_the_formula(model):
    truth = orders(60, seed=2)
    for names in (["shop", "web"], ["shop", "total"], ["shop", "web", "total"]):
        filled = model.impute(truth.with_columns(pl.lit(None, pl.Int64).alias(name) for name in names))
        check_holds(filled)


def test_draws_for_several_gaps_add_up_and_leave_the_rest(model):
    truth = orders(40, seed=2)
    (filled,) = model.impute_draws(truth.with_columns(shop=pl.lit(None, pl.Int64), web=pl.lit(None, pl.Int64)), 1, 0)
    check_holds(filled)
    assert filled["total"].equals(truth["total"])


def test_an_impossible_value_is_not_imputed(model):
    row = {"shop": [None], "web": [50], "total": [45], "price": [20.0], "gross": [29.0]}
    assert model.predict(pl.DataFrame(row), "shop")[0] >= 0


@pytest.mark.filterwarnings("ignore::densitas.errors.DensitasWarning")
def test_formulas_survive_a_file_and_a_marginal(model, tmp_path):
    model.save(tmp_path / "model")
    check_holds(densitas.load(tmp_path / "model").sample(200, 0))
    assert [{*own.names} for own in model.marginal(["gross", "price", "web"]).schema.rules] == [{"gross", "price"}]


def test_samples_break_a_near_rule_as_rarely_as_the_table():
    table = (
        orders(3000).select("shop", "web", "total").with_columns(pl.col("total") + 25 * (pl.int_range(3000) % 100 == 7))
    )
    model = densitas.fit(table, effort="quick", random_state=0)
    assert (str(model.schema.rules[0]), model.schema.rules[0].broken) == ("total = shop + web", 30)
    rows = model.sample(50_000, 0)
    assert 0.004 < (rows["total"] != rows["shop"] + rows["web"]).mean() < 0.015


def test_a_small_term_counts_beside_a_huge_one():
    rng = np.random.default_rng(0)
    table = pl.DataFrame({"price": rng.integers(10**9, size=200), "fee": rng.integers(50, size=200)})
    (rule,) = densitas.infer_schema(table.with_columns(paid=pl.col("price") + pl.col("fee"))).rules
    assert str(rule) == "paid = price + fee"


def test_gaps_in_a_sum_with_many_zeros_do_not_bias_its_terms():
    rng = np.random.default_rng(0)
    parts = np.column_stack([rng.gamma(2, 50, 800) * (rng.random(800) < 0.6), rng.gamma(2, 30, 800)]).round(2)
    rows = np.column_stack([parts, parts.sum(1).round(2)])
    model = densitas.fit(np.where(rng.random(rows.shape) < 0.1, np.nan, rows), random_state=0)
    np.testing.assert_allclose(model.sample(20_000, 0).to_numpy().mean(0), rows.mean(0), rtol=0.06)


def test_a_formula_that_a_few_rows_break_still_gives_amounts_to_the_cent():
    rng = np.random.default_rng(0)
    lent = 25 * rng.integers(40, 1600, 3000)
    repaid = (lent * rng.beta(2, 20, 3000)).round(2)
    owed = np.where(np.arange(3000) % 600, lent - repaid + 1e-4 * rng.normal(size=3000), 1.0)
    rows = pl.DataFrame({"lent": lent, "repaid": repaid, "owed": owed})
    model, kept = densitas.fit(rows, effort="quick", random_state=0), rows[1:200]
    for names in (["owed"], ["repaid"], ["owed", "repaid"]):
        filled = model.impute(kept.with_columns(pl.lit(None, pl.Float64).alias(name) for name in names))
        assert (filled["lent"] - filled["repaid"] - filled["owed"]).abs().max() < 0.006
    assert np.abs(model.predict(kept, "owed") - owed[1:200]).max() < 0.001
