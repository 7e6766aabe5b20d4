"""Exact relations among columns hold in samples, imputations and predictions."""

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
    np.testing.assert_allclose(rows["gross"], 1.2 * rows["price"] + 5, rtol=1e-9)
    assert rows.min().min_horizontal()[0] >= 0


def test_samples_keep_the_relations_and_the_marginals(model):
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
        np.testing.assert_allclose(found, truth[name], rtol=1e-9)


def test_probabilities_of_a_count_are_certain(model):
    truth = orders(10, seed=2)
    shares = model.predict_proba(truth, "shop")
    assert [shares[str(value)][row] for row, value in enumerate(truth["shop"])] == [1] * 10


def test_draws_for_several_gaps_add_up_and_leave_the_rest(model):
    truth = orders(40, seed=2)
    (filled,) = model.impute_draws(truth.with_columns(shop=pl.lit(None, pl.Int64), web=pl.lit(None, pl.Int64)), 1, 0)
    check_holds(filled)
    assert filled["total"].equals(truth["total"])


def test_an_impossible_value_is_not_imputed(model):
    row = {"shop": [None], "web": [50], "total": [45], "price": [20.0], "gross": [29.0]}
    assert model.predict(pl.DataFrame(row), "shop")[0] >= 0


def test_relations_survive_a_file_and_a_marginal(model, tmp_path):
    model.save(tmp_path / "model")
    check_holds(densitas.load(tmp_path / "model").sample(200, 0))
    assert [own.names for own in model.marginal(["gross", "price", "web"]).schema.relations] == [("gross", "price")]


def test_one_exception_makes_it_no_rule():
    table = orders(5000).select("shop", "web", "total")
    table[1, "total"] += 1  # a row that the search's sample skips
    schema = densitas.infer_schema(table)
    assert not schema.relations
    assert "very nearly" in schema.notes[0]


def test_a_small_term_counts_beside_a_huge_one():
    rng = np.random.default_rng(0)
    table = pl.DataFrame({"price": rng.integers(10**9, size=200), "fee": rng.integers(50, size=200)})
    (relation,) = densitas.infer_schema(table.with_columns(paid=pl.col("price") + pl.col("fee"))).relations
    assert (relation.names, relation.slopes, relation.total) == (("paid", "price", "fee"), (1, -1, -1), 0)


def test_gaps_in_a_sum_with_many_zeros_do_not_bias_its_terms():
    rng = np.random.default_rng(0)
    parts = np.column_stack([rng.gamma(2, 50, 800) * (rng.random(800) < 0.6), rng.gamma(2, 30, 800)]).round(2)
    rows = np.column_stack([parts, parts.sum(1).round(2)])
    model = densitas.fit(np.where(rng.random(rows.shape) < 0.1, np.nan, rows), random_state=0)
    np.testing.assert_allclose(model.sample(20_000, 0).to_numpy().mean(0), rows.mean(0), rtol=0.06)
