"""PLOT and SPLOT."""

from collections.abc import Iterator

import numpy as np

from regdsl.arrays import Vector
from regdsl.columns import Column, row_numbers
from regdsl.commands.description._plotting import (
    GRID,
    PLOT_OPTIONS,
    TITLE,
    axis_of,
    missing_notes,
    parts,
    show_panels,
    title_of,
    values_of,
    variables,
)
from regdsl.commands.description.describe import GROUP
from regdsl.commands.shared.estimation import RHS, estimation
from regdsl.commands.shared.figures import FIGURE_OPTIONS, show_figure
from regdsl.commands.shared.histograms import histogram_bars
from regdsl.commands.shared.strata import STR, groups_of, stratifier
from regdsl.engine.blocks import ONES, Rows, Stored
from regdsl.engine.inference import critical_value
from regdsl.engine.least_squares import LeastSquares, least_squares
from regdsl.engine.ordering import stable_order
from regdsl.report import numbers
from regdsl.report.figures import Axis, Band, Line, Mark, Panel, Points, Rule
from regdsl.report.items import Figure
from regdsl.runtime import terms
from regdsl.runtime.fit import Estimation
from regdsl.runtime.formulas import RowNumber, apply, as_series
from regdsl.runtime.options import EXPRESSIONS, FLAG, SAMPLE_OPTIONS, TERM, Option
from regdsl.runtime.registry import Statement, command
from regdsl.runtime.sample import Sample
from regdsl.runtime.session import Session
from regdsl.runtime.terms import Factor, Term

_MOST_LABELS = 500
_MOST_CATEGORIES = 100
_LARGEST_MATRIX = 10


def _check(given: Statement) -> None:
    if len(given.get("Line", "ab")) != 2:
        raise given.error("Line", "Line takes two numbers", "Line = a,b draws y = a + bx")


@command(
    "PLOT",
    GROUP,
    """
    IMPORT ; File = tickets.csv $
    PLOT ; Lhs = Capacity ; Rhs = SalesQty ; Regression ; Title = Larger halls sell more $
    PLOT ; Lhs = AvgPrice ; Rhs = SalesQty ; Str = Time $
    """,
    options=(
        Option(
            "Lhs", TERM, "The variable on the horizontal axis. Without it, time: the panel's, the dates or the rows."
        ),
        RHS._replace(help="The variables on the vertical axis."),
        STR._replace(help="Give each group of this variable its own colour and symbol."),
        Option("Regression", FLAG, "Add the least-squares line, with its 95% bands for the mean and for one outcome."),
        Option("Fill", FLAG, "Join the points in the order of the rows, as a plot against time always does."),
        Option("Line", EXPRESSIONS, "Line = a,b draws y = a + bx."),
        Option("Labels", TERM, "Write this variable's value beside each point."),
        *PLOT_OPTIONS,
    ),
    check=_check,
)
def plot(session: Session, given: Statement) -> None:
    """A scatter plot, or a plot against time. Lhs is the horizontal axis.

    Against time, each group of a panel has its own line, and a hole in the sample breaks a line.
    With several variables or groups, Regression draws a line for each, with only its band for the mean.
    """
    chosen, by = variables(session, given), stratifier(session, given)
    used = estimation(session, given, [by.series] if by else [])
    across, axis = _horizontal(session, given, used)
    notes, drawn = missing_notes(chosen, used, across), parts(chosen, by, used)
    names = terms.single(session.scope(), given["Labels"], "Labels", text=True) if "Labels" in given else None
    if names and used.sample.size > _MOST_LABELS:
        message = f"{used.sample.size:,} labels would hide the plot; the most is {_MOST_LABELS}"
        raise given.error("Labels", message, "choose fewer rows with If[ ]")
    marks: list[Mark] = []
    for group, (name, term, sample) in enumerate(drawn):
        sample, gaps = (sample, []) if "Lhs" in given else _in_time_order(session, sample, across)
        x, y = values_of(sample, across), values_of(sample, term)
        labels = [names.series.shown(value) for value in sample.values(names.series).tolist()] if names else []
        if "Fill" in given or "Lhs" not in given:
            line = Line(np.insert(x, gaps, np.nan), np.insert(y, gaps, np.nan), name, group)
            dots = Points(x, y, "", group, labels) if names else _alone(line)
            marks += [line, dots] if len(dots.x) else [line]
        else:
            marks.append(Points(x, y, name, group, labels))
        if "Regression" in given:
            marks += _regression(x, y, group, len(drawn) == 1, (name or term.label, term.label, across.label), notes)
    if "Line" in given:
        intercept, slope = (session.scope().number(node) for node in given["Line"])
        if not abs(intercept) + abs(slope) < 1e150:
            raise given.error("Line", "a number in Line is missing or too large to draw")
        marks.append(Rule(intercept, slope, _equation("y", intercept, slope, "x")))
    show_panels(session, given, [Panel(marks, axis, axis_of(chosen))], notes)


def _horizontal(session: Session, given: Statement, used: Estimation) -> tuple[Term, Axis]:
    if "Lhs" not in given:
        term = _time(session)
        return term, axis_of([term])
    term = terms.single(session.scope(), given["Lhs"], "Lhs", text=True)
    known = used._replace(sample=used.sample.complete([term.series]))
    if not term.category or not known.sample.size:
        return term, axis_of([term])
    for option in {"Regression", "Line"} & given.keys():
        raise given.error(option, f"{option} needs numbers on both axes, and {term.label} is text or a category")
    groups = groups_of(term, known, _MOST_CATEGORIES)
    places = Column(known.sample.spread(groups.codes(0, known.sample.size).astype(float), session.workspace.total))
    axis = Axis(term.label, categories=[term.series.shown(level) for level in groups.levels.tolist()])
    return Term(term.label, (Factor(term.label, places),)), axis


def _time(session: Session) -> Term:
    label, times = "Row", as_series(RowNumber())
    panel, calendar = session.workspace.panel, session.workspace.calendar
    if panel is not None and panel.time is not None:
        label, times = panel.time_name or "", panel.time
    elif calendar is not None:
        label, times = "Year", as_series(apply("/", apply("+", times, calendar.first - 1.0), float(calendar.per_year)))
    return Term(label, (Factor(label, times),))


def _in_time_order(session: Session, sample: Sample, time: Term) -> tuple[Sample, list[int]]:
    """The rows in order, and the places where a line breaks: at a new group of a panel, or else at a hole."""
    rows = row_numbers(sample.where)
    if (panel := session.workspace.panel) is not None:
        rows = rows[stable_order([sample.values(panel.group), sample.values(time.series)])]
        breaks = np.diff(panel.group.at(rows)) != 0
    else:
        steps = np.diff(rows := np.sort(rows))
        breaks = steps > steps[steps > 0].min(initial=session.workspace.total)  # every fourth row has no holes
    return Sample(rows), (np.flatnonzero(breaks) + 1).tolist()


def _alone(line: Line) -> Points:
    """The points with a break on both sides, which the line would not show."""
    gaps = np.concatenate([[True], np.isnan(line.x + line.y), [True]])
    alone = gaps[:-2] & ~gaps[1:-1] & gaps[2:]
    return Points(line.x[alone], line.y[alone], "", line.group)


def _regression(
    x: Vector, y: Vector, group: int, only: bool, names: tuple[str, str, str], notes: list[str]
) -> list[Mark]:
    """The line of one part, and its bands. `names` are those of the part, of y and of x."""
    both = ~np.isnan(x + y)
    x, y = x[both], y[both]
    fit = least_squares(Rows(len(x)), [ONES, Stored(x)], Stored(y)) if len(x) > 2 else None
    if fit is None or len(fit.x) < 2:
        notes.append(f"There is no line for {names[0]}: it needs three points, and {names[2]} must vary.")
        return []
    equation = _equation(names[1], fit.coefficients[0], fit.coefficients[1], names[2])
    quality = f", with R-squared {numbers.short(fit.r_squared)}" if fit.y_variation else ""
    notes.append(f"{'The line is' if only else f'For {names[0]},'} {equation}{quality}.")
    return list(_bands(fit, np.linspace(x.min(), x.max(), 101), group, only))


def _bands(fit: LeastSquares, grid: Vector, group: int, only: bool) -> Iterator[Mark]:
    centred, df = np.column_stack([np.ones(len(grid)), grid]) - fit.basis.centre, fit.rows.size - 2
    line, leverage = fit.y_centre + centred @ fit.centred, np.square(centred @ fit.basis.whiten).sum(axis=1)
    reach = critical_value(0.95, df) * np.sqrt(fit.error_sum / df)
    yield Line(grid, line, "Least squares" * only, group)
    half = reach * np.sqrt(leverage)
    yield Band(grid, line - half, line + half, "95% for the mean" * only, group)
    if only:
        for half in np.outer([-reach, reach], np.sqrt(1 + leverage)):
            yield Line(grid, line + half, "95% for one outcome", group, dashed=True)


def _equation(y: str, intercept: float, slope: float, x: str) -> str:
    return f"{y} = {intercept:.6g} {'-' if slope < 0 else '+'} {abs(slope):.6g} {x}"


@command(
    "SPLOT",
    GROUP,
    """
    IMPORT ; File = tickets.csv $
    SPLOT ; Rhs = SalesQty,Capacity,AvgPrice $
    """,
    options=(
        RHS._replace(help=f"From 2 to {_LARGEST_MATRIX} variables."),
        STR._replace(help="Give each group of this variable its own colour and symbol."),
        TITLE,
        GRID,
        *FIGURE_OPTIONS,
        *SAMPLE_OPTIONS,
    ),
)
def scatter_matrix(session: Session, given: Statement) -> None:
    """A scatter plot of each pair of variables, with their histograms on the diagonal."""
    chosen, by = variables(session, given, _LARGEST_MATRIX), stratifier(session, given)
    if len(chosen) < 2:
        raise given.error("Rhs", "a scatter matrix needs at least two variables", "HISTOGRAM shows one")
    used = estimation(session, given, [term.series for term in [*chosen, by] if term])
    groups = parts(chosen[:1], by, used)
    values = [[values_of(part.sample, term) for part in groups] for term in chosen]
    panels = []
    for i, up in enumerate(chosen):
        for j, across in enumerate(chosen):
            marks: list[Mark] = [Points(values[j][g], values[i][g], part.name, g) for g, part in enumerate(groups)]
            if i == j:
                whole = np.concatenate(values[i])
                edges = np.unique(np.linspace(whole.min(), whole.max(), 13))  # on the scale of the other panels
                marks = [histogram_bars(whole, edges if len(edges) > 1 else None)._replace(group=7 if by else 0)]
            panels.append(Panel(marks, axis_of([across]), axis_of([up]), grid="Grid" in given))
    show_figure(session, given, Figure(panels, title_of(session, given), len(chosen), matrix=True))
    session.notes(used.notes)
