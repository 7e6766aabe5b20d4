"""The commands that ask a saved model something: `show`, `sample` and `query`."""

from pathlib import Path
from typing import Annotated, Any

import typer
lazy import polars as pl

from densitas.cli.common import Json, ModelFile, Output, Seed, check_output, emit, note, open_model, print_json
from densitas.errors import DensitasError
from densitas.io.destinations import atomic_write
lazy from densitas.core.distribution import Distribution, description
lazy from densitas.io.frames import Table
lazy from densitas.numerics.arrays import generator
lazy from densitas.progress import tracked
lazy from densitas.table.conditions import parse_conditions
lazy from densitas.table.layout import as_frame

Given = Annotated[
    list[str] | None,
    typer.Option(metavar="CONDITION", help='Such as "age >= 60" or "pain in mild,strong". Repeatable.'),
]

_BATCH_CELLS = 2_000_000
_DIGITS = 6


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
    by: Annotated[list[str] | None, typer.Option(metavar="COL", help="Answer for each group. Repeatable.")] = None,
    plot: Annotated[Path | None, typer.Option(metavar="FILE.png", help="Draw the answers of --by.")] = None,
    output: Output = None,
    as_json: Json = False,
) -> None:
    """Print an event's probability, or a column's distribution, with an interval and the rows behind it."""
    check_output(output, model_file)
    check_output(plot, model_file)
    model = _conditioned(open_model(model_file), given)
    column = event[0] if len(event) == 1 and event[0] in model.columns else None
    if by and column is None:
        raise DensitasError(
            f"--by breaks down one column, not {' and '.join(event)!r}. Name one, and use --given for conditions."
        )
    if plot and not by:
        raise DensitasError("--plot draws the answers for each group. Name a column to group by, with --by.")
    if by and column:
        _show(model.breakdown_frame(column, by), output, as_json)
        if plot:
            _save(model.plot(column, by=by).figure, plot)
    elif column:
        _describe(model, column, output, as_json)
    else:
        _state(model, event, given or [], output, as_json)


def _show(answers: pl.DataFrame, output: Path | None, as_json: bool) -> None:
    if as_json:
        print_json(answers.with_columns(pl.selectors.temporal().cast(pl.String)).to_dicts())
    if output or not as_json:
        emit(answers if output else answers.with_columns(pl.selectors.float().round_sig_figs(_DIGITS)), output)


def _save(figure: Any, path: Path) -> None:
    if (kind := path.suffix.lower()[1:]) not in ("png", "svg", "pdf"):
        raise DensitasError(f"Cannot draw to {path}. Choose a path ending in .png, .svg or .pdf.")
    with atomic_write(path) as file:
        figure.savefig(file, format=kind, dpi=150)
    note(f"Wrote {path}")


def _state(model: Distribution, event: list[str], given: list[str], output: Path | None, as_json: bool) -> None:
    conditions = parse_conditions(model.schema, event)
    probability = model.probability(conditions)
    found = {"probability": probability, **model.uncertainty_of(probability, conditions)}
    if output:
        emit(pl.DataFrame([found]), output)
    if as_json:
        print_json({"event": event, "given": given, **found})
    elif not output:
        line = f"P({' and '.join(event)}{' | ' * bool(given)}{' and '.join(given)}) = {probability:.4g}"
        print(f"{line} (95% interval {found['low']:.3g} to {found['high']:.3g}; about {found['rows']:,} training rows)")


def _describe(model: Distribution, column: str, output: Path | None, as_json: bool) -> None:
    facts = description(alone := model.marginal(column))
    if as_json and not output:
        print_json(facts)
        return
    header = (column, "probability") if alone.schema.labels else ("statistic", column)
    answers = pl.DataFrame({header[0]: list(facts), header[1] + "_" * (header[0] == header[1]): list(facts.values())})
    if len(whole := model.breakdown_frame(column)):  # the interval is of the mean, or of each probability
        spelt = (
            whole[:, -3:]
            if answers[:, 1].dtype.is_float()
            else whole[:, -3:].cast({"low": pl.String, "high": pl.String})
        )
        answers = Table(answers).with_results(pl.concat([spelt, spelt.clear(len(answers) - len(spelt))]).to_dict())
    _show(answers, output, False)


def _conditioned(model: Distribution, given: list[str] | None) -> Distribution:
    return model.given(parse_conditions(model.schema, given)) if given else model
