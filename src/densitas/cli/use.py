"""The commands that use a saved model."""

import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from densitas.cli.common import Json, ModelFile, Output, Seed, check_output, emit, note, open_model, print_json
from densitas.cli.reading import DataFile, reads_data
from densitas.errors import DensitasError

if TYPE_CHECKING:
    import polars as pl

    from densitas.distributions.base import Distribution

Given = Annotated[
    list[str] | None,
    typer.Option(metavar="CONDITION", help='Such as "age >= 60" or "pain in mild,strong". Repeatable.'),
]
Level = Annotated[
    float | None, typer.Option("--interval", metavar="LEVEL", help="Add the ends of a central interval, such as 0.9.")
]

_ODDEST_SHOWN = 10
_QUANTILES = (0.025, 0.25, 0.5, 0.75, 0.975)


def show(model_file: ModelFile, as_json: Json = False) -> None:
    """Print a model's columns, leaderboard and honest score."""
    model = open_model(model_file)
    if as_json:
        print_json(model.summary())
    else:
        print(model)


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
    from densitas.distributions.diagnosis import diagnose

    model, table = open_model(model_file), data.read()
    matrix = model.schema.encode(table)
    scores = model.score_coded(matrix)
    found = diagnose(model, matrix) if explain else None
    if found is None or output is not None or not sys.stdout.isatty():
        emit(table.with_results({"log_density": scores} | ({} if found is None else found.to_dict())), output)
    if found is not None:
        _list_oddest(model.schema.align(table), found)
    if len(scores):
        note(f"Mean log-density per row: {scores.mean():.4f}")


def _list_oddest(frame: "pl.DataFrame", found: "pl.DataFrame") -> None:
    oddest = found.with_row_index().drop_nulls().sort("tail_share", "surprise", descending=[False, True])
    note("The oddest rows:")
    for row, share, column, _, expected in oddest.head(_ODDEST_SHOWN).iter_rows():
        blame = f"{column} is {frame[column][row]}, expected {expected}"
        note(f"  row {row + 1}: rarer than {1 - share:.2%} of rows; {blame}")


def sample(
    model_file: ModelFile,
    rows: Annotated[int, typer.Option("--rows", "-n", min=0, help="How many rows.")] = 10,
    given: Given = None,
    output: Output = None,
    seed: Seed = None,
) -> None:
    """Draw new rows from a model."""
    check_output(output, model_file)
    model = _conditioned(open_model(model_file), given)
    emit(model.schema.decode(model.sample_coded(rows, seed)), output)


def query(
    model_file: ModelFile,
    event: Annotated[list[str], typer.Argument(metavar="EVENT", help='Conditions such as "bp >= 140", or one column.')],
    given: Given = None,
    as_json: Json = False,
) -> None:
    """Print an event's probability, or a column's distribution."""
    from densitas.table.conditions import parse_conditions

    model = _conditioned(open_model(model_file), given)
    if len(event) == 1 and event[0] in model.columns:
        _describe(model.marginal(event[0]), as_json)
        return
    probability = model.probability(parse_conditions(model.schema, event))
    if as_json:
        print_json({"event": event, "given": given or [], "probability": probability})
    elif sys.stdout.isatty():
        print(f"P({' and '.join(event)}{' | ' * bool(given)}{' and '.join(given or [])}) = {probability:.4g}")
    else:
        print(f"{probability:.10g}")


def _describe(alone: "Distribution", as_json: bool) -> None:
    import polars as pl

    facts: dict[str, Any]
    if alone.schema.labels:
        header = alone.columns[0], "probability"
        facts = {str(label): alone.probability({header[0]: label}) for label in alone.schema.labels[0].labels}
    else:
        header = "statistic", alone.columns[0]
        facts = {"mean": alone.mean(), "sd": alone.std()} | {f"{q * 100:g}%": alone.quantile(q) for q in _QUANTILES}
        facts = {name: str(value) for name, value in facts.items()} if alone.schema[0].kind == "date" else facts
    if as_json:
        print_json(facts)
    else:
        emit(
            pl.DataFrame({header[0]: list(facts), header[1] + "_" * (header[0] == header[1]): list(facts.values())}),
            None,
        )


def _conditioned(model: "Distribution", given: list[str] | None) -> "Distribution":
    from densitas.table.conditions import parse_conditions

    return model.given(parse_conditions(model.schema, given)) if given else model


@reads_data
def impute(
    model_file: ModelFile,
    data: DataFile,
    level: Level = None,
    draws: Annotated[
        int | None, typer.Option(min=1, help="Write this many random completions, one after another.")
    ] = None,
    output: Output = None,
    seed: Seed = None,
) -> None:
    """Fill each gap from the rest of its row."""
    check_output(output, model_file, data.path)
    import numpy as np
    import polars as pl

    from densitas.table.frames import Table

    if draws and level is not None:
        raise DensitasError("--draws and --interval do not go together. Choose one.")
    model, table = open_model(model_file), data.read()
    if draws:
        completed = Table(pl.concat(model.impute_draws(table, draws, seed), how="vertical_relaxed"))
        emit(completed.with_results({"draw": np.arange(1, draws + 1).repeat(len(table))}), output)
        return
    ends: dict[str, pl.Series] = {}
    if level is not None:
        lower, upper = model.impute_interval(table, level)
        for name in (name for name in table.frame.columns if not lower[name].equals(table.frame[name])):
            ends |= {f"{name}_low": lower[name], f"{name}_high": upper[name]}
    emit(Table(model.impute(table)).with_results(ends), output)


@reads_data
def predict(
    model_file: ModelFile,
    data: DataFile,
    target: Annotated[str | None, typer.Option(metavar="COL", help="By default, the model's own target.")] = None,
    level: Level = None,
    output: Output = None,
) -> None:
    """Add one column's prediction from the rest of each row, with label probabilities or an interval."""
    check_output(output, model_file, data.path)
    from densitas.distributions.conditionals import central_interval
    from densitas.errors import check_level

    model, table = open_model(model_file), data.read()
    if (target := target or model.target) is None:
        raise DensitasError("This model was fitted without a target. Name the column to predict with --target.")
    column, share = model.schema[target], 0.9 if level is None else level
    check_level(share)
    results = {
        f"{target}_predicted": column.decode(model.predict_coded(table, target, lambda given, _: given.typical()))
    }
    if model.schema.index(target) in model.schema.labels:
        results |= {f"p({target}={shares.name})": shares for shares in model.predict_proba(table, target)}
    else:
        ends = model.predict_coded(table, target, lambda given, _: central_interval(given, share)).reshape(-1, 2)
        results |= {f"{target}_low": column.decode(ends[:, 0]), f"{target}_high": column.decode(ends[:, 1])}
    emit(table.with_results(results), output)
