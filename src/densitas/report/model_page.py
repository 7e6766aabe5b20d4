"""The report on a model from `densitas.fit`."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes

from densitas.checks.drift import drifts
from densitas.core.dependence import dependence_of
from densitas.core.distribution import Bound, Distribution
from densitas.errors import DensitasError
from densitas.numerics.arrays import Floats
from densitas.numerics.distinct import distinct_rows
from densitas.numerics.threads import serial_blas
from densitas.report import calibration, verdict
from densitas.report.columns import (
    Drawn,
    Lane,
    ReportRows,
    draw_column,
    draw_pairs,
    draw_tail,
    height_for_column,
    some_pairs,
)
from densitas.report.effects import DRAWS, Effects
from densitas.report.markup import check_destination, write_page
from densitas.report.oddities import JudgedRows, oddest
from densitas.report.panels import panel
from densitas.report.privacy import Discretion
from densitas.report.scores import Score, draw_scores, gaps_to_best, height_for
from densitas.table.columns import Labels
from densitas.table.progression import has_moved_on
from densitas.table.schema import Schema
from densitas.table.training import Sample
from densitas.text_table import percent, plural

if TYPE_CHECKING:
    from densitas.model import Model, Training

_SIMULATED = 4000
_MOST_PAIRS = 6
_PAIRS_A_COLUMN = 2
_CHECKED_CELLS, _CHECKED_COLUMNS, _CHECKED_ROWS = 8000, 30, 2000
_VISIBLE = 0.05  # the gap in cumulative share between the data and the model that deserves a caution
_MANY_MISSING = 0.2
_FEW_COLUMNS = 2  # which leave room to show each tail


def write_report(model: Model, path: Path, data: Any = None) -> None:
    check_destination(path, data)
    rows, rng = _rows(model, data), np.random.default_rng(0)
    with serial_blas:
        simulated = model.sample_coded(_SIMULATED, rng)
        if training := _rows(model, None):
            discretion = Discretion.of(model.schema, training)
        else:  # smoothing lends a label that one row held the share of about two
            discretion = Discretion.of(model.schema, ReportRows.of(simulated), model.rows / _SIMULATED / 2)
        model = replace(model, space=discretion.schema(model.schema), command=discretion.text(model.command))
        columns = column_panels(model, rows, simulated)
        whole = [JudgedRows(model, rows.matrix, np.arange(len(rows.matrix)))] if rows else []
        held_out = _held_out(model.training, model.schema) if model.training and data is None else []
        checks = _checks(model, held_out or whole, rows.weights, rng) if rows else []
        # A flexible model makes room for the outliers that it was fitted to, so others judge them where they can.
        covers_all = bool(held_out) and sum(len(trial.places) for trial in held_out) == model.rows
        judges = [t._replace(model=Bound(discretion.schema(t.model.schema), t.model.unbound)) for t in held_out]
        odd, searched = oddest(judges if covers_all else whole, model, rows) if rows else ([], 0)
        tails = _tails(model, rows) if rows and len(model.schema) <= _FEW_COLUMNS else {}
        pairs = list(_pairs(model, rows, simulated, rng))
        target = None if model.target is None else model.schema.index(model.target)
        effects = Effects(model.schema, rows, model.sample_coded(DRAWS, rng, missing=True), model.rows, target)
        worst = effects.worst()
    faults = {check.name: fault for check in checks if (fault := check.fault(len(checks)))}
    missing = {column["name"]: column["missing"] for column in columns}
    unruled = (name for j, name in enumerate(model.schema.names) if j not in model.schema.applicability)
    incomplete = [name for name in unruled if missing[name] > _MANY_MISSING]
    misfits = [column["name"] for column in columns if column["misfit"]]
    scores, measure = gaps_to_best(model.leaderboard, model.winner), "log-density per row, less the best"
    write_page(
        "model.html",
        path,
        model=model,
        command=model.command,
        seed=model.seed,
        compared=len(rows.matrix) if rows else 0,
        on_given_data=data is not None,
        effects=effects.strongest(),
        suspects=_suspects(model, rows),
        missing=_missing(model, rows),
        drifts=_drifts(model, rows) if rows and data is not None else None,
        worst=worst,
        quality=verdict.quality(model),
        lead=verdict.lead(model),
        cautions=list(verdict.cautions(model, faults, misfits, incomplete)),
        schema=[
            r | {"missing": percent(missing[r["column"]]) if missing.get(r["column"]) else None}
            for r in model.schema.summary()
        ],
        rules=[{"rule": discretion.rule(rule), "rows": rule.record} for rule in model.schema.rules],
        leaderboard=_leaderboard(model, scores),
        scores=panel(partial(draw_scores, scores=scores, measure=measure), "Scores", 380, height_for(scores)),
        columns=columns,
        tails=tails,
        pairs=pairs,
        calibration=_calibration(checks, faults),
        odd=odd,
        odd_held_out=covers_all,
        searched=searched,
    )


def _rows(model: Model, data: Any) -> ReportRows | None:
    if data is None:
        kept = model.training
        return ReportRows(kept.matrix, kept.weights, kept.row_numbers) if kept else None
    if not len(matrix := model.schema.encode(data)):
        raise DensitasError("The data for the report have no rows. Give some, or leave data out.")
    return ReportRows.of(matrix)


def _suspects(model: Model, rows: ReportRows | None) -> list[str]:
    """Codes for a missing value and wild values, by the rules of `check`."""
    baseline, found = model.known_baseline, []
    is_later = has_moved_on(model.schema, rows.matrix).any(1) if rows else np.empty(0, bool)
    for j, (low, high) in baseline.tails.items():
        column, codes = model.schema.numbers[j], baseline.codes[j]
        for code, share in codes.items():
            count = np.count_nonzero(rows.matrix[:, j] == code) if rows else round(share * model.rows)
            words = f"{column.name} is {column.spell(code)} in {plural(count, 'row')}"
            found += [f"{words}, which looks like a code for a missing value."] * bool(count)
        if rows:
            values = rows.matrix[~np.isin(rows.matrix[:, j], list(codes)) & ~is_later, j]
            count = np.count_nonzero(low.surprise(values) + high.surprise(values) > np.log(20 * rows.matrix.size))
            found += [f"{column.name} lies far from all its other values in {plural(count, 'row')}."] * bool(count)
    return found


def _missing(model: Model, rows: ReportRows | None) -> list[dict[str, Any]]:
    shares = 1 - model.known_baseline.recorded_shares[: len(model.schema)]
    shares = np.average(np.isnan(rows.matrix), 0, rows.weights) if rows else shares
    return [
        {
            "column": model.schema.names[j],
            "missing": percent(shares[j]),
            "remark": "it does not apply to some rows" * (j in model.schema.applicability),
        }
        for j in np.argsort(-shares, kind="stable")[: np.count_nonzero(shares > 1e-12)].tolist()
    ]


def _drifts(model: Model, rows: ReportRows) -> list[dict[str, Any]]:
    found = drifts(model.schema, model.known_baseline, model.known_baseline.count(model.schema, rows.matrix))
    return [{"column": own.column, "what changed": own.what_changed} for own in found if own.drifted]


def column_panels(model: Distribution, rows: ReportRows | None, simulated: Floats) -> list[dict[str, Any]]:
    def described(j: int) -> dict[str, Any]:
        column, drawn = model.schema.columns[j], list[Drawn]()

        def draw(ax: Axes) -> None:
            drawn.append(draw_column(ax, model.where_applicable([j]), j, rows, simulated))

        picture = panel(draw, f"Distribution of {column.name}", 270, height_for_column(column), bare=True)
        shares = rows.known(j)[1] if rows else np.empty(0)
        missing = float(np.average(np.isnan(rows.matrix[:, j]), weights=rows.weights)) if rows else 0.0
        return {
            "name": column.name,
            "picture": picture,
            "remarks": [*drawn[0].remarks, *[f"{percent(missing)} missing"] * bool(missing)],
            "missing": missing,
            "misfit": drawn[0].gap > max(_VISIBLE, 2 * float(shares @ shares) ** 0.5),
        }

    return [described(j) for j in range(len(model.schema))]


def _tails(model: Distribution, rows: ReportRows) -> dict[str, Any]:
    return {
        column.name: panel(
            partial(draw_tail, model=model.where_applicable([j]), index=j, data=rows),
            f"Tail of {column.name}",
            300,
            200,
        )
        for j, column in model.schema.numbers.items()
        if len(rows.known(j)[0])
    }


def _leaderboard(model: Model, gaps: list[Score]) -> list[dict[str, Any]]:
    records, by_name = [], {gap.name: gap for gap in gaps[1:]}
    spelt = partial(verdict.signed, decimals=verdict.decimals_for(model.leaderboard[0].se or 0))
    for entry in model.leaderboard:
        record: dict[str, Any] = {"candidate": entry.name, "score": None, "less the best (95% interval)": None}
        if entry.score is not None:
            record["score"] = spelt(entry.score)
        if gap := by_name.get(entry.name):
            record["less the best (95% interval)"] = f"{spelt(gap.low)} to {spelt(gap.high)}"
        standing = "best score" if entry is model.leaderboard[0] else "tied" * entry.tied
        remark = "no score" if entry.error else ("winner" if entry.name == model.winner else standing)
        records.append(record | {"seconds": f"{entry.seconds:.2f}", "remark": remark})
    return records


def _pairs(
    model: Model, rows: ReportRows | None, simulated: Floats, rng: np.random.Generator
) -> Iterator[dict[str, Any]]:
    """The strongest dependences. No column but the target takes many, or one cluster would fill the section."""
    if (width := len(model.schema)) < 2:
        return
    source, columns = rows or ReportRows.of(simulated), model.schema.columns
    information, p_values = dependence_of(
        Sample(model.schema, model.schema.unsurprising(source.matrix), source.weights)
    )
    target = None if model.target is None else model.schema.index(model.target)
    candidates = np.argwhere(np.triu((p_values < 0.02 / (width * (width - 1))) & (information > 0), 1)).tolist()
    uses = Counter[int]()
    for i, j in sorted(candidates, key=lambda pair: (target not in pair, -information[*pair])):
        if uses.total() == 2 * _MOST_PAIRS:
            return
        if any(uses[k] >= _PAIRS_A_COLUMN and k != target and width > 4 for k in (i, j)):
            continue
        uses.update((i, j))
        sizes = [len(c.labels) if isinstance(c, Labels) else 0 for c in (columns[i], columns[j])]
        i, j = (j, i) if sizes[0] > sizes[1] else (i, j)  # labels read best down the side
        seen = some_pairs(source, (i, j), rng)
        lanes = Lane(columns[i], seen[:, 0], bool(rows)), Lane(columns[j], seen[:, 1], bool(rows))
        sides = {"Data": seen, "Model": simulated[: len(seen), [i, j]]} if rows else {"Model": seen}
        about = f"{columns[j].name} against {columns[i].name}"
        pictures = {
            side: panel(
                partial(draw_pairs, lanes=lanes, pairs=dots, of_model=side == "Model"), f"{side}: {about}", 280, 230
            )
            for side, dots in sides.items()
        }
        yield {"names": (columns[j].name, columns[i].name), "information": information[i, j], "pictures": pictures}


def _held_out(training: Training, schema: Schema) -> list[JudgedRows]:
    """Held-out rows are kept without their places, so they are found by their cells. Equal rows may swap."""
    trials, uses = [], np.zeros(len(training.matrix), int)
    for fitted, matrix in training.held_out:
        kinds = distinct_rows(np.r_[fitted.schema.recode(training.matrix, schema), matrix])[1]
        known, wanted = kinds[: len(uses)], kinds[len(uses) :]
        order, turn = np.lexsort((uses, known)), np.argsort(wanted, kind="stable")
        repeats = np.arange(len(turn)) - np.searchsorted(wanted[turn], wanted[turn])
        places = order[np.searchsorted(known[order], wanted[turn]) + repeats]
        uses[places] += 1
        trials.append(JudgedRows(fitted, matrix[turn], places))
    return trials


def _checks(
    model: Model, trials: list[JudgedRows], weights: Floats, rng: np.random.Generator
) -> list[calibration.ColumnCalibration]:
    width = len(model.schema)
    columns = np.unique(np.linspace(0, width - 1, min(width, _CHECKED_COLUMNS)).round().astype(int)).tolist()
    columns = columns if model.target is None else [model.schema.index(model.target)]
    share = min(_CHECKED_ROWS, _CHECKED_CELLS // len(columns)) / sum(len(trial.places) for trial in trials)
    parts = []
    for fitted, matrix, places in trials:
        some = rng.permutation(len(places))[: int(np.ceil(share * len(places)))]
        parts.append((fitted, matrix[some], weights[places[some]]))
    return calibration.calibrate(parts, columns, rng)


def _calibration(checks: list[calibration.ColumnCalibration], faults: dict[str, str]) -> dict[str, Any]:
    ranks, reliability = (
        partial(draw, checks=checks) for draw in (calibration.draw_ranks, calibration.draw_reliability)
    )
    are_labels = [check.ranks is None for check in checks]
    return {
        "ranks": None if all(are_labels) else panel(ranks, "Calibration of numbers", 380),
        "reliability": panel(reliability, "Calibration of labels", 380) if any(are_labels) else None,
        "table": [
            {
                "column": check.name,
                "prediction": "likeliest label" if check.ranks is None else f"{calibration.LEVEL:.0%} interval",
                "promised": f"{check.promised:.0%}",
                "came true": f"{check.observed:.0%}",
                "rows": len(check.weights),
                "finding": faults.get(check.name, ""),
            }
            for check in checks
        ],
    }
