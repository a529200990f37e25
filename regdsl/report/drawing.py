"""Figures as PNG, SVG or PDF."""

from __future__ import annotations

import io
import math
import threading
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib
import matplotlib.dates
import matplotlib.figure
import matplotlib.font_manager
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.ticker import MaxNLocator

from regdsl.report.figures import Axis, Band, Bars, Box, Line, Mark, Panel, Points, Rule, Stems
from regdsl.report.items import Figure
from regdsl.report.strings import clean, clipped
from regdsl.report.thinning import MOST_POINTS, Range, density, ranges, thinned, whole_numbers

# Okabe and Ito's colours, which readers with colour blindness can tell apart; markers differ too, for print.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
_MARKERS = "os^Dv<>PX"
_WIDE_FONTS = ("Noto Sans CJK SC", "Microsoft YaHei", "Yu Gothic", "Malgun Gothic", "Arial Unicode MS")
_STYLE = {
    "font.size": 9,
    "axes.titlesize": 10,
    "figure.titlesize": 11,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.axisbelow": True,
    "axes.formatter.limits": (-4, 7),
    "axes.formatter.use_mathtext": False,
    "grid.color": "#E3E3E3",
    "grid.linewidth": 0.6,
    "lines.linewidth": 1.4,
    "legend.frameon": False,
    "text.parse_math": False,  # a dollar sign in a label is a dollar sign
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "regdsl",
    "pdf.fonttype": 42,  # journals refuse the default, Type 3
}
_UNDATED: dict[str, dict[str, Any]] = {".svg": {"Date": None}, ".pdf": {"CreationDate": None}}
_LOCK = threading.Lock()  # matplotlib's settings are global


def image(figure: Figure, suffix: str) -> bytes:
    """The same figure always gives the same bytes."""
    installed = set(matplotlib.font_manager.get_font_names())
    fonts = ["DejaVu Sans", *(name for name in _WIDE_FONTS if name in installed), "sans-serif"]
    style: Any = _STYLE | {"font.family": fonts}
    with _LOCK, matplotlib.rc_context(style), warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        file = io.BytesIO()
        _drawn(figure).savefig(file, format=suffix[1:], dpi=200, metadata=_UNDATED.get(suffix))
    return file.getvalue()


def _drawn(figure: Figure) -> matplotlib.figure.Figure:
    columns = max(min(figure.columns, len(figure.panels)), 1)
    rows = math.ceil(len(figure.panels) / columns)
    size = (6.4, 4.2) if len(figure.panels) == 1 else (7.0, min(0.4 + 2.6 * rows, 40.0))
    if figure.matrix:
        size = (max(6.4, 1.2 * columns),) * 2
    page = matplotlib.figure.Figure(size, layout="constrained")
    points = sum(len(mark.x) for panel in figure.panels for mark in panel.marks if isinstance(mark, Points))
    legend: dict[str, Any] = {}
    for place, panel in enumerate(figure.panels):
        axes = page.add_subplot(rows, columns, place + 1)
        if figure.matrix and isinstance(bars := panel.marks[0], Bars):  # it lies over axes with its row's scale
            _panel(inner := axes.inset_axes((0, 0, 1, 1)), panel, 1 / columns, False)
            inner.set_axis_off()
            panel = panel._replace(marks=[Line(bars.edges, bars.edges * np.nan), Line(bars.edges * np.nan, bars.edges)])
        legend |= _panel(axes, panel, 1 / columns, points > MOST_POINTS)
        if figure.matrix:
            for drawn in (axes.xaxis, axes.yaxis):
                if isinstance(locator := drawn.get_major_locator(), MaxNLocator):
                    locator.set_params(nbins=4)
            axes.label_outer(remove_inner_ticks=True)
    if figure.title:
        page.suptitle(clean(figure.title), wrap=True)
    if legend:
        labels = [clipped(label, 40) for label in legend]
        across = max(1, min(len(labels), 90 // (max(map(len, labels)) + 7)))
        page.legend(legend.values(), labels, loc="outside lower center", ncols=across)
    return page


def _panel(axes: Axes, panel: Panel, scale: float, crowded: bool) -> dict[str, Any]:
    """Draws a panel that is `scale` of the page wide, and gives its entries for the legend."""
    across, up = ranges(panel)
    clouds = [mark for mark in panel.marks if isinstance(mark, Points)]
    count = sum(len(cloud.x) for cloud in clouds)
    shaded = crowded and count > MOST_POINTS * scale**2
    if shaded:
        _shade(axes, clouds, across, up, math.sqrt(scale) * min(1.0, 2 * math.sqrt(scale)))
    size = 5.0 if shaded else (4.5 if count <= 300 else 3.0 if count <= 3000 else 1.8) * scale**0.3
    legend = {}
    for mark in panel.marks:
        if shaded and isinstance(mark, Points):
            mark = mark._replace(x=mark.x[:0], y=mark.y[:0])  # drawn only for its entry in the legend
        artist = _mark(axes, thinned(mark), size, across, shaded)
        if mark.label:
            legend[mark.label] = artist
    axes.set(xlim=across, ylim=up, title=clipped(panel.title, int(80 * scale)))
    axes.grid(panel.grid)
    whole_x, whole_y = whole_numbers(panel)
    _axis(axes.xaxis, panel.x, int(80 * scale), whole_x)
    _axis(axes.yaxis, panel.y, int(70 * scale), whole_y)
    if sum(map(len, panel.x.categories)) + 2 * len(panel.x.categories) > 70 * scale:
        axes.tick_params("x", labelrotation=45, labelrotation_mode="xtick")
    return legend


def _axis(drawn: Any, axis: Axis, room: int, whole: bool) -> None:
    drawn.set_label_text(clipped(axis.label, max(room, 16)))
    if axis.categories:
        places = range(0, len(axis.categories), math.ceil(len(axis.categories) / 40))
        drawn.set_ticks(places, [clipped(axis.categories[place], 24) for place in places])
    elif axis.dates and all(-719_000 < day < 2_932_000 for day in drawn.get_view_interval()):  # years 1 to 9999
        locator = matplotlib.dates.AutoDateLocator(minticks=3, maxticks=9)  # type: ignore[no-untyped-call]
        drawn.set_major_locator(locator)
        drawn.set_major_formatter(matplotlib.dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    else:  # years and the like are written in full, unless their digits hardly differ
        low, high = drawn.get_view_interval()
        if whole:
            drawn.get_major_locator().set_params(integer=True, steps=[1, 2, 5, 10], min_n_ticks=1)
        drawn.get_major_formatter().set_useOffset(bool(high - low < 1e-5 * abs(high)))


def _mark(axes: Axes, mark: Mark, size: float, across: Range, on_shading: bool) -> Any:
    if isinstance(mark, Rule):
        ends = mark.intercept + mark.slope * np.array(across)
        return axes.plot(across, ends, color="#444444", linewidth=0.9, linestyle="--" if mark.slope else "-")[0]
    colour = _COLOURS[mark.group % len(_COLOURS)]
    match mark:
        case Points(x, y, names=names):
            for name, *place in zip(names, x.tolist(), y.tolist(), strict=False):
                axes.annotate(clipped(name, 24), tuple(place), (3, 3), textcoords="offset points", fontsize=7)
            marker = _MARKERS[mark.group % len(_MARKERS)]
            return axes.plot(x, y, marker, color=colour, markersize=size, markeredgewidth=0, alpha=0.75)[0]
        case Line(x, y):
            width = 0.9 if mark.dashed or len(x) > 1000 else None
            style, steps = "--" if mark.dashed else "-", "steps-post" if mark.steps else "default"
            shade = 0.55 * np.array(to_rgb(colour)) if on_shading else colour
            return axes.plot(x, y, linestyle=style, color=shade, linewidth=width, drawstyle=steps)[0]
        case Band(x, low, high):
            step: Any = "post" if mark.steps else None
            return axes.fill_between(x, low, high, step=step, color=colour, alpha=0.18, linewidth=0)
        case Bars(edges, heights):
            if len(heights) <= 100:
                axes.vlines(edges[1:-1], 0, np.minimum(heights[1:], heights[:-1]), "white", linewidth=0.7, zorder=1.5)
            return axes.stairs(heights, edges, fill=True, color=colour, alpha=0.75, linewidth=0)
        case Stems(x, y):
            axes.plot(x, y, "o", color=colour, markersize=3)
            return axes.vlines(x, 0, y, colour)
        case Box(place, (lowest, first, median, third, highest), outliers):
            left, right = place - 0.28, place + 0.28
            axes.vlines([place] * 2, [lowest, third], [first, highest], colour, linewidth=1)
            axes.hlines([lowest, highest], place - 0.1, place + 0.1, colour, linewidth=1)
            axes.hlines(median, left, right, colour, linewidth=2)
            axes.plot(np.full(len(outliers), place), outliers, "o", color=colour, markersize=3.5, fillstyle="none")
            return axes.fill_between([left, right], first, third, facecolor=(colour, 0.25), edgecolor=colour)


def _shade(axes: Axes, clouds: Sequence[Points], across: Range, up: Range, fineness: float) -> None:
    """One image in place of the points: a cell is darker the more it holds, and even one point shows."""
    columns, rows = int(300 * fineness), int(200 * fineness)
    total, colours = np.zeros((rows, columns, 1)), np.zeros((rows, columns, 3))
    for cloud in clouds:
        counts = density(cloud, across, up, columns, rows)[:, :, None]
        total += counts
        colours += counts * np.array(to_rgb(_COLOURS[cloud.group % len(_COLOURS)]))
    opacity = np.where(total > 0, 0.4 + 0.6 * np.sqrt(total / max(total.max(), 1)), 0.0)
    pixels = np.dstack([colours / np.maximum(total, 1), opacity]).clip(0, 1)
    axes.imshow(pixels, extent=(*across, *up), origin="lower", aspect="auto", interpolation="none", zorder=0.9)
    # A cell is too small to catch the eye, so a point with hardly any others near it also gets a marker.
    i, j = np.nonzero(total[:, :, 0])
    blocks = i // 8 * columns + j // 8
    lone = np.bincount(blocks, total[i, j, 0])[blocks] <= 2
    i, j = i[lone], j[lone]
    axes.scatter(across.centres(columns)[j], up.centres(rows)[i], 4, pixels[i, j, :3], linewidths=0, rasterized=True)
