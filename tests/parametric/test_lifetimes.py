"""Late entry, exposure, limits in text, and what actuaries ask of a fit. All data are simulated."""

import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, stats
from support import run_cli

import densitas
from densitas import DensitasError, Parametric


@pytest.fixture(scope="module")
def late():
    rng = np.random.default_rng(0)
    life, entry = 10 * rng.weibull(1.5, 4000), rng.uniform(0, 12, 4000)
    life, entry = life[life > entry], entry[life > entry]
    return pl.DataFrame({"life": np.minimum(life, entry + 8), "entry": entry, "alive": life > entry + 8})


def test_late_entry_maximises_the_conditional_likelihood(late):
    life, entry, alive = late.to_dict().values()

    def loss(logs):
        law = stats.weibull_min(np.exp(logs[0]), scale=np.exp(logs[1]))
        return (law.logsf(entry) - np.where(alive, law.logsf(life), law.logpdf(life))).sum()

    best = optimize.minimize(loss, [0, 2], method="Nelder-Mead", options={"xatol": 1e-8, "fatol": 1e-9})
    fit = Parametric("weibull").fit(late, censored="alive", entry="entry")
    assert_allclose([*fit.params_.values(), fit.log_likelihood_], [*np.exp(best.x), -best.fun], rtol=1e-5)
    ranked = Parametric("auto").fit(late, censored="alive", entry="entry").ranking_
    assert "weibull" in [ranked[0].family, *ranked.tied] and ranked["weibull"].distances["ad"] < 2


def test_a_late_exponential_counts_only_the_time_at_risk(late):
    fit = Parametric("exponential").fit(late, censored="alive", entry="entry")
    assert fit.params_["rate"] == pytest.approx((~late["alive"]).sum() / (late["life"] - late["entry"]).sum())


@pytest.mark.parametrize("family", ["normal", "poisson", "gamma"])
def test_one_entry_for_all_is_a_truncation(family):
    values = np.random.default_rng(0).poisson(6, 500) * 1.0
    values = values[values >= 4]
    by_entry, truncated = Parametric(family).fit(values, entry=4), Parametric(family, truncation=(4, None)).fit(values)
    assert_allclose(list(by_entry.params_.values()), list(truncated.params_.values()), rtol=1e-5)


def test_exposure_gives_the_rate_and_its_likelihood():
    counts, years = np.array([0, 3, 1, 7]), np.array([0.5, 1.0, 0.25, 3.0])
    fit = Parametric("poisson").fit(counts, exposure=years)
    assert fit.params_["rate"] == pytest.approx(11 / 4.75)
    assert fit.log_likelihood_ == pytest.approx(stats.poisson.logpmf(counts, years * 11 / 4.75).sum())
    assert Parametric("poisson", prior=densitas.Gamma(2, 1)).fit(counts, exposure=years).posterior_ == densitas.Gamma(
        13, 5.75
    )


@pytest.mark.parametrize(
    ("family", "options", "words"),
    [
        ("weibull", {"entry": [0, 5, 0]}, "row 2 is 2, and its entry is 5"),
        ("weibull", {"entry": [0, 1]}, "2 entries"),
        ("poisson", {"exposure": [1, 0, 1]}, "row 2 has an exposure of 0"),
        ("gamma", {"exposure": [1, 1, 1]}, "plain poisson"),
    ],
)
def test_bad_entries_and_exposures_are_named(family, options, words):
    with pytest.raises(DensitasError, match=words):
        Parametric(family).fit([1.0, 2.0, 4.0], **options)


def test_limits_in_a_file_are_censored(tmp_path):
    values = np.random.default_rng(0).lognormal(-0.3, 1, 400).round(2)
    pl.DataFrame({"lead": ["<0.5" if x < 0.5 else str(x) for x in values]}).write_csv(path := tmp_path / "lab.csv")
    expected = Parametric("lognormal").fit(np.maximum(values, 0.5), censored=-1 * (values < 0.5)).params_
    assert Parametric("lognormal").fit(path).params_ == pytest.approx(expected)
    found = json.loads(run_cli("estimate", path, "--family", "lognormal", "--at", "2", "--json").stdout)
    assert (
        found["params"] == pytest.approx(expected)
        and found["points"][0]["low"] < (values > 2).mean() < found["points"][0]["high"]
    )
    model = densitas.fit(path, effort="quick", random_state=0)
    assert model.probability("lead < 0.5") == pytest.approx((values < 0.5).mean(), abs=0.03)
    assert any("limits" in note for note in model.schema.notes)
    assert densitas.infer_schema({"band": ["<18", "18-64", ">64"] * 30})["band"].kind in ("categorical", "ordinal")


@pytest.mark.parametrize(
    "law", [densitas.Weibull(1.5, 10), densitas.Lomax(0.8, 5), densitas.ZeroInflated(densitas.Gamma(2, 0.3), 0.4)]
)
def test_the_limited_mean_is_the_area_under_the_survival_function(law):
    assert_allclose(law.limited_mean([3, 50]), [integrate.quad(law.sf, 0, limit)[0] for limit in (3, 50)], rtol=1e-6)


def test_hazards_have_their_closed_forms():
    assert_allclose(densitas.Weibull(1.5, 10).hazard([2, 4000]), 0.15 * np.sqrt([0.2, 400]))
    geometric = densitas.Geometric(0.3)
    assert_allclose(geometric.hazard([1, 7]), 0.3)
    general = densitas.Mixture(1, schema="continuous").fit(np.random.default_rng(0).normal(size=200))
    peer = stats.norm(general.means_.item(), general.covariances_.item() ** 0.5)
    assert general.distribution_.hazard(1.0) == pytest.approx(peer.pdf(1) / peer.sf(1))
    assert general.distribution_.limited_mean(1.0) == pytest.approx(peer.expect(lambda x: min(x, 1)), abs=1e-4)


def test_the_interval_of_the_survival_function_covers():
    rng, truth = np.random.default_rng(0), np.exp(-(1.2**1.5))
    found = [Parametric("weibull").fit(10 * rng.weibull(1.5, 60)).survival(12.0) for _ in range(200)]
    assert 0.9 < np.mean([own.low < truth < own.high for own in found]) < 0.99


def test_a_ranking_says_when_there_is_no_mean():
    rng = np.random.default_rng(0)
    assert "no finite mean" in Parametric("auto").fit(5 * rng.pareto(0.7, 500)).ranking_.verdict
    assert "no finite mean" not in Parametric("auto").fit(rng.gamma(3, 2, 500)).ranking_.verdict


def test_auto_is_one_estimator_alone_and_under_a_schema():
    from densitas.table.training import Sample

    values = densitas.GEV(shape=0.2, location=0, scale=1).sample(3000, 0).to_numpy()
    alone, shared = Parametric("auto").fit(values), Parametric("auto").fit_sample(Sample.of(values))
    assert alone.family_ == shared.family_ == "gev" and alone.ranking_.families == shared.ranking_.families
