"""Finds the table among the titles, units, totals and notes that people put around it."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from regdsl.errors import Error, counted, listed
from regdsl.formats.cells import Cell, is_missing, is_value, number_in, text_in
from regdsl.formats.table import Cells, Choices, Table

HEAD = 100  # the rows that are enough to tell the layout
GAPS = "Skipped the empty {}s among the data."

_TOTAL = r"(?i)(grand\s+)?totals?\b"
_CREDIT = r"(?i)(sources?|notes?)\s*:"
_RULE = r"[-=:_]{3,}"
_SCALE = r"'?(1[,. ]?)?000(s|\s.*)?"  # '000s
_UNIT = (
    r"(?i)[(\[].*[)\]]|\S{0,3}[%$€£¥°].*|in .+|.+ per .+"
    r"|[a-zµ]{1,4}[23²³]?/[a-z]{1,5}[23²³]?|[kmµ]?g|[kcm]?m[23²³]?|[km]?l|lbs?"
    r"|(sq\.? ?)?ft|mph|[km]wh?|usd|eur|gbp|chf|pcs|hrs?|yrs?|min|sec|count|number|percent|index|yyyy.*|.+= ?100"
    r"|(unit|year|month|week|day|hour|minute|second|dollar|euro|pound|thousand|million|billion|person|tonne)s?|inches"
)


class Row(NamedTuple):
    """A row that is not empty."""

    line: int
    cells: Sequence[Cell]  # trimmed
    apart: bool  # an empty row stands above it

    @property
    def filled(self) -> list[Cell]:
        return [cell for cell in self.cells if cell != ""]

    @property
    def shown(self) -> str:
        text = ", ".join(map(text_in, self.filled[:8]))
        return text if len(text) < 40 else f"{text[:36]}..."


class Layout:
    """Where the names and the data are, judged from the first rows. `unit` is what the user calls a row."""

    def __init__(self, head: Sequence[Row], choices: Choices, unit: str) -> None:
        if not head:
            raise Error("it holds no data")
        self.head, self.unit, self.marks, self.all_rows = head, unit, choices.marks, choices.all_rows
        self.all_rows |= choices.as_written
        lengths = Counter(len(row.cells) for row in head)
        self.usual = max(lengths, key=lambda length: (lengths[length], length))
        self.width = max(len(row.filled) for row in head if len(row.cells) == self.usual)
        self.notes: list[str] = []
        start = next(i for i, row in enumerate(head) if 2 * len(row.filled) > self.width)
        if choices.header:
            start = next((i for i, row in enumerate(head) if row.line == choices.header), -1)
            if start < 0:
                raise Error(f"there is no header in {unit} {choices.header}", "it is empty, or past the end")
        texts = {j for j, cell in enumerate(head[start].cells) if choices.is_text(text_in(cell))}
        self.valued = [j for j in self._valued(head[start + 2 :] or head[start + 1 :]) if j not in texts]
        if choices.as_written and choices.header is None:
            self.headers, self.heading = [text_in(cell) for cell in head[0].cells], []
            self.start, self.needed = 1, len(self.headers)
            return
        named = bool(choices.header)
        if choices.header is None:
            start, named = self._find_header(start)
        while not named and start and not head[start].apart and self._is_sparse_data(head[start - 1]):
            start -= 1
        if named and choices.header is None and start and self._groups(head[start - 1], head[start]):
            start -= 1
        if start:
            lines = listed([row.line for row in head[:start]], most=5)
            self.notes.append(f"Skipped {unit}{'s' * (start > 1)} {lines}, above the table ({head[0].shown}).")
        self.headers = [text_in(cell) for cell in head[start].cells] if named else []
        first = start
        if named:
            if start and not head[start].apart and len(head[start - 1].filled) > 1:  # the top of a two-row header
                above = itertools.chain(head[start - 1].cells, itertools.repeat(""))
                self.headers = [own or text_in(cell) for own, cell in zip(self.headers, above, strict=False)]
            start += 1 + self._second_header(head[start:], told=bool(choices.header))
        else:
            last = max(j for row in head[start:] for j, cell in enumerate(row.cells) if cell != "")
            self.headers = [f"X{j + 1}" if j <= last else "" for j in range(len(head[start].cells))]
            told = "" if choices.header == 0 else f"; Header = {head[start].line} would take it as names"
            self.notes.append(f"The first {unit} is data, so the names are X1, X2 and so on{told}.")
        self.needed = max(j for j, header in enumerate(self.headers, 1) if header or j == 1)
        self.heading = [row.cells for row in head[first:start] if not all(map(is_missing, row.cells))]
        if self.needed == 1 and not self.valued:
            self.heading = []  # in one column of text, the name may also be a value
        self.start = start  # in `head`, the first row of data

    def checked(self, row: Row) -> Sequence[Cell]:
        """The row's cells, one for each header."""
        cells, count = row.cells, len(self.headers)
        if len(cells) < self.needed or (len(cells) == self.needed < self.usual and cells[-1] == ""):
            found = len(cells) - (len(cells) >= self.needed)
            hint = "is a cell lost, or is the file cut short?"
        elif len(cells) > count and any(cell != "" for cell in cells[count:]):
            found, hint = len(cells), "does a cell hold the delimiter without quotes, or does a column lack its name?"
        else:
            return cells if len(cells) == count else [*cells, *[""] * count][:count]
        raise Error(f"{self.unit} {row.line} has {counted(found, 'cell')}, and the table has {self.needed}", hint)

    def footer(self, rows: Sequence[Row]) -> list[Row]:
        """The last rows, if they are a total or notes."""
        if self.all_rows:
            return []
        end = len(rows)
        for i in reversed(range(max(1, end - HEAD), end)):
            filled = rows[i].filled
            short = len(filled) == 1 or len(rows[i].cells) < self.needed
            if not (short and self._is_word(filled[0]) and (self.needed > 1 or self.valued)):
                break
            if rows[i].apart or re.match(_CREDIT, text_in(filled[0])):
                end = i
        if end > 1 and re.match(_TOTAL, label := text_in(rows[end - 1].filled[0])):
            end -= not any(label in row.cells for row in rows[: end - 1])  # unless Total is one of the categories
        return list(rows[end:])

    def _valued(self, rows: Sequence[Row]) -> list[int]:
        """The columns of numbers or dates."""
        columns = itertools.zip_longest(*(row.cells for row in rows[:20]), fillvalue="")
        return [j for j, cells in enumerate(columns) if sum(map(is_value, cells)) > sum(map(self._is_word, cells))]

    def _is_word(self, cell: Cell) -> bool:
        return not (is_missing(cell) or is_value(cell) or text_in(cell).casefold() in self.marks)

    def _words(self, row: Row) -> list[str]:
        """What a row has above the numbers, if it is all words."""
        cells = self._over_values(row)
        words = [text_in(cell) for cell in cells if self._is_word(cell)]
        values = [text_in(cell) for cell in cells if is_value(cell)]
        return (
            words if not values or (_are_units(words) and all(re.fullmatch(_SCALE, value) for value in values)) else []
        )

    def _over_values(self, row: Row) -> list[Cell]:
        return [row.cells[j] for j in self.valued if j < len(row.cells)]

    def _groups(self, top: Row, second: Row) -> bool:
        """Whether names that repeat, such as low and high or 2019 and 2020, need the row above to tell them apart."""
        if second.apart or len(top.cells) != len(second.cells):
            return False
        parts = [cell for cell in self._over_values(second) if cell != ""]
        named = all(map(self._is_word, parts)) and not _are_units([text_in(part) for part in parts])
        if not (named or self._has_years(second)) or len(set(parts)) == len(parts):
            return False
        names = _joined(list(map(text_in, top.cells)), second)
        return _is_grouped(top, second) and len(set(names)) == len(names)

    def _has_years(self, row: Row) -> bool:
        """Whether a row has years across, as no row below it has."""

        def years(each: Row) -> bool:
            values = [cell for cell in self._over_values(each) if is_value(cell)]
            return len(set(values)) > 1 and _run_of(list(dict.fromkeys(values))) == "years"

        return years(row) and not any(years(each) for each in self.head if each.line > row.line)

    def _is_sparse_data(self, row: Row) -> bool:
        return len(row.cells) == self.usual and not any(map(self._is_word, row.cells))

    def _find_header(self, start: int) -> tuple[int, bool]:
        head = self.head
        wide = [i for i, row in enumerate(head) if 2 * len(row.filled) > self.width]
        for below in wide[1:]:  # a title may be long enough to pass for a header
            words = self._words(head[below])
            if len(head[below].filled) < self.width or not words or len(words) < len(self.valued):
                break
            remark = head[below].apart or below > start + 1 or text_in(head[start].cells[0]).startswith("# ")
            if not remark and (len(head[start].filled) == self.width or _are_units(words)):
                break
            start = below
        if self._is_header(head[start], head[start + 1 : start + 2]):
            return start, True
        above = head[start - 1]  # a header may leave out the name of an index, and so fill only half the columns
        if start and not head[start].apart and above.cells[0] == "" and len(above.cells) == self.usual == 2:
            return (start - 1, True) if self._is_word(above.cells[1]) else (start, False)
        return start, False

    def _is_header(self, row: Row, below: Sequence[Row]) -> bool:
        truths = [j for j, cell in enumerate(row.cells) if _is_truth(cell)]
        later = (each.cells[j] for each in self.head if each.line > row.line for j in truths if j < len(each.cells))
        if truths and len(truths) == sum(map(is_value, row.cells)) and not any(map(_is_truth, later)):
            return True  # a column that is called true
        if not any(map(self._is_word, row.cells)):
            return not any(map(is_value, row.cells))
        over = self._over_values(row)
        if not any(map(is_value, over)) or any(map(self._is_word, over)):
            return True
        # Words above words and values above values: data, unless the values are years, a count or dates across.
        under = [cell for each in below for cell in self._over_values(each)]
        return _run_of(over) not in (None, _run_of(under))

    def _second_header(self, rows: Sequence[Row], told: bool) -> bool:
        """Whether the row under the header holds units, or the rest of the names."""
        if len(rows) < 3:
            return False
        top, second = rows[:2]
        grouped = _is_grouped(top, second)
        if grouped and not told and self._has_years(second):
            return self._join(top, second)
        if not (words := self._words(second)):
            return False
        if {cell for row in rows[2:] if row.cells != second.cells for cell in row.cells}.issuperset(words):
            return False  # they are marks that the data use
        units = _are_units(words) or (not grouped and len(words) == len(second.filled) < len(top.filled))
        units = units or all(re.fullmatch(_RULE, text_in(cell)) for cell in second.filled)
        if not units and len(words) < 2:
            return False
        if grouped and not units and not told:
            return self._join(top, second)
        if not (units or told):
            message = f"{self.unit}s {top.line} ({top.shown}) and {second.line} ({second.shown}) both look like headers"
            hint = f"say which has the names, Header = {top.line} or Header = {second.line}, and the other is skipped"
            raise Error(message, f"{hint}; if {self.unit} {second.line} is data, name its words in Missing =")
        self.notes.append(f"Skipped {self.unit} {second.line}, under the names ({second.shown}).")
        return True

    def _join(self, top: Row, second: Row) -> bool:
        self.headers = _joined(self.headers, second)
        self.notes.append(f"The names join {self.unit}s {top.line} and {second.line}.")
        return True


def _is_truth(cell: Cell) -> bool:
    return str(cell).isalpha() and is_value(cell)


def _is_grouped(top: Row, second: Row) -> bool:
    """Whether a name stands over several columns, by being repeated or by gaps after it."""
    pairs = list(zip(top.cells, second.cells, strict=False))
    return any(a == "" != b for a, b in pairs[1:]) or len(set(top.filled)) < len(top.filled)


def _joined(headers: Sequence[str], second: Row) -> list[str]:
    groups: Iterable[str] = itertools.accumulate(headers, lambda left, header: header or left)
    parts = itertools.zip_longest(groups, map(text_in, second.cells), headers, fillvalue="")
    return [f"{group} {part}".strip() if part else own for group, part, own in parts]


def _are_units(words: Sequence[str]) -> bool:
    words = [word for word in words if word != "-"]
    return 2 * sum(bool(re.fullmatch(_UNIT, word[:60])) for word in words) > len(words)


def _run_of(cells: Sequence[Cell]) -> str | None:
    """What these values count, if they run across as the names of a wide table do."""
    numbers = [reading.first or 0.0 for reading in map(number_in, cells) if reading]
    if not numbers:
        return "dates" if len(cells) > 2 else None
    steps = {b - a for a, b in itertools.pairwise(numbers)}
    if 0 not in steps and all(1800 <= number <= 2100 and number % 1 == 0 for number in numbers):
        return "years"
    return "places" if steps == {1} and len(numbers) > 2 and numbers[0] in (0, 1) else None


def filled_rows(rows: Iterable[tuple[int, Sequence[Cell]]]) -> Iterator[Row]:
    apart = False
    for line, cells in rows:
        if cells.count("") < len(cells):
            yield Row(line, cells, apart)
            apart = False
        else:
            apart = True


def may_start_footer(label: str) -> bool:
    return bool(re.match(_TOTAL, label) or re.match(_CREDIT, label))


def footer_notes(footer: Sequence[Row]) -> list[str]:
    if not footer:
        return []
    return [f"Skipped {counted(len(footer), 'row')} below the data ({footer[0].shown}); AllRows would not."]


def table_of(cells: Iterable[tuple[int, Sequence[Cell]]], choices: Choices, unit: str) -> Table:
    """`cells` are the rows of a file or a sheet, each with its number."""
    rows = list(filled_rows(cells))
    layout = Layout(rows[: HEAD + (choices.header or 0)], choices, unit)
    rows = rows[layout.start :]
    footer = layout.footer(rows)
    body = [row for row in rows[: len(rows) - len(footer)] if row.cells not in layout.heading]
    if not body:
        raise Error("it has names but no rows of data")
    notes = [*layout.notes, *footer_notes(footer)]
    if repeats := len(rows) - len(footer) - len(body):
        notes.append(f"Skipped {counted(repeats, 'repeat')} of the header.")
    if any(row.apart for row in body[1:]):
        notes.append(GAPS.format(unit))
    checked = [layout.checked(row) for row in body]
    columns = [Cells.of([row[j] for row in checked]) for j in range(len(layout.headers))]
    lines = [row.line for row in body]
    return Table(layout.headers, columns, notes, lambda row: f"{unit} {lines[row]}")
