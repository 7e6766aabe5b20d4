"""The default model of a simulated mixed table, beside a random forest for each column."""

from collections.abc import Iterator
from functools import cache, partial

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.neighbors import NearestNeighbors

import densitas
from benchmarks.harness import Job
from benchmarks.real import coded, numbers_of
from benchmarks.tables import blanked, mixed

ASKED, ROUNDS = 5000, 4


def on_a_table(rows: int) -> Iterator[Job]:
    frame, size = mixed(rows + ASKED, numbers=7, labels=4, seed=rows), f"{rows:,} x 11"
    train, test, numbers = frame[:rows], frame[rows:].reset_index(drop=True), numbers_of(frame)
    known, asked, holes = coded(train, frame), coded(test, frame), blanked(test, 0.2)

    def fit_forests() -> dict:
        kinds = {name: RandomForestRegressor if name in numbers else RandomForestClassifier for name in frame}
        options = {"max_features": "sqrt", "min_samples_leaf": 5, "n_jobs": -1}
        return {name: kind(**options).fit(known.drop(columns=name), known[name]) for name, kind in kinds.items()}

    fit = partial(densitas.fit, train, random_state=0)
    model, forests = cache(fit), cache(fit_forests)

    def guess(name: str, rows: pd.DataFrame = asked) -> np.ndarray:
        return forests()[name].predict(rows.drop(columns=name))

    def impute() -> pd.DataFrame:
        filled = coded(holes, frame).fillna(known.median().round())
        for name in list(frame) * ROUNDS:
            filled.loc[holes[name].isna(), name] = guess(name, filled[holes[name].isna()])
        return filled

    def is_as_near(ours: object, peer: object, columns: object = "n0") -> bool:
        return np.abs(ours - test[columns]).mean(axis=None) < 1.05 * np.abs(peer - test[columns]).mean(axis=None)

    def fits_as_well(ours: densitas.Model, peer: dict) -> bool:
        return is_as_near(ours.predict(test, "n0"), peer["n0"].predict(asked.drop(columns="n0")))

    yield Job(f"`fit`: {size}", fit, "a forest of 100 trees for each column", fit_forests, fits_as_well)
    given = f"{ASKED:,} rows, model of {size}"
    yield Job(f"`predict`: {given}", lambda: model().predict(test, "n0"), "one forest", lambda: guess("n0"), is_as_near)
    yield Job(
        f"`impute`, 20% missing: {given}",
        lambda: model().impute(holes),
        f"those forests, {ROUNDS} rounds",
        impute,
        lambda ours, peer: is_as_near(ours[numbers], peer[numbers], numbers),
    )
    yield Job(
        f"`explain`: {given}",
        lambda: model().explain(test),
        "every forest's prediction",
        lambda: [guess(name) for name in frame],
        lambda ours, peer: np.corrcoef(ours.n0, np.abs(peer[0] - test.n0))[0, 1] > 0.3,
    )
    nearest = NearestNeighbors(n_jobs=-1).fit(known / known.std())
    yield Job(
        f"`anomaly_score`: {given}",
        lambda: model().anomaly_score(test),
        "k-NN distances",
        lambda: nearest.kneighbors(asked / known.std())[0].mean(1),
        lambda ours, peer: np.corrcoef(ours, peer)[0, 1] > 0.3,
    )


def sampling() -> Job:
    from arfpy.arf import arf

    frame = mixed(3000)
    model = densitas.fit(frame, random_state=0)
    np.in1d = np.isin  # noqa: NPY201  arfpy calls a name that NumPy has dropped
    forest = arf(frame.astype({"c0": "category", "c1": "category"}), verbose=False, max_iters=3)
    forest.forde()
    forest.factor_cols = pd.concat([forest.factor_cols, forest.factor_cols.reset_index(drop=True)])  # used both ways

    def alike(*samples: pd.DataFrame) -> bool:
        return all(np.allclose(x.iloc[:, :6].astype(float).mean(), frame.iloc[:, :6].mean(), atol=0.1) for x in samples)

    return Job(
        "`sample`: 50,000 x 8",
        partial(model.sample, 50_000, 0),
        "arfpy (one core)",
        partial(forest.forge, 50_000),
        alike,
    )


def jobs() -> Iterator[Job]:
    for rows in (1000, 10_000):
        yield from on_a_table(rows)
    yield sampling()
