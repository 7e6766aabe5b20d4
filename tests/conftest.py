import pytest

from densitas.numerics import threads


@pytest.fixture
def threads_used(monkeypatch):
    """The jobs that were handed to the pool, which has three cores here on any machine."""
    jobs, pool = [], threads._pool()

    class Watched:
        def submit(self, *job):
            jobs.append(job)
            return pool.submit(*job)

    monkeypatch.setattr(threads, "_CORES", 3)
    monkeypatch.setattr(threads, "_pool", Watched)
    return jobs
