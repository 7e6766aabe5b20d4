"""EM, scoring and sampling beside scikit-learn's GaussianMixture, on simulated clusters."""

from collections.abc import Iterator

import numpy as np
from sklearn.mixture import GaussianMixture

import densitas
from benchmarks.harness import Job


def clusters(rows: int, columns: int, components: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    centres = 3 * rng.normal(size=(components, columns))
    return centres[rng.integers(components, size=rows)] + rng.normal(size=(rows, columns))


def em(rows: int, columns: int, components: int, target: float) -> Job:
    data = clusters(rows, columns, components)
    options = {"max_iter": 30, "tol": 0, "n_init": 1, "random_state": 0}
    return Job(
        f"EM, whole fit: {rows:,} x {columns}, {components} components, 30 steps",
        lambda: densitas.Mixture(components, **options).fit(data),
        "scikit-learn",
        lambda: GaussianMixture(components, **options).fit(data),
        # The two start from different points, so they may end at different optima.
        lambda ours, peer: ours.n_iter_ == peer.n_iter_ == 30 and ours.score(data) > peer.score(data) - 0.1,
        target,
    )


def jobs() -> Iterator[Job]:
    yield em(100_000, 8, 16, target=12)
    yield em(100_000, 3, 16, target=20)
    yield em(20_000, 36, 8, target=5)
    yield em(400, 4, 3, target=3)
