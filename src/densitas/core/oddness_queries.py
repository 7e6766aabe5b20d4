"""How odd each value and each row of a table is."""

from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from densitas.core.law import roughly
from densitas.core.row_queries import Names, RowQueries
from densitas.io.frames import Table
from densitas.numerics.arrays import Floats
from densitas.table.progression import rewound
from densitas.table.rules.kinds import OnlyIf
lazy from densitas.core.anomaly import SIMULATED_ROWS, Detector, tail_shares
lazy from densitas.core.surprise import surprise  # it needs the compiler, which a plain family does not


class OddnessQueries(RowQueries):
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
        return self._by_batch(rows, OddnessQueries._explain, "", None if columns is None else self._indices(columns))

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
        return self._by_batch(rows, OddnessQueries._anomaly_score, "anomaly_score")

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
        return self._by_batch(rows, OddnessQueries._tail_share, "tail_share")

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
