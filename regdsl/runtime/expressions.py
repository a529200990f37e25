"""Gives an expression its value: a number, a text, a matrix, a namelist, or a formula with a value for each row."""

from __future__ import annotations

import bisect
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from regdsl.arrays import Matrix
from regdsl.columns import MISSING_CODE, Series, positions
from regdsl.errors import Error, suggest
from regdsl.runtime import functions, unbuilt
from regdsl.runtime.formulas import Apply, Constant, Day, Formula, Lag, Variable, apply, as_series, on_shared_levels
from regdsl.runtime.workspace import Namelist, Value, Workspace, kind_of
from regdsl.syntax.nodes import (
    Binary,
    Brackets,
    Call,
    Category,
    Name,
    Negate,
    Node,
    Number,
    Phrase,
    Shift,
    Text,
    Wildcard,
    Word,
    text_of,
    unbracketed,
)
from regdsl.syntax.values import parse

_COMPARISONS = frozenset(("=", "#", "<", "<=", ">", ">="))
_MOST_SUGGESTED = 1000  # texts among which the nearest is looked for


class Scope:
    """Where an expression is evaluated. `local` values hide the workspace's, and `notes` gathers what to tell."""

    missing_as_code = False  # REJECT compares a missing value as -999
    one_draw = False  # a random function gives one number, as in CALC, and not one for each row
    unborn: Variable | None = None  # the variable that CREATE is making, whose earlier rows can be read

    def __init__(self, workspace: Workspace, local: Mapping[str, Value] | None = None) -> None:
        self.workspace, self.local = workspace, local
        self.notes: list[str] = []

    def value(self, node: Node) -> Value | str:
        return _RULES[type(node)](self, node)

    def lookup(self, name: Name) -> Value:
        if self.local is not None and name.key in self.local:
            return self.local[name.key]
        entry = self.workspace.names.get(name.key)
        return self.workspace.get(name) if entry is None else entry.value

    def formula(self, node: Node) -> Formula:
        """A number, or a number for each row."""
        value = self.value(node)
        return value if type(value) is float else self._numeric(value, node)

    def series(self, node: Node) -> Series:
        """A value for each row, which may be text."""
        value = self.value(node)
        if isinstance(value, str):
            return Constant(0.0, "text", (value,)) if value else Constant(math.nan, "text")
        return value if isinstance(value, Series) else as_series(self._numeric(value, node))

    def number(self, node: Node) -> float:
        if type(node) is Number:
            return node.value
        value = self.formula(node)
        if isinstance(value, Constant):
            return value.value
        if not isinstance(value, float):
            hint = "use a statistic such as Xbr(x), or one row, as in x(5)"
            raise Error(f"{text_of(node)} has a value for each row, and one number is needed here", hint, node.span)
        return math.nan if math.isinf(value) else value

    def whole(self, node: Node, low: float = -math.inf, high: float = math.inf, what: str = "this") -> int:
        value = self.number(node)
        if not (low <= value <= high and value % 1 == 0):
            raise Error(f"{what} must be a whole number{bounds_phrase(low, high)}, not {value:.15g}", None, node.span)
        return int(value)

    def matrix(self, node: Node) -> Matrix:
        value = self.value(node)
        if isinstance(value, float):
            return np.array([[value]])
        if not isinstance(value, np.ndarray):
            raise Error(f"{text_of(node)} is a {kind_of(value)}, and a matrix is needed here", None, node.span)
        return value

    def inner(self, left: Node, right: Node) -> Value:
        """a'b."""
        return functions.inner_product(self, left, right)

    def _numeric(self, value: Value | str, node: Node) -> Formula:
        if isinstance(value, float) or (isinstance(value, Series) and value.kind != "text"):
            return value
        if isinstance(value, np.ndarray):
            if value.size == 1:
                return float(value[0, 0])
            message = f"{text_of(node)} is a {value.shape[0]} by {value.shape[1]} matrix, and a number is needed here"
            raise Error(message, "pick an element, as in B(2), or use MATRIX", node.span)
        if isinstance(value, Namelist):
            if len(value.terms) == 1:
                return self.formula(value.terms[0])
            raise Error(f"{text_of(node)} is a namelist, and one value is needed here", "use a member of it", node.span)
        hint = 'compare it with a text, as in (g = "yes")'
        raise Error(f"{text_of(node)} is text, and a number is needed here", hint, node.span)

    def _binary(self, node: Binary) -> Value:
        operator, left, right, _ = node
        if operator == "'":
            return self.inner(left, right)
        if operator in _COMPARISONS:
            return self._compare(operator, left, right)
        a, b = _RULES[type(left)](self, left), _RULES[type(right)](self, right)
        if _is_number(a) and _is_number(b):
            return apply(operator, a, b)
        a, b = self._numeric(a, left), self._numeric(b, right)
        result = apply(operator, a, b)
        return _dated(result) if (is_date(a), is_date(b)) in _STILL_DATES.get(operator, ()) else result

    def _compare(self, operator: str, left: Node, right: Node) -> Formula:
        if operator in ("=", "#") and (is_missing_code(left) or is_missing_code(right)):
            other = self.value(node := right if is_missing_code(left) else left)
            coded = apply("_coded", other if isinstance(other, Series) else self._numeric(other, node))
            return apply(operator, coded, MISSING_CODE)
        a, b = self.value(left), self.value(right)
        if isinstance(a, str) or isinstance(b, str) or "text" in (getattr(a, "kind", ""), getattr(b, "kind", "")):
            sides = _comparable_texts(a, b, left, right)
            if operator in ("=", "#"):
                self.notes += [*_never_equal(left, a, b), *_never_equal(right, b, a)]
        else:
            sides = self._numeric(a, left), self._numeric(b, right)
        return apply(operator, *(apply("_coded", side) for side in sides) if self.missing_as_code else sides)

    def _shift(self, node: Shift) -> Series:
        workspace, name = self.workspace, node.operand
        shift = self.whole(node.by, -(2**40), 2**40, "a lag")
        variable: Value | None = self.unborn
        if not (isinstance(name, Name) and self.unborn is not None and self.unborn.key == name.key and shift < 0):
            variable = self.lookup(name) if isinstance(name, Name) else None
        if not isinstance(variable, Variable):
            raise Error("only a variable can be lagged", "put the lag inside, as in Log(x[-1])", node.span)
        if workspace.resampled:
            hint = "CREATE the lag before the bootstrap, or draw whole groups of a declared panel"
            raise Error("a lag has no meaning once the rows are resampled", hint, node.span)
        links = workspace.panel.links(shift) if workspace.panel else None
        return Variable(f"{variable.name}[{shift:+}]", Lag(variable, shift, workspace.total, links))

    def call(self, node: Call) -> Value:
        if (function := functions.FUNCTIONS.get(node.callee.key)) is not None:
            return function.call(self, node)
        try:
            return functions.element(self, node)
        except Error as error:
            raise self._unknown_function(node.callee) or error from None

    def _unknown_function(self, callee: Name) -> Error | None:
        """A name that is not there, and stands before a bracket, was probably meant as a function."""
        if self.workspace.find(callee.key) is not None or callee.key in (self.local or ()):
            return None
        if callee.key.upper() in unbuilt.FUNCTIONS:
            return unbuilt.not_built(f"LIMDEP's function {callee.name}", callee.span)
        if not self.workspace.unknown(callee.name).message.startswith("no variable"):
            return None
        known = [each.name for each in functions.FUNCTIONS.values() if each.help]
        hint = suggest(callee.name, known + [entry.name for entry in self.workspace.names.values()])
        return Error(f"no function or matrix is called {callee.name}", hint or "HELP ; Functions $", callee.span)

    def _misplaced(self, node: Node) -> Value:
        hint = "in a list such as Rhs it can stand alone, or in a product such as #g*x"
        raise Error(f"{text_of(node)} stands for several terms, and one value is needed here", hint, node.span)


# A table, not `match`: this runs for every node in every pass of a loop.
_RULES: dict[type, Callable[[Scope, Any], Any]] = {
    Number: lambda scope, node: node.value,
    Text: lambda scope, node: node.value,
    Name: lambda scope, node: scope.lookup(node),
    Brackets: lambda scope, node: scope.value(node.inner),
    Negate: lambda scope, node: apply("_negate", scope.formula(node.operand)),
    Binary: Scope._binary,
    Shift: Scope._shift,
    Call: lambda scope, node: scope.call(node),
    **dict.fromkeys((Category, Wildcard, Phrase, Word), Scope._misplaced),
}

# For which of its two sides being dates an operator gives a date.
_STILL_DATES = {"+": [(True, False), (False, True)], "-": [(True, False)], "!": [(True, True)], "~": [(True, True)]}


def formula(text: str, **values: Formula) -> Formula:
    """A formula written in the language, in the values given: `formula("Phi(z/s)", z=index, s=scale)`."""
    return Scope(Workspace(), values).formula(parse(text, "expression")[0])


def is_missing_code(node: Node) -> bool:
    """Whether this is the literal -999."""
    node = unbracketed(node)
    return isinstance(node, Negate) and isinstance(node.operand, Number) and node.operand.value == -MISSING_CODE


def _is_number(value: object) -> bool:
    """Whether it is a plain number, or one for each row."""
    return type(value) is float or getattr(value, "kind", None) == "number"


def is_date(value: Formula) -> bool:
    return value.kind == "date" if isinstance(value, Series) else isinstance(value, Day)


def bounds_phrase(low: float, high: float) -> str:
    if high < 2**40:
        return f" from {low:.15g} to {high:.15g}" if low > -math.inf else f" of at most {high:.15g}"
    return f" of at least {low:.15g}" if low > -(2**40) else ""


def _dated(result: Formula) -> Formula:
    return Apply(result.name, result.arguments, "date") if isinstance(result, Apply) else Day(result)  # type: ignore[arg-type]


def _never_equal(node: Node, texts: Value | str, text: Value | str) -> Iterator[str]:
    """A text that a variable never holds is usually mistyped."""
    if isinstance(texts, Series) and isinstance(text, str) and positions([text], texts.levels, -1)[0] < 0:
        hint = suggest(text, texts.levels[:_MOST_SUGGESTED])
        yield f'{text_of(node)} is never "{text}"' + (f"; {hint}" if hint else ".")


def _comparable_texts(a: Value | str, b: Value | str, left: Node, right: Node) -> tuple[Formula, Formula]:
    """Two sides, one of them text, as numbers that compare as they do."""
    if isinstance(a, str):
        return (float(a > b), float(b > a)) if isinstance(b, str) else _comparable_texts(b, a, right, left)[::-1]
    if isinstance(a, Series) and a.kind == "text":
        if isinstance(b, str):  # a text that is no level falls between two codes
            place = bisect.bisect_left(a.levels, b)
            return a, place - 0.5 * (a.levels[place : place + 1] != (b,))
        if isinstance(b, Series) and b.kind == "text":
            first, second = on_shared_levels([a, b])
            return first, second
        left, right = right, left
    hint = "write a text in double quotes, and a number without; a date is Date(2024,2,29)"
    raise Error(f"{text_of(right)} is text and {text_of(left)} is not, so they cannot be compared", hint, left.span)
