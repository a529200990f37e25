"""CREATE."""

import math
from collections.abc import Sequence

import numpy as np

from regdsl.columns import Column, Series
from regdsl.commands.shared.branches import ASSIGNMENT, Branch, chains
from regdsl.engine.groups import levels_of
from regdsl.errors import Error, counted, listed
from regdsl.formats.names import valid_names
from regdsl.memory import require_memory
from regdsl.runtime.expressions import Scope, is_missing_code
from regdsl.runtime.formulas import (
    Apply,
    Constant,
    Formula,
    Variable,
    apply,
    as_series,
    combined,
    leaves,
    on_shared_levels,
)
from regdsl.runtime.functions.vectors import shape_of
from regdsl.runtime.options import IF, Body
from regdsl.runtime.recursion import reads_own_lag, row_by_row
from regdsl.runtime.registry import Statement, command
from regdsl.runtime.session import Session
from regdsl.runtime.terms import MOST_TERMS
from regdsl.runtime.workspace import Workspace
from regdsl.syntax.nodes import Binary, Call, Name, Node, name_node, text_of

_MISSING = Constant(math.nan)


def _check(given: Statement) -> None:
    for chain in chains(given.body):
        for branch in chain:
            plain = branch.condition is None and branch.otherwise is None
            if branch.target is None and not (plain and (_expansion(branch.values) or _all_names(branch.values))):
                hint = "write name = expression; to change one row, If(_obsno = 5) x = 1"
                raise Error("this clause creates nothing", hint, branch.values[0].span)


@command(
    "CREATE",
    "Variables",
    """
    IMPORT ; File = houses.csv $
    CREATE ; lprice = Log(price) ; If(size > 2) large = 1 ; (Else) large = 0 $
    """,
    options=(IF,),
    body=Body(ASSIGNMENT, "Also If(c) a = 1 ; (Else) a = 2, Expand(g) = d1,d2 for indicators, and names to declare."),
    check=_check,
)
def create(session: Session, given: Statement) -> None:
    """Compute variables, in order, on the current sample.

    Outside the sample a new variable is missing and an old one is unchanged. With no Else, a new variable is 0
    where the condition is false. An assignment that reads its own lag runs row by row; a new variable needs an If
    to start it. A vector with an element for each row of the sample becomes a variable.
    """
    if not session.workspace.total:
        raise Error("there are no rows to create a variable in", "IMPORT data, or make rows with SAMPLE ; 1-100 $")
    scope = session.scope()
    if given.memo is None:
        given.memo = chains(given.body)
    for chain in given.memo:
        first = chain[0]
        if first.condition is not None:
            _choose(session, chain)
        elif first.target is not None:
            value = _value(scope, first.values[0])
            if _has_gaps(_store(session, first.target, value)):
                _note_undefined(session, first.target, _undefined(value))
        elif expansion := _expansion(first.values):
            _expand(session, scope, *expansion)
        else:
            for name in _all_names(first.values):
                if name.key not in session.workspace.names or not isinstance(scope.lookup(name), Series):
                    _store(session, name, _MISSING)


def _all_names(nodes: Sequence[Node]) -> list[Name]:
    names = [node for node in nodes if isinstance(node, Name)]
    return names if len(names) == len(nodes) else []


def _expansion(nodes: Sequence[Node]) -> tuple[Node, list[Name]] | None:
    match nodes:
        case [Call(Name(key="expand"), [source])]:
            return source, []
        case [Binary("=", Call(Name(key="expand"), [source]), first), *rest] if _all_names([first, *rest]):
            return source, _all_names([first, *rest])
    return None


def _value(scope: Scope, node: Node) -> Series:
    if isinstance(node, Name) and isinstance(vector := scope.lookup(node), np.ndarray) and vector.size > 1:
        sample = scope.workspace.sample
        if vector.shape not in ((sample.size, 1), (1, sample.size)):
            message = f"{node.name} is {shape_of(vector)}, and the sample has {counted(sample.size, 'row')}"
            raise Error(message, "a variable can be made of a vector with an element for each row", node.span)
        return Column(sample.spread(vector.flatten(), scope.workspace.total))
    return _MISSING if is_missing_code(node) else scope.series(node)


def _old(session: Session, name: Name) -> Variable | None:
    entry = session.workspace.names.get(name.key)
    return entry.value if entry is not None and isinstance(entry.value, Variable) else None


def _store(session: Session, name: Name, value: Series) -> Series:
    workspace = session.workspace
    sample, total, old = workspace.sample, workspace.total, _old(session, name)
    column: Series
    if value.lagged and reads_own_lag(value, name.key):
        old = old or Variable(name.name, _MISSING)
        if "text" in (value.kind, old.kind) and value.levels != old.levels:
            raise Error(f"{name.name} reads its own lag, so it can take only the texts that it has", None, name.span)
        column = Column(row_by_row(value, old, workspace), value.kind, value.levels)
    elif old is None or sample.covers(total):
        column = sample.variable(value, total)
    else:
        value, outside = _alike(name, [value, old], workspace)
        column = sample.variable(value, total, outside)
    session.assign(name, column)
    return column


def _alike(name: Name, parts: Sequence[Series], workspace: Workspace) -> list[Series]:
    """The parts of one variable in one kind. A part that is missing throughout suits any kind."""
    kinds = {part.kind for part in parts}
    if len(kinds) > 1:
        kinds = {part.kind for part in parts if workspace.stretch(0, workspace.total).complete([part]).size} or kinds
    if "text" not in kinds:
        kind = "date" if "date" in kinds else "number"
        return [part if part.kind == kind else Apply("+", (part, 0.0), kind) for part in parts]  # type: ignore[arg-type]
    if len(kinds) > 1:
        raise Error(f"{name.name} would hold both text and numbers", "use a new name for one of them", name.span)
    return on_shared_levels(parts)


def _choose(session: Session, chain: Sequence[Branch]) -> None:
    """Everything is resolved before anything is stored, so a branch cannot change what a condition sees."""
    targets = list({branch.target.key: branch.target for branch in chain if branch.target}.values())
    scope = session.scope()
    if len(targets) == 1 and not isinstance(session.workspace.find(targets[0].key), Variable):
        scope.unborn = Variable(targets[0].name, _MISSING)
    conditions = [1.0 if branch.condition is None else scope.formula(branch.condition) for branch in chain]
    values = [_value(scope, branch.values[0]) for branch in chain]

    def through(branches: Sequence[Formula], otherwise: Formula, unknown: Formula) -> Formula:
        for condition, branch in zip(reversed(conditions), reversed(branches), strict=True):
            otherwise = apply("_choose", condition, branch, otherwise, unknown)
        return otherwise

    for name in targets:
        own = [branch.target is not None and branch.target.key == name.key for branch in chain]
        old, assigned = _old(session, name), [value for value, is_own in zip(values, own, strict=True) if is_own]
        numeric = all(value.kind == "number" for value in assigned)
        *assigned, rest = _alike(name, [*assigned, old or (Constant(0.0) if numeric else _MISSING)], session.workspace)
        taken = iter(assigned)
        chosen = through([next(taken) if is_own else rest for is_own in own], rest, rest if old else math.nan)
        assert isinstance(chosen, Apply)
        if _has_gaps(_store(session, name, Apply(chosen.name, chosen.arguments, rest.kind, rest.levels))):
            undefined = [_undefined(value) if is_own else 0.0 for value, is_own in zip(values, own, strict=True)]
            _note_undefined(session, name, through(undefined, 0.0, 0.0))
            if (
                old is None
                and not session.quiet
                and (count := session.workspace.sample.tally(through([0.0] * len(own), 0.0, 1.0)))
            ):
                session.notes([f"{name.name} is missing in {counted(count, 'row')} where the condition is unknown."])


def _has_gaps(stored: Series) -> bool:
    """Counting the gaps of a variable on disk would cost a pass; the models that use it count them."""
    return not (stored.complete or stored.on_disk)


def _undefined(value: Series) -> Formula:
    """1 where a value is missing although all its inputs are there."""
    if value is _MISSING:
        return 0.0
    lacking = combined("+", [0.0, *(apply("_missing", leaf) for leaf in leaves(value) if not leaf.complete)])
    return apply(">", apply("_missing", apply("*", 0.0, value)), lacking)


def _note_undefined(session: Session, name: Name, undefined: Formula) -> None:
    if not session.quiet and (count := session.workspace.sample.tally(undefined)):
        why = "as with Log(0), a division by 0 or an overflow"
        session.notes([f"{name.name} is missing in {counted(count, 'row')} where it has no finite value, {why}."])


def _expand(session: Session, scope: Scope, source: Node, names: list[Name]) -> None:
    series = scope.series(source)
    sample = session.workspace.sample.complete([series])
    levels = levels_of(sample.rows, sample.reader(series)).tolist()
    if len(levels) > MOST_TERMS:
        raise Error(f"{text_of(source)} has {len(levels):,} levels", "in a model, use Absorb instead", source.span)
    require_memory(len(levels) * session.workspace.total, f"{len(levels):,} indicators")
    if names and len(names) != len(levels):
        message = f"{text_of(source)} has {counted(len(levels), 'level')}, and there are {counted(len(names), 'name')}"
        raise Error(message, f"its levels are {listed(map(series.shown, levels))}", source.span)
    made = valid_names(f"{text_of(source)}_{series.shown(level)}" for level in levels)
    for name, level in zip(names or [name_node(name, source.span) for name in made], levels, strict=True):
        _store(session, name, as_series(apply("=", series, level)))
