"""The syntax tree of a value. Every node ends with the span that it was read from."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias, TypeVar

from regdsl.errors import Span

T = TypeVar("T")


class Number(NamedTuple):
    value: float
    span: Span


class Text(NamedTuple):
    value: str
    span: Span


class Name(NamedTuple):
    name: str
    key: str  # the name with its letter case folded
    span: Span


class Negate(NamedTuple):
    operand: Node
    span: Span


class Binary(NamedTuple):
    operator: str
    left: Node
    right: Node
    span: Span


class Brackets(NamedTuple):
    inner: Node
    span: Span


class Call(NamedTuple):
    """A function and its arguments, or a matrix and its subscripts."""

    callee: Name
    arguments: tuple[Node, ...]
    span: Span


class Shift(NamedTuple):
    """A lag or lead: x[-1]."""

    operand: Node
    by: Node
    span: Span


class Category(NamedTuple):
    """#g."""

    operand: Node
    span: Span


class Wildcard(NamedTuple):
    prefix: str
    span: Span


class Word(NamedTuple):
    """A named terminal that is not a name, number or text, such as an operator."""

    kind: str
    text: str
    span: Span


class Phrase(NamedTuple):
    """Any rule with no node of its own, under the rule's name: `case Phrase("range", [first, _, last])`."""

    kind: str
    parts: tuple[Any, ...]
    span: Span


Node: TypeAlias = Number | Text | Name | Negate | Binary | Brackets | Call | Shift | Category | Wildcard | Word | Phrase


def name_node(name: str, span: Span) -> Name:
    return Name(name, name.casefold(), span)


def before_bracket(name: Name) -> bool:
    return name.span.source[name.span.end :].lstrip().startswith("(")


def unbracketed(node: Node) -> Node:
    while isinstance(node, Brackets):
        node = node.inner
    return node


def text_of(node: Node) -> str:
    """An expression written out without spaces, which parses back to the same tree."""
    match node:
        case Name(name):
            return name
        case Number(value):
            return repr(value).removesuffix(".0")
        case Text(value):
            return f'"{value}"'
        case Negate(operand):
            return f"-{text_of(operand)}"
        case Binary("+", left, Negate(right)):
            return f"{text_of(left)}-{text_of(right)}"
        case Binary(operator, left, right):
            return f"{text_of(left)}{operator}{text_of(right)}"
        case Brackets(inner):
            return f"({text_of(inner)})"
        case Call(callee, arguments):
            return f"{callee.name}({','.join(map(text_of, arguments))})"
        case Shift(operand, by):
            return f"{text_of(operand)}[{'+' * isinstance(by, Number)}{text_of(by)}]"
        case Category(operand):
            return f"#{text_of(operand)}"
    return " ".join(node.span.text.split())


def names_in(tree: object) -> Iterator[Name]:
    """Every name in a node or tuple of nodes, the names of functions included."""
    if isinstance(tree, Name):
        yield tree
    elif isinstance(tree, tuple) and not isinstance(tree, Span):
        for part in tree:
            yield from names_in(part)


def with_names(tree: T, replace: Callable[[Name], Node]) -> T:
    """A copy of a node or tuple of nodes, with each name replaced."""
    changed: Any = tree
    if isinstance(tree, Name):
        changed = replace(tree)
    elif isinstance(tree, tuple) and not isinstance(tree, Span):
        changed = getattr(tree, "_make", tuple)(with_names(part, replace) for part in tree)
    return changed
