"""RENAME."""

from collections.abc import Callable

from regdsl.commands.data.names import GROUP
from regdsl.errors import Error
from regdsl.runtime.formulas import Variable
from regdsl.runtime.functions import FUNCTIONS
from regdsl.runtime.options import Body, many
from regdsl.runtime.registry import Statement, command
from regdsl.runtime.session import Session
from regdsl.runtime.workspace import Entry, Namelist
from regdsl.syntax.nodes import Name, before_bracket, name_node, with_names


@command(
    "RENAME",
    GROUP,
    """
    IMPORT ; File = houses.csv $
    RENAME ; size = area $
    """,
    body=Body(many("old = new", "data.renamings"), "A variable, scalar, matrix or namelist, and its new name."),
)
def rename(session: Session, given: Statement) -> None:
    """Give something another name. Namelists and the panel follow it."""
    for clause in given.body:
        for renaming in clause:
            _rename(session, *renaming.parts)


def _rename(session: Session, old: Name, new: Name) -> None:
    workspace = session.workspace
    value = workspace.get(old)
    if (key := old.key if old.key in workspace.names else getattr(value, "key", "")) not in workspace.names:
        raise Error(
            f"{old.name} is built in, and cannot be renamed", f"copy it, as in {new.name} = {old.name}", old.span
        )
    if new.key != key and new.key in workspace.names:
        raise Error(f"the name {new.name} is in use", f"choose another, or first DELETE ; {new.name} $", new.span)

    def followed(name: Name) -> Name:
        function = name.key in FUNCTIONS and before_bracket(name)
        meant = name.key == key or (isinstance(value, Variable) and workspace.find(name.key) is value)
        return name_node(new.name, name.span) if meant and not function else name

    before = {each: _following(entry, followed) for each, entry in workspace.names.items()}
    del workspace.names[key]
    session.notes([workspace.assign(new.name, before[key].value, new.span, before[key].from_file)])
    before[key] = workspace.names[new.key]
    workspace.names = {new.key if each == key else each: entry for each, entry in before.items()}  # in the same order
    if (panel := workspace.panel) is not None:
        group, time = (
            new.name if str(name).casefold() == key else name for name in (panel.group_name, panel.time_name)
        )
        workspace.panel = panel._replace(group_name=str(group), time_name=time)


def _following(entry: Entry, followed: Callable[[Name], Name]) -> Entry:
    return entry._replace(value=with_names(entry.value, followed)) if isinstance(entry.value, Namelist) else entry
