"""How time and memory grow: `python -m benchmarks.scale default`, or `python -m benchmarks.scale files`."""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import polars as pl

import densitas
from benchmarks.tables import blanked, clusters, mixed

USUAL = {"rows": 2000, "numbers": 6, "labels": 2, "levels": 20}
SIZES = {
    "usual": USUAL,
    "rows x 10": USUAL | {"rows": 20_000},
    "columns x 10": USUAL | {"numbers": 60, "labels": 20},
    "levels x 10": USUAL | {"levels": 200},
}


def cost(job: Callable[[], object]) -> str:
    """The seconds of a second run, and the peak of what Python, NumPy and the kernels allocated in the first."""
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    start = time.perf_counter()
    job()
    return f"{time.perf_counter() - start:.2g} s, {peak / 1e6:.0f} MB"


def default() -> None:
    """The default fit, and its queries on the same rows."""
    warnings.simplefilter("ignore")
    print("| table | fit | logpdf | predict | impute | explain | anomaly_score |\n|" + "---|" * 7)
    for name, size in [(None, USUAL), *SIZES.items()]:  # the first loads the kernels
        rows = mixed(**size)
        model, holes = densitas.fit(rows, random_state=0), blanked(rows, 0.1)
        jobs = [
            partial(densitas.fit, rows, random_state=0),
            partial(model.logpdf, rows),
            partial(model.predict, rows, "n0"),
        ]
        jobs += [partial(model.impute, holes), partial(model.explain, rows), partial(model.anomaly_score, rows)]
        costs = " | ".join(map(cost, jobs))
        if name:
            print(f"| {name} | {costs} |", flush=True)


def command(*arguments: object) -> str:
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "densitas", *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) in (0, 1)  # a check may fail
    return f"{time.perf_counter() - start:.0f} s | {usage.ru_maxrss / 1e6:.2f} GB"


def write(path: str, millions: str) -> None:
    rows = clusters(1_000_000, 8, 6)
    parts = [
        pl.LazyFrame(rows).select(pl.all() + pl.int_range(pl.len()).hash(part) / 2**64) for part in range(int(millions))
    ]
    incomplete = pl.when(pl.col("column_1").hash() % 100 > 0).then("column_0")
    pl.concat(parts, parallel=False).with_columns(incomplete).sink_parquet(path)


def files() -> None:
    """The commands on one Parquet file of 8 columns, one of which lacks 1%. Memory is the peak resident size."""
    print("| command | rows | time | peak memory |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        data, model = Path(folder, "data.parquet"), Path(folder, "model.densitas")
        # In a process of its own, since a child's peak memory starts from its parent's.
        subprocess.run([sys.executable, "-m", "benchmarks.scale", "write", data, "30"], check=True)
        output = Path(folder, "output.parquet")
        for name, *arguments in (
            ("fit", data, "-o", model),
            ("impute", model, data, "-o", output),
            ("check", data, "--model", model),
        ):
            print(f"| `{name}` | 30 million |", command(name, *arguments), "|", flush=True)


{"default": default, "files": files, "write": write}[sys.argv[1]](*sys.argv[2:])
