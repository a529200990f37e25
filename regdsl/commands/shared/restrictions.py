"""Linear restrictions on a model's parameters, as Test:, Cls: and Cml: write them."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from regdsl.arrays import Matrix, Vector
from regdsl.engine.restrictions import Reduction, reduction
from regdsl.errors import Error, counted, listed, suggest
from regdsl.runtime import terms
from regdsl.runtime.expressions import Scope
from regdsl.runtime.fit import Index
from regdsl.runtime.formulas import Variable
from regdsl.syntax.nodes import Binary, Call, Category, Name, Negate, Node, Number, names_in, text_of, unbracketed

_Key = tuple[str, ...]


class Restrictions(NamedTuple):
    """matrix @ b = values, with none that follows from the others."""

    matrix: Matrix  # a column for each parameter
    values: Vector
    texts: list[str]  # each one in terms of the parameters' names
    notes: list[str]  # about those that were left out

    def reduction(self, kept: Sequence[int] | None = None) -> Reduction:
        """The change of parameters that imposes them, on all the parameters or on those that are not omitted."""
        return reduction(self.matrix if kept is None else self.matrix[:, kept], self.values)

    def combined(self, weights: Matrix, names: Sequence[str]) -> "Restrictions":
        """A restriction for each row of weights."""
        matrix, values = weights @ self.matrix, weights @ self.values
        matrix[np.abs(matrix) <= 1e-9 * (np.abs(weights) @ np.abs(self.matrix))] = 0.0
        texts = [_text(row, value, names) for row, value in zip(matrix, values.tolist(), strict=True)]
        return Restrictions(matrix, values, texts, self.notes)


def restrictions(
    scope: Scope, nodes: Sequence[Node], names: Sequence[str], indices: Sequence[Index], omitted: Sequence[int] = ()
) -> Restrictions:
    """What a parsed list says about the parameters with these names. A term alone sets all its coefficients to 0."""
    reader = _Reader(scope, names, indices, omitted)
    written = [(row, node) for node in nodes for row in reader.rows(node)]
    rows = np.array([row for row, _ in written])
    matrix, values = rows[:, :-1], 0.0 - rows[:, -1]
    found = reduction(matrix, values)
    if found.impossible is not None:
        node = written[found.impossible][1]
        raise Error(f"{text_of(node)} contradicts the restrictions before it", "they cannot all hold", node.span)
    texts = [_text(row, value, names) for row, value in zip(matrix, values.tolist(), strict=True)]
    if repeated := [text for i, text in enumerate(texts) if i not in found.independent]:
        reader.notes.append(f"Not counted, since the other restrictions imply as much: {listed(repeated)}.")
    chosen = found.independent
    return Restrictions(matrix[chosen], values[chosen], [texts[i] for i in chosen], reader.notes)


class _Reader:
    """Reads an expression as its multiple of each parameter, followed by a constant."""

    def __init__(self, scope: Scope, names: Sequence[str], indices: Sequence[Index], omitted: Sequence[int]) -> None:
        self.scope, self.names, self.omitted = scope, names, set(omitted)
        self.notes: list[str] = []
        self.places: dict[_Key, dict[int, None]] = {}  # by the name of a parameter, column or term
        for design, first in indices:
            for place, (name, owner) in enumerate(zip(design.names, design.owners, strict=True), first):
                for label in (name, design.terms[owner].label) if place < len(names) else ():
                    self.places.setdefault(_key(label), {})[place] = None
        for place, name in enumerate(names):
            self.places.setdefault(_key(name), {})[place] = None
            if not indices and "=" in name and "*" not in name:  # the indicator of a category
                self.places.setdefault(_key(name.partition("=")[0]), {})[place] = None

    def rows(self, node: Node) -> Iterator[Vector]:
        match unbracketed(node):
            # In brackets, (g = 0) would be one level, and must not pass for all of them.
            case Binary("=", left, Number(0.0)) as bare if bare is node and len(self.named(left)) > 1:
                yield from self.rows(left)
            case Binary("=", left, right) if not self.is_level(node):
                row = self.linear(left) - self.linear(right)
                if not np.isfinite(row).all():
                    raise Error(f"{text_of(node)} holds a missing value", None, node.span)
                if not row[:-1].any():
                    raise Error(f"{text_of(node)} restricts no coefficient", "name a term, or write b(2)", node.span)
                self.refuse_omitted(np.flatnonzero(row[:-1]).tolist(), node)
                yield row
            case Binary("<" | "<=" | ">" | ">=" | "#") if not self.named(node):
                raise Error(f"{text_of(node)} is not an equation", "a restriction is written with =", node.span)
            case _:
                for member in terms.spelled_out(self.scope.workspace, [node]):
                    yield from self.zeros(member, node)

    def is_level(self, node: Node) -> bool:
        """Whether this names an indicator, as (g=2) and g="a" do. Without brackets, x=2 is a restriction on x."""
        inner = unbracketed(node)
        assert isinstance(inner, Binary)
        return bool(self.named(node)) and (inner is not node or not isinstance(inner.right, Number))

    def zeros(self, member: Node, written: Node) -> Iterator[Vector]:
        if not (places := self.named(member)):
            self.linear(member)  # it explains an unknown name
            raise Error(f"{text_of(member)} is not a term of the model", "write an equation, with =", written.span)
        if not (kept := [place for place in places if place not in self.omitted]):
            self.refuse_omitted(places, written)
        if lost := [self.names[place] for place in places if place in self.omitted]:
            self.notes.append(f"Not counted, since the model omitted them: {listed(lost)}.")
        yield from map(self.unit, kept)

    def refuse_omitted(self, places: Sequence[int], node: Node) -> None:
        for place in self.omitted.intersection(places):
            hint = "its coefficient is not estimated: it repeats other terms, or Stepwise left it out"
            raise Error(f"{self.names[place]} was omitted from the model", hint, node.span)

    def unit(self, place: int, size: float = 1.0) -> Vector:
        row = np.zeros(len(self.names) + 1)
        row[place] = size
        return row

    def named(self, node: Node) -> list[int]:
        """The parameters that a term, b(2), b2 or B_x stands for."""
        for spelling in (node, unbracketed(node)):
            if found := self.places.get(_key(self.label(spelling))):
                return list(found)
        match unbracketed(node):
            case Call(Name(key="b" | "_b"), [position]):
                what = f"with {counted(len(self.names), 'parameter')}, a position"
                return [self.scope.whole(position, 1, len(self.names), what) - 1]
            case Name(key=key) if key.startswith("b_") and key not in self.scope.workspace.names:
                return list(self.places.get((key[2:],), ()))
            case Name(key=key) if key[0] == "b" and key[1:].isdecimal() and key not in self.scope.workspace.names:
                return [int(key[1:]) - 1] if len(key) < 9 and 1 <= int(key[1:]) <= len(self.names) else []
        return []

    def label(self, node: Node) -> str:
        match node:
            case Category(operand) | Call(Name(key="expand"), [operand, *_]):
                return self.label(operand)
            case Binary("*", left, right):
                return f"{self.label(left)}*{self.label(right)}"
            case Name(key=key) if (key,) not in self.places:
                found = self.scope.workspace.find(key)  # it may be cut to eight letters
                return found.name if isinstance(found, Variable) else node.name
        return text_of(node)

    def linear(self, node: Node) -> Vector:
        if len(places := self.named(node)) > 1:
            hint = f"name one by its position, as in b({places[0] + 1}); alone, it sets them all to 0"
            raise Error(f"{text_of(node)} has {len(places)} coefficients", hint, node.span)
        if places:
            return self.unit(places[0])
        match node := unbracketed(node):
            case Negate(operand):
                return -self.linear(operand)
            case Binary("+" | "-" as sign, left, right):
                return self.linear(left) + self.linear(right) * (1.0 if sign == "+" else -1.0)
            case Binary("*" | "/" as operator, left, right) if self.is_number(right):
                factor = self.scope.number(right)
                return self.linear(left) * (factor if operator == "*" else 1 / factor if factor else math.nan)
            case Binary("*", Negate(first), right):  # -a*c, where a*c is a term
                return -self.linear(Binary("*", first, right, node.span))
            case Binary("*", Binary("*", first, middle), right):  # 2*a*c is read as 2*(a*c)
                return self.linear(Binary("*", first, Binary("*", middle, right, node.span), node.span))
            case Binary("*", left, right) if self.is_number(left):
                return self.linear(right) * self.scope.number(left)
        if self.is_number(node):
            return self.unit(-1, self.scope.number(node))
        raise self.explain(node)

    def is_number(self, node: Node) -> bool:
        if self.named(node) or any(self.is_coefficient(name) for name in names_in(node)):
            return False
        try:
            return isinstance(self.scope.value(node), float | np.ndarray)
        except Error:
            return False

    def is_coefficient(self, name: Name) -> bool:
        """A name that stands for a parameter here, and that would pass for a number elsewhere."""
        if name.key in ("b", "_b") or (name.key.startswith("b_") and name.key not in self.scope.workspace.names):
            return True
        return (name.key,) in self.places and isinstance(self.scope.workspace.find(name.key), float)

    def explain(self, node: Node) -> Error:
        text = text_of(node)
        if not isinstance(node, Name) and any(self.named(name) or self.is_coefficient(name) for name in names_in(node)):
            message = f"{text} is neither a term of the model nor linear in its coefficients"
            return Error(message, "WALD tests nonlinear restrictions", node.span)
        if not isinstance(node, Name | Category):
            self.scope.value(node)  # a fault in it is the better message
        hint = suggest(text, self.names) or f"its terms are {listed(dict.fromkeys(self.names))}"
        return Error(f"the model has no term {text}", hint, node.span)


def _key(label: str) -> _Key:
    """The same for any order of a product's factors, and with or without brackets around each."""
    factors = label.casefold().replace('"', "").split("*")
    return tuple(sorted(part[1:-1] if part[:1] + part[-1:] == "()" else part for part in factors))


def _text(row: Vector, value: float, names: Sequence[str]) -> str:
    parts = []
    for place in sorted(np.flatnonzero(row).tolist(), key=lambda place: row[place] < 0):
        name, size = names[place], abs(row[place])
        name = f"b({place + 1})" if names.count(name) > 1 else f"({name})" if "=" in name and name[0] != "(" else name
        parts.append(f"{'-' if row[place] < 0 else '+'} {'' if f'{size:g}' == '1' else f'{size:g}*'}{name}")
    left = " ".join(parts)
    return f"{left[2:] if left[0] == '+' else '-' + left[2:]} = {value:g}"
