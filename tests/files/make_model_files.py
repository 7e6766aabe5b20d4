"""Write a small model file of each kind, with its scores of some rows. All data are simulated.

The files stand for those that users have saved. Once a version is released, add to them but do not remake them.
"""

import datetime as dt
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

import densitas
from densitas.core.stack import Stack
from densitas.selection.fit.candidates import CANDIDATES

FOLDER = Path(__file__).parent / "models"
FAMILIES = {
    "normal": "x",
    "gamma": "size",
    "exponential": "spent",
    "weibull": "size",
    "lognormal": "size",
    "poisson": "visits",
    "histogram": "size",
}


def simulated(rows, seed):
    rng = np.random.default_rng(seed)
    group = rng.integers(2, size=rows)
    x = rng.normal(4 * group, 1)
    return pl.DataFrame(
        {
            "x": x,
            "size": np.exp(0.3 * x + rng.normal(1, 0.3, rows)).round(2),
            "spent": np.where(rng.random(rows) < 0.4, 0, rng.gamma(3, 5 + 9 * group)),
            "visits": rng.poisson(6 + 5 * group),
            "day": [dt.date(2024, 1, 1) + dt.timedelta(int(k)) for k in rng.integers(300, size=rows)],
            "kind": [None if rng.random() < 0.05 else "ab"[k] for k in group],
        }
    )


def with_rules(data):
    """Columns that others give or bound, one that does not always apply, and dates that keep to working days."""
    day = pl.col("day").dt.add_business_days(0, roll="forward")
    return data.with_columns(
        day=day,
        last_day=day + pl.duration(days=pl.col("visits") % 4),
        month=day.dt.month(),
        total=(pl.col("size") + pl.col("visits")).round(2),
        area=(pl.col("size") * pl.col("visits")).round(2),
        band=pl.when(pl.col("visits") > 9).then(pl.lit("many")).otherwise(pl.lit("few")),
        spent=pl.when(pl.col("kind") == "b").then("spent"),
    )


def models(data):
    def fit(table, candidates, **options):
        return densitas.fit(table, candidates=candidates, effort="quick", random_state=0, **options)

    for name in CANDIDATES.keys() - FAMILIES.keys():
        yield name, fit(data, name)
    for name, column in FAMILIES.items():
        yield name, fit(data.select(column), name)
    yield "target", fit(data, "mixture", target="kind")
    yield "calibrated-target", fit(data, None, target="size")
    yield "rules", fit(with_rules(simulated(400, seed=0)), None)
    yield "baseline", fit(data, None)
    # Whether a stack wins is up to the data, so this one is put together from two winners.
    one, other = fit(data, "mixture"), fit(data, "independent")
    yield "stack", replace(one, law=Stack((one.law, other.law), np.array([0.7, 0.3])), winner="stack")


if __name__ == "__main__":
    scores = json.loads((FOLDER / "scores.json").read_text())
    with_rules(simulated(6, seed=1)).write_csv(FOLDER / "rules.csv")
    for name, model in models(simulated(120, seed=0)):
        if name not in scores:
            model.save(FOLDER / f"{name}.densitas")
            scores[name] = model.logpdf(FOLDER / ("rules.csv" if name == "rules" else "rows.csv")).tolist()
    (FOLDER / "scores.json").write_text(json.dumps(scores, indent=1, sort_keys=True) + "\n")
