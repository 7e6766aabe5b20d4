"""Simulated tables for benchmarks."""

import os
import secrets

import numpy as np
import pandas as pd

# Every run makes new tables, so that nothing can be tuned to them. Set the variable to repeat a run.
SEED = int(os.environ.get("BENCH_SEED") or secrets.randbelow(10**6))


def stream(*purpose: int) -> np.random.Generator:
    return np.random.default_rng([SEED, *purpose])


def clusters(rows: int, columns: int, components: int, seed: int = 0) -> np.ndarray:
    rng = stream(seed)
    centres = 3 * rng.normal(size=(components, columns))
    return centres[rng.integers(components, size=rows)] + rng.normal(size=(rows, columns))


def mixed(rows: int, numbers: int = 6, labels: int = 2, levels: int = 4, seed: int = 0) -> pd.DataFrame:
    """Skewed, rounded numbers and labels that all follow a few hidden groups and two hidden factors."""
    rng = stream(seed)
    loadings, centres = rng.normal(size=(2, numbers + labels)), rng.normal(size=(5, numbers + labels))
    hidden = centres[rng.integers(5, size=rows)] + rng.normal(size=(rows, 2)) @ loadings
    hidden = (hidden + 0.5 * rng.normal(size=hidden.shape)) / np.sqrt(1.25 + (loadings**2).sum(0))
    columns = {f"n{j}": (np.exp(hidden[:, j] / 2) if j % 2 else hidden[:, j]).round(j % 3 + 1) for j in range(numbers)}
    for j in range(labels):
        codes = np.clip((hidden[:, numbers + j] + 2) / 4 * levels, 0, levels - 1).astype(int)
        columns[f"c{j}"] = np.char.add("level ", rng.permutation(levels).astype(str))[codes].astype(object)
    return pd.DataFrame(columns)


def blanked(frame: pd.DataFrame, share: float, seed: int = 0) -> pd.DataFrame:
    """No row is left wholly empty, since in a file that would be a blank line."""
    gaps = stream(seed, 1).random(frame.shape) < share
    return frame.mask(gaps & ~gaps.all(1, keepdims=True))
