"""The commands that choose the current sample."""

from collections.abc import Sequence

import numpy as np

from regdsl.errors import Error
from regdsl.memory import require_memory
from regdsl.report.items import Note, Paragraph
from regdsl.runtime.expressions import Scope
from regdsl.runtime.formulas import apply
from regdsl.runtime.options import EXPRESSION, FLAG, NUMBER, Body, Option, many
from regdsl.runtime.registry import Statement, command
from regdsl.runtime.sample import Sample
from regdsl.runtime.session import Session
from regdsl.runtime.workspace import Workspace
from regdsl.syntax.nodes import Name, Node

GROUP = "The sample"
_CONDITION = Body(EXPRESSION._replace(shape="condition"), "Which rows.", most=1, too_many="join conditions with | or &")


@command(
    "SAMPLE",
    GROUP,
    """
    IMPORT ; File = houses.csv $
    SAMPLE ; 1-5,8,12-last $
    SAMPLE ; All $
    """,
    body=Body(
        many("All | 1-50,60,70-last", "ranges"),
        "Rows, or ranges of them; a bound may be a scalar.",
        most=1,
        too_many="join ranges with commas",
    ),
)
def sample(session: Session, given: Statement) -> None:
    """Replace the current sample. With no data yet, make that many rows."""
    workspace, scope = session.workspace, session.scope()
    parts = [(phrase.parts[0], phrase.parts[-1]) for phrase in given.body[0]]
    if len(parts) == 1 and all(isinstance(bound, Name) and bound.key == "all" for bound in parts[0]):
        workspace.resize(workspace.total)
        return
    ranges = [(_row(scope, first), _row(scope, last)) for first, last in parts]
    for (first, last), (_, node) in zip(ranges, parts, strict=True):
        if last < first:
            raise Error(f"the range {first}-{last} runs backwards", None, node.span)
    if not any(workspace.variables()):
        require_memory(total := max(last for _, last in ranges), f"each variable of {total:,} rows")
        workspace.total = max(workspace.total, total)
    select_ranges(workspace, [(first - 1, last) for first, last in ranges])


def select_ranges(workspace: Workspace, ranges: Sequence[tuple[int, int]]) -> None:
    if len(ranges) == 1:
        workspace.select(workspace.stretch(*ranges[0]))
        return
    chosen = np.zeros(workspace.total, dtype=bool)
    for start, stop in ranges:
        chosen[start:stop] = True
    workspace.select(Sample.of_mask(chosen))


def _row(scope: Scope, node: Node) -> int:
    workspace = scope.workspace
    if isinstance(node, Name) and node.key == "last" and not isinstance(workspace.find("last"), float):
        if not workspace.total:
            raise Error("there are no rows yet, so none is the last", "give a number", node.span)
        return workspace.total
    row = scope.whole(node, 1, what="a row")
    if row > workspace.total and any(workspace.variables()):
        hint = "write last for the last row, or RESET to start with new data"
        raise Error(f"there is no row {row}: the data have {workspace.total} rows", hint, node.span)
    return row


@command(
    "REJECT",
    GROUP,
    """
    IMPORT ; File = houses.csv $
    REJECT ; size < 1 | price > 150 $
    """,
    options=(Option("New", FLAG, "Start from all the rows.", exact=True),),
    body=_CONDITION,
)
def reject(session: Session, given: Statement) -> None:
    """Remove rows from the current sample.

    Here a missing value compares as -999, so x < 0 removes it and x = 1 does not.
    """
    workspace, scope = session.workspace, session.scope()
    scope.missing_as_code = True
    if "New" in given:
        workspace.resize(workspace.total)
    workspace.sample = workspace.sample.keeping(apply("=", scope.formula(given.body[0]), 0.0))
    _say_size(session)


@command(
    "INCLUDE",
    GROUP,
    """
    IMPORT ; File = houses.csv $
    INCLUDE ; New ; size > 2 $
    """,
    options=(Option("New", FLAG, "Start from no rows.", exact=True),),
    body=_CONDITION,
)
def include(session: Session, given: Statement) -> None:
    """Add the rows where a condition is known to be true."""
    workspace, scope = session.workspace, session.scope()
    before = workspace.sample
    workspace.resize(workspace.total)  # the condition is about all the rows, its statistics too
    condition = scope.formula(given.body[0])
    if "New" not in given:
        condition = apply("|", condition, before.membership(workspace.total))
    workspace.select(workspace.sample.keeping(condition))
    _say_size(session)


def _say_size(session: Session) -> None:
    workspace = session.workspace
    session.show(Paragraph(f"The sample has {workspace.sample.size:,} of {workspace.total:,} rows."))


@command("SKIP", GROUP, "SKIP $", aliases=("NOSKIP",))
def skip(session: Session, given: Statement) -> None:
    """Has no effect, since rows with missing values are always left out."""
    session.show(Note("Rows with missing values are always left out; SKIP and NOSKIP change nothing."))


@command("ROWS", GROUP, "ROWS ; 100000 $", body=Body(NUMBER, "LIMDEP's size for the data area.", most=1))
def rows(session: Session, given: Statement) -> None:
    """Has no effect, since there is no limit on rows."""
    session.show(Note("There is no limit on rows, so ROWS changes nothing."))
