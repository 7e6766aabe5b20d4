"""Calibrating a model to the pairwise moments of its training rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from densitas.core.dependence import dependence_of
from densitas.models.calibration.discrepancy import WHOLE, Discrepancy
from densitas.models.calibration.features import MOST_FEATURES, features_of, subset
from densitas.models.calibration.law import Calibration, Features
from densitas.models.calibration.margins import fenced, raked
from densitas.models.calibration.moments import PairMoments, recorded_bins
from densitas.models.calibration.solving import Solver
from densitas.models.explained.factor import Completions
from densitas.numerics.arrays import Floats, Ints, some_rows
from densitas.numerics.clock import out_of_time
from densitas.numerics.threads import chunks, parallel_map
from densitas.table.training import Sample

_MOST_USED = 150  # features in the weight, whose cost goes with their square
_LEAST_SOLVED, _MOST_SOLVED = 2**14, 2**16  # draws. More serve only to correct the target
_SOLVED_A_ROW = 5
_STEPS = 12, 20, 30  # in each round. Early ones aim at a target that will move, and show soon if a weight is unsound
_FIRMNESS = 0.0, 0.03, 0.3, 1.0, 3.0  # added to every penalty, until the weight is sound
_CHECKED_ROWS = 5000
_FAIR_LOSS = 3.0  # standard errors of the training rows' mean log-weight, were its sd 1
_RULED_OUT, _MOST_RULED_OUT = 1e-3, 0.15  # a weight, and the share of draws that may fall below it
_LOOSER = 4  # times the tolerance, in all but the last round of the final model
_UNSHARED = 0.4
_LOG_WEIGHT_SD = 3.0
_FITTED_CHANCE = 0.5  # the mean squared difference that chance leaves in bins which the model has been fitted to
_LEVEL_CREDENCES = 0.3, 0.98
_CHUNK_DRAWS = 32_768
_LEFT_TO_GAIN = 0.0005  # nats over all rows, for each parameter


@dataclass(frozen=True, eq=False)
class Calibrator:
    """For the `columns` of `sample`. `indicators` has the column that says whether each is missing, where one does.

    `gather` gives the moments of all rows, if the sample is only some.
    """

    sample: Sample
    columns: Sequence[int]
    indicators: dict[int, int]
    is_final: bool
    groups: Ints | None = None
    gather: Callable[[Features], PairMoments] | None = None

    @cached_property
    def features(self) -> Features | None:
        columns = list(self.columns)
        if len(columns) > MOST_FEATURES // 2:
            information = dependence_of(self.sample).information[np.ix_(columns, columns)]
            order = np.argsort(-np.sort(information, axis=0)[-2].round(9), kind="stable")
            columns = sorted(columns[place] for place in order[: MOST_FEATURES // 2])
        return features_of(self.sample, columns)

    def discrepancy(self, draws: Floats, weights: Floats) -> Discrepancy | None:
        if (features := self.features) is None:
            return None
        bins = recorded_bins(features, Completions.of(self.sample.schema, self.sample.matrix), {})
        data = self._of_rows
        # Whole weights count rows. Others, as a survey's, tell less the more they vary.
        are_counts = not (self.sample.weights % 1).any()
        rows = data.weight if are_counts else data.weight**2 / data.squared_weight
        model = PairMoments.of(features, self._bins(features, draws, self.indicators), weights)
        return Discrepancy(features, data, model, rows, model.weight**2 / model.squared_weight, self._sharing(bins))

    @cached_property
    def _of_rows(self) -> PairMoments:
        features = self.features
        assert features
        if self.gather:
            return self.gather(features)
        bins = recorded_bins(features, Completions.of(self.sample.schema, self.sample.matrix), {})
        return PairMoments.of(features, bins, self.sample.weights)

    def _sharing(self, bins: Ints) -> Floats:
        assert self.features
        if self.groups is None:
            return np.zeros(self.features.starts[-1])
        codes, weights = np.unique(self.groups, return_inverse=True)[1], self.sample.weights
        sums = np.zeros((codes.max() + 1, self.features.starts[-1]))
        for rows in chunks(len(codes), _CHUNK_DRAWS):
            np.add.at(
                sums, codes[rows], self.features.values(np.ascontiguousarray(bins[:, rows])) * weights[rows, None]
            )
        excess = np.maximum((sums**2).sum(0) / (weights @ weights) - 1, 0)
        return excess / np.sqrt(max(excess[0], 1e-9))

    def _bins(self, features: Features, draws: Floats, indicators: dict[int, int]) -> Ints:
        def of(rows: slice) -> Ints:
            return recorded_bins(features, Completions.of(self.sample.schema, draws[rows]), indicators)

        return np.hstack(parallel_map(of, chunks(len(draws), _CHUNK_DRAWS)))

    def fit(self, draws: Floats, weights: Floats) -> tuple[Calibration, Floats] | None:
        """The weight and its value in each of the model's weighted `draws`, or None if the model needs none.

        It is solved on some of the draws, for their own moments plus what all draws, as recorded, lack of the rows'.
        """
        if (whole := self.discrepancy(draws, weights)) is None or not whole.matters:
            return None
        is_kept = whole.most_affected(_MOST_USED)
        features, pairs = subset(whole.features, is_kept), np.ix_(is_kept, is_kept)
        data, model = (moments.subset(whole.features, is_kept) for moments in (whole.data, whole.model))
        credences = np.where(
            whole.is_pair, whole.credences, WHOLE * (whole.is_measured & ~whole.is_within_labels) + 1e-6
        )[pairs]
        of_pairs = _pair_penalties(features, credences, whole.variances[pairs], data.known_shares, whole.rows)
        penalties = np.r_[of_pairs.ravel(), _level_penalties(features, data, model, whole.rows)]
        is_measured = np.r_[whole.is_measured[pairs].ravel(), np.ones(features.bin_starts[-1])]

        bins, recorded = self._bins(features, draws, {}), self._bins(features, draws, self.indicators)
        count = int(np.clip(_SOLVED_A_ROW * whole.rows, _LEAST_SOLVED, _MOST_SOLVED)) // (1 if self.is_final else 2)
        some = np.random.default_rng(0).permutation(len(weights))[:count]
        tolerance = _LEFT_TO_GAIN * credences.sum() / 2 / min(whole.rows, whole.draws)

        def solved(firmness: float) -> tuple[Calibration, Floats, PairMoments] | None:
            solver, moments = Solver(features, bins[:, some], weights[some], _firmer(penalties, firmness)), model
            for steps in _STEPS if self.is_final else _STEPS[:-1]:
                differences = np.r_[
                    (data.means - moments.means).ravel(), data.bin_shares(features) - moments.bin_shares(features)
                ]
                slack = 1 if steps == _STEPS[-1] else _LOOSER
                solver.solve(solver.moments / solver.moments[0] + is_measured * differences, slack * tolerance, steps)
                calibration = solver.calibration
                logits = _logits(calibration, bins)
                found = calibration.ceiling * expit(logits)
                if not self._is_sound(calibration, weights, found):
                    return None
                moments = PairMoments.of(features, recorded, weights * found, with_squares=False)
                if out_of_time():
                    break
            return calibration, logits, moments

        if (found := next(filter(None, map(solved, _FIRMNESS)), None)) is None:
            return None
        calibration, logits, moments = found
        ours, theirs = moments.bin_shares(features), data.bin_shares(features)
        shares = ours + _level_credences(features, data, moments, whole.rows) * (theirs - ours)
        return self._fenced(*raked(calibration, logits, weights, (bins, recorded), shares), draws, weights)

    def _fenced(
        self, calibration: Calibration, logits: Floats, draws: Floats, weights: Floats
    ) -> tuple[Calibration, Floats]:
        schema, units = self.sample.schema, np.arange(len(self.sample)) if self.groups is None else self.groups
        drawn, rows = Completions.of(schema, draws), Completions.of(schema, self.sample.matrix)
        calibration, logits = fenced(calibration, logits, weights, drawn, rows, units, self.indicators)
        return calibration, calibration.ceiling * expit(logits)

    def _is_sound(self, calibration: Calibration, weights: Floats, found: Floats) -> bool:
        """Moments that no bounded weight can give drive it to extremes, which rule out draws and real rows alike."""
        rows = some_rows(len(self.sample), _CHECKED_ROWS)
        bins = recorded_bins(calibration.features, Completions.of(self.sample.schema, self.sample.matrix[rows]), {})
        is_whole, mean = (bins >= 0).all(0), np.average(found, weights=weights)
        logs = calibration.log_weight_of(np.ascontiguousarray(bins[:, is_whole])) - np.log(mean)
        is_fair = (
            not is_whole.any()
            or np.average(logs, weights=self.sample.weights[rows][is_whole]) > -_FAIR_LOSS / len(logs) ** 0.5
        )
        return bool(is_fair and np.average(found < _RULED_OUT * mean, weights=weights) < _MOST_RULED_OUT)


def _firmer(penalties: Floats, least: float) -> Floats:
    return penalties + least * (np.arange(len(penalties)) > 0)


def _logits(calibration: Calibration, bins: Ints) -> Floats:
    return np.concatenate(
        parallel_map(lambda own: calibration.logits(bins[:, own]), chunks(bins.shape[1], _CHUNK_DRAWS))
    )


def _pair_penalties(
    features: Features, credences: Floats, variances: Floats, known_shares: Floats, rows: float
) -> Floats:
    """On its own, an entry with this penalty puts right the share `credences` of its difference."""
    penalties = 2 * variances * (1 - credences) / credences
    # Moments from different rows need not be those of any one law, so they bind less.
    penalties += _UNSHARED * np.sqrt(np.maximum(1 / np.maximum(known_shares, 1e-9) - 1, 0) / rows)
    # However clear an effect is, the weight of its rarest rows has a prior of its own.
    heights = np.concatenate([[1.0], *(np.abs(table).max(0) for table in features.tables)])
    penalties += 2 * (np.outer(heights, heights) / _LOG_WEIGHT_SD) ** 2 / min(rows, _MOST_SOLVED)
    penalties[0, 0] = 0.0
    return penalties


def _level_penalties(features: Features, data: PairMoments, model: PairMoments, rows: float) -> Floats:
    shares = (data.bin_shares(features) + model.bin_shares(features)) / 2 + 1e-9
    credences = _level_credences(features, data, model, rows)
    return (shares + 3 / rows) * (1 - credences) / credences


def _level_credences(features: Features, data: PairMoments, model: PairMoments, rows: float) -> Floats:
    """A column's bins are believed as far as their differences exceed chance."""
    ours, theirs = data.bin_shares(features), model.bin_shares(features)
    shares, sizes = (ours + theirs) / 2 + 1e-9, np.diff(features.bin_starts)
    known = rows * np.add.reduceat(data.bin_weights, features.bin_starts[:-1]) / data.weight
    mean_squares = (
        known * np.add.reduceat((ours - theirs) ** 2 / shares, features.bin_starts[:-1]) / np.maximum(sizes - 2, 1)
    )
    return np.repeat(np.clip(1 - _FITTED_CHANCE / np.maximum(mean_squares, 1e-9), *_LEVEL_CREDENCES), sizes)
