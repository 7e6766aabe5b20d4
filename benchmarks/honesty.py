"""Whether evaluations, intervals and blame hold up on real tables: `python -m benchmarks.honesty TABLE ...`."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import densitas

SMALL_SAMPLES, SMALL_ROWS = 20, 200


def optimism(table: pd.DataFrame) -> str:
    """`evaluation.mean` less the score on fresh rows, over small samples."""
    gaps = []
    for seed in range(SMALL_SAMPLES):
        rows = table.sample(SMALL_ROWS + 2000, random_state=seed)
        model = densitas.fit(rows[:SMALL_ROWS], random_state=seed)
        gaps.append(model.evaluation.mean - model.logpdf(rows[SMALL_ROWS:]).mean())
    return f"{np.mean(gaps):+.2f} ± {np.std(gaps, ddof=1) / np.sqrt(len(gaps)):.2f}"


def coverage(model: densitas.Model, test: pd.DataFrame, numbers: list[str]) -> str:
    holes = test.mask(np.random.default_rng(0).random(test.shape) < 0.15)
    low, high = (end[numbers] for end in model.impute_interval(holes, 0.9))
    for name in numbers:
        assert model.schema[name].lower <= low[name].min() <= high[name].max() <= model.schema[name].upper
    inside = (low <= test[numbers]) & (test[numbers] <= high)
    return f"{inside.to_numpy()[holes[numbers].isna().to_numpy()].mean():.1%}"


def blame(model: densitas.Model, test: pd.DataFrame, numbers: list[str]) -> str:
    """One number in each row is moved by six sds, up or down."""
    rng, wrong = np.random.default_rng(0), test.astype(dict.fromkeys(numbers, float))
    chosen = rng.choice(numbers, len(test))
    for name in numbers:
        wrong[name] += (chosen == name) * rng.choice([-6, 6], len(test)) * test[name].std()
    return f"{(model.explain(wrong).idxmax(axis=1) == chosen).mean():.1%}"


print("| table | optimism at 200 rows | optimism at up to 10,000 | 90% intervals cover | right cell blamed |")
print("|---|---|---|---|---|")
for path in map(Path, sys.argv[1:]):
    table = (
        (pd.read_parquet if path.suffix == ".parquet" else pd.read_csv)(path).dropna().sample(frac=1, random_state=0)
    )
    test, train = table[:1500], table[1500:11_500]
    model = densitas.fit(train, random_state=0)
    numbers = [column.name for column in model.schema.numbers.values() if column.kind != "date"]
    large = f"{model.evaluation.mean - model.logpdf(test).mean():+.2f}"
    cells = path.stem, optimism(table), large, coverage(model, test, numbers), blame(model, test, numbers)
    print("|", " | ".join(cells), "|", flush=True)
