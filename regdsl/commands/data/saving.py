"""Data out: EXPORT for other programs, and SAVE and LOAD for the whole workspace."""

from pathlib import Path

from regdsl.columns import Column, Series
from regdsl.commands.data.importing import FILE, FORMAT, GROUP
from regdsl.commands.data.names import single_column
from regdsl.errors import Error, counted, listed
from regdsl.formats.names import valid_names
from regdsl.memory import require_memory
from regdsl.report.items import Paragraph
from regdsl.runtime import terms
from regdsl.runtime.options import FLAG, SAMPLE_OPTIONS, TERMS, Body, Option, choice
from regdsl.runtime.paths import input_path, output_path
from regdsl.runtime.registry import Statement, command
from regdsl.runtime.session import Session

OVERWRITE = Option("Replace", FLAG, "Overwrite a file even though it was imported.", exact=True)
_WORKSPACE = """
    IMPORT ; File = houses.csv $
    SAVE ; File = houses.ws $
    RESET $
    LOAD ; File = houses.ws $
    """


def target_of(session: Session, given: Statement, option: str = "File") -> Path:
    try:
        return output_path(session, given[option], "Replace" in given)
    except Error as error:
        raise given.error(option, error.message, error.hint) from None


@command(
    "EXPORT",
    GROUP,
    """
    IMPORT ; File = houses.csv $
    EXPORT ; size,price ; File = houses.xlsx $
    """,
    aliases=("WRITE",),
    options=(
        FILE._replace(help="It may end in .csv, .tsv, .xlsx, .parquet, .dta or .sav."),
        FORMAT._replace(
            kind=choice("CSV", "TSV", "XLS", "XLSX", "Excel", "Parquet", "DTA", "Stata", "SAV", "SPSS"),
            help="What to write, if the suffix does not say.",
        ),
        OVERWRITE,
        *(option._replace(exact=True) for option in SAMPLE_OPTIONS if option.name != "For"),
    ),
    body=Body(TERMS, "Variables or terms; by default all the variables.", least=0),
)
def export(session: Session, given: Statement) -> None:
    """Write the current sample to a file, in full precision."""
    from regdsl.formats.exporting import write_data

    sample, columns = session.workspace.sample, _chosen(session, given)
    if not columns or not sample.size:
        raise Error("there is nothing to write", "the sample is empty" if columns else "there are no variables")
    require_memory(
        sample.size * sum(each.on_disk or not sample.covers(sample.size) for each in columns.values()), "this file"
    )
    path = target_of(session, given)
    written = {name: Column(sample.values(series), series.kind, series.levels) for name, series in columns.items()}
    notes = write_data(path, written, given.get("Format"))
    session.show(Paragraph(f"Wrote {path.name}: {counted(sample.size, 'row')} of {listed(columns)}."))
    session.notes(notes)


def _chosen(session: Session, given: Statement) -> dict[str, Series]:
    if not given.body:
        return {variable.name: variable for variable in session.workspace.variables()}
    wanted = terms.resolve(session.scope(), [node for clause in given.body for node in clause])
    chosen = {term.label: single_column(term) for term in wanted}
    return dict(zip(valid_names(chosen), chosen.values(), strict=True))


@command("SAVE", GROUP, _WORKSPACE, options=(FILE._replace(help="It may have any name."), OVERWRITE))
def save(session: Session, given: Statement) -> None:
    """Write the whole workspace to one file.

    It holds the data, sample, dates, panel, scalars, matrices, namelists, strings, procedures, the state of the random
    numbers, and kept results such as B and VARB. A model itself is not saved: fit it again to predict from it.
    """
    from regdsl.formats.archive import write_archive
    from regdsl.runtime.packing import packed

    write_archive(path := target_of(session, given), packed(session.workspace))
    session.show(Paragraph(f"Saved {path.name}: {_contents(session)}."))


@command("LOAD", GROUP, _WORKSPACE, options=(FILE._replace(help="A file that SAVE wrote."),))
def load(session: Session, given: Statement) -> None:
    """Replace the workspace with a saved one."""
    from regdsl.formats.archive import read_archive
    from regdsl.runtime.packing import unpacked

    path = input_path(session, given["File"])
    session.workspace.become(read_archive(path, unpacked))
    session.show(Paragraph(f"Loaded {path.name}: {_contents(session)}."))


def _contents(session: Session) -> str:
    workspace = session.workspace
    variables = len(list(workspace.variables()))
    parts = [f"{counted(workspace.total, 'row')} of {counted(variables, 'variable')}"]
    for count, noun in ((len(workspace.names) - variables, "other name"), (len(workspace.procedures), "procedure")):
        parts += [counted(count, noun)] * (count > 0)
    if not workspace.sample.covers(workspace.total):
        parts.append(f"a sample of {workspace.sample.size:,}")
    return listed(parts)
