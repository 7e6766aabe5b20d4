"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import gc
import os
import sys

import typer

from densitas import __version__
from densitas.cli import annotate, compare, estimate, fit, rates, use
from densitas.errors import DensitasError

app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
for command in (
    fit.fit,
    use.show,
    annotate.score,
    use.sample,
    use.query,
    annotate.impute,
    annotate.predict,
    estimate.estimate,
    rates.rates,
    compare.compare,
):
    app.command()(command)


@app.callback(invoke_without_command=True)
def _overview(version: bool = typer.Option(False, "--version", help="Print the version.")) -> None:
    """Fit a probability model to a table, learn how good it is, and ask it anything."""
    if version:
        print(f"densitas {__version__}")


def main() -> None:
    gc.set_threshold(200_000)  # imports make many objects and no garbage
    try:
        try:
            app(prog_name="densitas")
        finally:
            sys.stdout.flush()
            gc.freeze()  # nothing is gained by collecting on the way out
    except DensitasError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains again as it exits
        sys.exit(1)
