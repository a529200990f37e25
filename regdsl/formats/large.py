"""The fast path for large delimited text. It reads what is regular, and leaves any other file to the careful reader."""

import collections
import contextlib
import functools
import io
import itertools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, Literal

import numpy as np
import pyarrow as pa
import pyarrow.csv

from regdsl import progress
from regdsl.arrays import Vector
from regdsl.columns import Column
from regdsl.formats import arrow, marks
from regdsl.formats.cells import LARGEST_WHOLE, MISSING_MARKS, is_missing, number_in
from regdsl.formats.conversion import decimal_mark, is_plainly_text
from regdsl.formats.cuts import check_last_cell
from regdsl.formats.decoding import decode, with_plain_ends
from regdsl.formats.delimited import BLANKS, PADDING
from regdsl.formats.headers import filled_rows
from regdsl.formats.layout import GAPS, footer_notes
from regdsl.formats.names import valid_names
from regdsl.formats.preview import IrregularError, Preview
from regdsl.formats.shapes import shaped_numbers
from regdsl.formats.table import Cells, Choices, Table
from regdsl.memory import require_memory
from regdsl.threads import in_order

_PIECE = 2**21  # bytes for one thread to parse
_MOST_RETRIES = 3
_DECIMAL = {mark: re.compile(rf"[-+]?(\d+[{mark}]?\d*|[{mark}]\d+)([eE][-+]?\d+)?", re.ASCII) for mark in ".,"}
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d)?)?", re.ASCII)

# The quick ways to read a column. Any other goes cell by cell through the shared step.
_Way = Literal["plain", "date", "shaped"]
_TYPES = {"plain": pa.float64(), "date": pa.timestamp("s")}


def read_large(path: Path, choices: Choices) -> Table | None:
    """The same table as `read_text` gives, or None if it takes that reader to tell."""
    size = path.stat().st_size
    with contextlib.suppress(IrregularError):
        return _File(path.name, size, lambda: path.open("rb"), choices).table()
    # It may be only the encoding or the line ends that are unusual.
    require_memory(size / 2, "reading this file")
    data = with_plain_ends(decode(path.read_bytes(), choices.encoding)).encode()
    with contextlib.suppress(IrregularError):
        return _File(path.name, len(data), lambda: io.BytesIO(data), choices._replace(encoding="utf-8")).table()
    return None


class _UnfitError(Exception):
    """Its arguments are the columns that cannot be read in their quick way after all."""


class _File:
    def __init__(self, name: str, size: int, opened: Callable[[], BinaryIO], choices: Choices) -> None:
        self.name, self.size, self.opened = name, size, opened
        self.seen = seen = Preview(opened, size, choices)
        self.choices, self.delimiter, self.headers = seen.dialect.choices, seen.dialect.delimiter, seen.layout.headers
        self.mark = decimal_mark(seen.sample, choices)
        self.gaps = any(row.apart for row in seen.body[1:])

    def table(self) -> Table:
        seen, names = self.seen, valid_names(self.headers)
        require_memory(seen.expected_rows * seen.width, "this file", "with OnDisk, IMPORT leaves the data in the file")
        ways = {j: way for j, name in enumerate(names) if not self.choices.is_text(name) and (way := self._way(j))}
        for retries in itertools.count(1):
            try:
                columns = self._attempt(ways)
                break
            except _UnfitError as unfit:
                ways = {j: way for j, way in ways.items() if j not in unfit.args and retries <= _MOST_RETRIES}
        self._check_cells(columns)
        notes = [*seen.layout.notes, *footer_notes(seen.footer), *[GAPS.format("line")] * self.gaps]
        if seen.is_open_ended and not self.choices.all_rows:
            notes += check_last_cell([row.cells[-1] for row in seen.ending])
        parsed = {names[j]: seen.sample[j] for j in ways}
        table = Table(self.headers, columns[: len(names)], notes, self._place, self.delimiter)
        return table._replace(parsed=parsed, texts=seen.dialect.texts, keeps_code=self._keeps_code)

    def _way(self, j: int) -> _Way | None:
        """How the first rows suggest that a column be read."""
        if not self.headers[j]:
            return None
        cells = [str(cell) for cell in set(self.seen.sample[j].distinct) - set(self.nulls) if not is_missing(cell)]
        if (self.mark or self.delimiter != ";") and all(map(_DECIMAL[self.mark or "."].fullmatch, cells)):
            return "plain"
        if cells and all(map(_ISO_DATE.fullmatch, cells)):
            return "date"
        if any(re.search("[0-9]", mark) for mark in self.choices.missing if isinstance(mark, str)):
            return None  # a shape would hide such a mark
        value_of = self._shape_reader(j)
        return "shaped" if all(value_of(cell) is not None and not cell.isalpha() for cell in cells) else None

    def _shape_reader(self, j: int) -> Callable[[str], float | None]:
        """It reads only what the first rows have prepared for, since they alone are reported on."""
        signs = {"", *(reading.sign for reading in map(number_in, self.seen.sample[j].distinct) if reading)}
        absent = self.choices.marks

        def value_of(shape: str) -> float | None:
            if is_missing(shape := shape.strip(PADDING)) or shape.casefold() in absent:
                return math.nan
            reading = number_in(shape)
            if reading is None or reading.sign not in signs or not (self.mark or reading.first == reading.second):
                return None
            return reading.second if self.mark == "," else reading.first

        return value_of

    def _attempt(self, ways: dict[int, _Way]) -> list[Cells | Column]:
        try:
            columns = self._read(ways)
        except (pa.ArrowInvalid, UnicodeError) as problem:
            if (found := re.search(r"column #(\d+).*conversion error to (double|timestamp)", str(problem))) is None:
                raise IrregularError from None
            raise _UnfitError(int(found[1])) from None
        cells = [each for each in columns if isinstance(each, Cells)]
        if ways and not self.mark and decimal_mark(cells, self.choices) == ",":
            raise _UnfitError(*ways)
        numbers = {j: each.values for j, each in enumerate(columns) if isinstance(each, Column)}
        if long := [j for j, v in numbers.items() if max(np.fmax.reduce(v), -np.fmin.reduce(v)) >= LARGEST_WHOLE]:
            raise _UnfitError(*long)
        return columns

    def _parser(self, ways: dict[int, _Way]) -> Callable[[bytes], pa.Table]:
        names = [str(j) for j in range(self.seen.width)]
        parse = functools.partial(
            pa.csv.read_csv,
            read_options=pa.csv.ReadOptions(use_threads=False, block_size=2**30, column_names=names),
            parse_options=pa.csv.ParseOptions(delimiter=self.delimiter, newlines_in_values=True),
            convert_options=pa.csv.ConvertOptions(
                column_types={name: _TYPES.get(ways.get(j, ""), pa.string()) for j, name in enumerate(names)},
                null_values=self.nulls,
                decimal_point=self.mark or ".",
            ),
        )
        delimiter = self.delimiter.encode()
        # A row of nothing but delimiters, which Arrow would take for missing values.
        blank = b"[%b]*+" % (b" \t" if self.seen.dialect.keeps_quoted else b' \t"').replace(delimiter, b"")
        cells = rb"%b(?:%b%b){%d}" % (blank, re.escape(delimiter), blank, self.seen.width - 1)
        empty_row = re.compile(rb"^(?=[^\r\n])%b\r?$" % cells, re.MULTILINE)
        readers = {j: self._shape_reader(j) for j, way in ways.items() if way == "shaped"}

        def parsed(piece: bytes) -> pa.Table:
            piece = piece if self.seen.encoding == "utf-8" else piece.decode(self.seen.encoding).encode()
            if self.delimiter == BLANKS and b'"' not in piece:
                piece = b"\n".join([delimiter.join(line.split()) for line in piece.splitlines()])
            table = table_of(piece)
            if all(table.column(j).null_count for j in ways) and empty_row.search(piece):
                self.gaps = True
                return table_of(empty_row.sub(b"\n", piece))
            return table

        def table_of(piece: bytes) -> pa.Table:
            table = parse(pa.py_buffer(piece))
            for j, value_of in readers.items():
                if (values := shaped_numbers(table.column(j), value_of)) is None:
                    raise _UnfitError(j)
                table = table.set_column(j, names[j], arrow.array_of(Column(values)))
            return table

        return parsed

    def _read(self, ways: dict[int, _Way]) -> list[Cells | Column]:
        parsed, numbers = self._parser(ways), {j: np.empty(self.seen.expected_rows) for j in ways}
        texts: dict[int, list[pa.Array]] = {j: [] for j in range(self.seen.width) if j not in ways}
        filled = 0
        for table in in_order(parsed, self._pieces()):
            for j, values in numbers.items():
                if filled + len(table) > len(values):
                    values.resize((filled + len(table)) * 5 // 4, refcheck=False)
                cells = table.column(j).cast(pa.int64()) if ways[j] == "date" else table.column(j)
                arrow.numbers_of(cells, values[filled : filled + len(table)])
            for j, chunks in texts.items():
                chunks += table.column(j).chunks
            filled += len(table)
        for values in numbers.values():
            values.resize(filled, refcheck=False)
        return [
            _column(numbers[j], ways[j]) if j in ways else self._cells(j, texts.pop(j)) for j in range(self.seen.width)
        ]

    def _cells(self, j: int, chunks: list[pa.Array]) -> Cells | Column:
        from pyarrow.compute import utf8_trim

        texts = utf8_trim(pa.chunked_array(chunks, pa.string()), PADDING)
        told = j < len(self.headers) and self.choices.is_text(self.headers[j])
        if told or is_plainly_text(len(texts), lambda rows: arrow.taken(texts, rows).to_pylist(), self.choices):
            return arrow.text_column(texts)
        return arrow.cells_of(texts)

    def _pieces(self) -> Iterator[bytes]:
        """The data in pieces that end with a line, outside any quotes."""
        length = max(_PIECE, min(500 * self.size // self.seen.expected_rows, 2**27))  # many rows, however wide
        with self.opened() as file, progress.task(f"Reading {self.name}", self.seen.stop) as advance:
            file.seek(self.seen.start)
            while (left := self.seen.stop - file.tell()) > 0:
                parts = [file.read(min(length, left))]
                quotes = _quotes_in(parts[0])
                while (quotes % 2 or not parts[-1].endswith(b"\n")) and file.tell() < self.seen.stop:
                    parts.append(file.readline())
                    quotes += parts[-1].count(b'"')
                    if not parts[-1] or len(parts) > _PIECE // 100:  # the file has shrunk, or the quote is an inch mark
                        break
                if not parts[0]:
                    raise IrregularError
                advance(sum(map(len, parts)))
                yield b"".join(parts)

    @functools.cached_property
    def nulls(self) -> list[str]:
        words = MISSING_MARKS | {mark for mark in self.choices.missing if isinstance(mark, str)}
        spellings = {form for mark in words for form in (mark, mark.lower(), mark.upper(), mark.title())}
        return sorted(spellings | {f" {form}" for form in spellings})

    def _check_cells(self, columns: Sequence[Cells | Column]) -> None:
        """Look for what the two readers would take differently."""
        headers, valued, spanning = self.headers, self.seen.layout.valued, False
        for j, each in enumerate(columns):
            cells = each.distinct if isinstance(each, Cells) else each.levels
            text = "\0".join(["", *cells])  # type: ignore[list-item]
            repeated = j < len(headers) and (j in valued or not valued) and headers[j] and headers[j] in cells
            beyond_the_names = j >= len(headers) and text.strip("\0")
            padded_quote = '"' in text and '\0"' in text  # Arrow does not open a quote after a blank
            if repeated or beyond_the_names or padded_quote or "\r" in text or text.count("\0") > len(cells):
                raise IrregularError
            spanning = spanning or "\n" in text
        if spanning:
            collections.deque(self._lines(), 0)  # raises at a stray quote

    def _lines(self) -> Iterator[int]:
        """The line that each row of the data starts on."""
        with io.TextIOWrapper(self.opened(), self.seen.encoding) as file:
            yield from (
                row.line for row in filled_rows(self.seen.dialect.rows(file)) if row.line >= self.seen.body[0].line
            )

    def _keeps_code(self) -> bool:
        return any(map(marks.has_real_code, self._pieces()))

    def _place(self, row: int) -> str:
        return f"line {next(itertools.islice(self._lines(), row, None))}"


def _quotes_in(piece: bytes) -> int:
    """Several times quicker than `piece.count`."""
    return int(np.count_nonzero(np.frombuffer(piece, np.uint8) == ord('"'))) if b'"' in piece else 0


def _column(values: Vector, way: _Way) -> Column:
    return Column(values / 86_400, "date") if way == "date" else Column(values)
