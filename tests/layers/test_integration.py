"""Trees as arrays against LightGBM, and a layered law's integrals against brute force. All tables are simulated."""

import itertools

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

import densitas
from densitas.core.distribution import Bound
from densitas.core.tables import Grid
from densitas.models.explained.choice import Chooser
from densitas.models.explained.ensembles import Bags, fit_location, fit_logits
from densitas.models.explained.fitting import QUICK, Recipe
from densitas.models.layered.correcting import RowDraws
from densitas.models.layered.draws import Draws
from densitas.models.layered.fitting import Builder
from densitas.numerics.threads import thread_limit
from densitas.table.training import Sample

GRID = {
    "a": range(16),
    "b": range(16),
    "colour": ["red", "green", "blue", "grey"],
    "c": range(40),
    "flag": ["no", "yes"],
}


def table(rows, seed):
    rng = np.random.default_rng(seed)
    a = rng.binomial(15, 0.5, rows)
    b, colour = rng.binomial(15, (a + 2) / 20), np.where(rng.random(rows) < 0.4, a % 4, rng.integers(4, size=rows))
    c = np.clip(np.rint(a + b + 3 * (colour == 1) + rng.normal(0, 0.7, rows)), 0, 39).astype(int)
    flag = rng.random(rows) < 1 / (1 + np.exp((c - 16) / 3 - colour / 2))
    return pl.DataFrame(
        {"a": a, "b": b, "colour": np.array(GRID["colour"])[colour], "c": c, "flag": np.where(flag, "yes", "no")}
    )


@pytest.fixture(scope="module")
def model():
    """Its core has no dependence at all, which leaves calibration much to do."""
    schema = {name: {"kind": "count", "bounds": (0, len(GRID[name]) - 1)} for name in "abc"}
    sample = Sample.of(table(3000, 0), schema).narrowed()
    core = densitas.Independent().fit_sample(sample.select((0, 1, 2))).distribution_
    built = Builder(sample, np.arange(3000), False, True, True).build(
        core, [Recipe(4, (3, 2)), Recipe(3, (0, 1, 2))], None, None
    )
    assert built.is_calibrated
    return Bound(sample.schema, built.law)


@pytest.fixture(scope="module")
def grid(model):
    """Every possible row, with its probability. A complete row needs no integral."""
    rows = pl.DataFrame(list(itertools.product(*GRID.values())), schema=list(GRID), orient="row")
    logs = model.log_prob(model.schema.evidence(model.schema.encode(rows)))
    assert logsumexp(logs) == pytest.approx(0, abs=0.01)
    return rows.with_columns(p=np.exp(logs - logsumexp(logs)))


def test_rows_with_missing_values_score_the_sum_over_their_completions(model, grid):
    truth, errors = table(30, 1), []
    for size in (1, 2, 3):
        for names in itertools.combinations(GRID, size):
            known = [name for name in GRID if name not in names]
            exact = truth.join(grid.group_by(known).agg(pl.col("p").sum()), known, maintain_order="left")["p"].log()
            matrix = model.schema.encode(truth, optional=names)
            errors.append(model.log_prob(model.schema.evidence(matrix)) - exact.to_numpy())
    assert np.abs(errors[:5]).max() < 0.01
    assert np.sqrt(np.mean(np.square(errors))) < 0.02


@pytest.mark.parametrize(
    "event, holds",
    [
        ("a >= 8 and flag = yes", (pl.col("a") >= 8) & (pl.col("flag") == "yes")),
        ("c >= 29", pl.col("c") >= 29),
        ("c = 12 and colour in green,grey", (pl.col("c") == 12) & pl.col("colour").is_in(["green", "grey"])),
        ("a = 2 and flag = no", (pl.col("a") == 2) & (pl.col("flag") == "no")),
        ("b = 7 and colour = red and c > 19", (pl.col("b") == 7) & (pl.col("colour") == "red") & (pl.col("c") > 19)),
    ],
)
def test_common_and_rare_conditions_match_enumeration(model, grid, event, holds):
    among, conditional = grid.filter(holds), model.given(event)
    assert np.log(model.probability(event)) == pytest.approx(np.log(among["p"].sum()), abs=0.02)
    drawn = conditional.sample(20_000, 0)
    assert drawn.select(holds.all()).item()
    for name in "abc":
        mean = np.average(among[name], weights=among["p"])
        sd = np.average((among[name] - mean) ** 2, weights=among["p"]) ** 0.5
        error = sd / np.sqrt(3000 * among["p"].sum()) / 5 + 1e-6  # a fifth of what counting the rows would have
        assert conditional.marginal(name).mean() == pytest.approx(mean, abs=2 * error)
        assert drawn[name].mean() == pytest.approx(mean, abs=2 * error + 4 * sd / np.sqrt(20_000))


@pytest.mark.parametrize(
    "name, others, error", [("a", [], 1e-6), ("c", [], 1e-6), ("flag", ["c"], 0.01), ("a", ["b", "flag"], 0.05)]
)
def test_predicted_probabilities_match_enumeration(model, grid, name, others, error):
    rows = table(20, 2).with_columns(pl.lit(None).alias(other) for other in others)
    found, known = model.predict_proba(rows, name), [column for column in GRID if column not in (name, *others)]
    for row, ours in zip(rows.iter_rows(named=True), found.iter_rows(named=True), strict=True):
        among = grid.filter(**{column: row[column] for column in known}).group_by(name).agg(pl.col("p").sum())
        exact = {str(value): p / among["p"].sum() for value, p in among.iter_rows()}
        assert np.abs(np.cumsum([ours[value] - exact[value] for value in ours])).max() < error + 1e-5


def enumerated_laws(grid, rows, name):
    """For each row, the values of a column in order, and their probabilities given the row's others."""
    for row in rows.iter_rows(named=True):
        known = {column: value for column, value in row.items() if value is not None and column != name}
        among = grid.filter(**known).group_by(name).agg(pl.col("p").sum()).sort(name)
        yield among[name].to_numpy(), (among["p"] / among["p"].sum()).to_numpy()


@pytest.mark.parametrize("others, error", [([], 1e-4), (["flag"], 0.005), (["b", "colour"], 0.04)])
@pytest.mark.parametrize("name", "ac")
def test_medians_and_intervals_match_enumeration(model, grid, name, others, error):
    """Errors are in probability. An interval may leave out an end whose cell is mostly outside."""
    rows = table(60, 4).with_columns(pl.lit(None, table(1, 0)[own].dtype).alias(own) for own in [name, *others])
    found, errors = zip(model.impute(rows)[name], *model.predict_interval(rows, name, 0.8), strict=True), []
    for (median, low, high), (values, p) in zip(found, enumerated_laws(grid, rows, name), strict=True):
        excesses = [p[values < median].sum() - 0.5, p[values > median].sum() - 0.5]
        excesses += [0.1 - p[values <= low].sum(), p[values < low - 1].sum() - 0.1]
        excesses += [0.1 - p[values >= high].sum(), p[values > high + 1].sum() - 0.1]
        errors.append(max(*excesses, 0))
    assert np.mean(errors) < error


@pytest.mark.parametrize("others, error", [([], 0.02), (["flag"], 0.1)])
@pytest.mark.parametrize("name", ["a", "colour", "c"])
def test_surprises_match_enumeration(model, grid, name, others, error):
    rows = table(40, 5).with_columns(pl.lit(None, pl.String).alias(own) for own in others)
    laws = zip(rows[name], enumerated_laws(grid, rows, name), strict=True)
    exact = [-np.log(p[p <= p[values == value]].sum()) for value, (values, p) in laws]
    assert np.abs(model.explain(rows)[name].to_numpy() - exact).mean() < error


def test_a_stray_draw_does_not_spread_the_weight_of_the_others_over_the_gap():
    values, logs = np.r_[0.5, np.full(63, 80.5)], np.r_[-20.0, np.zeros(63)]
    draws = RowDraws(1, [(Draws(np.zeros(1, int), values[:, None], logs[None]), np.zeros(1), np.ones(1, bool))])
    bins, masses, first = (
        Grid(np.arange(101.0), np.arange(100) + 0.5, np.zeros(100, bool)),
        np.ones((1, 100)),
        np.zeros(1, int),
    )
    draws.correct(0, first, np.ones((1, 1), bool), np.ones(1, bool), False, bins, masses, first)
    assert masses[0, 80] / masses.sum() > 0.99


def test_a_column_that_is_explained_already_is_no_parent_of_a_forced_one():
    """A core of many columns keeps the explained ones, and such a parent made a cycle."""
    sample = Sample.of(table(1500, 6)).narrowed()
    joint = densitas.Independent().fit_sample(sample).distribution_.unbound
    chooser = Chooser(sample, Bags(np.arange(1500) % 5, 1), range(5), [], explained=[3])
    recipes = chooser.forced([(3, 2), (0, 2)], joint)
    assert [recipe.column for recipe in recipes] == [0] and 3 not in recipes[0].parents


def test_an_answer_is_the_same_in_any_batch_and_on_any_number_of_threads(model, threads_used):
    rng = np.random.default_rng(0)
    rows = table(1200, 3).select(pl.when(pl.Series(rng.random(1200) > 0.3)).then(name) for name in GRID)
    with thread_limit(3):
        scores, filled = model.logpdf(rows), model.impute(rows)
    assert threads_used
    with thread_limit(1):
        assert model.impute(rows).equals(filled)
        assert_array_equal(model.logpdf(rows), scores)
    assert_allclose(model.logpdf(rows[::-7]), scores[::-7], atol=1e-9)
    assert model.impute(rows[::-7]).equals(filled[::-7])


@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.integers(0, 1000), st.integers(1, 4), st.integers(1, 3))
def test_the_arrays_give_what_lightgbm_and_the_start_gave(seed, outputs, copies):
    rng = np.random.default_rng(seed)
    x, labels = rng.normal(size=(2, 900)), rng.integers(9, size=900)
    signal = np.sin(3 * x[0]) + labels % 3 * (x[1] > 0) + rng.normal(0, 0.3, 900)
    frame = pl.DataFrame(
        {"u": np.where(signal > 2, np.nan, x[0]), "v": x[1].round(1), "w": np.char.add("k", labels.astype(str))}
    )
    design, folds = Recipe(-1, (0, 1, 2)).design(Sample.of(frame).narrowed()), Bags(np.arange(900) % 5, 1)
    classes = np.searchsorted(np.quantile(signal, np.arange(1, outputs) / outputs), signal)
    fitted = (
        fit_location(design, "scores", signal, folds, QUICK)
        if outputs == 1
        else fit_logits(design, classes, outputs, folds, QUICK)
    )
    assert fitted.bags[0].trees.rounds > 1
    found = fitted.predictor().at(design.values.repeat(copies, axis=1), np.arange(900 * copies) // 5)
    kept = slice(None, None, 1 if outputs == 1 else 5)  # logits are needed only in the held-out rows
    assert_allclose(found[:, ::copies][:, kept], fitted.values[:, kept], atol=1e-9)
