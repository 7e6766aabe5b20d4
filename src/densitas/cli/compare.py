"""`densitas compare`."""

import shlex
import sys
import warnings
from pathlib import Path
from typing import Annotated

import typer

from densitas import display
from densitas.cli.common import Json, Output, Seed, check_output, emit, note, print_json
from densitas.cli.fit import Types, overrides
from densitas.cli.reading import DataFile, reads_data
lazy from densitas.selection.tabular import compare_on_table


@reads_data
def compare(
    data: DataFile,
    target: Annotated[str, typer.Option(metavar="COL", help="The column to predict.")],
    models: Annotated[
        list[str] | None,
        typer.Option("--model", metavar="NAME", help="baseline, linear, knn, forest or boosting. By default, all."),
    ] = None,
    cv: Annotated[
        str,
        typer.Option(
            metavar="SCHEME",
            help="kfold, a number of folds, holdout, subsample, loo, 5x2cv, forward, bootstrap, .632 or .632+.",
        ),
    ] = "kfold",
    repeats: Annotated[int | None, typer.Option(help="Rounds of k-fold, random splits or bootstrap samples.")] = None,
    scoring: Annotated[
        str | None, typer.Option(metavar="NAME", help="A scikit-learn scorer. By default, accuracy or r2.")
    ] = None,
    rope: Annotated[float | None, typer.Option(help="The largest difference that does not matter.")] = None,
    groups: Annotated[
        str | None, typer.Option(metavar="COL", help="Keep rows that share its value in one fold.")
    ] = None,
    types: Types = None,
    jobs: Annotated[int | None, typer.Option(help="The most cores to use. By default, all.")] = None,
    seed: Seed = 0,
    output: Output = None,
    report: Annotated[Path | None, typer.Option(metavar="FILE.html", help="Also write a report.")] = None,
    as_json: Json = False,
) -> None:
    """Compare standard models at predicting a column, and test their differences."""
    check_output(output, data.path)
    check_output(report, data.path, *filter(None, [output]))
    names = [name.strip() for given in models or [] for name in given.split(",")]
    with warnings.catch_warnings(record=True) as caught:
        result = compare_on_table(
            data.to_fit(),
            target,
            names,
            overrides(types),
            groups,
            cv=int(cv) if cv.isdecimal() else cv,
            repeats=repeats,
            scoring=scoring,
            rope=rope,
            n_jobs=jobs,
            random_state=seed,
        )
    for message in dict.fromkeys(str(warning.message).strip().partition("\n")[0] for warning in caught):
        note(f"Warning: {message}")
    if as_json:
        print_json(result.summary())
    else:
        print(result)
    if output is not None:
        emit(result.table, output)
    if report is not None:
        display.write_page("comparison", result, report, shlex.join(["densitas", *sys.argv[1:]]), seed)
        note(f"Wrote {report}")
