"""Where fits run: on our threads, on joblib's workers, or here. No result depends on the choice."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pickle import PicklingError
from typing import Any

from joblib import parallel_config
from joblib.parallel import LokyBackend, get_active_backend
from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import ThreadpoolController

from densitas.numerics.threads import parallel_map, serial_blas, thread_count, thread_limit


def run_jobs[Item, Result](
    job_of: Callable[[Item], Callable[[], Result]],
    items: Sequence[Item],
    on_done: Callable[[], None],
    holds_gil: bool = False,
    n_jobs: int | None = None,
) -> list[Result]:
    """The result of each item's job, in order. Jobs are built as they are needed, since each holds its rows.

    A backend set by `joblib.parallel_config` is obeyed. Otherwise jobs that release the GIL run on threads, and
    the others in processes if `n_jobs` asks for several, as in scikit-learn.
    """

    def here(item: Item) -> Result:
        result = job_of(item)()
        on_done()
        return result

    def on_workers(waiting: Sequence[Item], count: int) -> list[Result]:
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
        if n_jobs is not None and thread_count() > 1 and len(items) > 1:
            with suppress(PicklingError):  # a model that cannot be sent stays here
                return on_workers(items, thread_count())
        return list(map(here, items))


def _joblib_setting() -> tuple[bool, int | None]:
    """Whether this is one of joblib's workers, and how many jobs the user has told joblib to run, if any."""
    backend, jobs = get_active_backend()
    return bool(backend.nesting_level), jobs or (None if isinstance(backend, LokyBackend) else -1)


def _announced[Result](results: Iterator[Result], on_done: Callable[[], None]) -> Iterator[Result]:
    for result in results:
        on_done()
        yield result


def _on_one_core[Result](job: Callable[[], Result]) -> Result:
    with thread_limit(1), serial_blas, _openmp().limit(limits=1), parallel_config(backend="sequential"):
        return job()


@cache
def _openmp() -> Any:
    return ThreadpoolController().select(user_api="openmp")
