"""Each command is declared once, here; checking, help, completion and the reference all derive from that."""

from __future__ import annotations

import importlib
import inspect
import threading
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from regdsl.errors import Error, Span
from regdsl.runtime.options import Body, Option

if TYPE_CHECKING:
    from regdsl.runtime.session import Session

SHORTEST_VERB = 4

Run = Callable[["Session", "Statement"], None]
R = TypeVar("R", bound=Run)


class Command(NamedTuple):
    """One form of a verb. A verb may have several, and a statement takes the first that accepts all its clauses."""

    verb: str
    run: Run
    group: str  # its section of the reference
    example: str  # a script that the tests run, beside the bundled examples' data
    options: tuple[Option, ...] = ()
    body: Body | None = None
    aliases: tuple[str, ...] = ()
    keeps: str = ""  # the names of its kept results, between spaces
    estimates: bool = False  # it is a model, so its failure clears the last one
    closed_by: str | None = None  # the verb that ends the block which it opens
    closes: str | None = None  # the verb that opens the block which it ends
    takes_rows: Callable[[Statement], bool] | None = None  # whether rows of data follow it in the script
    check: Callable[[Statement], None] | None = None  # further checks that need no data
    spellings: Mapping[str, Option] = {}  # the options by each of their names in lower case; the registry fills it in

    @property
    def help(self) -> str:
        return inspect.cleandoc(self.run.__doc__ or "")

    @property
    def summary(self) -> str:
        return self.help.partition("\n")[0]


class Statement(dict[str, Any]):
    """A checked command. As a dict it holds each option's parsed value, under the name that it was declared with."""

    def __init__(self, command: Command | None, span: Span) -> None:
        self.command, self.span = command, span
        self.listing = ""  # its text with the comments and rows of data around it, for documents
        self.body: list[Any] = []  # the clauses that are not options, parsed
        self.spans: dict[str, Span] = {}  # where each option stands
        self.sources: dict[str, Span] = {}  # where the text of each value stands, to place its errors
        self.block: list[Statement] = []  # what stands between it and its closing verb
        self.closer: Statement | None = None
        self.rows: list[Span] = []  # the lines of data that follow it
        self.fault: Error | None = None  # why it cannot run
        self.estimates = command is not None and command.estimates
        self.has_strings = False  # it holds "St1", so its clauses are checked each time that it runs
        self.memo: Any = None  # the command may leave work here for its next pass in a loop

    def error(self, option: str, message: str, hint: str | None = None) -> Error:
        """An error that points at one option."""
        return Error(message, hint, self.spans.get(option))


class Registry:
    """Commands load module by module, as they are looked for, so that a short script starts quickly."""

    def __init__(self) -> None:
        self._forms: dict[str, list[Command]] = {}  # by verb or alias, in upper case without spaces
        self._modules: list[str] = []
        self._waiting: list[str] = []
        self._lock = threading.RLock()

    def add_modules(self, modules: Iterable[str]) -> None:
        self._modules += modules
        self._waiting = list(self._modules)

    def declare(self, verb: str, group: str, example: str, **details: Any) -> Callable[[R], R]:
        def add(run: R) -> R:
            spellings = {name.casefold(): option for option in details.get("options", ()) for name in option.names}
            declared = Command(verb, run, group, inspect.cleandoc(example), spellings=spellings, **details)
            for word in (verb, *declared.aliases):
                forms = self._forms.setdefault(_key(word), [])
                forms.append(declared)
                forms.sort(key=self._rank)
            return run

        return add

    def forms(self, word: str, every: bool = False) -> list[Command]:
        """The forms of the verb that a word spells or abbreviates. Unless `every`, only those loaded so far."""
        key = _key(word)
        with self._lock:
            while self._waiting and (every or key not in self._forms):
                importlib.import_module(self._waiting.pop(0))
        if key in self._forms:
            return self._forms[key]
        longer = self.beginning_with(word) if len(key) >= SHORTEST_VERB else []
        return self._forms[_key(longer[0])] if len(longer) == 1 else []

    def beginning_with(self, word: str) -> list[str]:
        self.forms("", every=True)
        return sorted({forms[0].verb for key, forms in self._forms.items() if key.startswith(_key(word))})

    def commands(self) -> list[Command]:
        """Every form of every verb, in the order of their modules."""
        self.forms("", every=True)
        return sorted({id(form): form for forms in self._forms.values() for form in forms}.values(), key=self._rank)

    def is_verb(self, word: str) -> bool:
        return bool(self.forms(word))

    def is_option(self, verb: str, word: str) -> bool:
        names = (name for every in (False, True) for form in self.forms(verb, every) for name in form.spellings)
        return any(name.startswith(word.casefold()) for name in names)

    def _rank(self, command: Command) -> int:
        module = command.run.__module__
        return self._modules.index(module) if module in self._modules else len(self._modules)


def _key(word: str) -> str:
    return "".join(word.upper().split())


REGISTRY = Registry()
command = REGISTRY.declare
