"""False alarms and power of the test for drift: `python -m benchmarks.drift FOLDER TABLE ...`.

A table stands for its source. Training rows and batches are drawn from it independently.
"""

import sys
from collections import defaultdict

import numpy as np
import pandas as pd
from scipy import stats

import densitas
from benchmarks.real import coded, numbers_of, print_table, tables
from densitas.checks.drift import drifts

TRAINING_ROWS, MODELS = 1500, 4
BATCHES = {100: 50, 1000: 50, 10_000: 15, 100_000: 3}  # for each model
CHANGED_ROWS, CHANGED_BATCHES = 500, 25


def has_drifted(model: densitas.Model, batch: pd.DataFrame) -> bool:
    """`model.check(batch).drifted`, without the search for wrong values."""
    counts = model.baseline.count(model.schema, model.schema.encode(batch))
    return any(own.drifted for own in drifts(model.schema, model.baseline, counts))


def by_column(train: pd.DataFrame, batch: pd.DataFrame) -> bool:
    """Kolmogorov-Smirnov or chi-square on each column's known values, at 5% with Bonferroni's correction."""

    def p_value(name: str) -> float:
        if name in numbers_of(train):
            return stats.ks_2samp(train[name].dropna(), batch[name].dropna(), method="asymp").pvalue
        counts = pd.concat([train[name].value_counts(), batch[name].value_counts()], axis=1).fillna(0)
        return stats.chi2_contingency(counts).pvalue

    return min(map(p_value, train)) < 0.05 / train.shape[1]


def changes(source: pd.DataFrame, related: list[str], rng: np.random.Generator) -> dict[str, pd.DataFrame]:
    batch = source.sample(CHANGED_ROWS, random_state=rng, ignore_index=True)
    name, other = rng.choice(numbers_of(batch)), rng.choice(related)
    values, is_hit = batch[name], rng.random(len(batch)) < 0.05
    # Whole rows are drawn again with a tilt, so that the shift keeps the column's rounding and its relations.
    tilt = np.exp(0.2 * stats.norm.ppf(source[name].rank() / (len(source) + 1)))
    return {
        "a mean shifted by about 0.2 sd": source.sample(len(batch), weights=tilt, random_state=rng),
        "5% of a column missing": batch.assign(**{name: values.mask(is_hit)}),
        "5% stuck at one value": batch.assign(**{name: values.mask(is_hit, rng.choice(values))}),
        "a shuffled column": batch.assign(**{other: rng.permutation(batch[other].to_numpy())}),
    }


found = defaultdict(lambda: defaultdict(list))
for number, (_, table) in enumerate(tables(sys.argv[1], sys.argv[2:])):
    rng = np.random.default_rng(number)
    correlations = coded(table, table).corr("spearman").abs() - np.eye(table.shape[1])
    related = list(table.columns[correlations.max() > 0.3])
    for _ in range(MODELS):
        train = table.sample(TRAINING_ROWS, random_state=rng, ignore_index=True)
        model = densitas.fit(train, candidates="independent", rules=False, effort="quick", random_state=0)
        batches = (
            (f"none, {rows:,} rows", table.sample(rows, replace=True, random_state=rng, ignore_index=True))
            for rows, count in BATCHES.items()
            for _ in range(count)
        )
        changed = (pair for _ in range(CHANGED_BATCHES) for pair in changes(table, related, rng).items())
        for source in (batches, changed):
            for what, batch in source:
                found[what]["densitas, %"].append(100 * has_drifted(model, batch))
                found[what]["a test for each column, %"].append(100 * by_column(train, batch))
print_table({what: {side: np.mean(x) for side, x in own.items()} for what, own in found.items()}, "change", 1, False)
