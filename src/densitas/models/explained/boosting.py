"""Growing trees with LightGBM, and copying them into plain arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
lazy import lightgbm  # which takes a second, and imports scikit-learn

from densitas.models.explained.design import MOST_SPLIT_LABELS, Design
from densitas.models.explained.predictor import MOST_LEAVES, Forest
from densitas.numerics.arrays import Floats, Ints
from densitas.numerics.clock import out_of_time

_ON_LABELS, _MISSING_GOES_LEFT = 1, 2  # the bits of a split's kind
_SMALL_LOSS = 0.2
_FIXED = {
    "verbose": -1,
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "seed": 0,
    "min_data_in_bin": 1,
    "enable_bundle": False,
    "is_enable_sparse": False,
    "feature_pre_filter": False,
    "boost_from_average": False,
}


@dataclass(frozen=True)
class Schedule:
    """Trees are added until `patience` in a row bring under about `least_gain` nats to a held-out row.

    A careful fit tries more forms.
    """

    rate: float
    rounds: int
    patience: int
    least_gain: float
    is_careful: bool = False


@dataclass(frozen=True, eq=False)
class Trees:
    """The first `rounds` of a LightGBM booster."""

    booster: Any = None
    rounds: int = 0

    def __call__(self, bins: Floats) -> Floats | float:
        """The (output, row) sums."""
        if not self.rounds:
            return 0.0
        sums = self.booster.predict(bins, num_iteration=self.rounds, raw_score=True, num_threads=1)
        return sums.reshape(len(bins), -1).T

    @property
    def fitted(self) -> Floats:
        """The sums in the training rows, which the booster holds already. For an objective without a link."""
        for _ in range(self.booster.current_iteration() - self.rounds):
            self.booster.rollback_one_iter()
        return np.array(self.booster.eval_train(lambda sums, _: ("sums", sums, False))[-1][2])

    def forest(self, first_output: int = 0) -> Forest:
        """From LightGBM's text format, whose lines are each tree's arrays. Its JSON takes several times as long."""
        blocks = self.booster.model_to_string(self.rounds).split("\nTree=")[1:] if self.rounds else []
        leaves = np.zeros((len(blocks), MOST_LEAVES))
        splits: list[tuple[int, ...]] = []
        left_labels: list[tuple[int, int]] = []
        for index, block in enumerate(blocks):
            lines = (line.partition("=") for line in block.partition("\n\n")[0].splitlines())
            tree = {name: text.split() for name, _, text in lines}
            leaves[index, : len(tree["leaf_value"])] = _copy(tree, index, splits, left_labels)
        outputs = first_output + np.arange(len(blocks)) % (len(blocks) // max(self.rounds, 1) or 1)
        return Forest(
            leaves, outputs, np.array(splits, np.int64).reshape(-1, 5), np.array(left_labels, np.int64).reshape(-1, 2)
        )


def _copy(
    tree: Mapping[str, list[str]], index: int, splits: list[tuple[int, ...]], left_labels: list[tuple[int, int]]
) -> list[float]:
    """Add a tree's splits, as `Forest` has them, and return its leaves' values from left to right."""
    values: list[float] = []

    def visit(node: int) -> None:
        if node < 0:
            values.append(float(tree["leaf_value"][~node]))
            return
        first, kind, threshold = len(values), int(tree["decision_type"][node]), float(tree["threshold"][node])
        visit(int(tree["left_child"][node]))
        last_left, missing_left = int(min(threshold, 2**20)), bool(kind & _MISSING_GOES_LEFT)
        if kind & _ON_LABELS:  # the threshold then numbers a set of bits
            words = tree["cat_threshold"][slice(*map(int, tree["cat_boundaries"][last_left : last_left + 2]))]
            bits = sum(int(word) << 32 * place for place, word in enumerate(words))
            left_labels.extend((len(splits), code) for code in range(bits.bit_length()) if bits >> code & 1)
            last_left, missing_left = -1, False
        splits.append(
            (index, int(tree["split_feature"][node]), last_left, missing_left, (1 << len(values)) - (1 << first))
        )
        visit(int(tree["right_child"][node]))

    visit(0 if len(tree["leaf_value"]) > 1 else -1)
    return values


def joined(forests: Sequence[Forest]) -> Forest:
    """All of the trees, in the order of their outputs."""
    trees, splits = (np.cumsum([0, *(len(getattr(f, part)) for f in forests)]) for part in ("leaves", "splits"))
    outputs = np.concatenate([forest.outputs for forest in forests])
    order = np.argsort(outputs, kind="stable")
    table = np.concatenate([f.splits + np.array([first, 0, 0, 0, 0]) for f, first in zip(forests, trees, strict=False)])
    labels = np.concatenate([f.left_labels + np.array([first, 0]) for f, first in zip(forests, splits, strict=False)])
    table[:, 0] = np.argsort(order)[table[:, 0]]
    by_tree = np.argsort(table[:, 0], kind="stable")
    labels[:, 0] = np.argsort(by_tree)[labels[:, 0]]
    return Forest(np.concatenate([f.leaves for f in forests])[order], outputs[order], table[by_tree], labels)


def grow(
    design: Design,
    rows: tuple[Ints, Ints],
    response: Floats | Ints,
    starts: tuple[Floats, Floats],
    options: Mapping[str, Any],
    schedule: Schedule,
) -> Trees:
    """Trees on top of the (output, row) `starts` of the training and the held-out `rows`."""
    labels = [place for place, size in enumerate(design.sizes) if 2 < size <= MOST_SPLIT_LABELS]
    settings = {**_FIXED, "learning_rate": schedule.rate, **options}
    weights = design.sample.weights / design.sample.weights.mean()

    def dataset(own: Ints, start: Floats, reference: Any) -> Any:
        scores = (start[0] if len(start) == 1 else start.T).copy()
        return lightgbm.Dataset(
            design.bins[own],
            response[own],
            reference,
            weights[own],
            init_score=scores,
            categorical_feature=labels,
            params=settings,
        )

    # LightGBM would sort every column to find bins, which a few rows that hold each of ours spare it.
    listed = lightgbm.Dataset(design.listed_bins, categorical_feature=labels, params=settings)
    training = dataset(rows[0], starts[0], listed)
    booster = lightgbm.Booster(settings, training).add_valid(dataset(rows[1], starts[1], training), "held out")
    floor = 0.0 if options.get("metric") == "l1" else _SMALL_LOSS  # a distance has no scale of its own
    best, least = 0, booster.eval_valid()[0][2]
    for done in range(1, schedule.rounds + 1):
        if booster.update() or done > best + schedule.patience or out_of_time():
            break
        if (loss := booster.eval_valid()[0][2]) < least - schedule.least_gain * max(abs(least), floor):
            best, least = done, loss
    return Trees(booster, best)
