"""Kernel sums the slow way, written from the textbook formulas."""

import numpy as np
from scipy.special import log_ndtr, logsumexp

# Each kernel on [-1, 1], and its variance.
COMPACT = {
    "uniform": (lambda u: 0.5 + 0 * u, 1 / 3),
    "triangular": (lambda u: 1 - u, 1 / 6),
    "epanechnikov": (lambda u: 3 / 4 * (1 - u**2), 1 / 5),
    "biweight": (lambda u: 15 / 16 * (1 - u**2) ** 2, 1 / 7),
    "triweight": (lambda u: 35 / 32 * (1 - u**2) ** 3, 1 / 9),
    "tricube": (lambda u: 70 / 81 * (1 - u**3) ** 3, 35 / 243),
    "cosine": (lambda u: np.pi / 4 * np.cos(np.pi * u / 2), 1 - 8 / np.pi**2),
}


def log_kernel(name, z):
    if name == "gaussian":
        return -0.5 * (z * z + np.log(2 * np.pi))
    height, variance = COMPACT[name]
    u = np.abs(z) * variance**0.5
    with np.errstate(divide="ignore"):
        return np.log(np.where(u <= 1, height(np.minimum(u, 1)) * variance**0.5, 0))


def log_interval(low, high):
    near, far = np.maximum(low, -high), np.maximum(high, -low)
    return log_ndtr(-near) + np.log(-np.expm1(log_ndtr(-far) - log_ndtr(-near)))


def images(centres, low, high):
    if np.isfinite(high - low):
        turns = 2 * (high - low) * np.arange(-12, 13)[:, None]
        return np.vstack([centres + turns, 2 * low - centres + turns])
    return np.array([centres, *(2 * bound - centres for bound in (low, high) if np.isfinite(bound))])


def brute_force(data, queries, bandwidth, kernel="gaussian", weights=None, bounds=None, width=0.0, scales=1.0):
    """Log-densities, averaged over cells if they have a `width`. NaN in a query is integrated out."""
    data, queries = data.reshape(len(data), -1), queries.reshape(len(queries), -1)
    weights = np.ones(len(data)) if weights is None else weights
    bounds = bounds or [(-np.inf, np.inf)] * data.shape[1]
    sds = [h * scales for h in np.broadcast_to(bandwidth, data.shape[1])]
    mirrored = [images(column, *ends) for column, ends in zip(data.T, bounds, strict=True)]
    scores = []
    for query in queries:
        terms = np.log(weights / weights.sum())
        for x, centres, h in zip(query, mirrored, sds, strict=True):
            if np.isnan(x):
                continue
            if width:
                logs = log_interval((x - width / 2 - centres) / h, (x + width / 2 - centres) / h) - np.log(width)
            else:
                logs = log_kernel(kernel, (x - centres) / h) - np.log(h)
            terms = terms + np.logaddexp.reduce(logs)
        scores.append(logsumexp(terms))
    return np.array(scores)
