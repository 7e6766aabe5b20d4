"""What commands share: arguments, and how results and notes are written."""

import json
import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from densitas.errors import DensitasError

if TYPE_CHECKING:
    import polars as pl

    from densitas.model.fitted import Model

Data = Annotated[Path, typer.Argument(metavar="DATA", help="A CSV or Parquet file.")]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A file written by `densitas fit`.")]
Output = Annotated[Path | None, typer.Option("--output", "-o", help="Write a CSV or Parquet file instead of printing.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")]
Seed = Annotated[int | None, typer.Option(min=0, help="Makes the result repeatable.")]

_ROWS_ON_SCREEN = 40


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def announce_compiling() -> None:
    """Explain the pause, once, if this run turns out to compile kernels."""
    from numba.core import event

    class Announcer(event.Listener):  # type: ignore[misc]
        said = False

        def on_start(self, _: Any) -> None:
            if not self.said:
                self.said = True
                note("Compiling kernels for this machine. This happens once, and takes some seconds.")

        def on_end(self, _: Any) -> None:
            pass

    event.register("numba:compile", Announcer())


def open_model(path: Path) -> "Model":
    from densitas.model.fitted import load

    announce_compiling()
    return load(path)


def check_output(output: Path | None, *inputs: Path) -> None:
    """Refuse, before any work is done, an output that would destroy an input or that has nowhere to go."""
    if output is None:
        return
    if output.exists() and any(path.exists() and output.samefile(path) for path in inputs):
        raise DensitasError(f"The output {output} is also an input, and would be overwritten. Choose another path.")
    if output.is_dir() or not output.parent.is_dir():
        cause = "it is a folder" if output.is_dir() else f"the folder {output.parent} does not exist"
        raise DensitasError(f"Cannot write {output}: {cause}. Choose another path.")


def print_json(summary: Any) -> None:
    """JSON has no infinities, so they are written as null."""

    def finite(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: finite(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [finite(item) for item in value]
        return None if isinstance(value, float) and not math.isfinite(value) else value

    print(json.dumps(finite(summary), indent=2, ensure_ascii=False))


def emit(frame: "pl.DataFrame", output: Path | None) -> None:
    """A table, to a file, as CSV to a pipe, or laid out for a terminal."""
    from densitas.table.files import csv_bytes, write_table

    if output is not None:
        write_table(frame, output)
        note(f"Wrote {frame.height:,} rows to {output}")
    elif not sys.stdout.isatty():
        for part in csv_bytes(frame):
            sys.stdout.buffer.write(part)
    else:
        _show(frame)


def _show(frame: "pl.DataFrame") -> None:
    shown = frame.head(_ROWS_ON_SCREEN)
    columns = [[series.name, *map(_spelt, series)] for series in shown]
    widths = [max(map(len, column)) for column in columns]
    for row in zip(*columns, strict=True):
        print("  ".join(cell.rjust(width) for cell, width in zip(row, widths, strict=True)))
    if frame.height > shown.height:
        note(f"... and {frame.height - shown.height:,} more rows. Use -o FILE, or a pipe, to get them all.")


def _spelt(cell: Any) -> str:
    return "" if cell is None else f"{cell:.7g}" if isinstance(cell, float) else str(cell)
