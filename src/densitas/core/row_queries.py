"""The queries that give an answer for each row of a table."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np
import polars as pl

from densitas.core.applicability import blanked, implied_limits, with_limits
from densitas.core.asking import Asker
from densitas.core.basis import Basis
from densitas.core.conditionals import Question, central_interval, check_possible, given_rest
from densitas.core.dice import Dice
from densitas.core.imputation import predictions, typical_values
from densitas.core.law import roughly
from densitas.core.one_number import OneNumberQueries
from densitas.core.spread import means_and_sds
from densitas.errors import DensitasError, check_choice, check_count, check_level
from densitas.io.frames import Table
from densitas.io.sources import by_batch, is_dask
from densitas.numerics.arrays import Floats, Seed, generator
from densitas.table.columns import Labels, Number
from densitas.table.evidence import Evidence
from densitas.table.extrapolation import warn_of_rows
from densitas.table.progression import rewound
from densitas.table.rules.kinds import OnlyIf
lazy from densitas.core.anomaly import DRAWS, SIMULATED_ROWS, Detector, tail_shares
lazy from densitas.core.grids import Grids  # it needs the compiler, which a plain family does not
lazy from densitas.core.multiple_imputation import MODEL_DRAWS, Imputer  # it needs SciPy's linear algebra
lazy from densitas.core.surprise import surprise  # it needs the compiler, which a plain family does not

type Name = str | int
type Names = Name | Sequence[Name]

_MOST_VALUES = 2000


class RowQueries(OneNumberQueries):
    """Methods whose names end in `_coded` take and give matrices that are coded under `schema`."""

    @abstractmethod
    def sample_coded(self, n: int, random_state: Seed = None, missing: bool = False) -> Floats: ...

    @abstractmethod
    def _light(self) -> Any:
        """The same distribution without whatever else a subclass keeps, so that little is sent to workers."""

    @property
    def _basis(self) -> Basis | None:
        return None

    @property
    def _target(self) -> str | None:
        return None

    def _by_batch(self, rows: Any, method: Callable[..., Any], name: str, *arguments: Any) -> Any:
        """`method(self, batch, *arguments)` of each batch, joined. `name` is that of a lazy series."""
        return by_batch(rows, partial(_called, method, self._light() if is_dask(rows) else self, arguments), name)

    def logpdf(self, rows: Any) -> Floats:
        """The log-density of each row, in the data's own units. Missing values are integrated out.

        Parameters
        ----------
        rows : path, array or frame
            Columns are matched by name. A folder or a large file is read in batches, and a Dask frame gives a lazy
            series.

        Returns
        -------
        ndarray of shape (rows,)

        Examples
        --------
        >>> import densitas
        >>> rows = densitas.example()
        >>> model = densitas.fit(rows, random_state=0)
        >>> model.logpdf(rows).shape
        (400,)
        """
        return self._by_batch(rows, RowQueries._logpdf, "log_density")

    def _logpdf(self, rows: Any) -> Floats:
        return self.score_coded(self.schema.encode(rows))

    def score_coded(self, matrix: Floats) -> Floats:
        if not len(matrix):
            return np.empty(0)
        log_probs = self.log_prob(with_limits(self.schema.evidence(matrix), implied_limits(self.schema, matrix)))
        return log_probs + self.schema.log_measure(matrix) if self.schema.measured or self.schema.rules else log_probs

    def impute(self, rows: Any, columns: Names | None = None) -> Any:
        """Fill each missing value from the rest of its row: with the median, or the mode of unordered labels.

        Parameters
        ----------
        rows : path, array or frame
            Columns are matched by name. A folder or a large file is read in batches, and a Dask frame stays lazy.
        columns : name or list of names, optional
            The columns to fill. By default, all.

        Returns
        -------
        frame or array
            A copy of `rows` that keeps the table's rules. A value that does not apply stays missing.

        Examples
        --------
        >>> import densitas
        >>> rows = densitas.example()
        >>> model = densitas.fit(rows, random_state=0)
        >>> model.impute(rows)["cholesterol"].null_count()
        0
        """
        return self._by_batch(rows, RowQueries._impute, "", self._indices(columns))

    def _impute(self, rows: Any, columns: list[int]) -> Any:
        table = Table.of(rows)
        matrix = self.schema.encode(table)
        with roughly(self.is_estimated):
            return self._filled(
                table, matrix, typical_values(self.asker_coded(self.is_estimated), matrix, columns), columns
            )

    def impute_interval(self, rows: Any, level: float = 0.9, columns: Names | None = None) -> tuple[Any, Any]:
        """The ends of a central interval for each missing value.

        Parameters
        ----------
        rows : path, array or frame
            Columns are matched by name.
        level : float, default 0.9
            The probability that an interval holds its value.
        columns : name or list of names, optional
            The columns to fill. By default, all. Unordered labels stay missing.

        Returns
        -------
        low, high : frame or array
            Two copies of `rows`.

        Examples
        --------
        >>> import densitas
        >>> rows = densitas.example()
        >>> model = densitas.fit(rows, random_state=0)
        >>> low, high = model.impute_interval(rows, 0.9)
        >>> bool((low["cholesterol"] <= high["cholesterol"]).all())
        True
        """
        check_level(level)
        table = Table.of(rows)
        matrix = self.schema.encode(table)
        ordered = [j for j in self._indices(columns) if self.schema.columns[j].kind != "categorical"]
        ends = self.asker_coded(self.is_estimated).missing(matrix, ordered, partial(_interval, level), 2)
        low, high = np.full((2, *matrix.shape), np.nan)
        low[:, ordered], high[:, ordered] = ends[..., 0], ends[..., 1]
        return self._filled(table, matrix, low, ordered), self._filled(table, matrix, high, ordered)

    def impute_draws(self, rows: Any, n: int = 5, random_state: Seed = None, columns: Names | None = None) -> list[Any]:
        """Several random completions of a table, for multiple imputation.

        In a model from `fit`, each also carries the model's own uncertainty, so that `densitas.pool` gives valid
        intervals. Fit the model to the table that you complete, with every column of your analysis.

        Parameters
        ----------
        rows : path, array or frame
            Columns are matched by name.
        n : int, default 5
            The number of completions. Take about as many as the percentage of rows with missing values.
        random_state : int, optional
            Makes the result repeatable.
        columns : name or list of names, optional
            The columns to fill. By default, all.

        Returns
        -------
        list of frames or arrays

        Examples
        --------
        >>> import densitas
        >>> rows = densitas.example()
        >>> model = densitas.fit(rows, random_state=0)
        >>> values = [table["cholesterol"] for table in model.impute_draws(rows, 20, random_state=0)]
        >>> pooled = densitas.pool([x.mean() for x in values], [x.std() / 400**0.5 for x in values])
        >>> round(pooled.mean)
        5
        """
        return self.completer(n, random_state, columns)(Table.of(rows))

    def completer(self, n: int, random_state: Seed, columns: Names | None) -> Callable[[Table], list[Any]]:
        """`impute_draws` for the batches of one table, whose completions must share their draws of the model."""
        check_count("The number of completions", n)
        rng, wanted = generator(random_state), self._indices(columns)
        imputer = self._basis and Imputer(self.schema, self._basis, self.sample_coded(MODEL_DRAWS, 0), n, rng)

        def candidates(matrix: Floats, each: int) -> Floats:
            drawn = self._settled(self.draw_many(self._conditions(matrix), Dice.random(len(matrix), each, rng)))
            return np.where(np.isnan(matrix)[:, None], drawn.reshape(len(matrix), each, -1), matrix[:, None])

        def complete(table: Table) -> list[Any]:
            matrix = self.schema.encode(table)
            draws = np.repeat(matrix[None], n, axis=0)
            if len(incomplete := np.flatnonzero(np.isnan(matrix).any(1))):
                with roughly():
                    check_possible(self.log_prob(self._conditions(matrix[incomplete])), incomplete)
                if imputer:
                    draws = imputer(matrix, candidates)
                else:
                    draws[:, incomplete] = candidates(matrix[incomplete], n).swapaxes(0, 1)
            return [self._filled(table, matrix, completed, wanted) for completed in draws]

        return complete

    def _conditions(self, matrix: Floats) -> Evidence:
        return with_limits(self.schema.conditions(matrix), implied_limits(self.schema, matrix))

    def _settled(self, draws: Floats) -> Floats:
        """A law's draws as valid values, and missing where they do not apply."""
        draws = np.require(draws, float, "W")
        for j, column in self.schema.numbers.items():
            if column.resolution or np.isfinite(column.bounds).any():
                draws[:, j] = column.settle(draws[:, j])
        return blanked(self.schema, draws)

    def _indices(self, columns: Names | None) -> list[int]:
        if columns is None:
            return list(range(len(self.schema)))
        return sorted(set(map(self.schema.index, [columns] if isinstance(columns, str | int) else columns)))

    def _filled(self, table: Table, matrix: Floats, values: Floats, columns: list[int]) -> Any:
        places, fills = self.schema.align(table).columns, {}
        for j in columns:
            column, rows = self.schema.columns[j], np.flatnonzero(np.isnan(matrix[:, j]) & ~np.isnan(values[:, j]))
            if len(rows):
                place = places.index(column.name)
                fills[place] = rows, self.schema.as_written(table, place, column.decode(values[rows, j]))
        return table.filled(fills)

    def predict(
        self, rows: Any, column: Name | None = None, statistic: Literal["median", "mean"] = "median"
    ) -> np.ndarray:
        """Predict one column from the rest of each row. A row far outside the training rows gives a warning.

        Parameters
        ----------
        rows : path, array or frame
            Columns are matched by name. A folder or a large file is read in batches, and a Dask frame gives a lazy
            series.
        column : name, optional
            By default, the model's target. It need not be in `rows`.
        statistic : {"median", "mean"}, default "median"
            A median errs least in each row, and for unordered labels is the likeliest. Means add up to the right
            total, so use them for prices and budgets.

        Returns
        -------
        ndarray of shape (rows,)

        Examples
        --------
        >>> import densitas
        >>> rows = densitas.example()
        >>> model = densitas.fit(rows, random_state=0)
        >>> means = model.predict(rows, "pressure", statistic="mean")
        >>> bool(abs(means.sum() / rows["pressure"].sum() - 1) < 0.01)
        True
        """
        check_choice("statistic", statistic, ("median", "mean"))
        name = self._predicted(column)
        return self._by_batch(rows, RowQueries._predict, name, name, statistic)

    def _predict(self, rows: Any, name: str, statistic: str) -> np.ndarray:
        column, found = self.schema[name], self.statistic_coded(rows, name, statistic)
        return found if statistic == "mean" and not getattr(column, "is_temporal", False) else column.to_array(found)

    def statistic_coded(self, rows: Any, name: str, statistic: str) -> Floats:
        with roughly(self.is_estimated):
            if statistic == "mean":
                return self.predict_coded(rows, name, lambda given, _: means_and_sds(given, "mean", mean_only=True)[0])
            asker = self.asker_coded(self.is_estimated)
            return predictions(asker, self._predictors(rows, name), self.schema.index(name))

    def _predicted(self, column: Name | None) -> str:
        if (name := self._target if column is None else column) is None:
            raise DensitasError(
                "This model was fitted without a target. Name the column to predict, as in "
                f"predict(rows, {self.schema.names[-1]!r}), or with --target."
            )
        return self.schema[name].name

    def predict_interval(
        self, rows: Any, column: Name | None = None, level: float = 0.9
    ) -> tuple[np.ndarray, np.ndarray]:
        """A central interval for one column, given the rest of each row.

        Parameters
        ----------
        rows : path, array or frame
            Columns are matched by name.
        column : name, optional
            By default, the model's target. It need not be in `rows`.
        level : float, default 0.9
            The probability that an interval holds its value.

        Returns
        -------
        low, high : ndarray of shape (rows,)

        Examples
        --------
        >>> import densitas
        >>> rows = densitas.example()
        >>> model = densitas.fit(rows, random_state=0)
        >>> low, high = model.predict_interval(rows, "pressure", 0.9)
        >>> bool(0.85 < rows["pressure"].is_between(low, high).mean() < 0.95)
        True
        """
        check_level(level)
        name = self._predicted(column)
        ends = by_batch(rows, lambda own: self.interval_coded(own, name, level))
        return self.schema[name].to_array(ends[:, 0]), self.schema[name].to_array(ends[:, 1])

    def interval_coded(self, rows: Any, name: str, level: float) -> Floats:
        return self.predict_coded(rows, name, partial(_interval, level), 2, is_quantile=True).reshape(-1, 2)

    def predict_proba(self, rows: Any, column: Name | None = None) -> Any:
        """The probability of each label of one column, or of each value of a coarsely rounded number, in each row.

        Parameters
        ----------
        rows : path, array or frame
            Columns are matched by name. A folder or a large file is read in batches, and a Dask frame stays lazy.
        column : name, optional
            By default, the model's target. It need not be in `rows`.

        Returns
        -------
        frame
            With a column for each label.

        Examples
        --------
        >>> import densitas
        >>> rows = densitas.example()
        >>> model = densitas.fit(rows, random_state=0)
        >>> model.predict_proba(rows, "smoker").columns
        ['no', 'yes']
        """
        return self._by_batch(rows, RowQueries._predict_proba, "", self._predicted(column))

    def _predict_proba(self, rows: Any, name: str) -> Any:
        table, wanted = Table.of(rows), self.schema[name]
        codes = (
            np.arange(len(wanted.labels), dtype=float) if isinstance(wanted, Labels) else self._likely_values(wanted)
        )
        found = self.predict_coded(table, name, lambda given, _: given.probabilities(codes), len(codes))
        values = wanted.decode(codes).to_list()
        frame = table.like(
            pl.DataFrame(found.reshape(-1, len(codes)), nan_to_null=True, schema=list(map(str, values)), orient="row")
        )
        return frame.set_axis(values, axis=1) if table.library == "pandas" else frame

    def _likely_values(self, column: Number) -> Floats:
        alone = given_rest(self, self.schema, self.schema.index(column.name), Evidence.nothing(1, len(self.schema)))
        low, high = alone.quantile(np.zeros(2, int), np.array([1e-6, 1 - 1e-6]))
        if not high - low < _MOST_VALUES * column.resolution:
            raise DensitasError(f"Column {column.name!r} has too many values to list. Use predict_interval instead.")
        return column.nearest(np.arange(low, high + column.resolution / 2, column.resolution))

    def predict_coded(
        self, rows: Any, column: Name, question: Question, size: int = 1, is_quantile: bool = False
    ) -> Floats:
        """Each row's answer, or `size` answers, to a question about a column. NaN where that does not apply."""
        j, matrix = self.schema.index(column), self._predictors(rows, column)
        answers = self.asker_coded(is_quantile and self.is_estimated).missing(matrix, [j], question, size)[:, 0]
        return answers[:, 0] if size == 1 else answers

    def _predictors(self, rows: Any, column: Name) -> Floats:
        matrix = self.schema.encode(rows, optional=[self.schema[column].name])
        warn_of_rows(self.schema, matrix, rows.first_row if isinstance(rows, Table) else 0)
        return matrix

    def asker_coded(self, by_tables: bool) -> Asker:
        return Asker(self, self.schema, self._grids if by_tables else None)

    @cached_property
    def _grids(self) -> Grids:
        return Grids(self, self.schema, lambda: self._draws)

    @cached_property
    @roughly(False)  # whichever query asks first
    def _draws(self) -> Floats:
        return self.sample_coded(DRAWS, 0)

    def explain(self, rows: Any, columns: Names | None = None) -> Any:
        """How surprising each value is, given the rest of its row.

        Each entry is minus the log of the probability of a value at least as unlikely: 3 is one in 20, and 7 one in
        1,000. Rows that are simply later than the training rows are judged as if they had come in the last week.

        Parameters
        ----------
        rows : path, array or frame
            Columns are matched by name. A folder or a large file is read in batches, and a Dask frame stays lazy.
        columns : name or list of names, optional
            The columns to judge, which are then the only ones returned. By default, all.

        Returns
        -------
        frame
            Of the input's shape. Missing values, and columns that the model lacks, are left empty.

        Examples
        --------
        >>> import densitas
        >>> rows = densitas.example()
        >>> model = densitas.fit(rows, random_state=0)
        >>> odd = {"age": [25], "smoker": ["no"], "pressure": [150], "cholesterol": [4.0]}
        >>> model.explain(odd, columns="pressure").item() > 5
        True
        """
        return self._by_batch(rows, RowQueries._explain, "", None if columns is None else self._indices(columns))

    def _explain(self, rows: Any, columns: list[int] | None) -> Any:
        table = Table.of(rows)
        found = dict(zip(self.schema.names, self.explain_coded(self.schema.encode(table), columns).T, strict=True))
        names, empty = self.schema.align(table).columns, np.full(len(table), np.nan)
        kept = range(len(names)) if columns is None else sorted(names.index(self.schema.names[j]) for j in columns)
        surprises = {table.frame.columns[k]: pl.Series(found.get(names[k], empty), nan_to_null=True) for k in kept}
        frame = table.like(pl.DataFrame(surprises))
        return frame.set_axis(table.native.columns[list(kept)], axis=1) if table.library == "pandas" else frame

    @roughly()
    def explain_coded(self, matrix: Floats, columns: list[int] | None = None) -> Floats:
        schema, columns, earlier = self.schema, self._indices(columns), rewound(self.schema, matrix)
        found = np.full(matrix.shape, np.nan)
        found[:, columns] = self.asker_coded(len(schema) > 1).known(earlier, columns, surprise)[..., 0]
        found[np.isnan(earlier) & ~np.isnan(matrix)] = 0.0
        for rule in (rule for rule in schema.rules if isinstance(rule, OnlyIf)):
            found[rule.breaks(schema, matrix), schema.index(rule.column)] = -np.log(rule.chance_of_breaking)
        return found

    def anomaly_score(self, rows: Any) -> Floats:
        """How odd each row is, whatever the units. Small clumps of odd rows in the training data stay odd.

        Parameters
        ----------
        rows : path, array or frame
            Columns are matched by name. A folder or a large file is read in batches, and a Dask frame gives a lazy
            series.

        Returns
        -------
        ndarray of shape (rows,)
            Higher is odder. It is a standard score, so usual rows lie below about 3.

        Examples
        --------
        >>> import densitas
        >>> rows = densitas.example()
        >>> model = densitas.fit(rows, random_state=0)
        >>> odd = {"age": [25], "smoker": ["no"], "pressure": [190], "cholesterol": [None]}
        >>> bool(model.anomaly_score(odd)[0] > model.anomaly_score(rows).max())
        True
        """
        return self._by_batch(rows, RowQueries._anomaly_score, "anomaly_score")

    def _anomaly_score(self, rows: Any) -> Floats:
        return self.anomaly_score_coded(self.schema.encode(rows))

    def anomaly_score_coded(self, matrix: Floats) -> Floats:
        return self._detector(matrix)

    def tail_share(self, rows: Any) -> Floats:
        """The share of the model's rows whose `anomaly_score` is at least as high: 0.003 is odder than 99.7%.

        Parameters
        ----------
        rows : path, array or frame
            Columns are matched by name. A folder or a large file is read in batches, and a Dask frame gives a lazy
            series.

        Returns
        -------
        ndarray of shape (rows,)
            From simulated rows that lack the same values, and no smaller than 0.0001.

        Examples
        --------
        >>> import densitas
        >>> rows = densitas.example()
        >>> model = densitas.fit(rows, random_state=0)
        >>> bool((model.tail_share(rows) < 0.05).mean() < 0.1)
        True
        """
        return self._by_batch(rows, RowQueries._tail_share, "tail_share")

    def _tail_share(self, rows: Any) -> Floats:
        return self.tail_share_coded(self.schema.encode(rows))

    def tail_share_coded(self, matrix: Floats) -> Floats:
        return tail_shares(self._detector, matrix, self._simulated)

    @cached_property
    def _detector(self) -> Detector:
        return Detector(self.schema, self._draws)

    @cached_property
    def _simulated(self) -> Floats:
        return self.sample_coded(SIMULATED_ROWS, 1)

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in vars(self).items()
            if name not in ("_detector", "_draws", "_grids", "_simulated")
        }


def _called(method: Callable[..., Any], model: RowQueries, arguments: tuple[Any, ...], rows: Any) -> Any:
    return method(model, rows, *arguments)


def _interval(level: float, given: Any, _: Floats) -> Floats:
    return central_interval(given, level)
