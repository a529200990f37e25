"""LIMDEP's free format: numbers between blanks, commas or tabs, which bind to names by position."""

import array
import math
import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from regdsl.arrays import Vector
from regdsl.columns import Column
from regdsl.errors import Error, counted, listed
from regdsl.formats.cells import is_missing, number_in
from regdsl.formats.names import name_of
from regdsl.formats.table import Table

_PIECE = 2**20  # characters
_GAP = re.compile(r"\s*,\s*|\s+")
_TWO_NUMBERS = re.compile(r"[-+.\d]\S*\s+[-+.\d]")
_QUOTED = re.compile(r'"([^"]*)"')


def fields_of(line: str, count: int, tabs: int = 0) -> list[str]:
    """The values in a line that should hold `count`, where a full line has `tabs`. One between two commas is empty."""
    if '"' in line:
        line = _QUOTED.sub(lambda quoted: _GAP.sub("_", quoted[1].strip()) or ".", line)
    for mark in ",\t":  # a line of a spreadsheet's export may have blanks inside a cell, or empty cells
        if len(cells := line.split(mark)) >= max(count, 2) and (mark == "," or len(cells) in (count, tabs + 1)):
            cells = [cell.strip() for cell in cells]
            if not any(_TWO_NUMBERS.match(cell) for cell in cells):
                return cells
    return _GAP.split(line.strip().removesuffix(",").rstrip())


def pieces_of(text: str) -> Iterator[tuple[int, str]]:
    """The first line, and then many lines at a time, each with the number of its first."""
    start, number = 0, 1
    while start < len(text):
        stop = text.find("\n", start + _PIECE * (start > 0)) + 1 or len(text)
        yield number, text[start:stop]
        start, number = stop, number + text.count("\n", start, stop)


def free_table(pieces: Iterable[tuple[int, str]], names: Sequence[str], most: int | None) -> Table:
    """Up to `most` rows. Each starts on a new line, and a short line continues on the next."""
    count, values, notes = len(names), array.array("d"), []
    longer = wrapped = words = began = tabs = 0
    limit = count * most if most else math.inf
    unread: list[int] = []

    def irregular() -> Iterator[tuple[int, str]]:
        """The lines that need care. Whole rows of bare numbers go straight into `values`."""
        for first, piece in pieces:
            plain = _plain_rows(piece, count) if len(piece) > _PIECE and values and not len(values) % count else None
            if plain is not None and len(values) + len(plain) <= limit:
                values.frombytes(plain.tobytes())
            else:
                yield from enumerate(piece.split("\n"), first)

    for number, line in irregular():
        if not (line := line.rstrip("\x1a")).strip():
            continue
        if len(values) == limit:
            unread.append(number)
            continue
        if not values and all(line.split("\t")):
            tabs = line.count("\t")
        if ";" in line and len(values) < count:
            raise Error(f"line {number} has semicolons, which free format does not", "IMPORT reads such a file")
        fields, room = fields_of(line, count, tabs), count - len(values) % count
        found = [_value(field) for field in fields[:room]]
        strays = sum(not is_missing(field) for field, value in zip(fields, found, strict=False) if value != value)
        if not values and strays and all(map(math.isnan, found)):
            notes += _header_notes(fields, names)
        else:
            words += strays
        began, wrapped = (number, wrapped) if room == count else (began, wrapped or began)
        longer += any(fields[room:])
        values.extend(found)
    if len(values) % count:
        message = f"the row that starts in line {began} has {len(values) % count} of its {count} values"
        raise Error(message, "is a value lost above it, or is Nvar too large?")
    if not values:
        raise Error("there are no rows of data")
    if wrapped:
        notes.append(f"Line {wrapped} has fewer than {count} values, so its row continues on the next line.")
    if longer:
        notes.append(f"Values beyond the first {count} of a row are left out, in {counted(longer, 'line')}.")
    if words:
        notes.append(f"What is not a number is missing: {counted(words, 'value')}.")
    if unread:
        notes.append(f"Nobs = {most} leaves {counted(len(unread), 'line')} unread, from line {unread[0]}.")
    grid = np.frombuffer(values).reshape(-1, count)
    return Table(names, [Column(grid[:, j].copy()) for j in range(count)], notes)


def _plain_rows(piece: str, count: int) -> Vector | None:
    import pyarrow as pa
    import pyarrow.csv

    from regdsl.formats.arrow import numbers_of

    if (delimiter := next((mark for mark in ",\t" if mark in piece), " ")) == " ":
        piece = "\n".join([" ".join(line.split()) for line in piece.split("\n")])
    names, nulls = [str(j) for j in range(count)], [".", "NA", *[""] * (delimiter == ",")]
    try:
        table = pa.csv.read_csv(
            pa.py_buffer(piece.encode()),
            pa.csv.ReadOptions(column_names=names, block_size=_PIECE // 4),
            pa.csv.ParseOptions(delimiter=delimiter, quote_char=False),
            pa.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.float64()), null_values=nulls),
        )
    except pa.ArrowInvalid:
        return None
    return np.column_stack([numbers_of(cells) for cells in table.columns]).ravel()


def _value(field: str) -> float:
    try:
        return math.nan if "_" in field else float(field)
    except ValueError:
        reading = number_in(field)
        return math.nan if reading is None or reading.first is None else reading.first


def _header_notes(headers: Sequence[str], names: Sequence[str]) -> list[str]:
    notes = ["The header is row 1, with every value missing, and counts toward Nobs. IMPORT would take it as names."]
    pairs = zip(names, headers, strict=False)
    if differing := [f"{name} is {header}" for name, header in pairs if name.casefold() != name_of(header).casefold()]:
        notes.append(f"Names bind by position, and by the header {listed(differing, most=20)}.")
    return notes
