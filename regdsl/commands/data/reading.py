"""READ: LIMDEP's own command for data, from a file or from the lines that follow it."""

from collections.abc import Iterable, Sequence

from regdsl.commands.data import importing
from regdsl.commands.data.importing import GROUP, READING_OPTIONS, REPLACE, adopt, choices_of, file_of
from regdsl.errors import Error, counted, listed
from regdsl.formats.conversion import converted
from regdsl.formats.decoding import decode, with_plain_ends
from regdsl.formats.freeformat import fields_of, free_table, pieces_of
from regdsl.formats.marks import has_real_code
from regdsl.formats.names import valid_names
from regdsl.formats.reading import Loaded, format_of, read_data, reading
from regdsl.runtime.options import NUMBER, Kind, Option, optional
from regdsl.runtime.registry import Statement, command
from regdsl.runtime.session import Session
from regdsl.syntax.values import parse

_NAMES = optional(Kind("names|1", lambda text: True if text == "1" else parse(text, "names")))
_NEED_A_HEADER = ("Sheet", "Header", "Delimiter", "Decimal", "Dates", "Text", "AllRows")


def _check(given: Statement) -> None:
    names = given.get("Names")
    if "File" not in given and not ("Nobs" in given and (names or "Nvar" in given)):
        raise Error("READ needs a File, or else Nobs and Names for the rows that follow it")
    seen = set()
    for name in names if isinstance(names, tuple) else ():
        if name.key in seen or name.key == "one":
            raise Error(f"the name {name.name} is {'given twice' if name.key in seen else 'reserved'}", None, name.span)
        seen.add(name.key)


@command(
    "READ",
    GROUP,
    """
    READ ; Nobs = 3 ; Nvar = 2 ; Names = year,output $
    2001 10.5
    2002 11.0
    2003 12.4
    """,
    options=(
        importing.FILE._replace(required=False, help="The file. Without it, the rows follow the command."),
        Option("Nobs", NUMBER, "How many rows to read."),
        Option("Nvar", NUMBER, "How many values a row has."),
        Option("Names", _NAMES, "The names, in the order of the values; or 1 if the first line holds them."),
        *READING_OPTIONS,
        REPLACE,
    ),
    takes_rows=lambda given: "File" not in given,
    check=_check,
)
def read(session: Session, given: Statement) -> None:
    """Read numbers in free format, from a file or from the lines after the command.

    Blanks, commas or tabs part the values, a short line continues on the next, and what is not a number is missing.
    Names bind by position, so a header line in the file becomes a row 1 of missing values, which counts toward Nobs.
    With a File and no list of Names, READ is IMPORT.
    """
    most = session.whole(given, "Nobs", low=1) or None
    count = session.whole(given, "Nvar", low=1, high=10**6) or None
    names = [name.name for name in given["Names"]] if isinstance(given.get("Names"), tuple) else []
    if "File" not in given:
        loaded = _inline(session, given, names, count, most or 0)
    elif format_of(path := file_of(session, given), choices := choices_of(session, given)) == "csv" and names:
        _refuse(given, _NEED_A_HEADER)
        with reading(path.name):
            lines = pieces_of(with_plain_ends(decode(data := path.read_bytes(), choices.encoding)))
            loaded = _free(session, given, lines, names, count, most, data)._replace(source=path.name)
    else:
        loaded = _cut(given, read_data(path, choices), names, count, most)
    if most and loaded.total < most:
        loaded.notes.append(f"Nobs is {most}, but the file ends after {counted(loaded.total, 'row')}.")
    adopt(session, given, *loaded)


def _refuse(given: Statement, options: Sequence[str]) -> None:
    for option in options:
        if option in given:
            raise given.error(option, f"{option} has no meaning in free format", "use IMPORT, or leave it out")


def _inline(session: Session, given: Statement, names: list[str], count: int | None, most: int) -> Loaded:
    _refuse(given, (*_NEED_A_HEADER, "Format", "Encoding"))
    for row in given.rows:
        if ";" in row.text or row.text.endswith("$"):
            raise Error("this is neither a row of data nor a command", "a command is VERB ; clause $", row)
    lines: list[tuple[int, str]] = []
    line = at = 0
    for row in given.rows:  # each Span would count its line from the top of the script
        line, at = line + row.source.count("\n", at, row.start) if lines else row.line, row.start
        lines.append((line, row.text.rstrip("\r\n")))
    if given.get("Names") is True and lines:
        names = valid_names(fields_of(lines.pop(0)[1], count or 1))
    if not lines:
        raise Error("no rows of data follow this command", "put them on the lines after the $, or name a File")
    loaded = _free(session, given, lines, names or [f"X{j + 1}" for j in range(count or 0)], count, most)
    if loaded.total < most:
        raise given.error("Nobs", f"Nobs is {most}, but the data that follow have {counted(loaded.total, 'row')}")
    return loaded


def _free(
    session: Session,
    given: Statement,
    lines: Iterable[tuple[int, str]],
    names: Sequence[str],
    count: int | None,
    most: int | None,
    data: bytes = b"",
) -> Loaded:
    names, notes = _first_names(given, names, count)
    table = free_table(lines, names, most)._replace(keeps_code=lambda: has_real_code(data))
    columns, more = converted(table, choices_of(session, given))
    return Loaded(columns, len(next(iter(columns.values()))), "the script", [*more, *notes])


def _cut(given: Statement, loaded: Loaded, names: Sequence[str], count: int | None, most: int | None) -> Loaded:
    """What IMPORT would read, cut to Nobs and Nvar and named by position."""
    names, notes = _first_names(given, names or list(loaded.columns), count)
    if len(names) > len(loaded.columns):
        raise given.error("Names", f"there are {len(names)} names, and the file has {listed(loaded.columns)}")
    if renamed := [f"{a} is {b}" for a, b in zip(names, loaded.columns, strict=False) if a.casefold() != b.casefold()]:
        notes.append(f"Names bind by position, and by the header {listed(renamed, most=20)}.")
    if most and most < loaded.total:
        notes.append(f"Nobs = {most} leaves {counted(loaded.total - most, 'row')} unread.")
    columns = {name: each.like(each.values[:most]) for name, each in zip(names, loaded.columns.values(), strict=False)}
    return Loaded(columns, min(most or loaded.total, loaded.total), loaded.source, [*loaded.notes, *notes])


def _first_names(given: Statement, names: Sequence[str], count: int | None) -> tuple[Sequence[str], list[str]]:
    if count is None or count == len(names):
        return names, []
    if count > len(names):
        raise given.error("Nvar", f"Nvar is {count}, but there are names for only {len(names)}: {listed(names)}")
    return names[:count], [f"Nvar = {count} leaves out {listed(names[count:])}."]
