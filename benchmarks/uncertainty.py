"""Whether intervals cover, with a whole table as the truth: `python -m benchmarks.uncertainty JOB FOLDER TABLE ...`.

JOB is `breakdown`, `means` or `imputation`. The last runs miceforest 6.0, which needs a LightGBM before 4.7.
Set METHODS to run only some.
"""

import os
import sys
import time
import warnings
from collections import defaultdict

import numpy as np
import pandas as pd
from scipy.special import expit

import densitas
from benchmarks.real import coded, numbers_of, print_table, tables

SAMPLE_ROWS, SAMPLES, QUESTIONS, LEAST_TRUE_ROWS = 500, 5, 12, 300
IMPUTED_ROWS, IMPUTED_SAMPLES, COMPLETIONS = 400, 75, 10


def breakdown(table: pd.DataFrame) -> dict[str, float]:
    """Means of a number, by one to three other columns. Numbers are cut at their median."""
    rng, numbers = np.random.default_rng(0), numbers_of(table)
    keys = [name for name in table if name in numbers or table[name].nunique() <= 8]
    edges = {name: [table[name].quantile(0.5, "higher")] for name in numbers}
    covered, errors = defaultdict(list), defaultdict(list)
    for _ in range(SAMPLES):
        sample = table.sample(SAMPLE_ROWS, random_state=rng)
        model = densitas.fit(sample, random_state=0)
        usable = [
            own.name for j, own in enumerate(model.schema) if (own.name in numbers) == (j in model.schema.numbers)
        ]
        for ways in [1, 2, 3] * QUESTIONS:
            column = rng.choice([own.name for own in model.schema.numbers.values()])
            by = list(rng.choice([x for x in keys if x != column and x in usable], ways, replace=False))
            found = model.breakdown(column, by, bins=edges)
            found = found.assign(**{x: ~found[x].str.startswith("under") for x in by if x in numbers}).set_index(by)
            truth, own = (
                rows[column]
                .groupby([rows[x] >= edges[x][0] if x in numbers else rows[x] for x in by])
                .agg(["mean", "size"])
                for rows in (table, sample)
            )
            both = found.join(truth[truth["size"] >= LEAST_TRUE_ROWS], how="inner", rsuffix="_true")
            both = both.join(own["mean"].rename("counted"))
            covered[ways] += list(both.mean_true.between(both.low, both.high))
            if ways == 3:
                known = both.dropna(subset="counted")
                for side in ("mean", "counted"):
                    errors[side] += list((known[side] - known.mean_true) / table[column].std())
    ratio = np.sqrt(np.mean(np.square(errors["mean"])) / np.mean(np.square(errors["counted"])))
    return {f"{ways}-way cover": np.mean(hits) for ways, hits in covered.items()} | {
        "3-way error over the group-by's": ratio
    }


def means(table: pd.DataFrame) -> dict[str, float]:
    """For the most skewed column that is never negative: predicted over true totals, on rows that were held out."""
    positive = table[numbers_of(table)].loc[:, lambda own: own.min() >= 0]
    column, table = positive.skew().idxmax(), table[:12_000]
    train, test = table[: len(table) // 2], table[len(table) // 2 :]
    model, total = densitas.fit(train, random_state=0), test[column].sum()
    totals = {f"{own}s": model.predict(test, column, own).sum() / total for own in ("mean", "median")}
    return {
        "share of zeros": (table[column] == 0).mean(),
        **totals,
        "noise": table[column].std() * (2 * len(test)) ** 0.5 / total,
    }


def _completions(method: str, holes: pd.DataFrame, seed: int) -> list[pd.DataFrame]:
    if method == "densitas":
        return densitas.fit(holes, random_state=seed).impute_draws(holes, COMPLETIONS, seed)
    if method == "miceforest":
        from miceforest import ImputationKernel

        kernel = ImputationKernel(holes, num_datasets=COMPLETIONS, random_state=seed)
        kernel.mice(2)
        return [kernel.complete_data(k) for k in range(COMPLETIONS)]
    from statsmodels.imputation.mice import MICEData

    chain = MICEData(holes)
    return [chain.update_all(3) or chain.data.copy() for _ in range(COMPLETIONS)]


def _mean_and_slope(rows: pd.DataFrame) -> np.ndarray:
    """Two estimates, and their standard errors. The slope's is robust, since real tables are no straight lines."""
    x, y = rows.x - rows.x.mean(), rows.y - rows.y.mean()
    slope = x @ y / (x @ x)
    return np.array([[rows.y.mean(), slope], [rows.y.sem(), np.sqrt(((x * (y - slope * x)) ** 2).sum()) / (x @ x)]])


def imputation(table: pd.DataFrame, methods: list[str]) -> dict[str, dict[str, float]]:
    """y lacks 30, 50 or 70% of its values, more often where x is high. Their correlation is the nearest to 0.6."""
    tame = table[numbers_of(table)].loc[:, lambda own: own.skew().abs() < 2]
    x, y = (tame.corr().abs() - 0.6).abs().stack().idxmin()
    others = coded(table, table).drop(columns=[x, y]).iloc[:, :3].set_axis(["a", "b", "c"], axis=1)
    table, rng = others.assign(x=table[x], y=table[y]), np.random.default_rng(0)
    truth, found = _mean_and_slope(table)[0], defaultdict(list)
    for seed in range(IMPUTED_SAMPLES):
        rows, share = table.sample(IMPUTED_ROWS, random_state=rng, ignore_index=True), (0.3, 0.5, 0.7)[seed % 3]
        chances = expit(np.log(share / (1 - share)) * 1.1 + 2.4 * (rows.x.rank(pct=True) - 0.5))
        holes = rows.assign(y=rows.y.mask(rng.random(len(rows)) < chances))
        for method in methods:
            start = time.perf_counter()
            results = np.array(
                [
                    _mean_and_slope(own)
                    for own in ([rows] * 2 if method == "no value missing" else _completions(method, holes, seed))
                ]
            )
            pooled = [densitas.pool(*results[:, :, k].T) for k in (0, 1)]
            biases = [100 * (own.mean / true - 1) for own, true in zip(pooled, truth, strict=True)]
            covers = [100 * (own.interval[0] < true < own.interval[1]) for own, true in zip(pooled, truth, strict=True)]
            found[method].append([*biases, *covers, time.perf_counter() - start])
    headings = "bias of the mean, %", "of the slope, %", "mean covered, %", "slope covered, %", "seconds"
    return {method: dict(zip(headings, np.mean(own, axis=0), strict=True)) for method, own in found.items()}


warnings.simplefilter("ignore")
job, chosen = sys.argv[1], tables(sys.argv[2], sys.argv[3:])
if job == "imputation":
    peers = os.environ.get("METHODS", "no value missing,densitas,statsmodels' MICE,miceforest").split(",")
    rows = {f"{name}, {method}": own for name, table in chosen for method, own in imputation(table, peers).items()}
    print_table(rows, "table and method", 1, with_mean=False)
else:
    print_table({name: {"breakdown": breakdown, "means": means}[job](table) for name, table in chosen})
