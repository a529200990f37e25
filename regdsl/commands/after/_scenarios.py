"""The values that a user gives a model's variables, alone or as scenarios."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from regdsl.commands.after._variables import Variables
from regdsl.errors import Error, Span, listed, suggest
from regdsl.runtime.expressions import Scope, is_missing_code
from regdsl.runtime.formulas import Variable
from regdsl.runtime.workspace import Namelist
from regdsl.syntax.nodes import Binary, Name, Node, Phrase, Word, text_of

_MOST_SCENARIOS = 2000
_MOST_STEPS = 100_000


class Setting(NamedTuple):
    mark: str  # & and | give every row the value, and @ takes the rows that have it
    variable: Variable
    values: list[float]


def groups_of(scope: Scope, model: Variables, parts: Sequence[Node]) -> list[tuple[list[Node], list[Phrase]]]:
    """The effects in x / z & age = 20(5)60 / v, each run of them with the scenario that follows it."""
    groups: list[tuple[list[Node], list[Phrase]]] = [([], [])]
    for part in parts:
        if isinstance(part, Phrase):
            change, later = _without_effects(scope, model, part)
            groups[-1][1].append(change)
            if later:
                groups.append((later, []))
        elif not isinstance(part, Word):
            groups[-1][0].append(part)
    return groups


def _without_effects(scope: Scope, model: Variables, node: Any) -> tuple[Any, list[Node]]:
    """The grammar reads 60 / v as a division. No value is divided by a variable, so v begins the next effects."""
    match node:
        case Phrase(parts=parts):
            for i, part in enumerate(parts):
                value, later = _without_effects(scope, model, part)
                if later:  # and so do any after a comma
                    more = [each for rest in parts[i + 1 :] for each in _between_slashes(rest)]
                    return node._replace(parts=(*parts[:i], value)), later + more
        case Binary("/", left, right) if model.find(scope, right) or _is_data(scope, right):
            value, later = _without_effects(scope, model, left)
            return value, [*later, right]
        case Binary("+" | "-", _, right):
            value, later = _without_effects(scope, model, right)
            return node._replace(right=value), later
    return node, []


def _is_data(scope: Scope, node: Node) -> bool:
    return isinstance(node, Name) and isinstance(scope.workspace.find(node.key), Namelist | Variable)


def _between_slashes(node: Node) -> list[Node]:
    return [*_between_slashes(node.left), node.right] if isinstance(node, Binary) and node.operator == "/" else [node]


def settings_of(scope: Scope, model: Variables, parts: Sequence[Phrase]) -> list[Setting]:
    settings: list[Setting] = []
    for part in parts:
        mark, setting = (part.parts[0].text, part.parts[1]) if part.kind == "change" else ("&", part)
        target, _, *nodes = setting.parts
        if mark == "@" and model.find(scope, target) is None:
            variable = Variable(text_of(target), scope.series(target))  # any variable can split the rows
        elif (variable := model.get(scope, target)).key not in model.needed and mark != "@":
            raise left_out(variable, target)
        if any(each.variable.key == variable.key and (each.mark == "@") == (mark == "@") for each in settings):
            raise Error(f"{variable.name} is given values twice", "list them once, between commas", target.span)
        settings.append(Setting(mark, variable, values_of(scope, variable, nodes)))
    if (count := math.prod(len(each.values) for each in settings)) > _MOST_SCENARIOS:
        raise Error(f"these values make {count:,} scenarios, and the most is {_MOST_SCENARIOS:,}", "take larger steps")
    return settings


def left_out(variable: Variable, node: Node) -> Error:
    return Error(f"the fit cannot tell what {variable.name} does", "no estimated term of its mean holds it", node.span)


def described(settings: Sequence[Setting], values: Sequence[float]) -> str:
    pairs = zip(settings, values, strict=True)
    return ", ".join(f"{'@' * (mark == '@')}{each.name}={each.shown(value)}" for (mark, each, _), value in pairs)


def values_of(scope: Scope, variable: Variable, nodes: Sequence[Node]) -> list[float]:
    """The values in a list such as 10,20(5)60 or "a","b", as the variable holds them."""
    values = []
    for node in nodes:
        values += _steps(scope, node) if isinstance(node, Phrase) else [_value(scope, variable, node)]
        if isinstance(node, Phrase) and variable.kind == "text":
            raise Error(f"{variable.name} is text, so it has no range", 'list its values, as in "a","b"', node.span)
    return values


def code_of(variable: Variable, text: str, span: Span | None = None) -> float:
    if text not in variable.levels:
        hint = suggest(text, variable.levels) or f"its values are {listed(variable.levels)}"
        raise Error(f"the fit never saw {variable.name} = {text}", hint, span)
    return float(variable.levels.index(text))


def _value(scope: Scope, variable: Variable, node: Node) -> float:
    if variable.kind != "text":
        if math.isnan(number := scope.number(node)) or is_missing_code(node):
            raise Error(f"{text_of(node)} is missing, and {variable.name} needs a value", None, node.span)
        return float(number)
    text = None if isinstance(node, Name) and scope.workspace.find(node.key) is None else scope.value(node)
    if not isinstance(text, str):
        hint = f'write its value in double quotes, as in "{variable.levels[0]}"'
        raise Error(f"{variable.name} is text, and {text_of(node)} is not", hint, node.span)
    return code_of(variable, text, node.span)


def _steps(scope: Scope, node: Phrase) -> list[float]:
    first, step, last = (scope.number(part) for part in node.parts if not isinstance(part, Word))
    first = -first if isinstance(node.parts[0], Word) else first
    count = (last - first) / step if step else math.nan
    if not 0 <= count < _MOST_STEPS:
        problem = f"has over {_MOST_STEPS:,} values" if count > 0 else "never gets from its first value to its last"
        raise Error(f"{text_of(node)} {problem}", "write first(step)last, as in 20(5)60", node.span)
    # Rounding must neither lose the last value nor turn 0.3 into 0.30000000000000004.
    digits = 13 - math.floor(math.log10(max(abs(first), abs(last), abs(step))))
    return [round(first + i * step, digits) + 0.0 for i in range(int(count + 1e-9) + 1)]
