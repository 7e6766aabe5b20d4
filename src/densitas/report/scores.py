"""Scores with their intervals, and the posterior of a difference."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from densitas.report import style
from densitas.report.scales import Scale
from densitas.text_table import percent

if TYPE_CHECKING:
    from densitas.core.leaderboard import Leaderboard
    from densitas.selection.compare import Comparison, Pair

Z = 1.959964
_FAR_BEHIND = 6  # times the range of the better half


class Score(NamedTuple):
    name: str
    value: float
    low: float
    high: float
    leads: bool = False


def leaderboard_scores(board: Leaderboard) -> list[Score]:
    return [
        Score(e.name, e.score, e.score - Z * e.se, e.score + Z * e.se, e.name == board[0].name)
        for e in board
        if e.score is not None and e.se is not None
    ]


def gaps_to_best(board: Leaderboard, winner: str) -> list[Score]:
    """Differences row by row, whose intervals decide a tie. Those of the scores themselves are far wider."""
    gaps = [(e.name, e.score - (board[0].score or 0), Z * (e.gap_se or 0)) for e in board if e.score is not None]
    return [Score(name, gap, gap - reach, gap + reach, name == winner) for name, gap, reach in gaps]


def comparison_scores(result: Comparison) -> list[Score]:
    return [Score(str(name), e.mean, *e.interval, name == result.best) for name, e in result.evaluations.items()]


def height_for(scores: Sequence[Score]) -> int:
    return 56 + 24 * len(scores)


def draw_scores(ax: Axes, scores: Sequence[Score], measure: str, keep_all: bool = False) -> None:
    """Best first. One that is so far behind that it would squash the rest is written at the edge instead."""
    ends = np.array([(score.low, score.value, score.high) for score in scores])
    finite = ends[np.isfinite(ends)]
    low, high = (finite.min(), finite.max()) if len(finite) else (0.0, 1.0)
    better = ends[: max(2, (len(scores) + 1) // 2)]
    if not keep_all and np.isfinite(better).all() and np.ptp(better):
        # The range follows the leaders, since one wild row can stretch another's interval far past them both ways.
        floor, high = better.max() - _FAR_BEHIND * np.ptp(better), min(high, better.max() + np.ptp(better))
        low = max(ends[ends[:, 1] >= floor, 0].min(), floor - np.ptp(better))
    reach = 0.0 if high > low else abs(high) / 10 or 1.0
    for place, score in enumerate(scores):
        colour = style.MODEL if score.leads else style.DATA_DOTS
        if score.value >= low:
            shown = max(score.low, 2 * low - high), min(score.high, 2 * high - low)
            ax.plot(shown, [place, place], color=colour, linewidth=1.6)
            ax.plot(score.value, place, "D" if score.leads else "o", color=colour, markersize=6)
        else:
            ax.text(low, place, f"← {score.value:.4g}".replace("-", "−"), va="center")
    Scale(low - reach, high + reach).apply(ax)
    style.mark(ax.yaxis, range(len(scores)), [style.shortened(score.name, 14) for score in scores])
    ax.set_ylim(len(scores) - 0.4, -0.6)
    style.frame(ax, measure)


def draw_difference(ax: Axes, pair: Pair) -> None:
    posterior, rope = pair.posterior, pair.rope
    start, end = posterior.interval(0.998 if posterior.df > 4 else 0.95)
    low, high = min(start, -1.5 * rope), max(end, 1.5 * rope)
    low, high = (low, high) if low < high else (-1.0, 1.0)
    if posterior.scale:
        x = np.unique(np.r_[np.linspace(low, high, 120), np.linspace(start, end, 120), -rope, rope])
        y = posterior.pdf(x)
    else:  # every split gave the same difference
        x, y = np.full(2, posterior.mean), np.array([0.0, 1.0])
    ax.plot(x, y, color=style.INK, linewidth=1.4)
    regions = (
        (x >= rope, style.MODEL, f"{style.shortened(pair.a, 12)} better", pair.prob_better),
        (np.abs(x) <= rope, style.DATA, f"within ±{rope:.3g}", pair.prob_equivalent),
        (x <= -rope, style.ACCENT, f"{style.shortened(pair.b, 12)} better", pair.prob_worse),
    )
    for where, colour, words, share in regions:
        ax.fill_between(x, y, where=where, color=colour, alpha=0.7, linewidth=0, label=f"{percent(share)}: {words}")
    ax.vlines([-rope, rope], 0, 1.05 * y.max(), color=style.MUTED, linewidth=0.8, linestyle=":")
    Scale(low, high).apply(ax)
    ax.set_ylim(0, 1.6 * y.max())
    style.frame(ax, f"{pair.a} minus {pair.b}")
    style.without_y(ax)
    style.legend(ax, "upper left")
