"""Rules and missing values as parts of the law. All tables are simulated."""

import numpy as np
import pandas as pd
import pytest
from support import run_cli

import densitas
from densitas import DensitasError


def people(rows, seed):
    rng = np.random.default_rng(seed)
    age, town, height = rng.integers(5, 80, rows), rng.integers(12, size=rows), rng.normal(170, 9, rows).round()
    weight = (rng.lognormal(3.2, 0.15, rows) * (height / 100) ** 2).round(1)
    smoker = np.where(age >= 18, rng.choice(["yes", "no"], rows, p=[0.4, 0.6]), None)
    start = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(0, 1000, rows), unit="D")
    return pd.DataFrame(
        {
            "age": age,
            "town": [f"t{k}" for k in town],
            "region": [f"r{k % 3}" for k in town],
            "height": height,
            "weight": weight,
            "bmi": (weight / (height / 100) ** 2).round(1),
            "smoker": smoker,
            "cigarettes": np.where(smoker == "yes", 1 + rng.poisson(4 + age / 5), np.nan),
            "start": start,
            "end": start + pd.to_timedelta(rng.geometric(0.25, rows) - 1, unit="D"),
            "year": start.year,
            "income": np.where(
                rng.random(rows) < np.where(town < 4, 0.5, 0.05), np.nan, rng.lognormal(10, 0.4, rows).round()
            ),
        }
    )


TABLE = people(2500, 0)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("rules") / "people.densitas"
    densitas.fit(TABLE, effort="quick", random_state=0).save(path)
    return densitas.load(path)


def check_rules(rows):
    assert (rows.town.str[1:].astype(int) % 3 == rows.region.str[1:].astype(int)).all()
    assert ((rows.weight / (rows.height / 100) ** 2 - rows.bmi).abs() < 0.0501).all()
    assert (rows.start <= rows.end).all()
    assert (rows.year == rows.start.dt.year).all()
    assert (rows.smoker.notna() == (rows.age >= 18)).all()
    assert (rows.cigarettes.notna() == (rows.smoker == "yes")).all()


def test_samples_keep_every_rule_and_the_span_between_dates(model):
    check_rules(rows := model.sample(20_000, 0))
    ours, theirs = ((table.end - table.start).dt.days for table in (rows, TABLE))
    assert [ours.mean(), ours.std(), (ours == 0).mean()] == pytest.approx([theirs.mean(), theirs.std(), 0.25], rel=0.12)
    assert rows.income.notna().all()
    assert "Rule: town -> region (kept by all 2,500 rows)" in repr(model)


@pytest.mark.parametrize(
    "condition", ["bmi = 31.4", "region = r1 and year = 2022", "cigarettes > 20", "end = 2022-03-01 and bmi > 33"]
)
def test_conditional_samples_keep_every_rule(model, condition):
    check_rules(model.given(condition).sample(1000, 0))


def test_imputations_keep_every_rule_with_many_values_missing(model):
    truth = people(300, 1)
    holes = truth.mask(np.random.default_rng(0).random(truth.shape) < 0.3)
    for filled in (model.impute(holes), *model.impute_draws(holes, 2, 0)):
        check_rules(filled)
        assert filled[holes.notna()].astype(object).fillna(0).equals(holes.astype(object).fillna(0))


def test_answers_are_among_the_rows_to_which_a_column_applies(model):
    assert model.probability("smoker = yes") == pytest.approx((TABLE.smoker.dropna() == "yes").mean(), abs=0.01)
    assert model.marginal("cigarettes").mean() == pytest.approx(TABLE.cigarettes.mean(), abs=0.15)
    assert model.given("smoker = no").marginal("age").mean() == pytest.approx(
        TABLE.age[TABLE.smoker == "no"].mean(), abs=0.7
    )
    assert model.given("cigarettes > 5").probability("smoker = yes and age >= 18") == 1
    with pytest.raises(DensitasError, match="no such rows to which 'smoker' applies"):
        model.given("age < 10").marginal("smoker")


def test_nothing_is_predicted_where_a_column_does_not_apply(model):
    rows = people(200, 2)
    assert (np.isnan(model.predict(rows, "cigarettes").astype(float)) == rows.cigarettes.isna()).all()
    assert (model.predict_proba(rows, "smoker").isna().all(axis=1) == rows.smoker.isna()).all()


def test_a_value_where_none_applies_scores_low_and_is_blamed(model):
    child = TABLE[TABLE.age < 10].head(1)
    assert -40 < (model.logpdf(child.assign(smoker="no")) - model.logpdf(child))[0] < -15
    assert model.explain(child.assign(smoker="no")).iloc[0].idxmax() == "smoker"


def test_missing_values_are_drawn_with_their_dependence_and_are_events(model):
    rows, is_near = model.sample(40_000, 0, missing=True), lambda table: table.town.isin(["t0", "t1", "t2", "t3"])
    counted = TABLE.income.isna().groupby(is_near(TABLE)).mean()
    assert rows.income.isna().groupby(is_near(rows)).mean().tolist() == pytest.approx(counted.tolist(), abs=0.03)
    near = model.given({"town": ["t0", "t1", "t2", "t3"]})
    assert near.probability("income is missing") == pytest.approx(counted[True], abs=0.03)
    assert near.marginal("income").sample(20_000, 0, missing=True).income.isna().mean() == pytest.approx(
        counted[True], abs=0.03
    )
    assert model.probability({"smoker": None}) == pytest.approx(TABLE.smoker.isna().mean(), abs=0.01)
    assert (model.probability("age is missing"), model.probability("age is not missing")) == (0, 1)
    assert model.given("income is missing").sample(50, 0, missing=True).income.isna().all()


def test_rules_can_be_declared_or_not_sought(tmp_path):
    rng = np.random.default_rng(0)
    table = (
        pd.DataFrame({"low": rng.normal(size=14), "gap": rng.exponential(size=14)})
        .eval("high = low + gap")
        .drop(columns="gap")
    )
    model = densitas.fit(table, rules=["low <= high"], effort="quick", random_state=0)
    assert model.probability({"low": (1, None), "high": (None, 0.9)}) < 1e-8
    assert not densitas.fit(TABLE[["town", "region"]], rules=False, effort="quick", random_state=0).schema.rules
    table.to_csv(tmp_path / "few.csv", index=False)
    refused = run_cli("fit", "few.csv", "--rule", "high <= low", cwd=tmp_path)
    assert (refused.returncode, "broken by rows 1, 2" in refused.stderr) == (2, True)


def test_the_command_line_leaves_values_missing_on_request(model, tmp_path):
    model.save(tmp_path / "people")
    assert run_cli("sample", "people", "-n", 2000, "--missing", "-o", "rows.csv", cwd=tmp_path).returncode == 0
    assert pd.read_csv(tmp_path / "rows.csv").income.isna().mean() == pytest.approx(
        TABLE.income.isna().mean(), abs=0.04
    )


def test_the_report_lists_every_rule(model, tmp_path):
    model.report(tmp_path / "people.html", TABLE[:200])
    page = (tmp_path / "people.html").read_text().replace("&lt;", "<").replace("&gt;", ">")
    assert [rule for rule in model.schema.rules if str(rule) not in page] == []
