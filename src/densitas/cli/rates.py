"""`densitas rates`."""

from dataclasses import replace
from typing import Annotated

import typer

from densitas.cli.common import Json, Output, as_output, check_output, emit, note, print_json
from densitas.cli.reading import DataFile, reads_data
lazy from densitas.io.frames import Table
lazy from densitas.io.rows import are_empty
lazy from densitas.models.parametric.shrinkage import shrink


@reads_data
def rates(
    data: DataFile,
    successes: Annotated[str, typer.Option(metavar="COL", help="Each group's successes.")],
    trials: Annotated[str, typer.Option(metavar="COL", help="Each group's trials.")],
    prior: Annotated[str | None, typer.Option(help='A prior such as "beta(1,1)". By default it is learned.')] = None,
    level: Annotated[float, typer.Option(help="The level of the credible intervals.")] = 0.95,
    output: Output = None,
    as_json: Json = False,
) -> None:
    """Add each group's rate to a table, shrunk towards the others', with a credible interval."""
    check_output(output, data.path)
    table = data.read()
    empty = are_empty(table.frame)  # such a row keeps its place as a group without trials, and gets no rate
    won, tried = (table.typed(name) for name in (successes, trials))
    if empty.any() and won.dtype.is_numeric() and tried.dtype.is_numeric():
        won, tried = (counts.clone().scatter(empty.nonzero()[0], 0) for counts in (won, tried))
    result = shrink(won, tried, prior)
    estimates = Table(result.to_frame(level)).blanked(empty).frame
    if output or not as_json:
        emit(replace(table, frame=as_output(table, None, output)).with_results(estimates.to_dict()), output)
    if as_json:
        print_json({"prior": result.prior.params, "level": level, "groups": estimates.to_dicts()})
    note(f"Prior {result.prior!r}, with mean {result.prior.mean():.4g}. The {100 * level:g}% intervals are credible.")
