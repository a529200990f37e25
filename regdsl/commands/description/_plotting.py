"""What the plotting commands share: their options, and their data group by group."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from regdsl.arrays import Vector
from regdsl.commands.shared.figures import FIGURE_OPTIONS, show_figure
from regdsl.commands.shared.strata import strata
from regdsl.errors import Error, counted
from regdsl.report.figures import Axis, Panel
from regdsl.report.items import Figure
from regdsl.runtime import terms
from regdsl.runtime.fit import Estimation
from regdsl.runtime.options import FLAG, SAMPLE_OPTIONS, TEXT, Option
from regdsl.runtime.registry import Statement
from regdsl.runtime.sample import Sample
from regdsl.runtime.session import Session
from regdsl.runtime.terms import Term

MOST_SERIES = 20  # in one figure: more cannot be told apart
TITLE = Option("Title", TEXT, "The figure's title. Put it in double quotes if it holds ; $ or ?.")
GRID = Option("Grid", FLAG, "Draw a grid.")
PLOT_OPTIONS = (
    TITLE,
    Option("Xaxis", TEXT, "The label of the horizontal axis."),
    Option("Yaxis", TEXT, "The label of the vertical axis."),
    GRID,
    *FIGURE_OPTIONS,
    *SAMPLE_OPTIONS,
)


class Part(NamedTuple):
    """One variable in one group."""

    name: str  # whatever tells it from the figure's other parts
    term: Term
    sample: Sample


def variables(session: Session, given: Statement, most: int = MOST_SERIES, text: bool = False) -> list[Term]:
    """The terms of Rhs. They must be numeric, unless `text`."""
    chosen = terms.resolve(session.scope(), given["Rhs"])
    for term in chosen:
        if term.category and not (text and len(term.factors) == 1):
            hint = "Str = g splits a plot by a category, and HISTOGRAM counts one"
            raise given.error("Rhs", f"{term.label} is text or a category, and this plot needs numbers", hint)
    if len(chosen) > most:
        raise given.error("Rhs", f"this plot takes at most {most} variables, and Rhs has {len(chosen):,}")
    return chosen


def parts(chosen: Sequence[Term], by: Term | None, used: Estimation, most: int = MOST_SERIES) -> list[Part]:
    groups = [("", used)] if by is None else list(strata(by, used, max(most // len(chosen), 1)))
    found = []
    for term in chosen:
        for level, group in groups:
            level = level if by is None or by.series.kind == "text" else f"{by.label} = {level}"
            name = ", ".join(filter(None, [term.label * (len(chosen) > 1), level]))
            found.append(Part(name, term, group.sample))
    return found


def values_of(sample: Sample, term: Term) -> Vector:
    """A value for each row; one that is missing or has overflowed is NaN."""
    values = sample.values(term.series)
    if np.abs(values).max(initial=0.0) < 1e150:
        return values
    values = np.where(np.isfinite(values), values, np.nan)
    if (np.abs(values) >= 1e150).any():
        raise Error(f"{term.label} is too large to draw", "rescale it to lie below 1e150")
    return values


def present(part: Part) -> Vector:
    values = values_of(part.sample, part.term)
    return values if part.term.series.complete else values[~np.isnan(values)]


def missing_notes(chosen: Sequence[Term], used: Estimation, across: Term | None = None) -> list[str]:
    """Each variable is drawn on its own rows, and must have some."""
    notes = list(used.notes)
    known = used.sample.complete([across.series]) if across else used.sample
    for term in chosen:
        size = known.complete([term.series]).size
        lacking = f"{term.label} or {across.label}" if across and known.size < used.sample.size else term.label
        if not size:
            raise Error(f"there is nothing to draw of {term.label}: every row lacks a value", "DSTAT counts them")
        if size < used.sample.size:
            notes.append(f"Left out {counted(used.sample.size - size, 'row')} with missing values for {lacking}.")
    return notes


def axis_of(chosen: Sequence[Term]) -> Axis:
    return Axis(", ".join(term.label for term in chosen), all(term.series.kind == "date" for term in chosen))


def show_panels(session: Session, given: Statement, panels: Sequence[Panel], notes: Sequence[str]) -> None:
    """Act on PLOT_OPTIONS, and show the figure with its notes."""
    dressed = [
        panel._replace(
            x=panel.x._replace(label=given.get("Xaxis", panel.x.label)),
            y=panel.y._replace(label=given.get("Yaxis", panel.y.label)),
            grid="Grid" in given,
        )
        for panel in panels
    ]
    show_figure(session, given, Figure(dressed, title_of(session, given), columns=2))
    session.notes(notes)


def title_of(session: Session, given: Statement) -> str:
    return ", ".join(filter(None, [given.get("Title"), session.subgroup]))
