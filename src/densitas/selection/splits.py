"""Rows cut into training and test sets."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from densitas.errors import DensitasError
from densitas.numerics.arrays import Ints, digest


class Split(NamedTuple):
    train: Ints
    test: Ints

    @property
    def key(self) -> bytes:
        """Equal for equal splits."""
        return digest(self.train) + digest(self.test)


class Folds(Sequence[Split]):
    """Each fold held out in turn. Splits are made on demand, since all of leave-one-out's would take n² memory."""

    def __init__(self, fold_of: Ints) -> None:
        self.fold_of = fold_of
        self._count = int(fold_of.max()) + 1

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        held_out = self.fold_of == range(self._count)[index]
        return Split(np.flatnonzero(~held_out), np.flatnonzero(held_out))


@dataclass(frozen=True, eq=False)
class Scheme:
    """Splits, with their `kind` (a name that `cv` takes, or "custom") and their `method` in words."""

    splits: Sequence[Split]
    kind: str = "custom"
    method: str = ""

    @cached_property
    def tested(self) -> Ints:
        """The test rows of all splits, end to end."""
        if isinstance(self.splits, Folds):
            return np.argsort(self.splits.fold_of, kind="stable")
        return np.concatenate([split.test for split in self.splits])

    @cached_property
    def sizes(self) -> Ints:
        if isinstance(self.splits, Folds):
            return np.bincount(self.splits.fold_of)
        return np.array([len(split.test) for split in self.splits])

    @cached_property
    def split_of(self) -> Ints:
        """The split that each of `tested` belongs to."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    @cached_property
    def passes(self) -> float:
        """How many times a tested row is tested, on average."""
        return len(self.tested) / int(np.count_nonzero(np.bincount(self.tested)))

    @cached_property
    def overlap(self) -> float:
        """Test rows for each distinct training row: Nadeau and Bengio's allowance for shared training rows."""
        if isinstance(self.splits, Folds):
            return 1 / (len(self.splits) - 1)
        return len(self.tested) / sum(int(np.count_nonzero(np.bincount(split.train))) for split in self.splits)


def check_apart(splits: Sequence[Split], groups: Ints | None, name: str) -> None:
    """Refuse a user's splits if they test on a row, or a group, that they train on. Most splitters ignore groups."""
    if not splits or not all(len(train) and len(test) for train, test in splits):
        raise DensitasError(f"cv ({name}) gives no split, or one with an empty side. Give each side some rows.")
    for place, (train, test) in enumerate(splits, 1):
        leaked = np.isin(test, train) if groups is None else np.isin(groups[test], groups[train])
        if leaked.any():
            what, fix = ("row", "Keep them apart") if groups is None else ("the group of row", "Use GroupKFold")
            raise DensitasError(
                f"Split {place} of {name} both trains and tests on {what} {test[leaked][0] + 1}. {fix}."
            )


def training_sets(splits: Sequence[Split]) -> list[list[int]]:
    """The positions of the splits, grouped by their training rows."""
    if isinstance(splits, Folds):
        return [[index] for index in range(len(splits))]
    sharing: dict[bytes, list[int]] = {}
    for index, split in enumerate(splits):
        sharing.setdefault(digest(split.train), []).append(index)
    return list(sharing.values())
