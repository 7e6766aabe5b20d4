"""The options that say how to read DATA, for every command that takes it."""

import functools
import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from densitas.cli.common import note
lazy from densitas.io.files import read
lazy from densitas.io.frames import Table
lazy from densitas.io.sources import Files, Source, source_of
lazy from densitas.progress import tracked


def _option(kind: Any, metavar: str, meaning: str) -> Any:
    return Annotated[kind | None, typer.Option(metavar=metavar, help=meaning)]


_OPTIONS = {
    "separator": _option(str, "CHAR", "The character between DATA's cells, or tab. By default it is detected."),
    "decimal": _option(str, "MARK", "DATA's decimal mark, . or , where a value such as 1,234 leaves doubt."),
    "date_order": _option(str, "ORDER", "dmy, mdy or ymd, where a date such as 01/02/2024 leaves doubt."),
    "missing": _option(list[str], "TEXT", "Another spelling of a missing value, such as -999. Repeatable."),
    "header": Annotated[bool | None, typer.Option("--header/--no-header", help="Whether DATA names its columns.")],
    "header_rows": _option(int, "N", "The number of rows in DATA's header. The first names the columns."),
    "skip_rows": _option(int, "N", "The number of lines above DATA's header."),
    "skip_footer": _option(int, "N", "The number of rows to leave out at DATA's end."),
    "fill": Annotated[bool | None, typer.Option("--fill", help="Let any line of DATA leave off its last cells.")],
    "encoding": _option(str, "NAME", "DATA's encoding, if it is not UTF-8, UTF-16 or Windows-1252."),
    "sheet": _option(str, "NAME", "The sheet of a workbook, by name or by number from 1."),
}


@dataclass(frozen=True)
class DataFile:
    """A command's DATA, with the options to read it by."""

    path: Path
    options: dict[str, Any]

    @property
    def stem(self) -> str:
        """A name for what is made of it."""
        return "model" if str(self.path) == "-" else Path(self.path.name.removesuffix(".gz")).stem

    def source(self) -> Table | Source:
        """Like `to_fit`, but a folder or a large file is left to be read in batches."""
        return source_of(self.path, **self.options) or self.to_fit()

    def as_written(self) -> Table | Source:
        """Like `source`, but with its cells as they are."""
        return source_of(self.path, **self.options) or read(self.path, verbatim=True, **self.options)

    def to_fit(self) -> Table:
        """The table for a new model, whose schema will list what was cleaned."""
        return read(self.path, **self.options)

    def read(self) -> Table:
        """The table with its cells as they are. What was skipped is noted on standard error."""
        table = read(self.path, verbatim=True, **self.options)
        for message in table.origin.notes:
            note(message)
        return table

    @property
    def is_small(self) -> bool:
        return source_of(self.path, **self.options) is None

    def tables(self) -> Iterator[Table]:
        """Like `read`, but a folder or a large file comes in batches, with a progress bar."""
        source, noted = source_of(self.path, **self.options), set[str]()
        if not isinstance(source, Files):
            yield self.read()
            return
        for table in tracked(source.batches(), "Working", source.steps):
            for message in (message for message in table.origin.notes if message not in noted):
                note(message)
            noted.update(table.origin.notes)
            yield table


def reads_data(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the reading options. Its parameter `data: DataFile` becomes the argument DATA."""

    @functools.wraps(command)
    def run(data: Path, **given: Any) -> None:
        options = {name: given.pop(name) for name in _OPTIONS}
        command(data=DataFile(data, options), **given)

    meaning = "A CSV, TSV, Excel, Parquet or JSON Lines file, or - for standard input."
    argument = Annotated[Path, typer.Argument(metavar="DATA", help=meaning)]
    parameters = [
        *(
            x.replace(annotation=argument) if x.name == "data" else x
            for x in inspect.signature(command).parameters.values()
        ),
        *(
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
            for name, kind in _OPTIONS.items()
        ),
    ]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
