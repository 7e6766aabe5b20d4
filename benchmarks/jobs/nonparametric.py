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
    return densitas.KernelDensity(bandwidth, schema="continuous", **options).fit(data)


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
        "SciPy",
        lambda: stats.gaussian_kde(data.T)(queries.T),
        lambda ours, peer: np.abs(ours - np.log(peer)).max() < 1e-6,
        targets[0],
    )
    yield Job(
        name,
        lambda: kde(data, bandwidth).score_samples(queries),
        "scikit-learn",
        lambda: neighbors.KernelDensity(bandwidth=bandwidth).fit(data).score_samples(queries),
        # The peer is not exact where the density is low.
        lambda ours, peer: np.median(np.abs(ours - peer)) < 1e-3 and is_exact(ours, data, queries, bandwidth),
        targets[1],
    )


def compact(rows: int, count: int) -> Job:
    data, queries = normal(rows, 1), normal(count, 1, 1)
    return Job(
        f"KDE, Epanechnikov kernel: {rows:,} x 1 at {count:,} points",
        lambda: kde(data, 0.3 / np.sqrt(5), kernel="epanechnikov").score_samples(queries),
        "scikit-learn",
        lambda: neighbors.KernelDensity(bandwidth=0.3, kernel="epanechnikov").fit(data).score_samples(queries),
        lambda ours, peer: np.abs(np.exp(ours) - np.exp(peer)).max() < 1e-6,
    )


def onto_grid(rows: int) -> Job:
    data, points = normal(rows, 1), np.linspace(-6, 6, 1024)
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
        "statsmodels",
        lambda: KDEMultivariate(data, "c" * columns, bw="cv_ml").bw,
        lambda ours, peer: held_out(ours) > held_out(peer) - 1e-3,
        100,
    )


def growth(rows: int, columns: int) -> Job:
    """Against ten runs on a tenth of the rows and points: 1x is linear growth, and 0.1x would be quadratic."""
    data, queries = normal(rows, columns), normal(rows, columns, 1)

    def run(count: int) -> np.ndarray:
        return kde(data[:count], count ** (-1 / (columns + 4))).score_samples(queries[:count])

    return Job(
        f"KDE: {rows:,} x {columns} at as many points",
        lambda: run(rows),
        "itself, 10 times on a tenth",
        lambda: [run(rows // 10) for _ in range(10)],
        lambda ours, _: is_exact(ours, data, queries, rows ** (-1 / (columns + 4))),
        0.7,
    )


def nearest_neighbours(rows: int, columns: int, k: int = 20) -> Job:
    data, queries = normal(rows, columns), normal(rows // 5, columns, 1)
    constant = np.log(k / rows) - columns / 2 * np.log(np.pi) + gammaln(columns / 2 + 1)
    return Job(
        f"Nearest-neighbour density: {rows:,} x {columns} at {len(queries):,} points",
        lambda: densitas.NeighborDensity(k, schema="continuous").fit(data).score_samples(queries),
        "scikit-learn",
        lambda: neighbors.NearestNeighbors(n_neighbors=k).fit(data).kneighbors(queries)[0][:, -1],
        lambda ours, radii: np.allclose(ours, constant - columns * np.log(radii)),
    )


def histogram(rows: int) -> Job:
    data = normal(rows, 1)[:, 0]
    return Job(
        f"Histogram of 50 bins, fitted and scored: {rows:,} values",
        lambda: densitas.Histogram(50, schema="continuous").fit(data).score_samples(data),
        "NumPy and SciPy",
        lambda: stats.rv_histogram(np.histogram(data, 50), density=False).logpdf(data),
        lambda ours, peer: np.allclose(ours[data < data.max()], peer[data < data.max()]),
    )


def kernel_queries(rows: int) -> Iterator[Job]:
    data, points = normal(rows, 1)[:, 0], np.linspace(-3, 3, 500)
    ours, peer = kde(data, 0.2), stats.gaussian_kde(data, 0.2 / data.std(ddof=1))
    yield Job(
        f"CDF of a KDE: {rows:,} values at 500 points",
        lambda: ours.distribution_.cdf(points),
        "SciPy",
        lambda: [peer.integrate_box_1d(-np.inf, point) for point in points],
        np.allclose,
    )
    yield Job(
        f"Sample 100,000 from a KDE of {rows:,} values",
        lambda: ours.sample(100_000, 0),
        "SciPy",
        lambda: peer.resample(100_000, 0),
        lambda a, b: stats.ks_2samp(a.ravel(), b.ravel()).pvalue > 1e-4,
    )


def jobs() -> Iterator[Job]:
    for columns in (2, 8, 32):
        yield from gaussian(25_000, 5000, columns, targets=(10, 30))
    yield from gaussian(500, 500, 2, targets=(2, 2))
    yield compact(25_000, 5000)
    yield onto_grid(5_000_000)
    yield cross_validation(1500, 3)
    yield growth(1_000_000, 1)
    yield growth(1_000_000, 2)
    yield nearest_neighbours(100_000, 3)
    yield nearest_neighbours(2000, 3)
    yield from map(histogram, (1000, 1_000_000))
    yield from kernel_queries(10_000)
