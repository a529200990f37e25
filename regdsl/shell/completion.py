"""What Tab offers and what the toolbar says, from the place of the cursor in its command."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from regdsl.commands.running import _manual
from regdsl.commands.running.help import topic_of, topics
from regdsl.commands.running.status import described, kept_results
from regdsl.runtime.registry import REGISTRY
from regdsl.runtime.workspace import Value, Workspace, kind_of
from regdsl.shell.reading import Place, place_at_end

Offer = tuple[str, Callable[[], str] | str]  # a word, and a few words about it

_MOST_SHOWN = 200
_WORD = re.compile(r"\w*\Z")


class RegCompleter(Completer):
    def __init__(self, workspace: Callable[[], Workspace], directory: Callable[[], Path]) -> None:
        self.workspace, self.directory = workspace, directory

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        typed, offers = self._matches(document.text_before_cursor, complete_event.completion_requested)
        for word, about in itertools.islice(offers.items(), _MOST_SHOWN):
            yield Completion(word, -len(typed), display_meta=about)

    def tab(self, buffer: Buffer) -> bool:
        """Take the only match, or as much as all the matches share, or else step through them. False if none."""
        if buffer.complete_state and buffer.complete_state.current_completion:
            buffer.complete_next()
            return True
        typed, offers = self._matches(buffer.document.text_before_cursor)
        shared = len(os.path.commonprefix([word.lower() for word in offers]))
        if len(offers) == 1 or shared > len(typed):
            buffer.apply_completion(Completion(next(iter(offers))[:shared], -len(typed)))
        elif buffer.complete_state:
            buffer.complete_next()
        elif offers:
            buffer.start_completion()
        return bool(offers)

    def _matches(self, text: str, asked: bool = True) -> tuple[str, dict[str, Callable[[], str] | str]]:
        """What has been typed of a word, and the words that begin so. Before its first letter, only if `asked`."""
        place = place_at_end(text)
        typed, offers = self._offers(place) if place else ("", ())
        start = typed.casefold()
        matches: dict[str, Offer] = {}
        for offer in offers if typed or asked else ():
            if offer[0].casefold().startswith(start):
                matches.setdefault(offer[0].casefold(), offer)
        return typed, dict(matches.values())

    def _offers(self, place: Place) -> tuple[str, Iterable[Offer]]:
        word = next(_WORD.finditer(place.typed[-200:]))[0]
        if not place.forms:
            asks = place.typed.casefold().startswith("help ")  # the REPL's short way to ask
            return (word, topics().items()) if asks else (place.typed, _verbs())
        kind = place.kind
        if kind is None or (place.option and kind.read is None):  # no value can follow, but a second word may
            return place.typed, _options(place)
        if kind.completes == "paths":
            value = place.typed.partition("=")[2] if place.option else place.typed
            folder, slash, name = value.lstrip().lstrip('"').replace("\\", "/").rpartition("/")
            return name, _files(self.directory() / os.path.expanduser(folder + slash), name)  # noqa: PTH111
        if kind.completes == "topics":
            return word, topics().items()
        options = _options(place) if word == place.typed else []
        names = self._names(place, word) if kind.completes == "names" else ()
        return word, itertools.chain(((choice, "") for choice in kind.choices), names, options)

    def _names(self, place: Place, word: str) -> Iterator[Offer]:
        workspace, start = self.workspace(), word.casefold()
        for key, (name, value, _) in workspace.names.items():
            if key.startswith(start):
                yield name, _about(value)
        yield "One", "the constant"
        yield from ((name, "procedure") for name in workspace.procedures if name)
        yield from ((name, "stored model") for name, _ in workspace.fits.values())
        if not word:
            return
        if place.kind and place.kind.shape not in ("list", "variable", "name", "names"):
            yield from ((name, "kept result") for name in kept_results(workspace))
            terms = workspace.model.names if workspace.model else ()
            yield from ((f"B_{term}", "coefficient") for term in terms if term.isidentifier())
        elif any(key.startswith(start) for key in workspace.names):
            return  # in a list of variables, a function is offered only when no name fits
        in_matrix = place.forms[0].verb == "MATRIX"
        for each in _manual.functions():
            if in_matrix or not each.of_matrix:
                yield each.name, f"{each.signature}: {each.help}"


def _about(value: Value) -> Callable[[], str]:
    return lambda: f"{kind_of(value)}: {described(value)}"[:60]


def _verbs() -> list[Offer]:
    return sorted({form.verb: form.summary for form in reversed(REGISTRY.commands())}.items())


def _options(place: Place) -> list[Offer]:
    given = {option.name for option in place.given if not option.numbered}
    options = [option for form in place.forms for option in form.options if option.name not in given]
    return [(option.name, option.help) for option in options]


def _files(folder: Path, typed: str) -> Iterator[Offer]:
    with contextlib.suppress(OSError, ValueError), os.scandir(folder) as entries:
        names = [entry.name + "/" * entry.is_dir() for entry in entries]
        yield from ((name, "") for name in sorted(names) if typed or not name.startswith("."))


def guidance(text: str) -> str:
    """For the end of this text: how its command is written, or what the option or function being typed does."""
    place = place_at_end(text)
    if place is None:
        return ""
    if not place.forms:
        forms = REGISTRY.forms(place.typed) if place.typed else []
        return f"{_manual.synopsis(forms[0])}   {forms[0].summary}" if forms else ""
    form = place.forms[0]
    if call := re.search(r"(\w+)\([^()]*\Z", place.typed[-200:]):
        known = [each for each in _manual.functions() if each.name.casefold() == call[1].casefold()]
        if known:
            function = known[-1 if form.verb == "MATRIX" else 0]
            return f"{function.signature}   {function.help}"
    about = f"{place.option.name}: {place.option.help}" if place.option else form.summary
    return f"{_manual.synopsis(form)}   {about}"


def topic_at(document: Document) -> str:
    """What F1 explains: the function under the cursor, or else the command that the cursor is in."""
    word = document.get_word_under_cursor() or document.get_word_before_cursor()
    if any(each.name.casefold() == word.casefold() for each in _manual.functions()) and f"{word}(" in document.text:
        return f"{word}("
    end = (
        document.cursor_position + (document.find_next_word_ending(include_current_position=True) or 0) * word.isalnum()
    )
    place = place_at_end(document.text[:end].rstrip("$ ") + " ;" * word.isalnum())
    return topic_of(place.forms[0]) if place and place.forms else ""
