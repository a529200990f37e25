"""The files of Stata, SPSS and SAS. Labelled values keep their codes, and declared missing codes are missing."""

import datetime
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyreadstat

from regdsl.columns import Column
from regdsl.errors import Error, listed
from regdsl.formats.cells import days_of
from regdsl.formats.marks import KEEPS_CODE
from regdsl.formats.table import Choices, Table

_READERS = {
    "dta": pyreadstat.read_dta,
    "sav": pyreadstat.read_sav,
    "sas7bdat": pyreadstat.read_sas7bdat,
    "xpt": pyreadstat.read_xport,
}


def read_package(path: Path, choices: Choices) -> Table:
    if choices.format == "xpt" and path.stat().st_size % 80:  # it does not count its rows, but is all 80-byte records
        raise Error("it has been cut short, or is not a SAS transport file")
    with path.open("rb") as file:
        data, about = _READERS[choices.format or ""](file, encoding=choices.encoding, output_format="dict")
    labelled = [name for name in data if name in about.variable_value_labels]
    notes = [f"The labelled values in {listed(labelled)} keep their codes."] if labelled else []
    columns = [_column(values) for values in data.values()]
    return Table(list(data), columns, notes, keeps_code=lambda: about.file_label == KEEPS_CODE)


def _column(values: Sequence[Any]) -> Column:
    known = next((value for value in values if value is not None and value == value), None)
    if isinstance(known, datetime.date):
        days = [days_of(value) if isinstance(value, datetime.date) else math.nan for value in values]
        return Column(np.array(days), "date")
    if isinstance(known, str | datetime.time):
        return Column.of_text(None if value is None or value != value else str(value).strip() for value in values)
    return Column(np.array(values, dtype=float))


def write_package(path: Path, columns: Mapping[str, Column], form: str, coded: bool) -> None:
    from regdsl.formats.frames import frame_from

    frame = frame_from(columns, len(next(iter(columns.values()))))
    for name, column in columns.items():
        if column.kind == "date" and not (np.nan_to_num(column.values) % 1).any():
            frame[name] = frame[name].dt.date
        elif column.kind == "text":
            frame[name] = frame[name].fillna("")
    try:
        (pyreadstat.write_dta if form == "dta" else pyreadstat.write_sav)(frame, path, file_label=KEEPS_CODE * coded)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as problem:
        hint = "RENAME a variable whose name it does not allow, or write .csv or .parquet"
        raise Error(f"a .{form} file cannot hold these data: {problem}", hint) from None
