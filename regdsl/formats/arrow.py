"""Columns to and from Arrow. Its own bridges to NumPy would load pandas; buffers do not."""

import os
import unicodedata
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from regdsl.arrays import Integers, Vector, Where
from regdsl.columns import Column, codes_of
from regdsl.formats.cells import LARGEST_WHOLE
from regdsl.formats.table import Cells, scattered

_MICROSECONDS = 86_400e6
_PER_DAY = {"s": 86_400.0, "ms": 86_400e3, "us": _MICROSECONDS, "ns": 86_400e9}


def numbers_of(cells: pa.ChunkedArray, values: Vector | None = None) -> Vector:
    """Doubles with NaN for a null, in `values` if it is given."""
    chunks = list(filter(len, (cells if cells.type == pa.float64() else cells.cast(pa.float64(), safe=False)).chunks))
    if values is None and len(chunks) == 1 and not cells.null_count:
        return _doubles(chunks[0])
    values, at = np.empty(len(cells)) if values is None else values, 0
    for chunk in chunks:
        part = values[at : (at := at + len(chunk))]
        part[:] = _doubles(chunk)
        if chunk.null_count:
            bits = np.unpackbits(np.frombuffer(chunk.buffers()[0], np.uint8), bitorder="little")
            part[bits[chunk.offset : chunk.offset + len(chunk)] == 0] = np.nan
    return values


def _doubles(chunk: pa.Array) -> Vector:
    return np.frombuffer(chunk.buffers()[1], np.float64, len(chunk), 8 * chunk.offset)


def cells_of(texts: pa.ChunkedArray) -> Cells:
    """A null has the code -1."""
    encoded = texts.combine_chunks().dictionary_encode()
    return Cells(encoded.dictionary.to_pylist(), _integers(encoded.indices))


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
        return text_column(cells)
    except pa.ArrowException:
        return None


def text_column(cells: pa.ChunkedArray) -> Column:
    """Far quicker than Python for a million ids, and in the same order."""
    texts = cells.cast(pa.large_string()).combine_chunks()
    codes: Where = slice(0, len(texts))
    if texts.null_count or len(taken(texts, rows := scattered(len(texts), 4000)).unique()) < len(rows):
        encoded = texts.dictionary_encode()  # where some repeat, it pays to sort only the distinct ones
        texts, codes = encoded.dictionary, _integers(encoded.indices)
    order, runs = _sorted(texts)
    levels = taken(texts, order[np.diff(runs, prepend=-1) > 0]).to_pylist()
    empty = levels[:1] == [""]
    places = np.full(len(texts) + 1, np.nan)  # a null picks the last
    places[order] = np.where(runs < empty, np.nan, runs - empty)
    column = Column(places[codes], "text", tuple(levels[empty:]))
    return column if unicodedata.is_normalized("NFC", "\0".join(levels)) else column.with_levels(str)


def _sorted(texts: pa.Array) -> tuple[Integers, Integers]:
    """The order of the texts, and in that order the rank of each among the distinct ones.

    Numbers sort far faster than texts, so Arrow gets only those whose first eight telling bytes tie.
    """
    import pyarrow.compute as pc

    if not len(texts):
        return np.arange(0), np.arange(0)
    order = np.argsort(words := _telling_bytes(texts))
    new = np.append(True, np.diff(words[order]) > 0)
    if len(tied := np.flatnonzero(~(new & np.append(new[1:], True)))):
        order[tied] = order[tied][_integers(pc.sort_indices(taken(texts, order[tied])))]
        ordered = taken(texts, order[tied])
        new[tied[1:]] = _integers(pc.not_equal(ordered[1:], ordered[:-1]))
    return order, np.cumsum(new) - 1


def _telling_bytes(texts: pa.Array) -> Vector:
    """For each text, the eight bytes after those that all share, as a number that sorts as they do."""
    from pyarrow.compute import min_max

    shared = len(os.path.commonprefix([end.as_buffer().to_pybytes() for end in min_max(texts).values()]))
    ends = np.frombuffer(texts.buffers()[1], np.int64, len(texts) + 1, 8 * texts.offset)
    data = np.append(np.frombuffer(texts.buffers()[2], np.uint8, ends[-1]), np.zeros(8, np.uint8))
    from_each_byte = np.ndarray(len(data) - 7, ">u8", data, strides=1)
    beyond = (8 * (8 + shared - np.diff(ends)).clip(0)).astype(np.uint64)  # bits that belong to the next text
    return from_each_byte[ends[:-1] + shared] >> beyond << beyond


def taken(array: pa.Array, rows: Integers) -> pa.Array:
    return array.take(pa.Array.from_buffers(pa.int64(), len(rows), [None, pa.py_buffer(rows.astype(np.int64))]))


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
