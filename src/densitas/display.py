"""The one way in to plots and pages. They load Matplotlib and Jinja, so `report` is imported only when one is due."""

import os
from importlib import import_module
from pathlib import Path
from typing import Any

from densitas.text_table import Records


def plot(kind: str, *arguments: Any) -> Any:
    """What `plot_<kind>` in `report/plots.py` draws."""
    return getattr(import_module("densitas.report.plots"), f"plot_{kind}")(*arguments)


def write_page(kind: str, subject: Any, path: str | os.PathLike[str], *arguments: Any) -> None:
    """The page of `report/<kind>_page.py`."""
    import_module(f"densitas.report.{kind}_page").write_report(subject, Path(path), *arguments)


def html(*parts: str | Records) -> str:
    """Paragraphs and tables, for a notebook."""
    return str(import_module("densitas.report.markup").fragment(*parts))
