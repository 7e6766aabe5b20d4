"""`densitas estimate`."""

import shlex
import sys
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer
lazy import numpy as np
lazy import polars as pl

from densitas import display
from densitas.cli.common import Json, Seed, check_output, note, print_json
from densitas.cli.reading import DataFile, reads_data
from densitas.errors import DensitasError, listing
lazy from densitas.io.frames import Table
lazy from densitas.io.rows import without_padding
lazy from densitas.models.parametric.estimate import tail_of
lazy from densitas.models.parametric.estimator import Parametric, PoorFitWarning
lazy from densitas.models.parametric.fitting import batch_of
lazy from densitas.models.parametric.inputs import FamilyInputs, censoring_sides, numbers_in, without_limit_signs
lazy from densitas.models.parametric.options import FamilyOptions


def _column(meaning: str, *names: str) -> Any:
    return typer.Option(*names, metavar="COL", help=meaning)


@reads_data
def estimate(
    data: DataFile,
    columns: Annotated[
        list[str] | None, _column("The column, if there are several. Repeat it for a multivariate family.", "--column")
    ] = None,
    family: Annotated[
        str, typer.Option(metavar="NAME", help="A family, or several with commas. By default, rank all that suit.")
    ] = "auto",
    prior: Annotated[str | None, typer.Option(help='A conjugate prior, such as "beta(5,5)".')] = None,
    success: Annotated[str | None, typer.Option(metavar="LABEL", help="The label that counts as a success.")] = None,
    trials: Annotated[int | None, typer.Option(help="The number of trials behind each binomial count.")] = None,
    censored: Annotated[
        str | None, _column("1 where the true value is larger, -1 where smaller, 0 where exact.")
    ] = None,
    observed: Annotated[
        str | None, _column("1 where the event was seen, 0 where it was yet to come.", "--observed", "--event")
    ] = None,
    upper: Annotated[str | None, _column("Each value lies between --column and this. Leave an open end empty.")] = None,
    entry: Annotated[str | None, _column("Each row's age at entry, or its deductible.")] = None,
    exposure: Annotated[str | None, _column("The time or size behind each Poisson count.")] = None,
    weights: Annotated[str | None, _column("How many rows each row stands for.")] = None,
    fix: Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="A parameter that is known.")] = None,
    truncate: Annotated[
        str | None, typer.Option(metavar="LOW,HIGH", help="The range outside which nothing was recorded.")
    ] = None,
    quantiles: Annotated[
        list[str] | None,
        typer.Option("--quantile", "--quantiles", "-q", metavar="SHARES", help="Quantiles to report, as in 0.5,0.99."),
    ] = None,
    at: Annotated[
        list[str] | None, typer.Option(metavar="VALUES", help="Give the survival, hazard and limited mean at these.")
    ] = None,
    level: Annotated[float, typer.Option(help="The level of every interval.")] = 0.95,
    seed: Seed = 0,
    report: Annotated[Path | None, typer.Option(metavar="FILE.html", help="Also write a report.")] = None,
    as_json: Json = False,
) -> None:
    """Estimate a family's parameters, or find which family a column follows."""
    check_output(report, data.path)
    tail_of(level)
    shares = [_number("--quantile", share) for item in quantiles or [] for share in item.split(",")]
    points = [_number("--at", value) for item in at or [] for value in item.split(",")]
    names = [name.strip() for name in family.split(",")]
    model = Parametric(
        names if len(names) > 1 else names[0],
        prior=prior,
        fixed={name.strip(): _number("--fix", value) for name, _, value in (item.partition("=") for item in fix or [])},
        trials=trials,
        success=success,
        truncation=None if truncate is None else _range(truncate),
        random_state=seed,
    )
    if family == "auto" and (success is not None or (prior or "").lower().startswith("beta")):
        model.family = "bernoulli" if trials is None else "binomial"
    model.family = "poisson" if family == "auto" and exposure is not None else model.family
    plan = FamilyOptions.of(model)
    is_multivariate = not plan.ranks and plan.form.name.startswith("multi")
    table = data.read()
    table = replace(table, frame=without_padding(table.frame)) if table.untyped else table
    inputs = _read(table, columns or [], is_multivariate, weights, censored, observed, upper, entry, exposure)
    if not plan.ranks and (batch := batch_of(plan, inputs)).conjugacy and (batch.rows == batch.rows).all():
        model.method = "bayes"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", PoorFitWarning)  # the verdict is part of the result
        summary = model.fit_inputs(inputs).summary(level, shares, points)
    if as_json:
        print_json(summary.to_dict())
    else:
        print(summary)
    if report is not None:
        rows = inputs.table if model.family_ == "multivariate_normal" and weights is None else None
        display.write_page("fit", model, report, rows, level, shares, shlex.join(["densitas", *sys.argv[1:]]), points)
        note(f"Wrote {report}")


def _read(
    table: Table,
    columns: list[str],
    is_multivariate: bool,
    weights: str | None,
    censored: str | None,
    observed: str | None,
    upper: str | None,
    entry: str | None,
    exposure: str | None,
) -> FamilyInputs:
    if sum(name is not None for name in (censored, observed, upper)) > 1:
        raise DensitasError("--censored, --observed and --upper each describe the censoring. Give one of them.")
    named = [name for name in (weights, censored, observed, upper, entry, exposure) if name is not None]
    roles = {name: table.typed(name) for name in named}
    columns = list(dict.fromkeys(columns)) or [name for name in table.frame.columns if name not in roles]
    if len(columns) != 1 and not is_multivariate:
        raise DensitasError(f"Pick one column with --column, from {listing(table.frame.columns)}.")
    flags: Any = None if censored is None else roles[censored]
    if observed is not None:
        flags = pl.Series(1 - censoring_sides(roles[observed]), nan_to_null=True)
    chosen = replace(table, frame=pl.DataFrame([table.column(name) for name in columns]))
    for message in without_limit_signs(chosen)[0].cleaning():
        note(message)
    inputs = FamilyInputs.of(
        chosen,
        None if weights is None else numbers_in(roles[weights]),
        flags,
        *(roles.get(name or "") for name in (entry, exposure)),
    )
    if upper is None:
        return inputs
    low, high = numbers_in(inputs.series), numbers_in(roles[upper])
    if (low > high).any():
        raise DensitasError(
            f"Row {(low > high).argmax() + 1}: {columns[0]!r} is above {upper!r}. Correct it, or swap the columns."
        )
    return replace(inputs, limits=(np.where(np.isnan(low), -np.inf, low), np.where(np.isnan(high), np.inf, high)))


def _number(option: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise DensitasError(f"{option} needs a number, not {text!r}. See `densitas estimate --help`.") from None


def _range(text: str) -> Any:
    return tuple(_number("--truncate", end) if end.strip() else None for end in text.split(","))
