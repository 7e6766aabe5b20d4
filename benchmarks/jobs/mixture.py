"""Mixtures beside scikit-learn's GaussianMixture and StepMix."""

import pickle
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import skops.io
from scipy import optimize, special, stats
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
    for count in (100_000, 100):
        yield Job(
            f"Sample {count:,} x 8 from 4 components",
            partial(ours.sample, count, 0),
            "scikit-learn",
            lambda count=count: peer.sample(count)[0],
            lambda a, b, count=count: np.allclose(a.std(0), b.std(0), rtol=4 / count**0.5),
        )
    yield from questions(ours.distribution_, peer)
    model = densitas.fit(data[:5000], candidates=[ours], random_state=0)
    with tempfile.TemporaryDirectory() as folder:
        own, other = Path(folder, "model.densitas"), Path(folder, "peer")
        for name, dump, load in (("skops", skops.io.dump, skops.io.load), ("pickle", pickled, unpickled)):
            model.save(own)
            dump(peer, other)
            saves = partial(model.save, own), name, partial(dump, peer, other)
            yield Job("Save a mixture", *saves, lambda *_: own.stat().st_size > 0 < other.stat().st_size)
            loads = partial(densitas.load, own), name, partial(load, other)
            yield Job("Load a mixture", *loads, lambda a, b: abs(a.logpdf(data).mean() - b.score(data)) < 0.1)


def pickled(model: object, path: Path) -> None:
    path.write_bytes(pickle.dumps(model))


def unpickled(path: Path) -> object:
    return pickle.loads(path.read_bytes())


def questions(ours: densitas.Distribution, peer: GaussianMixture) -> Iterator[Job]:
    """Beside the formulas that a user would write on scikit-learn's parameters."""
    weights, means, covariances = peer.weights_, peer.means_, peer.covariances_
    sds, middle = np.sqrt(covariances[:, 0, 0]), means[0]

    def below(count: int) -> float:
        parts = zip(weights, means[:, :count], covariances[:, :count, :count], strict=True)
        return sum(weight * stats.multivariate_normal(mean, cov).cdf(middle[:count]) for weight, mean, cov in parts)

    limits = [{f"x{j}": (None, middle[j])} for j in range(3)]
    yield Job(
        "P(one interval given two others)",
        lambda: ours.given(limits[0] | limits[1]).probability(limits[2]),
        "SciPy by hand",
        lambda: below(3) / below(2),
        lambda a, b: abs(a - b) < 2e-3,
    )

    def quantile(share: float) -> float:
        return optimize.brentq(lambda x: weights @ special.ndtr((x - means[:, 0]) / sds) - share, -100, 100)

    for shares in ([0.9], np.linspace(0.001, 0.999, 1000)):
        yield Job(
            f"{len(shares):,} quantile{'s' * (len(shares) > 1)} of a marginal",
            lambda shares=shares: ours.marginal("x0").quantile(shares),
            "SciPy by hand",
            lambda shares=shares: [quantile(share) for share in shares],
            lambda a, b: np.median(np.abs(a - b)) < 1e-3,
        )
    edge = quantile(0.95)

    def rejected() -> np.ndarray:
        rows = peer.sample(200_000)[0]
        return rows[rows[:, 0] > edge]

    yield Job(
        "Sample 10,000 x 8, given an event of probability 5%",
        lambda: ours.given({"x0": (edge, None)}).sample(10_000, 0).to_numpy(),
        "scikit-learn, by rejection",
        rejected,
        lambda a, b: np.allclose(a.mean(0), b.mean(0), atol=0.2),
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
    yield em(100_000, 8, 16, target=12)
    yield em(100_000, 3, 16, target=20)
    yield em(20_000, 36, 8, target=5)
    yield em(400, 4, 3, target=3)
    yield em_with_everything(300)
    yield em_with_everything(30_000)
    yield from map(choosing_the_size, (500, 100_000))
    yield from map(latent_tree, (1000, 20_000), (16, 64))
    yield from uses()
