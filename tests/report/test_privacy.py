"""A report can be forwarded: it shows no whole row and no identifier. All data are simulated."""

import re

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure

import densitas
from densitas.report.columns import Lane, draw_pairs
from densitas.report.scores import Score, draw_scores


def fit(table, **options):
    return densitas.fit(table, candidates=["independent", "mixture"], effort="quick", random_state=0, **options)


def everything(page):
    return " ".join([page.text, *page.plotted])


@pytest.mark.parametrize(
    "people, each", [([f"person{i}@example.org" for i in range(5)], 20), ([f"Person {i}" for i in range(40)], 2)]
)
def test_no_identifier_is_shown_even_if_it_is_modelled(page_of, tmp_path, people, each):
    who = np.repeat(people, each)
    pay = np.random.default_rng(0).normal(100 * (np.arange(len(who)) // each), 5).round(1)
    cells = [who[0].upper(), *who[1:]]  # a stray spelling, which a note quotes
    lines = [
        f"{cell},{amount},{['10000-20000', '20000-30000'][i % 2]}"
        for i, (cell, amount) in enumerate(zip(cells, pay, strict=True))
    ]
    (path := tmp_path / "pay.csv").write_text("\n".join(["who,pay,band", *lines]))
    model = fit(path, schema={"who": "categorical"})
    model.save(tmp_path / "pay.densitas")
    for shown in (page_of(model), page_of(densitas.load(tmp_path / "pay.densitas"), path)):
        assert not re.search(r"(?i)person ?\d|example|\.org", everything(shown))
        assert "10000-20000" in everything(shown)
    assert people[0] in repr(model.schema.labels)  # the model itself is as it was


def test_a_fit_to_addresses_names_none(page_of):
    addresses = [f"person{i % 3}@example.org" for i in range(30)]
    assert "example" not in everything(page_of(densitas.Parametric("categorical").fit(addresses)))


def test_the_odd_value_of_a_lone_column_is_a_whole_row(page_of):
    values = np.r_[np.random.default_rng(0).normal(50, 5, 80).round(2), 91.37]
    text = page_of(fit({"pay": values})).text
    assert "91.37" not in text
    assert re.search(r" 81 1 in \S+ pay \(a high value\)", text)


def test_a_scatter_plot_holds_only_the_counts_in_its_bins():
    pairs = np.random.default_rng(0).normal(size=(200, 2))
    schema = densitas.infer_schema(pairs)
    lanes = tuple(Lane(schema[j], pairs[:, j], blurred=True) for j in range(2))

    def dots(pairs):
        draw_pairs(ax := Figure().subplots(), lanes, pairs, of_model=False)
        return ax.lines[0].get_xydata()

    assert np.nanmax(np.abs(dots(pairs) - pairs)) < 0.3
    assert (dots(pairs) == dots(pairs + 1e-4)).all(1).mean() > 0.95


def test_one_typo_leaves_the_report_whole(page_of):
    rng = np.random.default_rng(0)
    x = rng.normal(50, 10, 40).round(1)
    table = {"x": np.where(np.arange(40) == 5, 9999, x), "y": (2 * x + rng.normal(0, 5, 40)).round(1)}
    assert "Leaderboard" in page_of(fit(table)).text
    scores = [Score("a", -7, -7.2, -6.8), Score("b", -7.1, -7.3, -6.9), Score("c", -8597, -21_000, 4500)]
    draw_scores(ax := Figure().subplots(), scores, "score")
    assert -12 < ax.get_xlim()[0] < -7.3 < -6.8 < ax.get_xlim()[1] < -5


@pytest.mark.parametrize("setting", ["axes.formatter.use_mathtext", "text.usetex"])
def test_global_settings_put_no_mathematics_in_a_report(page_of, setting):
    with matplotlib.rc_context({setting: True}):
        page = page_of(densitas.Parametric("gamma").fit(np.random.default_rng(0).gamma(2, size=99)))
    assert not [text for text in page.plotted if "$" in text]
