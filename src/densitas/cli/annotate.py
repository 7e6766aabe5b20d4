"""The commands that run a saved model over a table, batch by batch: `score`, `impute` and `predict`."""

import sys
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated

import typer
lazy import numpy as np
lazy import polars as pl

from densitas.cli.common import ModelFile, Output, Seed, as_output, check_output, emit, note, open_model
from densitas.cli.reading import DataFile, reads_data
from densitas.errors import DensitasError, check_choice, check_level
lazy from densitas.checks.diagnosis import diagnose
lazy from densitas.io.frames import Table

Level = Annotated[
    float | None, typer.Option("--interval", metavar="LEVEL", help="Add the ends of a central interval, such as 0.9.")
]

_ODDEST_SHOWN = 10


@reads_data
def score(
    model_file: ModelFile,
    data: DataFile,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add how rare each row is, and the cell to blame.")
    ] = False,
    output: Output = None,
) -> None:
    """Add each row's log-density to a table."""
    check_output(output, model_file, data.path)
    model = open_model(model_file)
    total, rows, oddest = 0.0, 0, list[tuple[float, float, str]]()

    def scored() -> Iterator[pl.DataFrame]:
        nonlocal total, rows, oddest
        for table in data.tables():
            matrix = model.schema.encode(table)
            results = {"log_density": model.score_coded(matrix)}
            found = diagnose(model, matrix) if explain else None
            if found is not None:
                oddest = sorted([*oddest, *_oddest(model.schema.align(table), found, rows)])[:_ODDEST_SHOWN]
            total, rows = total + results["log_density"].sum(), rows + len(table)
            yield Table(as_output(table, model, output)).with_results(
                results | ({} if found is None else found.to_dict())
            )

    if explain and output is None and sys.stdout.isatty():
        deque(scored(), maxlen=0)  # the list of odd rows says more than the top of the table would
    else:
        emit(scored(), output)
    if oddest:
        note("\n  ".join(["The oddest rows:", *(line for *_, line in oddest)]))
    if rows:
        note(f"Mean log-density per row: {total / rows:.4f}")


def _oddest(frame: pl.DataFrame, found: pl.DataFrame, before: int) -> Iterator[tuple[float, float, str]]:
    ranked = found.with_row_index().drop_nulls().sort("tail_share", "surprise", descending=[False, True])
    for row, share, column, surprise, expected in ranked.head(_ODDEST_SHOWN).iter_rows():
        blame = f"{column} is {frame[column][row]}, expected {expected}"
        yield share, -surprise, f"row {before + row + 1}: rarer than {1 - share:.2%} of rows; {blame}"


@reads_data
def impute(
    model_file: ModelFile,
    data: DataFile,
    columns: Annotated[
        list[str] | None, typer.Option("--column", metavar="COL", help="Fill only this column. Repeatable.")
    ] = None,
    level: Level = None,
    draws: Annotated[
        int | None, typer.Option(min=1, help="Write this many random completions, numbered in `draw`.")
    ] = None,
    output: Output = None,
    seed: Seed = None,
) -> None:
    """Fill each missing value from the rest of its row."""
    check_output(output, model_file, data.path)
    if draws and level is not None:
        raise DensitasError("--draws and --interval do not go together. Choose one.")
    model, is_whole = open_model(model_file), data.is_small
    complete = model.completer(draws, seed, columns) if draws else None

    def completed(table: Table) -> Iterator[pl.DataFrame]:
        for number, frame in enumerate(complete(table) if complete else [], 1):
            yield Table(written(table, frame)).with_results({"draw": np.full(len(table), number)})
        if not draws:
            yield Table(written(table, model.impute(table, columns))).with_results(
                {} if level is None else ends(table, level)
            )

    def written(table: Table, frame: pl.DataFrame) -> pl.DataFrame:
        return as_output(replace(table, frame=frame), model, output)

    def ends(table: Table, level: float) -> dict[str, pl.Series]:
        """Of the incomplete columns; or of all that have an order, since later batches may lack any value."""
        lower, upper = model.impute_interval(table, level, columns)
        ordered = {column.name for column in model.schema if column.kind != "categorical"}
        ordered &= {model.schema[name].name for name in columns or model.columns}
        pairs = zip(table.frame.columns, model.schema.align(table).columns, strict=True)
        names = [
            own for own, name in pairs if name in ordered and not (is_whole and lower[own].equals(table.frame[own]))
        ]
        sides = {"low": written(table, lower), "high": written(table, upper)}
        return {f"{name}_{side}": end[name] for name in names for side, end in sides.items()}

    emit((frame for table in data.tables() for frame in completed(table)), output)


@reads_data
def predict(
    model_file: ModelFile,
    data: DataFile,
    target: Annotated[str | None, typer.Option(metavar="COL", help="By default, the model's own target.")] = None,
    statistic: Annotated[str, typer.Option(metavar="NAME", help="median, or mean for totals that add up.")] = "median",
    level: Level = None,
    output: Output = None,
) -> None:
    """Add one column's prediction from the rest of each row, with label probabilities or an interval."""
    check_output(output, model_file, data.path)
    model, share = open_model(model_file), 0.9 if level is None else level
    check_level(share)
    check_choice("statistic", statistic, ("median", "mean"))
    if (name := target or model.target) is None:
        raise DensitasError("This model was fitted without a target. Name the column to predict with --target.")
    column = model.schema[name]

    def estimates(table: Table) -> pl.Series:
        found = model.statistic_coded(table, name, statistic)
        is_plain = statistic == "mean" and not getattr(column, "is_temporal", False)
        return pl.Series(found, nan_to_null=True) if is_plain else column.decode(found)

    def predicted(table: Table) -> pl.DataFrame:
        if model.schema.index(name) in model.schema.labels:
            results = {f"{name}_predicted": estimates(table)}
            results |= {f"p({name}={shares.name})": shares for shares in model.predict_proba(table, name)}
        else:
            low, high = model.interval_coded(table, name, share).T
            results = {
                f"{name}_predicted": estimates(table),
                f"{name}_low": column.decode(low),
                f"{name}_high": column.decode(high),
            }
        return replace(table, frame=as_output(table, model, output)).with_results(results)

    emit(map(predicted, data.tables()), output)
