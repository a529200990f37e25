"""The types of value that an option can take. A type says how its value is written, and parses it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from regdsl.errors import Error, Span, listed, suggest
from regdsl.syntax.values import parse

_QUOTES = '"“”„'


class Kind(NamedTuple):
    shape: str  # how help shows the value
    read: Callable[[str], Any] | None = None  # None for a flag
    mark: str = "="  # what follows the name: = or : (either serves for both), [ or ( around the value, or a space
    bare: bool = False  # the option may also stand alone, and then its value is True
    completes: str = "names"  # what Tab offers: "names", "paths" or nothing
    choices: tuple[str, ...] = ()


class Option(NamedTuple):
    name: str
    kind: Kind
    help: str
    required: bool = False
    aliases: tuple[str, ...] = ()  # may be of two words
    excludes: tuple[str, ...] = ()  # options that it cannot be given with
    numbered: bool = False  # written Fn1, Fn2, ...; its value is a dict by number
    exact: bool = False  # no abbreviation, because one could be a user's name

    @property
    def names(self) -> tuple[str, ...]:
        return self.name, *self.aliases

    @property
    def synopsis(self) -> str:
        name, (shape, read, mark, *_) = self.name + "1" * self.numbered, self.kind
        value = {"=": f" = {shape}", ":": f": {shape}", "[": f"[{shape}]", "(": f"({shape})", " ": f" {shape}"}[mark]
        return name + value * (read is not None)


class Body(NamedTuple):
    """The clauses of a command that are not options, such as CREATE's assignments."""

    kind: Kind
    help: str
    least: int = 1
    most: int | None = None
    too_many: str | None = None  # the hint for one clause too many


def many(shape: str, rule: str, mark: str = "=") -> Kind:
    """A value that is the tuple of parts which a start rule of the grammar finds."""
    return Kind(shape, lambda text: parse(text, rule), mark)


def one(shape: str, rule: str, mark: str = "=") -> Kind:
    """A value that is the single part which a start rule finds."""
    return Kind(shape, lambda text: parse(text, rule)[0], mark)


def choice(*words: str) -> Kind:
    """One of some words, in any letter case, or the start of just one. The value is the word as declared."""

    def read(text: str) -> str:
        key = unquoted(text).casefold()
        found = [word for word in words if word.casefold() == key] or [w for w in words if w.casefold().startswith(key)]
        if len(found) != 1:
            hint = suggest(key, words) or f"it can be {listed(words, 'or')}"
            raise Error(f"{text} is not one of the choices here", hint, Span(text, 0, len(text)))
        return found[0]

    return Kind("|".join(words), read, completes="", choices=words)


def optional(kind: Kind) -> Kind:
    return kind._replace(bare=True)


def unquoted(text: str) -> str:
    enclosed = len(text) > 1 and text[0] in _QUOTES and text[-1] in _QUOTES and not set(text[1:-1]) & set(_QUOTES)
    return text[1:-1] if enclosed else " ".join(text.split())


def _path(text: str) -> str:
    if (at := text.find("\n")) >= 0:
        raise Error("a path ends with its line, and more follows it", "is a ; or a $ missing?", Span(text, at, at + 1))
    path = text[1:-1] if text[0] in _QUOTES and text[-1] in _QUOTES else text
    if not path.strip() or "\0" in path:
        raise Error("this is not the name of a file", None, Span(text, 0, len(text)))
    return path


FLAG = Kind("", bare=True, completes="")
TERM = many("variable", "terms")  # resolve it with terms.single
TERMS = many("list", "terms")
NAME = one("name", "name")
NAMES = many("names", "names")
NUMBER = one("number", "expression")  # read it with Session.number or Session.whole
EXPRESSION = one("expression", "expression")
EXPRESSIONS = many("list", "list")
VALUES = many("values", "values")  # each is an expression, or Phrase("repeated", [count, value]) for 3_0
TEXT = Kind("text", unquoted, completes="")
PATH = Kind("file", _path, completes="paths")

IF = Option("If", one("condition", "expression", "["), "Use only the rows where this is true.")
FOR = Option("For", many("variable", "terms", "["), "Run once for each value of a variable.")
QUIETLY = Option("Quietly", FLAG, "Print nothing.")
SAMPLE_OPTIONS = (IF, FOR, QUIETLY)  # the runner acts on these three
