"""A whole report beside the plain Matplotlib figure of just its histograms and scatter plots, on simulated rows."""

import io
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import densitas
from benchmarks.harness import Job

_PAIRS = 6


def report(rows: int, columns: int, target: float) -> Job:
    rng = np.random.default_rng(0)
    data = rng.normal(size=(rows, 3)) @ rng.normal(size=(3, columns)) + rng.normal(size=(rows, columns))
    model = densitas.fit(data, random_state=0)

    def ours() -> str:
        with tempfile.TemporaryDirectory() as folder:
            model.report(path := Path(folder, "report.html"))
            return path.read_text(encoding="utf-8")

    def peer() -> int:
        panels, sources = columns + 2 * _PAIRS, (data, model.sample_coded(rows, 0))
        figure = Figure((12, 2.2 * (down := -(-panels // 4))), layout="constrained")
        axes = iter(figure.subplots(down, 4).ravel())
        for j in range(columns):
            next(axes).hist([source[:, j] for source in sources], 30, density=True, histtype="step")
        for j in range(_PAIRS):
            for source in sources:
                next(axes).plot(source[:1000, j], source[:1000, j + 1], ".")
        figure.savefig(io.BytesIO(), format="svg")
        return panels

    return Job(
        f"Report: {rows:,} x {columns}",
        ours,
        "Matplotlib, the plots alone",
        peer,
        lambda page, panels: page.count('role="img"') >= panels and len(page.encode()) < 150_000 * columns,
        target,
    )


def jobs() -> Iterator[Job]:
    # The report also scores, calibrates and explains rows, so the aim is to cost no more than two such figures.
    yield report(500, 8, target=1)
    yield report(5000, 20, target=1)
