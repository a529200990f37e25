"""Columns to and from Arrow, and Parquet files. Arrow's own bridges to NumPy would load pandas; buffers do not."""

import collections
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import IO, TypeVar

import numpy as np
import pyarrow as pa

from regdsl.arrays import Integers, Vector
from regdsl.columns import Column, codes_of
from regdsl.errors import Error, listed
from regdsl.formats.cells import LARGEST_WHOLE
from regdsl.formats.marks import KEEPS_CODE
from regdsl.formats.table import Cells, Choices, Table
from regdsl.memory import require_memory

_MICROSECONDS = 86_400e6

T = TypeVar("T")
R = TypeVar("R")


def in_order(work: Callable[[T], R], pieces: Iterable[T]) -> Iterator[R]:
    """A map on threads that holds only a few pieces at once."""
    workers = min(os.cpu_count() or 1, 8)
    waiting: collections.deque[Future[R]] = collections.deque()
    with ThreadPoolExecutor(workers) as pool:
        for piece in pieces:
            waiting.append(pool.submit(work, piece))
            if len(waiting) == 2 * workers:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


_PER_DAY = {"s": 86_400.0, "ms": 86_400e3, "us": _MICROSECONDS, "ns": 86_400e9}


def numbers_of(cells: pa.ChunkedArray, values: Vector | None = None) -> Vector:
    """Doubles with NaN for a null, in `values` if it is given."""
    values, at = np.empty(len(cells)) if values is None else values, 0
    for chunk in filter(len, (cells if cells.type == pa.float64() else cells.cast(pa.float64(), safe=False)).chunks):
        part = values[at : (at := at + len(chunk))]
        valid, data = chunk.buffers()
        part[:] = np.frombuffer(data, np.float64, len(chunk), 8 * chunk.offset)
        if chunk.null_count:
            bits = np.unpackbits(np.frombuffer(valid, np.uint8), bitorder="little")
            part[bits[chunk.offset : chunk.offset + len(chunk)] == 0] = np.nan
    return values


def cells_of(texts: pa.ChunkedArray) -> Cells:
    """A null has the code -1."""
    encoded = _encoded(texts)
    return Cells(encoded.dictionary.to_pylist(), _integers(encoded.indices), lambda: _text_column(encoded))


def column_from(cells: pa.ChunkedArray) -> Column | None:
    """None for a type that has no place among numbers, dates and text."""
    kind, types = cells.type, pa.types
    if types.is_dictionary(kind):
        return column_from(cells.cast(kind.value_type))
    if types.is_timestamp(kind):
        if kind.tz:  # the time on the local clock, as for a DataFrame
            from pyarrow.compute import local_timestamp

            cells = local_timestamp(cells)
        return Column(numbers_of(cells.cast(pa.int64())) / _PER_DAY[kind.unit], "date")
    if types.is_date(kind):
        return Column(numbers_of(cells.cast(pa.date32(), safe=False).cast(pa.int32())), "date")
    if types.is_decimal(kind):  # by way of text, which rounds correctly
        cells = cells.cast(pa.string())
    whole = types.is_integer(kind) or (types.is_decimal(kind) and not kind.scale)
    if whole or types.is_floating(kind) or types.is_boolean(kind) or types.is_decimal(kind) or types.is_null(kind):
        values = numbers_of(cells)
        if not (whole and (np.abs(values) >= LARGEST_WHOLE).any()):
            return Column(values)
    try:
        return _text_column(_encoded(cells))
    except pa.ArrowException:
        return None


def _encoded(cells: pa.ChunkedArray) -> pa.DictionaryArray:
    return cells.cast(pa.large_string()).combine_chunks().dictionary_encode()


def _text_column(encoded: pa.DictionaryArray) -> Column:
    """Arrow sorts many ids far faster than Python does, and into the same order."""
    from pyarrow.compute import sort_indices

    order = sort_indices(encoded.dictionary)
    levels = encoded.dictionary.take(order).to_pylist()
    empty = levels[:1] == [""]
    places = np.full(len(levels) + 1, np.nan)
    places[_integers(order)[empty:]] = np.arange(len(levels) - empty)
    return Column(places[_integers(encoded.indices)], "text", tuple(levels[empty:]))


def _integers(array: pa.Array) -> Integers:
    """A null is -1."""
    return codes_of(numbers_of(pa.chunked_array([array])))


def array_of(column: Column, null_text: bool = True) -> pa.Array:
    """Missing text is a null, or else empty."""
    values, known = column.values, ~np.isnan(column.values)
    if column.kind == "text":
        codes = np.where(known, values, len(column.levels)).astype(np.int64)
        return _strings([*column.levels, ""]).take(_array(pa.int64(), codes, known | (not null_text)))
    if column.kind == "number":
        return _array(pa.float64(), values, known)
    days = np.nan_to_num(values)
    if (days % 1).any():
        return _array(pa.timestamp("us"), np.round(days * _MICROSECONDS).astype(np.int64), known)
    return _array(pa.date32(), days.astype(np.int32), known)


def _strings(texts: Sequence[str]) -> pa.Array:
    data, ends = "".join(texts).encode(errors="replace"), np.cumsum([0, *map(len, texts)], dtype=np.int64)
    if len(data) > ends[-1]:  # from characters to bytes: in UTF-8, those of the form 10xxxxxx begin no character
        ends = np.append(np.flatnonzero(np.frombuffer(data, np.uint8) >> 6 != 2), len(data))[ends]
    return pa.Array.from_buffers(pa.large_string(), len(texts), [None, pa.py_buffer(ends), pa.py_buffer(data)])


def _array(kind: pa.DataType, values: Vector, known: Vector) -> pa.Array:
    valid = None if known.all() else pa.py_buffer(np.packbits(known, bitorder="little"))
    return pa.Array.from_buffers(kind, len(values), [valid, pa.py_buffer(values)])


def read_parquet(source: Path | IO[bytes], choices: Choices | None = None) -> Table:
    from pyarrow.parquet import ParquetFile

    with ParquetFile(source) as file:
        names, coded = file.schema_arrow.names, keeps_code(file.schema_arrow)
        require_memory(file.metadata.num_rows * len(names), "this file", "with OnDisk, IMPORT leaves the data in it")
        found = []
        for name in dict.fromkeys(names):  # one at a time, so that the data are never held twice
            found += [(name, column_from(cells)) for cells in file.read([name]).columns]
        if any(column is not None and len(column) != file.metadata.num_rows for _, column in found):
            raise Error("it is damaged: a column has lost some of its rows", "write it again")
    skipped = [name for name, column in found if column is None]
    notes = [f"Skipped {listed(skipped)}: only numbers, dates and text are read."] if skipped else []
    usable = [(name, column) for name, column in found if column is not None]
    return Table([name for name, _ in usable], [column for _, column in usable], notes, keeps_code=coded)


def keeps_code(schema: pa.Schema) -> bool:
    return KEEPS_CODE.encode() in (schema.metadata or ())


def write_parquet(target: Path | IO[bytes], columns: Mapping[str, Column], coded: bool = False) -> None:
    from pyarrow.parquet import write_table

    said = {KEEPS_CODE: "yes"} if coded else None
    table = pa.Table.from_arrays([array_of(column) for column in columns.values()], list(columns), metadata=said)
    repetitive = [name for name, column in columns.items() if 0 < len(column.levels) < len(column) / 4]
    write_table(table, target, use_dictionary=repetitive)
