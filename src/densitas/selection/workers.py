"""Where fits run: on our threads, on joblib's workers, or here. No result depends on the choice."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pickle import PicklingError
from typing import Any, TypeVar

from densitas.numerics.threads import parallel_map, serial_blas, thread_count, thread_limit

Item = TypeVar("Item")
Result = TypeVar("Result")

_WORTH_PROCESSES = 4.0  # seconds of work left, which repay starting processes that must import scikit-learn
_ALREADY_PARALLEL = 1.4  # cores kept busy


def run_jobs(
    job_of: Callable[[Item], Callable[[], Result]],
    items: Sequence[Item],
    on_done: Callable[[], None],
    holds_gil: bool = False,
    n_jobs: int | None = None,
) -> list[Result]:
    """The result of each item's job, in order. Jobs are built as they are needed, since each holds its rows.

    A backend set by `joblib.parallel_config` is obeyed. Otherwise jobs that release the GIL run on threads, and
    the others in processes: at once if `n_jobs` asks for several, or else when the work proves long enough.
    """

    def here(item: Item) -> Result:
        result = job_of(item)()
        on_done()
        return result

    def on_workers(waiting: Sequence[Item], count: int) -> list[Result]:
        from joblib.parallel import get_active_backend
        from sklearn.utils.parallel import Parallel, delayed

        streams = getattr(get_active_backend()[0], "supports_return_generator", False)
        pool = Parallel(count, return_as="generator" if streams else "list")
        return list(_announced(pool(delayed(_on_one_core)(job_of(item)) for item in waiting), on_done))

    is_worker, configured = _joblib_setting()
    with thread_limit(1 if is_worker else n_jobs):
        if len(items) > 1 and not is_worker and configured:
            return on_workers(items, n_jobs or configured)
        if not holds_gil:
            with serial_blas:
                return parallel_map(here, items)
        results: list[Result] = []
        cores, start, busy = thread_count(), time.perf_counter(), time.process_time()
        for done, item in enumerate(items):
            spent, left = time.perf_counter() - start, len(items) - done
            is_long = done and spent > _WORTH_PROCESSES * max(0.1, done / left)
            has_idle_cores = time.process_time() - busy < _ALREADY_PARALLEL * spent
            if cores > 1 and left > 1 and (n_jobs is not None or (is_long and has_idle_cores)):
                with suppress(PicklingError):  # a model that cannot be sent stays here
                    return results + on_workers(items[done:], cores)
                cores = 1
            results.append(here(item))
        return results


def _joblib_setting() -> tuple[bool, int | None]:
    """Whether this is one of joblib's workers, and how many jobs the user has told joblib to run, if any."""
    if "joblib" not in sys.modules:  # then nobody has set it up, and a command need not wait for its import
        return False, None
    from joblib.parallel import LokyBackend, get_active_backend

    backend, jobs = get_active_backend()
    return bool(backend.nesting_level), jobs or (None if isinstance(backend, LokyBackend) else -1)


def _announced(results: Iterator[Result], on_done: Callable[[], None]) -> Iterator[Result]:
    for result in results:
        on_done()
        yield result


def _on_one_core(job: Callable[[], Result]) -> Result:
    from joblib import parallel_config

    with thread_limit(1), serial_blas, _openmp().limit(limits=1), parallel_config(backend="sequential"):
        return job()


@cache
def _openmp() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="openmp")
