import numpy as np
import pytest
from evaluation.doubles import Normal
from scipy import stats

import densitas
from densitas import DensitasError, compare, evaluate, select

POINTS = np.random.default_rng(0).normal(size=(60, 3)) * [1, 10, 0.1] + 5


@pytest.mark.parametrize("cv", ["loo", "kfold", "subsample"])
def test_a_multivariate_normal_scores_as_if_refitted(cv, monkeypatch):
    if cv != "subsample":
        monkeypatch.setattr(densitas.Parametric, "fit", None)
    found = evaluate(densitas.Parametric("multivariate_normal"), POINTS, cv=cv)
    assert found.scores == pytest.approx(evaluate(Normal(), POINTS, cv=cv).scores)


def test_families_of_counts_and_of_reals_compete_fairly():
    counts = np.random.default_rng(0).poisson(6, 500)
    models = {name: densitas.Parametric(name) for name in ("exponential", "gamma", "poisson")}
    result = compare(models, counts)
    assert result.best == "poisson"
    assert result.evaluations["poisson"].mean == pytest.approx(stats.poisson(6).logpmf(counts).mean(), abs=0.02)
    assert select(models, counts, cv=3).model.params_["rate"] == pytest.approx(counts.mean())


def test_the_nearest_neighbour_estimate_is_refused():
    with pytest.raises(DensitasError, match='bandwidth="adaptive"'):
        evaluate(densitas.NeighborDensity(), POINTS)
