"""Stage one: a script becomes a list of commands with raw clauses, and of the stray text between them."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import lark
from lark.utils import TextSlice

from regdsl.errors import Error, Span
from regdsl.syntax import grammars

_EXPECTS_MORE = tuple(",=+-*/^&|(<>#:[")


class Clause(NamedTuple):
    key: str  # the word that it begins with, if any
    text: str  # all of it, with blanks in place of comments
    span: Span


class RawCommand(NamedTuple):
    verb: Span
    clauses: tuple[Clause, ...]
    span: Span
    fault: Error | None = None
    awaits: str | None = None  # what the text ended without: "$" or "*/"


class Stray(NamedTuple):
    """Text outside any command: rows of data, if the command before it takes them, and otherwise a fault."""

    lines: tuple[Span, ...]
    fault: Error
    awaits: str | None = None


class Vocabulary(Protocol):
    def is_verb(self, word: str) -> bool: ...

    def is_option(self, verb: str, word: str) -> bool: ...


@functools.cache
def _parser() -> lark.Lark:
    return grammars.build("script")


def read_script(text: str, file: str, vocabulary: Vocabulary, first_line: int = 1) -> list[RawCommand | Stray]:
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    return list(_Reader(Span(text, 0, len(text), file, first_line), vocabulary).items())


class _Reader(NamedTuple):
    whole: Span
    vocabulary: Vocabulary

    def items(self) -> Iterator[RawCommand | Stray]:
        ended_on = 0  # the line of the latest $, the rest of which is a remark
        strays: list[Any] = []
        for item in self._parts():
            tokens = getattr(item, "children", [item])
            first, last = tokens[0], tokens[-1]
            remark = first.line == ended_on and last.type != "END" and first.type in ("STRAY", "LONE_VERB", "PROC")
            loose = first.type == "STRAY" and not remark
            if strays and (not loose or "$" in strays[-1]):
                yield self._stray(strays)
                strays = []
            if remark:
                yield from self._check_remark(self._span(first, last))
            elif loose and first.strip("-=*$–— \t"):  # a ruled line is no fault
                strays.append(first)
            elif first.type == "OPEN_COMMENT":
                yield Stray((), self._unclosed(first), "*/")
            elif not loose:
                yield self._command(item)
                ended_on = last.line if last.type == "END" else 0
        if strays:
            yield self._stray(strays)

    def _parts(self) -> Iterator[Any]:
        """What the grammar finds, with a command that ran into the next one read again as two."""
        for item in self._parse(0, self.whole.end):
            tokens = getattr(item, "children", [item])
            if tokens[0].line < tokens[-1].line and (cuts := list(self._verbs_within(tokens))):
                for start, end in itertools.pairwise([tokens[0].start_pos, *cuts, tokens[-1].end_pos]):
                    yield from self._parse(start, end)
            else:
                yield item

    def _parse(self, start: int, end: int) -> list[Any]:
        found: Any = _parser().parse(TextSlice(self.whole.source, start, end))
        return list(found.children)

    def _verbs_within(self, tokens: list[Any]) -> Iterator[int]:
        """Where a line inside a command looks like the start of another: the sign of a forgotten $."""
        verb = tokens[0]
        for i, (before, token) in enumerate(itertools.pairwise(tokens), 1):
            if token.line == before.end_line or token.type not in ("KEY", "TEXT") or i < 3:
                continue
            after = tokens[i + 1] if i + 1 < len(tokens) else None
            alone = after is None or after.type in ("SEMICOLON", "END") or after.line > token.line
            word = " ".join(token.split())
            if (
                alone
                and not before.rstrip().endswith(_EXPECTS_MORE)
                and word.replace(" ", "").isalnum()
                and not (token.type == "KEY" and self.vocabulary.is_option(verb, word))
                and self.vocabulary.is_verb(word)
            ):
                verb = token
                yield token.start_pos

    def _command(self, item: Any) -> RawCommand:
        verb, *rest = item.children
        runs = itertools.groupby(rest, lambda token: token.type in ("SEMICOLON", "END", "EQUALS"))
        clauses = tuple(self._clause(list(run)) for separates, run in runs if not separates)
        fault = awaits = None
        if item.data == "unfinished":
            end = self._span(item.children[-1]).end
            here = self.whole.between(end, end + 1)
            fault, awaits = Error(f"this {verb.upper()} command has no closing $", "it belongs here", here), "$"
        for token in rest:
            if token.type in ("OPEN_QUOTE", "OPEN_COMMENT"):
                fault, awaits = self._unclosed(token), "*/" if token.type == "OPEN_COMMENT" else None
                break
        return RawCommand(self._span(verb), clauses, self._span(verb, item.children[-1]), fault, awaits)

    def _clause(self, pieces: list[Any]) -> Clause:
        text = [pieces[0]]
        for before, piece in itertools.pairwise(pieces):
            gap = piece.start_pos - before.end_pos
            text += [("\n" if piece.line > before.end_line else "").ljust(gap), piece]
        key = str(pieces[0]) if pieces[0].type == "KEY" else ""
        return Clause(key, "".join(text).rstrip(), self._span(pieces[0], pieces[-1]))

    def _check_remark(self, remark: Span) -> Iterator[Stray]:
        text = remark.text
        if text.startswith(";"):
            yield Stray((), Error("this clause comes after the $, so it would be ignored", "remove that $", remark))
        elif text.endswith("$") and text.strip("$ \t"):
            hint = "a command is VERB ; clause $, and a comment begins with ?"
            yield Stray((), Error("this remark ends with a $, but is not a command", hint, remark))
        elif len(text.split()) <= 2 and self.vocabulary.is_verb(text):
            hint = "end it with $, or put ? before it if it is a comment"
            yield Stray((), Error(f"{text} follows a $, so it would be ignored", hint, remark))

    def _stray(self, tokens: list[Any]) -> Stray:
        lines = tuple(map(self._span, tokens))
        word = tokens[0].split()[0]
        if word.startswith(";"):
            message, hint = "these clauses have no verb", "is there a $ too many above, or is the verb commented out?"
        elif not self.vocabulary.is_verb(word):
            message, hint = "this text is not a command", "a command is VERB ; clause $, and a comment begins with ?"
        elif word == tokens[0].strip():
            return Stray(lines, Error(f"this {word.upper()} command has no closing $", "add one", lines[0]), "$")
        else:
            message, hint = f"a ; must follow {word}", f"write {word.upper()} ; ... $"
        return Stray(lines, Error(message, hint, lines[0]))

    def _unclosed(self, token: Any) -> Error:
        what, hint = ("quote", 'close it with " on the same line')
        if token.type == "OPEN_COMMENT":
            what, hint = ("comment", "close it with */")
        opening = self.whole.between(token.start_pos, min(token.end_pos, token.start_pos + 2))
        return Error(f"this {what} is never closed", hint, opening)

    def _span(self, first: Any, last: Any = None) -> Span:
        last = last or first
        return self.whole.between(first.start_pos, last.start_pos + len(last.rstrip()))
