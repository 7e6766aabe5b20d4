"""`densitas fit`."""

import shlex
import sys
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from densitas.cli.common import Json, Seed, announce_compiling, check_output, named, note, print_summary
from densitas.cli.reading import DataFile, reads_data
from densitas.errors import DensitasError
lazy from densitas.io.sources import Cluster, Files
lazy from densitas.selection.fit import cycle
lazy from densitas.selection.fit.cluster import connected

Types = Annotated[
    list[str] | None,
    typer.Option(
        "--type",
        metavar="COL=KIND",
        help="continuous, rounded[:STEP], count, date, duration, time, categorical, ordinal[:LOW,...,HIGH] or ignore.",
    ),
]
Bounds = Annotated[list[str] | None, typer.Option(metavar="COL=LOW,HIGH", help="Hard bounds. Leave an open end empty.")]
PointMasses = Annotated[
    list[str] | None, typer.Option(metavar="COL=VALUES", help="Values with a probability of their own; empty for none.")
]


@reads_data
def fit(
    data: DataFile,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="The model file. By default, DATA's name with .densitas, here."),
    ] = None,
    report: Annotated[Path | None, typer.Option(metavar="FILE.html", help="Also write a report.")] = None,
    target: Annotated[str | None, typer.Option(metavar="COL", help="A column to predict as well as can be.")] = None,
    rules: Annotated[list[str] | None, typer.Option("--rule", metavar="RULE", help='Such as "start <= end".')] = None,
    no_rules: Annotated[bool, typer.Option("--no-rules", help="Do not search for rules.")] = False,
    types: Types = None,
    bounds: Bounds = None,
    point_masses: PointMasses = None,
    groups: Annotated[
        str | None, typer.Option(metavar="COL", help="Keep rows that share its value in one fold.")
    ] = None,
    weights: Annotated[str | None, typer.Option(metavar="COL", help="How many rows each row stands for.")] = None,
    candidates: Annotated[str | None, typer.Option(metavar="NAMES", help="The models to compare, with commas.")] = None,
    effort: Annotated[str, typer.Option(metavar="LEVEL", help="quick, standard or thorough.")] = "standard",
    time_limit: Annotated[float | None, typer.Option(metavar="SECONDS", help="The time to aim for.")] = None,
    jobs: Annotated[int | None, typer.Option(help="The number of threads. By default, every core.")] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler to do the work.")] = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Compare models of a table, and save the best."""
    if rules and no_rules:
        raise DensitasError("--rule declares a rule beside those that are found, so it cannot go with --no-rules.")
    output = output or Path(data.stem + ".densitas")
    check_output(output, data.path, is_model=True)
    check_output(report, data.path, output)
    announce_compiling()
    level: Any = effort
    with connected(scheduler) if scheduler else nullcontext():
        source = data.source()
        model = cycle.fit(
            Cluster(source) if scheduler and isinstance(source, Files) else source,
            schema=overrides(types, bounds, point_masses),
            target=target,
            rules=rules or not no_rules,
            groups=groups,
            sample_weight=weights,
            candidates=candidates,
            effort=level,
            time_limit=time_limit,
            n_jobs=jobs,
            random_state=seed,
            progress=True,
        )
    model = replace(model, command=shlex.join(["densitas", *sys.argv[1:]]))
    model.save(output)
    try:
        print_summary(model, as_json, output, report)
    finally:  # the report is still due if nobody reads the summary
        note(f"Saved {named(output)}")
        if report is not None:
            model.report(report)
            note(f"Wrote {named(report)}")


def overrides(
    types: list[str] | None, bounds: list[str] | None = None, masses: list[str] | None = None
) -> dict[str, Any]:
    """The schema's overrides, from the options that declare columns."""
    declared: dict[str, dict[str, Any]] = {}
    for name, value in _pairs("--type", types, "zip=categorical"):
        kind, _, detail = value.partition(":")
        entry = declared.setdefault(name, {})
        entry["kind"] = kind.strip()
        if detail and kind in ("ordinal", "categorical"):
            entry["labels"] = _items(detail)
        elif detail:
            try:
                entry["resolution"] = float(detail)
            except ValueError:
                raise DensitasError(f"--type {name}={value}: the step must be a number, as in rounded:0.5.") from None
    for name, value in _pairs("--bounds", bounds, "age=0,120"):
        declared.setdefault(name, {})["bounds"] = tuple(end or None for end in _items(value))
    for name, value in _pairs("--point-masses", masses, "claims=0"):
        declared.setdefault(name, {})["point_masses"] = [item for item in _items(value) if item]
    return declared


def _pairs(option: str, given: list[str] | None, example: str) -> list[tuple[str, str]]:
    for item in given or []:
        if "=" not in item:
            raise DensitasError(f"{option} {item!r} has no '='. Write it as {option} {example}.")
    return [(name.strip(), value.strip()) for name, _, value in (item.rpartition("=") for item in given or [])]


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",")]
