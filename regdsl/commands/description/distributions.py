"""HISTOGRAM, KERNEL and BOXPLOT."""

import math

import numpy as np

from regdsl.arrays import Vector
from regdsl.commands.description._plotting import (
    PLOT_OPTIONS,
    Part,
    axis_of,
    missing_notes,
    parts,
    present,
    show_panels,
    variables,
)
from regdsl.commands.description.describe import GROUP
from regdsl.commands.shared.estimation import RHS, estimation
from regdsl.commands.shared.histograms import histogram_bars, round_edges
from regdsl.commands.shared.strata import STR, groups_of, stratifier
from regdsl.engine.summaries import bandwidth, box, kernel_density
from regdsl.errors import counted
from regdsl.report import numbers
from regdsl.report.figures import Axis, Box, Line, Mark, Panel
from regdsl.report.items import Cell, Table
from regdsl.runtime.fit import Estimation
from regdsl.runtime.options import EXPRESSIONS, FLAG, NUMBER, Option
from regdsl.runtime.registry import Statement, command
from regdsl.runtime.session import Session
from regdsl.runtime.terms import Term

_MOST_BARS = 1000
_MOST_BOXES = 100


@command(
    "HISTOGRAM",
    GROUP,
    """
    IMPORT ; File = tickets.csv $
    HISTOGRAM ; Rhs = SalesQty ; Normal $
    HISTOGRAM ; Rhs = SalesQty ; Limits = 100,150,200,250 ; List $
    """,
    options=(
        RHS._replace(help="The variables, each in its own panel. Text, or #g, gets a bar for each value."),
        Option("Int", NUMBER, "The number of bars, of equal width from the minimum to the maximum."),
        Option("Limits", EXPRESSIONS, "Where the bars meet, in rising order. With Int, the two ends of the range."),
        STR._replace(help="A panel for each group of this variable, all with the same bars."),
        Option("Normal", FLAG, "Add the normal curve with the same mean and standard deviation."),
        Option("List", FLAG, "Print each bar's limits and count."),
        *PLOT_OPTIONS,
    ),
)
def histogram(session: Session, given: Statement) -> None:
    """A histogram.

    A bar includes its lower limit, and only the last includes its upper one. Values beyond the outer Limits get a bar
    at each end. Where widths differ, a bar's area, not its height, shows its share of the rows.
    """
    chosen, by = variables(session, given, text=True), stratifier(session, given)
    used = estimation(session, given, [by.series] if by else [])
    notes = missing_notes(chosen, used)
    scales = {term: _scale(session, given, term, used) for term in chosen}
    panels, tables = [], []
    for part in parts(chosen, by, used):
        (edges, axis), values = scales[part.term], present(part)
        if axis.categories:
            edges, values = np.arange(len(edges) + 1) - 0.5, np.searchsorted(edges, values).astype(float)
        bars = histogram_bars(values, edges)
        widths, inside = np.diff(edges), int(bars.heights.sum())
        even = np.allclose(widths, widths[0], 1e-6 + 1e-15 * abs(edges[0]) / widths[0], 0)
        marks: list[Mark] = [bars if even else bars._replace(heights=bars.heights / widths / max(len(values), 1))]
        if "Normal" in given:
            marks += _normal_curves(values, edges, len(values) * widths[0] if even else 1.0, "Normal", 1)
        if inside < len(values):
            notes.append(f"Left out {counted(len(values) - inside, 'row')} of {part.name or axis.label} beyond Limits.")
        panels.append(Panel(marks, axis, Axis("Count" if even else "Density"), part.name if by else ""))
        tables.append(_bar_table(part, axis, edges, bars.heights))
    show_panels(session, given, panels, notes)
    session.show(*tables * ("List" in given))


def _scale(session: Session, given: Statement, term: Term, used: Estimation) -> tuple[Vector, Axis]:
    """The edges of a variable's bars, or a category's levels."""
    if term.category:
        for option in {"Int", "Limits", "Normal"} & given.keys():
            raise given.error(option, f"{option} needs numbers, and {term.label} is text or a category")
        levels = groups_of(term, used._replace(sample=used.sample.complete([term.series])), _MOST_BOXES).levels
        return levels, Axis(term.label, categories=[term.series.shown(level) for level in levels.tolist()])
    values, count = present(Part("", term, used.sample)), session.whole(given, "Int", 0, 1, _MOST_BARS)
    low, high = float(values.min()), float(values.max())
    limits = [session.scope().number(node) for node in given.get("Limits", ())]
    if not all(abs(limit) < 1e150 for limit in limits) or (np.diff(limits) <= 0).any() or len(limits) > _MOST_BARS:
        raise given.error("Limits", f"Limits must be at most {_MOST_BARS:,} numbers, each above the one before")
    if count and limits and len(limits) != 2:
        raise given.error("Limits", "with Int, Limits gives just the two ends of the range", "or leave Int out")
    if count:
        edges = np.unique(np.linspace(*(limits or [low, high]), count + 1))  # type: ignore[call-overload]
    elif limits:  # an outer bar is at least as wide as its neighbour, so that equal steps stay equal if they can
        first, last = np.diff(limits)[[0, -1]] if limits[1:] else (0.0, 0.0)
        below = [min(low, limits[0] - first)] * (low < limits[0])
        edges = np.unique([*below, *limits, *[max(high, limits[-1] + last)] * (high > limits[-1])])
    return edges if (count or limits) and len(edges) > 1 else round_edges(values), axis_of([term])


def _bar_table(part: Part, axis: Axis, edges: Vector, counts: Vector) -> Table:
    ends = [part.term.series.shown(edge) if axis.dates or edge % 1 == 0 else f"{edge:.10g}" for edge in edges.tolist()]
    labels = axis.categories or [f"{low} to {high}" for low, high in zip(ends, ends[1:], strict=False)]
    rows = list(zip(labels, counts.tolist(), (100 * counts / counts.sum()).tolist(), strict=True))
    return Table([axis.label, "Count", "Percent"], rows, part.name, ("text", "number", "statistic"))


def _normal_curves(values: Vector, span: Vector, area: float, label: str, group: int) -> list[Line]:
    """The normal density with these values' mean and variance, or nothing if they do not vary."""
    if len(values) < 2 or values.min() == values.max():
        return []
    mean, deviation = values.mean(), values.std(ddof=1)
    x = np.union1d(np.linspace(span[0], span[-1], 100), (mean + deviation * np.linspace(-4, 4, 161)))
    x = x[(x >= span[0]) & (x <= span[-1])]
    y = np.exp(-0.5 * ((x - mean) / deviation) ** 2) * (area / deviation / math.sqrt(2 * math.pi))
    return [Line(x, y, label, group, dashed=True)]


@command(
    "KERNEL",
    GROUP,
    """
    IMPORT ; File = tickets.csv $
    KERNEL ; Rhs = SalesQty ; Normal $
    """,
    options=(
        RHS._replace(help="The variables, each with its own curve."),
        STR._replace(help="A curve for each group of this variable."),
        Option("Normal", FLAG, "Add the normal density with the same mean and standard deviation."),
        Option("Smooth", NUMBER, "The bandwidth: the standard deviation of the kernel.", aliases=("Bandwidth",)),
        *PLOT_OPTIONS,
    ),
)
def kernel(session: Session, given: Statement) -> None:
    """A kernel estimate of a density.

    The kernel is normal. Its bandwidth is 0.9 min(s, IQR/1.34) / n^0.2, unless Smooth gives another.
    """
    chosen, by = variables(session, given), stratifier(session, given)
    used = estimation(session, given, [by.series] if by else [])
    notes, smooth = missing_notes(chosen, used), session.number(given, "Smooth", 0.0, 1e-150, 1e150)
    marks: list[Mark] = []
    widths = []
    for group, part in enumerate(parts(chosen, by, used)):
        values, name = present(part), part.name or part.term.label
        if not len(values) or (not smooth and values.min() == values.max()):
            notes.append(f"There is no curve for {name}: it has fewer than two different values.")
            continue
        width = max(smooth or bandwidth(values), 1e-13 * float(np.abs(values).max()), 1e-150)
        grid, heights = kernel_density(values, width)
        marks.append(Line(grid, heights, name if part.name or "Normal" in given else "", group))
        if "Normal" in given:
            marks += _normal_curves(values, grid, 1.0, ", ".join(filter(None, ["Normal", part.name])), group)
        widths.append(numbers.number(width, 3) + f" for {part.name}" * bool(part.name))
    if not marks:
        raise given.error("Rhs", "there is no density to draw: the values do not vary", "HISTOGRAM counts them")
    notes.append(f"The bandwidth is {'; '.join(widths)}.")
    show_panels(session, given, [Panel(marks, axis_of(chosen), Axis("Density"))], notes)


@command(
    "BOXPLOT",
    GROUP,
    """
    IMPORT ; File = tickets.csv $
    BOXPLOT ; Rhs = SalesQty ; Str = Time $
    """,
    options=(
        RHS._replace(help="The variables, side by side; with Str, each in its own panel."),
        STR._replace(help="A box for each group of this variable."),
        *PLOT_OPTIONS,
    ),
)
def boxplot(session: Session, given: Statement) -> None:
    """Box plots, with a table of their numbers.

    A box runs between the quartiles. Its whiskers reach the last value within 1.5 times that distance of the box, and
    values beyond them are marked one by one.
    """
    chosen, by = variables(session, given), stratifier(session, given)
    used = estimation(session, given, [by.series] if by else [])
    notes, panels = missing_notes(chosen, used), []
    rows: list[list[Cell]] = []
    for together in [[term] for term in chosen] if by else [chosen]:
        boxes, names = [], []
        for place, part in enumerate(parts(together, by, used, _MOST_BOXES)):
            names.append(part.name.removeprefix(f"{by.label} = ") if by else part.term.label)
            if len(values := present(part)):
                summary, outliers = box(values)
                boxes.append(Box(float(place), summary, outliers))
                shown = map(part.term.series.shown, summary) if part.term.series.kind == "date" else summary
                label = f"{part.term.label}, {part.name}" if by and chosen[1:] else part.name or part.term.label
                rows.append([label, len(values), *shown, len(outliers)])
        up = axis_of(together)._replace(label="") if together[1:] else axis_of(together)
        panels.append(Panel(boxes, Axis(by.label if by else "", categories=names), up))
    show_panels(session, given, panels, [])
    session.show(Table(["", "Cases", "Whisker", "25%", "Median", "75%", "Whisker", "Outliers"], rows))
    session.notes(notes)
