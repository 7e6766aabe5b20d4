"""Which rows choose the winner, and which rows then judge it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from densitas.errors import DensitasError, check_count
from densitas.evaluation.folds import Split
from densitas.numerics.arrays import Ints

_SMALL = 2500  # up to this many rows, a holdout would be too noisy
_HOLDOUT_SHARE = 0.2
_MOST_HELD_OUT = 20_000
_MOST_CHOOSING = {"quick": 5_000, "standard": 15_000, "thorough": 60_000}
_FOLDS = {"quick": (3, 2), "standard": (5, 3), "thorough": (10, 5)}  # on small and on large tables


@dataclass(frozen=True, eq=False)
class Plan:
    """`choosing` picks the winner. Each of `judging` holds out rows from a choice made on its own inner splits."""

    choosing: list[Split]
    judging: list[tuple[Split, list[Split]]]
    method: str


def make_plan(rows: int, groups: Ints | None, cv: Any, effort: str, rng: np.random.Generator) -> Plan:
    units = rng.permutation(rows) if groups is None else rng.permutation(groups.max() + 1)[groups]
    count, noun = units.max() + 1, "rows" if groups is None else "groups"
    if hasattr(cv, "split"):
        return _by_splitter(cv, rows, groups)
    if cv is not None and not (isinstance(cv, str) and cv == "kfold"):
        check_count("cv (a number of folds, or a scikit-learn splitter)", cv, least=2)
    small = rows <= _SMALL or count < 50
    folds = int(cv) if cv not in (None, "kfold") else min(_FOLDS[effort][not small], count)
    if count < max(folds, 3):
        raise DensitasError(
            f"There are {count} {noun}, and cross-validation needs at least {max(folds, 3)}. "
            f"Add {noun}, or fit one estimator directly."
        )
    if small:
        return _nested(units % folds, units)
    held_out = units < count * min(_HOLDOUT_SHARE, _MOST_HELD_OUT / rows)
    rest = np.flatnonzero(~held_out)
    last = max(np.sort(units[rest])[: _MOST_CHOOSING[effort]][-1], units[rest].min() + folds)
    choosing = _folds(rest[units[rest] <= last], units % folds)
    return Plan(choosing, [(Split(rest, np.flatnonzero(held_out)), choosing)], f"a holdout of {held_out.sum():,} rows")


def _folds(rows: Ints, fold_of: Ints) -> list[Split]:
    return [Split(rows[fold_of[rows] != fold], rows[fold_of[rows] == fold]) for fold in np.unique(fold_of[rows])]


def _nested(fold_of: Ints, units: Ints) -> Plan:
    """The inner folds are the other outer ones, so each pair of outer folds shares one inner fit."""
    outer = _folds(np.arange(len(units)), fold_of)
    inner_fold_of = fold_of if len(outer) > 2 else units // 2 % 2
    judging = [(split, _folds(split.train, inner_fold_of)) for split in outer]
    return Plan(outer, judging, f"nested {len(outer)}-fold cross-validation")


def _by_splitter(splitter: Any, rows: int, groups: Ints | None) -> Plan:
    def splits(among: Ints) -> list[Split]:
        try:
            pairs = splitter.split(among, None, None if groups is None else groups[among])
            return [Split(among[train], among[test]) for train, test in pairs]
        except (TypeError, ValueError) as error:
            raise DensitasError(f"cv={splitter!r} cannot split {len(among)} rows: {error}") from error

    outer = splits(np.arange(rows))
    return Plan(outer, [(split, splits(split.train)) for split in outer], f"nested {type(splitter).__name__}")
