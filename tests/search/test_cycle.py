import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import stats
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import TimeSeriesSplit
from support import ROOT, shared

import densitas
from densitas import DensitasError, Independent, Mixture

CLINIC = ROOT / "examples/clinic.csv"


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_the_leaderboard_is_sorted_and_the_model_survives_saving(tmp_path):
    model = densitas.fit(CLINIC, random_state=0)
    scores = [entry.score for entry in model.leaderboard]
    assert scores == sorted(scores, reverse=True)
    assert model.leaderboard[model.winner].tied
    assert model.evaluation.interval[0] > model.leaderboard["independent"].score
    model.save(tmp_path / "clinic.densitas")
    loaded = densitas.load(tmp_path / "clinic.densitas")
    assert_array_equal(loaded.logpdf(CLINIC), model.logpdf(CLINIC))
    assert loaded.summary() == model.summary()


def test_the_same_seed_gives_the_same_model_on_any_number_of_threads(threads_used):
    one, every = (densitas.fit(CLINIC, effort="quick", n_jobs=n_jobs, random_state=3) for n_jobs in (1, 3))
    assert len(threads_used) > 10
    assert_array_equal(one.logpdf(CLINIC), every.logpdf(CLINIC))
    assert one.evaluation.mean == every.evaluation.mean


def test_the_simplest_wins_a_tie(rng):
    model = densitas.fit(rng.normal(size=(300, 3)), candidates={"a": Mixture(1), "b": Mixture(1)}, random_state=0)
    assert (model.winner, [entry.tied for entry in model.leaderboard]) == ("a", [True, True])
    assert densitas.fit(rng.normal(size=(300, 4)), random_state=0).winner == "independent"


def test_a_failed_candidate_is_listed_with_its_reason(rng):
    model = densitas.fit(rng.normal(size=(12, 15)), candidates=[Mixture(1, method="ml"), "independent"], random_state=0)
    assert model.winner == "independent"
    assert "Maximum likelihood needs" in model.leaderboard[-1].error


def test_candidates_that_cannot_be_ranked_are_refused(rng):
    for candidate, reason in ((GaussianMixture(), "schema"), (densitas.NeighborDensity(), "integrate to one")):
        with pytest.raises(DensitasError, match=reason):
            densitas.fit(rng.normal(size=50), candidates=[candidate])


def test_the_evaluation_is_honest_where_the_leaderboard_flatters(rng):
    """Twelve equally good candidates: the best of them on the folds is only the luckiest."""
    candidates = {str(seed): Mixture(6, n_init=1, max_iter=2, random_state=seed) for seed in range(12)}
    flattery, optimism = [], []
    for seed in range(12):
        model = densitas.fit(rng.normal(size=(48, 2)), candidates=candidates, cv=3, random_state=seed)
        flattery.append(model.leaderboard[0].score - model.evaluation.mean)
        optimism.append(model.evaluation.mean - model.logpdf(rng.normal(size=(4000, 2))).mean())
    assert np.mean(flattery) > 0.02
    assert np.mean(optimism) < 2 * np.std(optimism) / np.sqrt(12)


def test_a_label_seen_only_in_held_out_rows_is_new(rng):
    labels = np.r_[rng.choice(["a", "b"], 98), ["c", "d"]]
    model = densitas.fit({"label": labels}, candidates=["independent"], random_state=0)
    assert model.evaluation.mean < (98 * np.log(0.52) + 2 * np.log(0.002)) / 100


def test_groups_stop_copies_from_flattering(rng):
    rows = np.repeat(rng.normal(size=(60, 3)).round(2), 5, axis=0)
    leaky, grouped = (densitas.fit(rows, groups=groups, random_state=0) for groups in np.arange(300) // [[1], [5]])
    assert grouped.evaluation.mean < -4.2 < leaky.evaluation.mean  # the truth scores -4.26
    assert grouped.logpdf(rng.normal(size=(2000, 3)).round(2)).mean() > -5


@pytest.mark.parametrize("seed", [1, 5, 7])
def test_copies_in_a_group_make_no_heaps_in_a_residual(seed):
    rng = np.random.default_rng(seed)
    rows = np.repeat(rng.normal(size=(60, 3)).round(2), 5, axis=0)
    model = densitas.fit(rows, groups=np.arange(300) // 5, random_state=0)
    assert model.logpdf(rng.normal(size=(2000, 3)).round(2)).mean() > -5.2  # the truth scores -4.26


def test_weights_and_groups_may_be_columns(rng):
    frame = pl.DataFrame({"x": rng.normal(size=200), "site": np.arange(200) // 10})
    frame = frame.with_columns(w=pl.when(pl.col("x") > 0).then(3).otherwise(1))
    model = densitas.fit(frame, sample_weight="w", groups="site", effort="quick", random_state=0)
    assert (model.columns, set(model.schema.set_aside)) == (["x"], {"w", "site"})
    assert model.probability({"x": (0, None)}) == pytest.approx(0.75, abs=0.06)


@pytest.mark.parametrize("cv", [2, 6, "holdout", TimeSeriesSplit(3)], ids=str)
def test_other_splits(cv):
    model = densitas.fit(CLINIC, cv=cv, candidates="independent,tied-mixture", random_state=0)
    assert model.evaluation.mean == pytest.approx(-18.8, abs=0.6)


def test_three_informative_columns_are_found_among_two_hundred():
    found = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        frame = pl.DataFrame(rng.normal(size=(100, 203)))
        frame = frame.with_columns(y=pl.sum_horizontal(frame.columns[:3]) + rng.normal(size=100))
        model = densitas.fit(frame, target="y", effort="quick", random_state=seed)
        assert set(frame.columns[:3]) <= set(model.features)
        found.append(len(model.features))
    assert np.mean(found) <= 4.5


def test_noise_alone_shows_no_skill(rng):
    frame = pl.DataFrame(rng.normal(size=(100, 200))).with_columns(y=pl.Series(["a", "b"] * 50))
    assert densitas.fit(frame, target="y", random_state=0).evaluation.mean < np.log(0.5) + 0.01


def test_columns_that_inform_the_target_only_together_are_used(rng):
    a, b, noise = rng.normal(size=(3, 800))
    model = densitas.fit({"a": a, "b": b, "noise": noise, "y": a * b > 0}, target="y", effort="quick", random_state=0)
    assert model.evaluation.mean > -0.45


def test_a_time_limit_that_has_passed_still_gives_a_model():
    model = densitas.fit(CLINIC, time_limit=1e-6, random_state=0)
    assert model.winner == "tied-mixture"  # the simplest that holds any dependence
    assert "time limit" in model.leaderboard["latent-tree"].error
    assert np.isfinite(model.logpdf(CLINIC)).all()


def test_a_large_table_drops_hopeless_candidates_and_judges_on_a_holdout(rng):
    a = rng.normal(size=6000)
    rows = np.c_[a, a + 0.01 * rng.normal(size=6000), rng.normal(size=6000)]
    model = densitas.fit(rows, random_state=0)
    assert "dropped early" in model.leaderboard["latent-tree"].error
    assert model.evaluation.mean == pytest.approx(-1.5 * np.log(2 * np.pi * np.e) + np.log(100), abs=0.15)


def test_heaps_are_learned_and_smooth_columns_stay_smooth(rng):
    def heaped(rows):
        values = rng.normal(130, 18, rows)
        return np.where(rng.random(rows) < 0.5, 10 * (values / 10).round(), values.round())

    model = Independent().fit(heaped(1500))
    assert (model.sample(20_000, 0) % 10 == 0).mean() == pytest.approx(0.55, abs=0.05)
    smooth = Independent().fit(rng.lognormal(size=1500))
    assert smooth.score(rng.lognormal(size=50_000)) > -0.5 * np.log(2 * np.pi * np.e) - 0.02


def test_a_stray_zero_scores_low_but_sanely(rng):
    values = rng.lognormal(3, 0.7, 300).round(4)
    for estimator in (Independent(), Mixture(random_state=0)):
        assert -120 < estimator.fit(values).score_samples([0.0])[0] < 0


def test_a_sum_of_counts_holds_in_samples(rng):
    a, b = rng.poisson(rng.gamma(2, 40, (2, 1500)))
    rows = densitas.fit({"a": a, "b": b, "total": a + b}, effort="quick", random_state=0).sample(3000, 0)
    assert ((rows["a"] + rows["b"] - rows["total"]).abs() <= 1).mean() > 0.95


def test_a_latent_tree_finds_a_chain(rng):
    columns = [rng.integers(3, size=3000)]
    for _ in range(5):
        columns.append(np.where(rng.random(3000) < 0.7, columns[-1], rng.integers(3, size=3000)))
    rows = np.column_stack(columns)
    tree = densitas.LatentTree(random_state=0).fit(rows[:2000])
    assert {frozenset(edge) for edge in tree.edges_} == {frozenset((f"x{j}", f"x{j + 1}")) for j in range(5)}
    truth = np.log(1 / 3) + np.log(np.where(np.diff(rows[2000:]) == 0, 0.8, 0.1)).sum(1)
    assert tree.score(rows[2000:]) == pytest.approx(truth.mean(), abs=0.06)
    assert np.exp(tree.score_samples(np.indices([3] * 6).reshape(6, -1).T)).sum() == pytest.approx(0.999, abs=1e-5)


@pytest.mark.parametrize("name", ["heart", "airquality", "ozone", "pbc", "titanic"])
def test_real_tables(name):
    path = shared(f"data/tables/{name}.csv")
    model = densitas.fit(path, effort="quick", random_state=0)
    assert not [entry.error for entry in model.leaderboard if entry.error]
    alone = densitas.fit(path, candidates="independent", rules=False, effort="quick", random_state=0)
    assert model.evaluation.mean > alone.evaluation.mean
    assert np.isfinite(model.logpdf(model.sample(200, 0))).all()


def test_a_very_wide_table_finds_its_factors(rng):
    loadings = rng.normal(size=(3, 320))
    rows = rng.normal(size=(200, 3)) @ loadings + rng.normal(size=(200, 320))
    model = densitas.fit(rows[:100], effort="quick", random_state=0)
    truth = stats.multivariate_normal(cov=loadings.T @ loadings + np.eye(320)).logpdf(rows[100:]).mean()
    assert model.winner == "factors" and model.logpdf(rows[100:]).mean() > truth - 0.07 * 320


def test_too_many_columns_are_refused(rng):
    with pytest.raises(DensitasError, match="5,001 columns to model, and the limit is 5,000"):
        densitas.fit(rng.normal(size=(6, 5001)))


@pytest.mark.parametrize("cv", ["forward", "5x2cv", [(range(60), range(60, 90))]])
def test_cv_is_read_as_evaluate_reads_it(rng, cv):
    rows, options = rng.normal(size=(90, 2)), {"cv": cv, "random_state": 0}
    found = densitas.fit(rows, candidates=[Mixture(1)], **options).evaluation
    assert found.mean == pytest.approx(densitas.evaluate(Mixture(1), rows, **options).mean, abs=0.05)


def test_a_wide_table_keeps_its_structure_under_a_limit_that_is_spent_at_once(rng):
    """Columns differ in their share of noise, which must not pass for more factors."""
    rows = rng.normal(size=(200, 4)) @ rng.normal(size=(4, 320)) + rng.normal(size=(200, 320))
    assert densitas.fit(rows, time_limit=1e-3, random_state=0).description == "4 common factors"


@pytest.mark.parametrize("width", [20, 120])
def test_a_spent_time_limit_still_leaves_a_plain_sum(rng, width):
    rows = rng.normal(size=(200, width)).round(2)
    rows[:, 0] = (rows[:, 1] + rows[:, 2]).round(2)
    assert list(map(str, densitas.fit(rows, time_limit=1e-3, random_state=0).schema.rules)) == ["x0 = x1 + x2"]
