"""One thread pool for kernels that release the GIL.

Numba's own `parallel=True` is unsafe after a fork and under other thread pools. Callers cut their work into
chunks of a fixed size and combine the results in order, so that no result depends on the number of threads.
"""

import math
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import cache
from numbers import Integral
from pathlib import Path
from typing import Any
lazy from concurrent.futures import Future, ThreadPoolExecutor

lazy from threadpoolctl import ThreadpoolController

from densitas.errors import DensitasError

_CGROUPS = Path("/sys/fs/cgroup")


def _usable_cores() -> int:
    """What joblib's `cpu_count` gives, without the tenth of a second that its import would add to each command."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # a container's quota
        with suppress(OSError, ValueError):  # there is none, or it is "max"
            quota, period = (int(word) for name in files for word in (_CGROUPS / name).read_text().split())
            cores = min(cores, math.ceil(quota / period)) if quota > 0 else cores
    return _lowered(cores, "LOKY_MAX_CPU_COUNT")


def _lowered(count: int, variable: str) -> int:
    setting = os.environ.get(variable, "").partition(",")[0].strip()
    return min(count, int(setting) or count) if setting.isdecimal() else count


_CORES = _usable_cores()
_USUAL = _lowered(_CORES, "OMP_NUM_THREADS")  # which joblib sets in its workers
_allowed: ContextVar[int | None] = ContextVar("densitas_threads", default=None)
_team: ContextVar[_Team | None] = ContextVar("densitas_team", default=None)


def thread_count() -> int:
    return _allowed.get() or _USUAL


@contextmanager
def thread_limit(n_jobs: int | None) -> Iterator[None]:
    """Use at most `n_jobs` threads in this block. None keeps the limit; -1 is every core, -2 all but one."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise DensitasError(f"n_jobs must be a number of threads, or -1 or None for every core, not {n_jobs!r}.")
    limit = _allowed.get()
    if n_jobs is not None:
        limit = min(n_jobs if n_jobs > 0 else max(1, _CORES + 1 + n_jobs), limit or _CORES)
    token = _allowed.set(limit)
    try:
        yield
    finally:
        _allowed.reset(token)


def chunks(length: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


class _Team:
    """The threads of one call from outside. A core that falls idle goes to whichever job still has items waiting."""

    def __init__(self, idle: int) -> None:
        self.lock, self.idle, self.jobs = threading.Lock(), idle, list[_Job]()

    def recruit(self) -> None:
        """With the lock held."""
        for job in self.jobs:
            while self.idle and len(job.waiting) > job.unstarted and job.running < job.most_helpers:
                try:
                    job.helpers.append(_pool().submit(job.context.copy().run, job.help))
                except RuntimeError:  # once the main thread has ended, the pool takes no work
                    return
                self.idle, job.running = self.idle - 1, job.running + 1


class _Job:
    """Items that their owner works through, with any helpers."""

    def __init__(self, team: _Team, do: Callable[[int], None], count: int, most_helpers: int) -> None:
        self.team, self.do, self.most_helpers, self.context = team, do, most_helpers, copy_context()
        self.waiting, self.helpers = list(reversed(range(count))), list["Future[None]"]()
        self.running, self.is_awaited = 0, False

    @property
    def unstarted(self) -> int:
        return sum(not (helper.running() or helper.done()) for helper in self.helpers)

    def run(self) -> None:
        team, first = self.team, self.waiting.pop()
        try:
            with team.lock:
                team.jobs.append(self)
                team.recruit()
            self._work(first)
        finally:
            with team.lock:
                team.jobs.remove(self)
                started = [helper for helper in self.helpers if not helper.cancel()]
                self.running -= len(self.helpers) - len(started)
                self.is_awaited = self.running > 0  # while the owner waits, another thread may use its core
                team.idle += len(self.helpers) - len(started) + self.is_awaited
                team.recruit()
        for helper in started:
            helper.exception()
        for helper in started:
            helper.result()

    def help(self) -> None:
        try:
            self._work(_next_of(self.waiting))
        finally:
            with self.team.lock:
                self.running -= 1
                if self.running or not self.is_awaited:  # else its core goes back to the owner
                    self.team.idle += 1
                    self.team.recruit()

    def _work(self, index: int | None) -> None:
        token = _team.set(self.team)
        try:
            while index is not None:
                self.do(index)
                index = _next_of(self.waiting)
        finally:
            _team.reset(token)
            self.waiting.clear()  # an error or an interrupt stops the other threads too


def parallel_map[Item, Result](function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`function` of each item, in order. Calls made from inside `function` share whichever threads are idle."""
    most_helpers = min(thread_count(), len(items)) - 1
    if most_helpers <= 0:
        return [function(item) for item in items]
    results: dict[int, Result] = {}

    def do(index: int) -> None:
        results[index] = function(items[index])

    _Job(_team.get() or _Team(thread_count() - 1), do, len(items), most_helpers).run()
    return [results[index] for index in range(len(items))]


def both[Item, Result](first: Callable[[], Item], second: Callable[[], Result]) -> tuple[Item, Result]:
    """The results of two jobs that may run side by side."""
    jobs: list[Callable[[], Any]] = [first, second]
    one, other = parallel_map(lambda job: job(), jobs)
    return one, other


def _next_of(waiting: list[int]) -> int | None:
    try:
        return waiting.pop()
    except IndexError:
        return None


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(4 * _CORES, thread_name_prefix="densitas")  # most of them only wait for others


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
    return ThreadpoolController().select(user_api="blas")


serial_blas = _SerialBlas()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child has none of its parent's threads
