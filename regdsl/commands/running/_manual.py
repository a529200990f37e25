"""The manual as data, derived from the declarations. HELP, completion and the reference pages all read it."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable
from typing import NamedTuple, Protocol, TypeVar

from regdsl.runtime.functions import FUNCTIONS, Function
from regdsl.runtime.matrices.functions import MATRIX_FUNCTIONS
from regdsl.runtime.options import Option
from regdsl.runtime.registry import REGISTRY, Command


class Grouped(Protocol):
    @property
    def group(self) -> str: ...


G = TypeVar("G", bound=Grouped)


class FunctionHelp(NamedTuple):
    signature: str
    group: str
    help: str
    use: str  # a call with arguments filled in
    script: str  # an example, with {} where the call goes
    of_matrix: bool  # it belongs to MATRIX, and not to ordinary expressions

    @property
    def name(self) -> str:
        return self.signature.partition("(")[0]

    @property
    def example(self) -> str:
        return self.script.format(self.use)


class _Setting(NamedTuple):
    """The script around a function's example, and what stands for each argument that a signature can name."""

    script: str
    arguments: dict[str, str]


_GROUPS = (
    "Data files",
    "Variables",
    "The sample",
    "Description and plots",
    "Linear regression",
    "Panels, instruments and systems",
    "Time series",
    "Limited dependent variables",
    "Multinomial choice",
    "After any model",
    "Scalars and matrices",
    "Procedures and loops",
    "Estimators of your own",
    "The run",
    "Help and history",
)

_NUMBERS = {"x": "0.6", "z": "1.96", "p": "0.95", "t": "2.1", "c": "7.8", "f": "3.2", "n": "3", "d": "20", "df": "10"}
_COLUMNS = {"x": "price", "y": "size", "X": "One,price", "p": "0.25", "...": "", "Min.y": "", "Max.y": ""}
_HOUSES = "IMPORT ; File = houses.csv $\n"
_ARRAYS = "MATRIX ; A = [4,1/1,3] ; v = [1/2] $\n"
_OF_ARRAYS = {
    "A": "A",
    "C": "A",
    "V": "A",
    "v": "v",
    "a": "v",
    "b": "v",
    "X": "X",
    "y": "price",
    "x": "size",
    "w": "size",
}
_PLAIN = _Setting("CALC ; {} $", _NUMBERS)
_SETTINGS = {  # by function, or else by group
    "Dates": _Setting("CALC ; {} $", {"y": "2024", "m": "2", "d": "Date(2024,2,29)", "Date.d": "29"}),
    "Over the current sample": _Setting(_HOUSES + "CALC ; {} $", _COLUMNS),
    "Per row": _Setting(
        _HOUSES + "CREATE ; new = {} $\nLIST ; size,price,new $",
        {"x": "price", "id": "size", "a": "2000", "d": "1", "p": "4", "j": "5", "k": "1"},
    ),
    "By group": _Setting(
        "IMPORT ; File = tickets.csv $\nCREATE ; new = {} $\nLIST ; Time,SalesQty,new ; If[Capacity > 300] $",
        {"x": "SalesQty", "Str=id": " Str=Time"},
    ),
    "Ran": _Setting("CALC ; {} ; Rnu(0,1) $", {"seed": "12345"}),
    "Random": _Setting("CALC ; {} $", {"lo": "0", "hi": "10", "sd": "0.5", **_NUMBERS}),
    "Of matrices": _Setting(_ARRAYS + "CALC ; {} $", _OF_ARRAYS),
}
_IN_MATRIX = _Setting(_ARRAYS + "MATRIX ; {} $", _OF_ARRAYS | {"r1": "1", "c1": "1", "i": "1", "Init.v": "0.5"})
_IN_MATRIX_OF_DATA = _IN_MATRIX._replace(script=_HOUSES + "NAMELIST ; X = size,Log(size) $\nMATRIX ; {} $")
_IN_MATRIX_OF_BOTH = _IN_MATRIX._replace(script=_ARRAYS + _IN_MATRIX_OF_DATA.script)


@functools.cache
def functions() -> list[FunctionHelp]:
    """Every function that users can call; those of MATRIX come last."""
    REGISTRY.commands()  # a family may declare functions of its own
    ordinary = [each for each in FUNCTIONS.values() if not each.name.startswith("_")]
    return [
        *(_explained(each, _SETTINGS.get(each.name) or _SETTINGS.get(each.group, _PLAIN), False) for each in ordinary),
        *(_explained(each, _matrix_setting(each), True) for each in MATRIX_FUNCTIONS.values()),
    ]


def _matrix_setting(function: Function) -> _Setting:
    parameters = _parameters(function)
    return _IN_MATRIX if "X" not in parameters else _IN_MATRIX_OF_BOTH if "V" in parameters else _IN_MATRIX_OF_DATA


def _parameters(function: Function) -> list[str]:
    return re.findall(r"[^(),\s]+", function.signature.removeprefix(function.name).partition(")")[0])


def _explained(function: Function, setting: _Setting, of_matrix: bool) -> FunctionHelp:
    script, known = setting
    arguments = [known.get(f"{function.name}.{word}", known.get(word, "2")) for word in _parameters(function)]
    use = f"{function.name}({','.join(filter(None, arguments))})"
    return FunctionHelp(function.signature, function.group, function.help, use, script, of_matrix)


def grouped(members: Iterable[G]) -> dict[str, list[G]]:
    groups: dict[str, list[G]] = {}
    for member in members:
        groups.setdefault(member.group, []).append(member)
    return groups


def sections() -> dict[str, list[Command]]:
    """The commands by group, in the manual's order."""
    return grouped(sorted(REGISTRY.commands(), key=lambda form: _GROUPS.index(form.group)))


def own_options(form: Command) -> list[Option]:
    """The options that the plain form of its verb does not have."""
    plain = {option.name for option in REGISTRY.forms(form.verb)[0].options}
    return [option for option in form.options if option.name not in plain]


def mark(form: Command) -> Option | None:
    """The option that asks for this form, and not the plain one: one that it requires, or else a flag such as Panel."""
    own = own_options(form)
    return next((option for option in own if option.required), own[0] if own and own[0].kind.bare else None)


def synopsis(form: Command) -> str:
    """The shortest command of this form."""
    ordered = sorted(form.options, key=lambda option: option.name not in ("Lhs", "Rhs"))
    needed = [option for option in ordered if option.required or option is mark(form)]
    clauses = [option.name if option.kind.bare else option.synopsis for option in needed]
    body = [form.body.kind.shape] if form.body and form.body.kind.shape else []
    return " ; ".join([form.verb, *body, *clauses]) + " $" + f" ... {form.closed_by} $" * bool(form.closed_by)


def clauses(form: Command) -> list[tuple[str, str]]:
    """How each clause is written, and what it does."""
    described = [(form.body.kind.shape, form.body.help)] if form.body else []
    for option in form.options:
        written = option.synopsis
        if option.kind.bare and option.kind.read:
            written = f"{option.name} [{written.removeprefix(option.name).strip()}]"
        described.append((written, option.help + f" Also: {', '.join(option.aliases)}." * bool(option.aliases)))
    return described


def name_in(clause: str) -> str:
    """The option's name, from how `clauses` writes it."""
    return re.split(r" ?[=:\[(]", clause)[0]


def paragraphs(form: Command) -> list[str]:
    """Its docstring, and then its other names and what it keeps. A paragraph that is indented keeps its lines."""
    parts = [part if part.startswith(" ") else " ".join(part.split()) for part in form.help.split("\n\n")]
    also = [f"Also written {', '.join(form.aliases)}."] if form.aliases else []
    keeps = [f"Keeps {', '.join(form.keeps.upper().split())}."] if form.keeps else []
    return [*parts, *filter(None, [" ".join(also + keeps)])]
