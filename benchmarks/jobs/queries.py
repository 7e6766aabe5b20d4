"""Imputing, sampling and explaining with the default model of a simulated mixed table."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from arfpy.arf import arf
from sklearn.ensemble import RandomForestRegressor
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

import densitas
from benchmarks.harness import Job
from benchmarks.tables import blanked, mixed


def imputing(rows: int) -> Job:
    truth = mixed(rows, numbers=8, labels=0)
    holes = blanked(truth, 0.1)
    forest = RandomForestRegressor(40, max_features=0.5, min_samples_leaf=2, n_jobs=-1, random_state=0)

    def error(filled: object) -> float:
        return float(np.abs((np.asarray(filled) - truth) / truth.std()).to_numpy().mean())

    return Job(
        f"Fit and impute {rows:,} x 8 with 10% gaps",
        lambda: densitas.fit(holes, random_state=0).impute(holes),
        "IterativeImputer, 40 trees, 10 rounds",
        lambda: IterativeImputer(forest, random_state=0).fit_transform(holes),
        lambda ours, peer: error(ours) < 1.02 * error(peer),
        10 if rows > 10_000 else 2,
    )


def jobs() -> Iterator[Job]:
    frame = mixed(3000)
    model = densitas.fit(frame, random_state=0)
    np.in1d = np.isin  # noqa: NPY201  arfpy calls a name that NumPy has dropped
    forest = arf(frame.astype({"c0": "category", "c1": "category"}), verbose=False, max_iters=3)
    forest.forde()
    forest.factor_cols = pd.concat([forest.factor_cols, forest.factor_cols.reset_index(drop=True)])  # used both ways

    def alike(ours: pd.DataFrame, peer: pd.DataFrame) -> bool:
        return all(
            np.allclose(rows.iloc[:, :6].astype(float).mean(), frame.iloc[:, :6].mean(), atol=0.1)
            for rows in (ours, peer)
        )

    for rows in (10_000, 100_000):
        ours, peer = partial(model.sample, rows, 0), partial(forest.forge, rows)
        yield Job(f"Sample {rows:,} mixed rows", ours, "arfpy", peer, alike, 100)
    yield Job(
        "Explain 3,000 x 8",
        lambda: model.explain(frame),
        "our logpdf, 5 times a column",
        lambda: [model.logpdf(frame) for _ in range(5 * frame.shape[1])],
        lambda ours, peer: np.corrcoef(ours.sum(axis=1), peer[0])[0, 1] < -0.5,
        1,
    )
    yield imputing(500)
    yield imputing(50_000)
