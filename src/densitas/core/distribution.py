"""A law with a schema, and the one vocabulary of queries that every model answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from densitas.core.checks import Sizes, require, sizes_of
from densitas.core.conditionals import Question, ask, central_interval, check_possible, given_rest
from densitas.core.dice import Dice
from densitas.core.law import Law, Profile
from densitas.core.one_number import OneNumberQueries
from densitas.core.rarity import SIMULATED_ROWS, tail_shares
from densitas.core.views import Conditioned, Marginal, fix_columns
from densitas.errors import DensitasError, check_count, check_level, listing
from densitas.io.frames import Table
from densitas.io.sources import batches_of, is_dask
from densitas.numerics.arrays import Floats, Seed, generator
from densitas.numerics.threads import chunks, parallel_map
from densitas.table.columns import Labels, Number
from densitas.table.events import Event, boxes_of, fixed_values
from densitas.table.evidence import Evidence
from densitas.table.layout import as_table
from densitas.table.relations import implied, mend
from densitas.table.schema import Schema

_MOST_VALUES = 2000
_MOST_ATTEMPTS = 30
_LEAST_DRAWS, _DRAWN_CELLS = 12_500, 50_000  # in a chunk, which must dwarf a stack's fixed costs


class Distribution(OneNumberQueries):
    """A probability model of a table. Subclasses give `schema`, `log_prob` and `draw`.

    In an event, a scalar is a value, a tuple is a closed interval (None leaves an end open), and a list is a set.
    Rows are a path, an array or a data frame. Columns are matched by name, and extra ones are ignored.
    """

    @property
    def columns(self) -> list[str]:
        return list(self.schema.names)

    @property
    def unbound(self) -> Law:
        """The law alone, for building into another."""
        return self

    def validate(self, sizes: Sizes) -> None:
        require(sizes_of(self.schema) == sizes, "the columns of a law")

    def logpdf(self, rows: Any) -> Floats:
        """The log-density of each row, in the data's own units. Missing cells are integrated out.

        A Dask frame gives a lazy series.
        """
        if is_dask(rows):
            return rows.map_partitions(self._bare()._logpdf_series, meta=("log_density", float))
        scores = [self.score_coded(self.schema.encode(batch)) for batch in batches_of(rows)]
        return scores[0] if len(scores) == 1 else np.concatenate(scores)

    def _logpdf_series(self, frame: Any) -> Any:
        return frame.assign(log_density=self.logpdf(frame))["log_density"]

    def _bare(self) -> "Distribution":
        """Without whatever else a subclass keeps, such as training rows, so that little is sent to workers."""
        return Bound(self.schema, self.unbound)

    def score_coded(self, matrix: Floats) -> Floats:
        """`logpdf` of rows that are already coded under `schema`."""
        if not len(matrix):
            return np.empty(0)
        log_probs = self.log_prob(self.schema.evidence(matrix))
        return log_probs + self.schema.log_measure(matrix) if self.schema.measured else log_probs

    def sample(self, n: int = 1, random_state: Seed = None) -> Any:
        """A frame of `n` random rows, with the training table's columns, order and types."""
        return as_table(self.schema, self.sample_coded(n, random_state))

    def sample_coded(self, n: int, random_state: Seed = None) -> Floats:
        check_count("The number of rows to sample", n, least=0)
        parts, rng = chunks(n, max(_LEAST_DRAWS, _DRAWN_CELLS // len(self.schema))), generator(random_state)
        seeds, draws = rng.integers(2**63, size=len(parts)), np.empty((n, len(self.schema)), order="F")

        def fill(index: int) -> None:
            rows, stream = draws[parts[index]], np.random.Generator(np.random.SFC64(seeds[index]))
            rows[:] = self._completed(Evidence.nothing(*rows.shape), stream)

        parallel_map(fill, range(len(parts)))
        return draws

    def _completed(self, evidence: Evidence, rng: np.random.Generator) -> Floats:
        """Draws that keep the schema's relations, unless the evidence itself rules that out."""
        draws, rows = self._settled(evidence, rng), np.arange(len(evidence))
        for attempt in range(_MOST_ATTEMPTS if self.schema.relations else 0):
            part = evidence.take(rows)
            fresh = self._settled(part, rng) if attempt else draws
            is_broken = mend(self.schema, fresh, np.isnan(part.lower))
            draws[rows] = fresh
            if not len(rows := rows[is_broken]):
                break
        return draws

    def _settled(self, evidence: Evidence, rng: np.random.Generator) -> Floats:
        draws = np.require(self.draw(evidence, rng), float, "W")
        for j, column in self.schema.numbers.items():
            if column.resolution or np.isfinite(column.bounds).any():
                draws[:, j] = column.settle(draws[:, j])
        return draws

    def marginal(self, columns: str | int | Sequence[str | int]) -> "Distribution":
        """The distribution of some columns alone, in the order given."""
        kept = tuple(map(self.schema.index, [columns] if isinstance(columns, str | int) else columns))
        if not kept or len(set(kept)) < len(kept):
            raise DensitasError(f"A marginal needs one or more columns, each named once, not {columns!r}.")
        return Bound(self.schema.select(kept), Marginal(self, kept, len(self.schema)))

    def given(self, event: Event) -> "Distribution":
        """The distribution of every column among the rows in which `event` holds."""
        boxes = boxes_of(self.schema, event, as_condition=True)
        fixed = fixed_values(self.schema, event)
        if not len(boxes) or (law := Conditioned(self, boxes, fixed)).log_total == -np.inf:
            raise DensitasError(f"The condition on {listing(event)} is impossible under this model. Widen it.")
        return Bound(fix_columns(self.schema, fixed, boxes), law)

    def probability(self, event: Event) -> float:
        """The probability that all of the event's conditions hold."""
        boxes = boxes_of(self.schema, event)
        return min(1.0, float(np.exp(self.log_prob(boxes)).sum())) if len(boxes) else 0.0

    def impute(self, rows: Any) -> Any:
        """The table with each gap filled from the rest of its row: the median, or the mode of unordered labels."""
        if is_dask(rows):
            return rows.map_partitions(self._bare().impute, meta=rows._meta, enforce_metadata=False)
        table = Table.of(rows)
        matrix = self.schema.encode(table)
        return self._filled(table, matrix, self._in_gaps(matrix, lambda given, _: given.typical()[:, None])[..., 0])

    def impute_interval(self, rows: Any, level: float = 0.9) -> tuple[Any, Any]:
        """Two copies of the table, with the ends of a central interval in each gap. Unordered labels stay gaps."""
        check_level(level)
        table = Table.of(rows)
        matrix = self.schema.encode(table)
        ends = self._in_gaps(matrix, lambda given, _: central_interval(given, level), answers=2, ordered_only=True)
        return self._filled(table, matrix, ends[..., 0]), self._filled(table, matrix, ends[..., 1])

    def impute_draws(self, rows: Any, n: int = 5, random_state: Seed = None) -> list[Any]:
        """`n` copies of the table, with each row's gaps drawn together at random, for multiple imputation."""
        check_count("The number of completions", n)
        table, rng = Table.of(rows), generator(random_state)
        matrix = self.schema.encode(table)
        incomplete = np.flatnonzero(np.isnan(matrix).any(1))
        evidence, draws = self.schema.conditions(matrix[incomplete]), np.repeat(matrix[None], n, axis=0)
        if len(incomplete):
            check_possible(self.log_prob(evidence), incomplete)
            draws[:, incomplete] = [self._completed(evidence, rng) for _ in range(n)]
        return [self._filled(table, matrix, completed) for completed in draws]

    def _in_gaps(self, matrix: Floats, question: Question, answers: int = 1, ordered_only: bool = False) -> Floats:
        found, known = np.full((*matrix.shape, answers), np.nan), implied(self.schema, matrix)
        for j, column in enumerate(self.schema):
            gaps = np.flatnonzero(np.isnan(matrix[:, j]))
            if len(gaps) and not (ordered_only and column.kind == "categorical"):
                found[gaps, j] = ask(self, self.schema, matrix, gaps, j, question)
        return np.where(np.isnan(known[..., None]), found, known[..., None])

    def _filled(self, table: Table, matrix: Floats, values: Floats) -> Any:
        places, fills = self.schema.align(table).columns, {}
        for j, column in enumerate(self.schema):
            gaps = np.flatnonzero(np.isnan(matrix[:, j]) & ~np.isnan(values[:, j]))
            if len(gaps):
                place = places.index(column.name)
                fills[place] = gaps, self.schema.as_written(table, place, column.decode(values[gaps, j]))
        return table.filled(fills)

    def predict(self, rows: Any, column: str | int) -> np.ndarray:
        """One column's median, or mode of unordered labels, given each row's other cells. It need not be in `rows`."""
        return self.schema[column].to_array(self.predict_coded(rows, column, lambda given, _: given.typical()))

    def predict_interval(self, rows: Any, column: str | int, level: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper ends of each row's central predictive interval."""
        check_level(level)
        ends = self.predict_coded(rows, column, lambda given, _: central_interval(given, level)).reshape(-1, 2)
        return self.schema[column].to_array(ends[:, 0]), self.schema[column].to_array(ends[:, 1])

    def predict_proba(self, rows: Any, column: str | int) -> Any:
        """A frame with each row's probability of each label, or of each value of a coarsely rounded number."""
        table, wanted = Table.of(rows), self.schema[column]
        codes = np.arange(len(wanted.labels), dtype=float) if isinstance(wanted, Labels) else self._grid(wanted)
        shares, known = self._asked(table, column, lambda given, _: given.probabilities(codes))
        shares = np.where(np.isnan(known[:, None]), shares.reshape(-1, len(codes)), known[:, None] == codes)
        values = wanted.decode(codes).to_list()
        frame = table.like(pl.DataFrame(shares, schema=list(map(str, values)), orient="row"))
        return frame.set_axis(values, axis=1) if table.library == "pandas" else frame

    def _grid(self, column: Number) -> Floats:
        alone = given_rest(self, self.schema, self.schema.index(column.name), Evidence.nothing(1, len(self.schema)))
        low, high = alone.quantile(np.zeros(2, int), np.array([1e-6, 1 - 1e-6]))
        if not high - low < _MOST_VALUES * column.resolution:
            raise DensitasError(f"Column {column.name!r} has too many values to list. Use predict_interval instead.")
        return column.nearest(np.arange(low, high + column.resolution / 2, column.resolution))

    def predict_coded(self, rows: Any, column: str | int, question: Question) -> Floats:
        """The answers to a question about a column's values."""
        answers, known = self._asked(rows, column, question)
        return np.where(np.isnan(known), answers.T, known).T

    def _asked(self, rows: Any, column: str | int, question: Question) -> tuple[Floats, Floats]:
        """The law's answer in each row, and the column's value where an exact relation gives it."""
        j = self.schema.index(column)
        matrix = self.schema.encode(rows, optional=[self.schema.names[j]])
        return ask(self, self.schema, matrix, np.arange(len(matrix)), j, question), implied(self.schema, matrix)[:, j]

    def explain(self, rows: Any) -> Any:
        """A frame of the input's shape that says how surprising each cell is, given the rest of its row.

        Each entry is minus the log of the probability of a value at least as unlikely: 3 is one in 20, and 7 one
        in 1,000. Gaps, and columns that the model lacks, are left empty.
        """
        table = Table.of(rows)
        found = dict(zip(self.schema.names, self.explain_coded(self.schema.encode(table)).T, strict=True))
        names = zip(table.frame.columns, self.schema.align(table).columns, strict=True)
        empty = np.full(len(table), np.nan)
        frame = table.like(
            pl.DataFrame({own: pl.Series(found.get(name, empty), nan_to_null=True) for own, name in names})
        )
        return frame.set_axis(table.native.columns, axis=1) if table.library == "pandas" else frame

    def explain_coded(self, matrix: Floats) -> Floats:
        from densitas.core.surprise import surprise  # it needs the compiler, which a plain family does not

        found = np.full(matrix.shape, np.nan)
        for j in range(len(self.schema)):
            present = np.flatnonzero(~np.isnan(matrix[:, j]))
            found[present, j] = ask(self, self.schema, matrix, present, j, surprise)
        return found

    def plot(self, columns: str | Sequence[str] | None = None, *, data: Any = None, ax: Any = None) -> Any:
        """Draw one column, or two against each other, beside `data` if given. Returns the Matplotlib axes."""
        from densitas.report.plots import plot_distribution

        return plot_distribution(self, columns, data, ax)

    def tail_share(self, rows: Any) -> Floats:
        """The share of the model's rows that are at most as likely as each row: 0.003 is rarer than 99.7% of rows.

        A row is compared with rows that have the same gaps. Shares are simulated, and no smaller than 0.0001.
        """
        return self.tail_share_coded(self.schema.encode(rows))

    def reference_rows(self, n: int) -> Floats:
        """Draws from the law as it scores, with no relation mended, so that their scores are a fair comparison."""
        return self._settled(Evidence.nothing(n, len(self.schema)), generator(0))

    def tail_share_coded(self, matrix: Floats, simulated: Floats | None = None) -> Floats:
        simulated = self.reference_rows(SIMULATED_ROWS) if simulated is None else simulated
        return tail_shares(self.score_coded, matrix, simulated)


@dataclass(frozen=True, eq=False, repr=False)
class Bound(Distribution):
    """Any law, bound to the schema of its columns."""

    space: Schema
    law: Law

    @property
    def schema(self) -> Schema:
        return self.space

    @property
    def unbound(self) -> Law:
        return self.law

    def log_prob(self, evidence: Evidence) -> Floats:
        return self.law.log_prob(evidence)

    def draw(self, evidence: Evidence, rng: np.random.Generator) -> Floats:
        return self.law.draw(evidence, rng)

    def draw_many(self, evidence: Evidence, dice: Dice) -> Floats:
        return self.law.draw_many(evidence, dice)

    def profile(self, evidence: Evidence, column: int) -> Profile:
        return self.law.profile(evidence, column)

    def __repr__(self) -> str:
        return f"<Distribution of {', '.join(self.columns)}>"
