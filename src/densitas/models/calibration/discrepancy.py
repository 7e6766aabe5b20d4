"""How a model's pairwise moments differ from the rows', and how much of each difference to believe."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit, ndtri

from densitas.models.calibration.law import Features
from densitas.models.calibration.moments import PairMoments
from densitas.numerics.arrays import Bools, Floats

WHOLE = 0.999  # the most credence: the rest steadies the solution
_CLEAR_EFFECT, _CLEAR_DIFFERENCE = 3.5, 3.0  # standard errors
_STEEPNESS = 3  # of the change from doubtful to clear, for each standard error
_HARMLESS = 0.45  # standard errors, by which clear effects may be off at a cost of 3% in their error
_LEAST_CREDENCE = 0.25  # a model that is fitted to the rows shows smaller differences than its own errors
_CLEAR_A_ROW, _DOUBTFUL_A_ROW = 0.4, 0.1  # entries, by their squared credence, that the rows can pay for
_FALSE_ALARMS = 0.05  # the chance that noise alone calls for calibration
_RIDGE = 0.01  # on the features' correlations
_FAR_MEAN = 0.8  # sds of a rank, by which a group's mean may be off and still be in a weight's reach
_FAR_RATIO = 4.0


@dataclass(frozen=True, eq=False)
class Discrepancy:
    """`rows` and `draws` are how many independent ones the moments of `data` and of `model` rest on.

    `sharing` is each feature's correlation within a group of rows, times the root of the other rows in a typical one.
    """

    features: Features
    data: PairMoments
    model: PairMoments
    rows: float
    draws: float
    sharing: Floats

    @cached_property
    def owners(self) -> np.ndarray:
        """Each feature's column, by its place, and -1 for the constant."""
        return np.repeat(np.arange(-1, len(self.features.columns)), np.diff(self.features.starts, prepend=0))

    @cached_property
    def is_pair(self) -> Bools:
        """Marks the entries of two different columns that some rows hold."""
        is_two = (self.owners[:, None] != self.owners) & (np.minimum.outer(self.owners, self.owners) >= 0)
        return is_two & self.is_measured

    @cached_property
    def is_label(self) -> Bools:
        return np.r_[False, [len(self.features.merged[place]) > 0 for place in self.owners[1:]]]

    @property
    def is_within_labels(self) -> Bools:
        """Marks the products of one label column's indicators, which say nothing new."""
        return (self.owners[:, None] == self.owners) & self.is_label

    @cached_property
    def is_measured(self) -> Bools:
        return (self.data.known_shares * self.rows >= 3) & (self.model.known_shares * self.draws >= 30)

    @cached_property
    def variances(self) -> Floats:
        """Few rows may show too little of a product's spread, and a model may too."""
        return np.maximum((self.data.variances + self.model.variances) / 2, 1e-6)

    @cached_property
    def _counts(self) -> Floats:
        design_effects = 1 + np.outer(self.sharing, self.sharing)
        return np.maximum(self.data.known_shares, 1e-300) / (design_effects / self.rows + 1 / self.draws)

    @cached_property
    def scores(self) -> Floats:
        """Each difference, in standard errors."""
        return self.is_pair * (self.data.means - self.model.means) * np.sqrt(self._counts / self.variances)

    @cached_property
    def _partial_scores(self) -> Floats:
        """The differences with the other columns held fixed, as a regression would see them."""
        precision = _precision(self.model)
        scaled = precision / np.sqrt(precision.diagonal())
        differences = scaled.T @ (self.is_measured * (self.data.means - self.model.means)) @ scaled
        return self.is_pair * differences * np.sqrt(self._counts / np.maximum(self.variances, 1))

    @cached_property
    def effects(self) -> Floats:
        """How clearly the rows show each pair to depend on each other, alone or in a regression, in standard errors."""
        precision, freedom = _precision(self.data), max(1 - 2 * len(self.owners) / self.rows, 0)
        roots = np.sqrt(precision.diagonal())
        alone, partial = (
            np.abs(self.data.means),
            np.abs(precision) / np.outer(roots, roots) * np.sqrt(freedom),
        )
        return self.is_pair * np.maximum(alone, partial) * np.sqrt(self._counts / np.maximum(self.variances, 1))

    @cached_property
    def surprises(self) -> Floats:
        return np.maximum(np.abs(self.scores), np.abs(self._partial_scores))

    @property
    def _beyond_chance(self) -> float:
        return float(-ndtri(_FALSE_ALARMS / max(2 * int(self.is_pair.sum()), 20)))

    @property
    def matters(self) -> bool:
        """Whether some difference is beyond chance, or the clear effects are on the whole less right than counting."""
        is_clear = self.effects > _CLEAR_EFFECT
        return bool(self.surprises.max() > self._beyond_chance) or bool(
            is_clear.any() and np.mean(self.surprises[is_clear] ** 2) > _HARMLESS**2
        )

    @cached_property
    def credences(self) -> Floats:
        """The share of each difference to put right: all of a clear one, and what empirical Bayes leaves of others."""
        kept_whole = expit((self.effects - _CLEAR_EFFECT) * _STEEPNESS)
        # Each costs half a nat over all rows if its difference was noise, so the most different come first.
        if kept_whole.sum() > (budget := _CLEAR_A_ROW * self.rows):
            ranked = np.sort((kept_whole * self.surprises).ravel())
            kept_whole *= kept_whole * self.surprises >= ranked[-int(budget) - 1]
        threshold = max(_CLEAR_DIFFERENCE, self._beyond_chance - 1.2)
        clear = np.maximum(kept_whole, expit((self.surprises - threshold) * _STEEPNESS))
        doubtful = self.is_pair * (1 - clear)
        mean_square = (doubtful * self.scores**2).sum() / max(doubtful.sum(), 1e-9)
        usual = max(
            1 - 1 / max(mean_square, 1e-9),
            min(_LEAST_CREDENCE, np.sqrt(_DOUBTFUL_A_ROW * self.rows / self.is_pair.sum())),
        )
        return np.clip(usual + (1 - usual) * clear, 0, WHOLE)

    def most_affected(self, count: int) -> Bools:
        """Marks the constant and up to `count` features. Beyond a third of that, a feature must differ clearly."""
        harms = (self.credences * self.surprises**2).sum(1)
        harms[0] = np.inf
        count = min(count, max(int((self.is_pair & (self.credences > 0.5)).any(1).sum()), count // 3))
        return np.isin(np.arange(len(harms)), np.argsort(-harms.round(6), kind="stable")[: count + 1])

    def out_of_reach(self) -> list[tuple[int, int]]:
        """Pairs (column, label column) in which a group differs too far for a bounded weight to put right."""
        features, found = self.features, dict[tuple[int, int], float]()
        highs = np.r_[1.0, np.concatenate([table.max(0) for table in features.tables])]
        lows = np.r_[-1.0, np.concatenate([table.min(0) for table in features.tables])]
        rare = np.where(highs >= -lows, highs, lows)  # an indicator's value in its smaller group
        differences = self.data.means - self.model.means
        for a, b in np.argwhere((np.abs(self.scores) > self._beyond_chance + 0.5) & self.is_label[:, None]).tolist():
            if self.is_label[b]:
                ours, theirs = (1 + moments.means[a, b] * rare[a] * rare[b] for moments in (self.data, self.model))
                is_far = ours > _FAR_RATIO * theirs and abs(rare[a]) >= abs(rare[b])
            else:
                is_far = b == features.starts[self.owners[b]] and abs(differences[a, b] * rare[a]) > _FAR_MEAN
            if is_far:
                pair = features.columns[self.owners[b]], features.columns[self.owners[a]]
                found[pair] = max(found.get(pair, 0), abs(self.scores[a, b]))
        return sorted(found, key=lambda pair: -found[pair])


def _precision(moments: PairMoments) -> Floats:
    values, vectors = np.linalg.eigh(moments.means)  # pairwise moments need not be positive definite
    return vectors / (np.maximum(values, 0) + _RIDGE) @ vectors.T
