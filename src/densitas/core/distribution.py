"""A law with a schema, and the one vocabulary of queries that every model answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from densitas.core.applicability import blanked, implied_limits, where_applicable, with_limits
from densitas.core.checks import Sizes, require, sizes_of
from densitas.core.conditionals import Question, ask, central_interval, check_possible, given_rest
from densitas.core.dice import Dice
from densitas.core.imputation import answers_where_missing, typical_values
from densitas.core.law import Law, Profile, roughly
from densitas.core.one_number import OneNumberQueries
from densitas.core.rarity import SIMULATED_ROWS, tail_shares
from densitas.core.views import Conditioned, Marginal, Recorded, fix_columns
from densitas.errors import DensitasError, check_count, check_level, listing
from densitas.io.frames import Table
from densitas.io.sources import batches_of, is_dask
from densitas.numerics.arrays import Floats, Ints, Seed, generator
from densitas.numerics.threads import chunks, parallel_map
from densitas.table.columns import Labels, Number
from densitas.table.conditions import parse_conditions
from densitas.table.events import Event, Not, boxes_of, fixed_values, on_indicators
from densitas.table.evidence import Evidence
from densitas.table.layout import as_table
from densitas.table.rules.kinds import OnlyIf
from densitas.table.schema import Schema

_MOST_VALUES = 2000
_LEAST_DRAWS, _DRAWN_CELLS = 12_500, 50_000  # in a chunk, which must dwarf a stack's fixed costs


class Distribution(OneNumberQueries):
    """A probability model of a table. Subclasses give `schema`, `log_prob` and `draw`.

    In an event, a scalar is a value, a tuple is a closed interval (None leaves an end open), a list is a set, and None
    is a missing value. An event may also be a text, such as "age >= 60 and income is missing".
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
        log_probs = self.log_prob(with_limits(self.schema.evidence(matrix), implied_limits(self.schema, matrix)))
        return log_probs + self.schema.log_measure(matrix) if self.schema.measured or self.schema.rules else log_probs

    def sample(self, n: int = 1, random_state: Seed = None, *, missing: bool = False) -> Any:
        """A frame of `n` random rows, with the training table's columns, order and types.

        A value that does not apply is missing. With `missing`, so are others, as often and where the table's were.
        """
        return as_table(self.schema, self.sample_coded(n, random_state, missing))

    def sample_coded(self, n: int, random_state: Seed = None, missing: bool = False) -> Floats:
        if missing and (incomplete := self._incomplete):
            draws, indicators = np.hsplit(self._with_indicators.sample_coded(n, random_state), [len(self.schema)])
            draws[:, incomplete] = np.where(indicators == 1, np.nan, draws[:, incomplete])
            return draws
        check_count("The number of rows to sample", n, least=0)
        parts, rng = chunks(n, max(_LEAST_DRAWS, _DRAWN_CELLS // len(self.schema))), generator(random_state)
        seeds, draws = rng.integers(2**63, size=len(parts)), np.empty((n, len(self.schema)), order="F")

        def fill(index: int) -> None:
            rows, stream = draws[parts[index]], np.random.Generator(np.random.SFC64(seeds[index]))
            rows[:] = self._completed(Evidence.nothing(*rows.shape), stream)

        parallel_map(fill, range(len(parts)))
        return draws

    def _completed(self, evidence: Evidence, rng: np.random.Generator) -> Floats:
        draws = np.require(self.draw(evidence, rng), float, "W")
        for j, column in self.schema.numbers.items():
            if column.resolution or np.isfinite(column.bounds).any():
                draws[:, j] = column.settle(draws[:, j])
        return blanked(self.schema, draws)

    @property
    def _incomplete(self) -> list[int]:
        """The columns that the training table lacked some values of, if the model knows."""
        return list(self.unbound.incomplete) if isinstance(self.unbound, Recorded) else []

    @property
    def _with_indicators(self) -> "Distribution":
        """With more columns, which say whether each of `_incomplete` is missing."""
        law = self.unbound
        return Bound(self.schema.with_indicators(law.incomplete), law.joint) if isinstance(law, Recorded) else self

    def marginal(self, columns: str | int | Sequence[str | int]) -> "Distribution":
        """The distribution of some columns alone, in the order given, among the rows to which they apply."""
        schema = self.schema
        kept = tuple(map(schema.index, [columns] if isinstance(columns, str | int) else columns))
        if not kept or len(set(kept)) < len(kept):
            raise DensitasError(f"A marginal needs one or more columns, each named once, not {columns!r}.")
        among = self._where_applicable([j for j in kept if not {*schema.deciding(j)} <= {*kept}])
        incomplete = [j for j in among._incomplete if j in kept]
        indicators = (len(schema) + among._incomplete.index(j) for j in incomplete)
        if not incomplete:
            return Bound(among.schema.select(kept), Marginal(among, kept, len(schema)))
        whole = among._with_indicators
        law = Marginal(whole, (*kept, *indicators), len(whole.schema))
        return Bound(among.schema.select(kept), Recorded.of(law, len(kept), tuple(map(kept.index, incomplete))))

    def _where_applicable(self, columns: Sequence[int]) -> "Distribution":
        if not (event := where_applicable(self.schema, columns)):
            return self
        if (among := self._given(event)) is None:
            names = listing(self.schema.names[j] for j in columns if j in self.schema.applicability)
            raise DensitasError(
                f"There are no such rows to which {names} applies. See the rules of the model's schema."
            )
        return among

    def given(self, event: Event | str) -> "Distribution":
        """The distribution of every column among the rows in which `event` holds."""
        event, valued = self._parsed(event)
        if (among := self._given(where_applicable(self._with_indicators.schema, valued, event))) is None:
            raise DensitasError(f"The condition on {listing(event)} is impossible under this model. Widen it.")
        return among

    def _given(self, event: Event | None) -> "Distribution | None":
        whole = self._with_indicators
        if event is None or not len(boxes := boxes_of(whole.schema, event, as_condition=True)):
            return None
        fixed = fixed_values(whole.schema, event)
        if (law := Conditioned(whole, boxes, fixed)).log_total == -np.inf:
            return None
        schema = fix_columns(self.schema, fixed, boxes)
        return Bound(schema, Recorded.of(law, len(schema), tuple(self._incomplete)) if self._incomplete else law)

    def _parsed(self, event: Event | str) -> tuple[Event, list[int]]:
        """The event on the columns `_with_indicators`, and the columns of which it asks a value."""
        if isinstance(event, str):
            event = parse_conditions(self.schema, [event])
        return on_indicators(self.schema, event, self._incomplete)

    def probability(self, event: Event | str) -> float:
        """The probability that all of the event's conditions hold, among the rows to which its columns apply."""
        event, valued = self._parsed(event)
        whole = self._where_applicable(valued)._with_indicators

        def of(event: Event) -> float:
            boxes = boxes_of(whole.schema, event)
            return float(np.exp(whole.log_prob(boxes)).sum()) if len(boxes) else 0.0

        if (found := of(event)) < 0.5 or not whole.is_estimated:
            return min(1.0, found)
        # A relative error matters little in the smaller of a probability and its complement.
        parts = list(event.items())
        return found / (
            found + sum(of({**dict(parts[:k]), name: Not(wanted)}) for k, (name, wanted) in enumerate(parts))
        )

    def impute(self, rows: Any) -> Any:
        """The table with each gap filled from the rest of its row: the median, or the mode of unordered labels."""
        if is_dask(rows):
            return rows.map_partitions(self._bare().impute, meta=rows._meta, enforce_metadata=False)
        table = Table.of(rows)
        matrix = self.schema.encode(table)
        return self._filled(table, matrix, typical_values(self, self.schema, matrix))

    def impute_interval(self, rows: Any, level: float = 0.9) -> tuple[Any, Any]:
        """Two copies of the table, with the ends of a central interval in each gap. Unordered labels stay gaps."""
        check_level(level)
        table = Table.of(rows)
        matrix = self.schema.encode(table)
        ordered = [j for j, column in enumerate(self.schema) if column.kind != "categorical"]
        ends = answers_where_missing(
            self, self.schema, matrix, lambda given, _: central_interval(given, level), ordered, 2
        )
        low, high = np.full((2, *matrix.shape), np.nan)
        low[:, ordered], high[:, ordered] = ends[..., 0], ends[..., 1]
        return self._filled(table, matrix, low), self._filled(table, matrix, high)

    def impute_draws(self, rows: Any, n: int = 5, random_state: Seed = None) -> list[Any]:
        """`n` copies of the table, with each row's gaps drawn together at random, for multiple imputation."""
        check_count("The number of completions", n)
        table, rng = Table.of(rows), generator(random_state)
        matrix = self.schema.encode(table)
        incomplete = np.flatnonzero(np.isnan(matrix).any(1))
        evidence = with_limits(
            self.schema.conditions(matrix[incomplete]), implied_limits(self.schema, matrix[incomplete])
        )
        draws = np.repeat(matrix[None], n, axis=0)
        if len(incomplete):
            check_possible(self.log_prob(evidence), incomplete)
            draws[:, incomplete] = [self._completed(evidence, rng) for _ in range(n)]
        return [self._filled(table, matrix, completed) for completed in draws]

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
        with roughly():
            return self.schema[column].to_array(self.predict_coded(rows, column, lambda given, _: given.typical()))

    def predict_interval(self, rows: Any, column: str | int, level: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper ends of each row's central predictive interval."""
        check_level(level)
        ends = self.predict_coded(rows, column, lambda given, _: central_interval(given, level), 2).reshape(-1, 2)
        return self.schema[column].to_array(ends[:, 0]), self.schema[column].to_array(ends[:, 1])

    def predict_proba(self, rows: Any, column: str | int) -> Any:
        """A frame with each row's probability of each label, or of each value of a coarsely rounded number."""
        table, wanted = Table.of(rows), self.schema[column]
        codes = np.arange(len(wanted.labels), dtype=float) if isinstance(wanted, Labels) else self._grid(wanted)
        shares = self.predict_coded(table, column, lambda given, _: given.probabilities(codes), len(codes))
        values = wanted.decode(codes).to_list()
        frame = table.like(
            pl.DataFrame(shares.reshape(-1, len(codes)), nan_to_null=True, schema=list(map(str, values)), orient="row")
        )
        return frame.set_axis(values, axis=1) if table.library == "pandas" else frame

    def _grid(self, column: Number) -> Floats:
        alone = given_rest(self, self.schema, self.schema.index(column.name), Evidence.nothing(1, len(self.schema)))
        low, high = alone.quantile(np.zeros(2, int), np.array([1e-6, 1 - 1e-6]))
        if not high - low < _MOST_VALUES * column.resolution:
            raise DensitasError(f"Column {column.name!r} has too many values to list. Use predict_interval instead.")
        return column.nearest(np.arange(low, high + column.resolution / 2, column.resolution))

    def predict_coded(self, rows: Any, column: str | int, question: Question, size: int = 1) -> Floats:
        """Each row's answer, or `size` answers, to a question about a column. NaN where that does not apply."""
        j = self.schema.index(column)
        matrix = self.schema.encode(rows, optional=[self.schema.names[j]])
        answers = answers_where_missing(self, self.schema, matrix, question, [j], size)[:, 0]
        return answers[:, 0] if size == 1 else answers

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

    @roughly()
    def explain_coded(self, matrix: Floats) -> Floats:
        from densitas.core.surprise import surprise  # it needs the compiler, which a plain family does not

        found = np.full(matrix.shape, np.nan)
        for j in range(len(self.schema)):
            present = np.flatnonzero(~np.isnan(matrix[:, j]))
            found[present, j] = ask(self, self.schema, matrix, present, j, surprise)
        for rule in (rule for rule in self.schema.rules if isinstance(rule, OnlyIf)):
            found[rule.breaks(self.schema, matrix), self.schema.index(rule.column)] = -np.log(rule.chance_of_breaking)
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

    def tail_share_coded(self, matrix: Floats, simulated: Floats | None = None) -> Floats:
        simulated = self.sample_coded(SIMULATED_ROWS, 0) if simulated is None else simulated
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

    @property
    def is_estimated(self) -> bool:
        return self.law.is_estimated

    def draw(self, evidence: Evidence, rng: np.random.Generator) -> Floats:
        return self.law.draw(evidence, rng)

    def draw_many(self, evidence: Evidence, dice: Dice) -> Floats:
        return self.law.draw_many(evidence, dice)

    def profile(self, evidence: Evidence, column: int) -> Profile:
        return self.law.profile(evidence, column)

    def profiles(self, evidence: Evidence, wanted: Mapping[int, Ints]) -> dict[int, Profile]:
        return self.law.profiles(evidence, wanted)

    def __repr__(self) -> str:
        return f"<Distribution of {', '.join(self.columns)}>"
