"""Columns to a file that other programs read, and that IMPORT reads back."""

import datetime
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from regdsl import progress
from regdsl.columns import MISSING_CODE, Column
from regdsl.errors import Error, listed
from regdsl.formats import marks
from regdsl.formats.cells import EPOCH, LARGEST_WHOLE, days_of, is_missing, is_value
from regdsl.formats.conversion import passes_for_values
from regdsl.formats.layout import HEAD, may_start_footer
from regdsl.formats.reading import FORMATS
from regdsl.formats.writing import Cell, write_workbook
from regdsl.threads import in_order
from regdsl.writing import replacing

_WRITTEN = ("csv", "tsv", "xlsx", "parquet", "dta", "sav")
_CELLS_PER_STEP = 200_000
_DAYS = days_of(datetime.date.min), days_of(datetime.date.max)

Columns = Mapping[str, Column]


def write_data(path: Path, columns: Columns, told: str | None) -> list[str]:
    """Gives notes on anything that will not come back as it is."""
    form = FORMATS.get((told or path.suffix[1:]).lower())
    if form not in _WRITTEN:
        hint = f"end its name in {listed([f'.{each}' for each in _WRITTEN], 'or')}, or name a Format"
        raise Error(f"the suffix of {path.name} names no format that can be written", hint)
    for name, column in columns.items():
        if column.kind == "date" and ((column.values < _DAYS[0]) | (column.values > _DAYS[1])).any():
            raise Error(f"{name} has a date outside the years 1 to 9999", "make that one missing")
    coded = any(column.kind == "number" and MISSING_CODE in column.values for column in columns.values())
    if form in ("csv", "tsv"):
        return _write_text(path, columns, "\t" if form == "tsv" else ",", coded)
    if form == "xlsx":
        properties = {f"{marks.TEXT_COLUMN} {j}": name for j, name in enumerate(_value_like(columns), 1)}
        properties |= {marks.ROWS: str(_length(columns) + 1)} | ({marks.KEEPS_CODE: "yes"} if coded else {})
        write_workbook(path, {"Data": _rows(path, columns)}, properties)
        return ["This is an .xlsx workbook, so Excel will query its suffix."] * (path.suffix.lower() == ".xls")
    with replacing(path) as draft:
        if form == "parquet":
            from regdsl.formats.parquet import write_parquet

            write_parquet(draft, columns, coded)
        else:
            from regdsl.formats.packages import write_package

            write_package(draft, columns, form, coded)
    return []


def _length(columns: Columns) -> int:
    return len(next(iter(columns.values())))


def _value_like(columns: Columns) -> list[str]:
    return [name for name, column in columns.items() if column.kind == "text" and passes_for_values(column)]


def _steps(path: Path, columns: Columns) -> Iterator[slice]:
    total, step = _length(columns), _CELLS_PER_STEP // len(columns) + 1
    with progress.task(f"Writing {path.name}", total) as advance:
        for start in range(0, total, step):
            yield slice(start, start + step)
            advance(min(step, total - start))


def _rows(path: Path, columns: Columns) -> Iterator[Sequence[Cell]]:
    yield tuple(columns)
    for step in _steps(path, columns):
        for row in zip(*(_cells(column.like(column.values[step])) for column in columns.values()), strict=True):
            yield row if row.count(None) < len(row) else (np.nan,) * len(row)  # an empty row would be skipped


def _cells(column: Column) -> list[Cell]:
    if column.kind == "text":
        return list(column.texts())
    values = [value if value == value else None for value in column.values.tolist()]
    if column.kind == "number":
        return values
    return [None if days is None else EPOCH + datetime.timedelta(seconds=round(days * 86_400, 3)) for days in values]


def _write_text(path: Path, columns: Columns, delimiter: str, coded: bool) -> list[str]:
    import pyarrow as pa
    import pyarrow.csv

    from regdsl.formats.arrow import array_of

    columns = {name: _inert(column) for name, column in columns.items()}
    alike = _value_like(columns)
    doubtful = [name for name, column in columns.items() if _may_mislead(name, column)]
    quoted = alike or doubtful[: len(columns) > 1]
    header = delimiter.join(f'"{name}"' if name in quoted else name for name in columns) + "\n"
    plain = header.isascii() and all(all(map(str.isascii, column.levels)) for column in columns.values())
    options = pa.csv.WriteOptions(include_header=False, batch_size=2**13, delimiter=delimiter, null_string="NA")
    arrays = [(array_of(column, null_text=False), _is_whole(column)) for column in columns.values()]

    def lines(step: slice) -> bytes:
        parts = [array[step].cast(pa.int64()) if whole else array[step] for array, whole in arrays]
        pa.csv.write_csv(pa.Table.from_arrays(parts, list(columns)), sink := pa.BufferOutputStream(), options)
        return marks.with_real_code(sink.getvalue().to_pybytes()) if coded else sink.getvalue()

    with replacing(path) as draft, draft.open("wb") as file:
        file.write(header.encode("utf-8" if plain else "utf-8-sig"))  # without that mark, Excel would misread accents
        file.writelines(in_order(lines, _steps(path, columns)))
    if not alike or marks.quoted_names([header, str(lines(slice(HEAD // 2)), "utf-8")], delimiter):
        return []
    return [f"The text in {listed(alike)} looks like numbers or dates: IMPORT it with Text = {','.join(alike)}."]


def _inert(column: Column) -> Column:
    return column.with_levels(marks.inert) if marks.has_prefix(column.levels, "=+-@' \t\r\n") else column


def _may_mislead(name: str, column: Column) -> bool:
    """Whether some text could be taken for the start of the data, a repeat of the header, or a footer."""
    if column.kind != "text":
        return False
    first = map(column.shown, column.values[:HEAD].tolist())
    footer = may_start_footer(column.shown(column.values[-1]))
    return footer or name in column.levels or any(is_value(text) or (text and is_missing(text)) for text in first)


def _is_whole(column: Column) -> bool:
    """Such a column is written sooner, and without exponents, which would spoil long ids."""
    values = np.nan_to_num(column.values) if not column.complete else column.values
    return column.kind == "number" and bool((np.rint(values) == values).all() and np.abs(values).max() < LARGEST_WHOLE)
