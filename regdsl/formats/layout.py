"""Finds the table among the titles, units, totals and notes that people put around it."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from regdsl.errors import Error, counted, listed
from regdsl.formats.cells import Cell, is_missing, is_value, text_in
from regdsl.formats.headers import Row, are_units, filled_rows, is_grouped, is_truth, joined_names, run_of
from regdsl.formats.table import Cells, Choices, Table

HEAD = 100  # the rows that are enough to tell the layout
GAPS = "Skipped the empty {}s among the data."

_TOTAL = r"(?i)(grand\s+)?totals?\b"
_CREDIT = r"(?i)(sources?|notes?)\s*:"
_RULE = r"[-=:_]{3,}"
_SCALE = r"'?(1[,. ]?)?000(s|\s.*)?"  # '000s


class Layout:
    """Where the names and the data are, judged from the first rows. `unit` is what the user calls a row."""

    def __init__(self, head: Sequence[Row], choices: Choices, unit: str) -> None:
        if not head:
            raise Error("it holds no data")
        self.head, self.unit, self.choices, self._is_word = head, unit, choices, choices.is_word
        lengths = Counter(len(row.cells) for row in head)
        self.usual = max(lengths, key=lambda length: (lengths[length], length))  # cells in a row, filled or not
        self.width = max(len(row.filled) for row in head if len(row.cells) == self.usual)
        self.notes: list[str] = []
        self.valued: list[int] = []  # the columns of numbers or dates
        self.heading: list[Sequence[Cell]] = []  # the rows of names and units, which a long table may repeat
        if choices.as_written and choices.header is None:
            self.headers, self.start = [text_in(cell) for cell in head[0].cells], 1  # `start` is the first row of data
        else:
            self._find_names(*self._find_top())
        self.needed = max(j for j, header in enumerate(self.headers, 1) if header or j == 1)
        if self.needed == 1 and not self.valued:
            self.heading = []  # in one column of text, the name may also be a value

    def _find_top(self) -> tuple[int, bool]:
        """The first row of the table, and whether it holds names."""
        head, told = self.head, self.choices.header
        top = next((i for i, row in enumerate(head) if (row.line == told if told else self._is_wide(row))), None)
        if top is None:
            raise Error(f"there is no header in {self.unit} {told}", "it is empty, or past the end")
        texts = {j for j, cell in enumerate(head[top].cells) if self.choices.is_text(text_in(cell))}
        self.valued = [j for j in self._valued(head[top + 2 :] or head[top + 1 :]) if j not in texts]
        top, named = self._find_header(top) if told is None else (top, bool(told))
        while not named and top and not head[top].apart and self._is_sparse_data(head[top - 1]):
            top -= 1
        if named and told is None and top and self._groups(head[top - 1], head[top]):
            top -= 1
        if top:
            lines = listed([row.line for row in head[:top]], most=5)
            self.notes.append(f"Skipped {self.unit}{'s' * (top > 1)} {lines}, above the table ({head[0].shown}).")
        return top, named

    def _find_names(self, top: int, named: bool) -> None:
        head, first = self.head, self.head[top]
        if not named:
            last = max(j for row in head[top:] for j, cell in enumerate(row.cells) if cell != "")
            self.headers, self.start = [f"X{j + 1}" if j <= last else "" for j in range(len(first.cells))], top
            told = "" if self.choices.header == 0 else f"; Header = {first.line} would take it as names"
            self.notes.append(f"The first {self.unit} is data, so the names are X1, X2 and so on{told}.")
            return
        self.headers = [text_in(cell) for cell in first.cells]
        if top and not first.apart and len(head[top - 1].filled) > 1:  # the top of a two-row header
            above = itertools.chain(head[top - 1].cells, itertools.repeat(""))
            self.headers = [own or text_in(cell) for own, cell in zip(self.headers, above, strict=False)]
        self.start = top + 1 + self._second_header(head[top:], told=bool(self.choices.header))
        self.heading = [row.cells for row in head[top : self.start] if not all(map(is_missing, row.cells))]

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
        if self.choices.all_rows or self.choices.as_written:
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

    def _words(self, row: Row) -> list[str]:
        """What a row has above the numbers, if it is all words."""
        cells = self._over_values(row)
        words = [text_in(cell) for cell in cells if self._is_word(cell)]
        values = [text_in(cell) for cell in cells if is_value(cell)]
        return (
            words if not values or (are_units(words) and all(re.fullmatch(_SCALE, value) for value in values)) else []
        )

    def _over_values(self, row: Row) -> list[Cell]:
        return [row.cells[j] for j in self.valued if j < len(row.cells)]

    def _groups(self, top: Row, second: Row) -> bool:
        """Whether names that repeat, such as low and high or 2019 and 2020, need the row above to tell them apart."""
        if second.apart or len(top.cells) != len(second.cells):
            return False
        parts = [cell for cell in self._over_values(second) if cell != ""]
        named = all(map(self._is_word, parts)) and not are_units([text_in(part) for part in parts])
        if not (named or self._has_years(second)) or len(set(parts)) == len(parts):
            return False
        names = joined_names(list(map(text_in, top.cells)), second)
        return is_grouped(top, second) and len(set(names)) == len(names)

    def _has_years(self, row: Row) -> bool:
        """Whether a row has years across, as no row below it has."""

        def years(each: Row) -> bool:
            values = [cell for cell in self._over_values(each) if is_value(cell)]
            return len(set(values)) > 1 and run_of(list(dict.fromkeys(values))) == "years"

        return years(row) and not any(years(each) for each in self.head if each.line > row.line)

    def _is_wide(self, row: Row) -> bool:
        return 2 * len(row.filled) > self.width

    def _is_sparse_data(self, row: Row) -> bool:
        return len(row.cells) == self.usual and not any(map(self._is_word, row.cells))

    def _find_header(self, start: int) -> tuple[int, bool]:
        head = self.head
        wide = [i for i, row in enumerate(head) if self._is_wide(row)]
        for below in wide[1:]:  # a title may be long enough to pass for a header
            words = self._words(head[below])
            if len(head[below].filled) < self.width or not words or len(words) < len(self.valued):
                break
            remark = head[below].apart or below > start + 1 or text_in(head[start].cells[0]).startswith("# ")
            if not remark and (len(head[start].filled) == self.width or are_units(words)):
                break
            start = below
        if self._is_header(head[start], head[start + 1 : start + 2]):
            return start, True
        above = head[start - 1]  # a header may leave out the name of an index, and so fill only half the columns
        if start and not head[start].apart and above.cells[0] == "" and len(above.cells) == self.usual == 2:
            return (start - 1, True) if self._is_word(above.cells[1]) else (start, False)
        return start, False

    def _is_header(self, row: Row, below: Sequence[Row]) -> bool:
        truths = [j for j, cell in enumerate(row.cells) if is_truth(cell)]
        later = (each.cells[j] for each in self.head if each.line > row.line for j in truths if j < len(each.cells))
        if truths and len(truths) == sum(map(is_value, row.cells)) and not any(map(is_truth, later)):
            return True  # a column that is called true
        if not any(map(self._is_word, row.cells)):
            return not any(map(is_value, row.cells))
        over = self._over_values(row)
        if not any(map(is_value, over)) or any(map(self._is_word, over)):
            return True
        # Words above words and values above values: data, unless the values are years, a count or dates across.
        under = [cell for each in below for cell in self._over_values(each)]
        return run_of(over) not in (None, run_of(under))

    def _second_header(self, rows: Sequence[Row], told: bool) -> bool:
        """Whether the row under the header holds units, or the rest of the names."""
        if len(rows) < 3:
            return False
        top, second = rows[:2]
        grouped = is_grouped(top, second)
        if grouped and not told and self._has_years(second):
            return self._join(top, second)
        if not (words := self._words(second)):
            return False
        if {cell for row in rows[2:] if row.cells != second.cells for cell in row.cells}.issuperset(words):
            return False  # they are marks that the data use
        units = are_units(words) or (not grouped and len(words) == len(second.filled) < len(top.filled))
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
        self.headers = joined_names(self.headers, second)
        self.notes.append(f"The names join {self.unit}s {top.line} and {second.line}.")
        return True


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
