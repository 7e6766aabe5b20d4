"""What commands share: arguments, and how results and notes are written."""

import json
import math
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from densitas.errors import DensitasError
from densitas.text_table import text_table

if TYPE_CHECKING:
    import polars as pl

    from densitas.core.model import Model

ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A file written by `densitas fit`.")]
Output = Annotated[
    Path | None, typer.Option("--output", "-o", help="Write a .csv, .tsv, .jsonl or .parquet file instead of printing.")
]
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
    from densitas.core.model import load

    announce_compiling()
    return load(path)


def check_output(output: Path | None, *inputs: Path) -> None:
    """Refuse, before any work is done, an output that would destroy an input or that has nowhere to go."""
    if output is None:
        return
    if output.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise DensitasError(
            f"densitas does not write {output.suffix} files. For a table, use .csv, .jsonl or .parquet."
        )
    if any(_is_same_file(output, path) for path in inputs):
        raise DensitasError(f"The output {output} is also an input, and would be overwritten. Choose another path.")
    if any(path.is_dir() and path.resolve() in output.resolve().parents for path in inputs) and output.suffix not in (
        ".densitas",
        ".html",
    ):
        raise DensitasError(f"The output {output} is inside the folder that is read. Choose another path.")
    if output.is_dir() or not output.parent.is_dir():
        cause = "it is a folder" if output.is_dir() else f"the folder {output.parent} does not exist"
        raise DensitasError(f"Cannot write {output}: {cause}. Choose another path.")


def _is_same_file(output: Path, other: Path) -> bool:
    if str(other) == "-":  # standard input may be a file that the shell opened
        return output.is_file() and os.path.samestat(output.stat(), os.fstat(0))
    return output.samefile(other) if output.exists() and other.exists() else output.resolve() == other.resolve()


def print_json(summary: Any) -> None:
    """JSON has no infinities, so they are written as null."""

    def finite(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: finite(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [finite(item) for item in value]
        return None if isinstance(value, float) and not math.isfinite(value) else value

    print(json.dumps(finite(summary), indent=2, ensure_ascii=False))


def emit(frames: "pl.DataFrame | Iterable[pl.DataFrame]", output: Path | None) -> None:
    """A table or a stream of its batches: to a file, as CSV to a pipe, or laid out for a terminal."""
    import polars as pl

    from densitas.io.writing import csv_bytes, write_batches

    batches = [frames] if isinstance(frames, pl.DataFrame) else frames
    if output is not None:
        note(f"Wrote {write_batches(batches, output):,} rows to {output}")
    elif not sys.stdout.isatty():
        for part in csv_bytes(batches):
            sys.stdout.buffer.write(part)
    else:
        _show(batches)


def _show(frames: "Iterable[pl.DataFrame]") -> None:
    shown: dict[str, list[Any]] = {}
    rows = 0
    for frame in frames:
        for series in frame.head(max(0, _ROWS_ON_SCREEN - rows)):
            shown.setdefault(series.name, []).extend(series)
        rows += frame.height
    print(text_table(shown, "{:.7g}".format))
    if rows > _ROWS_ON_SCREEN:
        note(f"... and {rows - _ROWS_ON_SCREEN:,} more rows. Use -o FILE, or a pipe, to get them all.")
