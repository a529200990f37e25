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
_ZERO_LED, _QUOTED = "\0z", "\0q"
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
    names = lines[0].rstrip().split(delimiter) if lines else []
    if not any('"' in line for line in lines[1:]) or not all(re.fullmatch(_NAME, name) for name in names):
        return None
    quoted = [j for j, name in enumerate(names) if name[0] == '"']
    bare = {name.upper() for name in names if name[0] != '"'}
    if (not quoted and len(names) > 1) or (bare and bare <= _BARE_VALUES):
        return None
    rows = [row for row in _outlines("".join(lines[1:]), delimiter) if len(row) == len(names)]
    columns = [{row[j] for row in rows} for j in quoted or [0]]
    if not rows or not all(cells <= {_ZERO_LED, _QUOTED, ""} and (bare or _ZERO_LED in cells) for cells in columns):
        return None
    return [names[j].strip('"') for j in quoted]


def _outlines(text: str, delimiter: str) -> list[list[str]]:
    """The rows, with a stand-in for each quoted cell."""
    text = re.sub(_QUOTED_CELL, lambda cell: _ZERO_LED if cell["zero_led"] else _QUOTED, text)
    return [line.split(delimiter) for line in text.split("\n")]
