"""What the first and last lines of a large text file tell of all of it."""

import codecs
from collections.abc import Callable
from typing import BinaryIO

from regdsl.errors import Error
from regdsl.formats.decoding import decode, encoding_of
from regdsl.formats.delimited import Dialect, lines_of
from regdsl.formats.headers import filled_rows
from regdsl.formats.layout import HEAD, Layout
from regdsl.formats.table import Cells, Choices

_TAIL = 2**16  # bytes
_LONGEST_LINE = 2**21
_FEWEST = 12  # lines to tell the layout from, however long they are


class IrregularError(Exception):
    """It takes the careful reader to tell what this file holds, or what is wrong with it."""


class Preview:
    def __init__(self, opened: Callable[[], BinaryIO], size: int, choices: Choices) -> None:
        with opened() as file:
            head, tail = _ends(file, size, choices.header or 0)
        try:
            encoding = codecs.lookup(choices.encoding or encoding_of(b"".join(head + tail))).name
            self.encoding = "utf-8" if encoding in ("ascii", "utf-8-sig") else encoding
            first, last = (lines_of(decode(b"".join(part), self.encoding)) for part in (head, tail))
            if "16" in encoding or "32" in encoding or (len(first), len(last)) != (len(head), len(tail)):
                raise IrregularError
            self.dialect = dialect = Dialect(first, choices)
            rows = list(filled_rows(dialect.rows(first)))
            self.layout = layout = Layout(rows, dialect.choices, "line")
            self.body, self.ending = rows[layout.start :], list(filled_rows(dialect.rows(last, 2)))
            self.sample = [Cells.of(cells) for cells in zip(*map(layout.checked, self.body), strict=True)]
        except (Error, LookupError) as problem:  # the ends may have been cut inside a cell or a character
            raise IrregularError from problem
        self.footer = layout.footer(self.body + self.ending)
        if not self.body or not dialect.delimiter.isascii() or len(self.footer) > len(self.ending):
            raise IrregularError
        self.is_open_ended = not self.footer and not last[-1].endswith("\n")
        self.width = max(len(self.body[0].cells), len(layout.headers))
        above = self.body[0].line - 1
        self.start = sum(map(len, head[:above]))  # in bytes, as is `stop`
        self.stop = size - (sum(map(len, tail[self.footer[0].line - 2 :])) if self.footer else 0)
        self.expected_rows = int(1.1 * len(self.body) * size / sum(map(len, head[above:])))


def _ends(file: BinaryIO, size: int, header: int) -> tuple[list[bytes], list[bytes]]:
    head = [file.readline(_LONGEST_LINE) for _ in range(_FEWEST + header)]
    while len(head) < HEAD + header and file.tell() < _TAIL * 4:
        head.append(file.readline(_LONGEST_LINE))
    while sum(line.count(b'"') for line in head) % 2 and len(head) < 10 * HEAD:  # to the end of a quoted cell
        head.append(file.readline(_LONGEST_LINE))
    file.seek(max(0, size - _TAIL - 2 * max(map(len, head))))
    tail = file.readlines()[1:][-3 * HEAD :]
    if not tail or sum(map(len, head + tail)) >= size:
        raise IrregularError
    return head, tail
