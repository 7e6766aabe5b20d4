"""Filling in the missing values of a table."""

from collections.abc import Callable
from typing import Any

import numpy as np

from densitas.core.conditionals import central_interval, check_possible
from densitas.core.dice import Dice
from densitas.core.imputation import typical_values
from densitas.core.law import roughly
from densitas.core.row_queries import Names, RowQueries
from densitas.errors import check_count, check_level
from densitas.io.frames import Table
from densitas.numerics.arrays import Floats, Seed, generator
lazy from densitas.core.multiple_imputation import MODEL_DRAWS, Imputer  # it needs SciPy's linear algebra


class ImputationQueries(RowQueries):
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
        return self._by_batch(rows, ImputationQueries._impute, "", self._indices(columns))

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
        ends = self.asker_coded(self.is_estimated).missing(
            matrix, ordered, lambda given, _: central_interval(given, level), 2
        )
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

    def _filled(self, table: Table, matrix: Floats, values: Floats, columns: list[int]) -> Any:
        places, fills = self.schema.align(table).columns, {}
        for j in columns:
            column, rows = self.schema.columns[j], np.flatnonzero(np.isnan(matrix[:, j]) & ~np.isnan(values[:, j]))
            if len(rows):
                place = places.index(column.name)
                fills[place] = rows, self.schema.as_written(table, place, column.decode(values[rows, j]))
        return table.filled(fills)
