"""Predicting one column from the rest of each row."""

from typing import Any, Literal

import numpy as np
import polars as pl

from densitas.core.conditionals import Question, central_interval, given_rest
from densitas.core.imputation import predictions
from densitas.core.law import roughly
from densitas.core.row_queries import Name, RowQueries
from densitas.core.spread import means_and_sds
from densitas.errors import DensitasError, check_choice, check_level
from densitas.io.frames import Table
from densitas.io.sources import by_batch
from densitas.numerics.arrays import Floats
from densitas.table.columns import Labels, Number
from densitas.table.evidence import Evidence
from densitas.table.extrapolation import warn_of_rows

_MOST_VALUES = 2000


class PredictionQueries(RowQueries):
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
        return self._by_batch(rows, PredictionQueries._predict, name, name, statistic)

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
        return self.predict_coded(
            rows, name, lambda given, _: central_interval(given, level), 2, is_quantile=True
        ).reshape(-1, 2)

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
        return self._by_batch(rows, PredictionQueries._predict_proba, "", self._predicted(column))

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
