"""Figures as lines of text: the axes, titles and legend around each canvas."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from regdsl.report.canvas import Canvas, Pen
from regdsl.report.figures import Axis, Box, Panel
from regdsl.report.items import Figure
from regdsl.report.numbers import number
from regdsl.report.strings import clean, clipped, length, padded, wrapped
from regdsl.report.thinning import Range, ranges, whole_numbers

_NARROWEST_PANEL = 36
Ticks = list[tuple[float, str]]


def plot(figure: Figure, width: int, colour: bool, unicode: bool) -> list[str]:
    pen = Pen(colour, unicode)
    keys: dict[str, str] = {}  # the legend, which the panels fill
    lines = [padded(line, width, "^") for line in wrapped(figure.title, width)]
    with np.errstate(all="ignore"):
        if figure.matrix:
            lines += _matrix(figure, width, pen, keys)
        else:
            columns = max(1, min(figure.columns, len(figure.panels), width // _NARROWEST_PANEL))
            each, height = (width + 2) // columns - 2, 17 if len(figure.panels) == 1 else 11
            for start in range(0, len(figure.panels), columns):
                blocks = [_panel(panel, each, height, pen, keys) for panel in figure.panels[start : start + columns]]
                lines += [""] * (start > 0)
                lines += map("  ".join, itertools.zip_longest(*blocks, fillvalue=" " * each))
    return lines + list(_legend(keys, width))


def _panel(panel: Panel, width: int, height: int, pen: Pen, keys: dict[str, str]) -> list[str]:
    """Lines that are all `width` wide."""
    (across, up), x, y = ranges(panel, 0.02), panel.x, panel.y
    whole_x, whole_y = whole_numbers(panel)
    if any(isinstance(mark, Box) for mark in panel.marks):  # boxes lie on their side, a row each
        height = max(len(x.categories), len(panel.marks))
        whole_x = whole_y
        across, up, x, y = up, Range(-0.5, height - 0.5), y, x._replace(categories=x.categories[::-1])
    beside = {int(up.cells(np.array(at), height)): text for at, text in _ticks(y, up, height // 2 - 1, whole_y)}
    margin = min(max(map(length, beside.values()), default=0), width // 3)
    canvas = Canvas(across, up, max(width - margin - 2, 4), height, pen)
    below = _spaced(x, canvas, whole_x)
    if panel.grid:
        canvas.grid(np.array([at for at, _ in below]), up.centres(height)[list(beside)])
    canvas.draw(panel.marks, fine=height < 17)
    keys |= canvas.keys
    wall, notch, corner, floor, peg = list(pen.choose("│┤└─┬", "|++-+"))
    lines = [padded(clipped(panel.title, width), width, "^")] if panel.title else []
    lines += [padded(clipped(y.label, width), width)] if y.label else []
    for row, inside in zip(range(height - 1, -1, -1), canvas.lines(), strict=True):
        label = padded(clipped(beside.get(row, ""), margin), margin, ">")
        lines.append(f"{label} {notch if row in beside else wall}{inside}")
    rule, labels = [floor] * canvas.columns, ""
    for at, text in below:
        column = int(across.cells(np.array(at), canvas.columns))
        start = min(max(margin + 2 + column - length(text) // 2, 0), width - length(text))
        if start >= length(labels) + bool(labels):
            rule[column], labels = peg, padded(labels, start) + text
    lines += [" " * (margin + 1) + corner + "".join(rule), padded(labels, width)]
    if x.label:
        lines.append(" " * (margin + 2) + padded(clipped(x.label, canvas.columns), canvas.columns, "^"))
    return lines


def _matrix(figure: Figure, width: int, pen: Pen, keys: dict[str, str]) -> Iterator[str]:
    """Each row is led by its variable's name, between its largest and smallest value."""
    count = figure.columns
    margin = min(max(8, *(length(panel.y.label) for panel in figure.panels)), width // 6)
    columns = max((width - margin - 2) // count - 1, 1)
    rows = min(max(columns // 3, 3), 9)
    wall, floor, *joints = list(pen.choose("│─┌┬┐├┼┤└┴┘", "|-+++++++++"))

    def rule(left: str, middle: str, right: str) -> str:
        return " " * (margin + 1) + left + middle.join([floor * columns] * count) + right

    for i in range(count):
        yield rule(*joints[3:6]) if i else rule(*joints[:3])
        panels = figure.panels[i * count : (i + 1) * count]
        canvases = [Canvas(*ranges(panel, 0.0), columns, rows, pen) for panel in panels]
        for canvas, panel in zip(canvases, panels, strict=True):
            canvas.draw(panel.marks, fine=True)
            keys |= canvas.keys
        low, high = (_value(panels[i].x, end) for end in canvases[i - 1].up)
        labels = {0: high, rows - 1: low}
        labels = {row: text for row, text in labels.items() if len(text) <= margin} | {rows // 2: panels[i].y.label}
        for row, insides in enumerate(zip(*(canvas.lines() for canvas in canvases), strict=True)):
            yield padded(clipped(labels.get(row, ""), margin), margin, ">") + f" {wall}{wall.join(insides)}{wall}"
    yield rule(*joints[6:])
    names = (padded(clipped(panel.x.label, columns), columns, "^") for panel in figure.panels[-count:])
    yield " " * (margin + 2) + " ".join(names)


def _legend(keys: dict[str, str], width: int) -> Iterator[str]:
    line, used = "", 0
    for label, key in keys.items():
        label = clipped(label, width - 6)
        if used + length(label) + 6 > width:
            yield line
            line, used = "", 0
        line, used = f"{line}   {key} {label}", used + length(label) + 6
    if line:
        yield line


def _spaced(axis: Axis, canvas: Canvas, whole: bool) -> Ticks:
    """As many ticks along the foot as their labels leave room for."""
    if axis.categories:
        room = min(max(canvas.columns // len(axis.categories) - 1, 6), 24)
        return [(at, clipped(text, room)) for at, text in enumerate(axis.categories)]
    for most in range(max(canvas.columns // 7, 2), 1, -1):
        ticks = _ticks(axis, canvas.across, most, whole)
        if sum(len(text) + 3 for _, text in ticks) <= canvas.columns:
            break
    return ticks


def _ticks(axis: Axis, span: Range, most: int, whole: bool = False) -> Ticks:
    """Round values, with no more than `most` steps across the span."""
    if axis.categories:
        return [(at, clean(text)) for at, text in enumerate(axis.categories) if span.low <= at <= span.high]
    if axis.dates and max(map(abs, span)) < 1e6:
        return _date_ticks(span, most)
    least = max((span.high - span.low) / max(most, 2), float(whole))
    power = math.floor(math.log10(least))
    step = next(size * 10.0**power for size in (1, 2, 5, 10) if size * 10.0**power >= least)
    values = [k * step for k in range(math.ceil(span.low / step), math.floor(span.high / step) + 1)]
    power, top = math.floor(math.log10(step) + 1e-9), math.floor(math.log10(max(map(abs, span))))
    if power >= -5 and (top < 7 or power < top - 3):
        return [(value, f"{value:.{max(-power, 0)}f}") for value in values]
    return [(value, f"{value:.{max(top - power, 0)}e}" if value else "0") for value in values]


def _date_ticks(span: Range, most: int) -> Ticks:
    steps: Sequence[tuple[str, float, Sequence[int]]] = [
        ("D", 1, (1, 2, 7, 14)),
        ("M", 30.4, (1, 2, 3, 6)),
        ("Y", 365.25, (1, 2, 5, 10, 20, 50, 100, 500, 5000)),
    ]
    least = (span.high - span.low) / max(most, 2)
    unit, size = next((unit, size) for unit, days, sizes in steps for size in sizes if days * size >= least)
    first, last = (np.datetime64(math.floor(end), "D").astype(f"datetime64[{unit}]") for end in span)
    dates = np.arange(first, last + np.timedelta64(1, unit))  # type: ignore[call-overload]
    dates = dates[(dates.astype(int) + 1970 * (unit == "Y")) % size == 0]
    days = dates.astype("datetime64[D]").astype(float).tolist()
    return [(day, str(date)) for day, date in zip(days, dates, strict=True) if span.low <= day <= span.high]


def _value(axis: Axis, value: float) -> str:
    return str(np.datetime64(math.floor(value), "D")) if axis.dates and abs(value) < 1e6 else number(value, 3)
