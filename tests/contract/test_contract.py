"""What must hold of every distribution and estimator."""

import itertools
import pickle

import numpy as np
import polars as pl
import pytest
from contract.models import SUBJECTS, fitted
from numpy.testing import assert_allclose, assert_array_equal
from polars.testing import assert_frame_equal
from sklearn.base import clone

from densitas.core import storage
from densitas.core.tables import Grid
from densitas.numerics.threads import thread_limit

pytestmark = pytest.mark.parametrize("name", SUBJECTS)

EVENTS = {
    "size": (-1.0, 2.5),
    "weight": (None, 0.5),
    "visits": [1, 3, 4],
    "claim": (0, 2.0),
    "colour": ["red", "blue"],
}
VALUES = {"size": 0.3, "weight": -1.5, "visits": 2, "claim": 0.0, "colour": "green"}


def within(model, exact, estimated=0.02):
    """A tolerance: rounding error, unless the model integrates by draws."""
    return estimated if model.is_estimated else exact


def quadrature(column):
    """Values of a column, and the weights that turn their densities into probabilities."""
    if column.name == "colour":
        return list(column.labels), np.ones(len(column.labels))
    if column.resolution:
        values = np.arange(max(column.lower, -60), 60, column.resolution)
        return values, np.where(column.is_point_mass(values), 1, column.resolution)
    edges = np.linspace(-40, 40, 16_001) if column.lower < 0 else np.geomspace(1e-100, 1e4, 12_001)
    if column.lower == 0:
        edges = np.union1d(edges, np.linspace(0.001, 40, 4000))
    values = np.r_[column.point_masses, (edges[1:] + edges[:-1]) / 2]
    return values, np.r_[np.ones(len(column.point_masses)), np.diff(edges)]


def holds(frame, event):
    met = np.ones(frame.height, bool)
    for name, wanted in event.items():
        if isinstance(wanted, tuple):
            low, high = (
                default if end is None else end for end, default in zip(wanted, (-np.inf, np.inf), strict=True)
            )
            met &= frame[name].is_between(low, high).to_numpy()
        else:
            met &= np.isin(frame[name].to_numpy(), wanted)
    return met


def test_each_marginal_sums_to_one(name):
    model = fitted(name).distribution_
    for column in model.schema:
        values, weights = quadrature(column)
        total = np.exp(model.marginal(column.name).logpdf({column.name: values})) @ weights
        assert 0.995 < total < 1.002, column.name


def test_summing_a_column_out_gives_the_marginal_of_the_rest(name):
    model = fitted(name).distribution_
    row = {column: VALUES[column] for column in model.columns}
    for column in model.schema:
        values, weights = quadrature(column)
        rows = pl.DataFrame({column.name: values}).with_columns(
            **{k: pl.lit(v) for k, v in row.items() if k != column.name}
        )
        without = model.logpdf([row | {column.name: None}])[0]
        assert_allclose(
            np.log(np.exp(model.logpdf(rows)) @ weights), without, atol=within(model, 0.01), err_msg=column.name
        )


def test_a_gap_equals_a_marginal(name):
    model, rows = fitted(name).distribution_, SUBJECTS[name].data(50, seed=1)
    for column in model.columns[1:]:
        rest = [other for other in model.columns if other != column]
        blanked = rows.with_columns(pl.lit(None).alias(column))
        assert_allclose(model.logpdf(blanked), model.marginal(rest[::-1]).logpdf(rows), atol=1e-9)
    assert_allclose(model.logpdf([dict.fromkeys(model.columns)]), 0, atol=1e-9)


def test_joint_is_marginal_times_conditional(name):
    model, rows = fitted(name).distribution_, SUBJECTS[name].data(50, seed=1)
    for column in model.columns:
        held = rows.with_columns(pl.lit(VALUES[column]).alias(column))
        parts = model.marginal(column).logpdf(held) + model.given({column: VALUES[column]}).logpdf(held)
        assert_allclose(model.logpdf(held), parts, atol=within(model, 1e-8, 0.06), err_msg=column)


def test_probabilities_obey_the_product_rule(name):
    model = fitted(name).distribution_
    for first, second in itertools.permutations(model.columns, 2):
        a, b = {first: EVENTS[first]}, {second: EVENTS[second]}
        product = model.probability(a) * model.given(a).probability(b)
        assert_allclose(model.probability(a | b), product, rtol=within(model, 1e-6))


def test_probability_matches_the_share_among_samples(name):
    model = fitted(name).distribution_
    rows = model.sample(40_000, random_state=0)
    for size in (1, 2, len(model.columns)):
        for columns in itertools.combinations(model.columns, size):
            event = {column: EVENTS[column] for column in columns}
            chance = model.probability(event)
            assert abs(holds(rows, event).mean() - chance) < 4.5 * np.sqrt(chance * (1 - chance) / 40_000) + 1e-3, event


def test_conditional_samples_meet_the_condition_and_follow_it(name):
    model = fitted(name).distribution_
    for source in (EVENTS, VALUES):
        for start in range(len(model.columns)):
            condition = {column: source[column] for column in model.columns[start : start + 2]}
            conditional = model.given(condition)
            rows = conditional.sample(6000, random_state=start)
            assert holds(rows, condition).all(), condition
            for column in model.columns:
                event = {column: EVENTS[column]}
                assert abs(holds(rows, event).mean() - conditional.probability(event)) < 0.03, (condition, event)


def test_samples_are_valid_and_repeatable(name):
    model, data = fitted(name).distribution_, SUBJECTS[name].data()
    rows = model.sample(3000, random_state=1)
    assert_frame_equal(rows, model.sample(3000, random_state=1))
    assert rows.schema == data.schema
    assert not rows.null_count().to_numpy().any()
    assert np.isfinite(model.logpdf(rows)).all()
    for column in model.schema.numbers.values():
        assert rows[column.name].is_between(column.lower, column.upper).all()
        assert not column.resolution or (rows[column.name] % column.resolution == 0).all()


def test_a_weight_of_zero_drops_a_row(name):
    subject = SUBJECTS[name]
    data, rows = subject.data(), subject.data(50, seed=1)
    kept = np.random.default_rng(0).random(data.height) < 0.7
    weighted, dropped = subject.fit(data, sample_weight=kept * 1.0), subject.fit(data.filter(kept))
    assert_allclose(weighted.score_samples(rows), dropped.score_samples(rows), atol=1e-9)


def test_a_weight_of_two_repeats_a_row(name):
    subject = SUBJECTS[name]
    if "cv" in subject.estimator.get_params():
        pytest.skip("copies of a row can fall in different folds, and a weighted row cannot")
    data, rows = subject.data(), subject.data(50, seed=1)
    counts = np.random.default_rng(0).integers(1, 3, data.height)
    weighted, repeated = (
        subject.fit(data, sample_weight=counts),
        subject.fit(data[np.repeat(np.arange(data.height), counts)]),
    )
    assert_allclose(weighted.score_samples(rows), repeated.score_samples(rows), atol=0.02)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_units_and_label_spellings_change_nothing(name, unit):
    subject = SUBJECTS[name]
    scaled = [column for column in ("size", "weight", "claim") if column in subject.columns]

    def converted(frame):
        spelt = pl.col("^colour$").replace({"red": "a", "green": "c", "blue": "b"})
        return frame.with_columns(*(pl.col(column) * unit for column in scaled), spelt)

    rows = subject.data(50, seed=1)
    densities = sum(
        (rows[c].is_not_null() & ((rows[c] != 0) | (c != "claim"))).fill_null(False).to_numpy() for c in scaled
    )
    found = subject.fit(converted(subject.data())).score_samples(converted(rows))
    errors = found + densities * np.log(unit) - fitted(name).score_samples(rows)
    # Calibration is fitted on draws, which fall another way when labels are in another order.
    assert abs(errors.mean()) < 0.02
    assert np.abs(errors).max() < within(fitted(name).distribution_, 0.02, 0.5)


def test_saving_and_pickling_change_nothing(name, tmp_path):
    estimator, rows = fitted(name), SUBJECTS[name].data(50, seed=1)
    storage.write(estimator.distribution_, tmp_path / "model")
    for copy in (storage.read(tmp_path / "model"), pickle.loads(pickle.dumps(estimator)).distribution_):
        assert_array_equal(copy.logpdf(rows), estimator.score_samples(rows))
        assert_frame_equal(copy.sample(20, random_state=0), estimator.sample(20, random_state=0))


def test_a_score_does_not_depend_on_the_other_rows(name):
    model, rows = fitted(name).distribution_, SUBJECTS[name].data(20, seed=1)
    assert_allclose([model.logpdf(row)[0] for row in rows.iter_slices(1)], model.logpdf(rows), atol=1e-6)


def test_the_callers_data_is_never_modified(name):
    subject = SUBJECTS[name]
    data = subject.data().to_pandas()
    weights = np.linspace(1, 2, len(data))
    before = data.copy(deep=True), weights.copy()
    estimator = subject.fit(data, sample_weight=weights)
    assert np.isfinite(estimator.score(data))
    assert data.equals(before[0])
    assert_array_equal(weights, before[1])


def test_the_number_of_threads_changes_nothing(name, threads_used):
    subject, rows = SUBJECTS[name], SUBJECTS[name].data(9000, seed=1)
    if "n_jobs" not in subject.estimator.get_params():
        pytest.skip("it uses one thread")
    one, several = (clone(fitted(name)).set_params(n_jobs=count).fit(subject.data()) for count in (1, 3))
    with thread_limit(1):
        expected = one.score_samples(rows), one.distribution_.sample_coded(60_000, 0)
    with thread_limit(3):
        assert_array_equal(several.score_samples(rows), expected[0])
        assert_array_equal(several.distribution_.sample_coded(60_000, 0), expected[1])
    assert threads_used


def test_one_column_queries_agree_with_probability_and_with_samples(name):
    model = fitted(name).distribution_
    rows = model.sample(20_000, random_state=2)
    for column in model.schema.numbers.values():
        alone, values, shares = model.marginal(column.name), rows[column.name].to_numpy(), np.array([0.02, 0.5, 0.9])
        quantiles = alone.quantile(shares)
        below = [model.probability({column.name: (None, x)}) for x in quantiles]
        assert_allclose(alone.cdf(quantiles), below, atol=within(model, 1e-6, 0.002), err_msg=column.name)
        assert_allclose(alone.sf(quantiles), 1 - np.array(below), atol=within(model, 1e-6, 0.002))
        assert_allclose((values[:, None] <= quantiles).mean(0), below, atol=0.015)
        assert (alone.cdf(quantiles - (column.resolution or 1e-3)) < shares).all()
        assert (np.array(below) >= shares - within(model, 1e-8, 0.002)).all()
        assert_allclose([alone.mean(), alone.std()], [values.mean(), values.std()], atol=0.05 * values.std())


def test_imputing_gives_the_median_of_the_conditional(name):
    model = fitted(name).distribution_
    for column in model.schema.numbers.values():
        others = {other: VALUES[other] for other in model.columns if other != column.name}
        conditional, filled = model.given(others), model.impute([others | {column.name: None}])[column.name][0]
        assert conditional.probability({column.name: (None, filled)}) > within(model, 0.49, 0.46)
        assert conditional.probability({column.name: (filled, None)}) > within(model, 0.49, 0.46)


def test_surprise_is_calibrated_on_the_models_own_rows(name):
    model = fitted(name).distribution_
    chances = np.exp(-model.explain(model.sample(1000, random_state=3)).to_numpy())
    assert ((chances <= 0.1).mean(0) < 0.14).all()
    assert "size" not in model.columns or (chances[:, model.columns.index("size")] <= 0.1).mean() > 0.06


@np.errstate(all="ignore")
def test_tables_agree_with_profiles(name):
    model = fitted(name).distribution_
    schema, draws = model.schema, model.sample_coded(2000, 0)
    rows, evidence = np.arange(12), schema.conditions(draws[:12])
    if not (tables := model.tabulate(evidence, dict.fromkeys(range(len(schema)), rows))):
        pytest.skip("It has no tables.")
    for j, column in enumerate(schema):
        table = tables(j, grid := Grid.of(column, draws[:, j]))
        limits = (np.nextafter(grid.edges[:-1], np.inf), grid.edges[1:]) if j in schema.numbers else (grid.nodes,) * 2
        asked = rows.repeat(len(grid.nodes)), *(np.tile(ends, len(rows)) for ends in limits)
        exact = np.exp(model.profile(evidence, j)(*asked)).reshape(len(rows), -1)
        found = table.masses * np.exp(table.log_scales())[:, None]
        served = ~np.isnan(found).any(1)
        assert served.any() or schema.rules
        assert_allclose(found.sum(1)[served], exact.sum(1)[served], rtol=0.1)
        shares = [(own / own.sum(1, keepdims=True)).cumsum(1)[served] for own in (found, exact)]
        assert_allclose(*shares, atol=0.03)
