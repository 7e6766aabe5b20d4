"""Which rows choose the winner, and which rows then judge it."""

import warnings
from contextlib import suppress
from typing import Any

import numpy as np

from densitas.errors import DensitasError
from densitas.numerics.arrays import Floats, Ints
from densitas.selection.nested import Plan, nested_folds
from densitas.selection.schemes import BOOTSTRAPS, RowsToSplit, kind_of, make_scheme
from densitas.selection.splits import Split

_SMALL = {"quick": 500, "standard": 2000, "thorough": 5000}  # up to this many rows, a holdout would be too noisy
_FOLDS = {"quick": 3, "standard": 4, "thorough": 5}
_ENOUGH = {"quick": 150, "standard": 300, "thorough": 5000}  # held-out rows
_MOST_CHOOSING = {"quick": 5_000, "standard": 15_000, "thorough": 60_000}
_FEWEST, _FEWEST_FOR_HOLDOUT, _MANY_GROUPS = 4, 16, 100
_HELD_OUT_SHARE = 0.125
_MOST_HELD_OUT = 10_000


def make_plan(
    rows: int, groups: Ints | None, cv: Any, effort: str, rng: np.random.Generator, target: Floats | None = None
) -> Plan:
    """`cv` is read as in `evaluate`. `target` is the coded column that a stratified splitter balances."""
    kind, folds = kind_of(cv)
    if kind not in ("kfold", "holdout"):
        return _by_scheme(cv, kind, rows, groups, target, int(rng.integers(2**31)))
    units = rng.permutation(rows) if groups is None else rng.permutation(groups.max() + 1)[groups]
    count, noun = int(units.max()) + 1, "rows" if groups is None else "groups"
    folds = min(_FOLDS[effort], count) if cv is None else folds
    if count < (needed := _FEWEST_FOR_HOLDOUT if kind == "holdout" else max(folds, _FEWEST)):
        raise DensitasError(
            f"There are {count} {noun}, and choosing and judging a model needs at least {needed}. "
            f"Add {noun}, or fit one estimator directly."
        )
    if kind == "holdout" or (cv is None and rows > _SMALL[effort] and count >= _MANY_GROUPS):
        return _holdout(units, effort)
    plan = nested_folds(units % folds, None if folds > 2 else units // 2 % 2)
    return _thinned(plan, _ENOUGH[effort]) if cv is None else plan


def _thinned(plan: Plan, enough: int) -> Plan:
    """Only as many folds as it takes to judge on `enough` rows. Each costs a whole run of the procedure."""

    def first(splits: list[Split], rows: int) -> list[Split]:
        return splits[: 1 + np.searchsorted(np.cumsum([len(split.test) for split in splits]), rows)]

    judged = len(first([outer for outer, _ in plan.judging], enough))
    judging = [(outer, first(inner, enough // 2)) for outer, inner in plan.judging[:judged]]
    part = f"{judged} of the folds of " * (judged < len(plan.judging))
    return Plan(first(plan.choosing, 2 * enough), judging, part + plan.method)


def _holdout(units: Ints, effort: str) -> Plan:
    """One part chooses and another judges. Models fitted for the choice serve again, unless they saw only a sample."""
    place = (units + 0.5) / (units.max() + 1)
    share = max(min(_HELD_OUT_SHARE, _MOST_HELD_OUT / len(units)), 1 / (units.max() + 1))
    judged, validation = np.flatnonzero(place < share), np.flatnonzero((place >= share) & (place < 2 * share))
    last = 2 * share + max(_MOST_CHOOSING[effort] / len(units), share)
    train = np.flatnonzero((place >= 2 * share) & (place < last))
    outer = Split(train if last >= 1 else np.flatnonzero(place >= share), judged)
    choosing = [Split(train, validation)]
    return Plan(choosing, [(outer, choosing)], f"{len(judged):,} rows held out, {len(outer.train):,} fitted")


def _by_scheme(cv: Any, kind: str, count: int, groups: Ints | None, target: Floats | None, seed: int) -> Plan:
    if kind in BOOTSTRAPS:
        raise DensitasError(f"cv={cv!r} repeats rows, which a choice among models would be misled by. Use 'kfold'.")
    name = cv if isinstance(cv, str) else type(cv).__name__
    classes = None if target is None else np.unique(target, return_inverse=True)[1]  # missing values are one more
    if classes is None and "Stratified" in name:
        raise DensitasError(f"cv={name} balances the classes of a target. Name one with target=, or use KFold.")
    rows = RowsToSplit(count, None, groups, None, classes, groups)

    def splits(among: Ints) -> list[Split]:
        if kind == "loo" and len(among) < count:  # leaving out every pair would take the square of the time
            return _halves(among, groups, name)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The groups parameter is ignored")  # the splits are checked instead
            return [Split(among[train], among[test]) for train, test in make_scheme(cv, rows.among(among), seed).splits]

    def inner(train: Ints) -> list[Split]:
        """A splitter that is tied to these very rows cannot split fewer, so its other splits serve, or else halves."""
        with suppress(DensitasError):
            if isinstance(cv, str) or hasattr(cv, "split"):
                return splits(train)
        others = [Split(np.intersect1d(fit, train), np.intersect1d(test, train)) for fit, test in outer]
        return [split for split in others if len(split.train) and len(split.test)] or _halves(train, groups, name)

    outer = splits(np.arange(count))
    return Plan(outer, [(split, inner(split.train)) for split in outer], f"nested {name}")


def _halves(among: Ints, groups: Ints | None, name: str) -> list[Split]:
    is_odd = np.unique(among if groups is None else groups[among], return_inverse=True)[1] % 2 == 1
    if not is_odd.any():
        raise DensitasError(f"cv={name} leaves one group to train on, and choosing a model needs two. Add groups.")
    return [Split(among[side], among[~side]) for side in (is_odd, ~is_odd)]
