"""Changes to the data that are there: RECODE, SORT and RENAME."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from regdsl.arrays import Mask, Vector
from regdsl.columns import MISSING_CODE, Column, codes_of, positions, row_numbers
from regdsl.commands.data.names import GROUP, single_column
from regdsl.engine.ordering import stable_order
from regdsl.errors import Error, counted
from regdsl.runtime import terms
from regdsl.runtime.expressions import Scope, is_missing_code
from regdsl.runtime.formulas import Variable
from regdsl.runtime.functions import FUNCTIONS
from regdsl.runtime.options import FLAG, TERMS, Body, Kind, Option, many
from regdsl.runtime.rearranging import for_each, retire_model, stored
from regdsl.runtime.registry import Statement, command
from regdsl.runtime.session import Session
from regdsl.runtime.workspace import Entry, Namelist, Workspace
from regdsl.syntax.nodes import Name, Node, Phrase, Text, Word, name_node, text_of, with_names
from regdsl.syntax.values import parse


def variables_in(workspace: Workspace, nodes: Sequence[Node]) -> list[Variable]:
    """A list that must be of plain variables, each once."""
    found = {}
    for node in terms.spelled_out(workspace, nodes):
        if not isinstance(node, Name) or (variable := workspace.variable(node)).key not in workspace.names:
            raise Error(f"{text_of(node)} is not a variable of the data", "CREATE one from it first", node.span)
        found[variable.key] = variable
    return list(found.values())


def _is_rule(clause: Sequence[Any]) -> bool:
    return len(clause) > 2 and isinstance(clause[-2], Word)


def _check_recode(given: Statement) -> None:
    for i, clause in enumerate(given.body):
        if _is_rule(clause) != bool(i):
            message = "RECODE takes its variables first, and then rules such as 1,2 = 5"
            raise Error(message, "write RECODE ; x ; 1,2 = 5 ; 10/20 = 1 ; * = 0 $", clause[0].span)


@command(
    "RECODE",
    GROUP,
    """
    IMPORT ; File = houses.csv $
    CREATE ; band = price $
    RECODE ; band ; 0/80 = "low" ; 80/120 = "middle" ; * = "high" $
    """,
    body=Body(
        Kind("x ; 1,2 = 5 ; 10/20 = 1 ; * = 0", lambda text: parse(text, "data.rule" if "=" in text else "terms")),
        "The variables, and then the rules. A range includes its ends, and */5 or 5/ * leaves one open.",
        least=2,
    ),
    check=_check_recode,
)
def recode(session: Session, given: Statement) -> None:
    """Change values in the current sample: each row takes the first rule that its old value meets.

    * and ranges leave missing values alone; -999 matches one, and assigns one. The new values may be text if every
    row gets text.
    """
    workspace, scope = session.workspace, session.scope()
    for variable in variables_in(workspace, given.body[0]):
        old = stored(variable, workspace.total)
        waiting = stored(workspace.sample.membership(workspace.total), workspace.total).values > 0
        changes: list[tuple[Mask, str | float]] = []
        for *olds, _, new in given.body[1:]:
            met = waiting & np.logical_or.reduce([_meets(scope, variable, old.values, node) for node in olds])
            waiting &= ~met
            value = new.value if isinstance(new, Text) else math.nan if is_missing_code(new) else scope.number(new)
            changes.append((met, value))
        workspace.assign(variable.name, _recoded(variable.name, old, changes))


def _meets(scope: Scope, variable: Variable, values: Vector, node: Node) -> Mask:
    if isinstance(node, Word):
        return ~np.isnan(values)
    if is_missing_code(node):
        return np.isnan(values) | (values == MISSING_CODE)
    if isinstance(node, Text) != (variable.kind == "text"):
        holds, hint = ("text", "put each old value in quotes") if variable.kind == "text" else ("numbers", None)
        raise Error(f"{variable.name} holds {holds}, so it never equals {text_of(node)}", hint, node.span)
    if isinstance(node, Text):
        return values == positions([node.value], variable.levels)[0] if node.value else np.isnan(values)
    first, last = (node.parts[0], node.parts[-1]) if isinstance(node, Phrase) else (node, node)
    low = -math.inf if isinstance(first, Word) else scope.number(first)
    high = math.inf if isinstance(last, Word) else scope.number(last)
    if high < low:
        raise Error(f"the range {text_of(node)} runs backwards", "write the lower end first", node.span)
    return (values >= low) & (values <= high)


def _recoded(name: str, old: Column, changes: Sequence[tuple[Mask, str | float]]) -> Column:
    kinds = {isinstance(value, str) for _, value in changes if value == value} or {old.kind == "text"}
    if len(kinds) > 1:
        raise Error("the new values must be all numbers or all text")
    to_text, from_text = kinds.pop(), old.kind == "text"
    kept = ~np.isnan(old.values) & ~np.logical_or.reduce([met for met, _ in changes])
    if to_text != from_text and kept.any():
        message = f"{name} would mix numbers and text: {counted(int(kept.sum()), 'row')} would keep the old value"
        raise Error(message, "end with a rule for *, and have all rows in the sample")
    values, texts = old.values.copy(), list(old.levels)
    for met, value in changes:
        if isinstance(value, str):
            texts.append(value)
        values[met] = len(texts) - 1 if isinstance(value, str) else value
    if not to_text:
        return Column(values, "number" if from_text or not kept.any() else old.kind)
    codes = codes_of(values)
    used = np.bincount(codes + 1, minlength=len(texts) + 1)[1:].tolist()
    return Column.of_codes(codes, [text if count else "" for text, count in zip(texts, used, strict=True)])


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
        function = name.key in FUNCTIONS and name.span.source[name.span.end :].lstrip().startswith("(")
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
