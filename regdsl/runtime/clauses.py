"""Binds the clauses of one command to the options of the form that accepts them, and parses their values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from regdsl.errors import Error, Span, counted, listed, suggest
from regdsl.runtime import unbuilt
from regdsl.runtime.matching import SHORTEST_OPTION, Match, abbreviated, in_full, match
from regdsl.runtime.options import Kind, Option
from regdsl.runtime.registry import REGISTRY, Command, Statement
from regdsl.syntax.script import Clause, RawCommand


def bind(raw: RawCommand) -> Statement:
    """Raises the first fault in the command."""
    first = REGISTRY.forms(raw.verb.text)[0]
    matches = [in_full(first, clause) for clause in raw.clauses]
    if all(matches) and not _lacking(first, matches):  # the common case, which needs no other family to be loaded
        return _statement(first, [first], raw, matches)
    forms = REGISTRY.forms(raw.verb.text, every=first.body is None)
    readings = [(form, [match(form, forms, clause) for clause in raw.clauses]) for form in forms]
    misfits = [_misfit(*reading) for reading in readings]
    faults = []
    for (form, matches), misfit in zip(readings, misfits, strict=True):
        try:
            if misfit == min(misfits):
                return _statement(form, forms, raw, matches)
        except Error as fault:
            faults.append(fault)
    raise faults[0]


def place(error: Error, statement: Statement) -> Error:
    """Give an error its place in the script: within a value if it has a span there, and otherwise the verb."""
    span = error.span
    if span is not None and span.file is None and (home := statement.sources.get(span.source)) is not None:
        error.span = home.between(home.start + span.start, home.start + span.end)
    elif span is None or span.file is None:
        whole = statement.span
        error.span = whole._replace(end=whole.start + len(whole.text.split(";")[0].split("$")[0].rstrip()))
    return error


def _misfit(form: Command, matches: Sequence[Match | None]) -> tuple[int, int, int]:
    unmatched = 0 if form.body else matches.count(None)
    # Among forms that all fail, the one that the statement names most of is the one to explain.
    named = sum(option.required for option in form.options) if unmatched else 0
    return unmatched + len(_lacking(form, matches)), unmatched, -named


def _lacking(form: Command, matches: Sequence[Match | None]) -> list[Option]:
    present = {each.option.name for each in matches if each}
    return [option for option in form.options if option.required and option.name not in present]


def _statement(form: Command, forms: Sequence[Command], raw: RawCommand, matches: Sequence[Match | None]) -> Statement:
    statement = Statement(form, raw.span)
    written: dict[tuple[str, int], str | None] = {}
    for clause, found in zip(raw.clauses, matches, strict=True):
        if found is None:
            _add_to_body(statement, form, forms, clause)
            continue
        option, text, number = found
        plain = text and "".join(text.casefold().split())
        earlier = written.setdefault((option.name, number), plain)
        if earlier is not None and plain is not None and earlier != plain:
            raise Error(f"{option.name}{number or ''} is given twice, differently", "keep one of them", clause.span)
        if text == "":
            raise Error(f"{option.name} has no value", f"write {option.synopsis}", clause.span)
        if text is not None or earlier is None:
            written[option.name, number] = plain
            value = True if text is None else _read(statement, option.kind, clause, text)
            statement[option.name] = statement.get(option.name, {}) | {number: value} if option.numbered else value
            statement.spans[option.name] = clause.span
    _check_whole(statement, form, _lacking(form, matches))
    return statement


def _read(statement: Statement, kind: Kind, clause: Clause, text: str) -> Any:
    start = clause.span.start + clause.text.rfind(text)
    statement.sources.setdefault(text, clause.span.between(start, start + len(text)))
    read: Callable[[str], Any] = kind.read or str
    try:
        return read(text)
    except Error as error:
        error.span = error.span or Span(text, 0, len(text))
        raise place(error, statement) from None


def _add_to_body(statement: Statement, form: Command, forms: Sequence[Command], clause: Clause) -> None:
    body = form.body
    if body is None:
        raise _unknown(form, forms, clause)
    if body.most is not None and len(statement.body) == body.most:
        if form.options and clause.key and not body.too_many:
            raise _unknown(form, forms, clause)
        raise Error(f"{form.verb} takes {counted(body.most, 'clause')} of this kind", body.too_many, clause.span)
    try:
        statement.body.append(_read(statement, body.kind, clause, clause.text))
    except Error:
        if len(clause.key) > SHORTEST_OPTION and suggest(clause.key, [option.name for option in form.options]):
            raise _unknown(form, forms, clause) from None
        raise


def _unknown(form: Command, forms: Sequence[Command], clause: Clause) -> Error:
    word = clause.key or clause.text.split()[0]
    if option := form.spellings.get(word.casefold()):
        return Error(f"{option.name} is not written like this", f"write {option.synopsis}", clause.span)
    span = clause.span._replace(end=clause.span.start + len(word))
    elsewhere = any(in_full(other, clause) for other in forms)
    names = {each.option.name for each in abbreviated(forms, clause)}
    hint = suggest(word, [name for other in forms for option in other.options for name in option.names])
    lacking = unbuilt.options_of(form.verb)
    cut = len(word) >= SHORTEST_OPTION and not hint and any(name.startswith(word.upper()) for name in lacking)
    if not elsewhere and (cut or word.upper() in lacking):
        return Error(f"LIMDEP's option {word} is not built yet for {form.verb}", unbuilt.HINT, span)
    if not elsewhere and len(names) > 1:
        return Error(f"{word} could be {listed(sorted(names), 'or')}", "write more of the name", span)
    if elsewhere or names:
        telling = [option.name for option in form.options if option.required and option.name not in ("Lhs", "Rhs")]
        this = f"{form.verb} with {listed(telling)}" if telling else f"this form of {form.verb}"
        return Error(f"{word} does not go with {this}", f"HELP ; {form.verb} $ lists the options of each form", span)
    return Error(f"{form.verb} has no option {word}", hint or f"HELP ; {form.verb} $ lists its options", span)


def _check_whole(statement: Statement, form: Command, lacking: Sequence[Option]) -> None:
    if lacking:
        raise Error(f"{form.verb} needs {lacking[0].name}", f"add ; {lacking[0].synopsis}")
    if form.body and len(statement.body) < form.body.least:
        raise Error(f"{form.verb} needs more than this", f"write {form.verb} ; {form.body.kind.shape} $")
    for name in statement:
        for other in form.spellings[name.casefold()].excludes:
            if other in statement:
                raise statement.error(name, f"{name} does not go with {other}", "keep one of them")
    if form.check is not None:
        try:
            form.check(statement)
        except Error as error:
            raise place(error, statement) from None
