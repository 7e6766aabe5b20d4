"""Resampling schemes: from what a user passes as `cv` to the splits."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from sklearn import model_selection as splitters

from densitas.errors import DensitasError, check_choice, check_count
from densitas.numerics.arrays import Ints
from densitas.numerics.distinct import codes_by_appearance
from densitas.selection.folds import reason
from densitas.selection.inputs import take
from densitas.selection.splits import Folds, Scheme, Split, check_apart

BOOTSTRAPS = ("bootstrap", ".632", ".632+")
_REPEATS = {"holdout": 1, "subsample": 30, "kfold": 1, "loo": 1, "5x2cv": 5, "forward": 1} | dict.fromkeys(
    BOOTSTRAPS, 200
)
_SPELLINGS = {"5x2": "5x2cv", "632": ".632", "632+": ".632+", "time": "forward", "k-fold": "kfold"}
_TEST_SHARE = {"holdout": 1 / 3, "subsample": 0.3}
_FOLDS = {"kfold": 10, "5x2cv": 2, "forward": 5}


@dataclass(frozen=True, eq=False)
class RowsToSplit:
    """What splitting needs to know of the rows. `classes` and `groups` are codes from 0; `X` and `y` are as given."""

    count: int
    classes: Ints | None = None
    groups: Ints | None = None
    X: Any = None
    y: Any = None
    given_groups: Any = None

    @property
    def units(self) -> Ints:
        """The code of what must stay on one side of a split: each row's group, or else the row."""
        return np.arange(self.count) if self.groups is None else self.groups

    def among(self, kept: Ints) -> RowsToSplit:
        classes, groups = (None if c is None else codes_by_appearance(c[kept]) for c in (self.classes, self.groups))
        X, y, given = (None if part is None else take(part, kept) for part in (self.X, self.y, self.given_groups))
        return RowsToSplit(len(kept), classes, groups, X, y, given)


def make_scheme(cv: Any, rows: RowsToSplit, seed: int, repeats: int | None = None) -> Scheme:
    if repeats is not None:
        check_count("repeats", repeats)
    kind, folds = kind_of(cv)
    if repeats not in (None, _REPEATS.get(kind, 1)) and kind in ("holdout", "loo", "5x2cv", "forward", "custom"):
        raise DensitasError(f"repeats does not apply to cv={cv!r}. Use it with 'kfold', 'subsample' or a bootstrap.")
    if kind == "custom":
        return _custom(cv, rows)
    repeats = repeats or _REPEATS[kind]
    count, noun = int(rows.units.max()) + 1, "rows" if rows.groups is None else "groups"
    if count < (least := max(folds + (kind == "forward"), 3 if rows.groups is None else 2)):
        fix = "Use fewer folds (cv=N) or cv='loo'" if kind == "kfold" and count > 2 else f"Add {noun}"
        what = f"{folds} folds" if folds else f"cv={kind!r}"
        raise DensitasError(f"Too few {noun} for {what}: there are {count}, and it takes {least}. {fix}.")
    if kind == "loo":
        return Scheme(Folds(rows.units), kind, "leave-one-out" if rows.groups is None else "leave-one-group-out")
    if kind in BOOTSTRAPS:
        name = "bootstrap" if kind == "bootstrap" else f"{kind} bootstrap"
        return Scheme(_bootstrap(rows, repeats, seed), kind, f"{name}, {repeats} samples of {noun}")
    if kind == "forward":
        pairs = splitters.TimeSeriesSplit(folds).split(np.arange(count))
        splits = [Split(*(np.flatnonzero(np.isin(rows.units, part)) for part in pair)) for pair in pairs]
        return Scheme(splits, kind, f"{folds} forward-in-time splits")
    shufflers = _shufflers(kind, folds, repeats, rows, seed)
    splits = [split for splitter in shufflers for split in _split(splitter, rows)]
    if kind in _TEST_SHARE:
        held_out = f"{len(splits[0].test):,} rows"
        method = f"a holdout of {held_out}" if kind == "holdout" else f"{repeats} random 70/30 splits"
    else:
        method = f"{repeats} x " * (repeats > 1) + f"{folds}-fold cross-validation"
    is_stratified = type(shufflers[0]).__name__.startswith("Stratified")
    method += ", stratified" * is_stratified + ", by group" * (rows.groups is not None)
    return Scheme(_as_folds(splits, rows.count), kind, method)


def kind_of(cv: Any) -> tuple[str, int]:
    """The kind of scheme, and its number of folds if it has one."""
    if isinstance(cv, Integral):
        check_count("cv (a number of folds)", cv, least=2)
        return "kfold", int(cv)
    if cv is None or isinstance(cv, str):
        kind = "kfold" if cv is None else _SPELLINGS.get(cv, cv)
        check_choice("cv", kind, _REPEATS)
        return kind, _FOLDS.get(kind, 0)
    if not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise DensitasError(f"cv must be a name such as 'kfold', a number of folds, or a splitter, not {cv!r}.")
    return "loo" if isinstance(cv, splitters.LeaveOneOut) else "custom", 0


def _shufflers(kind: str, folds: int, repeats: int, rows: RowsToSplit, seed: int) -> list[Any]:
    grouped, stratified = rows.groups is not None, rows.classes is not None
    if kind in _TEST_SHARE:
        plain = splitters.StratifiedShuffleSplit if stratified else splitters.ShuffleSplit
        make = splitters.GroupShuffleSplit if grouped else plain
        return [make(repeats, test_size=_TEST_SHARE[kind], random_state=seed)]
    if grouped:
        make = splitters.StratifiedGroupKFold if stratified else splitters.GroupKFold
    elif rows.classes is not None and np.bincount(rows.classes).max() >= folds:
        make = splitters.StratifiedKFold
    else:
        make = splitters.KFold
    state = np.random.RandomState(seed)
    return [make(folds, shuffle=True, random_state=state) for _ in range(repeats)]


def _split(splitter: Any, rows: RowsToSplit) -> list[Split]:
    with warnings.catch_warnings():
        # A class need not be in every fold: a score that does need it fails by name.
        warnings.filterwarnings("ignore", "The least populated class")
        try:
            pairs = list(splitter.split(np.empty((rows.count, 0)), rows.classes, rows.groups))
        except ValueError as error:
            raise DensitasError(f"Cannot split {rows.count} rows. {error} Add rows, or use cv='loo'.") from error
    return [Split(np.sort(train), np.sort(test)) for train, test in pairs if len(test)]


def _bootstrap(rows: RowsToSplit, repeats: int, seed: int) -> list[Split]:
    """A sample is drawn again if it leaves nothing to test, or holds a single class."""
    rng, units, everything = np.random.default_rng(seed), rows.units, np.arange(rows.count)
    count = int(units.max()) + 1
    splits = []
    for _ in range(50 * repeats):
        copies = np.bincount(rng.integers(count, size=count), minlength=count)[units]
        if not copies.all() and (rows.classes is None or np.ptp(rows.classes[copies > 0])):
            splits.append(Split(np.repeat(everything, copies), np.flatnonzero(copies == 0)))
        if len(splits) == repeats:
            return splits
    raise DensitasError("No bootstrap sample holds two classes and leaves rows to test. Add rows or groups.")


def _custom(cv: Any, rows: RowsToSplit) -> Scheme:
    name = type(cv).__name__ if hasattr(cv, "split") else "the given splits"
    everything = np.arange(rows.count)
    try:
        X = everything[:, None] if rows.X is None else rows.X
        pairs = cv.split(X, rows.y, rows.given_groups) if hasattr(cv, "split") else cv
        splits = [Split(everything[np.asarray(train)], everything[np.asarray(test)]) for train, test in pairs]
    except (TypeError, ValueError, IndexError) as error:
        raise DensitasError(f"cv ({name}) cannot split {rows.count} rows. {reason(error)}") from error
    check_apart(splits, rows.groups, name)
    return Scheme(_as_folds(splits, rows.count), "custom", f"{name}, {len(splits)} split{'s' * (len(splits) > 1)}")


def _as_folds(splits: list[Split], count: int) -> Sequence[Split]:
    """The splits as `Folds`, if each row is tested once and trains all the others."""
    if sum(len(test) for _, test in splits) != count:
        return splits
    fold_of = np.full(count, -1)
    for fold, (_, test) in enumerate(splits):
        fold_of[test] = fold
    complete = all(np.array_equal(train, np.flatnonzero(fold_of != fold)) for fold, (train, _) in enumerate(splits))
    return Folds(fold_of) if complete and fold_of.min() == 0 else splits
