"""How often the search finds a rule in simulated tables that have none.

python benchmarks/false_rules.py [TABLES_OF_EACH_SIZE] [SEED]
"""

import sys
import time
from collections import Counter

import numpy as np
import polars as pl
from scipy.special import expit, ndtr

from densitas.io.frames import Table
from densitas.table.inference import schema_and_matrix
from densitas.table.rules.search import find_rules
from densitas.text_table import text_table

SIZES = {  # rows and columns: the share of the tables that has this size
    (30, 5): 1,
    (30, 40): 1,
    (100, 20): 1,
    (100, 200): 0.1,
    (300, 20): 1,
    (1000, 20): 1,
    (1000, 200): 0.1,
    (10_000, 20): 0.5,
    (10_000, 200): 0.05,
    (100_000, 20): 0.1,
    (100_000, 200): 0.01,
}
CORRELATIONS = 0.0, 0.5, 0.8, 0.9, 0.95  # the most between two columns' hidden normal scores


def column(z, rng):
    """One of the common shapes, as a rising function of normal scores. Scales are alike, so that ranges overlap."""
    shift = rng.uniform(0, 3)
    match rng.integers(9):
        case 0:
            return z + shift
        case 1:
            return (50 + 10 * (z + shift)).round(rng.integers(2))
        case 2:
            return np.exp(rng.uniform(0.3, 1.2) * z + shift).round(2)
        case 3:  # a count with a long tail
            return np.floor(-np.log(ndtr(-z)) * np.exp(shift - 1))
        case 4:  # a count with a short one
            return np.maximum(shift * 2 + z * np.sqrt(1 + shift), 0).round()
        case 5:
            return (z > rng.uniform(-1.5, 1.5)) * 1.0
        case 6:  # a rating
            return np.clip((2 + shift / 1.5 + z).round(), 1, 5)
        case 7:  # an amount that is often zero
            return np.maximum(np.exp(z) - rng.uniform(0.3, 1.5), 0).round(2)
    size = rng.choice([2, 3, 5, 12, 50])
    return np.char.add("label ", rng.permutation(size)[(ndtr(z) * size).astype(int) % size].astype(str))


def table_without_rules(rows, columns, rng):
    """Columns that share a few hidden factors. Values are missing at random, or more often as a factor rises."""
    most, factors = rng.choice(CORRELATIONS), rng.normal(size=(rng.integers(1, 4), rows))
    missing, series = rng.choice(["none", "at random", "by a factor"]), []
    for j in range(columns):
        shared = most * rng.choice([1, rng.uniform(0.5, 1)])
        z = np.sqrt(shared) * factors[rng.integers(len(factors))] + np.sqrt(1 - shared) * rng.normal(size=rows)
        values = pl.Series(f"x{j}", column(z, rng))
        if missing != "none" and rng.random() < 0.5:
            lean = rng.uniform(-2, 2) * factors[0] * (missing == "by a factor")
            values = values.scatter(np.flatnonzero((rng.random(rows) < expit(lean + rng.uniform(-3, 0)))[2:]) + 2, None)
        series.append(values)
    return pl.DataFrame(series)


def main(tables=400, seed=0):
    records, examples = [], []
    for (rows, columns), share in SIZES.items():
        count, kinds, wrong, seconds = max(1, round(tables * share)), Counter(), 0, 0.0
        for index in range(count):
            frame = table_without_rules(rows, columns, np.random.default_rng([seed, rows, columns, index]))
            schema, matrix = schema_and_matrix(Table.of(frame), None, rows)
            start = time.process_time()
            rules = find_rules(schema, matrix)
            seconds += time.process_time() - start
            wrong += bool(rules)
            kinds.update({type(rule).__name__ for rule in rules})
            examples += [f"{rows} x {columns}, table {index}: {rule!r}" for rule in rules[:2]]
        records.append(
            {
                "rows": f"{rows:,}",
                "columns": str(columns),
                "tables": str(count),
                "with a false rule": str(wrong),
                "kinds": ", ".join(f"{kind} {times}" for kind, times in kinds.items()),
                "CPU s each": f"{seconds / count:.3f}",
            }
        )
    print(*examples, text_table(records), sep="\n")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
