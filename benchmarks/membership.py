"""How well training rows can be told from unseen ones: `python -m benchmarks.membership TABLE ...`."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors

import densitas

MOST_ROWS, SAMPLES_A_ROW = 3000, 10


def nearness(rows: pd.DataFrame, sample: pd.DataFrame) -> np.ndarray:
    """Minus each row's distance to the nearest sample, over standardised numbers and one-hot labels."""
    both = pd.concat([rows, sample], ignore_index=True)
    numbers = both.select_dtypes("number")
    both[numbers.columns] = (numbers - numbers.mean()) / numbers.std().clip(lower=1e-12)
    points = pd.get_dummies(both).to_numpy(float)
    return -NearestNeighbors(n_neighbors=1).fit(points[len(rows) :]).kneighbors(points[: len(rows)])[0][:, 0]


print("| table | training rows | by distance to samples | by `logpdf` | chance, within two standard errors |")
print("|---|---|---|---|---|")
for path in map(Path, sys.argv[1:]):
    table = (pd.read_parquet if path.suffix == ".parquet" else pd.read_csv)(path).dropna().drop_duplicates()
    half = min(len(table) // 2, MOST_ROWS)
    rows, is_member = table.sample(2 * half, random_state=0), np.arange(2 * half) < half
    model = densitas.fit(rows[is_member], random_state=0)
    sample = model.sample(SAMPLES_A_ROW * half, random_state=0)
    attacks = nearness(rows[model.columns], sample[model.columns]), model.logpdf(rows)
    areas = " | ".join(f"{roc_auc_score(is_member, scores):.3f}" for scores in attacks)
    print(f"| {path.stem} | {half:,} | {areas} | 0.5 ± {2 / np.sqrt(6 * half):.3f} |", flush=True)
