"""The commands that make, show and remove names."""

from collections.abc import Sequence

from regdsl.columns import Series, row_numbers
from regdsl.errors import Error
from regdsl.report.items import Cell, Item, Style, Table
from regdsl.runtime import terms
from regdsl.runtime.options import SAMPLE_OPTIONS, TERMS, Body, Option, many
from regdsl.runtime.registry import Statement, command
from regdsl.runtime.sample import Sample
from regdsl.runtime.session import Session
from regdsl.runtime.workspace import Namelist, Workspace, kind_of
from regdsl.syntax.nodes import Name, Node, Wildcard, text_of

GROUP = "Variables"
DELETE_OPTION = Option("Delete", many("names", "terms", " "), "Remove these names.", exact=True)


@command(
    "NAMELIST",
    GROUP,
    """
    IMPORT ; File = tickets.csv $
    NAMELIST ; hall = Capacity,AvgPrice ; x = One,hall,Time $
    """,
    body=Body(many("name = list", "definition"), "The list may hold any term, and other namelists."),
)
def namelist(session: Session, given: Statement) -> None:
    """Name a list of terms."""
    for name, *nodes in given.body:
        members = terms.spelled_out(session.workspace, nodes)
        terms.resolve(session.scope(), members)  # a mistake shows here, not where the list is used
        session.assign(name, Namelist(tuple(members)))


@command(
    "DELETE",
    GROUP,
    """
    CALC ; a = 1 $
    DELETE ; a $
    """,
    body=Body(TERMS, "Variables, scalars, matrices or namelists; inc* matches variables."),
)
def delete_names(session: Session, given: Statement) -> None:
    """Remove names, so that they are free for another use."""
    delete(session, [node for clause in given.body for node in clause])


def delete(session: Session, nodes: Sequence[Node], kind: str | None = None) -> None:
    workspace = session.workspace
    doomed = set()
    for node in nodes:
        for name in terms.spelled_out(workspace, [node]) if isinstance(node, Wildcard) else [node]:
            if not isinstance(name, Name):
                raise Error(f"{text_of(name)} is not a name", None, name.span)
            value = workspace.get(name)
            key = name.key if name.key in workspace.names else getattr(value, "key", None)
            if key not in workspace.names:
                raise Error(f"{name.name} is built in, and cannot be deleted", None, name.span)
            if kind not in (None, kind_of(value)):
                raise Error(f"{name.name} is a {kind_of(value)}, not a {kind}", "DELETE removes any name", name.span)
            doomed.add(key)
    for key in doomed:
        del workspace.names[key]


@command("RESET", GROUP, "RESET $")
def reset(session: Session, given: Statement) -> None:
    """Empty the workspace, and start the random numbers again."""
    session.workspace.become(Workspace())


@command(
    "LIST",
    GROUP,
    """
    IMPORT ; File = houses.csv $
    LIST ; size,price,price/size ; If[size > 2] $
    """,
    options=tuple(option._replace(exact=True) for option in SAMPLE_OPTIONS),
    body=Body(TERMS, "Variables or terms."),
)
def list_rows(session: Session, given: Statement) -> None:
    """Print variables over the current sample."""
    chosen = terms.resolve(session.scope(), [node for clause in given.body for node in clause])
    sample, columns = session.workspace.sample, [(term.label, single_column(term)) for term in chosen]
    session.show(lambda: [listing(sample, columns)])


def single_column(term: terms.Term) -> Series:
    if term.category and len(term.factors) > 1:
        raise Error(f"{term.label} stands for several columns", "list its variables instead")
    return term.series


def listing(sample: Sample, columns: Sequence[tuple[str, Series]], title: str = "") -> Item:
    """A table with a row for each row of the sample."""
    cells: list[list[Cell]] = [(row_numbers(sample.where) + 1).tolist()]
    styles: list[Style] = ["number"]
    for _, series in columns:
        values = sample.values(series).tolist()
        cells.append(values if series.kind == "number" else [series.shown(value) or "missing" for value in values])
        styles.append("number" if series.kind == "number" else "text")
    return Table(["Row", *(label for label, _ in columns)], list(zip(*cells, strict=True)), title, styles)
