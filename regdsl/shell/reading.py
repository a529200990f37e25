"""What the grammar and the registry make of text that is still being typed."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import lark

import regdsl.commands  # noqa: F401  (tells the registry where the commands are)
from regdsl.runtime.matching import SHORTEST_OPTION
from regdsl.runtime.options import Kind, Option
from regdsl.runtime.registry import REGISTRY, Command
from regdsl.syntax import grammars

VERBS = ("VERB", "LONE_VERB", "PROC")


@functools.cache
def _parser() -> lark.Lark:
    return grammars.build("script")


def tokens(text: str) -> Iterator[Any]:
    """The tokens of grammar/script.lark, found as they are asked for. Between them are only blanks and comments."""
    return _parser().parse_interactive(text).iter_parse()


def restart(text: str, position: int) -> int:
    """The start of a line, at or shortly before `position`, from which reading gives the same as from the top."""
    while (closed := text.rfind("$\n", 0, position)) >= 0:
        line = text[text.rfind("\n", 0, closed) + 1 : closed]
        opened = text.rfind("/*", 0, closed)
        if opened >= 0 and text.find("*/", opened + 2, closed) < 0:
            position = opened
        elif "?" in line:
            position = closed
        else:
            return closed + 2
    return 0


def forms_of(verb: str) -> list[Command]:
    return REGISTRY.forms(verb, every=True)


def option_named(forms: Sequence[Command], word: str) -> Option | None:
    """The option that a word names in full, or else the first that it abbreviates."""
    word = word.casefold()
    stem = word.rstrip("0123456789")
    names = [spelling for form in forms for spelling in form.spellings.items()]
    exact = (each for name, each in names if name == (stem if each.numbered else word))
    longer = (each for name, each in names if name.startswith(word) and not each.exact)
    # Where other clauses are allowed too, as in CALC, a short word is more likely the user's own name.
    abbreviates = len(word) >= SHORTEST_OPTION and not any(form.body for form in forms)
    return next(exact, next(longer, None) if abbreviates else None)


class Place(NamedTuple):
    """Where a text ends: between commands if there are no `forms`, and otherwise in a clause."""

    typed: str = ""  # the clause so far, or the start of a verb
    forms: Sequence[Command] = ()  # those of the verb that accept the earlier clauses
    given: Sequence[Option] = ()  # the options in the earlier clauses
    key: str = ""  # the word that the clause begins with

    @property
    def option(self) -> Option | None:
        """The option whose value is being typed."""
        return option_named(self.forms, self.key) if self.key and self.typed != self.key else None

    @property
    def kind(self) -> Kind | None:
        bodies = [form.body.kind for form in self.forms if form.body]
        return self.option.kind if self.option else next(iter(bodies), None)


def place_at_end(text: str) -> Place | None:
    """None in a comment, a remark, or a command that does not exist."""
    text = text[restart(text, len(text)) :]
    found = list(tokens(text))
    last = found[-1] if found else None
    tail = text[last.end_pos if last else 0 :]
    if "?" in tail.rpartition("\n")[2] or (last and last.type == "OPEN_COMMENT"):
        return None
    if last is None or last.type == "END":
        return Place()
    if last.type in ("STRAY", *VERBS):
        return Place("" if "\n" in tail else text[last.start_pos :])
    first = max(i for i, token in enumerate(found) if token.type in VERBS)
    if not (forms := forms_of(found[first])):
        return None
    opening = max((i for i, token in enumerate(found) if token.type == "SEMICOLON" and i > first), default=first)
    earlier = (option_named(forms, token) for token in found[first:opening] if token.type == "KEY")
    given = [option for option in earlier if option]
    names = {option.name for option in given}
    fitting = [form for form in forms if names <= {option.name for option in form.options}]
    clause = found[opening + 1 :]
    key = str(clause[0]) if clause and clause[0].type == "KEY" else ""
    return Place(text[clause[0].start_pos :] if clause else "", fitting or forms, given, key)
