"""Matplotlib axes as a picture in a page."""

import base64
import io
import re
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import ScalarFormatter

from densitas.report.scales import spell_ticks
from densitas.report.style import INK, LITERAL, MUTED, RULE, mark, shortened

_FONT_SIZE, _POINTS_AN_INCH = 11.0, 72
_MANY_DOTS = 200  # which are drawn as pixels, to keep a page small
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff]")


def panel(
    draw: Callable[[Axes], object], about: str, width: int = 320, height: int = 240, bare: bool = False
) -> Markup:
    """What `draw` puts on fresh axes. A `bare` panel leaves its title, legend and scale of heights to the page."""
    # Text stays text, so the reader's browser finds the glyphs that Matplotlib's font lacks.
    settings: Any = {
        "svg.fonttype": "none",
        "svg.hashsalt": "densitas",
        "font.family": "sans-serif",
        "savefig.bbox": None,
    }
    with rc_context(settings), warnings.catch_warnings(action="ignore", category=UserWarning):
        figure = Figure((width / _POINTS_AN_INCH, height / _POINTS_AN_INCH), layout="constrained")
        ax = figure.add_subplot()
        ax.tick_params(labelsize=_FONT_SIZE, length=3, pad=3, color=RULE, labelcolor=MUTED, grid_alpha=0)
        ax.spines[:].set(color=RULE, linewidth=1)
        draw(ax)
        if bare:
            ax.set(xlabel="", ylabel="", yticks=[])
            ax.spines["left"].set_visible(False)
            if key := ax.get_legend():
                key.remove()
        _tidy(ax, width, height)
        figure.savefig(svg := io.BytesIO(), format="svg", dpi=120, transparent=True, metadata={"Date": None})
    source = base64.b64encode(svg.getvalue()).decode()
    return Markup('<img class="plot" alt="{}" src="data:image/svg+xml;base64,{}">').format(about, source)


def _tidy(ax: Axes, width: int, height: int) -> None:
    for axis, room in ((ax.xaxis, width), (ax.yaxis, height)):
        if isinstance(axis.get_major_formatter(), ScalarFormatter):  # it writes mathematics under some global settings
            low, high = sorted(axis.get_view_interval())
            places = np.array([place for place in axis.get_majorticklocs() if low <= place <= high])
            mark(axis, places.tolist(), spell_ticks(places))
        mark(axis, axis.get_majorticklocs().tolist(), [_printable(x.get_text()) for x in axis.get_majorticklabels()])
        axis.label.set(text=shortened(axis.label.get_text(), 0.85 * room / _FONT_SIZE), color=INK)
    for text in ax.findobj(Text):
        text.set(text=_printable(text.get_text()), fontsize=_FONT_SIZE, **LITERAL)
    for text in (*ax.texts, *(key.get_texts() if (key := ax.get_legend()) else ())):
        text.set(color=INK, in_layout=False)
    for line in ax.lines:
        line.set_rasterized(line.get_linestyle() == "None" and np.size(line.get_xdata()) > _MANY_DOTS)


def _printable(text: str) -> str:
    return _UNPRINTABLE.sub("\N{REPLACEMENT CHARACTER}", text)
