"""Rows for a spreadsheet, in which text never turns into a formula."""

import csv
import datetime
import io
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

from regdsl.errors import Error
from regdsl.formats.marks import inert
from regdsl.writing import replacing

Cell: TypeAlias = str | float | datetime.datetime | None  # None is an empty cell and NaN a missing number
Rows: TypeAlias = Iterable[Sequence[Cell]]

_FIRST_EXCEL_DAY = datetime.datetime(1900, 3, 1)


def write_rows(path: Path, rows: Rows, append: bool = False) -> None:
    """A table of results as CSV. Text that a spreadsheet would run as a formula gets an apostrophe before it."""
    text = io.StringIO()
    csv.writer(text).writerows([_inert(cell) for cell in row] for row in rows)
    earlier = path.read_bytes() if append and path.is_file() else b""
    with replacing(path) as draft:  # without the byte-order mark, Excel would misread accents
        draft.write_bytes(earlier + text.getvalue().encode("utf-8" if earlier else "utf-8-sig"))


def _inert(cell: Cell) -> Cell:
    if isinstance(cell, str):
        return inert(cell)
    return "NA" if cell != cell else cell


def write_workbook(path: Path, sheets: Mapping[str, Rows], properties: Mapping[str, str] = {}) -> None:
    """An Excel workbook with a sheet for each name. A missing number is the error #N/A, as Excel has it."""
    import xlsxwriter

    options = {"constant_memory": True, "use_zip64": True}
    with replacing(path) as draft, draft.open("wb") as file, xlsxwriter.Workbook(file, options) as book:
        day, moment = (book.add_format({"num_format": shape}) for shape in ("yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss"))
        for key, value in properties.items():
            book.set_custom_property(key, value[:255])
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for i, row in enumerate(rows):
                for j, cell in enumerate(row):
                    if cell is None:
                        continue
                    if isinstance(cell, datetime.datetime) and cell >= _FIRST_EXCEL_DAY:
                        failed = sheet.write_datetime(i, j, cell, moment if cell.time() != datetime.time() else day)
                    elif isinstance(cell, str | datetime.datetime):
                        failed = sheet.write_string(i, j, str(cell))
                    elif math.isfinite(cell):
                        failed = sheet.write_number(i, j, cell)
                    else:
                        failed = sheet.write_formula(i, j, "=NA()", None, "#N/A")
                    if failed:
                        limits = "1,048,576 rows, 16,384 columns and 32,767 characters in a cell"
                        raise Error(f"this does not fit in a workbook, which holds {limits}", "write .csv or .parquet")
            sheet.set_column(0, sheet.dim_colmax or 0, 12)  # in a narrower column, a date shows as ####
