"""Dates keep their calendar, and the law that sees to it is exact. All data are simulated."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import densitas
from densitas.core.calendar import OnCalendar


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def fitted(times, estimator=None, **options):
    x = np.random.default_rng(1).normal((times - times.min()) / (times.max() - times.min()), 0.2)
    estimator = estimator or densitas.Mixture(2, random_state=0, **options)
    return estimator.fit(pd.DataFrame({"t": times, "x": x})).distribution_


def office_hours(rng, rows, zone=None, step=30):
    days = pd.DatetimeIndex(rng.choice(pd.bdate_range("2023-01-02", periods=260), rows))
    return (days + pd.to_timedelta(rng.integers(570 // step, 1020 // step, rows) * step, unit="m")).tz_localize(zone)


@pytest.mark.parametrize("zone", [None, "America/New_York", "+05:45", "Australia/Sydney"])
@pytest.mark.parametrize("estimator", [densitas.Mixture(2), densitas.LatentTree(), densitas.KernelDensity()], ids=repr)
def test_samples_keep_office_hours_on_the_local_clock(rng, zone, estimator):
    drawn = fitted(office_hours(rng, 800, zone), estimator).sample(4000, 0)["t"].dt
    is_open = (drawn.day_of_week < 5) & (60 * drawn.hour + drawn.minute).between(570, 990)
    assert is_open.mean() > 0.995


@pytest.mark.parametrize("step", ["MS", "ME", "QS", "YS", "SMS", "B"])
@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
def test_samples_keep_to_the_days_of_a_schedule(rng, step, zone):
    schedule = pd.date_range("1950-01-01", "2100-01-01", freq=step, tz=zone)
    drawn = fitted(schedule[rng.integers(24, size=400) + len(schedule) // 3]).sample(4000, 0)["t"]
    assert drawn.isin(schedule).mean() > 0.99


def test_a_short_monthly_series_keeps_its_day():
    assert (fitted(pd.date_range("2020-01-01", periods=30, freq="MS")).sample(2000, 0)["t"].dt.day == 1).mean() > 0.99


def test_busy_and_quiet_weekdays_keep_their_shares(rng):
    shares = np.array([3, 2, 2, 2, 4, 1, 0.5]) / 14.5
    days = 7 * rng.integers(150, size=3000) + rng.choice(7, 3000, p=shares)
    drawn = fitted(pd.Timestamp("2021-01-04") + pd.to_timedelta(days, unit="D")).sample(20_000, 0)["t"]
    assert_allclose(np.bincount(drawn.dt.day_of_week) / 20_000, shares, atol=0.02)


def test_dates_without_a_calendar_get_none(rng):
    def has_one(rows, unit):
        offsets = pd.to_timedelta(rng.gamma(3, 300, rows), unit="D").round(unit)
        return isinstance(fitted(pd.Timestamp("2020-01-01") + offsets, densitas.Independent()).law, OnCalendar)

    assert sum(has_one(rows, unit) for rows in (30, 300, 3000) for unit in ("D", "h", "s") for _ in range(8)) <= 1


def test_a_clump_of_rows_is_one_piece_of_evidence(rng):
    times = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(24 * 900, size=60).repeat(40), unit="h")
    assert not isinstance(fitted(times, densitas.Independent(schema={"t": {"point_masses": []}})).law, OnCalendar)


@pytest.fixture(params=["open", "bounded", "with a point mass"])
def model(request, rng):
    times = office_hours(rng, 600, "Europe/Paris", step=60)
    if request.param == "with a point mass":
        times = times.where(np.arange(600) > 150, pd.Timestamp("2023-03-01 10:00", tz="Europe/Paris"))
    bounds = ("2023-01-01", "2024-01-02") if request.param == "bounded" else (None, None)
    return fitted(times, schema={"t": bounds})


def test_cells_add_up_to_intervals_and_to_one(model):
    alone = model.marginal("t")
    hours = pd.date_range("2021-01-01", "2026-01-01", freq="h", tz="Europe/Paris")
    cells = pd.Series(np.exp(alone.logpdf({"t": pd.Series(hours.tz_localize(None))})) / 24, hours)
    cells["2023-03-01 10:00"] *= 24 if model.schema["t"].point_masses else 1  # a point mass scores its probability
    assert cells.sum() == pytest.approx(1, abs=2e-3)
    for ends in (("2023-02-20 11:00", "2023-04-04 14:00"), ("2023-06-10 00:00", "2023-06-11 23:00")):
        assert cells[ends[0] : ends[1]].sum() == pytest.approx(model.probability({"t": ends}), rel=2e-3)


def test_samples_and_conditions_follow_the_law(model):
    ends = "2023-03-24 12:00", "2023-05-02 10:00"
    low, high = (pd.Timestamp(end, tz="Europe/Paris") for end in ends)
    rows = model.sample(30_000, 0)
    inside = rows[rows["t"].between(low, high)]
    assert (rows["t"].dt.hour.between(9, 16) & (rows["t"].dt.day_of_week < 5)).mean() > 0.995
    assert len(inside) / len(rows) == pytest.approx(model.probability({"t": ends}), abs=0.008)
    given = model.given({"t": ends})
    assert given.sample(2000, 0)["t"].between(low, high).all()
    assert given.marginal("x").mean() == pytest.approx(inside["x"].mean(), abs=0.02)
    assert all(moment.weekday() < 5 and 9 <= moment.hour < 17 for moment in model.predict(rows[:50], "t"))


def test_a_closed_hour_is_rare_and_never_impossible(rng, tmp_path):
    times = office_hours(rng, 1500, step=1) + pd.to_timedelta(rng.integers(60, size=1500), unit="s")
    table = pd.DataFrame({"t": times, "x": rng.normal(size=1500)})
    model = densitas.fit(table, effort="quick", random_state=0)
    moments = ["2023-06-13 11:00:07", "2023-06-13 03:00:07", "2023-06-11 03:00:07", "2999-06-09 03:00:07"]
    scores = model.logpdf(asked := {"t": moments, "x": [0.0] * 4})
    assert np.isfinite(scores).all()
    assert (np.diff(scores) < -4).all()
    assert (model.explain(asked)["t"] > 6).to_list() == [False, True, True, True]
    model.save(tmp_path / "model.densitas")
    assert_allclose(densitas.load(tmp_path / "model.densitas").logpdf(asked), scores)
    model.report(tmp_path / "report.html")


def test_unrounded_instants_have_a_density(rng):
    times = office_hours(rng, 600, step=1) + pd.to_timedelta(rng.integers(6 * 10**7, size=600), unit="us")
    model = fitted(times).marginal("t")
    minutes = pd.date_range("2023-06-12 00:00:30", periods=3 * 1440, freq="min")
    total = np.exp(model.logpdf(pd.DataFrame({"t": minutes}))).sum() / 1440
    assert total == pytest.approx(model.probability({"t": ("2023-06-12", "2023-06-15")}), rel=1e-3)


def test_later_batches_keep_the_first_ones_calendar(rng):
    estimator = densitas.Mixture(2, random_state=0)
    for _ in range(3):
        estimator.partial_fit(pd.DataFrame({"t": office_hours(rng, 300)}))
    assert (estimator.sample(2000, 0)["t"].dt.day_of_week < 5).mean() > 0.995
