"""How EXPORT marks what IMPORT would take for something else, in ways that other programs read as usual."""

import bisect
import re
from collections.abc import Sequence

REAL_CODE = b"-999e0"  # how a text file spells -999 where it is a number

# What other formats say in their properties.
KEEPS_CODE = "-999 is a number"
TEXT_COLUMN = "Text column"  # with a number after it; it holds the column's name
ROWS = "Rows written"

_BARE_VALUES = {"NA", "NAN", "NULL", "TRUE", "FALSE"}  # beside quoted words, these may be a first row of data
_NUMBER = r"[\d.]*([eE][-+]?\d+)?\**$"  # such as -1e-5, or -0.72** in a table
# After any apostrophes: an = sign; or else + - or @, and then something to work on and an operator or a bracket.
_FORMULA = rf"(?s)'*\s*(=|[-+@](?!{_NUMBER})(?=.*\w).*[-+*/^&(|!=])"
_NAME = r'("?)(?!\d)\w+\1'  # bare or in quotes
_QUOTED_CELL = r'"(?:(?P<zero_led>0\d+)"(?!")|[^"]*(?:""[^"]*)*")'


def inert(text: str) -> str:
    """With an apostrophe before it, if a spreadsheet would work it out as a formula."""
    return f"'{text}" if re.match(_FORMULA, text) else text


def restored(text: str) -> str:
    return text[1:] if text.startswith("'") and re.match(_FORMULA, text) else text


def has_prefix(levels: Sequence[str], signs: str) -> bool:
    """Whether any of the sorted texts begins with one of the signs."""
    return any(bisect.bisect_left(levels, sign) < bisect.bisect_left(levels, chr(ord(sign) + 1)) for sign in signs)


def with_real_code(rows: bytes) -> bytes:
    parts = rows.split(b'"')  # every other one is outside the quotes
    parts[::2] = re.sub(_whole_cell(b"-999"), REAL_CODE, b'"'.join(parts[::2])).split(b'"')
    return b'"'.join(parts)


def has_real_code(rows: bytes) -> bool:
    return bool(re.search(_whole_cell(REAL_CODE), rows))


def _whole_cell(cell: bytes) -> bytes:
    """A pattern for it between delimiters. Looking behind only after a match keeps the search quick."""
    return rb"%b(?<![^,\t\n]%b)(?![^,\t\r\n])" % (cell, cell)


def quoted_names(lines: Sequence[str], delimiter: str) -> list[str] | None:
    """The columns of text such as "007", or None if these first lines bear no sign of EXPORT.

    Their names are in quotes that they do not need, as all their cells are. Where every name is quoted, as many
    programs have it, that says nothing without a leading zero in each column. A bare name over one quoted column
    says only that the other lines are all data.
    """
    names, body = lines[0].rstrip().split(delimiter) if lines else [], "".join(lines[1:])
    if '"' not in body or not all(re.fullmatch(_NAME, name) for name in names):
        return None
    quoted, bare = [j for j, name in enumerate(names) if name[0] == '"'], [name for name in names if name[0] != '"']
    if bare and ({name.upper() for name in bare} <= _BARE_VALUES or not (quoted or len(names) == 1)):
        return None
    zero, other = "\0z", "\0q"  # what each quoted cell becomes
    body = re.sub(_QUOTED_CELL, lambda cell: zero if cell["zero_led"] else other, body)
    rows = [row for line in body.split("\n") if len(row := line.split(delimiter)) == len(names)]
    columns = [{row[j] for row in rows} for j in quoted or [0]]
    marked = all(cells <= {zero, other, ""} and (bare or zero in cells) for cells in columns)
    return [names[j].strip('"') for j in quoted] if rows and marked else None
