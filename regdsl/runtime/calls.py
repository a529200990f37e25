"""Calling a procedure. Arguments pass by name: its body is rewritten, once for each distinct call."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from regdsl.errors import Error, counted, suggest
from regdsl.runtime import runner, unbuilt
from regdsl.runtime.functions import FUNCTIONS
from regdsl.runtime.matrices.functions import MATRIX_FUNCTIONS
from regdsl.runtime.registry import Statement
from regdsl.runtime.session import Session
from regdsl.runtime.workspace import Entry, Namelist, Workspace
from regdsl.syntax.nodes import (
    Brackets,
    Call,
    Name,
    Negate,
    Node,
    Number,
    before_bracket,
    names_in,
    text_of,
    with_names,
)

Binding = Mapping[str, Name]  # what each parameter stands for


def name_and_arguments(node: Node | None) -> tuple[Name | None, tuple[Node, ...]]:
    """The parts of `name(a,b)` or `name`. None is the unnamed procedure."""
    if isinstance(node, Call):
        return node.callee, node.arguments
    if isinstance(node, Name | None):
        return node, ()
    raise Error(f"{text_of(node)} is not the name of a procedure", "write name or name(a,b)", node.span)


def header_of(procedure: Statement) -> tuple[Name | None, tuple[Node, ...]]:
    return name_and_arguments(procedure.body[0] if procedure.body else None)


@contextmanager
def entered(session: Session, call: Node | None) -> Iterator[Sequence[Statement]]:
    """The statements that a call runs. While they run, each argument that is a number is a scalar of their own."""
    workspace = session.workspace
    name, arguments = name_and_arguments(call)
    procedure = _find(workspace, name)
    parameters: Any = header_of(procedure)[1]
    if len(arguments) != len(parameters):
        message = f"this procedure takes {counted(len(parameters), 'argument')}, not {len(arguments)}"
        raise Error(message, f"it is written {text_of(procedure.body[0]) if name else 'EXECUTE $'}", call and call.span)
    binding, numbers = {}, {}
    for parameter, argument in zip(parameters, arguments, strict=True):
        if not isinstance(argument, Name):
            key = f"{parameter.key} {session.depth}"  # no script can write this name
            numbers[key] = Entry(parameter.name, _number(session, argument))
            argument = parameter._replace(key=key)  # noqa: PLW2901
        binding[parameter.key] = argument
    bodies = procedure.memo = procedure.memo or {(): procedure.block}
    if (signature := tuple(argument[:2] for argument in binding.values())) not in bodies:
        bodies[signature] = [_bound(statement, binding) for statement in procedure.block]
    workspace.names.update(numbers)
    try:
        yield bodies[signature]
    finally:
        if numbers:
            _release(workspace, {key: workspace.names.pop(key, entry).value for key, entry in numbers.items()})


def _release(workspace: Workspace, numbers: Mapping[str, Any]) -> None:
    """A namelist made in the call, such as x^k, outlives k, so it takes the number itself."""

    def written(name: Name) -> Node:
        if name.key not in numbers:
            return name
        size = Number(abs(numbers[name.key]), name.span)
        return Brackets(Negate(size, name.span), name.span) if numbers[name.key] < 0 else size

    for key, entry in workspace.names.items():
        if isinstance(entry.value, Namelist) and any(name.key in numbers for name in names_in(entry.value.terms)):
            workspace.names[key] = entry._replace(value=with_names(entry.value, written))


def _find(workspace: Workspace, name: Name | None) -> Statement:
    if (procedure := workspace.procedures.get(name.key if name else "")) is not None:
        return procedure
    known = [header.name for each in workspace.procedures.values() if (header := header_of(each)[0])]
    if name is None:
        hint = f"name one, as in EXECUTE ; Proc = {known[-1]} $" if known else "define one with PROC $ ... ENDPROC $"
        raise Error("there is no unnamed procedure", hint)
    refuse_unbuilt(name)
    hint = suggest(name.name, known) or f"define it first with PROC = {name.name} $ ... ENDPROC $"
    raise Error(f"no procedure is called {name.name}", hint, name.span)


def refuse_unbuilt(word: Node) -> None:
    """On EXECUTE, an option that we lack would be taken for a procedure or a counter."""
    if isinstance(word, Name) and word.key.upper() in unbuilt.OF_EXECUTE:
        raise unbuilt.not_built(f"LIMDEP's option {word.name} on EXECUTE", word.span)


def _number(session: Session, argument: Node) -> float:
    scope = session.scope()
    scope.one_draw = True
    if not isinstance(value := scope.formula(argument), float):
        message = f"an argument is a name or a number, and {text_of(argument)} has a value for each row"
        raise Error(message, "CREATE a variable, and pass its name", argument.span)
    return value


def _bound(statement: Statement, binding: Binding) -> Statement:
    twin = copy.copy(statement)
    twin.memo = None
    if statement.has_strings and statement.command is not None:  # its names are known only when it runs
        twin.has_strings = False
        twin.command = statement.command._replace(run=partial(_run_expanded, statement, binding))
        return twin
    replace = partial(_argument, binding, statement.command is not None and statement.command.verb == "MATRIX")
    twin.update({option: _rewritten(value, replace) for option, value in statement.items()})
    twin.body = _rewritten(statement.body, replace)
    twin.block = [_bound(inner, binding) for inner in statement.block]
    return twin


def _run_expanded(statement: Statement, binding: Binding, session: Session, given: Statement) -> None:
    runner.execute(session, _bound(runner.with_strings(session, statement), binding))


def _rewritten(value: Any, replace: Callable[[Name], Name]) -> Any:
    if isinstance(value, dict):
        return {key: _rewritten(part, replace) for key, part in value.items()}
    if isinstance(value, list):
        return [_rewritten(part, replace) for part in value]
    return with_names(value, replace)


def _argument(binding: Binding, in_matrix: bool, name: Name) -> Name:
    """Before a bracket, a function's name means the function."""
    if name.key not in binding:
        return name
    if before_bracket(name) and (name.key in FUNCTIONS or (in_matrix and name.key in MATRIX_FUNCTIONS)):
        return name
    return binding[name.key]._replace(span=name.span)
