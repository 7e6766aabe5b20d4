"""Tables that come in batches: large files, folders of files, and Dask frames."""

import itertools
import operator
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from pathlib import Path
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import polars as pl
lazy from dask.delayed import delayed

from densitas.errors import DensitasError, listing
from densitas.io.files import is_parquet, parquet_rows, read_batches
from densitas.io.formats import plain_errors
from densitas.io.frames import Table
from densitas.io.source import expanded
from densitas.io.stacking import stacked
from densitas.numerics.threads import parallel_map, thread_count
from densitas.progress import progress_bar

type Work[Result] = Callable[[Table, tuple[int, int]], Result]
"""What to do with one batch, given also its part's number and its first row there, which identify it."""

_BATCH_CELLS = 1_000_000
_WHOLE_CELLS = 10_000_000  # a file with no more than this is simply read
_BYTES_A_CELL = 7
_SUFFIXES = (".parquet", ".pq", ".csv", ".tsv", ".jsonl", ".ndjson", ".gz")
_FAN_IN = 8


class Source(ABC):
    library = "polars"

    @property
    @abstractmethod
    def steps(self) -> int:
        """About how many times a pass will call `on_step`."""

    @property
    def batch_count(self) -> int:
        """About how many batches it has."""
        return self.steps

    @abstractmethod
    def reduce[Result](
        self, work: Work[Result], merge: Callable[[Result, Result], Result], on_step: Callable[[], None]
    ) -> Result:
        """One pass: `work` on every batch, with the results merged in a fixed order."""


@dataclass(frozen=True, eq=False)
class InMemory(Source):
    """A table as its own one batch."""

    table: Table

    @property
    def steps(self) -> int:
        return 1

    def batches(self) -> Iterator[Table]:
        return iter([self.table])

    def reduce[Result](
        self, work: Work[Result], merge: Callable[[Result, Result], Result], on_step: Callable[[], None]
    ) -> Result:
        return work(self.table, (0, 0))


@dataclass(frozen=True, eq=False)
class Files(Source):
    """Files with the same columns, read in batches with the given reading `options`."""

    paths: Sequence[Path]
    options: Mapping[str, Any] = field(default_factory=dict)

    @cached_property
    def _columns(self) -> list[str]:
        return next(read_batches(self.paths[0], 1000, **self.options)).frame.columns

    @cached_property
    def cells(self) -> int:
        def of(path: Path) -> int:
            if is_parquet(path):
                return parquet_rows(path) * len(self._columns)
            return path.stat().st_size * (4 if path.suffix == ".gz" else 1) // _BYTES_A_CELL

        return sum(map(of, self.paths))

    @property
    def steps(self) -> int:
        return max(len(self.paths), -(-self.cells // _BATCH_CELLS))

    def batches(self) -> Iterator[Table]:
        return (table for part in range(len(self.paths)) for table in self._batches_of(part))

    def _batches_of(self, part: int) -> Iterator[Table]:
        path = self.paths[part]
        for table in read_batches(path, max(1000, _BATCH_CELLS // len(self._columns)), **self.options):
            if odd := set(table.frame.columns) ^ set(self._columns):
                raise DensitasError(
                    f"{path} and {self.paths[0].name} differ in the column {listing(sorted(odd))}. "
                    "Give all files the same columns."
                )
            yield replace(table, frame=pl.DataFrame({name: table.frame[name] for name in self._columns}))

    def reduce[Result](
        self, work: Work[Result], merge: Callable[[Result, Result], Result], on_step: Callable[[], None]
    ) -> Result:
        def results() -> Iterator[Result]:
            tasks = ((part, table) for part in range(len(self.paths)) for table in self._batches_of(part))
            while window := list(itertools.islice(tasks, thread_count())):
                for result in parallel_map(lambda task: self._work_on(work, *task), window):
                    on_step()
                    yield result

        return reduce(merge, results())

    def reduce_part[Result](self, work: Work[Result], merge: Callable[[Result, Result], Result], part: int) -> Result:
        return reduce(merge, (self._work_on(work, part, table) for table in self._batches_of(part)))

    def _work_on[Result](self, work: Work[Result], part: int, table: Table) -> Result:
        try:
            return work(table, (part, table.first_row))
        except DensitasError as error:
            raise DensitasError(f"{self.paths[part]}: {error}") from error


@dataclass(frozen=True, eq=False)
class Cluster(Source):
    """A Dask frame, or files that Dask's workers read, one task to a partition or file."""

    data: Any

    @property
    def library(self) -> str:  # type: ignore[override]
        return "polars" if isinstance(self.data, Files) else "pandas"

    @property
    def steps(self) -> int:
        return 1

    @property
    def batch_count(self) -> int:
        return self.data.steps if isinstance(self.data, Files) else int(self.data.npartitions)

    def reduce[Result](
        self, work: Work[Result], merge: Callable[[Result, Result], Result], on_step: Callable[[], None]
    ) -> Result:
        shared = delayed(partial(work), traverse=False)  # sent once to each worker, not with every task
        if isinstance(self.data, Files):
            tasks = [delayed(self.data.reduce_part)(shared, merge, part) for part in range(len(self.data.paths))]
        else:
            tasks = [delayed(_on_partition)(shared, frame, part) for part, frame in enumerate(self.data.to_delayed())]
        while len(tasks) > 1:
            tasks = [delayed(reduce)(merge, tasks[start : start + _FAN_IN]) for start in range(0, len(tasks), _FAN_IN)]
        result: Result = tasks[0].compute()
        on_step()
        return result


def _on_partition[Result](work: Work[Result], frame: Any, part: int) -> Result:
    return work(Table.of(frame), (part, 0))


def is_dask(data: Any) -> bool:
    return bool(nw.dependencies.is_dask_dataframe(data))


def source_of(data: Any, **options: Any) -> Source | None:
    """The source of a folder, a large file or a Dask frame. None for what is simply read into memory."""
    if isinstance(data, Source):
        return data
    if is_dask(data):
        return Cluster(data)
    if not isinstance(data, str | os.PathLike):
        return None
    if (path := expanded(data)).is_dir():
        return Files(files_in(path.absolute()), options)
    # Compressed, a cell can take next to nothing, but a file this small holds too few to matter.
    if path.is_file() and path.suffix.lower() in _SUFFIXES and path.stat().st_size > _WHOLE_CELLS / 20:
        files = Files([path.absolute()], options)
        return files if files.cells > _WHOLE_CELLS else None
    return None


def files_in(folder: Path) -> list[Path]:
    paths = sorted(path for path in _below(folder, set()) if path.suffix.lower() in _SUFFIXES)
    if not paths:
        raise DensitasError(f"The folder {folder} holds no Parquet, CSV or JSON Lines file. Check the path.")
    if keyed := [part for path in paths for part in path.relative_to(folder).parts[:-1] if "=" in part]:
        raise DensitasError(
            f"{folder} keeps a column in its folders' names ({keyed[0]}), which would be lost. "
            "Read it with Dask or Polars and pass the frame, or name one subfolder."
        )
    return paths


def _below(folder: Path, visited: set[Path]) -> Iterator[Path]:
    """The files that are not hidden. Links are followed, to each folder once."""
    visited.add(folder.resolve())
    with plain_errors(str(folder)):
        entries = sorted(path for path in folder.iterdir() if path.name[0] not in "._")
    for path in entries:
        if path.is_file():
            yield path
        elif path.is_dir() and path.resolve() not in visited:
            yield from _below(path, visited)


def as_source(data: Any) -> Source:
    return source_of(data) or InMemory(Table.of(data))


def by_batch(data: Any, answer: Callable[[Any], Any], name: str | None = None) -> Any:
    """The `answer` for each batch, an array or a frame with a row for each of its rows, end to end.

    For a Dask frame it is lazy, if there is a `name` for a series.
    """
    if is_dask(data) and name is not None:
        work = partial(_as_pandas, answer, name)
        return data.map_partitions(work, meta=work(data.head(1, npartitions=-1)).iloc[:0], enforce_metadata=False)
    if (source := source_of(data)) is None:
        return answer(data)
    with progress_bar("Answering", source.steps) as tick:
        parts = source.reduce(partial(_listed, answer), operator.add, tick)
    return np.concatenate(parts) if isinstance(parts[0], np.ndarray) else stacked(*parts)


def _listed(answer: Callable[[Any], Any], table: Table, _: Any) -> list[Any]:
    return [answer(table)]


def _as_pandas(answer: Callable[[Any], Any], name: str, frame: Any) -> Any:
    found = answer(frame)
    return frame[[]].assign(**{name: found})[name] if isinstance(found, np.ndarray) else found
