"""A progress bar on standard error."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")


@contextmanager
def progress_bar(label: str, total: int, shown: bool) -> Iterator[Callable[[], None]]:
    """Yields the function that marks one step done. The bar is drawn only on a terminal or in a notebook."""
    if not shown or total < 2 or not (sys.stderr.isatty() or "ipykernel" in sys.modules):
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    columns = TextColumn(label), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=total)
        yield lambda: bar.advance(task)


def tracked(items: Iterable[Item], label: str, total: int) -> Iterator[Item]:
    with progress_bar(label, total, shown=True) as tick:
        for item in items:
            yield item
            tick()
