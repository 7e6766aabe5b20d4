"""A conjugate fit's prior, likelihood and posterior, for one parameter, on one axis."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from scipy.special import ndtr

from densitas.families.categorical import Dirichlet
from densitas.models.parametric.conjugate import ConjugateEstimate
from densitas.models.parametric.estimate import NoEstimate
from densitas.numerics.arrays import Floats
from densitas.report import style
from densitas.report.scales import Scale

_PROBITS = np.linspace(-7, 7, 701)
_POINTS = 160
_WIDEST_PRIOR = 6  # times the range of the other two; a vaguer one would squash them


class Parameter(NamedTuple):
    """A parameter, or one entry of a vector of them."""

    name: str
    entry: int | None


class Curves(NamedTuple):
    """Densities at `x`. The likelihood is scaled to an area of one, and is None if there were no data."""

    x: Floats
    prior: Floats
    likelihood: Floats | None
    posterior: Floats


def parameters(fit: ConjugateEstimate, labels: tuple[Any, ...]) -> dict[str, Parameter]:
    """Those that can be drawn, under the names that the summary gives them."""
    found = {}
    for name in fit.conjugacy.marginals(fit.posterior):
        value = fit.point.params[name]
        if np.ndim(value) == 0:
            found[name] = Parameter(name, None)
        elif np.ndim(value) == 1 and (len(value) > 1 or name == "mean"):
            found |= {f"{name}[{labels[i] if labels else i}]": Parameter(name, i) for i in range(len(value))}
    return found


@np.errstate(all="ignore")
def curves(fit: ConjugateEstimate, parameter: Parameter) -> Curves:
    prior, statistics = fit.prior, fit.summary.statistics
    if isinstance(prior, Dirichlet) and isinstance(fit.posterior, Dirichlet):  # one entry may stand for all
        prior = Dirichlet(np.broadcast_to(prior.concentration, np.shape(fit.posterior.concentration)))
    beliefs = [prior, fit.posterior]
    with suppress(NoEstimate):
        beliefs += [fit.conjugacy.reference(statistics)] if fit.rows else []
    before, after, *alone = (_quantiles(fit, belief, parameter) for belief in beliefs)
    spans = [np.interp([-3, 3], _PROBITS, points) for points in (after, *alone)]
    spans = [span for span in spans if np.isfinite(span).all() and np.ptp(span) < 1e3 * np.ptp(spans[0])] or spans[:1]
    widened = np.r_[np.ravel(spans), np.interp([-2.5, 2.5], _PROBITS, before)]
    ends = widened if np.ptp(widened) < _WIDEST_PRIOR * np.ptp(spans) else np.ravel(spans)
    x = np.unique([np.linspace(np.min(span), np.max(span), _POINTS) for span in (ends, *spans)])
    return Curves(x, _density(before, x), _likelihood(fit, parameter, x) if fit.rows else None, _density(after, x))


def _quantiles(fit: ConjugateEstimate, belief: Any, parameter: Parameter) -> Floats:
    of = fit.conjugacy.marginals(belief)[parameter.name]
    return of(ndtr(_PROBITS)[:, None], ndtr(-_PROBITS)[:, None])[:, parameter.entry or 0]


def _density(points: Floats, x: Floats) -> Floats:
    """From the quantiles at `_PROBITS`, which is how every conjugacy gives its marginals."""
    widths, masses = np.diff(points), np.abs(np.diff(ndtr(-np.abs(_PROBITS))))
    kept = np.isfinite(widths) & (widths > 0)
    if not kept.any():
        return np.zeros(len(x))
    logs = np.interp(x, (points[:-1] + widths / 2)[kept], np.log(masses / widths)[kept], -np.inf, -np.inf)
    return np.exp(logs)


def _likelihood(fit: ConjugateEstimate, parameter: Parameter, x: Floats) -> Floats:
    """The other parameters stay at their best, or follow this one where they must."""
    (name, entry), statistics, best = parameter, fit.summary.statistics, fit.point
    with suppress(NoEstimate):
        best = fit.conjugacy.ml(statistics).checked()
    centre, own = best.params[name], np.arange(np.size(best.params[name])) == entry

    def moved(value: float) -> Any:
        if entry is None:
            return value
        if name == "probabilities":
            others = np.where(own, 0, centre + 1e-12)
            return np.where(own, value, (1 - value) * others / others.sum())
        slopes = best.params["covariance"][entry]
        return centre + (value - centre[entry]) * slopes / slopes[entry]

    members = (best.varied(**{name: moved(value)}) for value in x)
    members = (member.checked() for member in members) if "covariance" in best.params else members
    logs = np.nan_to_num([float(fit.conjugacy.log_likelihood(member, statistics)) for member in members], nan=-np.inf)
    heights = np.exp(logs - logs.max())
    return heights / np.trapezoid(heights, x)


def draw_beliefs(ax: Axes, fit: ConjugateEstimate, title: str, parameter: Parameter) -> None:
    x, prior, likelihood, posterior = curves(fit, parameter)
    ax.plot(x, prior, linewidth=1.6, label="prior", **style.LINES[2])
    if likelihood is not None:
        ax.plot(x, likelihood, linewidth=1.6, label="likelihood", zorder=3, **style.LINES[1])
    ax.plot(x, posterior, linewidth=1.8, label="posterior", **style.LINES[0])
    ax.fill_between(x, posterior, color=style.MODEL, alpha=0.12, linewidth=0)
    Scale(x[0], x[-1]).apply(ax)
    # A density may be infinite at an end, so the ends have no say in the height.
    inner = (x > x[0] + 0.01 * np.ptp(x)) & (x < x[-1] - 0.01 * np.ptp(x))
    drawn = np.array([curve for curve in (prior, likelihood, posterior) if curve is not None])
    ax.set_ylim(0, 1.3 * float(drawn[:, inner].max(initial=np.quantile(drawn, 0.97))) or 1)
    style.frame(ax, title)
    style.without_y(ax)
    style.legend(ax)
