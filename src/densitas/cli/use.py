"""The commands that use a saved model."""

from typing import Annotated

import typer

from densitas.cli.common import Data, Json, ModelFile, Output, Seed, check_output, emit, note, open_model, print_json


def show(model_file: ModelFile, as_json: Json = False) -> None:
    """Print a model's columns, leaderboard and honest score."""
    model = open_model(model_file)
    if as_json:
        print_json(model.summary())
    else:
        print(model)


def score(model_file: ModelFile, data: Data, output: Output = None) -> None:
    """Add each row's log-density to a table."""
    check_output(output, model_file, data)
    from densitas.table.frames import Table

    model, table = open_model(model_file), Table.of(data)
    scores = model.logpdf(table)
    emit(table.with_results({"log_density": scores}), output)
    if len(scores):
        note(f"Mean log-density per row: {scores.mean():.4f}")


def sample(
    model_file: ModelFile,
    rows: Annotated[int, typer.Option("--rows", "-n", min=0, help="How many rows.")] = 10,
    output: Output = None,
    seed: Seed = None,
) -> None:
    """Draw new rows from a model."""
    check_output(output, model_file)
    model = open_model(model_file)
    emit(model.schema.decode(model.sample_coded(rows, seed)), output)
