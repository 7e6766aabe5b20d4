"""The E step of a Gaussian mixture with labels and missing values, and the statistics that it gathers.

A Gaussian's log-density is linear in the features (1, x, x xᵀ), and so are its statistics. Each tile therefore
costs two matrix products with a softmax between them. A missing value enters the features as 0, and its exact effect
is added for the rows that have one.
"""

import math

import numpy as np
import scipy.linalg  # noqa: F401  a kernel's np.dot is SciPy's BLAS, which `serial_blas` must find loaded

from densitas.models.mixture.inversion import inverses, invert
from densitas.numerics.arrays import Floats, Ints
from densitas.numerics.jit import jit, summing_jit
from densitas.numerics.scalar import LOG_2PI, fast_exp, fast_log

# The features cancel to about 1e-16 of (distance from the origin / sd)², so past this a component gets its own origin.
_TIGHT = 1e5
_ROUNDING = 2e-15


@jit
def linear_form(log_weights: Floats, means: Floats, covariances: Floats) -> tuple[Floats, Floats, Floats, Ints]:
    """Each component's coefficients of the features, its precision and its origin; and which have their own."""
    count, blocks, size = means.shape
    precisions, log_dets = inverses(covariances, np.zeros(blocks * size))
    coefficients = np.zeros((count, 1 + blocks * size * (size + 3) // 2))
    origins, tight, found = np.zeros((blocks * size, count)), np.empty(count, np.int64), 0
    for k in range(count):
        distance = 0.0
        for j in range(blocks * size):
            distance += means[k, j // size, j % size] ** 2 * precisions[j, j % size, k]
        if distance > _TIGHT:
            tight[found], found = k, found + 1
            for j in range(blocks * size):
                origins[j, k] = means[k, j // size, j % size]
        coefficients[k, 0] = log_weights[k] - 0.5 * (blocks * size * LOG_2PI + log_dets[k])
        feature = 1 + blocks * size
        for block in range(blocks):
            for a in range(size):
                j = block * size + a
                for b in range(size):
                    coefficients[k, 1 + j] += precisions[j, b, k] * (means[k, block, b] - origins[block * size + b, k])
                coefficients[k, 0] -= 0.5 * coefficients[k, 1 + j] * (means[k, block, a] - origins[j, k])
                for b in range(a + 1):
                    coefficients[k, feature] = -precisions[j, b, k] * (0.5 if a == b else 1.0)
                    feature += 1
    return coefficients, precisions, origins, tight[:found]


@jit
def _features(values: Floats, blur: Floats, origin: Floats, size: int, features: Floats) -> int:
    """Fill in a tile's features about `origin`, and count its missing values."""
    columns, length = values.shape
    feature, absent = 1 + columns, 0
    for j in range(columns):
        shift, x = origin[j], features[1 + j]
        for i in range(length):
            absent += math.isnan(values[j, i])
            x[i] = 0.0 if math.isnan(values[j, i]) else values[j, i] - shift
        for other in range(j - j % size, j):
            y, product = features[1 + other], features[feature]
            for i in range(length):
                product[i] = x[i] * y[i]
            feature += 1
        product = features[feature]
        for i in range(length):
            product[i] = x[i] * x[i] + blur[j, i]
        feature += 1
    return absent


@summing_jit
def _softmax(logits: Floats, weights: Floats, top: Floats, total: Floats) -> float:
    """Turn (component, row) logits into weighted responsibilities, and return the weighted log-likelihood."""
    count, length = logits.shape
    for i in range(length):
        top[i] = logits[0, i]
    for k in range(1, count):
        for i in range(length):
            top[i] = logits[k, i] if logits[k, i] > top[i] else top[i]
    _exponentiate(logits, top, total)
    log_likelihood = 0.0
    for i in range(length):
        log_likelihood += weights[i] * (top[i] + fast_log(total[i]) + 0.0 * total[i])  # the 0 lets NaN through
        total[i] = weights[i] / total[i]
    for k in range(count):
        for i in range(length):
            logits[k, i] *= total[i]
    return log_likelihood


@jit
def _exponentiate(logits: Floats, top: Floats, total: Floats) -> None:
    for i in range(len(total)):
        total[i] = 0.0
    for k in range(len(logits)):
        for i in range(len(total)):
            logit = logits[k, i] - top[i]
            # Tiny shares would make the next product crawl through subnormal numbers.
            logits[k, i] = 0.0 if logit < -200.0 else fast_exp(logit)
            total[i] += logits[k, i]


@jit
def _integrate_missing(
    values: Floats,
    weights: Floats,
    linear: Floats,
    precisions: Floats,
    origins: Floats,
    logits: Floats,
    first: Floats,
    second: Floats,
) -> None:
    """Correct the logits of the rows with missing values, and gather what their missing values add to the moments.

    Given the rest of a row, its missing values m have covariance C = (P_mm)⁻¹ and mean C g, where P is the
    precision and g the log-density's slope at 0. `second` gathers half of the second moments: its transpose is the
    other half.
    """
    columns, size, count = precisions.shape
    absent, block_start = np.empty(columns, np.int64), np.empty(columns + 1, np.int64)
    x, slope, fill = np.empty((columns, count)), np.empty((columns, count)), np.empty((columns, count))
    spread, log_dets, share = np.empty((columns, size, count)), np.empty(count), np.empty(count)
    for i in range(len(weights)):
        found = blocks = 0
        for j in range(columns):
            if math.isnan(values[j, i]):
                if found == 0 or absent[found - 1] // size != j // size:
                    block_start[blocks], blocks = found, blocks + 1
                absent[found], found = j, found + 1
        if found == 0:
            continue
        block_start[blocks] = found
        for k in range(count):
            share[k], log_dets[k] = logits[k, i] + 0.5 * found * LOG_2PI, 0.0
        for block in range(blocks):
            start, stop = block_start[block], block_start[block + 1]
            base = absent[start] - absent[start] % size
            for j in range(base, base + size):
                value = values[j, i]
                for k in range(count):
                    x[j, k] = 0.0 if math.isnan(value) else value - origins[j, k]
            for a in range(start, stop):
                j = absent[a]
                for k in range(count):
                    slope[a, k], fill[a, k] = linear[j, k], 0.0
                for b in range(size):
                    for k in range(count):
                        slope[a, k] -= precisions[j, b, k] * x[base + b, k]
                for b in range(stop - start):
                    place = absent[start + b] - base
                    for k in range(count):
                        spread[a, b, k] = precisions[j, place, k]
            invert(spread, start, stop, log_dets)
            for a in range(start, stop):
                for b in range(stop - start):
                    for k in range(count):
                        fill[a, k] += spread[a, b, k] * slope[start + b, k]
                for k in range(count):
                    share[k] += 0.5 * slope[a, k] * fill[a, k]
        top, total = -math.inf, 0.0
        for k in range(count):
            logits[k, i] = share[k] - 0.5 * log_dets[k]
            top = max(top, logits[k, i])
        for k in range(count):
            share[k] = fast_exp(max(logits[k, i] - top, -200.0))
        for k in range(count):
            total += share[k]
        for k in range(count):
            share[k] *= weights[i] / total
        for block in range(blocks):
            start, stop = block_start[block], block_start[block + 1]
            base = absent[start] - absent[start] % size
            for a in range(start, stop):
                j = absent[a]
                for k in range(count):
                    slope[a, k] = share[k] * fill[a, k]
                    first[j, k] += slope[a, k]
                for b in range(size):
                    for k in range(count):
                        second[j, b, k] += slope[a, k] * x[base + b, k]
                for b in range(stop - start):
                    place = absent[start + b] - base
                    for k in range(count):
                        second[j, place, k] += 0.5 * (slope[a, k] * fill[start + b, k] + share[k] * spread[a, b, k])


@jit
def _add_labels(codes: Ints, log_labels: Floats, logits: Floats, work: Floats) -> None:
    """`log_labels` is (label, component), so that the loop over components vectorises."""
    for i in range(codes.shape[1] if len(codes) else 0):
        for k in range(len(work)):
            work[k] = logits[k, i]
        for column in range(len(codes)):
            code = np.uint32(codes[column, i])
            for k in range(len(work)):
                work[k] += log_labels[code, k]
        for k in range(len(work)):
            logits[k, i] = work[k]


@jit
def _count_labels(codes: Ints, responsibilities: Floats, counts: Floats, work: Floats) -> None:
    for i in range(codes.shape[1] if len(codes) else 0):
        for k in range(len(work)):
            work[k] = responsibilities[k, i]
        for column in range(len(codes)):
            code = np.uint32(codes[column, i])
            for k in range(len(work)):
                counts[code, k] += work[k]


@summing_jit
def _add_weighted(features: Floats, first: int, weights: Floats, sums: Floats) -> None:
    for feature in range(first, len(features)):
        total = 0.0
        for i in range(len(weights)):
            total += features[feature, i] * weights[i]
        sums[feature] += total


@jit
def expect(
    values: Floats,
    blur: Floats,
    codes: Ints,
    weights: Floats,
    coefficients: Floats,
    precisions: Floats,
    origins: Floats,
    tight: Ints,
    log_labels: Floats,
    is_tied: bool,
) -> tuple[float, Floats, Floats, Floats, Floats]:
    """The tiles' log-likelihood, and each component's weight, mean, scatter and label counts, given a `linear_form`.

    Under a tied covariance the products x xᵀ count alike for all components, and only the scatters' sum is right.
    """
    (columns, size, count), length = precisions.shape, values.shape[2]
    linear, own_origins = coefficients[:, 1 : 1 + columns].T.copy(), origins.T.copy()
    features, logits = np.ones((coefficients.shape[1], length)), np.empty((count, length))
    by_label, work = log_labels.T.copy(), np.empty(count)
    apart = 1 + columns if is_tied and not len(tight) else len(features)  # the features that tell components apart
    leading, shared = coefficients[:, :apart].copy(), np.zeros(len(features))
    sums, tile_sums, counts = np.zeros(coefficients.shape), np.empty(leading.shape), np.zeros(by_label.shape)
    first, second = np.zeros((columns, count)), np.zeros((columns, size, count))
    top, total, zero = np.empty(length), np.empty(length), np.zeros(columns)
    log_likelihood = 0.0
    for tile in range(len(values)):
        absent = _features(values[tile], blur[tile], zero, size, features)
        np.dot(leading, features[:apart], logits)
        own = np.ones((len(features) if len(tight) else 0, length))
        for k in tight:
            _features(values[tile], blur[tile], own_origins[k], size, own)
            np.dot(coefficients[k : k + 1], own, logits[k : k + 1])
        _add_labels(codes[tile], by_label, logits, work)
        if absent:
            _integrate_missing(values[tile], weights[tile], linear, precisions, origins, logits, first, second)
        log_likelihood += _softmax(logits, weights[tile], top, total)
        np.dot(logits, features[:apart].T, tile_sums)
        _add_weighted(features, apart, weights[tile], shared)
        for k in tight:
            _features(values[tile], blur[tile], own_origins[k], size, own)
            np.dot(logits[k : k + 1], own.T, tile_sums[k : k + 1])
        for k in range(count):
            for feature in range(apart):
                sums[k, feature] += tile_sums[k, feature]
        _count_labels(codes[tile], logits, counts, work)
    whole = max(sums[:, 0].sum(), 1e-300)
    for feature in range(apart, len(features)):
        log_likelihood += coefficients[0, feature] * shared[feature]
        for k in range(count):
            sums[k, feature] = shared[feature] * sums[k, 0] / whole
    shape = count, columns // size, size
    weight, mean, scatter = np.empty(count), np.empty(shape), np.empty((*shape, size))
    for k in range(count):
        weight[k], feature = sums[k, 0], 1 + columns
        inverse = 1 / weight[k] if weight[k] > 0 else 0.0
        for j in range(columns):
            block, a = j // size, j % size
            first[j, k] += sums[k, 1 + j]
            mean[k, block, a] = origins[j, k] + first[j, k] * inverse
            for b in range(a + 1):
                other = block * size + b
                raw = sums[k, feature] + second[j, b, k] + second[other, a, k]
                # The allowance for rounding keeps the scatter positive definite.
                centred = raw * (1 + _ROUNDING * (a == b)) - first[j, k] * first[other, k] * inverse
                scatter[k, block, a, b] = scatter[k, block, b, a] = centred
                feature += 1
    return log_likelihood, weight, mean, scatter, counts.T.copy()
