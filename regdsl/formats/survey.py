"""The first look at Parquet files that stay on disk: that they agree, the levels of their text, their missing codes."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa

from regdsl import progress
from regdsl.columns import MISSING_CODE, Column
from regdsl.errors import Error, counted, listed
from regdsl.formats.arrow import column_from
from regdsl.formats.cells import LARGEST_WHOLE
from regdsl.formats.conversion import CODE_HINT, check_code, code_note
from regdsl.formats.names import valid_names
from regdsl.formats.parquet import keeps_code
from regdsl.formats.partitions import DiskColumn, ParquetFile, RowGroup, metadata
from regdsl.formats.reading import Loaded
from regdsl.formats.table import Choices

MOST_LEVELS = 100_000


def survey(paths: Sequence[Path], choices: Choices) -> Loaded:
    files = [ParquetFile.at(path.absolute()) for path in paths]
    kinds = _shared_kinds(files)
    groups = [
        RowGroup(file, number, rows)
        for file in files
        for number in range(metadata(file).num_row_groups)
        if (rows := metadata(file).row_group(number).num_rows)
    ]
    for group in groups:
        group.probe()
    source = paths[0].name if len(paths) == 1 else counted(len(paths), "file")
    columns: dict[str, Column] = {}
    notes: list[str] = []
    with progress.task(f"Reading {source}", len(kinds)) as advance:
        for name, (field, kind) in zip(valid_names(kinds), kinds.items(), strict=True):
            if kind == "other":
                notes.append(f"Skipped {name}: only numbers, dates and text are read.")
            elif (column := _column(groups, field, kind, name, choices, notes)) is not None:
                columns[name] = column
            advance(1)
    if not groups or not columns:
        raise Error(f"there are no data in {source}")
    return Loaded(columns, sum(group.rows for group in groups), f"{source}, left on disk", notes)


def _shared_kinds(files: Sequence[ParquetFile]) -> dict[str, str]:
    """The order of the columns may differ, and so may the widths of their numbers."""
    first, shared = files[0].path.name, _kinds(files[0])
    hint = "every file must have the same columns"
    for file in files[1:]:
        kinds = _kinds(file)
        if odd := sorted(kinds.keys() ^ shared.keys()):
            raise Error(f"the columns of {first} and {file.path.name} differ: only one has {listed(odd)}", hint)
        for field, kind in kinds.items():
            if shared[field] == "empty":
                shared[field] = kind
            elif kind not in (shared[field], "empty"):
                raise Error(f"the column {field} differs: {kind} in {file.path.name}, {shared[field]} before it", hint)
    return shared


def _kinds(file: ParquetFile) -> dict[str, str]:
    schema = metadata(file).schema.to_arrow_schema()
    if len(set(schema.names)) < len(schema.names):
        raise Error(f"{file.path.name} has two columns of one name", "rename one of them")
    empties = {field.name: column_from(pa.chunked_array([], field.type)) for field in schema}
    return {
        name: "empty" if pa.types.is_null(schema.field(name).type) else "other" if column is None else column.kind
        for name, column in empties.items()
    }


def _column(
    groups: Sequence[RowGroup], field: str, kind: str, name: str, choices: Choices, notes: list[str]
) -> DiskColumn | None:
    if kind == "date":
        return DiskColumn(groups, field, "date", (), ())
    if kind != "text":
        codes = [mark for mark in choices.missing if isinstance(mark, float)]
        lowest, real = math.inf, set()  # for each file that holds -999, whether it says that is a number
        for group, column in _doubtful(groups, field):
            if column.kind == "text":
                notes.append(f"Kept {name} as text, since numbers would lose the last digits.")
                return _column(groups, field, "text", name, choices, notes)
            low = column.values[column.values <= MISSING_CODE]
            for code in codes:
                low = low[low != code]
            lowest = low.min(initial=lowest)
            if MISSING_CODE in low:
                real.add(keeps_code(metadata(group.file).schema.to_arrow_schema()))
        if real and not choices.keep_999:
            if len(real) > 1:
                raise Error(f"only some of the files say that -999 is a number in {name}", CODE_HINT)
            if False in real:
                check_code(name, lowest)
                codes.append(MISSING_CODE)
            notes.append(code_note(name, True in real))
        return DiskColumn(groups, field, "number", (), codes)
    levels: set[str] = set()
    for group in groups:
        levels.update(getattr(group.decoded(field, as_text=True), "levels", ()))
        if len(levels) > MOST_LEVELS:
            notes.append(f"Skipped {name}: on disk, a text column may have at most {MOST_LEVELS:,} different values.")
            return None
    marks = choices.marks
    return DiskColumn(groups, field, "text", tuple(sorted(each for each in levels if each.casefold() not in marks)), ())


def _doubtful(groups: Sequence[RowGroup], field: str) -> Iterator[tuple[RowGroup, Column]]:
    """The row groups whose own statistics do not rule out -999 and ids too long for a number."""
    for group in groups:
        low, high = group.bounds(field)
        if not (low > MISSING_CODE and high < LARGEST_WHOLE):
            column = group.decoded(field)
            assert column is not None
            yield group, column
