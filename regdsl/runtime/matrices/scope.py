"""Gives a matrix expression its value."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from regdsl.arrays import Matrix
from regdsl.columns import Series
from regdsl.errors import Error, Span, suggest
from regdsl.runtime import terms, unbuilt
from regdsl.runtime.expressions import Scope
from regdsl.runtime.formulas import ONE, Formula
from regdsl.runtime.functions import FUNCTIONS, vectors
from regdsl.runtime.functions.declare import Function
from regdsl.runtime.matrices import operands, parts
from regdsl.runtime.matrices.functions import MATRIX_FUNCTIONS, OF_SIZES
from regdsl.runtime.matrices.operands import Data, Operand, by_element, dense, described, product, shape, simplest
from regdsl.runtime.operations import OPERATIONS
from regdsl.runtime.workspace import Namelist, Workspace
from regdsl.syntax.nodes import Binary, Brackets, Call, Name, Negate, Node, Number, Phrase, Word, text_of


class _Factor(NamedTuple):
    """One of the factors that stand side by side, as in X'[w]X."""

    value: Operand
    node: Node
    primed: bool = False


class MatrixScope(Scope):
    """It serves one clause, and resolves each namelist once."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.plain = Scope(workspace)  # for what stands in braces
        self.plain.one_draw, self.plain.notes = True, self.notes
        self._lists: dict[str, Data] = {}

    def value(self, node: Node) -> Any:
        return self.operand(node)

    def matrix(self, node: Node) -> Matrix:
        return dense(self.operand(node))

    def formula(self, node: Node) -> Formula:
        if not isinstance(value := self.operand(node), float):
            raise Error(f"{described(value, node)}, and one number is needed here", None, node.span)
        return value

    def operand(self, node: Node) -> Operand:
        match node:
            case Phrase("m_run", [only]) | Brackets(only):
                return self.operand(only)
            case Number(value):
                return value
            case Name(key=key) if isinstance(known := self.workspace.find(key), float | np.ndarray):
                return simplest(known)
            case Binary():
                return self._operation(node)
            case Negate(inner):
                return by_element("_negate", [self.operand(inner)], [inner])
            case Call():
                return simplest(self._function_or_part(node))
            case Phrase("m_run"):
                return self._run(node)
            case Phrase("literal", [_, *rows, _]):
                return parts.literal(self, rows)
            case Phrase("inverse", [_, inner, _]):
                return simplest(operands.inverse(self.operand(inner), inner))
            case Phrase("braces", [_, inner, _]):
                return self._ordinary(inner)
            case Phrase() | Word():
                raise Error(f"{text_of(node)} can only be a subscript", "as in A(1:2,*)", node.span)
        return self._ordinary(node)

    def _ordinary(self, node: Node) -> Operand:
        """A name, or whatever else CALC and CREATE understand."""
        if isinstance(node, Name) and self.workspace.find(node.key) is None:
            error = self.workspace.unknown(node.name, node.span)
            error.message = error.message.replace("no variable", "no matrix, scalar or variable")
            error.hint = error.hint if "did you" in (error.hint or "") or "matrix" not in error.message else None
            raise error
        value = self.plain.value(node)
        if isinstance(value, float | np.ndarray):
            return simplest(value)
        if not isinstance(value, Series | Namelist):
            raise Error(f"{text_of(node)} is text, and a matrix holds numbers", None, node.span)
        sample = self.workspace.sample
        if not sample.size:
            raise Error(f"the sample is empty, so {text_of(node)} has no rows", "SAMPLE ; All $ restores it", node.span)
        if isinstance(value, Series) and value.kind != "text":
            operands.require_complete(sample, value, text_of(node), node)
            return simplest(Data(sample, [value]))
        if (key := text_of(node).casefold()) not in self._lists:
            listed = terms.resolve(self.plain, [node])
            for factor in (factor for term in listed for factor in term.factors):
                operands.require_complete(sample, factor.series, factor.label, node)
            self._lists[key] = Data(sample, terms.design(listed, sample).columns)
        return simplest(self._lists[key])

    def _operation(self, node: Binary) -> Operand:
        operator, left, right, _ = node
        a = self.operand(left)
        if operator == "*":
            return product(a, self.operand(right), left, right)
        if operator == "^":
            exponent = self.number(right)
            if exponent != exponent:
                raise Error(f"the power {text_of(right)} is missing", None, right.span)
            if isinstance(a, float) or (isinstance(a, Data) and len(a.columns) == 1):
                return by_element("^", (a, exponent), (left, right))
            return operands.power(a, exponent, left)
        b = self.operand(right)
        if operator == "/" and not isinstance(b, float):
            hint = "<A> is the inverse of A, and Diri(A) inverts each element"
            raise Error(f"{described(b, right)}, and only a number can divide", hint, right.span)
        return by_element(operator, (a, b), (left, right))

    def _function_or_part(self, call: Call) -> Operand:
        name, arguments, _ = call
        known = self.workspace.find(name.key)
        if (function := MATRIX_FUNCTIONS.get(name.key)) is not None:
            # Mean(2) would be no use, so it is an element of the user's own matrix of that name.
            if not (isinstance(known, np.ndarray) and function.group != OF_SIZES and self._are_subscripts(call)):
                return function.call(self, call)  # type: ignore[return-value]
        elif (function := FUNCTIONS.get(name.key)) is not None:
            return self._shared_function(function, call)
        if known is None and name.key.upper() in unbuilt.FUNCTIONS:
            raise unbuilt.not_built(f"LIMDEP's function {name.name}", name.span)
        if known is None:
            names = [each.name for each in (*MATRIX_FUNCTIONS.values(), *FUNCTIONS.values()) if each.help]
            if (hint := suggest(name.name, names)) and self.workspace.unknown(name.name).message.startswith("no var"):
                raise Error(f"no function or matrix is called {name.name}", hint, name.span)
        one_row = isinstance(known, Series) and len(arguments) == 1 and not _is_range(arguments[0])  # as in CALC
        if one_row or not isinstance(known, np.ndarray | Series | Namelist):
            return self._ordinary(as_ordinary(call))
        return parts.part_of(self, name, arguments)

    def _shared_function(self, function: Function, call: Call) -> Operand:
        """One that CALC has too. If it is a function of numbers, it acts on each element."""
        key, arguments, plain = call.callee.key, call.arguments, as_ordinary(call)
        if key in OPERATIONS and len(arguments) == len(function.readers or ()):
            return by_element(key, list(map(self.operand, arguments)), arguments)
        if key in ("min", "max") and len(arguments) == 2:
            return by_element("~" if key == "min" else "!", list(map(self.operand, arguments)), arguments)
        if function.group == vectors.GROUP and not all(isinstance(node, Name) for node in plain.arguments):
            return function.call(self, call)  # type: ignore[return-value]
        for node in plain.arguments:
            if isinstance(node, Phrase | Word):
                raise Error(f"{function.name} cannot take {text_of(node)}", "it takes what it would in CALC", node.span)
        return self._ordinary(plain)

    def _are_subscripts(self, call: Call) -> bool:
        return all(_is_range(node) or isinstance(self.operand(node), float) for node in call.arguments)

    def _run(self, run: Phrase) -> Operand:
        """Sums over the sample are formed first, so b'X'y builds nothing of n rows."""
        written: list[tuple[Node, list[Word]]] = []
        for part in run.parts:
            if isinstance(part, Word):
                written[-1][1].append(part)
            else:
                written.append((part, []))
        factors: list[_Factor] = []
        while written:
            node, primes = written.pop(0)
            weighs = bool(factors and factors[-1].primed and written and not primes)
            if weighs and isinstance(node, Phrase) and node.kind in ("literal", "inverse"):
                factors += self._weighted(factors.pop(), node, self._factor(*written.pop(0)))
            elif factors and factors[-1].primed:
                factors += self._contracted(factors.pop(), self._factor(node, primes))
            else:
                factors.append(self._factor(node, primes))
        result = factors[0]
        for factor in factors[1:]:
            result = _times(result, factor)
        return result.value

    def _factor(self, node: Node, primes: list[Word]) -> _Factor:
        value = self.operand(node)
        if not primes:
            return _Factor(value, node)
        value = operands.transposed(value) if len(primes) % 2 else value
        return _Factor(value, _spanning(node, primes[-1]), True)

    def _contracted(self, left: _Factor, right: _Factor) -> list[_Factor]:
        if _is_one(left) or _is_one(right):
            size = shape(right.value)[0] if _is_one(left) else shape(left.value)[1]
            return [_times(self._with_ones(left, size), self._with_ones(right, size))]
        over_rows = isinstance(left.value, Data) and left.value.transposed and not isinstance(right.value, float)
        return [_times(left, right)] if over_rows else [left, right]

    def _weighted(self, left: _Factor, middle: Phrase, right: _Factor) -> list[_Factor]:
        """X'[w]Y and X'<w>Y: a vector between two factors that it matches is a diagonal matrix."""
        inner = middle.parts[1] if middle.kind == "inverse" else middle
        weights = self.operand(inner)
        size = max(shape(weights))
        if size == 1 or 1 not in shape(weights) or not (_is_one(right) or shape(right.value)[0] > 1):
            value = simplest(operands.inverse(weights, inner)) if middle.kind == "inverse" else weights
            return [left, _Factor(value, middle), right]
        left, right = self._with_ones(left, size), self._with_ones(right, size)
        if shape(left.value)[1] != size:
            message = f"{described(left.value, left.node)} and {described(weights, inner)}, so they do not conform"
            raise Error(message, "there must be a weight for each row", inner.span)
        weights = operands.transposed(weights) if shape(weights)[0] == 1 else weights
        if middle.kind == "inverse":
            if not isinstance(weights, Data) and not dense(weights).all():
                raise Error(f"{text_of(inner)} holds a 0, which has no inverse", None, inner.span)
            weights = operands.reciprocal(weights, inner)
        return [_times(left, right, weights)]

    def _with_ones(self, factor: _Factor, size: int) -> _Factor:
        """Beside a prime, 1 is a column of ones."""
        if not _is_one(factor):
            return factor
        sample = self.workspace.sample
        ones = Data(sample, [ONE]) if size == sample.size > 1 else simplest(np.ones((size, 1)))
        return factor._replace(value=operands.transposed(ones) if factor.primed else ones)


def _is_range(node: Node) -> bool:
    return isinstance(node, Word) or (isinstance(node, Phrase) and node.kind == "stretch")


def _is_one(factor: _Factor) -> bool:
    return isinstance(factor.value, float) and text_of(factor.node).rstrip(" '’′") == "1"


def _times(left: _Factor, right: _Factor, weights: Operand | None = None) -> _Factor:
    return _Factor(product(left.value, right.value, left.node, right.node, weights), _spanning(left.node, right.node))


def _spanning(first: Node, last: Node) -> Phrase:
    """A stretch of the expression, for messages."""
    return Phrase("stretch", (), Span(first.span.source, first.span.start, last.span.end))


def as_ordinary(tree: Any) -> Any:
    """A matrix expression as the ordinary one that is written the same."""
    match tree:
        case Phrase("m_run", [only]) | Phrase("braces", [_, only, _]):
            return as_ordinary(only)
        case Phrase("m_run", [left, Word(), right]) if not isinstance(right, Word):
            return Binary("'", as_ordinary(left), as_ordinary(right), tree.span)
        case Call(callee, arguments, span):
            return Call(callee, tuple(map(as_ordinary, arguments)), span)
        case Binary(operator, left, right, span):
            return Binary(operator, as_ordinary(left), as_ordinary(right), span)
        case Negate(inner, span) | Brackets(inner, span):
            return type(tree)(as_ordinary(inner), span)
    return tree
