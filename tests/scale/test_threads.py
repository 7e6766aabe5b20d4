"""How work is shared among threads. A barrier that is never passed fails a test; no time is asserted."""

import gc
import threading
import time
from functools import cached_property

import numba
import pytest

from densitas.numerics.threads import both, parallel_map, thread_limit


def test_instances_work_out_a_cached_property_side_by_side(threads_used):
    barrier = threading.Barrier(2, timeout=20)

    class Slow:
        @cached_property
        def place(self):
            return barrier.wait()

    things = [Slow(), Slow()]
    with thread_limit(2):
        assert sorted(parallel_map(lambda thing: thing.place, things)) == [0, 1]
    assert sorted(thing.place for thing in things) == [0, 1]


def test_a_core_that_falls_idle_joins_a_job_that_has_already_begun(threads_used):
    has_begun, barrier = threading.Event(), threading.Barrier(2, timeout=20)

    def meet(_):
        has_begun.set()
        return barrier.wait()

    with thread_limit(2):
        places, waited = both(lambda: parallel_map(meet, range(2)), lambda: has_begun.wait(20))
    assert waited and sorted(places) == [0, 1]


@pytest.mark.parametrize("limit", [1, 2, 3])
def test_nested_jobs_keep_their_order_and_the_limit(threads_used, limit):
    busy, most = set(), []

    def leaf(path):
        busy.add(path)
        time.sleep(0.0005)
        most.append(len(busy))
        busy.remove(path)
        return path

    def branch(path):
        return leaf(path) if len(path) == 4 else parallel_map(branch, [path + digit for digit in "012"])

    with thread_limit(limit):
        found = branch("")
    assert found == [[[[a + b + c + d for d in "012"] for c in "012"] for b in "012"] for a in "012"]
    assert max(most) <= limit


def test_an_error_in_any_thread_reaches_the_caller(threads_used):
    with thread_limit(3), pytest.raises(ZeroDivisionError):
        parallel_map(lambda a: parallel_map(lambda b: 1 / (10 * a + b - 23), range(10)), range(4))


@pytest.mark.parametrize("is_enabled", [True, False])
def test_compiling_leaves_the_garbage_collector_as_it_was(is_enabled):
    def doubled(x):
        return 2 * x

    doubled.__module__ = "densitas.numerics.jit"
    (gc.enable if is_enabled else gc.disable)()
    try:
        assert numba.njit(doubled)(3) == 6
        assert gc.isenabled() == is_enabled
    finally:
        gc.enable()
