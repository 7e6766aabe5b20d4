"""Which family is this column: the ranking, its one scale, its verdict, and families inside `densitas.fit`."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import r_table

import densitas as d
from densitas import Parametric
from densitas.models.parametric.estimator import PoorFitWarning, candidates_for
from densitas.table.training import Sample


def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(
    "member",
    [
        d.Normal(3, 2),
        d.LogNormal(1, 0.8),
        d.Exponential(2),
        d.Gamma(3, 2),
        d.Weibull(2.5, 3),
        d.Beta(2, 1.5),
        d.StudentT(3, 1, 2),
        d.GEV(0.3, 1, 2),
        d.Pareto(2, 3),
        d.Uniform(1, 4),
        d.Poisson(4),
        d.Geometric(0.2),
        d.NegativeBinomial(2, 7),
        d.Bernoulli(0.3),
        d.Binomial(0.7, 10),
    ],
    ids=repr,
)
def test_the_true_family_wins_and_passes(member):
    fit = Parametric("auto").fit(member.random(2000, rng()))
    assert fit.family_ == fit.ranking_[0].family == member.name
    assert fit.ranking_.fits


def test_rounded_values_are_ranked_on_their_cells():
    x = rng().normal(5, 1.2, 400).round()
    fit = Parametric("auto").fit(x)
    normal = stats.norm(*fit.ranking_["normal"].params.values())
    assert_allclose(fit.ranking_["normal"].log_likelihood, np.log(normal.cdf(x + 0.5) - normal.cdf(x - 0.5)).sum())
    assert_allclose(fit.ranking_["poisson"].log_likelihood, stats.poisson.logpmf(x, x.mean()).sum())
    assert fit.family_ == "normal"
    assert_allclose(fit.score(x), fit.log_likelihood_ / 400)
    assert fit.score(x) < -1.632
    assert_allclose(fit.distribution_.cdf(5), normal.cdf(5.5))


@pytest.mark.parametrize("decimals", [1, 3, 15])
def test_zeros_get_their_own_probability(decimals):
    x = np.r_[np.zeros(30), rng().gamma(3, 2, 170)].round(decimals)
    fit = Parametric("auto").fit(x)
    assert fit.family_.startswith("zero_inflated")
    assert_allclose(fit.distribution_.probability({"x0": 0}), 0.15, atol=1e-3)
    assert_allclose(fit.score(x), fit.log_likelihood_ / 200, atol=1e-5)
    assert fit.ranking_.fits


def test_the_simpler_family_wins_a_tie():
    x = stats.gamma.ppf((np.arange(200) + 0.5) / 200, 1.25)
    ranking = Parametric(["gamma", "exponential"]).fit(x).ranking_
    assert ranking["gamma"].bic < ranking["exponential"].bic
    assert ranking.families == ["exponential", "gamma"]


def test_units_and_the_scale_of_weights_change_no_ranking():
    x = rng().gamma(2, 3, 300)
    winners = [Parametric().fit(x * unit).family_ for unit in (1e-9, 1e9)]
    assert [*winners, Parametric().fit(x, sample_weight=np.full(300, 1 / 300)).family_] == ["gamma"] * 3


def test_it_says_when_nothing_fits():
    with pytest.warns(PoorFitWarning):
        fit = Parametric("auto").fit(np.r_[rng().normal(0, 1, 400), rng().normal(8, 1, 300)])
    assert not fit.ranking_.fits
    assert "No family fits" in repr(fit.ranking_)
    assert fit.ranking_.to_frame().height == len(fit.ranking_)


def test_a_heavy_tail_is_caught():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", PoorFitWarning)
        fit = Parametric("auto").fit(r_table("danishuni"))
    assert 30 < fit.distribution_.quantile(0.995) < 45
    assert not fit.ranking_["exponential"].tail.fits
    assert not fit.ranking_["lognormal"].tail.fits


def test_the_bootstrap_refits():
    x = rng().standard_t(5, 300)
    ours = Parametric("normal").fit(x).goodness_of_fit("ks", 999)
    theirs = stats.goodness_of_fit(stats.norm, x, statistic="ks", n_mc_samples=2000, rng=0)
    assert abs(ours.p_value - theirs.pvalue) < 0.01 + 0.3 * theirs.pvalue
    assert ours.p_value < stats.kstest(x, stats.norm(x.mean(), x.std()).cdf).pvalue / 3


@pytest.mark.parametrize("kind", ["counts", "censored"])
def test_p_values_are_even_when_the_family_is_right(kind):
    source, p_values = rng(), []
    for seed in range(40):
        x, stop = (source.poisson(3, 60), np.inf) if kind == "counts" else source.exponential([[1], [2]], (2, 60))
        fit = Parametric("poisson" if kind == "counts" else "exponential", random_state=seed)
        p_values.append(fit.fit(np.minimum(x, stop), censored=x > stop).goodness_of_fit(replicates=14).p_value)
    assert 0.38 < np.mean(p_values) < 0.68


def test_candidates_follow_the_schema():
    def names(x):
        return list(candidates_for(Sample.of(x)))

    assert names(rng().poisson(9, 300))[:3] == ["poisson", "geometric", "exponential"]
    assert "gamma" in names(rng().gamma(2, size=300))
    assert "gamma" not in names(rng().normal(size=300))
    assert names(rng().normal(size=(300, 2))) == names(list("ab") * 20) == []


@pytest.mark.parametrize(
    ("x", "winner"), [(rng().poisson(9, 600), "poisson"), (np.r_[0, rng().exponential(size=600)], "exponential")]
)
def test_families_compete_inside_fit(x, winner, tmp_path):
    model = d.fit(x, candidates=candidates_for(Sample.of(x)), random_state=0)
    assert model.leaderboard[0].name == winner
    model.save(tmp_path / "model")
    assert np.isfinite(d.load(tmp_path / "model").logpdf([-3.0, 0.0, 500.0])).all()


def test_numbers_taken_as_labels_still_get_a_family():
    x = rng().binomial(2, 0.4, 300)
    for model in (Parametric("poisson"), Parametric("binomial", trials=2), Parametric("auto")):
        assert_allclose(np.exp(model.fit_sample(Sample.of(x)).score_samples([0, 1, 2])).sum(), 0.999)


def test_half_a_bell_is_no_candidate_for_a_skewed_positive_column():
    rng = np.random.default_rng(0)
    skewed, bell = (Sample.of(values) for values in (rng.lognormal(0, 3, 200), rng.normal(50, 8, 200)))
    assert not {"normal", "student_t"} & set(candidates_for(skewed))
    assert {"normal", "student_t", "gamma"} <= set(candidates_for(bell))


def test_finely_rounded_shares_that_reach_one_can_be_beta():
    values = np.random.default_rng(0).beta(0.6, 0.4, 500).round(3)
    assert values.max() == 1
    assert Parametric("auto").fit(values).family_ == "beta"
