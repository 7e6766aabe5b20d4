"""The plots of a parametric fit, one at a time or as a report."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from densitas.core.distribution import Bound
from densitas.errors import DensitasError, check_choice
from densitas.families.univariate import Univariate
from densitas.models.parametric.conjugate import ConjugateEstimate
from densitas.report import beliefs
from densitas.report.columns import ReportRows, draw_column
from densitas.report.fits import KINDS, FitPlots
from densitas.report.markup import check_destination, write_page
from densitas.report.model_page import column_panels
from densitas.report.panels import panel
from densitas.report.plots import on_axes, plot_distribution
from densitas.report.privacy import WITHHELD, Discretion
from densitas.table.columns import Number

if TYPE_CHECKING:
    from densitas.models.parametric.estimator import Parametric

_MOST_BELIEFS = 12
_SIMULATED = 4000


def _plots(fit: Parametric) -> FitPlots | None:
    """None unless the fit is of one number and kept its values."""
    data, column = fit.observations_, fit.distribution_.schema.columns[0]
    laws = {entry.family: entry.distribution for entry in getattr(fit, "ranking_", ())}
    laws = laws or {fit.family_: fit.estimate_.law}
    if (
        not (data and data.is_alike)
        or not isinstance(column, Number)
        or not all(isinstance(law, Univariate) for law in laws.values())
    ):
        return None
    return FitPlots(laws, data, column)


def _beliefs(fit: Parametric, labels: tuple[Any, ...]) -> dict[str, Any]:
    """A way to draw each parameter that has a posterior."""
    estimate = fit.estimate_
    if not isinstance(estimate, ConjugateEstimate) or estimate.posterior is None:
        return {}
    return {
        title: partial(beliefs.draw_beliefs, fit=estimate, title=title, parameter=parameter)
        for title, parameter in beliefs.parameters(estimate, labels).items()
    }


def _rows(fit: Parametric, data: Any) -> ReportRows | None:
    if data is not None:
        return ReportRows.of(fit.distribution_.schema.encode(data))
    kept = fit.observations_
    return ReportRows.of(kept.values[:, None])._replace(weights=kept.weights) if kept and kept.is_alike else None


def draw_fit(fit: Parametric, kind: str | None, parameter: str | None, data: Any, ax: Any) -> Any:
    drawings, model = _beliefs(fit, fit.summary().labels), fit.distribution_
    kind = kind or ("posterior" if (drawings and data is None) or parameter else "density")
    check_choice("kind of plot", kind, (*KINDS, "posterior"))
    if kind == "posterior":
        if not drawings:
            raise DensitasError("This fit has no posterior to draw. Give a prior, or fit with method='bayes'.")
        check_choice("parameter", parameter := parameter or next(iter(drawings)), drawings)
        return on_axes(ax, drawings[parameter])
    if data is None and (plots := _plots(fit)):
        return on_axes(ax, getattr(plots, kind))
    if kind != "density":
        raise DensitasError(
            f"A {kind} plot needs one number's values, fitted at once with no entry or exposure. Use kind='density'."
        )
    if data is None and (rows := _rows(fit, None)):
        return on_axes(ax, lambda ax: draw_column(ax, model, 0, rows, rows.matrix))
    return plot_distribution(model, None, data, ax)


def write_report(
    fit: Parametric,
    path: Path,
    data: Any = None,
    level: float = 0.95,
    quantiles: Sequence[float] = (),
    command: str | None = None,
    at: Sequence[float] = (),
) -> None:
    check_destination(path, data)
    summary, plots, model, rows = fit.summary(level, quantiles, at), _plots(fit), fit.distribution_, _rows(fit, data)
    if summary.labels and 0 in model.schema.labels:
        # A fit that kept no rows cannot tell a rare label, so there each is taken to be common.
        known = _rows(fit, None) or rows or ReportRows.of(model.sample_coded(_SIMULATED, 0))
        discretion = Discretion.of(model.schema, known)
        model, withheld = Bound(discretion.schema(model.schema), model.unbound), discretion.labels[model.columns[0]]
        labels = (f"{WITHHELD} {i}" if str(label) in withheld else label for i, label in enumerate(summary.labels, 1))
        summary = replace(summary, labels=tuple(labels))
    drawings = _beliefs(fit, summary.labels)
    pictures = {
        title: panel(getattr(plots, kind), title, 360, 280) for kind, title in KINDS.items() if plots is not None
    }
    write_page(
        "fit.html",
        path,
        names=model.columns,
        summary=summary,
        ranking=summary.ranking.shown() if summary.ranking else [],
        pictures=pictures,
        estimator=plots.estimator if plots else "data",
        columns=[] if plots else column_panels(model, rows, model.sample_coded(_SIMULATED, 0)),
        beliefs={title: panel(drawings[title], title, 360, 250) for title in list(drawings)[:_MOST_BELIEFS]},
        more_beliefs=max(0, len(drawings) - _MOST_BELIEFS),
        command=command or f"densitas.{fit!r}.fit(data)",
        seed=fit.random_state if isinstance(fit.random_state, int) else None,
    )
