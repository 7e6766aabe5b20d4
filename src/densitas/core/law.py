"""The contract that every model meets. It sees only coded matrices; `Distribution` adds names and queries."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from densitas.core.dice import Dice
from densitas.core.registry import REGISTERED
from densitas.core.tables import Tables, Wanted
from densitas.core.validation import Sizes, require
from densitas.numerics.arrays import Bools, Floats, Ints, inner_points
from densitas.numerics.threads import chunks
from densitas.table.evidence import Evidence

type Profile = Callable[[Ints, Floats, Floats], Floats]
"""One column's law in each row: maps (rows, lower, upper), three equally long vectors, to log-probabilities."""

_CHUNK_ROWS, _CHUNK_VALUES = 4096, 50_000


class Sampler(NamedTuple):
    """A law's work on some rows, done once however many draws they get.

    `fill` takes dice and an array for each column. It writes each draw's wanted values at its place in those, and
    leaves all else as it is.
    """

    log_probs: Callable[[], Floats]
    fill: Callable[[Dice, Sequence[Floats]], None]


_is_rough = ContextVar("densitas_is_rough", default=False)


@contextmanager
def roughly(is_wanted: bool = True) -> Iterator[None]:
    """Within this block, laws integrate with few draws and nodes. That will do for ranking, and for medians."""
    token = _is_rough.set(is_wanted)
    try:
        yield
    finally:
        _is_rough.reset(token)


def is_rough() -> bool:
    return _is_rough.get()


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

    def draw_many(self, evidence: Evidence, dice: Dice) -> Floats:
        """Like `draw`, but with any number of draws for each row: one for each of `dice`."""
        if dice.rng is not None:
            return self.draw(evidence.take(dice.rows), dice.rng)
        draws = np.empty((len(dice), evidence.lower.shape[1]), order="F")
        for row in np.unique(dice.rows):
            own = dice.rows == row
            draws[own] = self.draw(evidence.take(dice.rows[own]), np.random.default_rng(dice.path))
        return draws

    def sampler(self, evidence: Evidence, is_wanted: Bools) -> Sampler:
        """For the wanted (row, column) values, each of which is missing or known only within a span or a mask."""

        def fill(dice: Dice, columns: Sequence[Floats]) -> None:
            if len(dice := dice.take(dice.among(is_wanted.any(1)))):
                rows, compact = dice.compact()
                draws = self.draw_many(evidence.take(rows), compact)
                for j in wanted_columns(is_wanted):
                    own = dice.among(is_wanted[:, j])
                    columns[j][dice.places[own]] = draws[own, j]

        return Sampler(lambda: self.log_prob(evidence), fill)

    def profile(self, evidence: Evidence, column: int) -> Profile:
        """`log_prob` as a function of one column's limits, with the rest of each row held as it is.

        Queries call it many times, so a law that can do the work on the other columns once overrides this.
        """

        def log_prob(rows: Ints, lower: Floats, upper: Floats) -> Floats:
            if not len(rows):
                return np.empty(0)
            return self.log_prob(evidence.take(rows).with_column(column, lower, upper, span=True))

        return log_prob

    def conditional(self, evidence: Evidence, column: int) -> Profile:
        """`profile` up to a constant in each row, which spares a law the work on the parts that do not vary."""
        return self.profile(evidence, column)

    def tabulate(self, evidence: Evidence, wanted: Wanted) -> Tables | None:
        """The wanted columns' laws on fixed bins, each given the rest of its row. None if there is no quick way.

        `evidence` holds rows of a table, without spans or masks. It may know the wanted values, which are set aside.
        """
        return None

    def weighted_draws(self) -> tuple[Floats, Floats] | None:
        """Many complete rows and their weights, which sum to 1, if the law keeps some that are cheaper than `draw`."""
        return None

    @property
    def is_estimated(self) -> bool:
        """Whether the probability of an event may come from draws, and so carry a small relative error."""
        return False

    def validate(self, sizes: Sizes) -> None:
        """Raise unless the law, as read from a file, fits columns with these numbers of labels (0 for a number)."""
        require(type(self) in REGISTERED.values(), "a law that model files do not hold")


class ManyDraws(Law):
    """A law that does the work on a row once, however many draws the row gets."""

    @abstractmethod
    def draw_many(self, evidence: Evidence, dice: Dice) -> Floats: ...

    def draw(self, evidence: Evidence, rng: np.random.Generator) -> Floats:
        if not len(evidence):
            return np.empty(evidence.lower.shape)
        if evidence.is_repeated:
            return self.draw_many(evidence.take(slice(1)), Dice.random(1, len(evidence), rng))
        parts = (evidence.take(rows) for rows in chunks(len(evidence), _CHUNK_ROWS))
        return np.concatenate([self.draw_many(part, Dice.random(len(part), 1, rng)) for part in parts])


class Sampled(ManyDraws):
    """A law whose draws all come from its `sampler`."""

    @abstractmethod
    def sampler(self, evidence: Evidence, is_wanted: Bools) -> Sampler: ...

    def draw_many(self, evidence: Evidence, dice: Dice) -> Floats:
        is_wanted, dice = np.isnan(evidence.lower) | evidence.span_flags, replace(dice, places=np.arange(len(dice)))
        draws = np.empty((is_wanted.shape[1], len(dice)))
        for j in wanted_columns(~is_wanted):  # where in its own cell a rounded value lies matters to no one
            draws[j] = inner_points(evidence.lower[:, j], evidence.upper[:, j])[dice.rows]
        for rows in chunks(len(evidence), rows_a_sampler(evidence)):
            self.sampler(evidence.take(rows), is_wanted[rows]).fill(dice.of_rows(rows)[1], list(draws))
        return draws.T


def rows_a_sampler(evidence: Evidence) -> int:
    """A sampler keeps dozens of numbers for each value."""
    return max(_CHUNK_VALUES // evidence.lower.shape[1], 64)


def wanted_columns(is_wanted: Bools) -> list[int]:
    return np.flatnonzero(is_wanted.any(0)).tolist()
