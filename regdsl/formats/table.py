"""What the readers hand to the step that names and types the columns, and what the user may tell them."""

import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from regdsl.arrays import Integers, Where
from regdsl.columns import Column
from regdsl.formats.cells import Cell, is_missing, is_value, text_in
from regdsl.formats.names import name_of

_GOLDEN = (5**0.5 - 1) / 2


class Choices(NamedTuple):
    """What the user says about a file. Whatever is left out is detected."""

    format: str | None = None
    sheet: str | None = None
    delimiter: str | None = None
    encoding: str | None = None
    header: int | None = None  # its line, or 0 if there is none
    decimal: str | None = None
    dates: str | None = None  # "DMY" or "MDY"
    missing: tuple[str | float, ...] = ()  # further marks
    keep_999: bool = False
    text: tuple[str, ...] = ()  # the columns to keep as text
    known_text: frozenset[str] = frozenset()  # likewise, if the file has them; by the name in folded case
    all_rows: bool = False  # the last rows are data, though they look like a total or notes
    as_written: bool = False  # EXPORT wrote it: one row of names, and then only data

    def with_text(self, headers: Iterable[str]) -> "Choices":
        return self._replace(known_text=self.known_text | {name_of(header).casefold() for header in headers})

    def is_text(self, header: str) -> bool:
        return name_of(header).casefold() in self.with_text(self.text).known_text

    def is_word(self, cell: Cell) -> bool:
        return not (is_missing(cell) or is_value(cell) or text_in(cell).casefold() in self.marks)

    @property
    def marks(self) -> set[str]:
        """In folded case, with their accents both joined and apart, since a file may have either."""
        words = [text_in(mark).strip().casefold() for mark in self.missing]
        return {unicodedata.normalize(form, word) for word in words for form in ("NFC", "NFD")}


def scattered(total: int, most: int) -> Integers:
    """Some rows that fall in step with no pattern in the data."""
    return np.unique((np.arange(min(most, total)) * _GOLDEN % 1 * total).astype(np.intp))


class Cells(NamedTuple):
    """A column that has no type yet. Each distinct cell is looked at only once."""

    distinct: Sequence[Cell]
    codes: Integers  # for each row, its place in `distinct`

    @staticmethod
    def of(cells: Iterable[Cell]) -> "Cells":
        seen: dict[Cell, int] = {}
        codes = [seen.setdefault(cell, len(seen)) for cell in cells]
        return Cells(list(seen), np.array(codes, dtype=np.intp))

    def as_text(self) -> Column:
        return Column.of_codes(self.codes, list(map(text_in, self.distinct)))

    def at(self, rows: Where) -> list[Cell]:
        return [self.distinct[code] for code in self.codes[rows].tolist()]


class Table(NamedTuple):
    headers: Sequence[str]  # an unnamed column has ""
    columns: Sequence[Cells | Column]
    notes: Sequence[str] = ()
    place: Callable[[int], str] = lambda row: f"row {row + 1}"  # where the user finds a row of the data
    delimiter: str | None = None
    sheet: str | None = None
    parsed: Mapping[str, Cells] = {}  # the first cells of the columns that the reader has typed itself
    texts: Sequence[str] = ()  # the headers of the columns that the file marks as text
    keeps_code: Callable[[], bool] = lambda: False  # whether the file says that -999 is a number
