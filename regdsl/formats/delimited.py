"""Delimited text: which delimiter it has, and its rows of cells."""

import csv
import functools
import io
import itertools
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from regdsl import progress
from regdsl.errors import Error
from regdsl.formats import marks
from regdsl.formats.cells import Cell, is_value
from regdsl.formats.cuts import check_last_cell
from regdsl.formats.decoding import decode, with_plain_ends
from regdsl.formats.layout import HEAD, table_of
from regdsl.formats.table import Cells, Choices, Table
from regdsl.memory import require_memory

BLANKS = " "  # stands for any run of them

_NO_DELIMITER = "\x1f"
_MARKS = "\t;|,"  # on a tie the first wins, since commas also stand inside numbers
_DECLARED = re.compile(r'"?sep=(.)"?[,;\s]*', re.IGNORECASE)
PADDING = " \t\r\n\xa0\u202f\u2009\u3000\u200b\ufeff\x1a\x0c"
_DOUBLES_PER_BYTE = 2.5  # the room that cells take as objects
_LINES_PER_STEP = 20_000


class Dialect:
    """How a file is cut into cells, judged from its first lines."""

    def __init__(self, lines: Sequence[str], choices: Choices) -> None:
        if re.match(r'\s*(<[!?a-z]+[\s>]|\[\s*\{|\{\s*")', "".join(lines), re.IGNORECASE):
            raise Error("this is HTML, XML or JSON, not a table of text", "save it as .xlsx or .csv")
        declared = _DECLARED.fullmatch(lines[0]) if lines else None
        self.skipped = int(bool(declared))
        filled = [line for line in lines[max(self.skipped, (choices.header or 1) - 1) :] if line.strip()]
        self.delimiter = choices.delimiter or (declared[1] if declared else _detected(filled))
        rows = _cut(filled, self.delimiter)
        marked = marks.quoted_names(filled, self.delimiter)
        self.texts = marked or []
        self.choices = choices.with_text(self.texts)._replace(as_written=marked is not None)
        # Empty quotes are how a row of missing text is written, unless the file quotes its names and numbers alike.
        quotes_all = any(is_value(cell) for cells in rows for cell in cells) and '"' in filled[0] and not self.texts
        self.keeps_quoted = not quotes_all
        self.row_names = filled[0] if _has_row_names(filled, rows) else None  # the header that lacks a name for them

    def rows(self, lines: Iterable[str], first: int = 1) -> Iterator[tuple[int, Sequence[Cell]]]:
        """Each row's trimmed cells, with the line that it starts on."""
        taken: list[str] = []  # the lines of the row in hand

        def source() -> Iterator[str]:
            for line in lines:
                taken.append(line)
                yield line.replace("\t", " ").strip() + "\n" if self.delimiter == BLANKS else line
            taken.append("\n")
            yield "\n"  # so that a quote left open in the last line shows as one that spans lines

        try:
            for cells in _reader(source(), self.delimiter):
                if len(taken) > 1:  # a stray quote would swallow rows, so one that spans lines must close properly
                    list(_reader(taken, self.delimiter, strict=True))
                if taken[0] == self.row_names:
                    cells.insert(0, "")
                if first > self.skipped:
                    blank = self.keeps_quoted and not any(cells) and '"' in taken[0]
                    yield first, [math.nan] * len(cells) if blank else [cell.strip(PADDING) for cell in cells]
                first += len(taken)
                taken.clear()
        except csv.Error:
            hint = 'a quote inside a cell is written ""; or is the file cut short?'
            raise Error(f"a quote in line {first} is not closed, or a cell there is far too long", hint) from None


def read_text(path: Path, choices: Choices) -> Table:
    size = path.stat().st_size
    require_memory(size * _DOUBLES_PER_BYTE, "reading this file", "a tidier file, or Parquet, takes far less")
    lines = lines_of(decode(data := path.read_bytes(), choices.encoding))
    if any("\0" in line for line in lines):
        raise Error("this is a binary file, or a damaged one", "if it is a workbook or the like, name its Format")
    dialect = Dialect(lines[: HEAD + (choices.header or 0)], choices)
    with progress.task(f"Reading {path.name}", len(lines)) as advance:

        def counting() -> Iterator[str]:
            for start in range(0, len(lines), _LINES_PER_STEP):
                yield from (step := lines[start : start + _LINES_PER_STEP])
                advance(len(step))

        table = table_of(dialect.rows(counting()), dialect.choices, "line")
    notes = list(table.notes)
    if isinstance(last := table.columns[-1], Cells) and not (lines[-1].endswith("\n") or choices.all_rows):
        ends_in_data = table.place(len(last.codes) - 1) == f"line {len(lines)}"
        notes += check_last_cell(last.at(slice(0, len(last.codes)))) if ends_in_data else []
    coded = functools.partial(marks.has_real_code, data)
    return table._replace(delimiter=dialect.delimiter, notes=notes, texts=dialect.texts, keeps_code=coded)


def lines_of(text: str) -> list[str]:
    return io.StringIO(with_plain_ends(text)).readlines()


def _reader(lines: Iterable[str], delimiter: str, strict: bool = False) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _cut(lines: Sequence[str], delimiter: str) -> list[list[str]]:
    lines = [line.replace("\t", " ").strip() for line in lines] if delimiter == BLANKS else lines
    try:
        return [[cell.strip() for cell in cells] for cells in _reader(lines, delimiter)]
    except csv.Error:
        return [[]]


def _has_row_names(lines: Sequence[str], rows: Sequence[Sequence[str]]) -> bool:
    """As R's write.table has it: every line starts with a quote, and each row is one cell longer than the header."""
    return (
        len(lines) == len(rows) == len({cells[0] for cells in rows if cells}) > 1
        and all(line.startswith('"') for line in lines)
        and lines[0].count('"') == 2 * len(rows[0])
        and all(len(cells) == len(rows[0]) + 1 for cells in rows[1:])
        and (len(rows[0]) > 1 or lines[1].count('"') == 2)  # or else the first line may be a title
    )


def _detected(lines: Sequence[str]) -> str:
    """The delimiter that cuts the most lines into the same number of cells, and the most cells into values."""
    if not lines:
        return ","
    best, winner = (False, 0.0), None
    for delimiter in _MARKS + BLANKS:
        if _has_row_names(lines, rows := _cut(lines, delimiter)):
            return delimiter
        lengths = Counter(map(len, rows))
        usual = max(lengths, key=lambda length: (lengths[length], length))
        regular = [cells for cells in rows if len(cells) == usual]
        if usual < 2 or _is_one_column(lines, rows, usual):
            continue
        values = [[is_value(cell) for cell in itertools.islice(filter(None, cells), 50)] for cells in regular[:20]]
        share = sum(map(sum, values)) / max(sum(map(len, values)), 1)
        if delimiter == BLANKS and (not share or (len(rows[0]) == 1 and len(set(values[0])) > 1)):
            continue  # one column of phrases
        score = (len(regular) == len(rows) and delimiter != BLANKS, len(regular) / len(rows) * (0.2 + share))
        if score > best:
            best, winner = score, delimiter
    return winner or next((mark for mark in _MARKS if len(_cut(lines[:1], mark)[0]) > 1), _NO_DELIMITER)


def _is_one_column(lines: Sequence[str], rows: Sequence[Sequence[str]], usual: int) -> bool:
    """Whether the mark stands inside the values of a single column, as in 1,5 or 4 Mar 2021."""
    return len(rows[0]) != usual and 5 * sum(is_value(line.strip()) for line in lines[1:]) >= 4 * len(lines[1:])
