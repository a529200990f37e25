"""The one exception that users meet, and the place in a script that it points to."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_WIDEST = 110
_LONGEST_SENTENCE = 420
_MOST_CALLS = 4


class Span(NamedTuple):
    """A stretch of text. With no `file`, `source` is a single clause, which the runner places in its script."""

    source: str
    start: int
    end: int
    file: str | None = None
    first_line: int = 1

    @property
    def text(self) -> str:
        return self.source[self.start : self.end]

    @property
    def line(self) -> int:
        return self.first_line + self.source.count("\n", 0, self.start)

    @property
    def column(self) -> int:
        return self.start - self.source.rfind("\n", 0, self.start)

    def between(self, start: int, end: int) -> Span:
        """Another stretch of the same text."""
        return Span(self.source, start, end, self.file, self.first_line)

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


class Error(Exception):
    """A mistake in a script or its data: what is wrong, where, and what to try."""

    def __init__(self, message: str, hint: str | None = None, span: Span | None = None) -> None:
        super().__init__(message)
        self.message = _printable(message, _LONGEST_SENTENCE)
        self.hint = hint and _printable(hint, _LONGEST_SENTENCE)
        self.span = span
        self.calls: list[Span] = []  # the commands that led here, innermost first
        self.report: Any = None  # the output so far

    @property
    def line(self) -> int | None:
        return self.span.line if self.span else None

    @property
    def column(self) -> int | None:
        return self.span.column if self.span else None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.message, self.hint, self.span)

    def __str__(self) -> str:
        return self.shown()

    def shown(self, width: int = _WIDEST) -> str:
        """With the line of the script, clipped so that it does not wrap in a window of this width."""
        room = max(min(width, _WIDEST) - 10, 20)
        if self.span is None or self.span.file is None:
            return f"{self.message}\n    {self.hint}" if self.hint else self.message
        shown, marks = _underline(self.span, room)
        lines = [f"{_printable(str(self.span), 200)}: {self.message}", f"    {shown}", f"    {marks}"]
        if self.hint and len(marks) + len(self.hint) < room:
            lines[-1] += f" {self.hint}"
        elif self.hint:
            lines.append(f"    {self.hint}")
        calls = [_printable(str(call), 200)[-50:] for call in self.calls]
        lines += [f"    called from {call}" for call in calls[:_MOST_CALLS]]
        if len(calls) > _MOST_CALLS:
            lines.append(f"    and {len(calls) - _MOST_CALLS} more, the first at {calls[-1]}")
        return "\n".join(lines)


def suggest(word: str, known: Iterable[str]) -> str | None:
    """A hint that names the nearest known word, if one is near."""
    import difflib

    spellings = {name.casefold(): name for name in known}
    word = word.casefold()[:80]
    near = difflib.get_close_matches(word, spellings, 1, 0.7) or [name for name in spellings if name.startswith(word)]
    return f"did you mean {spellings[near[0]]}?" if near else None


def listed(words: Iterable[object], last: str = "and", most: int = 8) -> str:
    """Words as a phrase: 'a, b and c', with a count in place of a long tail."""
    texts = [str(word) for word in words]
    if len(texts) > most:
        texts[most - 1 :] = [f"{len(texts) - most + 1:,} more"]
    return f"{', '.join(texts[:-1])} {last} {texts[-1]}" if len(texts) > 1 else "".join(texts)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def _printable(text: str, longest: int) -> str:
    if len(text) > longest:
        text = f"{text[: longest * 2 // 3]} ... {text[-longest // 3 + 5 :]}"
    return _CONTROL.sub(" ", text)


def _underline(span: Span, room: int) -> tuple[str, str]:
    """The line that a span starts on, clipped around it, and the carets that go beneath."""
    first = span.start - span.column + 1
    last = span.source.find("\n", span.start)
    last = len(span.source) if last < 0 else last
    left = max(first, span.start - room // 2) if last - first > room else first
    right = min(last, left + room)
    lead = "..." if left > first else ""
    shown = lead + _CONTROL.sub(" ", span.source[left:right]).rstrip() + ("..." if right < last else "")
    return shown, " " * (len(lead) + span.start - left) + "^" * max(1, min(span.end, right) - span.start)
