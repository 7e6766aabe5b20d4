"""A law with a schema, and the one vocabulary of queries that every model answers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from densitas import display
from densitas.core.applicability import where_applicable
from densitas.core.basis import Basis
from densitas.core.breakdown import BinSpec, Population
from densitas.core.dice import Dice
from densitas.core.imputation_queries import ImputationQueries
from densitas.core.law import Law, Profile
from densitas.core.oddness_queries import OddnessQueries
from densitas.core.prediction_queries import PredictionQueries
from densitas.core.row_queries import Name, Names
from densitas.core.tables import Tables, Wanted
from densitas.core.validation import Sizes, require, sizes_of
from densitas.core.views import Conditioned, Marginal, Recorded, fix_columns
from densitas.errors import DensitasError, check_count, check_level, listing
from densitas.io.frames import to_library
from densitas.numerics.arrays import Floats, Seed, generator
from densitas.numerics.special import wilson
from densitas.numerics.threads import chunks, parallel_map
from densitas.table.conditions import in_words, parse_conditions
from densitas.table.events import Event, Not, boxes_of, fixed_values, on_indicators
from densitas.table.evidence import Evidence
from densitas.table.extrapolation import warn_of_event
from densitas.table.layout import as_table
from densitas.table.schema import Schema
from densitas.text_table import Records
lazy from densitas.core.dependence import information_in
lazy from densitas.table.training import Sample

_LEAST_DRAWS, _DRAWN_VALUES = 12_500, 50_000  # in a chunk, which must dwarf a stack's fixed costs
_POPULATION, _POPULATION_VALUES = 2**18, 12_000_000  # the most draws that stand for the model, and values in them
_INFORMING = 100_000  # of those draws, from which dependence is measured
_QUANTILES = (0.025, 0.25, 0.5, 0.75, 0.975)
_MOST_LABELS_SHOWN = 30
_INTERNALS = {
    *dir(Law),
    "unbound",
    "space",
    "law",
    "basis",
    "condition",
    "completer",
    "population",
    "baseline",
    "where_applicable",
    "breakdown_frame",
    "uncertainty_of",
    "known_baseline",
    "training",
}


class Distribution(ImputationQueries, PredictionQueries, OddnessQueries):
    """A probability model of a table. Subclasses give `schema`, `log_prob` and `draw`."""

    def __dir__(self) -> list[str]:
        """Only what users call."""
        return [x for x in super().__dir__() if x[0] == "_" or not (x in _INTERNALS or x.endswith("_coded"))]

    @property
    def columns(self) -> list[str]:
        return list(self.schema.names)

    @property
    def unbound(self) -> Law:
        """The law alone, for building into another."""
        return self

    def validate(self, sizes: Sizes) -> None:
        require(sizes_of(self.schema) == sizes, "the columns of a law")

    def _light(self) -> Distribution:
        return Bound(self.schema, self.unbound)

    def sample(self, n: int = 1, random_state: Seed = None, *, missing: bool = False) -> Any:
        """Draw new rows, which keep the table's rules.

        Parameters
        ----------
        n : int, default 1
            The number of rows.
        random_state : int, optional
            Makes the result repeatable.
        missing : bool, default False
            Whether to leave values missing as often as, and where, the table did. One that does not apply always is.

        Returns
        -------
        frame
            With the training table's columns, order and types.

        Examples
        --------
        >>> import densitas
        >>> rows = densitas.example()
        >>> model = densitas.fit(rows, random_state=0)
        >>> model.sample(1000, random_state=0).shape
        (1000, 4)
        """
        return as_table(self.schema, self.sample_coded(n, random_state, missing))

    def sample_coded(self, n: int, random_state: Seed = None, missing: bool = False) -> Floats:
        if missing and (incomplete := self._incomplete):
            draws, indicators = np.hsplit(self._with_indicators.sample_coded(n, random_state), [len(self.schema)])
            draws[:, incomplete] = np.where(indicators == 1, np.nan, draws[:, incomplete])
            return draws
        check_count("The number of rows to sample", n, least=0)
        parts, rng = chunks(n, max(_LEAST_DRAWS, _DRAWN_VALUES // len(self.schema))), generator(random_state)
        seeds, draws = rng.integers(2**63, size=len(parts)), np.empty((n, len(self.schema)), order="F")

        def fill(index: int) -> None:
            rows, stream = draws[parts[index]], np.random.Generator(np.random.SFC64(seeds[index]))
            rows[:] = self._settled(self.draw(Evidence.nothing(*rows.shape), stream))

        parallel_map(fill, range(len(parts)))
        return draws

    @property
    def _incomplete(self) -> list[int]:
        """The columns that the training table lacked some values of, if the model knows."""
        return list(self.unbound.incomplete) if isinstance(self.unbound, Recorded) else []

    @property
    def _with_indicators(self) -> Distribution:
        """With more columns, which say whether each of `_incomplete` is missing."""
        law = self.unbound
        return Bound(self.schema.with_indicators(law.incomplete), law.joint) if isinstance(law, Recorded) else self

    def marginal(self, columns: Names) -> Distribution:
        """The distribution of some columns alone, among the rows to which they apply.

        Parameters
        ----------
        columns : name or list of names
            In the order that the result is to have.

        Returns
        -------
        Distribution
            One of a single column also has `mean`, `std`, `quantile`, `interval`, `cdf`, `sf` and `pdf`.

        Examples
        --------
        >>> import densitas
        >>> rows = densitas.example()
        >>> model = densitas.fit(rows, random_state=0)
        >>> round(model.marginal("pressure").mean(), -1)
        130.0
        """
        schema = self.schema
        kept = tuple(map(schema.index, [columns] if isinstance(columns, str | int) else columns))
        if not kept or len(set(kept)) < len(kept):
            raise DensitasError(f"A marginal needs one or more columns, each named once, not {columns!r}.")
        among = self.where_applicable([j for j in kept if not {*schema.deciding(j)} <= {*kept}])
        incomplete = [j for j in among._incomplete if j in kept]
        indicators = (len(schema) + among._incomplete.index(j) for j in incomplete)
        whole = among._with_indicators if incomplete else among
        law: Law = Marginal(whole, (*kept, *indicators), len(whole.schema))
        law = Recorded.of(law, len(kept), tuple(map(kept.index, incomplete))) if incomplete else law
        return Bound(among.schema.select(kept), law, basis=among._basis, condition=self._condition)

    def where_applicable(self, columns: Sequence[int]) -> Distribution:
        if not (event := where_applicable(self.schema, columns)):
            return self
        if (among := self._given(event)) is None:
            names = listing(self.schema.names[j] for j in columns if j in self.schema.applicability)
            raise DensitasError(
                f"There are no such rows to which {names} applies. See the rules of the model's schema."
            )
        return among

    def given(self, event: Event | str) -> Distribution:
        """The distribution among the rows in which a condition holds. One far outside the training rows warns.

        Parameters
        ----------
        event : str or dict
            A text such as "age >= 60 and sex in F,X and income is missing", with =, !=, <, <=, >, >=, in, not in,
            between and is missing. Or a dict, in which a scalar is a value, a tuple is a closed interval (None leaves
            an end open), a list is a set, and None is a missing value.

        Returns
        -------
        Distribution
            Of every column, which answers every query.

        Examples
        --------
        >>> import densitas
        >>> rows = densitas.example()
        >>> model = densitas.fit(rows, random_state=0)
        >>> older = model.given("age >= 60 and smoker = yes")
        >>> older.marginal("pressure").mean() > 140
        True
        """
        words, (event, valued) = in_words(event), self._parsed(event)
        if (among := self._given(where_applicable(self._with_indicators.schema, valued, event))) is None:
            raise DensitasError(f"The condition on {listing(event)} is impossible under this model. Widen it.")
        return replace(among, condition=" and ".join(filter(None, [self._condition, words])))

    def _given(self, event: Event | None) -> Bound | None:
        whole = self._with_indicators
        if event is None or not len(boxes := boxes_of(whole.schema, event, as_condition=True)):
            return None
        fixed = fixed_values(whole.schema, event)
        if (law := Conditioned(whole, boxes, fixed)).log_total == -np.inf:
            return None
        schema = fix_columns(self.schema, fixed, boxes)
        basis = self._basis and self._basis.narrowed(_share_of_rows(whole, law), len(event))
        recorded = Recorded.of(law, len(schema), tuple(self._incomplete)) if self._incomplete else law
        return Bound(schema, recorded, basis=basis)

    def _mean_up_to(self, limit: float) -> float:
        below = self._given({self.columns[0]: (None, limit)})
        return limit if below is None else float(below.mean())

    def _parsed(self, event: Event | str) -> tuple[Event, list[int]]:
        """The event on the columns `_with_indicators`, and the columns of which it asks a value."""
        if isinstance(event, str):
            event = parse_conditions(self.schema, [event])
        event, valued = on_indicators(self.schema, event, self._incomplete)
        warn_of_event(self.schema, boxes_of(self._with_indicators.schema, event, as_condition=True))
        return event, valued

    def probability(self, event: Event | str) -> float:
        """The probability that all of an event's conditions hold, among the rows to which its columns apply.

        Parameters
        ----------
        event : str or dict
            A text such as "age >= 60 and sex in F,X and income is missing", with =, !=, <, <=, >, >=, in, not in,
            between and is missing. Or a dict, in which a scalar is a value, a tuple is a closed interval (None leaves
            an end open), a list is a set, and None is a missing value.

        Returns
        -------
        float
            For a conditional probability, call `given` first. For intervals, use `breakdown`.

        Examples
        --------
        >>> import densitas
        >>> rows = densitas.example()
        >>> model = densitas.fit(rows, random_state=0)
        >>> round(model.probability("smoker = yes"), 1)
        0.3
        >>> model.given({"age": (70, None)}).probability("pressure > 130") > 0.7
        True
        """
        event, valued = self._parsed(event)
        whole = self.where_applicable(valued)._with_indicators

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

    def uncertainty_of(self, probability: float, event: Event) -> dict[str, Any]:
        """The `low` and `high` ends of the 95% interval of an event's probability, and the `rows` behind it."""
        basis = self._basis or Basis(math.inf, math.inf)
        share = min(
            [basis.recorded.get(self.schema[name].name, 1.0) for name in event if event[name] is not None] or [1.0]
        )
        reach = basis.reach(np.array(share), len(event) - 1, math.inf, 0.95)
        low, high = map(float, wilson(np.array(probability), reach**2))
        return {"low": low, "high": high, "rows": round(share * basis.rows) if self._basis else None}

    def breakdown(self, column: Name, by: Names = (), *, bins: BinSpec = None, level: float = 0.95) -> Any:
        """A group-by on the model, in which a small group borrows strength from the rest.

        Parameters
        ----------
        column : name
            A number to average, or labels to give the probabilities of.
        by : name or list of names
            The columns to group by. Numbers are cut at round values near their quintiles, and dates into periods.
        bins : int, list of edges, or a dict of either by column, optional
            Other bins for numbers and dates. Each includes its lower edge.
        level : float, default 0.95
            The level of the intervals.

        Returns
        -------
        frame
            The `by` columns; `mean`, or for labels `value` and `probability`; `low` and `high`, for what the training
            rows leave uncertain; and `rows`, about how many of them are behind the answer.

        Examples
        --------
        >>> import densitas
        >>> rows = densitas.example()
        >>> model = densitas.fit(rows, random_state=0)
        >>> found = model.breakdown("pressure", by="smoker")
        >>> found.columns, found["rows"].sum()
        (['smoker', 'mean', 'low', 'high', 'rows'], 400)
        """
        return to_library(self.breakdown_frame(column, by, bins, level), self.schema.library)

    def breakdown_frame(self, column: Name, by: Names = (), bins: BinSpec = None, level: float = 0.95) -> pl.DataFrame:
        check_level(level)
        j, keys = self.schema.index(column), list(map(self.schema.index, [by] if isinstance(by, str | int) else by))
        if len({j, *keys}) <= len(keys):
            raise DensitasError(
                f"Name each column once, either to break down or to group by, not {column!r} by {by!r}."
            )
        return self.population.breakdown(j, keys, bins, level)

    @cached_property
    def population(self) -> Population:
        """Weighted draws that stand for the model."""
        whole, width = self._with_indicators, len(self.schema)
        if found := whole.weighted_draws():
            matrix, weights = self._settled(found[0].copy("F")), found[1]
        else:
            matrix = whole.sample_coded(max(min(_POPULATION, _POPULATION_VALUES // width), _LEAST_DRAWS), 0)
            weights = np.full(len(matrix), 1 / len(matrix))
        is_recorded = {j: matrix[:, width + place] == 0 for place, j in enumerate(self._incomplete)}
        return Population(self.schema, matrix[:, :width], weights, is_recorded, self._basis)

    def dependence(self) -> Any:
        """How much each pair of columns says about each other, in whatever form: their mutual information.

        Returns
        -------
        frame
            Square, with rows in the order of its columns, in nats, and with 0 on the diagonal. A correlation of 0.5
            is worth 0.14, and one of 0.9 is worth 0.83. Numbers are binned, so a near-exact tie shows as 3 to 4.

        Examples
        --------
        >>> import densitas
        >>> rows = densitas.example()
        >>> model = densitas.fit(rows, random_state=0)
        >>> with_age = model.dependence()["age"]
        >>> model.columns[with_age.arg_min()] in ("age", "smoker"), with_age.max() > 0.2
        (True, True)
        """
        frame = to_library(pl.DataFrame(self._information, self.columns, orient="row"), self.schema.library)
        return frame.set_axis(self.columns) if hasattr(frame, "set_axis") else frame

    @property
    def _information(self) -> Floats:
        matrix, weights = self.population.matrix, self.population.weights
        rows = np.random.default_rng(0).permutation(len(weights))[:_INFORMING]
        scale = weights[rows].sum() / (weights[rows] @ weights[rows])  # so that they add up to what they are worth
        return information_in(Sample(self.schema, matrix[rows], weights[rows] * scale))

    def plot(self, columns: Names | None = None, *, by: Names | None = None, data: Any = None, ax: Any = None) -> Any:
        """Draw one column, two against each other, or a `breakdown`.

        Parameters
        ----------
        columns : name or list of names, optional
            By default, a panel for each column.
        by : name or list of names, optional
            Draw the breakdown of one column by these, with its intervals.
        data : path, array or frame, optional
            Rows to draw beside the model.
        ax : matplotlib.axes.Axes, optional
            By default, a new figure.

        Returns
        -------
        matplotlib.axes.Axes, or an array of them

        Examples
        --------
        >>> import densitas
        >>> rows = densitas.example()
        >>> model = densitas.fit(rows, random_state=0)
        >>> model.plot("pressure", by=["age", "smoker"]).get_xlabel()
        'mean pressure, with 95% intervals'
        """
        if by is None:
            return display.plot("distribution", self, columns, data, ax)
        if not isinstance(columns, str | int) or data is not None:
            raise DensitasError("A plot with by= takes one column and no data, as in .plot('income', by='education').")
        keys = 1 if isinstance(by, str | int) else len(by)
        return display.plot("breakdown", self.breakdown_frame(columns, by), keys, self.schema[columns], ax)

    def plot_dependence(self, ax: Any = None) -> Any:
        """Draw `dependence` as a heat map, with related columns side by side.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            By default, a new figure.

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> import densitas
        >>> rows = densitas.example()
        >>> model = densitas.fit(rows, random_state=0)
        >>> len(model.plot_dependence().get_xticks())
        4
        """
        return display.plot("dependence", self._information, self.columns, ax)

    @property
    def _condition(self) -> str:
        return ""

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "population"}


def _share_of_rows(whole: Distribution, law: Conditioned) -> float:
    """An exact value of an unrounded number has no rows of its own, so those within a tenth of a spread count."""
    columns = (whole.schema.numbers.get(j) for j in law.fixed)
    widths = [
        0.2 * column.spread
        for column, value in zip(columns, law.fixed.values(), strict=True)
        if column and not column.resolution and value not in column.point_masses
    ]
    return min(1.0, float(np.exp(law.log_total + np.log(widths).sum())))


def description(alone: Distribution) -> dict[str, Any]:
    """Of one column: each label's probability, or a number's mean, sd and quantiles."""
    if labels := alone.schema.labels.get(0):
        found = np.exp(alone._alone("description").log_probs[0])  # type: ignore[union-attr]
        return dict(zip(map(str, labels.labels), found.tolist(), strict=True))
    facts = {"mean": alone.mean(), "sd": alone.std()} | {f"{q * 100:g}%": alone.quantile(q) for q in _QUANTILES}
    return {name: str(value) for name, value in facts.items()} if alone.schema.numbers[0].is_temporal else facts


@dataclass(frozen=True, eq=False, repr=False)
class Bound(Distribution):
    """Any law, bound to the schema of its columns."""

    space: Schema
    law: Law
    basis: Basis | None = field(default=None, kw_only=True, metadata={"saved": False})
    condition: str = field(default="", kw_only=True, metadata={"saved": False})

    @property
    def _basis(self) -> Basis | None:
        return self.basis

    @property
    def _condition(self) -> str:
        return self.condition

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

    def conditional(self, evidence: Evidence, column: int) -> Profile:
        return self.law.conditional(evidence, column)

    def tabulate(self, evidence: Evidence, wanted: Wanted) -> Tables | None:
        return self.law.tabulate(evidence, wanted)

    def weighted_draws(self) -> tuple[Floats, Floats] | None:
        return self.law.weighted_draws()

    @property
    def _title(self) -> str:
        given = f", given {self.condition}" * bool(self.condition)
        rows = f" (about {self.basis.rows:,.0f} training rows)" if self.condition and self.basis else ""
        return f"Distribution of {listing(self.columns, str)}{given}{rows}"

    def _records(self) -> Records:
        if len(self.schema) > 1:
            return self.schema.summary()[: len(self.schema)]
        facts, headings = description(self), ("label", "probability") if self.schema.labels else ("statistic", "value")
        shown = (
            sorted(facts, key=lambda x: -facts[x])[:_MOST_LABELS_SHOWN] if len(facts) > _MOST_LABELS_SHOWN else facts
        )
        return [dict(zip(headings, (name, facts[name]), strict=True)) for name in shown]

    def _repr_html_(self) -> str:
        return display.html(self._title, self._records())

    def __repr__(self) -> str:
        return f"<{self._title}>"
