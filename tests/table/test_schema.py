import datetime as dt
import multiprocessing
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from polars.testing import assert_frame_equal
from support import ROOT, shared

import densitas
from densitas import DensitasError, Mixture, infer_schema
from densitas.io import forks


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_kinds_of_the_clinic_table():
    schema = infer_schema(ROOT / "examples/clinic.csv")
    assert {column.name: column.kind for column in schema} == {
        "visit": "date",
        "age": "count",
        "sex": "categorical",
        "cigarettes": "count",
        "blood_pressure": "count",
        "cholesterol": "rounded",
        "chest_pain": "ordinal",
        "disease": "categorical",
    }
    assert schema["chest_pain"].labels == ("none", "mild", "moderate", "strong")
    assert (schema["cholesterol"].resolution, schema["cigarettes"].point_masses) == (0.1, (0,))
    assert "identifier" in schema.set_aside["patient_id"]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.sampled_from([1, 2, 5, 25, 254]), st.integers(-9, 6), st.integers(-1000, 1000), st.integers(0, 99))
def test_any_decimal_grid_is_found(digits, exponent, offset, seed):
    units = digits * (offset + np.random.default_rng(seed).normal(0, 30, 200).round().astype(int))
    column = infer_schema(np.array([float(f"{unit}e{exponent}") for unit in units]))[0]
    assert column.resolution == pytest.approx(digits * 10.0**exponent, rel=1e-9)


def test_grids_survive_float32_and_a_change_of_units(rng):
    values = rng.normal(20, 3, 500).round(1)
    assert infer_schema(values.astype(np.float32))[0].resolution == 0.1
    assert infer_schema(values / 3)[0].resolution == pytest.approx(0.1 / 3)


@pytest.mark.parametrize("offset, scale", [(0, 1), (0, 1e-9), (0, 1e9), (1e9, 1e-3)])
def test_unrounded_numbers_are_continuous(rng, offset, scale):
    assert infer_schema(offset + scale * rng.normal(size=300))[0].kind == "continuous"


def test_identifiers_and_free_text_are_set_aside_and_nothing_else(rng):
    frame = pl.DataFrame(
        {
            "row": np.arange(200),
            "code": [f"K{i:05}" for i in range(200)],
            "remark": [f"seen on day {i} of the trial" for i in range(200)],
            "income": rng.choice(10**6, 200, replace=False),
            "year": np.arange(1800, 2000),
            "same": 1.5,
        }
    )
    schema = infer_schema(frame)
    assert schema.names == ["income", "year", "same"]
    assert "free text" in schema.set_aside["remark"]
    assert infer_schema(frame, {"code": "categorical"}).names[0] == "code"


def test_constant_duplicated_and_derived_columns_are_named_and_kept(rng):
    a, b = rng.normal(size=(2, 300))
    label = rng.choice(["x", "y", "z"], 300)
    frame = pl.DataFrame({"a": a, "b": b, "sum": a + b, "flat": 0.1, "label": label, "twin": np.char.upper(label)})
    schema = infer_schema(frame)
    assert schema.names == frame.columns
    notes = " ".join(schema.notes)
    assert "'flat' is constant" in notes
    assert "sum = a + b" in map(str, schema.rules)
    assert "'twin' duplicates 'label'" in notes


def test_overrides(rng):
    frame = pl.DataFrame(
        {"zip": rng.integers(100, 140, 400), "size": rng.choice(["S", "M"], 400), "x": rng.random(400)}
    )
    declared = {"zip": "categorical", "size": ["S", "M", "L"], "x": {"bounds": (-1, 2), "resolution": 0.01}}
    schema = infer_schema(frame, declared)
    assert (schema["zip"].kind, schema["size"].kind, schema["size"].labels) == (
        "categorical",
        "ordinal",
        ("S", "M", "L"),
    )
    assert (schema["x"].bounds, schema["x"].resolution) == ((-1, 2), 0.01)
    exact = infer_schema(frame, "continuous")["zip"]
    assert (exact.resolution, exact.bounds) == (0, (-np.inf, np.inf))


def test_declared_bounds_are_hard_and_inferred_ones_are_not(rng):
    values = rng.gamma(2, size=300)
    soft, hard = Mixture(2, random_state=0).fit(values), Mixture(2, schema={0: (0, None)}, random_state=0).fit(values)
    assert -30 < soft.score_samples([-1.0])[0] < np.log(0.001)
    assert hard.score_samples([-1.0])[0] == -np.inf
    assert soft.sample(20_000, 0).min() > 0
    assert soft.distribution_.probability({0: (None, 0)}) == 0


def test_surprises_take_a_thousandth_at_most(rng):
    frame = pl.DataFrame({f"c{j}": rng.choice(["a", "b"], 200) for j in range(30)} | {"x": rng.gamma(2, size=200)})
    assert sum(column.reserve for column in infer_schema(frame)) <= 0.001 + 1e-12


def test_common_new_labels_get_the_good_turing_share(rng):
    labels = np.r_[rng.choice(["a", "b"], 180), [f"rare{i}" for i in range(20)]]
    assert infer_schema(pl.DataFrame({"c": labels}))["c"].reserve == pytest.approx(20 / 201)


@pytest.mark.parametrize("rows", [50, 20_000])
def test_a_new_label_scores_below_every_seen_one(rng, rows):
    frame = pl.DataFrame({"c": np.r_[rng.choice(["a", "b"], rows), ["once"]]})
    scores = Mixture(random_state=0).fit(frame).score_samples({"c": ["a", "b", "once", "never"]})
    assert -np.inf < scores[-1] < scores[:-1].min()


def test_the_coding_of_labels_changes_nothing(rng):
    codes, x = rng.choice(3, 300), rng.normal(size=300)
    frames = [
        pl.DataFrame({"c": np.array(names)[codes], "x": x + codes})
        for names in ([100, 250, 900], [0, 1, 2], list("zyx"))
    ]
    scores = [Mixture(2, random_state=0).fit(frame).score_samples(frame) for frame in frames]
    assert_allclose(scores[1:], [scores[0]] * 2, atol=1e-8)


def test_every_container_gives_the_same_model(tmp_path):
    path = ROOT / "examples/clinic.csv"
    frame = pl.read_csv(path, try_parse_dates=True)
    frame.write_parquet(tmp_path / "clinic.parquet")
    tables = [frame, frame.lazy(), frame.to_arrow(), frame.to_pandas(), pd.read_csv(path), tmp_path / "clinic.parquet"]
    expected = Mixture(2, random_state=0).fit(path).score_samples(path)
    for table in [*tables, pd.read_csv(path).convert_dtypes()]:
        assert_allclose(Mixture(2, random_state=0).fit(table).score_samples(table), expected, atol=1e-9)


def test_frames_come_back_in_their_library():
    frame = pl.read_csv(ROOT / "examples/clinic.csv")
    for table in (frame, frame.to_pandas(), frame.to_arrow()):
        assert type(Mixture(1).fit(table).sample(3, 0)) is type(table)


def test_columns_match_by_name():
    frame = pl.read_csv(ROOT / "examples/clinic.csv")
    model = Mixture(2, random_state=0).fit(frame)
    shuffled = frame.select(reversed(frame.columns)).with_columns(extra=1)
    assert_array_equal(model.score_samples(shuffled), model.score_samples(frame))
    with pytest.raises(DensitasError, match="lack the column 'age'"):
        model.score_samples(frame.drop("age"))


@pytest.mark.parametrize("step, zone", [(dt.timedelta(hours=1), None), (dt.timedelta(seconds=1), "Europe/Paris")])
def test_times_keep_their_grid_and_zone(rng, step, zone):
    times = pl.Series("t", [dt.datetime(2024, 3, 1) + step * int(k) for k in rng.integers(0, 500, 300)])
    frame = times.dt.replace_time_zone(zone).to_frame()
    model = Mixture(2, random_state=0).fit(frame).distribution_
    assert_frame_equal(model.schema.decode(model.schema.encode(frame)), frame)
    assert (model.sample(500, 0)["t"].dt.epoch("us") % (step // dt.timedelta(microseconds=1)) == 0).all()


@pytest.mark.parametrize(
    "data, options, message",
    [
        ({"a": [1.0]}, {}, "only 1 row"),
        (np.empty((0, 2)), {}, "no rows"),
        ({"a": [1.0, 2, 3, 4], "b": [None] * 4}, {"schema": {"b": "count"}}, "'b' has no values"),
        ({"b": [None] * 4}, {}, "'b': empty"),
        ({"a": [1.0, 2, np.inf, 4]}, {}, "'a', row 3 holds inf"),
        ({"age": [1.0, 2, 3, 4]}, {"schema": {"agee": "count"}}, "Did you mean 'age'"),
        ({"age": [1.0, 2, 3, 4]}, {"target": "agee"}, "Did you mean 'age'"),
        ({"a": [1.0, 2, 3, 4]}, {"schema": {"a": "categorial"}}, "Did you mean 'categorical'"),
        ({"a": [1.0, 2, -3, 4]}, {"schema": {"a": (0, None)}}, "'a', row 3"),
        ({"a": ["x", "y", "z", "x"]}, {"schema": {"a": ["x", "y"]}}, "'a', row 3: 'z'"),
        ({"a": [1.0, 2, 3, 4]}, {"sample_weight": [1, -1, 1, 1]}, "row 2"),
        ({"a": [1.0, 2, 3, 4]}, {"sample_weight": [0, 0, 0, 0]}, "zero"),
        ({"a": [1.0, 2, 3, 4]}, {"candidates": ["mixtur"]}, "Did you mean 'mixture'"),
        ("absent.csv", {}, "absent.csv"),
    ],
)
def test_bad_input_is_named(data, options, message):
    with pytest.raises(DensitasError, match=message):
        densitas.fit(data, **options)


def test_the_heart_table_is_read_as_it_is():
    schema = infer_schema(shared("data/tables/heart.csv"))
    assert len(schema) == 14
    assert np.isnan(schema.encode(shared("data/tables/heart.csv"))).sum() == 6


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_a_forked_process_fits_numbers_and_does_not_hang_on_a_file(monkeypatch):
    monkeypatch.setattr(forks, "_PATIENCE", 0.5)
    path = ROOT / "examples/clinic.csv"
    numbers = densitas.read(path).frame.select("age", "cigarettes").to_pandas()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(densitas.infer_schema, [numbers]).get(60) == densitas.infer_schema(numbers)
        with pytest.raises(densitas.DensitasError, match="forked process"):
            pool.apply_async(densitas.infer_schema, [path]).get(60)
