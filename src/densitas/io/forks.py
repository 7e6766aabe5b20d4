"""Polars' threads do not survive a fork, and work that needs them then waits for ever. This makes that an error."""

import os
import sys
import threading
from functools import cache

import polars as pl

import densitas
from densitas.errors import DensitasError

_PATIENCE = 5.0  # seconds, for a query that takes a millisecond


def require_polars_threads(task: str) -> None:
    if _may_be_forked() and not _answers(os.getpid()):
        raise DensitasError(
            f"Cannot {task} in a forked process, where Polars would hang. "
            "Start workers with joblib, or with multiprocessing.get_context('spawn')."
        )


def _may_be_forked() -> bool:
    """A worker may be the first to import densitas, after its parent has used Polars."""
    workers = sys.modules.get("multiprocessing")
    is_worker = workers and workers.parent_process() and workers.get_start_method(allow_none=True) in ("fork", None)
    return os.getpid() != densitas._IMPORTED_IN or bool(is_worker)


@cache
def _answers(_process: int) -> bool:
    probe = threading.Thread(target=pl.LazyFrame({"x": ["b", "a"]}).sort("x").unique().collect, daemon=True)
    probe.start()
    probe.join(_PATIENCE)
    return not probe.is_alive()
