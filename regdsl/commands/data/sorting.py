"""SORT."""

import numpy as np

from regdsl.columns import Column, row_numbers
from regdsl.commands.data._listed import variables_in
from regdsl.commands.data.names import GROUP, single_column
from regdsl.engine.ordering import stable_order
from regdsl.errors import Error
from regdsl.runtime import terms
from regdsl.runtime.options import FLAG, TERMS, Option
from regdsl.runtime.rearranging import for_each, retire_model, stored
from regdsl.runtime.registry import Statement, command
from regdsl.runtime.session import Session


@command(
    "SORT",
    GROUP,
    """
    IMPORT ; File = houses.csv $
    SORT ; Lhs = price ; Descending $
    """,
    options=(
        Option("Lhs", TERMS, "The keys, the main one first.", required=True),
        Option("Rhs", TERMS, "Move only the keys and these variables, and not whole rows."),
        Option("Descending", FLAG, "The largest first."),
    ),
)
def sort(session: Session, given: Statement) -> None:
    """Sort the rows of the current sample. Ties keep their order, and missing keys go last."""
    workspace = session.workspace
    rows = row_numbers(workspace.sample.where)
    if (np.diff(rows) == 0).any():
        raise Error("rows that were drawn more than once cannot be sorted", "DRAW ; N = 0 $ restores the sample")
    keys = [single_column(term).at(rows) for term in terms.resolve(session.scope(), given["Lhs"])]
    order = np.arange(workspace.total)
    order[rows] = rows[stable_order([-key for key in keys] if "Descending" in given else keys)]
    everything = list(workspace.variables())
    moving = variables_in(workspace, [*given["Lhs"], *given["Rhs"]]) if "Rhs" in given else everything
    if (order[rows] == rows).all():
        return
    session.notes(retire_model(workspace))

    def moved(column: Column) -> Column:
        return column.like(column.values.take(order))

    columns = for_each(moved, (stored(variable, workspace.total) for variable in moving), workspace.total)
    for variable, column in zip(moving, columns, strict=True):
        workspace.assign(variable.name, column)
    whole_rows, names = len(moving) == len(everything), {variable.key for variable in moving}
    if whole_rows and workspace.labels is not None:
        workspace.labels = workspace.labels[order]
    if (panel := workspace.panel) is not None:
        if whole_rows or panel.group_name.casefold() in names:
            panel = panel._replace(group=moved(panel.group))
        if panel.time is not None and (whole_rows or str(panel.time_name).casefold() in names):
            panel = panel._replace(time=moved(panel.time))
        panel.check()
        workspace.panel = panel
