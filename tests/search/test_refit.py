"""A winner that fails only on the whole table."""

import numpy as np
import pytest

import densitas

ROWS = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], 200)


class Fragile(densitas.Mixture):
    def fit_sample(self, sample):
        if len(sample) == len(ROWS):
            raise densitas.DensitasError("No maximum.")
        return super().fit_sample(sample)


def test_the_next_best_takes_its_place():
    model = densitas.fit(ROWS, candidates={"fragile": Fragile(1), "plain": densitas.Independent()}, random_state=0)
    assert model.winner == "plain"
    assert model.leaderboard["fragile"].error == "On all rows: No maximum."
    assert model.evaluation.mean == pytest.approx(model.leaderboard["plain"].score)


def test_with_no_other_it_is_an_error():
    with pytest.raises(densitas.DensitasError, match="On all rows: No maximum"):
        densitas.fit(ROWS, candidates=[Fragile(1)], random_state=0)
