"""The report on a comparison of models."""

from functools import partial
from pathlib import Path

from densitas.report.markup import figure, write_page
from densitas.report.panels import panel
from densitas.report.privacy import Discretion
from densitas.report.scores import comparison_scores, draw_difference, draw_scores, height_for
from densitas.selection.compare import Comparison


def write_report(result: Comparison, path: Path, command: str | None = None, seed: int | None = None) -> None:
    top, scores = result.evaluations[result.best], comparison_scores(result)
    write_page(
        "comparison.html",
        path,
        result=result,
        top=top,
        test=result.test_in_words,
        scores=panel(partial(draw_scores, scores=scores, measure=top.metric), "Scores", 380, height_for(scores)),
        table=[
            {
                "model": record["model"],
                "score": record["mean"],
                "95% interval": None if record["error"] else f"{figure(record['low'])} to {figure(record['high'])}",
                "against the best": Discretion({}).text(record["error"] or record["verdict"] or ""),
            }
            for record in result.records()
        ],
        differences=[
            (pair, panel(partial(draw_difference, pair=pair), f"{pair.a} minus {pair.b}", 360, 240))
            for pair in result.pairs
            if pair.a == result.best
        ],
        pairs=[
            {"model": str(p.a), "against": str(p.b), "difference": p.difference, "p": p.p_value, "verdict": p.verdict}
            for p in result.pairs
        ],
        command=command,
        seed=seed,
    )
