"""What the time-series commands ask of their rows."""

import numpy as np

from regdsl.arrays import Integers, Where
from regdsl.engine.blocks import Step, Stored
from regdsl.errors import Error
from regdsl.runtime.panel import Panel
from regdsl.runtime.sample import Sample
from regdsl.runtime.session import Session

GROUP = "Time series"


def drawn(session: Session) -> bool:
    """Whether DRAW or a bootstrap picked the rows at random."""
    return session.workspace.undrawn is not None or session.workspace.resampled


def require_order(session: Session, what: str) -> None:
    if drawn(session):
        hint = "drawing rows destroys their serial correlation; after DRAW, DRAW ; N = 0 $ restores the sample"
        raise Error(f"{what} needs rows in their order, and these were drawn at random", hint)


def require_series(session: Session, sample: Sample, what: str) -> None:
    """Refuse rows that are not successive periods of one series. Missing rows at either end do no harm."""
    require_order(session, what)
    where, panel = sample.places(0, sample.size), session.workspace.panel
    if panel is not None:
        if len(changes := np.flatnonzero(np.diff(panel.group.at(where)) != 0)):
            message = f"{what} needs one series, and another {panel.group_name} begins in row"
            raise Error(f"{message} {sample.row_number(changes[0] + 1)}", f"add ; For[{panel.group_name}] or ; If[...]")
        if panel.time is not None:
            time = panel.time.at(where)
            if len(breaks := np.flatnonzero(np.diff(time) != 1)):
                before, after = map(panel.time.shown, time[breaks[0] : breaks[0] + 2].tolist())
                message = f"the series has a gap at row {sample.row_number(breaks[0] + 1)}"
                hint = f"{what} needs successive periods, in order; SORT the rows, or use an unbroken stretch"
                raise Error(f"{message}: {panel.time_name} goes from {before} to {after}", hint)
            return
    if not isinstance(where, slice) and len(breaks := np.flatnonzero(np.diff(where) != 1)):
        first, last = int(where[breaks[0]]) + 2, int(where[breaks[0] + 1])
        rows = f"row {first} is" if first == last else f"rows {first} to {last} are"
        hint = f"{what} needs successive rows; fill in the gap, or use SAMPLE for an unbroken stretch"
        raise Error(f"the series has a gap: {rows} missing or outside the sample", hint)


def panel_clock(panel: Panel, sample: Sample, lags: int) -> Step[Where]:
    """Reads a rising time for each row, with a leap between groups that no lag spans."""
    group, steps = panel.group.at(sample.where), np.diff(panel.periods[sample.where], prepend=np.nan)
    begins = np.diff(group, prepend=np.nan) != 0
    runs = group[begins & ~np.isnan(group)]
    if len(np.unique(runs)) < len(runs) or (steps[~begins] < 0).any():
        hint = f"SORT by {panel.group_name} and time; or, if Pds is the size of each group, add ; Panel"
        raise Error("Newey and West's covariance needs each group's rows together and in order", hint)
    steps[begins] = np.nan
    return Stored(np.ceil(np.fmin(steps, lags + 1).round(6)).cumsum().astype(np.intp)).read


def rows_after(panel: Panel | None, last: int, total: int) -> Integers:
    """The rows of the periods that follow a row's."""
    if panel is None:
        return np.arange(last + 1, total)
    links, rows = panel.links(1), []
    while (last := links[last]) >= 0:
        rows.append(last)
    return np.array(rows, dtype=np.intp)
