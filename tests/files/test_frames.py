"""Frames of other libraries, and folders of parts. All data are simulated."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import densitas
from densitas import DensitasError, Independent, infer_schema

pd, pa = pytest.importorskip("pandas"), pytest.importorskip("pyarrow")
RNG = np.random.default_rng(0)
HEIGHT = RNG.normal(170, 10, 60)
PEOPLE = pd.DataFrame({"height": HEIGHT, "weight": HEIGHT - 100 + RNG.normal(size=60), "age": RNG.normal(40, 5, 60)})


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: pytest.importorskip("dask.dataframe").from_pandas(frame, 2),
        lambda frame: pl.from_pandas(frame).lazy(),
        lambda frame: pa.Table.from_pandas(frame).to_batches()[0],
        lambda frame: pa.Table.from_pandas(frame).to_reader(),
    ],
    ids=["dask", "lazy", "batch", "stream"],
)
def test_lazy_frames_and_streams_are_matched_by_name(convert):
    fitted, rows = densitas.Mixture(1).fit(PEOPLE), PEOPLE[["age", "weight", "height"]]
    model = fitted.distribution_
    assert_array_equal(model.predict(convert(rows), "weight"), model.predict(rows, "weight"))
    assert fitted.score(convert(rows)) == pytest.approx(fitted.score(rows))
    assert infer_schema(convert(rows)).names == list(rows)
    assert (
        densitas.evaluate(Independent(), convert(rows), cv=2).mean == densitas.evaluate(Independent(), rows, cv=2).mean
    )


def test_arrow_tables_that_polars_would_refuse():
    with pytest.raises(DensitasError, match="named 'a'"):
        infer_schema(pa.table([[1, 2], [3, 4]], names=["a", "a"]))
    spans = pa.array([(0, 1, 0), (0, 0, 10**9), None], pa.month_day_nano_interval())
    assert infer_schema(table := pa.table({"wait": spans})).encode(table)[:2, 0].tolist() == [86_400, 1]


@pytest.mark.parametrize("dtype", [object, "string", "category", "str"])
def test_pandas_missing_values_stay_missing_outside_a_frame(dtype):
    frame = pd.DataFrame({"c": pd.Series(["u", "v", pd.NA] * 9).astype(dtype), "n": pd.array([1, 2, None] * 9)})
    frame["t"] = pd.to_datetime(["2024-01-01", "2024-01-05", None] * 9)
    for table in (frame.to_dict("records"), dict(frame.items()), frame.to_dict("list"), frame.to_numpy()):
        schema = infer_schema(table)
        assert schema[0].labels == ("u", "v")
        assert np.isnan(schema.encode(table)).tolist() == frame.isna().to_numpy().tolist()


def test_a_refit_on_an_array_forgets_the_names():
    assert not hasattr(Independent().fit(PEOPLE).fit(PEOPLE.to_numpy()), "feature_names_in_")


def test_the_index_of_pandas_is_no_column(tmp_path):
    pd.concat([PEOPLE, PEOPLE + 1]).to_parquet(tmp_path / "0.parquet")
    PEOPLE.to_parquet(tmp_path / "1.parquet")
    assert Independent().fit(tmp_path).distribution_.columns == list(PEOPLE)
    PEOPLE.set_index("age").to_parquet(tmp_path / "named.parquet")
    assert "age" in infer_schema(tmp_path / "named.parquet").names


DAYS = pl.datetime_range(dt.datetime(2024, 1, 1), dt.datetime(2024, 1, 30), eager=True)


def in_parts(folder, *parts):
    for number, part in enumerate(parts):
        pl.DataFrame({"*": part, "x": HEIGHT[: len(part)]}).write_parquet(folder / f"{number}.parquet")
    return Independent().fit(folder).distribution_


@pytest.mark.parametrize(
    "parts, kind",
    [
        ([pl.Series([None] * 30, dtype=pl.Float64), DAYS], "date"),
        ([DAYS, pl.Series([np.nan] * 30)], "date"),
        ([DAYS.dt.replace_time_zone(zone) for zone in ("Europe/Paris", "UTC")], "date"),
        ([pl.Series(["b", "a"] * 9, dtype=pl.Enum(levels)) for levels in (["b", "a"], ["c", "b", "a"])], "ordinal"),
        ([pl.Series(["b", "a"] * 9, dtype=pl.Enum(levels)) for levels in (["b", "a"], ["a", "b"])], "categorical"),
    ],
)
def test_parts_may_differ_in_type_if_not_in_meaning(tmp_path, parts, kind):
    model = in_parts(tmp_path, *parts)
    assert model.schema["*"].kind == kind
    assert len(model.logpdf(tmp_path)) == sum(map(len, parts))


def test_parts_that_differ_in_meaning_are_refused(tmp_path):
    with pytest.raises(DensitasError, match=r"Column '\*' holds Datetime.* and Float64"):
        in_parts(tmp_path, DAYS, pl.Series(HEIGHT))


def test_a_folder_is_read_through_links_and_json_lines(tmp_path, monkeypatch):
    for name in ("data", "elsewhere"):
        (tmp_path / name).mkdir()
    PEOPLE[:20].to_csv(tmp_path / "data/0.csv", index=False)
    PEOPLE[20:40].to_json(tmp_path / "data/1.jsonl", orient="records", lines=True)
    PEOPLE[40:].to_parquet(tmp_path / "elsewhere/2.parquet")
    (tmp_path / "data/linked").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "data/loop").symlink_to(tmp_path / "data")
    monkeypatch.setenv("HOME", str(tmp_path))
    model = Independent().fit("~/data").distribution_
    np.testing.assert_allclose(model.logpdf("~/data"), model.logpdf(PEOPLE), rtol=1e-6)


@pytest.mark.parametrize("values", [37, 5])
@pytest.mark.parametrize("unit", [1, 10**19])
def test_integers_of_128_bits(unit, values):
    frame = pl.DataFrame(
        {"a": pl.Series([None, *(i * i % values * unit for i in range(40))], dtype=pl.Int128), "b": 1.5}
    )
    filled = Independent().fit(frame).distribution_.impute(frame)["a"]
    assert (filled.dtype, filled[1:].to_list()) == (pl.Int128, frame["a"][1:].to_list())
    assert 0 < filled[0] < values * unit


@pytest.mark.parametrize(
    "frame",
    [
        PEOPLE.set_axis([2, 0, 1], axis=1),
        PEOPLE.set_axis(pd.MultiIndex.from_tuples([("body", "cm"), ("body", "kg"), ("age", "")]), axis=1),
        PEOPLE.astype(pd.SparseDtype(float)),
        pl.DataFrame({"": HEIGHT, "^x$": HEIGHT**2}),
    ],
    ids=["numbers", "levels", "sparse", "odd"],
)
def test_names_come_back_as_they_were(frame):
    model = Independent().fit(frame).distribution_
    for result in (model.sample(2), model.impute(frame), model.explain(frame)):
        assert list(result.columns) == list(frame.columns)
