"""What commands share: arguments, and how results and notes are written."""

import json
import math
import os
import stat
import sys
from collections.abc import Iterable
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer
lazy import polars as pl
lazy from numba.core import event

from densitas.errors import DensitasError
from densitas.io.destinations import check_model_destination, descriptor_of, is_model_file, would_replace
from densitas.text_table import text_table
lazy from densitas.io.frames import Table
lazy from densitas.io.typed import typed_frame
lazy from densitas.io.writing import csv_bytes, keeps_types, write_batches
lazy from densitas.model import Model, load

ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A file written by `densitas fit`.")]
Output = Annotated[
    Path | None, typer.Option("--output", "-o", help="Write a .csv, .tsv, .json(l) or .parquet file, and not print.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")]
Seed = Annotated[int | None, typer.Option(min=0, help="Makes the result repeatable.")]

_ROWS_ON_SCREEN = 40


def note(message: str) -> None:
    if sys.stderr is not None:  # or `print` would put it among the results
        print(message, file=sys.stderr, flush=True)


def announce_compiling() -> None:
    """Explain the pause, once, if this run turns out to compile kernels."""

    class Announcer(event.Listener):  # type: ignore[misc]
        said = False

        def on_start(self, _: Any) -> None:
            if not self.said:
                self.said = True
                note("Compiling kernels for this machine. This happens once, and takes some seconds.")

        def on_end(self, _: Any) -> None:
            pass

    event.register("numba:compile", Announcer())


def open_model(path: Path) -> Model:
    announce_compiling()
    return load(path)


def check_output(output: Path | None, *inputs: Path, is_model: bool = False) -> None:
    """Refuse, before any work is done, an output that would destroy an input or that has nowhere to go."""
    if output is None:
        return
    if output.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise DensitasError(
            f"densitas does not write {output.suffix} files. For a table, use .csv, .jsonl or .parquet."
        )
    if any(_is_same_file(output, path) for path in inputs):
        raise DensitasError(f"The output {output} is also an input, and would be overwritten. Choose another path.")
    if descriptor_of(output) is not None:
        return
    if is_model:
        check_model_destination(output)
    elif would_replace(output) and is_model_file(output):
        raise DensitasError(f"The output {output} is a model file, and would be overwritten. Choose another path.")
    if any(path.is_dir() and path.resolve() in output.resolve().parents for path in inputs) and output.suffix not in (
        ".densitas",
        ".html",
    ):
        raise DensitasError(f"The output {output} is inside the folder that is read. Choose another path.")
    if output.is_dir() or not output.parent.is_dir():
        cause = "it is a folder" if output.is_dir() else f"the folder {output.parent} does not exist"
        raise DensitasError(f"Cannot write {output}: {cause}. Choose another path.")


def _is_same_file(output: Path, other: Path) -> bool:
    """Standard input and output may be files that the shell opened."""
    try:
        written = os.fstat(1) if str(output) == "-" else output.stat()
        read = os.fstat(0) if str(other) == "-" else other.stat()
    except OSError:
        return output.resolve() == other.resolve()
    return stat.S_ISREG(written.st_mode) and os.path.samestat(written, read)


def named(output: Path) -> str:
    return "standard output" if descriptor_of(output) == 1 else str(output)


def print_json(summary: Any) -> None:
    """JSON has no infinities, so they are written as null."""

    def finite(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: finite(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [finite(item) for item in value]
        return None if isinstance(value, float) and not math.isfinite(value) else value

    print(json.dumps(finite(summary), indent=2, ensure_ascii=False))


def print_summary(result: Any, as_json: bool, *written: Path | None) -> None:
    """Where a file that is `written` goes to standard output, the summary must not follow it there."""
    is_taken = any(descriptor_of(path) == 1 for path in written if path is not None)
    with redirect_stdout(sys.stderr) if is_taken else nullcontext():
        if as_json:
            print_json(result.summary())
        else:
            print(result)


def as_output(table: Table, model: Model | None, output: Path | None) -> pl.DataFrame:
    """The table's own columns for writing back: as they were spelt, or as numbers and dates in a format with types."""
    if not (table.untyped and keeps_types(output)):
        return table.frame
    if model is None:
        return typed_frame(table, {}, (), {})
    schema = model.schema
    names = dict(zip(schema.align(table, schema.names).columns, table.frame.columns, strict=True))
    labels = [c.name for c in schema.labels.values() if not c.is_numeric and c.spelling is None and c.name in names]
    spellings = {names[column.name]: column.spelling for column in schema if column.name in names}
    missing = {names[column.name]: (*schema.missing, *column.missing) for column in schema if column.name in names}
    return typed_frame(table, spellings, [names[name] for name in labels], missing)


def emit(frames: pl.DataFrame | Iterable[pl.DataFrame], output: Path | None) -> None:
    """A table or a stream of its batches: to a file, as CSV to a pipe, or laid out for a terminal."""
    batches = [frames] if isinstance(frames, pl.DataFrame) else frames
    if output is not None:
        note(f"Wrote {write_batches(batches, output):,} rows to {named(output)}")
    elif not sys.stdout.isatty():
        for part in csv_bytes(batches):
            sys.stdout.buffer.write(part)
    else:
        _show(batches)


def _show(frames: Iterable[pl.DataFrame]) -> None:
    shown: dict[str, list[Any]] = {}
    rows = 0
    for frame in frames:
        for series in frame.head(max(0, _ROWS_ON_SCREEN - rows)):
            shown.setdefault(series.name, []).extend(series)
        rows += frame.height
    print(text_table(shown, "{:.7g}".format))
    if rows > _ROWS_ON_SCREEN:
        note(f"... and {rows - _ROWS_ON_SCREEN:,} more rows. Use -o FILE, or a pipe, to get them all.")
