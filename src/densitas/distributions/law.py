"""The contract that every model meets. It sees only coded matrices; `Distribution` adds names and queries."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from densitas.numerics.arrays import Floats, Ints, pick, quiet_log
from densitas.numerics.jit import kernel
from densitas.table.evidence import Evidence

Profile: TypeAlias = Callable[[Ints, Floats, Floats], Floats]
"""One column's law in each row: maps (rows, lower, upper), three equally long vectors, to log-probabilities."""


class Law(ABC):
    """A probability law over coded columns, with all of its mass inside their supports.

    A law that goes into model files is a frozen dataclass of arrays, plain values and other laws.
    """

    @abstractmethod
    def log_prob(self, evidence: Evidence) -> Floats:
        """For each row, the log of its probability, times its density in the numbers that are known exactly."""

    @abstractmethod
    def draw(self, evidence: Evidence, rng: np.random.Generator) -> Floats:
        """For each row, one complete row drawn given what is known. Numbers are not rounded yet."""

    def profile(self, evidence: Evidence, column: int) -> Profile:
        """`log_prob` as a function of one column's limits, with the rest of each row held as it is.

        Queries call it many times, so a law that can do the work on the other columns once overrides this.
        """

        def log_prob(rows: Ints, lower: Floats, upper: Floats) -> Floats:
            if not len(rows):
                return np.empty(0)
            return self.log_prob(evidence.take(rows).with_column(column, lower, upper, span=True))

        return log_prob


def label_profile(log_weights: Floats, table: Floats) -> Profile:
    """The profile of a label whose (state, label) `table` is mixed by each row's (state, row) `log_weights`."""
    top = log_weights.max(0)
    top = np.where(np.isfinite(top), top, 0.0)
    log_probs = quiet_log(np.exp(log_weights - top).T @ table) + top[:, None]
    return lambda rows, codes, _: log_probs[rows, codes.astype(int)]


def draw_labels(table: Floats, states: Ints, rng: np.random.Generator, known: Evidence | None = None) -> Floats:
    """A label for each row, from its state's row of `table`, given what is `known` of it."""
    if known is not None and known.masks:
        return pick(quiet_log(table[states] * known.masks[0]).T, rng).astype(float)
    drawn = _labels_at(np.ascontiguousarray(table.cumsum(1)), np.asarray(states, np.int64), rng.random(len(states)))
    return drawn if known is None or known.is_blank else np.where(np.isnan(known.lower[:, 0]), drawn, known.lower[:, 0])


@kernel
def _labels_at(cumulative: Floats, states: Ints, shares: Floats) -> Floats:
    labels = np.empty(len(states))
    for i in range(len(states)):
        label, left = 0, cumulative.shape[1]
        while left > 1:
            label += left // 2 * (cumulative[states[i], label + left // 2 - 1] <= shares[i])
            left -= left // 2
        labels[i] = label
    return labels
