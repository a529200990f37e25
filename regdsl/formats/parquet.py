"""Parquet files that fit in memory."""

from collections.abc import Mapping
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from regdsl.columns import Column
from regdsl.errors import Error, listed
from regdsl.formats.arrow import array_of, column_from
from regdsl.formats.marks import KEEPS_CODE
from regdsl.formats.table import Choices, Table, scattered
from regdsl.memory import require_memory
from regdsl.threads import in_order

_CELLS_AT_ONCE = 2**22


def read_parquet(source: Path | IO[bytes], choices: Choices | None = None) -> Table:
    with pq.ParquetFile(source) as file:
        schema, total = file.schema_arrow, file.metadata.num_rows
        require_memory(total * len(schema), "this file", "with OnDisk, IMPORT leaves the data in it")
        names, step = list(dict.fromkeys(schema.names)), _CELLS_AT_ONCE // (total + 1) + 1
        # A few columns at a time, so that the data are never held twice.
        parts = (file.read(names[j : j + step]) for j in range(0, len(names), step))
        found = [each for part in in_order(_columns, parts) for each in part]
    usable = [(name, column) for name, column in found if column is not None]
    if any(len(column) != total for _, column in usable):
        raise Error("it is damaged: a column has lost some of its rows", "write it again")
    skipped = [name for name, column in found if column is None]
    notes = [f"Skipped {listed(skipped)}: only numbers, dates and text are read."] if skipped else []
    headers, columns = [name for name, _ in usable], [column for _, column in usable]
    return Table(headers, columns, notes, keeps_code=lambda: keeps_code(schema))


def _columns(table: pa.Table) -> list[tuple[str, Column | None]]:
    return list(zip(table.column_names, map(column_from, table.columns), strict=True))


def keeps_code(schema: pa.Schema) -> bool:
    return KEEPS_CODE.encode() in (schema.metadata or ())


def write_parquet(target: Path | IO[bytes], columns: Mapping[str, Column], coded: bool = False) -> None:
    said = {KEEPS_CODE: "yes"} if coded else None
    table = pa.Table.from_arrays([array_of(column) for column in columns.values()], list(columns), metadata=said)
    sample = scattered(len(table), 1000)
    repetitive = [name for name, each in columns.items() if len(np.unique(each.values[sample])) < 0.8 * len(sample)]
    # Numbers that all differ hardly compress, and trying doubles the time.
    ways = {name: "snappy" if each.levels or name in repetitive else "none" for name, each in columns.items()}
    pq.write_table(table, target, use_dictionary=repetitive, compression=ways)
