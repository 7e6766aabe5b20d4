"""Timing one job beside a peer, in the same run."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

_SECONDS_A_SIDE = 1.5
_MOST_REPEATS = 7
_SETTLING = 0.3  # seconds, for the threads of whatever ran before, which spin for a while, to go idle


@dataclass(frozen=True)
class Job:
    """`agree` takes both sides' results and says whether they computed the same thing, or ours did better."""

    name: str
    ours: Callable[[], Any]
    peer_name: str
    peer: Callable[[], Any]
    agree: Callable[[Any, Any], bool]
    target: float = 2.0


@dataclass(frozen=True)
class Timing:
    job: Job
    ours: float
    peer: float
    agreed: bool

    @property
    def ratio(self) -> float:
        return self.peer / self.ours


def measure(job: Job) -> Timing:
    ours, our_result = fastest(job.ours)
    peer, peer_result = fastest(job.peer)
    return Timing(job, ours, peer, bool(job.agree(our_result, peer_result)))


def fastest(run: Callable[[], Any]) -> tuple[float, Any]:
    """The least time of as many runs as fit in a few seconds, and the result. A first run only warms up."""
    run()
    time.sleep(_SETTLING)
    times: list[float] = []
    while len(times) < _MOST_REPEATS and sum(times) < _SECONDS_A_SIDE:
        start = time.perf_counter()
        result = run()
        times.append(time.perf_counter() - start)
    return min(times), result
