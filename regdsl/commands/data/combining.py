"""Data from a second file: more rows, or more columns."""

from collections.abc import Sequence

import numpy as np

from regdsl.arrays import Integers
from regdsl.columns import Column, codes_of
from regdsl.commands.data._listed import variables_in
from regdsl.commands.data.importing import FILE, GROUP, READING_OPTIONS, adopt, assign_all, described, loaded_from
from regdsl.engine.ordering import dense_ranks
from regdsl.errors import Error, counted, listed
from regdsl.memory import require_memory
from regdsl.report.items import Paragraph
from regdsl.runtime.formulas import Variable
from regdsl.runtime.options import FLAG, TERMS, Option
from regdsl.runtime.rearranging import declare_panel_again, for_each, retire_model, stored
from regdsl.runtime.registry import Statement, command
from regdsl.runtime.session import Session

_HOLDS = {"number": "numbers", "date": "dates", "text": "text"}


@command(
    "APPEND",
    GROUP,
    """
    IMPORT ; File = houses.csv $
    APPEND ; File = houses.csv $
    """,
    options=(FILE, *READING_OPTIONS),
)
def append(session: Session, given: Statement) -> None:
    """Add the rows of a file below the data, matching columns by name.

    What either side lacks is missing, and the sample becomes all rows.
    """
    workspace = session.workspace
    old = {variable.key: variable for variable in workspace.variables()}
    loaded = loaded_from(session, given, old.values())
    if not old:
        adopt(session, given, *loaded)
        return
    above, below = workspace.total, loaded.total
    new = {name.casefold(): column for name, column in loaded.columns.items()}
    names = {name.casefold(): name for name in [*loaded.columns, *(variable.name for variable in old.values())]}
    require_memory(len(names) * (above + below), "the data with these rows")
    blanks = Column(np.full(above, np.nan)), Column(np.full(below, np.nan))

    def stack(key: str) -> Column:
        return _joined(names[key], stored(old.get(key, blanks[0]), above), new.get(key, blanks[1]), loaded.source)

    stacked = dict(zip(names.values(), for_each(stack, names, above + below), strict=True))
    notes = [*loaded.notes, *retire_model(workspace)]
    for name, column in stacked.items():
        if name.casefold() in old:
            workspace.assign(name, column)
    notes += assign_all(session, {name: column for name, column in stacked.items() if name.casefold() not in old})
    workspace.resize(above + below)
    declare_panel_again(workspace)
    session.show(Paragraph(f"Added {counted(below, 'row')} from {loaded.source}, which makes {workspace.total:,}."))
    for side, others, where in ((old, new, "new"), (new, old, "old")):
        if lacking := [names[key] for key in side if key not in others]:
            notes.append(f"The {where} rows have no {listed(lacking, 'or')}.")
    session.notes(notes)


def _joined(name: str, top: Column, bottom: Column, source: str) -> Column:
    """The values of a variable and then those of a file's column."""
    values = np.concatenate([top.values, bottom.values])
    if top.kind == bottom.kind == "text" and top.levels != bottom.levels:
        values[len(top) :] += len(top.levels)
        return Column.of_codes(codes_of(values), top.levels + bottom.levels)
    if top.kind == bottom.kind or np.isnan(bottom.values).all():
        return top.like(values)
    if np.isnan(top.values).all():
        return bottom.like(values)
    message = f"{name} holds {_HOLDS[top.kind]} in the data, and {_HOLDS[bottom.kind]} in {source}"
    raise Error(message, "if a word there means missing, name it in Missing =; or RENAME the variable")


@command(
    "MERGE",
    GROUP,
    """
    IMPORT ; File = houses.csv $
    CREATE ; id = _OBSNO $
    EXPORT ; id,size ; File = sizes.csv $
    DELETE ; size $
    MERGE ; File = sizes.csv ; By = id $
    """,
    options=(
        FILE,
        Option("By", TERMS, "The keys, which the data and the file both have.", required=True),
        *READING_OPTIONS,
        Option("Replace", FLAG, "Let the file's columns replace variables of the same name."),
    ),
)
def merge(session: Session, given: Statement) -> None:
    """Add the columns of a file, matching rows by key.

    The rows, their order and the sample stay as they are. A row with no match gets missing values, a missing key
    matches nothing, and a key that the file repeats is an error.
    """
    workspace = session.workspace
    keys = variables_in(workspace, given["By"])
    loaded = loaded_from(session, given, keys)
    columns, spelled = dict(loaded.columns), {name.casefold(): name for name in loaded.columns}
    if absent := [key.name for key in keys if key.key not in spelled]:
        raise given.error("By", f"{loaded.source} has no column {absent[0]}", f"it has {listed(columns)}")
    partners = _partners(keys, workspace.total, [columns.pop(spelled[key.key]) for key in keys], loaded.source)
    if not columns:
        raise Error(f"{loaded.source} has no columns besides the keys")
    if (taken := [name for name in columns if name.casefold() in workspace.names]) and "Replace" not in given:
        raise Error(f"the data already have {listed(taken)}", "RENAME first, or add ; Replace")
    added = {name: column.like(np.append(column.values, np.nan)[partners]) for name, column in columns.items()}
    notes = [*loaded.notes, *assign_all(session, added)]
    if workspace.panel is not None and not workspace.panel.keys.isdisjoint(map(str.casefold, added)):
        declare_panel_again(workspace)
    matched, unused = int((partners >= 0).sum()), loaded.total - int(np.count_nonzero(np.bincount(partners + 1)[1:]))
    counts = f"{matched:,} of {counted(workspace.total, 'row')} matched, {workspace.total - matched:,} unmatched"
    session.show(Paragraph(f"Added {described(added)} from {loaded.source}: {counts}."))
    session.notes([*notes, f"In the file, {counted(unused, 'row')} matched nothing." if unused else None])


def _partners(keys: Sequence[Variable], total: int, columns: Sequence[Column], source: str) -> Integers:
    """For each row of the data, the file's row with the same keys, or -1."""
    known, codes = np.ones(total + len(columns[0]), dtype=bool), np.zeros(0, dtype=np.intp)
    for j, (key, column) in enumerate(zip(keys, columns, strict=True)):
        both = _joined(key.name, stored(key, total), column, source)
        known &= ~np.isnan(both.values)
        own = codes_of(both.values) + 1 if both.kind == "text" else dense_ranks(both.values)
        codes = dense_ranks(codes * (own.max() + 1) + own) if j else own
    rows = np.flatnonzero(known[total:])
    theirs, lookup = codes[total:][rows], np.full(codes.max() + 1, -1)
    if len(repeated := rows[np.bincount(theirs)[theirs] > 1]):
        shown = (
            f"{key.name} = {each.shown(each.values[repeated[0]])}" for key, each in zip(keys, columns, strict=True)
        )
        raise Error(f"{source} has {listed(shown)} more than once", "a key must pick one row of the file: add to By")
    lookup[theirs] = rows
    return lookup[codes[:total]]
