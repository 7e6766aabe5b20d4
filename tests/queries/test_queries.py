import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import ROOT, r_table

import densitas
from densitas import DensitasError, Mixture

CLINIC = ROOT / "examples/clinic.csv"


@pytest.fixture(scope="module")
def gaussian():
    """A fitted bivariate normal, and the exact law of x1 given x0."""
    rows = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 1.9], [1.9, 4]], 2000)
    fitted = Mixture(1, method="ml").fit(rows)
    mean, c = fitted.means_[0], fitted.covariances_[0]

    def conditional(x0):
        return stats.norm(mean[1] + c[0, 1] / c[0, 0] * (x0 - mean[0]), np.sqrt(c[1, 1] - c[0, 1] ** 2 / c[0, 0]))

    return fitted.distribution_, conditional


@pytest.fixture(scope="module")
def clinic():
    return densitas.fit(CLINIC, effort="quick", random_state=0)


def test_one_number_matches_the_closed_form_far_into_the_tails(gaussian):
    model, conditional = gaussian
    found, exact = model.given({"x0": 0.7}).marginal("x1"), conditional(0.7)
    x, shares = np.array([-15, 0, 1.3, 18]), np.array([1e-30, 0.01, 0.5, 1 - 1e-12])
    for query in ("pdf", "cdf", "sf"):
        assert_allclose(getattr(found, query)(x), getattr(exact, query)(x), rtol=1e-9)
    assert_allclose(found.quantile(shares), exact.ppf(shares), rtol=1e-9)
    assert_allclose(
        [found.mean(), found.std(), *found.interval(0.9)], [exact.mean(), exact.std(), *exact.interval(0.9)], rtol=1e-5
    )


def test_a_truncated_number(gaussian):
    alone = gaussian[0].marginal("x0")
    exact = stats.truncnorm((6 - alone.mean()) / alone.std(), np.inf, alone.mean(), alone.std())
    found = alone.given({"x0": (6, None)})
    assert_allclose(
        [found.mean(), found.std(), found.quantile(0.5)], [exact.mean(), exact.std(), exact.median()], rtol=1e-4
    )
    assert found.logpdf([5.0])[0] == -np.inf


def test_a_rare_condition_is_sampled_without_stalling(gaussian):
    conditional = gaussian[0].given({"x0": (9, None), "x1": (None, 15)})
    rows = conditional.sample(3000, random_state=0)
    assert rows["x0"].min() >= 9
    assert stats.kstest(rows["x1"].to_numpy(), conditional.marginal("x1").cdf).pvalue > 0.01


def test_imputation_and_prediction_match_the_closed_form(gaussian):
    model, conditional = gaussian
    x0 = np.linspace(-3, 3, 7)
    rows = np.c_[x0, np.full(7, np.nan)]
    assert_allclose(model.impute(rows), np.c_[x0, conditional(x0).median()], atol=1e-9)
    assert_allclose([end[:, 1] for end in model.impute_interval(rows, 0.8)], conditional(x0).interval(0.8), atol=1e-9)
    assert_allclose(model.predict({"x0": x0}, "x1"), conditional(x0).median(), atol=1e-9)
    assert_allclose(model.predict_interval(x0, "x1", 0.8), conditional(x0).interval(0.8), atol=1e-9)
    draws = np.array(model.impute_draws(rows, 300, random_state=0))
    assert stats.kstest(conditional(x0).cdf(draws[:, :, 1]).ravel(), "uniform").pvalue > 0.01


def test_explain_matches_the_closed_form(gaussian):
    model, conditional = gaussian
    x0, z = np.random.default_rng(1).normal(size=200), np.r_[np.linspace(-6, 6, 198), 40, -300]
    rows = np.c_[x0, conditional(x0).mean() + z * conditional(x0).std()]
    assert_allclose(model.explain(rows)["x1"], -np.log(2) - stats.norm.logsf(np.abs(z)), atol=0.06, rtol=1e-3)


@pytest.mark.parametrize("step", [1, 0.01])
def test_explain_sees_the_valley_between_two_peaks(step):
    rng = np.random.default_rng(0)
    model = Mixture(2, random_state=0).fit(step * (np.r_[rng.normal(-9, 1, 300), rng.normal(8, 3, 600)] / step).round())
    grid = np.arange(-40, 40, step)
    cells, values = np.exp(model.score_samples(grid)) * step, np.arange(-13.0, 20)
    exact = [-np.log(cells[cells <= cell * (1 + 1e-9)].sum()) for cell in np.exp(model.score_samples(values)) * step]
    assert_allclose(model.distribution_.explain(values)["x0"], exact, atol=0.08)


def test_explain_blames_a_grossly_wrong_cell(clinic):
    rng = np.random.default_rng(0)
    names, frame = ["age", "blood_pressure", "cholesterol"], pd.read_csv(CLINIC).dropna()
    wrong = rng.choice(names, len(frame))
    for name in names:
        frame[name] += (wrong == name) * rng.choice([-6, 6], len(frame)) * frame[name].std()
    found = clinic.explain(frame)
    assert (found.shape, found.index.tolist()) == (frame.shape, frame.index.tolist())
    assert (found.idxmax(axis=1) == wrong).mean() > 0.95


def test_tail_shares_are_uniform_whatever_the_gaps(clinic):
    rows = clinic.sample(1500, random_state=5)
    for blanked in ([], ["visit", "age", "cholesterol"]):
        shares = clinic.tail_share(rows.with_columns(pl.lit(None).alias(name) for name in blanked))
        assert stats.kstest(shares, "uniform").statistic < 0.097  # the 99.9% point for 400 simulated rows


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame,
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.astype({"chest_pain": "category", "cholesterol": "float32", "sex": object}),
        lambda frame: frame.assign(visit=pd.to_datetime(frame.visit)),
    ],
)
def test_impute_leaves_cells_index_and_types_alone(clinic, convert):
    frame = pd.read_csv(CLINIC).set_axis(np.arange(600)[::-1] // 2)
    frame = convert(frame.mask(np.random.default_rng(0).random(frame.shape) < 0.1))
    before = frame.copy()
    filled = clinic.impute(frame)
    pd.testing.assert_frame_equal(frame, before)
    pd.testing.assert_frame_equal(filled.mask(frame.isna()), frame)
    assert filled.isna().sum().to_dict() == dict.fromkeys(frame, 0) | {"patient_id": frame.patient_id.isna().sum()}
    as_polars = pl.from_pandas(frame)
    assert clinic.impute(as_polars).schema == as_polars.schema


def test_a_column_of_nothing_but_gaps_is_filled(clinic):
    frame = pd.read_csv(CLINIC).head(5).assign(disease=np.nan, age=None)
    filled = clinic.impute(frame)
    assert set(filled.disease) <= {"yes", "no"}
    assert_allclose(filled.age.astype(float), clinic.predict(frame, "age"), atol=1)  # a median from fewer draws


def test_predict_proba_agrees_with_given(clinic):
    row = {
        "visit": None,
        "age": 70,
        "sex": "M",
        "cigarettes": 0,
        "blood_pressure": 150,
        "cholesterol": None,
        "chest_pain": "mild",
    }
    shares = clinic.predict_proba([row], "disease")
    conditional = clinic.given({name: value for name, value in row.items() if value is not None})
    assert shares["yes"][0] == pytest.approx(conditional.probability({"disease": "yes"}), abs=0.003)
    assert clinic.predict([row], "disease")[0] == max(shares.columns, key=lambda label: shares[label][0])


def test_rounded_values_sets_ordinals_and_dates(clinic):
    age = clinic.marginal("age")
    assert clinic.probability({"age": (60, None)}) == pytest.approx(age.sf(59), abs=0.002)
    assert clinic.probability({"age": [60, 61, 62]}) == pytest.approx(age.cdf(62) - age.cdf(59.5), abs=0.002)
    assert clinic.probability({"age": 60.5}) == 0
    assert age.quantile(age.cdf(60)) == 60
    assert clinic.marginal("cigarettes").quantile(0.5) == 0
    pain = clinic.probability({"chest_pain": ["moderate", "strong"]})
    assert (
        clinic.probability({"chest_pain": ("moderate", None)})
        == pain
        == pytest.approx(clinic.marginal("chest_pain").sf("mild"))
    )
    assert clinic.probability({"visit": ("2025-01-01", dt.date(2025, 6, 30))}) == pytest.approx(0.5, abs=0.06)
    assert clinic.marginal("visit").quantile(0.5).month in (6, 7)


def test_conditions_commute(clinic):
    a, b, event = {"age": (60, None)}, {"chest_pain": "strong", "cigarettes": (0, 5)}, {"blood_pressure": (140, None)}
    answers = [
        model.probability(event) for model in (clinic.given(a).given(b), clinic.given(b).given(a), clinic.given(a | b))
    ]
    assert_allclose(answers, answers[0], rtol=1e-9)


@pytest.mark.parametrize(
    "ask, message",
    [
        (lambda model: model.marginal("Age"), "Did you mean 'age'"),
        (lambda model: model.given({"chest_pain": "strng"}), "Did you mean 'strong'"),
        (lambda model: model.given({"age": (None, -5)}), "impossible"),
        (lambda model: model.given({"sex": "F"}).given({"sex": "M"}), "impossible"),
        (lambda model: model.given({"sex": "F"}).predict(CLINIC, "age"), "Row 2 is impossible"),
        (lambda model: model.probability({"age": (70, 60)}), "Swap"),
        (lambda model: model.probability({"sex": ("F", "M")}), "no order"),
        (lambda model: model.probability({"age": "old"}), "takes a number"),
        (lambda model: model.probability({"patient_id": 3}), "identifier"),
        (lambda model: model.mean(), "marginal"),
        (lambda model: model.marginal("age").quantile(95), "0.95"),
    ],
)
def test_mistakes_are_named(clinic, ask, message):
    with pytest.raises(DensitasError, match=message):
        ask(clinic)


def test_heavy_penguins_by_species():
    frame = r_table("penguins").to_pandas()
    model = densitas.fit(frame, random_state=0)
    for species, masses in frame.dropna(subset="body_mass_g").groupby("species").body_mass_g:
        found = model.given({"species": species}).probability({"body_mass_g": (5000, None)})
        assert found == pytest.approx((masses >= 5000).mean(), abs=0.04 if species == "Gentoo" else 0.02)


@pytest.mark.parametrize("shape, mean, sd", [(4, 8 / 3, np.sqrt(8 / 9)), (1.6, 16 / 3, np.inf), (0.8, np.inf, np.inf)])
def test_the_moments_of_heavy_tails(shape, mean, sd):
    tail = densitas.Pareto(shape, 1).given({0: (2, None)})
    assert (tail.mean(), tail.std()) == pytest.approx((mean, sd), rel=1e-4)


@pytest.mark.parametrize("intervals", [1, 2, 3])
def test_one_number_within_intervals_of_others_agrees_with_probability(intervals):
    rng = np.random.default_rng(0)
    model = Mixture(3, random_state=0).fit(rng.normal(size=(900, 4)) + 2 * rng.normal(size=(900, 1))).distribution_
    conditional = model.given({j: (0.5 * j, 3 if j % 2 else None) for j in range(1, intervals + 1)})
    alone, points = conditional.marginal(0), [-1, 1.5, 4, 14]
    assert_allclose(alone.sf(points), [conditional.probability({0: (x, None)}) for x in points], rtol=2e-3)
    assert alone.mean() == pytest.approx(conditional.sample(20_000, 0)["x0"].mean(), abs=0.05)


def test_explain_sees_an_odd_amount_among_round_ones():
    rng = np.random.default_rng(0)
    size = rng.normal(size=4000)
    amounts = np.exp(8 + 0.3 * size + rng.normal(0, 0.3, 4000))
    amounts = np.where(rng.random(4000) < 0.98, amounts.round(-2), amounts.round())
    model = densitas.fit({"size": size, "amount": amounts}, random_state=0)
    usual, odd = model.explain({"size": [0.0, 0.0], "amount": [2800, 2837]})["amount"]
    assert usual < 1 and odd > 2.5
