"""How time and memory grow: `python -m benchmarks.scale estimators`, or `python -m benchmarks.scale files`."""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import polars as pl
from sklearn.base import clone

import densitas
from benchmarks.tables import clusters, mixed

USUAL = {"rows": 2000, "numbers": 6, "labels": 2, "levels": 20}
SIZES = {
    "usual": USUAL,
    "rows x 10": USUAL | {"rows": 20_000},
    "columns x 10": USUAL | {"numbers": 60, "labels": 20},
    "levels x 10": USUAL | {"levels": 200},
}


def estimators() -> None:
    """Fitting, and scoring as many rows. Memory is the peak of NumPy's and Python's allocations."""
    models = {
        "Independent": densitas.Independent(),
        "Mixture(8)": densitas.Mixture(8, n_init=1, max_iter=30, tol=0, random_state=0),
        "MixtureAverage": densitas.MixtureAverage(warp=True, random_state=0),
        "LatentTree(16)": densitas.LatentTree(16, random_state=0),
        "KernelDensity": densitas.KernelDensity(),
        "Histogram": densitas.Histogram(),
        "NeighborDensity": densitas.NeighborDensity(),
        "Parametric": densitas.Parametric("multivariate_normal"),
        "AutoDensity": densitas.AutoDensity(random_state=0),
    }
    print("| estimator |", " | ".join(SIZES), "|\n|" + "---|" * (len(SIZES) + 1))
    for name, model in models.items():
        cells = []
        for size in SIZES.values():
            frame = mixed(**size)
            frame = frame.select_dtypes("number") if name in ("NeighborDensity", "Parametric") else frame
            tracemalloc.start()
            clone(model).fit(frame).score(frame)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            start = time.perf_counter()
            clone(model).fit(frame).score(frame)
            cells.append(f"{time.perf_counter() - start:.2g} s, {peak / 1e6:.0f} MB")
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


def command(*arguments: object) -> str:
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "densitas", *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return f"{time.perf_counter() - start:.0f} s | {usage.ru_maxrss / 1e6:.2f} GB"


def write(path: str, millions: str) -> None:
    rows = clusters(1_000_000, 8, 6)
    parts = [
        pl.LazyFrame(rows).select(pl.all() + pl.int_range(pl.len()).hash(part) / 2**64) for part in range(int(millions))
    ]
    pl.concat(parts, parallel=False).sink_parquet(path)


def files() -> None:
    """The commands on one Parquet file of 8 columns. Memory is the process's peak resident size."""
    print("| command | rows | time | peak memory |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        data, model = Path(folder, "data.parquet"), Path(folder, "model.densitas")
        for millions in (3, 30):
            # In a process of its own, since a child's peak memory starts from its parent's.
            subprocess.run([sys.executable, "-m", "benchmarks.scale", "write", data, str(millions)], check=True)
            print(f"| `fit` | {millions} million |", command("fit", data, "-o", model), "|", flush=True)
            scored = command("score", model, data, "-o", Path(folder, "scored.parquet"))
            print(f"| `score` | {millions} million |", scored, "|", flush=True)


{"estimators": estimators, "files": files, "write": write}[sys.argv[1]](*sys.argv[2:])
