"""Which option a clause names, in full or cut short."""

from collections.abc import Sequence
from typing import NamedTuple

from regdsl.runtime.options import Option
from regdsl.runtime.registry import Command
from regdsl.syntax.script import Clause

SHORTEST_OPTION = 3


class Match(NamedTuple):
    option: Option
    value: str | None  # its text, unless the option stands alone
    number: int = 0  # of a numbered option, such as Fn2


def match(form: Command, forms: Sequence[Command], clause: Clause) -> Match | None:
    """A name in full beats an abbreviation, which must be unique among all the verb's forms."""
    if (found := in_full(form, clause)) or any(in_full(other, clause) for other in forms if other is not form):
        return found
    own = abbreviated([form], clause)
    unique = own and len({each.option.name for each in abbreviated(forms, clause)}) == 1
    return own[0] if unique else None


def in_full(form: Command, clause: Clause) -> Match | None:
    key, rest = _split(clause)
    if (option := form.spellings.get(key)) and not option.numbered and (found := _with_value(option, rest)):
        return found
    if option := form.spellings.get(_words(clause)):  # a flag of two words
        return Match(option, None) if rest else None
    stem = key.rstrip("0123456789")
    if (
        stem != key
        and (option := form.spellings.get(stem))
        and option.numbered
        and (found := _with_value(option, rest))
    ):
        return found._replace(number=int(key[len(stem) :][:9]))
    return None


def abbreviated(forms: Sequence[Command], clause: Clause) -> list[Match]:
    """Every option that the clause could be short for."""
    (key, rest), words = _split(clause), _words(clause)
    found = []
    for form in forms if len(key) >= SHORTEST_OPTION else ():
        for name, option in form.spellings.items():
            if " " in name:
                found.append(Match(option, None) if rest and name.startswith(words) else None)
            elif name.startswith(key) and not (option.exact or option.numbered):
                found.append(_with_value(option, rest))
    return [each for each in found if each]


def _split(clause: Clause) -> tuple[str, str]:
    """Its first word in lower case, and what follows that."""
    if clause.text[:1] == "[" and (inside := clause.text[1:].lstrip())[:2].casefold() == "if":  # CREATE [If t=3]
        return "if", f"[{inside[2:]}"
    return clause.key.casefold(), clause.text[len(clause.key) :].lstrip()


def _words(clause: Clause) -> str:
    return " ".join(clause.text.casefold().split())


def _with_value(option: Option, rest: str) -> Match | None:
    """The option with its value, if what follows its name is written as its kind asks."""
    kind = option.kind
    if not rest or kind.read is None:
        return Match(option, None) if kind.bare and not rest else None
    if kind.mark in "=:" and rest[0] in "=:":
        return Match(option, rest[1:].lstrip())
    if kind.mark + rest[-1] in ("[]", "()") and rest[0] == kind.mark:
        return Match(option, rest[1:-1].strip())
    return Match(option, rest) if kind.mark == " " and rest[0] != "=" else None
