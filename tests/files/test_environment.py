"""Forks, threads, quotas and the kernel cache, each in a process of its own. All data are simulated."""

import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest

import densitas
from densitas.numerics import threads

can_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
KERNEL = "from densitas.numerics.jit import jit\n"


@pytest.fixture
def run(tmp_path):
    def printed(script, **variables):
        environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"} | variables
        command = [sys.executable, "-B", "-c", textwrap.dedent(script)]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=600)
        assert done.returncode == 0, done.stderr
        return done.stdout.split()

    return printed


@can_fork
@pytest.mark.parametrize("first", ["import densitas", ""])
def test_reading_in_a_forked_worker_never_hangs(run, first):
    script = f"""
        import multiprocessing, polars as pl
        {first}
        def job():
            import densitas
            try:
                return len(densitas.read("t.csv"))
            except densitas.DensitasError as error:
                return "spawn" in str(error) and 50
        pl.DataFrame({{"a": range(50), "b": ["u", "v"] * 25}}).write_csv("t.csv"); pl.read_csv("t.csv")
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(pool.apply_async(job).get(200))
    """
    assert run(script) == ["50"]


@can_fork
def test_queries_and_fits_to_numbers_work_after_a_fork(run):
    script = """
        import multiprocessing, numpy as np, densitas
        X = np.random.default_rng(0).exponential(size=(200, 2))
        days = densitas.Independent().fit({"day": np.arange(200).astype("M8[D]")}).distribution_
        towns = {"town": ["a", "a", "b", None] * 9}
        labels = densitas.Independent().fit(towns).distribution_
        def job():
            return [
                labels.impute(towns)["town"].to_list(),
                days.probability({"day": ("1970-03-01", None)}),
                densitas.Parametric("exponential").fit(X[:, 0], censored=X[:, 0] > 2).params_,
                densitas.Independent().fit(X, sample_weight=np.arange(200) % 2).score(X),
            ]
        def draw():
            return float(np.asarray(densitas.Normal(0, 1).sample())[0, 0])
        expected = job()
        for _ in range(2):
            with multiprocessing.get_context("fork").Pool(1) as pool:
                print(pool.apply_async(job).get(200) == expected, pool.apply_async(draw).get(200))
    """
    same, first, again, second = run(script)
    assert (same, again) == ("True", "True")
    assert first != second


def test_work_goes_on_after_the_main_thread_has_ended(run):
    script = """
        import threading, densitas
        law = densitas.Normal(0, 1); law.sample(200_000)
        threading.Thread(target=lambda: (threading.main_thread().join(), print(len(law.sample(200_000))))).start()
    """
    assert run(script) == ["200000"]


@pytest.mark.parametrize("variable", ["OMP_NUM_THREADS", "LOKY_MAX_CPU_COUNT"])
def test_the_limits_that_joblib_sets_are_obeyed(run, variable):
    assert run("from densitas.numerics.threads import thread_count; print(thread_count())", **{variable: "1"}) == ["1"]


@pytest.mark.parametrize(
    "files, cores",
    [
        ({"cpu.max": "150000 100000"}, 2),
        ({"cpu.max": "max 100000"}, 64),
        ({"cpu/cpu.cfs_quota_us": "300000", "cpu/cpu.cfs_period_us": "100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_a_containers_quota_is_obeyed(tmp_path, monkeypatch, files, cores):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(threads, "_CGROUPS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.delenv("LOKY_MAX_CPU_COUNT", raising=False)
    assert threads._usable_cores() == cores


def test_seeding_follows_scikit_learn():
    X = np.random.default_rng(0).normal(size=(50, 2))
    seeded, draws = densitas.Mixture(1, random_state=0).fit(X), []
    np.testing.assert_array_equal(seeded.sample(3), seeded.sample(3))
    for _ in range(2):
        np.random.seed(1)  # noqa: NPY002
        draws += [densitas.Normal(0, 1).sample(3), densitas.Normal(0, 1).sample(3)]
    assert np.array_equal(draws[0], draws[2])
    assert not np.array_equal(draws[0], draws[1])


@pytest.mark.parametrize("root", ["cache", "caller.py/unwritable"])
def test_a_changed_helper_or_constant_is_never_stale(run, tmp_path, root):
    (tmp_path / "caller.py").write_text(
        KERNEL + "from helper import rate\nfrom sizes import LEAF\n@jit\ndef f():\n    return rate() + LEAF\n"
    )
    for rate, leaf in ((1, 10), (2, 10), (2, 30)):
        (tmp_path / "helper.py").write_text(KERNEL + f"@jit\ndef rate():\n    return {rate}\n")
        (tmp_path / "sizes.py").write_text(f"LEAF = {leaf}\n")
        assert run("import caller; print(caller.f())", NUMBA_CACHE_DIR=root) == [str(rate + leaf)]


def test_a_damaged_cache_is_mended_and_a_full_one_is_done_without(run, tmp_path):
    (tmp_path / "own.py").write_text(KERNEL + "@jit\ndef f():\n    return 7\n")
    script = "import own; print(own.f(), len(own.f.stats.cache_hits))"
    assert run(script, NUMBA_CACHE_DIR="cache") == ["7", "0"]
    for pattern, kept, padding in (("*.nbc", 0, 0), ("*.nbi", 0.5, 0), ("*.nbc", 0.5, 99_999)):
        for path in tmp_path.rglob(pattern):
            path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)] + bytes(padding))
        assert run(script, NUMBA_CACHE_DIR="cache") == ["7", "0"]
    assert run(script, NUMBA_CACHE_DIR="cache") == ["7", "1"]
    pytest.importorskip("resource")
    quota = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2048, 2048)); "
    assert run(quota + script, NUMBA_CACHE_DIR="full") == ["7", "0"]


def test_kernels_give_the_same_as_plain_python(run):
    script = """
        import numpy as np, densitas
        X = np.random.default_rng(0).gamma(3, size=(30, 2)).round(1)
        X[0, 0] = np.nan
        for estimator in densitas.Independent(), densitas.Mixture(1), densitas.KernelDensity():
            print(estimator.fit(X).score(X))
    """
    plain, compiled = (np.array(run(script, NUMBA_DISABLE_JIT=flag), float) for flag in "10")
    np.testing.assert_allclose(plain, compiled, rtol=1e-5)
