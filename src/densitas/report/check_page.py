"""The page of a check."""

from pathlib import Path

from densitas.checks.result import Check
from densitas.report.markup import write_page
from densitas.text_table import percent

_SHOWN = 200  # values


def write_report(result: Check, path: Path, command: str | None = None, seed: int | None = None) -> None:
    found = result.summary(_SHOWN)
    drifts = [
        {
            "column": own["column"],
            "size": percent(own["size"]),
            "p-value": f"{own['p_value']:.2g}" if own["p_value"] >= 1e-4 else "<0.0001",
            "what changed": own["what_changed"],
        }
        for own in found["drift"]
        if own["drifted"]
    ]
    kinds = [{"kind": x["kind"], "values": x["values"], "fails the check": x["fails"]} for x in found["counts"]]
    write_page(
        "check.html",
        path,
        found=found,
        drifts=drifts,
        kinds=kinds,
        columns=[{"column": name, "values": count} for name, count in found["columns"].items()],
        cells=[
            {key: own[key] for key in own if key != "surprise"} | {"row": str(own["row"])} for own in found["cells"]
        ],
        wrong=sum(result.counts.values()),
        command=command,
        seed=seed,
    )
