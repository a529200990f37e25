"""Columns that stay in their Parquet files. A row group is decoded when it is needed, and kept for a short while."""

from __future__ import annotations

import functools
import math
import os
import threading
import uuid
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from regdsl.arrays import Vector, Where
from regdsl.columns import Column, Kind, codes_of, positions, row_count
from regdsl.errors import Error
from regdsl.formats.arrow import column_from
from regdsl.memory import require_column, require_memory

_KEPT_GROUPS = max(os.cpu_count() or 1, 2)  # one for each thread
_KEPT_CELLS = 2**22  # small row groups are kept until there is this much


class ParquetFile(NamedTuple):
    path: Path
    stamp: tuple[int, int]  # its size and time when it was imported

    @staticmethod
    def at(path: Path) -> ParquetFile:
        try:
            found = path.stat()
        except OSError as problem:
            hint = "the files must stay in place, and every worker must see them at the same path"
            raise Error(f"cannot read {path}: {problem.strerror}", hint) from None
        return ParquetFile(path, (found.st_size, found.st_mtime_ns))

    def check(self) -> None:
        if ParquetFile.at(self.path) != self:
            raise Error(f"{self.path.name} has changed since it was imported", "IMPORT it again")

    @contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError, UnicodeError) as problem:
            self.check()
            message = f"{self.path.name} is not a sound Parquet file ({str(problem)[:100]})"
            raise Error(message, "OnDisk reads only Parquet") from None


@functools.lru_cache(maxsize=16)
def metadata(file: ParquetFile) -> pq.FileMetaData:
    with file.reading(), pq.ParquetFile(file.path) as opened:
        return opened.metadata


class RowGroup(NamedTuple):
    file: ParquetFile
    number: int
    rows: int

    def probe(self) -> None:
        """Reads the first row, since Arrow reports damaged statistics here but ends the process on them in `bounds`."""
        with self._opened(buffer_size=2**16, pre_buffer=False) as opened:
            next(opened.iter_batches(1, [self.number], use_threads=False), None)

    def bounds(self, field: str) -> tuple[float, float]:
        """By the file's own statistics."""
        about = metadata(self.file).row_group(self.number)
        with self.file.reading():
            for chunk in map(about.column, range(about.num_columns)):
                if chunk.path_in_schema == field and chunk.is_stats_set and chunk.statistics.has_min_max:
                    return chunk.statistics.min, chunk.statistics.max
        return -math.inf, math.inf

    def decoded(self, field: str, as_text: bool = False) -> Column | None:
        """None for a type that has no place among numbers, dates and text."""
        require_memory(3 * self.rows, f"a row group of {self.file.path.name}", "write it with smaller row groups")
        with self._opened() as opened:
            cells = opened.read_row_group(self.number, [field], use_threads=False).column(0)
            self.file.check()
            return column_from(cells.cast(pa.string()) if as_text and pa.types.is_integer(cells.type) else cells)

    @contextmanager
    def _opened(self, **options: Any) -> Iterator[pq.ParquetFile]:
        with self.file.reading(), pq.ParquetFile(self.file.path, metadata=metadata(self.file), **options) as opened:
            yield opened


class DiskColumn(Column):
    """One field of some row groups, end to end. The values in `codes` are missing."""

    on_disk = True

    def __init__(
        self, groups: Sequence[RowGroup], field: str, kind: Kind, levels: tuple[str, ...], codes: Sequence[float]
    ) -> None:
        self.groups, self.field, self.kind, self.levels, self.codes = groups, field, kind, levels, codes
        self.starts = np.cumsum([0, *(group.rows for group in groups)])
        self._token = uuid.uuid4()  # names it in the cache of any process

    def __len__(self) -> int:
        return int(self.starts[-1])

    @property
    def values(self) -> Vector:  # type: ignore[override]
        return self.at(slice(0, len(self)))

    def at(self, rows: Where) -> Vector:
        if not (count := row_count(rows)):
            return np.empty(0)
        ends = (rows.start, rows.stop - 1) if isinstance(rows, slice) else (rows.min(), rows.max())
        first, last = (self.starts.searchsorted(ends, side="right") - 1).tolist()
        if first == last:
            start = int(self.starts[first])
            part = self._group(first)
            return part[rows.start - start : rows.stop - start] if isinstance(rows, slice) else part[rows - start]
        require_column(count)
        if isinstance(rows, slice):
            cuts = np.clip(self.starts[first : last + 2], rows.start, rows.stop).tolist()
            values = np.empty(count)
            for start, stop in zip(cuts, cuts[1:], strict=False):
                values[start - rows.start : stop - rows.start] = self.at(slice(start, stop))
            return values
        values, order = np.empty(count), np.argsort(rows, kind="stable")
        for places in np.split(order, rows[order].searchsorted(self.starts[first + 1 : last + 1])):
            values[places] = self.at(rows[places])
        return values

    def _group(self, place: int) -> Vector:
        group = self.groups[place]
        group.file.check()
        slot = _recent.slot(group, self._token)
        with slot.lock:  # so that two threads do not decode the same
            if slot.values is None:
                column = group.decoded(self.field, self.kind == "text")
                assert column is not None
                values = column.values
                if self.kind == "text":
                    values = positions(column.levels, self.levels)[codes_of(values)]
                slot.values = np.where(np.isin(values, self.codes), np.nan, values) if self.codes else values
            return slot.values


class _Slot:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.values: Vector | None = None


class _Recent:
    """The row groups that were read last."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._groups: OrderedDict[RowGroup, dict[Any, _Slot]] = OrderedDict()
        self._cells = 0

    def slot(self, group: RowGroup, token: Any) -> _Slot:
        with self._lock:
            slots = self._groups.setdefault(group, {})
            self._groups.move_to_end(group)
            if token not in slots:
                slots[token] = _Slot()
                self._cells += group.rows
                while len(self._groups) > _KEPT_GROUPS and self._cells > _KEPT_CELLS:
                    oldest, dropped = self._groups.popitem(last=False)
                    self._cells -= oldest.rows * len(dropped)
            return slots[token]


_recent = _Recent()
