"""`densitas check`."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from densitas import display
from densitas.cli.common import (
    Json,
    Seed,
    announce_compiling,
    check_output,
    emit,
    named,
    note,
    open_model,
    print_summary,
)
from densitas.cli.fit import Bounds, Types, overrides
from densitas.cli.reading import DataFile, reads_data
from densitas.errors import DensitasError
lazy from densitas.selection import self_check


@reads_data
def check(
    data: DataFile,
    model_file: Annotated[
        Path | None, typer.Option("--model", metavar="MODEL", help="Compare with this model, and test for drift.")
    ] = None,
    report: Annotated[Path | None, typer.Option(metavar="FILE.html", help="Also write a page.")] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="CELLS.csv", help="Write the wrong values as a table.")
    ] = None,
    false_discovery_rate: Annotated[
        float, typer.Option(metavar="RATE", help="The share of the listed unlikely values that may be sound.")
    ] = 0.05,
    types: Types = None,
    bounds: Bounds = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Find wrong values and drift. The exit status is 1 if the table does not pass."""
    inputs = [data.path, *([model_file] if model_file else [])]
    check_output(output, *inputs)
    check_output(report, *inputs, *([output] if output else []))
    if model_file and (types or bounds):
        raise DensitasError("--type and --bounds declare columns, which a model has done already. Give them to fit.")
    if model_file:
        result = open_model(model_file).check(
            data.as_written(), false_discovery_rate=false_discovery_rate, progress=True
        )
    else:
        announce_compiling()
        result = self_check.check(
            data.as_written(),
            schema=overrides(types, bounds),
            false_discovery_rate=false_discovery_rate,
            random_state=seed,
            progress=True,
        )
    if output is not None:
        emit(result.cells, output)
    if report is not None:
        display.write_page(
            "check", result, report, shlex.join(["densitas", *sys.argv[1:]]), None if model_file else seed
        )
        note(f"Wrote {named(report)}")
    print_summary(result, as_json, output, report)
    raise typer.Exit(0 if result.passed else 1)
