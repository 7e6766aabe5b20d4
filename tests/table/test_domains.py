"""Bounds need evidence, and suspect values are named. All data are simulated."""

import numpy as np
import pytest

import densitas
from densitas import infer_schema

INF = np.inf


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(
    "name, draw, bounds",
    [
        ("x", lambda rng: rng.integers(1, 32, 900), (1, 31)),
        ("x", lambda rng: 18 + rng.exponential(12, 900).astype(int), (18, INF)),
        ("x", lambda rng: np.clip(rng.normal(3.7, 1, 900).round(), 1, 5), (1, 5)),
        ("x", lambda rng: np.minimum(rng.lognormal(8, 1, 900), 25_000), (0, 25_000)),
        ("x", lambda rng: np.maximum(rng.normal(0, 1, 900), -1.5), (-1.5, INF)),
        ("day", lambda rng: rng.integers(1, 31, 50), (1, 31)),
        ("pickup_hour", lambda rng: rng.integers(5, 23, 50), (0, 23)),
        ("Age", lambda rng: rng.integers(20, 90, 50), (0, 122)),
        ("wind_direction", lambda rng: rng.uniform(0, 360, 50), (0, 360)),
        ("price", lambda rng: rng.normal(12, 3, 40).round(2), (0, INF)),
        ("x", lambda rng: rng.lognormal(0, 1, 40), (0, INF)),
        ("days", lambda rng: rng.integers(1, 31, 50), (0, INF)),
        ("age_in_days", lambda rng: rng.integers(20, 90, 50), (0, INF)),
        ("year", lambda rng: rng.integers(1990, 2024, 900), (-INF, INF)),
    ],
)
def test_bounds(rng, name, draw, bounds):
    assert infer_schema({name: draw(rng)})[name].bounds == bounds


@pytest.mark.parametrize("rows", [30, 200, 1000, 20_000])
def test_open_tails_stay_open(rng, rows):
    laws = [
        lambda: rng.pareto(1.5, rows).round(1),
        lambda: rng.lognormal(3, 0.5, rows).round(),
        lambda: rng.normal(50, 2, rows).round(),
        lambda: rng.normal(50, 10, rows).round(),
        lambda: rng.poisson(3, rows),
        lambda: rng.geometric(0.3, rows),
    ]
    schema = infer_schema({f"x{j}": laws[j % 6]() for j in range(180)})
    assert sum(column.upper < INF for column in schema.numbers.values()) <= 2


@pytest.mark.parametrize("name, decimals", [("temp", 0), ("temperature", 1), ("reading", 1)])
def test_mild_days_do_not_rule_out_frost(rng, name, decimals):
    model = densitas.fit({name: rng.normal(12, 3.5, 40).round(decimals)}, random_state=0)
    assert 0 < model.probability({name: (None, -0.1)}) < 0.05
    assert model.given({name: (None, -0.1)}).mean() < 0


def test_samples_stop_at_a_cap_that_few_rows_reach(rng):
    claims = np.minimum(rng.lognormal(7, 1, 3000), 12_000).round(2)
    assert densitas.fit({"paid": claims}, effort="quick", random_state=0).sample(20_000, 0)["paid"].max() == 12_000


def test_a_value_just_past_an_inferred_bound_still_informs_a_prediction(rng):
    x = rng.integers(0, 31, 1500)
    model = densitas.fit({"x": x, "y": rng.normal(3 * x, 2)}, effort="quick", random_state=0)
    assert model.schema["x"].upper == 30
    assert model.predict({"x": [33]}, "y") == model.predict({"x": [30]}, "y") == pytest.approx(90, abs=3)


@pytest.mark.parametrize(
    "value, rows, said", [(-999, 12, "may be a code"), (999, 3, "may be a code"), (-1, 9, "a code"), (5130, 1, "far")]
)
def test_a_suspect_value_is_named_with_the_option_that_mends_it(rng, value, rows, said):
    table = {"pulse": np.r_[[value] * rows, rng.normal(70, 9, 400).round()]}
    (note,) = infer_schema(table).notes
    assert said in note
    assert f"--missing {value} (Python: schema={{'pulse': {{'missing': ['{value}']}}}})" in note
    mended = infer_schema(table, {"pulse": {"missing": [str(value)]}})
    assert (mended.notes, np.isnan(mended.encode(table)).sum()) == ((), rows)


def test_ordinary_columns_get_no_such_note(rng):
    laws = [
        lambda: rng.lognormal(3, 1, 500).round(),
        lambda: rng.poisson(3, 500),
        lambda: rng.integers(0, 100, 500),
        lambda: rng.normal(3, 2, 500).round(),
        lambda: rng.standard_t(4, 500),
    ]
    assert len(infer_schema({f"x{j}": laws[j % 5]() for j in range(200)}).notes) <= 1


def test_samples_do_not_fill_the_stretch_up_to_a_code(rng):
    table = {"age_at_onset": np.r_[[999] * 4, rng.normal(50, 12, 600).round()]}
    drawn = densitas.fit(table, random_state=0).sample(10_000, 0)["age_at_onset"]
    assert drawn.is_between(125, 998).mean() < 0.001
