import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import matplotlib
import numpy as np
import polars as pl
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression
from support import ROOT, run_cli

import densitas
from densitas.core.leaderboard import Entry, Leaderboard
from densitas.report import verdict
from densitas.report.model_page import _held_out


def test_the_page_says_what_was_found(model, page_of):
    text = page_of(model).text
    assert f"The winning model is {model.winner}" in text
    assert f"{model.evaluation.mean:.2f}".replace("-", "−") in text
    assert "leaves out “id”" in text and "values of “gappy” are missing" in text
    assert re.search(r"expected 18 1 in [\d,]+\+ <script>x</script> 25 ", text)
    assert model.command in text and f"densitas {densitas.__version__}, seed 7" in text


def test_names_appear_as_typed(model, page_of):
    page = page_of(model)
    assert "script" not in page.tags
    assert set(model.columns) <= set(page.written)
    assert {"<script>x</script>", "$a^2$ \\frac{", "地域", "東京", "<b>&amp;", "$5 or $10"} <= set(page.plotted)


def test_global_settings_neither_change_nor_matter(model, tmp_path):
    before = dict(matplotlib.rcParams)
    model.report(tmp_path / "plain.html")
    assert dict(matplotlib.rcParams) == before
    with matplotlib.rc_context({"text.usetex": True, "text.color": "white", "axes.facecolor": "black"}):
        model.report(tmp_path / "styled.html")
    assert (tmp_path / "plain.html").read_bytes() == (tmp_path / "styled.html").read_bytes()


def test_a_loaded_model_with_and_without_data(model, awkward, page_of, tmp_path):
    model.save(tmp_path / "m.densitas")
    loaded = densitas.load(tmp_path / "m.densitas")
    alone = page_of(loaded)
    assert "made without data" in alone.text and "東京" in alone.plotted
    drifted = awkward.with_columns(pl.col("gappy") * 5, pl.col("地域").replace("東京", "大阪"))
    page = page_of(loaded, drifted)
    assert "on the rows given for this report" in page.text
    assert re.search("Predictions of [^.]*“gappy”[^.]* are overconfident", page.text)
    assert re.search("distribution of [^.]*“gappy”[^.]* differs", page.text)
    assert any(text.startswith("New labels") for text in page.plotted)
    assert "These rows hold no values" in page_of(loaded, awkward.clear(3)).text
    with pytest.raises(ValueError, match="no rows"):
        page_of(loaded, awkward.clear())


def test_held_out_rows_find_their_places_and_weights(page_of):
    rng = np.random.default_rng(0)
    data = pl.DataFrame({"a": [*rng.choice(list("xyz"), 89).tolist(), "rare", "rarer"], "b": rng.poisson(3, 91)})
    fitted = densitas.fit(
        data, candidates=["independent"], cv=3, sample_weight=np.arange(91) % 4, target="a", random_state=0
    )
    trials = _held_out(fitted.training, fitted.schema)
    assert sorted(np.concatenate([trial.places for trial in trials])) == list(range(fitted.rows))
    for judge, matrix, places in trials:
        np.testing.assert_array_equal(judge.schema.recode(fitted.training.matrix[places], fitted.schema), matrix)
    assert "“a” is predicted from the rest" in page_of(fitted).text


@pytest.mark.parametrize(
    ("winner", "second", "tied", "opening"),
    [
        ("a", -2.0, False, "Yes"),
        ("a", -1.1, False, "Probably"),
        ("a", -1.01, True, "Not meas"),
        ("b", -1.01, True, "No."),
    ],
)
def test_the_lead_is_not_overstated(model, winner, second, tied, opening):
    board = Leaderboard((Entry("a", -1.0, 0.1, True, 0.0), Entry("b", second, 0.1, tied, 0.0, gap_se=0.05)))
    assert verdict.lead(replace(model, winner=winner, leaderboard=board)).startswith(opening)


def test_inputs_are_never_overwritten(model, awkward, tmp_path):
    for name, is_given in (("rows.csv", False), ("rows", True)):
        awkward.write_csv(path := tmp_path / name)
        before = path.read_bytes()
        with pytest.raises(ValueError, match="would be overwritten"):
            model.report(path, path if is_given else None)
        assert path.read_bytes() == before
    refused = run_cli("estimate", path, "--report", path)
    assert refused.returncode == 2 and path.read_bytes() == before


def test_twenty_columns_make_a_small_page(tmp_path):
    rng = np.random.default_rng(0)
    data = rng.normal(size=(3000, 1)) + rng.normal(size=(3000, 20))
    densitas.fit(data, candidates=["independent"], effort="quick", random_state=0).report(tmp_path / "p.html")
    assert (tmp_path / "p.html").stat().st_size < 1_000_000


@pytest.mark.parametrize(
    ("command", "plotted"),
    [
        ("estimate coin.csv --prior beta(5,5) --success H", {"prior", "likelihood", "posterior"}),
        ("compare clicks.csv --target clicks --model baseline,linear --cv 3 --jobs 1", {"baseline", "linear"}),
    ],
)
def test_commands_write_reports(command, plotted, parse, tmp_path):
    done = run_cli(*command.split(), "--report", tmp_path / "p.html", cwd=ROOT / "examples")
    assert done.returncode == 0, done.stderr
    page = parse((tmp_path / "p.html").read_text(encoding="utf-8"))
    assert plotted <= set(page.plotted) and "densitas " + " ".join(command.split()[:2]) in page.text


def test_matplotlib_waits_until_it_is_needed():
    code = "import sys, densitas; densitas.fit; densitas.Parametric; densitas.shrink([1], [2])._repr_html_()"
    subprocess.run([sys.executable, "-c", code + "; assert 'matplotlib' not in sys.modules"], check=True)


def test_pages_load_in_a_browser_with_no_error_and_no_request(model, tmp_path):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    api = pytest.importorskip("playwright.sync_api")
    x = np.random.default_rng(0).gamma(2, size=(60, 1))
    comparison = densitas.compare({"<i>": LinearRegression(), "$b$": DummyRegressor()}, x, np.log(x[:, 0]), cv=3)
    paths = [tmp_path / f"{name}.html" for name in ("model", "fit", "comparison")]
    for result, path in zip((model, densitas.Parametric("gamma").fit(x), comparison), paths, strict=True):
        result.report(path)
    flags = "gpu quic background-networking component-update sync"
    with api.sync_playwright() as playwright:
        browser = playwright.chromium.launch_persistent_context(
            tmp_path / "profile",
            executable_path=chromium,
            args=["--no-first-run", *(f"--disable-{flag}" for flag in flags.split())],
            chromium_sandbox=os.geteuid() != 0,  # it cannot start as root
            viewport={"width": 375, "height": 700},
        )
        page, requests, problems = browser.new_page(), [], []
        page.on("request", lambda request: requests.append(request.url))
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda problem: problems.append(problem))
        for path in paths:
            page.goto(path.as_uri())
            assert page.locator("img.plot").first.bounding_box()["width"] > 250
            assert page.evaluate("document.documentElement.scrollWidth") <= 375
        browser.close()
    assert requests == [path.as_uri() for path in paths] and not problems
