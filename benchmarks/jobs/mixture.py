"""Mixtures beside scikit-learn's GaussianMixture and StepMix."""

from collections.abc import Iterator

import numpy as np
from sklearn.mixture import GaussianMixture
from stepmix.stepmix import StepMix
from stepmix.utils import get_mixed_descriptor

import densitas
from benchmarks.harness import Job
from benchmarks.tables import blanked, clusters, mixed

STEPS = {"max_iter": 30, "n_init": 1, "random_state": 0}


def em(rows: int, columns: int, components: int, target: float) -> Job:
    data = clusters(rows, columns, components)
    return Job(
        f"EM, whole fit: {rows:,} x {columns}, {components} components, 30 steps",
        lambda: densitas.Mixture(components, tol=0, **STEPS).fit(data),
        "scikit-learn",
        lambda: GaussianMixture(components, tol=0, **STEPS).fit(data),
        # The two start from different points, so they may end at different optima.
        lambda ours, peer: ours.n_iter_ == peer.n_iter_ == 30 and ours.score(data) > peer.score(data) - 0.2,
        target,
    )


def em_with_everything(rows: int) -> Job:
    frame = mixed(rows)
    frame[["c0", "c1"]] = frame[["c0", "c1"]].apply(lambda column: column.factorize()[0])
    frame, weights = blanked(frame, 0.1), np.random.default_rng(0).uniform(1, 2, rows)
    coded, measurement = get_mixed_descriptor(frame, continuous_nan=list(frame)[:6], categorical_nan=["c0", "c1"])
    schema = dict.fromkeys(frame, "continuous") | {"c0": "categorical", "c1": "categorical"}
    quiet = {"abs_tol": 0, "rel_tol": 0, "progress_bar": 0}
    return Job(
        f"EM with labels, 10% missing and weights: {rows:,} x 8, 8 diagonal components",
        lambda: densitas.Mixture(8, covariance="diagonal", tol=0, schema=schema, **STEPS).fit(
            frame, sample_weight=weights
        ),
        "StepMix",
        lambda: StepMix(8, measurement=measurement, **quiet, **STEPS).fit(coded, sample_weight=weights),
        lambda ours, peer: ours.score(frame) > peer.score(coded) - 0.1,
    )


def choosing_the_size(rows: int) -> Job:
    data = clusters(rows, 5, 4)
    return Job(
        f"A mixture's size by BIC: {rows:,} x 5",
        lambda: densitas.Mixture(random_state=0).fit(data),
        "scikit-learn, 1 to 8 components",
        lambda: min((GaussianMixture(k, random_state=0).fit(data) for k in range(1, 9)), key=lambda fit: fit.bic(data)),
        lambda ours, peer: ours.score(data) > peer.score(data) - 0.1,
    )


def latent_tree(rows: int, states: int) -> Job:
    frame = mixed(2 * rows, numbers=0, labels=20).apply(lambda column: column.factorize()[0])
    train, test, schema = frame[:rows], frame[rows:], dict.fromkeys(frame, "categorical")
    return Job(
        f"Latent tree of {states} states: {rows:,} x 20 labels",
        lambda: densitas.LatentTree(states, schema=schema, random_state=0).fit(train),
        f"StepMix, {states} classes",
        lambda: StepMix(states, measurement="categorical", max_iter=100, random_state=0, progress_bar=0).fit(train),
        lambda ours, peer: ours.score(test) > peer.score(test) - 0.1,
    )


def jobs() -> Iterator[Job]:
    yield em(100_000, 8, 16, target=10)
    yield em_with_everything(30_000)
    yield choosing_the_size(30_000)
    yield latent_tree(10_000, 32)
