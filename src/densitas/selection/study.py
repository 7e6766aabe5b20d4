"""Some models, one table, one metric and one set of splits: what `evaluate`, `compare` and `select` stand on."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from densitas.core.estimator import DensityEstimator
from densitas.core.evaluation import Evaluation
from densitas.errors import DensitasError, listing
from densitas.numerics.arrays import Floats, Seed, generator
from densitas.numerics.threads import thread_limit
from densitas.selection import inputs
from densitas.selection.folds import Learner, Outcome, finite, first_failure, joined_scores, reason, run_splits
from densitas.selection.measure import Measure, common_measure
from densitas.selection.metrics import LOG_DENSITY, ModelLearner, make_metric, role_of
from densitas.selection.schemes import BOOTSTRAPS, RowsToSplit, make_scheme
from densitas.selection.splits import Folds, Scheme, Split
from densitas.selection.summary import Tally, influence_of, uncertainty
from densitas.table.inference import SchemaLike

_JACKKNIFE_BLOCKS = 20
_ROWS_FOR_R2 = 6  # with fewer, a fold's own R² has no finite variance
_PROBE_ROWS = 24


class Resampling:
    """`failures` names each model that has no score, with the reason."""

    def __init__(
        self,
        models: Mapping[str, Any],
        X: Any,
        y: Any,
        cv: Any,
        scoring: Any,
        groups: Any,
        random_state: Seed,
        repeats: int | None,
        schema: SchemaLike,
        n_jobs: int | None,
    ) -> None:
        rng = generator(random_state)
        is_plain = isinstance(random_state, int | np.integer) and random_state < 2**32
        self.seed = int(random_state) if is_plain else int(rng.integers(2**31))  # type: ignore[arg-type]
        self.models = {name: inputs.seeded(name, model, self.seed) for name, model in models.items()}
        self.n_jobs = n_jobs
        role = _shared_role(self.models, scoring)
        self.rows = rows = _rows(X, y, groups, role)
        self.library = inputs.library_of(rows.X)
        self.metric = make_metric(scoring, role, rows.y)
        self.scheme = make_scheme(cv, rows, self.seed, repeats)
        is_density = self.metric.name == LOG_DENSITY
        if schema is not None and not is_density:
            raise DensitasError("schema applies only to density models scored by log-density. Leave it out.")
        self._measure = common_measure(self.models, rows.X, schema, self.seed) if is_density else Measure()
        self.failures, self.notes = self._measure.refused, self._measure.notes
        self._check_classes()
        self._plain = {name: ModelLearner(model, rows.X, rows.y, self.metric) for name, model in self.models.items()}
        self.learners: dict[str, Learner] = {**self._plain, **self._measure.learners}
        self.foreign = [name for name, model in self.models.items() if not isinstance(model, DensityEstimator)]
        if not self.metric.by_row and self.scheme.sizes.max() == 1:
            self._check_is_row_mean()

    @property
    def standing(self) -> list[str]:
        return [name for name in self.models if name not in self.failures]

    def run(self, names: Sequence[str], on_fit: Callable[[], None] = lambda: None) -> dict[str, Tally]:
        """The tallies of those of the named models that do not fail."""
        with thread_limit(self.n_jobs):
            tallies = {name: tally for name in names if (tally := self._without_refitting(name)) is not None}
        waiting = {name: self.learners[name] for name in names if name not in tallies and name not in self.failures}
        blocks = self._jackknife_splits()
        splits = [*self.scheme.splits, *blocks] if blocks else self.scheme.splits
        for name, outcomes in run_splits(waiting, splits, on_fit, foreign=self.foreign, n_jobs=self.n_jobs).items():
            if failure := first_failure(outcomes):
                self.failures[name] = failure
            else:
                tallies[name] = _jackknifed(outcomes) if blocks else self.tally(outcomes, self.scheme)
        for name in list(tallies):
            try:
                tallies[name] = self.with_apparent(tallies[name], name)
            except Exception as error:
                self.failures[name] = reason(error)
        return {name: tallies[name] for name in names if name not in self.failures}

    def require_survivor(self) -> None:
        """Raise if every model has failed, and warn of those that have."""
        described = [f"{name} failed. {why}" for name, why in self.failures.items()]
        if not self.standing:
            raise DensitasError("\n".join(described))
        for line in described:
            warnings.warn(line, stacklevel=3)

    def tally(self, outcomes: Sequence[Outcome], scheme: Scheme) -> Tally:
        scores = joined_scores(outcomes)
        if self.metric.by_row:
            return self._tally_rows(scores, scheme)
        return Tally(float(scores.mean()), scores, (scores - scores.mean()) / len(scores))

    def evaluation(self, tally: Tally, prefix: str = "", optimism: float = 0.0) -> Evaluation:
        by_row = None
        if tally.values is not None:
            tested, count = self.scheme.tested, self.rows.count
            times = np.bincount(tested, minlength=count)
            by_row = np.bincount(tested, tally.values, count) / np.where(times, times, np.nan)
        se, (low, high) = uncertainty(tally, self.scheme, self.metric.is_right_or_wrong, optimism)
        interval = low, max(tally.mean, min(high, self.metric.ceiling))
        return Evaluation(tally.mean, se, interval, tally.scores, prefix + self.scheme.method, self.metric.name, by_row)

    def fitted(self, name: str) -> Any:
        """The model fitted to every row, as it was fitted to each fold."""
        model, sample = self.models[name], self._measure.sample
        if sample is None or name in self.foreign:
            return self._plain[name].fit(np.arange(self.rows.count))
        if "schema" in inputs.settings_of(model):
            shared = sample.schema.narrowed(sample.matrix, sample.weights)
            return clone(model).set_params(schema=shared).fit(self.rows.X)
        return clone(model).fit_sample(sample)

    def with_apparent(self, tally: Tally, name: str) -> Tally:
        """Under .632 and .632+, the bootstrap's tally blended with the model's score on its own training rows."""
        if self.scheme.kind not in (".632", ".632+"):
            return tally
        rows, everything, chance = self.rows, np.arange(self.rows.count), -np.inf
        if self.scheme.kind == ".632+" and rows.y is not None and self.metric.name != LOG_DENSITY:
            model = self.fitted(name)
            apparent = float(finite(self.metric.score(model, rows.X, rows.y), everything).mean())
            chance = self.metric.no_information(model, rows.X, rows.y, generator(self.seed))
        else:
            apparent = float(self.learners[name](everything)(everything).mean())
        mean = point_632(apparent, tally.mean, chance)
        return replace(tally, mean=mean, scores=tally.scores + (mean - tally.mean))

    def _tally_rows(self, values: Floats, scheme: Scheme) -> Tally:
        tested, split_of, sizes = scheme.tested, scheme.split_of, scheme.sizes
        # The bootstrap averages over each row's samples first (Efron and Tibshirani); other schemes, over each split.
        by = tested if scheme.kind in BOOTSTRAPS else split_of
        counts = np.bincount(by)
        shares = 1 / (counts[by] * np.count_nonzero(counts))
        spread = None
        if self.metric.name == "r2" and not self.metric.is_custom:
            values, spread = self._against_own_variance(values, scheme)
        mean = float(shares @ values)
        deviations = values - mean if spread is None else values - mean + (1 - mean) * (spread - 1)
        scores = np.bincount(split_of, values) / sizes
        mean = mean if scheme.kind in BOOTSTRAPS else float(scores.mean())
        return Tally(mean, scores, influence_of(shares * deviations, tested, self.rows.groups), values)

    def _against_own_variance(self, values: Floats, scheme: Scheme) -> tuple[Floats, Floats]:
        """R²'s row scores against each split's own variance where it can bear that, and each row's part in it."""
        y, split_of = self.rows.y.astype(float), scheme.split_of
        targets = y[scheme.tested]
        squares = np.square(targets - (np.bincount(split_of, targets) / scheme.sizes)[split_of])
        variances = np.bincount(split_of, squares) / scheme.sizes
        if scheme.kind in BOOTSTRAPS or scheme.sizes.min() < _ROWS_FOR_R2 or variances.min() <= 1e-20 * y.var():
            return values, np.square(targets - y.mean()) / y.var()
        return 1 - (1 - values) * y.var() / variances[split_of], squares / variances[split_of]

    def _without_refitting(self, name: str) -> Tally | None:
        """The tally of a model that can score each fold from the statistics of the others."""
        model, splits = self.models[name], self.scheme.splits
        is_exact = self.metric.name == LOG_DENSITY and name not in self._measure.learners
        if not (is_exact and isinstance(splits, Folds) and hasattr(model, "score_held_out")):
            return None
        try:
            scores = model.score_held_out(self.rows.X, splits.fold_of)
            if scores is not None:
                return self._tally_rows(finite(scores, np.arange(len(scores)))[self.scheme.tested], self.scheme)
        except Exception as error:
            self.failures[name] = reason(error)
        return None

    def _jackknife_splits(self) -> list[Split]:
        """For a lone split and a metric with no row scores: the test set less each block of it, under the same fit."""
        if self.metric.by_row or len(self.scheme.splits) > 1:
            return []
        train, test = self.scheme.splits[0]
        _, units = np.unique(self.rows.units[test], return_inverse=True)
        if not units.any():
            raise DensitasError("The test set is one row or group, which gives no standard error. Use cv='kfold'.")
        block_of = generator(self.seed).permutation(units.max() + 1)[units] % _JACKKNIFE_BLOCKS
        return [Split(train, test[block_of != block]) for block in range(block_of.max() + 1)]

    def _check_classes(self) -> None:
        classes = self.rows.classes
        if classes is None:
            return
        counts = np.bincount(classes)
        if len(counts) < 2:
            raise DensitasError(f"y holds only the class {self.rows.y[:1].tolist()[0]!r}. A classifier needs two.")
        if len(alone := np.flatnonzero(counts[classes] == 1)):
            found = f"Only one member of the class {listing(self.rows.y[alone].tolist())} (row {alone[0] + 1})"
            if self.scheme.kind != "custom":
                raise DensitasError(f"{found}: it cannot be both learned and tested. Merge the class, or drop the row.")
            self.notes.append(f"{found}: it cannot be both learned and tested.")
            warnings.warn(self.notes[-1], stacklevel=4)

    def _check_is_row_mean(self) -> None:
        """Test sets of one row suit only a metric that is a mean over rows. Trying it shows whether it is."""
        name = self.standing[0]
        test = np.sort(generator(self.seed).permutation(self.rows.count)[: min(_PROBE_ROWS, self.rows.count // 3 + 1)])
        train = np.setdiff1d(np.arange(self.rows.count), test)
        probes = [Split(train, part) for part in (test, *test[:, None])]
        with warnings.catch_warnings(action="ignore"):
            outcomes = run_splits({name: self.learners[name]}, probes, foreign=[name])[name]
        if first_failure(outcomes):
            return  # the evaluation itself will fail, and say why
        scores = joined_scores(outcomes)
        if not np.isclose(scores[0], scores[1:].mean(), rtol=1e-6, atol=0):
            raise DensitasError(
                f"The scoring {self.metric.name!r} is not a mean over rows, so it cannot score one row at a time. "
                "Use cv='kfold'."
            )


def point_632(apparent: float, held_out: float, chance: float) -> float:
    """Efron and Tibshirani's (1997) .632+ estimate for scores that rise with merit. It is .632 if `chance` is -inf."""
    gap = apparent - max(held_out, chance)
    overfit = gap / (apparent - chance) if gap > 0 else 0.0
    return 0.368 * apparent + 0.632 * held_out - gap * 0.368 * 0.632 * overfit / (1 - 0.368 * overfit)


def _jackknifed(outcomes: Sequence[Outcome]) -> Tally:
    whole, rest = np.split(joined_scores(outcomes), [1])
    return Tally(float(whole[0]), whole, (rest.mean() - rest) * (len(rest) - 1) / len(rest))


def _shared_role(models: Mapping[str, Any], scoring: Any) -> str:
    roles = {role_of(model): name for name, model in models.items()}
    if len(roles) > 1 and scoring is None:
        found = ", ".join(f"{name!r}: {role}" for role, name in roles.items())
        raise DensitasError(f"The models are of different sorts ({found}). Compare one sort, or give a scoring.")
    return "classifier" if "classifier" in roles else next(iter(roles))


def _rows(X: Any, y: Any, groups: Any, role: str) -> RowsToSplit:
    X, groups = inputs.separate(inputs.indexable(X), "groups", groups)
    X, y = inputs.separate(X, "y", y)
    if not (count := inputs.row_count(X)):
        raise DensitasError("X has no rows. Add some.")
    if y is None and role in ("classifier", "regressor"):
        raise DensitasError(f"A {role} needs targets. Pass y.")
    if role == "density" and isinstance(X, np.ndarray) and X.ndim == 1:
        X = X[:, None]
    elif role == "density" and len(getattr(X, "shape", ())) == 1 and hasattr(X, "to_frame"):
        X = X.to_frame("x0" if X.name is None else X.name)
    if y is not None and role != "density":
        inputs.check_complete("y", y)
    if role == "regressor" and y.dtype.kind not in "biuf":
        try:
            y = y.astype(float)
        except TypeError, ValueError:
            raise DensitasError("y holds labels, but a regressor needs numbers. Use a classifier.") from None
    classes = inputs.codes_of("y", y) if role == "classifier" and y.ndim == 1 else None
    return RowsToSplit(
        count, classes, None if groups is None else inputs.group_codes(groups, np.ones(count, bool)), X, y, groups
    )
