"""Pages and notebook output from templates. Every text is escaped on its way in."""

import math
import os
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

import densitas
from densitas.errors import DensitasError
from densitas.io.destinations import atomic_write, is_model_file, would_replace
from densitas.text_table import Records, filled_columns

_INPUTS = (".csv", ".tsv", ".txt", ".gz", ".parquet", ".pq", ".xlsx", ".xls", ".json", ".jsonl", ".densitas")


def figure(value: Any) -> str:
    """A cell of a table. A number gets at least four significant digits."""
    if value is None or isinstance(value, bool):
        return {None: "", True: "yes", False: "no"}[value]
    if isinstance(value, int):
        return f"{value:,}"
    if not isinstance(value, float):
        return str(value)
    if not value or not 1e-3 <= abs(value) < 1e15:
        return f"{value:.3g}".replace("-", "−")
    return f"{value:,.{max(2, 3 - math.floor(math.log10(abs(value))))}f}".replace("-", "−")


def _columns(records: Records) -> dict[str, bool]:
    """The headings of the columns that are not empty, and whether each holds numbers."""
    return {
        name: all(type(value) is not bool and _is_figure(value) for value in values if value not in (None, ""))
        for name, values in filled_columns(records).items()
    }


def _is_figure(value: Any) -> bool:
    return isinstance(value, int | float) or not str(value).strip("0123456789.,−-+%<>e")


@cache
def _environment() -> Environment:
    loader = PackageLoader("densitas.report")
    found = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    found.filters |= {"figure": figure, "columns": _columns}
    return found


def fragment(*parts: str | Records) -> str:
    """Paragraphs and tables, for a notebook."""
    return _environment().get_template("fragment.html").render(parts=[part for part in parts if part])


def check_destination(path: Path, data: Any = None) -> None:
    """A model does not know which file it came from, so no file that looks like data is overwritten."""
    is_given = isinstance(data, str | os.PathLike) and path.exists() and Path(data).exists() and path.samefile(data)
    if is_given or (would_replace(path) and (path.suffix.lower() in _INPUTS or is_model_file(path))):
        raise DensitasError(f"{path} holds data or a model, and would be overwritten. Choose a path ending in .html.")


def write_page(template: str, path: Path, **context: Any) -> None:
    check_destination(path)
    page = _environment().get_template(template).render(version=densitas.__version__, **context)
    with atomic_write(path) as file:
        file.write(page.encode(errors="replace"))
