"""Completions that each carry the model's own uncertainty, so that Rubin's rules hold.

Each completion tilts the model by a ratio of two normal laws of some features: one with means and covariances that
the training rows leave plausible, and one with the model's own. Candidates from the model's conditional are picked in
proportion to that ratio, so they keep its shapes and rules. In the training table itself, the plausible moments come
from data augmentation (Tanner and Wong, 1987), which also restores the weak effects that the model shrank away.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import ndtr

from densitas.core.basis import Basis
from densitas.numerics.arrays import Floats, Ints
from densitas.numerics.search import pick_by_row
from densitas.numerics.threads import chunks, parallel_map
from densitas.table.schema import Schema

type Candidates = Callable[[Floats, int], Floats]
"""Maps coded rows and a count to that many (row, candidate, column) completions of each."""

MODEL_DRAWS = 40_000
_FEWEST_FEATURES, _MOST_FEATURES, _ROWS_A_FEATURE = 12, 60, 4
_LABEL_FEATURES, _FEWEST_HOLDERS = 8, 5  # of one column, and the training rows that a label needs
_KNOTS = np.linspace(-3.7, 3.7, 75)  # normal scores
_RIDGE = 1e-3  # for features that others give exactly
_OWN_CANDIDATES = 8  # for each completion of a new row
_SHARED_CANDIDATES = 32, 96  # the least and the most, for all completions of a training row
_MOST_VALUES = 25_000_000
_PRIOR_ROWS_A_FEATURE = 0.25


class Imputer:
    """Makes `count` completions. Each has one tilt for all rows, in however many batches they come."""

    def __init__(self, schema: Schema, basis: Basis, draws: Floats, count: int, rng: np.random.Generator) -> None:
        self._schema, self._basis, self._rng, self._count = schema, basis, rng, count
        recorded = np.array([basis.recorded.get(name, 1.0) for name in schema.names])
        columns, labels = _features_of(schema, draws, basis.effective * recorded)
        self._scores = {j: _normal_scores(draws[:, j]) for j in schema.numbers}
        raw = self._raw(draws, columns, labels)
        known = ~np.isnan(raw)
        self._means = np.nansum(raw, axis=0) / np.maximum(known.sum(0), 1)
        self._sds = np.maximum(
            np.sqrt(np.nansum((raw - self._means) ** 2, axis=0) / np.maximum(known.sum(0), 1)), 1e-300
        )
        kept = _most_useful(np.nan_to_num((raw - self._means) / self._sds), recorded[columns], basis.effective)
        self._columns, self._labels, self._means, self._sds = (
            x[kept] for x in (columns, labels, self._means, self._sds)
        )
        self._rows = np.maximum(basis.effective * recorded[self._columns], 3)  # that hold each feature
        features = self._features(draws).astype(float)
        self._moments = features.T @ features / len(draws)
        self._tilts = [self._plausible_tilt(self._moments, self._rows) for _ in range(count)]

    def __call__(self, matrix: Floats, candidates: Candidates) -> Floats:
        """The (completion, row, column) values."""
        found = np.repeat(matrix[None], self._count, axis=0)
        rows = np.flatnonzero(np.isnan(matrix).any(1))
        affordable = _MOST_VALUES // max(len(rows) * max(matrix.shape[1], len(self._moments)), 1)
        if len(rows) and self._is_training(matrix) and affordable >= _SHARED_CANDIDATES[0] >= self._count / 4:
            shared = candidates(matrix[rows], min(affordable, _SHARED_CANDIDATES[1]))
            for completion, picks in zip(found, self._augmented(np.delete(matrix, rows, 0), shared), strict=True):
                completion[rows] = shared[np.arange(len(rows)), picks]
            return found
        each = self._count * _OWN_CANDIDATES
        for part in chunks(len(rows), max(1, _MOST_VALUES // 8 // (each * matrix.shape[1]))):
            drawn = candidates(matrix[rows[part]], each)
            for completion, tilt, own in zip(found, self._tilts, np.split(drawn, self._count, axis=1), strict=True):
                # Picking among k candidates gives (k - 1) / k of a small tilt.
                picks = self._picks(self._features(own), tilt * _OWN_CANDIDATES / (_OWN_CANDIDATES - 1))
                completion[rows[part]] = own[np.arange(len(own)), picks]
        return found

    def _is_training(self, matrix: Floats) -> bool:
        recorded = [self._basis.recorded.get(name, math.nan) for name in self._schema.names]
        is_alike = np.allclose(1 - np.isnan(matrix).mean(0), recorded, rtol=0, atol=0.5 / len(matrix))
        return len(matrix) == self._basis.rows and bool(is_alike)

    def _augmented(self, complete: Floats, shared: Floats) -> list[Ints]:
        """Each completion's picks, from a chain that draws moments given picks, and picks given moments."""
        features, fixed = self._features(shared), self._features(complete).astype(float)
        rows, worth = len(shared) + len(complete), self._basis.effective
        prior = 1 + _PRIOR_ROWS_A_FEATURE * len(self._moments)
        # The chain forgets at the rate at which a pair of features is recorded.
        spacing = math.ceil(1.5 / np.clip((np.sort(self._rows)[:2] / worth).prod(), 0.12, 0.5))
        tilt, found = np.zeros(self._moments.shape), []
        for _ in range(spacing * (self._count + 2)):
            found.append(self._picks(features, tilt))
            picked = features[np.arange(len(shared)), found[-1]].astype(float)
            # A Bayesian bootstrap, since heavy tails and uneven spreads leave moments less sure than normal ones are.
            completed, weights = np.vstack([fixed, picked]), self._rng.gamma(worth / rows, size=rows)
            moments = (completed.T * weights @ completed + prior * self._moments) / (weights.sum() + prior)
            tilt = self._tilt_to(_whitener(moments))
        return found[3 * spacing - 1 :: spacing]

    def _picks(self, features: Floats, tilt: Floats) -> Ints:
        single, uniforms = tilt.astype(np.float32), self._rng.random(len(features))

        def of(rows: slice) -> Ints:
            own = features[rows].reshape(-1, len(tilt))
            logs = np.einsum("ij,ij->i", own @ single, own).reshape(-1, features.shape[1])
            return pick_by_row(logs.T.astype(float), np.arange(len(logs)), uniforms[rows])

        return np.concatenate(parallel_map(of, chunks(len(features), 1 + 200_000 // features[0].size)))

    def _plausible_tilt(self, moments: Floats, rows: Floats) -> Floats:
        """The log-ratio as a quadratic form. Each feature's regression on earlier ones is a posterior draw."""
        size = len(moments)
        noise = np.tril(self._rng.standard_normal((size, size)), -1)
        noise[np.arange(1, size), np.arange(1, size)] = np.sqrt(
            self._rng.chisquare(np.maximum(rows - np.arange(1, size), rows / 2))
        )
        noise[1:] /= np.sqrt(rows)[:, None]
        noise[0, 0] = 1.0
        return self._tilt_to(noise @ _whitener(moments))

    def _tilt_to(self, whitener: Floats) -> Floats:
        own = _whitener(self._moments)
        return np.asarray(own.T @ own - whitener.T @ whitener) / 2

    def _raw(self, matrix: Floats, columns: Ints, labels: Ints) -> Floats:
        """Numbers enter as normal scores. On their own scale, a wider normal would run away into a heavy tail."""
        values = matrix[..., columns]
        for place in np.flatnonzero(labels < 0).tolist():
            own = values[..., place]
            values[..., place] = np.where(np.isnan(own), np.nan, np.interp(own, *self._scores[columns[place]]))
        return np.where((labels < 0) | np.isnan(values), values, values == labels)

    def _features(self, matrix: Floats) -> Floats:
        """With a constant first."""
        scores = np.nan_to_num((self._raw(matrix, self._columns, self._labels) - self._means) / self._sds)
        return np.concatenate([np.ones((*matrix.shape[:-1], 1)), scores], axis=-1, dtype=np.float32)


def _whitener(moments: Floats) -> Floats:
    root = np.linalg.cholesky(moments + _RIDGE * np.diag(np.arange(len(moments)) > 0))
    return np.asarray(solve_triangular(root, np.eye(len(root)), lower=True))


def _features_of(schema: Schema, draws: Floats, rows: Floats) -> tuple[Ints, Ints]:
    """Each feature's column, and the label that it marks, or -1 for a number itself."""
    found = [(j, -1) for j in schema.numbers]
    for j in schema.labels:
        shares = np.bincount(draws[draws[:, j] >= 0, j].astype(int), minlength=1) / len(draws)
        common = np.argsort(-shares, kind="stable")[1 : 1 + _LABEL_FEATURES]
        found += [(j, int(code)) for code in common if shares[code] * rows[j] >= _FEWEST_HOLDERS]
    columns, labels = np.array(found, int).reshape(-1, 2).T
    return columns, labels


def _normal_scores(draws: Floats) -> tuple[Floats, Floats]:
    """Rising values, and the score of each."""
    known = draws[~np.isnan(draws)] if not np.isnan(draws).all() else np.zeros(1)
    values, places = np.unique(np.quantile(known, ndtr(_KNOTS), method="nearest"), return_inverse=True)
    densities = np.exp(-(_KNOTS**2) / 2)
    return values, np.bincount(places, densities * _KNOTS) / np.bincount(places, densities)


def _most_useful(scores: Floats, recorded: Floats, rows: float) -> Ints:
    """Incomplete features and those that tell most about them, as many as the rows can bear; the fullest first."""
    is_incomplete = recorded < 1
    usual = rows * (np.median(recorded[is_incomplete]) if is_incomplete.any() else 1)
    most = int(np.clip(usual / _ROWS_A_FEATURE, _FEWEST_FEATURES, _MOST_FEATURES))
    some = scores[:5000]
    telling = np.abs(some.T @ some[:, np.flatnonzero(is_incomplete)[:most]] / len(some)).max(1, initial=0)
    kept = np.argsort(-(telling + is_incomplete), kind="stable")[:most]
    return kept[np.argsort(-recorded[kept], kind="stable")]
