"""Rows of a file, and the signs that one holds names or units."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from regdsl.formats.cells import Cell, is_value, number_in, text_in

_UNIT = (
    r"(?i)[(\[].*[)\]]|\S{0,3}[%$€£¥°].*|in .+|.+ per .+"
    r"|[a-zµ]{1,4}[23²³]?/[a-z]{1,5}[23²³]?|[kmµ]?g|[kcm]?m[23²³]?|[km]?l|lbs?"
    r"|(sq\.? ?)?ft|mph|[km]wh?|usd|eur|gbp|chf|pcs|hrs?|yrs?|min|sec|count|number|percent|index|yyyy.*|.+= ?100"
    r"|(unit|year|month|week|day|hour|minute|second|dollar|euro|pound|thousand|million|billion|person|tonne)s?|inches"
)


class Row(NamedTuple):
    """A row that is not empty."""

    line: int
    cells: Sequence[Cell]  # trimmed
    apart: bool  # an empty row stands above it

    @property
    def filled(self) -> list[Cell]:
        return [cell for cell in self.cells if cell != ""]

    @property
    def shown(self) -> str:
        text = ", ".join(map(text_in, self.filled[:8]))
        return text if len(text) < 40 else f"{text[:36]}..."


def filled_rows(rows: Iterable[tuple[int, Sequence[Cell]]]) -> Iterator[Row]:
    apart = False
    for line, cells in rows:
        if cells.count("") < len(cells):
            yield Row(line, cells, apart)
            apart = False
        else:
            apart = True


def is_truth(cell: Cell) -> bool:
    return str(cell).isalpha() and is_value(cell)


def is_grouped(top: Row, second: Row) -> bool:
    """Whether a name stands over several columns, by being repeated or by gaps after it."""
    pairs = list(zip(top.cells, second.cells, strict=False))
    return any(a == "" != b for a, b in pairs[1:]) or len(set(top.filled)) < len(top.filled)


def joined_names(headers: Sequence[str], second: Row) -> list[str]:
    groups: Iterable[str] = itertools.accumulate(headers, lambda left, header: header or left)
    parts = itertools.zip_longest(groups, map(text_in, second.cells), headers, fillvalue="")
    return [f"{group} {part}".strip() if part else own for group, part, own in parts]


def are_units(words: Sequence[str]) -> bool:
    words = [word for word in words if word != "-"]
    return 2 * sum(bool(re.fullmatch(_UNIT, word[:60])) for word in words) > len(words)


def run_of(cells: Sequence[Cell]) -> str | None:
    """What these values count, if they run across as the names of a wide table do."""
    numbers = [reading.first or 0.0 for reading in map(number_in, cells) if reading]
    if not numbers:
        return "dates" if len(cells) > 2 else None
    steps = {b - a for a, b in itertools.pairwise(numbers)}
    if 0 not in steps and all(1800 <= number <= 2100 and number % 1 == 0 for number in numbers):
        return "years"
    return "places" if steps == {1} and len(numbers) > 2 and numbers[0] in (0, 1) else None
