"""Wrong values and drift. All tables are simulated."""

import datetime as dt
import json

import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score
from support import run_cli, shared

import densitas
from densitas import DensitasError
from densitas.checks.spelling import Vocabulary
from densitas.checks.two_sample import share_test


def orders(rows, seed, start=dt.datetime(2024, 1, 1)):
    rng = np.random.default_rng(seed)
    items = rng.integers(1, 9, rows)
    net = (items * rng.lognormal(3, 0.1, rows)).round(2)
    postage = rng.gamma(9, 0.5, rows).round(2)
    return pl.DataFrame(
        {
            "at": [start + dt.timedelta(seconds=int(s)) for s in np.sort(rng.integers(90 * 86_400, size=rows))],
            "town": rng.choice(["Aberdeen", "Brighton", "Coventry"], rows),
            "items": items,
            "net": net,
            "postage": postage,
            "total": (net + postage).round(2),
            "age": np.where(rng.random(rows) < 0.1, np.nan, rng.normal(45, 9, rows).round()),
        }
    ).fill_nan(None)


LATER = dt.datetime(2024, 4, 1)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("check") / "orders.densitas"
    densitas.fit(orders(1500, 0), effort="quick", random_state=0).save(path)
    return densitas.load(path)


def spoilt(table):
    """As text, with one fault of each kind, and where each is."""
    table = table.cast(pl.String)
    faults = {(3, "town"): "Brihgton", (10, "age"): "999", (20, "postage"): "free", (40, "age"): "4500"}
    faults[30, "total"] = f"{float(table[30, 'total']) + 7:.2f}"
    for place, value in faults.items():
        table[place] = value
    return table, set(faults)


def places(result):
    return set(zip(result.cells["row"], result.cells["column"], strict=True))


@pytest.mark.parametrize("rows", [100, 1000, 20_000])
def test_later_rows_from_the_same_source_pass(model, rows):
    result = model.check(orders(rows, rows, LATER))
    assert result.passed and not result.drifted and len(result.cells) <= 1 + rows / 1000


def test_each_kind_of_fault_is_found_with_its_reason(model, tmp_path):
    table, wrong = spoilt(orders(300, 1, LATER))
    table.write_csv(tmp_path / "batch.csv")
    result = model.check(tmp_path / "batch.csv")
    assert not result.passed and {row for row, _ in places(result)} == {row for row, _ in wrong}
    by_row = {cell["row"]: cell for cell in result.cells.to_dicts()}
    assert (by_row[3]["value"], by_row[3]["expected"]) == ("Brihgton", "Brighton")
    for row, words in {10: "code", 20: "text among numbers", 30: "breaks the rule", 40: "wild"}.items():
        assert words in by_row[row]["reason"]


def test_a_table_is_checked_against_itself(tmp_path):
    table, wrong = spoilt(orders(600, 2))
    table.write_csv(tmp_path / "dirty.csv")
    assert {row for row, _ in places(densitas.check(tmp_path / "dirty.csv", random_state=0))} == {r for r, _ in wrong}
    assert densitas.check(orders(600, 2), random_state=0).passed


def test_an_unlikely_combination_is_found_though_each_value_is_usual():
    rows = np.random.default_rng(0).multivariate_normal([0, 0, 0], [[1, 0.97, 0], [0.97, 1, 0], [0, 0, 1]], 1200)
    rows[1100, :2] = 1.2, -1.2
    (cell,) = densitas.fit(rows[:1000], effort="quick", random_state=0).check(rows[1000:]).cells.to_dicts()
    assert cell["row"] == 100 and cell["column"] in ("x0", "x1") and "combination" in cell["reason"]


@pytest.mark.parametrize(
    ("change", "column", "words"),
    [
        (pl.col("age") + 3, "age", "higher"),
        (pl.when(pl.int_range(pl.len()) % 3 > 0).then("age").alias("age"), "age", "missing in"),
        (pl.when(pl.int_range(pl.len()) % 5 > 0).then("age").otherwise(44).alias("age"), "age", "stuck at 44"),
        (pl.col("items").shuffle(0), "items & net", "hardly related"),
    ],
)
def test_drift_is_named(model, change, column, words):
    drift = model.check(orders(600, 4, LATER).with_columns(change)).drift.filter("drifted")
    assert words in dict(drift.select("column", "what_changed").rows())[column]
    assert "at" not in drift["column"]


def test_batches_of_a_folder_give_the_result_of_one_frame(model, tmp_path):
    table = orders(900, 5, LATER).with_columns(pl.col("age") + 3)
    table[700, "age"] = 999
    for number, part in enumerate(table.iter_slices(300)):
        part.write_parquet(tmp_path / f"{number}.parquet")
    streamed, whole = model.check(tmp_path), model.check(table)
    assert places(streamed) == places(whole) == {(700, "age")}
    assert streamed.drift["p_value"][0] == pytest.approx(whole.drift["p_value"][0], rel=0.5)
    assert np.array_equal(model.predict(tmp_path, "net"), model.predict(table, "net"))
    assert model.explain(tmp_path, "net").equals(model.explain(table, "net"))


def test_dask_frames_are_checked_and_predicted(model):
    frame = orders(400, 6, LATER).to_pandas()
    frame.loc[333, "age"] = 999
    lazy = pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=3)
    assert list(model.check(lazy).cells["row"]) == [333]
    assert np.array_equal(model.predict(lazy, "items").compute(), model.predict(frame, "items"))
    assert np.allclose(model.explain(lazy, "net").compute(), model.explain(frame, "net"))


def test_the_command_is_fit_for_a_pipeline(model, tmp_path):
    model.save(tmp_path / "m")
    orders(200, 7, LATER).write_csv(tmp_path / "good.csv")
    table = spoilt(orders(200, 7, LATER))[0]
    table[20, "postage"] = "<script>=1+1</script>"
    table.write_csv(tmp_path / "bad.csv")
    good = run_cli("check", "good.csv", "--model", "m", cwd=tmp_path)
    assert good.returncode == 0 and good.stdout.startswith("Passed")
    bad = run_cli("check", "bad.csv", "--model", "m", "--json", "-o", "cells.csv", "--report", "r.html", cwd=tmp_path)
    assert bad.returncode == 1 and not json.loads(bad.stdout)["passed"]
    assert sorted(pl.read_csv(tmp_path / "cells.csv")["row"]) == [3, 10, 20, 30, 40]
    page = (tmp_path / "r.html").read_text()
    assert page.index("does not pass") < page.index("Brihgton") and "<script>" not in page
    refused = run_cli("check", "bad.csv", "-o", "bad.csv", cwd=tmp_path)
    assert refused.returncode == 2 and "overwritten" in refused.stderr


def test_bad_options_are_named(model):
    with pytest.raises(DensitasError, match="false discovery rate"):
        model.check(orders(10, 0), false_discovery_rate=5)
    with pytest.raises(DensitasError, match="no rows"):
        model.check(orders(10, 0).clear())
    with pytest.raises(DensitasError, match="takes 20"):
        densitas.check(orders(10, 0))


def test_a_clump_of_odd_training_rows_stays_odd_in_any_units():
    rng = np.random.default_rng(0)
    rows = np.r_[rng.normal(size=(970, 4)), rng.normal(6, 0.05, (30, 4))]
    scores = [
        densitas.fit(x, effort="quick", random_state=0).anomaly_score(x) for x in (rows, rows * [1, 1e6, 1e-6, 3])
    ]
    assert all(roc_auc_score(np.arange(1000) >= 970, own) > 0.99 for own in scores)
    assert np.corrcoef(*scores)[0, 1] > 0.95


def test_tail_shares_rank_as_scores_do_and_are_uniform(model):
    rows = orders(1000, 8).drop_nulls()
    shares, scores = model.tail_share(rows), model.anomaly_score(rows)
    assert stats.spearmanr(shares, scores).statistic < -0.999
    assert abs((shares < 0.2).mean() - 0.2) < 0.08


def test_rare_codes_and_opposites_are_no_slips():
    countries = {"esp": 900, "pol": 300, "fra": 800, "est": 2, "col": 1, "nzl": 2, "ken": 1, "jpn": 3, "uzb": 1}
    assert [Vocabulary(countries).meant(code) for code in ("est", "col")] == [None, None]
    words = Vocabulary({"married": 500, "single": 400, "unmarried": 2, "maried": 1})
    assert (words.meant("maried"), words.meant("unmarried")) == ("married", None)


def test_the_test_of_two_shares_keeps_its_level():
    old, new = np.random.default_rng(0).binomial([[2000], [100]], 0.01, (2, 20_000)) * 1.0
    for level in (0.05, 0.005):
        assert (share_test(old, 2000, new, 100) < level).mean() < 1.2 * level


def test_the_hospital_table():
    dirty, clean = (shared(f"data/errors/hospital_{name}.csv") for name in ("dirty", "clean"))
    one, other = (pl.read_csv(path, infer_schema=False).fill_null("") for path in (dirty, clean))
    wrong = {(row, one.columns[j]) for row, j in np.argwhere(one.to_numpy() != other.to_numpy())}
    found = places(densitas.check(dirty, random_state=0))
    assert 2 * len(found & wrong) / (len(found) + len(wrong)) > 0.85
