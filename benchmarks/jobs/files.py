"""Reading clean CSV files beside `polars.read_csv`, on simulated tables."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

import densitas
from benchmarks.harness import Job


def table(rows: int, mixed: bool) -> pl.DataFrame:
    rng = np.random.default_rng(0)
    columns = {f"x{j}": rng.normal(50, 10, rows).round(6) for j in range(6)}
    columns |= {f"n{j}": rng.poisson(30, rows) for j in range(2)}
    if mixed:
        columns |= {"town": rng.choice(["Oslo", "Lima", "Cairo"], rows), "smokes": rng.choice(["yes", "no"], rows)}
        columns["incomplete"] = np.where(rng.random(rows) < 0.1, np.nan, rng.random(rows).round(3))
    return pl.DataFrame(columns).fill_nan(None)


def reading(folder: Path, rows: int, mixed: bool, target: float) -> Job:
    path = folder / f"{rows}-{mixed}.csv"
    table(rows, mixed).write_csv(path)
    return Job(
        f"Read a CSV of {path.stat().st_size / 1e6:.0f} MB: {'numbers and labels' if mixed else 'numbers'}",
        lambda: densitas.read(path),
        "polars.read_csv",
        lambda: pl.read_csv(path),
        lambda ours, peer: ours.frame.schema == peer.schema and ours.frame.equals(peer),
        target,
    )


def jobs() -> Iterator[Job]:
    with tempfile.TemporaryDirectory() as folder:
        yield reading(Path(folder), 1_000_000, mixed=True, target=2)
