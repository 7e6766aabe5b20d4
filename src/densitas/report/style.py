"""The look that every plot shares, set on each axes so that Matplotlib's global settings stay as they are."""

import unicodedata
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import NullLocator

INK, MUTED, RULE = "#1f2933", "#5b6673", "#c9d0d8"
# Okabe and Ito's colours. Lines differ in their dashes too, and the data are always grey, for the sake of print.
DATA, DATA_DOTS, MODEL, ACCENT = "#c3cad3", "#4a5563", "#0072b2", "#d55e00"
LINES: tuple[dict[str, Any], ...] = (
    {"color": MODEL, "linestyle": "-"},
    {"color": ACCENT, "linestyle": "--"},
    {"color": "#009e73", "linestyle": ":"},
)
MARKERS = "o^s"
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}


def ems(text: str) -> float:
    """About how wide a text is, in units of its font size, in whichever font the reader has."""
    return sum(map(_ems, text))


def _ems(character: str) -> float:
    if unicodedata.combining(character):
        return 0.0
    if unicodedata.east_asian_width(character) in "WF" or character in "MWm%@":
        return 1.0
    return 0.32 if character in " .,:;'!|ijl()" else 0.7 if character.isupper() else 0.58


def shortened(text: object, room: float) -> str:
    """A text on one line, without its middle if it is more than `room` ems wide: names often differ at the end."""
    line = " ".join(str(text).splitlines())
    if ems(line) <= room:
        return line
    kept = max(1, int(min(len(line), 2 * room) / 2))
    while kept > 1 and ems(line[:kept] + "…" + line[-kept:]) > room:
        kept -= 1
    return line[:kept] + "…" + line[-kept:]


def frame(ax: Axes, x: str = "", y: str = "") -> None:
    """Name the axes, and leave only the lines that carry ticks."""
    ax.set_xlabel(shortened(x, 40), **LITERAL)
    ax.set_ylabel(shortened(y, 40), **LITERAL)
    ax.spines[["top", "right"]].set_visible(False)


def mark(axis: Axis, places: Sequence[float], labels: Sequence[str], **text: Any) -> None:
    axis.set_ticks(places, labels, **LITERAL, **text)
    axis.set_minor_locator(NullLocator())


def without_y(ax: Axes) -> None:
    ax.set_yticks([])
    ax.spines["left"].set_visible(False)


def legend(ax: Axes, place: Any = "best") -> None:
    for text in ax.legend(loc=place, frameon=False).get_texts():
        text.set(**LITERAL)


def diagonal(ax: Axes, low: float = 0.0, high: float = 1.0) -> None:
    ax.plot([low, high], [low, high], color=MUTED, linewidth=0.8, zorder=1)
