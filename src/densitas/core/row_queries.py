"""What the queries that give an answer for each row of a table share, and the plainest of them."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from densitas.core.applicability import blanked, implied_limits, with_limits
from densitas.core.asking import Asker
from densitas.core.basis import Basis
from densitas.core.law import roughly
from densitas.core.one_number import OneNumberQueries
from densitas.io.sources import by_batch, is_dask
from densitas.numerics.arrays import Floats, Seed
from densitas.table.evidence import Evidence
lazy from densitas.core.anomaly import DRAWS
lazy from densitas.core.grids import Grids  # it needs the compiler, which a plain family does not

type Name = str | int
type Names = Name | Sequence[Name]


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

    def asker_coded(self, by_tables: bool) -> Asker:
        return Asker(self, self.schema, self._grids if by_tables else None)

    @cached_property
    def _grids(self) -> Grids:
        return Grids(self, self.schema, lambda: self._draws)

    @cached_property
    @roughly(False)  # whichever query asks first
    def _draws(self) -> Floats:
        return self.sample_coded(DRAWS, 0)

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in vars(self).items()
            if name not in ("_detector", "_draws", "_grids", "_simulated")
        }


def _called(method: Callable[..., Any], model: RowQueries, arguments: tuple[Any, ...], rows: Any) -> Any:
    return method(model, rows, *arguments)
