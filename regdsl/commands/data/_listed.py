"""The stored variables that a list names, for commands that change them in place."""

from collections.abc import Sequence

from regdsl.errors import Error
from regdsl.runtime import terms
from regdsl.runtime.formulas import Variable
from regdsl.runtime.workspace import Workspace
from regdsl.syntax.nodes import Name, Node, text_of


def variables_in(workspace: Workspace, nodes: Sequence[Node]) -> list[Variable]:
    """A list that must be of plain variables, each once."""
    found = {}
    for node in terms.spelled_out(workspace, nodes):
        if not isinstance(node, Name) or (variable := workspace.variable(node)).key not in workspace.names:
            raise Error(f"{text_of(node)} is not a variable of the data", "CREATE one from it first", node.span)
        found[variable.key] = variable
    return list(found.values())
