"""What the rows are: periods, the members of groups, or a random draw."""

import numpy as np

from regdsl.columns import Column, row_numbers
from regdsl.commands.data.sampling import GROUP, select_ranges
from regdsl.engine.ordering import dense_ranks
from regdsl.errors import Error, counted
from regdsl.memory import require_memory
from regdsl.report.items import Paragraph
from regdsl.runtime.calendar import Calendar
from regdsl.runtime.options import FLAG, NAME, NUMBER, Body, Option, many, one
from regdsl.runtime.rearranging import declare_panel
from regdsl.runtime.registry import Statement, command
from regdsl.runtime.sample import Sample
from regdsl.runtime.session import Session

_PERIODS = """
    SAMPLE ; 1-40 $
    DATES ; 1990.1 $
    PERIOD ; 1991.2-1998.4 $
    """


@command(
    "DATES",
    GROUP,
    _PERIODS,
    body=Body(one("1950 | 1950.1 | 1950.01", "data.label"), "Row 1's date, or Undated.", most=1),
)
def dates(session: Session, given: Statement) -> None:
    """Label the rows as years (1950), quarters (1950.1) or months (1950.01), for PERIOD."""
    label = given.body[0]
    session.workspace.calendar = calendar = None if label.kind == "UNDATED" else Calendar.starting(label)
    if calendar and (total := session.workspace.total):
        session.show(Paragraph(f"The rows run from {calendar.label(0)} to {calendar.label(total - 1)}."))


@command("PERIOD", GROUP, _PERIODS, body=Body(many("1951.2-1999.4", "data.periods"), "Ranges of dates.", most=1))
def period(session: Session, given: Statement) -> None:
    """Replace the current sample with the rows of some dates. With no data yet, make the rows up to them."""
    workspace = session.workspace
    if (calendar := workspace.calendar) is None:
        raise Error("the rows have no dates yet", "give row 1 its date first, as in DATES ; 1950.1 $")
    ranges = []
    for phrase in given.body[0]:
        first, last = calendar.row(phrase.parts[0]), calendar.row(phrase.parts[-1])
        if last < first:
            raise Error(f"the period {phrase.span.text} runs backwards", None, phrase.span)
        if not any(workspace.variables()):
            require_memory(last, f"each variable of {last:,} rows")
            workspace.total = max(workspace.total, last + 1)
        if first < 0 or last >= workspace.total:
            span = f"{calendar.label(0)} to {calendar.label(workspace.total - 1)}"
            raise Error(f"{phrase.span.text} goes outside the data, which run from {span}", None, phrase.span)
        ranges.append((first, last + 1))
    select_ranges(workspace, ranges)


@command(
    "DRAW",
    GROUP,
    """
    IMPORT ; File = tickets.csv $
    DRAW ; N = 50 ; Rep $
    DRAW ; N = 0 $
    """,
    options=(
        Option("N", NUMBER, "How many rows; 0 restores the sample.", required=True),
        Option("Replacement", FLAG, "Draw with replacement: a row counts as often as it is drawn."),
    ),
)
def draw(session: Session, given: Statement) -> None:
    """Take a random sample of the current one.

    A further DRAW starts again from the sample as it was before the first, so DRAW can stand in a loop.
    """
    workspace = session.workspace
    whole, size = workspace.undrawn or workspace.sample, session.whole(given, "N")
    if size > whole.size and not (whole.size and "Replacement" in given):
        hint = "add ; Rep to draw with replacement" if whole.size else None
        raise given.error("N", f"{counted(size, 'row')} cannot be drawn from a sample of {whole.size:,}", hint)
    workspace.select(whole)
    if size:
        require_memory(2 * size, f"a draw of {size:,} rows")
        counts = np.bincount(
            workspace.random.choice(whole.size, size, replace="Replacement" in given), None, whole.size
        )
        workspace.sample, workspace.undrawn = Sample(row_numbers(whole.where).repeat(counts)), whole


@command(
    "SETPANEL",
    GROUP,
    """
    SAMPLE ; 1-12 $
    CREATE ; firm = Trn(4,0) ; year = 2000 + Trn(-4,0) ; sales = Rnu(1,9) $
    SETPANEL ; Group = firm ; Time = year ; Pds = ti $
    CREATE ; growth = sales - sales[-1] $
    """,
    options=(
        Option("Group", NAME, "The variable that identifies a group.", required=True),
        Option("Pds", NAME, "Create this variable: how many rows of the current sample each row's group has."),
        Option("Time", NAME, "The variable that a lag follows, so that a gap gives a missing value."),
    ),
)
def set_panel(session: Session, given: Statement) -> None:
    """Declare the panel. From then on a lag never crosses a group, and the rows need not be sorted.

    Without Time, a lag is the group's previous row. A row with no id is in no group.
    """
    workspace = session.workspace
    time = workspace.variable(given["Time"]) if "Time" in given else None
    panel = declare_panel(workspace, workspace.variable(given["Group"]), time)
    known = workspace.sample.complete([panel.group])
    if not known.size:
        raise given.error("Group", f"no row in the sample has a value of {panel.group_name}")
    sizes = np.bincount(groups := dense_ranks(known.values(panel.group)))
    if "Pds" in given:
        if given["Pds"].key in panel.keys:
            raise given.error("Pds", f"Pds would overwrite {given['Pds'].name}", "give it a new name, such as ti")
        session.assign(given["Pds"], Column(known.spread(sizes[groups].astype(float), workspace.total)))
    each = counted(sizes[0], "row") if sizes.min() == sizes.max() else f"{sizes.min():,} to {sizes.max():,} rows"
    session.show(Paragraph(f"The panel has {counted(len(sizes), 'group')} by {panel.group_name}, of {each} each."))
    if lacking := workspace.sample.size - known.size:
        session.notes([f"With no {panel.group_name}, and so in no group: {counted(lacking, 'row')}."])
    if time is not None and sizes.max() > 1 and (panel.links(-1) < 0).all():
        step = "1 day" if time.kind == "date" else "1"
        session.notes(
            [f"No two times in a group are {step} apart, so x[-1] is always missing. Time should count periods."]
        )
