"""The default model's answers stand up to a group-by of its rows. All tables but the shared ones are simulated."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from support import run_cli, shared

import densitas
from densitas.table import survey


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def fit(table, **options):
    return densitas.fit(table, effort="quick", random_state=0, **options)


def trial(rng, rows, arms=None):
    """Two arms that convert at 4% and 6%, beside a column of noise."""
    arm = rng.choice(["A", "B"], rows) if arms is None else arms
    bought = rng.random(rows) < np.where(arm == "B", 0.06, 0.04)
    return pd.DataFrame({"arm": arm, "bought": bought, "noise": rng.normal(size=rows)})


def check_rates(model, counted, tolerance=0.001):
    for arm, rate in counted.items():
        assert model.given({"arm": arm}).probability({"bought": True}) == pytest.approx(rate, abs=tolerance)


def test_a_small_clear_effect_stays_whole_also_in_a_file_and_on_the_command_line(rng, tmp_path):
    table = trial(rng, 20_000)
    counted = table.groupby("arm").bought.mean()
    fit(table).save(tmp_path / "trial")
    model = densitas.load(tmp_path / "trial")
    check_rates(model, counted)
    assert model.sample(200_000, 0).groupby("arm").bought.mean().to_dict() == pytest.approx(
        counted.to_dict(), abs=0.003
    )
    printed = run_cli("query", tmp_path / "trial", "bought = true", "--given", "arm = B").stdout
    assert float(printed.split(") = ")[1].split()[0]) == pytest.approx(counted["B"], abs=0.001)


def test_alternating_rows_do_not_hide_an_effect(rng):
    table = trial(rng, 40_000, np.tile(["A", "B"], 20_000))
    check_rates(fit(table), table.groupby("arm").bought.mean())


def test_weights_count_in_the_answers(rng):
    table = trial(rng, 20_000).assign(w=lambda t: np.where(t.bought & (t.arm == "B"), 2.5, 1.0))
    counted = (table.bought * table.w).groupby(table.arm).sum() / table.groupby("arm").w.sum()
    check_rates(fit(table, sample_weight="w"), counted, 0.002)


@pytest.mark.parametrize("source", ["folder", "dask"])
def test_every_row_of_a_streamed_table_counts(rng, tmp_path, monkeypatch, source):
    monkeypatch.setattr(survey, "SAMPLE_ROWS", (1500, 1500))  # in which the effect is not even clear
    table = trial(rng, 60_000)
    table.to_parquet(tmp_path / "part.parquet")
    model = fit(tmp_path if source == "folder" else dd.from_pandas(table, 3))
    assert model.rows_used["structure"] == 1500
    check_rates(model, table.groupby("arm").bought.mean())


def test_noise_is_shrunk(rng):
    table = pd.DataFrame({"shop": rng.integers(25, size=1500).astype(str), "x": rng.normal(size=1500)})
    table = table.assign(shop="s" + table.shop, y=table.x + rng.normal(size=1500), z=rng.normal(size=1500))
    drawn = fit(table).sample(200_000, 0)
    assert drawn.groupby("shop").z.mean().std() < 0.6 * table.groupby("shop").z.mean().std()


def test_an_effect_among_a_few_groups_of_rows_is_not_believed(rng):
    site = np.arange(2000) // 100
    table = pd.DataFrame({"a": rng.normal(size=20)[site], "b": rng.normal(size=20)[site]}) + rng.normal(
        0, 0.3, (2000, 2)
    )
    fresh = rng.normal(size=(3000, 2)) * 1.09**0.5
    assert fit(table, groups=site).logpdf(fresh).mean() > fit(table, groups=range(2000)).logpdf(fresh).mean() + 0.3


def test_a_rare_group_keeps_its_own_level(rng):
    is_rare, age = np.arange(4000) % 200 == 0, rng.normal(50, 10, 4000).round()
    table = pd.DataFrame({"kind": np.where(is_rare, "rare", "usual"), "y": rng.normal(100, 10, 4000) + 30 * is_rare})
    model = fit(table.assign(age=age, pressure=(age + rng.normal(80, 10, 4000)).round()))
    assert model.given({"kind": "rare"}).marginal("y").mean() == pytest.approx(table.y[is_rare].mean(), abs=3)


def test_each_of_very_many_labels_keeps_its_effect(rng):
    code, effect = rng.integers(0, 8000, 40_000), rng.normal(size=8000)
    table = pd.DataFrame({"zip": [f"Z{k}" for k in code], "y": (effect[code] + rng.normal(0, 0.3, 40_000)).round(2)})
    assert np.corrcoef(fit(table).predict(table[:2000], "y"), effect[code[:2000]])[0, 1] > 0.95


@pytest.mark.parametrize(("columns", "missing"), [(6, 0.9), (10, 0.95)])
def test_dependence_survives_when_most_values_are_missing(rng, columns, missing):
    values = rng.normal(size=(4000, 1)) + 0.5 * rng.normal(size=(4000, columns))
    table = pd.DataFrame(np.where(rng.random(values.shape) < missing, np.nan, values)).add_prefix("x")
    correlations = fit(table).sample(30_000, 0).corr().to_numpy()[np.triu_indices(columns, 1)]
    assert correlations.mean() == pytest.approx(0.8, abs=0.07)


def test_calibration_does_not_take_the_recorded_rows_for_all(rng):
    x, arm = rng.normal(size=8000), rng.choice(["A", "B"], 8000)
    y = x + 0.3 * (arm == "B") + rng.normal(0, 0.6, 8000)
    table = pd.DataFrame({"x": x, "arm": arm, "y": np.where((x > 0) & (rng.random(8000) < 0.7), np.nan, y)})
    model = fit(table)
    assert table.y.mean() < y.mean() - 0.35
    assert model.marginal("y").mean() == pytest.approx(y.mean(), abs=0.04)
    assert model.given("y is not missing").marginal("y").mean() == pytest.approx(table.y.mean(), abs=0.03)


def test_no_tie_goes_to_independence_that_the_rows_refute(rng):
    table = trial(rng, 20_000).drop(columns="noise")
    model = fit(table, candidates=["independent", "latent-tree"])
    assert model.winner == model.leaderboard[0].name


def test_a_column_that_trees_predict_better_is_explained_and_said_to_be(rng):
    def table(rows):
        parents = pd.DataFrame(rng.integers(12, size=(rows, 6)), columns=list("abcdef"))
        return parents.assign(y=(parents // 3 % 2) @ np.arange(1, 7) + rng.normal(0, 0.1, rows))

    model, fresh = fit(table(4000)), table(4000)
    assert "Explained: y from" in model.description
    assert "Explained: y from" in repr(model)
    assert "leave out the explained columns: y" in repr(model.leaderboard)
    assert np.abs(model.predict(fresh, "y") - fresh.y).mean() < 0.15
    assert model.evaluation.mean == pytest.approx(model.logpdf(fresh).mean(), abs=0.2)


def test_a_target_leaves_the_other_columns_their_dependence(rng):
    height, u = rng.normal(172, 10, 2000), rng.normal(size=2000)
    table = pd.DataFrame({"height": height, "weight": height - 100 + rng.normal(0, 4, 2000), "u": u})
    model = fit(table.assign(y=u + rng.normal(size=2000)), target="y")
    counted = (table.weight[height > 185] > 80).mean()
    assert model.given("height > 185").probability("weight > 80") == pytest.approx(counted, abs=0.03)
    assert model.features == ["u"]


def test_many_weak_predictors_add_up_as_in_least_squares(rng):
    x = rng.normal(size=(5300, 20))
    y = x.sum(1) / 20**0.5 + rng.normal(size=5300)
    table = pd.DataFrame(x).add_prefix("x").assign(y=y)
    errors = fit(table[:300], target="y").predict(table[300:], "y") - y[300:]
    least_squares = x[300:] @ np.linalg.lstsq(x[:300], y[:300])[0] - y[300:]
    assert (errors**2).mean() < 1.08 * (least_squares**2).mean()


def test_features_come_in_order_of_importance(rng):
    table = pd.DataFrame(rng.normal(size=(1500, 4)), columns=["noise", "weak", "strong", "middling"])
    y = 0.4 * table.weak + 2 * table.strong + table.middling**2 * 0.7 + rng.normal(0, 0.5, 1500)
    assert fit(table.assign(y=y), target="y").features == ["strong", "middling", "weak"]


def test_being_missing_predicts_a_target(rng):
    is_missing = rng.random(1500) < 0.3
    table = pd.DataFrame({"income": np.where(is_missing, np.nan, rng.lognormal(10, 0.5, 1500).round())})
    table = table.assign(age=rng.integers(20, 70, 1500), default=rng.random(1500) < np.where(is_missing, 0.5, 0.05))
    model, counted = fit(table, target="default"), table.default.groupby(is_missing).mean()
    assert model.predict_proba(table, "default")[True].groupby(is_missing).mean().tolist() == pytest.approx(
        counted.tolist(), abs=0.02
    )
    assert model.given("income is missing").probability({"default": True}) == pytest.approx(counted[True], abs=0.03)
    assert model.given("income > 20000").probability({"default": True}) == pytest.approx(counted[False], abs=0.02)
    assert model.probability({"default": True}) == pytest.approx(table.default.mean(), abs=0.01)


def test_a_real_table_agrees_with_its_group_by():
    table = pd.read_csv(shared("data/tables/nhanes.csv"))
    model = fit(table)
    for by in ("sex", "education", "diabetes"):
        for value, rows in table.groupby(by):
            for column in ("bmi", "systolic") if len(rows) >= 300 else ():
                answer = model.given({by: value}).marginal(column).mean()
                assert answer == pytest.approx(rows[column].mean(), abs=2 * rows[column].sem()), (by, value, column)
