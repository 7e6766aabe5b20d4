"""Whatever type a column has, samples and imputations have it too. All data are simulated."""

import datetime as dt
import multiprocessing
import re
import sys
import zipfile
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import run_cli

import densitas
from densitas import infer_schema
from densitas.table.layout import as_frame

ROWS = 120
RNG = np.random.default_rng(0)
WHOLE = RNG.integers(10, 110, ROWS)
WORDS = RNG.choice(["bronze", "silver", "gold"], ROWS)
METALS = ["bronze", "silver", "gold"]
MOMENTS = pd.Series(pd.Timestamp("2024-03-01") + pd.to_timedelta(WHOLE * 5, unit="h"))
WAITS = pd.Series(pd.to_timedelta(WHOLE * 60, unit="s"))
PANDAS = {
    "float32": pd.Series(WHOLE / 10, dtype="float32"),
    "Float32": pd.Series(WHOLE / 10, dtype="Float32"),
    "Int8": pd.Series(WHOLE, dtype="Int8"),
    "UInt16": pd.Series(WHOLE, dtype="UInt16"),
    "boolean": pd.Series(WHOLE > 50, dtype="boolean"),
    "object truths": pd.Series(WHOLE > 50, dtype=object),
    "str": pd.Series(WORDS),
    "string": pd.Series(WORDS, dtype="string"),
    "object": pd.Series(WORDS, dtype=object),
    "category": pd.Series(pd.Categorical(WORDS, [*METALS, "tin"])),
    "ordered": pd.Series(pd.Categorical(WORDS, METALS, ordered=True)),
    "ordered numbers": pd.Series(pd.Categorical(WHOLE % 5, [4, 3, 2, 1, 0], ordered=True)),
    "coded": pd.Series(pd.Categorical(WHOLE % 20 * 7)),
    "bands": pd.Series(pd.cut(WHOLE, [0, 40, 80, 120])),
    "datetime": MOMENTS.astype("datetime64[s]"),
    "zoned": MOMENTS.dt.tz_localize("Europe/Paris").astype("datetime64[ns, Europe/Paris]"),
    "offset": MOMENTS.dt.tz_localize("+05:30"),
    "dates": MOMENTS.dt.date,
    "months": (MOMENTS + pd.to_timedelta(WHOLE * 9, unit="D")).dt.to_period("M"),
    "timedelta": WAITS.astype("timedelta64[ns]"),
    "times": (pd.Timestamp("2024-01-01 09:00") + WAITS).dt.time,
    "decimals": pd.Series([Decimal(int(x)).scaleb(-2) for x in WHOLE]),
    "sparse": pd.Series(WHOLE / 4, dtype="Sparse[float]"),
    "text dates": MOMENTS.dt.strftime("%d/%m/%Y"),
    "text times": (pd.Timestamp("2024-01-01 09:00") + WAITS).dt.strftime("%H:%M"),
}
ARROW = {
    "int16": pa.array(WHOLE, pa.int16()),
    "float32": pa.array(WHOLE / 8, pa.float32()),
    "string": pa.array(WORDS, pa.string()),
    "ordered": pa.array(PANDAS["ordered"]),
    "dictionary": pa.array(WORDS).dictionary_encode(),
    "date32": pa.array(MOMENTS.dt.date),
    "offset": pa.array(MOMENTS).cast(pa.timestamp("s", "+05:30")),
    "duration": pa.array(WHOLE * 60, pa.duration("s")),
    "time32": pa.array((WHOLE * 600).astype("int32"), pa.time32("s")),
    "decimal": pa.array(PANDAS["decimals"], pa.decimal128(6, 2)),
}
POLARS = {
    "UInt8": pl.Series(WHOLE, dtype=pl.UInt8),
    "Int128": pl.Series(WHOLE).cast(pl.Int128),
    "Float32": pl.Series(WHOLE / 10, dtype=pl.Float32),
    "Boolean": pl.Series(WHOLE > 50),
    "Categorical": pl.Series(WORDS, dtype=pl.Categorical),
    "Enum": pl.Series(WORDS, dtype=pl.Enum(METALS)),
    "Decimal": pl.Series(WHOLE / 100).cast(pl.Decimal(6, 2)),
    "Date": pl.Series(MOMENTS).dt.date(),
    "Datetime": pl.Series(MOMENTS).dt.replace_time_zone("Asia/Tokyo").dt.cast_time_unit("ms"),
    "Duration": pl.Series(WAITS).dt.cast_time_unit("ns"),
    "Time": pl.Series(WHOLE * 600 * 10**9).cast(pl.Time),
}
IS_MISSING = np.arange(ROWS) % 10 == 3


def fit(table, **options):
    return densitas.fit(table, candidates=["independent"], effort="quick", random_state=0, **options)


def reloaded(model, tmp_path):
    model.save(tmp_path / "model.densitas")
    return densitas.load(tmp_path / "model.densitas")


def with_holes(cells):
    return pa.array(cells).take(pa.array(np.arange(ROWS), mask=IS_MISSING))


def check_filled(model, table, filled):
    """Observed cells are as they were, and the others hold the column's typical value."""
    before, after = model.schema.encode(table)[:, 0], model.schema.encode(filled)[:, 0]
    assert np.array_equal(before[~IS_MISSING], after[~IS_MISSING])
    typical = model.predict_coded(table, "c", lambda given, _: given.typical())
    assert after[IS_MISSING] == pytest.approx(typical[IS_MISSING])


@pytest.mark.parametrize("name", [*PANDAS, *(f"arrow {name}" for name in ARROW)])
def test_pandas_types_come_back(name, tmp_path):
    if name in PANDAS:
        cells = PANDAS[name].mask(IS_MISSING)
    else:
        cells = pd.Series(pd.arrays.ArrowExtensionArray(with_holes(ARROW[name.removeprefix("arrow ")])))
    table = pd.DataFrame({"c": cells, "x": np.linspace(0, 1, ROWS) ** 2}).set_axis(np.arange(ROWS) // 2)
    model = reloaded(fit(table), tmp_path)
    filled, rows = model.impute(table), model.sample(200, 0)
    assert filled["c"].dtype == rows["c"].dtype == cells.dtype
    assert filled.index.equals(table.index)
    assert type(rows["c"][0]) is type(filled["c"].iloc[3]) is type(cells[0])
    assert np.isfinite(model.logpdf(rows)).all()
    check_filled(model, table, filled)


@pytest.mark.parametrize("name", ARROW)
def test_arrow_types_come_back(name, tmp_path):
    table = pa.table({"c": with_holes(ARROW[name]), "x": np.linspace(0, 1, ROWS) ** 2})
    model = reloaded(fit(table), tmp_path)
    assert model.impute(table).schema == model.sample(50, 0).schema == table.schema
    check_filled(model, table, model.impute(table))


@pytest.mark.parametrize("name", POLARS)
def test_polars_types_come_back(name, tmp_path):
    cells = POLARS[name].clone().scatter(np.flatnonzero(IS_MISSING), None)
    table = pl.DataFrame({"c": cells, "x": np.linspace(0, 1, ROWS) ** 2})
    model = reloaded(fit(table), tmp_path)
    assert model.impute(table).schema == model.sample(500, 0).schema == model.sample(0).schema == table.schema
    check_filled(model, table, model.impute(table))


@pytest.mark.parametrize("name", POLARS)
def test_a_value_of_any_type_can_be_named_as_missing(name, tmp_path):
    cells = POLARS[name]
    value = cells[0].replace(tzinfo=None) if name == "Datetime" else cells[0]
    word, expected = f"{value:.6g}" if name == "Float32" else str(value), (cells == cells[0]).to_numpy()
    table = pl.DataFrame({"c": cells, "x": np.linspace(0, 1, ROWS) ** 2})
    table.write_parquet(path := tmp_path / "table.parquet")
    declared = {"kind": "categorical"} if name in ("Boolean", "Categorical") else {}
    on_reading = infer_schema(densitas.read(path, missing=[word]), {"c": declared})
    for schema in (on_reading, infer_schema(table, {"c": declared | {"missing": [word]}})):
        assert np.array_equal(np.isnan(schema.encode(table)[:, 0]), expected)


def test_the_order_of_categories_survives_every_container(tmp_path):
    frame = PANDAS["ordered"].to_frame("c")
    frame.to_parquet(path := tmp_path / "table.parquet")
    for table in (frame, pa.Table.from_pandas(frame), path, pd.read_parquet(path, dtype_backend="pyarrow")):
        column = infer_schema(table)["c"]
        assert (column.kind, column.labels) == ("ordinal", tuple(METALS))


def test_categories_of_numbers_are_labels():
    schema = infer_schema(pd.DataFrame({name: PANDAS[name] for name in ("ordered numbers", "coded")}))
    assert (schema[0].kind, schema[0].labels, schema[1].kind) == ("ordinal", (4, 3, 2, 1, 0), "categorical")


def orders(rows=200):
    rng = np.random.default_rng(1)
    return pd.DataFrame(
        {
            "order_id": (rng.permutation(5000)[:rows] + 1000).astype("int32"),
            "remark": [f"left at door {i} on request" for i in range(rows)],
            "amount": rng.gamma(3, 9, rows).round(2),
            "ref": [f"AB{i:05}" for i in rng.permutation(rows)],
            "unused": np.nan,
            "shop": rng.integers(25, size=rows),
            "ship_date": pd.Series(pd.date_range("2023-01-01", periods=rows)).dt.strftime("%Y%m%d").astype(int),
            "w": rng.integers(1, 4, rows),
            7: rng.random(rows) < 0.3,
        }
    )


def test_a_sample_stands_in_for_its_table(tmp_path):
    table = orders()
    model = reloaded(fit(table, groups="shop", sample_weight="w"), tmp_path)
    for rows in (model.sample(300, 0), model.given({"amount": (30, None)}).sample(300, 0)):
        assert rows.dtypes.equals(table.dtypes)
        for key in ("order_id", "ref", "shop"):
            assert rows[key].is_unique
            assert not rows[key].isin(table[key]).any()
        assert rows["ref"].str.fullmatch(r"AB\d{5}").all()
        assert rows[["remark", "unused"]].isna().all(axis=None)
        assert (rows["w"] == 1).all()
        assert pd.to_datetime(rows["ship_date"].astype(str), format="%Y%m%d").dt.year.between(2021, 2025).all()
    assert list(model.marginal(["ship_date", "amount"]).sample(2)) == ["ship_date", "amount"]
    assert b"door" not in zipfile.ZipFile(tmp_path / "model.densitas").read("model.json")


def test_the_command_writes_a_sample_as_the_file_was_written(tmp_path):
    table = orders().assign(
        seen=pd.date_range("2024-01-13 08:00", periods=200, freq="97min").strftime("%d.%m.%Y %H:%M"),
        start=[f"{8 + i % 9:02}:{i * 7 % 60:02}" for i in range(200)],
        took=[str(dt.timedelta(seconds=40 * i + i % 7)) for i in range(200)],
        gift=["Gift" if i % 3 else "" for i in range(200)],
    )
    table.to_csv(tmp_path / "orders.csv", index=False)
    fit(tmp_path / "orders.csv").save(tmp_path / "orders.densitas")
    header, *lines = run_cli("sample", "orders.densitas", "-n", 50, cwd=tmp_path).stdout.splitlines()
    assert header == ",".join(map(str, table))
    form = r"\d+,,[\d.]+,AB\d{5},,\d+,\d{8},\d,\w+,\d\d\.\d\d\.\d{4} \d\d:\d\d,\d\d:\d\d,\d:\d\d:\d\d,(Gift)?"
    assert [line for line in lines if not re.fullmatch(form, line)] == []


def test_keys_go_on_from_batch_to_batch():
    model = fit(orders())
    first, second = (as_frame(model.schema, model.sample_coded(5, 0), start)["ref"] for start in (0, 5))
    assert pl.concat([first, second]).n_unique() == 10


def test_an_array_keeps_its_empty_column():
    array = np.column_stack([WHOLE / 7, np.full(ROWS, np.nan), WHOLE % 9 * 1.5])
    estimator = densitas.Independent().fit(array)
    assert "empty" in estimator.distribution_.schema.set_aside["x1"]
    assert np.isnan(estimator.sample(4, 0).astype(float)).all(0).tolist() == [False, True, False]
    assert estimator.distribution_.impute(array).shape == array.shape


@pytest.mark.parametrize("name", ["datetime", "str", "timedelta"])
def test_a_column_with_no_values_is_filled_in_the_models_type(name):
    model = fit(pd.DataFrame({"c": PANDAS[name], "x": WHOLE}))
    asked = {"c": [np.nan] * 2, "x": [20, 30]}
    for table in (pd.DataFrame(asked), pl.DataFrame(asked)):
        assert np.isfinite(model.marginal("c").logpdf(model.impute(table))).all()


def use(model, table):
    return model.impute(table).shape, model.sample(3).shape


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_can_sample_and_impute_typed_columns():
    table = orders(ROWS).assign(
        **{name: cells.mask(IS_MISSING) for name, cells in PANDAS.items() if "text" not in name}
    )
    table["box"] = np.where(IS_MISSING, "x", None)
    model = fit(table)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(use, [model, table]).get(60) == use(model, table)


def test_text_output_keeps_a_fixed_offset():
    model = fit(PANDAS["offset"].to_frame("t"))
    assert as_frame(model.schema, model.sample_coded(20, 0), as_text=True)["t"].str.ends_with(":00:00+05:30").all()
