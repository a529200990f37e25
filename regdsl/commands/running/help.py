"""HELP."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from regdsl.commands.running import _manual
from regdsl.errors import Error, listed, suggest
from regdsl.report.items import Glossary, Heading, Item, Paragraph, Verbatim
from regdsl.report.text import WIDTH
from regdsl.runtime import unbuilt
from regdsl.runtime.options import TEXT, Body, Option
from regdsl.runtime.registry import REGISTRY, Command, Statement, command
from regdsl.runtime.session import Session

GROUP = "Help and history"
_GAP = Verbatim("")
_MOST_FORMS = 3  # that are explained on one page


@command(
    "HELP",
    GROUP,
    "HELP ; REGRESS $",
    body=Body(
        TEXT._replace(shape="topic", completes="topics"),
        "A verb, a function, an option, a verb and its option, or Functions. With none, the commands are listed.",
        least=0,
    ),
)
def show_help(session: Session, given: Statement) -> None:
    """The manual: how a command or function is written, with an example.

    The examples read the files that `regdsl --example` copies.
    """
    for topic in given.body or [""]:
        session.show(*explained(topic))


def explained(topic: str) -> list[Item]:
    word = topic.partition("(")[0].strip()
    key = word.casefold()
    if key in ("", "commands"):
        return list(_contents())
    if key == "functions":
        groups = _manual.grouped(_manual.functions())
        index = Glossary([(group, ", ".join(each.name for each in members)) for group, members in groups.items()])
        return [Heading("Functions"), index, _GAP, Paragraph("HELP ; Log $ explains one, with an example.")]
    functions = [each for each in _manual.functions() if each.name.casefold() == key]
    forms = [] if "(" in topic else REGISTRY.forms(word, every=True)
    if functions and not any(key == name.casefold() for form in forms for name in (form.verb, *form.aliases)):
        forms = []  # the function Part is meant, and not a short PARTIALS
    items = [*_about_verb(forms), *(item for each in functions for item in _about_function(each))]
    return items or list(_about_forms(_forms_with(word))) or _about_word(word)


def _contents() -> Iterator[Item]:
    yield Heading("Commands")
    yield Paragraph(
        "A command is VERB ; clause ; clause $ on any number of lines, in any letter case. ? begins a comment."
    )
    groups = _manual.sections()
    yield Glossary([(group, ", ".join(dict.fromkeys(form.verb for form in forms))) for group, forms in groups.items()])
    yield _GAP
    yield Paragraph(
        "HELP ; REGRESS $ explains a command, HELP ; Functions $ lists the functions, "
        "and any other word is looked for in the manual."
    )


def _about_verb(forms: Sequence[Command]) -> Iterator[Item]:
    """Of many forms, the plain one is explained and the others are listed."""
    marked = {topic_of(form): form for form in forms[1:] if _manual.mark(form) and len(forms) > _MOST_FORMS}
    yield from _about_forms([form for form in forms if form not in marked.values()])
    if marked:
        yield Heading(f"Other forms of {forms[0].verb}")
        yield Glossary([(f"HELP ; {topic} $", form.summary) for topic, form in marked.items()])


def topic_of(form: Command) -> str:
    """What to ask for this form, such as REGRESS Panel."""
    return f"{form.verb} {mark.name}" if (mark := _manual.mark(form)) else form.verb


def _forms_with(topic: str) -> list[Command]:
    """For a verb and an option: the form that the option marks, or else the first that has it."""
    verb, _, word = topic.rpartition(" ")
    forms = REGISTRY.forms(verb, every=True)
    marked = [form for form in forms if topic_of(form).casefold() == f"{form.verb} {word}".casefold()]
    return marked or [form for form in forms if any(_is_called(option, word) for option in form.options)][:1]


def _is_called(option: Option, word: str) -> bool:
    return word.casefold() in map(str.casefold, option.names)


def _about_forms(forms: Sequence[Command]) -> Iterator[Item]:
    explained_above: set[tuple[str, str]] = set()
    for form in forms:
        yield Heading(_manual.synopsis(form))
        above = [] if form is forms[0] else _manual.paragraphs(forms[0])
        for i, text in enumerate(text for text in _manual.paragraphs(form) if text not in above):
            yield from [_GAP] * bool(i)
            yield Verbatim(text) if text.startswith(" ") else Paragraph(text)
        clauses = _manual.clauses(form)
        entries = [clause for clause in clauses if clause not in explained_above]
        if repeated := [_manual.name_in(clause[0]) for clause in clauses if clause in explained_above]:
            entries.append(("As above", ", ".join(repeated)))
        explained_above.update(clauses)
        if entries:
            yield Glossary(entries)
        yield _example(form.example)


def _about_function(function: _manual.FunctionHelp) -> list[Item]:
    where = " For use in MATRIX." * function.of_matrix
    return [Heading(function.signature), Paragraph(function.help + where), _example(function.example)]


def _example(script: str) -> Item:
    """A line that is too long is broken before a clause."""
    lines = ["", "Example:"]
    for line in script.split("\n"):
        first, *clauses = line.split(" ; ")
        lines.append(f"  {first}")
        for clause in clauses:
            if len(f"{lines[-1]} ; {clause}") > WIDTH:
                lines.append("    ")
            lines[-1] += f" ; {clause}"
    return Verbatim("\n".join(lines))


def _about_word(word: str) -> list[Item]:
    """The commands that have an option of this name, or whose help mentions it."""
    key, forms = word.casefold(), REGISTRY.commands()
    users: dict[tuple[str, str], dict[str, None]] = {}
    for form in forms:
        for option in form.options:
            if _is_called(option, word):
                users.setdefault((option.synopsis, option.help), {})[form.verb] = None
    entries = [(written, f"{help} In {', '.join(verbs)}.") for (written, help), verbs in users.items()]
    if not entries and len(key) > 2:
        entries = [(form.verb, form.summary) for form in forms if key in f"{form.help} {form.keeps}".casefold()]
        entries += [(each.signature, each.help) for each in _manual.functions() if key in each.help.casefold()]
    if word.upper() in unbuilt.VERBS:
        raise Error(f"LIMDEP's {word.upper()} is not built yet", unbuilt.HINT)
    if entries:
        return [Heading(word), Glossary(entries)]
    longer = REGISTRY.beginning_with(word)
    hint = f"did you mean {listed(longer, 'or')}?" if longer else suggest(word, topics())
    raise Error(f"there is no help on {word}", hint or "HELP $ lists the commands")


def topics() -> dict[str, str]:
    """Each verb and function, with its summary."""
    verbs = {form.verb: form.summary for form in reversed(REGISTRY.commands())}
    functions = {each.name: each.help for each in _manual.functions()}
    return dict(sorted(verbs.items())) | {"Functions": "The list of functions."} | functions
