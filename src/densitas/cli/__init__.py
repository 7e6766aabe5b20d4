"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import errno
import io
import os
import sys
import warnings

import typer

from densitas import __version__
from densitas.cli import annotate, check, compare, estimate, fit, rates, use
from densitas.cli.common import note
from densitas.errors import DensitasError

_CANNOT_PRINT = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EBADF)

app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
for command in (
    fit.fit,
    use.show,
    check.check,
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
    sys.exit(run())


def run() -> int:
    """Run the command in `sys.argv`, and return its exit status."""
    _prepare_output()
    try:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_, **__: note(f"Warning: {message}")
                # On Windows, Typer would take data[1].csv and --missing "*" for patterns of file names.
                app(prog_name="densitas", windows_expand_args=False)
        finally:
            sys.stdout.flush()
    except SystemExit as stop:
        return int(stop.code or 0)
    except DensitasError as error:
        note(f"Error: {error}")
        return 2
    except BrokenPipeError:
        _discard_output()
        return 1
    except OSError as error:
        if error.errno not in _CANNOT_PRINT or error.filename:
            raise
        _discard_output()
        note(f"Error: Cannot write to standard output: {error.strerror}. Send it somewhere else.")
        return 2
    return 0


def _discard_output() -> None:
    """Or Python would try to flush it again as it ends."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _prepare_output() -> None:
    """A pipe gets UTF-8, as our files do, whatever the system's code page. A closed one fails when it is written to."""
    if sys.stdout is None:
        sys.stdout = os.fdopen(os.open(os.devnull, os.O_RDONLY), "w")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
