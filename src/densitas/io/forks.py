"""Polars' threads do not survive a fork, and work that needs them then waits for ever. This makes that an error."""

import os
import threading
from functools import cache

import polars as pl

from densitas.errors import DensitasError

_PATIENCE = 5.0  # seconds, for a query that takes a millisecond
_IMPORTED_IN = os.getpid()


def require_polars_threads(task: str) -> None:
    if os.getpid() != _IMPORTED_IN and not _answers(os.getpid()):
        raise DensitasError(
            f"Cannot {task} in a forked process, where Polars would hang. "
            "Start workers with joblib, or with multiprocessing.get_context('spawn')."
        )


@cache
def _answers(_process: int) -> bool:
    probe = threading.Thread(target=pl.LazyFrame({"x": ["b", "a"]}).sort("x").unique().collect, daemon=True)
    probe.start()
    probe.join(_PATIENCE)
    return not probe.is_alive()
