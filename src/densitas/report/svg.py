"""Matplotlib axes as inline SVG.

Matplotlib's own SVG backend keeps text as text only under a global setting, measures it in fonts that lack most
scripts, and writes ids that clash when a page holds many figures. This one does none of that.
"""

import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np
from markupsafe import Markup, escape
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.path import Path
from matplotlib.text import Text
from matplotlib.ticker import ScalarFormatter
from matplotlib.transforms import Affine2D

from densitas.report.scales import spell_ticks
from densitas.report.style import INK, LITERAL, MUTED, RULE, ems, mark, shortened

_FONT = 11.0
_COMMANDS = {Path.MOVETO: "M", Path.LINETO: "L", Path.CURVE3: "Q", Path.CURVE4: "C"}
_ANCHORS = {"left": ("start", 0.0), "center": ("middle", 0.5), "right": ("end", 1.0)}
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff]")


def panel(
    draw: Callable[[Axes], object], about: str, width: int = 320, height: int = 240, bare: bool = False
) -> Markup:
    """What `draw` puts on fresh axes. A `bare` panel leaves its title, legend and scale of heights to the page."""
    figure = Figure((width / 72, height / 72), dpi=72, frameon=False)
    figure.set_layout_engine("none")
    ax = figure.add_axes((0, 0, 1, 1), facecolor="none")
    ax.tick_params(labelsize=_FONT, length=3, pad=3, color=RULE, labelcolor=MUTED, grid_alpha=0)
    ax.spines[:].set(color=RULE, linewidth=1)
    draw(ax)
    if bare:
        ax.set(xlabel="", ylabel="", yticks=[])
        ax.spines["left"].set_visible(False)
        if key := ax.get_legend():
            key.remove()
    for axis in (ax.xaxis, ax.yaxis):
        if isinstance(axis.get_major_formatter(), ScalarFormatter):  # it writes mathematics under some global settings
            low, high = sorted(axis.get_view_interval())
            places = np.array([place for place in axis.get_majorticklocs() if low <= place <= high])
            mark(axis, places.tolist(), spell_ticks(places))
    for text in figure.findobj(Text):
        text.set(fontsize=_FONT, **LITERAL)
    for text in (*ax.texts, *(key.get_texts() if (key := ax.get_legend()) else ())):
        text.set_color(INK)
    _lay_out(ax, width, height)
    renderer = _Renderer(width, height)
    figure.draw(renderer)
    opening = Markup('<svg viewBox="0 0 {} {}" role="img" aria-label="{}">').format(width, height, about)
    return opening + Markup("".join(renderer.parts) + "</svg>")


def _lay_out(ax: Axes, width: int, height: int) -> None:
    """Margins from the lengths of the labels, which saves the trial drawing that a layout engine needs."""
    across, down = ax.xaxis.get_majorticklabels(), ax.yaxis.get_majorticklabels()
    widths = [_FONT * ems(text.get_text()) for text in across] or [0.0]
    slanted = bool(across and across[0].get_rotation())
    left = max([14, *(10 + _FONT * ems(text.get_text()) for text in down)]) + 18 * bool(ax.get_ylabel())
    left = max(left, 0.7 * widths[0]) if slanted else left
    bottom = 22 + 0.6 * max(widths) * slanted + 18 * bool(ax.get_xlabel())
    overhang = 0.0 if slanted else widths[-1] / 2
    left = max(left, overhang)
    inner = width - left - max(16, overhang), height - bottom - 8
    ax.set_position((left / width, bottom / height, inner[0] / width, inner[1] / height))
    ax.xaxis.set_label_coords(0.5, (17 - bottom) / inner[1])
    ax.yaxis.set_label_coords((15 - left) / inner[0], 0.5)
    for label, room in zip((ax.xaxis.label, ax.yaxis.label), inner, strict=True):
        label.set(text=shortened(label.get_text(), (room + 16) / _FONT), color=INK)
    ax.set_title("", y=1)  # a title's place is otherwise found by measuring everything


class _Renderer(RendererBase):
    def __init__(self, width: int, height: int) -> None:
        super().__init__()
        self.width, self.height, self.parts = width, height, list[str]()
        self._flip = Affine2D().scale(1, -1).translate(0, height)

    def get_canvas_width_height(self) -> tuple[float, float]:
        return self.width, self.height

    def get_text_width_height_descent(self, s: str, prop: Any, ismath: Any) -> tuple[float, float, float]:
        size = prop.get_size_in_points()
        return size * ems(s), 0.95 * size, 0.2 * size

    def draw_text(
        self, gc: Any, x: float, y: float, s: str, prop: Any, angle: float, ismath: Any = False, mtext: Any = None
    ) -> None:
        # Anchored where it is aligned, the text stays in place whatever its true width in the reader's font.
        anchor, share = _ANCHORS[mtext.get_horizontalalignment() if mtext else "left"]
        reach, turn = share * prop.get_size_in_points() * ems(s), math.radians(angle)
        x, y = x + reach * math.cos(turn), y - reach * math.sin(turn)
        turned = f' transform="rotate({-angle:g} {x:.1f} {y:.1f})"' if angle else ""
        self.parts.append(
            f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" fill="{to_hex(gc.get_rgb())}"{turned}>'
            f"{escape(_UNPRINTABLE.sub('�', s))}</text>"
        )

    def draw_path(self, gc: Any, path: Any, transform: Any, rgbFace: Any = None) -> None:
        clip = None if rgbFace is not None else (0, 0, self.width, self.height)
        steps = [
            "Z" if code == Path.CLOSEPOLY else _COMMANDS[code] + " ".join(f"{x:.1f}" for x in points.tolist())
            for points, code in path.iter_segments(transform + self._flip, clip=clip, simplify=False)
        ]
        self._add(gc, "".join(steps), _paint(gc, rgbFace))

    def draw_markers(
        self, gc: Any, marker_path: Any, marker_trans: Any, path: Any, trans: Any, rgbFace: Any = None
    ) -> None:
        """All of a line's markers go into one element. A dot is a stroke of no length with round ends."""
        points = (trans + self._flip).transform(path.vertices)
        points = points[(np.abs(points) < 1e4).all(1)].tolist()
        outline = (marker_trans + Affine2D().scale(1, -1)).transform(marker_path.vertices)
        if marker_path.codes is not None and Path.CURVE4 in marker_path.codes and rgbFace is not None:
            paint = f'{_colour("stroke", rgbFace)} stroke-width="{np.ptp(outline[:, 0]):.1f}" stroke-linecap="round"'
            # Translucent dots darken where they pile up only if they are in different elements.
            layers = 12 if len(rgbFace) > 3 and rgbFace[3] < 1 else 1
            for layer in range(layers):
                self._add(gc, "".join(f"M{x:.1f} {y:.1f}h0" for x, y in points[layer::layers]), paint)
            return
        rest = "".join(f"l{x:.1f} {y:.1f}" for x, y in np.diff(outline, axis=0).tolist())
        dx, dy = outline[0]
        self._add(gc, "".join(f"M{x + dx:.1f} {y + dy:.1f}{rest}" for x, y in points), _paint(gc, rgbFace))

    def _add(self, gc: Any, steps: str, paint: str) -> None:
        if not steps:
            return
        element = f'<path d="{steps}" {paint}/>'
        if (box := gc.get_clip_rectangle()) is not None:  # a nested viewport clips, and needs no id
            x, y, w, h = (f"{v:.1f}" for v in (box.x0, self.height - box.y1, box.width, box.height))
            element = f'<svg x="{x}" y="{y}" width="{w}" height="{h}" viewBox="{x} {y} {w} {h}">{element}</svg>'
        self.parts.append(element)


def _paint(gc: Any, face: Any) -> str:
    paint = 'fill="none"' if face is None else _colour("fill", face)
    if gc.get_linewidth():
        paint += f' {_colour("stroke", gc.get_rgb())} stroke-width="{gc.get_linewidth():.2g}"'
        if dashes := gc.get_dashes()[1]:
            paint += f' stroke-dasharray="{" ".join(f"{dash:.1f}" for dash in dashes)}"'
    return paint


def _colour(part: str, rgba: Any) -> str:
    return f'{part}="{to_hex(rgba)}"' + (f' {part}-opacity="{rgba[3]:.2g}"' if len(rgba) > 3 and rgba[3] < 1 else "")
