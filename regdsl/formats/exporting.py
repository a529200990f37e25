"""Columns to a file that other programs read, and that IMPORT reads back."""

import csv
import datetime
import io
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from regdsl import progress
from regdsl.columns import MISSING_CODE, Column
from regdsl.errors import Error, listed
from regdsl.formats.cells import EPOCH, LARGEST_WHOLE, days_of
from regdsl.formats.conversion import passes_for_values
from regdsl.formats.layout import may_start_footer
from regdsl.formats.reading import FORMATS
from regdsl.formats.writing import Cell, write_workbook
from regdsl.writing import replacing

_WRITTEN = ("csv", "tsv", "xlsx", "parquet", "dta", "sav")
_CELLS_PER_STEP = 500_000
_DAYS = days_of(datetime.date.min), days_of(datetime.date.max)


def write_data(path: Path, columns: Mapping[str, Column], told: str | None) -> list[str]:
    """Gives notes on what IMPORT would need to be told, to read the same values back."""
    word = (told or path.suffix[1:]).lower()
    if (form := FORMATS.get(word)) not in _WRITTEN or word in ("xlsm", "xlsb", "ods", "zsav"):
        hint = f"end the name with {listed((f'.{each}' for each in _WRITTEN), 'or')}, or give a Format"
        raise Error(f"{path.name} has no suffix of a format that can be written", hint)
    for name, column in columns.items():
        if column.kind == "date" and ((column.values < _DAYS[0]) | (column.values > _DAYS[1])).any():
            raise Error(f"{name} has a date outside the years 1 to 9999", "make that one missing")
    if form == "xlsx":
        write_workbook(path, {"Data": _rows(path, columns)})
    else:
        with replacing(path) as draft:
            if form == "parquet":
                from regdsl.formats.arrow import write_parquet

                write_parquet(draft, columns)
            elif form in ("dta", "sav"):
                from regdsl.formats.packages import write_package

                write_package(draft, columns, form)
            else:
                _write_text(draft, path, columns, "\t" if form == "tsv" else ",")
    misnamed = form == "xlsx" and path.suffix.lower() == ".xls"
    return [*_cautions(columns, form), *["This is an .xlsx workbook, so Excel will query its suffix."] * misnamed]


def _cautions(columns: Mapping[str, Column], form: str) -> Iterator[str]:
    if coded := [name for name, each in columns.items() if each.kind == "number" and MISSING_CODE in each.values]:
        yield f"-999 is a number in {listed(coded)}: IMPORT it with Missing = None."
    texts = {name: each for name, each in columns.items() if each.kind == "text"}
    if form in ("csv", "tsv", "xlsx") and (alike := [name for name, each in texts.items() if passes_for_values(each)]):
        yield f"The text in {listed(alike)} looks like numbers or dates: IMPORT it with Text = {','.join(alike)}."
    last = next(filter(None, (each.shown(each.values[-1]) for each in columns.values())), "")
    if form in ("csv", "tsv", "xlsx") and may_start_footer(last):
        yield "The last row looks like a total or a note: IMPORT it with AllRows."
    formulas = [name for name, each in texts.items() if any(level[0] in "=@" for level in each.levels)]
    if form in ("csv", "tsv") and formulas:
        yield f"A spreadsheet would take text in {listed(formulas)} for formulas. In .xlsx it stays text."


def _steps(path: Path, columns: Mapping[str, Column]) -> Iterator[slice]:
    total, step = len(next(iter(columns.values()))), _CELLS_PER_STEP // len(columns) + 1
    with progress.task(f"Writing {path.name}", total) as advance:
        for start in range(0, total, step):
            yield slice(start, start + step)
            advance(min(step, total - start))


def _rows(path: Path, columns: Mapping[str, Column]) -> Iterator[list[Cell]]:
    yield list(columns)
    for step in _steps(path, columns):
        for row in zip(*(_cells(each.like(each.values[step])) for each in columns.values()), strict=True):
            yield list(row) if any(cell is not None for cell in row) else [np.nan]  # an empty row would be skipped


def _cells(column: Column) -> list[Cell]:
    if column.kind == "text":
        return list(column.texts())
    values = [value if value == value else None for value in column.values.tolist()]
    if column.kind == "number":
        return list(values)
    return [None if days is None else EPOCH + datetime.timedelta(seconds=round(days * 86_400, 3)) for days in values]


def _write_text(draft: Path, path: Path, columns: Mapping[str, Column], delimiter: str) -> None:
    import pyarrow as pa
    import pyarrow.csv

    from regdsl.formats.arrow import array_of

    header = io.StringIO()
    csv.writer(header, delimiter=delimiter, lineterminator="\n").writerow(columns)
    plain = all(text.isascii() for name, column in columns.items() for text in (name, *column.levels))
    options = pa.csv.WriteOptions(include_header=False, delimiter=delimiter, null_string="NA")
    with draft.open("wb") as file:  # without the byte-order mark, Excel would misread accents
        file.write(header.getvalue().encode("utf-8" if plain else "utf-8-sig"))
        arrays = [(array_of(column, null_text=False), _is_whole(column)) for column in columns.values()]
        for step in _steps(path, columns):
            parts = [array[step].cast(pa.int64()) if whole else array[step] for array, whole in arrays]
            pa.csv.write_csv(pa.Table.from_arrays(parts, list(columns)), file, options)


def _is_whole(column: Column) -> bool:
    """As a double, a long id would be written with an exponent."""
    values = np.nan_to_num(column.values)
    return column.kind == "number" and bool(((values == np.rint(values)) & (np.abs(values) <= LARGEST_WHOLE)).all())
