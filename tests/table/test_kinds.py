"""Dates, durations, times of day, codes, amounts and tick boxes. All data are simulated."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest

import densitas
from densitas import DensitasError, infer_schema


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def written(tmp_path, **columns):
    pl.DataFrame(columns).write_csv(path := tmp_path / "table.csv", quote_style="non_numeric")
    return path


def independent(table, **options):
    return densitas.Independent(**options).fit(table).distribution_


@pytest.mark.parametrize(
    "name, cells, kind, seconds",
    [
        ("t", ["09:30", "17:05", "00:00"], "time", [34_200, 61_500, 0]),
        ("t", ["9:30 PM", "12:05 AM", "12:00 PM"], "time", [77_400, 300, 43_200]),
        ("t", ["09:30:15", "23:59:59", "01:00:00"], "time", [34_215, 86_399, 3600]),
        ("t", ["0:45:12", "1:02:03", "0:00:09"], "duration", [2712, 3723, 9]),
        ("t", ["26:15", "3:05", "-1:30"], "duration", [94_500, 11_100, -5400]),
        ("t", ["1:23.45", "0:59.10", "2:00.00"], "duration", [83.45, 59.1, 120]),
        ("t", ["0 days 01:00:00", "2 days 00:00:30", "-1 days 23:00:00"], "duration", [3600, 172_830, -3600]),
        ("call_duration", ["01:10:00", "00:02:30", "02:00:01"], "duration", [4200, 150, 7201]),
    ],
)
def test_clock_text_is_read_and_written_back(tmp_path, name, cells, kind, seconds):
    path = written(tmp_path, **{name: cells, "x": [0.5, 1.25, 7.0]})
    schema = infer_schema(path)
    column, codes = schema[name], schema.encode(path)[:, 0]
    assert schema.summary()[0]["kind"] == kind
    assert codes == pytest.approx(seconds)
    assert column.codec.written(column.decode(codes), column, column.pattern).to_list() == cells


@pytest.mark.parametrize(
    "form", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y %I:%M %p", "%d %b %Y", "%Y-%m-%dT%H:%M:%S+05:30", "%Y-%m-%dT%H:%MZ"]
)
def test_dates_in_text_are_filled_as_the_column_writes_them(form):
    cells = pd.Series(pd.date_range("2024-01-01", periods=61, freq="25h")).dt.strftime(form)
    table = cells.mask(cells.index == 0).to_frame("t")
    model = independent(table)
    for value in (model.impute(table)["t"][0], *model.sample(5, 0)["t"]):
        moment = dt.datetime.strptime(value, form)
        assert (moment.strftime(form), moment.year in (2023, 2024)) == (value, True)


def test_a_few_recurring_ratios_stay_labels(tmp_path):
    assert infer_schema(written(tmp_path, titre=["1:10", "1:20", "1:40"] * 20))["titre"].kind == "categorical"


def test_a_stray_among_times_is_named(tmp_path):
    with pytest.raises(DensitasError, match="'t', row 41: 'noon' is not a time of day"):
        infer_schema(written(tmp_path, t=[f"10:{minute:02}" for minute in range(40)] + ["noon"]))


def test_durations_answer_as_durations(rng):
    waits = pd.Series(pd.to_timedelta(rng.integers(600, 7200, 400), unit="s"))
    table = waits.mask(waits.index == 0).to_frame("wait")
    model, close = independent(table), dt.timedelta(minutes=8)
    for answer in (model.impute(table)["wait"][0], model.quantile(0.5), model.mean()):
        assert abs(answer - waits.median()) < close
    hour = [dt.timedelta(hours=1), np.timedelta64(1, "h"), pd.Timedelta("1h"), "1:00:00", 3600]
    assert [model.probability({"wait": (None, x)}) for x in hour] == pytest.approx(
        [(waits <= hour[0]).mean()] * 5, abs=0.03
    )


def test_times_of_day_stay_within_the_day(rng):
    minutes = rng.normal(0, 100, 500).astype(int) % 1440
    model = independent(pl.DataFrame({"t": [dt.time(*divmod(minute, 60)) for minute in minutes]}))
    assert model.probability({"t": ("00:00", dt.time(23, 59))}) == pytest.approx(1)
    assert model.sample(3000, 0)["t"].dt.second().max() == 0


def test_numbers_can_be_declared_durations():
    model = independent({"t": np.arange(60, 6000, 60)}, schema={"t": "duration"})
    assert "steps of 0:01:00" in repr(model.schema)


def test_eight_digits_are_a_date_only_under_such_a_name(rng):
    digits = pd.date_range("2021-01-01", periods=400).strftime("%Y%m%d").astype(int).to_numpy()
    schema = infer_schema({"birthDate": digits, "turnover": digits, "update_date": digits + 50})
    assert [column.kind == "date" for column in schema] == [True, False, False]
    model = independent({"n": digits}, schema={"n": "date"})
    assert model.probability({"n": (None, 20210719)}) == model.probability({"n": (None, "2021-07-19")})


@pytest.mark.parametrize("zone", ["Asia/Kolkata", "+05:30", "-03:00", "dateutil/Europe/Paris"])
def test_a_time_without_a_zone_is_on_the_columns_own_clock(zone):
    table = pd.Series(pd.date_range("2024-01-01", periods=48, freq="h", tz=zone).repeat(3)).to_frame("t")
    model = independent(table)
    midnight = table["t"][72]
    starts = "2024-01-02", "2024-01-02 00:00:00", dt.date(2024, 1, 2), midnight, midnight.tz_convert("UTC")
    assert [model.probability({"t": (start, None)}) for start in starts] == pytest.approx([0.5] * 5, abs=0.02)
    assert model.sample(1, 0)["t"][0].utcoffset() == model.predict(table, "t")[0].utcoffset() == midnight.utcoffset()


def test_a_time_that_the_clocks_skip_is_an_hour_later():
    column = infer_schema(pd.DataFrame({"t": pd.date_range("2024-03-30", periods=99, freq="30min", tz="CET")}))["t"]
    assert column.code_of("2024-03-31 02:30:00") == column.code_of("2024-03-31 03:30:00")


def test_long_recurring_numbers_are_labels_and_amounts_are_not(rng):
    which = rng.integers(20, size=600)
    table = {
        "ledger": rng.integers(10**7, 10**8, 20)[which],
        "account": rng.integers(4000, 9000, 20)[which],
        "store_id": which + 1,
        "population": rng.integers(10**6, 10**7, 20)[which],
        "account_balance": rng.integers(4000, 9000, 20)[which],
        "page_number": which + 1,
        "turnover": rng.integers(10**7, 10**8, 600),
    }
    assert [column.kind == "categorical" for column in infer_schema(table)] == [True] * 3 + [False] * 4


def test_amounts_in_thousands_and_millions(tmp_path):
    path = written(tmp_path, takings=["$56.7M", "$830K", "$1.2B", "$950", "($3k)"])
    assert infer_schema(path).encode(path)[:, 0].tolist() == [56.7e6, 830e3, 1.2e9, 950, -3000]


@pytest.mark.parametrize("tick, blank", [("Bus", None), ("Bus", ""), (1.0, np.nan), (True, None)])
def test_a_tick_box_is_yes_or_no(rng, tick, blank):
    ticked = rng.random(400) < 0.3
    table = pd.DataFrame({"bus": [tick if x else blank for x in ticked], "km": rng.normal(9 - 5 * ticked)})
    model = densitas.Mixture(2, random_state=0).fit(table).distribution_
    for wanted, share in ((tick, ticked.mean()), (True, ticked.mean()), ("no", 1 - ticked.mean())):
        assert model.probability({"bus": wanted}) == pytest.approx(share, abs=0.01)
    assert model.impute(table).equals(table)
    assert model.predict({"bus": [tick, blank]}, "km") == pytest.approx([4, 9], abs=0.3)
    drawn = model.sample(2000, 0)["bus"]
    assert (drawn == tick).mean() == pytest.approx(0.3, abs=0.05)
    assert ((drawn == tick) | (drawn == "" if blank == "" else drawn.isna())).all()


def test_a_constant_with_a_few_missing_values_is_no_tick_box():
    table = pl.DataFrame({"country": ["UK"] * 97 + [None] * 3, "x": np.arange(100) ** 0.5})
    assert independent(table).impute(table)["country"].to_list() == ["UK"] * 100
    weights = np.arange(100) % 2
    assert not densitas.Independent().fit(table, sample_weight=weights).distribution_.schema["country"].is_tick_box
