"""Kernel, histogram and nearest-neighbour estimates beside their peers: fitting plus scoring, on simulated data."""

from collections.abc import Iterator

import numpy as np
from KDEpy import FFTKDE
from scipy import stats
from scipy.special import gammaln, logsumexp
from sklearn import neighbors
from statsmodels.nonparametric.kernel_density import KDEMultivariate

import densitas
from benchmarks.harness import Job
from benchmarks.tables import stream


def normal(rows: int, columns: int, seed: int = 0) -> np.ndarray:
    return stream(seed).normal(size=(rows, columns))


def kde(data: np.ndarray, bandwidth: object, **options: object) -> densitas.KernelDensity:
    return densitas.KernelDensity(bandwidth, **options).fit(data)


def is_exact(scores: np.ndarray, data: np.ndarray, queries: np.ndarray, bandwidth: float) -> bool:
    """Whether the lowest scores and some others are within 1e-6 of brute force."""
    rows = np.r_[np.argsort(scores)[:5], 0 : len(scores) : len(scores) // 10]
    sums = [logsumexp(-0.5 * (((data - query) / bandwidth) ** 2).sum(1)) for query in queries[rows]]
    constant = np.log(len(data)) + data.shape[1] * np.log(bandwidth * np.sqrt(2 * np.pi))
    return bool(np.abs(scores[rows] - sums + constant).max() < 1e-6)


def gaussian(rows: int, count: int, columns: int, targets: tuple[float, float]) -> Iterator[Job]:
    data, queries, bandwidth = normal(rows, columns), normal(count, columns, 1), rows ** (-1 / (columns + 4))
    name = f"KDE: {rows:,} x {columns} at {count:,} points"
    yield Job(
        f"{name}, full bandwidth matrix",
        lambda: kde(data, np.atleast_2d(np.cov(data.T)) * bandwidth**2).score_samples(queries),
        "SciPy (one core)",
        lambda: stats.gaussian_kde(data.T)(queries.T),
        lambda ours, peer: np.abs(ours - np.log(peer)).max() < 1e-6,
        targets[0],
    )
    yield Job(
        name,
        lambda: kde(data, bandwidth).score_samples(queries),
        "scikit-learn (one core)",
        lambda: neighbors.KernelDensity(bandwidth=bandwidth).fit(data).score_samples(queries),
        # The peer is not exact where the density is low.
        lambda ours, peer: np.median(np.abs(ours - peer)) < 1e-3 and is_exact(ours, data, queries, bandwidth),
        targets[1],
    )


def onto_grid(rows: int) -> Job:
    data, points = normal(rows, 1), np.linspace(-7, 7, 1024)
    return Job(
        f"KDE: {rows:,} values onto 1,024 points",
        lambda: kde(data, 0.05).score_samples(points),
        "KDEpy",
        lambda: FFTKDE(bw=0.05).fit(data).evaluate(points),
        lambda ours, peer: np.abs(np.exp(ours) - peer).max() < 2e-3 and is_exact(ours, data, points[:, None], 0.05),
    )


def cross_validation(rows: int, columns: int) -> Job:
    data = normal(rows, columns)

    def held_out(bandwidths: np.ndarray) -> float:
        terms = -0.5 * (((data[:, None] - data) / bandwidths) ** 2).sum(2) - np.log(bandwidths).sum()
        np.fill_diagonal(terms, -np.inf)
        return float(logsumexp(terms, axis=1).mean())

    return Job(
        f"Bandwidths by cross-validation: {rows:,} x {columns}",
        lambda: kde(data, "cv").bandwidth_,
        "statsmodels (one core)",
        lambda: KDEMultivariate(data, "c" * columns, bw="cv_ml").bw,
        lambda ours, peer: held_out(ours) > held_out(peer) - 1e-3,
        10,
    )


def nearest_neighbours(rows: int, columns: int, k: int = 20) -> Job:
    data, queries = normal(rows, columns), normal(rows // 5, columns, 1)
    constant = np.log(k / rows) - columns / 2 * np.log(np.pi) + gammaln(columns / 2 + 1)
    return Job(
        f"Nearest-neighbour density: {rows:,} x {columns} at {len(queries):,} points",
        lambda: densitas.NeighborDensity(k).fit(data).score_samples(queries),
        "scikit-learn",
        lambda: neighbors.NearestNeighbors(n_neighbors=k, n_jobs=-1).fit(data).kneighbors(queries)[0][:, -1],
        lambda ours, radii: np.allclose(ours, constant - columns * np.log(radii)),
    )


def histogram(rows: int) -> Job:
    data = normal(rows, 1)[:, 0]
    return Job(
        f"Histogram of 50 bins, fitted and scored: {rows:,} values",
        lambda: densitas.Histogram(50).fit(data).score_samples(data),
        "NumPy and SciPy",
        lambda: stats.rv_histogram(np.histogram(data, 50), density=False).logpdf(data),
        lambda ours, peer: np.allclose(ours[data < data.max()], peer[data < data.max()]),
    )


def jobs() -> Iterator[Job]:
    yield from gaussian(25_000, 5000, 8, targets=(10, 10))
    yield onto_grid(5_000_000)
    yield cross_validation(1500, 3)
    yield nearest_neighbours(100_000, 3)
    yield histogram(1_000_000)
