"""Mixtures beside scikit-learn's GaussianMixture and StepMix."""

import pickle
import tempfile
from collections.abc import Iterator
from pathlib import Path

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
        lambda ours, peer: ours.n_iter_ == peer.n_iter_ == 30 and ours.score(data) > peer.score(data) - 0.1,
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
        f"EM with labels, 10% gaps and weights: {rows:,} x 8, 8 diagonal components",
        lambda: densitas.Mixture(8, covariance="diagonal", tol=0, schema=schema, **STEPS).fit(
            frame, sample_weight=weights
        ),
        "StepMix",
        lambda: StepMix(8, measurement=measurement, **quiet, **STEPS).fit(coded, sample_weight=weights),
        lambda ours, peer: ours.score(frame) > peer.score(coded) - 0.1,
    )


def uses() -> Iterator[Job]:
    data = clusters(100_000, 8, 4)
    ours = densitas.Mixture(4, method="ml", schema="continuous", random_state=0).fit(data)
    peer = GaussianMixture(4, random_state=0).fit(data)
    for rows in (data, data[:1]):
        yield Job(
            f"Score {len(rows):,} x 8 under 4 components",
            lambda rows=rows: ours.score_samples(rows),
            "scikit-learn",
            lambda rows=rows: peer.score_samples(rows),
            lambda a, b: np.allclose(a, b, atol=1e-3),
        )
    yield Job(
        "Sample 100,000 x 8 from 4 components",
        lambda: ours.sample(100_000, 0),
        "scikit-learn",
        lambda: peer.sample(100_000)[0],
        lambda a, b: np.allclose(np.cov(a.T), np.cov(b.T), atol=0.5),
    )
    with tempfile.TemporaryDirectory() as folder:
        model_file, pickled = Path(folder, "model.densitas"), Path(folder, "model.pickle")
        densitas.fit(data[:5000], candidates=[ours], random_state=0).save(model_file)
        pickled.write_bytes(pickle.dumps(peer))
        yield Job(
            "Load a saved mixture",
            lambda: densitas.load(model_file),
            "pickle",
            lambda: pickle.loads(pickled.read_bytes()),
            lambda a, b: abs(a.logpdf(data).mean() - b.score(data)) < 0.1,
        )


def jobs() -> Iterator[Job]:
    yield em(100_000, 8, 16, target=12)
    yield em(100_000, 3, 16, target=20)
    yield em(20_000, 36, 8, target=5)
    yield em(400, 4, 3, target=3)
    yield em_with_everything(300)
    yield em_with_everything(30_000)
    yield from uses()
