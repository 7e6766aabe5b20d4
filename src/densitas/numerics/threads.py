"""One thread pool for kernels that release the GIL.

Numba's own `parallel=True` is unsafe after a fork and under other thread pools. Callers cut their work into
chunks of a fixed size and combine the results in order, so that no result depends on the number of threads.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from numbers import Integral
from typing import Any, TypeVar

from densitas.errors import DensitasError

Item = TypeVar("Item")
Result = TypeVar("Result")

_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_allowed = ContextVar("densitas_threads", default=_CORES)


def thread_count() -> int:
    return _allowed.get()


@contextmanager
def thread_limit(n_jobs: int | None) -> Iterator[None]:
    """Use at most `n_jobs` threads in this block. None keeps the limit; -1 is every core, -2 all but one."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise DensitasError(f"n_jobs must be a number of threads, or -1 or None for every core, not {n_jobs!r}.")
    wanted = _CORES if n_jobs is None else n_jobs if n_jobs > 0 else max(1, _CORES + 1 + n_jobs)
    token = _allowed.set(min(wanted, _allowed.get()))
    try:
        yield
    finally:
        _allowed.reset(token)


def chunks(length: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def parallel_map(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`function` of each item, in order. Calls made from inside `function` stay on their own thread."""
    threads = min(thread_count(), len(items))
    if threads <= 1:
        return [function(item) for item in items]
    results: dict[int, Result] = {}
    waiting = list(reversed(range(len(items))))

    def work() -> None:
        try:
            with thread_limit(1):
                while (index := _next_of(waiting)) is not None:
                    results[index] = function(items[index])
        finally:
            waiting.clear()  # an error or an interrupt stops the other threads too

    helpers = [_pool().submit(copy_context().run, work) for _ in range(threads - 1)]
    work()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return [results[index] for index in range(len(items))]


def _next_of(waiting: list[int]) -> int | None:
    try:
        return waiting.pop()
    except IndexError:
        return None


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_CORES, thread_name_prefix="densitas")


class _SerialBlas:
    """Holds BLAS to one thread while any of our threads is inside, since its limit is process-wide."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._inside = 0
        self._restore = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._restore.enter_context(_blas("scipy.linalg" in sys.modules).limit(limits=1))
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._restore.close()


@cache
def _blas(_has_scipys: bool) -> Any:
    """The libraries loaded so far. NumPy and SciPy each bring their own."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


serial_blas = _SerialBlas()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child has none of its parent's threads
