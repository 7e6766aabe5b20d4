import json

import numpy as np
import pandas as pd
import pytest
from evaluation.doubles import Brittle, Nearest, Reads, line, two_classes
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import RepeatedKFold, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import ExtraTreeClassifier

from densitas import DensitasError, compare, evaluate
from densitas.selection.friedman import friedman
from densitas.selection.significance import holm

X, Y = two_classes()
MODELS = {"bayes": GaussianNB(), "near": Nearest()}
REPEATED = RepeatedKFold(n_splits=10, n_repeats=3, random_state=0)


def gaps(result):
    return result.evaluations["bayes"].scores - result.evaluations["near"].scores


def test_every_model_sees_the_splits_of_evaluate():
    result = compare(MODELS, X, Y)
    assert all(np.array_equal(result.evaluations[n].scores, evaluate(m, X, Y).scores) for n, m in MODELS.items())


@pytest.mark.parametrize(
    ("cv", "test", "factor"),
    [
        ("kfold", "auto", 1 / 10 + 1 / 9),
        ("subsample", "corrected-t", 1 / 30 + 3 / 7),
        (REPEATED, "auto", 1 / 10 + 1 / 9),
    ],
)
def test_the_corrected_t_test(cv, test, factor):
    result = compare(MODELS, X, Y, cv, test=test)
    d, pair = gaps(result), result.pair("bayes", "near")
    se = np.sqrt(factor * d.var(ddof=1))
    assert (pair.difference, pair.se) == pytest.approx((d.mean(), se))
    assert pair.p_value == pytest.approx(2 * stats.t.sf(abs(d.mean()) / se, len(d) - 1))
    assert pair.interval == pytest.approx(stats.t.interval(0.95, len(d) - 1, d.mean(), se))


def probabilities():
    pair = compare(MODELS, X, Y, REPEATED, rope=0.1).pair("bayes", "near")
    return pair.prob_better, pair.prob_equivalent, pair.prob_worse


def test_the_posterior_is_baycomps():
    baycomp = pytest.importorskip("baycomp")
    scores = [cross_val_score(model, X, Y, cv=REPEATED) for model in MODELS.values()]
    assert probabilities() == pytest.approx(baycomp.two_on_single(*scores, rope=0.1, runs=3))


def test_the_posterior_is_as_baycomp_gave_it():
    assert probabilities() == pytest.approx((0.944130006, 0.055822079, 4.7916e-05), abs=1e-8)


def test_the_posterior_density_integrates_to_its_probabilities():
    pair = compare(MODELS, X, Y).pair("near", "bayes")
    assert integrate.quad(pair.posterior.pdf, -5, -pair.rope)[0] == pytest.approx(pair.prob_worse)


def test_5x2cv_is_as_published():
    results = {test: compare(MODELS, X, Y, "5x2cv", test=test) for test in ("5x2cv-t", "5x2cv-f")}
    d = gaps(results["5x2cv-t"]).reshape(5, 2)
    variances = ((d - d.mean(1, keepdims=True)) ** 2).sum(1)
    t, f = d[0, 0] / np.sqrt(variances.sum() / 5), (d**2).sum() / (2 * variances.sum())
    found = [result.pairs[0].p_value for result in results.values()]
    assert found == pytest.approx([2 * stats.t.sf(abs(t), 5), stats.f.sf(f, 10, 5)])


def test_a_holdout_takes_mcnemar_or_a_paired_test():
    result = compare(MODELS, X, Y, "holdout")
    d = result.evaluations["bayes"].row_scores - result.evaluations["near"].row_scores
    assert result.test == "mcnemar"
    assert result.pairs[0].p_value == pytest.approx(stats.binomtest(int(np.sum(d > 0)), int(np.nansum(d**2))).pvalue)
    result = compare([LinearRegression(), Ridge(30)], *line(), "holdout", "neg_mean_squared_error")
    rows = [found.row_scores for found in result.evaluations.values()]
    assert result.pairs[0].p_value == pytest.approx(stats.ttest_rel(*rows, nan_policy="omit").pvalue)


@pytest.mark.parametrize("cv", ["kfold", "holdout", "subsample", "5x2cv", "loo", ".632+", "forward"])
def test_identical_models_do_not_differ(cv):
    models = {"a": ExtraTreeClassifier(), "b": ExtraTreeClassifier()}
    pair = compare(models, X[:30], Y[:30], cv, repeats=10 if cv == ".632+" else None).pair("a", "b")
    assert (pair.difference, pair.p_value, pair.verdict) == (0, 1, "equivalent")


def test_folds_that_agree_exactly_give_no_certainty():
    y = np.arange(20) % 2
    assert 1e-5 < compare([Reads(), DummyClassifier()], y[:, None], y).pairs[0].p_value < 0.01


@pytest.mark.parametrize("cv", ["kfold", "subsample"])
def test_equally_good_models_are_rarely_told_apart(cv):
    models = {"a": Nearest(0), "b": Nearest(1)}
    results = [compare(models, *two_classes(100, 1.5, seed), cv, random_state=seed) for seed in range(150)]
    false = sum(result.pairs[0].p_value < 0.05 for result in results)
    assert false <= stats.binom.ppf(0.95, 150, 0.05)
    if cv == "subsample":
        plain = [stats.ttest_rel(*(found.scores for found in r.evaluations.values())).pvalue for r in results]
        assert np.mean(np.array(plain) < 0.05) > 0.45


def test_verdicts_and_the_table():
    features, y = line()
    models = {"mean": DummyRegressor(), "ols": LinearRegression(), "ridge": Ridge(1e-3), "shrunk": Ridge(25)}
    result = compare(models, pd.DataFrame(features), y)
    verdicts = [result.pair("ols", other).verdict for other in ("mean", "ridge", "shrunk")]
    assert verdicts == ["better", "equivalent", "not enough data to tell"]
    assert result.pair("mean", "ols").conclusion.startswith("mean is worse than ols")
    assert result.table["model"].tolist()[-1] == "mean" and repr(result).endswith(result.conclusion)
    assert min(pair.p_value for pair in result.pairs) == 6 * min(pair.raw_p_value for pair in result.pairs)
    assert json.loads(json.dumps(result.summary()))["best"] == result.best


@settings(derandomize=True, deadline=None)
@given(st.lists(st.floats(0, 1), min_size=1, max_size=8), st.floats(0.001, 0.5))
def test_holm_rejects_what_the_step_down_rule_does(p_values, level):
    rejected = 0
    while rejected < len(p_values) and sorted(p_values)[rejected] * (len(p_values) - rejected) < level:
        rejected += 1
    assert sorted(np.array(p_values)[holm(np.array(p_values)) < level]) == sorted(p_values)[:rejected]


def test_a_failure_is_reported_beside_the_rest():
    with pytest.warns(UserWarning, match="brittle failed"):
        result = compare({"brittle": Brittle(), **MODELS}, X, Y)
    assert result.best == "bayes" and "diverged" in result.table["error"][-1] and "diverged" in repr(result)
    with pytest.raises(DensitasError, match="because it failed"):
        result.pair("bayes", "brittle")


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        ({"a": Nearest()}, {}, "at least 2 models"),
        ({"a": Nearest(), "b": Ridge()}, {}, "different sorts"),
        ({"a": Brittle(), "b": Brittle()}, {}, "a failed.*\nb failed"),
        (MODELS, {"test": "mcnemar"}, "not valid"),
        (MODELS, {"rope": -1}, "rope must be"),
    ],
)
def test_mistakes_are_named(models, options, message):
    with pytest.raises(DensitasError, match=message):
        compare(models, X, Y, **options)


def test_friedman_agrees_with_scipy_and_the_published_critical_value():
    scores = (np.random.default_rng(0).normal(size=(14, 4)) + np.array([0, 3, 0.2, 1])).round(1)
    result = friedman(pd.DataFrame(scores, columns=list("abcd")))
    assert (result.statistic, result.p_value) == pytest.approx(tuple(stats.friedmanchisquare(*scores.T)))
    assert result.critical_difference == pytest.approx(2.569 * np.sqrt(4 * 5 / (6 * 14)), abs=1e-3)
    assert result.pair("a", "c").raw_p_value == stats.wilcoxon(scores[:, 0], scores[:, 2]).pvalue
    assert (result.best, result.pair("b", "a").verdict, result.pair("a", "b").verdict) == ("b", "better", "worse")
    assert "b ranks first" in repr(result)


def test_friedman_takes_comparisons_and_names_gaps():
    results = {seed: compare(MODELS, *two_classes(seed=seed), 3) for seed in range(3)}
    assert friedman(results).ranks == {"bayes": 1, "near": 2}
    assert friedman({"a": [1, 2], "b": [1, 2]}).p_value == 1
    with pytest.raises(DensitasError, match="'b' has no finite score on data set 2"):
        friedman([{"a": 1, "b": 2}, {"a": 1}])
