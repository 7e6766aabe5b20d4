"""`densitas estimate` and `densitas rates`."""

import json

import numpy as np
import polars as pl
import pytest
import typer
from numpy.testing import assert_allclose
from scipy import stats
from support import ROOT
from typer.testing import CliRunner

import densitas as d
from densitas.cli.estimate import estimate
from densitas.cli.rates import rates

COIN = ROOT / "examples" / "coin.csv"


def run(command, *arguments):
    app = typer.Typer()
    app.command()(command)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.fixture
def lifetimes(tmp_path):
    x = 10 * np.random.default_rng(0).weibull(2, 200)
    frame = pl.DataFrame({"hours": np.minimum(x, 12), "failed": x <= 12, "running": (x > 12) * 1, "until": x})
    frame.with_columns(until=pl.when("failed").then("until")).write_csv(tmp_path / "lifetimes.csv")
    return tmp_path / "lifetimes.csv", stats.CensoredData.right_censored(np.minimum(x, 12), x > 12)


def test_the_coin_side_by_side():
    arguments = (COIN, "--family", "bernoulli", "--prior", "beta(5,5)", "--success", "H")
    assert run(estimate, *arguments).splitlines()[2].split()[:4] == ["p", "0.6", "0.575758", "0.571429"]
    result = json.loads(run(estimate, *arguments, "--json"))
    assert [result[method]["p"] for method in ("ml", "map", "mean")] == [0.6, 19 / 33, 20 / 35]
    assert result["posterior"] == {"family": "beta", "a": 20, "b": 15}


def test_a_method_that_has_no_answer_says_so(tmp_path):
    (tmp_path / "counts.csv").write_text("a,b,c\n7,3,0\n")
    text = run(estimate, tmp_path / "counts.csv", "--family", "multinomial", "--prior", "dirichlet(0.5)")
    assert "no single mode" in text
    assert "0.652174" in text


@pytest.mark.parametrize("censoring", [("--observed", "failed"), ("--censored", "running"), ("--upper", "until")])
def test_censoring_and_quantiles(lifetimes, censoring):
    path, data = lifetimes
    result = json.loads(
        run(estimate, path, "--column", "hours", "--family", "weibull", *censoring, "-q", "0.5,0.99", "--json")
    )
    shape, _, scale = stats.weibull_min.fit(data, floc=0)
    assert_allclose(list(result["params"].values()), [shape, scale], rtol=1e-4)
    assert [quantile["beyond_data"] for quantile in result["quantiles"]] == [False, True]


def test_no_family_prints_the_ranking(lifetimes):
    text = run(estimate, lifetimes[0], "--column", "hours", "--observed", "failed")
    assert text.splitlines()[1].startswith("weibull")
    assert "weibull fits" in text


def test_several_columns_need_a_choice(lifetimes):
    with pytest.raises(d.DensitasError, match="--column"):
        run(estimate, lifetimes[0])


def test_rates_adds_columns():
    path = ROOT / "examples" / "clicks.csv"
    table, source = (
        pl.read_csv(run(rates, path, "--successes", "clicks", "--trials", "views").encode()),
        pl.read_csv(path),
    )
    assert table.columns == [*source.columns, "raw_rate", "rate", "low", "high"]
    assert_allclose(table["rate"], d.shrink(source["clicks"], source["views"]).mean)
