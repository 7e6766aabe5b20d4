import json

import numpy as np
import polars as pl
import pytest
import typer
from typer.testing import CliRunner

from densitas import DensitasError
from densitas.cli.compare import compare

APP = typer.Typer()
APP.command()(compare)


@pytest.fixture
def table(tmp_path):
    rng = np.random.default_rng(0)
    size, colour = rng.normal(size=150), rng.choice(["red", "green", "blue"], 150)
    price = size + 3 * (colour == "red") + rng.normal(0, 0.3, 150)
    frame = pl.DataFrame({"id": np.arange(150), "size": size, "colour": colour, "shop": np.arange(150) % 15})
    frame = frame.with_columns(price=price, dear=np.where(price > 1, "yes", "no"))
    frame[3, "size"] = frame[4, "colour"] = frame[5, "dear"] = None
    frame.write_csv(tmp_path / "rows.csv")
    return tmp_path / "rows.csv"


def run(table, options):
    return CliRunner().invoke(APP, [str(table), *options.split()], catch_exceptions=False).stdout


def test_all_models_on_a_raw_table(table):
    found = json.loads(run(table, "--target dear --type price=ignore --cv holdout --json"))
    means = {row["model"]: row["mean"] for row in found["table"]}
    assert means.pop("baseline") < 0.7 and len(means) == 4 and min(means.values()) > 0.75
    assert any("1 row(s) in which 'dear' is missing" in note for note in found["notes"])
    assert any("Set aside 'id'" in note for note in found["notes"])


def test_one_model_meets_the_baseline_on_a_number(table, tmp_path):
    text = run(table, f"--target price --model linear --groups shop --cv 5 -o {tmp_path / 'out.csv'}")
    assert text.startswith("r2; 5-fold cross-validation, by group") and "linear is better than baseline" in text
    assert pl.read_csv(tmp_path / "out.csv")["mean"][0] > 0.9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--target prise", "Did you mean 'price'"),
        ("--target price --model forrest", "Did you mean 'forest'"),
        ("--target price --model baseline", "Name another"),
        ("--target id", "an identifier"),
        ("--target price --groups colour", "missing or infinite in row 5"),
        ("--target price --cv 500", "Too few rows"),
    ],
)
def test_mistakes_are_named(table, options, message):
    with pytest.raises(DensitasError, match=message):
        run(table, options)
