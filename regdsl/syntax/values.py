"""Stage two: the text of one value becomes a tree, by the start rule that its option names."""

import functools
import itertools
import unicodedata
from contextvars import ContextVar
from typing import Any

import lark

from regdsl.errors import Error, Span
from regdsl.syntax import grammars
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
    name_node,
)

DEEPEST = 120  # brackets, procedures and scripts within scripts

_LONG_CHAIN = 32
_PLAIN = str.maketrans("‐‑–—−’′", "-----''")
_HABITS = {  # of other languages
    "**": "a power is written ^",
    "==": "'equals' is a single =",
    "!=": "'not equal' is # or <>",
    "~=": "'not equal' is # or <>",
    "=<": "write <=",
    "=>": "write >=",
    "&&": "'and' is a single &",
    "||": "'or' is a single |",
    "'": 'a text stands in double quotes, as in "yes"',
}
_source: ContextVar[str] = ContextVar("source")  # parsers are shared, so the text in hand is kept apart from them


@functools.lru_cache(maxsize=4096)
def parse(text: str, rule: str) -> tuple[Any, ...]:
    """The parts that a start rule finds. `rule` is "terms" in expressions.lark, or "file.rule" in another grammar."""
    language, _, start = rule.rpartition(".")
    _check_depth(text)
    _source.set(text)
    try:
        phrase: Any = _parser(language or "expressions").parse(text, start=f"start_{start}")
    except lark.UnexpectedInput as problem:
        raise _explain(problem, text) from None
    return tuple(phrase.parts)


@functools.cache
def _parser(language: str) -> lark.Lark:
    return grammars.build(language, _Builder())


def _node(part: Any) -> Any:
    if not isinstance(part, lark.Token):
        return part
    span = Span(_source.get(), part.start_pos or 0, part.end_pos or 0)
    if part.type in ("NAME", "TARGET", "GROUP_FUNCTION"):
        return name_node(" ".join(part.split()), span)
    if part.type == "STRING":
        return Text(unicodedata.normalize("NFC", part[1:-1]), span)  # as text in the data is
    plain = part.translate(_PLAIN)
    if part.type != "NUMBER":
        return Word(part.type, plain, span)
    if (value := float(plain.lower().replace("d", "e"))) == float("inf"):
        raise Error(f"{part} is too large a number", "the largest is about 1.8e308", span)
    return Number(value, span)


def _across(first: Node, last: Node) -> Span:
    return Span(first.span.source, first.span.start, last.span.end)


def _binary(operator: str, left: Node, right: Node) -> Binary:
    return Binary("#" if operator == "<>" else operator, left, right, _across(left, right))


def _balanced(operator: str, operands: list[Node]) -> Node:
    if len(operands) == 1:
        return operands[0]
    half = len(operands) // 2
    return _binary(operator, _balanced(operator, operands[:half]), _balanced(operator, operands[half:]))


class _Builder(lark.Transformer[Any, Any]):
    """Called as each rule is reduced, so that no parse tree is built."""

    def __default__(self, data: str, children: list[Any], meta: object) -> Any:
        if data.startswith("_"):  # Lark splices these into their parents
            return lark.Tree(data, children)
        parts = tuple(map(_node, children))
        placed = [part for part in parts if part is not None]
        return Phrase(str(data), parts, _across(placed[0], placed[-1]) if placed else Span(_source.get(), 0, 0))

    def chain(self, children: list[Any]) -> Node:
        first, *rest = map(_node, children)
        pairs = [(word.text, operand) for word, operand in zip(rest[::2], rest[1::2], strict=True)]
        if len(pairs) > _LONG_CHAIN:  # as a balanced tree, a sum of any length is shallow
            pairs = [("+", Negate(part, part.span)) if sign == "-" else (sign, part) for sign, part in pairs]
            if (signs := {sign for sign, _ in pairs}) in ({"+"}, {"*"}, {"&"}, {"|"}):
                return _balanced(signs.pop(), [first, *(part for _, part in pairs)])
        node: Node = first
        for sign, operand in pairs:
            node = _binary(sign, node, operand)
        return node

    expression = conjunction = comparison = sum = product = power = inner = chain

    def signed(self, children: list[Any]) -> Node:
        sign, operand = map(_node, children)
        signed: Node = Negate(operand, _across(sign, operand)) if sign.text == "-" else operand
        return signed

    def brackets(self, children: list[Any]) -> Node:
        opening, inner, closing = map(_node, children)
        return Brackets(inner, _across(opening, closing))

    def call(self, children: list[Any]) -> Node:
        callee, _, *arguments, closing = map(_node, children)
        return Call(callee, tuple(arguments), _across(callee, closing))

    def shift(self, children: list[Any]) -> Node:
        operand, by, closing = map(_node, children)
        return Shift(operand, by, _across(operand, closing))

    def category(self, children: list[Any]) -> Node:
        mark, operand = map(_node, children)
        return Category(operand, _across(mark, operand))

    def wildcard(self, children: list[Any]) -> Node:
        *prefix, star = parts = list(map(_node, children))
        if len(prefix) > 1 or (prefix and not isinstance(prefix[0], Name)):
            raise Error("something must follow this *", "a wildcard is the start of a name, as in inc*", star.span)
        return Wildcard(prefix[0].name if prefix else "", _across(parts[0], star))


def _check_depth(text: str) -> None:
    if sum(map(text.count, "([{")) > DEEPEST:
        depths = itertools.accumulate((mark in "([{") - (mark in ")]}") for mark in text)
        if (at := next((i for i, depth in enumerate(depths) if depth > DEEPEST), None)) is not None:
            message = f"brackets are nested more than {DEEPEST} deep"
            raise Error(message, "compute the inner part first", Span(text, at, at + 1))


def _explain(problem: lark.UnexpectedInput, text: str) -> Error:
    token = getattr(problem, "token", None)
    if token is not None and token.type == "$END":
        opened: list[int] = []
        for at, mark in enumerate(text):
            if mark in "([{":
                opened.append(at)
            elif mark in ")]}" and opened:
                opened.pop()
        if opened:
            at = opened[-1]
            return Error(f"this {text[at]} is never closed", "add its closing bracket", Span(text, at, at + 1))
        at = max(len(text) - 1, 0)
        return Error("this clause ends too soon", f"something must follow the {text[at:]}", Span(text, at, at + 1))
    at = problem.pos_in_stream or 0
    found = str(token or text[at])
    if habit := _HABITS.get(text[max(at - 1, 0) : at + 1]) or _HABITS.get(found):
        hint = habit
    elif found in ")]}":
        hint = "something is missing before it, or the brackets do not pair up"
    elif found[0] in "<>=#":
        hint = "a comparison has two sides; join several with & or |"
    elif found[0].isalnum():
        hint = "is a comma, an operator or a ; missing before it?"
    else:
        hint = "is something missing before it?"
    return Error(f"did not expect {found} here", hint, Span(text, at, at + len(found)))
