"""The commands that ask a saved model something: `show`, `sample` and `query`."""

import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from densitas.cli.common import Json, ModelFile, Output, Seed, check_output, emit, open_model, print_json

if TYPE_CHECKING:
    from densitas.core.distribution import Distribution

Given = Annotated[
    list[str] | None,
    typer.Option(metavar="CONDITION", help='Such as "age >= 60" or "pain in mild,strong". Repeatable.'),
]

_BATCH_CELLS = 2_000_000
_QUANTILES = (0.025, 0.25, 0.5, 0.75, 0.975)


def show(model_file: ModelFile, as_json: Json = False) -> None:
    """Print a model's columns, leaderboard and honest score."""
    model = open_model(model_file)
    if as_json:
        print_json(model.summary())
    else:
        print(model)


def sample(
    model_file: ModelFile,
    rows: Annotated[int, typer.Option("--rows", "-n", min=0, help="How many rows.")] = 10,
    given: Given = None,
    missing: Annotated[bool, typer.Option("--missing", help="Leave values missing as the table did.")] = False,
    output: Output = None,
    seed: Seed = None,
) -> None:
    """Draw new rows from a model."""
    check_output(output, model_file)
    from densitas.numerics.arrays import generator
    from densitas.progress import tracked
    from densitas.table.layout import as_frame

    model, rng = _conditioned(open_model(model_file), given), generator(seed)
    step = max(1, _BATCH_CELLS // len(model.schema))
    sizes = [min(step, rows - start) for start in range(0, max(rows, 1), step)]
    as_text = output is None or output.suffix.lower() not in (".parquet", ".pq")
    batches = enumerate(tracked(sizes, "Sampling", len(sizes)))
    emit(
        (as_frame(model.schema, model.sample_coded(size, rng, missing), i * step, as_text) for i, size in batches),
        output,
    )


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
        facts = {name: str(value) for name, value in facts.items()} if alone.schema.numbers[0].is_temporal else facts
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
