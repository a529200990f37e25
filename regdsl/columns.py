"""Immutable columns of data. Numbers, dates and text are all doubles, and NaN is a missing value."""

from __future__ import annotations

import bisect
import math
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Literal

import numpy as np

from regdsl.arrays import Integers, Vector, Where

Kind = Literal["number", "date", "text"]  # a date is days since 1970-01-01; text is a position in `levels`

MISSING_CODE = -999.0  # how LIMDEP's scripts and files write a missing value


class Series:
    """One value for each row of the data, whether stored, computed or still in a file."""

    kind: Kind = "number"
    levels: tuple[str, ...] = ()  # sorted, so that text sorts as its codes do
    complete = False  # known to have no missing value
    on_disk = False
    lagged = False  # it reads other rows than its own

    def at(self, rows: Where) -> Vector:
        """The values in these rows. The caller must not write to them."""
        raise NotImplementedError

    def shown(self, value: float) -> str:
        """One value as the user would write it; a missing one is empty."""
        if math.isnan(value):
            return ""
        if self.kind == "text":
            return self.levels[int(value)]
        if self.kind == "date" and abs(value) < 1e9:
            return str(np.datetime64(math.floor(value), "D"))
        return f"{value + 0.0:.15g}"


class Column(Series):
    """A series held in memory. It takes over the array that it is given; an infinity becomes missing."""

    def __init__(self, values: Vector, kind: Kind = "number", levels: tuple[str, ...] = ()) -> None:
        values = np.ascontiguousarray(values, np.float64)
        finite = np.isfinite(values)
        self.complete = not len(values) or finite.item(finite.argmin())  # a third of the time of all() on few rows
        if not self.complete and (infinite := np.isinf(values)).any():
            values = np.where(infinite, np.nan, values)
        values.setflags(write=False)
        self.values, self.kind, self.levels = values, kind, levels

    @staticmethod
    def of_codes(codes: Integers, texts: Sequence[str]) -> Column:
        """Text given as positions in `texts`, which may repeat. A position of -1, or an empty text, is missing."""
        if not all(map(str.isascii, texts)):  # macOS writes accents apart from their letters, which looks the same
            texts = [unicodedata.normalize("NFC", text) for text in texts]
        cells = np.array([*texts, ""], dtype=object)  # a position of -1 picks the last
        ranked = cells[order := np.argsort(cells, kind="stable")]  # which makes use of runs that are sorted already
        new = np.append(False, ranked[1:] != ranked[:-1])  # the empty text sorts first, and is no level
        places = np.empty(len(cells))
        counts = new.cumsum()
        places[order] = np.where(counts > 0, counts - 1, np.nan)
        return Column(places[codes], "text", tuple(ranked[new].tolist()))

    @staticmethod
    def of_text(texts: Iterable[str | None]) -> Column:
        seen: dict[str, int] = {}
        codes = [seen.setdefault(text or "", len(seen)) for text in texts]
        return Column.of_codes(np.array(codes, dtype=np.intp), list(seen))

    def __len__(self) -> int:
        return len(self.values)

    def at(self, rows: Where) -> Vector:
        return self.values[rows]

    def like(self, values: Vector) -> Column:
        """Other values of the same kind."""
        return Column(values, self.kind, self.levels)

    def with_levels(self, change: Callable[[str], str]) -> Column:
        """Each text changed; one that becomes empty is missing."""
        return Column.of_codes(codes_of(self.values), list(map(change, self.levels)))

    def texts(self) -> list[str | None]:
        return [None if math.isnan(value) else self.shown(value) for value in self.values.tolist()]


def codes_of(values: Vector) -> Integers:
    """A text's values as positions in its levels. A missing one is -1, and so picks what is put after them."""
    return np.fmax(values, -1.0).astype(np.intp)


def positions(texts: Sequence[str], levels: Sequence[str], absent: float = math.nan) -> Vector:
    """Where each text stands in the sorted `levels`, and then a NaN, which a code of -1 picks."""
    places = [bisect.bisect_left(levels, text) for text in texts]
    found = (j if j < len(levels) and levels[j] == text else absent for j, text in zip(places, texts, strict=True))
    return np.array([*found, math.nan])


def row_numbers(rows: Where) -> Integers:
    return np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows


def row_count(rows: Where) -> int:
    return int(rows.stop - rows.start) if isinstance(rows, slice) else len(rows)
