"""A progress bar on standard error."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

lazy from rich.console import Console
lazy from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

_PATIENCE = 0.5  # seconds, before which no bar appears
_screen = threading.Lock()  # one bar at a time, which is the outermost


@contextmanager
def progress_bar(label: str, total: int, shown: bool = True) -> Iterator[Callable[[], None]]:
    """Yields the function that marks one step done. The bar is drawn only on a terminal or in a notebook."""
    has_screen = sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules)
    if not (shown and total > 1 and has_screen and _screen.acquire(blocking=False)):
        yield lambda: None
        return
    columns = TextColumn(label), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    task, timer = bar.add_task(label, total=total), threading.Timer(_PATIENCE, bar.start)
    timer.start()
    try:
        yield lambda: bar.advance(task)
    finally:
        timer.cancel()
        timer.join()
        if bar.live.is_started:
            bar.stop()
        _screen.release()


def tracked[Item](items: Iterable[Item], label: str, total: int) -> Iterator[Item]:
    with progress_bar(label, total) as tick:
        for item in items:
            yield item
            tick()
