"""Group-bys, means, multiple imputation and dependence. All tables are simulated."""

import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import run_cli

import densitas
from densitas import DensitasError, ExtrapolationWarning


def policies(rows, seed):
    rng = np.random.default_rng(seed)
    age, region = rng.integers(20, 80, rows), rng.choice(["north", "south", "west"], rows, p=[0.6, 0.3, 0.1])
    has_claim = rng.random(rows) < np.where(region == "west", 0.5, 0.2)
    claim = np.where(has_claim, rng.gamma(2, 10 * age), 0).round(2)
    return pl.DataFrame({"age": age, "region": region, "claim": claim, "noise": rng.normal(size=rows)})


@pytest.fixture(scope="module")
def model():
    return densitas.fit(policies(4000, 0), effort="quick", target="claim", random_state=0)


def test_a_breakdown_is_the_group_by_with_its_standard_errors(model):
    own = policies(4000, 0).group_by("region").agg(raw=pl.mean("claim"), sd=pl.std("claim"), count=pl.len())
    found = model.breakdown("claim", by="region").join(own, on="region")
    errors = (found["sd"] / found["count"].sqrt()).to_numpy()
    assert (abs(found["mean"] - found["raw"]).to_numpy() < 1.5 * errors).all()
    assert_allclose(found["rows"], found["count"], atol=2)
    ratios = (found["high"] - found["low"]).to_numpy() / (2 * 1.96 * errors)
    assert ((ratios > 0.85) & (ratios < 1.9)).all()


def test_a_breakdown_of_labels_agrees_with_probability(model):
    found = model.breakdown("region", by="age", bins=[40, 60])
    assert found["age"].unique(maintain_order=True).to_list() == ["under 40", "40 to 59", "60 and over"]
    assert_allclose(found.group_by("age").agg(pl.sum("probability"))["probability"], 1)
    asked = model.given("40 <= age < 60").probability("region = west")
    assert found.filter(age="40 to 59", value="west")["probability"][0] == pytest.approx(asked, abs=0.005)
    with pytest.raises(DensitasError, match="each column once"):
        model.breakdown("age", by="age")


def test_means_of_a_mostly_zero_column_add_up_and_medians_do_not(model):
    rows = policies(4000, 1)
    total, noise = rows["claim"].sum(), rows["claim"].std() * (2 * len(rows)) ** 0.5
    assert abs(model.predict(rows, statistic="mean").sum() - total) < 2.5 * noise
    assert model.predict(rows).sum() < 0.5 * total


def test_a_row_wise_mean_has_the_closed_form():
    normal = densitas.MultivariateNormal([1, 2], [[4, 1.2], [1.2, 1]])
    assert_allclose(normal.predict(np.array([[0, 3.0], [0, 0.5]]), "x0", "mean"), [2.2, -0.8], atol=1e-4)


def test_rows_far_outside_the_training_rows_warn(model):
    with pytest.warns(ExtrapolationWarning, match="age"):
        model.predict({"age": [300], "region": ["west"], "noise": [0.0]})
    with pytest.warns(ExtrapolationWarning, match="noise"):
        model.given("noise > 9")


def test_dependence_of_a_normal_has_the_closed_form():
    found = densitas.MultivariateNormal([0, 0, 0], [[1, 0.7, 0], [0.7, 1, 0], [0, 0, 1]]).dependence().to_numpy()
    assert_allclose(found, -0.5 * np.log(1 - 0.7**2) * np.array([[0, 1, 0], [1, 0, 0], [0, 0, 0]]), atol=0.02)


def test_pool_follows_rubins_rules():
    estimates, errors = np.array([1.0, 1.4, 0.9, 1.3, 1.1]), np.array([0.2, 0.25, 0.22, 0.21, 0.3])
    within, between = (errors**2).mean(), 1.2 * estimates.var(ddof=1)
    pooled = densitas.pool(estimates, errors)
    assert (pooled.mean, pooled.se) == pytest.approx((1.14, (within + between) ** 0.5))
    assert_allclose(pooled.interval, stats.t(4 * (1 + within / between) ** 2, 1.14, pooled.se).interval(0.95))


def test_completions_vary_as_much_as_the_observed_rows_leave_uncertain():
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    table = pl.DataFrame({"x": x, "y": np.where(np.arange(300) < 60, rng.normal(size=300), np.nan)})
    means = [own["y"].mean() for own in densitas.fit(table, random_state=0).impute_draws(table, 200, random_state=0)]
    # The posterior sd of the complete mean; without the model's uncertainty it would be 0.052.
    assert np.std(means) == pytest.approx(np.nanstd(table["y"].to_numpy()) * (1 / 60 - 1 / 300) ** 0.5, rel=0.25)


def test_only_the_named_columns_are_filled(model):
    rows = policies(5, 2).with_columns(age=pl.lit(None, pl.Int64), noise=pl.lit(None, pl.Float64))
    for filled in (
        model.impute(rows, "age"),
        *model.impute_interval(rows, columns="age"),
        *model.impute_draws(rows, 2, 0, "age"),
    ):
        assert (filled["age"].null_count(), filled["noise"].null_count()) == (0, 5)


def test_a_notebook_shows_the_condition_and_no_internals(model):
    page = model.given("age > 60").marginal("region")._repr_html_()
    assert "age &gt; 60" in page and "north" in page
    assert not [
        name
        for name in dir(model)
        if name in ("log_prob", "draw", "profile") or (name.endswith("_coded") and name[0] != "_")
    ]


def test_the_commands(model, tmp_path):
    model.save(tmp_path / "m")
    policies(50, 3).write_csv(tmp_path / "rows.csv")
    by = run_cli("query", "m", "claim", "--by", "region", "--json", "--plot", "by.png", cwd=tmp_path)
    assert_allclose([own["mean"] for own in json.loads(by.stdout)], model.breakdown("claim", "region")["mean"])
    assert (tmp_path / "by.png").read_bytes().startswith(b"\x89PNG")
    found = json.loads(run_cli("query", "m", "claim > 0", "--given", "region = west", "--json", cwd=tmp_path).stdout)
    assert found["low"] < 0.5 < found["high"] < found["low"] + 0.15 and abs(found["rows"] - 400) < 50
    run_cli("predict", "m", "rows.csv", "--statistic", "mean", "-o", "out.csv", cwd=tmp_path)
    expected = model.predict(policies(50, 3), statistic="mean")
    assert_allclose(pl.read_csv(tmp_path / "out.csv")["claim_predicted"], expected)


def test_cluster_membership_is_bayes_rule():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(400, 2)) + 3 * rng.integers(2, size=(400, 1))
    mixture = densitas.Mixture(2, schema="continuous", random_state=0).fit(rows)
    parts = list(zip(mixture.weights_, mixture.means_, mixture.covariances_, strict=True))
    joint = np.array([weight * stats.multivariate_normal(mean, cov).pdf(rows) for weight, mean, cov in parts]).T
    assert_allclose(mixture.predict_proba(rows), joint / joint.sum(1, keepdims=True), atol=1e-8)
    assert np.array_equal(mixture.predict(rows), joint.argmax(1))
    first = np.array([weight * stats.norm(mean[0], cov[0, 0] ** 0.5).pdf(1.0) for weight, mean, cov in parts])
    assert_allclose(mixture.predict_proba(np.array([[1.0, np.nan]]))[0], first / first.sum())


def test_memberships_average_to_the_weights_with_bounds_point_masses_and_labels():
    rows = policies(1500, 4)
    mixture = densitas.Mixture(3, warp=True, random_state=0).fit(rows)
    assert_allclose(mixture.predict_proba(mixture.sample(20_000, 0)).mean(0), mixture.weights_, atol=0.015)


@pytest.mark.parametrize("seed", [11, 52, 56])
def test_completions_do_not_run_away_into_a_heavy_tail(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=150)
    y = np.where(rng.random(150) < 0.7, np.nan, 0.5 * x + rng.normal(size=150))
    completions = densitas.fit({"x": x, "y": y}, random_state=0).impute_draws({"x": x, "y": y}, 20, seed)
    line = stats.linregress(x[y == y], y[y == y])
    assert np.mean([own["y"].mean() for own in completions]) == pytest.approx(
        line.intercept + line.slope * x.mean(), abs=0.15
    )
