"""A sheet of an Excel or OpenDocument workbook."""

import datetime
import math
from pathlib import Path

import python_calamine as calamine

from regdsl.errors import Error, listed
from regdsl.formats import marks
from regdsl.formats.cells import Cell
from regdsl.formats.delimited import PADDING
from regdsl.formats.layout import table_of
from regdsl.formats.table import Choices, Table
from regdsl.memory import require_memory

_DOUBLES_PER_CELL = 8  # the room that a cell takes as an object


def read_workbook(path: Path, choices: Choices) -> Table:
    with path.open("rb") as file, calamine.CalamineWorkbook.from_filelike(file) as book:
        sheets = [each for each in book.sheets_metadata if each.typ == calamine.SheetTypeEnum.WorkSheet]
        sheets.sort(key=lambda each: each.visible != calamine.SheetVisibleEnum.Visible)
        names = [each.name for each in sheets] if choices.sheet is None else [_named(choices.sheet, book.sheet_names)]
        for name in names:
            rows = _rows(book, name)
            if any(cell != "" for _, cells in rows for cell in cells):
                break
        else:
            raise Error("it holds no data" if choices.sheet is None else f"the sheet {names[0]} is empty")
        properties = book.workbook_properties.custom_properties
    texts = [header for key, header in properties.items() if key.startswith(marks.TEXT_COLUMN)]
    as_written = properties.get(marks.ROWS) == str(len(rows)) == str(rows[-1][0])  # no title or total has been added
    others = [other for other in names if other != name]
    try:
        table = table_of(rows, choices.with_text(texts)._replace(as_written=as_written), "row")
    except Error as error:
        raise Error(f"in the sheet {name}, {error.message}", error.hint or _choose(others)) from None
    notes = [f"It also has the sheet{'s' * (len(others) > 1)} {listed(others)}; Sheet = chooses one."] if others else []
    return table._replace(
        sheet=name, notes=[*notes, *table.notes], texts=texts, keeps_code=lambda: marks.KEEPS_CODE in properties
    )


def _choose(names: list[str]) -> str | None:
    return f"Sheet = can be {listed(names, 'or', 30)}" if names else None


def _named(wanted: str, names: list[str]) -> str:
    for name in names:
        if name.strip().casefold() == wanted.strip().casefold():
            return name
    if wanted.isdecimal() and 1 <= int(wanted[:9]) <= len(names):
        return names[int(wanted) - 1]
    raise Error(f"there is no sheet {wanted}", _choose(names))


def _rows(book: calamine.CalamineWorkbook, name: str) -> list[tuple[int, list[Cell]]]:
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        merged = sheet.merged_cell_ranges
    except calamine.MergedCellsNotSupported:
        sheet, merged = book.get_sheet_by_name(name, load_merged_cells=False), []
    require_memory(
        _DOUBLES_PER_CELL * sheet.height * sheet.width, f"the sheet {name}", "is a stray cell far from the data?"
    )
    top, left = sheet.start or (0, 0)
    rows = [
        [cell if type(cell) is float else _cell(cell) for cell in row] for row in sheet.to_python(preserve_errors=True)
    ]
    for (first, column), (last, end) in merged:  # a cell merged downwards belongs to each of its rows
        if column == end and first >= top and 0 <= column - left < sheet.width:
            for row in rows[first - top + 1 : last - top + 1]:
                row[column - left] = rows[first - top][column - left]
    return list(enumerate(rows, top + 1))


def _cell(cell: object) -> Cell:
    match cell:
        case bool():
            return str(cell).upper()
        case int():
            return float(cell)
        case datetime.date():
            return cell
        case calamine.CellError():
            return math.nan
    return str(cell).strip(PADDING)
