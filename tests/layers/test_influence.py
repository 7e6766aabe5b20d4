"""No row decides a score, a choice or a tail, and none is kept in a model. All tables are simulated."""

import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import densitas
from densitas.models.calibration.features import features_of
from densitas.models.calibration.law import Calibration
from densitas.models.calibration.margins import fenced, raked
from densitas.models.explained.factor import Completions
from densitas.table.training import Sample

FILL_VALUE = 9.97e36  # NetCDF's


def measurements(rows, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(50, 10, rows).round(1)
    return pd.DataFrame({"x": x, "y": (2 * x + rng.normal(0, 5, rows)).round(1), "z": rng.gamma(2, 3, rows)})


@pytest.mark.parametrize("columns", [["x"], ["z"], ["x", "y", "z"], ["z", "y", "x"]], ids="".join)
@pytest.mark.parametrize("wild", [-1e9, 1e7, FILL_VALUE])
def test_one_wild_value_hardly_moves_the_evaluation_or_the_fit(columns, wild):
    table, fresh = measurements(300, 0)[columns], measurements(2000, 1)[columns]
    clean = densitas.fit(table, effort="quick", random_state=0)
    table.loc[5, columns[0]] = wild
    model = densitas.fit(table, effort="quick", random_state=0)
    assert model.evaluation.mean == pytest.approx(clean.evaluation.mean, abs=0.4)
    assert model.logpdf(fresh).mean() == pytest.approx(clean.logpdf(fresh).mean(), abs=0.2)


@pytest.mark.parametrize("columns", [["z"], ["x", "y", "z"]], ids="".join)
def test_a_default_model_holds_few_of_its_values(tmp_path, columns):
    table = measurements(400, 0)[columns]
    densitas.fit(table, random_state=0).save(tmp_path / "model.densitas")
    with zipfile.ZipFile(tmp_path / "model.densitas") as archive:
        arrays = [np.load(archive.open(name)).ravel() for name in archive.namelist() if name.endswith(".npy")]
    assert np.isin(table.z, np.concatenate([[], *arrays])).mean() < 0.1


def test_a_regression_earns_no_more_than_an_unrounded_columns_precision():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 1500))
    table = pd.DataFrame({"a": a, "b": b, "c": a + b})
    model = densitas.fit(table, rules=False, effort="quick", random_state=0)
    gains = model.logpdf(table) + (a**2 + b**2) / 2 + np.log(2 * np.pi)
    assert np.median(gains) < -np.log(1e-6) + 1


@pytest.fixture
def too_wide():
    """A flat weight, 1,000 standard normal rows, and draws whose first column has twice their spread."""
    rng = np.random.default_rng(0)
    rows, draws = rng.normal(size=(1000, 2)), rng.normal(size=(200_000, 2)) * [2, 1]
    schema = densitas.infer_schema(rows)
    features = features_of(Sample(schema, rows, np.ones(len(rows))), [0, 1])
    flat = Calibration(features, np.zeros([features.starts[-1]] * 2), np.zeros(features.bin_starts[-1]), 6.0)
    return flat, Completions.of(schema, rows), Completions.of(schema, draws)


def test_a_refuted_tail_keeps_the_share_of_one_new_row(too_wide):
    flat, rows, draws = too_wide
    ones = np.ones(len(draws))
    calibration, logits = fenced(flat, 0 * ones, ones, draws, rows, np.arange(len(rows)), {})
    calibration.validate([0, 0])
    assert expit(logits) * 6 == pytest.approx(np.exp(calibration.log_weight(draws)))
    values, drawn = rows.matrix[:, 0], draws.matrix[:, 0]
    for is_beyond in (drawn > values.max(), drawn < values.min()):
        assert np.average(is_beyond, weights=expit(logits)) == pytest.approx(1 / 1001, rel=0.15)
    assert not logits[(drawn >= values.min()) & (drawn <= values.max()) & (np.abs(draws.matrix[:, 1]) < 2)].any()


def test_raking_gives_each_bin_its_share(too_wide):
    flat, rows, draws = too_wide
    bins, ones, size = flat.features.bins(draws), np.ones(len(draws)), len(flat.levels)
    shares = np.bincount(flat.features.bins(rows).ravel(), minlength=size) / len(rows)
    calibration, _ = raked(replace(flat, levels=flat.levels - 2), -4 * ones, ones, (bins, bins), shares)
    weights = np.exp(calibration.log_weight(draws))
    assert np.bincount(bins.ravel(), np.tile(weights / weights.sum(), 2), size) == pytest.approx(shares, rel=0.1)


@pytest.mark.parametrize("seed", range(6))
def test_a_wild_value_in_any_part_of_a_long_column_does_not_ruin_the_refit(seed):
    values = np.random.default_rng(seed).normal(size=3000)
    model = densitas.fit(np.r_[values, 1e7], effort="quick", random_state=seed)
    assert model.logpdf(values).mean() > -1.5
