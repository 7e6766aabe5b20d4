"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import atexit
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
    """The program itself, which ends the process."""
    gc.set_threshold(200_000)  # imports make many objects and no garbage
    ended: list[int] = []
    # This runs after the handlers that libraries add, and spares the tenth of a short run that freeing modules takes.
    atexit.register(lambda: ended and os._exit(ended[0]))
    ended.append(run())
    sys.exit(ended[0])


def run() -> int:
    """Run the command in `sys.argv`, and return its exit status."""
    try:
        try:
            app(prog_name="densitas")
        finally:
            sys.stdout.flush()
    except SystemExit as stop:
        return int(stop.code or 0)
    except DensitasError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    except BrokenPipeError:
        return 1
    return 0
