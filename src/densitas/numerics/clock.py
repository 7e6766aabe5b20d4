"""A soft deadline that long loops look at. Without one, no result depends on the clock."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_deadline = ContextVar("densitas_deadline", default=math.inf)


def time_left() -> float:
    return _deadline.get() - time.monotonic()


def out_of_time() -> bool:
    return time_left() < 0


@contextmanager
def time_allowed(seconds: float) -> Iterator[None]:
    token = _deadline.set(min(_deadline.get(), time.monotonic() + seconds))
    try:
        yield
    finally:
        _deadline.reset(token)
