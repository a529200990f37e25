"""The step that every format shares: columns get their names, their types and their missing values."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from regdsl.arrays import Integers
from regdsl.columns import MISSING_CODE, Column, Kind
from regdsl.errors import Error, counted, listed, suggest
from regdsl.formats.cells import LARGEST_WHOLE, LAST_SHORT_YEAR, Cell, Reading, date_in, is_missing, number_in, text_in
from regdsl.formats.marks import has_prefix, restored
from regdsl.formats.names import name_of, valid_names
from regdsl.formats.table import Cells, Choices, Table, scattered

CODE_HINT = "add ; Missing = -999 or ; Missing = None"

_ABSENT = Reading(math.nan, math.nan)
_LONG_WHOLE = re.compile(r"[-+]?[0-9]{16,}")
_READERS: dict[Kind, Callable[[Cell], Reading | None]] = {"number": number_in, "date": date_in}


class _Draft(NamedTuple):
    """A column that is mostly numbers or mostly dates, before the conventions of its file are settled."""

    name: str
    kind: Kind
    cells: Cells
    readings: list[Reading | None]  # of each distinct cell


class _Example(NamedTuple):
    draft: _Draft
    code: int

    def __str__(self) -> str:
        return f"{text_in(self.draft.cells.distinct[self.code])[:40]} in {self.draft.name}"

    def place(self, table: Table) -> str:
        return table.place(int(np.argmax(self.draft.cells.codes == self.code)))


class _Evidence(NamedTuple):
    """A cell that makes sense only by the first convention, one only by the second, and one that differs by them."""

    first: _Example | None
    second: _Example | None
    doubtful: _Example | None

    @staticmethod
    def of(drafts: Sequence[_Draft]) -> "_Evidence":
        found: dict[tuple[bool, bool], _Example] = {}
        for draft, code, reading in _differing(drafts):
            if (sort := (reading.first is not None, reading.second is not None)) not in found:
                found[sort] = _Example(draft, code)
        return _Evidence(found.get((True, False)), found.get((False, True)), found.get((True, True)))


def _differing(drafts: Sequence[_Draft]) -> Iterator[tuple[_Draft, int, Reading]]:
    for draft in drafts:
        for code, reading in enumerate(draft.readings):
            if reading is not None and reading is not _ABSENT and reading.first != reading.second:
                yield draft, code, reading


def converted(table: Table, choices: Choices) -> tuple[dict[str, Column], list[str]]:
    """The columns by name, and notes on what was decided."""
    notes = list(table.notes)
    raw = _named(table, choices, notes)
    texts = set(filter(choices.with_text(table.texts).is_text, raw))
    untyped = {name: each for name, each in raw.items() if isinstance(each, Cells) and name not in texts}
    if long := [name for name, cells in untyped.items() if _has_long_ids(cells)]:
        notes.append(f"Kept {listed(long)} as text, since numbers would lose the last digits.")
    drafts = {name: d for name, cells in untyped.items() if name not in long and (d := _draft(name, cells, choices))}
    numbers, dates = ([draft for draft in drafts.values() if draft.kind == kind] for kind in _READERS)
    parsed = {name: d for name, cells in table.parsed.items() if (d := _draft(name, cells, choices))}
    comma = _has_decimal_comma([*numbers, *parsed.values()], table, choices, notes)
    columns = {}
    for name, each in raw.items():
        if (draft := drafts.get(name)) is not None:
            second = comma if draft.kind == "number" else _has_month_first(draft, dates, table, choices, notes)
            columns[name] = _column(draft, second, table)
            notes += _sign_notes(draft)
        elif isinstance(each, Cells):
            columns[name] = each.as_text()
            notes += _why_text(name, each) if name not in texts else []
        else:
            columns[name] = Column.of_text(each.texts()) if name in texts and each.kind != "text" else each
            notes += _sign_notes(parsed[name]) if name in parsed else []
        if table.delimiter and has_prefix(columns[name].levels, "'"):
            columns[name] = columns[name].with_levels(restored)
        columns[name] = _without_marks(columns[name], choices)
    return columns if choices.keep_999 else _without_code(columns, table, notes), notes


def decimal_mark(columns: Sequence[Cells], choices: Choices) -> str | None:
    """The mark that these cells settle, if they do."""
    drafts = [_draft("", cells, choices) for cells in columns]
    point, comma, _ = _Evidence.of([draft for draft in drafts if draft and draft.kind == "number"])
    return choices.decimal or (None if bool(point) == bool(comma) else "." if point else ",")


def passes_for_values(column: Column) -> bool:
    """Whether a column of text, once written out, would be read as numbers or dates."""
    codes = column.values[~np.isnan(column.values)].astype(np.intp)
    if not len(codes) or is_plainly_text(len(codes), Cells(column.levels, codes).at, Choices()):
        return False
    return _draft("", Cells(column.levels, codes), Choices()) is not None


def is_plainly_text(total: int, cells_at: Callable[[Integers], list[Cell]], choices: Choices) -> bool:
    """Whether most of some scattered rows hold different words, which spares reading each of a million ids."""
    return sum(map(choices.is_word, set(cells_at(scattered(total, 200))))) > 100


def _is_empty(column: Cells | Column) -> bool:
    return isinstance(column, Cells) and not any(cell != "" for cell in column.distinct)


def _named(table: Table, choices: Choices, notes: list[str]) -> dict[str, Cells | Column]:
    named = zip(valid_names(table.headers), table.headers, table.columns, strict=True)
    raw = {name: each for name, header, each in named if header or not _is_empty(each)}
    if not raw:
        raise Error("it holds no data")
    if unnamed := len(table.columns) - len(raw):
        notes.append(f"Skipped {counted(unnamed, 'empty column')} with no name.")
    for word in choices.text:
        if name_of(word).casefold() not in map(str.casefold, raw):
            raise Error(f"Text names {word}, and there is no such column", suggest(word, list(raw)))
    return raw


def _has_long_ids(cells: Cells) -> bool:
    long = (cell for cell in cells.distinct if isinstance(cell, str) and len(cell) > 15 and _LONG_WHOLE.fullmatch(cell))
    return any(len(cell) > 99 or abs(int(cell)) > LARGEST_WHOLE for cell in long)


def _draft(name: str, cells: Cells, choices: Choices) -> _Draft | None:
    """The column as numbers or as dates, if four in five of its filled cells are."""
    marks = choices.marks
    absent = [is_missing(cell) or (bool(marks) and text_in(cell).casefold() in marks) for cell in cells.distinct]
    counts = np.bincount(cells.codes, minlength=len(absent))
    for kind, read in _READERS.items():
        spare = int(counts[~np.array(absent)].sum()) // 5
        readings = []
        for cell, gone, count in zip(cells.distinct, absent, counts.tolist(), strict=True):
            readings.append(reading := _ABSENT if gone else read(cell))
            if reading is None and (spare := spare - count) < 0:
                break
        else:
            return _Draft(name, kind, cells, readings)
    return None


def _why_text(name: str, cells: Cells) -> list[str]:
    """A column of numbers with many of one mark, such as a dash, comes out as text."""
    filled = [cell for cell in cells.distinct[:200] if not is_missing(cell)]
    words = [f'"{text_in(cell)[:20]}"' for cell in filled if not number_in(cell)]
    if not 0 < len(words) <= min(3, len(filled) // 3):
        return []
    return [f"{name} is text because of {listed(words)}. To read it as numbers, add Missing = {','.join(words)}."]


def _has_decimal_comma(drafts: Sequence[_Draft], table: Table, choices: Choices, notes: list[str]) -> bool:
    if choices.decimal:
        return choices.decimal == ","
    point, comma, doubtful = _Evidence.of(drafts)
    hint = 'name the decimal mark: add ; Decimal = "," or ; Decimal = "."'
    if point and comma:
        message = f"{point} ({point.place(table)}) needs a decimal point, and {comma} ({comma.place(table)}) a comma"
        raise Error(message, f"{hint}, and keep what is not a number with ; Text = column")
    if comma:
        notes.append("The decimal mark is the comma.")
    elif doubtful and not point:
        # Semicolons hint at a country where 1.234 is above a thousand; elsewhere only 1,234 is in doubt.
        for draft, code, _ in _differing(drafts):
            if table.delimiter == ";" or "," in text_in(draft.cells.distinct[code]):
                example = _Example(draft, code)
                raise Error(f"{example} ({example.place(table)}) may have a decimal mark or a thousands mark", hint)
        if table.delimiter != ",":
            notes.append(f'Read {doubtful} with a decimal point; if it marks thousands, add Decimal = ",".')
    return bool(comma)


def _has_month_first(draft: _Draft, dates: Sequence[_Draft], table: Table, choices: Choices, notes: list[str]) -> bool:
    if choices.dates:
        return choices.dates == "MDY"
    day, month, doubtful = _Evidence.of([draft])
    if day and month:
        message = f"{day} ({day.place(table)}) has the day first, and {month} ({month.place(table)}) the month"
        raise Error(message, f"mend the file, or add ; Text = {draft.name}")
    if doubtful and not (day or month):
        if any(reading and "." in reading.sign for reading in draft.readings):
            return False  # points go with the day first
        day, month, _ = _Evidence.of(dates)
        if bool(day) == bool(month):
            message = f"{doubtful} ({doubtful.place(table)}) may have the day or the month first"
            raise Error(message, "add ; Dates = DMY or ; Dates = MDY")
    if doubtful:
        notes.append(f"The dates in {draft.name} have the {'month' if month else 'day'} first.")
    return bool(month)


def _column(draft: _Draft, second: bool, table: Table) -> Column:
    values = [reading and reading[second] for reading in draft.readings]
    if None in values:
        stray = _Example(draft, values.index(None))
        word = text_in(draft.cells.distinct[stray.code])[:40]
        message = f'{draft.name} holds {draft.kind}s, but {stray.place(table)} has "{word}"'
        hint = f'mend the file, or add ; Missing = "{word}" or ; Text = {draft.name}'
        raise Error(message, hint + "; if that row has the names, give its number as Header" * (not stray.code))
    return Column(np.array(values, dtype=float)[draft.cells.codes], draft.kind)


def _sign_notes(draft: _Draft) -> Iterator[str]:
    signs = {reading.sign for reading in draft.readings if reading} - {""}
    if "%" in signs:
        yield f"The percentages in {draft.name} are fractions: 12% is .12."
    if draft.kind == "number" and len(signs) > 1:
        yield f"{draft.name} mixes {listed(sorted(signs))}, and nothing was converted."
    if any("yy" in sign for sign in signs):
        yield f"Two-digit years in {draft.name} run from {1901 + LAST_SHORT_YEAR} to {2000 + LAST_SHORT_YEAR}."


def check_code(name: str, lowest: float) -> None:
    """For a column that holds -999."""
    if lowest < MISSING_CODE:
        message = f"{name} holds -999 and also {lowest:.15g}, so -999 may or may not mean missing"
        raise Error(message, CODE_HINT)


def code_note(names: str, real: bool) -> str:
    return f"-999 is a number in {names}, as EXPORT marked it." if real else f"-999 is missing in {names}."


def _without_marks(column: Column, choices: Choices) -> Column:
    """What the user names in Missing = becomes missing."""
    if column.kind == "text" and (marks := choices.marks) and not marks.isdisjoint(map(str.casefold, column.levels)):
        return column.with_levels(lambda level: "" if level.casefold() in marks else level)
    codes = [found.first for found in map(number_in, choices.missing) if found and found.first is not None]
    if column.kind == "number" and codes:
        return Column(np.where(np.isin(column.values, codes), np.nan, column.values))
    return column


def _without_code(columns: dict[str, Column], table: Table, notes: list[str]) -> dict[str, Column]:
    """-999 becomes missing where it is the lowest value, unless the file says otherwise."""
    lowest = {name: np.fmin.reduce(column.values) for name, column in columns.items() if column.kind == "number"}
    found = {name: columns[name].values == MISSING_CODE for name, low in lowest.items() if low <= MISSING_CODE}
    if not (found := {name: rows for name, rows in found.items() if rows.any()}):
        return columns
    counts = [f"{name} ({counted(int(rows.sum()), 'row')})" for name, rows in found.items()]
    notes.append(code_note(listed(counts), real := table.keeps_code()))
    for name in () if real else found:
        check_code(name, lowest[name])
        columns[name] = Column(np.where(found[name], np.nan, columns[name].values))
    return columns
