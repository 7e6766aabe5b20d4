import io
import json
import subprocess
import sys

import polars as pl
import pytest
from numpy.testing import assert_allclose
from support import ROOT, run_cli

import densitas

CLINIC = ROOT / "examples/clinic.csv"


@pytest.fixture(scope="module")
def model_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("cli") / "clinic.densitas"
    result = run_cli(
        "fit", CLINIC, "-o", path, "--effort", "quick", "--bounds", "age=18,110", "--type", "sex=ordinal:M,F"
    )
    assert result.returncode == 0, result.stderr
    assert "independent" in result.stdout
    return path


def table(*arguments):
    result = run_cli(*arguments)
    assert result.returncode == 0, result.stderr
    return pl.read_csv(io.StringIO(result.stdout))


def test_show(model_file):
    summary = json.loads(run_cli("show", model_file, "--json").stdout)
    assert summary["evaluation"]["mean"] == densitas.load(model_file).evaluation.mean
    assert {"column": "sex", "kind": "ordinal", "details": "M < F"} in summary["schema"]


def test_score_keeps_the_table_and_adds_columns(model_file):
    scored = table("score", model_file, CLINIC, "--explain")
    assert scored[:, :9].equals(pl.read_csv(CLINIC))
    assert_allclose(scored["log_density"], densitas.load(model_file).logpdf(CLINIC))
    assert scored.columns[10:] == ["tail_share", "odd_column", "surprise", "expected"]


def test_sample(model_file):
    rows = table(
        "sample", model_file, "-n", 200, "--given", "age > 100", "--given", "chest_pain in mild,strong", "--seed", 1
    )
    assert rows.height == 200
    assert rows["age"].is_between(101, 110).all()
    assert set(rows["chest_pain"]) == {"mild", "strong"}


def test_query(model_file):
    expected = densitas.load(model_file).given({"chest_pain": "strong"}).probability({"blood_pressure": (141, None)})
    result = run_cli("query", model_file, "blood_pressure > 140", "--given", "chest_pain = strong")
    assert f"= {expected:.4g} (95% interval" in result.stdout and "training rows" in result.stdout


def test_impute_and_predict(model_file):
    model = densitas.load(model_file)
    filled = table("impute", model_file, CLINIC, "--interval", 0.9)
    assert filled[:, :9].equals(model.impute(pl.read_csv(CLINIC)))
    assert filled["cholesterol"].is_between(filled["cholesterol_low"], filled["cholesterol_high"]).all()
    predicted = table("predict", model_file, CLINIC, "--target", "disease")
    assert_allclose(predicted["p(disease=yes)"], model.predict_proba(CLINIC, "disease")["yes"])


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["fit", "absent.csv"], "absent.csv"),
        (["fit", "empty.csv"], "empty.csv is empty"),
        (["fit", CLINIC, "--type", "agee=count"], "Did you mean 'age'"),
        (["fit", "empty.csv", "-o", "empty.csv"], "also an input"),
        (["show", CLINIC], "not a densitas model"),
    ],
)
def test_a_mistake_gets_a_short_message_and_status_2(tmp_path, arguments, message):
    (tmp_path / "empty.csv").touch()
    result = run_cli(*arguments, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr
    assert len(result.stderr.splitlines()) <= 2
    assert [path.name for path in tmp_path.iterdir()] == ["empty.csv"]


@pytest.mark.parametrize(
    "arguments, unwanted",
    [
        (["--help"], {"numpy", "numba", "polars", "sklearn"}),
        (["query", "MODEL", "age > 60"], {"sklearn", "lightgbm", "matplotlib", "pandas"}),
        (["fit", "DATA", "-o", "OUTPUT", "--candidates", "mixture"], {"lightgbm", "matplotlib"}),
        (["check", "DATA", "--model", "MODEL"], {"sklearn", "lightgbm", "matplotlib", "pandas"}),
    ],
)
def test_heavy_libraries_load_only_when_needed(model_file, tmp_path, arguments, unwanted):
    paths = {"MODEL": model_file, "DATA": CLINIC, "OUTPUT": tmp_path / "model"}
    command = [sys.executable, "-X", "importtime", "-m", "densitas", *(paths.get(word, word) for word in arguments)]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert not unwanted & {line.rpartition("|")[2].strip() for line in imported.splitlines()}
